"""An exported file against the very run that it was made from."""

import numpy as np

from seedwise.results import choosing, comparisons
from seedwise.results.builder import NAMES, TableBuilder, names
from seedwise.results.comparisons import Side
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import Group
from seedwise.store.catalog import Run
from seedwise.store.records import Export
from seedwise.store.set_info import SetInfo
from seedwise.wording import count

_FIELDS = (
    "metric examples changed changed_share largest_gap source exported difference ci_low ci_high "
    "p_adjusted verdict cluster milliseconds source_milliseconds speedup"
)


def against_source(query: Query, exported: Run, source: Run, made: Export) -> Table:
    view, table = query.view, TableBuilder(query, f"{NAMES} {_FIELDS}")
    sets = [info for info in view.catalog.sets if info.labelled]

    def side(entry: Run, info: SetInfo) -> Side:
        return Side(query, [view.result(Group((entry,)), info)])

    found = [
        comparisons.compared(side(exported, info), side(source, info))
        for info in sets
        if all(info.fingerprint in view.evaluated(entry) for entry in (exported, source))
    ]
    comparisons.decide(found)
    speedup = made.source_milliseconds / made.milliseconds
    for each in found:
        (new,), (old,) = (choosing.outputs_of(one.first) for one in (each.a, each.b))
        changed = int((new.answers != old.answers).sum())
        gaps = np.abs(new.probabilities - old.scaled(made.temperature).probabilities)
        record = {
            **names(each.a.first),
            **each.a.names(),
            "metric": query.metric.name,
            "changed": changed,
            "changed_share": changed / len(new.answers),
            "largest_gap": float(gaps.max()),
            "source": each.b.value,
            "exported": each.a.value,
            "difference": each.found.value,
            "ci_low": each.found.low,
            "ci_high": each.found.high,
            "p_adjusted": each.p_adjusted,
            "verdict": each.verdict,
            **made.model_dump(include={"milliseconds", "source_milliseconds"}),
            "speedup": speedup,
        }
        table.add(record)
    table.note(
        f"{exported.condition.model} against {source.name}, by {query.metric.title}. changed counts the "
        "answers that differ, and largest_gap is that of any probability. Inconclusive does not "
        "mean equal: the interval says how much may have been lost.",
        f"One row at a time on {count(made.threads, 'CPU thread')}, the file takes "
        f"{made.milliseconds:.3g} ms and transformers {made.source_milliseconds:.3g} ms: "
        f"{speedup:.1f} times the speed.",
    )
    table.note_direction()
    table.note_clusters(templates=False)
    return table.build(
        "on examples changed largest_gap source exported ci_low ci_high difference verdict", ""
    )
