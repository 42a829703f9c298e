"""Runs every command and code block of the README, the tutorial and the guides, cut down."""

import gzip
import json
import re
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from support.cli import records
from support.endpoints import endpoint, with_choice
from support.manual import ROOT, edited, follow, missing_rows, page
from support.models import MINILM, SMALL_BERT, tiny_checkpoint

import seedwise
from seedwise.labels import THREE_WAY

SHORT = "--seeds 2 --train-rows 96 --evaluate-rows 60 --set epochs=1 --no-report"
SHORT_AND_SMALL = f"{SHORT} --set pretrained={SMALL_BERT}"
TWO_EPOCHS = (f'pretrained = "{SMALL_BERT}"', f'pretrained = "{SMALL_BERT}"\nepochs = 2')


def guide(name, *changes):
    return edited(page(f"docs/guides/{name}.md"), *changes)


def test_every_guide_is_followed_by_a_test():
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("test_guide*.py"))
    followed = re.findall(r'guide\(\s*"([\w-]+)"|docs/guides/([\w-]+)\.md', tests)
    assert {"".join(names) for names in followed} == {p.stem for p in ROOT.glob("docs/guides/*")}


@pytest.fixture(scope="module")
def tutorial(real_data, tmp_path_factory):
    """The folder in which the tutorial was followed, on 600 rows, and what that printed."""
    folder = tmp_path_factory.mktemp("tutorial")
    changes = [("> pairs.csv", "> all.csv; head -601 all.csv > pairs.csv"), TWO_EPOCHS]
    text = edited(page("docs/tutorial.md"), ("seeds = 5", "seeds = 3"), *changes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEEDWISE_DATA", str(real_data))
        return folder, follow(text, folder, run_flags="")


@pytest.fixture
def after_tutorial(tutorial, tmp_path):
    return shutil.copytree(tutorial[0], tmp_path / "copy")


@pytest.mark.long
def test_the_tutorial(tutorial):
    folder, printed = tutorial
    study = seedwise.open(folder / "results/tutorial")
    assert list(study.status()["state"]) == ["done"] * (3 + 1 + 1)  # Python trained no more
    assert study.compare("bert", "tfidf")["verdict"].item() in printed.splitlines()
    assert re.search(r"Nobody is playing a guitar +\w+ +[01]\.\d+", printed)
    assert (folder / "results/tutorial/report.html").exists()
    exports = [folder / name / "model.safetensors" for name in ("shipped", "shipped-from-python")]
    assert exports[0].read_bytes() == exports[1].read_bytes()


@pytest.mark.long
def test_the_readme(local_sets, tmp_path):
    printed = follow(page("README.md"), tmp_path, SHORT)
    assert "seedwise demo" in printed and "pytest" in printed
    assert set(seedwise.open(tmp_path / "results/quickstart").scores()["model"]) == {
        "tiny",
        "tfidf",
    }


@pytest.mark.long
def test_comparing_models(after_tutorial):
    printed = follow(guide("compare", TWO_EPOCHS), after_tutorial, "--seeds 3 --no-report")
    assert "may_be_best" in printed and "newly wrong" in printed
    assert "--require no-worse" in (after_tutorial / "unmet").read_text()
    (settled,) = records("compare", after_tutorial / "results/settle", "bert", "bert-no-premise")
    assert settled["seeds_a"] == 3


@pytest.mark.long
def test_small_data(after_tutorial):
    follow(guide("small-data", ("1000", "450")), after_tutorial, "--seeds 2 --no-report")
    (scores,) = records("scores", after_tutorial / "results/folds")
    assert (scores["on"], scores["examples"]) == ("pairs:cv", 600)
    sizes = seedwise.open(after_tutorial / "results/sizes").scores()["train_rows"]
    assert list(sizes) == [100, 300, 450]


@pytest.mark.long
def test_tuning(after_tutorial):
    text = guide("tuning", TWO_EPOCHS, ("trials = 8", "trials = 2"), ("= 3\n", "= 2\n"))
    follow(text, after_tutorial, "--seeds 3 --train-rows 96 --no-report")
    assert seedwise.open(after_tutorial / "results/search").trials()["winner"].sum() == 1
    variance = seedwise.open(after_tutorial / "results/stability").variance()
    assert set(variance["model"]) == {"plain", "decay"}


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_files_for_a_paper(after_tutorial):
    follow(guide("paper"), after_tutorial)
    assert "BERT-tiny" in (after_tutorial / "paper/methods.txt").read_text()
    assert r"\toprule" in (after_tutorial / "table.tex").read_text()
    for name in ("paper.pdf", "seeds.pdf"):
        assert (after_tutorial / name).read_bytes().startswith(b"%PDF")


@pytest.mark.long
def test_sharing(after_tutorial):
    follow(guide("sharing", ("--seeds 5-9", "--seeds 5,")), after_tutorial)
    scores = seedwise.open(after_tutorial / "results/tutorial").scores().set_index("model")
    assert scores["seeds"].to_dict() == {"bert": 3 + 1, "tfidf": 1}
    packed = seedwise.open(after_tutorial / "for-review").scores().set_index("model")
    assert packed.loc["bert", "mean"] == scores.loc["bert", "mean"]
    premise = seedwise.open(after_tutorial / "results/tutorial").examples()["premise"][0]
    assert premise not in (after_tutorial / "for-review/report.html").read_text()


@pytest.mark.long
def test_clusters(local_sets, tmp_path):
    printed = follow(guide("clusters"), tmp_path, SHORT_AND_SMALL)
    assert "torch" in printed
    assert list(seedwise.open(tmp_path / "results/big").status()["state"]) == ["done"] * 2


@pytest.mark.long
def test_comparing_training_sets(local_sets, tmp_path):
    rows = seedwise.data_show("sick:train")[["premise", "hypothesis", "label"]]
    for i, name in enumerate(["old", "new", "test"]):
        rows[100 * i : 100 * (i + 1)].to_csv(tmp_path / f"{name}.csv", index=False)
    text = guide("training-data", ("train_rows = 400", "train_rows = 60"))
    text, without_test_file = text.split("### Without a test file")
    follow(without_test_file, tmp_path, "--seeds 2 --no-report")
    printed = follow(text, tmp_path, SHORT)
    assert "metric: group_accuracy" in printed
    assert len(records("compare", tmp_path / "results/my-data", "bert@new", "bert@old")) == 1
    folded = records("compare", tmp_path / "results/no-test", "tfidf@new", "tfidf@old")
    assert {(row["on"], row["cluster"]) for row in folded} == {
        ("old:cv", "premise"),
        ("new:cv", "premise"),
    }

    results = seedwise.open(tmp_path / "results/training-data")
    assert not any(
        "included" in warning for warning in results.scores().attrs["warnings"]
    )  # no leak
    rows = results.predictions(on="counterfactual-snli", by="family")
    by_family = rows.groupby(["train", "seed", "family"], observed=True)["correct"]
    assert set(by_family.size()) == {5}
    expected = by_family.all().groupby("train", observed=True).mean()
    scores = results.scores(on="counterfactual-snli", metric="group-accuracy").set_index("train")
    assert scores["mean"].to_dict() == pytest.approx(expected.to_dict())
    assert results.stress()[["train", "on"]].to_numpy().tolist() == [
        ["snli", "snli:test"],
        ["counterfactual-snli", "snli:test"],
    ]


@pytest.mark.long
def test_finding_shortcuts(local_sets, tmp_path):
    rte = seedwise.data_show("rte:train")[["premise", "hypothesis", "label"]]
    rte.head(40).to_csv(tmp_path / "augment.csv", index=False)
    text = guide("shortcuts")
    assert missing_rows(text, follow(text, tmp_path, SHORT_AND_SMALL)) == []

    results = seedwise.open(tmp_path / "results/debias")
    assert list(results.status()["state"]) == ["done"] * (8 + 6)  # with the folds of `shallow`
    chances = results.predictions(on="hans").groupby("model", observed=True)
    assert chances["p_entailment"].mean().nunique() == 4  # each method changed what was learnt
    assert "--require better" in (tmp_path / "unmet").read_text()  # 96 rows show nothing


@pytest.mark.long
def test_importing_published_seeds(local_sets, tmp_path):
    for source in local_sets.glob("predictions/zhou2020/seed_*/*/pred_results.txt.gz"):
        target = tmp_path.joinpath("berts", *source.parts[-3:]).with_suffix("")
        target.parent.mkdir(parents=True)
        target.write_bytes(gzip.decompress(source.read_bytes()))
    text = guide("import").split("## Choose a faithfulness")[0]
    assert missing_rows(text + page("README.md"), follow(text, tmp_path)) == []


@pytest.mark.parametrize(
    "checkpoint",
    [
        pytest.param(None, marks=pytest.mark.long),
        pytest.param(MINILM, marks=pytest.mark.slow),
    ],
)
def test_choosing_a_faithfulness_checker(checkpoint, real_data, tmp_path):
    with gzip.open(real_data / "faithbench/with_detectors.csv.gz") as file:
        (tmp_path / "faithbench.csv").write_bytes(file.read())
    model = checkpoint or tiny_checkpoint(tmp_path / "tiny", labels=THREE_WAY)
    text = guide("import", (MINILM, str(model))).split("## Choose a faithfulness")[1]
    printed = follow(text, tmp_path)

    differing = [row.split()[0] for row in missing_rows(text, printed)]
    assert differing == ([] if checkpoint else ["minilm"])
    assert all((tmp_path / name).exists() for name in ("curve.pdf", "checkers/report.html"))
    assert "Chosen on faithbench:all: a threshold" in printed


@pytest.mark.long
def test_the_commands_for_the_thesis(local_sets, tmp_path, monkeypatch):
    with tarfile.open(local_sets / "predictions/diender2023/results.tar.xz") as files:
        some = [file for file in files if re.search(r"_s[2-6]e3", file.name)]
        files.extractall(tmp_path, some, filter="data")
    text = page("docs/thesis.md")
    follow(text, tmp_path)
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"`seedwise (\S+ thesis.*?)(?: --vectors \w+)?`", text)
    assert len(commands) == 13 and all(records(*command.split()) for command in commands)


