"""Runs a verb in a real process that gets SIGKILL just before its Nth change to the disk."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

_CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link"}


@contextmanager
def killer():
    """Yields `kill(n, verb, *arguments)`, which says whether the verb got that far."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, Path(__file__)], **options) as server:

        def kill(number, verb, *arguments, **keywords):
            order = [number, verb, list(map(str, arguments)), keywords]
            print(json.dumps(order), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
            assert status in (0, -signal.SIGKILL)
            return bool(status)

        yield kill


def _child(number, verb, arguments, keywords):
    changes = count()

    def watch(event, details):
        is_written = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_written or event in _CHANGES) and next(changes) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    verb(*arguments, **keywords)
    os._exit(0)


if __name__ == "__main__":  # forks, since loading the libraries takes longer than any verb
    sys.path.pop(0)
    sys.dont_write_bytecode = True
    import seedwise

    for line in sys.stdin:
        number, verb, *rest = json.loads(line)
        function = getattr(seedwise, verb)
        if not (pid := os.fork()):
            _child(number, function, *rest)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
