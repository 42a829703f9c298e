"""Runs the commands of the guides and of the README's walk-through, cut down, on real data."""

import gzip
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support.cli import records
from support.endpoints import endpoint, with_choice
from support.models import MINILM, SMALL_BERT, tiny_checkpoint

import seedwise
from seedwise.labels import THREE_WAY

ROOT = Path(__file__).parents[1]
CALL_OR_TRAIN = (ROOT / "docs/guide-call-or-train.md").read_text()
USAGE = {"prompt_tokens": 500, "completion_tokens": 2}
SHORT = "--seeds 2 --train-rows 96 --set epochs=1"
CUT = f"{SHORT} --evaluate-rows 60 --set pretrained={SMALL_BERT}"
# `run` is cut down, and a gate that is not met is noted and does not end the script.
WRAPPER = """
set -e
seedwise() {
    if [ "$1" = run ]; then "$program" -m seedwise "$@" $cut --set side_by_side=1
    else "$program" -m seedwise "$@" || { [ $? = 3 ] && echo "$*" >> unmet; }
    fi
}
"""


def follow(text, folder, cut=CUT):
    """Writes each titled block to its file and runs each bash block. Returns what was printed."""
    script = f"program={shlex.quote(sys.executable)} cut={shlex.quote(cut)}{WRAPPER}"
    for kind, name, body in re.findall(r'```(\w+)(?: title="(.+?)")?\n(.*?)```', text, re.S):
        if name:
            (folder / name).write_text(body)
        elif kind == "bash":
            script += body
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path, "COLUMNS": "100", "ORT_DISABLE_TELEMETRY": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.long
def test_the_debiasing_guide(local_sets, tmp_path):
    rte = seedwise.data_show("rte:train")[["premise", "hypothesis", "label"]]
    rte.head(40).to_csv(tmp_path / "augment.csv", index=False)
    follow((ROOT / "docs/guide-debiasing.md").read_text(), tmp_path)

    results = seedwise.open(tmp_path / "results/debias")
    assert list(results.status()["state"]) == ["done"] * (10 + 6)  # with the folds of `shallow`
    chances = results.predictions(on="hans").groupby("model", observed=True)
    assert chances["p_entailment"].mean().nunique() == 5  # each method changed what was learnt
    table = (tmp_path / "table.tex").read_text()
    assert all(word in table for word in (r"\toprule", "product", "augmented", "hans:test"))
    assert "--require better" in (tmp_path / "unmet").read_text()  # 96 rows show nothing


@pytest.mark.long
def test_the_shipping_guide(local_sets, tmp_path):
    rows = seedwise.data_show("anli").sort_values("premise").head(600)
    verdicts = {"entailment": "Supports", "contradiction": "Refutes", "neutral": "Not enough info"}
    rows = rows.assign(verdict=rows["label"].map(verdicts), document=rows["premise"].factorize()[0])
    rows = rows.rename(columns={"premise": "evidence", "hypothesis": "claim"})
    rows[["claim", "evidence", "verdict", "document"]].to_excel(
        tmp_path / "claims.xlsx", index=False
    )
    guide = (ROOT / "docs/guide-shipping.md").read_text()
    printed = follow(guide.replace("--recall 0.9", "--recall 0.7"), tmp_path)  # for so few rows

    (row,) = records("compare", tmp_path / "results/claims", "tuned", "published")
    assert (row["metric"], row["cluster"], row["seeds_a"]) == ("macro_f1", "document", 2)
    assert (
        json.loads((tmp_path / "shipped/tokenizer_config.json").read_text())["model_max_length"]
        == 384
    )
    pair = ("The bridge opened in 1932.", "It is older than 1950.")
    asked = {"model": "tuned-onnx-int8", "positive": "non-entailment", "recall": 0.7}
    ours = seedwise.open(tmp_path / "results/claims").predict(pair, **asked).iloc[0]
    verdict, score = re.search(r"^(flagged|passed) (\S+)$", printed, re.M).groups()
    assert float(score) == pytest.approx(1 - ours["p_entailment"], abs=1e-5)
    assert (verdict == "flagged") == ours["flagged"]


