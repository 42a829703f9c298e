"""The section on confused classes against `seedwise confusion`, and what the browser holds."""

import base64
import gzip
import re
from urllib.parse import parse_qsl
from xml.etree import ElementTree

import numpy as np
import pytest
from support import ticket_study
from support.report import Page
from support.studies import Maker, answers, pair_set

import seedwise
from seedwise.report import bidi, browsable, links, page
from seedwise.report.blocks import Report, Special
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.report.sections import confusions, examples, hans
from seedwise.store.folder import Folder

pytestmark = pytest.mark.long
PAIR = re.compile(
    r"“(.+)” is mistaken for “(.+)” in (\S+) of its (\d+) \w+(?: \((\d+) in at least)?"
)


def section_of(path, **options):
    return confusions.section(Context(Folder(path), **options))


def filters_of(address):
    return dict(parse_qsl(address.partition("?")[2]))


def with_classes(path, classes):
    labels = [f"a_rather_long_name_of_the_intent_number_{n}" for n in range(classes)]
    gold = np.arange(classes * 12) % classes
    scored = {pair_set("own:test", gold, labels): answers(gold, 0.9, 3, classes)}
    return Maker(path).runs("m", scored, labels=labels).path


@pytest.mark.parametrize("name", ["awkward", "banking"])
def test_the_finding_has_the_commands_values_for_the_best_model(request, name):
    study, report = (request.getfixturevalue(each) for each in (name, f"{name}_report"))
    (section,) = (section for section in report.sections if section.name == "confusions")
    finding = section.findings[0]
    on, shown_name = re.match(
        r"On (\S+), an average run of (.+) gets", finding.sentences[0]
    ).groups()
    unstressed = study.scores().loc[lambda scores: ~scores["on"].str.contains("+", regex=False)]
    means = unstressed.groupby(["model", "train", "train_rows"])["mean"].mean()
    model, train, size = means.idxmax()
    assert on == f"{train}:test"
    assert shown_name in (f"{model} ({size} rows)", f"{model} ({size} rows)@{train}")
    cells = study.confusion(on=on, model=model, train=train).query("train_rows == @size")
    errors = cells.query("label != prediction and count > 0").set_index(["label", "prediction"])
    wrong, rows = map(float, re.search(r"gets (\S+) of (\d+)", finding.sentences[0]).groups())
    assert (wrong, rows) == pytest.approx((errors["count"].sum(), cells["count"].sum()), abs=0.05)
    named = [(s, *match.groups()) for s in finding.sentences if (match := PAIR.match(s))]
    largest = errors["count"].nlargest(3).tolist()
    assert [float(mean) for *_, mean, _, _ in named] == pytest.approx(largest, abs=0.05)
    for sentence, label, answer, mean, label_rows, in_any_run in named:
        cell = errors.loc[label, answer]
        assert float(mean) == pytest.approx(cell["count"], abs=0.05)
        assert int(label_rows) == pytest.approx(cell["count"] / cell["share"])
        assert int(in_any_run or mean) == cell["in_any_run"]
        wanted = {"set": on, "label": label, f"answer.{shown_name}": answer}
        assert filters_of(finding.examples[sentence]) == wanted
    # The report calls each size a model, so the subjects are spelled otherwise.
    kinds = {warning.text.rpartition(": ")[2] for warning in section.warnings}
    assert {text.rpartition(": ")[2] for text in study.confusion().attrs["warnings"]} == kinds


def test_the_baseline_gets_a_sentence_unless_it_failed(awkward):
    sentences = section_of(awkward.path, baseline="good@pairs").findings[0].sentences
    errors = awkward.confusion(on="pairs:test", model="good@pairs").query("label != prediction")
    commonest = errors.loc[errors["count"].idxmax()]
    assert "good@pairs" in sentences[-1]
    assert PAIR.search(sentences[-1]).groups()[:2] == (commonest.label, commonest.prediction)
    assert "stuck" not in " ".join(section_of(awkward.path, baseline="stuck").findings[0].sentences)


