"""Starts seedwise's processes as forks of a template that has already imported the slow libraries.

The tests start hundreds of commands and workers, and torch and transformers take seconds to import.
With this folder on PYTHONPATH, such a process passes its streams, arguments and environment to a
template, and then only waits for the fork, forwards its signals and repeats its exit status. The
templates import much of seedwise too. A fork that has another copy on its path imports that copy.

A process starts in the ordinary way where a fork would behave differently: at a terminal, with a
library hidden, or with another session, interpreter, resource limit or library setting.
"""

import contextlib
import json
import os
import signal
import socket
import sys

SOCKETS = "SEEDWISE_TEST_TEMPLATES"  # names the folder with one socket for each template
HERE = os.path.dirname(__file__)  # noqa: PTH120 (importing pathlib would slow every process)

_WITHOUT_TORCH = """
import seedwise.api.run, seedwise.api.study, seedwise.cli, seedwise.operations.run
import seedwise.backends.linear.tfidf_runner, seedwise.report.build, seedwise.worker.scheduler
"""
_FOR_TOKENS = f"{_WITHOUT_TORCH}import torch; from transformers import AutoTokenizer\n"
_FOR_MODELS = """
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, BertModel
import seedwise.backends.network.runner
"""
# Simulated cards must be installed before transformers imports its models.
_ANY_CARDS = "from support.simulated.cards import prepare; prepare(has_triton=False)"
IMPORTS = {
    "tables": _WITHOUT_TORCH,
    "tokens": _FOR_TOKENS,
    "models": f"{_FOR_TOKENS}{_FOR_MODELS}import sentence_transformers",
    "cards": _FOR_TOKENS + _ANY_CARDS + _FOR_MODELS,
}

_COMMANDS_WITH_MODELS = {"demo", "run", "evaluate", "predict", "export"}
# Prefixes of the variables that Python or those libraries read as they load, and some exceptions.
_READ_ON_LOADING = (
    *("PYTHON", "LANG", "LC_", "LD_", "TZ", "HOME", "XDG_", "TMPDIR", "OMP_", "MKL_", "OPENBLAS_"),
    *("NPY_", "ARROW_", "CUDA", "TORCH_", "PYTORCH_", "ATEN_", "ONEDNN_", "HF_", "TRANSFORMERS_"),
)
_MAY_DIFFER = {"PYTHONPATH", "HF_HUB_VERBOSITY"}  # seedwise sets these for its workers
_is_fork = False


def hand_over():
    """Let a fork do this process's work, and exit as it does. Return if no template fits."""
    if _is_fork or SOCKETS not in os.environ or not (template := _template_for_this_process()):
        return
    request = {"circumstances": _circumstances(), "environment": dict(os.environ)}
    request |= {"path": sys.path, "argv": sys.orig_argv, "cwd": os.getcwd()}  # noqa: PTH109
    request["group"] = os.getpgrp()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(f"{os.environ[SOCKETS]}/{template}")
        socket.send_fds(connection, [json.dumps(request).encode()], [0, 1, 2])
        if connection.recv(16) != b"accepted":
            return
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: connection.send(bytes([number])))
        status = int(connection.recv(16) or 1)
    if status < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def _template_for_this_process():
    if os.isatty(0) or os.isatty(1):  # standard error has the same buffering at a terminal
        return None
    match sys.orig_argv[1:]:
        case ["-P", "-m", "seedwise.worker"] | ["-P", "-m", "seedwise.training.selfcheck", *_]:
            if machine := os.environ.get("SEEDWISE_TEST_CARDS"):
                return "tokens" if json.loads(machine)["triton"] else "cards"
            return "models"
        case ["-P", "-m", "seedwise.worker", "--without-torch"]:
            return "tables"
        case ["-m", "seedwise", command, *_]:
            return "tokens" if command in _COMMANDS_WITH_MODELS else "tables"
    return None


