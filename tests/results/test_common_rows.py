"""Comparing across editions: on the rows that two sets share, and with an earlier recipe."""

from dataclasses import replace

import numpy as np
import pytest
from support.studies import Maker, answers, only, pair_set

from seedwise import SeedwiseError

GOLD = np.arange(300) % 3
WHOLE = pair_set("x:test", GOLD, doc=np.arange(300) // 10)
A, B = answers(GOLD, 0.85, 3), answers(GOLD, 0.75, 4, seed=1)
NUMBERS = ["examples", "value_a", "value_b", "ci_low", "ci_high", "p_value"]


def cut(rows, name, **changes):
    kept = WHOLE.rows.iloc[rows].reset_index(drop=True).assign(row=range(len(rows)))
    return replace(WHOLE, name=name, rows=kept, **changes)


@pytest.mark.parametrize("options", [{}, {"by": "label"}, {"metric": "mcc"}, {"cluster": "doc"}])
def test_common_rows_give_what_a_set_of_just_those_rows_would(options, tmp_path):
    of_a, of_b, both = np.arange(200), np.arange(299, 79, -1), np.arange(80, 200)
    apart, together = Maker(tmp_path / "apart"), Maker(tmp_path / "together")
    apart.runs("a", {cut(of_a, "one"): A[:, of_a]}).runs("b", {cut(of_b, "other"): B[:, of_b]})
    shared = cut(both, "both")
    together.runs("a", {shared: A[:, both]}).runs("b", {shared: B[:, both]})
    with pytest.raises(SeedwiseError, match="use --common-rows"):
        apart.study.compare("a", "b")
    found = apart.study.compare("a", "b", common_rows=True, **options)
    expected = together.study.compare("a", "b", **options)
    assert found[NUMBERS].to_numpy() == pytest.approx(expected[NUMBERS].to_numpy())
    assert "Compared on the 120 rows that both models have" in " ".join(found.attrs["notes"])


def test_rows_whose_gold_label_differs_are_left_out_and_either_sets_clusters_count(tmp_path):
    other = cut(np.arange(300), "other", group="doc")
    other.rows.loc[:9, "label"] = other.rows["label"][1:11].to_numpy()
    study = Maker(tmp_path).runs("a", {WHOLE: A}).runs("b", {other: B}).study
    frames = [study.compare(*names, common_rows=True) for names in ("ab", "ba")]
    one, turned = map(only, frames)
    assert (one.examples, one.cluster, one.value_b) == (290, "doc", (B == GOLD)[:, 10:].mean())
    assert one.ci_low == pytest.approx(-turned.ci_high)
    assert "gold labels differ: 10 rows" in " ".join(frames[0].attrs["notes"])


def test_a_model_meets_its_earlier_recipe_by_its_hash(tmp_path):
    maker = Maker(tmp_path).runs("m", {WHOLE: A}, train="t").runs("same", {WHOLE: B}, train="t")
    maker.runs("m", {WHOLE: B}, train="t", recipe="0123abcd", current=False, hash="old")
    expected = only(maker.study.compare("m", "same"))[NUMBERS]
    for name in ("0123abcd", "m@0123abcd", "m@t@0123abcd"):
        found = only(maker.study.compare("m", name))
        assert found[NUMBERS].equals(expected) and found.recipe_b == "0123abcd"
        assert "m@t is better than m@t@0123abcd" in found.summary
    with pytest.raises(SeedwiseError, match='Did you mean "0123abcd"'):
        maker.study.compare("m", "m@0123abce")
