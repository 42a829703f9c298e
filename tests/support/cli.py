"""Runs the real command in a process of its own."""

import json
import subprocess
import sys

COMMAND = [sys.executable, "-m", "seedwise"]


def seedwise(*arguments, status=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", **options
    )
    assert done.returncode == status, done.stderr + done.stdout
    assert "Traceback" not in done.stderr
    return done


def records(*arguments, **options):
    return json.loads(seedwise(*arguments, "--format", "json", **options).stdout)
