"""Chooses what the page opens with: the main finding, and the gravest warnings."""

from typing import NamedTuple

from seedwise.report.blocks import Finding, Report, Section
from seedwise.results.caveats import Caveat

_MOST_CAVEATS = 3
_ROOM = 950  # characters, of caveats and findings together


class FirstScreen(NamedTuple):
    caveats: list[Caveat]
    folded: list[Caveat]
    findings: list[tuple[Section, Finding]]
    later: list[tuple[Section, Finding]]  # these stand at the head of their sections


def first_screen(report: Report) -> FirstScreen:
    """Takes the first finding, and then further ones in order while there is room."""
    caveats = report.caveats[:_MOST_CAVEATS]
    findings = [(section, finding) for section in report.sections for finding in section.findings]
    used, shown = sum(len(caveat.text) for caveat in caveats), 0
    for _, finding in findings:
        used += len(finding.question) + sum(map(len, finding.sentences))
        if shown and used > _ROOM:
            break
        shown += 1
    return FirstScreen(caveats, report.caveats[_MOST_CAVEATS:], findings[:shown], findings[shown:])
