"""Compiles LaTeX as an author would."""

import shutil
import subprocess

import pytest

needed = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
_PDFLATEX = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "main.tex"]


def compiled(folder, body, packages="booktabs", style=None):
    """Returns the last log. With a bibliography `style`, it cites from references.bib."""
    commands = [_PDFLATEX]
    if style:
        body += rf"\bibliographystyle{{{style}}}\bibliography{{references}}"
        commands += [["bibtex", "main"], _PDFLATEX, _PDFLATEX]
    start = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (folder / "main.tex").write_text(f"{start}\n{body}\n\\end{{document}}", encoding="utf-8")
    for command in commands:
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        assert done.returncode == 0, done.stdout[-800:]
        assert command is _PDFLATEX or "Warning" not in done.stdout, done.stdout
    return (folder / "main.log").read_text(errors="replace")
