"""Prompted runs of the format-2 release, whose answers were read by another rule.

In the fixture, each reply that states an answer states the right one. A sixth of the rows got a
refusal in words, and a sixth an outage that the release stored as an empty reply.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from support.endpoints import endpoint, with_choice

import seedwise

FIXTURE = Path(__file__).parents[1] / "release/format-2/prompted"
ROWS = pd.read_csv(FIXTURE / "pairs-test.csv")
OUTAGES = ROWS[ROWS["reply"] == "error"]


@pytest.fixture
def study(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "prompted") / "study.toml"


@pytest.fixture
def server(monkeypatch):
    """The fixture's address is in its run ids, so a proxy on a free port answers for it."""
    with endpoint(lambda _: with_choice("I pass.", body={"model": None})) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        yield proxy


def run(study, *models):
    return seedwise.run(study, study.with_name("results"), models=list(models), report=False)


def test_until_the_study_is_run_again_the_tables_say_which_runs_may_be_misread(study):
    scores = seedwise.open(study.with_name("results")).scores()
    warned = scores["model"][scores["note"].fillna("").str.contains("earlier release")]
    assert set(warned) == {"local-chat", "local-default", "served-shots", "served-default"}


@pytest.mark.parametrize(("model", "runs"), [("served-shots", 4), ("served-default", 8)])
def test_stored_replies_are_read_again_and_only_outages_are_asked_again(
    model, runs, study, server, capsys, caplog
):
    caplog.set_level("INFO")
    before = seedwise.open(study.with_name("results")).scores(model=model)
    preview = seedwise.dry_run(study, study.with_name("results"), models=[model])
    results = run(study, model)
    assert preview["requests"].sum() == len(server.asked) == runs * len(OUTAGES) > 0
    assert all(any(text in r.question for text in OUTAGES["premise"]) for r in server.asked)

    every = results.scores(model=model, old=True).set_index("recipe")
    assert len(every) == 2 and every["mean"][before["recipe"][0]] == before["mean"][0]
    current = results.scores(model=model).iloc[0]
    assert current["mean"] == pytest.approx((~ROWS["reply"].isin(["error", "refusal"])).mean())
    assert current["seeds"] == runs and "earlier release" not in current["note"]
    printed = capsys.readouterr().err
    assert "corrected rule" in caplog.text + printed and "reusing" in printed
    assert ("earlier release's default prompts" in printed) == (model == "served-default")

    seedwise.folder_clean(results.path, yes=True)
    run(study, model)
    assert len(server.asked) == runs * len(OUTAGES)


def test_an_interrupted_run_keeps_its_replies(study, server):
    (stored,) = (
        path.read_text().splitlines()
        for path in study.with_name("results").glob("runs/*/replies.jsonl")
        if not path.with_name("run.json").exists()
    )
    run(study, "served-stopped")
    assert len(server.asked) == len(ROWS) - sum('"text":""' not in line for line in stored)


def test_only_the_local_runs_whose_scoring_has_changed_get_new_ids(study):
    runs = seedwise.dry_run(study, study.with_name("results"))
    states = runs.groupby("model")["state"].agg(set)
    assert (states["local-plain"], states["local-chat"]) == ({"done"}, {"score"})


def test_an_earlier_run_gets_no_rows_by_the_new_rule(study):
    results = seedwise.open(study.with_name("results"))
    with pytest.raises(seedwise.SeedwiseError, match="Run the study file again"):
        results.evaluate(on=[study.with_name("pairs-validation.csv")], model="local-chat")
