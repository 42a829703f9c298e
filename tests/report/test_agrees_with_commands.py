"""What holds for every section: an answer about the right models, and its command's warnings."""

import html
import json
import re
import shutil
from dataclasses import replace

import pytest
from support import report_studies
from support.report import built, said
from support.report_studies import EARLIER_RECIPE, FAILED, TRIVIAL, in_report_names, unstressed_sets
from support.sections import follow, named

from seedwise.report import page
from seedwise.report.blocks import ReportTable, Section
from seedwise.results.caveats import warning
from seedwise.results.table import Table
from seedwise.store.folder import Folder

pytestmark = pytest.mark.long
WITHOUT_FINDING = {"examples", "methods", "record"}
# The tables whose warnings a section must have. A new section needs a line here.
COMMANDS = {
    "results": lambda study, on: study.scores(on=on),
    "comparisons": lambda study, on: study.rank(),
    "changes": lambda study, on: study.changes("good", f"good@{EARLIER_RECIPE}"),
    "seeds": lambda study, on: study.scores(on=on, per_seed=True),
    "folds": lambda study, on: study.scores(on=on),
    "hans": lambda study, on: study.hans(),
    "search": lambda study, on: study.trials(),
    "variance": lambda study, on: study.variance(),
    "agreement": lambda study, on: study.agreement(on=on),
    "confusions": lambda study, on: study.confusion(on=on),
    "slices": lambda study, on: study.scores(on=on, by="label"),
    "transfer": lambda study, on: study.transfer(),
    "stress": lambda study, on: study.stress(),
    "sizes": lambda study, on: study.scores(on=on, model="linear"),
    "cost": lambda study, on: study.cost(),
    "confidence": lambda study, on: study.calibration(on=on),
    "thresholds": lambda study, on: study.threshold(
        accuracy=0.8, confidence=0.5, **_best_on_test_rows(study)
    ),
    "curves": lambda study, on: study.curves(),
    "datamap": lambda study, on: study.datamap(),
    "difficulty": lambda study, on: study.difficulty(on=on),
}
SAYS_THAT_IT_FAILED = re.compile("failed to learn|explod|diverged|collapsed|hardly fell")


def _best_on_test_rows(study):
    best = study.rank(overall=True).query("on == 'overall'").iloc[0]
    key = best.reindex(["model", "train", "train_rows"]).dropna()
    return {"model": "@".join(map(str, key)), "on": best.train}


@pytest.fixture(scope="module", params=["awkward", "banking", "revised", "cross_validated"])
def reported(request, tmp_path_factory):
    if request.param in ("awkward", "banking"):
        return [request.getfixturevalue(request.param + end) for end in ("", "_report")]
    study = getattr(report_studies, request.param)(tmp_path_factory.mktemp(request.param))
    report = built(study.path)
    added = (
        {"folds"}
        if request.param == "cross_validated"
        else {"changes", "hans", "search", "variance"}
    )
    assert added <= {section.name for section in report.sections if section.warnings}
    return study, report


def wording(report):
    """Each section's findings, as plain lists of texts."""
    return {
        section.name: [[f.question, *f.sentences, f.next_step] for f in section.findings]
        for section in report.sections
    }


def section_texts(report, monkeypatch):
    monkeypatch.setattr(page, "_draw_figures", lambda *_: {})
    sections = re.findall(r'(?s)<section id="(\w+)"(.*?)</section>', page.html(report))
    return {
        name: html.unescape(re.sub("</?bdi>", "", re.sub("</?code>", "`", text)))
        for name, text in sections
    }


def one_subject_each(text):
    """Split a warning about several models into one warning for each."""
    if not (merged := re.match(r"For each of (.*?): (.*)", text)):
        return [text]
    return [f"{subject}: {merged[2]}" for subject in re.split(", | and ", merged[1])]


