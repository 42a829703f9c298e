import hashlib

import numpy as np
import pandas as pd
import pytest
from support.advice import advised
from support.data import INPUTS, SIX, C, E, N, made_up, refusal, triples, write, write_csv

from seedwise.data import checks
from seedwise.data.library import Library, load_source
from seedwise.data.local_copies import data_spec
from seedwise.spec.data import DataSpec

SPLITS = ("train", "validation", "test")


def library_of(**keys):
    return Library({"mine": DataSpec(**keys)})


def split_of(library, column="id", splits=SPLITS):
    return {key: s for s in splits for key in library.load(f"mine:{s}").rows[column]}


def documents(count):
    return made_up(count).assign(doc=[f"d{i // 4}" for i in range(count)])


@pytest.fixture
def copies(tmp_path, monkeypatch):
    for name, count in (("train", 200), ("dev", 30), ("other", 20)):
        made_up(count).to_csv(tmp_path / f"{name}.csv", index=False)
    table = '[data.mnli]\ntrain = "train.csv"\nmatched = "dev.csv"\nmismatched = "other.csv"\n'
    write(tmp_path / "data.toml", table)
    monkeypatch.setenv("SEEDWISE_DATA", str(tmp_path))
    return tmp_path


def test_a_local_copy_takes_the_place_of_a_download_and_says_that_it_is_partial(copies):
    data = Library().training("mnli")
    assert (data.train.on, data.validation.on) == ("mnli:train", "mnli:matched")
    assert data.held_out is data.validation
    assert "200 of 392,702 rows" in data.train.notes[0].text
    assert "williams2018" in data.train.citation
    assert Library().load("MNLI:validation_mismatched").on == "mnli:mismatched"


def test_the_studys_files_come_before_local_copies(copies):
    library = Library({"mnli": DataSpec(matched="clean.jsonl")}, INPUTS)
    assert triples(library.load("mnli")) == SIX
    assert not library.at_hand("mnli:train")
    assert 'add train = "FILE"' in refusal(library.training, "mnli")
    added = Library({"mnli": DataSpec(matched="clean.jsonl", train="excel-german.csv")}, INPUTS)
    assert triples(added.training("mnli").train) == SIX


def test_a_table_without_files_adds_a_holdout_split_to_choose_on(copies):
    data = Library({"mnli": DataSpec(holdout=0.2)}).training("mnli")
    assert (data.validation.on, data.held_out.on) == ("mnli:holdout", "mnli:matched")
    assert 25 < len(data.validation.rows) < 55
    assert sorted([*data.train.rows["id"], *data.validation.rows["id"]]) == sorted(made_up(200).id)
    assert "Set `holdout`" in refusal(Library().load, "mnli:holdout")
    assert "Set `holdout`" not in refusal(library_of(test=made_up(9)).load, "mine:holdout")


def test_the_advice_on_a_missing_split_works():
    rows = made_up(50)
    assert "Write mine:train" in refusal(library_of(train=rows).load, "mine")
    assert len(library_of(train=rows).load("mine:train").rows) == 50
    assert "`shares`" in refusal(
        library_of(file=rows, shares=[0.5, 0, 0.5]).load, "mine:validation"
    )
    assert library_of(file=rows, shares=[0.4, 0.2, 0.4]).load("mine:validation").labelled


def test_a_local_copys_numbers_are_not_taken_for_the_published_order():
    library = Library({"sick": DataSpec(test="numbers.csv")}, INPUTS)
    assert "what such numbers mean" in refusal(library.load, "sick")
    options = advised(refusal(library.load, "sick"), "--set-labels")
    assert triples(library.load("sick", options=options)) == SIX


def test_planning_needs_no_download():
    library = Library()
    assert not library.at_hand("snli:train") and not library.training_at_hand("snli")
    assert library.official_rows("snli:train") == 549_367
    assert library.official_rows("rte") == 277
    assert library.name_of(str(INPUTS / "clean.jsonl")) == "clean"


def test_a_bare_name_means_test_only_where_it_has_labels():
    rows = made_up(9)
    assert library_of(validation=rows, test=rows).load("mine").split == "test"
    hidden = library_of(validation=rows, test=rows.drop(columns="label"))
    assert hidden.load("mine").split == "validation"
    assert hidden.load("mine:test").labelled == 0