def test_a_model_without_errors_is_said_to_have_none(tmp_path):
    gold, labels = np.arange(40) % 20, [f"c{n}" for n in range(20)]
    Maker(tmp_path).runs("a", {pair_set("own:test", gold, labels): [gold]}, labels=labels)
    finding = section_of(tmp_path).findings[0]
    assert "makes no error in 40 pairs" in finding.sentences[0] and not finding.next_step


@pytest.mark.parametrize(("classes", "marks"), [(2, 4), (3, 9), (6, 36), (77, 24), (150, 24)])
def test_every_mark_with_rows_has_a_link(tmp_path, classes, marks):
    section = section_of(with_classes(tmp_path, classes))
    (figure,) = (block for block in section.blocks if isinstance(block, Figure))
    (linked,) = (block.values["links"] for block in section.blocks if isinstance(block, Special))
    drawing = ElementTree.fromstring(figure._repr_svg_())
    tips = [tip for path in drawing.findall(".//{*}path") if (tip := path.get("aria-label"))]
    assert len(tips) == marks and [tip for tip in tips if " in 0 of " not in tip] == list(linked)
    for tip in (tip for tip in linked if "is mistaken for" in tip):
        filters = filters_of(linked[tip])
        assert PAIR.search(tip).groups()[:2] == (filters["label"], filters["answer.m"])


def test_the_browser_keeps_the_best_models_and_links_to_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(browsable, "MAX_MODELS", 2)
    maker, gold = Maker(tmp_path), np.arange(300) % 3
    for model, accuracy in [("low", 0.6), ("base", 0.5), ("top", 0.9)]:
        maker.runs(model, {pair_set("own:test", gold): answers(gold, accuracy, 2)})
    study = Context(Folder(tmp_path), baseline="base")
    assert "Left out: low." in " ".join(b for b in examples.section(study).blocks if type(b) is str)
    addresses = [links.examples(study, "own:test", {name: "wrong"}) for name in ("low", "base")]
    assert addresses[0] is None and "model.base=wrong" in addresses[1]


def test_the_table_of_hans_keeps_the_best_model(two_models, monkeypatch):
    monkeypatch.setattr(hans, "_MAX_COLUMNS", 1)
    blocks = hans.section(Context(Folder(two_models.path))).blocks
    (table,) = (block.values for block in blocks if isinstance(block, Special))
    assert table["names"] == ["good"] and "Left out: poor." in table["caption"]


@pytest.mark.parametrize("how", ["--no-examples", "--no-text"])
def test_a_page_without_examples_has_no_text_and_no_link_to_any(tmp_path, how):
    study = ticket_study.tickets(tmp_path / "study")
    if how == "--no-text":
        seedwise.folder_pack(study.path, tmp_path / "pack", text=False)
        study = seedwise.open(tmp_path / "pack")
    path = study.report(tmp_path / "page.html", examples=how == "--no-text")
    shown = Page(path)
    assert "is mistaken for" in shown.text and "A click" not in shown.text and not shown.sets
    assert not [value for name, value in shown.attributes if name == "href" and "examples" in value]
    files = [value for name, value in shown.attributes if name == "data-packed"]
    saved = [gzip.decompress(base64.b64decode(packed)).decode() for packed in files]
    assert files and ticket_study.SECRET not in " ".join([path.read_text("utf-8"), *saved])


def test_right_to_left_names_are_isolated_one_by_one():
    assert bidi.isolate_names("3 החזר כספי, 2 شكوى and “מוצר A, 5” <b>") == (
        "3 <bdi>החזר כספי</bdi>, 2 <bdi>شكوى</bdi> and “<bdi>מוצר A, 5</bdi>” &lt;b&gt;"
    )


def test_tables_isolate_right_to_left_cells(tmp_path):
    section = section_of(ticket_study.tickets(tmp_path).path)
    section.blocks = section.blocks[-1:]
    html = page.html(Report("", "", [], None, [section]))
    assert all(f"<bdi>{label}</bdi></td>" in html for label in ticket_study.LABELS[:3])
