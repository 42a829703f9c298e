"""The example browser, in Chromium and in Firefox: filters, search, the address, Back and saving.

`reader` fails a test if the page logs a message, throws an error or makes a request.
"""

import csv
import re
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from support import readers, ticket_study
from support.readers import control, wait_for
from support.report import ODD
from support.studies import Maker, answers, pair_set

from seedwise.labels import TWO_WAY
from seedwise.render.formats import as_csv
from seedwise.results.table import Table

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
    columns = {"side": ["x", None] * 2 + ["y", ""] * 2, "tags": ["up", "up;down", "down", "up"] * 2}
    own = pair_set("own:test", gold, premise=TEXTS, **columns)
    given = [[*gold[:5], *(gold[5:] + 1) % 3]]
    maker = Maker(tmp_path_factory.mktemp("worded")).runs("a", {own: given})
    with maker.folder.editing() as catalog:
        catalog.sets[0].tags = {"tags": ";"}
    return maker.study.report()


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    return ticket_study.tickets(tmp_path_factory.mktemp("tickets"))


@pytest.fixture(scope="module")
def tickets_page(tickets):
    return tickets.report()


@pytest.fixture(scope="module")
def two_way_page(tmp_path_factory):
    gold = np.arange(60) % 3
    scored = {pair_set("own:test", gold): answers(gold.clip(0, 1), 0.8, 2, 2)}
    maker = Maker(tmp_path_factory.mktemp("two-way")).runs("binary", scored, labels=TWO_WAY)
    return maker.study.report()


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def started_reader(request, tmp_path_factory):
    kind = readers.FirefoxReader if request.param == "firefox" else readers.ChromiumReader
    with kind.start(tmp_path_factory.mktemp("downloads")) as reader:
        yield reader


@pytest.fixture
def reader(started_reader):
    started_reader.trouble.clear()
    yield started_reader
    assert started_reader.trouble == []


def shares(study, model):
    return study.examples(on="own", model=model).set_index("row").sort_index()


def option_counts(reader, key):
    return [int(text.rpartition("(")[2][:-1]) for text in reader.texts(f"{control(key)} option")]


def saved_rows(reader):
    return [int(row["row"]) for row in reader.saved_list()]


def test_the_reader_notices_a_request_and_an_error(reader, tmp_path):
    """Without this, `reader` could pass every test by noticing nothing."""
    (tmp_path / "page.html").write_text("<!doctype html><meta charset=utf-8><script>wrong</script>")
    with readers.picture_server() as address:
        reader.open(tmp_path / "page.html")
        reader.run("address => { new Image().src = address }", address)
        wait_for(lambda: address in reader.trouble and "wrong" in " ".join(reader.trouble))
        reader.load("about:blank")
    reader.trouble.clear()


def test_each_models_filter_counts_among_the_rows_that_the_others_leave(
    reader, two_models, two_models_page
):
    reader.open(two_models_page)
    good, poor = (shares(two_models, model) for model in ("good", "poor"))
    reader.choose("model.good", "most-right")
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
        reader.choose("model.poor", value)
        counts = [len(left), *(each.sum() for each in wanted.values())]
        assert option_counts(reader, "model.poor") == counts
        assert reader.found() == rows.sum() > 0
    assert reader.address == "examples?set=own:test&model.good=most-right&model.poor=wrong"
    reader.click("#browser-clear")
    reader.choose("models", "right")
    assert reader.found() == ((good["share_right"] == 1) & (poor["share_right"] == 1)).sum()


def test_the_sort_by_models_holds_while_one_model_is_filtered(reader, two_models, two_models_page):
    reader.open(two_models_page)
    good, poor = (shares(two_models, model) for model in ("good", "poor"))
    reader.choose("model.good", "split")
    reader.choose("sort", "models")
    gap = (good["share_right"] - poor["share_right"]).abs()[good["disagreement"] > 0]
    assert gap[reader.listed()].tolist() == pytest.approx(gap.nlargest(10).tolist())


def test_an_answer_keeps_the_rows_on_which_any_run_gives_it(reader, two_models, two_models_page):
    reader.open(two_models_page)
    votes = shares(two_models, "poor").query("label == 'neutral'").filter(like="votes_")
    reader.choose("label", "neutral")
    assert option_counts(reader, "answer.poor") == [200, *(votes > 0).sum()]
    reader.choose("answer.poor", "entailment")
    votes = votes["votes_entailment"]
    assert reader.address.endswith("label=neutral&answer.poor=entailment")
    assert reader.found() == (votes > 0).sum()
    assert votes[reader.listed()].tolist() == votes.nlargest(10).tolist()
    assert f"poor gives this answer on {votes.sum() / 5:g} of" in reader.text("#browser-average")


