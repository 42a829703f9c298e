"""Endpoints that misbehave, on loopback. Each fault ends in the right result or a clear error."""

import json
import logging
import signal
import threading
import time
from collections import Counter
from urllib.parse import quote

import numpy as np
import pytest
from sklearn.metrics import f1_score
from support.clusters import Running, until
from support.endpoints import (
    as_json,
    best_answer,
    completion,
    endpoint,
    error,
    odds_for,
    served,
    with_choice,
)
from support.language_models import ANSWERS, PROMPTS, TEXTS
from support.report import built
from support.servers import SILENCE
from support.small_studies import frames, run, study, write_study

import seedwise
from seedwise.store.folder import Folder

ROWS = frames()["test"].head(12)
QUESTIONS = [TEXTS[0].format(**row) for row in ROWS.to_dict("records")]
ODDS = np.array([odds_for(question) for question in QUESTIONS])
EXPECTED = np.array(list(ANSWERS))[ODDS.argmax(1)]
KEY = "sk-01/23+456789abcdef"


def spec_for(server, rows=ROWS, **model):
    model = served(server.url, **{"prompts": PROMPTS[:1], "retries": 2} | model)
    return study({"lm": model}, train=[], data={"challenge": {"test": rows}})


def assert_right(done):
    found = done.predictions()
    assert not done.problems and list(found["prediction"]) == list(EXPECTED)
    assert found[[f"p_{label}" for label in ANSWERS]].to_numpy() == pytest.approx(ODDS)


def times_asked(server):
    return Counter(request.question for request in server.asked)


def notes(frame):
    return " ".join([*frame.attrs["notes"], *frame["note"].dropna()])


def test_requests_are_as_many_as_was_said_and_their_tokens_are_recorded(tmp_path):
    with endpoint(lambda request: time.sleep(0.03)) as server:
        rows = ROWS.iloc[[*range(12), 0, 0]]  # a pair that repeats is asked once
        spec = spec_for(server, rows, prompts=PROMPTS, concurrency=3)
        assert list(seedwise.dry_run(spec, tmp_path)["requests"]) == [12, 12]
        done = run(spec, tmp_path)
        assert list(seedwise.dry_run(spec, tmp_path)["requests"]) == [0, 0]
        run(spec, tmp_path)
    assert (len(server.asked), server.most_at_once) == (24, 3)
    first = server.asked[0]
    assert first.path == "/v1/chat/completions" and "Authorization" not in first.headers
    assert {key: first.body[key] for key in ("model", "temperature", "logprobs")} == {
        "model": "fake",
        "temperature": 0,
        "logprobs": True,
    }
    assert list(done.predictions().query("prompt == 0")["prediction"]) == [
        *EXPECTED,
        *EXPECTED[[0, 0]],
    ]
    log = (tmp_path / "log.txt").read_text()
    assert log.index("Sending 24 requests with about") < log.index("used 384 tokens.")
    (replies,) = [table for table in built(tmp_path).tables if table.name == "replies"]
    (usage,) = replies.table.records()
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (24 * 30, 24 * 2)


@pytest.mark.parametrize("chat", [True, False])
def test_examples_are_turns_or_else_one_text(chat, tmp_path):
    with endpoint() as server:
        spec = spec_for(server, shots=2, chat=chat) | {"train": ["pairs"], "seeds": 1}
        run(spec | {"evaluate_rows": 2}, tmp_path)
    folder = Folder(tmp_path)
    examples = folder.run(folder.catalog().runs[0].id).record().prompting.examples
    shown = [(TEXTS[0].format(**e.model_dump()), ANSWERS[e.label]) for e in examples]
    turns = [(turn["role"], turn["content"]) for turn in server.asked[0].body["messages"]]
    if chat:
        assert turns[:-1] == [t for q, a in shown for t in (("user", q), ("assistant", a))]
    else:
        assert len(turns) == 1 and turns[0][1].startswith("".join(f"{q} {a}\n\n" for q, a in shown))


