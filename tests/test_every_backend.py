"""Every kind of model with every feature of a study, and every table command on each result.

The cases come from the registries, so a new kind, feature, key or command is tried as soon as it
exists, or else fails a test here until it has its line.
"""

import inspect
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from support import small_studies
from support.endpoints import endpoint, served
from support.language_models import ANSWERS, PROMPTS, prompted, tiny_language_model
from support.own_models import FIT_WORD_COUNTS
from support.small_studies import DAM, bert, frames, run, study
from support.zero_shot import tiny_nli, zero_shot

import seedwise
from seedwise.analysis.hans import SUBCASES
from seedwise.api.commands import TABLE_COMMANDS
from seedwise.api.study import Study
from seedwise.errors import SpecError
from seedwise.labels import TWO_WAY
from seedwise.spec.recipe import Feature, every_kind, kind_of
from seedwise.spec.study import ModelSpec, StudySpec

pytestmark = pytest.mark.long
KINDS = {kind.__name__: kind for kind in every_kind()}
RIVAL = {"architecture": "majority"}
FEW_STEPS = {"steps": 6}
FOR_SINGLE_TEXTS = {"ZeroShotRecipe"}  # these kinds get each study with its pairs made single texts
COLOURS = {
    "entailment": "red",
    "neutral": "green",
    "contradiction": "blue",
    "non-entailment": "blue",
}


@pytest.fixture(scope="module")
def recipes(tiny_bert, tmp_path_factory):
    """A small recipe for each kind of model, by the name of its class."""
    language_model = tiny_language_model(tmp_path_factory.mktemp("language-model"))
    with endpoint() as server:
        tables = [
            bert(tiny_bert, **FEW_STEPS),
            DAM | FEW_STEPS,
            DAM | FEW_STEPS | {"architecture": "esim"},
            {"architecture": "majority"},
            {"architecture": "python", "fit": FIT_WORD_COUNTS},
            {"architecture": "tfidf"},
            {"architecture": "embeddings", "pretrained": str(tiny_bert)},
            zero_shot(tiny_nli(tmp_path_factory.mktemp("nli")), templates=["a {label}"]),
            prompted(language_model, prompts=PROMPTS[:2], shots=3),
            served(server.url, prompts=PROMPTS[:2], shots=3),
        ]
        yield {kind_of(table).__name__: table for table in tables}


def small_study(models, **keys):
    return study({**models, "rival": RIVAL}, **{"evaluate_rows": 24, "train_rows": 48} | keys)


def with_keys(recipes, **keys):
    return small_study({name: recipe | keys for name, recipe in recipes.items()})


def with_further_sets(recipes):
    """With a stress test, rows like those of HANS, and dynamics for each kind that has the key."""
    subcases = list(SUBCASES)[::3]
    hans = frames()["test"].head(len(subcases))
    hans = hans.assign(subcase=subcases, template=subcases, heuristic="lexical_overlap")
    hans["label"] = [TWO_WAY[name[1] == "n"] for name in subcases]
    keeps = {name: {"dynamics": True} for name in recipes if "dynamics" in KINDS[name].model_fields}
    return small_study(
        {name: recipe | keeps.get(name, {}) for name, recipe in recipes.items()},
        evaluate=["challenge", "like-hans"],
        data={"like-hans": {"test": hans}},
        stress=["negation"],
        track=["challenge"],
    )


def with_search(recipes):
    search = {"space": {"extra_train": [[], ["pairs:train"]]}}  # a key of every trained kind
    return with_keys(recipes, search=search)


def with_folds(recipes):
    """A prompt's examples cannot come from rows that are all scored."""
    models = {n: r | ({"shots": 0} if "shots" in r else {}) for n, r in recipes.items()}
    data = {"pairs": {"file": frames()["train"].head(48), "folds": 2}}
    return small_study(models, data=data, stress=["negation"], evaluate_rows=None)


def as_bias_models(recipes):
    users = {f"against-{name}": DAM | FEW_STEPS | {"bias": name} for name in recipes}
    return small_study(recipes | users, seeds=1)


def with_single_texts(recipes):
    texts = {name: rows.rename(columns={"hypothesis": "text"}) for name, rows in frames().items()}
    texts = {name: rows[["text", "label"]] for name, rows in texts.items() if name != "challenge"}
    names = {label: answer.lower() for label, answer in ANSWERS.items()}  # as the endpoint replies
    splits = {name: rows.assign(label=rows["label"].map(names)) for name, rows in texts.items()}
    prompts = [{"text": f"{{text}} {words}: {{classes}}"} for words in ("Choose", "Pick")]
    models = {n: r | ({"prompts": prompts} if "prompts" in r else {}) for n, r in recipes.items()}
    return small_study(
        models, train=["texts"], evaluate=["texts:validation"], data={"texts": splits}
    )


