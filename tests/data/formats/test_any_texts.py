"""Any texts in one to four columns come back as Python's csv, pandas and Excel wrote them."""

import csv
import io
import random

import pandas as pd
import pytest
from support.data import write
from support.marks import long_except

from seedwise.data.library import load_source

PIECES = [
    *",;\t|\"'\n# ",
    *("\r\n", '""', ", ", '"\n', "\n\n", "Hi team,\n", "a;b;c", "1", "3,5", "n/a", "label"),
    *("word", "two words", "é", "語です", "слово", "كلمة", "😀", "\u2028", "\\", "[", "{"),
]
HEADERS = [
    ["text"],
    ["text", "label"],
    ["label", "text"],
    ["premise", "hypothesis"],
    ["premise", "hypothesis", "label"],
    ["id", "text", "label"],
    ["premise", "hypothesis", "label", "comment"],
    ["body"],
    ["body", "kind"],
]
NAMED = {"body": {"text": "body"}, "kind": {"label": "kind"}}
CLASSES = ["bank", "travel"]


def by_csv(rows, separator, quoting=csv.QUOTE_MINIMAL):
    file = io.StringIO(newline="")
    csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)
    return file.getvalue().encode()


def by_csv_quoting_all(rows, separator):
    return by_csv(rows, separator, csv.QUOTE_ALL)


def by_pandas(rows, separator):
    return pd.DataFrame(rows[1:], columns=rows[0]).to_csv(sep=separator, index=False).encode()


def by_excel(rows, separator):
    """CSV UTF-8 has a byte-order mark. Unicode Text is UTF-16, and also quotes for a comma."""
    special = set(f'"\r\n{separator}' + ("," if separator == "\t" else ""))

    def cell(text):
        return '"' + text.replace('"', '""') + '"' if special & set(text) else text

    text = "".join(separator.join(map(cell, row)) + "\r\n" for row in rows)
    return text.encode("utf-16" if separator == "\t" else "utf-8-sig")


def drawn_rows(rng, header):
    # Few kinds of piece in a file, so that it may lack every other sign of how it was written.
    pieces = rng.sample(PIECES, rng.choice([2, 3, 6, len(PIECES)]))

    def text():
        drawn = "".join(rng.choices(pieces, k=rng.randint(1, 6)))
        return drawn if drawn.strip() and drawn.strip() not in header else f"x{drawn}y"

    return [
        [rng.choice(CLASSES) if name in ("label", "kind") else text() for name in header]
        for _ in range(rng.choice([1, 2, 3, 8, 30]))
    ]


def check_files(tmp_path, writer, separator, seeds):
    for seed in seeds:
        rng = random.Random(f"{writer.__name__}{separator}{seed}")
        header = HEADERS[seed % len(HEADERS)]
        rows = drawn_rows(rng, header)
        name = rng.choice(["a.tsv", "a.txt"]) if separator == "\t" else "a.csv"
        path = write(tmp_path / name, writer([header, *rows], separator))
        options = {key: value for name in header for key, value in NAMED.get(name, {}).items()}
        options |= {"text": "text"} if header[0] == "id" else {}
        found = load_source(path, options, labelled=False).rows
        assert len(found) == len(rows), path.read_bytes()
        for name, cells in zip(header, zip(*rows, strict=True), strict=True):
            if name != "comment":  # a further column may become numbers
                column = {"body": "text", "kind": "label"}.get(name, name)
                written = [cell.strip().replace("\r\n", "\n") for cell in cells]
                assert found[column].tolist() == written, path.read_bytes()


@pytest.mark.parametrize("separator", long_except(",", ",;\t"))
@pytest.mark.parametrize("writer", [by_csv, by_csv_quoting_all, by_pandas, by_excel])
def test_any_texts_come_back_as_they_were_written(tmp_path, writer, separator):
    check_files(tmp_path, writer, separator, range(45))
