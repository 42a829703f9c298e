"""Real sizes load in linear time, and absurd ones are refused quickly."""

import gzip
import json
import subprocess
import sys
import time

import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from support.costs import ordinary
from support.data import HEADER, E, read, refusal, write, write_csv

from seedwise.data.formats import limits


def quick_refusal(path):
    start = time.process_time()
    message = refusal(read, path)
    assert ordinary(time.process_time() - start) < 5
    return message


def test_a_long_document_is_a_fine_premise(tmp_path):
    rows = [("word " * 100_000 + "end", "x", E)]
    assert read(write_csv(tmp_path / "a.csv", rows)) == rows


def test_an_endless_field_is_refused_in_any_format(tmp_path):
    row = ("x" * (limits.FIELD_CHARACTERS + 1), "y", E)
    assert "line 2: a field is longer" in quick_refusal(write_csv(tmp_path / "a.csv", [row]))
    record = json.dumps(dict(zip(HEADER, row, strict=True)))
    assert "a field is longer" in quick_refusal(write(tmp_path / "a.json", record))


@pytest.mark.parametrize("depth", [limits.NESTING + 1, 100_000])
def test_deep_nesting_is_refused(tmp_path, depth):
    line = '{"premise": "a", "hypothesis": "b", "label": "neutral", "x": %s}\n'
    path = write(tmp_path / "a.jsonl", line % 1 + line % ("[" * depth + "]" * depth))
    assert "line 2: values are nested" in quick_refusal(path)


def test_a_compression_bomb_is_refused(tmp_path):
    bomb = write(tmp_path / "a.csv.gz", gzip.compress(b"a" * 2**24) * 600)  # 10 GB
    assert "times its size" in quick_refusal(bomb)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    assert "more than 2 GB" in quick_refusal(tmp_path / "a.csv")


def test_a_parquet_file_that_repeats_one_long_value_is_refused_before_it_is_expanded(tmp_path):
    column = pa.DictionaryArray.from_arrays(pa.array([0] * 100_000), ["x" * 900_000])
    table = pa.table(dict.fromkeys(HEADER, column))
    for store_schema in (True, False):
        pq.write_table(table, tmp_path / "a.parquet", store_schema=store_schema)
        assert "more than 2 GB" in quick_refusal(tmp_path / "a.parquet")


def test_too_many_columns_are_refused(tmp_path):
    extra = [f"c{i}" for i in range(limits.COLUMNS)]
    path = write_csv(tmp_path / "a.csv", [["a", "b", E, *extra]], [*HEADER, *extra])
    assert "10,000 columns" in quick_refusal(path)


def test_a_stray_cell_in_a_sheets_far_corner_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(HEADER)
    book.active["XFD1048576"] = 1
    book.save(tmp_path / "a.xlsx")
    assert "stray cells" in quick_refusal(tmp_path / "a.xlsx")


MEASURE = """
import resource, sys, time
from seedwise.data import checks
from seedwise.data.library import Library
start = time.process_time()
pairs = Library().load(sys.argv[1])
assert len(pairs.rows) == int(sys.argv[2]) and not checks.duplicates(pairs) and pairs.fingerprint
# On Linux getrusage's peak starts from the parent's.
if sys.platform == "linux":
    peak = int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) * 1024
else:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(time.process_time() - start, peak)
"""
FIRST = "Story NUMBER: the old man, who had walked for hours by the river, sat down at the café."
SECOND = "A man who had been walking for a long time is resting by the river."
RECORD = json.dumps({"id": "NUMBER", "premise": FIRST, "hypothesis": SECOND, "label": E})
FORMS = {  # the start, each pair, what parts them and the end
    "csv": ("id,premise,hypothesis,label\n", f'NUMBER,"{FIRST}",{SECOND},{E}', "\n", "\n"),
    "jsonl": ("", RECORD, "\n", "\n"),
    "json": ("[", RECORD, ", ", "]"),
}


def cost(path, form, count):
    """Seconds of CPU and peak bytes to load and check pairs, in a process of their own."""
    start, pair, between, end = FORMS.get(form, FORMS["csv"])
    with path.open("w", encoding="utf-8") as file:
        file.write(start + pair.replace("NUMBER", "0"))
        file.writelines(between + pair.replace("NUMBER", str(i)) for i in range(1, count))
        file.write(end)
    if form == "parquet":
        pq.write_table(pyarrow.csv.read_csv(path), path)
    command = [sys.executable, "-c", MEASURE, path, str(count)]
    seconds, peak = subprocess.run(command, capture_output=True, check=True).stdout.split()
    path.unlink()
    return float(seconds), int(peak)


@pytest.mark.parametrize(
    "form",
    ["csv", *(pytest.param(f, marks=pytest.mark.slow) for f in ("jsonl", "json", "parquet"))],
)
@pytest.mark.long
def test_a_million_pairs_load_in_20_seconds_and_2_gb_and_cost_grows_linearly(tmp_path, form):
    tenth, _ = cost(tmp_path / "pairs", form, 100_000)
    seconds, peak = cost(tmp_path / "pairs", form, 1_000_000)
    print(f"{form}: {tenth:.2f} s for a tenth; {seconds:.1f} s and {peak / 1e9:.2f} GB")
    assert ordinary(seconds) < 20 and peak < 2e9
    assert seconds < 20 * tenth
