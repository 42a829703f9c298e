"""Lifts what earlier releases stored to today's form, as it is read. Nothing is written.

This is the only module that knows the earlier formats. It works on plain JSON values.
"""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from seedwise.store.outside import HASH

FORMAT = 3
Json = dict[str, Any]

# Formats 1 and 2 had one flat entry for each run. These of its fields belong to the run itself.
_RUN_FIELDS = ("run", "seed", "streams", "factor", "tensors", "expected")
_DROPPED_FIELDS = ("cell", "twin_of", "derived_from")
_EXPORT_NAME = re.compile(r"(.+)-onnx(-int8)?", re.DOTALL)


def catalog(stored: Json, root: Path) -> Json:
    """The contents of `study.json` in the current format. `root` is the study folder."""
    if stored["format"] == FORMAT:
        return stored
    model_ids: dict[str, str] = {}

    def model_id(name: str) -> str:
        return model_ids.setdefault(name, f"m{len(model_ids)}")

    groups: dict[str, list[Json]] = {}
    for entry in stored["entries"]:
        groups.setdefault(_condition_key(entry), []).append(entry)
    conditions = {}
    for key, entries in groups.items():
        # Seeds that the study file has dropped keep outdated facts, and expect no set.
        entry = min(entries, key=lambda e: (not e.get("chosen"), not e.get("expected")))
        facts = {k: v for k, v in entry.items() if k not in (*_RUN_FIELDS, *_DROPPED_FIELDS)}
        facts |= {"model": model_id(entry["model"]), "hash": entry.get("cell", "")}
        if source := _derivation(entry, root):
            facts["derived_from"] = source | {"model": model_id(source["model"])}
        conditions[key] = facts
    runs = [
        {key: entry[key] for key in _RUN_FIELDS if key in entry}
        | {"condition": _condition_key(entry)}
        for entry in stored["entries"]
    ]
    for design in stored.get("ladders", []):
        for arm in (row[side] for row in design["rows"] for side in "ab"):
            arm["model"] = model_id(arm["model"])
    names = {model_id: name for name, model_id in model_ids.items()}
    return stored | {"format": FORMAT, "names": names, "conditions": conditions, "entries": runs}


def _condition_key(entry: Json) -> str:
    """Equal for the entries that differ only in their seeds."""
    role, names = entry.get("role", "main"), ("model", "train", "train_rows", "recipe", "cell")
    trial = entry.get("trial") if role == "trial" else None
    return json.dumps([*map(entry.get, names), role, entry.get("current", True), trial])


def _derivation(entry: Json, root: Path) -> Json | None:
    """The source of a windowed variant or an export, which was stored in names and sentences."""
    model = entry.get("derived_from")
    if entry.get("twin_of"):
        model = model or entry["model"].rpartition("-")[0]
        return {"kind": "long", "model": model, "condition": entry["twin_of"]}
    if entry.get("origin") != "checkpoint" or not (run_name := _exported_run(entry, root)):
        return None
    named = _EXPORT_NAME.fullmatch(entry["model"])
    if not model and named and re.match(rf"{re.escape(named[1])}( on |, |$)", run_name):
        model = named[1]
    seed = re.search(r", seed (\d+)$", run_name)
    model = model or re.split(" on |, ", run_name)[0]
    return {"kind": "onnx", "model": model, "seed": int(seed[1]) if seed else None}


def _exported_run(entry: Json, root: Path) -> str | None:
    """The name of the run that an export was made from, such as "bert on sick, seed 3"."""
    if re.fullmatch(HASH, entry["run"]):
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads((root / "runs" / entry["run"] / "run.json").read_bytes())
            return str(record["export"]["source"])
    return None


def run_record(stored: Any) -> Any:
    """Drop the two sentences in which an export named its source. The catalog has the source."""
    if not isinstance(stored, dict) or not isinstance(export := stored.get("export"), dict):
        return stored
    return stored | {"source": None, "export": {k: export[k] for k in export if k != "source"}}


def reply(stored: Any) -> Any:
    """Turn a reply's `first_tokens` into `tokens`. The likeliest token was the one written."""
    if not isinstance(stored, dict) or "first_tokens" not in stored:
        return stored
    lifted = dict(stored)
    likeliest, text = lifted.pop("first_tokens"), str(lifted.get("text"))
    for token, logprob in sorted(likeliest, key=lambda pair: -pair[1])[:1]:
        if token.strip() and text.lstrip().startswith(token.strip()):
            lifted["tokens"] = [{"text": token, "logprob": logprob, "alternatives": likeliest}]
            lifted["tokens_start"] = text.index(token.strip()) - token.index(token.strip())
    return lifted
