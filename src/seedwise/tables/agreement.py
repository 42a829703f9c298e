"""How far seeds agree: over all of them, and pair by pair."""

import itertools
import math

import numpy as np

from seedwise.analysis import agreement as measures
from seedwise.results import fields
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import legend
from seedwise.results.score_summary import summarise_agreement
from seedwise.results.select import Query
from seedwise.results.table import Table

FIELDS = [*fields.RESULT, fields.SEEDS, fields.EXAMPLES, *fields.AGREEMENT]
PER_PAIR_FIELDS = [
    *fields.RESULT,
    *fields.a_and_b(fields.RUN),
    *fields.a_and_b(fields.SEED),
    fields.RAW_AGREEMENT,
    fields.ERROR_OVERLAP,
    fields.ERROR_CONSISTENCY,
]
_LEGEND = (
    "raw_agreement: how often two runs give the same answer. error_overlap: the share of their "
    "errors that both make. Kappas and error_consistency: 0 is chance, 1 is full agreement."
)
_NO_CONSISTENCY = "Undefined: both runs are always right, or always wrong."


def agreement(query: Query) -> Table:
    """Return the agreement among all seeds, for each result and slice."""
    table = TableBuilder(query, FIELDS)
    for keys, part, notes in table.parts():
        values, reasons = summarise_agreement(part)
        table.add_result(part, values, keys, [*reasons, *notes])
    if any(record["seeds"] > 1 for record in table.records):
        table.note(legend(_LEGEND))
    return table.build()


def seed_pairs(query: Query) -> Table:
    """Return the agreement of each pair of seeds, for each result and slice."""
    table = TableBuilder(query, PER_PAIR_FIELDS)
    for keys, part, notes in table.parts():
        if part.empty or part.seeds < 2:
            table.note(
                f"No pairs of runs for {part.group.name}: agreement needs two runs and labelled "
                "rows."
            )
            continue
        shared_errors = measures.joint_counts(~part.correct)
        same = sum(
            measures.joint_counts(part.predicted == code) for code in range(len(part.classes))
        )
        for (a, b), raw, overlap, consistency in zip(
            itertools.combinations(part.runs, 2),
            measures.pair_values(np.asarray(same) / part.examples).tolist(),
            measures.pair_values(measures.error_overlap(shared_errors)).tolist(),
            measures.pair_values(measures.error_consistency(shared_errors, part.examples)).tolist(),
            strict=True,
        ):
            runs = {"run_a": a.id, "run_b": b.id, "seed_a": a.seed, "seed_b": b.seed}
            values = {
                "raw_agreement": raw,
                "error_overlap": overlap,
                "error_consistency": consistency,
            }
            reasons = [_NO_CONSISTENCY] if math.isnan(consistency) else []
            table.add_result(part, runs | values, keys, [*reasons, *notes])
    if any(record["seed_b"] is None for record in table.records):
        return table.build(show=["run_a", "run_b"], hide=["seed_a", "seed_b"])
    return table.build()
