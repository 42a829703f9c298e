import pytest

from seedwise.data.library import Library
from seedwise.errors import DataError

TEXTS = [f"ticket {number}\tmy card is lost" for number in range(8)]
LABELS = ["bank", "travel"] * 4


@pytest.mark.parametrize("separator", ",;")
def test_a_csv_file_with_a_tab_in_every_text_needs_a_header(separator, tmp_path):
    body = "".join(f"{text}{separator}{label}\n" for text, label in zip(TEXTS, LABELS, strict=True))
    (path := tmp_path / "tickets.csv").write_text(body)
    with pytest.raises(DataError, match=f"text{separator}label"):
        Library().load(str(path))
    path.write_text(f"text{separator}label\n{body}")
    rows = Library().load(str(path)).rows
    assert list(rows["text"]) == TEXTS and list(rows["label"]) == LABELS


def test_tabs_with_a_comma_in_every_text_need_the_ending_tsv(tmp_path):
    body = "".join(f"Hello, my card {n} is lost\t{label}\n" for n, label in enumerate(LABELS))
    (path := tmp_path / "tickets.csv").write_text(body)
    with pytest.raises(DataError, match=r"\.tsv"):
        Library().load(str(path))
    renamed = path.rename(path.with_suffix(".tsv"))
    assert list(Library().load(str(renamed)).rows["label"]) == LABELS
