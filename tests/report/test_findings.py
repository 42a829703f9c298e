"""The first screen says what the tables show, and no more."""

import re

import numpy as np
import pytest
from support import report as studies
from support.report import GOLD, built, own_set, said
from support.studies import Maker, answers, only, pair_set

import seedwise
from seedwise.data.notes import Note
from seedwise.render import numbers
from seedwise.store.set_info import TrainingInfo


def test_the_leader_its_gap_and_the_verdict_are_those_of_compare(two_models):
    text = said(built(two_models.path), "comparisons")
    own = only(two_models.compare("good", "poor", on="own"))
    assert own["verdict"] == "better"
    assert (
        f"On own:test, good is better than poor: {own['value_a']:.1%} accuracy against "
        f"{own['value_b']:.1%}, a difference of {own['difference'] * 100:+.1f} points (95% "
        f"interval {own['ci_low'] * 100:+.1f} to {own['ci_high'] * 100:+.1f})."
    ) in text
    assert only(two_models.compare("good", "poor", on="hans"))["verdict"] == "inconclusive"
    assert re.search(r"On hans:test, \w+ is not significantly better or worse than", text)


def test_a_lead_over_one_run_is_followed_by_that_caution(tmp_path):
    own = own_set()
    Maker(tmp_path).runs("a", {own: answers(GOLD, 0.9, 5)}).runs("b", {own: answers(GOLD, 0.5, 1)})
    report = built(tmp_path)
    caution = next(c.statement for c in report.caveats if c.text.startswith("b: with only one run"))
    assert said(report, "comparisons").endswith(caution)
    assert caution in only(seedwise.open(tmp_path).compare("a", "b"))["note"]


def test_a_lead_on_hans_that_rests_on_a_few_templates_says_so(tmp_path):
    hans, gold = studies.hans_like(each=40)
    favoured = np.arange(len(gold)) % 40 < 20  # every other template
    maker = Maker(tmp_path).runs("a", {hans: answers(gold, np.where(favoured, 1, 0.3), 5, 2)})
    maker.runs("b", {hans: answers(gold, 0.6, 5, 2, seed=1)})
    row = only(maker.study.compare("a", "b"))
    assert row["verdict"] == "better" and "but may not hold on others" in row["note"]
    assert "but may not hold on others" in said(built(tmp_path), "comparisons")


def test_a_two_way_model_is_ranked_on_the_same_scale_as_the_others(tmp_path):
    own = own_set()
    maker = Maker(tmp_path).runs("three", {own: answers(GOLD, 0.8, 5)})
    binary = answers(GOLD.clip(0, 1), 0.83, 5, 2, seed=1)
    maker.runs("two", {own: binary}, labels=studies.TWO_WAY)
    means = maker.study.scores().set_index("model")["mean"]
    assert means["two"] > means["three"]
    text = said(built(tmp_path), "comparisons")
    assert (
        "three is not significantly better" in text
        and "(scored two-way), a difference of +" in text
    )


def test_one_model_is_compared_across_its_training_sets(tmp_path):
    studies.one_model_two_trainings(tmp_path)
    assert "a@augmented is better than a@plain" in said(built(tmp_path), "comparisons")


def test_a_checkpoint_that_beats_every_trained_model_leads_on_every_set(tmp_path):
    studies.many(tmp_path, models=2, sets=5, rows=300, seeds=3)
    gold = np.arange(300) % 3
    scored = {pair_set(f"set{n}:test", gold): answers(gold, 0.99, 1) for n in range(5)}
    Maker(tmp_path).runs("fixed", scored, seeds=[None], origin="checkpoint")
    text = said(built(tmp_path, examples=False), "comparisons")
    assert text.startswith("fixed has the highest accuracy on 5 of 5 sets")
    assert "model-" not in text


def test_slices_below_chance_and_the_widest_spread_are_those_of_the_tables(two_models):
    report = built(two_models.path, baseline="poor")
    kinds = two_models.scores(on="own", by="kind")
    trap = only(kinds[kinds["ci_high"] < 1 / 3])
    text = said(report, "slices")
    assert f"“trap” of own:test, poor gets {trap['mean']:.1%}; guessing gets 33%" in text
    assert "poor" not in said(built(two_models.path, examples=False), "slices")
    for model in ("good", "poor"):
        subcases = two_models.scores(on="hans", model=model, by="subcase")
        below = (subcases["ci_high"] < 0.5).sum()
        assert f"{model} is below chance on {below} of 30 subcases" in said(report, "hans")
        widest = two_models.scores(model=model).sort_values("sd").iloc[-1]
        assert (
            f"The 5 runs of {model} differ most on {widest['on']}, where they range from "
            f"{widest['min']:.1%} to {widest['max']:.1%}."
        ) in said(report, "seeds")


