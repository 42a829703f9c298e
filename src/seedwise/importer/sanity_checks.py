"""Detects predictions that are really gold labels, are shifted, or use another label order."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seedwise.analysis import label_orders
from seedwise.analysis.label_orders import Codes
from seedwise.data.advice import flag
from seedwise.data.columns import describe
from seedwise.data.label_column import in_order
from seedwise.errors import DataError
from seedwise.importer.align import Aligner, Alignment
from seedwise.importer.answers import AnswerColumns
from seedwise.importer.ids import holds_numbers
from seedwise.importer.labels import Decoded, LabelDecoder, labels_flag
from seedwise.importer.numbering import answer_key
from seedwise.importer.probabilities import ScoreScale
from seedwise.labels import NON_ENTAILMENT, THREE_WAY, TWO_WAY, is_nli, merged
from seedwise.store.records import Blanks
from seedwise.wording import count, listing

log = logging.getLogger(__name__)

_SHIFTS = (-3, -2, -1, 1, 2, 3)

Warnings = dict[str, str]  # by kind; each text follows the name of its file


@dataclass(frozen=True)
class DecodedRun:
    """One run's decoded answers, with the rows of the set that they belong to."""

    source: str  # the file, and which of its runs this is
    seed: int | None
    answers: AnswerColumns
    alignment: Alignment
    decoded: Decoded
    blanks: Blanks | None = None

    @property
    def names(self) -> list[str]:
        """The distinct answers as text: class names, or numbers whose class is not known."""
        return [str(meaning) for meaning in self.decoded.meanings]

    def counts(self, aligner: Aligner, rows: Codes | None = None) -> NDArray[np.intp]:
        """Count the confusion matrix [answers, gold labels]. `rows` overrides the alignment."""
        gold = aligner.gold[self.alignment.rows if rows is None else rows]
        classes = len(aligner.pairs.labels)
        return label_orders.confusion(self.decoded.codes, len(self.names), gold, classes)

    def accuracy(self, aligner: Aligner, rows: Codes | None = None) -> float:
        counts = self.counts(aligner, rows)
        return label_orders.score_order(counts, self.names, aligner.pairs.labels).accuracy


def refuse_gold(run: DecodedRun, aligner: Aligner) -> None:
    """Refuse a guessed column that is always right, because it must hold the gold labels."""
    counts, table = run.counts(aligner), run.alignment.block.table
    if not run.answers.may_be_gold or not counts.any():
        return
    column = run.answers.column
    is_numbered = column is None or holds_numbers(table, column) or bool(run.decoded.numbers)
    # Renumbered gold labels match the set's one to one, except that two-way NLI merges two classes.
    used = counts[counts.any(axis=1)] > 0
    is_renumbered = is_numbered and len(used) > 1 and (used.sum(axis=0) <= 1).all()
    is_renumbered &= is_nli(aligner.pairs.labels) or (used.sum(axis=1) == 1).all()
    if run.accuracy(aligner) == 1 or (is_renumbered and counts.sum() > len(used)):
        names = listing(f'"{name}"' for name in run.answers.names)
        raise DataError(
            f"{table.source} has the gold labels of {aligner.pairs.on} in {names}. Name the column "
            f"of predictions with --column.{describe(table)}"
        )


def refuse_unnamed_classes(runs: Sequence[DecodedRun], aligner: Aligner) -> None:
    """Refuse classes that are given as numbers without --labels, and suggest the best order."""
    numbered = [run for run in runs if run.decoded.numbers]
    if not numbered:
        return
    labels = aligner.pairs.labels
    numbers = sorted({number for run in numbered for number in run.decoded.numbers})
    max_classes = max(len(labels), 3 if is_nli(labels) else 0)
    counts_from_one = numbers[0] == 1 and len(numbers) == numbers[-1]
    first = 1 if counts_from_one and numbers[-1] in (len(labels), max_classes) else 0
    counts = np.zeros((numbers[-1] + 1 - first, len(labels)), dtype=np.intp)
    for run in numbered:
        for meaning, row in zip(run.decoded.meanings, run.counts(aligner), strict=True):
            if isinstance(meaning, int):
                counts[meaning - first] += row
    all_scores = [run.answers.scores for run in numbered if run.answers.scores]
    for scores in all_scores:
        unanswered = max(0, scores.values.shape[1] - len(counts))
        counts = np.pad(counts, [(0, unanswered), (0, 0)])
    advice = _suggest_order(counts, first, labels, bool(all_scores))
    raise DataError(
        f"{numbered[0].source} gives classes as the numbers {listing(numbers, most=8)}, and tools "
        "disagree on what such numbers mean. Add --labels.\n"
        f"  {advice}"
    )


