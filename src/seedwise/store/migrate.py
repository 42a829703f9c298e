"""Converts what earlier releases stored to today's form, as it is read. Nothing is written.

This is the only module that knows the earlier formats. It works on plain JSON values.
"""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from seedwise.store.outside import HASH

FORMAT = 3
Json = dict[str, Any]

# Formats 1 and 2 had one flat entry for each run. These of its fields belong to the run itself.
_RUN_FIELDS = ("run", "seed", "streams", "factor", "tensors", "expected")
_CONVERTED_FIELDS = ("cell", "twin_of", "derived_from")
_EXPORT_SUFFIX = re.compile(r"-onnx(-int8)?$")


def catalog(stored: Json, root: Path) -> Json:
    """Return the contents of `study.json` in the current format. `root` is the study folder."""
    # If one of these were read as empty, `folder clean` would delete the files that it lists.
    for field, kind in {"entries": list, "sets": list, "training": dict}.items():
        if not isinstance(stored[field], kind):
            raise TypeError(f"{field} is not a {kind.__name__}")
    if stored["format"] == FORMAT:
        return stored
    if stored["format"] not in (1, 2):
        raise ValueError("unknown format")
    model_ids: dict[str, str] = {}

    def model_id(name: str) -> str:
        return model_ids.setdefault(name, f"m{len(model_ids)}")

    runs, groups = [], dict[object, tuple[str, list[Json]]]()
    for entry in stored["entries"]:
        condition_id, entries = groups.setdefault(_identity(entry), (f"c{len(groups)}", []))
        entries.append(entry)
        run = {field: entry[field] for field in _RUN_FIELDS if field in entry}
        runs.append(run | {"condition": condition_id})
    conditions, models = {}, {entries[0]["model"] for _, entries in groups.values()}
    for condition_id, entries in groups.values():
        condition = _shared_fields(entries) | {"model": model_id(entries[0]["model"])}
        if source := _derivation(entries, models, root):
            condition["derived_from"] = source | {"model": model_id(source["model"])}
        conditions[condition_id] = condition
    for design in stored.get("ladders", []):
        for arm in (row[side] for row in design["rows"] for side in "ab"):
            arm["model"] = model_id(arm["model"])
    names = {model_id: name for name, model_id in model_ids.items()}
    return stored | {"format": FORMAT, "names": names, "conditions": conditions, "entries": runs}


def _identity(entry: Json) -> tuple[object, ...]:
    """Return a key that is equal for the entries of one condition, like `Condition.identity`."""
    role = entry.get("role", "main")
    trial = entry.get("trial") if role == "trial" else None
    names = entry["model"], entry["train"], entry.get("train_rows")
    return names, entry["recipe"], entry.get("cell", ""), role, entry.get("current", True), trial


def _shared_fields(entries: list[Json]) -> Json:
    """Return the fields of a condition, which every one of its entries repeated."""
    # Seeds that the study file has dropped keep outdated facts, and expect no set.
    latest = min(entries, key=lambda entry: (not entry.get("chosen"), not entry.get("expected")))
    fields = {k: v for k, v in latest.items() if k not in (*_RUN_FIELDS, *_CONVERTED_FIELDS)}
    if latest.get("origin") == "imported":  # only some of its imports may have given these
        for field in ("held_out", "train_file"):
            fields[field] = next((entry[field] for entry in entries if entry.get(field)), None)
    return fields | {"hash": latest.get("cell", "")}


def _derivation(entries: list[Json], models: Collection[str], root: Path) -> Json | None:
    """Find the source of a windowed variant or an export, which only names and sentences held."""
    entry = entries[0]
    model = next((entry["derived_from"] for entry in entries if entry.get("derived_from")), None)
    if entry.get("twin_of"):
        model = model or entry["model"].rpartition("-")[0]
        return {"kind": "long", "model": model, "condition": entry["twin_of"]}
    if entry.get("origin") != "checkpoint":
        return None
    run_name = _exported_run_name(entry, root)
    # The sentence may hold a path, so it only chooses among names that the catalog has.
    default_source = _EXPORT_SUFFIX.sub("", entry["model"])
    for name in (default_source, *sorted(models, key=len, reverse=True)):
        if name != entry["model"] and re.match(rf"{re.escape(name)}( on |, |$)", run_name):
            model = model or name
    seed = re.search(r", seed (\d+)$", run_name)
    return {"kind": "onnx", "model": model, "seed": seed and int(seed[1])} if model else None


def _exported_run_name(entry: Json, root: Path) -> str:
    """Return the run that an export was made from, such as "bert on sick, seed 3", or else ""."""
    path = root / "runs" / entry["run"] / "run.json"
    with suppress(OSError, ValueError, KeyError, TypeError):
        if re.fullmatch(HASH, entry["run"]) and path.is_file():
            return str(json.loads(path.read_bytes())["export"]["source"])
    return ""


def run_record(stored: Any) -> Any:
    """Drop the two sentences in which an export named its source. The catalog has the source."""
    if not isinstance(stored, dict) or not isinstance(export := stored.get("export"), dict):
        return stored
    return stored | {"source": None, "export": {k: export[k] for k in export if k != "source"}}


def reply(stored: Any) -> Any:
    """Turn a reply's `first_tokens` into `tokens`. The likeliest token was the one written."""
    if not isinstance(stored, dict) or "first_tokens" not in stored:
        return stored
    converted = dict(stored)
    likeliest, text = converted.pop("first_tokens"), str(converted.get("text"))
    for token, logprob in sorted(likeliest, key=lambda pair: -pair[1])[:1]:
        if token.strip() and text.lstrip().startswith(token.strip()):
            converted["tokens"] = [{"text": token, "logprob": logprob, "alternatives": likeliest}]
            converted["tokens_start"] = text.index(token.strip()) - token.index(token.strip())
    return converted
