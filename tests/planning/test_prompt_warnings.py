"""What `run` says of a prompted model before the first request."""

import pandas as pd
import pytest
from support.endpoints import endpoint, served, with_choice
from support.small_studies import run

import seedwise

NOWHERE, OLLAMA = "http://127.0.0.1:9/v1", "http://127.0.0.1:11434/v1"  # no request is sent
LONG = "a very long class name that has more words than a reply of sixteen tokens can hold"
ANSWERS = {"good": "Fine", "bad": "Poor"}


def spec_of(classes=("good", "bad"), text="Some text", table=None, metric="accuracy", **model):
    rows = pd.DataFrame({"text": [f"{text} {name}" for name in classes], "label": classes})
    models = {"lm": served(NOWHERE, **{"prompts": None} | model)}
    data = {"own": {"test": rows} | (table or {})}
    return {"models": models, "data": data, "evaluate": ["own"], "metric": metric}


@pytest.mark.parametrize(
    ("keys", "said", "cure"),
    [
        ({"served_model": "gpt-5-mini"}, "max_tokens = 16", {"max_tokens": 2000}),
        (
            {"served_model": "qwen3:8b"},
            "seems to reason",
            {"request": {"reasoning_effort": "none"}},
        ),
        ({"request": {"reasoning_effort": "low"}}, "max_tokens = 16", {"max_tokens": 2000}),
        ({"classes": [LONG, "b"]}, "max_tokens = 40", {"max_tokens": 40}),
        ({"metric": "brier", "request": {"logprobs": False}}, "`logprobs`", {"request": {}}),
        (
            {"metric": "log_loss", "classes": list("abcdefghijklmnopqrstuvwxyz")},
            "26 classes",
            {"metric": "accuracy"},
        ),
        ({"endpoint": OLLAMA, "text": "word " * 4000}, "OLLAMA_CONTEXT_LENGTH", {"text": "word"}),
        (
            {"classes": ["LABEL_0", "LABEL_1"], "table": {"labels": ["LABEL_0", "LABEL_1"]}},
            "`descriptions`",
            {"table": {"labels": ["LABEL_0", "LABEL_1"], "descriptions": {"LABEL_0": "calm"}}},
        ),
        (
            {"prompts": [{"text": "{text}"}]},
            "{classes}",
            {"prompts": [{"text": "{text}{classes}"}]},
        ),
        (
            {"prompts": [{"text": "{text} {classes}", "answers": ANSWERS}]},
            "is not filled in",
            {"prompts": [{"text": "{text} Fine or poor?", "answers": ANSWERS}]},
        ),
    ],
)
def test_what_the_settings_already_show_is_said_with_a_cure_that_works(keys, said, cure, caplog):
    seedwise.dry_run(spec_of(**keys), "nowhere")
    assert said in caplog.text
    caplog.clear()
    seedwise.dry_run(spec_of(**keys | cure), "nowhere")
    assert not caplog.text


@pytest.mark.parametrize(
    "name", ["gpt-4o-mini", "Qwen3-4B-Instruct-2507", "llama3.1:8b", "olmo-1b"]
)
def test_a_model_that_does_not_reason_gets_no_warning(name, caplog):
    seedwise.dry_run(spec_of(served_model=name), "nowhere")
    assert not caplog.text


def test_the_warning_comes_before_the_first_request(tmp_path, caplog):
    logged = []
    with endpoint(lambda _: logged.append(caplog.text) or with_choice("good")) as server:
        run(spec_of(endpoint=server.url, served_model="deepseek-reasoner"), tmp_path)
    assert "max_tokens" in logged[0]
