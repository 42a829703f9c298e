"""The article's figures, each with the study's like results beside it."""

import math

from seedwise.results import display_names, published_scores, select
from seedwise.results.builder import TableBuilder
from seedwise.results.published_scores import PublishedScore
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import Result
from seedwise.tables import scores


def published(query: Query, every: bool = False) -> Table:
    """The figures for a training set and set that the study has too; or `every` one."""
    table = TableBuilder(
        query, "table published_model train on published source model seeds mean ci_low ci_high"
    )
    ours: dict[PublishedScore, list[Result]] = {}
    scored = select.scored(query)
    for group, info in scored:
        result = query.view.result(group, info)
        for score in published_scores.matching(result):
            ours.setdefault(score, []).append(result)
    named = display_names.of(query.view)
    studied = {
        (named.stored("set", g.condition.train), named.stored("split", i.on)) for g, i in scored
    }
    for score in published_scores.every():
        record = {
            "table": score.table,
            "published_model": score.model,
            "train": named.shown("set", score.train),
            "on": named.shown("split", score.on),
            "published": score.accuracy,
            "source": score.source,
            **dict.fromkeys(["mean", "ci_low", "ci_high"], math.nan),
        }
        for result in ours.get(score, ()):
            summary, notes = scores.summary(result, query)
            notes += table.caveats_of(result)
            table.add({**record, **summary}, notes=[*score.notes, *notes])
        if score not in ours and (every or (score.train, score.on) in studied):
            table.add(record, notes=score.notes)
    table.note(
        published_scores.explanation() if table.records else "None fit this study. --all lists all."
    )
    return table.build("table published_model train on published", "model mean ci_low ci_high")
