"""Whom findings are about, what is cut, and what the options of the report change."""

import numpy as np
import pytest
from support import report as studies
from support.cli import seedwise as command
from support.report import GOLD, Page, built, own_set, said
from support.studies import Maker, answers, only, pair_set

from seedwise.errors import SpecError
from seedwise.report import build, page
from seedwise.report.blocks import Finding, Report, Section
from seedwise.report.context import Context
from seedwise.report.sections import prompts
from seedwise.store.catalog import Factor
from seedwise.store.folder import Folder

pytestmark = pytest.mark.long
OWN = own_set()
TRAINED = {"train": "own", "held_out": OWN.fingerprint}
ONE_ANSWER = np.zeros((3, len(GOLD)), int)


def block(blocks, name):
    return next(each for each in blocks if each.name == name)


def test_a_tie_is_broken_by_the_predictions_and_not_by_order_or_name(tmp_path):
    one = answers(GOLD, 0.8, 3)
    runs, winners = {"first": one, "second": np.roll(one, 3, axis=1)}, set()
    for n, names in enumerate([("a", "b"), ("b", "a")]):
        for step in (1, -1):
            maker, content = Maker(tmp_path / f"{n}{step}"), dict(zip(names, runs, strict=True))
            for name in names[::step]:
                maker.runs(name, {OWN: runs[content[name]]})
            subjects = Context(Folder(maker.path)).subjects
            winners.add(content[subjects.name(subjects.best())])
            assert "tied with" in subjects.describe_best()[0]
    assert len(winners) == 1


def test_the_best_model_is_chosen_on_the_scale_of_rank(tmp_path):
    maker = Maker(tmp_path).runs("three", {OWN: answers(GOLD, 0.8, 5)})
    maker.runs("two", {OWN: answers(GOLD.clip(0, 1), 0.83, 5, 2, seed=1)}, labels=studies.TWO_WAY)
    assert maker.study.scores().set_index("model")["mean"].idxmax() == "two"
    assert said(built(tmp_path), "results").startswith(f"{maker.study.rank()['model'][0]} ranks")


def test_a_model_that_failed_is_no_subject_even_with_the_highest_score(tmp_path):
    maker = Maker(tmp_path).runs("lucky", {OWN: answers(GOLD, 0.99, 2)}, fates=["diverged"] * 2)
    maker.runs("constant", {OWN: ONE_ANSWER}, origin="imported")
    maker.runs("sound", {OWN: answers(GOLD, 0.7, 3)}, fates=["diverged"] * 2)
    text = said(built(tmp_path, examples=False), "results")
    assert (
        text.startswith("sound has ") and "constant (gave the same answer to nearly every" in text
    )
    assert "lucky (2 of 4 runs diverged)" in text


def test_every_section_has_the_same_best_model_although_some_lack_a_set(tmp_path):
    maker, other = Maker(tmp_path), pair_set("other:test", GOLD)
    for model, own, elsewhere in [("a", 0.9, 0.5), ("b", 0.8, 0.9)]:
        maker.runs(model, {OWN: answers(GOLD, own, 3), other: answers(GOLD, elsewhere, 3)})
    maker.runs("lone", {OWN: answers(GOLD, 0.6, 1)})  # it has no place among the seeds' findings
    report = built(tmp_path, examples=False)
    assert said(report, "results").startswith("a ranks first")
    for name in ("seeds", "agreement"):
        assert "runs of a " in said(report, name) and "runs of b " not in said(report, name)


def test_models_without_a_common_set_are_not_said_to_rank(tmp_path):
    for model, accuracy in [("a", 0.7), ("b", 0.9)]:
        Maker(tmp_path).runs(model, {pair_set(f"{model}:test", GOLD): answers(GOLD, accuracy, 2)})
    text = said(built(tmp_path, examples=False), "results")
    assert "none ranks first" in text and "mainly about b," in text