@pytest.mark.parametrize(
    ("ref", "cause"),
    [
        ("snil", 'Did you mean "snli"'),
        ("snli:tset", 'Did you mean "test"'),
        ("claen.jsonl", 'does not exist. Did you mean "clean.jsonl"'),
        ("../inputs", "is a folder"),
        ("empty", "names no file"),
    ],
)
def test_a_wrong_name_is_refused_with_the_nearest(ref, cause):
    assert cause in refusal(Library({"empty": DataSpec()}, INPUTS).load, ref)


def test_a_set_without_a_training_split_cannot_be_trained_on():
    assert 'no split "train"' in refusal(Library().training, "breaking-nli")


def test_a_wrong_data_toml_names_its_key(copies):
    write(copies / "data.toml", '[data.snli]\ntrian = "train.csv"\n')
    assert '[data.snli]: unknown key "trian". Did you mean "train"' in refusal(Library().names)
    (copies / "data.toml").unlink()
    assert "no data.toml" in refusal(Library().names)


@pytest.mark.parametrize(
    "keys",
    [{"shares": [0.8, 0.1, 0.2]}, {"file": "a", "test": "b"}, {"encoding": "x"}, {"labels": ["a"]}],
)
def test_impossible_settings_are_refused(keys):
    assert refusal(data_spec, keys, "here").startswith("here")


def test_a_file_is_whole_when_evaluated_and_split_when_trained_on(tmp_path):
    made_up(300).to_csv(tmp_path / "pairs.csv.gz", index=False)
    library = Library({}, tmp_path)
    whole, data = library.load("pairs.csv.gz"), library.training("pairs.csv.gz")
    assert (whole.on, len(whole.rows), data.held_out.on) == ("pairs:all", 300, "pairs:test")
    assert library.load("pairs.csv.gz:test") is data.held_out
    assert sum(len(part.rows) for part in (data.train, data.validation, data.held_out)) == 300
    assert data.held_out.rows["row"].tolist() == list(range(len(data.held_out.rows)))


def test_a_file_never_takes_another_sets_name(tmp_path):
    library = Library({}, tmp_path)
    for name in ("a/test.csv", "b/test.csv", "sick.csv"):
        write_csv(tmp_path / name, SIX)
    assert library.training("sick.csv").held_out.on == "sick.csv:test"
    library.load("a/test.csv")
    assert "would both be called" in refusal(library.load, "b/test.csv")


def test_a_file_to_predict_needs_no_labels():
    pairs = load_source(made_up(3).drop(columns="label"), labelled=False)
    assert (pairs.labels, pairs.labelled, len(pairs.rows)) == ((), 0, 3)


def test_splits_have_their_shares_and_ignore_the_order_of_rows():
    rows = made_up(5000)
    where = split_of(library_of(file=rows, shares=[0.7, 0.1, 0.2]))
    shares = pd.Series(where).value_counts(normalize=True)[list(SPLITS)]
    assert np.allclose(shares, [0.7, 0.1, 0.2], atol=0.02)
    assert split_of(library_of(file=rows[::-1], shares=[0.7, 0.1, 0.2])) == where


def test_a_groups_split_is_the_documented_hash_of_its_name():
    for doc, split in split_of(library_of(file=documents(400), group="doc"), "doc").items():
        digest = hashlib.blake2b(doc.encode(), digest_size=4, person=b"split").digest()
        point = int.from_bytes(digest, "big") / 2**32
        assert split == SPLITS[(point >= 0.8) + (point >= 0.9)]


def test_no_group_is_in_two_splits_and_new_rows_move_none():
    splits = (*SPLITS, "holdout")
    before = split_of(library_of(file=documents(400), group="doc", holdout=0.2), splits=splits)
    rows = documents(1002).sample(frac=1, random_state=0)
    library = library_of(file=rows, group="doc", holdout=0.2)
    after = split_of(library, splits=splits)
    assert before.items() <= after.items()
    assert rows["id"].map(after).groupby(rows["doc"]).nunique().max() == 1
    assert library.load("mine").group == "doc"


