"""`[settle]` on studies that really train."""

import signal

import pytest
from support import small_studies
from support.clusters import STEPS, TinyStudy, until
from support.endpoints import endpoint, served
from support.language_models import PROMPTS
from support.small_studies import DAM, run, written

import seedwise
from seedwise.planning.dry_run import DryRun
from seedwise.spec.load import read_study
from seedwise.store.folder import Folder

MODELS = {"dam": DAM | {"epochs": 12}, "guess": {"architecture": "majority"}}
THREE_PROMPTS = [PROMPTS[0] | {"text": f"{n}. {PROMPTS[0]['text']}"} for n in range(3)]


def study(models=MODELS, seeds=30, **settle):
    settle = {"compare": ["dam", "guess"], "on": "pairs"} | settle
    return small_studies.study(models, seeds=seeds, settle=settle)


def notes(result):
    frame = result.compare("dam", "guess")
    return " ".join(frame.attrs["notes"])


@pytest.mark.long
def test_a_clear_difference_stops_early_and_stays_stopped(tmp_path):
    models = MODELS | {"other": DAM | {"epochs": 0.5}, "own": DAM | {"epochs": 1, "seeds": 4}}
    assert len(seedwise.dry_run(study(models), tmp_path)) == 3 * 30 + 4
    result = run(study(models), tmp_path)
    assert not result.problems
    found = result.compare("dam", "guess").iloc[0]
    seeds, trained = found.seeds_a, result.status().value_counts("model").to_dict()
    assert seeds <= 10 and trained == {"dam": seeds, "guess": seeds, "other": seeds, "own": 4}
    assert (found["on"], found.verdict, found.seeds_saved) == ("pairs:test", "better", 30 - seeds)
    assert f"saved {30 - seeds} seeds a side" in (tmp_path / "log.txt").read_text()

    before = written(tmp_path)
    assert list(seedwise.dry_run(study(models), tmp_path)["state"]) == ["done"] * (3 * seeds + 4)
    for cut in ({}, {"models": "dam"}, {"models": "other"}):
        assert "did not influence" not in notes(run(study(models), tmp_path, **cut))
    assert f"after {seeds} seeds a side had been scored" in notes(run(study(margin=0.01), tmp_path))
    another = run(study(models, seeds=3, compare=["dam", "other"]), tmp_path)
    assert another.compare("dam", "guess").confidence[0] == 0.95
    ordinary = run(study(models), tmp_path, seeds=3, settings={"settle": None})
    assert "confidence" not in ordinary.compare("dam", "guess")
    assert written(tmp_path) == before


@pytest.mark.parametrize("shots", [0, 3])
def test_every_analysis_has_all_the_prompts_and_a_seed_adds_only_examples(shots, tmp_path):
    with endpoint() as server:
        models = MODELS | {"dam": served(server.url, prompts=THREE_PROMPTS, shots=shots)}
        result = run(study(models, seeds=4) | {"evaluate_rows": 12}, tmp_path)
    found = result.compare("dam", "guess", on="pairs").iloc[0]
    assert not result.problems and found.seeds_b in (3, 4)
    assert found.seeds_a == (3 * found.seeds_b if shots else 3)
    assert f"at most 4 seeds {'a side' if shots else 'of guess'}" in notes(result)
    assert "leaves out" not in notes(result)