@pytest.mark.long
def test_prompting(local_sets, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret")
    usage = {"prompt_tokens": 500, "completion_tokens": 2}
    with endpoint(lambda request: with_choice("Yes", body={"usage": usage})) as server:
        text = guide("prompting", ("https://api.example.com/v1", server.url))
        follow(text, tmp_path, "--evaluate-rows 6 --no-report")

    names = {"prompts": 8, "few-shot": 2 * 3, "hosted": 8, "zero-shot": 5}
    runs = {name: seedwise.open(tmp_path / "results" / name).scores()["seeds"] for name in names}
    assert {name: counts.item() for name, counts in runs.items()} == names
    price = seedwise.open(tmp_path / "results/hosted").cost()["price_per_1000"].item()
    assert price == pytest.approx((500 * 0.15 + 2 * 0.6) / 1000)


@pytest.mark.long
def test_choosing_by_cost(local_sets, tmp_path):
    sizes = ("[154, 770, 3000, 10003]", "[154, 308]"), ("[770, 10003]", "[154]\nepochs = 1")
    text = guide("choosing", *sizes, ("@10003", "@308"), ("@3000", "@154"))
    printed = follow(text, tmp_path, "--seeds 2 --evaluate-rows 12 --no-report")

    costs = seedwise.open(tmp_path / "results/options").cost()
    assert {*costs["model"]} == {"names", "prompted", "words", "vectors", "tuned"}
    assert (costs["ms_per_row"] > 0).all() and "verdict" in printed


@pytest.mark.long
def test_shipping_a_router_that_abstains_and_gains_a_class(local_sets, tmp_path):
    rows = pd.read_csv(local_sets / "intents/clinc150_out_of_scope.csv.gz").to_numpy().tolist()
    clinc = {"oos_val": rows[:200], "train": [["set a timer", "timer"]], "oos_test": rows[200:]}
    (tmp_path / "data_full.json").write_text(json.dumps(clinc))
    one_model = ("train = [", "sample_seed = 0\ntrain = [")  # as with all rows
    text = guide("shipping", ("--accuracy 0.95", "--accuracy 0.8"), one_model)
    flags = "--train-rows 700 --seeds 1 --evaluate-rows 400 --no-report"
    printed = follow(text.split("## Other goals")[0], tmp_path, flags)

    results = seedwise.open(tmp_path / "results/router")
    served = seedwise.load(tmp_path / "shipped")
    assert len(served.labels) == 76 and len(seedwise.load(tmp_path / "shipped-next").labels) == 77
    assert re.search(r"arrived\. +card_\w+\n.*game\? +(None|NaN)", printed)
    assert "out_of_scope_answered" in printed and "newly right" in printed
    changes = results.changes("retrained", "vectors-onnx", on="banking77:test", per_class=True)
    new_intent = changes.set_index("label").loc["apple_pay_or_google_pay"]
    assert new_intent["newly_wrong"] == 0 < new_intent["newly_right"]
    gate = results.compare("retrained", "vectors-onnx", margin=0.2, require="no-worse")
    assert gate["met"].all() and "has no output for apple_pay_or_google_pay" in gate["note"][0]


@pytest.mark.long
def test_shipping_a_claim_checker_with_a_required_recall(local_sets, tmp_path):
    rows = seedwise.data_show("anli").sort_values("premise").head(600)
    verdicts = {"entailment": "Supports", "contradiction": "Refutes", "neutral": "Not enough info"}
    rows = rows.assign(verdict=rows["label"].map(verdicts), document=rows["premise"].factorize()[0])
    rows = rows.rename(columns={"premise": "evidence", "hypothesis": "claim"})
    rows[["claim", "evidence", "verdict", "document"]].to_excel(
        tmp_path / "claims.xlsx", index=False
    )
    text = guide("shipping", ("--recall 0.9", "--recall 0.7"))  # for so few rows
    printed = follow(text.split("## Other goals")[1], tmp_path, SHORT_AND_SMALL)

    (row,) = records("compare", tmp_path / "results/claims", "tuned", "tuned-onnx-int8")
    assert (row["metric"], row["cluster"], row["seeds_a"]) == ("macro_f1", "document", 2)
    tokenizer = json.loads((tmp_path / "checker/tokenizer_config.json").read_text())
    assert tokenizer["model_max_length"] == 384
    pair = ("The bridge opened in 1932.", "It is older than 1950.")
    asked = {"model": "tuned-onnx-int8", "positive": "non-entailment", "recall": 0.7}
    ours = seedwise.open(tmp_path / "results/claims").predict(pair, **asked).iloc[0]
    verdict, score = re.search(r"^(flagged|passed) (\S+)$", printed, re.M).groups()
    assert float(score) == pytest.approx(1 - ours["p_entailment"], abs=1e-5)
    assert (verdict == "flagged") == ours["flagged"]
