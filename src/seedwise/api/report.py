"""`Study.report`."""

from pathlib import Path

from seedwise.api.arguments import DisplayNames, File
from seedwise.errors import SpecError
from seedwise.report import build, page
from seedwise.report.export import write_for_paper
from seedwise.store.files import write_bytes
from seedwise.store.folder import Folder


def report(
    folder: Folder, out: str | Path | None, *, export: str | Path | None, vectors: File,
    examples: bool, baseline: str | None, name: DisplayNames,
) -> Path:  # fmt: skip
    path = page.path_in(folder.path) if out is None else page.checked_path(Path(out))
    paper = None if export is None else Path(export).expanduser()
    if paper and paper.exists() and not paper.is_dir():
        raise SpecError(f"--export {paper} is a file. Give a folder.")
    report = build.build(folder, vectors, examples, baseline, name)
    if paper:
        write_for_paper(report, paper)
    write_bytes(path, page.html(report).encode(errors="replace"))
    return path
