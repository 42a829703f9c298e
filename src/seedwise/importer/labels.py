"""What a file's words, numbers and score columns stand for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedwise.data.builtin import BUILT_IN
from seedwise.data.formats.text_table import TextTable, excerpt
from seedwise.data.label_column import LETTERS, NO_LABEL, POLARITIES, label_key
from seedwise.data.pairs import PairSet
from seedwise.errors import DataError, SpecError, suggestion
from seedwise.importer.scores import Scores, probabilities
from seedwise.labels import (
    ENTAILMENT,
    NEUTRAL,
    NON_ENTAILMENT,
    THREE_WAY,
    TWO_WAY,
    class_name,
    is_nli,
    nli_name,
)
from seedwise.wording import listing

Labels = Sequence[str] | Mapping[str, str] | Mapping[int, str] | None
# As transformers and NumPy write them.
_NUMBER = re.compile(r"(?:label_)?(\d{1,4})(?:(?:\.0+)?e\+0+)?")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?")


@dataclass(frozen=True)
class Decoded:
    """A run's answers in the file's order. `meanings[code]` is a name, or a number still."""

    meanings: list[str | int]
    codes: NDArray[np.intp]  # -1 where a row has no answer
    probabilities: NDArray[np.float64] | None = None  # [rows, len(scored)]
    scored: Sequence[str] = ()

    @property
    def numbers(self) -> list[int]:
        return [meaning for meaning in self.meanings if isinstance(meaning, int)]


class LabelDecoder:
    """The labels that a model may answer on one set, and what `--labels` adds to them."""

    def __init__(
        self, pairs: PairSet, labels: Labels, label_map: Mapping[str, str], positive: str | None
    ) -> None:
        self._on = pairs.on
        self._labels, self.is_single, self.unit = pairs.labels, pairs.is_single, pairs.unit
        self.is_nli = nli = is_nli(pairs.labels)
        self._words = {label_key(name): name for name in pairs.labels}
        if nli:
            self._words |= {name: name for name in (*THREE_WAY, NON_ENTAILMENT)} | LETTERS
            builtin = BUILT_IN.get(pairs.name)
            if builtin and builtin.spellings == POLARITIES:
                self._words |= POLARITIES
        for old, new in label_map.items():
            if label_key(new) in self._words and not _NUMBER.fullmatch(label_key(old)):
                self._words[label_key(old)] = self._words[label_key(new)]
        labels = _plain(labels)
        given = labels.items() if isinstance(labels, Mapping) else enumerate(labels or ())
        self.given = {label_key(str(key)): self._class(str(name), nli) for key, name in given}
        if pairs.labels == TWO_WAY and set(self.given.values()) == {ENTAILMENT, NEUTRAL}:
            self.given = {k: NON_ENTAILMENT if v == NEUTRAL else v for k, v in self.given.items()}
        if not isinstance(labels, Mapping | None) and len(set(self.given.values())) < 2:
            raise SpecError(
                f"--labels needs a name for each class, such as {','.join(self._labels)}."
            )
        repeated = [name for name in self.given.values() if [*self.given.values()].count(name) > 1]
        if not isinstance(labels, Mapping) and set(repeated) - {NON_ENTAILMENT}:
            raise SpecError(f"--labels names {repeated[0]} twice.")
        named = set(self.given.values())
        if not nli and named - set(pairs.labels) and not named >= set(pairs.labels):
            raise SpecError(
                f"--labels has {listing(sorted(named))}, but {self._on} has "
                f"{listing(pairs.labels)}. Use the set's names, or rename those with --label-map."
            )
        self._words |= {label_key(name): name for name in self.given.values()}
        self.positive = None
        if positive is not None:
            name = self.given.get(label_key(positive), positive)
            self.positive = self._class(name, nli, "--positive")

    def named_class(self, name: str, flag: str) -> str:
        """One that the set or --labels has."""
        return self._class(self.given.get(label_key(name), name), True, flag)

    def is_class(self, key: str) -> bool:
        """Whether a `label_key` is a class's own name, and not a letter or number for it."""
        is_own = key in self._words and label_key(self._words[key]) == key
        return is_own or bool(nli_name(key)) or (key in self.given and not key.isdecimal())

    def knows(self, word: str) -> bool:
        return label_key(word) in self.given or label_key(word) in self._words

    def could_mean_class(self, text: str) -> bool:
        key = label_key(text)
        return self.knows(key) or bool(nli_name(key) or re.fullmatch(r"\d|label_\d+", key))

    def could_score(self, width: int) -> bool:
        """Whether a model may have so many classes."""
        return width in (len(self._labels), len(self.given)) or (self.is_nli and width in (2, 3))

    def _class(self, name: str, nli: bool, flag: str = "--labels") -> str:
        """A model may have classes that a user's set lacks, but not a mistyped one."""
        known = self._words.get(label_key(name))
        hint = suggestion(name, self._words.values())
        if known is None and (nli or hint or not name.strip()):
            raise SpecError(
                f'{flag}: "{name}" is not a label of {self._on}, which has '
                f"{listing(self._labels)}.{hint}"
            )
        return known or class_name(name)

    def gold_meaning(self, text: str) -> str | int | None:
        """Gold numbers may follow the data's order while the predictions follow the model's."""
        key = label_key(text)
        if number := _NUMBER.fullmatch(key):
            return self._words.get(key, int(number[1]))
        return self._words.get(key) or self.given.get(key) or (None if key in NO_LABEL else text)

    def _meaning(self, text: str) -> str | int | None:
        """Raises KeyError for a word that is no label."""
        key = label_key(text)
        number = _NUMBER.fullmatch(key)
        key = str(int(number[1])) if number else key
        if key in self.given or key in self._words:
            return self.given.get(key) or self._words[key]
        if number and not self.given:
            return int(key)
        if key in NO_LABEL:
            return None
        if not (self._labels or self.given or number or _FRACTION.fullmatch(key)):
            return key  # a set without labels takes the model's own
        raise KeyError(text)

    def decode(self, table: TextTable, column: str | None, scores: Scores | None) -> Decoded:
        """From a column of labels, from scores, or from both."""
        scored: list[str | int] = []
        known = None
        if scores is not None:
            if scores.values.shape[1] == 1:
                scores = self._two_sided(table, scores)
                scored = list(scores.names or ())
            else:
                scored = self._score_meanings(table, scores)
            known = probabilities(table, scores.values)
        names = [name for name in scored if isinstance(name, str)]
        if len(names) < len(scored):
            names, known = [], None
        if column is None:
            assert scores is not None
            return Decoded(scored, scores.best(), known, names)
        values, positions = table.distinct(column)
        meanings: dict[str | int, int] = {}
        lookup = []
        for number, value in enumerate(values):
            try:
                meaning = self._meaning(value)
            except KeyError:
                place = table.place(int((positions == number).argmax()))
                raise self._unknown(place, value) from None
            lookup.append(-1 if meaning is None else meanings.setdefault(meaning, len(meanings)))
        codes = np.array(lookup)[positions]
        is_number = np.array([isinstance(meaning, int) for meaning in meanings] + [False])[codes]
        if 0 < is_number.mean() < 0.5:
            at = int(is_number.argmax())
            raise self._unknown(table.place(at), values[positions[at]])
        return Decoded(list(meanings), codes, known, names)

    def sides(self) -> list[str] | None:
        """The class that a single score is the probability of, and then the other."""
        listed = [self.given[key] for key in ("1", "0") if key in self.given]
        if self.positive is None:  # --labels says what 0 and 1 mean, at the ends of the scale
            return listed if len(listed) == len(self.given) == 2 else None
        nli = self.is_nli or (not self._labels and self.positive in TWO_WAY)
        for classes in (set(self.given.values()), set(TWO_WAY if nli else self._labels)):
            if len(classes) == 2 and self.positive in classes:
                return [self.positive, *classes - {self.positive}]
        raise SpecError(
            f"One score chooses between two classes, and {self._on} has {listing(self._labels)}. "
            f"Name {self.positive} and the other with --labels, or give a score for each class."
        )

    def _two_sided(self, table: TextTable, score: Scores) -> Scores:
        """At exactly one half, the answer is the positive class."""
        if (sides := self.sides()) is None:
            raise DataError(
                f"{table.source} has one score for each {self.unit}. Say which class it is "
                "the probability of with --positive, or give a score for each class."
            )
        if (outside := (score.values < 0) | (score.values > 1)).any():
            row = int(outside.argmax())
            raise DataError(
                f"{table.place(row)}: the score {score.values[row, 0]:g} is not a probability. "
                "Scale it to lie between 0 and 1; a logit, through a sigmoid."
            )
        return Scores(score.columns, np.hstack([score.values, 1 - score.values]), sides)

    def _score_meanings(self, table: TextTable, scores: Scores) -> list[str | int]:
        width = scores.values.shape[1]
        numbered = [self.given.get(str(number)) for number in range(width)]
        if scores.names is not None:
            try:
                meanings = [(self._meaning(name), name) for name in scores.names]
                return [name if meaning is None else meaning for meaning, name in meanings]
            except KeyError as error:
                raise self._unknown(table.source, error.args[0]) from None
        if not self.given:
            return list(range(width))
        if None in numbered or str(width) in self.given:
            raise DataError(
                f"{table.source} has {width} scores in a row, but --labels names {len(self.given)} "
                "classes. Give one name for each, and each run's scores a file of their own."
            )
        return [name for name in numbered if name]

    def _unknown(self, place: str, value: str) -> DataError:
        if _FRACTION.fullmatch(value.lower()):
            cure = f"Give a label for each {self.unit}, or a score for each class."
        elif _NUMBER.fullmatch(label_key(value)) and self.given:
            cure = f"--labels covers only {listing(self.given)}."
        else:
            known = THREE_WAY if self.is_nli else self._labels or [*self.given.values()]
            cure = (
                f"{self._on} has {listing(self._labels or known)}.{suggestion(value, known)} If "
                "the model has its own words, map each: "
                f"--labels WORD={next(iter(known), 'LABEL')},..."
            )
        return DataError(f"{place}: unknown prediction {excerpt(value)}. {cure}")


def _plain(labels: Any) -> Labels:
    """Also from text with commas, an array, or a checkpoint's `label2id`."""
    if isinstance(labels, Mapping):
        is_turned = all(isinstance(v, Integral) and isinstance(k, str) for k, v in labels.items())
        return {number: name for name, number in labels.items()} if is_turned else labels
    if isinstance(labels, str):
        return labels.split(",")
    return None if labels is None else list(labels)
