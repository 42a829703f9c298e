"""What a metric is. Most are a mean over examples, or a function of the confusion matrix."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from seedwise import labels
from seedwise.metrics.counts import Codes, Floats, confusion, ratio

ABSENT = -1  # in `Answers.positive`: these rows are scored without that class


@dataclass(frozen=True)
class Answers:
    """Several runs' answers on the same labelled examples."""

    predicted: Codes  # [seeds, examples]
    gold: Codes  # [examples]
    classes: int
    # [seeds, examples, classes], if the metric needs them; NaN for a run that has none
    probabilities: Floats | None = None
    positive: int | None = None  # the class, for a metric of one

    @cached_property
    def correct(self) -> NDArray[np.bool_]:
        return np.equal(self.predicted, self.gold)

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        return confusion(self.predicted, self.gold, self.classes)

    @cached_property
    def sizes(self) -> NDArray[np.intp]:
        """[classes]: how many rows have each gold label."""
        return np.bincount(self.gold, minlength=self.classes)

    @property
    def known_probabilities(self) -> Floats:
        assert self.probabilities is not None, "the metric must say that it needs probabilities"
        return self.probabilities

    def probability_of(self, codes: Codes) -> Floats:
        """[seeds, examples], for a class for each example, or for each run and example."""
        wanted = np.broadcast_to(codes, self.predicted.shape)[..., None]
        return np.take_along_axis(self.known_probabilities, wanted, axis=2)[..., 0]

    def of_majority(self) -> Self:
        """One run that gives every row the commonest label, with the class shares as its odds."""
        shape = (1, len(self.gold))
        shares = np.broadcast_to(ratio(self.sizes, len(self.gold)), (*shape, self.classes))
        return replace(self, predicted=np.full(shape, self.sizes.argmax()), probabilities=shares)


def equal_classes(answers: Answers) -> tuple[float, float]:
    """The resolution where classes weigh the same, so a rare one limits what the rows are worth."""
    sizes = answers.sizes[answers.sizes > 0]
    return len(sizes) ** 2 / float(np.sum(1 / sizes)), 1 / (len(sizes) * int(sizes.min()))


