"""Files as people save them give the same pairs, or a message that names the cause."""

import bz2
import csv
import gzip
import json
import lzma
import pickle
import unicodedata
import zipfile
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.data import HEADER, INPUTS, SIX, C, E, N, read, refusal, write, write_csv
from support.texts import SETS

from seedwise.data.library import load_source

FRAME = pd.DataFrame(SIX, columns=HEADER)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
JSONL = FRAME.to_json(orient="records", lines=True, force_ascii=False)
BARE = "".join("\t".join(row) + "\n" for row in [HEADER, *SIX])


@pytest.mark.parametrize(
    "name",
    [
        "clean.jsonl",
        "bare-quotes.tsv",
        "quoted-by-pandas.tsv",
        "excel-german.csv",
        "excel-unicode.txt",
        "title-above.csv",
        "array.jsonl",
    ],
)
def test_every_sample_gives_the_same_six_pairs_and_fingerprint(name):
    assert read(INPUTS / name) == SIX
    assert load_source(INPUTS / name).fingerprint == load_source(FRAME).fingerprint


def test_pairs_without_a_gold_label_keep_their_place():
    pairs = load_source(INPUTS / "no-gold.csv")
    assert (len(pairs.rows), pairs.labelled) == (8, 6)
    assert pairs.rows["label"].isna().tolist() == [False] * 6 + [True] * 2
    assert pairs.rows["row"].tolist() == list(range(8))


def test_markup_is_read_as_typed():
    rows = load_source(INPUTS / "markup.csv").rows
    assert rows["hypothesis"].tolist() == ["=1+1", "[red]not a colour[/red]"]
    assert rows["topic"].tolist() == ["50% & more_$", "a/b\\c"]


def test_a_short_row_is_refused_by_line():
    assert "line 5: 2 fields, where the header has 3" in refusal(read, INPUTS / "short-row.tsv")


TEXTS = {
    "old Mac line ends": CSV.replace("\n", "\r"),
    "no last line end": CSV.rstrip(),
    "blank rows": CSV.replace("\n", "\n\n,,\n"),
    "a comment and a title": f"# exported today\nMy pairs\n\n{CSV}",
    "Excel's separator hint": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "pipes": FRAME.to_csv(index=False, sep="|"),
    "everything quoted": FRAME.to_csv(index=False, sep="\t", quoting=csv.QUOTE_ALL),
    "pandas' index": FRAME.to_csv(),
    "empty columns on the right": CSV.replace("\n", ",,\n"),
    "two files joined": CSV.replace("\nnull", "\npremise,hypothesis,label\nnull"),
    "a totals row": CSV + "Total,,\n",
    "a code fence": f"```csv\n{CSV}```\n",
    "accents stored apart": unicodedata.normalize("NFD", CSV),
    "padded cells": BARE.replace("\t", " \t "),
    "SciTail's lack of a header": BARE.partition("\n")[2],
    "shouted names": CSV.replace("premise,hypothesis,label", "Sentence 1,SENTENCE_2,Gold Label"),
    "JSON Lines with a comment and gaps": "// today\n" + JSONL.replace("\n", "\r\n\r\n"),
    "an indented JSON array": FRAME.to_json(orient="records", indent=2),
    "indented objects": "\n".join(json.dumps(r, indent=1) for r in FRAME.to_dict("records")),
    "JSON lists by column": json.dumps(FRAME.to_dict("list")) + "\n",
    "a JSON array between blank lines": f"\n{FRAME.to_json(orient='records')} \n\n",
    "JSON in a wrapper": json.dumps({"version": 1, "data": FRAME.to_dict("records")}),
    **{f"JSON by {o}": FRAME.to_json(orient=o) for o in ("columns", "index", "split", "table")},
}


