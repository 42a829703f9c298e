"""What a zero-shot model's study file means, and what it refuses, before any scoring."""

import shutil

import pytest
from support import small_studies
from support.models import tiny_checkpoint
from support.planning import planned_condition, resolver_for
from support.zero_shot import (
    CLASSES,
    TEMPLATES,
    study,
    texts,
    tiny_nli,
    with_pooling,
    without_workers,
    zero_shot,
)

import seedwise
from seedwise import SeedwiseError
from seedwise.models.hub import download
from seedwise.planning.plan import Planner
from seedwise.spec.zero_shot_recipe import DEFAULT_TEMPLATES, TEMPLATE_COUNT, ZeroShotRecipe


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    home = tmp_path_factory.mktemp("checkpoints")
    return {
        "nli": tiny_nli(home / "nli"),
        "unnamed": tiny_nli(home / "unnamed", outputs=["LABEL_0", "LABEL_1", "LABEL_2"]),
        "sentiment": tiny_nli(home / "sentiment", outputs=["negative", "neutral", "positive"]),
        "reranker": tiny_nli(home / "reranker", outputs=["LABEL_0"]),
        "both": with_pooling(tiny_nli(home / "both")),
        "bare": tiny_checkpoint(home / "bare"),
        "encoder": with_pooling(tiny_checkpoint(home / "encoder")),
    }


def run_ids(spec):
    return [planned.run.id for planned in Planner(resolver_for(spec)).plan().runs]


@pytest.mark.parametrize(
    ("name", "keys", "method", "max_length"),
    [
        ("nli", {}, "nli", 24),
        ("encoder", {}, "similarity", 16),
        ("both", {"method": "nli"}, "nli", 24),
        ("both", {"method": "similarity"}, "similarity", 16),
        ("bare", {"method": "similarity"}, "similarity", 260),
        ("unnamed", {"outputs": ["neutral", "Entailment", "contradiction"]}, "nli", 24),
    ],
)
def test_the_files_or_a_key_choose_the_method(name, keys, method, max_length, folders):
    recipe = planned_condition(study({"m": zero_shot(folders[name], **keys)}), "m").recipe
    assert (recipe.method, recipe.max_length) == (method, max_length)


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("both", {}, 'both a classifier.*method = "nli".*method = "similarity"'),
        ("bare", {}, 'neither an NLI classifier.*method = "similarity"'),
        ("encoder", {"method": "nli"}, "has no classifier"),
        ("encoder", {"precision": "bf16"}, "Remove `precision`"),
        ("unnamed", {}, r"does not name its outputs.*outputs = \["),
        ("unnamed", {"outputs": ["entailment", "neutral"]}, "`outputs` needs 3 different"),
        ("sentiment", {}, "negative, neutral and positive, and exactly one must be entailment"),
        ("reranker", {}, "only one output"),
        ("nli", {"max_length": 999}, "takes at most 260 tokens"),
        ("nli", {"max_length": 10}, "hypothesis 'the the lawyer.*no room.*max_length = 10"),
        ("nli", {"templates": ["It is {}."]}, "lacks {label}"),
        ("nli", {"templates": 2 * ["{label}"]}, "template 1 repeats template 0"),
        ("nli", {"shots": 2}, "`shots` does not apply"),
        ("nli", {"train_rows": [10]}, "cannot have `train_rows`"),
    ],
)
def test_a_model_that_cannot_work_is_refused(name, keys, message, folders, tmp_path):
    with without_workers(), pytest.raises(SeedwiseError, match=f"models.m.*{message}"):
        small_studies.run(study({"m": zero_shot(folders[name], **keys)}), tmp_path)
    assert not (tmp_path / "study.json").exists()


@pytest.mark.parametrize("classes", [["0", "1"], ["LABEL_0", "LABEL_1"], ["yes", "no"]])
def test_names_that_mean_nothing_need_descriptions(classes, folders):
    def spec(**table):
        data = {"odd": {"test": texts("test", 8, classes), "labels": classes} | table}
        return study({"m": zero_shot(folders["nli"])}, data, train=[], evaluate=["odd"])

    with pytest.raises(SeedwiseError, match=r"have no meaning.*\[data.odd\].*descriptions = \{"):
        run_ids(spec())
    with pytest.raises(SeedwiseError, match='"a doctor" would stand for both'):
        run_ids(spec(descriptions=dict.fromkeys(classes, "a doctor")))
    assert run_ids(spec(descriptions=dict(zip(classes, ["a doctor", "a judge"], strict=True))))


