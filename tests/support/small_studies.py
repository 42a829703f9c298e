"""Studies that train in a moment, on a few of the demo's pairs."""

import json

from support.models import generated

import seedwise

DAM = {
    "architecture": "dam",
    "embedding_size": 12,
    "hidden_size": 16,
    "dropout": 0.02,
    "learning_rate": 0.01,
    "batch_size": 16,
    "epochs": 2,
}
ROWS = {"train": 200, "validation": 60, "test": 80, "challenge": 50}


def bert(folder, **settings):
    return {
        "pretrained": str(folder),
        "learning_rate": 3e-3,
        "batch_size": 16,
        "epochs": 2,
    } | settings


def frames():
    return {name: generated()[name].head(rows).copy() for name, rows in ROWS.items()}


def study(models=None, **keys):
    """A study as a dictionary, with its data in memory."""
    parts = frames()
    data = {"challenge": {"test": parts.pop("challenge")}, "pairs": parts}
    # One worker, since starting a second would take longer than the training.
    usual = {
        "seeds": 2,
        "compute": {"side_by_side": 1},
        "train": ["pairs"],
        "evaluate": ["challenge"],
    }
    return usual | keys | {"models": models or {"dam": DAM}, "data": data | keys.get("data", {})}


def run(spec, out, **options):
    return seedwise.run(spec, out, report=False, progress=False, **options)


def write_study(folder, spec):
    """The same as files. Returns the study file."""
    folder.mkdir(parents=True, exist_ok=True)
    data = {}
    for name, splits in spec["data"].items():
        data[name] = {split: f"{name}-{split}.csv" for split in splits}
        for split, frame in splits.items():
            frame.to_csv(folder / data[name][split], index=False)
    lines = [f"{key} = {as_toml(value)}" for key, value in (spec | {"data": data}).items()]
    (folder / "study.toml").write_text("\n".join(lines) + "\n")
    return folder / "study.toml"


def as_toml(value):
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    if not isinstance(value, dict):
        return json.dumps(value)
    return "{ " + ", ".join(f'"{key}" = {as_toml(item)}' for key, item in value.items()) + " }"


def answers(folder, **selection):
    """Every stored probability, exactly, by model, seed and set."""
    frame = seedwise.open(folder).predictions(**selection)
    columns = [name for name in frame if name.startswith("p_")]
    groups = frame.groupby(["model", "seed", "on"], observed=True)
    return {key: rows[columns].to_numpy().tobytes() for key, rows in groups}


def written(folder, pattern="runs/*/run.json"):
    """When each matching file was written."""
    return {path: path.stat().st_mtime_ns for path in folder.glob(pattern)}
