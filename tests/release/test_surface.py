"""What commit 6ed4370 documented keeps working. The two recorded files come from that commit.

Names, flags, keys and fields may be added, and what was required may become optional. Sentences
may be reworded.
"""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import surface
from support.awkward import awkward

import seedwise

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_bytes())
TABLES = json.loads(gzip.decompress(Path(__file__).with_name("tables.json.gz").read_bytes()))
SENTENCES = ("note", "summary")
# Where the release's results were wrong. tests/results/test_verdicts.py has the right ones.
CORRECTED = {
    "scores --metric macro-f1": ["majority"],  # was the baseline's accuracy
    "compare a fixed --bootstrap": ["note"],  # spoke of the seeds needed under a verdict
    "compare a fixed --bootstrap --by note,label": ["note"],
    "compare a b --cluster note": ["ci_low", "ci_high", "p_value", "p_adjusted"],  # uneven clusters
}

NOW_REPEAT = {("seedwise evaluate", "--checkpoint")}  # the release dropped all but the last


@pytest.fixture(scope="module")
def today():
    return surface.declared()


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    home = tmp_path_factory.mktemp("released")
    return {
        "format-1": shutil.copytree(surface.FORMAT_1 / "results", home / "format-1"),
        "awkward": awkward(home / "awkward").path,
    }


@pytest.mark.parametrize("name", RELEASED["python"])
def test_a_public_name_takes_the_same_arguments(name, today):
    then, now = RELEASED["python"][name], today["python"][name]
    assert (then is None) == (now is None)
    required = [argument[:2] for argument in then or () if argument[2] == "required"]
    now = now and [[*a[:2], "required"] if a[:2] in required else a for a in now]
    added = [argument for argument in now or () if argument not in (then or ())]
    assert all(default != "required" for _, _, default in added)
    assert all(argument in now for argument in then or ())
    by_position = [argument for argument in then or () if argument[1] == "POSITIONAL_OR_KEYWORD"]
    assert (now or [])[: len(by_position)] == by_position


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_command_takes_the_same_flags(command, today):
    then, now = RELEASED["commands"][command], today["commands"][command]
    for flag, facts in then.items():
        assert set(facts["choices"]) <= set(now[flag]["choices"]), flag
        free = dict.fromkeys(["choices", *(["required"] if facts["required"] else [])])
        free |= {"repeats": None} if (command, flag) in NOW_REPEAT else {}
        assert now[flag] | free == facts | free, flag
    assert not [flag for flag in now.keys() - then.keys() if now[flag]["required"]]


def test_every_key_keeps_its_default_and_its_values(today):
    then, now = RELEASED["study keys"], today["study keys"]
    for key, facts in then.items():
        assert now[key]["default"] == facts["default"], key
        assert set(facts["choices"]) <= set(now[key]["choices"]), key
    assert not [key for key in now.keys() - then.keys() if now[key]["default"] == "required"]


def by_names(table):
    """The release ordered equal correlations by their last digits, which differ by processor."""
    keys = list(
        zip(*(table[n] for n in ("model", "on_a", "slice_a", "on_b", "slice_b")), strict=True)
    )
    order = sorted(range(len(keys)), key=lambda row: str(keys[row]))
    return {field: [values[row] for row in order] for field, values in table.items()}


@pytest.mark.parametrize(
    ("folder", "command"), [(folder, command) for folder in TABLES for command in TABLES[folder]]
)
def test_a_table_has_the_same_fields_and_numbers(folder, command, folders):
    then, now = TABLES[folder][command], surface.table(folders[folder], command)
    assert [field for field in now if field in then] == list(then)
    if command.startswith("correlations"):
        strengths = [np.abs(np.array(table["r"], dtype=float)) for table in (then, now)]
        assert strengths[1] == pytest.approx(strengths[0], rel=1e-9, nan_ok=True)
        then, now = by_names(then), by_names(now)
    for field, values in then.items():
        if command.startswith("compare") and field in ("ci_low", "ci_high"):
            most = 2.0 if "kappa" in command else 1.0  # no difference is larger
            values = [v and min(max(v, -most), most) for v in values]
        if field in CORRECTED.get(command, ()):
            assert now[field] != values, field
        elif field in SENTENCES:
            assert list(map(type, now[field])) == list(map(type, values)), field
        else:  # processors may differ in a float's last digits
            near = [pytest.approx(v, rel=1e-9) if type(v) is float else v for v in values]
            assert now[field] == near, field


def test_the_other_commands_have_the_same_fields(tmp_path):
    now = surface.other_fields(shutil.copytree(surface.FORMAT_1, tmp_path / "format-1"))
    for command, fields in RELEASED["other fields"].items():
        assert [field for field in now[command] if field in fields] == fields, command


def test_run_takes_the_same_further_keywords(tmp_path):
    copy = shutil.copytree(surface.FORMAT_1, tmp_path / "format-1")
    chosen = {"models": "bert", "train": "pairs", "evaluate": [], "seeds": [7], "trials": 1}
    sizes = {"train_rows": 32, "evaluate_rows": 5, "settings": {"batch_size": 8, "epochs": 2}}
    runs = seedwise.dry_run(copy / "study.toml", tmp_path / "new", **chosen, **sizes)
    assert runs[["model", "seed", "steps"]].to_numpy().tolist() == [["bert", 7, 8]]


def test_a_frame_has_its_notes_and_warnings_as_sentences(folders):
    frame = seedwise.open(folders["awkward"]).scores()
    for sentences in (frame.attrs["notes"], frame.attrs["warnings"], [*frame["note"].dropna()]):
        assert type(sentences) is list and {type(each) for each in sentences} == {str}
    assert json.loads(json.dumps(frame.attrs)) == frame.attrs  # or `to_parquet` would fail


@pytest.mark.parametrize(("text", "seeds"), [("2", [0, 1]), ("3,", [3]), ("1, 4-5", [1, 4, 5])])
def test_seeds_are_spelled_as_before(text, seeds, tmp_path):
    flags = ["--out", tmp_path, "--dry-run", "--model", "bert", "--seeds", text]
    assert surface.printed("run", surface.FORMAT_1 / "study.toml", *flags)["seed"] == seeds