# By the key that it tries: the feature that a kind may refuse, and the study for some recipes.
STUDIES = {
    "evaluate": (None, with_further_sets),
    "data": (None, with_single_texts),
    "metric": (
        None,
        lambda r: small_study(
            r, metric="f1", positive="entailment", keep_weights="best", sample_seed=1
        ),
    ),
    "train_rows": (Feature.SIZES, lambda r: with_keys(r, train_rows=[16, 32])),
    "folds": (None, with_folds),
    "search": (Feature.SEARCH, with_search),
    "vary": (Feature.VARY, lambda r: small_study(r, vary={"head": 2, "order": 2})),
    "bias": (Feature.BIAS_MODEL, as_bias_models),
}
TRIED_WITH_OTHERS = {
    "stress",
    "track",
    "positive",
    "keep_weights",
    "evaluate_rows",
    "seeds",
    "sample_seed",
    "train",
}
# These do not depend on the kind of model. tests/executors has the clusters.
NOT_FEATURES = {"title", "models", "per_set", "compute", "slurm", "ray"}
# By feature: a command that uses the model of this name in a finished study.
COMMANDS = {
    Feature.NEW_ROWS: lambda s, name: s.evaluate(
        as_single_texts(NEW_ROWS) if name in FOR_SINGLE_TEXTS else NEW_ROWS,
        model=name,
        progress=False,
    ),
    Feature.WINDOWS: lambda s, name: s.evaluate(
        "challenge", model=name, long="windows", progress=False
    ),
    Feature.EXPORT: lambda s, name: [*s.export(s.path.parent / name, model=name).iterdir()],
}
NEW_ROWS = small_studies.generated()["test"].tail(12)
ARGUMENTS = {"threshold": {"coverage": 0.8}}
# The commands that need more than scores: the study that gives them that, and what they say in
# any other study.
NEEDS = {
    "variance": ("vary", r"put a \[vary\] table"),
    "trials": ("search", "`search` table"),
    "hans": ("evaluate", "--on hans"),
    "stress": ("evaluate", "No run has a stress test"),
    "datamap": ("evaluate", "dynamics = true"),
    "curves": (None, "no learning curve"),
    "published": (None, "No published score matches"),
}


def as_single_texts(rows):
    return rows[["hypothesis", "label"]].set_axis(["text", "label"], axis=1).replace(COLOURS)


def for_kinds(spec):
    """Return the study, with single texts if one of its models cannot read pairs."""
    if FOR_SINGLE_TEXTS.isdisjoint(spec["models"]) or "texts" in spec["data"]:
        return spec
    data = {
        name: {
            k: as_single_texts(v) if isinstance(v, pd.DataFrame) else v for k, v in table.items()
        }
        for name, table in spec["data"].items()
        if name != "like-hans"
    }
    positive = {"positive": COLOURS[spec["positive"]]} if "positive" in spec else {}
    return spec | {"data": data, "evaluate": ["challenge"]} | positive


def supporting(recipes, feature):
    return {name: r for name, r in recipes.items() if feature not in KINDS[name].unsupported}


@pytest.fixture(scope="module")
def finished(recipes, tmp_path_factory):
    """Run the study for a key once, with all kinds that support its feature and read such rows."""
    done = {}

    def finished_study(key, name):
        is_single = name in FOR_SINGLE_TEXTS
        if (key, is_single) not in done:
            feature, make = STUDIES[key]
            models = recipes if feature is Feature.VARY else supporting(recipes, feature)
            models = {n: r for n, r in models.items() if (n in FOR_SINGLE_TEXTS) == is_single}
            done[key, is_single] = run(
                for_kinds(make(models)), tmp_path_factory.mktemp(key) / "out"
            )
        return done[key, is_single]

    return finished_study


def kinds_with(key):
    return [name for name, kind in KINDS.items() if STUDIES[key][0] not in kind.unsupported]