def test_pairs_are_left_out_and_alone_they_are_refused(folders):
    spec = small_studies.study({"m": zero_shot(folders["nli"])})
    with pytest.raises(SeedwiseError, match=r"pairs:test has pairs.*`seedwise evaluate .*--checkp"):
        run_ids(spec)
    mixed = study(spec["models"], spec["data"], train=["pairs", "notes"], evaluate=["challenge"])
    assert [pairs.on for pairs in planned_condition(mixed, "m").evaluate] == ["notes:test"]


def test_an_id_covers_what_decides_the_answers_and_nothing_else(folders, tmp_path):
    def ids(data=(), top=(), name="nli", **keys):
        return run_ids(study({"m": zero_shot(folders.get(name, name), **keys)}, data, **dict(top)))

    usual, notes = ids(), study({})["data"]["notes"]
    other_task = {"other": {"test": texts("test", 8, ["artist", "banker"])}}
    assert len(set(usual)) == 2
    assert usual == ids(max_length=24, method="nli") == ids(top={"seeds": 7})
    assert usual == ids(other_task, {"evaluate": ["other"]})
    assert usual == ids(name=shutil.copytree(folders["nli"], tmp_path / "copy"))
    assert ids(templates=["a {label}", *TEMPLATES])[1:] == usual
    changed = [
        ids(max_length=23),
        ids(name="unnamed", outputs=["neutral", "contradiction", "entailment"]),
        ids(outputs=["entailment", "neutral", "contradiction"]),
        ids({"notes": notes | {"descriptions": {"lawyer": "a judge"}}}),
        ids(name="encoder"),
    ]
    pooling = shutil.copytree(folders["encoder"], tmp_path / "first") / "1_Pooling/config.json"
    pooling.write_text(pooling.read_text().replace("mean_tokens", "cls_token"))
    changed.append(ids(name=tmp_path / "first"))
    assert len({run for runs in (usual, *changed) for run in runs}) == 2 * (1 + len(changed))


def test_a_set_of_the_same_task_keeps_all_its_classes_and_descriptions(folders):
    data = {
        "fewer": {"test": texts("test", 8, CLASSES[:2])},
        "more": {"test": texts("test", 9, [*CLASSES[:2], "new_one"])},
    }
    spec = study({"m": zero_shot(folders["nli"])}, data, evaluate=["fewer", "more"])
    templating = planned_condition(spec, "m").templatings[1]
    fewer, more = (
        templating.sentences(templating.class_list_for(table["test"]["label"].unique().tolist()))
        for table in data.values()
    )
    phrases = ["the lawyer {label} and the {0} judge", "not a student", "the doctor"]
    assert fewer == [phrase + " is not {text} {}" for phrase in phrases]
    assert set(more) == {*fewer, "new one is not {text} {}"}


def test_a_dry_run_counts_the_pairs_with_or_without_the_checkpoint(folders, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "estimate_parameters", lambda *_: 1000)
    monkeypatch.setattr(download, "snapshot", lambda *_: pytest.fail("a download"))
    models = {name: zero_shot(folders[name]) for name in ("nli", "encoder")}
    models["absent"] = {"architecture": "zero-shot", "pretrained": "nobody/no-such-model"}
    frame = seedwise.dry_run(study(models, stress=["typos"]), tmp_path)
    pairs = (24 + 24 + 60) * 3  # the test split, its stress test and the validation split
    by_model = frame.groupby("model")["pairs"].agg(lambda column: column.dropna().tolist())
    assert by_model.to_dict() == {"nli": 2 * [pairs], "encoder": [], "absent": 5 * [pairs]}
    notes = " ".join(frame.attrs["notes"])
    assert f"nli scores {2 * pairs} pairs" in notes and "if it is an NLI checkpoint" in notes


@pytest.mark.parametrize("templates", DEFAULT_TEMPLATES.values())
def test_the_default_templates_are_valid_and_as_many_as_a_dry_run_expects(templates):
    recipe = ZeroShotRecipe(pretrained="any", templates=list(templates))
    assert len(recipe.templates) == TEMPLATE_COUNT
