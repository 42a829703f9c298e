"""Small sets and prediction files for the tests of reading and importing."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from seedwise.data.library import load_source
from seedwise.errors import SeedwiseError
from seedwise.labels import THREE_WAY
from seedwise.store.folder import Folder

INPUTS = Path(__file__).parents[1] / "data" / "inputs"
MISREAD = INPUTS / "misread"
E, N, C = THREE_WAY
NE = "non-entailment"
HEADER = ("premise", "hypothesis", "label")
SIX = [
    ("The baker sold every loaf.", "Some bread was sold.", E),
    ('"Come in, said the porter.', "The porter spoke.", E),
    ("Zoë paid 3,50 € at the café; it was cheap.", "Zoë paid nothing.", C),
    ("The form was left blank.", "n/a", N),
    ("null", "None", N),
    ('He said "never" and left.', "He stayed.", C),
]


def triples(pairs):
    rows = pairs.rows[list(HEADER)].astype(object)
    return [tuple(row) for row in rows.where(rows.notna(), None).to_numpy()]


def read(source, **options):
    return triples(load_source(source, options))


def write_csv(path, rows, header=HEADER, encoding="utf-8", **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows([header, *rows] if header else rows)
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def refusal(action, *args, **keywords):
    with pytest.raises(SeedwiseError) as caught:
        action(*args, **keywords)
    return str(caught.value)


def made_up(count, labels=THREE_WAY, seed=0):
    """Distinct pairs with ids and random labels."""
    return pd.DataFrame(
        {
            "id": [f"p{i}" for i in range(count)],
            "premise": [f"Story number {i} begins." for i in range(count)],
            "hypothesis": [f"Claim {i} follows." for i in range(count)],
            "label": np.random.default_rng(seed).choice(labels, count),
        }
    )


def answers(gold, seed, labels=THREE_WAY, right=0.8):
    """A model that copies the gold label with probability `right`, and else guesses."""
    rng = np.random.default_rng([7, seed])
    keep = (rng.random(len(gold)) < right) & np.isin(gold, labels)
    return np.where(keep, gold, rng.choice(labels, len(gold))).tolist()


def stored(directory, on=None):
    """(entry, predictions) for each run that has the set; by default the only set."""
    folder = Folder(directory)
    catalog = folder.catalog()
    (info,) = [s for s in catalog.sets if s.current and on in (None, s.on)]
    return [
        (entry, folder.run(entry.id).predictions(info.fingerprint, probabilities=True))
        for entry in catalog.runs
        if info.fingerprint in folder.run(entry.id).evaluated()
    ]


def names(predictions):
    return [predictions.facts.labels[code] if code >= 0 else None for code in predictions.codes]


def contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}
