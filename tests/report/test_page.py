"""The menu, saved files, the first screen, phones and paper, in Chromium."""

import shutil
import struct
import subprocess
from xml.etree import ElementTree

import pytest
from support.browser import cut_in_print, cut_labels, in_view, saved
from support.report import GOLD, ODD, built, hans_like, own_set, troubled
from support.studies import Maker, answers

from seedwise.report import page as pages
from seedwise.report.blocks import Finding, Section

pytestmark = pytest.mark.long
SETTINGS = [f"setting_{n}" for n in range(26)]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Long names in wide letters, and recipes that differ in 26 settings."""
    maker, (hans, gold) = Maker(tmp_path_factory.mktemp("wide")), hans_like(each=4)
    own = own_set("Workwomen-MMMM-summer-memo:validation")
    for n in range(5):
        settings = {
            key: [n / 7e4, f"hub/a-checkpoint-with-a-long-name-{n}"][k % 2]
            for k, key in enumerate(SETTINGS)
        }
        scored = {own: answers(GOLD, 0.8, 2, seed=n), hans: answers(gold, 0.7, 2, 2, seed=n)}
        maker.runs(f"WWW_mammoth_summer_model_{n}", scored, train="own", settings=settings)
    return maker.study.report(examples=False)


@pytest.mark.parametrize("width", [390, 1280])
def test_the_menu_stays_in_reach_and_says_where_the_reader_is(visit, two_models_page, width):
    page = visit(two_models_page, width=width)
    titles = page.locator("main > section > h2").all_inner_texts()
    assert page.locator("nav a").all_inner_texts() == ["Findings", *titles]
    for title in ("Methods", "Seeds"):
        page.locator("nav").get_by_text(title, exact=True).press("Enter")
        page.locator("nav [aria-current]", has_text=title).wait_for()
        assert in_view(page, "nav [aria-current]") and in_view(page, f"#{title.lower()} > h2")


def test_the_menu_follows_a_list_that_grows_without_a_scroll(visit, two_models_page):
    page = visit(two_models_page)
    page.add_style_tag(content="* { overflow-anchor: none } main { padding-bottom: 200vh }")
    page.locator("#browser-rows li").first.wait_for(state="attached")
    page.eval_on_selector("#methods", "section => section.scrollIntoView()")
    page.locator("nav [aria-current]", has_text="Methods").wait_for()
    page.eval_on_selector("#browser-rows", "list => list.style.paddingBottom = '100vh'")
    page.locator("nav [aria-current]", has_text="Examples").wait_for(timeout=10_000)


def test_tab_reaches_every_control(visit, odd_export):
    page = visit(odd_export[0], width=390)
    controls = page.evaluate_handle(
        """() => new Set([...document.querySelectorAll("a, button, select, input, summary")]
            .filter(each => each.checkVisibility() && !each.closest("td")))"""
    )
    number = controls.evaluate("all => all.size")
    controls.evaluate("all => addEventListener('focusin', event => all.delete(event.target))")
    for _ in range(number + page.locator(".scroll:visible").count()):
        page.keyboard.press("Tab")
    assert number > 40 and controls.evaluate("all => [...all].map(each => each.outerHTML)") == []


def test_a_saved_figure_opens_with_its_legend_and_every_panel(visit, odd_export):
    page = visit(odd_export[0])
    for name in ("overview", "comparisons"):
        figure = f"#figure-{name}"
        svg, png = (saved(page, figure, format) for format in ("SVG", "PNG"))
        assert svg.name.endswith(f"-{name}.svg") and png.name.endswith(f"-{name}.png")
        root = ElementTree.parse(svg).getroot()
        texts = ["".join(text.itertext()) for text in root.findall(".//{*}text")]
        legend = page.locator(f"{figure} .legend li").all_text_contents()
        assert legend == [ODD[0], ODD[3], ODD[4]] or name == "comparisons"
        shown = page.locator(f"{figure} text:visible").all_text_contents()
        assert legend and texts == [*legend, *shown]
        assert cut_labels(visit(svg)) == []
        size = [3 * int(root.get(side)) for side in ("width", "height")]
        assert list(struct.unpack(">II", png.read_bytes()[16:24])) == size
        assert visit(png).evaluate("document.images[0].naturalWidth") == size[0]
        assert png.stat().st_size > 15_000  # a blank one has a fraction of that


def test_every_table_is_saved_as_the_export_writes_it(visit, odd_export):
    page, paper = visit(odd_export[0]), odd_export[1]
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    exported = sorted([*paper.glob("tables/*.csv"), *paper.glob("tables/*.tex")])
    assert len(exported) >= 20
    for path in exported:
        format = "CSV" if path.suffix == ".csv" else "LaTeX"
        assert saved(page, f"#table-{path.stem}", format).read_bytes() == path.read_bytes()


def test_the_methods_text_is_copied_whole(visit, odd_export):
    page = visit(odd_export[0])
    page.press("#copy-methods", "Enter")
    page.locator("#methods [role=status]", has_text="Copied").wait_for()
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.press("textarea", "ControlOrMeta+V")
    assert page.input_value("textarea") == (odd_export[1] / "methods.txt").read_text("utf-8")


def test_no_label_is_cut_in_a_wider_font_than_it_was_measured_in(visit, wide):
    page = visit(wide)
    assert page.locator("svg text").count() > 200 and cut_labels(page) == []


def test_on_a_phone_a_rows_names_stay_while_its_numbers_scroll(visit, wide):
    page = visit(wide, width=390)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    cell = "#table-results .scroll td"
    page.locator("#table-results .scroll").evaluate("box => box.scrollTo(9999, 0)")
    page.locator(cell).first.evaluate("cell => scrollBy(0, cell.getBoundingClientRect().y - 99)")
    assert in_view(page, cell) and in_view(page, f"{cell}:nth-last-child(2)")
    also = page.locator(cell).first.evaluate("cell => getComputedStyle(cell, '::after').content")
    assert "summer_model_0" in also


def test_a_table_too_wide_for_paper_is_printed_in_parts(visit, wide, tmp_path):
    page = visit(wide)
    assert cut_in_print(page) == []
    parts = [
        part.locator("th").all_inner_texts()
        for part in page.locator("#table-recipes table:visible").all()
    ]
    assert {part[0] for part in parts} == {"model"}
    assert [name for part in parts for name in part[1:]] == ["recipe", *SETTINGS]
    if shutil.which("pdftotext"):
        page.pdf(path=tmp_path / "report.pdf", format="A4")
        printed = subprocess.check_output(["pdftotext", tmp_path / "report.pdf", "-"], text=True)
        assert set(SETTINGS) <= set(printed.split())


def test_the_first_screen_stays_short_however_many_sections_follow(visit, tmp_path):
    troubled(tmp_path)
    report = built(tmp_path, examples=False)
    for n in range(8):
        finding = Finding(f"Question {n}?", [f"Answer {n} {'runs on and on ' * 12}."])
        report.sections.append(Section(f"more-{n}", f"More {n}", [], [finding]))
    (tmp_path / "long.html").write_text(pages.html(report), encoding="utf-8")
    page = visit(tmp_path / "long.html", width=1280)
    assert page.locator("#results").bounding_box()["y"] < 800
    assert "How good is the model?" in page.inner_text("#findings") and in_view(
        page, "#figure-overview"
    )
    assert report.caveats[0].statement in page.inner_text(".cautions li")
    assert page.locator(".cautions li:visible").count() == 3 < len(report.caveats)
    assert [page.inner_text(f"#more-{n}").count(f"Answer {n} ") for n in range(8)] == [1] * 8
    page.locator("#findings").get_by_text("Question 7?").click()
    assert in_view(page, "#more-7 .finding")
    mark = page.locator("#table-results .note a[href^='#note-C']").last
    mark.press("Enter")
    assert int(mark.inner_text()[1:]) > 3 and in_view(page, f"#note-{mark.inner_text()}")
