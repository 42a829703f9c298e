"""How an exported file differs from the run that it was made from."""

import numpy as np

from seedwise.results import choosing, comparisons, fields
from seedwise.results.builder import TableBuilder
from seedwise.results.comparisons import Side
from seedwise.results.fields import COUNT, NUMBER, SCORE, SHARE, Field
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.store.catalog import Run
from seedwise.store.records import Export
from seedwise.store.set_info import SetInfo
from seedwise.wording import count

_TIME = "The CPU time per row in ONNX Runtime and in transformers"
FIELDS = [
    *fields.hidden(fields.MODEL, fields.RECIPE, fields.TRAIN),
    fields.TRAIN_ROWS,
    fields.ON,
    fields.SCORING,
    fields.METRIC,
    fields.EXAMPLES.shown_if(True),
    Field("changed", "Changed", COUNT, "The number of answers that differ"),
    Field("changed_share", "Changed (%)", SHARE, "The share of answers that differ").hidden,
    Field("largest_gap", "Largest gap", NUMBER, "The largest change in any probability"),
    Field("source", "Source", SCORE, "The score of the run that was exported"),
    Field("exported", "Exported", SCORE, "The score of the exported file"),
    fields.A_MINUS_B.meaning_here("`exported` minus `source`"),
    *fields.DIFFERENCE_INTERVAL,
    fields.P_ADJUSTED.hidden,
    fields.VERDICT.meaning_here("The verdict on the file against its source, as in `compare`"),
    fields.CLUSTER,
    Field("milliseconds", "Time (ms)", NUMBER, _TIME).hidden,
    Field("source_milliseconds", "Source's time (ms)", NUMBER, _TIME).hidden,
    Field("speedup", "Speed-up", NUMBER, "`source_milliseconds` divided by `milliseconds`").hidden,
]


def against_source(query: Query, exported: Run, source: Run, export: Export) -> Table:
    """Compare an exported file with its source run, on each labelled set that both have."""
    view, table = query.view, TableBuilder(query, FIELDS)

    def side(run: Run, info: SetInfo) -> Side:
        return Side(query, [view.result(view.group_of([run]), info)])

    shared = view.evaluated(exported) & view.evaluated(source)
    sets = [info for info in view.catalog.sets if info.labelled and info.fingerprint in shared]
    pairs = [comparisons.compare_sides(side(exported, info), side(source, info)) for info in sets]
    comparisons.assign_verdicts(pairs)
    speedup = export.source_milliseconds / export.milliseconds
    for pair in pairs:
        (new,), (old,) = choosing.run_outputs(pair.a.first), choosing.run_outputs(pair.b.first)
        changed = int((new.answers != old.answers).sum())
        gaps = np.abs(new.probabilities - old.scaled(export.temperature).probabilities)
        values = {
            **pair.values(),
            "changed": changed,
            "changed_share": changed / len(new.answers),
            "largest_gap": float(gaps.max()),
            "source": pair.b.value,
            "exported": pair.a.value,
            **export.model_dump(include={"milliseconds", "source_milliseconds"}),
            "speedup": speedup,
        }
        table.add_result(pair.a.first, values)
    table.note(
        f"{exported.condition.model} against {source.name}, by {query.metric.title}. changed "
        "counts the answers that differ, and largest_gap is the largest change in a probability. "
        "Inconclusive does not mean equal: the interval says how much may have been lost.",
        f"One row at a time on {count(export.threads, 'CPU thread')}, the file takes "
        f"{export.milliseconds:.3g} ms and transformers {export.source_milliseconds:.3g} ms: "
        f"{speedup:.1f} times the speed.",
    )
    for info in (info for info in sets if info.split == "train" and not info.listed):
        table.note(
            f"The model was trained on {info.on}. Those rows show whether the file agrees with its "
            "source, but not how accurate either is on new rows."
        )
    table.note_direction()
    table.note_clusters(templates=False)
    return table.build()