def cut_short(request):
    status, body, headers = completion(request.question)
    return status, body[:40], headers | {"Content-Length": len(body)}


PASSING = {
    "429": lambda request: error(429),
    "500": lambda request: (500, b"<html>Oops</html>"),
    "a time-out": lambda request: SILENCE,
    "a dropped connection": cut_short,
    "half a reply": lambda request: (200, completion(request.question)[1][:40]),
    "an error as 200": lambda request: error(200),
    "a failed choice": lambda request: with_choice("Fails", "error"),
}
SAID = dict(
    zip(
        PASSING,
        [
            "HTTP 429",
            "HTTP 500",
            "no reply within 0.4 s",
            "cannot be reached",
            "incomplete replies",
            "no chat completions",
            'finish_reason is "error"',
        ],
        strict=True,
    )
)


@pytest.mark.parametrize("name", PASSING)
def test_a_passing_fault_is_retried(name, tmp_path):
    with endpoint(
        lambda request: PASSING[name](request) if request.number == 5 else None
    ) as server:
        assert_right(run(spec_for(server, timeout=2 if name == "a time-out" else 60), tmp_path))
    assert sorted(times_asked(server).values()) == [1] * 11 + [2]


@pytest.mark.parametrize("name", PASSING)
def test_a_lasting_fault_is_a_clear_error_and_no_reply_is_paid_for_twice(name, tmp_path):
    with endpoint(
        lambda request: PASSING[name](request) if request.number >= 5 else None
    ) as server:
        limit = 0.4 if name == "a time-out" else 60
        spec = spec_for(server, prompts=PROMPTS, retries=0, concurrency=1, timeout=limit)
        first, second = run(spec, tmp_path).problems
        assert SAID[name] in first and server.url in first and "replies so far are kept" in first
        assert "sent for this run, since lm, prompt 0 failed" in second and len(server.asked) == 6
        assert list(seedwise.dry_run(spec, tmp_path)["requests"]) == [7, 12]
        server.fault = lambda request: None
        assert_right(run(spec_for(server), tmp_path))
    assert len(server.asked) == 13


def test_retry_after_is_honoured(tmp_path):
    with endpoint(lambda r: None if r.number else error(429, **{"Retry-After": 2})) as server:
        assert_right(run(spec_for(server, concurrency=1), tmp_path))
    assert server.asked[1].time - server.asked[0].time >= 2


def test_options_that_an_endpoint_turns_down_are_dropped(tmp_path):
    def strict(request):
        if "max_tokens" in request.body:
            return error(400, "Use 'max_completion_tokens' instead.")
        return error(400, "top_logprobs must be <= 5") if request.body["top_logprobs"] > 5 else None

    with endpoint(strict) as server:
        assert_right(run(spec_for(server, concurrency=1), tmp_path))
    assert len(server.asked) == 14


@pytest.mark.parametrize("refuses", [False, True])
def test_without_log_probabilities_the_text_is_read(refuses, tmp_path):
    def bare(request):
        if refuses and "logprobs" in request.body:
            return error(403, "You are not allowed to request logprobs from this model")
        return completion(request.question, logprobs=False)

    with endpoint(bare) as server:
        done = run(spec_for(server), tmp_path)
    found = done.predictions()
    assert list(found["prediction"]) == list(EXPECTED) and "p_neutral" not in found
    assert "12 of 12 replies on challenge:test came without log-probabilities" in notes(
        done.scores()
    )
    with pytest.raises(seedwise.SeedwiseError, match="no log-probabilities"):
        done.scores(metric="brier")


