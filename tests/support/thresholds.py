"""How often a threshold's intervals cover what it truly gives on new rows.

Every trial draws new rows and runs, stores them, and asks `Study.threshold`. Run this file for the
table in docs/contributing/simulations.md.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special, stats

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.studies import Maker, pair_set

from seedwise.labels import TWO_WAY

GAP, NOISE = 2.0, 0.5  # between the classes' logits; each run's own noise, beside the rows' 1


@dataclass(frozen=True)
class Case:
    rows: int = 600
    share: float = 0.3  # of positives
    seeds: int = 1
    documents: int | None = None
    validation: bool = True
    goal: str = "recall"
    least: float = 0.9


CASES = {
    "Validation rows": Case(),
    "Validation rows, five seeds": Case(seeds=5),
    "Validation rows, 30 positives": Case(rows=300, share=0.1),
    "Validation rows, 40 documents": Case(documents=40),
    "Folds": Case(validation=False),
    "Folds, 30 positives": Case(rows=300, share=0.1, validation=False),
    "Folds, 40 documents": Case(documents=40, validation=False),
    "Folds, 40 documents, five seeds": Case(documents=40, seeds=5, validation=False),
    "Validation rows, for a precision of 0.7": Case(goal="precision", least=0.7),
    "Folds, for a precision of 0.7": Case(goal="precision", least=0.7, validation=False),
}


def _stored(maker, on, case, shifts, random):
    is_positive = random.random(case.rows) < case.share
    ease, columns = random.normal(size=case.rows), {}
    if case.documents:  # half of the rows' variance is their document's
        document = np.arange(case.rows) % case.documents
        ease = (ease + random.normal(size=case.documents)[document]) / np.sqrt(2)
        columns = {"doc": document, "group": "doc"}
    logits = GAP * is_positive + ease + shifts[:, None]
    p = special.expit(logits + NOISE * random.normal(size=logits.shape))
    pairs = pair_set(on, np.where(is_positive, 0, 1), TWO_WAY, **columns)
    chances = np.stack([p, 1 - p], axis=2)
    maker.runs("m", {pairs: chances.argmax(2)}, labels=TWO_WAY, probabilities=chances)


def covered(case, trials, seed=0):
    """The share of trials whose interval holds the true recall, and the true precision."""
    random, hits = np.random.default_rng(seed), []
    for _ in range(trials):
        with tempfile.TemporaryDirectory() as folder:
            maker, shifts = Maker(folder), random.normal(-1, 0.3, case.seeds)
            for split in ("validation", "test") if case.validation else ("test",):
                _stored(maker, f"s:{split}", case, shifts, random)
            asked = {"on": "s:test", "positive": "entailment", case.goal: case.least}
            asked["confidence"] = 0  # so that every trial has a threshold
            row = maker.study.threshold(**asked).iloc[0]
            each = maker.study.threshold(**asked, per_seed=True) if case.seeds > 1 else row
        cut = special.logit(np.asarray(each["threshold"], float)) - shifts
        recall, alarms = (stats.norm.sf(cut, mean, np.hypot(1, NOISE)) for mean in (GAP, 0))
        precision = case.share * recall / (case.share * recall + (1 - case.share) * alarms)
        truths = {"recall": recall.mean(), "precision": precision.mean()}
        hits.append([row[f"{n}_ci_low"] <= v <= row[f"{n}_ci_high"] for n, v in truths.items()])
    return np.mean(hits, axis=0)


if __name__ == "__main__":
    for name, case in CASES.items():
        print(f"| {name} |", *(f"{share:.1%} |" for share in covered(case, 1000)), flush=True)
