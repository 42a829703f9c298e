"""What the tables and the report say of a prompted model's missing answers."""

import html
import re
import shutil

import pandas as pd
import pytest
from support.endpoints import endpoint, served, with_choice
from support.small_studies import run

import seedwise
from seedwise.store.folder import Folder
from seedwise.store.prompt_records import AnswerMass

ROWS = pd.DataFrame({"text": [f"Row {n}" for n in range(100)], "label": ["up", "down"] * 50})
PROMPTS = [{"text": f"{{text}}{mark} {{classes}}"} for mark in ".!"]


def reply(request):
    """The model "silent" errs on 10 rows and gives no answer on 20. The others only err."""
    row, model = int(re.search(r"\d+", request.question)[0]), request.body["model"]
    if model == "silent" and row >= 80:
        return with_choice(f"Let me think about row {row}", "length" if row >= 85 else "stop")
    is_wrong = row < {"silent": 10, "other": 5, "weak": 20}[model]
    return with_choice(ROWS["label"][row + is_wrong])


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with endpoint(reply) as server:
        models = {
            name: served(server.url, served_model=name, prompts=PROMPTS, concurrency=8)
            for name in ("silent", "other", "weak")
        }
        spec = {"models": models, "evaluate": ["own"], "data": {"own": {"test": ROWS}}}
        return run(spec, tmp_path_factory.mktemp("unanswered"))


@pytest.mark.parametrize(
    ("a", "b", "said"),
    [
        ("other", "silent", r"up to 0\.2000 of the gap of 0\.2500 .* would be \+0\.0500"),
        ("silent", "other", r"up to 0\.2000 of the gap of 0\.2500 .* would be -0\.0500"),
        ("weak", "silent", r"all of the gap of 0\.1000 .* would be -0\.1000"),
    ],
)
def test_compare_says_how_much_of_a_gap_unanswered_rows_could_explain(a, b, said, results, caplog):
    note = results.compare(a, b)["note"][0]
    assert re.search(f"silent left unanswered could explain {said}", note)
    assert re.search(said, caplog.text)


def test_with_no_unanswered_row_nothing_is_said(results):
    assert "unanswered" not in results.compare("other", "weak")["note"][0]


def test_the_run_shows_three_unanswered_replies_once_with_the_cure(results):
    log = Folder(results.path).log().read_text(encoding="utf-8")
    assert log.count("20 of 100 rows got no answer") == 1
    assert (
        log.count("Let me think about row") == 3 and "15 such replies reached `max_tokens`" in log
    )


def test_the_scores_count_unanswered_and_cut_replies(results):
    note = results.scores(model="silent")["note"][0]
    assert "40 of 200 replies" in note and re.search("30 of 200 replies [^.]* `max_tokens`", note)


@pytest.mark.usefixtures("without_charts")
def test_the_report_gives_the_gap_and_the_requests(results):
    page = html.unescape(seedwise.open(results.path).report().read_text(encoding="utf-8"))
    assert "left unanswered could explain" in page
    assert "temperature = 0 and max_tokens = 16" in page


def with_edited_facts(results, folder, edit):
    """A copy in which `edit(facts, prompt)` has changed what is stored of the model "other"."""
    copy = Folder(shutil.copytree(results.path, folder / "copy"))
    for entry in (entry for entry in copy.catalog().runs if entry.condition.model == "other"):
        run = copy.run(entry.id)
        (fingerprint,) = run.evaluated()
        stored = run.predictions(fingerprint, probabilities=True)
        edit(stored.facts, entry.prompt)
        run.write_predictions(fingerprint, stored)
    return seedwise.open(copy.path)


def test_a_prompt_whose_answers_had_little_probability_on_most_rows_is_named(results, tmp_path):
    def edit(facts, prompt):
        facts.answer_mass = AnswerMass(median=[0.5, 0.004][prompt], low_rows=[50, 51][prompt])

    edited = with_edited_facts(results, tmp_path, edit)
    assert (
        "prompt 1 was not answered in the requested form" in edited.scores(model="other")["note"][0]
    )
    assert list(edited.scores(model="other", by="prompt")["answer_mass"]) == [0.5, 0.004]


def test_stored_replies_of_two_served_models_are_warned_of(results, tmp_path, caplog):
    def edit(facts, prompt):
        facts.asked.served_as = [f"model-{prompt}"]

    with_edited_facts(results, tmp_path, edit).scores(model="other")
    assert re.search("more than one model: model-0 .* and model-1", caplog.text)


@pytest.mark.parametrize("ignored", ".!")
def test_a_prompt_that_never_gets_an_answer_stays_in_the_mean(ignored, tmp_path, monkeypatch):
    def answer(request):
        row, mark = re.search(r"(\d+)(.)", request.question).groups()
        return with_choice("I pass." if mark == ignored else ROWS["label"][int(row)])

    monkeypatch.setattr("seedwise.backends.prompted.served_runner._MAX_UNANSWERED", 5)
    with endpoint(answer) as server:
        spec = {"evaluate": ["own"], "data": {"own": {"test": ROWS.head(20)}}}
        done = run(spec | {"models": {"lm": served(server.url, prompts=PROMPTS)}}, tmp_path)
    assert (done.problems, done.scores()["mean"][0], len(server.asked)) == ([], 0.5, 40)
