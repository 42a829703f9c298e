"""Published accuracies, from `published.toml`, and which runs they can stand beside."""

import math
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from seedwise.results import display_names
from seedwise.results.view import Result


@dataclass(frozen=True)
class PublishedScore:
    table: int
    model: str
    train: str
    on: str
    accuracy: float
    source: str
    is_quoted: bool  # whether the paper quotes the score from another paper
    notes: tuple[str, ...]


@cache
def _load_paper() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("published.toml").read_text(encoding="utf-8"))


def explanation() -> str:
    """Return the sentence that tells readers what the published scores are."""
    return str(_load_paper()["explanation"])


@cache
def all_scores() -> list[PublishedScore]:
    scores = []
    for table in _load_paper()["tables"]:
        source = f"{_load_paper()['name']}, Table {table['number']}"
        for model, row in table["percent"].items():
            for train, on, percent in zip(table["train"], table["on"], row, strict=True):
                notes = tuple(
                    note["text"]
                    for note in table.get("notes", ())
                    if model in note["models"] and note.get("on", on) == on
                )
                if not math.isnan(percent):
                    facts = (round(percent / 100, 4), source, table.get("quoted", False), notes)
                    scores.append(PublishedScore(table["number"], model, train, on, *facts))
    return scores


def _model_name(settings: dict[str, Any]) -> str | None:
    """Return the paper's name for a model with these settings, or None if it has none."""
    if settings.get("hypothesis_only"):
        return None
    with_defaults = {"intra_attention": False, "hidden_size": math.inf} | settings
    for model in _load_paper()["word_models"]:
        is_alike = all(with_defaults.get(key) == value for key, value in model["settings"].items())
        if is_alike and with_defaults["hidden_size"] >= _load_paper()["least_hidden_size"]:
            return str(model["name"])
    checkpoint = str(settings.get("pretrained")).lower()
    return next(
        (name for name, ids in _load_paper()["checkpoints"].items() if checkpoint in ids), None
    )


def matching_scores(result: Result) -> list[PublishedScore]:
    """Return the published scores for the same sets and a model with the same settings."""
    record = result.view.record(result.runs[0]) if result.runs else None
    merged_for_the_model = result.scoring == "two-way" and len(result.info.labels) > 2
    if record is None or record.origin != "trained" or merged_for_the_model:
        return []
    if result.group.condition.train_rows or result.group.condition.has_remedy:
        return []
    stored = display_names.renaming(result.view).stored
    sets = stored("set", result.group.condition.train), stored("split", result.info.on)
    wanted = (_model_name(record.settings), *sets)
    return [score for score in all_scores() if (score.model, score.train, score.on) == wanted]


def measured_score(result: Result) -> PublishedScore | None:
    """Return the matching score that the paper measured itself, and did not quote."""
    return next((score for score in matching_scores(result) if not score.is_quoted), None)
