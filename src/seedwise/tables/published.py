"""The article's scores, each beside the study's results for the same model and sets."""

from dataclasses import replace

from seedwise.results import display_names, fields, published_scores, select
from seedwise.results.builder import TableBuilder
from seedwise.results.fields import COUNT, TEXT, Field
from seedwise.results.published_scores import PublishedScore
from seedwise.results.score_summary import summarise_score
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import Result

FIELDS = [
    Field("table", "Table", COUNT, "The number of the article's table"),
    Field("published_model", "Published model", TEXT, "The model's name in the article"),
    fields.TRAIN.shown_if(True),
    fields.TRAIN_ROWS,
    fields.ON,
    fields.PUBLISHED.meaning_here("The article's accuracy"),
    Field("source", "Source", TEXT, "The article and its table").hidden,
    Field(
        "model", "Our model", TEXT, "The study's model with the same settings, if it has one"
    ).if_any,
    fields.SEEDS.hidden,
    *(field.if_any for field in (replace(fields.MEAN, heading="Our mean"), *fields.MEAN_INTERVAL)),
]


def published(query: Query, every: bool = False) -> Table:
    """List the published scores for the study's training sets and sets, or `every` one."""
    table = TableBuilder(query, FIELDS)
    results_by_score: dict[PublishedScore, list[Result]] = {}
    scored = select.scored(query)
    for group, info in scored:
        result = query.view.result(group, info)
        for score in published_scores.matching_scores(result):
            results_by_score.setdefault(score, []).append(result)
    renaming = display_names.renaming(query.view)
    studied = {
        (renaming.stored("set", g.condition.train), renaming.stored("split", i.on))
        for g, i in scored
    }
    for score in published_scores.all_scores():
        record = {
            "table": score.table,
            "published_model": score.model,
            "published": score.accuracy,
            "source": score.source,
        }
        for result in results_by_score.get(score, ()):
            summary, notes = summarise_score(result, query)
            notes += table.collect_caveats(result)
            table.add_result(result, record | summary, notes=[*score.notes, *notes])
        if score not in results_by_score and (every or (score.train, score.on) in studied):
            train, on = renaming.shown("set", score.train), renaming.shown("split", score.on)
            table.add({**record, "train": train, "on": on}, notes=score.notes)
    table.note(
        published_scores.explanation()
        if table.records
        else "No published score matches this study's sets. --all lists every published score."
    )
    return table.build()