def _suggest_order(
    counts: NDArray[np.intp], first: int, labels: Sequence[str], has_all_classes: bool
) -> str:
    """Write a sentence that suggests the `--labels` which fits the gold labels best.

    Row i of `counts` is the file's number `first + i`. `has_all_classes` means that the model has
    no other classes, which is known if the file has a score for each class.
    """
    if not counts.sum():
        return "The set has no labels, so seedwise cannot suggest an order."
    classes = {2: TWO_WAY, 3: THREE_WAY}.get(max(len(counts), 2)) if is_nli(labels) else labels
    if classes is None or len(classes) < len(counts):
        return f"There are more numbers than the set's {len(labels)} classes."
    ranked = label_orders.rank_orders(counts, classes, labels)
    # In a tie, offer the alphabetically first order, because label encoders sort their classes.
    best = min(fit for fit in ranked if fit.balanced == ranked[0].balanced)
    order = best.order[: len(counts)] if has_all_classes else best.order
    advised = labels_flag({str(number): name for number, name in enumerate(order, first)})
    text = f"The best fit is {advised} ({best.accuracy:.1%}"
    is_tied = len(classes) == 3 and tuple(labels) == TWO_WAY
    runners_up = ranked[2 if is_tied else 1 :]
    text += f"; the next best order gives {runners_up[0].accuracy:.1%})." if runners_up else ")."
    if is_tied:
        text += " A two-way set cannot tell neutral from contradiction."
    if runners_up and not best.is_far_above(runners_up[0]):
        return (
            f"{text} That is too close to rely on. Look up the order of classes that the model "
            "used."
        )
    return f"{text} Check that against the order of classes that the model used."


def check_runs(runs: Sequence[DecodedRun], decoder: LabelDecoder, aligner: Aligner) -> None:
    """Refuse runs that are certainly misread, and warn once about each kind of doubt."""
    warnings: dict[str, list[str]] = {}
    for run in runs:
        run_warnings = _check_scale(run) | _check_against_scores(run, decoder)
        run_warnings |= _check_against_gold(run, decoder, aligner) if aligner.pairs.labelled else {}
        for kind, text in run_warnings.items():
            warnings.setdefault(kind, []).append(f"{run.source} {text}")
    for first, *more in warnings.values():
        log.warning(
            "%s%s", first, f" The same holds for {count(len(more), 'more run')}." if more else ""
        )


def _check_scale(run: DecodedRun) -> Warnings:
    """Warn if scores gave no probabilities, may not be logits, or are missing on some rows."""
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
            "logits": (
                "has scores that were read as logits, although none is negative. If they are "
                "counts or weights, divide each row by its sum and import again with --replace."
            )
        }
    if (unscored := (scores.top_classes() < 0) & (decoded.codes >= 0)).any() and run.answers.column:
        table = run.alignment.block.table
        return {
            "unscored": (
                f"has no scores for {count(int(unscored.sum()), 'answer')}, first in {table.unit} "
                f"{table.places[unscored.argmax()]}. Those rows have no probabilities."
            )
        }
    return {}


def _check_against_scores(run: DecodedRun, decoder: LabelDecoder) -> Warnings:
    """Check that a run's answers agree with its top scores, if the file has both."""
    decoded, scores = run.decoded, run.answers.scores
    if run.answers.column is None or scores is None:
        return {}
    if not decoded.scored:
        advice = "To keep the scores, name their classes in order with --labels, and add --replace."
        return {"numbered": f"has scores, which were left out. {advice}"}
    if decoded.probabilities is None:
        return {}
    probabilities = np.nan_to_num(decoded.probabilities)
    top = np.where(probabilities.any(axis=1), probabilities.argmax(axis=1), -1)
    # A tie for the highest score fits whichever of the tied classes was answered.
    top[(probabilities == probabilities.max(axis=1, keepdims=True)).sum(axis=1) > 1] = -1
    counts = label_orders.confusion(top, len(decoded.scored), decoded.codes, len(run.names))
    agreement = label_orders.score_order(counts, decoded.scored, run.names).accuracy
    if not counts.any() or agreement >= 0.99:
        return {}
    wrong = f"{round((1 - agreement) * counts.sum()):,} of {counts.sum():,} rows"
    conflict = f'has answers in "{run.answers.column}" that contradict its scores on {wrong}.'
    fits = label_orders.rank_orders(counts, decoded.scored, run.names)
    other = max(fits, key=lambda fit: fit.accuracy)
    if other.accuracy >= 0.95 and other.accuracy - agreement > 0.2:
        advice, column = "Correct the file", run.answers.column
        answers = map(answer_key, run.alignment.block.table.distinct(column)[0])
        if scores.is_single:
            advice = f"Give {flag('--positive', other.order[0])}"
        elif scores.names is None and not any(map(str.isdecimal, answers)):
            # --labels then names the scores alone, and so can put them in another order.
            swaps = dict(zip(decoded.scored, other.order, strict=True))
            given = {k: swaps.get(n, n) if k.isdecimal() else n for k, n in decoder.given.items()}
            advice = f"Give {labels_flag(given)}"
        raise DataError(
            f"{run.source} {conflict} They agree if the scores in "
            f"{listing(scores.columns, most=6)} are in the order {','.join(other.order)}. "
            f"{advice}, or leave the scores out with {flag('--column', [column])}."
        )
    return {
        "scores": (
            f"{conflict} Both were stored. Unless the answers come from a threshold, check the "
            "answers and the scores, since one of them is wrong."
        )
    }


