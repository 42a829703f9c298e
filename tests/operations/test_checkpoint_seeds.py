"""`evaluate` with several checkpoints, and with stress tests."""

import json
import shutil

import numpy as np
import pytest
import transformers
from support.cli import records
from support.data import contents, refusal
from support.models import as_pickled, tiny_checkpoint
from support.small_studies import frames

import seedwise
from seedwise.labels import THREE_WAY, TWO_WAY
from seedwise.report import build

pytestmark = pytest.mark.long
PAIRS = frames()["challenge"][["premise", "hypothesis", "label"]]
COLUMNS = [f"p_{label}" for label in THREE_WAY]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("seeds")
    for seed in (1, 2, 3):
        tiny_checkpoint(
            home / f"seed_{seed}/final", labels=THREE_WAY, seed=seed, initializer_range=0.4
        )
    config = home / "seed_2/final/config.json"  # so that a borrowed configuration would show
    config.write_text(json.dumps(json.loads(config.read_text()) | {"layer_norm_eps": 0.1}))
    PAIRS.to_csv(home / "pairs.csv", index=False)
    return home


def of(home, *seeds):
    return [home / f"seed_{seed}/final" for seed in seeds]


@pytest.fixture(scope="module")
def evaluated(home):
    flags = [flag for path in of(home, 2, 1) for flag in ("--checkpoint", path)]
    flags += ["--model", "m", "--on", home / "pairs.csv", "--stress", "negation,length"]
    return records("evaluate", home / "out", *flags, "--max-length", "30")


@pytest.fixture
def study(home, evaluated, tmp_path):
    return seedwise.open(shutil.copytree(home / "out", tmp_path / "out"))


def evaluate(study, checkpoint, **keywords):
    usual = {"model": "m", "max_length": 30, "progress": False}
    return study.evaluate("pairs", checkpoint=checkpoint, **usual | keywords)


def piped(folder, hypotheses):
    texts = [{"text": p, "text_pair": h} for p, h in zip(PAIRS["premise"], hypotheses, strict=True)]
    classify = transformers.pipeline("text-classification", model=str(folder), device="cpu")
    found = classify(texts, top_k=None, truncation=True, max_length=30)
    return np.array([[{i["label"]: i["score"] for i in f}[x] for x in THREE_WAY] for f in found])


def test_each_checkpoint_is_the_seed_in_its_path_on_plain_and_on_edited_rows(
    home, evaluated, study
):
    sets = ["pairs:all", "pairs+negation:all", "pairs+length:all"]
    assert [(row["model"], row["on"], row["seeds"]) for row in evaluated] == [
        ("m", s, 2) for s in sets
    ]
    edited = [text.removesuffix(".") + " and false is not true." for text in PAIRS["hypothesis"]]
    flips = []
    for seed in (1, 2):
        expected = [piped(of(home, seed)[0], texts) for texts in (PAIRS["hypothesis"], edited)]
        for on, own in zip(sets, expected, strict=False):
            stored = study.predictions(on=on, seed=seed)[COLUMNS].to_numpy()
            assert stored == pytest.approx(own, abs=1e-4)
        entails = [each.argmax(1) == 0 for each in expected]  # the set is two-way
        flips.append(entails[0] != entails[1])
    frame = study.stress().set_index("stress")
    assert 0 < frame.loc["negation", "flipped"] == pytest.approx(np.mean(flips))
    assert "length limit" in frame.loc["length", "note"]
    assert any("of pairs+length:all. Truncation" in text for text in frame.attrs["warnings"])


def test_the_intervals_are_those_of_the_same_answers_imported_as_seeds(study, tmp_path):
    runs = [study.predictions(on="pairs", seed=seed)["prediction"].tolist() for seed in (1, 2)]
    seedwise.import_predictions(study.path, runs, model="twin", on="pairs", seeds=[1, 2])
    ours, theirs = study.scores(on="pairs")[["mean", "sd", "ci_low", "ci_high"]].to_numpy()
    assert ours == pytest.approx(theirs)
    assert "fixed" not in str(study.compare("m", "twin")["note"][0])
    methods = next(s for s in build.build(study._folder).sections if s.name == "methods")
    assert "a checkpoint for each seed" in " ".join(methods.blocks[1].values["paragraphs"])
    assert "--seed" in refusal(study.export, tmp_path / "shipped", model="m")
    assert (
        "seed 2"
        in (study.export(tmp_path / "shipped", model="m", seed=2) / "README.md").read_text()
    )


