"""What a file's words, numbers and score columns stand for."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedwise.data.advice import flag
from seedwise.data.builtin import BUILT_IN
from seedwise.data.formats.text_table import TextTable, excerpt
from seedwise.data.label_column import LETTERS, NO_LABEL, POLARITIES, label_key
from seedwise.data.pairs import PairSet
from seedwise.errors import DataError, SpecError, suggestion
from seedwise.importer.advice import labels_flag
from seedwise.importer.numbering import NUMBER, Numbering, key_of, numbering_of
from seedwise.importer.probabilities import ScoreScale, as_probabilities, range_of, scale_of
from seedwise.importer.scores import Scores, by_class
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
_MOST_SUGGESTED = 20  # classes in a suggested flag
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?")


@dataclass(frozen=True)
class Decoded:
    """A run's answers in the file's order. `meanings[code]` is a name, or a number still."""

    meanings: list[str | int]
    codes: NDArray[np.intp]  # -1 where a row has no answer
    probabilities: NDArray[np.float64] | None = None  # [rows, len(scored)]
    scored: Sequence[str] = ()
    scale: ScoreScale | None = None  # what the scores were taken for
    spellings: Mapping[str, str] = field(default_factory=dict)  # the file's own, with their classes

    @property
    def numbers(self) -> list[int]:
        return [meaning for meaning in self.meanings if isinstance(meaning, int)]


class LabelDecoder:
    """The labels that a model may answer on one set, and what `--labels` adds to them."""

    def __init__(
        self,
        pairs: PairSet,
        labels: Labels,
        label_map: Mapping[str, str],
        positive: str | None,
        takes_set_labels: bool = False,
    ) -> None:
        """`takes_set_labels` says that --set-labels could add a class and change no row."""
        self._on, self._takes_set_labels = pairs.on, takes_set_labels
        self.class_count = len(pairs.labels)
        self._labels, self.is_single, self.unit = pairs.labels, pairs.is_single, pairs.unit
        self.is_nli = nli = is_nli(pairs.labels)
        self._words = {label_key(name): name for name in pairs.labels}
        keys = [label_key(name) for name in pairs.labels]
        # Classes such as IT and it have one key, and only their exact spelling tells them apart.
        self._exact = {name for name in pairs.labels if keys.count(label_key(name)) > 1}
        if nli:
            self._words |= {name: name for name in (*THREE_WAY, NON_ENTAILMENT)} | LETTERS
            builtin = BUILT_IN.get(pairs.name)
            if builtin and builtin.spellings == POLARITIES:
                self._words |= POLARITIES
        for old, new in label_map.items():
            if label_key(new) in self._words and not NUMBER.fullmatch(label_key(old)):
                self._words[label_key(old)] = self._words[label_key(new)]
        labels = _plain(labels)
        given = labels.items() if isinstance(labels, Mapping) else enumerate(labels or ())
        self._is_list = not isinstance(labels, Mapping | None)
        # A pair such as fraud=fraud declares a class that only the model has.
        items = [(label_key(str(key)), str(name)) for key, name in given]
        own = [n for key, n in items if key == label_key(n) and not (nli or self._is_list)]
        self._words = {label_key(name): class_name(name) for name in own} | self._words
        self.given = {key: self._class(name, nli) for key, name in items}
        if pairs.labels == TWO_WAY and set(self.given.values()) == {ENTAILMENT, NEUTRAL}:
            self.given = {k: NON_ENTAILMENT if v == NEUTRAL else v for k, v in self.given.items()}
        if self._is_list and len(set(self.given.values())) < 2:
            raise SpecError(
                f"--labels needs a name for each class. {self._on} has {listing(self._labels)}."
            )
        repeated = [name for name in self.given.values() if [*self.given.values()].count(name) > 1]
        if not isinstance(labels, Mapping) and set(repeated) - {NON_ENTAILMENT}:
            raise SpecError(f"--labels names {repeated[0]} twice.")
        named = set(self.given.values()) - set(map(class_name, own))
        if not nli and named - set(pairs.labels) and not named >= set(pairs.labels):
            raise SpecError(
                f"--labels has {listing(sorted(named))}, but {self._on} has "
                f"{listing(pairs.labels)}. Use the set's names, or rename those with --label-map."
            )
        self._words |= {label_key(name): name for name in self.given.values()}
        self.positive = None
        if positive is not None:
            self.positive = self._class(self._flag_value(positive), nli, "--positive")

    def named_class(self, name: str, option: str) -> str:
        """One that the set or --labels has."""
        return self._class(self._flag_value(name), True, option)

    def _flag_value(self, name: str) -> str:
        """A flag may use the file's own word or number, but a class's name means that class."""
        key = label_key(name)
        return name if key in map(label_key, self._labels) else self.given.get(key, name)

    def means_positive(self, text: str) -> bool:
        return (self.given.get(key := key_of(text)) or self._words.get(key)) == self.positive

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

    def _class(self, name: str, nli: bool, option: str = "--labels") -> str:
        """A model may have classes that a user's set lacks, but not a mistyped one."""
        known = name if name in self._exact else self._words.get(label_key(name))
        hint = suggestion(name, self._words.values())
        if known is None and (nli or hint or not name.strip()):
            raise SpecError(
                f'{option}: "{name}" is not a label of {self._on}, which has '
                f"{listing(self._labels)}.{hint}"
            )
        return known or class_name(name)

    def gold_meanings(self, source: str, texts: Sequence[str]) -> list[str | int | None]:
        """Gold numbers may follow the data's order while the predictions follow the model's."""
        are_positions = numbering_of(texts, self._labels, {}) is Numbering.POSITIONS
        if are_positions and not self.given:
            raise DataError(
                f"{source} counts its gold labels from 0, but {self._on} has the classes "
                f"{listing(self._labels, most=8)}. Say what 0, 1 and so on mean, as in "
                f"{flag('--labels', self._labels)}."
            )
        return [self._gold_meaning(text, are_positions) for text in texts]

    def _gold_meaning(self, text: str, is_position: bool) -> str | int | None:
        if text in self._exact:
            return text
        key = label_key(text)
        if number := NUMBER.fullmatch(key):
            return int(number[1]) if is_position else self._words.get(key, int(number[1]))
        return self._words.get(key) or self.given.get(key) or (None if key in NO_LABEL else text)

    def _meaning(self, text: str, numbering: Numbering) -> str | int | None:
        """Raises KeyError for a word that is no label."""
        if text in self._exact:
            return text
        if label_key(text) in map(label_key, self._exact):
            raise KeyError(text)
        key, number = key_of(text), NUMBER.fullmatch(label_key(text))
        if number and numbering is Numbering.POSITIONS:
            return self.given.get(key, int(key))
        if number and numbering is Numbering.CLASSES:
            return self._words[key]
        if key in self.given or key in self._words:
            return self.given.get(key) or self._words[key]
        if number and not self.given:
            return int(key)
        if key in NO_LABEL:
            return None
        if not (self._labels or self.given or number or _FRACTION.fullmatch(key)):
            return key  # a set without labels takes the model's own
        raise KeyError(text)

    def _meanings(
        self, table: TextTable, texts: Sequence[str], place: Callable[[int], str], cure: str = ""
    ) -> list[str | int | None]:
        """Of a column's distinct values, or of the scores' names. `place` locates each."""
        numbering = self._numbering(table.source, texts)
        meanings, unknown = [], []
        for at, text in enumerate(texts):
            try:
                meanings.append(self._meaning(text, numbering))
            except KeyError:
                unknown.append(at)
        if unknown:
            has_known = any(isinstance(meaning, str) for meaning in meanings)
            words = [texts[at] for at in unknown]
            raise DataError(f"{place(unknown[0])}: {self._unknown(words, has_known)}{cure}")
        return meanings

    def _numbering(self, source: str, texts: Sequence[str]) -> Numbering:
        numbering = numbering_of(texts, self._labels, self.given)
        if numbering is Numbering.EITHER and not self._is_list:  # pairs say what each number means
            return Numbering.POSITIONS
        numbers = listing(sorted({key_of(t) for t in texts if NUMBER.fullmatch(label_key(t))}))
        if numbering is Numbering.EITHER:
            raise DataError(
                f"{source} has the numbers {numbers}, which could be classes of {self._on}, or "
                "positions in --labels counted from 0. If they are classes, leave out --labels. "
                f"If they are positions, give {labels_flag(self.given)}."
            )
        if numbering is Numbering.NEITHER:
            raise DataError(
                f"{source} has the numbers {numbers}, which are neither all classes of {self._on} "
                "nor all positions in --labels, counted from 0. Correct the file."
            )
        return numbering

    def decode(self, table: TextTable, column: str | None, scores: Scores | None) -> Decoded:
        """From a column of labels, from scores, or from both."""
        decoded = None if scores is None else self._of_scores(table, scores)
        if column is None:
            assert decoded is not None
            return decoded
        values, positions = table.distinct(column)

        def place(at: int) -> str:
            return table.place(int((positions == at).argmax()))

        if decoded is not None and _are_top_classes(values, positions, decoded):
            meant: list[str | int | None] = [self._words.get(key_of(value)) for value in values]
        else:
            meant = self._meanings(table, values, place)
        meanings = list(dict.fromkeys(meaning for meaning in meant if meaning is not None))
        codes = np.array([-1 if each is None else meanings.index(each) for each in meant])
        is_number = np.array([isinstance(meaning, int) for meaning in meant])[positions]
        if 0 < is_number.mean() < 0.5 and any(isinstance(each, str) for each in meant):
            at = positions[is_number.argmax()]
            raise DataError(f"{place(at)}: {self._unknown([values[at]], has_known=False)}")
        spellings = {**(decoded.spellings if decoded else {}), **_spellings(values, meant)}
        decoded = decoded or Decoded(meanings, codes)
        return replace(decoded, meanings=meanings, codes=codes[positions], spellings=spellings)

    def _of_scores(self, table: TextTable, scores: Scores) -> Decoded:
        if scores.is_single:
            scores, scale = self._two_sided(table, scores)
            meanings: list[str | int] = list(scores.names or ())
            spellings = {}
        else:
            scale = scale_of(scores.values, scores.columns)
            meanings = self._score_meanings(table, scores)
            numbers = sorted(filter(str.isdecimal, self.given), key=int)
            spellings = _spellings(scores.names or numbers, meanings)
        known = as_probabilities(table, scores.values, scale)
        names = [name for name in meanings if isinstance(name, str)]
        if len(names) < len(meanings):
            names, known = [], None
        return Decoded(meanings, scores.best(), known, names, scale, spellings)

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

    def _two_sided(self, table: TextTable, score: Scores) -> tuple[Scores, ScoreScale]:
        """At exactly one half, the answer is the positive class."""
        if (sides := self.sides()) is None:
            raise DataError(
                f"{table.source} has one score for each {self.unit}. Say which class it is "
                "the probability of with --positive, or give a score for each class."
            )
        headed = [self._words.get(key) for key in by_class(score.columns, self.is_class)]
        if self.positive is None and headed == sides[1:]:  # p_ham is not the probability of spam
            sides.reverse()
        if (total := range_of(score.values)) is None:
            row = int(np.nanargmax(np.abs(score.values - 0.5)))
            raise DataError(
                f"{table.place(row)}: the score {score.values[row, 0]:g} is not a probability. "
                "ScoreScale it to lie between 0 and 1; a logit, through a sigmoid."
            )
        positive = score.values.clip(0, total)
        scale = ScoreScale.PROBABILITIES if total == 1 else ScoreScale.PERCENTAGES
        return Scores(score.columns, np.hstack([positive, total - positive]), sides), scale

    def _score_meanings(self, table: TextTable, scores: Scores) -> list[str | int]:
        if (names := scores.names) is not None:
            columns = zip(names, scores.columns, strict=False)
            known = [column for name, column in columns if self.knows(name)]
            cure = ""
            if len(scores.columns) > len(known) > 1:
                cure = f" If it is no class at all, give {flag('--column', known)}."
            meant = self._meanings(table, names, lambda _: table.source, cure)
            return [name if each is None else each for each, name in zip(meant, names, strict=True)]
        width = scores.values.shape[1]
        numbers = sorted(filter(str.isdecimal, self.given), key=int)
        if not numbers:
            return list(range(width))
        if [int(number) - int(numbers[0]) for number in numbers] != list(range(width)):
            raise DataError(
                f"{table.source} has {width} scores in a row, but --labels names {len(numbers)} "
                "classes. Give one name for each, and each run's scores a file of their own."
            )
        return [self.given[number] for number in numbers]

    def _unknown(self, words: Sequence[str], has_known: bool) -> str:
        """Why the first of these is no answer. `has_known` says that other answers are classes."""
        value = words[0]
        said = f"unknown prediction {excerpt(value)}."
        if _FRACTION.fullmatch(value.lower()):
            return f"{said} Give a label for each {self.unit}, or a score for each class."
        if NUMBER.fullmatch(label_key(value)) and self.given:
            return f"{said} --labels covers only {listing(self.given)}."
        known = THREE_WAY if self.is_nli else self._labels or [*self.given.values()]
        said += f" {self._on} has {listing(self._labels or known)}.{suggestion(value, known)}"
        own = {label_key(word): label_key(word) for word in words}
        if has_known and not self.is_nli and len(own) <= _MOST_SUGGESTED:
            cures = [labels_flag(self.given | own)]
            if self._takes_set_labels and len(known) <= _MOST_SUGGESTED:
                cures.insert(0, flag("--set-labels", [*known, *own]))
            further = "a class" if len(own) == 1 else f"{len(own)} classes"
            said += f" If the model has {further} that the set lacks, give {' or '.join(cures)}."
        return (
            f"{said} If the model has other words for the set's classes, map each with "
            "--labels WORD=CLASS,..."
        )


def _spellings(texts: Sequence[str], meanings: Sequence[str | int | None]) -> dict[str, str]:
    pairs = zip(texts, meanings, strict=False)
    return {key_of(text): meaning for text, meaning in pairs if isinstance(meaning, str)}


def _are_top_classes(values: Sequence[str], positions: NDArray[np.intp], scored: Decoded) -> bool:
    """Whether numbers for answers are the very classes that the scores beside them choose."""
    if not all(value.isdecimal() and value in scored.scored for value in filter(None, values)):
        return False
    chosen = np.array([*scored.scored, ""])[scored.codes]
    return bool((np.array(values)[positions] == chosen).mean() > 0.9)


def _plain(labels: Any) -> Labels:
    """Also from text with commas, an array, or a checkpoint's `label2id`."""
    if isinstance(labels, Mapping):
        is_turned = all(isinstance(v, Integral) and isinstance(k, str) for k, v in labels.items())
        return {number: name for name, number in labels.items()} if is_turned else labels
    if isinstance(labels, str):
        return labels.split(",")
    return None if labels is None else list(labels)
