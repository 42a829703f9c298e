"""Follows a page of the manual as a reader would: saves its files, and runs its code."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
# A requirement that is not met is noted, and does not end the script. Other tests install seedwise
# and use real clusters, so here `pip`, `make` and `--executor` only check their arguments.
_SHELL_FUNCTIONS = """
set -e
seedwise() {
    if [[ "$*" = *--executor* ]]; then "$program" -m seedwise "$@" $run_flags --dry-run
    elif [ "$1" = run ]; then "$program" -m seedwise "$@" $run_flags --set side_by_side=1
    else "$program" -m seedwise "$@" || { [ $? = 3 ] && echo "$*" >> unmet; }
    fi
}
pip() { [ "$1" = install ] && [ -f "$root/$2/pyproject.toml" ]; }
make() { command make --dry-run --directory "$root" "$@"; }
"""


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def edited(text, *changes):
    """Apply each (old, new) change. A change that no longer matches the page is an error."""
    for old, new in changes:
        assert old in text, old
        text = text.replace(old, new)
    return text


def code_blocks(text):
    """Return each fenced block's language, file name (or "") and body."""
    return re.findall(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', text, re.S | re.M)


def follow(text, folder, run_flags="--no-report"):
    """Save each block that has a file name, and run the others in order. Return what they print.

    `run_flags` are added to each `seedwise run`, to cut the study down.
    """
    variables = {"program": sys.executable, "run_flags": run_flags, "root": str(ROOT)}
    script = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
    script += _SHELL_FUNCTIONS
    for language, name, body in code_blocks(text):
        if name:
            (folder / name).write_text(body, encoding="utf-8")
            assert name in text.replace(f'title="{name}"', ""), f"nothing uses {name}"
        elif language == "python":
            script += f'"$program" -c {shlex.quote(body)}\n'
        elif language == "bash":
            script += body
        else:
            assert language == "console", f"this block would not be tested:\n{body}"
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | {"COLUMNS": "100", "ORT_DISABLE_TELEMETRY": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def missing_rows(text, printed):
    """Return the page's output rows for which no printed line has all the four-digit numbers."""
    lines = [set(line.split()) for line in printed.splitlines()]
    shown = "".join(body for language, _, body in code_blocks(text) if language == "console")
    rows = {row: set(re.findall(r"\b\d\.\d{4}\b", row)) for row in shown.splitlines()}
    assert any(rows.values())
    return [row for row, numbers in rows.items() if not any(numbers <= line for line in lines)]
