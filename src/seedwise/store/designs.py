"""The sequential design that a study's `[settle]` table fixes before its seeds are trained."""

from pydantic import Field

from seedwise.keys import ConditionKey
from seedwise.store.base import Hash, ModelName, StoredRecord


class Arm(StoredRecord):
    """One side of a planned comparison."""

    model: ModelName
    train: str
    seeds: list[int]  # all that the model may get, in the order of training

    @property
    def key(self) -> ConditionKey:
        return ConditionKey(self.model, self.train)


class PlannedComparison(StoredRecord):
    a: Arm
    b: Arm
    on: str
    fingerprint: Hash


class SequentialDesign(StoredRecord):
    rows: list[PlannedComparison] = Field(min_length=1)
    metric: str  # a `Metric.key`
    margin: float
    seen: list[Hash] = []  # runs that were scored already, and so could have influenced the design

    @property
    def terms(self) -> object:
        """A value that is equal for two designs that plan the same test."""
        return self.rows, self.metric, self.margin

    @property
    def models(self) -> set[str]:
        return {self.rows[0].a.model, self.rows[0].b.model}

    @property
    def max_seeds(self) -> int:
        return len(self.rows[0].a.seeds)

    @property
    def title(self) -> str:
        """The design as the subject of a sentence."""
        a, b = self.rows[0].a, self.rows[0].b
        if a.model == b.model:
            return f"The comparison of {a.key} with {b.key}"
        return f"The comparison of {a.model} with {b.model}"