def test_findings_on_one_set_pass_over_a_larger_validation_split(tmp_path):
    sets = [pair_set("own:validation", GOLD), pair_set("own:test", GOLD[:300])]
    for model, accuracy in [("old", 0.7), ("new", 0.9)]:
        scored = {pairs: answers(GOLD[: len(pairs.rows)], accuracy, 2) for pairs in sets}
        Maker(tmp_path).runs(model, scored, origin="imported")
    report = built(tmp_path, examples=False, baseline="old")
    for name in ("confusions", "changes"):
        assert "300 pairs" in said(report, name) and "own:test" in said(report, name)


@pytest.mark.parametrize("origin", ["prompted", "zero-shot", "imported"])
@pytest.mark.parametrize(("constant_runs", "has_failed"), [(3, True), (2, True), (1, False)])
def test_without_a_held_out_split_nearly_one_answer_is_a_failure(
    tmp_path, origin, constant_runs, has_failed
):
    given = answers(GOLD, 0.8, 3)
    given[:constant_runs, 10:] = 0
    Maker(tmp_path).runs("m", {OWN: given}, origin=origin)
    study = Context(Folder(tmp_path))
    assert study.subjects.has_failed(study.groups[0]) == has_failed


def test_one_answer_to_all_of_hans_is_a_shortcut_and_no_failure(tmp_path):
    hans, gold = studies.hans_like()
    Maker(tmp_path).runs("m", {hans: np.zeros((3, len(gold)), int)}, origin="imported")
    assert "m answers as if it took" in said(built(tmp_path, examples=False), "hans")


def test_keys_and_flags_in_a_next_step_are_set_as_code():
    step = "Raise `train_rows`, give `--on <set>`, or run `seedwise rank DIR`."
    sections = [Section("a", "A", [], [Finding("A?", ["Yes."], next_step=step)])]
    text = page.html(Report("", "", [], None, sections))
    assert "<code>train_rows</code>" in text and "<code>seedwise rank DIR</code>" in text
    assert "<set>" not in text


def test_if_every_model_failed_each_finding_says_only_that(tmp_path):
    other = pair_set("other:test", GOLD)
    for n, model in enumerate("ab"):
        Maker(tmp_path).runs(model, dict.fromkeys([OWN, other], ONE_ANSWER + n), **TRAINED)
    report = built(tmp_path, examples=False)
    for name in ("results", "comparisons", "seeds", "agreement", "slices", "transfer"):
        assert "failed to learn" in said(report, name), name


def test_the_majority_baseline_is_a_rival_only_where_there_is_no_other(tmp_path):
    gold = (np.arange(600) % 10 == 0).astype(int)
    own, majority = pair_set("own:test", gold), {"settings": {"architecture": "majority"}}
    maker = Maker(tmp_path).runs("floor", {own: ONE_ANSWER}, **majority)
    maker.runs("a", {own: answers(gold, 0.98, 3)})
    assert "a is better than floor" in said(built(tmp_path, examples=False), "comparisons")
    maker.runs("b", {own: answers(gold, 0.8, 3)})
    text = said(built(tmp_path, examples=False), "comparisons")
    assert "a is better than b" in text and "would be first or second on own:test" in text


def test_what_does_not_fit_is_the_worst_and_is_named(tmp_path):
    maker, gold = Maker(tmp_path), GOLD[:150]
    own = pair_set("own:test", gold)
    for n in range(17):
        right = np.arange(150) < 70 + 4 * n + np.arange(2)[:, None]
        maker.runs(f"m{n:02}", {own: (gold + ~right) % 3})
    report = built(tmp_path, examples=False, baseline="m01")
    for name, left_out in {"overview": 7, "seeds": 3, "error-overlap": 3, "labels": 1}.items():
        figure = block(report.figures, name)
        cut = [f"m{n:02}" for n in range(left_out + 1) if n != 1][:left_out]
        assert [n for n in range(17) if f"m{n:02}" not in str(figure.spec)] == [
            int(m[1:]) for m in cut
        ]
        assert cut[-1] in figure.caption.partition("Left out")[2], name


