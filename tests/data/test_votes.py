"""Human votes, as annotators' labels or as counts."""

import json

import pandas as pd
import pytest
from support.advice import options_of

import seedwise
from seedwise.data.library import Library, load_source
from seedwise.labels import THREE_WAY

E, N, C = THREE_WAY
HUMAN = [f"human_{label}" for label in THREE_WAY]
ROWS = pd.DataFrame({"premise": ["a", "b"], "hypothesis": "h", "label": [E, C]})


@pytest.mark.parametrize(
    ("columns", "votes"),
    [
        ({"a": [E, "Contradiction"], "b": [E, ""], "c": [N, "-"]}, ["a", "b", "c"]),
        ({"all": [json.dumps([E, N, E]), json.dumps([C])]}, ["all"]),
        ({"n": ["[0, 1, 2]", "[1, 0, 0]"]}, {C: "n.0", N: "n.1", E: "n.2"}),
        (
            dict(zip(HUMAN, [[2, None], [1, 0], [0, 1]], strict=True)),
            dict(zip(THREE_WAY, HUMAN, strict=True)),
        ),
    ],
)
def test_every_layout_gives_the_same_counts_and_the_same_fingerprint(columns, votes, tmp_path):
    ROWS.assign(**columns).to_csv(tmp_path / "set.csv", index=False)
    pairs = load_source(tmp_path / "set.csv", {"votes": votes})
    assert pairs.has_votes and pairs.rows[HUMAN].to_numpy().tolist() == [[2, 1, 0], [0, 0, 1]]
    assert pairs.fingerprint == load_source(ROWS).fingerprint


@pytest.mark.parametrize(
    ("votes", "said"),
    [
        (["yes", "no"], "of counts as --votes CLASS=COLUMN"),
        ({E: "yes", C: "no"}, "Name a column for each of those"),
        ({E: "yes", N: "bad", C: "no"}, 'row 2: "-1" in "bad" is not a number of votes'),
        ({E: "yes", N: "yes", C: "no"}, "named twice"),
        ({E: "yes", N: "mabye", C: "no"}, 'no column "mabye" for the votes'),
        (["rater"], 'no column "rater" for the votes'),
    ],
)
def test_votes_that_do_not_fit_are_refused(votes, said):
    rows = ROWS.assign(yes=[7, 1], maybe=[2, 2], no=[1, 7], bad=[1, -1])
    with pytest.raises(seedwise.SeedwiseError, match=said):
        load_source(rows, {"votes": votes})
    counted = load_source(rows, options_of("--votes", f"{E}=yes,{N}=maybe,{C}=no"))
    assert counted.rows[HUMAN].to_numpy().tolist() == [[7, 2, 1], [1, 2, 7]]


def test_a_column_that_is_only_named_like_votes_is_none():
    assert not load_source(ROWS.assign(**dict.fromkeys(HUMAN, 1))).has_votes


@pytest.mark.parametrize(
    ("name", "balance"), [("chaosnli-snli", [421, 813, 280]), ("chaosnli-mnli", [741, 583, 275])]
)
def test_chaosnli_has_its_votes_and_no_column_that_gives_the_label_away(name, balance, local_sets):
    rows = Library().load(name).rows
    assert list(rows)[5:] == [*HUMAN, "entropy"] and (rows[HUMAN].sum(axis=1) == 100).all()
    assert rows["label"].value_counts()[list(THREE_WAY)].tolist() == balance
