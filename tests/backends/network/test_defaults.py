"""The rate and the length of training that a transformer gets when its keys are unset."""

import json
import shutil

import pytest
from support.folders import keeping
from support.models import SMALL_BERT, generated
from support.planning import resolver_for
from support.small_studies import DAM, run, study

import seedwise
from seedwise.models.hub import download
from seedwise.planning.plan import Planner
from seedwise.spec.recipe import complete, recipe_of
from seedwise.spec.transformer_defaults import with_chosen_values
from seedwise.store.folder import Folder


def chosen(width, rows, classes=3, **given):
    return with_chosen_values(complete({"pretrained": "any", **given}), width, rows, classes)


@pytest.mark.parametrize(
    ("width", "rows", "classes", "given", "rate", "epochs"),
    [
        (128, 10_003, 77, {}, 5e-4, 10),  # 3,000 steps, at 313 an epoch
        (128, 4_500, 3, {}, 5e-4, 8),  # 1,000 steps, at 141 an epoch
        (128, 900, 12, {}, 5e-4, 20),  # 1,000 steps would take 35
        (128, 300, 3, {}, 5e-4, 20),
        (128, 385, 77, {}, 5e-4, 89),  # 15 steps a class, at 13 an epoch
        (128, 100, 3, {}, 5e-4, 50),
        (128, 20, 3, {}, 5e-4, 100),
        (128, 400_000, 3, {}, 5e-4, 3),
        (32, 10_003, 150, {}, 5e-4, 10),
        (256, 10_003, 77, {}, 1.8e-4, 5),
        (384, 900, 12, {}, 8e-5, 20),
        (768, 385, 77, {}, 2e-5, 39),
        (768, 5_312, 3, {}, 2e-5, 4),
        (1024, 2_490, 2, {}, 2e-5, 7),
        (768, 10_003, 3, {"batch_size": 64, "gradient_accumulation": 4}, 2e-5, 13),
        (128, 10_003, 77, {"batch_size": 4}, 5e-4, 10),
        (768, 10_003, 3, {"lora_rank": 8}, 2e-4, 3),
        (128, 10_003, 77, {"learning_rate": 2e-5}, 2e-5, 10),
        (128, 10_003, 77, {"epochs": 3}, 5e-4, 3),
    ],
)
def test_the_rule(width, rows, classes, given, rate, epochs):
    recipe = chosen(width, rows, classes, **given)
    assert (recipe.learning_rate, recipe.epochs) == (rate, epochs)
    assert not recipe.unset_keys


@pytest.mark.parametrize("width", [768, 1024, 4096])
def test_a_base_size_model_on_a_large_set_has_the_settings_that_ids_leave_out(width):
    assert (
        chosen(width, 5_313, classes=500).settings() == complete({"pretrained": "any"}).settings()
    )


def test_steps_take_the_place_of_chosen_epochs():
    recipe = chosen(128, 60, steps=7)
    assert recipe.step_count(60) == 7 and recipe.validate_every is None


def test_many_short_epochs_are_validated_at_most_twenty_times():
    for rows in (1, 60, 300, 900, 1_800):
        recipe = chosen(128, rows, classes=77, batch_size=16)
        assert 10 <= recipe.step_count(rows) / recipe.validate_every <= 20
    assert chosen(128, 4_500).validate_every is None
    assert chosen(128, 60, validate_every=3).validate_every == 3
    assert chosen(128, 60, epochs=100).validate_every is None


def test_a_record_and_the_word_models_leave_nothing_to_choose():
    assert not recipe_of(complete({"pretrained": "any"}).settings()).unset_keys
    assert not complete({"architecture": "esim"}).unset_keys


def with_width(checkpoint, folder, **config):
    """Copy the checkpoint with another configuration, which is enough for a dry run."""
    file = shutil.copytree(checkpoint, folder) / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | config))
    return str(folder)


def chosen_lines(runs):
    return [note for note in runs.attrs["notes"] if note.startswith("Defaults")]


def test_albert_counts_by_its_layers_and_not_by_its_embeddings(tiny_bert, tmp_path):
    start = with_width(tiny_bert, tmp_path / "start", hidden_size=768, embedding_size=128)
    runs = seedwise.dry_run(study({"m": {"pretrained": start}}), tmp_path)
    assert chosen_lines(runs) == ["Defaults chosen for m: learning_rate = 2e-05; epochs = 29."]
    assert set(runs["steps"]) == {29 * 7}


def test_the_printed_values_give_the_same_ids_when_spelled_out(tiny_bert, tmp_path):
    def dry_run(**keys):
        return seedwise.dry_run(
            study({"m": {"pretrained": tiny_bert, "patience": 2} | keys}), tmp_path
        )

    unset = dry_run()
    (line,) = chosen_lines(unset)
    pairs = (part.split(" = ") for part in line.split(": ")[1].rstrip(".").split("; "))
    spelled = dry_run(**{key: json.loads(value) for key, value in pairs})
    assert not chosen_lines(spelled)
    assert spelled[["run", "recipe"]].equals(unset[["run", "recipe"]])
    former = dry_run(learning_rate=2e-5, epochs=3)
    assert set(former["run"]).isdisjoint(unset["run"]) and former["recipe"][0] != unset["recipe"][0]


def test_an_empty_value_of_set_unsets_a_key(tiny_bert, tmp_path):
    spec = study({"m": {"pretrained": tiny_bert, "learning_rate": 0.1, "steps": 5}})
    runs = seedwise.dry_run(spec, tmp_path, settings={"learning_rate": None, "epochs": None})
    assert chosen_lines(runs) == ["Defaults chosen for m: learning_rate = 0.0005; epochs = 29."]


