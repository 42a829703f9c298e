"""A prompted model's runs, their examples and their ids, and what is refused before any work."""

import re
from collections import Counter

import pandas as pd
import pytest
from support.cli import seedwise as command
from support.endpoints import served
from support.language_models import ANSWERS, PROMPTS
from support.planning import planned_condition
from support.small_studies import frames, run, study, write_study

import seedwise
from seedwise.store.migrate.prompted import earlier_run_id

NOWHERE = "http://127.0.0.1:9/v1"  # nothing here sends a request
TWO_WAY = {"entailment": "Yes", "non-entailment": "No"}


def spec_of(keys=None, **model):
    return study({"lm": served(NOWHERE, **model)}, **keys or {})


def draws(spec, seeds):
    condition = planned_condition(spec, "lm", "pairs")
    examples = {seed: condition.prompting(0, seed).examples for seed in seeds}
    return {seed: [(e.premise, e.hypothesis, e.label) for e in examples[seed]] for seed in seeds}


def test_the_shortest_study_has_eight_prompts_and_needs_no_training_set():
    spec = spec_of(prompts=None, keys={"train": []})
    runs = seedwise.dry_run(spec, "nowhere")
    assert list(runs["prompt"]) == [*range(8)] and runs["run"].nunique() == 8
    assert runs["seed"].isna().all() and runs["train"].isna().all()


def test_each_prompt_meets_each_draw_and_more_of_either_keeps_the_rest():
    def ids(prompts, seeds):
        runs = seedwise.dry_run(spec_of(shots=3, prompts=prompts, keys={"seeds": seeds}), "nowhere")
        return dict(zip(zip(runs["prompt"], runs["seed"], strict=True), runs["run"], strict=True))

    more = ids(PROMPTS, 3)
    assert len(set(more.values())) == 6 and ids(PROMPTS[:1], 2).items() < more.items()
    assert set(ids(PROMPTS[::-1], 3).values()) == set(more.values())


def test_ids_are_pinned_and_hold_only_what_can_change_an_answer():
    def first(**model):
        return seedwise.dry_run(spec_of(**model), "nowhere")["run"][0]

    assert (first(prompts=None), first(shots=2)) == ("666d118a6b486c53", "d04be4ebd35e6ed0")
    condition = planned_condition(spec_of(shots=2), "lm", "pairs")
    record = condition.record(condition.runs(condition.facts, 0, None)[0])
    assert earlier_run_id(record) == "3e519a96bcff17a9"  # the format-2 release's
    assert first() == first(concurrency=9, timeout=5, retries=0, api_key_env="OTHER", chat=True)
    others = [first(served_model="other"), first(chat=False), first(max_tokens=3), first(shots=1)]
    assert len({first(), *others}) == 5


def test_examples_are_balanced_and_differ_by_seed():
    found = draws(spec_of(shots=5), range(20))
    for examples in found.values():
        assert sorted(Counter(label for *_, label in examples).values()) == [1, 2, 2]
    assert len(set(map(tuple, found.values()))) == 20
    assert len({examples[-1][2] for examples in found.values()}) == 3  # no class always comes last


def test_examples_never_come_from_an_evaluated_split():
    parts = frames()
    own = parts["train"].groupby("label").head(2)
    evaluated = pd.concat([parts[name] for name in ("test", "validation")])
    parts["challenge"] = parts["train"].tail(9)
    evaluated = pd.concat([evaluated, parts["challenge"]])
    shouted = evaluated.assign(premise=evaluated["premise"].str.upper())
    data = {"train": pd.concat([evaluated, shouted, own])}
    data |= {name: parts[name] for name in ("test", "validation")}
    spec = spec_of(
        shots=3, keys={"data": {"pairs": data, "challenge": {"test": parts["challenge"]}}}
    )
    drawn = {example for examples in draws(spec, range(30)).values() for example in examples}
    assert drawn == set(own[["premise", "hypothesis", "label"]].itertuples(index=False, name=None))

    with pytest.raises(seedwise.SeedwiseError, match="has only 0 outside the evaluated splits"):
        seedwise.dry_run(spec_of(shots=3, keys={"evaluate": ["pairs:train"]}), "nowhere")


