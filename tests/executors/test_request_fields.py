"""The key `request`: what is sent, what is refused, and what is shared."""

import datetime

import pytest
from support.endpoints import client_of, endpoint, error, served
from support.language_models import PROMPTS
from support.report import built
from support.sharing import found_in
from support.small_studies import frames, run, study, write_study

import seedwise
from seedwise.errors import SpecError
from seedwise.store.folder import Folder

THINKING_OFF = {"chat_template_kwargs": {"enable_thinking": False}}


def spec_for(server, **model):
    model = served(server.url, prompts=PROMPTS[:1], **model)
    return study({"lm": model}, train=[], data={"challenge": {"test": frames()["test"].head(3)}})


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, {"temperature": 0, "logprobs": True, "top_logprobs": 20}),
        ({"temperature": 1, "logprobs": False}, {"temperature": 1, "logprobs": False}),
        ({"top_logprobs": 3}, {"temperature": 0, "logprobs": True, "top_logprobs": 3}),
        (
            {"logprobs": 1, "stop": ("\n",), "logit_bias": {7: -100}},
            {"temperature": 0, "logprobs": 1, "stop": ["\n"], "logit_bias": {"7": -100}},
        ),
    ],
)
def test_fields_are_added_to_the_defaults_or_replace_them(fields, expected):
    with endpoint() as server, client_of(server, request=fields) as ask:
        ask()
    body = server.asked[0].body
    assert body == {"model": "fake", "messages": body["messages"], "max_tokens": 16} | expected


def test_nested_tables_and_overrides_are_sent_and_give_new_runs(tmp_path):
    with endpoint() as server:
        file = write_study(tmp_path, spec_for(server))
        lines = [line for line in file.read_text().splitlines() if not line.startswith("models")]
        lines += ["[models.lm]", 'architecture = "prompted"', 'served_model = "fake"']
        lines += [f'endpoint = "{server.url}"', "[[models.lm.prompts]]"]
        lines += ['text = "{premise} {hypothesis}"']
        lines += ['answers = { entailment = "Follows", neutral = "Open", contradiction = "Fails" }']
        lines += ["[models.lm.request.chat_template_kwargs]", "enable_thinking = false"]
        file.write_text("\n".join(lines))
        for settings in ({}, {}, {"request": {"reasoning_effort": "low"}}, {"request": None}):
            assert not run(file, tmp_path / "out", settings=settings).problems
    usual = {"model", "messages", "max_tokens", "temperature", "logprobs", "top_logprobs"}
    further = [{k: v for k, v in r.body.items() if k not in usual} for r in server.asked]
    assert further == [THINKING_OFF] * 3 + [{"reasoning_effort": "low"}] * 3 + [{}] * 3


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"messages": []}, "`prompts`"),
        ({"model": "x"}, "`served_model`"),
        ({"models": ["x", "y"]}, "`served_model`"),
        ({"stream": True}, "whole replies"),
        ({"n": 2}, "one reply"),
        ({"max_tokens": 9}, "outside `request`"),
        ({"max_completion_tokens": 9}, "`max_tokens`"),
        ({"truncate_prompt_tokens": 9}, "on truncated prompts"),
        ({"logprobs": False, "top_logprobs": 5}, "needs `logprobs`"),
        ({"temperature": "0"}, "a number"),
        ({"seed": float("nan")}, "finite numbers"),
        ({"day": datetime.date(2025, 1, 1)}, "quotation marks"),
        ("sk-secret", "give a table"),
        ({"api_key": "sk-secret"}, "`api_key_env`"),
        ({"gateway": [{"Authorization": "sk-secret"}]}, "`api_key_env`"),
        ({"extra_headers": {"X": "sk-secret"}}, "JSON body"),
        ({"user": "Bearer sk-secret-in-the-variable"}, "Remove the key"),
    ],
)
def test_what_would_break_the_study_is_refused_before_anything_is_written(
    fields, said, tmp_path, monkeypatch
):
    monkeypatch.setenv("MY_KEY", "sk-secret-in-the-variable")
    with endpoint() as server, pytest.raises(SpecError, match="request") as raised:
        run(spec_for(server, request=fields, api_key_env="MY_KEY"), tmp_path)
    assert said in str(raised.value) and "sk-secret" not in str(raised.value)
    assert server.asked == [] and list(tmp_path.iterdir()) == []


def test_a_refused_field_stops_its_model_and_not_another_on_the_same_endpoint(tmp_path):
    def strict(request):
        return "verbosity" in request.body and error(400, "Unknown parameter: 'verbosity'.")

    with endpoint(strict) as server:
        spec = spec_for(server, request={"verbosity": "low"})
        spec["models"]["plain"] = spec_for(server)["models"]["lm"]
        (problem,) = run(spec, tmp_path).problems
    assert problem.startswith("lm") and "names `verbosity`" in problem


@pytest.mark.long
def test_reports_and_packs_keep_options_and_withhold_other_text(tmp_path):
    options = THINKING_OFF | {"reasoning_effort": "minimal", "seed": 7}
    private = {"user": "zqjane", "metadata": {"zqward": 73500001234}, "stop": ["zqpatient"]}
    private |= {"chat_template": "/home/zqhome/template", "thinking": {"type": "zq free text"}}
    marks = ["zqjane", "zqward", "73500001234", "zqpatient", "zqhome", "zq free"]
    with endpoint() as server:
        results = run(spec_for(server, request=options | private), tmp_path / "study")
    seedwise.folder_pack(results.path, pack := tmp_path / "shared" / "pack")
    page = results.report(tmp_path / "shared" / "page.html", export=tmp_path / "shared" / "paper")
    assert found_in(results.path, marks) == marks and found_in(pack.parent, marks) == []
    assert found_in(page, ["minimal", "enable_thinking"]) == ["minimal", "enable_thinking"]
    record = Folder(pack).run(Folder(pack).catalog().runs[0].id).record()
    assert options.items() <= record.settings["request"].items()
    merged = seedwise.folder_merge(results.path, pack)
    assert merged["added"].sum() == 0 and not merged.attrs["warnings"]


def test_one_field_can_be_set_or_removed_and_the_others_stay(tmp_path):
    settings = {"request.seed": None, "request.chat_template_kwargs.style": "short"}
    with endpoint() as server:
        run(spec_for(server, request=THINKING_OFF | {"seed": 1}), tmp_path, settings=settings)
    body = server.asked[0].body
    assert body["chat_template_kwargs"] == {"enable_thinking": False, "style": "short"}
    assert "seed" not in body


def test_a_report_of_many_models_lists_their_fields(tmp_path):
    with endpoint() as server:
        spec = spec_for(server)
        model = spec["models"].pop("lm")
        spec["models"] = {f"m{n}": model | {"request": {"seed": n}} for n in range(9)}
        run(spec, tmp_path)
    (recipes,) = [table for table in built(tmp_path).tables if table.name == "recipes"]
    assert list(recipes.table.frame["request"]) == [f'{{"seed": {n}}}' for n in range(9)]