def test_the_overview_of_many_models_on_one_set_names_each_beside_its_mark(tmp_path):
    for n in range(4):
        Maker(tmp_path).runs(f"m{n}", {OWN: answers(GOLD, 0.6 + n / 10, 2)})
    overview = build.brief(Folder(tmp_path)).overview
    assert "own:test" in overview.caption and "own:test" not in str(overview.spec)


def test_a_caption_explains_only_the_columns_that_are_shown(tmp_path):
    maker = Maker(tmp_path).runs("a", {OWN: answers(GOLD, 0.9, 3)})
    maker.runs("b", {OWN: answers(GOLD, 0.6, 3)})
    compared = block(built(tmp_path, examples=False).tables, "comparisons")
    assert "Seeds needed" not in compared.caption and "Each run of A" in compared.caption
    large = pair_set("large:test", np.arange(30_000) % 3)
    for seed, model in enumerate("ab"):
        maker.runs(model, {large: answers(np.arange(30_000) % 3, 0.9, 3, seed=seed)})
    compared = block(build.brief(Folder(tmp_path)).tables, "comparisons")
    assert "Seeds needed" in compared.caption and "Seeds needed" in compared.shown().frame


def test_the_first_screen_prefers_the_main_answer_and_what_calls_for_action():
    def section(name, step=""):
        sentences = [name + " word" * 42, "It failed."]
        return Section(name, name, [], [Finding(f"{name}?", sentences, next_step=step)])

    sections = [section("results"), section("comparisons"), section("seeds", "Add seeds.")]
    sections += [section("transfer"), section("curves", "Train longer.")]
    first = page.html(Report("", "", [], None, sections)).partition('class="later"')[0]
    assert [part.partition('"')[0] for part in first.split('<h2><a href="#')[1:]] == [
        "comparisons",
        "results",
        "curves",
    ]
    assert first.count("It failed.") == 1


def test_a_finding_on_another_model_says_what_the_best_one_lacks(tmp_path):
    maker = Maker(tmp_path).runs("once", {OWN: answers(GOLD, 0.9, 1)})
    report = built(maker.runs("thrice", {OWN: answers(GOLD, 0.7, 3)}).path, examples=False)
    for name in ("seeds", "agreement"):
        assert said(report, name).startswith("The best model, once, has only one run. On own")
    assert studies.next_step(report, "agreement") == ""


@pytest.fixture(scope="module")
def detectors(tmp_path_factory):
    """Imports on a lopsided set. `timid` has the best accuracy, and `keen` finds the rare class."""
    gold, labels = (np.arange(900) % 9 < 2).astype(int), ("fine", "fraud")
    own = pair_set("own:test", gold, labels)
    maker = Maker(tmp_path_factory.mktemp("detectors"))
    for model, right in {"timid": (0.99, 0.25), "keen": (0.72, 0.95)}.items():
        given = answers(gold, np.array(right)[gold], 3, 2)
        probabilities = np.eye(2)[given] * 0.6 + 0.2
        maker.runs(
            model, {own: given}, labels=labels, origin="imported", probabilities=probabilities
        )
    return maker.study


def test_the_report_goes_by_the_named_metric_and_class(detectors, tmp_path):
    assert said(built(detectors.path), "results").startswith("timid ranks first")
    command("report", detectors.path, "--out", tmp_path, "--metric", "f1", "--positive", "fraud")
    text = Page(tmp_path / "report.html").text
    row = only(detectors.compare("keen", "timid", metric="f1", positive="fraud"))
    assert "keen ranks first" in text and f"keen has {row.value_a:.1%} F1" in text
    assert "keen is better than timid" in text and row.verdict == "better"
    assert "acro-F1" in detectors.figures(metric="macro-f1")["overview"].caption


