"""`changes`, against plain counting and Zhou et al.'s BERT seeds."""

from itertools import permutations

import numpy as np
import pytest
from support.cli import records
from support.cli import seedwise as command
from support.report import built
from support.studies import Maker, answers, pair_set

import seedwise
from seedwise.labels import THREE_WAY, TWO_WAY
from seedwise.store.catalog import Derivation, Factor

GOLD = np.arange(300) % 3
NAMES = np.array(THREE_WAY)
NEW, OLD = answers(GOLD, 0.8, 4, seed=1), answers(GOLD, 0.7, 3, seed=2)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """On validation rows, seed 2 of `new` is the best."""
    test = pair_set("s:test", GOLD, topic=["a", "b"] * 150)
    validation, on_validation = pair_set("s:validation", GOLD), answers(GOLD, 0.6, 4)
    on_validation[2] = GOLD
    maker = Maker(tmp_path_factory.mktemp("changes"))
    maker.runs("new", {test: NEW, validation: on_validation}, validation=validation.fingerprint)
    return maker.runs("old", {test: OLD}).runs("one", {test: OLD[:1]}).study


def test_the_rows_are_those_whose_answer_differs(study):
    rows = study.changes("new", "old", by="topic").sort_values("row")
    new, old = NEW[2], OLD[0]
    changed = np.flatnonzero(new != old)
    kinds = np.where(
        old == GOLD, "newly wrong", np.where(new == GOLD, "newly right", "still wrong")
    )
    assert rows["row"].tolist() == changed.tolist()
    for name, values in {"label": NAMES[GOLD], "old": NAMES[old], "new": NAMES[new]}.items():
        assert rows[name].tolist() == values[changed].tolist()
    assert rows["change"].tolist() == kinds[changed].tolist()
    assert rows["premise"].tolist() == [f"s:test premise {n}" for n in changed]
    assert rows["topic"].tolist() == ["ab"[n % 2] for n in changed]
    assert rows["new_right"].tolist() == (NEW == GOLD).mean(0)[changed].tolist()
    said = rows.attrs["notes"][0]
    assert "old (seed 0, the first) to new (seed 2, the best on s:validation)" in said
    assert f"{(kinds[changed] == 'newly wrong').sum()} newly wrong, " in said


def test_the_changes_that_most_runs_confirm_come_first(study):
    rows = study.changes("new", "old").query("change == 'newly wrong'")
    assert (rows["old_right"] - rows["new_right"]).is_monotonic_decreasing
    top = study.changes("new", "old", top=2)
    assert top["change"].value_counts().tolist() == [2, 2, 2]
    assert top["row"][:2].tolist() == rows["row"][:2].tolist()


def test_each_class_has_its_totals_and_the_mean_over_pairs_of_seeds(study):
    table = study.changes("new", "old", new_seed=1, old_seed=2, per_class=True)
    for row in table.itertuples():
        is_in = NAMES[GOLD] == row.label
        new, old = NEW[:, is_in] == GOLD[is_in], OLD[:, is_in] == GOLD[is_in]
        assert (row.newly_wrong, row.newly_right) == (
            (old[2] > new[1]).sum(),
            (old[2] < new[1]).sum(),
        )
        for mean, runs in ((row.new_reseeding, new), (row.old_reseeding, old)):
            assert mean == pytest.approx(np.mean([(a > b).sum() for a, b in permutations(runs, 2)]))
    assert f"{table['old_reseeding'].sum():.0f} newly wrong for old" in table.attrs["notes"][0]


def test_one_run_tells_nothing_of_reseeding(study):
    table = study.changes("new", "one", per_class=True)
    assert table["old_reseeding"].isna().all() and "for one" not in table.attrs["notes"][0]


def test_an_export_is_compared_with_the_seed_that_it_was_made_from(tmp_path):
    test, maker = pair_set("s:test", GOLD), Maker(tmp_path)
    source = Derivation(kind="onnx", model="m", condition="abcd", seed=2)
    maker.runs("m", {test: NEW}, hash="abcd")
    maker.runs("m-onnx", {test: NEW[2:3]}, seeds=[None], origin="checkpoint", derived_from=source)
    rows = maker.study.changes("m-onnx", "m")
    assert rows.empty and "m (seed 2, the exported run)" in rows.attrs["notes"][0]


def test_the_best_seed_is_found_if_an_earlier_seed_has_no_validation_predictions(tmp_path):
    test, validation = pair_set("s:test", GOLD), pair_set("s:validation", GOLD)
    on_validation, chosen = answers(GOLD, 0.6, 3), {"validation": validation.fingerprint}
    on_validation[1] = GOLD
    maker = Maker(tmp_path).runs("old", {test: OLD}).runs("new", {test: NEW[:1]}, **chosen)
    maker.runs("new", {test: NEW[1:], validation: on_validation}, seeds=[1, 2, 3], **chosen)
    assert "new (seed 2, the best on" in maker.study.changes("new", "old").attrs["notes"][0]