def test_a_shortcut_needs_one_half_of_hans_above_chance_and_the_other_below(tmp_path):
    hans, gold = studies.hans_like()
    is_overlap = (hans.rows["heuristic"] == "lexical_overlap").to_numpy()
    is_constituent = (hans.rows["heuristic"] == "constituent").to_numpy()
    right = np.where((is_overlap & (gold == 1)) | is_constituent, 0.1, 0.9)
    study = Maker(tmp_path / "a").runs("a", {hans: answers(gold, right, 3, 2)}).study
    cell = only(study.hans().query("heuristic == 'lexical_overlap' and label != 'entailment'"))
    report = built(study.path, examples=False)
    assert "took the lexical overlap shortcut: " in said(report, "hans")
    assert f"gets {cell['mean']:.1%} on the non-entailed half" in said(report, "hans")
    assert "extra_train" in studies.next_step(report, "hans")
    Maker(tmp_path / "b").runs("a", {hans: answers(gold, 0.8, 3, 2)})
    sound = built(tmp_path / "b", examples=False)
    assert "no clear evidence that a takes a shortcut" in said(sound, "hans")
    assert studies.next_step(sound, "hans") == ""


def test_a_sound_study_has_no_warnings(two_models):
    assert built(two_models.path).caveats == []


def test_every_kind_of_trouble_is_on_the_first_screen(tmp_path):
    studies.troubled(tmp_path)
    with Maker(tmp_path).folder.editing() as catalog:
        info = catalog.sets[0]
        info.notes.append(Note("These pairs are generated."))
        seen = {info.fingerprint: 12}
        catalog.training["own"] = TrainingInfo(
            fingerprint="a" * 16, rows=900, official_rows=9_000, overlap=seen
        )
        for entry in catalog.runs:
            entry.condition = entry.condition.replace(chosen=True, validation=info.fingerprint)
    text = " ".join(f"{caveat.text} {caveat.detail}" for caveat in built(tmp_path).caveats)
    for phrase in [
        "in progress, with 3 of 8 runs",
        "1 of 6 runs failed, and cannot be scored.",
        "Why: out of memory",
        "1 of 6 runs diverged",
        "1 of 6 runs that collapsed",
        "a@own: with only 3 seeds",
        "own:test was used for early stopping or a search, so scores there are optimistic",
        "Trained on 900 of 9,000 rows",
        "Scored on 600 of 5,000 rows",
        "own:test: These pairs are generated.",
        "own included 12 of the 600 pairs of own:test",
        "Earlier recipes of a are left out",
    ]:
        assert phrase in text
    assert text.count("failed") == text.count("in progress") == 1


def test_an_earlier_recipe_enters_no_figure(tmp_path):
    studies.troubled(tmp_path)
    current = only(seedwise.open(tmp_path).scores(model="a"))
    text = said(built(tmp_path), "results")
    assert f"has {current['mean']:.1%} accuracy" in text and "a failed to learn (2 of 4" in text
    assert current["mean"] < 0.9


@pytest.mark.parametrize(
    ("value", "text"), [(0.0003, "0.03"), (0.9998, "99.98"), (-0.0003, "−0.03"), (1, "100.0")]
)
def test_rounding_never_makes_a_value_look_like_nothing_or_everything(value, text):
    assert numbers.points(value) == text


@pytest.mark.parametrize(
    ("rows", "right", "text"),
    [
        (1_000, (684, 623), "68.4% accuracy against 62.3%, a difference of +6.1 points (95%"),
        (
            2_500,
            (1_709, 1_558),
            "68.36% accuracy against 62.32%, a difference of +6.04 points (95%",
        ),
        (
            3_000,
            (2_051, 1_870),
            "68.4% accuracy against 62.3%, a difference of +6.0 points (from unrounded",
        ),
    ],
)
def test_a_gap_is_the_difference_of_the_scores_beside_it_or_says_why_not(
    tmp_path, rows, right, text
):
    gold, maker = np.arange(rows) % 3, Maker(tmp_path)
    for model, number in zip("ab", right, strict=True):
        maker.runs(model, {pair_set("own:test", gold): [(gold + (np.arange(rows) >= number)) % 3]})
    assert text in said(built(tmp_path, examples=False), "comparisons")


def test_every_finding_that_gives_a_two_way_score_of_a_three_way_set_says_so(tmp_path):
    given = answers(GOLD.clip(0, 1), np.where(studies.KINDS == "trap", 0.1, 0.9), 3, 2)
    Maker(tmp_path).runs("a", {own_set(): given}, labels=studies.TWO_WAY)
    report = built(tmp_path, examples=False)
    sentences = [s for each in report.sections for f in each.findings for s in f.sentences]
    with_score = [each for each in sentences if "%" in each]
    assert len(with_score) >= 3 and all("(scored two-way)" in each for each in with_score)
    for table in report.tables:
        is_starred = "own:test*" in table.shown().frame.to_csv()
        assert not is_starred or "* Scored two-way" in table.caption, table.name