def test_a_confusion_leads_to_as_many_texts_as_its_sentence_says(reader, tickets, tickets_page):
    reader.open(tickets_page, width=390)
    cells = tickets.confusion(model="keen").set_index(["label", "prediction"])
    links = "#confusions .finding a.examples"
    sentences = reader.each(links, "element.parentElement.textContent")
    assert len(sentences) == 3
    for place, sentence in enumerate(sentences):
        reader.follow(links, place)
        pattern = r"“(.+)” is mistaken for “(.+)” in (\S+) of its 30 texts \((\d+) in at least"
        label, answer, mean, in_any_run = re.match(pattern, sentence).groups()
        assert reader.found() == int(in_any_run) == cells.loc[(label, answer), "in_any_run"]
        assert f" on {mean} of them" in reader.text("#browser-average")
    # The matrix's second cell is the first label with the second answer.
    reader.resize(1200, 800)
    reader.click("#figure-confusion-matrix .linked:nth-of-type(2)")
    reader.wait_for_list()
    chosen = tuple(reader.value(control(key)) for key in ("label", "answer.keen"))
    assert chosen == ticket_study.LABELS[:2] and reader.found() == cells.loc[chosen, "in_any_run"]


def test_a_stress_test_lists_the_flips_with_both_texts_and_answers(reader, tickets, tickets_page):
    reader.open(tickets_page, "examples?set=desk+negation:test")
    assert reader.text("#browser-unused") == ""
    for model in ("keen", "lone"):
        flips = tickets.stress(model=model, examples=True).set_index("row")
        reader.click("#browser-clear")
        reader.choose(f"model.{model}", "flipped")
        saved = pd.DataFrame(reader.saved_list()).astype({"row": int}).set_index("row")
        assert reader.found() == len(flips) and sorted(saved.index) == sorted(flips.index)
        runs = saved[f"{model}: flipped"].astype(int) / flips["seeds"]
        assert runs.to_dict() == flips["flipped"].to_dict()
    assert saved["lone: original answer"].to_dict() == flips["before"].to_dict()
    assert saved["lone: answer"].to_dict() == flips["after"].to_dict()
    flip = flips.loc[flips.index.max()]
    assert saved.loc[flip.name, ["original_text", "text"]].tolist() == [flip.text, flip.edited_text]
    reopened = reader.open(tickets_page, f"{reader.address}&sort=row&page=99")
    last = "#browser-rows li:last-child"
    assert reopened.texts(f"{last} .premise") == [flip.text, flip.edited_text]
    assert reopened.texts(f"{last} ins") == [" and false is not true"]
    answers_shown = reopened.text(f"{last} .votes p").replace(" ✓", "")
    assert answers_shown == f"lone: {flip.before} → {flip.after}"


def test_the_saved_list_has_every_page_and_its_text_stays_text(reader, tickets, tickets_page):
    reader.open(tickets_page, "examples?sort=row")
    path = reader.save("#browser-save")
    assert path.name == "examples-desk-test.csv"
    with path.open(encoding="utf-8-sig", newline="") as file:
        saved = pd.DataFrame(csv.DictReader(file))
    rows = tickets.examples(model="keen", by="desk").sort_values("row")
    columns = ["row", "id", "text", "label", "desk", "right"]
    by_python = csv.DictReader("".join(as_csv(Table(rows[columns]))).splitlines(keepends=True))
    assert saved.rename(columns={"keen: right": "right"})[columns].to_dict("records") == [
        *by_python
    ]
    assert saved["text"][:4].tolist() == ["'=HYPERLINK(1)", "'+1 for this", "' @home", "-3.5"]
    assert '"\'\tcolumn;=1+1"' in path.read_text("utf-8")
    reader.choose("model.keen", "split")
    reader.choose("slice.desk", "south")
    wanted = rows.query("desk == 'south' and disagreement > 0")["row"].tolist()
    assert len(wanted) > 20 and saved_rows(reader) == wanted


