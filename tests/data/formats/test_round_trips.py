"""Whatever a standard writer saves is read back, and damage never gives a traceback."""

import csv
import gzip
import json
import random
import unicodedata

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.data import HEADER, SIX, read, write, write_csv

from seedwise.errors import SeedwiseError
from seedwise.labels import THREE_WAY

seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
AWKWARD = [*"\"',;|\\#=[{ ", "n/a", "null", "NaN", "1.0", "-", "é", "語", "\u2028", "word"]


def rows_of(pieces):
    text = st.lists(pieces, min_size=1, max_size=6).map("".join)
    text = text.map(lambda t: unicodedata.normalize("NFC", t).strip()).filter(bool)
    return st.lists(st.tuples(text, text, st.sampled_from(THREE_WAY)), min_size=1, max_size=6)


ONE_LINE = rows_of(st.sampled_from(AWKWARD))
ANY_TEXT = rows_of(
    st.sampled_from([*AWKWARD, "\n"]) | st.characters(categories=["L", "N", "P", "S"])
)


@pytest.mark.long
@seeded
@given(
    ANY_TEXT,
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_a_csv_writer_saves_is_read_back(tmp_path, rows, separator, quoting, encoding):
    path = write_csv(
        tmp_path / "a.csv", rows, HEADER, encoding, delimiter=separator, quoting=quoting
    )
    assert read(path) == rows


@pytest.mark.long
@seeded
@given(ONE_LINE)
def test_a_bare_tsv_never_loses_a_row_or_a_label(tmp_path, rows):
    found = read(write(tmp_path / "a.tsv", "".join("\t".join(r) + "\n" for r in [HEADER, *rows])))
    assert [row[2] for row in found] == [row[2] for row in rows]
    if not any(text[0] == text[-1] == '"' for row in rows for text in row):
        assert found == rows


@pytest.mark.long
@seeded
@given(ANY_TEXT, st.sampled_from(["lines", "array", "parquet"]), st.booleans())
def test_what_json_and_parquet_writers_save_is_read_back(tmp_path, rows, kind, escaped):
    records = [dict(zip(HEADER, row, strict=True)) for row in rows]
    content = {
        "lines": lambda: "\n".join(json.dumps(r, ensure_ascii=escaped) for r in records),
        "array": lambda: json.dumps(records, ensure_ascii=escaped, indent=escaped or None),
        "parquet": pd.DataFrame(records).to_parquet,
    }[kind]()
    assert read(write(tmp_path / "a", content)) == rows


@pytest.mark.parametrize("kind", ["csv", "json", "parquet", "excel", "gz"])
def test_damage_gives_pairs_or_a_message(tmp_path, kind):
    frame, path = pd.DataFrame(SIX, columns=HEADER), tmp_path / "a.xlsx"
    getattr(frame, "to_csv" if kind == "gz" else f"to_{kind}")(path)
    whole = gzip.compress(path.read_bytes(), mtime=0) if kind == "gz" else path.read_bytes()
    rng, refused = random.Random(0), 0
    for _ in range(150):
        at = rng.randrange(len(whole))
        patch = rng.randbytes(rng.randrange(3))
        try:
            found = read(write(path, whole[:at] + patch + whole[at + rng.choice([1, 2, 9999]) :]))
            assert 0 < len(found) <= len(SIX) + 1
        except SeedwiseError as error:
            assert "a.xlsx" in str(error)
            refused += 1
    assert refused > 30
