"""Runs the code of the guide "your own model", with a tiny BERT on generated groups."""

import runpy

import numpy as np
import pytest
from support.manual import code_blocks, edited, follow, page
from support.models import SMALL_BERT
from support.small_studies import answers, frames

import seedwise
from seedwise.report.context import Context
from seedwise.report.references import Citations
from seedwise.report.sections import methods_models
from seedwise.store.folder import Folder

GUIDE = page("docs/guides/own-model.md")


def test_each_example_has_under_25_lines():
    lengths = [len(text.splitlines()) for _, name, text in code_blocks(GUIDE) if ".py" in name]
    assert len(lengths) == 3 and max(lengths) < 25


@pytest.mark.long
def test_the_guides_study(tiny_bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    splits = {
        name: rows.head(60).assign(family=[f"{name}{i // 3}" for i in range(60)])
        for name, rows in frames().items()
        if name != "challenge"
    }
    data = 'train = ["pairs"]\n[data.pairs]\ngroup = "family"\n'
    for name, rows in splits.items():
        rows.to_csv(f"{name}.csv", index=False)
        data += f'{name} = "{name}.csv"\n'
    text = edited(GUIDE, (SMALL_BERT, tiny_bert), ('train = ["counterfactual-premise"]', data))
    assert "verdict" in follow(text, tmp_path, "--seeds 2 --set epochs=2 --no-report")
    result = seedwise.open("results/own")
    stored = answers("results/own", on="pairs")
    assert (
        len(set(stored.values())) == len(stored) == 8
    )  # each model and seed learnt something else

    trials = result.trials()
    alpha = trials["params.alpha"][trials["mean"].idxmax()]
    expected = runpy.run_path("bag.py")["fit"](splits["train"], None, 1, alpha)(splits["test"])
    actual = result.predictions(model="bag", on="pairs").query("seed == 1")
    np.testing.assert_allclose(actual[[f"p_{name}" for name in expected]], expected, atol=1e-6)

    methods = " ".join(methods_models.paragraphs(Context(Folder(result.path)), Citations()))
    stated = ["cosine decay", "each group of at most 32 rows", "the pooled features", "loop.py:fit"]
    assert all(words in methods for words in stated)
