"""Marked strings, planted all over a real study, must not reach what is made for sharing."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from support import folders, small_studies
from support.endpoints import completion, endpoint, error, served
from support.language_models import PROMPTS
from support.sharing import contents, found_in, records_in_any_order
from support.small_studies import DAM, bert, frames, run

import seedwise
from seedwise.labels import THREE_WAY
from seedwise.models.exported import to_onnx
from seedwise.store.folder import Folder

pytestmark = pytest.mark.long

DATA_MARKS = [
    "zqtext",
    "zqid",
    "zqname",
    "zqtag",
    "zqgroup",
    "zqvoter",
    "zqsite",
    73500001234560,
    98765.4375,
]
LOSS = """import torch

def mine(logits, labels, columns):
    return torch.nn.functional.cross_entropy(logits, labels)

def broken(logits, labels, columns):
    open(__file__ + ".absent")
"""


@dataclass
class Planted:
    folder: Path
    spec: dict
    location_marks: list[str]


def marked(rows, split):
    numbers = np.arange(len(rows))
    return rows.drop(columns="construction").assign(
        id=[f"zqid.{split}{n}@example.org" for n in numbers],
        premise=rows["premise"] + " Zqtext said so.",
        hypothesis="Zqtext: " + rows["hypothesis"],
        name=[f"zqname{n % 3}" for n in numbers[::-1]],
        phone=73500001234560 + numbers % 4,
        weight=98765.4375 + numbers % 2,
        topics=[f"zqtag{n % 2};zqtag{2 + n % 3}" for n in numbers],
        patient=[f"zqgroup-{split}-{97 * (n // 2) % 101}" for n in numbers],
        zqvoter1=rows["label"],
        zqvoter2=[THREE_WAY[n % 3] for n in numbers],
        site="zqsite",
        review=["rejected" if n < 3 else "accepted" if n < 30 else "zqname" for n in numbers],
    )


@pytest.fixture(scope="module")
def planted(tmp_path_factory, tiny_bert):
    home = tmp_path_factory.mktemp("planted") / "zqhome" / "zqclient files"
    start = shutil.copytree(tiny_bert, home / "start")
    config = json.loads((start / "config.json").read_text())
    config |= {"_name_or_path": str(start), "trained_from": {"data": str(home / "rows.csv")}}
    (start / "config.json").write_text(json.dumps(config))
    (home / "loss.py").write_text(LOSS)
    for number, name in enumerate(("one", "two")):
        (home / f"{name}.txt").write_text(f"the 1 0 {number} 0\nbaker 0 1 0 1\n")
    sizes = {"train": 60, "validation": 40, "test": 40}
    rows = {split: marked(frames()[split].head(size), split) for split, size in sizes.items()}
    for split, frame in rows.items():
        frame.to_csv(home / f"{split}.csv", index=False)
    frames()["train"].tail(20).to_csv(home / "more.csv", index=False)
    data = {split: str(home / f"{split}.csv") for split in rows}
    data |= {"group": "patient", "tags": {"topics": ";"}, "votes": ["zqvoter1", "zqvoter2"]}
    data |= {"where": {"site": "zqsite"}}
    vectors = {"space": {"vectors": [str(home / "one.txt"), str(home / "two.txt")]}}
    words = {key: value for key, value in DAM.items() if key != "embedding_size"} | {"epochs": 1}

    def answer(request):
        if request.body["model"] == "absent":
            return error(404, f"no route {request.path}")
        echo = f"Open. {request.question}" if request.number % 2 else f"Open, says {url}"
        return completion(request.question, echo, model=str(home / "served.gguf"))

    with endpoint(answer) as server:
        url = server.url.replace("/v1", "/zqtoken/v1")
        models = {
            "tuned": bert(start, loss=f"{home}/loss.py:mine", dynamics=True, epochs=1),
            "words": words | {"search": vectors, "after": str(home / "more.csv"), "seeds": 1},
            "more": DAM | {"extra_train": [str(home / "more.csv")], "epochs": 1, "seeds": 1},
            "failing": DAM | {"loss": f"{home}/loss.py:broken", "seeds": 1},
            "served": served(url, shots=3, prompts=PROMPTS[:1], seeds=1),
            "unserved": served(url, served_model="absent", prompts=PROMPTS[:1]),
        }
        spec = {"seeds": 2, "compute": {"side_by_side": 1}, "train": ["own"], "stress": ["typos"]}
        spec |= {"data": {"own": data}, "models": models}
        study = run(spec, home / "results")
    assert len(study.problems) >= 2
    shipped = study.export(home / "shipped", model="tuned", seed=0)
    study.evaluate("own:test", checkpoint=shipped, train=str(home / "train.csv"), progress=False)
    rows["test"][["label"]].rename(columns={"label": "prediction"}).to_csv(home / "theirs.csv")
    seedwise.import_predictions(study.path, home / "theirs.csv", model=str(home / "x"), on="own")
    marks = ["zqhome", "zqclient", "zqtoken", server.url.split("/")[2], str(home.parents[1])]
    return Planted(study.path, spec, marks)


def test_the_marks_are_in_the_study_itself(planted):
    marks = [*planted.location_marks, *(mark for mark in DATA_MARKS if mark != "zqvoter")]
    assert found_in(planted.folder, marks) == marks


def test_a_pack_without_text_and_its_report_hold_no_mark(planted, tmp_path):
    seedwise.folder_pack(planted.folder, tmp_path / "pack", text=False)
    seedwise.open(tmp_path / "pack").report(export=tmp_path / "paper")
    assert found_in(tmp_path, [*DATA_MARKS, *planted.location_marks, tmp_path]) == []
    sets = {info.on for info in Folder(tmp_path / "pack").catalog().sets}
    assert {"own:test", "own+typos:test"} <= sets and list(tmp_path.glob("pack/runs/*/dynamics*"))


def test_no_path_or_address_is_in_a_pack_a_report_or_a_methods_text(planted, tmp_path):
    seedwise.folder_pack(planted.folder, tmp_path / "pack")
    page = seedwise.open(planted.folder).report(tmp_path / "page.html", export=tmp_path / "paper")
    assert found_in(tmp_path, planted.location_marks) == []
    assert found_in(page, ["zqtext", "zqid"]) == ["zqtext", "zqid"]  # so the search decodes it
    methods = (tmp_path / "paper" / "methods.txt").read_text()
    for named in [
        "fine-tuned start (hash ",
        "loss.py:mine (hash ",
        "shipped (hash ",
        ".txt (hash ",
    ]:
        assert named in methods
    assert "we prompted fake " in methods and "served.gguf (hash " in contents(page)


@pytest.mark.parametrize("kind", ["transformers", "onnx-int8"])
@pytest.mark.parametrize("model", ["tuned", "shipped"])
def test_no_path_is_in_an_export(model, kind, planted, tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr(to_onnx, "_SECONDS", 0)
    study = seedwise.open(shutil.copytree(planted.folder, tmp_path / "copy"))
    out = study.export(tmp_path / "out", model=model, as_=kind, coverage=0.5, choose_on="own:test")
    installed = [Path(seedwise.__file__).parent, Path(np.__file__).parents[1]]
    assert found_in(out, [*planted.location_marks, *DATA_MARKS[:7], tmp_path, *installed]) == []
    card = (out / "README.md").read_text()
    assert " (hash " in card and ("over all seeds" in card) == (model == "tuned")


@pytest.mark.parametrize("text", [True, False])
def test_a_pack_has_the_same_numbers_and_merges_both_ways(text, planted, tmp_path):
    commands = ["scores", "scores --by name", "scores --by phone,weight", "scores --by topics"]
    commands += ["stress", "calibration --model tuned", "compare tuned more --bootstrap"]
    commands += ["threshold --model tuned --on own:validation --coverage 0.8", "trials"]

    def numbers(folder):
        hidden = ["name", "phone", "weight", "topics", "model", "train", "vectors", "note"]
        found = folders.tables(folder, commands)
        return {name: records_in_any_order(table, hidden) for name, table in found.items()}

    seedwise.folder_pack(planted.folder, pack := tmp_path / "pack", text=text)
    assert numbers(pack) == numbers(planted.folder)

    before = folders.tree(ours := shutil.copytree(planted.folder, tmp_path / "ours"))
    assert seedwise.folder_merge(ours, pack)["added"].sum() == 0
    after = folders.tree(ours)
    assert [
        name for name in after if after[name] != before.get(name) and "failure" not in name
    ] == []

    merged = seedwise.folder_merge(pack, planted.folder)
    assert not any("had different results" in warning for warning in merged.attrs["warnings"])
    assert merged["added"].sum() == 0
    for path in planted.folder.glob("runs/*/run.json"):
        assert (pack / path.relative_to(planted.folder)).read_bytes() == path.read_bytes()


def test_a_checkpoint_from_a_pack_says_how_to_score_it_again(planted, tmp_path):
    seedwise.folder_pack(planted.folder, tmp_path / "pack")
    study, rows = seedwise.open(tmp_path / "pack"), frames()["train"].tail(9)
    with pytest.raises(seedwise.SeedwiseError, match=r"came from `folder pack`.*--checkpoint"):
        study.evaluate(rows, model="shipped", progress=False)
    scores = study.evaluate(rows, checkpoint=planted.folder.with_name("shipped"), progress=False)
    assert list(scores["model"]) == ["shipped"] and list(scores["examples"]) == [9]


def test_a_relative_folder_is_not_taken_for_a_name_on_the_hub(tiny_bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_bert, "zqclient/start")
    model = bert("zqclient/start", epochs=1)
    searching = model | {"search": {"space": {"pretrained": ["zqclient/start"]}}}
    results = run(small_studies.study({"m": model, "s": searching}, seeds=1), tmp_path / "results")
    seedwise.folder_pack(results.path, tmp_path / "shared" / "pack")
    results.report(tmp_path / "shared" / "page.html")
    results.export(tmp_path / "shared" / "model", model="s")
    assert found_in(tmp_path / "shared", ["zqclient", "start (hash "]) == ["start (hash "]
