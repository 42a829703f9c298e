"""Signs that a file's answers are not what they seem: gold labels, shifted, or in another order."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from seedwise.analysis import label_orders
from seedwise.analysis.label_orders import Codes
from seedwise.data.advice import flag
from seedwise.data.columns import describe
from seedwise.data.label_column import in_order
from seedwise.errors import DataError
from seedwise.importer.advice import best_order, labels_flag
from seedwise.importer.align import Aligner, Alignment
from seedwise.importer.answers import AnswerColumns
from seedwise.importer.ids import is_numbers
from seedwise.importer.labels import Decoded, LabelDecoder
from seedwise.importer.numbering import key_of
from seedwise.importer.probabilities import ScoreScale
from seedwise.labels import NON_ENTAILMENT, is_nli, merged
from seedwise.store.records import Blanks
from seedwise.wording import count, listing

log = logging.getLogger(__name__)

_SHIFTS = (-3, -2, -1, 1, 2, 3)


@dataclass(frozen=True)
class ReadRun:
    source: str  # the file, and which of its runs this is
    seed: int | None
    answers: AnswerColumns
    alignment: Alignment
    decoded: Decoded
    blanks: Blanks | None = None

    @property
    def names(self) -> list[str]:
        return [str(meaning) for meaning in self.decoded.meanings]

    def counts(self, aligner: Aligner, rows: Codes | None = None) -> np.typing.NDArray[np.intp]:
        gold = aligner.gold[self.alignment.rows if rows is None else rows]
        classes = len(aligner.pairs.labels)
        return label_orders.confusion(self.decoded.codes, len(self.names), gold, classes)

    def accuracy(self, aligner: Aligner, rows: Codes | None = None) -> float:
        counts = self.counts(aligner, rows)
        return label_orders.fit(counts, self.names, aligner.pairs.labels).accuracy


def refuse_gold(run: ReadRun, aligner: Aligner) -> None:
    """Where nothing says that a column holds predictions, being always right says it does not."""
    counts, table = run.counts(aligner), run.alignment.block.table
    if not run.answers.may_be_gold or not counts.any():
        return
    column = run.answers.column
    is_numbered = column is None or is_numbers(table, column) or bool(run.decoded.numbers)
    # Gold labels in another numbering pair off with the set's. Two-way NLI ones merge two classes.
    used = counts[counts.any(axis=1)] > 0
    is_renumbered = is_numbered and len(used) > 1 and (used.sum(axis=0) <= 1).all()
    is_renumbered &= is_nli(aligner.pairs.labels) or (used.sum(axis=1) == 1).all()
    if run.accuracy(aligner) == 1 or (is_renumbered and counts.sum() > len(used)):
        names = listing(f'"{name}"' for name in run.answers.names)
        raise DataError(
            f"{table.source} has the gold labels of {aligner.pairs.on} in {names}. Name the column "
            f"of predictions with --column.{describe(table)}"
        )


def refuse_numbers(runs: Sequence[ReadRun], aligner: Aligner) -> None:
    numbered = [run for run in runs if run.decoded.numbers]
    if not numbered:
        return
    labels = aligner.pairs.labels
    numbers = sorted({number for run in numbered for number in run.decoded.numbers})
    most = max(len(labels), 3 if is_nli(labels) else 0)
    first = int(
        numbers[0] == 1 and numbers[-1] in (len(labels), most) and len(numbers) == numbers[-1]
    )
    counts = np.zeros((numbers[-1] + 1 - first, len(labels)), dtype=np.intp)
    for run in numbered:
        for meaning, row in zip(run.decoded.meanings, run.counts(aligner), strict=True):
            if isinstance(meaning, int):
                counts[meaning - first] += row
    has_scores = any(run.answers.scores for run in numbered)
    for scores in filter(None, (run.answers.scores for run in numbered)):
        unanswered = max(0, scores.values.shape[1] - len(counts))
        counts = np.pad(counts, [(0, unanswered), (0, 0)])
    advice = best_order(counts, first, labels, has_scores)
    raise DataError(
        f"{numbered[0].source} gives classes as the numbers {listing(numbers, most=8)}, and tools "
        f"disagree on their meaning. Add --labels.\n  {advice}"
    )


def check(runs: Sequence[ReadRun], decoder: LabelDecoder, aligner: Aligner) -> None:
    """Refuse what is surely out of order, and warn once of each thing that may be."""
    doubts: dict[str, list[str]] = {}
    for run in runs:
        found = _of_scale(run) | _against_scores(run, decoder)
        found |= _against_gold(run, decoder, aligner) if aligner.pairs.labelled else {}
        for kind, text in found.items():
            doubts.setdefault(kind, []).append(f"{run.source} {text}")
    for first, *more in doubts.values():
        log.warning("%s%s", first, f" Likewise for {len(more):,} more." if more else "")


def _of_scale(run: ReadRun) -> dict[str, str]:
    decoded, scores = run.decoded, run.answers.scores
    if scores is None or not decoded.scored:
        return {}
    if decoded.scale is ScoreScale.INDEPENDENT:
        return {
            "independent": "has scores that add up to neither 1 nor 100, so its answers were "
            "stored without probabilities."
        }
    is_named = any("logit" in column.lower() for column in scores.columns)
    if decoded.scale is ScoreScale.LOGITS and not is_named and not (scores.values < 0).any():
        return {
            "logits": "has scores that were taken for logits, although none is negative. If they "
            "are counts or weights, divide each row by its sum and import again with --replace."
        }
    if (unscored := (scores.best() < 0) & (decoded.codes >= 0)).any() and run.answers.column:
        table = run.alignment.block.table
        return {
            "unscored": f"has no scores beside {count(int(unscored.sum()), 'answer')}, first in "
            f"{table.unit} {table.places[unscored.argmax()]}. Those rows have no probabilities."
        }
    return {}


def _against_scores(run: ReadRun, decoder: LabelDecoder) -> dict[str, str]:
    """A file with both answers and scores says everything twice."""
    decoded, scores = run.decoded, run.answers.scores
    if run.answers.column is None or scores is None:
        return {}
    if not decoded.scored:
        cure = "To keep them, name their classes in order with --labels, and add --replace."
        return {"numbered": f"has scores, which were left out. {cure}"}
    if decoded.probabilities is None:
        return {}
    known = np.nan_to_num(decoded.probabilities)
    best = np.where(known.any(axis=1), known.argmax(axis=1), -1)
    # A tie for the highest score fits whichever of the tied classes was answered.
    best[(known == known.max(axis=1, keepdims=True)).sum(axis=1) > 1] = -1
    counts = label_orders.confusion(best, len(decoded.scored), decoded.codes, len(run.names))
    own = label_orders.fit(counts, decoded.scored, run.names).accuracy
    if not counts.any() or own >= 0.99:
        return {}
    wrong = f"{round((1 - own) * counts.sum()):,} of {counts.sum():,} rows"
    clash = f'has answers in "{run.answers.column}" that contradict its scores on {wrong}.'
    other = max(label_orders.fits(counts, decoded.scored, run.names), key=lambda fit: fit.accuracy)
    if other.accuracy >= 0.95 and other.accuracy - own > 0.2:
        cure, column = "Correct the file", run.answers.column
        answers = map(key_of, run.alignment.block.table.distinct(column)[0])
        if scores.is_single:
            cure = f"Give {flag('--positive', other.order[0])}"
        elif scores.names is None and not any(map(str.isdecimal, answers)):
            # --labels then names the scores alone, and so can put them in another order.
            swaps = dict(zip(decoded.scored, other.order, strict=True))
            given = {k: swaps.get(n, n) if k.isdecimal() else n for k, n in decoder.given.items()}
            cure = f"Give {labels_flag(given)}"
        raise DataError(
            f"{run.source} {clash} They agree if the scores in {listing(scores.columns, most=6)} "
            f"are in the order {','.join(other.order)}. {cure}, or leave the scores out with "
            f"{flag('--column', [column])}."
        )
    return {"scores": f"{clash} Both were stored. Unless a threshold chose them, one is wrong."}


def _against_gold(run: ReadRun, decoder: LabelDecoder, aligner: Aligner) -> dict[str, str]:
    labels, names, counts = aligner.pairs.labels, run.names, run.counts(aligner)
    classes = list(decoder.given.values()) or list(in_order([*names]))
    if all(map(str.isdecimal, labels)):  # answers from 1 to 4 may be positions among 5 stars
        classes += labels
    names += [name for name in dict.fromkeys(classes) if name not in names]
    own, ranked = label_orders.fit(counts, names, labels), label_orders.fits(counts, names, labels)
    examples, doubts = int(counts.sum()), {}
    if not run.alignment.is_checked:
        _refuse_shifted(run, aligner, max(fit.accuracy for fit in ranked))
        if examples >= 200 and not label_orders.beyond_chance(counts):
            doubts["chance"] = (
                f"is unrelated to the gold labels of {aligner.pairs.on} in any label order, "
                "and has no ids to check it by. Are its rows in the set's order?"
            )
    if clash := _gold_clash(run.alignment.gold_numbers, decoder.given):
        if ranked[0].balanced > own.balanced:
            other = _reordering(run, decoder, dict(zip(names, ranked[0].order, strict=True)))
            raise DataError(f"{run.source}: {clash} Its predictions fit best with {other}.")
        doubts["gold"] = f"numbers its gold labels in another order than its predictions: {clash}"
    if likelier := label_orders.likelier_order(counts, names, labels):
        other = _reordering(run, decoder, dict(zip(names, likelier[1].order, strict=True)))
        doubts["order"] = (
            f"scores {own.accuracy:.1%}, but would score {likelier[1].accuracy:.1%} with {other}. "
            f"{label_orders.CAUTION} If the order was wrong, import it again with --replace."
        )
    if own.accuracy == 1 and examples >= 20:
        doubts["perfect"] = f"is right on every {aligner.pairs.unit}. Does it hold the gold labels?"
    elif own.accuracy > 0.9 and run.answers.may_be_gold and run.alignment.block.unused:
        doubts["nearly"] = (
            f"scores {own.accuracy:.1%} with {listing(run.answers.names)} as its predictions. If "
            "those are gold labels, name the right column with --column and add --replace."
        )
    return doubts


def _reordering(run: ReadRun, decoder: LabelDecoder, swaps: Mapping[str, str]) -> str:
    """The flag that gives each of the run's classes its new name in `swaps`."""
    if run.answers.column is None and run.answers.scores and run.answers.scores.is_single:
        positive = run.decoded.scored[0]
        return flag("--positive", swaps.get(positive, positive))
    spelled = run.decoded.spellings
    is_given = any(decoder.given.get(key) == name for key, name in spelled.items())
    given = decoder.given if is_given else {}
    changed = {key: name for key, name in spelled.items() if swaps.get(name, name) != name}
    return labels_flag({key: swaps.get(name, name) for key, name in (given | changed).items()})


