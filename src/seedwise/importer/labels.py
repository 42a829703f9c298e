"""Works out which class each word, number and score column of a prediction file stands for."""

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
from seedwise.importer.numbering import NUMBER, Numbering, answer_key, detect_numbering
from seedwise.importer.probabilities import ScoreScale, as_probabilities, detect_scale, upper_limit
from seedwise.importer.scores import Scores, columns_by_class
from seedwise.labels import (
    ENTAILMENT,
    NEUTRAL,
    NON_ENTAILMENT,
    THREE_WAY,
    TWO_WAY,
    class_name,
    is_nli,
    merged,
    nli_name,
)
from seedwise.wording import listing

Labels = Sequence[str] | Mapping[str, str] | Mapping[int, str] | None
_MAX_SUGGESTED = 20  # the most classes that a suggested flag may list
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?")


@dataclass(frozen=True)
class Decoded:
    """A run's answers, in the file's row order.

    `meanings[code]` is a class's name, or a number whose class is not known.
    """

    meanings: list[str | int]
    codes: NDArray[np.intp]  # -1 where a row has no answer
    probabilities: NDArray[np.float64] | None = None  # [rows, len(scored)]
    scored: Sequence[str] = ()
    scale: ScoreScale | None = None  # how the scores were interpreted
    spellings: Mapping[str, str] = field(default_factory=dict)  # the file's word -> its class

    @property
    def numbers(self) -> list[int]:
        """The file's class numbers whose classes are not known."""
        return [meaning for meaning in self.meanings if isinstance(meaning, int)]


