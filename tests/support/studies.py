"""Study folders made from arrays, through the store."""

from pathlib import Path

import numpy as np
import pandas as pd

import seedwise
from seedwise.data.pairs import PairSet
from seedwise.labels import THREE_WAY
from seedwise.store import training_text
from seedwise.store.catalog import Condition, Run
from seedwise.store.folder import Folder, short_hash
from seedwise.store.records import EvaluationFacts, Failure, Machine, RunRecord
from seedwise.store.run_folder import Predictions


def pair_set(on, gold, labels=THREE_WAY, group=None, official_rows=None, **columns):
    """`gold` holds positions in `labels`, and -1 for a row without a label."""
    numbers = range(len(gold))
    rows = {
        "row": list(numbers),
        "id": [f"id{n}" for n in numbers],
        "premise": [f"{on} premise {n}" for n in numbers],
        "hypothesis": [f"hypothesis {n}" for n in numbers],
        "label": [labels[code] if code >= 0 else None for code in gold],
    }
    name, split = on.split(":")
    return PairSet(name, split, pd.DataFrame(rows | columns), tuple(labels), official_rows, group)


def answers(gold, accuracy, seeds, classes=3, seed=0):
    """[seeds, rows] of answers, each right with that probability."""
    random = np.random.default_rng(seed)
    shape = (seeds, len(gold))
    wrong = (np.asarray(gold) + random.integers(1, classes, shape)) % classes
    return np.where(random.random(shape) < accuracy, np.maximum(gold, 0), wrong)


class Maker:
    def __init__(self, path):
        self.path = Path(path)
        self.folder = Folder(path)

    @property
    def study(self):
        return seedwise.open(self.path)

    def set(self, pairs, listed=True):
        with self.folder.editing() as catalog:
            self.folder.add_set(catalog, pairs, listed)
        return pairs

    def runs(
        self,
        model,
        scored,
        *,
        labels=THREE_WAY,
        train=None,
        seeds=None,
        fates=(),
        hardware=None,
        settings=None,
        probabilities=None,
        streams=None,
        **entry,
    ):
        """`scored` maps sets to [seeds, rows] of answers. `fates` adds runs that have none."""
        finished = len(next(iter(scored.values())))
        seeds = list(range(finished + len(fates)) if seeds is None else seeds)
        entry = {"recipe": short_hash(model, 8), "origin": "trained", **entry}
        entry.setdefault("expected", [pairs.fingerprint for pairs in scored])
        with self.folder.editing() as catalog:
            for pairs in scored:
                if all(known.fingerprint != pairs.fingerprint for known in catalog.sets):
                    self.folder.add_set(catalog, pairs)
            for n, (seed, fate) in enumerate(
                zip(seeds, ["done"] * finished + [*fates], strict=True)
            ):
                fresh = len(catalog.runs) if seed is None else None
                key = [model, train, seed, fresh, entry["recipe"], entry.get("trial")]
                run = self.folder.run(run_id := short_hash(key))
                if all(known.id != run_id for known in catalog.runs):
                    facts = {k: v for k, v in entry.items() if k not in Run.model_fields}
                    own = {k: v for k, v in entry.items() if k in Run.model_fields}
                    condition = Condition(model=model, train=train, **facts)
                    crossed = streams[n] if streams else None
                    catalog.runs.append(
                        Run(id=run_id, condition=condition, seed=seed, streams=crossed, **own)
                    )
                if fate == "failed":
                    run.set_failure(Failure(message="out of memory"))
                elif fate != "pending":
                    facts = {"device": "cpu", "path": "plain", "precision": "float32", "threads": 1}
                    machines = [Machine(hardware=hardware[n], **facts)] if hardware else []
                    record = {"labels": list(labels), "settings": settings or {}}
                    run.commit(
                        RunRecord(origin=entry["origin"], state=fate, machines=machines, **record)
                    )
                for pairs, codes in scored.items() if fate == "done" else ():
                    known = None if probabilities is None else np.float32(probabilities[n])
                    facts = EvaluationFacts(labels=list(labels))
                    stored = Predictions(np.asarray(codes[n], dtype=np.int16), known, facts)
                    run.write_predictions(pairs.fingerprint, stored)
        return self

    def dynamics(self, model, pairs, epochs=3):
        """Gives the model's finished runs random dynamics over these training rows."""
        training_text.add(self.folder, pairs)
        for number, entry in enumerate(self.folder.catalog().runs):
            run = self.folder.run(entry.id)
            if entry.condition.model == model and (record := run.record()):
                record.settings["dynamics"] = True
                record.identity.setdefault("data", {})["train"] = pairs.fingerprint
                run.commit(record)
                shape = epochs, len(pairs.rows)
                found = np.random.default_rng(number).dirichlet([1] * len(record.labels), shape)
                run.write_dynamics(found.astype(np.float32), record.labels)
        return self


def only(frame):
    assert len(frame) == 1, frame
    return frame.iloc[0]