def test_every_section_opens_with_an_answer(reported, monkeypatch):
    _, report = reported
    texts = section_texts(report, monkeypatch)
    answered = [section for section in report.sections if section.name not in WITHOUT_FINDING]
    assert [s.name for s in answered if not (s.findings and s.findings[0].sentences)] == []
    for section in answered:
        opening = texts[section.name].partition("</h2>")[2].partition("</div>")[0]
        finding = section.findings[0]
        assert opening.lstrip().startswith('<div class="finding">'), section.name
        assert all(text in opening for text in [*finding.sentences, finding.next_step])


def test_every_warning_of_a_command_is_in_its_section(reported, monkeypatch):
    study, report = reported
    texts, sets, missing = section_texts(report, monkeypatch), unstressed_sets(study), {}
    for section in (each for each in report.sections if each.name not in WITHOUT_FINDING):
        items = re.findall(r"<li>(.*?)</li>", texts[section.name])
        shown = {each for item in items for each in one_subject_each(item)}
        warnings = COMMANDS[section.name](study, sets).attrs["warnings"]
        expected = {each for text in warnings for each in one_subject_each(in_report_names(text))}
        missing[section.name] = sorted(expected - shown)
    assert {name: lacking for name, lacking in missing.items() if lacking} == {}


def test_the_commands_for_changes_and_an_ensemble_work_as_written(tmp_path):
    study = report_studies.revised(tmp_path)
    report = built(tmp_path, examples=False, names={"good": "Our model"})
    changed = json.loads(follow(named(report, "changes"), tmp_path, "--format", "json"))
    newly_wrong = [r for r in changed if (r["on"], r["change"]) == ("own:test", "newly wrong")]
    assert f"own:test: {len(newly_wrong)} newly wrong" in said(report, "changes")
    ensembles = json.loads(follow(named(report, "agreement"), tmp_path, "--format", "json"))
    assert len(ensembles) == len(study.ensemble(model="good")) > 0


def test_the_awkward_study_has_warnings_to_lose(awkward):
    text = " ".join(awkward.scores().attrs["warnings"])
    assert all(words in text for words in ("exploding", "collapsed", "For each of", "linear@"))


def test_no_finding_is_about_a_failed_model_or_the_majority_baseline(reported):
    study, report = reported
    texts = [text for found in wording(report).values() for each in found for text in each]
    about_failed = [text for text in texts if re.search(rf"\b({'|'.join(FAILED)})\b", text)]
    assert bool(about_failed) == study.scores()["model"].isin(FAILED).any()
    assert [text for text in about_failed if not SAYS_THAT_IT_FAILED.search(text)] == []
    assert [text for text in texts if re.search(rf"{TRIVIAL[0]}(?! confusion)", text)] == []


def test_findings_do_not_depend_on_the_order_or_the_names_of_the_models(reported, tmp_path):
    study, report = reported
    copy = shutil.copytree(study.path, tmp_path / "copy")
    with Folder(copy).editing() as catalog:
        models = list(dict.fromkeys(run.condition.model for run in catalog.runs))
        catalog.runs.sort(key=lambda run: -models.index(run.condition.model))
    # The new names are in the opposite alphabetical order.
    names = {model: f"model{9 - place}x" for place, model in enumerate(sorted(models))}
    stored = {shown: model for model, shown in names.items()}
    changed = wording(built(copy, names=names))
    for findings in changed.values():
        for texts in findings:
            texts[:] = [re.sub(r"model\dx", lambda m: stored[m[0]], text) for text in texts]
    assert changed == wording(report)


def test_only_the_warnings_that_the_first_screen_lacks_are_unfolded(awkward_report, monkeypatch):
    known = awkward_report.sections[0].unmerged_warnings[0]
    table = ReportTable("new", "", Table(caveats=[known, warning("Only here.")]), [], paged=False)
    report = replace(awkward_report, sections=[Section("new", "New", [table])])
    text = section_texts(report, monkeypatch)["new"]
    unfolded, folded = re.findall(r"(?s)<details(.*?)</details>", text)
    assert " open>" in unfolded and "Only here." in unfolded and known.text not in unfolded
    assert " open>" not in folded and known.text in folded