def _circumstances():
    """Return what a process must have in common with its template."""
    import resource

    limits = (resource.RLIMIT_AS, resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE)
    variables = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_READ_ON_LOADING) and name not in _MAY_DIFFER
    }
    identity = [sys.prefix, os.getsid(0), os.getuid(), sorted(os.sched_getaffinity(0))]
    return [identity, [list(resource.getrlimit(limit)) for limit in limits], variables]


@contextlib.contextmanager
def templates():
    """Start the templates, and yield the folder of their sockets. Each imports on first use."""
    import subprocess
    import tempfile

    environment = os.environ | {"PYTHONPATH": os.pathsep.join([HERE, *filter(None, sys.path)])}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as servers:
        for name in IMPORTS:
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
                listener.bind(f"{folder}/{name}")
                listener.listen()
                code = f"import warm_start; warm_start.serve({name!r}, {listener.fileno()})"
                # A fork keeps the template's `sys.stdout`, which therefore must not be seekable.
                streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                server = subprocess.Popen(
                    [sys.executable, "-P", "-c", code],
                    env=environment,
                    pass_fds=[listener.fileno()],
                    **streams,
                )
                servers.enter_context(server)
        yield folder


def serve(name, descriptor):
    """Be the template `name` until standard input closes. Each fork also returns from here."""
    import gc
    import select

    circumstances, listener = _circumstances(), socket.socket(fileno=descriptor)
    if 0 not in select.select([0, listener], [], [])[0]:
        gc.disable()
        exec(IMPORTS[name], {})
        gc.freeze()  # or each fork's collections would copy all of its memory
        gc.enable()
    signal.signal(signal.SIGCHLD, _reap_children)
    while 0 not in select.select([0, listener], [], [])[0]:
        connection, _ = listener.accept()
        message, streams, _, _ = socket.recv_fds(connection, 2**20, 3)
        request = json.loads(message or "null")
        fits = request and request["circumstances"] == circumstances
        if fits and _hidden_modules(request) <= {"seedwise"} and os.fork() == 0:
            listener.close()
            _supervise_a_fork(connection, streams)
            return _run(request, streams)
        connection.close()
        for stream in streams:
            os.close(stream)
    os._exit(0)


def _hidden_modules(request):
    """Return the template's modules that a further folder on the process's path also has."""
    folders = filter(os.path.isdir, {request["cwd"], *request["path"]} - {*sys.path})
    names = {name.removesuffix(".py") for folder in folders for name in os.listdir(folder)}  # noqa: PTH208
    return (names - {"sitecustomize"}) & sys.modules.keys()


def _reap_children(*_):
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _supervise_a_fork(connection, streams):
    """Fork, and return only in the child. The child is killed if the waiting process ends."""
    import threading

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        connection.send(b"accepted")
    except OSError:
        os._exit(0)
    if (child := os.fork()) == 0:
        connection.close()
        return

    def forward_signals():
        with contextlib.suppress(OSError):
            while number := connection.recv(1):
                os.kill(child, number[0])
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)

    for stream in streams:
        os.close(stream)
    threading.Thread(target=forward_signals, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with contextlib.suppress(OSError):
        connection.send(str(status).encode())
    os._exit(0)


def _run(request, streams):
    """Take the waiting process's place, and run its module."""
    import importlib
    import runpy

    global _is_fork
    _is_fork = True
    with contextlib.suppress(PermissionError):  # the group has been killed, and so will this be
        os.setpgid(0, request["group"])  # so that a kill of the group reaches the fork at once
    if _hidden_modules(request):
        for name in [name for name in sys.modules if name.partition(".")[0] == "seedwise"]:
            del sys.modules[name]
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.path[:], sys.orig_argv = request["path"], request["argv"]
    # Forks must not all draw the same numbers, which would hide a missing seed.
    importlib.import_module("numpy.random").seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    del sys.modules["sitecustomize"]
    importlib.import_module("sitecustomize")
    if sys.orig_argv[1] != "-P":
        sys.path.insert(0, request["cwd"])
    sys.argv = sys.orig_argv[sys.orig_argv.index("-m") + 1 :]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
