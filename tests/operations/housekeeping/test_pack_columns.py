"""Which columns of a pack without text keep their values, and what stands in for the others."""

import json
from dataclasses import replace

import pandas as pd
import pytest
from support import folders
from support.cli import seedwise as command
from support.folders import GOLD, own_set
from support.sharing import found_in, records_in_any_order
from support.studies import Maker, answers, pair_set

import seedwise
from seedwise import SeedwiseError
from seedwise.data.notes import Note
from seedwise.data.stress import stressed
from seedwise.store.folder import Folder

PRIVATE = {
    "id": [f"user{n}@example.org" for n in range(60)],
    "patient": ["Okafor", "Abara", "Lindqvist"] * 20,
    "phone": [5550199, 5550100] * 30,
    "dose": [12.625, 3.375, None] * 20,
    "seen": pd.to_datetime(["2021-03-04", "2020-01-02"] * 30),
    "by_model": ["Astra", "Corsa"] * 30,
}
MARKS = ["@example.org", "Okafor", 5550199, 12.625, "2021-03-04", "Astra"]


def study_of(path, *sets):
    return Maker(path).runs("a", dict.fromkeys(sets, answers(GOLD, 0.7, 2))).path


def packed_rows(folder, out, **options):
    seedwise.folder_pack(folder, out, text=False, **options)
    return [pd.DataFrame(Folder(out).rows(info)) for info in Folder(out).catalog().sets]


@pytest.fixture
def private(tmp_path):
    own = pair_set("own:test", GOLD, **PRIVATE)
    return study_of(tmp_path / "study", own, stressed(own, "typos"))


def test_every_column_gets_stand_ins_and_is_listed(private, tmp_path, caplog):
    plain, edited = packed_rows(private, tmp_path / "pack")
    assert "has placeholders for id, patient, phone, dose, seen and by_model" in caplog.text
    assert "keeps" not in caplog.text
    assert found_in(private, MARKS) == MARKS and found_in(tmp_path / "pack", MARKS) == []
    pd.testing.assert_frame_equal(plain[list(PRIVATE)], edited[list(PRIVATE)])
    for name, values in PRIVATE.items():
        assert (pd.factorize(plain[name])[0] == pd.factorize(pd.Series(values))[0]).all()


def test_stand_ins_do_not_depend_on_the_values(tmp_path):
    """So no candidate can be confirmed, by a hash or by its place in the alphabet."""
    found = []
    for name, values in [("one", ["flu", "asthma", "hiv"]), ("other", ["acne", "zoster", "flu"])]:
        folder = study_of(tmp_path / name, pair_set("own:test", GOLD, diagnosis=values * 20))
        found.append(packed_rows(folder, tmp_path / f"{name}-pack")[0]["diagnosis"].tolist())
    assert found[0] == found[1]


def test_a_value_has_one_stand_in_in_all_sets(tmp_path):
    one = pair_set("own:test", GOLD, ward=[7, 8] * 30)
    other = pair_set("own:validation", GOLD, ward=[8, 9, None] * 20)
    one, other = packed_rows(study_of(tmp_path / "study", one, other), tmp_path / "pack")
    number = [rows["ward"].str.extract(r"(\d+)")[0] for rows in (one, other)]
    assert number[0][1] == number[1][0] and number[1][1] not in set(number[0])


def test_keep_names_the_columns_that_stay(private, tmp_path):
    flags = ["folder", "pack", private, "--out", tmp_path / "pack", "--keep", "phone,model"]
    assert "--no-text" in command(*flags, status=2).stderr
    said = command(*flags, "--keep", "id", "--no-text").stderr
    assert "keeps the values of id, phone and by_model" in " ".join(said.split())
    assert found_in(tmp_path / "pack", MARKS) == ["@example.org", 5550199, "Astra"]


@pytest.mark.parametrize(("name", "said"), [("fone", 'mean "phone"'), ("premise", "--no-text")])
def test_keep_refuses_what_is_no_further_column(name, said, private, tmp_path):
    with pytest.raises(SeedwiseError, match=said):
        seedwise.folder_pack(private, tmp_path / "pack", text=False, keep=name)
    assert not (tmp_path / "pack").exists()


