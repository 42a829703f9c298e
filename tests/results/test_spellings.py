"""Every command takes the same spellings of a model and of a set."""

import inspect
import re
import shutil

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from support.studies import Maker, answers, pair_set
from support.surface import FORMAT_1

import seedwise
from seedwise.api.commands import TABLE_COMMANDS
from seedwise.api.sets import new_pairs, set_for
from seedwise.data.stress import stressed
from seedwise.errors import DataError, SpecError
from seedwise.report.context import Context
from seedwise.store.folder import Folder

pytestmark = pytest.mark.long

GOLD = np.arange(30) % 3
NEW, OLD = "aaaa1111", "bbbb2222"
TEST, DEV, OTHER = (pair_set(on, GOLD) for on in ("sick:test", "sick:validation", "my-set:test"))
EARLIER = pair_set("my-set:test", GOLD[:24])
VERSION = f"my-set:test@{EARLIER.fingerprint[:8]}"
NEEDS = {"threshold": {"coverage": 0.8}}

# Each list has spellings of the same runs. The study has no other runs of `bert` with 50 rows.
MODELS = {
    "size": [
        *["bert@sick@50", "bert@50", "bert@SICK@50", "bert@sick:train@50", NEW, f"bert@{NEW}"],
        *[f"bert@sick@{NEW}", f"bert@50@{NEW}", f"bert@sick@50@{NEW}"],
        *["bert on sick, 50 rows", "bert (50 rows)", "bert (50 rows)@sick"],
    ],
    "training set": ["dam@500", "dam@data/500.csv", "dam on 500"],
    "earlier recipe": [f"dam@sick@{OLD}", f"dam@{OLD}", OLD],
}
SETS = {
    "split": ["sick:test", "sick", "SICK", "Sick:test", f"sick:test@{TEST.fingerprint[:8]}"],
    "file": ["my-set:test", "MY_SET", "data/my-set.csv", "data/my-set.csv:test"],
    "stress test": ["sick+typos:test", "sick+typos", "SICK+typos", "sick:test+typos"],
    "version": [VERSION, VERSION.replace(":test", ""), VERSION.replace("my-set", "my-set.csv")],
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    maker = Maker(tmp_path_factory.mktemp("spellings"))
    maker.set(EARLIER)
    conditions = [
        ("bert", {"train_rows": 50, "recipe": NEW}),
        ("bert", {"train_rows": 100, "recipe": "cccc3333"}),
        ("dam", {}),
        ("dam", {"train": "500"}),
        ("dam", {"recipe": OLD, "current": False}),
        ("rival", {}),
    ]
    for seed, (model, facts) in enumerate(conditions):
        codes = answers(GOLD, 0.8, 2, seed=seed)
        scored = dict.fromkeys([TEST, DEV, OTHER, stressed(TEST, "typos")], codes)
        facts = {"train": "sick", "held_out": TEST.fingerprint} | facts
        maker.runs(model, scored, probabilities=np.eye(3)[codes] * 0.7 + 0.1, **facts)
        maker.runs(model, {EARLIER: codes[:, :24]}, **facts)
    return maker.dynamics("bert", pair_set("sick:train", GOLD)).study


def commands_with(flag):
    methods = {name: getattr(seedwise.Study, name) for name in TABLE_COMMANDS}
    return [
        name for name, method in methods.items() if flag in inspect.signature(method).parameters
    ]


def outcome(study, command, **flags):
    """The table, or a refusal that is not about the name."""
    names = {"compare": ("a", "b"), "changes": ("new", "old")}.get(command, ())
    sides = dict(zip(names, ("dam", "rival@sick"), strict=False))
    if command == "rank" and "model" in flags:  # a ranking needs a second model
        flags["model"] = [flags["model"], "bert@100"]
    try:
        return getattr(study, command)(**sides | NEEDS.get(command, {}) | flags)
    except SpecError as error:
        assert not re.search("This study has no (model|recipe|training|evaluated)", str(error))
        return str(error)


def assert_all_alike(study, command, flag, spellings, **flags):
    first, *others = (outcome(study, command, **{flag: name}, **flags) for name in spellings)
    for other in others:
        if isinstance(first, str):
            assert other == first
        else:
            assert_frame_equal(other, first)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("command", "flag"),
    [(name, flag) for flag in ("model", "a", "baseline") for name in commands_with(flag)],
)
def test_a_table_takes_every_spelling_of_a_model(study, command, flag, kind):
    on = {"on": "sick"} if command in commands_with("on") else {}
    assert_all_alike(study, command, flag, MODELS[kind], **on)


@pytest.mark.parametrize("kind", SETS)
@pytest.mark.parametrize(
    ("command", "flag"),
    [(name, flag) for flag in ("on", "against", "choose_on") for name in commands_with(flag)],
)
def test_a_table_takes_every_spelling_of_a_set(study, command, flag, kind):
    model = {} if command in ("compare", "changes") else {"model": "rival"}
    assert_all_alike(study, command, flag, SETS[kind], **model)


@pytest.mark.parametrize("command", commands_with("train"))
def test_a_table_takes_every_spelling_of_a_training_set(study, command):
    assert_all_alike(study, command, "train", ["500", "500:train", "data/500.csv:train"])