def test_a_trial_on_other_rows_draws_what_the_whole_study_will():
    spec = spec_of({"data": {"challenge": {"test": frames()["train"].head(150)}}}, shots=3)
    trial = seedwise.dry_run(spec, "nowhere", evaluate=["pairs:validation"], evaluate_rows=5)
    assert list(trial["run"]) == list(seedwise.dry_run(spec, "nowhere")["run"])


def one(text="{premise} {hypothesis}", answers=ANSWERS, **more):
    return {"prompts": [{"text": text, "answers": answers, **more}]}


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (one("{premise} {hypotesis}"), "lacks {hypothesis}"),
        (one("{hypothesis}"), "lacks {premise}"),
        (one(answers={"entailment": "a", "contradiction": "b"}), "no answer for neutral"),
        (one(answers={"good": "a", "bad": "b"}), "no answer for entailment"),
        (one(answers=ANSWERS | {"neutral": "follows"}), "a different answer"),
        (one(answers=ANSWERS | {"neutral": " "}), "a different answer"),
        (one(answers=ANSWERS | {"not_entailment": "x"}), "mixes two-way and three-way"),
        ({"prompts": [PROMPTS[0], {"text": "{premise} {hypothesis}"}]}, "to all or to none"),
        (one(system="x"), "A prompt has text and answers"),
        ({"prompts": [PROMPTS[0], PROMPTS[0]]}, "prompt 1 repeats prompt 0"),
        ({"prompts": [PROMPTS[0], *one(answers=TWO_WAY)["prompts"]]}, "Give every prompt an"),
        ({"prompts": []}, "prompts"),
        ({"shots": 900}, "Lower `shots`"),
        ({"pretrained": "a/b"}, "`pretrained` does not apply"),
        ({"served_model": None}, "needs `served_model`"),
        ({"epochs": 3}, "`epochs` does not apply"),
        ({"max_length": 30}, "`max_length` does not apply"),
        ({"search": {"trials": 2, "space": {"shots": [1, 2]}}}, "cannot have a `search`"),
        ({"api_key_env": "UNSET_KEY"}, "is not set"),
        ({"api_key_env": "sk-secret"}, "Never write the key"),
        ({"api_key": "sk-secret"}, "api_key_env"),
        ({"endpoint": "127.0.0.1:9/v1"}, "whole address"),
        ({"endpoint": "http://me:sk-secret@127.0.0.1:9/v1"}, "cannot contain a login"),
        ({"endpoint": "http://127.0.0.1:9/v1?key=sk-secret"}, "cannot contain a login"),
    ],
)
def test_a_bad_model_is_refused_before_any_work(model, said, tmp_path):
    with pytest.raises(seedwise.SeedwiseError, match=re.escape(said)) as raised:
        run(spec_of(**model), tmp_path / "out")
    assert "models.lm" in str(raised.value) and "sk-secret" not in str(raised.value)
    assert not (tmp_path / "out").exists()


def test_answers_are_matched_to_classes_in_any_letter_case():
    rows = frames()["test"].assign(label=["Same", "Other"] * 40)
    keys = {"train": [], "evaluate": ["own"], "data": {"own": {"test": rows}}}
    spec = spec_of(keys, **one(answers={"same": "yes", "other": "no"}))
    assert list(seedwise.dry_run(spec, "nowhere")["requests"]) == [80]


def test_a_dry_run_gives_requests_and_tokens_even_before_a_download(tmp_path):
    file = write_study(tmp_path, spec_of(shots=2, keys={"evaluate": ["challenge", "rte"]}))
    printed = command("run", file, "--dry-run", cwd=tmp_path).stdout
    assert re.search(r"lm sends at most 1,628 requests with about \d{3},000 tokens", printed)


def test_before_a_download_the_tokens_include_the_list_of_classes():
    spec = spec_of(prompts=None, keys={"train": [], "evaluate": ["banking77"]})
    runs = seedwise.dry_run(spec, "nowhere")
    assert runs["run"].isna().all() and (runs["tokens"] / runs["requests"]).between(450, 650).all()