def _check_against_gold(run: DecodedRun, decoder: LabelDecoder, aligner: Aligner) -> Warnings:
    """Check a run's accuracy for signs of wrong rows, a wrong label order or a wrong column."""
    labels, names, counts = aligner.pairs.labels, run.names, run.counts(aligner)
    classes = list(decoder.given.values()) or list(in_order([*names]))
    if all(map(str.isdecimal, labels)):  # answers from 1 to 4 may be positions among 5 stars
        classes += labels
    names += [name for name in dict.fromkeys(classes) if name not in names]
    current = label_orders.score_order(counts, names, labels)
    ranked = label_orders.rank_orders(counts, names, labels)
    examples, warnings = int(counts.sum()), {}
    if not run.alignment.is_checked:
        _refuse_shifted(run, aligner, max(fit.accuracy for fit in ranked))
        if examples >= 200 and not label_orders.depends_on_gold(counts):
            warnings["chance"] = (
                f"is unrelated to the gold labels of {aligner.pairs.on} in any label order, and "
                "has no ids for matching rows. Check that the file's rows are in the set's order."
            )
    if conflict := _gold_numbering_conflict(run.alignment.gold_numbers, decoder.given):
        if ranked[0].balanced > current.balanced:
            remedy = _reordering_flag(run, decoder, names, ranked[0].order)
            raise DataError(f"{run.source}: {conflict} The predictions fit best with {remedy}.")
        warnings["gold"] = (
            f"numbers its gold labels in another order than its predictions: {conflict}"
        )
    if likelier := label_orders.likelier_order(counts, names, labels):
        best = likelier[1]
        remedy = _reordering_flag(run, decoder, names, best.order)
        warnings["order"] = (
            f"scores {current.accuracy:.1%}, but would score {best.accuracy:.1%} with {remedy}. "
            f"{label_orders.CAUTION} If the order was wrong, import it again with --replace."
        )
    if current.accuracy == 1 and examples >= 20:
        warnings["perfect"] = (
            f"is right on every {aligner.pairs.unit}. Check that it holds predictions, and not the "
            "gold labels."
        )
    elif current.accuracy > 0.9 and run.answers.may_be_gold and run.alignment.block.unused:
        warnings["nearly"] = (
            f"scores {current.accuracy:.1%} with {listing(run.answers.names)} as its predictions. "
            "If those are gold labels, name the right column with --column and add --replace."
        )
    return warnings


def _reordering_flag(
    run: DecodedRun, decoder: LabelDecoder, old: Sequence[str], new: Sequence[str]
) -> str:
    """Write the flag that changes the run's classes from the order `old` to the order `new`."""
    swaps = dict(zip(old, new, strict=True))
    if run.answers.column is None and run.answers.scores and run.answers.scores.is_single:
        positive = run.decoded.scored[0]
        return flag("--positive", swaps.get(positive, positive))
    spellings = run.decoded.spellings
    is_given = any(decoder.given.get(key) == name for key, name in spellings.items())
    given = decoder.given if is_given else {}
    changed = {key: name for key, name in spellings.items() if swaps.get(name, name) != name}
    return labels_flag({key: swaps.get(name, name) for key, name in (given | changed).items()})


def _gold_numbering_conflict(
    gold_numbers: Mapping[int, str], given: Mapping[str, str]
) -> str | None:
    """Describe the first number whose class in the gold column differs from that in --labels."""
    for number, name in sorted(gold_numbers.items()):
        declared = given.get(str(number), name)
        agree_two_way = NON_ENTAILMENT in (declared, name) and merged(declared) == merged(name)
        if declared != name and not agree_two_way:
            return f"in the file's gold column, {number} is {name}, but --labels says {declared}."
    return None


def _refuse_shifted(run: DecodedRun, aligner: Aligner, accuracy: float) -> None:
    """Refuse a run that would score far higher if its rows were matched in another way."""
    rows = run.alignment.rows
    alternatives = [(f"moved by {count(abs(n), 'row')}", np.roll(rows, n)) for n in _SHIFTS]
    if len(rows) < len(aligner.gold):
        how = f"taken to include the unlabelled {aligner.pairs.unit}s"
        alternatives.append((how, np.arange(len(rows))))
    if run.alignment.by == "row":  # an index that is left from shuffling the set
        alternatives.append(("read from top to bottom, ignoring its row numbers", np.sort(rows)))
    for how, other_rows in alternatives:
        examples = int(run.counts(aligner, other_rows).sum())
        other_accuracy = run.accuracy(aligner, other_rows)
        if examples >= 100 and label_orders.is_far_higher(other_accuracy - 0.1, accuracy, examples):
            raise DataError(
                f"{run.source} is misaligned: it scores at most {accuracy:.1%} as it stands, and "
                f"{other_accuracy:.1%} when {how}. Look for lost or added lines, or add an id "
                "column to the file."
            )
