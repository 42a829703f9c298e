"""The report draws the conclusions of the commands, and loses none of their warnings."""

import html
import re

import numpy as np
import pytest
from support.report import GOLD, built, own_set, said
from support.studies import Maker, answers, pair_set

from seedwise.report import page
from seedwise.report.blocks import ReportTable, Section
from seedwise.results.caveats import warning
from seedwise.results.table import Table

COMMANDS = {
    "results": lambda study: study.scores(),
    "comparisons": lambda study: study.compare("sound", "stuck"),
    "seeds": lambda study: study.scores(per_seed=True),
    "agreement": lambda study: study.agreement(),
    "slices": lambda study: study.scores(by="label"),
    "transfer": lambda study: study.transfer(),
}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Two training sets. `stuck` has collapsed on one, and a run of `sound` diverged on both."""
    maker = Maker(tmp_path_factory.mktemp("awkward"))
    sets = {"one": own_set("one:test"), "two": pair_set("two:test", GOLD)}
    for seed, (train, held_out) in enumerate(sets.items()):
        facts = {"train": train, "held_out": held_out.fingerprint}
        sound = dict.fromkeys(sets.values(), answers(GOLD, 0.9, 3, seed=seed))
        maker.runs("sound", sound, fates=["diverged"], **facts)
        stuck = np.zeros((3, len(GOLD)), int) if train == "one" else answers(GOLD, 0.9, 3, seed=7)
        maker.runs("stuck", dict.fromkeys(sets.values(), stuck), **facts)
    return maker.study


def section_texts(report, monkeypatch):
    monkeypatch.setattr(page, "_draw_figures", lambda figures: {})
    sections = re.findall(r'(?s)<section id="(\w+)"(.*?)</section>', page.html(report))
    return {name: html.unescape(re.sub("</?code>", "`", text)) for name, text in sections}


def test_every_warning_of_a_command_is_in_its_section(awkward, monkeypatch):
    texts = section_texts(built(awkward.path, examples=False), monkeypatch)
    for name, command in COMMANDS.items():
        warnings = command(awkward).attrs["warnings"]
        assert all(word in " ".join(warnings) for word in ("collapsed", "diverged")), name
        assert [text for text in warnings if text not in texts[name]] == [], name


def test_a_warning_that_only_one_table_has_is_shown_unfolded(awkward, monkeypatch):
    report = built(awkward.path, examples=False)
    hidden = ReportTable("new", "", Table(caveats=[warning("Only here.")]), [], paged=False)
    report.sections.append(Section("new", "New", [hidden]))
    texts = section_texts(report, monkeypatch)
    assert re.search(r"(?s)<details[^>]* open>.*Only here\.", texts["new"])
    assert " open>" not in texts["results"]


def test_the_report_makes_the_claims_of_compare(awkward):
    text = said(built(awkward.path, examples=False), "comparisons")
    ahead, behind = awkward.compare("sound", "stuck"), awkward.compare("stuck", "sound")
    assert set(ahead["verdict"]) == {"better", "inconclusive"}
    for one, other in zip(ahead.itertuples(), behind.itertuples(), strict=True):
        leader = one if one.difference > 0 else other
        assert leader.summary.partition(": ")[0] + ": " in text