def test_every_kind_feature_and_key_has_a_case(recipes):
    assert recipes.keys() == KINDS.keys() and Study.scores.__name__ in TABLE_COMMANDS
    tried = {feature for feature, _ in STUDIES.values()} | COMMANDS.keys() | {Feature.SETTLE}
    assert tried - {None} == set(Feature)
    keys = {*StudySpec.model_fields, *ModelSpec.model_fields}
    assert keys - NOT_FEATURES - TRIED_WITH_OTHERS - {"settle"} <= STUDIES.keys()


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("key", STUDIES)
def test_a_study_works_or_gives_the_declared_refusal(
    key, name, recipes, finished, tmp_path, caplog
):
    feature, make = STUDIES[key]
    refusal = feature and KINDS[name].refusal(feature, name)
    if refusal and feature is Feature.VARY:  # a key of the whole study, so the others go on
        spec = for_kinds(make({name: recipes[name]}))
        roles = seedwise.dry_run(spec, tmp_path).groupby("model")["role"]
        assert set(roles.get_group(name)) == {"main"} and refusal in caplog.text
    elif refusal:
        with pytest.raises(SpecError, match=re.escape(refusal)):
            run(for_kinds(make({name: recipes[name]})), tmp_path)
    else:
        result, model = (
            finished(key, name),
            f"against-{name}" if feature is Feature.BIAS_MODEL else name,
        )
        runs, scores = result.status(model=model), result.scores(model=model)
        assert not result.problems and set(runs["state"]) == {"done"}
        assert len(scores) and scores["mean"].between(0, 1).all()
        role = {"search": "trial", "vary": "varied", "bias": "bias"}.get(key, "main")
        assert role in set(runs["role"])
        assert key != "folds" or ("fold" in set(runs["role"])) == KINDS[name].is_trained
        assert key != "train_rows" or set(scores["train_rows"]) == {16, 32}


@pytest.mark.parametrize("name", KINDS)
def test_settle_works_or_gives_the_declared_refusal(name, recipes, tmp_path):
    one_prompt = {"prompts": PROMPTS[:1]} if "prompts" in recipes[name] else {}  # two are refused
    spec = small_study({name: recipes[name] | one_prompt}, settle={"compare": [name, "rival"]})
    spec = for_kinds(spec)
    if refusal := KINDS[name].refusal(Feature.SETTLE, name):
        with pytest.raises(SpecError, match=re.escape(refusal)):
            run(spec, tmp_path)
    else:
        result = run(spec, tmp_path)
        assert not result.problems and "confidence" in result.compare(name, "rival")


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("feature", COMMANDS, ids=lambda feature: feature.name)
def test_a_command_works_or_gives_the_declared_refusal(feature, name, finished, tmp_path):
    result = seedwise.open(shutil.copytree(finished("evaluate", name).path, tmp_path / "out"))
    features = [Feature.NEW_ROWS, feature] if feature is Feature.WINDOWS else [feature]
    if refusals := [text for each in features if (text := KINDS[name].refusal(each, name))]:
        with pytest.raises(SpecError, match=re.escape(refusals[0])):
            COMMANDS[feature](result, name)
    else:
        assert len(COMMANDS[feature](result, name)) and not result.problems


@pytest.mark.parametrize("name", KINDS)
def test_predict_gives_the_stored_probabilities_or_the_declared_refusal(name, finished):
    result = finished("evaluate", name)
    if refusal := KINDS[name].refusal(Feature.NEW_ROWS, name):
        with pytest.raises(SpecError, match=re.escape(refusal)):
            result.predict("challenge", model=name)
    else:
        before = small_studies.written(result.path, "**/*")
        column = "p_green" if name in FOR_SINGLE_TEXTS else "p_neutral"
        stored = result.predictions(model=name, on="challenge").groupby("row")[column].mean()
        predicted = result.predict("challenge", model=name)[column]
        np.testing.assert_allclose(predicted, stored, atol=1e-5)
        assert small_studies.written(result.path, "**/*") == before


@pytest.mark.parametrize("command", TABLE_COMMANDS)
@pytest.mark.parametrize("key", STUDIES)
def test_a_table_works_for_every_kind(key, command, finished):
    for name in kinds_with(key):
        method = getattr(finished(key, name), command)
        arguments = {
            "compare": {"a": name, "b": "rival"},
            "changes": {"new": name, "old": "rival", "per_class": True},
        }.get(command, {})
        if "model" in inspect.signature(method).parameters:
            arguments["model"] = [name, "rival"] if command == "rank" else name
        try:
            table = method(**arguments | ARGUMENTS.get(command, {}))
            message = (
                None if len(table) else " ".join(table.attrs["notes"] + table.attrs["warnings"])
            )
        except SpecError as error:
            message = str(error)
        study_key, lack = NEEDS.get(command, (key, None))
        cannot = command == "datamap" and "dynamics" not in KINDS[name].model_fields
        cannot |= command == "hans" and name in FOR_SINGLE_TEXTS
        if key == study_key and not cannot:
            assert message is None, name
        elif message is not None:
            assert re.search(lack, message), name


@pytest.mark.parametrize("key", STUDIES)
def test_the_report_and_a_pack_hold_every_kind(key, finished, tmp_path):
    for number, result in enumerate({finished(key, name) for name in kinds_with(key)}):
        page = result.report(out=tmp_path / f"{number}.html").read_text(encoding="utf-8")
        assert all(name in page for name in result.status()["model"])
        seedwise.folder_pack(result.path, out=tmp_path / f"pack-{number}")
        packed = seedwise.open(tmp_path / f"pack-{number}")
        assert packed.scores()["mean"].equals(result.scores()["mean"])
