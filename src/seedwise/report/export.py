"""Every figure, every table and the methods text as files for a paper."""

import logging
from collections.abc import Iterator
from pathlib import Path

from seedwise.render import formats
from seedwise.report import downloads, figures
from seedwise.report.blocks import Report, Special
from seedwise.results.caveats import legend
from seedwise.store.own_files import write_all
from seedwise.wording import printable

logger = logging.getLogger(__name__)
_BIBLIOGRAPHY = "references.bib"
_BIBLIOGRAPHY_HEADER = "% Written by seedwise, for methods.tex.\n\n"
_CITEP = r"\providecommand{\citep}{\cite}"


def write_for_paper(report: Report, folder: Path) -> None:
    """Write the files into `folder`, and leave files of other names alone."""
    contents = {name: text.encode(errors="replace") for name, text in _text_files(report, folder)}
    contents |= _figures(report)
    advice = f"Move those files, or export to a separate folder, such as {folder / 'seedwise'}."
    write_all(folder, contents, advice)


def _bibliography_name(folder: Path) -> str:
    """Return the name for the references, avoiding a references.bib that the author wrote."""
    path = folder / _BIBLIOGRAPHY
    if not path.is_file() or path.read_bytes().startswith(_BIBLIOGRAPHY_HEADER.encode()):
        return path.name
    logger.warning(f"{path} was not written by seedwise, so the references are in seedwise.bib.")
    return "seedwise.bib"


def _text_files(report: Report, folder: Path) -> Iterator[tuple[str, str]]:
    for table in report.tables:
        shown, stem = table.shown(), f"tables/{table.name}"
        yield f"{stem}.tex", downloads.latex(table)
        shown.caveats = [legend(table.caption), *shown.caveats]
        yield f"{stem}.md", formats.as_markdown(shown)
        yield f"{stem}.csv", downloads.csv(table)
    for block in report.blocks:
        if isinstance(block, Special) and block.template == "methods":
            parts = [*block.values["paragraphs"], "References", *block.values["references"]]
            yield "methods.txt", "\n\n".join(map(printable, parts)) + "\n"
            name = _bibliography_name(folder)
            head = f"% The keys are in {name}. The next line is for papers without natbib.\n"
            yield "methods.tex", "\n\n".join([head + _CITEP, *block.values["latex"]]) + "\n"
            yield name, _BIBLIOGRAPHY_HEADER + block.values["bibtex"]


def _figures(report: Report) -> dict[str, bytes]:
    """Return the content of each figure's files, by path. It is empty if none can be drawn."""
    if not report.figures:
        return {}
    specs = {name: spec for f in report.figures for name, spec in figures.for_paper(f).items()}
    try:
        drawn = figures.draw(list(specs.values()), figures.SUFFIXES)
    except figures.DrawingError as error:
        logger.warning(f"No figures were exported. {error}")
        return {}
    captions = (f"{figure.name}: {printable(figure.caption)}\n" for figure in report.figures)
    return {
        f"figures/{name}{suffix}": content
        for name, files in zip(specs, drawn, strict=True)
        for suffix, content in files.items()
    } | {"figures/captions.txt": "\n".join(captions).encode(errors="replace")}