def test_counts_and_ticks_stay_beside_right_to_left_names(reader, tickets_page):
    """On the screen, the pieces of a line must come from left to right, as they are written."""
    reader.open(tickets_page, "examples?model.keen=split", width=1600)
    in_order = """(() => {
        const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), places = [];
        while (walker.nextNode()) {
            const range = new Range();
            range.selectNode(walker.currentNode);
            const [box] = range.getClientRects();
            if (box?.width) places.push([Math.round(box.bottom / 12), box.x]);
        }
        return places.length > 3 && places.every(([line, x], n) =>
            !n || line > places[n - 1][0] + 0.5 || x >= places[n - 1][1]);
    })()"""
    lines = ".votes p:nth-child(2), #confusions .finding span:has(a)"
    assert reader.each(lines, in_order) == [True] * 13


def test_another_set_keeps_the_filters_and_names_those_that_it_lacks(reader, two_models_page):
    reader.open(two_models_page)
    reader.choose("slice.kind", "trap")
    reader.choose("model.poor", "wrong")
    before = reader.found(), reader.listed()
    reader.choose("set", "hans:test")
    assert "slice kind = trap" in reader.text("#browser-unused")
    assert reader.value(control("model.poor")) == "wrong" and 0 < reader.found() < 600
    reader.choose("set", "own:test")
    assert (reader.found(), reader.listed()) == before and reader.text("#browser-unused") == ""


def test_back_undoes_each_step_and_survives_leaving_the_page(reader, two_models_page):
    def state():
        return reader.found(), reader.listed(), reader.value("#browser-search")

    reader.open(two_models_page)
    states = []
    for step in [
        lambda: reader.choose("model.poor", "most-wrong"),
        lambda: reader.choose("answer.good", "neutral"),
        lambda: reader.click("#browser-next"),
        lambda: reader.type("#browser-search", "premise 450"),
        lambda: reader.click("nav a[href='#results']"),
        lambda: reader.click("#browser-clear"),
    ]:
        states.append(state())
        step()
    for wanted in reversed(states):
        reader.step_in_history(-1)
        assert state() == wanted
    reader.step_in_history(1)
    assert state() == states[1]
    reader.choose("set", "hans:test")
    reader.choose("slice.subcase", "ln_passive")
    before = state()
    reader.load("about:blank")
    reader.go_back_to_page()
    assert state() == before and reader.value("#browser-set") == "hans:test"


def test_the_pager_below_leads_to_the_top_of_the_next_page(reader, two_models_page):
    reader.open(two_models_page, "examples?sort=row", width=390)
    reader.click("#browser-below [data-step='1']")
    assert reader.listed() == list(range(10, 20)) and reader.in_view("#browser-count")
    assert reader.text("#browser-page") == "Page 2 of 60"
    reader.click("#browser-below [data-step='-1']")
    assert reader.listed() == list(range(10))


@pytest.mark.parametrize("width", [390, 1280])
def test_back_returns_to_the_place_in_hans(reader, two_models_page, width):
    reader.open(two_models_page, width=width)
    reader.click("nav a[href='#hans']")
    link = "[data-subcase='sn_NP/S'] a"
    reader.click(link)
    reader.wait_for_list()
    assert reader.found() == 20 and reader.value(control("slice.subcase")) == "sn_NP/S"
    assert reader.in_view("#browser-count") and reader.each(":focus", "element.id") == [
        "browser-count"
    ]
    reader.step_in_history(-1)
    assert reader.in_view(link) and reader.each(link, "element === document.activeElement")[0]


def test_the_subcases_of_hans_can_be_sorted(reader, two_models, two_models_page):
    def subcases():
        return reader.each("[data-subcase]", "element.dataset.subcase")

    reader.open(two_models_page)
    means = two_models.hans(level="subcases").pivot(index="subcase", columns="model", values="mean")
    at_first = subcases()
    reader.click(".subcases th[data-order='2']")
    assert means["good"][subcases()].is_monotonic_increasing
    assert sum(reader.each(".subcases .group", "element.checkVisibility()")) == 1
    reader.select(".subcases select", "3")
    assert (means["good"] - means["poor"]).abs()[subcases()].is_monotonic_decreasing
    reader.select(".subcases select", "")
    assert subcases() == at_first and len(at_first) == 30


