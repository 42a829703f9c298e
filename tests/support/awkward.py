"""A study with every kind of awkward run, and the table commands to try on it."""

import numpy as np
from support.studies import Maker, answers, pair_set

from seedwise.analysis.hans import SUBCASES
from seedwise.labels import TWO_WAY
from seedwise.store.catalog import Streams

GOLD = np.array([0, 1, 2, 0, 1, -1] * 10)
SLICED = [
    *["scores", "agreement", "transfer", "predictions"],
    *["classes", "confusion", "examples", "difficulty", "correlations", "ensemble", "variance"],
    *[
        "scores --per-seed",
        "scores --metric macro-f1",
        "agreement --per-pair",
        "transfer --extremes",
    ],
    *["table --baseline a", "table --across train", "table --across held-out"],
    *[f"compare a {b} --bootstrap" for b in ("b", "lost", "fixed")],
    *[f"compare a b --metric {m}" for m in ("macro-f1", "sd", "kappa-correct", "error_overlap")],
]
COMMANDS = [
    *sorted(SLICED),
    *(f"{command} --by note,label" for command in sorted(SLICED)),
    *["scores --by hardware,length", "compare a b --by hardware", "compare a b --cluster note"],
    *["best-of", "trials", "trials --expected-best", "published --all", "hans --explain"],
    *(f"hans --level {level}" for level in ("total", "cells", "templates", "words")),
]


def awkward(path):
    make = Maker(path)
    ids = [f"={n}+1" for n in range(60)]
    own = pair_set("own:test", GOLD, id=ids, note=["lone", *["[red]x", None] * 29, "unlabelled"])
    hidden = pair_set("hidden:test", [-1] * 60, note=["x"] * 60)
    subcases = list(SUBCASES) * 2
    columns = {"heuristic": "constituent", "subcase": subcases, "template": subcases}
    hans = pair_set("hans:test", [int(name[1] == "n") for name in subcases], TWO_WAY, **columns)
    trained = {"train": "own", "held_out": own.fingerprint, "validation": own.fingerprint}

    def scored(accuracy, seeds):
        return dict.fromkeys([own, hidden, hans], answers(GOLD, accuracy, seeds))

    make.runs("a", scored(0.8, 4), hardware=["T4"] * 3 + ["H100"], **trained)
    make.runs("b", scored(1.0, 3), fates=["pending", "failed"], **trained)
    make.runs("lost", scored(0.5, 0), fates=["diverged"], **trained)
    make.runs("fixed", scored(0.0, 1), origin="checkpoint", seeds=[None])
    make.runs(
        "a", scored(0.7, 1), seeds=[9], role="trial", trial=0, searched={"mean": 2}, **trained
    )
    streams = [Streams(head=head, order=order, dropout=0) for head in (0, 1) for order in (0, 1)]
    make.runs("a", scored(0.7, 4), seeds=[None] * 4, role="varied", streams=streams, **trained)
    return make.study
