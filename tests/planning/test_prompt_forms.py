"""Default prompts for any labels, which list the classes."""

import re

import pandas as pd
import pytest
from support.endpoints import endpoint, served, with_choice
from support.small_studies import frames, run

import seedwise
from seedwise.data.banking77 import INTENTS

NOWHERE = "http://127.0.0.1:9/v1"  # nothing here sends a request
CLASSES = ["card_arrival", "card_linking", "top_up", "top_up_failed"]


def texts(classes, copies=1):
    rows = [(f"Message {n} on <{name}>", name) for n in range(copies) for name in classes]
    return pd.DataFrame(rows, columns=["text", "label"])


def spec_of(url, data, model=None, **keys):
    models = {"lm": served(url, **{"prompts": None} | (model or {}))}
    return {"models": models, "data": data, "evaluate": list(data), "seeds": 1} | keys


def knowing(spelling=str):
    """Replies with the class that the question's text gives away."""
    return lambda request: with_choice(spelling(re.search("<(.*)>", request.question)[1]))


def listed(request):
    return re.findall("^- (.*)", request.question, re.MULTILINE)


@pytest.mark.parametrize("spelling", [str, lambda name: f"It is about {name.replace('_', ' ')}."])
def test_77_classes_need_no_table_of_answers(spelling, tmp_path):
    model = {"prompts": [{"text": "{classes}\n{text}"}], "concurrency": 8}
    with endpoint(knowing(spelling)) as server:
        results = run(spec_of(server.url, {"own": {"test": texts(INTENTS)}}, model), tmp_path)
    assert listed(server.asked[0]) == [name.replace("_", " ") for name in INTENTS]
    assert results.scores()["mean"][0] == 1


@pytest.mark.usefixtures("without_charts")
@pytest.mark.parametrize("is_single", [True, False])
def test_eight_default_prompts_list_the_classes_with_their_descriptions(is_single, tmp_path):
    rows = texts(CLASSES)
    rows = rows if is_single else rows.rename(columns={"text": "premise"}).assign(hypothesis="So?")
    data = {"own": {"test": rows, "descriptions": {"Top_Up": "adding\n money {text}"}}}
    with endpoint(
        knowing(lambda name: {"top_up": "Adding money {text}"}.get(name, name))
    ) as server:
        results = run(spec_of(server.url, data), tmp_path)
    assert len({request.question for request in server.asked}) == 8 * len(rows)
    expected = ["card arrival", "card linking", "top up: adding money {text}", "top up failed"]
    assert all(listed(request) == expected for request in server.asked)
    assert all(("So?" in request.question) != is_single for request in server.asked)
    assert results.scores()[["seeds", "mean"]].values.tolist() == [[8, 1]]
    assert "top up: adding money" in results.report().read_text(encoding="utf-8")


def test_a_set_with_few_of_the_training_classes_is_asked_with_all_of_them(tmp_path):
    data = {"own": {"train": texts(CLASSES, 3).tail(8), "test": texts(CLASSES)}}
    data["few"] = {"test": texts(CLASSES[:2], 5).tail(2)}
    with endpoint(knowing()) as server:
        results = run(spec_of(server.url, data, train=["own"]), tmp_path)
    assert {len(listed(request)) for request in server.asked} == {4}
    assert list(results.scores()["mean"]) == [1, 1]


def test_a_set_of_another_task_gets_its_own_classes_and_nothing_is_paid_twice(tmp_path):
    data = {"own": {"test": texts(CLASSES)}}
    with endpoint(knowing()) as server:
        run(spec_of(server.url, data), tmp_path)
        server.asked.clear()
        results = run(
            spec_of(server.url, data | {"mood": {"test": texts(["up", "sad"])}}), tmp_path
        )
    assert [listed(request) for request in server.asked] == [["sad", "up"]] * 16
    assert list(results.scores()["mean"]) == [1, 1]


def test_examples_are_answered_with_class_names(tmp_path):
    data = {"own": {"train": texts(CLASSES, 3).tail(8), "test": texts(CLASSES)}}
    with endpoint(knowing()) as server:
        run(spec_of(server.url, data, {"shots": 4}, train=["own"]), tmp_path)
    shown = [turn["content"] for turn in server.asked[0].body["messages"][1::2]]
    assert sorted(shown) == [name.replace("_", " ") for name in CLASSES]


def test_descriptions_are_in_the_ids_and_also_apply_to_an_nli_set():
    def ids(**keys):
        spec = spec_of(NOWHERE, {"own": {"test": frames()["test"], **keys}})
        return set(seedwise.dry_run(spec, "nowhere")["run"])

    described = [ids(descriptions={"neutral": text}) for text in ("open", "unknown")]
    assert len(ids().union(*described)) == 24


@pytest.mark.parametrize(
    ("keys", "said", "cure"),
    [
        ({"descriptions": {"top_upp": "x"}}, 'Did you mean "top_up"', {"descriptions": {}}),
        (
            {"descriptions": {"top_up": "Card arrival"}},
            "both card_arrival and",
            {"descriptions": {}},
        ),
        ({"test": texts(["a_b", "a b", "c"])}, "`label_map`", {"label_map": {"a b": "d"}}),
        ({"test": texts(["top_up"], 3)}, "`labels`", {"labels": CLASSES}),
    ],
)
def test_classes_that_cannot_be_listed_are_refused_with_a_cure_that_works(keys, said, cure):
    table = {"test": texts(CLASSES)} | keys
    with pytest.raises(seedwise.SeedwiseError, match=re.escape(said)):
        seedwise.dry_run(spec_of(NOWHERE, {"own": table}), "nowhere")
    assert len(seedwise.dry_run(spec_of(NOWHERE, {"own": table | cure}), "nowhere")) == 8