@pytest.mark.parametrize(
    ("flags", "selected"),
    [
        ({"model": "bert@50"}, [("bert", "sick", NEW)]),
        ({"model": OLD}, [("dam", "sick", OLD)]),
        ({"model": f"{NEW},dam@{OLD}"}, [("bert", "sick", NEW), ("dam", "sick", OLD)]),
        ({"model": ["bert@sick@50", "dam"], "train": "500"}, [("bert", "sick"), ("dam", "500")]),
    ],
)
def test_a_name_selects_only_its_runs(study, flags, selected):
    rows = study.scores(on="sick", **flags)[["model", "train", "recipe"]].to_numpy()
    assert [tuple(row[: len(selected[0])]) for row in rows] == selected


def test_a_version_selects_its_rows(study):
    frame = study.scores(model="rival", on=["my-set", VERSION])
    assert dict(zip(frame["on"], frame["examples"], strict=True)) == {
        "my-set:test": 30,
        VERSION: 24,
    }


@pytest.mark.parametrize("kind", MODELS)
def test_the_reports_baseline_takes_every_spelling(study, kind):
    bases = [Context(Folder(study.path), baseline=name).baseline_groups for name in MODELS[kind]]
    assert len({tuple(run.id for group in groups for run in group.runs) for groups in bases}) == 1
    assert len(bases[0]) == 1


@pytest.mark.usefixtures("without_charts")
def test_a_report_can_have_an_earlier_recipe_as_its_baseline(study, tmp_path):
    page = study.report(tmp_path / "report.html", baseline=OLD, examples=False)
    assert f"What beats dam@{OLD}" in page.read_text(encoding="utf-8")


def test_display_names_work_beside_stored_names(study):
    names = {"dam": "DAM, small", "sick": "Sick pairs", "sick:test": "T", "my-set": "Mine"}
    models = ["dam@sick", "DAM, small@sick", "dam@Sick pairs", "DAM, small@Sick pairs"]
    for flag in ("model", "baseline"):
        assert_all_alike(study, "table", flag, models, name=names)
    assert_all_alike(study, "table", "on", ["sick", "T", "Sick pairs"], name=names)
    assert_all_alike(study, "table", "train", ["sick", "Sick pairs"], name=names)
    assert VERSION.replace("my-set:test", "Mine") in study.table(on=VERSION, name=names)


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ({"model": "bret@sick"}, 'no model "bret". Did you mean "bert"'),
        ({"model": "bert@sikc"}, 'no training set "sikc". Did you mean "sick"'),
        ({"model": "bert@500"}, "not trained on 500. The study has bert@sick@50 and"),
        ({"model": "bert@70"}, "not trained on 70 rows. The study has bert@sick@50 and"),
        ({"model": f"bert@{OLD}"}, f'no recipe "{OLD}".* It has {NEW} and'),
        ({"model": ""}, 'no model ""'),
        ({"train": "sick:test"}, "without a split. Give sick"),
        ({"on": "sick:test@00000000"}, "no evaluated set"),
    ],
)
def test_a_wrong_name_is_refused_with_the_right_ones(study, flags, advice):
    with pytest.raises(SpecError, match=advice):
        study.scores(**flags)


@pytest.mark.parametrize("name", ["bert@50", "bert@sick", NEW, "bert (50 rows)"])
def test_housekeeping_asks_for_a_whole_model(study, name):
    with pytest.raises(SpecError, match=r"whole model.*Give bert\."):
        seedwise.folder_rename(study.path, name, "other")
    with pytest.raises(SpecError, match=r"whole model.*Give bert\."):
        seedwise.folder_remove(study.path, name)


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        ("bert", "bert@50 or bert@100"),
        ("dam", "dam@sick or dam@500"),
        (["rival", OLD], f"dam@sick@{OLD} or rival"),
    ],
)
def test_export_asks_for_one_condition(study, tmp_path, model, advice):
    with pytest.raises(SpecError, match=f"--model: {advice}"):
        study.export(tmp_path / "out", model=model)


@pytest.mark.parametrize("name", [*SETS["split"], *SETS["stress test"], "MY_SET"])
def test_evaluate_import_and_predict_find_the_stored_set(study, name):
    folder, on = Folder(study.path), study.scores(on=name)["on"][0]
    (stored,) = (i.fingerprint for i in folder.catalog().sets if i.on == on and i.current)
    assert set_for(name, None, folder).fingerprint == stored
    assert new_pairs(name, None, folder).fingerprint == stored


def test_an_earlier_version_can_be_labelled_but_takes_no_predictions(study):
    assert len(new_pairs(VERSION, None, Folder(study.path)).rows) == 24
    with pytest.raises(SpecError, match=r"earlier version.*Give my-set:test\."):
        set_for(VERSION, None, Folder(study.path))
    with pytest.raises(DataError, match=r"only a study folder.*Give sick:test\."):
        seedwise.data_show("sick:test@00000000")


def test_models_run_under_any_spelling_and_an_export_has_its_recipes_scores(tmp_path):
    study = seedwise.open(shutil.copytree(FORMAT_1 / "results", tmp_path / "study"))
    with Folder(study.path).editing() as catalog:
        for run in (run for run in catalog.runs if run.condition.model == "bert"):
            run.set_current(False)
            recipe = run.condition.recipe
    pair = ("A dog runs.", "An animal moves.")
    first, second = (study.predict(pair, model=name) for name in (recipe, f"bert@pairs@{recipe}"))
    assert_frame_equal(first, second)
    scores = study.evaluate("PAIRS", model=recipe, progress=False)
    assert set(scores["recipe"]) == {recipe}
    card = study.export(tmp_path / "out", model=recipe) / "README.md"
    assert "| pairs:test " in card.read_text(encoding="utf-8")
