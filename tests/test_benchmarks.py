"""The benchmark reads private records, so it can break unnoticed. Run seedwise's side of it."""

import importlib

import pytest
from support.language_models import tiny_language_model
from support.manual import ROOT
from support.models import tiny_checkpoint

from seedwise.labels import THREE_WAY

pytestmark = pytest.mark.long


@pytest.fixture
def benchmark(local_sets, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


def test_a_training_step_and_scoring_are_timed(benchmark, tmp_path):
    ours, task = benchmark("ours"), benchmark("common").Task
    recipe = {"pretrained": str(tiny_checkpoint(tmp_path / "model", labels=THREE_WAY))}
    assert ours.step(task("step", recipe, "sick", warmup=1, steps=2))["ms"] > 0
    scored = ours.score(task("score", recipe, evaluate=["sick", "rte"], rows=50))
    assert scored["ms"] > 0 and len(scored["answers"]) == 100


def test_prompting_is_timed(benchmark, tmp_path, monkeypatch):
    recipe = {"pretrained": str(tiny_language_model(tmp_path / "model")), "shots": 1}
    prompted = benchmark("prompted")
    monkeypatch.setattr(prompted, "ANSWERS", {"entailment": "Follows", "non-entailment": "Open"})
    scored = prompted.ours(benchmark("common").Task("ours", recipe, "rte", rows=6))
    assert scored["ms"] > 0 and len(scored["answers"]) == 6
