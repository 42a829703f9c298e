"""The training paths on a GPU, their self-checks, and the fastest path that a card may use."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from seedwise.models.encoders.families import SELF_CHECK_FAMILIES

GPU_PATHS = ("cuda-graphs", "eager", "plain")  # the fastest first


def is_transformer(check: str) -> bool:
    """Whether the self-check with this architecture or family name tests a transformer."""
    return check == "transformer" or check in SELF_CHECK_FAMILIES


class Check(NamedTuple):
    """One self-check: a kernel or a training path to test, for one architecture."""

    architecture: str | None  # None for the kernel check, which applies to all architectures
    part: str  # kernel, a path, or triton

    @property
    def name(self) -> str:
        return " ".join(filter(None, self))

    @classmethod
    def parse(cls, name: str) -> "Check":
        architecture, _, part = name.rpartition(" ")
        return cls(architecture or None, part)


@dataclass(frozen=True)
class CheckResult:
    ok: bool | None  # None where the check does not apply
    detail: str
    wrong: bool = False  # it ran, and gave wrong numbers
    lasting: bool = True  # False for a transient failure, such as a lack of memory


@dataclass(frozen=True)
class PathLimit:
    """The fastest path that one architecture may take on one card, and why."""

    path: str
    reason: str
    triton: bool = False  # whether our Triton kernels may be used

    def at_most(self, path: str, reason: str) -> "PathLimit":
        """Lower the limit to `path`, if that path is slower."""
        return replace(self, path=path, reason=reason) if is_slower(path, self.path) else self


def is_slower(path: str, other: str) -> bool:
    return GPU_PATHS.index(path) > GPU_PATHS.index(other)


def step_down(path: str, error: str) -> PathLimit | None:
    """Return the limit after an error on `path`: the next slower path. None if there is none."""
    if path == GPU_PATHS[-1]:
        return None
    return PathLimit(GPU_PATHS[GPU_PATHS.index(path) + 1], f"{path} failed with {error}")