class LabelDecoder:
    """Maps a file's answers to classes, using the set's labels and the flag --labels."""

    def __init__(
        self,
        pairs: PairSet,
        labels: Labels,
        label_map: Mapping[str, str],
        positive: str | None,
        takes_set_labels: bool = False,
    ) -> None:
        """`takes_set_labels` means that --set-labels could add a class and change no row."""
        self._set, self._takes_set_labels = pairs.on, takes_set_labels
        self.class_count = len(pairs.labels)
        self._labels, self.is_single, self.unit = pairs.labels, pairs.is_single, pairs.unit
        self.is_nli = is_nli(pairs.labels)
        self._classes = {label_key(name): name for name in pairs.labels}  # by `label_key`
        keys = [label_key(name) for name in pairs.labels]
        # Classes such as IT and it have one key, and only their exact spelling tells them apart.
        self._case_sensitive = {name for name in pairs.labels if keys.count(label_key(name)) > 1}
        if self.is_nli:
            self._classes |= {name: name for name in (*THREE_WAY, NON_ENTAILMENT)} | LETTERS
            builtin = BUILT_IN.get(pairs.name)
            if builtin and builtin.spellings == POLARITIES:
                self._classes |= POLARITIES
        # A model may itself answer that a row is out of scope. Two-way NLI has no place for that.
        self._declines = [pairs.out_of_scope] if pairs.out_of_scope and not self.is_nli else []
        self._classes |= {label_key(name): name for name in self._declines}
        for old, new in label_map.items():
            if label_key(new) in self._classes and not NUMBER.fullmatch(label_key(old)):
                self._classes[label_key(old)] = self._classes[label_key(new)]
        labels = _normalise_labels(labels)
        self._is_list = not isinstance(labels, Mapping | None)
        self.given = self._read_labels_flag(labels)  # the file's word or number -> its class
        self._classes |= {label_key(name): name for name in self.given.values()}
        self.positive = None
        if positive is not None:
            self.positive = self.class_of_flag(positive, "--positive", must_exist=self.is_nli)

    def _read_labels_flag(self, labels: Labels) -> dict[str, str]:
        """Check --labels, and return the class for each of the file's words or numbers."""
        entries = labels.items() if isinstance(labels, Mapping) else enumerate(labels or ())
        items = [(label_key(str(key)), str(name)) for key, name in entries]
        # A pair such as fraud=fraud declares a class that only the model has.
        may_declare = not (self.is_nli or self._is_list)
        declared = [name for key, name in items if may_declare and key == label_key(name)]
        self._classes = {label_key(name): class_name(name) for name in declared} | self._classes
        given = {key: self._resolve_class(name, self.is_nli) for key, name in items}
        if self._labels == TWO_WAY and set(given.values()) == {ENTAILMENT, NEUTRAL}:
            given = {key: merged(name) for key, name in given.items()}
        classes = list(given.values())
        if self._is_list and len(set(classes)) < 2:
            raise SpecError(
                f"--labels needs a name for each class. {self._set} has {listing(self._labels)}."
            )
        repeated = [name for name in classes if classes.count(name) > 1]
        if self._is_list and set(repeated) - {NON_ENTAILMENT}:
            raise SpecError(f"--labels names {repeated[0]} twice. Name each class once.")
        named, in_set = (
            set(classes) - {*map(class_name, declared), *self._declines},
            set(self._labels),
        )
        if not self.is_nli and named - in_set and not named >= in_set:
            raise SpecError(
                f"--labels has {listing(sorted(named))}, but {self._set} has "
                f"{listing(self._labels)}. Use the set's names, or rename the set's classes with "
                "--label-map."
            )
        return given

    def class_of_flag(self, name: str, option: str, must_exist: bool = True) -> str:
        """Return the class that a flag's value names, directly or through --labels."""
        if (key := label_key(name)) not in map(label_key, self._labels):
            name = self.given.get(key, name)
        return self._resolve_class(name, must_exist, option)

    def means_positive(self, text: str) -> bool:
        """Return whether an answer stands for the class given with --positive."""
        return (self.given.get(key := answer_key(text)) or self._classes.get(key)) == self.positive

    def is_class(self, key: str) -> bool:
        """Return whether a `label_key` is a class's name, and not a letter or number for one."""
        is_name = key in self._classes and label_key(self._classes[key]) == key
        return is_name or bool(nli_name(key)) or (key in self.given and not key.isdecimal())

    def knows(self, word: str) -> bool:
        """Return whether a word stands for a class, in the set or through --labels."""
        return label_key(word) in self.given or label_key(word) in self._classes

    def could_mean_class(self, text: str) -> bool:
        """Return whether a text is a known word, an NLI label, a digit or like LABEL_2."""
        key = label_key(text)
        return self.knows(key) or bool(nli_name(key) or re.fullmatch(r"\d|label_\d+", key))

    def could_score(self, width: int) -> bool:
        """Return whether `width` scores in a row could be one for each of the model's classes."""
        return width in (len(self._labels), len(self.given)) or (self.is_nli and width in (2, 3))

    def _resolve_class(self, name: str, must_exist: bool, option: str = "--labels") -> str:
        """Return the class for a name. A new class is allowed, unless it looks like a typo.

        With `must_exist`, every new class is refused.
        """
        known = name if name in self._case_sensitive else self._classes.get(label_key(name))
        hint = suggestion(name, self._classes.values())
        if known is None and (must_exist or hint or not name.strip()):
            raise SpecError(
                f'{option}: "{name}" is not a label of {self._set}, which has '
                f"{listing(self._labels)}.{hint}"
            )
        return known or class_name(name)

    def gold_meanings(self, source: str, texts: Sequence[str]) -> list[str | int | None]:
        """Decode the distinct values of a file's gold column.

        --labels does not apply to its numbers, which may follow the data's order while the
        predictions follow the model's.
        """
        are_positions = (
            detect_numbering(texts, [*self._labels, *self._declines], {}) is Numbering.POSITIONS
        )
        if are_positions and not self.given:
            raise DataError(
                f"{source} counts its gold labels from 0, but {self._set} has the classes "
                f"{listing(self._labels, most=8)}. Say what 0, 1 and so on mean, as in "
                f"{flag('--labels', self._labels)}."
            )
        return [self._decode_gold_value(text, are_positions) for text in texts]

    def _decode_gold_value(self, text: str, is_position: bool) -> str | int | None:
        if text in self._case_sensitive:
            return text
        key = label_key(text)
        if number := NUMBER.fullmatch(key):
            return int(number[1]) if is_position else self._classes.get(key, int(number[1]))
        return self._classes.get(key) or self.given.get(key) or (None if key in NO_LABEL else text)

    def _decode_value(self, text: str, numbering: Numbering) -> str | int | None:
        """Return an answer's class, its number if the class is unknown, or None if it is blank.

        Raise KeyError for a word that is not a label.
        """
        if text in self._case_sensitive:
            return text
        if label_key(text) in map(label_key, self._case_sensitive):
            raise KeyError(text)
        key, number = answer_key(text), NUMBER.fullmatch(label_key(text))
        if number and numbering is Numbering.POSITIONS:
            return self.given.get(key, int(key))
        if number and numbering is Numbering.CLASSES:
            return self._classes[key]
        if key in self.given or key in self._classes:
            return self.given.get(key) or self._classes[key]
        if number and not self.given:
            return int(key)
        if key in NO_LABEL:
            return None
        if not (self._labels or self.given or number or _FRACTION.fullmatch(key)):
            return key  # a set without labels accepts any of the model's classes
        raise KeyError(text)

    def _decode_values(
        self, table: TextTable, texts: Sequence[str], place: Callable[[int], str], advice: str = ""
    ) -> list[str | int | None]:
        """Decode a column's distinct values, or the names of scores.

        `place` gives the location of a text, by its index, for the error message.
        """
        numbering = self._resolve_numbering(table.source, texts)
        meanings, unknown = [], []
        for index, text in enumerate(texts):
            try:
                meanings.append(self._decode_value(text, numbering))
            except KeyError:
                unknown.append(index)
        if unknown:
            has_known = any(isinstance(meaning, str) for meaning in meanings)
            problem = self._explain_unknown([texts[index] for index in unknown], has_known)
            raise DataError(f"{place(unknown[0])}: {problem}{advice}")
        return meanings

    def _resolve_numbering(self, source: str, texts: Sequence[str]) -> Numbering:
        """Decide whether the numbers are positions or classes, and refuse if that is unclear."""
        numbering = detect_numbering(texts, [*self._labels, *self._declines], self.given)
        if numbering is Numbering.EITHER and not self._is_list:  # NUMBER=CLASS is unambiguous
            return Numbering.POSITIONS
        numbers = listing(sorted({answer_key(t) for t in texts if NUMBER.fullmatch(label_key(t))}))
        if numbering is Numbering.EITHER:
            raise DataError(
                f"{source} has the numbers {numbers}, which could be classes of {self._set}, or "
                "positions in --labels counted from 0. If they are classes, leave out --labels. "
                f"If they are positions, give {labels_flag(self.given)}."
            )
        if numbering is Numbering.NEITHER:
            raise DataError(
                f"{source} has the numbers {numbers}, which are neither all classes of {self._set} "
                "nor all positions in --labels, counted from 0. Correct the file."
            )
        return numbering

    def decode(self, table: TextTable, column: str | None, scores: Scores | None) -> Decoded:
        """Decode a run from a column of labels, from scores, or from both."""
        decoded = None if scores is None else self._decode_scores(table, scores)
        if column is None:
            assert decoded is not None
            return decoded
        values, positions = table.distinct(column)

        def place(index: int) -> str:
            return table.place(int((positions == index).argmax()))

        by_value: list[str | int | None]
        if decoded is not None and _are_top_classes(values, positions, decoded):
            by_value = [self._classes.get(answer_key(value)) for value in values]
        else:
            by_value = self._decode_values(table, values, place)
        meanings = list(dict.fromkeys(meaning for meaning in by_value if meaning is not None))
        codes = np.array([-1 if name is None else meanings.index(name) for name in by_value])
        is_number = np.array([isinstance(meaning, int) for meaning in by_value])[positions]
        if 0 < is_number.mean() < 0.5 and any(isinstance(meaning, str) for meaning in by_value):
            index = positions[is_number.argmax()]  # a stray number among words
            problem = self._explain_unknown([values[index]], has_known=False)
            raise DataError(f"{place(index)}: {problem}")
        spellings = {
            **(decoded.spellings if decoded else {}),
            **_map_answers_to_classes(values, by_value),
        }
        decoded = decoded or Decoded(meanings, codes)
        return replace(decoded, meanings=meanings, codes=codes[positions], spellings=spellings)

    def _decode_scores(self, table: TextTable, scores: Scores) -> Decoded:
        if scores.is_single:
            scores, scale = self._expand_single_score(table, scores)
            meanings: list[str | int] = list(scores.names or ())
            spellings = {}
        else:
            scale = detect_scale(scores.values, scores.columns)
            meanings = self._score_meanings(table, scores)
            numbers = sorted(filter(str.isdecimal, self.given), key=int)
            spellings = _map_answers_to_classes(scores.names or numbers, meanings)
        probabilities = as_probabilities(table, scores.values, scale)
        names = [name for name in meanings if isinstance(name, str)]
        if len(names) < len(meanings):
            names, probabilities = [], None
        return Decoded(meanings, scores.top_classes(), probabilities, names, scale, spellings)

    def _binary_classes(self) -> list[str] | None:
        """Return the class whose probability a single score gives, and then the other class."""
        listed = [self.given[key] for key in ("1", "0") if key in self.given]
        if self.positive is None:  # --labels says what 0 and 1 mean, at the ends of the scale
            return listed if len(listed) == len(self.given) == 2 else None
        nli = self.is_nli or (not self._labels and self.positive in TWO_WAY)
        for classes in (set(self.given.values()), set(TWO_WAY if nli else self._labels)):
            if len(classes) == 2 and self.positive in classes:
                return [self.positive, *classes - {self.positive}]
        raise SpecError(
            f"A single score can choose only between two classes, but {self._set} has "
            f"{listing(self._labels)}. Name {self.positive} and the other class with --labels, or "
            "give a score for each class."
        )

    def _expand_single_score(self, table: TextTable, score: Scores) -> tuple[Scores, ScoreScale]:
        """Turn one score per row into a score for both classes. The positive class wins a tie."""
        if (classes := self._binary_classes()) is None:
            raise DataError(
                f"{table.source} has one score for each {self.unit}. Use --positive to name the "
                "class whose probability it is, or give a score for each class."
            )
        named = [self._classes.get(key) for key in columns_by_class(score.columns, self.is_class)]
        if self.positive is None and named == classes[1:]:  # p_ham is not the probability of spam
            classes.reverse()
        if (total := upper_limit(score.values)) is None:
            row = int(np.nanargmax(np.abs(score.values - 0.5)))
            raise DataError(
                f"{table.place(row)}: the score {score.values[row, 0]:g} is not a probability. "
                "Scale it to lie between 0 and 1. If it is a logit, apply a sigmoid."
            )
        positive = score.values.clip(0, total)
        scale = ScoreScale.PROBABILITIES if total == 1 else ScoreScale.PERCENTAGES
        return Scores(score.columns, np.hstack([positive, total - positive]), classes), scale

    def _score_meanings(self, table: TextTable, scores: Scores) -> list[str | int]:
        """Return the class of each score in a row, or its position if the class is unknown."""
        if (names := scores.names) is not None:
            columns = zip(names, scores.columns, strict=False)
            known = [column for name, column in columns if self.knows(name)]
            advice = ""
            if len(scores.columns) > len(known) > 1:
                advice = f" If that column is not a class's score, give {flag('--column', known)}."
            meanings = self._decode_values(table, names, lambda _: table.source, advice)
            decoded = zip(meanings, names, strict=True)
            return [name if meaning is None else meaning for meaning, name in decoded]
        width = scores.values.shape[1]
        numbers = sorted(filter(str.isdecimal, self.given), key=int)
        if not numbers:
            return list(range(width))
        if [int(number) - int(numbers[0]) for number in numbers] != list(range(width)):
            raise DataError(
                f"{table.source} has {width} scores in a row, but --labels names {len(numbers)} "
                "classes. Give one name for each score. If the scores belong to several runs, put "
                "each run in a separate file."
            )
        return [self.given[number] for number in numbers]

    def _explain_unknown(self, words: Sequence[str], has_known: bool) -> str:
        """Explain why the first of `words` is not a valid answer, and what to do.

        `has_known` means that some of the file's other answers are classes of the set.
        """
        value = words[0]
        text = f"unknown prediction {excerpt(value)}."
        if _FRACTION.fullmatch(value.lower()):
            return f"{text} Give a label for each {self.unit}, or a score for each class."
        if NUMBER.fullmatch(label_key(value)) and self.given:
            return (
                f"{text} --labels covers only {listing(self.given)}. Give --labels a class for "
                "every number."
            )
        known = THREE_WAY if self.is_nli else self._labels or [*self.given.values()]
        text += f" {self._set} has {listing(self._labels or known)}.{suggestion(value, known)}"
        new_classes = {label_key(word): label_key(word) for word in words}
        if has_known and not self.is_nli and len(new_classes) <= _MAX_SUGGESTED:
            flags = [labels_flag(self.given | new_classes)]
            if self._takes_set_labels and len(known) <= _MAX_SUGGESTED:
                flags.insert(0, flag("--set-labels", [*known, *new_classes]))
            further = "a class" if len(new_classes) == 1 else f"{len(new_classes)} classes"
            text += f" If the model has {further} that the set lacks, give {' or '.join(flags)}."
        return (
            f"{text} If the model has other words for the set's classes, map each with "
            "--labels WORD=CLASS,..."
        )


