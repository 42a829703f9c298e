"""`data artefacts`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.cli import records
from support.cli import seedwise as command
from support.data import C, E, N, refusal

from seedwise.api.data import data_artefacts
from seedwise.data.library import Library


def noise(rows, shares=(0.5, 0.3, 0.2), seed=0, words=400):
    """Texts of common and rare words, with labels that have nothing to do with them."""
    random = np.random.default_rng(seed)
    odds = 1 / np.arange(1, words + 1)

    def texts():
        drawn = random.choice(words, (rows, 6), p=odds / odds.sum())
        return [" ".join(f"w{n}" for n in text) for text in drawn]

    labels = random.choice([E, N, C], rows, p=shares)
    return pd.DataFrame({"premise": texts(), "hypothesis": texts(), "label": labels})


def planted():
    rows = noise(900)
    chosen = [*rows.index[rows["label"] == C][:36], *rows.index[rows["label"] == E][:4]]
    rows.loc[chosen, "hypothesis"] += " Zebra, zebra."
    return rows


def test_a_planted_word_is_the_only_find_and_has_the_defined_z_and_exact_p():
    rows = planted()
    unlabelled = rows.head(50).assign(label="-", hypothesis="zebra")
    (found,) = data_artefacts(pd.concat([rows, unlabelled])).to_dict("records")
    prior = (rows["label"] == C).mean()
    texts = [" ".join(rows[side]).lower().replace(",", "").replace(".", "") for side in rows]
    tests = 3 * sum(len(set(text.split())) for text in texts[:2])
    exact = stats.binomtest(36, 40, prior, alternative="greater").pvalue
    assert found == {
        "side": "hypothesis",
        "word": "zebra",
        "label": C,
        "count": 40,
        "share": 0.9,
        "z": pytest.approx((0.9 - prior) / np.sqrt(prior * (1 - prior) / 40)),
        "prior": pytest.approx(prior),
        "z_uniform": pytest.approx((0.9 - 1 / 3) / np.sqrt(2 / 9 / 40)),
        "p_adjusted": pytest.approx(exact * tests, rel=0.1, abs=0),
    }


def test_rare_words_in_a_rare_class_are_no_finds_though_their_z_is_beyond_bonferronis():
    rows = noise(1_500, shares=(0.9, 0.08, 0.02), words=3_000)
    has = rows["hypothesis"].str.get_dummies(" ")
    prior, counts = (rows["label"] == C).mean(), has.sum()
    z = (has[rows["label"] == C].sum() / counts - prior) / np.sqrt(prior * (1 - prior) / counts)
    assert (z > stats.norm.isf(0.05 / (6 * len(counts)))).sum() > 10
    assert data_artefacts(rows).empty


def test_a_repeated_premise_is_one_piece_of_evidence():
    rows = noise(900)
    rows.loc[rows.index[rows["label"] == C][:40], "premise"] = "A zebra grazes."
    assert data_artefacts(rows).empty


def test_rows_of_one_group_are_one_piece_of_evidence():
    rows = planted()
    rows["doc"] = np.where(rows["hypothesis"].str.contains("zebra"), -1, rows.index)
    assert data_artefacts(rows, options={"group": "doc"}).empty
    assert data_artefacts(rows, cluster="doc").empty
    assert len(data_artefacts(rows, options={"group": "doc"}, cluster="row")) == 1
    assert 'Did you mean "doc"' in refusal(data_artefacts, rows, cluster="docs")


def test_false_finds_are_as_rare_as_promised_where_premises_repeat_with_their_label():
    def has_find(seed):
        rows = noise(300, shares=(0.8, 0.15, 0.05), seed=seed)
        copies = np.random.default_rng(seed).zipf(1.6, 300).clip(max=30)
        rows = rows.loc[rows.index.repeat(copies), ["premise", "label"]].reset_index(drop=True)
        return (
            len(data_artefacts(rows.assign(hypothesis=noise(len(rows), seed=seed + 99)["premise"])))
            > 0
        )

    assert sum(map(has_find, range(40))) <= 2


def test_single_texts_and_the_command(tmp_path):
    rows = planted().rename(columns={"hypothesis": "text"}).drop(columns="premise")
    rows.replace({"label": {E: "a", N: "b", C: "c"}}).to_csv(tmp_path / "texts.csv", index=False)
    (found,) = records("data", "artefacts", tmp_path / "texts.csv")
    assert [found[name] for name in ("side", "word", "label")] == ["text", "zebra", "c"]
    noise(90).to_csv(tmp_path / "noise.csv", index=False)
    assert (
        "No word is significantly linked"
        in command("data", "artefacts", tmp_path / "noise.csv").stdout
    )


def test_a_set_without_two_labels_is_refused():
    assert "only one label" in refusal(data_artefacts, noise(30).assign(label=E))
    rows = noise(30).rename(columns={"label": "outcome"})
    assert "--label-column" in refusal(data_artefacts, rows)
    named = data_artefacts(rows, options={"label": "outcome"})
    assert named.attrs["notes"] == data_artefacts(noise(30)).attrs["notes"]


@pytest.mark.parametrize(
    ("name", "word", "rows", "uniform"),
    [("mnli", "no", 666, 23.8), ("snli", "sleeping", 425, 23.4)],
)
def test_a_bare_name_gives_the_known_artefacts_of_the_training_rows(
    local_sets, name, word, rows, uniform
):
    frame, train = data_artefacts(name), Library().load(f"{name}:train").rows
    found = frame.set_index(["side", "word", "label"]).loc["hypothesis", word, C]
    assert (found["count"], round(found["z_uniform"], 1)) == (rows, uniform)
    prior = (train["label"] == C).mean()
    assert found["z"] == pytest.approx(
        (found["share"] - prior) / np.sqrt(prior * (1 - prior) / rows)
    )
    assert (
        frame["z"].is_monotonic_decreasing and len(data_artefacts(f"{name}:validation", top=3)) == 3
    )
    shuffled = train.assign(label=np.random.default_rng(0).permutation(train["label"].tolist()))
    assert data_artefacts(shuffled[["premise", "hypothesis", "label"]]).empty
