"""The typed names of conditions and sets. Only this module formats them or parses them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ConditionKey:
    """Written as MODEL@TRAIN@SIZE@RECIPE, without the parts that are None."""

    model: str
    train: str | None = None
    train_rows: int | None = None
    recipe: str | None = None

    def __str__(self) -> str:
        parts = (self.model, self.train, self.train_rows, self.recipe)
        return "@".join(str(part) for part in parts if part)


@dataclass(frozen=True)
class SetKey:
    """Written as NAME+STRESS:SPLIT@VERSION, without the parts that are None."""

    name: str
    split: str | None = None
    stress: str | None = None  # the edit of a stress test
    version: str | None = None  # the start of the fingerprint, for rows that were replaced

    def __str__(self) -> str:
        marked = {"+": self.stress, ":": self.split, "@": self.version}
        return self.name + "".join(mark + part for mark, part in marked.items() if part)
