"""The forks that stand in for seedwise's processes in these tests behave as processes do."""

import os
import signal
import subprocess

import psutil
import pytest
from support.cli import COMMAND
from support.clusters import until
from support.startup import warm_start

PROGRAM = """
import os, sys
print("pandas" in sys.modules, os.getpid(), flush=True)
exec(sys.stdin.read())
"""


@pytest.fixture
def start(tmp_path):
    """Start a stand-in for the command. Return it, whether it is a fork, and its process id."""
    if warm_start.SOCKETS not in os.environ:
        pytest.skip("every process starts in the ordinary way")
    (tmp_path / "seedwise").mkdir()
    (tmp_path / "seedwise/__init__.py").touch()
    (tmp_path / "seedwise/__main__.py").write_text(PROGRAM)

    def start(**options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen([*COMMAND, "scores", "a b"], cwd=tmp_path, **pipes, **options)
        is_fork, pid = process.stdout.readline().split()
        return process, is_fork == "True", int(pid)

    return start


def test_a_fork_has_its_arguments_environment_status_and_new_random_numbers(start):
    code = "import numpy; print(sys.argv[1:], os.environ['SEEDWISE_A'], numpy.random.rand())"
    outputs = set()
    for _ in range(2):
        process, is_fork, _ = start(env=os.environ | {"SEEDWISE_A": "c"})
        output, _ = process.communicate(f"{code}; sys.exit(3)")
        assert is_fork and process.returncode == 3 and output.startswith("['scores', 'a b'] c ")
        outputs.add(output)
    assert len(outputs) == 2


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_fork(number, start):
    process, is_fork, pid = start()
    with process:
        process.send_signal(number)
        assert is_fork and process.wait() == -number
        until(lambda: not psutil.pid_exists(pid))


def test_a_fork_is_in_the_process_group_of_the_process_that_waits_for_it(start):
    process, is_fork, pid = start(process_group=0)
    group = os.getpgid(pid)
    process.communicate("")
    assert is_fork and group == process.pid


def test_a_fork_imports_the_copy_of_seedwise_that_is_on_its_path(start, tmp_path):
    process, is_fork, _ = start()
    output, _ = process.communicate("print(__file__, 'seedwise.cli' in sys.modules)")
    assert is_fork and output.split() == [str(tmp_path / "seedwise/__main__.py"), "False"]


def test_the_template_for_tables_has_no_torch(start):
    process, is_fork, _ = start()
    assert is_fork and process.communicate("print('torch' in sys.modules)")[0] == "False\n"


@pytest.mark.parametrize("difference", ["session", "hash seed", "hidden library"])
def test_a_process_that_differs_from_the_template_is_no_fork(difference, start, tmp_path):
    if difference == "hidden library":
        (tmp_path / "pandas.py").touch()
    process, is_fork, _ = start(
        start_new_session=difference == "session",
        env=os.environ | ({"PYTHONHASHSEED": "7"} if difference == "hash seed" else {}),
    )
    process.communicate("")
    assert not is_fork and process.returncode == 0
