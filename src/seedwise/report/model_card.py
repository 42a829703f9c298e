"""The README of an exported model."""

import json
from dataclasses import dataclass, replace

import pandas as pd

from seedwise.analysis.operating_point import Rule, Tuning
from seedwise.render.formats import as_markdown, markdown_text
from seedwise.report import card_code
from seedwise.results.choosing import describe_rule
from seedwise.results.table import Record, Table
from seedwise.store.catalog import Run
from seedwise.store.manifest import ExportManifest
from seedwise.store.records import Export, RunRecord
from seedwise.wording import listing, printable

_SCORE_FIELDS = "on scoring metric positive seeds examples mean sd ci_low ci_high"
_RECIPE_SCORES = """## Scores over all seeds

These describe the recipe, with 95% intervals for both seed and example noise. Report them, not this
one seed's score."""
_FOLDS = """ No fold was held out from this model's training. Any score, temperature or threshold
below that comes from a `:cv` set is that of the folds' models, which trained on the other folds.
This model's probabilities can differ from theirs."""
_FIXED_SCORES = """## Scores

These describe one model, which has no seed to vary. The 95% intervals allow for the sample of
examples only."""
_TRAINING_WORDS = """

**This folder holds words of the training texts.** Its vocabulary has their words and pairs of
words, which can include names and numbers that occur only once. Share it only with people who may
read those texts."""


@dataclass(frozen=True)
class Shipment:
    """What a model card describes."""

    run: Run  # the exported run
    record: RunRecord
    reason: str
    scores: Table
    manifest: ExportManifest
    export: Export | None  # for an ONNX file
    comparison: Table | None
    tuning: Tuning
    rule: Rule
    judged: Table | None  # the threshold's results on rows that did not choose it
    limits: list[str]  # sentences on why the rows that chose the threshold are unlike new rows


def model_card(shipment: Shipment) -> str:
    run, manifest, condition = shipment.run, shipment.manifest, shipment.run.condition
    plain = card_code.plain_use(manifest, is_onnx=shipment.export is not None)
    is_fixed = condition.fixed or (condition.origin == "checkpoint" and run.seed is None)
    scores = as_markdown(replace(shipment.scores, shown=_SCORE_FIELDS.split()))
    if shipment.export:
        scores = (
            "The table is for the model that the ONNX file was made from, and not for the "
            f"file.\n\n{scores}"
        )
    comparison = shipment.comparison and as_markdown(shipment.comparison)
    header = f"""---
library_name: {plain.library if plain else "seedwise"}
pipeline_tag: text-classification
---

# A {"text" if manifest.single else "sentence-pair"} classifier from a seedwise study

{_as_text(shipment.reason)}{_FOLDS if condition.folds else ""}"""
    sections = [
        header + (_TRAINING_WORDS if manifest.architecture == "tfidf" else ""),
        _usage_section(shipment),
        manifest.chosen_on and _decision_section(shipment, manifest.chosen_on),
        plain and _plain_section(shipment, plain),
        comparison and f"## This file against its source\n\n{comparison}",
        f"{_FIXED_SCORES if is_fixed else _RECIPE_SCORES}\n\n{scores}",
        f"## Recipe\n\n{as_markdown(_recipe_table(run, shipment.record))}",
    ]
    return "\n\n".join(section.strip() for section in sections if section) + "\n"


def _as_text(sentences: str) -> str:
    """Escape sentences that hold the user's names for sets and labels."""
    return markdown_text(printable(sentences))


def _recipe_table(run: Run, record: RunRecord) -> Table:
    condition = run.condition
    settings = {key: value for key, value in record.settings.items() if value not in (None, [])}
    if record.regularization:  # the run may have chosen it
        settings["inverse_regularization"] = record.regularization.c
    rows = [
        ("name", condition.model),
        ("trained on", condition.train or "not stated"),
        *([("train_rows", str(condition.train_rows))] if condition.train_rows else []),
        *([("folds", str(condition.folds))] if condition.folds else []),
        ("labels", ", ".join(record.labels)),
        ("run", run.id),
        *((key, json.dumps(value, ensure_ascii=False)) for key, value in settings.items()),
        *record.versions.items(),
    ]
    return Table(pd.DataFrame(rows, columns=["key", "value"]))


