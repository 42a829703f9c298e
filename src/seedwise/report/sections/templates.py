"""Each template of a zero-shot model with its score, and the methods text's words for the model."""

from collections.abc import Iterator, Sequence

from seedwise.render import numbers
from seedwise.report.blocks import Block, Columns, ReportTable, Section
from seedwise.report.context import Context
from seedwise.report.sections.prompts import scores_by_wording
from seedwise.results.fields import COUNT, TEXT, Field
from seedwise.results.table import Record
from seedwise.results.view import Group
from seedwise.spec.zero_shot_recipe import SIMILARITY_SCALE
from seedwise.store.records import RunRecord
from seedwise.store.template_records import ClassList
from seedwise.wording import count, listing

_METHODS = {
    "nli": (
        "With an NLI checkpoint, the text is the premise and each class's sentence is a "
        "hypothesis. The classes' probabilities are the softmax of their entailment logits."
    ),
    "similarity": (
        "With a sentence encoder, the answer is the class whose sentence has the highest cosine "
        "similarity to the text. The classes' probabilities are the softmax of these similarities "
        f"times {SIMILARITY_SCALE}, and were not fitted to any labels."
    ),
}
_KINDS = {"nli": "NLI checkpoint", "similarity": "sentence encoder"}


def section(study: Context) -> Section | None:
    rows = [row for row in study.scores if study.group(row).is_zero_shot]
    if not rows:
        return None
    records = [record for row in rows for record in study.records(study.group(row))]
    finding, scored = scores_by_wording(study, rows, "template")
    blocks: list[Block] = [
        "A zero-shot model is not trained here. A template turns each class into a sentence, and "
        "takes the place of the seed: each template is one run. The score of the best template is "
        "optimistic, since it was picked on these rows.",
        " ".join(describe_methods(records)),
        *scored,
        _templates_table(study, rows),
        _phrases_table(study, rows),
    ]
    return Section("templates", "Templates", blocks, [finding])


def _templates_table(study: Context, rows: list[Record]) -> ReportTable:
    """Return the table of templates. Models that got the same template share a row."""
    models_by_template: dict[tuple[int | None, str], dict[str, None]] = {}
    for row in rows:
        for run in study.group(row).runs:
            if (record := study.view.record(run)) and record.templating:
                line = run.prompt, record.templating.template
                models_by_template.setdefault(line, {})[study.row_name(row)] = None
    lines = [
        {"models": ", ".join(names), "template": number, "text": text}
        for (number, text), names in models_by_template.items()
    ]
    columns: Columns = [Field("models", "Models", TEXT), Field("template", "Template", COUNT)]
    columns.append(Field("text", "Text", TEXT))
    return ReportTable.from_rows("template-wording", "The templates.", lines, columns)


def _class_list(study: Context, row: Record) -> ClassList:
    """Return the classes that a result's runs chose among."""
    templating = study.records(study.group(row))[0].templating
    assert templating is not None
    return templating.class_list_for(study.sets[row["on"]].labels)


def _phrases_table(study: Context, rows: list[Record]) -> ReportTable:
    lines: dict[tuple[str, ...], None] = {}
    for row in (row for row in rows if not study.sets[row["on"]].stress):
        task, name = _class_list(study, row), study.sets[row["on"]].name
        lines |= {(name, *line): None for line in zip(task.classes, task.phrases, strict=True)}
    records = [dict(zip(("set", "label", "phrase"), line, strict=True)) for line in lines]
    columns: Columns = [Field("set", "Set", TEXT), Field("label", "Class", TEXT)]
    columns.append(Field("phrase", "Words", TEXT))
    caption = "The words that take the place of {label} for each class."
    return ReportTable.from_rows("template-classes", caption, records, columns, folded=True)


def describe_model(study: Context, group: Group) -> str:
    """Write the methods text's sentence on one zero-shot model."""
    records = study.records(group)
    settings, size = records[0].settings, numbers.size(records[0].parameters or 0)
    revision = f" at revision {settings['revision']}" if settings.get("revision") else ""
    texts = [f"“{record.templating.template}”" for record in records if record.templating]
    rows = [row for row in study.scores if study.group(row) is group]
    tasks = [_class_list(study, row) for row in rows]
    is_described = {name in task.descriptions for task in tasks for name in task.classes}
    words = "description, or else its name" if True in is_described else "name"
    folded = [row["on"] for row in rows if study.sets[row["on"]].is_cross_validated]
    no_folds = f" It was scored on all of {listing(folded)}, with no folds." if folded else ""
    return (
        f"For {group.condition.model}, we used the {_KINDS[settings['method']]} "
        f"{records[0].source}{revision} ({size} parameters) without training, with at most "
        f"{settings['max_length']} tokens and {count(len(texts), 'template')}: "
        f"{listing(texts, most=8)}, where {{label}} is a class's "
        f"{'description' if is_described == {True} else words}.{no_folds}"
    )


def describe_methods(records: Sequence[RunRecord]) -> Iterator[str]:
    """Say how the answers and probabilities of these zero-shot runs were found."""
    used = {record.settings["method"] for record in records}
    yield from (text for method, text in _METHODS.items() if method in used)
    yield "A published checkpoint may have seen the evaluated sets in its training."