def test_an_unreadable_answer_is_wrong_and_counted_in_every_table(tmp_path):
    rows = ROWS.assign(label=[*EXPECTED[:8], *ROWS["label"][8:]])
    right = np.flatnonzero(rows["label"] == EXPECTED)
    lost = {QUESTIONS[right[0]]: "I cannot say.", QUESTIONS[right[1]]: None}

    def evasive(request):
        if request.question not in lost:
            return None
        if lost[request.question] is None:
            return as_json(400, {"error": {"code": "content_filter"}})
        return completion(request.question, lost[request.question], logprobs=False)

    with endpoint(evasive) as server:
        done = run(spec_for(server, rows, prompts=PROMPTS), tmp_path)
    given = np.where(np.isin(QUESTIONS, list(lost)), "none", EXPECTED)
    own = done.scores(per_seed=True).iloc[0]
    assert own["accuracy"] == pytest.approx((len(right) - 2) / 12)
    assert own["macro_f1"] == pytest.approx(
        f1_score(rows["label"], given, labels=[*ANSWERS], average="macro")
    )
    said = notes(done.scores(metric="macro-f1"))
    assert "2 of 24 replies on challenge:test" in said and "classes" not in said
    found = done.predictions().query("prompt == 0")
    assert list(np.flatnonzero(found["prediction"].isna())) == list(right[:2])
    assert not found["correct"].iloc[right[:2]].any()
    assert done.confusion().query("prediction == '(no answer)'")["count"].sum() == 1
    assert list(done.classes()["label"]) == list(ANSWERS)
    assert done.ensemble()["mean_probability"].isna().all()
    assert any("2 of 24 replies" in caveat.text for caveat in built(tmp_path).caveats)


def test_a_model_that_never_answers_is_refused_before_all_rows_are_paid_for(tmp_path):
    with endpoint(lambda r: completion(r.question, "Let me see", logprobs=False)) as server:
        (problem,) = run(spec_for(server, frames()["train"], concurrency=1), tmp_path).problems
    assert "No reply for challenge:test names an answer" in problem and "'Let me see'" in problem
    assert len(server.asked) <= 100


def test_scores_that_are_all_equal_are_refused(tmp_path):
    with endpoint(lambda request: completion(request.question, odds=[0.3] * 3)) as server:
        (problem,) = run(spec_for(server), tmp_path).problems
    assert "Every answer has the same score in every row" in problem


def test_the_first_token_of_reasoning_is_not_taken_for_the_answer(tmp_path):
    with endpoint(lambda r: completion(r.question, "<think>Hm.</think> Open")) as server:
        assert set(run(spec_for(server), tmp_path).predictions()["prediction"]) == {"neutral"}


def test_content_in_parts_is_read_and_another_shape_is_paid_for_once(tmp_path):
    def reply(content):
        return as_json(200, {"choices": [{"message": {"content": content}}]})

    parts = [{"type": "thinking", "text": "Fails"}, {"type": "text", "text": "Open"}]
    with endpoint(lambda request: reply(7)) as server:
        (problem,) = run(spec := spec_for(server, concurrency=1), tmp_path).problems
        assert "unusual `choices.0.message.content" in problem and len(server.asked) == 1
        server.fault = lambda request: reply(parts)
        assert set(run(spec, tmp_path).predictions()["prediction"]) == {"neutral"}


def test_a_failed_prompt_is_counted_in_its_own_row(tmp_path):
    with endpoint(lambda r: error(400) if "Verdict" in r.question else None) as server:
        found = run(spec_for(server, prompts=PROMPTS), tmp_path).scores(by="prompt")
    assert found[["prompt", "seeds", "failed"]].to_numpy().tolist() == [[0, 1, 0], [1, 0, 1]]


def test_a_sets_own_prompt_column_keeps_its_name(tmp_path):
    with endpoint() as server:
        done = run(spec_for(server, ROWS.assign(prompt=[*"abc"] * 4), prompts=PROMPTS), tmp_path)
    own = done.scores(by="prompt")
    assert list(own["prompt"]) == [*"abc"] and "use --by wording" in notes(own)
    assert list(done.scores(by="wording")["mean"]) == list(done.scores(per_seed=True)["accuracy"])
    assert [len(t.table.frame) for t in built(tmp_path).tables if t.name == "prompts"] == [2]