def test_a_small_mean_over_pairs_of_seeds_is_not_rounded_to_zero(tmp_path):
    runs, maker = np.array([GOLD, GOLD]), Maker(tmp_path)
    runs[1, 0] = 1
    rows = maker.runs("m", {pair_set("s:test", GOLD): runs}).study.changes(
        "m", "m", new_seed=1, old_seed=0
    )
    assert "on average 0.5 newly wrong" in rows.attrs["notes"][0]


def test_runs_that_differ_in_prompts_and_seeds_are_said_to(tmp_path):
    test, maker = pair_set("s:test", GOLD), Maker(tmp_path)
    maker.runs("old", {test: OLD[:1]}).runs("asked", {test: NEW}, origin="prompted")
    with maker.folder.editing() as catalog:
        for number, run in enumerate(catalog.runs[1:]):
            run.seed, run.factor = (
                number // 2,
                Factor(name="prompt", level=str(number % 2), crossed=True),
            )
    notes = maker.study.changes("asked", "old").attrs["notes"]
    assert any("a change of prompt or seed alone" in note for note in notes)


@pytest.mark.parametrize(
    ("names", "asked", "said"),
    [
        (("new", "new"), {}, "--new-seed and --old-seed"),
        (("new", "old"), {"old_seed": 3}, "--old-seed: old has no seed 3.*0, 1 and 2"),
        (("new", "old"), {"per_class": True, "top": 3}, "--per-class"),
        (("new", "odl"), {}, 'Did you mean "old"'),
    ],
)
def test_wrong_flags_are_refused(study, names, asked, said):
    with pytest.raises(seedwise.SeedwiseError, match=said):
        study.changes(*names, **asked)


def test_a_two_way_model_is_compared_two_way(tmp_path):
    test, maker = pair_set("s:test", GOLD), Maker(tmp_path)
    maker.runs("three", {test: NEW[:1]}).runs("two", {test: np.minimum(NEW[:1], 1)}, labels=TWO_WAY)
    rows = maker.study.changes("two", "three")
    assert rows.empty and "0 newly wrong" in rows.attrs["notes"][0]


def test_common_rows_are_matched_by_their_texts(tmp_path):
    whole, maker = pair_set("s:test", GOLD), Maker(tmp_path)
    kept = np.arange(299, 99, -1)
    texts = {name: whole.rows[name].iloc[kept].tolist() for name in ("premise", "hypothesis")}
    maker.runs("old", {whole: OLD[:1]})
    maker.runs("new", {pair_set("t:test", GOLD[kept], **texts): NEW[:1, kept]})
    rows = maker.study.changes("new", "old", common_rows=True)
    changed = np.flatnonzero(NEW[0] != OLD[0])
    assert {*rows["premise"]} == {f"s:test premise {n}" for n in changed if n >= 100}


def test_people_get_the_totals_and_a_few_rows_and_programs_get_all(study):
    printed = " ".join(command("changes", study.path, "new", "old").stdout.split())
    assert "change of seed alone" in printed and "by class" in printed and "first 10" in printed
    rows = records("changes", study.path, "new", "old")
    assert len(rows) == (NEW[2] != OLD[0]).sum()
    assert {"on", "row", "id", "label", "old", "new", "change", "premise"} <= {*rows[0]}


def changes_section(path, **asked):
    return next((s for s in built(path, **asked).sections if s.name == "changes"), None)


def test_the_report_states_the_commands_totals_against_a_baseline(study):
    assert changes_section(study.path) is None
    (finding,) = changes_section(study.path, baseline="old").findings
    assert " ".join(finding.sentences) == " ".join(study.changes("new", "old").attrs["notes"][:2])
    private = changes_section(study.path, baseline="old", examples=False)
    assert "premise" not in str(private.blocks)


def test_the_report_compares_a_model_with_its_earlier_recipe(tmp_path):
    test, maker = pair_set("s:test", GOLD), Maker(tmp_path)
    maker.runs("m", {test: OLD}, recipe="0123abcd", current=False).runs("m", {test: NEW})
    (finding,) = changes_section(tmp_path).findings
    assert finding.sentences[0] in " ".join(maker.study.changes("m", "m@0123abcd").attrs["notes"])


def test_zhou_et_als_seeds_1_and_2(local_sets, tmp_path):
    files = sorted(local_sets.glob("predictions/zhou2020-logits/seed_*/mnli/*"))
    order = ["contradiction", "entailment", "neutral"]
    seedwise.import_predictions(tmp_path, files, model="bert", on="mnli", labels=order)
    table = seedwise.open(tmp_path).changes("bert", "bert", new_seed=2, old_seed=1, per_class=True)
    assert (table["newly_wrong"].sum(), table["newly_right"].sum()) == (275, 274)
    assert table["old_reseeding"].sum() / 9815 == pytest.approx(0.0302, abs=5e-5)
