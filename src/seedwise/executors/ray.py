"""The Ray executor: one task for each bundle, on a cluster that is running already."""

import logging
import os
import re
import signal
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from seedwise.errors import SpecError
from seedwise.executors.bundles import (
    ENVIRONMENT,
    Bundle,
    Submission,
    Task,
    make_bundles,
    update_monitor,
)
from seedwise.executors.progress import Monitor
from seedwise.jobs import resources
from seedwise.jobs.job import Job, Outcome
from seedwise.jobs.signals import Stop, stop_on_signals
from seedwise.spec.study import ComputeSpec, RaySpec
from seedwise.store import files
from seedwise.store.folder import Folder
from seedwise.wording import count

_CONNECT_SECONDS = 60.0  # Ray itself would keep trying for a quarter of an hour
_STOP_SECONDS = 120.0  # for tasks to checkpoint
_POLL_SECONDS = 1.0
Resources = dict[str, float]  # what a node offers, or what a task requests


def execute(
    folder: Folder,
    jobs: Sequence[Job],
    compute: ComputeSpec,
    spec: RaySpec,
    monitor: Monitor,
    stop: Stop,
) -> None:
    """Run the jobs as tasks on a Ray cluster, and wait for them."""
    try:
        import ray
    except ImportError:
        raise SpecError('--executor ray needs Ray: pip install "seedwise[ray]"') from None
    if spec.gpus == 0 and compute.device == "cuda":
        raise SpecError('compute.device is "cuda", but ray.gpus is 0. Remove one of the two.')
    # Ray prints its notices on standard output, which is kept for results.
    with redirect_stdout(sys.stderr), _connected(ray, spec.address, stop):
        if stop.is_set():
            return
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpus, compute = choose_devices(nodes, compute, spec)
        bundles = make_bundles(
            folder, jobs, compute, spec.runs_per_job, lambda j: threads_for(j, compute, nodes, gpus)
        )
        requests = [resources_for(bundle, nodes, gpus) for bundle in bundles]
        monitor.say(
            f"Ray: {count(len(bundles), 'task')} for {count(len(nodes), 'node')}, with {gpus:g} "
            "GPU per task."
        )
        for cpus in sorted({request["num_cpus"] for request in requests}):
            if not _nodes_with_capacity(nodes, cpus, gpus):
                monitor.say(
                    f"No node has the resources that a task needs (CPUs: {cpus:g}, GPUs: "
                    f"{gpus:g}). Waiting for such a node to join. If none will, press Ctrl-C and "
                    "change compute.threads or ray.gpus."
                )
        submission = Submission.write(folder.cache / "ray", bundles)
        _Driver(ray, folder, submission, bundles, requests, spec.retries, monitor).run(stop)
        with suppress(OSError):  # a cancelled task may still be writing
            files.remove(submission.path)


def choose_devices(
    nodes: Sequence[Resources], compute: ComputeSpec, spec: RaySpec
) -> tuple[float, ComputeSpec]:
    """Return how many GPUs each task reserves, and `compute`, set to the CPU if that is none."""
    gpus = spec.gpus
    if gpus is None:
        offered = compute.device == "auto" and any(node.get("GPU") for node in nodes)
        gpus = float(offered or compute.device == "cuda")
    if gpus == 0 and compute.device == "auto":
        compute = compute.model_copy(update={"device": "cpu"})
    return gpus, compute


def threads_for(job: Job, compute: ComputeSpec, nodes: Sequence[Resources], gpus: float) -> int:
    if compute.threads or gpus:
        return compute.threads or 1
    most_cpus = int(max((node.get("CPU", 0) for node in nodes), default=0))
    default_threads = resources.threads_for(job, compute)
    return min(default_threads, most_cpus or default_threads)


def resources_for(bundle: Bundle, nodes: Sequence[Resources], gpus: float) -> Resources:
    """Return the CPUs, GPUs and memory to reserve for a bundle's task."""
    request = {"num_cpus": bundle.threads, "num_gpus": gpus}
    fitting = _nodes_with_capacity(nodes, bundle.threads, gpus)
    offered = max((node.get("memory", 0) for node in fitting), default=0)
    if offered and not gpus:  # an estimate must never exceed what the largest node has
        request["memory"] = int(min(offered, max(job.memory for job in bundle.jobs)))
    return request


def _nodes_with_capacity(nodes: Sequence[Resources], cpus: float, gpus: float) -> list[Resources]:
    return [node for node in nodes if node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus]


