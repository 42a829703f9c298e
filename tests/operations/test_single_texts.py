"""A study of single texts, through every architecture and command."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import special
from support.awkward import COMMANDS
from support.language_models import plain_scores, prompted, tiny_language_model
from support.report import built
from support.small_studies import DAM, bert, frames, run, study
from typer.testing import CliRunner

import seedwise
from seedwise.cli import app
from seedwise.report import page

pytestmark = pytest.mark.long
ANSWERS = {"elsewhere": "Away", "somewhere": "Here"}
COLUMNS = ["p_elsewhere", "p_somewhere"]


def texts():
    def single(rows):
        label = np.where(rows["premise"].str.contains(" at the "), "somewhere", "elsewhere")
        return pd.DataFrame({"text": rows["premise"], "label": label, "note": rows["construction"]})

    return {split: single(rows) for split, rows in frames().items() if split != "challenge"}


def of_texts(models, **keys):
    return study(models, **{"train": ["texts"], "evaluate": [], "data": {"texts": texts()}} | keys)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return tiny_language_model(tmp_path_factory.mktemp("llama"), template=None)


@pytest.fixture(scope="module")
def folder(tiny_bert, llama, tmp_path_factory):
    models = {"a": bert(tiny_bert, max_length=11, truncate="hypothesis", epochs=8)}
    models["b"] = DAM | {"epochs": 8}
    models["lost"] = DAM | {"architecture": "esim", "epochs": 4}
    models["fixed"] = {"architecture": "majority", "seeds": 1}
    prompts = [{"text": "Where? {text} {text!r}:", "answers": ANSWERS}]
    models["lm"] = prompted(llama, prompts=prompts, shots=2, seeds=1)
    out = tmp_path_factory.mktemp("texts") / "study"
    assert run(of_texts(models), out).problems == []
    return out


def test_every_architecture_learns_and_old_releases_keep_out(folder):
    scores = seedwise.open(folder).scores().set_index("model")
    assert (scores.loc[["a", "b", "lost"], "min"] > 0.9).all() and scores.loc["fixed", "mean"] < 0.8
    assert json.loads((folder / "study.json").read_text())["format"] == 3


def test_a_prompt_gets_the_text(folder, llama):
    found = seedwise.open(folder).predictions(model="lm", by="text").head(4)
    record = json.loads((folder / "runs" / found["run"][0] / "run.json").read_text())
    shown = [
        f"Where? {e['premise']} {{text!r}}: {ANSWERS[e['label']]}\n\n"
        for e in record["prompting"]["examples"]
    ]
    asked = [f"{''.join(shown)}Where? {text} {{text!r}}:" for text in found["text"]]
    expected = special.softmax(plain_scores(llama, asked, [" Away", " Here"]), axis=1)
    np.testing.assert_allclose(found[COLUMNS], expected, atol=1e-5)


def test_every_table_and_the_report_speak_of_texts(folder):
    more = ["rank", "calibration", "threshold --coverage 0.5", "scores --by negation", "status"]
    for line in [*(each for each in COMMANDS if not each.startswith(("hans", "published"))), *more]:
        name, *flags = line.split()
        done = CliRunner().invoke(app, [name, str(folder), *flags])
        assert done.exit_code == 0, (line, done.exception)
        assert not re.search(r"premise|hypothesis|\d pairs? of texts|--vectors", done.output), line
    shown = page.html(built(folder))
    shown = re.sub(
        r"<(script|style|svg).*?</\1>",
        "",
        shown,
        flags=re.S,
    )
    assert "80 texts" in shown and "tokens per text" in shown
    assert not re.findall(
        r".{20}(?:premise|hypothesis|\d pairs\b(?! of runs)|ed pairs).{20}", shown
    )
    assert list(seedwise.open(folder).examples(top=1))[5:9] == ["row", "id", "text", "label"]
    with pytest.raises(seedwise.SeedwiseError, match='no column "word_overlap"'):
        seedwise.open(folder).scores(by="word_overlap")


def test_transformers_pipeline_on_an_export_gives_our_answers(folder, tmp_path):
    from transformers import pipeline

    results = seedwise.open(folder)
    ours = results.predictions(model="a", seed=1, by="text")
    assert "the length limit truncated 5 texts" in " ".join(ours.attrs["notes"])
    out = results.export(tmp_path / "out", model="a", seed=1)
    found = pipeline("text-classification", model=str(out))(list(ours["text"]), truncation=True)
    assert [each["label"] for each in found] == ours["prediction"].tolist()
    np.testing.assert_allclose([e["score"] for e in found], ours[COLUMNS].max(axis=1), atol=1e-5)
    assert "text_pair" not in (out / "README.md").read_text()

    flags = ["--model", "a", "--seed", "1", "--text", ours["text"][0], "--format", "json"]
    (row,) = json.loads(CliRunner().invoke(app, ["predict", str(folder), *flags]).stdout)
    assert (row["text"], row["p_elsewhere"]) == (
        ours["text"][0],
        pytest.approx(ours["p_elsewhere"][0], abs=1e-5),
    )


def test_an_import_is_checked_by_its_texts(folder, tmp_path):
    results = seedwise.open(shutil.copytree(folder, tmp_path / "copy"))
    theirs = results.predictions(model="b", seed=0, by="text")[["text", "prediction"]]
    assert results.import_predictions(theirs, model="c", on="texts")["accuracy"][0] > 0.9
    with pytest.raises(seedwise.SeedwiseError, match="the text is"):
        results.import_predictions(theirs[::-1].reset_index(drop=True), model="d", on="texts")


def test_pairs_and_single_texts_are_never_mixed_up(folder, tmp_path):
    pairs = texts()["test"].rename(columns={"text": "premise"}).assign(hypothesis="It is.")
    results = seedwise.open(shutil.copytree(folder, tmp_path / "copy"))
    for ask in (results.evaluate, results.predict):
        with pytest.raises(
            seedwise.SeedwiseError, match="a reads single texts, but these are pairs"
        ):
            ask(pairs, model="a")
    data = {"texts": texts(), "both": {"test": pairs, "train": pairs}}
    for model, keys, said in [
        (DAM, {"evaluate": ["both"]}, "both:test has pairs, but the study's models read single"),
        (DAM | {"extra_train": ["both"]}, {}, "both:train has pairs, but texts:train has single"),
        (DAM | {"hypothesis_only": True}, {}, "`hypothesis_only` is for pairs"),
        (DAM | {"long": "windows"}, {}, "single texts have none"),
        (prompted("unused"), {}, "Write `prompts` with {text}"),
    ]:
        with pytest.raises(seedwise.SeedwiseError, match=said):
            run(of_texts({"m": model}, data=data, **keys), tmp_path / "out")