def test_the_positive_class_needs_no_metric_of_one_class(detectors, caplog):
    study = Context(Folder(detectors.path), positive="FINE")
    assert (study.positive, study.metric.name, caplog.text) == ("fine", "accuracy", "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "f2"}, "f2"),
        ({"metric": "f1"}, "Name the class with --positive"),
        ({"positive": "spam"}, 'no label "spam"'),
        ({"metric": "auc"}, "auc gives no model a score.*probabilities"),
        ({"metric": "group_accuracy"}, "needs groups"),
    ],
)
def test_a_metric_or_class_that_cannot_be_used_is_refused(two_models, tmp_path, options, message):
    with pytest.raises(SpecError, match=message):
        two_models.report(tmp_path, **options)


def test_a_validation_file_that_two_sets_share_is_shown_once(tmp_path):
    texts = {"premise": [f"premise {n}" for n in range(len(GOLD))]}
    shared = [pair_set(f"{name}:validation", GOLD, **texts) for name in ("plain", "more")]
    maker, test = Maker(tmp_path), pair_set("hard:test", GOLD)
    for pairs, accuracy in zip(shared, (0.7, 0.9), strict=True):
        scored = dict.fromkeys([maker.set(pairs), test], answers(GOLD, accuracy, 3))
        maker.runs("a", scored, train=pairs.name, held_out=pairs.fingerprint)
    study, scores = maker.study, maker.study.scores()
    assert set(scores["on"]) == {"plain:validation", "hard:test"}
    assert any("more:validation has the same rows as plain" in n for n in scores.attrs["notes"])
    assert set(study.scores(on="more:validation")["on"]) == {"more:validation"}
    assert study.compare("a@more", "a@plain", overall=True)["verdict"].tolist() == ["better"] * 3
    assert study.rank(overall=True)["on"].iloc[-1] == "overall"
    assert {"plain:validation", "more:validation"} <= set(study.table(across="held-out"))
    report = built(tmp_path)
    assert "scored on 2 sets" in report.scope
    assert "on hard:test" in said(report, "transfer") and "validation" not in said(
        report, "transfer"
    )


def test_a_caveat_names_the_training_set_where_a_model_has_several(tmp_path):
    maker = Maker(tmp_path)
    for model, train in [("dam", "one"), ("dam", "two"), ("lone", "one")]:
        maker.runs(
            model, {OWN: answers(GOLD, 0.8, 1)}, train=train, settings={"architecture": "dam"}
        )
    for n, run in enumerate(maker.folder.catalog().runs):
        files = maker.folder.run(run.id)
        stored = files.predictions(OWN.fingerprint, False)
        stored.facts.unknown_words = 0.9 - n / 10
        files.write_predictions(OWN.fingerprint, stored)
    assert [text.partition("%")[0] for text in maker.study.scores().attrs["warnings"]] == [
        "dam@one: the vocabulary lacks 90",
        "dam@two: the vocabulary lacks 80",
        "lone: the vocabulary lacks 70",
    ]


@pytest.mark.parametrize(("origin", "noun"), [("prompted", "prompt"), ("zero-shot", "template")])
def test_the_range_of_the_wordings_is_that_of_scores_by_prompt(tmp_path, origin, noun):
    maker = Maker(tmp_path)
    for model, accuracies in {"weak": (0.4, 0.7, 0.5), "strong": (0.8, 0.7, 0.9)}.items():
        for number, accuracy in enumerate(accuracies):
            scored = {OWN: answers(GOLD, accuracy, 1)}
            wording = Factor(name="prompt", level=str(number), crossed=False)
            maker.runs(model, scored, seeds=[None], origin=origin, factor=wording)
    means = maker.study.scores(model="strong", by="prompt")["mean"]
    study = Context(Folder(tmp_path))
    finding, _ = prompts.scores_by_wording(study, study.scores, noun)
    assert finding.sentences == [
        f"On own:test, the accuracy of the 3 {noun}s of strong ranges from {means[1]:.1%} "
        f"({noun} 1) to {means[2]:.1%} ({noun} 2)."
    ]