def test_export_and_best_of_find_the_validation_predictions(home, study, tmp_path):
    for name in ("dev", "more"):
        frames()["train"].assign(premise=lambda rows, n=name: f"{n} " + rows["premise"]).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    halves = {"model": "m", "options": {"shares": [0, 0.5, 0.5]}, "progress": False}
    study.evaluate(f"{tmp_path}/dev.csv:validation", **halves)
    runs = study.scores(on="dev:validation", per_seed=True)
    best = runs["seed"][runs["accuracy"].idxmax()]
    shipped = study.export(tmp_path / "shipped", model="m", coverage=0.8)
    assert f"seed {best}, the best of 2 on dev:validation" in (shipped / "README.md").read_text()
    assert json.loads((shipped / "seedwise.json").read_text())["chosen_on"] == "dev:validation"
    chosen = study.scores(on="pairs", per_seed=True).set_index("seed")["accuracy"][best]
    assert study.best_of(on="pairs")["expected_chosen"][1] == pytest.approx(chosen)

    study.evaluate(f"{tmp_path}/more.csv:validation", **halves)
    again = {"out": tmp_path / "again", "model": "m", "coverage": 0.8}
    assert "--seed" in refusal(study.export, **again)
    assert "--choose-on dev:validation or more" in refusal(study.export, **again, seed=1)
    assert study.export(**again, seed=1, choose_on="more:validation").is_dir()


def test_a_later_seed_joins_and_a_known_checkpoint_keeps_its_seed(home, study):
    assert evaluate(study, of(home, 3), seeds=[7], train="mnli")["seeds"].tolist() == [3]
    assert evaluate(study, of(home, 1)[0])["seeds"].tolist() == [3]
    runs = study.scores(on="pairs", per_seed=True, old=True)
    assert runs[["train", "seed"]].to_numpy().tolist() == [["mnli", seed] for seed in (1, 2, 7)]
    assert "which was mnli" in refusal(evaluate, study, of(home, 1, 2), train="snli")
    assert study.stress(on="pairs+negation")["seeds"].tolist() == [2]


def test_one_checkpoint_stays_fixed_until_seeds_take_its_name(home, study, caplog):
    assert "No seed changes" in evaluate(study, of(home, 1)[0], model="one")["note"][0]
    assert evaluate(study, of(home, 1, 2), model="one")["seeds"].tolist() == [2]
    assert "these seeds replace it" in caplog.text
    assert study.scores(on="pairs", model="one", old=True)["seeds"].tolist() == [2, 1]


def test_what_would_mislead_is_refused_and_stores_nothing(home, study, tmp_path):
    one, two, three = of(home, 1, 2, 3)
    copy = as_pickled(shutil.copytree(one, tmp_path / "copy"))
    steps = [shutil.copytree(p, tmp_path / f"checkpoint-{n}") for n, p in enumerate([one, two])]
    cased = shutil.copytree(three, tmp_path / "cased")
    settings = json.loads((cased / "tokenizer_config.json").read_text()) | {"do_lower_case": False}
    (cased / "tokenizer_config.json").write_text(json.dumps(settings))
    others = {
        "labels, or their order": tiny_checkpoint(tmp_path / "a", labels=TWO_WAY),
        "their order": tiny_checkpoint(tmp_path / "b", labels=THREE_WAY[::-1]),
        "architecture": tiny_checkpoint(tmp_path / "c", labels=THREE_WAY, num_hidden_layers=1),
        "tokenizer": cased,
        "same weights": copy,
    }
    before = contents(study.path / "runs"), (study.path / "study.json").read_bytes()
    for cause, other in others.items():
        assert cause in refusal(evaluate, study, [one, other], model="new", seeds=[1, 2])
    for cause, given, keywords in [
        ("does not name a seed", [one, copy], {}),
        ("both be seed 4", [one, two], {"seeds": [4, 4]}),
        ("gives 1 seed for 2", [one, two], {"seeds": [4]}),
        ("whole numbers", [one, two], {"seeds": [-1, 2]}),
        ("Name that model with --model", [one, two], {"model": None}),
        ("steps are not seeds", steps, {"seeds": [1, 2]}),
        ('Seed 2 of "m" is another checkpoint', three, {"seeds": [2]}),
        ('are seed 1 of "m" already', copy, {"seeds": [9]}),
        ("give its seed with --seeds", three, {}),
        ("--max-length", three, {"seeds": [3], "max_length": 25}),
        ("is empty", [], {}),
        ('Did you mean "typos"', [one, two], {"stress": "typo"}),
        ("--seeds applies only to a --checkpoint", None, {"seeds": [1], "max_length": None}),
    ]:
        assert cause in refusal(evaluate, study, given, **keywords)
    assert before == (contents(study.path / "runs"), (study.path / "study.json").read_bytes())

    # What the refusals advise.
    for given, keywords, seeds in [
        ([one, two], {"model": "new", "seeds": [4, 5]}, 2),
        (steps[0], {"model": "step"}, 1),
        (cased, {"model": "cased"}, 1),
        (copy, {"seeds": [1]}, 2),
        (three, {"seeds": [3]}, 3),
        ([one, two, three], {"max_length": 25}, 3),
        (None, {"max_length": None}, 3),
    ]:
        assert evaluate(study, given, **keywords)["seeds"].tolist() == [seeds]