def test_a_built_in_set_keeps_only_its_own_columns(tmp_path, monkeypatch):
    rows = pair_set("x:y", GOLD, **PRIVATE, genre=["fiction", "slate"] * 30).rows.drop(
        columns="row"
    )
    rows.to_csv(tmp_path / "copy.csv", index=False)
    (tmp_path / "data.toml").write_text('[data.mnli]\nmatched = "copy.csv"\n')
    monkeypatch.setenv("SEEDWISE_DATA", str(tmp_path))
    for on in ("mnli", rows.assign(premise="Another one.")):
        folders.imported(tmp_path / "study", "a", answers(GOLD, 0.7, 1), on=on)
    built_in, own = packed_rows(tmp_path / "study", tmp_path / "pack")
    assert built_in["genre"].tolist() == rows["genre"].tolist() and "slate" not in set(own["genre"])
    assert found_in(tmp_path / "pack", MARKS) == []


@pytest.mark.parametrize("separator", [";", " ", ""])
def test_tags_keep_their_slices_and_clusters(separator, tmp_path):
    lists = [[f"Okafor{n % 7}", f"Astra{n % 11}"][: n % 3] for n in range(60)]
    cells = [separator.join(tags) if separator else json.dumps(tags) for tags in lists]
    cells[1], cells[22] = cells[1] + separator, cells[1]  # two spellings of one tag
    own = replace(own_set(kinds=cells), tags={"kinds": separator})
    folder = study_of(tmp_path / "study", own)
    packed_rows(folder, tmp_path / "pack")
    assert found_in(tmp_path / "pack", MARKS) == []
    commands = ["scores --by kinds", "scores --cluster kinds"]
    one, other = (folders.tables(each, commands) for each in (folder, tmp_path / "pack"))
    for name in commands:
        assert records_in_any_order(one[name], "kinds") == records_in_any_order(
            other[name], "kinds"
        )
    seedwise.folder_merge(tmp_path / "pack", folder)
    assert folders.tables(tmp_path / "pack", commands) == one


def test_a_pack_that_kept_private_columns_can_be_packed_again(private, tmp_path):
    """Commit 4b590ce kept them, as --keep does now."""
    packed_rows(private, tmp_path / "old", keep=list(PRIVATE))
    assert found_in(tmp_path / "old", MARKS) == MARKS
    packed_rows(tmp_path / "old", tmp_path / "again")
    packed_rows(private, tmp_path / "direct")
    assert folders.tree(tmp_path / "again") == folders.tree(tmp_path / "direct")


def test_a_folder_of_the_first_release_loses_its_paths_and_columns(tmp_path):
    folder = folders.released(tmp_path)
    for path in folder.glob("runs/*/run.json"):
        path.write_text(path.read_text().replace('"start"', '"/home/okafor/start"'))
    marks = ["/home/okafor", "word order"]
    assert found_in(folder, marks) == marks
    packed_rows(folder, tmp_path / "pack")
    assert found_in(tmp_path / "pack", marks) == []
    merged = seedwise.folder_merge(folder, tmp_path / "pack")
    assert merged["added"].sum() == 0 and not merged.attrs["warnings"]


def test_a_note_quotes_only_columns_and_is_not_repeated_by_a_merge(private, tmp_path):
    note = 'The column "patient" has "Okafor" on 20 rows.'
    with Folder(private).editing() as catalog:
        catalog.sets[0].notes = [Note(note)]
    packed_rows(private, pack := tmp_path / "pack")
    assert Folder(pack).catalog().sets[0].notes == [
        Note(note.replace('"Okafor"', "(withheld text)"))
    ]
    for ours, theirs in [(private, pack), (pack, private)]:
        seedwise.folder_merge(ours, theirs)
        assert Folder(ours).catalog().sets[0].notes == [Note(note)]
