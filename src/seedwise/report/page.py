"""The report as one HTML file. Charts are drawn beforehand, so it needs no library to open."""

import base64
import hashlib
import logging
import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import resources
from pathlib import Path

import jinja2
from markupsafe import Markup

from seedwise.errors import SpecError
from seedwise.report import bidi, charts, downloads, table_parts
from seedwise.report.blocks import Finding, Report, ReportTable, Special
from seedwise.report.charts import Spec
from seedwise.report.charts.labels import drawable
from seedwise.report.figures import DrawingError, Figure, draw, for_page
from seedwise.report.text_width import pixels
from seedwise.results.table import Record
from seedwise.store import shareable
from seedwise.version import __version__
from seedwise.wording import printable

logger = logging.getLogger(__name__)
_FIRST_CAVEATS, _FIRST_CHARACTERS = 3, 950  # the room on the first screen
_HEADING_CHARACTERS = 60  # a question takes a whole line
_MAIN_SECTIONS = ("comparisons", "results")
# A fault that these sections find puts the main answer in doubt, so they go before the others.
_URGENT_SECTIONS = ("curves", "hans", "transfer", "stress", "slices")
# A whole command, or else a key, a flag, or a short command without the program's name.
_CODE = re.compile(r"`(seedwise [^`]*|[\w.=\[\] -]+)`")
_SCRIPTS = (
    *("shared", "address", "search", "filters", "example", "example_csv", "browser"),
    *("hans", "saving", "page"),
)


def _escape_prose(text: str) -> Markup:
    """Escape text, and set the commands, flags and keys that it quotes as code."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(bidi.isolate_names(text))))


@cache
def _jinja_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("seedwise.report", "assets"),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"prose": _escape_prose, "drawable": drawable, "text_width": pixels}
    environment.globals |= {
        "files": downloads.files,
        "font": charts.CONFIG["font"],
        "long_cell": table_parts.LONG,
    }
    environment.tests |= {
        "a_figure": lambda block: isinstance(block, Figure),
        "a_table": lambda block: isinstance(block, ReportTable),
        "special": lambda block: isinstance(block, Special),
    }
    environment.filters |= bidi.FILTERS
    return environment


def _read_asset(name: str) -> str:
    return (resources.files("seedwise.report") / "assets" / name).read_text(encoding="utf-8")


def _draw_figures(report: Report) -> dict[str, Record]:
    parts = {each.name: for_page(each, each is report.overview) for each in report.figures}
    files = iter(draw([p for laid, _ in parts.values() for p in laid.panels + laid.phone_panels]))
    return {
        name: {
            "panels": [_svg_record(panel, next(files)[".svg"]) for panel in laid.panels],
            "phone_panels": [_svg_record(p, next(files)[".svg"]) for p in laid.phone_panels],
            "legend": legend,
            "columns": laid.columns,
        }
        for name, (laid, legend) in parts.items()
    }


def _svg_record(panel: Spec, content: bytes) -> Record:
    svg = content.decode()
    width = re.search(r' width="(\d+)', svg)
    return {
        "svg": Markup(svg),
        "width": int(width[1]) if width else 1,
        "title": "".join(panel.get("title", "")),  # a long title is a list of lines
    }


def _first_screen(report: Report) -> Record:
    """Choose the gravest caveats, the main answer, and the further findings that matter most.

    After the main answers come the findings that call for a next step, as long as they fit.
    """
    caveats = report.caveats[:_FIRST_CAVEATS]
    findings = [(section, finding) for section in report.sections for finding in section.findings]

    def importance(place: int) -> int:
        name = findings[place][0].name
        return (*_MAIN_SECTIONS, *_URGENT_SECTIONS, name).index(name)

    wanted = (
        n for n, (s, found) in enumerate(findings) if s.name in _MAIN_SECTIONS or found.next_step
    )
    room = _FIRST_CHARACTERS - sum(len(caveat.text) for caveat in caveats)
    shown: dict[int, Finding] = {}
    for place in sorted(wanted, key=importance):
        finding = findings[place][1]
        said = {sentence for earlier in shown.values() for sentence in earlier.sentences}
        unsaid = [sentence for sentence in finding.sentences if sentence not in said]
        size = _HEADING_CHARACTERS + sum(map(len, [*unsaid, finding.next_step]))
        if not shown or (unsaid and size <= room):
            shown[place] = finding._replace(sentences=unsaid)
            room -= size
    return {
        "caveats": caveats,
        "folded": report.caveats[_FIRST_CAVEATS:],
        "findings": [(findings[place][0], finding) for place, finding in shown.items()],
        "later": [item for place, item in enumerate(findings) if place not in shown],
    }


def html(report: Report) -> str:
    drawn, no_charts = {}, None
    try:
        drawn = _draw_figures(report)
    except DrawingError as error:
        logger.warning(f"The report has no charts. {error}")
        reason = shareable.message(str(error))
        no_charts = f"This report has no charts. {reason} `seedwise report` writes it again."
    script = "\n".join(_read_asset(f"scripts/{name}.js") for name in _SCRIPTS)
    tables = [table.name for table in report.tables if table.paged]
    return (
        _jinja_environment()
        .get_template("page.html")
        .render(
            report=report,
            first=_first_screen(report),
            marks=report.marks | {note: f"N{n}" for n, note in enumerate(report.notes, 1)},
            no_charts=no_charts,
            drawn=drawn,
            figure_numbers={name: number for number, name in enumerate(drawn, 1)},
            table_numbers={name: number for number, name in enumerate(tables, 1)},
            css=Markup(_read_asset("page.css") + _read_asset("browser.css")),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            version=__version__,
            today=datetime.now(UTC).date().isoformat(),
        )
    )


def summary(report: Report) -> str:
    """Return the findings and the results table as an HTML fragment for a notebook."""
    results = next((table for table in report.tables if table.name == "results"), None)
    return _jinja_environment().get_template("summary.html").render(report=report, results=results)


def path_in(folder: Path) -> Path:
    """Return the folder's `report.html`, or another name if that file is not seedwise's."""
    if _may_overwrite(usual := folder / "report.html"):
        return usual
    other = checked_path(folder / "seedwise-report.html")
    logger.warning(f"{usual} was not written by seedwise, so the report is {other.name}.")
    return other


def checked_path(out: Path) -> Path:
    """Return the path for `--out`, or raise if writing there would lose a file."""
    if (out := out.expanduser()).is_dir():
        return path_in(out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise SpecError(
            f"--out is {out}, but the report is a web page. Give a name that ends in .html. "
            "For a PDF, print the page; for figures and tables, add --export FOLDER."
        )
    if not _may_overwrite(out):
        raise SpecError(
            f"{out} exists, and is not a seedwise report. Move it, or give another --out."
        )
    return out


def _may_overwrite(path: Path) -> bool:
    """Return whether a path is unused, an empty file, or a report (known by its footer)."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            content = path.read_bytes()
            # Every release of seedwise writes this footer.
            return not content or b'<footer class="muted">Made by seedwise ' in content
    return not os.path.lexists(path)
