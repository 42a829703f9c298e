"""`threshold --accuracy`, against plain counting, with groups and with out-of-scope rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from statsmodels.stats.proportion import proportion_confint
from support.cli import records
from support.cli import seedwise as command
from support.studies import Maker, only, pair_set

import seedwise
from seedwise.labels import THREE_WAY

CLASSES = ["card", "loan", "transfer"]


def drawn(name, rows, seed, out_of_scope=0.0, classes=CLASSES):
    """Labelled rows, and a calibrated model's probabilities."""
    random = np.random.default_rng(seed)
    logits = 3 * random.normal(size=(rows, 3))
    labels = np.array(classes, object)[(logits + random.gumbel(size=logits.shape)).argmax(1)]
    is_out = random.random(rows) < out_of_scope
    labels[is_out], logits[is_out] = "other", logits[is_out] / 3
    p = special.softmax(logits, axis=1).astype(np.float32)
    frame = pd.DataFrame({"text": [f"{name} {n}" for n in range(rows)], "label": labels})
    return frame, pd.DataFrame(p, columns=classes)


def imported(path, options=None, **splits):
    study = seedwise.Study(path / "study")
    for split, (rows, p) in splits.items():
        rows.to_csv(file := path / f"{split}.csv", index=False)
        study.import_predictions(p, model="m", on=file, fixed=True, options=options)
    return study


def judged(study, **asked):
    return only(study.threshold(on="new", choose_on="known", **asked))


def test_an_answer_to_an_out_of_scope_row_is_an_error(tmp_path):
    splits = {"known": drawn("known", 2000, 0, 0.2), "new": drawn("new", 1500, 1, 0.2)}
    study = imported(tmp_path, {"out_of_scope": "other"}, **splits)
    row = judged(study, accuracy=0.9)
    (known_rows, known), (rows, p) = splits.values()
    answered = known.max(axis=1) >= row["threshold"]
    right = (known.idxmax(axis=1) == known_rows["label"])[answered]
    assert 0.9 <= proportion_confint(right.sum(), len(right), 0.1, "beta")[0] < 0.902

    answered = p.max(axis=1) >= row["threshold"]
    assert row["coverage"] == pytest.approx(answered.mean())
    assert row["accuracy"] == pytest.approx((p.idxmax(axis=1) == rows["label"])[answered].mean())
    assert row["out_of_scope_answered"] == pytest.approx(answered[rows["label"] == "other"].mean())
    assert 0 < row["out_of_scope_answered"] < row["coverage"] and row["examples"] == 1500
    assert (row["goal"], row["confidence"]) == ("accuracy", 0.95)
    notes = " ".join(study.threshold(on="new", choose_on="known", accuracy=0.9).attrs["notes"])
    assert "as an error" in notes and "left out" not in notes + str(row["note"])

    row = judged(study, positive="loan", precision=0.8, calibrate=True)
    flagged = (
        special.softmax(np.log(p.astype(float)) / row["temperature"], 1)[:, 1] >= row["threshold"]
    )
    assert row["precision"] == pytest.approx((rows["label"] == "loan")[flagged].mean())
    assert row["temperature"] == only(study.calibration(on="new", choose_on="known"))["temperature"]


def with_declines(rows, p):
    """The model calls every out-of-scope row so."""
    is_out = (rows["label"] == "other").astype(np.float32)
    return rows, p.mul(1 - is_out, axis=0).assign(other=is_out)


def test_a_row_that_the_model_calls_out_of_scope_passes_no_threshold(tmp_path):
    splits = {name: with_declines(*drawn(name, 500, 0, 0.2)) for name in ("known", "new")}
    study = imported(tmp_path, {"out_of_scope": "other"}, **splits)
    row, in_scope = judged(study, accuracy=0.5), (splits["new"][0]["label"] != "other").mean()
    assert (row["out_of_scope_answered"], row["coverage"]) == (0, pytest.approx(in_scope))
    with pytest.raises(seedwise.SeedwiseError, match=f"{1 - in_scope:.1%} of the rows as out"):
        judged(study, coverage=0.9)