def _usage_section(shipment: Shipment) -> str:
    manifest, goal = shipment.manifest, shipment.tuning.goal
    text = "`answers` is a pandas frame with each row's `prediction` and its probabilities."
    if not manifest.single:
        text = f"The premise comes first, then the hypothesis. {text}"
    if goal and goal.positive:
        text += " `flagged` says whether the row reaches the threshold."
    elif goal:
        text += " Below the threshold, `answered` is false and `prediction` is null."
    if manifest.has_windows:
        text += " A long premise is read in windows, as in the study."
    if shipment.export:
        text += " This needs seedwise's extra `serve` (onnxruntime and tokenizers), but no torch."
    elif manifest.architecture == "tfidf":
        text += " This needs no torch."
    elif manifest.architecture == "embeddings":
        text += " This needs sentence-transformers (seedwise's extra `embeddings`)."
    return f"## Use\n\n```python\n{card_code.loading_code(manifest)}\n```\n\n{text}"


def _decision_section(shipment: Shipment, chosen_on: str) -> str:
    sentences = [describe_rule(shipment.tuning, shipment.rule, chosen_on)]
    if shipment.tuning.calibrate:
        sentences.append("The temperature is in the weights already: do not apply it again.")
    paragraphs = [" ".join(sentences)]
    if shipment.tuning.goal:
        paragraphs.append(_describe_guarantee(shipment, chosen_on))
        records = shipment.judged.records() if shipment.judged else []
        on_other_rows = [row for row in records if row["chosen_on"] == chosen_on]
        paragraphs += [_describe_outcome(row) for row in on_other_rows]
        paragraphs += [] if records else ["The study has no other rows to test the threshold on."]
    table = as_markdown(shipment.judged) if shipment.judged else ""
    return "\n\n".join(["## Decision", *map(_as_text, paragraphs), table])


def _describe_guarantee(shipment: Shipment, chosen_on: str) -> str:
    goal = shipment.tuning.goal
    assert goal is not None
    if not goal.confidence:
        return (
            "The threshold has no guarantee. Where it only just meets the goal on those rows, new "
            "rows miss the goal about half the time."
        )
    text = (
        f"The guarantee is for new rows that are drawn like those of {chosen_on}, taken together. "
        "It does not cover a subset of them, or another mix of rows."
    )
    return " ".join([text, *shipment.limits])


def _describe_outcome(row: Record) -> str:
    """Say how the threshold did on one set, from a record of `threshold`."""
    verb = "flagged" if row["positive"] else "answered"
    phrases = {
        "coverage": "answered {:.1%} of the rows",
        "accuracy": "was right in {:.1%} of its answers",
    }
    if row["positive"]:
        phrases = {"recall": "had a recall of {:.1%}", "precision": "had a precision of {:.1%}"}
    phrases["out_of_scope_answered"] = verb + " {:.1%} of the out-of-scope rows"
    parts = [phrase.format(row[name]) for name, phrase in phrases.items() if row[name] is not None]
    return f"On {row['on']}, the model {listing(parts)}." if parts else ""


def _plain_section(shipment: Shipment, plain: card_code.PlainUse) -> str:
    text = f"## Without seedwise\n\n```python\n{plain.code}\n```\n\n{plain.notes}"
    if shipment.export and shipment.export.precision == "int8":
        text += " Score one row at a time, as the study did: in a batch, rows affect each other."
    if shipment.tuning.goal:
        code = card_code.threshold_code(shipment.manifest)
        text += f" Then apply the threshold:\n\n```python\n{code}\n```"
    return text
