"""How far seeds agree: in sum, pair by pair, and example by example."""

import itertools
import math

import numpy as np

from seedwise.analysis import agreement as measures
from seedwise.results.builder import NAMES, TableBuilder, names
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import Result

MEASURES = "raw_agreement kappa_labels kappa_correct error_overlap error_consistency"
_ONE_RUN = "Undefined: agreement needs two runs."


def summary(result: Result) -> tuple[dict[str, float], list[str]]:
    """The fields in `MEASURES`, and why any of them is undefined."""
    if result.empty or result.seeds < 2:
        return dict.fromkeys(MEASURES.split(), math.nan), [] if result.empty else [_ONE_RUN]
    correct = result.correct
    votes = measures.votes(result.predicted, len(result.classes))
    shared = measures.joint_counts(~correct)
    overlaps = measures.pair_values(measures.error_overlap(shared))
    consistencies = measures.pair_values(measures.error_consistency(shared, result.examples))
    values = {
        "raw_agreement": float(measures.agreement_by_example(votes).mean()),
        "kappa_labels": measures.fleiss_kappa(votes),
        "kappa_correct": measures.kappa_correct(correct),
        "error_overlap": measures.defined_mean(overlaps),
        "error_consistency": measures.defined_mean(consistencies),
    }
    notes = []
    if math.isnan(values["kappa_labels"]):
        notes.append("Every answer is the same class, so kappa on answers is undefined.")
    if correct.all():
        notes.append(
            "No run errs, so kappa on right or wrong, error overlap and error consistency are "
            "undefined."
        )
    elif not correct.any():
        notes.append(
            "Every answer is wrong, so kappa on right or wrong and error consistency are undefined."
        )
    elif np.isnan(consistencies).any():
        notes.append("Means over pairs of runs leave out the pairs for which they are undefined.")
    return values, notes


def agreement(query: Query) -> Table:
    table = TableBuilder(query, f"{NAMES} seeds examples {MEASURES}")
    for keys, part, notes in table.parts():
        values, reasons = summary(part)
        record = {**names(part), "seeds": part.seeds, "examples": part.examples, **values}
        table.add(record, keys, [*reasons, *notes])
    return table.build(f"model on seeds {MEASURES}")


def seed_pairs(query: Query) -> Table:
    """One record for each pair of runs."""
    fields = "run_a run_b seed_a seed_b raw_agreement error_overlap error_consistency"
    table = TableBuilder(query, f"{NAMES} {fields}")
    for keys, part, notes in table.parts():
        if part.empty or part.seeds < 2:
            table.note(f"No pairs for {part.group.name}: that needs two runs and labelled rows.")
            continue
        shared = measures.joint_counts(~part.correct)
        same = sum(
            measures.joint_counts(part.predicted == code) for code in range(len(part.classes))
        )
        for (a, b), raw, overlap, consistency in zip(
            itertools.combinations(part.runs, 2),
            measures.pair_values(np.asarray(same) / part.examples).tolist(),
            measures.pair_values(measures.error_overlap(shared)).tolist(),
            measures.pair_values(measures.error_consistency(shared, part.examples)).tolist(),
            strict=True,
        ):
            record = {
                **names(part),
                "run_a": a.id,
                "run_b": b.id,
                "seed_a": a.seed,
                "seed_b": b.seed,
                "raw_agreement": raw,
                "error_overlap": overlap,
                "error_consistency": consistency,
            }
            both = "Undefined: both are always right, or always wrong."
            table.add(record, keys, [both, *notes] if math.isnan(consistency) else notes)
    unseeded = any(record["seed_b"] is None for record in table.records)
    pair = "run_a run_b" if unseeded else "seed_a seed_b"
    return table.build(f"model on {pair} raw_agreement error_overlap error_consistency")
