"""Shows the jobs' progress: bars on a terminal, plain lines elsewhere and in the log."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from seedwise.data.pairs import unit_of
from seedwise.jobs.job import Job, Outcome
from seedwise.store import records
from seedwise.store.folder import Folder
from seedwise.wording import count, duration, listing, printable

_REFRESH_SECONDS, _LINE_SECONDS = 0.25, 30.0
_PATH_DESCRIPTIONS = {
    "packed-cpu": "batches packed to skip padding",
    "cuda-graphs": "an optimised training loop with CUDA graphs",
    "eager": "an optimised training loop",
    "shared-prefix": "batches, with shared tokens computed once",
    "plain": "without speed optimisations",
    "python": "your own function",
    "scikit-learn": "logistic regression",
    "estimator": "the model's own fit and predict",
}


class Monitor:
    """Collects outcomes and shows progress, which it reads from the study folder."""

    def __init__(self, folder: Folder, shown: bool = True) -> None:
        self._folder = folder
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[left]}"),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            disable=not (shown and self._console.is_terminal),
        )
        self._total = self._bars.add_task("All runs", total=1, left="", visible=False)
        self._jobs: dict[str, Job] = {}
        self._tasks: dict[str, TaskID] = {}
        self._printed: set[str] = set()
        self._last_line: dict[str, float] = {}  # when each run last got a line of progress
        self._last_refresh = self._began = self._work = self._work_done = 0.0
        self.outcomes: dict[str, Outcome] = {}
        self.after_each: Callable[[str], None] = lambda run: None

    def __enter__(self) -> Self:
        self._bars.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.__exit__(None, None, None)

    def expect(self, jobs: Sequence[Job]) -> None:
        """Add jobs to the total, and announce them."""
        self._jobs |= {job.run: job for job in jobs}
        self._work += sum(_work_units(job) for job in jobs)
        self._began = self._began or time.monotonic()
        training = sum(job.trains for job in jobs)
        prompting = sum(job.record.origin == "prompted" for job in jobs)
        runs_by_task = {
            "train": training,
            "prompt": prompting,
            "score without training": len(jobs) - training - prompting,
        }
        parts = [f"{count(runs, 'run')} to {task}" for task, runs in runs_by_task.items() if runs]
        # `Folder.log` recognises seedwise's log by the start of this line.
        self.say(f"{listing(parts or ['0 runs to train'])}.")

    def say(self, text: str, on_console: bool = True) -> None:
        """Write a line to the study's log and, with `on_console`, to the console."""
        text = printable(text, lines=True)
        if on_console:
            self._console.print(text, soft_wrap=True, emoji=False)
        # The log is not essential. A full disk is reported when a result is written.
        with suppress(OSError), self._folder.log().open("a", encoding="utf-8") as log:
            log.write(f"{datetime.now():%Y-%m-%d %H:%M:%S} {text}\n")

    def refresh(self, jobs: Iterable[Job]) -> None:
        """Update the display for jobs that may be running. Cheap to call often."""
        now = time.monotonic()
        if now - self._last_refresh < _REFRESH_SECONDS:
            return
        self._last_refresh, done = now, self._work_done
        for job in jobs:
            progress = None if job.run in self.outcomes else self._folder.run(job.run).progress()
            if progress is not None:
                trained = progress.step / max(1, progress.steps)
                is_under_way = progress.doing == "training" or not job.trains
                done += _work_units(job) * (trained if is_under_way else 1) * 0.9
                self._show_job(job, progress, now)
        share = done / self._work if self._work else 0.0
        left = f"{duration((now - self._began) * (1 / share - 1))} left" if share > 0.01 else ""
        name = f"{len(self.outcomes):,} of {len(self._jobs):,} runs"
        self._bars.update(self._total, completed=share, description=name, left=left, visible=True)

    def add_outcome(self, outcome: Outcome) -> None:
        job = self._jobs[outcome.run]
        self.outcomes[job.run] = outcome
        self._work_done += _work_units(job)
        if job.run in self._tasks:
            self._bars.remove_task(self._tasks.pop(job.run))
        record = self._folder.run(job.run).record() if outcome.state == "done" else None
        text = {
            "done": "done.",
            "diverged": "diverged: its loss or outputs stopped being finite numbers.",
            "interrupted": "stopped. Repeat the command to resume.",
        }.get(outcome.state, f"failed. {outcome.message}")
        if record and record.machines and (job.trains or job.steps):
            self._announce_engine(record.machines[-1])
        if record and job.trains and record.examples and record.seconds:
            text = f"trained in {duration(record.seconds or 0)}."
            if record.truncated:
                unit = unit_of(record.reads(single=True))
                self.say_once(
                    f"{record.truncated:,} of {record.examples:,} training {unit}s were cut to "
                    f"max_length {record.settings['max_length']}. To keep more of the text, raise "
                    "`max_length` if the model allows it."
                )
        position = f"[{len(self.outcomes)}/{len(self._jobs)}]"
        self.say(" ".join([position, f"{job.name}: {text}", *outcome.notes]))
        self.after_each(job.run)

    def _show_job(self, job: Job, progress: records.Progress, now: float) -> None:
        if progress.machine:
            self._announce_engine(progress.machine)
        left = ""
        if progress.seconds_per_step:
            left = f"{duration((progress.steps - progress.step) * progress.seconds_per_step)} left"
        name = f"{job.name}: {progress.doing}"
        if job.run not in self._tasks:
            self._tasks[job.run], self._last_line[job.run] = self._bars.add_task(name, left=""), now
        task, step, steps = self._tasks[job.run], progress.step, progress.steps
        self._bars.update(task, description=name, completed=step, total=steps, left=left)
        if now - self._last_line[job.run] >= _LINE_SECONDS:
            loss = "" if progress.loss is None else f"loss {progress.loss:.3f}"
            parts = [name, f"{step:,} of {steps:,}" if steps else "", loss, left]
            self.say(", ".join(filter(None, parts)), on_console=self._bars.disable)
            self._last_line[job.run] = now

    def _announce_engine(self, machine: records.Machine) -> None:
        threads = ""
        if machine.device == "cpu":
            threads = f" with {count(machine.threads, 'thread')} per run"
        precision = "" if machine.path == "python" else f", in {machine.precision}"
        reason = f", since {machine.reason}" if machine.reason else ""
        self.say_once(
            f"Engine: {machine.path} ({_PATH_DESCRIPTIONS[machine.path]}){reason}. "
            f"Running on {machine.hardware}{threads}{precision}."
        )

    def say_once(self, text: str) -> None:
        if text not in self._printed:
            self._printed.add(text)
            self.say(text)


def _work_units(job: Job) -> int:
    return max(1, job.steps)
