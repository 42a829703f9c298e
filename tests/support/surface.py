"""All that a program can rely on, as plain data.

Run with a release on the path, this records that release for `tests/release`:

    PYTHONPATH=RELEASE/src:tests python -m support.surface tests/release
"""

import gzip
import inspect
import json
import shutil
import sys
import tempfile
from enum import Enum
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer.main
from pydantic import BaseModel
from support.awkward import COMMANDS, awkward
from typer.testing import CliRunner

import seedwise
from seedwise.cli import app
from seedwise.spec import data, recipe, search, study

FORMAT_1 = Path(__file__).parents[1] / "release" / "format-1"
ON_FORMAT_1 = [
    *["scores", "agreement", "transfer", "predictions", "classes", "confusion", "examples"],
    *["difficulty", "correlations", "ensemble", "best-of", "variance", "trials", "table"],
    *["scores --old", "scores --per-seed", "scores --metric macro-f1 --by label", "status --old"],
    *["agreement --per-pair", "transfer --extremes", "trials --expected-best", "published --all"],
    *["table --baseline dam", "examples --always-wrong", "correlations --against held-out"],
    *["compare bert dam --bootstrap", "compare bert other --metric macro-f1 --bootstrap"],
    "compare bert dam --require no-worse --margin 0.1",
]
_SCHEMAS = [
    *[study.StudySpec, study.ModelSpec, study.VarySpec, study.ComputeSpec, study.SlurmSpec],
    *[study.RaySpec, search.SearchSpec, search.Range, data.DataSpec],
]


def python_names():
    """For each public name: its arguments as [name, kind, default], or None if it takes none."""
    found = {name: getattr(seedwise, name) for name in seedwise.__all__}
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(FORMAT_1 / "results", Path(scratch) / "results")
        figure = next(iter(seedwise.open(folder).figures().values()))
    for title, owner in [("Study", seedwise.Study), ("Figure", figure)]:
        names = (name for name in dir(owner) if not name.startswith("_"))
        found |= {f"{title}.{name}": getattr(owner, name) for name in names}
    return {name: _arguments(value) for name, value in found.items()}


def _arguments(value):
    if not callable(value) or value is seedwise.SeedwiseError:
        return None
    return [
        [p.name, p.kind.name, "required" if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(value).parameters.values()
    ]


def commands(command=None, name="seedwise"):
    """For each command: what each spelling of a flag, and each position, takes."""
    command, own = command or typer.main.get_command(app), {}
    positions = iter(range(len(command.params)))
    for p in command.params:
        is_flag = p.param_type_name == "option"
        kind = inspect.signature(command.callback).parameters[p.name].annotation
        while get_args(kind):  # through Annotated, optional and list
            kind = get_args(kind)[0]
        is_choice = issubclass(kind, Enum)
        facts = {
            "required": p.required,
            "default": str(getattr(p.default, "value", p.default)),
            "repeats": p.multiple or p.nargs == -1,
            "switch": is_flag and p.is_flag,
            "type": "str" if is_choice else kind.__name__,
            "choices": [choice.value for choice in kind] if is_choice else [],
        }
        spellings = [*p.opts, *p.secondary_opts] if is_flag else [str(next(positions))]
        own |= dict.fromkeys(spellings, facts)
    found = {name: own}
    for word, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, f"{name} {word}")
    return found


def recipe_fields():
    """The keys of `[models.NAME]`, whichever kinds of model have them."""
    by_kind = fields(reversed(recipe.every_kind()))
    return {f"Recipe.{name.partition('.')[2]}": facts for name, facts in by_kind.items()}


def fields(schemas):
    found = {}
    for schema in schemas:
        for key, field in schema.model_fields.items():
            default = "table" if isinstance(field.default, BaseModel) else repr(field.default)
            is_choice = get_origin(field.annotation) is Literal
            found[f"{schema.__name__}.{key}"] = {
                "default": "required" if field.is_required() else default,
                "choices": list(get_args(field.annotation)) if is_choice else [],
            }
    return found


def declared():
    return {
        "python": python_names(),
        "commands": commands(),
        "study keys": fields(_SCHEMAS) | recipe_fields(),
    }


def printed(*words):
    """A command's JSON records, as columns."""
    done = CliRunner().invoke(app, [*map(str, words), "--format", "json"], catch_exceptions=False)
    assert done.exit_code != 2, done.output  # the fixture has a run that diverged
    rows = json.loads(done.stdout)
    return {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}


def table(folder, command):
    name, *flags = command.split()
    return printed(name, folder, *flags)


def other_fields(copy):
    """The fields of the commands that are no analyses. `copy` is one of `FORMAT_1`, and changes."""
    folder, pairs, study_file = copy / "results", copy / "pairs-test.csv", copy / "study.toml"
    (copy / "answers.txt").write_text("neutral\n" * 12)
    given = {
        "data list": ["data", "list"],
        "data show": ["data", "show", pairs],
        "run --dry-run": ["run", study_file, "--out", folder, "--dry-run"],
        "run": ["run", study_file, "--out", folder, "--no-report"],
        "evaluate": ["evaluate", folder, "--on", "pairs:test", "--model", "bert"],
        "predict": ["predict", folder, pairs, "--model", "dam"],
        "import": ["import", folder, copy / "answers.txt", "--model", "new", "--on", "pairs:test"],
    }
    return {name: list(printed(*words)) for name, words in given.items()}


def record(out):
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(FORMAT_1, Path(scratch) / "format-1")
        folder = awkward(Path(scratch) / "awkward").path
        tables = {
            "format-1": {command: table(copy / "results", command) for command in ON_FORMAT_1},
            "awkward": {command: table(folder, command) for command in COMMANDS},
        }
        surface = declared() | {"other fields": other_fields(copy)}
    lines = (
        f"{json.dumps(part)}: {{\n"
        + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        + "\n}"
        for part, entries in surface.items()
    )
    (out / "surface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    (out / "tables.json.gz").write_bytes(gzip.compress(json.dumps(tables).encode(), mtime=0))


if __name__ == "__main__":
    record(Path(sys.argv[1]))