@dataclass(frozen=True)
class Metric(ABC):
    name: str  # as records spell it; a flag may have - for _
    title: str  # as a sentence spells it
    bounds: tuple[float, float] = (0.0, 1.0)
    higher_is_better: bool = True
    needs_probabilities: bool = False
    method: str = ""  # what the methods text must add about its interval
    interval: Literal["wilson", "student", "log"] = "wilson"  # a score's; Wilson's needs bounds
    is_skewed: bool = False  # whether its spread grows with its distance from the best value
    rewards_skill: bool = True  # False if a model that ignores the text can be perfect
    takes_positive: Literal["never", "optionally", "always"] = "never"
    positive: str | None = None  # the one class that it is of

    @property
    def sign(self) -> int:
        """Times this, a higher value is the better one."""
        return 1 if self.higher_is_better else -1

    @property
    def is_share(self) -> bool:
        """Whether it can be given in percent."""
        return self.bounds == (0, 1)

    @property
    def key(self) -> str:
        """Its name and class, as jobs and runs' ids have it."""
        return self.name if self.positive is None else f"{self.name}:{self.positive}"

    def of_class(self, positive: str | None) -> Self:
        if positive is None:
            return self
        return replace(self, positive=positive, title=f"{self.title} for {positive}")

    def positive_among(self, classes: Sequence[str]) -> int | None:
        if self.positive is None:
            return None
        return classes.index(self.positive) if self.positive in classes else ABSENT

    @abstractmethod
    def of_runs(self, answers: Answers) -> Floats:
        """[seeds]; NaN where it is undefined."""

    @abstractmethod
    def pulls(self, answers: Answers) -> Iterable[NDArray[Any]]:
        """For each run, [examples]: values whose mean moves as the metric does."""

    @abstractmethod
    def of_resamples(self, answers: Answers, weights: NDArray[np.float32]) -> Floats:
        """[draws, seeds]. `weights`, [draws, examples], says how often each example counts."""

    def resolution(self, answers: Answers) -> tuple[float, float]:
        """The most independent examples that the rows are worth, and how far one moves a run."""
        return len(answers.gold), 1 / len(answers.gold)

    def rarest(self, answers: Answers) -> int:
        """The rows of the smallest class that it needs. An interval takes two."""
        return len(answers.gold)

    def floor(self, answers: Answers) -> float:
        """How far chance alone lifts the value, whatever the number of seeds."""
        return 0.0

    def lacks(self, answers: Answers) -> str | None:
        """What it needs for a value, if these answers do not have that."""
        if self.needs_probabilities and np.isnan(answers.known_probabilities).any():
            return "every run's probabilities"
        return None

    def remark(self, answers: Answers) -> str | None:
        """What a reader must know of its value on these rows."""
        return None

    def of_majority(self, answers: Answers) -> float:
        return float(self.of_runs(answers.of_majority())[0])

    def of_outputs(
        self,
        predicted: Codes,
        probabilities: NDArray[Any] | None,
        model_labels: Sequence[str],
        gold: Codes,
        set_labels: Sequence[str],
    ) -> float:
        """One run's value. Each side's codes are positions in its own labels."""
        own, given, classes = labels.comparable(model_labels, set_labels)
        merged = None
        if self.needs_probabilities:
            merged = np.full((1, len(gold), len(classes)), np.nan)
            if probabilities is not None:
                merged[0] = probabilities @ np.eye(len(classes))[own]
        codes = np.array(own)[predicted][None], np.array(given)[gold]
        answers = Answers(*codes, len(classes), merged, self.positive_among(classes))
        return float(self.of_runs(answers)[0])


class MeanMetric(Metric):
    @abstractmethod
    def of_examples(self, answers: Answers) -> NDArray[Any]:
        """[seeds, examples]"""

    def of_runs(self, answers: Answers) -> Floats:
        return ratio(self.of_examples(answers).sum(1), len(answers.gold))

    def pulls(self, answers: Answers) -> NDArray[Any]:
        return self.of_examples(answers)

    def of_resamples(self, answers: Answers, weights: NDArray[np.float32]) -> Floats:
        sums = weights @ self.of_examples(answers).T.astype(np.float32)
        return ratio(sums, weights.sum(1, keepdims=True))


class CountMetric(Metric):
    @abstractmethod
    def of_counts(self, counts: NDArray[Any]) -> Floats:
        """[...] from [..., gold class, predicted class]."""

    def counted(self, answers: Answers) -> Answers:
        """The answers in the classes that `of_counts` is to see."""
        return answers

    def of_runs(self, answers: Answers) -> Floats:
        return self.of_counts(self.counted(answers).counts)

    def pulls(self, answers: Answers) -> Iterable[NDArray[Any]]:
        """The jackknife. Examples with the same label and answer pull alike."""
        answers = self.counted(answers)
        for counts, run in zip(answers.counts, answers.predicted, strict=True):
            whole, pull = self.of_counts(counts), np.zeros(counts.shape)
            for place in zip(*counts.nonzero(), strict=True):
                without = counts.copy()
                without[place] -= 1
                pull[place] = whole - self.of_counts(without)
            yield (len(run) - 1) * np.nan_to_num(pull)[answers.gold, run]

    def of_resamples(self, answers: Answers, weights: NDArray[np.float32]) -> Floats:
        answers = self.counted(answers)
        classes = answers.classes
        counts = np.empty((len(weights), len(answers.predicted), classes, classes))
        for label in range(classes):
            rows = answers.gold == label
            weight, given = weights[:, rows], answers.predicted[:, rows].T
            for answer in range(classes):
                counts[:, :, label, answer] = weight @ (given == answer).astype(np.float32)
        return self.of_counts(counts)