def labels_flag(meanings: Mapping[str, str]) -> str:
    """Write the `--labels` flag for these meanings, as a plain list where that is unambiguous."""
    positions = [str(number) for number in range(len(meanings))]
    names = list(meanings.values())
    # In a list, "=" would be taken for a pair, and a number could be a position or a class.
    is_unambiguous = not any("=" in name or name.isdecimal() for name in names)
    if set(meanings) == set(positions) and len(set(names)) == len(names) > 1 and is_unambiguous:
        return flag("--labels", (meanings[position] for position in positions))
    return flag("--labels", (f"{key}={name}" for key, name in meanings.items()))


def _map_answers_to_classes(
    texts: Sequence[str], meanings: Sequence[str | int | None]
) -> dict[str, str]:
    pairs = zip(texts, meanings, strict=False)
    return {answer_key(text): meaning for text, meaning in pairs if isinstance(meaning, str)}


def _are_top_classes(values: Sequence[str], positions: NDArray[np.intp], scored: Decoded) -> bool:
    """Return whether numeric answers name the same classes as the top scores beside them."""
    if not all(value.isdecimal() and value in scored.scored for value in filter(None, values)):
        return False
    chosen = np.array([*scored.scored, ""])[scored.codes]
    return bool((np.array(values)[positions] == chosen).mean() > 0.9)


def _normalise_labels(labels: Any) -> Labels:
    """Convert text with commas, an array, or a checkpoint's `label2id` to a list or mapping."""
    if isinstance(labels, Mapping):
        is_label2id = all(isinstance(v, Integral) and isinstance(k, str) for k, v in labels.items())
        return {number: name for name, number in labels.items()} if is_label2id else labels
    if isinstance(labels, str):
        return labels.split(",")
    return None if labels is None else list(labels)