class _Driver:
    """Submits the tasks and follows them. Ray's retries are off, since they would be silent."""

    def __init__(
        self,
        ray: Any,
        folder: Folder,
        submission: Submission,
        bundles: list[Bundle],
        requests: list[Resources],
        retries: int,
        monitor: Monitor,
    ) -> None:
        self._ray, self._folder, self._submission, self._monitor = ray, folder, submission, monitor
        self._bundles, self._requests, self._retries = bundles, requests, retries
        self._waiting = [Task(submission, i, bundle.jobs) for i, bundle in enumerate(bundles)]
        self._submitted: dict[Any, Task] = {}
        self._failures: Counter[Task] = Counter()
        self._remote = ray.remote(max_retries=0, runtime_env={"env_vars": ENVIRONMENT})(_run_task)

    def run(self, stop: Stop) -> None:
        try:
            while (self._waiting or self._submitted) and not stop.is_set():
                self._submit_ready()
                self._collect(stop)
            if self._submitted:
                self._stop_tasks(stop)
        finally:
            # Tasks are left if the user insists on ending, or if they do not answer.
            for reference in self._submitted:
                self._ray.cancel(reference, force=True)
        for task in self._submitted.values():
            task.finish(self._folder, self._monitor, None)

    def _submit_ready(self) -> None:
        """Submit the waiting tasks whose prerequisites have ended."""
        blocked = []
        for task in self._waiting:
            if self._bundles[task.index].after <= self._monitor.outcomes.keys():
                remote = self._remote.options(name="seedwise", **self._requests[task.index])
                self._submitted[remote.remote(str(self._submission.path), task.index)] = task
            else:
                blocked.append(task)
        self._waiting = blocked

    def _collect(self, stop: Stop) -> None:
        """Wait briefly for tasks to end, and finish or retry those that have."""
        references = list(self._submitted)
        ready, _ = self._ray.wait(references, num_returns=len(references), timeout=0.5)
        update_monitor(list(self._submitted.values()), self._monitor)
        for reference in ready:
            task = self._submitted.pop(reference)
            failure, can_retry = self._read_result(reference)
            self._failures[task] += failure is not None
            update_monitor([task], self._monitor)
            unfinished = [job for job in task.jobs if self._submission.outcome(job.run) is None]
            if stop.is_set() or not unfinished:
                task.finish(self._folder, self._monitor, None)
            elif can_retry and self._failures[task] <= self._retries:
                why = failure or "The Ray worker was told to end."
                self._monitor.say(f"{unfinished[0].name}: starting again. {why}")
                self._waiting.insert(0, task)
            else:
                tries = (
                    f" That was attempt {self._failures[task]}. To allow more attempts, raise "
                    "ray.retries."
                )
                task.finish(self._folder, self._monitor, f"{failure}{tries if can_retry else ''}")

    def _read_result(self, reference: Any) -> tuple[str | None, bool]:
        """Read a task's outcomes. Return its failure, if any, and whether a retry could help."""
        try:
            for outcome in map(Outcome.model_validate_json, self._ray.get(reference)):
                self._submission.outcomes[outcome.run] = outcome
        except self._ray.exceptions.RayTaskError as error:
            return f"The Ray task failed. {_summarize_error(error.cause)}", False
        except self._ray.exceptions.RayError as error:
            return f"The Ray task died ({type(error).__name__}).", True
        return None, True

    def _stop_tasks(self, stop: Stop) -> None:
        self._monitor.say(
            "Waiting for the tasks to save checkpoints. Press Ctrl-C again to stop at once."
        )
        self._submission.write_message("stop", "now")
        messages = self._submission.message_names()
        for reference, task in list(self._submitted.items()):
            if f"started-{task.index}" not in messages:
                self._ray.cancel(reference, force=True)
                del self._submitted[reference]
        deadline = time.monotonic() + _STOP_SECONDS
        while self._submitted and time.monotonic() < deadline:
            self._collect(stop)


def _run_task(directory: str, index: int) -> list[str]:
    """Run one bundle inside a Ray task. Also return the outcomes, which a full disk would lose."""
    submission, last_poll = Submission(Path(directory)), 0.0
    with stop_on_signals() as stop:

        def poll_for_stop() -> None:
            nonlocal last_poll
            if time.monotonic() - last_poll >= _POLL_SECONDS:
                last_poll = time.monotonic()
                if submission.read_message("stop"):
                    stop.set()

        submission.run_bundle(index, stop, poll_for_stop)
    return [outcome.model_dump_json() for outcome in submission.outcomes.values()]


@contextmanager
def _connected(ray: Any, address: str, stop: Stop) -> Iterator[None]:
    """Connect to the Ray cluster for the duration of the block, unless already connected."""
    if ray.is_initialized():  # keep the caller's connection and its settings
        yield
        return
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    problems: list[Exception] = []

    def connect() -> None:
        try:
            if match := re.fullmatch(r"(?:\w+://)?\[?(.+?)]?:(\d+)/?", address):
                socket.create_connection((match[1], int(match[2])), timeout=10).close()
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:
            problems.append(error)

    # Connect in another thread, so that an attempt that hangs can be abandoned.
    thread = threading.Thread(target=connect, daemon=True)
    thread.start()
    deadline = time.monotonic() + _CONNECT_SECONDS
    while thread.is_alive() and not stop.is_set() and time.monotonic() < deadline:
        thread.join(0.1)
    if (problems or thread.is_alive()) and not stop.is_set():
        reason = (
            _summarize_error(problems[0]) if problems else f"No answer in {_CONNECT_SECONDS:.0f} s."
        )
        raise SpecError(
            f'Cannot reach a Ray cluster at "{address}". {reason}\n'
            "Start one with `ray start --head`, or set `address` under [ray] to the head node's "
            "HOST:PORT."
        )
    if threading.current_thread() is threading.main_thread():
        # Restore our handler. Ray's native code has replaced it with one that ends the process.
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))
    try:
        yield
    finally:
        if not thread.is_alive():
            ray.shutdown()


def _summarize_error(error: BaseException) -> str:
    """Return an error's first paragraph on one line. Ray's errors can be pages long."""
    text = " ".join(str(error).strip().partition("\n\n")[0].split())
    return (text[:500].rstrip(".") or type(error).__name__) + "."