def test_a_flawless_model_on_a_small_sample_is_told_to_get_more_rows(tmp_path):
    _, p = drawn("known", 15, 0)
    sample = pair_set("s:validation", p.to_numpy().argmax(1)).with_note("is cut.", "sample", 900)
    maker = Maker(tmp_path).runs("m", {sample: [p.to_numpy().argmax(1)]}, probabilities=[p])
    with pytest.raises(seedwise.SeedwiseError, match=r"raise `evaluate_rows`.*\nLabel more"):
        maker.study.threshold(accuracy=0.95)


def test_groups_make_the_threshold_stricter_unless_rows_are_said_to_be_independent(tmp_path):
    rows, p = (frame.loc[frame.index.repeat(4)] for frame in drawn("known", 500, 0))
    rows = rows.assign(customer=rows["text"], text=[f"known {n}" for n in range(2000)])
    new, new_p = drawn("new", 300, 1)
    splits = {"known": (rows, p), "new": (new.assign(customer=new["text"]), new_p)}
    study = imported(tmp_path, {"group": "customer"}, **splits)
    by_row = judged(study, accuracy=0.9, cluster="row")["threshold"]
    assert judged(study, accuracy=0.9)["threshold"] > by_row + 0.01


def test_too_few_rows_are_refused_with_advice_that_works(tmp_path):
    study = imported(tmp_path, known=drawn("known", 120, 3), new=drawn("new", 300, 1))
    said = r"(?s)120 rows are too few .* about \d+ such rows.*lower --accuracy or --confidence"
    with pytest.raises(seedwise.SeedwiseError, match=said):
        judged(study, accuracy=0.95)
    assert judged(study, accuracy=0.85)["coverage"] > 0.5
    assert judged(study, accuracy=0.95, confidence=0.5)["coverage"] > 0.3


def test_a_coverage_has_a_confidence_only_on_request(tmp_path):
    study = imported(tmp_path, known=drawn("known", 300, 0), new=drawn("new", 300, 1))
    flags = [study.path, "--on", "new", "--choose-on", "known", "--coverage", 0.8]
    (plain,), (sure,) = (records("threshold", *flags, *f) for f in ([], ["--confidence", 0.95]))
    assert (plain["confidence"], sure["confidence"]) == (None, 0.95)
    assert sure["threshold"] < plain["threshold"]


def test_the_terminal_always_says_what_the_threshold_was_chosen_for(tmp_path):
    splits = {"known": drawn("known", 600, 0, 0.2), "new": drawn("new", 300, 1, 0.2)}
    study = imported(tmp_path, {"out_of_scope": "other"}, **splits)
    flags = ["--accuracy", 0.8, "--choose-on", "known", "--per-seed"]
    printed = " ".join(command("threshold", study.path, *flags).stdout.split())
    assert "with 95% confidence" in printed and "intervals over examples." in printed
    assert "counts as an error" in printed


def test_a_fold_without_a_threshold_flags_every_row(tmp_path):
    rows, p = drawn("new", 96, 0)
    rows["label"] = CLASSES * 32  # 29 are needed, which four folds lack
    row = only(imported(tmp_path, new=(rows, p)).threshold(positive="loan", recall=0.9))
    assert row["recall"] == row["flagged"] == 1 and "For 5 of 5 folds" in row["note"]


def test_two_way_rows_cannot_promise_a_three_way_accuracy(tmp_path):
    def as_pairs(rows, p):
        return rows.rename(columns={"text": "premise"}).assign(hypothesis="h"), p

    known, new = (as_pairs(*drawn(name, 900, 0, classes=list(THREE_WAY))) for name in ("k", "n"))
    known[0].loc[known[0]["label"] != "entailment", "label"] = "non-entailment"
    with pytest.raises(
        seedwise.SeedwiseError, match="does not distinguish neutral from contradiction"
    ):
        judged(imported(tmp_path, known=known, new=new), accuracy=0.9)
