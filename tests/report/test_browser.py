"""The example browser's filters, search and address, in Chromium."""

from urllib.parse import urlencode

import numpy as np
import pytest
from support.browser import choose, choose_set, control, every_page, found, in_view, listed
from support.report import ODD, Page
from support.studies import Maker, answers, pair_set

pytestmark = pytest.mark.long
TEXTS = [
    "No one came.",
    "Nobody knows.",
    "I don’t know; no.",
    "I don't  know.",
    "Un cafe\u0301 noir.",
    "他没有来。",
    "a+b (c) <img src=x onerror=alert(1)>",
    "Les cafés.",
]


@pytest.fixture(scope="module")
def worded(tmp_path_factory):
    """One run of one model."""
    gold = np.arange(len(TEXTS)) % 3
    own = pair_set("own:test", gold, premise=TEXTS, side=["x", None] * 2 + ["y", ""] * 2)
    given = [[*gold[:5], *(gold[5:] + 1) % 3]]
    return Maker(tmp_path_factory.mktemp("worded")).runs("a", {own: given}).study.report()


def shares(study, model):
    return study.examples(on="own", model=model).set_index("row").sort_index()


def test_each_models_filter_counts_among_the_rows_that_the_others_leave(
    visit, two_models, two_models_page
):
    page = visit(two_models_page)
    good, poor = (shares(two_models, model) for model in ("good", "poor"))
    choose(page, "good", "most-right")
    left = poor[good["share_right"] > 0.5]
    share = left["share_right"]
    wanted = {
        "right": share == 1,
        "most-right": share > 0.5,
        "split": left["disagreement"] > 0,
        "most-wrong": share < 0.5,
        "wrong": share == 0,
    }
    for value, rows in wanted.items():
        choose(page, "poor", value)
        options = control(page, "poor").locator("option").all_inner_texts()
        counts = [int(text.rpartition("(")[2][:-1]) for text in options]
        assert counts == [len(left), *(each.sum() for each in wanted.values())]
        assert found(page) == rows.sum() > 0
    page.click("#browser-clear")
    choose(page, "All models together", "right")
    assert found(page) == ((good["share_right"] == 1) & (poor["share_right"] == 1)).sum()


def test_the_sort_by_models_holds_while_one_model_is_filtered(visit, two_models, two_models_page):
    page = visit(two_models_page)
    good, poor = (shares(two_models, model) for model in ("good", "poor"))
    choose(page, "good", "split")
    page.select_option("#browser-sort", "models")
    gap = (good["share_right"] - poor["share_right"]).abs()[good["disagreement"] > 0]
    assert gap[listed(page)].tolist() == pytest.approx(gap.nlargest(10).tolist())


def test_another_set_keeps_the_filters_and_names_those_that_it_lacks(visit, two_models_page):
    page = visit(two_models_page)
    choose(page, "kind", "trap")
    choose(page, "poor", "wrong")
    before = found(page), listed(page)
    page.select_option("#browser-set", label="hans:test")
    page.locator("#browser-unused", has_text="slice kind = trap").wait_for()
    assert control(page, "poor").input_value() == "wrong" and 0 < found(page) < 600
    choose_set(page, "own:test", before[0])
    assert (found(page), listed(page)) == before and page.inner_text("#browser-unused") == ""


def test_back_undoes_each_step_and_survives_leaving_the_page(visit, two_models_page):
    page, steps = visit(two_models_page), []
    for step in [
        lambda: choose(page, "poor", "most-wrong"),
        lambda: page.click("#browser-next"),
        lambda: page.locator("#browser-search").press_sequentially("premise 450"),
        lambda: page.click("nav >> text=Results"),
        lambda: page.click("#browser-clear"),
    ]:
        steps.append((found(page), listed(page), page.input_value("#browser-search")))
        step()
    for wanted in reversed(steps):
        page.go_back()
        assert (found(page), listed(page), page.input_value("#browser-search")) == wanted
    page.select_option("#browser-set", label="hans:test")
    choose(page, "subcase", "ln_passive")
    page.goto("about:blank")
    page.go_back()
    page.locator("#browser-count", has_text="of 20 pairs").wait_for()
    assert page.input_value("#browser-set") == "hans:test"


