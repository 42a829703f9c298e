"""A model that is trained again on changed data, under the same name, can still be selected."""

import re

import pytest
from support.small_studies import frames, run

from seedwise.errors import SpecError


def test_the_model_of_earlier_training_data_can_be_named_and_compared(tmp_path):
    splits = {name: rows for name, rows in frames().items() if name != "challenge"}
    words = {"architecture": "tfidf", "search": {"space": {"inverse_regularization": [3.0]}}}
    means = []
    for rows in (20, len(splits["train"])):
        data = {"pairs": splits | {"train": splits["train"].head(rows)}}
        spec = {"seeds": 1, "train": ["pairs"], "data": data, "models": {"words": words}}
        study = run(spec, tmp_path / "out")
        means.append(study.scores()["mean"].item())
    assert means[0] != means[1]
    assert "chose inverse_regularization = 3.0" in (tmp_path / "out/log.txt").read_text()

    scores = study.scores(old=True)
    (name,) = re.findall(r"Their name is (\S+)\.", " ".join(scores["note"].dropna()))
    comparison = study.compare("words", name).iloc[0]
    assert [comparison["value_b"], comparison["value_a"]] == means
    (recipe,) = set(scores["recipe"])
    with pytest.raises(SpecError, match=name):
        study.compare("words", f"words@{recipe}")

    card = (study.export(tmp_path / "earlier", model=name) / "README.md").read_text()
    assert f"{means[0]:.4f}" in card and f"{means[1]:.4f}" not in card
