import re

import pytest

from seedwise.errors import SpecError
from seedwise.spec.load import presets, read_study
from seedwise.spec.overrides import Overrides, overridden
from seedwise.spec.search import SearchSpec

TOP = 'train = ["sick"]\n'
MODEL = '[models.m]\npretrained = "x"\n'
WHOLE = TOP + MODEL


def read(tmp_path, content):
    path = tmp_path / "study.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_study(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            WHOLE + "learnig_rate = 1",
            'models.m.learnig_rate: unknown key. Did you mean "learning_rate"',
        ),
        (WHOLE + "lr = 1", 'Did you mean "learning_rate"'),
        ("seed = 3\n" + WHOLE, 'seed: unknown key. Did you mean "seeds"'),
        ("epochs = 3\n" + WHOLE, "epochs: this key belongs in a [models.NAME] table"),
        (WHOLE + 'evaluate = ["hans"]', "evaluate: this key belongs at the top"),
        (WHOLE + 'epochs = "3"', "models.m.epochs: '3' is not valid; it should be a valid number"),
        (WHOLE + "batch_size = 0", "batch_size: 0 is not valid; it should be greater than 0"),
        (WHOLE + "learning_rate = nan", "learning_rate: nan is not valid"),
        (WHOLE + "loss = 3", "models.m.loss: 3 is not valid"),
        (WHOLE + "hidden_size = 3", '`hidden_size` does not apply to architecture "transformer"'),
        (
            WHOLE + 'architecture = "bert"',
            "'transformer', 'dam', 'esim', 'tfidf', 'embeddings', 'majority'",
        ),
        (WHOLE + 'loss = "a.py:f"\nlabel_smoothing = 0.1', "`loss` cannot be combined with"),
        (TOP + "[models.m]\nepochs = 3", "models.m: the model needs `pretrained"),
        (
            TOP + '[models]\npretrained = "x"',
            "models.pretrained: 'x' is not valid; it should be a valid table",
        ),
        (TOP + '[models."a@b"]\npretrained = "x"', "cannot be empty or contain @"),
        (TOP, "models: this is missing"),
        (MODEL, "nothing to train on"),
        ("seeds = 0\n" + WHOLE, "seeds: give a count"),
        ("seeds = [1, 1]\n" + WHOLE, "a seed is listed twice"),
        ("seeds = [-1]\n" + WHOLE, "seeds are whole numbers"),
        (WHOLE + "[data.mine]\ntset = 'a.csv'", 'data.mine.tset: unknown key. Did you mean "test"'),
        (WHOLE + "[compute]\nthread = 2", 'Did you mean "threads"'),
        (WHOLE + "[models.m.per_set.sik]\nepochs = 1", 'not trained on "sik". Did you mean "sick"'),
        (
            WHOLE + "[models.m.per_set.sick]\nepoch = 1",
            'per_set.sick.epoch: unknown key. Did you mean "epochs"',
        ),
        (WHOLE + 'after = "a"\nper_set.a.after = "sick"', "`after` forms a cycle"),
        (
            WHOLE + "search.space.epoch = [1]",
            'search.space.epoch: unknown key. Did you mean "epochs"',
        ),
        (WHOLE + "search.space.epochs = [1, -1]", "search.space.epochs: -1 is not valid"),
        (WHOLE + "search.space.epochs = { low = 1, high = 3 }", "a grid needs a list"),
        (WHOLE + "search.epochs = [1]", "belongs in a [models.NAME.search.space] table"),
        ("train = sick\n", "not valid TOML: Invalid value (at line 1"),
    ],
)
def test_a_wrong_study_file_names_the_key_and_the_cure(text, message, tmp_path):
    with pytest.raises(SpecError, match=f"study.toml.*{re.escape(message)}"):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_windows_saves_it_reads_the_same(encoding, tmp_path):
    text = 'title = "Zoë"\ntrain = "sick"\n' + MODEL
    spec = read(tmp_path, text.replace("\n", "\r\n").encode(encoding)).spec
    assert (spec.title, spec.train, spec.seeds) == ("Zoë", ["sick"], [0, 1, 2, 3, 4])


def test_an_unknown_study_suggests_a_preset():
    with pytest.raises(SpecError, match='Did you mean "quickstart"'):
        read_study("quikstart")


def test_settings_for_one_set_win_over_the_models(tmp_path):
    text = 'train = ["sick", "rte"]\n' + MODEL + "steps = 9\nper_set.rte = { epochs = 2 }"
    model = read(tmp_path, text).spec.models["m"]
    assert (model.recipe("sick").steps, model.recipe("rte").steps) == (9, None)


def test_flags_cut_a_preset_down():
    cut = Overrides(
        ["dam", "bert-base"], ["rte"], seeds=2, settings={"epochs": 1, "pretrained": "tiny"}
    )
    spec = overridden(read_study("benchmark"), cut).spec
    assert [(m, spec.train_of(m), spec.seeds_of(m)) for m in spec.models] == [
        (name, ["rte"], [0, 1]) for name in ("dam", "bert-base")
    ]
    recipe = spec.models["bert-base"].recipe("rte")
    assert (recipe.pretrained, recipe.epochs, recipe.steps, recipe.after) == (
        "tiny",
        1,
        None,
        "mnli",
    )
    assert spec.models["dam"].recipe("rte").optimizer == "adam"
    with pytest.raises(SpecError, match='Did you mean "esim"'):
        overridden(read_study("benchmark"), Overrides(models=["esmi"]))


def test_random_search_is_stable_spans_its_ranges_and_never_repeats():
    space = {"rate": {"low": 1e-5, "high": 1e-1, "log": True}, "size": {"low": 1, "high": 3}}
    few, many = (SearchSpec(method="random", trials=n, space=space).draws() for n in (3, 400))
    assert many[:3] == few
    assert {values["size"] for values in many} == {1, 2, 3}
    assert 0.4 < sum(values["rate"] < 1e-3 for values in many) / 400 < 0.6
    assert len(SearchSpec(method="random", trials=9, space={"size": [1, 2]}).draws()) == 2


def test_the_presets_have_the_papers_sizes():
    specs = {name: read_study(name).spec for name in presets()}
    cells = {name: len(spec.models) * len(spec.train) for name, spec in specs.items()}
    assert cells == {
        "quickstart": 2,
        "remedies": 9,
        "seed-stability": 2,
        "benchmark": 72,
        "transfer": 56,
        "search": 72,
    }
    grids = {name: len(model.search.draws()) for name, model in specs["search"].models.items()}
    assert (grids["dam"], grids["esim"], grids["bert-base"], grids["bert-large"]) == (
        108,
        108,
        63,
        21,
    )