def test_edits_leave_each_model_whole_and_say_what_they_set_aside(tmp_path, caplog):
    def runs(spec):
        return dict(run(spec, tmp_path).scores()[["model", "seeds"]].to_numpy())

    caplog.set_level(logging.INFO, "seedwise")
    with endpoint() as server:
        both, first = spec_for(server, prompts=PROMPTS), spec_for(server)
        assert runs(both) == {"lm": 2}
        assert runs(both | {"models": {"b": both["models"]["lm"]}}) == {"b": 2}
        assert runs(first) == {"b": 2, "lm": 1} and "no longer use" not in caplog.text
        assert runs(first | {"models": {"b": first["models"]["lm"]}}) == {"b": 1}
    assert "no longer use 1 finished run" in caplog.text and len(server.asked) == 24


def test_a_model_that_is_cut_on_every_row_is_paid_for_by_one_prompt_only(tmp_path):
    def reasoning(request):
        if request.body["max_tokens"] < 2000:
            return with_choice(None, "length", {"reasoning_content": "First"})
        return None

    with endpoint(reasoning) as server:
        first, second = run(spec_for(server, prompts=PROMPTS), tmp_path).problems
        assert (
            "Raise `max_tokens`" in first
            and "sent for this run, since lm, prompt 0 failed" in second
        )
        assert len(server.asked) == 12
        assert_right(run(spec_for(server, max_tokens=2000), tmp_path))


@pytest.mark.parametrize(("failing", "finish_reason"), [(0, "stop"), (1, "length")])
def test_one_prompt_without_answers_scores_0_beside_the_others(failing, finish_reason, tmp_path):
    prompts = [{"text": f"{number} {TEXTS[0]}", "answers": ANSWERS} for number in range(3)]

    def rambling(request):
        return with_choice("Well", finish_reason) if request.question[0] == str(failing) else None

    with endpoint(rambling) as server:
        results = run(spec_for(server, prompts=prompts), tmp_path)
    assert not results.problems and len(server.asked) == 36
    assert list(results.scores(by="prompt")["mean"] == 0) == [n == failing for n in range(3)]


def test_many_unanswered_rows_are_shown_once_for_each_model(tmp_path):
    def evasive(request):
        return with_choice("I cannot say.") if request.number % 3 == 0 else None

    with endpoint(evasive) as server:
        spec = spec_for(server, prompts=PROMPTS)
        spec["models"]["other"] = spec["models"]["lm"] | {"served_model": "other"}
        assert not run(spec, tmp_path).problems
    log = (tmp_path / "log.txt").read_text()
    assert log.count("On challenge:test, 4 of 12 rows") == log.count("'I cannot say.'") == 2


def test_refused_fields_are_learnt_once_for_a_model_and_recorded(tmp_path):
    together = threading.Barrier(4)

    def strict(request):
        if request.number < 4:
            together.wait(30)
        if "max_tokens" in request.body:
            return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
        for field in {"temperature", "logprobs"} & request.body.keys():
            return error(400, f"Unsupported parameter: '{field}'")
        return completion(request.question, logprobs=False)

    with endpoint(strict) as server:
        done = run(spec_for(server, prompts=PROMPTS), tmp_path)
    assert not done.problems and len(server.asked) == 24 + 4 * 4
    assert list(done.predictions().query("prompt == 0")["prediction"]) == list(EXPECTED)
    folder = Folder(tmp_path)
    for entry in folder.catalog().runs:
        asked = folder.run(entry.id).predictions(entry.expected[0]).facts.asked
        assert asked.dropped_fields == ["logprobs", "temperature"]
    assert (tmp_path / "log.txt").read_text().count("refused `temperature`") == 1


