"""Precision, recall and F1 of each class: the mean and sd over seeds."""

import numpy as np

from seedwise.analysis import agreement, stability
from seedwise.metrics.counts import confusion, f1, ratio
from seedwise.results import fields, find_caveats
from seedwise.results.builder import TableBuilder
from seedwise.results.fields import SHARE, Field
from seedwise.results.select import Query
from seedwise.results.table import Notes, Record, Table
from seedwise.results.view import NO_ANSWER

_MEASURES = [
    Field("precision", "Precision", SHARE, "The class's mean precision over runs"),
    Field("recall", "Recall", SHARE, "The class's mean recall over runs"),
    Field("f1", "F1", SHARE, "The class's mean F1 over runs"),
]
FIELDS = [
    *fields.RESULT,
    fields.LABEL.meaning_here("The class"),
    fields.SEEDS.hidden,
    fields.EXAMPLES.shown_if(True).meaning_here("The number of rows with this gold label"),
    *(field for measure in _MEASURES for field in (measure, fields.sd_of(measure))),
]


def classes(query: Query) -> Table:
    """Return the precision, recall and F1 of each class, over seeds."""
    table = TableBuilder(query, FIELDS)
    for keys, part, notes in table.parts():
        counts = confusion(part.predicted, part.gold, len(part.classes))
        hits = np.diagonal(counts, axis1=1, axis2=2)
        measures = {
            "precision": ratio(hits, counts.sum(1)),
            "recall": ratio(hits, counts.sum(2)),
            "f1": f1(counts),
        }
        for code, label in enumerate(part.classes):
            if label == NO_ANSWER:
                continue
            support = int((part.gold == code).sum())
            record: Record = {"label": label, "examples": support}
            for name, values in measures.items():
                defined = values[np.isfinite(values[:, code]), code]
                record[name] = agreement.defined_mean(defined)
                record[f"{name}_sd"] = stability.sd(defined)
            reasons: Notes = [*find_caveats.check_single_run(part)]
            if not part.empty and not support:
                reasons.append("No row has this label, so recall and F1 are undefined.")
            if not part.empty and np.isnan(measures["precision"][:, code]).any():
                reasons.append("Precision leaves out the runs that never predicted this class.")
            table.add_result(part, record, keys, [*reasons, *notes])
    return table.build(show=["f1_sd"])