def _gold_clash(gold_numbers: Mapping[int, str], given: Mapping[str, str]) -> str | None:
    for number, name in sorted(gold_numbers.items()):
        said = given.get(str(number), name)
        if said != name and not (NON_ENTAILMENT in (said, name) and merged(said) == merged(name)):
            return f"in its gold column {number} is {name}, but --labels says {said}."
    return None


def _refuse_shifted(run: ReadRun, aligner: Aligner, own: float) -> None:
    rows = run.alignment.rows
    others = [(f"moved by {count(abs(n), 'row')}", np.roll(rows, n)) for n in _SHIFTS]
    if len(rows) < len(aligner.gold):
        others.append(
            (f"taken to include the unlabelled {aligner.pairs.unit}s", np.arange(len(rows)))
        )
    if run.alignment.by == "row":  # an index that is left from shuffling the set
        others.append(("read in its own order, without its row numbers", np.sort(rows)))
    for how, other in others:
        counts, moved = run.counts(aligner, other), run.accuracy(aligner, other)
        if counts.sum() >= 100 and label_orders.is_far_higher(moved - 0.1, own, int(counts.sum())):
            raise DataError(
                f"{run.source} is misaligned: it scores at most {own:.1%} as it stands, and "
                f"{moved:.1%} when {how}. Look for lost or added lines, or give it an id column."
            )