def test_numbered_groups_stay_put_when_a_named_one_is_added_or_the_format_changes(tmp_path):
    rows = made_up(200).assign(doc=np.arange(200) // 2 * 1.0)
    rows.to_excel(tmp_path / "a.xlsx", index=False)
    more = pd.concat([rows.astype({"doc": int}), made_up(201)[-1:].assign(doc="new")])
    before = split_of(library_of(file=tmp_path / "a.xlsx", group="doc"))
    assert before.items() <= split_of(library_of(file=more, group="doc")).items()


def test_copies_of_a_pair_never_cross_splits():
    data = library_of(file=pd.concat([made_up(300)] * 2)).training("mine")
    assert checks.overlap(data.train, data.held_out) == 0


def test_a_tiny_file_still_fills_every_split_unless_it_is_grouped():
    assert set(split_of(library_of(file=made_up(4))).values()) == set(SPLITS)
    assert "only 2 values of doc" in refusal(split_of, library_of(file=documents(8), group="doc"))
    assert len(library_of(file=documents(8), group="doc", shares=[0, 0, 1]).load("mine").rows) == 8


def test_a_missing_group_is_refused_and_a_shared_one_is_noted():
    rows = documents(40)
    blank = library_of(file=rows.assign(doc=rows["doc"].where(rows.index != 6)), group="doc")
    assert "row 7" in refusal(blank.load, "mine")
    leaky = library_of(train=rows[:30], test=rows[30:], group="doc").load("mine")
    assert "2 rows of mine:test share their doc" in leaky.notes[0].text


def test_balance_duplicates_and_overlap_agree_with_plain_counting():
    rng = np.random.default_rng(0)

    def draw(count):
        texts = rng.choice(["a", "A", "ab", "b", "bc", "c", "é", "É", "d"], (count, 2))
        rows = [(*pair, rng.choice([E, N, "-"])) for pair in texts.tolist()]
        return load_source(pd.DataFrame(rows, columns=["premise", "hypothesis", "label"]))

    small, large = draw(20), draw(60)
    keys = {p: [(a.lower(), b.lower()) for a, b, _ in triples(p)] for p in (small, large)}
    labels = [label for *_, label in triples(large)]
    assert checks.balance(large) == {name: labels.count(name) for name in (E, N, C)}
    assert checks.duplicates(large) == 60 - len(set(keys[large]))
    for train, other in ((small, large), (large, small)):
        assert checks.overlap(train, other) == sum(key in keys[train] for key in keys[other])


REAL = {
    "snli:train": (33_063, 11_038, 10_975, 11_050),
    "snli:validation": (10_000, 3_329, 3_235, 3_278),
    "snli:test": (10_000, 3_368, 3_219, 3_237),
    "mnli:train": (14_902, 4_774, 5_244, 4_884),
    "mnli:matched": (10_000, 3_479, 3_123, 3_213),
    "mnli:mismatched": (10_000, 3_463, 3_129, 3_240),
    "sick:train": (4_500, 1_299, 2_536, 665),
    "sick:validation": (500, 144, 282, 74),
    "sick:test": (4_927, 1_414, 2_793, 720),
    "dnli:train": (8_307, 2_718, 2_665, 2_924),
    "dnli:validation": (3_158, 1_078, 1_023, 1_057),
    "scitail:validation": (1_304, 657, 647),
    "scitail:test": (2_126, 842, 1_284),
    "rte:train": (2_490, 1_249, 1_241),
    "rte:validation": (277, 146, 131),
    "rte:test": (3_000, 0, 0),
    "wnli:train": (635, 312, 323),
    "wnli:validation": (71, 31, 40),
    "wnli:test": (146, 0, 0),
    "qnli:validation": (5_463, 2_702, 2_761),
    "hans:test": (30_000, 15_000, 15_000),
    "breaking-nli:test": (8_193, 982, 47, 7_164),
    "anli:test": (3_200, 1_070, 1_068, 1_062),
}


@pytest.mark.long
@pytest.mark.parametrize("ref", REAL)
def test_real_files_have_their_published_row_and_label_counts(local_sets, ref):
    pairs = Library().load(ref)
    assert (len(pairs.rows), *checks.balance(pairs).values()) == REAL[ref]


def test_real_sets_keep_their_slices_and_their_awkward_texts(local_sets):
    library = Library()
    hans = library.load("hans").rows
    assert hans.iloc[:, 5:].nunique().to_dict() == {"heuristic": 3, "subcase": 30, "template": 60}
    assert (library.load("mnli:train").rows["hypothesis"] == "n/a").sum() == 2
    assert [len(library.load(f"anli:test_r{i}").rows) for i in (1, 2, 3)] == [1000, 1000, 1200]
    glue = library.load(str(local_sets / "glue/MNLI/dev_matched.first-1.tsv.gz"))
    assert triples(glue) == triples(library.load("mnli"))[:1]
