"""Imported runs that are nested, crossed or fixed."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.cli import records
from support.report import built
from support.studies import answers, only

import seedwise
from seedwise.labels import THREE_WAY

GOLD = np.arange(300) % 3
NAMES = np.array(THREE_WAY)
TUNED = answers(GOLD, 0.6, 4, seed=1)


@pytest.fixture
def bring(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "xy":
        texts = {"premise": [f"{name} {n}" for n in range(300)], "hypothesis": "h"}
        pd.DataFrame(texts | {"label": NAMES[GOLD]}).to_csv(f"{name}.csv", index=False)

    def runs(model, codes, on="x.csv", **options):
        given = [NAMES[run].tolist() for run in codes]
        seedwise.import_predictions("study", given, model=model, on=on, **options)
        return seedwise.open("study")

    runs("tuned", TUNED, seeds=range(4))
    return runs


def plain_interval(matrices, other):
    """A's seed terms come from `matrices`, each [levels, examples], and B's from `other`."""
    terms, residuals, rows = [], 0, len(GOLD)
    for c in [*matrices, other]:
        squares = ((c - c.mean(1, keepdims=True) - c.mean(0) + c.mean()) ** 2).sum()
        residual = squares / ((len(c) - 1) * (rows - 1)) / c.size
        terms.append((max(residual, c.mean(1).var(ddof=1) / len(c)), len(c) - 1))
        residuals += residual
    gaps = matrices[0].mean(0) - other.mean(0)
    terms.append((max(0, gaps.var(ddof=1) / rows - residuals) + rows**-2, rows - 1))
    total = sum(variance for variance, _ in terms)
    freedom = total**2 / sum(variance**2 / each for variance, each in terms)
    return pytest.approx(stats.t(freedom, gaps.mean(), total**0.5).interval(0.95))


def notes(frame):
    return " ".join([*frame.attrs["notes"], *frame["note"].dropna()])


def test_nested_runs_count_once_for_each_level_however_many_it_has(bring):
    levels = np.array([0, 0, 0, 0, 1, 1, 2, 2, 2])
    codes = answers(GOLD, np.array([0.9, 0.6, 0.75])[levels, None], 9)
    seeds = [0, 1, 2, 3, 0, 1, 0, 1, 2]
    bring("flat", codes, seeds=range(9))
    study = bring("nested", codes, seeds=seeds, nested={"pretraining": levels})
    means = np.array([(codes[levels == level] == GOLD).mean(0) for level in range(3)])
    found = only(study.compare("nested", "tuned", bootstrap=True))
    assert (found.ci_low, found.ci_high) == plain_interval([means], 1.0 * (TUNED == GOLD))
    assert (found.verdict, only(study.compare("flat", "tuned")).verdict) == (
        "inconclusive",
        "better",
    )
    assert np.isnan(found.bootstrap_ci_low) and found.seeds_needed is None
    assert np.isnan(only(study.compare("nested", "tuned", metric="sd")).ci_low)
    for table in (study.scores, study.rank, study.ensemble, study.transfer):
        assert only(table().query("model == 'nested'"))["mean"] == pytest.approx(means.mean())
    assert "nested in 3 levels of pretraining" in notes(study.scores())
    assert json.loads((study.path / "study.json").read_text())["format"] == 3
    methods = next(s for s in built(study.path).sections if s.name == "methods").blocks[1].values
    assert "runs that share a pretraining count as one observation" in " ".join(
        methods["paragraphs"]
    )


def test_crossed_runs_have_a_term_for_each_factor_and_need_the_whole_cross(bring):
    luck = np.array([0.6, 0.7, 0.85])[:, None] + np.array([0, 0.04])
    codes = answers(GOLD, luck.reshape(6, 1), 6).reshape(3, 2, -1)
    for prompt in range(3):
        for on in ("x.csv", "y.csv"):
            study = bring("llm", codes[prompt], on, seeds=[0, 1], crossed={"prompt": prompt})
        if prompt == 0:
            assert "holds only for that prompt" in notes(study.scores())
    right = codes == GOLD
    found = only(study.compare("llm", "tuned"))
    expected = plain_interval([right.mean(1), right.mean(0)], 1.0 * (TUNED == GOLD))
    assert (found.seeds_a, (found.ci_low, found.ci_high)) == (6, expected)
    assert "only 3 levels of prompt" in found.note
    assert len(set(study.scores(model="llm", per_seed=True).run)) == 6

    study = bring("llm", codes[0, :1], seeds=[0], crossed={"prompt": 3})
    found = only(study.compare("llm", "tuned"))
    assert np.isnan(found.ci_low) and "lack a seed that others have" in found.note


def test_the_command_takes_a_level_for_each_file_and_seeds_from_their_names(bring, tmp_path):
    files = [tmp_path / f"pretrain_id={n // 2},ft_seed={n % 2}.txt" for n in range(4)]
    for file, run in zip(files, TUNED, strict=True):
        file.write_text("\n".join(NAMES[run]))
    flags = ["--model", "m", "--on", "x", "--nested", "pretraining=0,0,1,1"]
    found = records("import", "study", *files, *flags)
    assert [(r["level"], r["seed"]) for r in found] == [("0", 0), ("0", 1), ("1", 0), ("1", 1)]


def test_a_fixed_import_is_one_run_on_every_set_and_can_meet_a_requirement(bring):
    codes = answers(GOLD, 0.9, 2)
    bring("lone", codes[:1])
    bring("tuned", TUNED, "y.csv", seeds=range(4))
    bring("api", codes[:1], fixed=True)
    study = bring("api", codes[1:], "y.csv", fixed=True)
    assert not only(study.compare("lone", "tuned", require="better")).met
    assert list(study.compare("api", "tuned", require="better", overall=True).met) == [True] * 3
    with pytest.raises(seedwise.SeedwiseError, match="Add --replace"):
        bring("api", codes[1:], fixed=True)
    study = bring("api", codes[1:], fixed=True, replace=True)
    assert only(study.scores(model="api", on="x"))["mean"] == (codes[1] == GOLD).mean()


@pytest.mark.parametrize(
    ("model", "runs", "options", "message", "advised"),
    [
        ("m", 2, {"fixed": True}, "one run, but the files hold 2", {"fixed": False}),
        ("m", 1, {"fixed": True, "seeds": [1]}, "Leave out --seeds", {"seeds": None}),
        ("tuned", 1, {"fixed": True}, "imported as independent runs", {"model": "m"}),
        ("tuned", 1, {"seeds": [9], "nested": {"p": 0}}, "added with --nested p", {"nested": None}),
        ("m", 3, {"nested": {"p": [0, 1]}}, "files hold 3 runs", {"nested": {"p": [0, 1, 2]}}),
        ("m", 2, {"nested": {"p": 0}}, "would both be p 0", {"seeds": [0, 1]}),
        ("m", 1, {"nested": {"p": 0}, "crossed": {"q": 0}}, "or --crossed", {"crossed": None}),
        ("m", 2, {"crossed": {"p": ["a", " "]}}, "empty name", {"crossed": {"p": ["a", "b"]}}),
    ],
)
def test_runs_that_would_be_miscounted_are_refused(
    bring, model, runs, options, message, advised, tmp_path
):
    before = (tmp_path / "study/study.json").read_bytes()
    given = {"model": model, "codes": answers(GOLD, 0.8, runs), **options}
    with pytest.raises(seedwise.SeedwiseError, match=message):
        bring(**given)
    assert (tmp_path / "study/study.json").read_bytes() == before
    assert len(bring(**given | advised).scores(per_seed=True)) == len(TUNED) + runs