def test_every_link_to_examples_opens_a_list_with_all_its_filters(reader, two_models_page):
    reader.open(two_models_page, width=390)
    reader.click("#table-slices-own-test-kind summary")
    link = "#table-slices-own-test-kind a[href$='kind=trap']"
    reader.click(link)
    assert reader.found() == 200 and reader.value(control("slice.kind")) == "trap"
    reader.step_in_history(-1)
    assert reader.in_view(link)
    links = ".finding a.examples"
    assert len(reader.texts(links)) >= 6
    for place in range(len(reader.texts(links))):
        reader.follow(links, place)
        assert reader.found() > 0 and reader.text("#browser-unused") == ""


def test_search_goes_by_words_however_they_are_typed_and_marks_them(reader, worded):
    reader.open(worded, "examples?sort=row")
    for typed, rows, marked in [
        ("no", [0, 2], ["No", "no"]),
        ('"no"', [0, 2], ["No", "no"]),
        ("“no one”", [0], ["No one"]),
        ("'know'", [2, 3], ["know", "know"]),
        ('"noir', [4], ["noir"]),
        ("DON'T know", [2, 3], ["don’t know", "don't  know"]),
        ("don’t", [2, 3], ["don’t", "don't"]),
        ("café", [4], ["cafe\u0301"]),
        ("没有", [5], ["没有"]),
        ("a+b (", [6], ["a+b ("]),
        ("<img src", [6], ["<img src"]),
        (" ID7 ", [7], ["id7"]),
        ("\\", [], []),
    ]:
        reader.search(typed)
        assert (reader.listed(), reader.texts("mark")) == (rows, marked), typed
    assert reader.texts("#browser img") == []


def test_one_run_is_right_or_wrong_and_slices_may_be_empty_or_overlap(reader, worded):
    reader.open(worded, "examples?model.a=most-wrong")
    assert sorted(reader.listed()) == [5, 6, 7]
    assert reader.texts(f"{control('model.a')} option") == ["any (8)", "right (5)", "wrong (3)"]
    assert "counts under each of its tags" in reader.text("#slices")
    for key, value, rows in [
        ("slice.side", "(none)", [1, 3, 5, 7]),
        ("slice.tags", "down", [1, 2, 5, 6]),
        ("slice.tags", "up", [0, 1, 3, 4, 5, 7]),
    ]:
        reader.click("#browser-clear")
        reader.choose(key, value)
        assert sorted(reader.listed()) == rows


def test_a_model_that_is_scored_two_way_links_to_both_merged_labels(reader, two_way_page):
    reader.open(two_way_page)
    link = "#table-confusions .scroll a[href*='label=non-entailment']"
    reader.follow(link)
    assert reader.found() == int(reader.text(link)) and reader.text("#browser-unused") == ""
    assert {row["label"] for row in reader.saved_list()} == {"neutral", "contradiction"}


def test_names_and_addresses_stay_text(reader, odd_export):
    reader.open(odd_export[0])
    links = ".finding a.examples, #table-labels .scroll a[href^='#examples']"
    unused = "(element.click(), document.getElementById('browser-unused').textContent)"
    assert set(reader.each(links, unused)) == {""}  # the study has one set, so nothing loads
    reader.click("#browser-clear")
    reader.choose(f"model.{ODD[0]}", "most-right")
    reader.choose("label", ODD[2])
    reader.choose(f"answer.{ODD[4]}", ODD[2])
    reader.search("</script>")
    rows = reader.listed()
    assert reader.open(odd_export[0], reader.address).listed() == rows != []
    assert f"'{ODD[4]}: answer" in reader.saved_list()[0]
    markup = "<img src=x onerror=alert(1)>"
    wrong = {"set": markup, "__proto__": "x", "sort": "constructor", "page": "-3", "models": "%"}
    reader.open(odd_export[0], f"examples?{urlencode(wrong)}&%zz")
    assert reader.found() == 30 and f"set = {markup}" in reader.text("#browser-unused")


def test_a_figure_and_a_table_are_saved(reader, odd_export):
    reader.open(odd_export[0])
    assert reader.save("#figure-overview [data-file$='.png']").read_bytes()[1:4] == b"PNG"
    assert "</svg>" in reader.save("#figure-overview [data-file$='.svg']").read_text("utf-8")
    exported = odd_export[1] / "tables" / "results.csv"
    assert reader.save("#table-results [data-file$='.csv']").read_bytes() == exported.read_bytes()
