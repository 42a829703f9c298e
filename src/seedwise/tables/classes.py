"""Precision, recall and F1 of each class: the mean and sd over seeds."""

import numpy as np

from seedwise.analysis import agreement, stability
from seedwise.metrics.counts import f1, ratio
from seedwise.results import find_caveats
from seedwise.results.builder import NAMES, TableBuilder, names
from seedwise.results.caveats import Caveat
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import NO_ANSWER


def classes(query: Query) -> Table:
    fields = "label seeds examples precision precision_sd recall recall_sd f1 f1_sd"
    table = TableBuilder(query, f"{NAMES} {fields}")
    for keys, part, notes in table.parts():
        counts = part.confusion()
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
            record = {**names(part), "label": label, "seeds": part.seeds, "examples": support}
            for name, values in measures.items():
                defined = values[np.isfinite(values[:, code]), code]
                record[name] = agreement.defined_mean(defined)
                record[f"{name}_sd"] = stability.sd(defined)
            own: list[Caveat | str] = [*find_caveats.one_run(part)]
            if not part.empty and not support:
                own.append("No row has this label, so recall and F1 are undefined.")
            if not part.empty and np.isnan(measures["precision"][:, code]).any():
                own.append("Precision leaves out the runs that never gave this answer.")
            table.add(record, keys, [*own, *notes])
    return table.build("model on label examples precision recall f1 f1_sd")
