"""Signals a process that we started, together with the processes that it started."""

from contextlib import suppress

import psutil


def tree_of(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def kill_tree(process: psutil.Process) -> None:
    for member in tree_of(process):
        with suppress(psutil.NoSuchProcess):
            member.kill()
