"""Study folders to tidy, join and pack, and what must then be the same."""

import json
import re
import shutil
from contextlib import redirect_stdout
from functools import cache
from io import StringIO

import numpy as np
import pandas as pd
import typer.main
from support import surface
from support.report import hans_like
from support.studies import Maker, answers, pair_set

import seedwise
from seedwise.cli import app
from seedwise.labels import THREE_WAY
from seedwise.store.designs import Arm, PlannedComparison, SequentialDesign
from seedwise.store.folder import Folder
from seedwise.store.set_info import TrainingInfo

GOLD = np.arange(60) % 3
_WORDS = ["zebra", "quokka", "heron", "not", "never", "saw", "was", "by", "chased", "near", "lynx"]
ON_RICH = [
    *["scores", "scores --per-seed", "status", "agreement", "transfer", "difficulty", "rank"],
    *["scores --by word_overlap,negation", "scores --by subsequence,length", "hans --level words"],
    *["scores --on own --by genre", "scores --on own --cluster premise", "calibration --on own"],
    *["compare a b --bootstrap", "compare a b --cluster parse --on own --bootstrap"],
    *["compare a t5 --common-rows", "threshold --model a --on own --coverage 0.8"],
    *["predictions --on own --by genre,weight", "table --baseline b"],
]


def sentences(number, seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(4, 16, number)
    return [" ".join(random.choice(_WORDS, length)).capitalize() + "." for length in lengths]


def own_set(on="own:test", **more):
    """With a group that is text, a parse, a few categories and a number."""
    premises = np.repeat(sentences(20, 0), 3).tolist()
    columns = {
        "premise": premises,
        "hypothesis": [*sentences(57, 1), *premises[-3:]],
        "document": np.repeat(sentences(15, 2), 4).tolist(),
        "parse": [f"( {text.replace(' ', ' ( ')} )" for text in premises[:-2]] + ["", None],
        "genre": ["face to face", "fiction"] * 30,
        "weight": np.linspace(0, 1, 60),
    }
    return pair_set(on, GOLD, **({"group": "document"} | columns | more))


def ladder(pairs, margin=0.0, names="ab"):
    a, b = (Arm(model=name, train="own", seeds=list(range(8))) for name in names)
    rows = [PlannedComparison(a=a, b=b, on=pairs.on, fingerprint=pairs.fingerprint)]
    return SequentialDesign(rows=rows, metric="accuracy", margin=margin)


def rich(path):
    """A ladder, a checkpoint that met its training rows, imports and an unfinished run."""
    make, own, (hans, gold) = Maker(path), own_set(), hans_like(each=2)
    hans.rows["premise"] = [
        f"{word} that {text}" for word, text in zip(_WORDS * 6, sentences(60, 3), strict=False)
    ]
    for seed, (model, accuracy) in enumerate([("a", 0.85), ("b", 0.6)]):
        said = answers(GOLD, accuracy, 4, seed=seed)
        chances = np.eye(3)[said] + np.random.default_rng(seed).random((4, 60, 3)) / 2
        make.runs(
            model,
            {own: said, hans: answers(gold, 0.6, 4, seed=seed)},
            train="own",
            held_out=own.fingerprint,
            probabilities=chances / chances.sum(2, keepdims=True),
            fates=["failed"] if model == "b" else [],
        )
    make.runs("hub", {own: answers(GOLD, 0.7, 1)}, origin="checkpoint", seeds=[None], train="own")
    seen = own.with_rows(own.rows.head(7))
    with make.folder.editing() as catalog:
        catalog.designs = [ladder(own)]
        catalog.training["own"] = TrainingInfo(fingerprint=seen.fingerprint, rows=7)
        make.folder.add_training_rows(seen)
    part = own.with_rows(own.rows.tail(45)).rows.drop(columns="row")
    imported(path, "t5", answers(GOLD[15:], 0.7, 3), on=part, seeds=[1, 2, 3])
    return make.path


def imported(path, model, codes, on=None, **options):
    on = own_set().rows[["premise", "hypothesis", "label"]] if on is None else on
    runs = [pd.DataFrame({"prediction": np.array(THREE_WAY)[run]}) for run in codes]
    return seedwise.import_predictions(path, runs, model=model, on=on, **options)


def released(home, name="results"):
    return shutil.copytree(surface.FORMAT_1 / name, home / name)


@cache
def _app():
    """Building it takes longer than most tables."""
    return typer.main.get_command(app)


def tables(folder, commands, names=None):
    """Every field, with the caveats. `names` has the name that each model has now."""
    found, names = {}, names or {}
    for command in commands:
        verb, *flags = (names.get(word, word) for word in command.split())
        with redirect_stdout(StringIO()) as printed:
            _app()([verb, str(folder), *flags, "--format", "json"], standalone_mode=False)
        text = printed.getvalue()
        for old, new in names.items():
            text = re.sub(rf"\b{new}\b", old, text)
        rows = json.loads(text)
        assert rows, command
        found[command] = {name: [row[name] for row in rows] for name in rows[0]}
    return found


def keeping(folder, keep):
    """Takes the other runs out of the catalog, and deletes their files."""
    with Folder(folder).editing() as catalog:
        catalog.runs = list(filter(keep, catalog.runs))
    seedwise.folder_clean(folder, yes=True)
    return folder


def tree(folder, times=False):
    """Every file's content. The folder's lock is made by whoever first needs it."""
    return {
        path.relative_to(folder).as_posix(): (path.read_bytes(), times and path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file() and (times or path.name != "study.lock")
    }