@pytest.mark.parametrize("form", TEXTS)
def test_other_forms_of_text_give_the_same_pairs(tmp_path, form):
    assert read(write(tmp_path / "pairs.txt", TEXTS[form])) == SIX


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "cp1252", "mac_roman"]
)
def test_encodings_are_recognised(tmp_path, encoding):
    assert read(write(tmp_path / "pairs.csv", CSV.encode(encoding))) == SIX


def test_a_guessed_encoding_is_reported_and_can_be_overruled(tmp_path, caplog):
    rows = [("Kůň běží po poli.", "Kůň se hýbe.", E)]
    path = write_csv(tmp_path / "czech.csv", rows, encoding="cp1250")
    read(path)
    assert "is not UTF-8" in caplog.text
    assert read(path, encoding="cp1250") == rows


def test_another_script_in_a_windows_code_page_is_recognised(tmp_path):
    rows = [
        ("Старый пекарь сегодня утром продал весь свой хлеб.", "Хлеб был продан утром.", E),
        ("Женщина читает интересную книгу в городском парке.", "Женщина спит дома.", C),
    ]
    assert read(write_csv(tmp_path / "russian.csv", rows, encoding="cp1251")) == rows


def test_one_broken_byte_in_utf8_is_warned_of_and_found_by_naming_the_encoding(tmp_path, caplog):
    path = write(tmp_path / "pairs.csv", CSV.encode().replace(b"blank", b"bl\xe4nk"))
    read(path)
    assert "is not UTF-8" in caplog.text
    assert "line 5" in refusal(read, path, encoding="utf-8")


def test_a_wrong_encoding_is_refused_until_the_right_one_is_named(tmp_path):
    path = write(tmp_path / "pairs.csv", CSV.replace("€", "$").encode("cp850"))
    assert "--encoding" in refusal(read, path, encoding="utf-8")
    assert read(path, encoding="cp850")[2][0] == SIX[2][0].replace("€", "$")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_into_a_file_counts(tmp_path, encoding):
    rows = [("A man sleeps on a bench.", "A man rests.", E)] * 20_000 + [("A café.", "A shop.", N)]
    assert read(write_csv(tmp_path / "a.csv", rows, encoding=encoding)) == rows


@pytest.mark.parametrize(
    "word", ["½ cup", "it’s", "naïve", "£5", "20°C", "“no”", "a 5” nail", "”", "\u201a"]
)
def test_one_special_character_as_excel_saves_it_is_kept(tmp_path, word):
    rows = [("A man sleeps on a bench.", "A man rests.", E)] * 5 + [
        (f"He said {word} too.", "b", N)
    ]
    assert read(write_csv(tmp_path / "a.csv", rows, encoding="cp1252")) == rows


@pytest.mark.parametrize(
    "text", ["a +AGEAYgBj- b", "~{<:Ky2;S{#~}", "\x1b$B\x1b(B", '<meta charset="koi8-r"> é']
)
def test_utf8_that_looks_like_another_encoding_stays_as_typed(tmp_path, text, caplog):
    assert read(write_csv(tmp_path / "a.csv", [(text, "b", E)])) == [(text, "b", E)]
    assert not caplog.text


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, bytes])
@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
def test_every_format_reads_packed_or_not_whatever_its_name(tmp_path, kind, pack):
    plain = tmp_path / f"pairs.{kind}"
    getattr(FRAME, {"xlsx": "to_excel"}.get(kind, f"to_{kind}"))(plain, index=False)
    assert read(write(tmp_path / "download", pack(plain.read_bytes()))) == SIX


def test_a_zip_must_hold_one_file(tmp_path):
    path = tmp_path / "pairs.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", CSV)
        archive.writestr("__MACOSX/._a.csv", "")
    assert read(path) == SIX
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.csv", CSV)
    assert "a.csv and b.csv" in refusal(read, path)


