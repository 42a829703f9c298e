import re
import subprocess
import sys

import pytest
from support.surface import commands
from typer.testing import CliRunner

from seedwise.api.commands import Question
from seedwise.cli import app

COMMANDS = commands()


def help_of(command):
    words = [*command.split()[1:], "--help"]
    return CliRunner().invoke(app, words, env={"COLUMNS": "200"}).stdout


def test_the_commands_are_grouped_by_task():
    assert re.findall(r"╭─ (.+?) ─", help_of("seedwise")) == ["Options", *Question]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_switch_shows_no_value_and_every_flag_has_a_sentence(command):
    text = help_of(command)
    assert "<bool>" not in text
    assert all(re.search(r"[a-z]+ \S+", line[16:]) for line in re.findall(r"│ +--.*", text))
    assert all(flag in text for flag in COMMANDS[command] if flag.startswith("--"))


def test_help_waits_for_no_slow_library():
    code = "import sys, seedwise.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "pyarrow", "scipy", "torch"} & set(loaded)


def test_the_flags_are_there_where_python_strips_docstrings():
    command = [sys.executable, "-OO", "-m", "seedwise", "scores", "--help"]
    assert "--per-seed" in subprocess.check_output(command, text=True)
