"""The models that are named after another: its twins and its ONNX exports."""

from seedwise.errors import SpecError, unknown
from seedwise.models.exported.onnx_file import PRECISIONS
from seedwise.store.records import Catalog, Entry


def require_model(catalog: Catalog, model: str) -> None:
    if all(entry.model != model for entry in catalog.entries):
        if sized := next((e for e in catalog.entries if e.sized_model == model), None):
            raise SpecError(f"This takes a whole model, with all its sizes. Give {sized.model}.")
        raise unknown("model", model, (entry.model for entry in catalog.entries))


def source_of(entry: Entry) -> str | None:
    """The NAME of NAME-windows, NAME-onnx and the like."""
    if entry.twin_of:
        return entry.model.rpartition("-")[0]
    endings = [f"-{kind}" for kind in PRECISIONS] if entry.origin == "checkpoint" else []
    return next((entry.model.removesuffix(e) for e in endings if entry.model.endswith(e)), None)


def family(model: str, entries: list[Entry]) -> list[str]:
    """The model, and those of `entries` that come from it, directly or not."""
    found = [model]
    for name in found:
        found += dict.fromkeys(entry.model for entry in entries if source_of(entry) == name)
    return found
