"""The methods text and its references."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support import latex
from support.report import GOLD, own_set
from support.studies import Maker, answers

from seedwise.data.builtin import BUILT_IN
from seedwise.report import recipe_wording, references
from seedwise.report.context import Context
from seedwise.report.sections import methods
from seedwise.spec.linear_recipes import LinearRecipe
from seedwise.spec.network_recipes import NetworkRecipe
from seedwise.spec.recipe import complete, every_kind
from seedwise.store.catalog import Derivation
from seedwise.store.folder import short_hash
from seedwise.store.records import Export, Regularization


def written(maker, shown=("comparisons",), **options):
    values = methods.section(Context(maker.folder, **options), shown).blocks[1].values
    return values | {"text": " ".join(values["paragraphs"])}


def trained(maker, model, train="own", rows=None, **given):
    settings = complete({"pretrained": "bert-base-uncased", **given}).settings()
    facts = {"train": train, "train_rows": rows, "recipe": short_hash([model, rows], 8)}
    maker.runs(model, {own_set(): answers(GOLD, 0.8, 2)}, settings=settings, **facts)


def test_a_model_is_described_in_full_or_by_its_differences_from_an_earlier_one(tmp_path):
    maker = Maker(tmp_path)
    trained(maker, "plain"), trained(maker, "plain", "more"), trained(maker, "twin")
    trained(maker, "smooth", label_smoothing=0.1, learning_rate=1e-5)
    trained(maker, "bare", weight_decay=0)
    plain, twin, smooth, bare = written(maker)["paragraphs"][1:5]
    assert plain == (
        "For plain, we fine-tuned bert-base-uncased (Devlin et al. 2019) with 2 seeds, separately "
        "on own and on more. We trained for 3 epochs in batches of 32, and used AdamW (Loshchilov "
        "and Hutter 2019) with a learning rate of 2e-5, warm-up over 10% of the steps, linear "
        "decay of the rate, weight decay of 0.01, an epsilon of 1e-6 and gradients clipped to a "
        "norm of 1. We also used at most 128 tokens per pair."
    )
    assert twin.endswith("on own. The settings were the same as for plain.")
    assert smooth.endswith(
        "We used a learning rate of 1e-5 and label smoothing of 0.1. The other settings were the "
        "same as for plain."
    )
    assert "AdamW" in bare and "weight decay" not in bare and "the same as" not in bare


def test_a_setting_that_differs_is_given_for_each_size_and_training_set(tmp_path):
    maker = Maker(tmp_path)
    for train, rate in [("own", 1e-5), ("more", 3e-5)]:
        for rows, epochs in [(100, 50), (300, 20), (1000, 20)]:
            trained(maker, "bert", train, rows, epochs=epochs, learning_rate=rate)
    text = written(maker)["text"]
    assert "on 100, 300 and 1,000 rows of own and on 100, 300 and 1,000 rows of more" in text
    assert "for 50 epochs on 100 rows and 20 epochs on 300 or 1,000 rows." in text
    assert "a learning rate of 1e-5 on own and a learning rate of 3e-5 on more." in text


def test_an_export_names_its_source_and_its_temperature(tmp_path):
    maker = Maker(tmp_path)
    maker.runs("bert", {own_set(): answers(GOLD, 0.8, 2)}, train="own", hash="abc")
    source = Derivation(kind="onnx", model="bert", condition="abc", seed=1)
    facts = {"origin": "checkpoint", "seeds": [None], "derived_from": source}
    maker.runs("small", {own_set(): answers(GOLD, 0.8, 1)}, **facts)
    run = maker.folder.run(maker.folder.catalog().runs[-1].id)
    run.commit(
        run.record().model_copy(update={"export": Export(precision="int8", temperature=1.5)})
    )
    text = written(maker, names={"bert": "BERT"})["text"]
    assert "the int8 ONNX export of seed 1 of BERT" in text and "a temperature of 1.5" in text


def test_an_export_of_embeddings_is_not_among_the_models_whose_c_was_chosen(tmp_path):
    maker, scored = Maker(tmp_path), {own_set(): answers(GOLD, 0.8, 1)}
    settings = complete({"architecture": "embeddings", "pretrained": "encoder"}).settings()
    source = Derivation(kind="onnx", model="vectors", condition="abc")
    maker.runs("vectors", scored, train="own", settings=settings, hash="abc")
    maker.runs("vectors-onnx", scored, settings=settings, origin="checkpoint", derived_from=source)
    for run, export in zip(
        maker.folder.catalog().runs, [None, Export(precision="int8")], strict=True
    ):
        stored, fit = maker.folder.run(run.id), Regularization(c=30, held_out_rows=50)
        stored.commit(stored.record().model_copy(update={"regularization": fit, "export": export}))
    (fitted,) = (text for text in written(maker)["paragraphs"] if "chosen C" in text)
    assert "vectors" in fitted and "onnx" not in fitted.lower()


def test_every_recipe_key_has_a_phrase_or_a_reason_for_none():
    elsewhere = {"architecture", "pretrained", "revision", "long", "precision", "dynamics"}
    elsewhere |= {"after", "extra_train"}
    within_others = {"gradient_accumulation", "validate_every", "validation_rows", "debias"}
    kinds = [kind for kind in every_kind() if issubclass(kind, NetworkRecipe | LinearRecipe)]
    keys = {key for kind in kinds for key in kind.model_fields}
    assert keys - elsewhere - within_others == set(recipe_wording.PHRASES)
    assert {k for p in recipe_wording.PHRASES.values() for k in p.cites} <= set(
        references.all_references()
    )


def test_runs_are_counted_on_each_set_and_those_that_went_wrong_are_named(tmp_path):
    one, two, maker = own_set("one:test"), own_set("two:test"), Maker(tmp_path)
    given = answers(GOLD, 0.8, 4)
    given[1] = 0
    for model, origin in [("theirs", "imported"), ("ours", "trained")]:
        facts = {"origin": origin, "train": "one", "held_out": one.fingerprint, "expected": []}
        fates = ["diverged", "failed"] if origin == "trained" else []
        maker.runs(model, {one: given}, fates=fates, **facts).runs(model, {two: given[:3]}, **facts)
    trial = {"role": "trial", "trial": 0, "train": "one", "seeds": [8, 9]}
    maker.runs("ours", {one: given[:1]}, fates=["diverged"], **trial)
    text = written(maker)["text"]
    for words in [
        "predictions of 4 runs trained on one (only 3 on two:test).",
        "For ours, 1 of 6 runs (seed 4) diverged.",
        "1 of 6 runs (seed 5) stopped with an error.",
        "In the search of ours, 1 of 2 runs diverged. The results leave out these runs",
        "the results are based on 4 runs on one:test and 3 runs on two:test.",
        "For ours, 1 of 6 runs (seed 1) predicted almost only one class. We kept such runs",
    ]:
        assert words in text


@pytest.mark.parametrize(
    ("seeds", "baseline", "used"),
    [
        ([1, 1], None, {"McNemar"}),
        ([2, 2], None, {"a t test", "Student"}),
        ([2, 1, 1], None, {"a t test", "Student", "McNemar", "Holm"}),
        ([2, 1, 1], "m0", {"a t test", "Student", "Holm"}),
    ],
)
def test_only_the_tests_that_the_comparisons_used_are_named(seeds, baseline, used, tmp_path):
    maker = Maker(tmp_path)
    for number, runs in enumerate(seeds):
        maker.runs(f"m{number}", {own_set(): answers(GOLD, 0.8, runs, seed=number)})
    text = written(maker, baseline=baseline)["text"]
    known = [
        "a t test",
        "Student",
        "McNemar",
        "Holm",
        "paired the seeds",
        "Clopper",
        "Times",
        "Guo",
    ]
    assert {words for words in known if words in text} == used


def test_thresholds_times_and_temperatures_are_described_where_the_report_has_them(tmp_path):
    maker, shown = Maker(tmp_path), ("thresholds", "cost", "confidence")
    text = written(maker.runs("a", {own_set(): answers(GOLD, 0.8, 2)}), shown)["text"]
    assert "Clopper and Pearson 1934" in text and "95% confidence" in text
    assert "leave out loading" in text and "ten bins" in text and "temperature" not in text
    # There are no validation rows, so the finding cross-validates a temperature.
    given = answers(GOLD, 0.8, 2)
    maker.runs("b", {own_set(): given}, probabilities=np.eye(3)[given] * 0.85 + 0.05)
    assert "temperature" in written(maker, shown)["text"]


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_set_has_a_whole_reference_for_every_work_that_it_cites(name):
    works = [references.all_references()[key] for key in BUILT_IN[name].citation]
    assert [str(work.year) for work in works] == re.findall(r" (\d{4})\b", BUILT_IN[name].credit)
    assert all(work.names[0][0] in BUILT_IN[name].credit for work in works)


def test_a_namesakes_work_and_a_users_own_citation_stay_text(tmp_path):
    theirs = ("Clark et al. 2019, BoolQ", r"Smith & Co \cite{x}")
    known = BUILT_IN["chaosnli-snli"].citation
    sets = [replace(own_set(f"s{n}:test"), citation=c) for n, c in enumerate([theirs, known])]
    values = written(Maker(tmp_path).runs("a", dict.fromkeys(sets, answers(GOLD, 0.8, 2))))
    assert r"s0:test (Clark et al. 2019, BoolQ) (Smith & Co \cite{x})" in values["text"]
    assert r"(Smith \& Co \textbackslash{}cite\{x\})" in values["latex"][0]
    assert "Clark et al. 2019, BoolQ." in values["references"]
    cited = re.findall(r"citep\{(.*?)\}", " ".join(values["latex"]))
    assert sorted(cited) == sorted(re.findall(r"@\w+\{(\w+),", values["bibtex"]))
    assert "nie2020chaos" in cited and "nie2020" not in cited and "clark2019" not in cited


@latex.needed
def test_bibtex_takes_every_reference_without_a_warning(tmp_path):
    every = references.all_references()
    (tmp_path / "references.bib").write_text("".join(e.bibtex for e in every.values()), "utf-8")
    body = " ".join(rf"\citep{{{key}}}" for key in every)
    assert "undefined" not in latex.compiled(tmp_path, body, "natbib", "plainnat")
    listed = (tmp_path / "main.bbl").read_text("utf-8")
    assert listed.count(r"\bibitem") == len(every) and "Oscar Täckström" in listed