def test_every_link_to_examples_opens_a_list_with_all_its_filters(visit, two_models_page):
    page = visit(two_models_page, width=390)
    page.locator("#table-slices-own-test-kind summary").click()
    page.locator("#table-slices-own-test-kind tr", has_text="trap").first.get_by_role(
        "link"
    ).click()
    assert found(page) == 200 and control(page, "kind").input_value() == "trap"
    assert (
        in_view(page, "#browser-count")
        and page.evaluate("document.activeElement.id") == "browser-count"
    )
    page.go_back()
    assert in_view(page, "#table-slices-own-test-kind tr:has-text('trap') a")
    page.locator("[data-subcase='sn_NP/S'] a").click()
    assert found(page) == 20 and control(page, "subcase").input_value() == "sn_NP/S"
    assert page.locator("#findings a.examples").count() >= 4
    for link in page.locator("#findings a.examples").all():
        link.press("Enter")
        assert found(page) > 0 and page.inner_text("#browser-unused") == ""


def test_a_page_without_examples_has_no_link_to_them(two_models, tmp_path):
    page = Page(two_models.report(tmp_path / "bare.html", examples=False))
    assert not [value for name, value in page.attributes if name == "href" and "examples" in value]


def test_search_goes_by_words_however_they_are_typed_and_marks_them(visit, worded):
    page = visit(worded, address="examples?sort=row")
    for typed, rows, marked in [
        ("no", [0, 2], ["No", "no"]),
        ("DON'T know", [2, 3], ["don’t know", "don't  know"]),
        ("don’t", [2, 3], ["don’t", "don't"]),
        ("café", [4], ["cafe\u0301"]),
        ("没有", [5], ["没有"]),
        ("a+b (", [6], ["a+b ("]),
        ("<img src", [6], ["<img src"]),
        (" ID7 ", [7], ["id7"]),
        ("\\", [], []),
    ]:
        page.fill("#browser-search", typed)
        assert (listed(page), page.locator("mark").all_text_contents()) == (rows, marked)
    assert page.locator("#browser img").count() == 0


def test_one_run_is_right_or_wrong_and_rows_without_a_value_are_a_slice(visit, worded):
    page = visit(worded)
    page.locator("#findings a.examples").first.click()
    assert sorted(listed(page)) == [5, 6, 7]
    options = control(page, "a").locator("option").all_inner_texts()
    assert options == ["any (8)", "right (5)", "wrong (3)"]
    page.click("#browser-clear")
    choose(page, "side", "(none)")
    assert sorted(listed(page)) == [1, 3, 5, 7]


def test_slices_that_overlap_each_list_all_their_rows(visit, tmp_path):
    gold, tags = np.arange(30) % 3, ["up", "up;down", "down"] * 10
    own = pair_set("own:test", gold, tags=tags)
    maker = Maker(tmp_path).runs("a", {own: answers(gold, 0.8, 2)})
    with maker.folder.editing() as catalog:
        catalog.sets[0].tags = {"tags": ";"}
    of_tag = {tag: np.flatnonzero([tag in each for each in tags]) for tag in ("down", "up")}
    page = visit(maker.study.report())
    assert "counts under each of its tags" in page.inner_text("#slices")
    for tag, rows in of_tag.items():
        choose(page, "tags", tag)
        assert sorted(every_page(page)) == rows.tolist()


def test_names_and_addresses_stay_text(visit, odd_export):
    page = visit(odd_export[0])
    for link in page.locator("#findings a.examples, #table-labels a").all():
        link.dispatch_event("click")
        assert page.inner_text("#browser-unused") == ""
    page.click("#browser-clear")
    choose(page, ODD[0], "most-right")
    choose(page, "Gold label", ODD[2])
    page.fill("#browser-search", "</script>")
    again = visit(odd_export[0], address=page.url.partition("#")[2])
    assert listed(again) == listed(page) != []
    markup = "<img src=x onerror=alert(1)>"
    wrong = {"set": markup, "__proto__": "x", "sort": "constructor", "page": "-3", "models": "%"}
    lost = visit(odd_export[0], address=f"examples?{urlencode(wrong)}&%zz")
    assert found(lost) == 30 and f"set = {markup}" in lost.inner_text("#browser-unused")
