"""The ways to train on a GPU, the checks that they must pass, and how far up a card may go."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from seedwise.models.encoders.families import CHECKED_APART
from seedwise.spec.architectures import ARCHITECTURES, Architecture

GPU_PATHS = ("cuda-graphs", "eager", "plain")  # the fastest first


def kind_checked(name: str) -> Architecture:
    """Here a family of transformers that is checked apart counts as an architecture."""
    return ARCHITECTURES["transformer" if name in CHECKED_APART else name]


class Check(NamedTuple):
    architecture: str | None  # None for the kernel, which concerns them all
    part: str  # kernel, a path, or triton

    @property
    def name(self) -> str:
        return " ".join(filter(None, self))

    @classmethod
    def named(cls, name: str) -> "Check":
        architecture, _, part = name.rpartition(" ")
        return cls(architecture or None, part)


@dataclass(frozen=True)
class CheckResult:
    ok: bool | None  # None where the check does not apply
    detail: str
    wrong: bool = False  # it ran, and gave wrong numbers
    lasting: bool = True  # False if it may be otherwise next time, as after a lack of memory


@dataclass(frozen=True)
class PathLimit:
    """The fastest path that one architecture may take on one card, and why."""

    path: str
    reason: str
    triton: bool = False  # whether the optimiser's Triton kernel may be used

    def at_most(self, path: str, reason: str) -> "PathLimit":
        return replace(self, path=path, reason=reason) if is_below(path, self.path) else self


def is_below(path: str, other: str) -> bool:
    return GPU_PATHS.index(path) > GPU_PATHS.index(other)


def step_down(path: str, error: str) -> PathLimit | None:
    """What follows an error on `path`. None if there is nothing below it."""
    if path == GPU_PATHS[-1]:
        return None
    return PathLimit(GPU_PATHS[GPU_PATHS.index(path) + 1], f"{path} failed with {error}")