def test_only_the_answers_tokens_are_stored(tmp_path):
    def explaining(request):
        body = json.loads(completion(request.question)[1])
        (answer,) = body["choices"][0]["logprobs"]["content"]
        tokens = [{"token": text, "logprob": -1} for text in ("Fails?", "</think>", "Answer: ")]
        message, logprobs = {"reasoning": "Fails?"}, {"content": [*tokens, answer]}
        return with_choice(f"Answer: {answer['token']}", message=message, logprobs=logprobs)

    with endpoint(explaining) as server:
        assert_right(run(spec_for(server), tmp_path))
    (journal,) = tmp_path.glob("runs/*/replies.jsonl")
    assert [len(json.loads(line)["tokens"]) for line in journal.open()] == [1] * 12


def test_a_key_goes_to_its_endpoint_and_nowhere_else(tmp_path, monkeypatch, caplog, capfd):
    def echoing(request):
        sent = request.headers["Authorization"]
        if sent != f"Bearer {KEY}":
            return error(401, f"Incorrect API key provided: {sent}")
        if request.number == 4:
            return 400, f"Bad {sent} {quote(sent)} {sent.replace('/', chr(92) + '/')}".encode()
        return completion(
            request.question, text=f"{best_answer(request.question)}. {sent}", model=sent
        )

    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Other: ambient")
    caplog.set_level(logging.DEBUG)
    with endpoint(echoing) as server:
        spec, problems = spec_for(server, api_key_env="MY_KEY", concurrency=1), []
        for key in (f"{KEY}-wrong", f"{KEY}\n", KEY):
            monkeypatch.setenv("MY_KEY", key)
            problems += (done := seedwise.run(spec, tmp_path, report=key == KEY)).problems
    assert "denies access (HTTP 401). Check the key in MY_KEY" in problems[0]
    assert "rejected the request (HTTP 400" in problems[1] and len(problems) == 2
    assert repr(ROWS["hypothesis"].iloc[3]) in problems[1]
    assert_right(done)
    assert not any("ambient" in str(request.headers) for request in server.asked)
    assert KEY[-9:] not in "".join([*problems, caplog.text, *capfd.readouterr()])
    stored = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(stored) > 5 and not any(KEY[-9:].encode() in path.read_bytes() for path in stored)


def test_a_redirect_is_not_followed(tmp_path):
    with endpoint() as other, endpoint(lambda r: error(307, Location=other.url)) as server:
        (problem,) = run(spec_for(server), tmp_path).problems
    assert "HTTP 307" in problem and other.asked == []


def test_a_folder_never_decides_where_requests_go(tmp_path):
    with endpoint() as server:
        done = run(spec_for(server), tmp_path)
        for verb in (done.evaluate, done.predict):
            with pytest.raises(seedwise.SeedwiseError, match="only a study file can send requests"):
                verb(frames()["validation"])
    assert len(server.asked) == 12


def test_lost_results_and_a_torn_line_cost_only_that_line(tmp_path):
    with endpoint() as server:
        run(spec_for(server), tmp_path)
        (journal,) = tmp_path.glob("runs/*/replies.jsonl")
        journal.write_bytes(journal.read_bytes()[:-30])
        next(tmp_path.glob("runs/*/predictions/*")).write_bytes(b"damaged")
        assert_right(run(spec_for(server), tmp_path))
    assert len(server.asked) == 13 and json.loads(journal.read_text().splitlines()[-1])["text"]


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_pays_for_no_reply_twice(number, tmp_path):
    go = threading.Event()
    with endpoint(lambda request: request.number >= 6 and go.wait(60) and None) as server:
        file = write_study(tmp_path, spec_for(server, concurrency=2))
        arguments = ["run", file, "--out", tmp_path / "out", "--no-report"]
        command = Running(arguments, tmp_path)
        until(lambda: len(server.asked) == 8)
        command.signal(number)
        if number == signal.SIGINT:
            command.says("Waiting for the replies")
        go.set()
        command.finish(130 if number == signal.SIGINT else -9)
        assert list(seedwise.open(tmp_path / "out").status()["state"]) == ["interrupted"]
        Running(arguments, tmp_path).finish()
    assert_right(seedwise.open(tmp_path / "out"))
    assert len(server.asked) == (12 if number == signal.SIGINT else 14)  # two never arrived
