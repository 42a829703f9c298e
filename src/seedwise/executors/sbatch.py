"""Calls Slurm's commands and parses their output."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stderr
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

from seedwise.errors import SeedwiseError, SpecError
from seedwise.executors.bundles import ENVIRONMENT
from seedwise.jobs import resources
from seedwise.jobs.job import Job
from seedwise.spec.study import ComputeSpec, SlurmSpec
from seedwise.wording import listing

_COMMANDS = ("sbatch", "srun", "squeue", "scontrol")
_ENDED_STATES = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"}
_ENDED_STATES |= {"OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"}
_CHECK_SECONDS = 30  # Slurm checks time limits this often, so a warning comes up to this early
# These variables say how to reach the cluster. Other SLURM_* ones describe any enclosing job.
_KEPT_VARIABLES = ("SBATCH_", "SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")


class SlurmError(SeedwiseError):
    """One of Slurm's commands is missing, refused, or gave no answer."""


@dataclass(frozen=True)
class QueueState:
    """One task's state in Slurm's queue, and Slurm's reason for it."""

    state: str
    reason: str

    @property
    def is_over(self) -> bool:
        return self.state in _ENDED_STATES


def require(slurm: SlurmSpec, home: Path) -> None:
    """Raise unless jobs can be submitted from here, with their files under `home`."""
    try:
        import submitit  # noqa: F401
    except ImportError:
        raise SpecError('--executor slurm needs submitit: pip install "seedwise[slurm]"') from None
    if "%" in str(home):
        raise SpecError(
            f"Slurm reads % in {home} as a pattern. Choose an --out with no % in its path."
        )
    limit = _parse_time_limit(slurm.options.get("time"))
    if limit and limit <= slurm.warning_seconds + _CHECK_SECONDS:
        raise SpecError(
            f"slurm.options gives jobs {limit} s, and they are told to stop up to "
            f"{slurm.warning_seconds + _CHECK_SECONDS} s before the end, which leaves no time to "
            "train. Raise `time`, or lower slurm.warning_seconds."
        )
    if missing := [name for name in _COMMANDS if shutil.which(name) is None]:
        raise SlurmError(
            f"--executor slurm cannot find {listing(missing)} on PATH. Run the study on the "
            "cluster's login node, or use --executor local."
        )


def threads_for(job: Job, compute: ComputeSpec, slurm: SlurmSpec) -> int:
    granted = slurm.options.get("cpus-per-task")
    if compute.threads and granted and compute.threads > int(granted):
        raise SpecError(
            f"compute.threads is {compute.threads}, but slurm.options has cpus-per-task = "
            f"{granted}. Remove cpus-per-task, and seedwise will request one CPU per thread."
        )
    if compute.threads or job.is_small:
        threads = resources.threads_for(job, compute)  # OMP_NUM_THREADS may ask for too many
        return min(threads, int(granted or threads))
    if granted:
        return int(granted)
    on_gpu = any(key.startswith("gpus") for key in slurm.options)
    on_gpu |= "gpu" in str(slurm.options.get("gres", ""))
    return 1 if on_gpu else resources.threads_for(job, compute)


def submitit_parameters(
    slurm: SlurmSpec, name: str, threads: int, parallel: int, after: Iterable[str]
) -> dict[str, Any]:
    """Return submitit's parameters for an array. The user's options override the defaults."""
    options: dict[str, str | int | bool] = {"job-name": name}
    if "cpus-per-gpu" not in slurm.options:  # sbatch refuses the two together
        options["cpus-per-task"] = threads
    if not slurm.options.get("no-requeue"):
        options["requeue"] = True
    options |= slurm.options
    if after := ":".join(after):  # those jobs already wait for any dependency of the user's
        options["dependency"] = f"afterany:{after}"
    srun_args = ["--nodes=1", "--ntasks=1", "--export=ALL"]
    if options.get("cpus-per-task"):  # since Slurm 22.05 a step may not inherit it
        srun_args.append(f"--cpus-per-task={options['cpus-per-task']}")
    return {
        "additional_parameters": {k: v for k, v in options.items() if v is not False},
        "setup": [*(f"export {key}={value}" for key, value in ENVIRONMENT.items()), *slurm.setup],
        "srun_args": srun_args,
        "signal_delay_s": slurm.warning_seconds,
        "array_parallelism": parallel,
        "stderr_to_stdout": True,
        # Unset submitit's defaults: a limit of five minutes, and a wckey that some clusters refuse.
        **dict.fromkeys(["time", "wckey", "job_name"]),
    }


def submit(
    directory: Path, settings: dict[str, Any], task: Callable[[str, int], None], count: int
) -> list[str]:
    """Queue `task(directory, index)` for each index, as one array, and return Slurm's ids."""
    import submitit
    from submitit.core.utils import FailedJobError, FailedSubmissionError

    executor = submitit.SlurmExecutor(directory, python=f"{shlex.quote(sys.executable)} -P")
    executor.update_parameters(**settings)
    kept = {key: value for key, value in os.environ.items() if key.startswith(_KEPT_VARIABLES)}
    try:
        with submitit.helpers.clean_env(), redirect_stderr(StringIO()):
            os.environ.update(kept)
            queued = executor.map_array(task, [str(directory)] * count, range(count))
    except (FailedJobError, FailedSubmissionError, OSError) as error:
        raise SlurmError(f"Slurm did not accept the jobs.\n{_last_lines(str(error))}") from error
    return [job.job_id for job in queued]


def max_array_size(slurm: SlurmSpec) -> int:
    config = run_command("scontrol", *_cluster_flag(slurm), "show", "config")
    limits = re.findall(r"(?:MaxArraySize\s*|max_array_tasks)=\s*(\d+)", config)
    return max(1, min(map(int, limits), default=1001))


def read_queue(users: Iterable[int], slurm: SlurmSpec) -> dict[str, QueueState]:
    """Return these users' tasks by id. Slurm still lists an ended task for some minutes."""
    text = run_command(
        *["squeue", *_cluster_flag(slurm), "--noheader", "--all", "--array", "--states=all"],
        *["--format=%i|%T|%r", f"--user={','.join(map(str, users))}"],
    )
    rows = (line.strip().split("|", 2) for line in text.splitlines())
    return {row[0]: QueueState(*row[1:]) for row in rows if len(row) == 3}


def run_command(*words: str) -> str:
    # A user's defaults for squeue would hide jobs from us.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    try:
        result = subprocess.run(
            words, capture_output=True, text=True, errors="replace", env=environment, timeout=120
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SlurmError(f"`{shlex.join(words)}` gave no answer: {error}") from error
    if result.returncode:
        output = _last_lines(result.stderr or result.stdout)
        raise SlurmError(f"`{shlex.join(words)}` failed.\n{output}")
    return result.stdout


def _cluster_flag(slurm: SlurmSpec) -> list[str]:
    return [f"--clusters={name}"] if (name := slurm.options.get("clusters")) else []


def _parse_time_limit(limit: object) -> int | None:
    """Convert a time limit in any of sbatch's forms to seconds, rounded up to whole minutes."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(limit))):
        return None
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    seconds = 86400 * int(match[1] or 0) + sum(p * u for p, u in zip(parts, units, strict=False))
    return seconds + -seconds % 60


def _last_lines(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.strip().splitlines()[-8:])
