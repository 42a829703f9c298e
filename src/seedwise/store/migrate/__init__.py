"""Converts what earlier releases stored to today's form, as it is read. Nothing is written.

Only this package knows the earlier formats. This file works on plain JSON values.
"""

import json
import re
from collections.abc import Callable, Collection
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
# Notes and citations were stored as sentences.
_SAMPLE_NOTE = re.compile(r"is cut to a sample of [\d,]+ of its ([\d,]+) rows")
_NOTE_KINDS = {
    "is cut to a sample": "sample",
    "is a partial copy": "partial_copy",
    "for which a prediction was blank": "blank_rows",
}
_LEAK_NOTE = re.compile(r"([\d,]+) (pair|text)s of (.+) occur in (.+)'s extra_train rows\.")
_WHERE_VALUES = re.compile(r"(?<=--where)[ =].*(?=, or with `where`)", re.DOTALL)
_CITATION_KEYS = {
    "Bowman, Angeli, Potts and Manning 2015": "bowman2015",
    "Casanueva et al. 2020": "casanueva2020",
    "Dagan et al. 2006, Bar-Haim": "dagan2006 barhaim2006 giampiccolo2007 bentivogli2009",
    "Geiger, Richardson and Potts 2020": "geiger2020",
    "Glockner, Shwartz and Goldberg 2018": "glockner2018",
    "Kaushik, Hovy and Lipton 2020": "kaushik2020",
    "Khot, Sabharwal and Clark 2018": "khot2018",
    "Levesque, Davis and Morgenstern 2012": "levesque2012",
    "Marelli et al. 2014": "marelli2014",
    "McCoy, Pavlick and Linzen 2019": "mccoy2019",
    "Nie et al. 2020, Adversarial NLI": "nie2020",
    "Nie, Zhou and Bansal 2020": "nie2020chaos",
    "Rajpurkar et al. 2016": "rajpurkar2016",
    "Wang et al. 2019, GLUE": "wang2019",
    "Welleck, Weston, Szlam and Cho 2019": "welleck2019",
    "Williams, Nangia and Bowman 2018": "williams2018",
    "Yanaka et al. 2019": "yanaka2019",
}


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
    for info in stored["sets"]:
        _convert_sentences(info, info["on"].rpartition(":")[0], model_id)
    for name, info in stored["training"].items():
        _convert_sentences(info, name, model_id)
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


def _convert_sentences(info: Json, set_name: str, model_id: Callable[[str], str]) -> None:
    """Turn a set's citation into keys and its notes into records, in place."""
    if citation := info.get("citation"):
        info["citation"] = [key for part in citation.split("; ") for key in _citation_keys(part)]
    sentences, info["notes"] = info.get("notes", []), []
    for text in sentences:
        if leak := _LEAK_NOTE.fullmatch(text):
            rows, unit, on, model = leak.groups()
            facts = {"rows": int(rows.replace(",", "")), "unit": unit, "on": on}
            info.setdefault("leaks", []).append(facts | {"model": model_id(model)})
        else:
            info["notes"].append(_note_from_sentence(text, set_name))


def _citation_keys(sentence: str) -> list[str]:
    """Return the keys of the works that a sentence cites. An unknown sentence is kept as it is."""
    matches = (keys.split() for start, keys in _CITATION_KEYS.items() if sentence.startswith(start))
    return next(matches, [sentence])


def _note_from_sentence(text: str, set_name: str) -> Json:
    sample, private = _SAMPLE_NOTE.search(text), _WHERE_VALUES.search(text)
    return {
        "text": text,
        "kind": next((kind for words, kind in _NOTE_KINDS.items() if words in text), "plain"),
        "about": set_name if text.startswith(f"{set_name}:") else None,
        "source_rows": int(sample[1].replace(",", "")) if sample else None,
        "private": private[0] if private else "",
    }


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