def test_sizes_trials_and_bias_models_each_take_one_line(tiny_bert, tmp_path):
    start = {"pretrained": with_width(tiny_bert, tmp_path / "start", hidden_size=768)}
    rows = generated()["train"].sample(900, replace=True, random_state=0)
    space = {"learning_rate": [1e-4], "batch_size": [32, 128]}
    models = {
        "sized": start | {"train_rows": [100, 400, 500, 700, 900]},
        "searched": start | {"search": {"space": space}},
        "debiased": DAM | {"bias": "shallow"},
        "shallow": start | {"train": [], "epochs": 1},
    }
    data = {"pairs": {"train": rows, "validation": rows.head(9), "test": rows.tail(9)}}
    assert sorted(chosen_lines(seedwise.dry_run(study(models, data=data), tmp_path))) == [
        "Defaults chosen for debiased's bias model: learning_rate = 2e-05.",
        "Defaults chosen for searched: epochs = 18 to 25, depending on the trial.",
        "Defaults chosen for sized: learning_rate = 2e-05; epochs = 50 (100 rows), "
        "20 (400 to 700 rows) and 18 (900 rows).",
    ]


def test_many_classes_get_more_steps(tiny_bert, tmp_path):
    rows = generated()["train"].head(320).assign(label=[f"c{i % 40}" for i in range(320)])
    spec = study(
        {"m": {"pretrained": tiny_bert}}, evaluate=[], data={"pairs": {"train": rows, "test": rows}}
    )
    assert set(seedwise.dry_run(spec, tmp_path)["steps"]) == {15 * 40}


def test_all_seeds_and_folds_get_the_same_values(tiny_bert, tmp_path):
    start = with_width(tiny_bert, tmp_path / "start", hidden_size=768)
    data = {"pairs": {"file": generated()["train"].head(200), "folds": 3}}
    plan = Planner(resolver_for(study({"m": {"pretrained": start}}, data=data))).plan()
    assert len({len(planned.condition.rows.rows) for planned in plan.runs}) > 1
    assert {planned.condition.recipe.epochs for planned in plan.runs} == {29}


def test_steps_that_depend_on_a_download_are_null(tiny_bert, tmp_path, monkeypatch):
    def steps(pretrained):
        spec = {"seeds": 1, "train": ["sick", "mnli"], "models": {"m": {"pretrained": pretrained}}}
        runs = seedwise.dry_run(spec, tmp_path)
        assert chosen_lines(runs) == ["Defaults for m will be chosen after the downloads."]
        return runs["steps"].fillna(-1).tolist()

    assert steps(tiny_bert) == [8 * 139, 36_816]
    monkeypatch.setattr(download, "cached_folder", lambda name, revision: None)
    assert steps(SMALL_BERT) == [-1, 36_816]


@pytest.fixture(scope="module")
def sized(tiny_bert, tmp_path_factory):
    """Return a function that trains some sizes, which get different epochs, into one folder."""
    home = tmp_path_factory.mktemp("sized")

    def train(name, sizes, **keys):
        model = {"pretrained": tiny_bert, "train_rows": sizes} | keys
        with pytest.MonkeyPatch.context() as patch:  # so that 6 steps are enough
            patch.setattr("seedwise.spec.transformer_defaults._BASE_STEPS", 1)
            return run(study({"m": model}, seeds=1, evaluate=[]), home / name)

    return train


def copy_of(results, name):
    return shutil.copytree(results.path, results.path.with_name(name))


@pytest.mark.usefixtures("without_charts")
@pytest.mark.long
def test_each_size_is_recorded_and_described_with_its_own_length(sized, tmp_path):
    results = sized("both", [20, 40])
    folder = Folder(results.path)
    records = [folder.run(stored.id).record() for stored in folder.catalog_or_empty().runs]
    assert [(r.settings["learning_rate"], r.settings["epochs"], r.steps) for r in records] == [
        (5e-4, 6, 6),
        (5e-4, 3, 6),
    ]
    report = results.report().read_text(encoding="utf-8")
    assert "for 6 epochs on 20 rows and 3 epochs on 40 rows" in report
    results.export(tmp_path / "export", model="m@20")
    card = " ".join((tmp_path / "export/README.md").read_text(encoding="utf-8").split())
    assert "| epochs | 6.0 |" in card and "| 0.0005 |" in card


@pytest.mark.long
def test_each_size_has_one_current_recipe_also_after_the_file_drops_it(sized):
    def steps_by_size(sizes, **keys):
        status = sized("dropped", sizes, **keys).status()
        return sorted(zip(status["train_rows"], status["steps"], strict=True))

    copy_of(sized("both", [20, 40]), "dropped")
    assert steps_by_size([40]) == [(20, 6), (40, 6)]
    assert steps_by_size([40], epochs=3) == [(40, 6)]
    # From here on, an earlier recipe of 20 rows has the same hash as the current one of 40.
    assert steps_by_size([20, 40], epochs=3) == [(20, 3), (40, 6)]
    assert steps_by_size([20, 40]) == [(20, 6), (40, 6)]
    assert steps_by_size([40]) == [(20, 6), (40, 6)]


@pytest.mark.long
def test_folders_with_different_sizes_of_one_recipe_can_be_merged(sized):
    results = sized("both", [20, 40])
    small, large = (
        keeping(copy_of(results, f"only-{size}"), lambda r, n=size: r.condition.train_rows == n)
        for size in (20, 40)
    )
    seedwise.folder_merge(small, large)
    assert list(seedwise.open(small).scores()["train_rows"]) == [20, 40]