def test_a_workbooks_table_is_found_and_two_need_a_choice(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("pairs")
    for row in [["Title"], [], HEADER, *SIX, [12, 3.5, "entailmnet"]]:
        sheet.append([None, *row])
    path = tmp_path / "book.xlsx"
    book.save(path)
    assert "row 10" in refusal(read, path)
    assert read(path, label_map={"entailmnet": E}) == [*SIX, ("12", "3.5", E)]
    book.copy_worksheet(sheet).title = "more"
    book.save(path)
    assert "pairs and more" in refusal(read, path)
    assert len(read(path, sheet="more", label_map={"entailmnet": E})) == 7


@pytest.mark.parametrize("name", ["S-line-breaks.csv", "S-one-column.csv", "S-comment.csv"])
def test_a_line_break_inside_quotation_marks_starts_no_row(name):
    with (SETS / name).open(newline="") as file:
        written = list(csv.DictReader(file))
    assert (
        load_source(SETS / name, labelled=False).rows[[*written[0]]].to_dict("records") == written
    )


@pytest.mark.parametrize("separator", ",;")
def test_a_stray_quotation_mark_in_csv_is_refused_by_line(tmp_path, separator):
    text = 'premise,hypothesis,label\na,b,neutral\n"Stop" he said,b,neutral\n'
    message = refusal(read, write(tmp_path / "a.csv", text.replace(",", separator)))
    assert "line 3" in message and "quotation mark" in message


@pytest.mark.parametrize(
    "lines",
    [
        ["text\tlabel", '"Go on\tspam', 'I will."\tham', "Buy it\tspam", "Fine\tham"],
        ["id\ttext", '1\t"Go on', '2\tI will."'],
        ["text\tlabel", '"Go on\ta', 'I will."\tb', 'He said "no"\tc'],
        ["text\tlabel", '"Well, go on"\ta', "Yes, I will\tb"],
        ["text", '"Stop" he said', 'I will, "now"'],
    ],
)
def test_quotation_marks_that_no_program_wrote_stay_in_a_tab_file(tmp_path, lines):
    rows = load_source(write(tmp_path / "a.tsv", "\n".join(lines)), labelled=False).rows
    header, *cells = (line.split("\t") for line in lines)
    assert rows[header].to_numpy().tolist() == cells


def test_quoted_speech_in_a_bare_tsv_keeps_its_marks(tmp_path, caplog):
    caplog.set_level("INFO")
    rows = [('"Stop"', "Someone spoke.", E), ("It rained.", "It was dry.", C)]
    path = write(tmp_path / "a.tsv", "".join("\t".join(row) + "\n" for row in [HEADER, *rows]))
    assert read(path) == rows
    assert "read as plain text" in caplog.text


def test_two_stray_quotes_do_not_swallow_the_rows_between(tmp_path):
    rows = [('"Go on', "a", E), ("Fine.", "b", N), ('I will."', "c", C)]
    text = "".join("\t".join(row) + "\n" for row in [HEADER, *rows])
    assert read(write(tmp_path / "a.tsv", text)) == rows
    assert "line 3" in refusal(read, write(tmp_path / "b.tsv", text.replace("\tb", "")))


def test_lines_are_counted_through_fields_that_span_several(tmp_path):
    path = write_csv(tmp_path / "a.csv", [("One.\r\nTwo.", "x", E), ("a", "b", "entailmnet")])
    assert "line 4" in refusal(read, path)
    assert read(path, label_map={"entailmnet": E})[0] == ("One.\nTwo.", "x", E)


def test_glues_snli_has_its_gold_label_last_in_rows_of_two_widths(tmp_path):
    header = ["sentence1", "sentence2", *[f"label{i}" for i in range(1, 6)], "gold_label"]
    rows = [["a", "b", N, E], ["c", "d", N, C, C, C, E, C]]
    path = write_csv(tmp_path / "train.tsv", rows, header, delimiter="\t")
    assert read(path) == [("a", "b", E), ("c", "d", C)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no rows"),
        (b"premise,hypothesis,label\n", "no rows"),
        (CSV + "a,b, and c,neutral\n", "line 8: 4 fields"),
        (CSV + '"cut sh', "line 8"),
        (JSONL[:-20], "line 6: this is not valid JSON"),
        (FRAME.to_json(orient="records", indent=1)[:-9], "not valid JSON"),
        (JSONL + "[1]\n", "line 7"),
        (FRAME.to_json(orient="records")[:-1], "not valid JSON"),
        (FRAME.to_json(orient="records") * 2, "not valid JSON"),
        (JSONL.replace("baker", "\\ud83d"), "line 1: the text holds a broken character"),
        (gzip.compress(CSV.encode())[:-12], "damaged or cut short"),
        (FRAME.to_parquet()[:-30], "damaged Parquet"),
        (pickle.dumps(SIX), "pickle"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("premise,hypothesis,Premise,label\na,b,c,neutral\n", "two columns"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    message = refusal(read, write(tmp_path / "bad", content))
    assert cause in message and "bad" in message


@pytest.mark.parametrize(
    ("header", "cause", "options"),
    [
        (
            "first,second,label",
            'first ("a"), second ("b")',
            {"premise": "first", "hypothesis": "second"},
        ),
        ("premise,hypothesis,topic", "--label-column", {"label": "topic"}),
    ],
)
def test_unknown_columns_are_refused_until_they_are_named(tmp_path, header, cause, options):
    path = write(tmp_path / "a", f"{header}\na,b,neutral\n")
    assert cause in refusal(read, path)
    assert read(path, **options) == [("a", "b", N)]


def test_columns_can_be_named_or_numbered(tmp_path):
    rows = [(label, second, first) for first, second, label in SIX]
    named = write_csv(tmp_path / "a.csv", rows, ["Urteil", "These", "Beleg"])
    assert read(named, premise="beleg", hypothesis="These", label="Urteil") == SIX
    assert 'Did you mean "Urteil"' in refusal(
        read, named, premise="Beleg", hypothesis="These", label="Urtiel"
    )
    numbered = write_csv(tmp_path / "b.csv", rows, None)
    assert read(numbered, premise="3", hypothesis="2", label="1") == SIX


@pytest.mark.parametrize("separator", [",", ";"])
def test_further_columns_keep_numbers_codes_and_names_apart(tmp_path, separator):
    frame = FRAME[:2].assign(
        weight=[0.5, 1.25], code=["007", "7"], section=["1.1", "1.10"], model="x", by_model="y"
    )
    path = tmp_path / "a.csv"
    frame.to_csv(path, index=False, sep=separator, decimal="," if separator == ";" else ".")
    assert load_source(path).rows.iloc[:, 5:].to_dict("list") == {
        "weight": [0.5, 1.25],
        "code": ["007", "7"],
        "section": ["1.1", "1.10"],
        "by_by_model": ["x", "x"],
        "by_model": ["y", "y"],
    }


def test_hugging_face_label_numbers_come_with_their_names(tmp_path):
    order = [C, E, N]
    frame = FRAME.assign(label=FRAME["label"].map(order.index))
    features = {"premise": object(), "label": SimpleNamespace(names=order)}
    assert read(SimpleNamespace(features=features, to_pandas=lambda: frame)) == SIX
    facts = json.dumps({"info": {"features": {"label": {"names": order}, "premise": {}}}})
    table = pa.Table.from_pandas(frame).replace_schema_metadata({"huggingface": facts})
    pq.write_table(table, tmp_path / "hub.parquet")
    assert read(tmp_path / "hub.parquet") == SIX


def test_a_frame_may_have_any_index_and_types():
    frame = FRAME.assign(label=FRAME["label"].astype("category")).set_axis([9, 9, 3, 2, 1, 0])
    assert read(frame) == SIX
    assert load_source(frame.rename_axis("id")).rows["id"].tolist() == list("993210")
    assert "one of its splits" in refusal(read, {"train": frame})
