"""An export's `seedwise.json`: what its weights and tokenizer alone do not say."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from seedwise.store import files

MANIFEST = "seedwise.json"
READING = ("max_length", "truncate", "long", "hypothesis_only")  # recipe keys


class ExportManifest(BaseModel):
    max_length: int
    truncate: Literal["longest", "premise", "hypothesis"]
    long: Literal["truncate", "windows"]
    hypothesis_only: bool
    single: bool  # whether it reads single texts
    chosen_on: str | None = None
    temperature_applied: float | None = None  # it is in the weights already
    goal: str | None = None
    required: float | None = None
    threshold: float | None = None
    positive: str | None = None
    positive_labels: list[str] | None = None  # the outputs whose probabilities make the score
    two_way: bool | None = None  # for a coverage: neutral and contradiction are one answer


def read_manifest(folder: Path) -> ExportManifest | None:
    cure = "Export the model again, or delete it."
    return files.read_record(folder / MANIFEST, ExportManifest, cure)
