"""The functions that start from a study file."""

import logging
import os
import shutil
from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seedwise.api import arguments
from seedwise.api.commands import returns_frame
from seedwise.api.install import require_torch
from seedwise.api.study import Study
from seedwise.errors import SpecError, suggestion
from seedwise.results.caveats import warning
from seedwise.results.table import Table
from seedwise.spec.load import StudyFile, presets, read_study
from seedwise.spec.overrides import Overrides, overridden
from seedwise.store.files import WriteError
from seedwise.store.folder import Folder
from seedwise.wording import count, listing, size_text

if TYPE_CHECKING:
    from seedwise.results.health_caveats import Diagnosis

logger = logging.getLogger(__name__)
StudySource = str | Path | Mapping[str, Any]


def init(preset: str = "quickstart", *, out: str | Path = "study.toml") -> Path:
    """Write a preset's study file, for you to edit. An existing file is never overwritten.

    Returns the file's path.

    >>> seedwise.init("quickstart", out="mine.toml")
    """
    if preset not in presets():
        raise SpecError(
            f'There is no preset "{preset}".{suggestion(preset, presets())} '
            f"The presets are {listing(presets())}; --out names the file to write."
        )
    path = Path(out)
    text = presets()[preset].read_text(encoding="utf-8").replace("THIS_FILE", path.name)
    if os.path.lexists(path):
        raise SpecError(f"{path} exists already. Give another name with --out.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise WriteError(path, error) from error
    return path


def run(
    study: StudySource,
    out: str | Path | None = None,
    *,
    executor: str = "local",
    wait: bool = True,
    report: bool = True,
    progress: bool = True,
    **cut: Any,
) -> Study:
    """Train and score the runs that the study folder lacks, and write the report.

    Returns the `Study`. A failed run raises no error: `study.problems` has a sentence for each run
    that failed or diverged.

    Args:
        study: A file, a preset's name, or a dictionary with a study file's keys. In a dictionary, a
            set's file can be a frame or a Hugging Face data set.
        progress: Show progress bars.
        cut: Keywords that make the study smaller: `models` (`--model`), `train`, `evaluate`
            (`--on`), `seeds`, `train_rows`, `evaluate_rows`, `trials`, and the dictionary
            `settings` (`--set`).

    >>> study = seedwise.run("study.toml", models="bert", report=False)
    """
    result, is_submitted = update_folder(study, out, executor, wait, progress, cut)
    if not is_submitted:
        if report:
            result.report()
        for message in diagnose(result).messages:
            logger.warning(message)
    return result


def update_folder(
    study: StudySource,
    out: str | Path | None,
    executor: str,
    wait: bool,
    progress: bool,
    cut: dict[str, Any],
) -> tuple[Study, bool]:
    """Train and score what is missing. Return the study, and whether jobs wait in a queue."""
    from seedwise.jobs.signals import raise_if_signalled
    from seedwise.operations.run import run_study

    file, folder = _load_study(study, out, cut)
    with folder.working():
        summary = run_study(file, folder, executor, wait, progress)
    raise_if_signalled(summary.signal)
    result = Study(folder.path)
    result.problems = summary.problems
    result._warn_of_problems()
    return result, summary.submitted


def diagnose(study: Study) -> "Diagnosis":
    """Find the models of a study whose training went wrong."""
    from seedwise.results.health_caveats import diagnose_study
    from seedwise.results.view import StudyView

    return diagnose_study(StudyView(Folder(study.path)))


@returns_frame
def dry_run(study: StudySource, out: str | Path | None = None, **cut: Any) -> Table:
    """List what `run` would do, without writing to the folder or downloading weights or data.

    Each run is a row, with its `state` and the `bytes` that it will add. Endpoint runs also have
    `requests` and estimated `tokens`, and zero-shot NLI runs have `pairs`. The arguments are those
    of `run`.

    >>> seedwise.dry_run("study.toml", seeds=10)["state"].value_counts()
    """
    from seedwise.operations.settle import stopped_at
    from seedwise.planning.backend import Cost, describe_costs
    from seedwise.planning.dry_run import DryRun

    file, folder = _load_study(study, out, cut)
    preview = DryRun(file, folder)
    frame = preview.runs()
    if settled := stopped_at(folder, preview.design, set(frame["run"])):
        frame = preview.runs(settled)
    distinct = frame[frame["run"].isna() | ~frame["run"].duplicated()]
    counts = distinct["state"].value_counts().to_dict()
    free = free_disk(folder.path)
    table = Table(frame, [*map(warning, preview.warnings), *preview.notes])
    checkpoints = " During training, a run's checkpoint also takes up to four times its weights."
    takes_steps = frame["steps"][frame["state"] == "train"].notna().any()
    table.caveats += [
        f"{count(counts.get('train', 0), 'run')} to train, {counts.get('score', 0):,} to score "
        f"without training, {counts.get('done', 0):,} done.",
        f"They add about {size_text(frame['bytes'].sum())} of disk in {folder.path}, where "
        f"{size_text(free)} is free.{checkpoints if takes_steps else ''}",
    ]
    for model, runs in frame[frame["requests"] > 0].groupby("model", sort=False):
        costs = map(Cost, runs["requests"], runs["tokens"])
        most = "at most " if runs["run"].isna().any() else ""
        table.caveats.append(f"{model} sends {most}{describe_costs(costs)} to its endpoint.")
    for model, runs in frame[frame["pairs"] > 0].groupby("model", sort=False):
        text = f"{model} scores {count(runs['pairs'].sum(), 'pair')} of a text and a hypothesis, "
        text += f"for {count(len(runs), 'template')}"
        if runs["run"].isna().any():
            text += ", if it is an NLI checkpoint. A sentence encoder embeds each text only once"
        table.caveats.append(f"{text}.")
    if file.spec.settle and not settled:
        table.caveats.append(
            "These are upper limits: [settle] stops once its comparison is decided."
        )
    if preview.downloads:
        table.caveats.append(f"To download first: {listing(preview.downloads, most=40)}.")
    if frame["bytes"].sum() > free:
        table.caveats.append(
            warning('The study will not fit on this disk. Set keep_weights = "none".')
        )
    return table


def free_disk(path: Path) -> int:
    """Return the bytes that are free where `path` is, or would be made."""
    absolute = path.absolute()
    return shutil.disk_usage(next(p for p in (absolute, *absolute.parents) if p.exists())).free


def _load_study(
    study: StudySource, out: str | Path | None, cut: dict[str, Any]
) -> tuple[StudyFile, Folder]:
    """Read the study file with the overrides in `cut`, and return it with its folder."""
    known = [field.name for field in fields(Overrides)]
    for key in sorted(cut.keys() - known):
        raise SpecError(
            f'Unknown keyword "{key}".{suggestion(key, known)} The other keywords are '
            f'{listing(known)}; any key of a study file goes in settings={{"{key}": ...}}.'
        )
    file = read_study(study)
    spec = file.spec
    names = {*spec.models, *spec.data, *spec.evaluated}
    names |= {train for model in spec.models for train in spec.train_of(model)}
    is_known = partial(arguments.is_set, known=names, base=file.base)
    for key in ("models", "train", "evaluate"):
        if cut.get(key) is not None:
            cut[key] = arguments.names(cut[key], is_known)
    if (wanted := Overrides(**cut)) != Overrides():
        file = overridden(file, wanted)
    if any(kind.needs_torch for model in file.spec.models.values() for kind in model.kinds):
        require_torch("run")
    folder = Folder(Path("results") / file.name if out is None else out)
    folder.require_inside(working=True)
    return file, folder
