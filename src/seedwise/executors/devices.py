"""Tracks a pool's devices: which are still in use, and which paths have failed on each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping

from seedwise.errors import DeviceError
from seedwise.jobs.job import Job
from seedwise.training.paths import PathLimit, step_down
from seedwise.wording import listing

_MAX_FAULTS = 3  # runs in a row that fail on a card and not on another, before it is retired


class Devices:
    """The devices that are still in use, with their failures and lowered path limits."""

    def __init__(self, devices: list[str], say: Callable[[str], None]) -> None:
        self.in_use, self._say = list(devices), say
        # The limits that faults have imposed, by device and then by architecture.
        self.lowered: dict[str, dict[str, PathLimit]] = defaultdict(dict)
        self.last_fault: str | None = None
        self._retired: dict[str, str] = {}
        self._faults: Counter[str] = Counter()
        self._failed_on: dict[str, set[str]] = defaultdict(set)  # by run
        self._errors: dict[str, dict[str, str]] = defaultdict(dict)  # by run, then by card

    def untried(self, run: str) -> list[str]:
        """Return the devices on which the run has not failed.

        A run goes to these first, since a card that fails fast is always the least loaded.
        """
        return [device for device in self.in_use if device not in self._failed_on[run]]

    def add_failure(self, device: str, run: str, cuda_error: str | None) -> None:
        self._failed_on[run].add(device)
        if cuda_error is not None:
            self._errors[run][device] = cuda_error

    def add_success(self, device: str, run: str) -> None:
        """Record that the run works, so its earlier errors count against the cards they were on."""
        for other, error in self._errors.pop(run, {}).items():
            self._faults[other] += 1
            if other != device and self._faults[other] >= _MAX_FAULTS and len(self.in_use) > 1:
                self.retire(
                    other, f"{_MAX_FAULTS} runs failed only on this GPU, the last with {error}"
                )
        self._faults[device] = 0

    def step_down(self, device: str, paths: Iterable[tuple[Job, str]], error: str) -> bool:
        """Move the jobs' architectures to slower paths after a fault. False if all were plain.

        A GPU reports an error late, so any of the running jobs may have caused it.
        """
        new_limits: dict[str, PathLimit] = {
            str(job.self_check): limit for job, path in paths if (limit := step_down(path, error))
        }
        self.lowered[device] |= new_limits
        self.last_fault = error
        for name, path_limit in new_limits.items():
            self._say(
                f"{device}: {name} switches to the slower {path_limit.path} engine, since "
                f"{path_limit.reason}."
            )
        return bool(new_limits)

    def retire(self, device: str, reason: str) -> None:
        """Stop using a device. Raise DeviceError if it was the last."""
        if device not in self.in_use:
            return
        self.in_use.remove(device)
        self._retired[device] = reason
        if not self.in_use:
            raise _no_usable_gpu_error(self._retired)
        self._say(f"{device} is no longer used, since {reason}. Its runs go to the other GPUs.")


def _no_usable_gpu_error(reasons: Mapping[str, str]) -> DeviceError:
    cards: dict[str, list[str]] = {}
    for device, reason in reasons.items():
        cards.setdefault(reason, []).append(device)
    lines = [f"  {listing(sorted(devices))}: {reason}." for reason, devices in cards.items()]
    advice = (
        "  Fix that and run the same command again, or use the CPU: add `--set device=cpu` to "
        "`run`, or `--device cpu` to other commands. `seedwise doctor` gives more details."
    )
    return DeviceError("\n".join(["No GPU here can be used.", *lines, advice]))
