"""The section on costs says what `seedwise cost` says, and its figure mixes no unlike costs."""

from itertools import pairwise

import pytest
from support.given_costs import CostMaker, with_errors
from support.report import built, said
from support.report_studies import FAILED, TRIVIAL

from seedwise.report.charts.labels import LINE_HEIGHT
from seedwise.spec.endpoint import Price

BEST, CLOSE = with_errors(200), with_errors(212, 80)


def section_of(report):
    return next((section for section in report.sections if section.name == "cost"), None)


def drawn_names(report):
    """For each panel: its names, with their heights."""
    (figure,) = (figure for figure in report.figures if figure.name == "cost")
    texts = (panel.draw(464)["layer"][-1]["data"]["values"] for panel in figure._panels)
    return [{text["text"].replace("\n", ""): text["y"] for text in panel} for panel in texts]


def test_the_section_needs_two_models_with_costs(tmp_path):
    make = CostMaker(tmp_path).model("timed", BEST, 4).model("old", CLOSE)
    assert section_of(built(make.path)) is None
    assert section_of(built(make.model("also", CLOSE, 1).path))


def test_the_finding_has_the_commands_loss_and_each_kind_of_cost_its_panel(tmp_path):
    make = CostMaker(tmp_path).model("card", BEST, 0.1, "GPU A").model("slow", CLOSE, 50)
    make.model("quick", CLOSE, 5).model("api", CLOSE, 1, tokens=9, price=Price(input=1, output=1))
    report, quick = built(make.path), make.study.cost().set_index("model").loc["quick"]
    loss = f"{100 * quick['loss_ci_high']:.1f} points"
    assert (
        "is quick: 5.00 ms per row. Compared with the best model, card, quick may lose up to "
        f"{loss}" in said(report, "cost")
    )
    assert (
        f"Prefer quick to card only if you can accept a loss of up to {loss}"
        in section_of(report).findings[0].next_step
    )
    assert sorted(map(sorted, drawn_names(report))) == [["api"], ["card"], ["quick", "slow"]]


def test_the_names_of_25_models_with_one_score_do_not_overlap(tmp_path):
    make = CostMaker(tmp_path)
    for number in range(25):
        make.model(f"m{number}", BEST[:1], 1 + number % 2)
    (names,) = drawn_names(built(make.path))
    assert len(names) == 25 and all(b - a >= LINE_HEIGHT for a, b in pairwise(names.values()))


@pytest.mark.long
def test_real_studies_agree_with_the_command(awkward, awkward_report, banking, banking_report):
    for study, report in [(awkward, awkward_report), (banking, banking_report)]:
        table, section, text = study.cost(), section_of(report), said(report, "cost")
        on = text.removeprefix("On ").split(",")[0]
        (choice,) = table[table["on"] == on].dropna(subset="cheapest_by").to_dict("records")
        assert choice["may_be_best"] and choice["model"] not in (*FAILED, *TRIVIAL)
        assert choice["model"] in text and f"{float(format(choice['ms_per_row'], '.3g')):g}" in text
        assert choice["loss"] == 0 or f"up to {100 * choice['loss_ci_high']:.1f} points" in text
        assert len(section.warnings) == len(table.attrs["warnings"])
        assert not any(name.startswith((*FAILED, *TRIVIAL)) for name in drawn_names(report)[0])