def test_a_design_needs_a_side_that_adds_seeds_and_enough_prompts(tmp_path):
    with endpoint() as server:
        models = {
            name: served(server.url, served_model=name, prompts=PROMPTS[:2]) for name in MODELS
        }
        with pytest.raises(seedwise.SeedwiseError, match=r"`seedwise compare .* dam guess`"):
            run(study(models), tmp_path)
        with pytest.raises(seedwise.SeedwiseError, match='Write "dam" in place of "dam@pairs"'):
            run(study(models, compare=["dam@pairs", "guess"]), tmp_path)
        with pytest.raises(seedwise.SeedwiseError, match=r"two prompts.*three or more `prompts`"):
            run(study(MODELS | {"dam": models["dam"]}), tmp_path)
    assert not (tmp_path / "study.json").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"compare": ["dam"]}, "settle.compare: name two models"),
        ({"compare": ["dam", "gues"]}, 'Did you mean "guess"'),
        ({"compare": ["dam", "dam@pairs"]}, "both sides are the same runs"),
        ({"compare": ["dam", "guess@challenge"]}, 'no training set "challenge"'),
        ({"on": ["pairs:train"]}, "not both scored on labelled rows of pairs:train"),
        ({"on": ["chalenge"]}, 'settle.on: There is no set or file "chalenge"'),
        ({"margin": 1}, "one percentage point is 0.01"),
        ({"margins": 0.1}, 'Did you mean "margin"'),
        ({"seeds": 1}, "one seed is too few"),
        ({"models": MODELS | {"dam": DAM | {"seeds": 5}}}, "the same number of `seeds`"),
    ],
)
def test_a_ladder_that_could_not_end_is_refused_before_anything_is_written(
    changes, message, tmp_path
):
    with pytest.raises(seedwise.SeedwiseError, match=message):
        run(study(**changes), tmp_path / "out")
    assert not (tmp_path / "out" / "study.json").exists()


@pytest.mark.parametrize(
    ("on", "sets"),
    [([], ["pairs:test", "challenge:test"]), (["pairs+typos"], ["pairs+typos:test"])],
)
def test_a_stress_test_stays_out_of_a_ladder_unless_it_is_named(on, sets, tmp_path):
    preview = DryRun(read_study(study(on=on) | {"stress": ["typos", "length"]}), Folder(tmp_path))
    preview.runs()
    assert [row.on for row in preview.design.rows] == sets


@pytest.mark.long
def test_a_ladder_goes_on_after_a_stop_in_the_middle_of_a_look(tmp_path):
    tiny = TinyStudy.of_twins(tmp_path, compute={"side_by_side": 1})
    try:
        command = tiny.start("local")
        command.says("is not settled at 3 of at most 4")
        tiny.hold()
        until(lambda: tiny.steps().total() > 6 * STEPS)
        command.signal(signal.SIGINT)
        command.finish(130)
        assert tiny.states() == ["done"] * 6 + ["interrupted", "waiting"]
        assert list(seedwise.open(tiny.out).compare("dam", "twin").seeds_a) == [3]
        tiny.release()
        assert "without being settled at 4" in tiny.start("local").finish()
    finally:
        tiny.close()
    assert tiny.states() == ["done"] * 8 and tiny.steps().total() == 8 * STEPS
    found = seedwise.open(tiny.out).compare("dam", "twin")
    assert list(found.confidence) == [0.97] and "sway" not in " ".join(found.attrs["notes"])


@pytest.mark.long
def test_a_ladder_waits_for_a_search_and_for_a_failed_run(tmp_path):
    broken = tmp_path / "broken"
    (tmp_path / "loss.py").write_text(
        "import os, torch\n"
        "def loss(logits, labels, columns):\n"
        f"    assert not os.path.exists({str(broken)!r})\n"
        "    return torch.nn.functional.cross_entropy(logits, labels)\n"
    )
    search = {"method": "grid", "space": {"epochs": [1, 12]}}
    dam = {k: v for k, v in DAM.items() if k != "epochs"} | {"search": search}
    spec = study({"dam": dam, "guess": DAM | {"epochs": 0.1, "loss": f"{tmp_path}/loss.py:loss"}})
    broken.touch()
    result = run(spec, tmp_path / "out")
    assert len(result.problems) == 4 and "is not settled yet" in result.problems[-1]
    broken.unlink()
    result = run(spec, tmp_path / "out")
    assert not result.problems and "was settled at" in notes(result) and "sway" not in notes(result)