@pytest.mark.parametrize(
    "checkpoint",
    [
        pytest.param(None, marks=pytest.mark.long),
        pytest.param(MINILM, marks=pytest.mark.slow),
    ],
)
def test_the_faithfulness_guide(checkpoint, real_data, tmp_path):
    with gzip.open(real_data / "faithbench/with_detectors.csv.gz") as file:
        (tmp_path / "faithbench.csv").write_bytes(file.read())
    guide = (ROOT / "docs/guide-faithfulness.md").read_text()
    model = checkpoint or tiny_checkpoint(tmp_path / "tiny", labels=THREE_WAY)
    printed = follow(guide.replace(MINILM, str(model)), tmp_path).splitlines()

    shown = re.findall(r"^(hhem\S*|minilm) +(\S.*?) *\d?$", guide, re.M)
    assert len(shown) == 4
    assert re.search(r"^ +1 +0\.\d{4} .*$", guide, re.M)[0] in printed  # the threshold's row
    for name, figures in shown:
        if checkpoint or name != "minilm":  # ranks depend on the others, so only the values count
            numbers = set(re.findall(r"0\.\d{4}", figures))
            assert any(
                line.startswith(f"{name} ") and numbers <= {*line.split()} for line in printed
            )
    assert all((tmp_path / name).exists() for name in ("curve.pdf", "checkers/report.html"))
    assert any(line.startswith("Chosen on faithbench:all: a threshold") for line in printed)


@pytest.mark.long
def test_the_guides_comparison_of_options(local_sets, tmp_path):
    steps = CALL_OR_TRAIN.split("## 4.")[0].replace("[154, 770, 3000, 10003]", "[154, 308]")
    steps = steps.replace("[770, 10003]", "[154]\nepochs = 1").replace("@10003", "@308")
    (hosted,) = re.findall(r"```toml\n(.*?)```", steps, re.S)
    with endpoint(lambda request: with_choice("card arrival", body={"usage": USAGE})) as server:
        hosted = hosted.replace("https://api.example.com/v1", server.url)
        hosted = hosted.replace('api_key_env = "MY_KEY"\n', "")
        steps = steps.replace("[models.words]", f"{hosted}[models.words]").replace("@3000", "@154")
        printed = follow(steps, tmp_path, "--seeds 2 --evaluate-rows 12")

    costs = seedwise.open(tmp_path / "results/options").cost().set_index("model")
    assert {*costs.index} == {"names", "prompted", "hosted", "words", "vectors", "tuned"}
    assert (costs["ms_per_row"] > 0).all() and "verdict" in printed
    assert costs.loc["hosted", "price_per_1000"] == pytest.approx((500 * 0.15 + 2 * 0.6) / 1000)


@pytest.mark.long
def test_the_guides_router_abstains_is_served_and_gains_an_intent(local_sets, tmp_path):
    rows = pd.read_csv(local_sets / "intents/clinc150_out_of_scope.csv.gz").to_numpy().tolist()
    clinc = {"oos_val": rows[:200], "train": [["set a timer", "timer"]], "oos_test": rows[200:]}
    (tmp_path / "data_full.json").write_text(json.dumps(clinc))
    steps = CALL_OR_TRAIN.split("## 4.")[1].replace("--accuracy 0.95", "--accuracy 0.8")
    steps = steps.replace("train = [", "sample_seed = 0\ntrain = [")  # one model, as with all rows
    printed = follow(steps, tmp_path, "--train-rows 700 --seeds 1 --evaluate-rows 400")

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
def test_the_readmes_walk_through(local_sets, tmp_path):
    pairs = seedwise.data_show("sick:train")[["premise", "hypothesis", "label"]]
    pairs.head(500).to_csv(tmp_path / "pairs.csv", index=False)
    section = (ROOT / "README.md").read_text().split("## From your own CSV")[1].split("\n## ")[0]
    assert "verdict" in follow(section, tmp_path)
    assert (tmp_path / "results/mine/report.html").exists()
