"""Finds and reads a study: a file, a preset's name, or a dictionary."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seedwise.encoding import as_utf8
from seedwise.errors import SpecError, suggestion
from seedwise.spec.study import StudySpec
from seedwise.spec.validate import checked
from seedwise.wording import listing

_PRESETS = Path(__file__).with_name("presets")


@dataclass(frozen=True)
class StudyFile:
    spec: StudySpec
    name: str
    base: Path  # what its paths are relative to
    where: str  # how messages call it
    all_models: frozenset[str]  # the file's models, also those that flags have cut out
    all_evaluated: tuple[str, ...]  # the file's `evaluate`, even where a flag has replaced it
    has_own_seeds: bool = True  # False where a flag has replaced them

    @classmethod
    def validated(cls, raw: Mapping[str, Any], name: str, base: Path, where: str) -> "StudyFile":
        spec = checked(raw, where)
        return cls(spec, name, base, where, frozenset(spec.models), tuple(spec.evaluated))


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_PRESETS.glob("*.toml"))}


def read_study(study: str | Path | Mapping[str, Any]) -> StudyFile:
    if isinstance(study, Mapping):
        return StudyFile.validated(study, "study", Path.cwd(), "the study")
    path = Path(study).expanduser()
    if path.is_file():
        base = path.absolute().parent
    elif str(study) in presets():
        path, base = presets()[str(study)], Path.cwd()
    else:
        nearby = [*presets(), *(str(found) for found in path.parent.glob("*.toml"))]
        raise SpecError(
            f"{study} is neither a study file nor a preset.{suggestion(str(study), nearby)} "
            f"The presets are {listing(presets())}; `seedwise init` writes a study file."
        )
    return StudyFile.validated(read_toml(path), path.stem, base, str(study))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(as_utf8(path.read_bytes(), str(path)).decode())
    except OSError as error:
        raise SpecError(f"Cannot read {path}: {error.strerror}.") from error
    except tomllib.TOMLDecodeError as error:
        raise SpecError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, as in "
            'train = ["sick"]. A path with backslashes needs single quotes, as in '
            "'C:\\data\\a.csv'."
        ) from error
