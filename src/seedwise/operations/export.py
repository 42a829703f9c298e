"""Chooses the run to export, and writes its folder."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from seedwise.errors import SpecError
from seedwise.operations.stored_runs import usable
from seedwise.planning.backend import backend_for
from seedwise.planning.validation_scores import rank_on_validation
from seedwise.spec.recipe import Feature, recipe_of
from seedwise.store import files
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.store.records import RunRecord


@dataclass(frozen=True)
class ChosenRun:
    run: Run
    record: RunRecord
    reason: str  # a sentence for the model card
    seeds_tried: int = 1  # the number of seeds among which validation rows chose it

    def write_model(self, folder: Folder, temperature: float | None, target: Path) -> None:
        backend = backend_for(recipe_of(self.record.settings))
        backend.export(folder, self.run, self.record, temperature, target)


def choose_run(folder: Folder, runs: list[Run], by_validation: bool) -> ChosenRun:
    """The one of a condition's runs that is best on validation, among those that have weights."""
    exportable = usable(folder, runs, Feature.EXPORT, warn=False)
    (run, record), model = exportable[0], runs[0].condition.model
    if record.export:
        raise SpecError(
            f"{model} is an export already. Its files are in {folder.run(run.id).weights}."
        )
    if record.origin == "checkpoint" and run.seed is None:
        return ChosenRun(run, record, "This checkpoint was not trained further in the study.")
    if (run.condition.fixed and len(runs) == 1) or run.condition.has_one_model:
        return ChosenRun(run, record, "Every seed gives this same model, so no seed was chosen.")
    # Scores under cross-validation are those of the folds' models, and cannot rank these.
    has_only_folds = run.condition.folds and not run.condition.validation
    if not by_validation or len(runs) == 1 or has_only_folds:
        return ChosenRun(
            run, record, f"This is seed {run.seed}, which was not chosen by any score."
        )
    catalog, records = folder.catalog(), {run.id: record for run, record in exportable}
    ranking, split = rank_on_validation(folder, catalog, runs)
    position = next((n for n, (run, _) in enumerate(ranking) if run.id in records), None)
    if split and split.group is None and catalog.chosen_metric.needs_groups:
        raise SpecError(
            f"The seed is chosen by {catalog.chosen_metric.title}, but {split.on} has no groups of "
            f"rows. Name a seed with --seed. `seedwise scores --on {split.on} --metric accuracy "
            "--per-seed` lists each seed's accuracy there."
        )
    if position is None or split is None:
        raise SpecError(
            f"{model} has no predictions on a validation split to choose a seed on. Choosing on "
            "test data would make the score look too high. Name a seed with --seed."
        )
    best, score = ranking[position]
    best = best.model_copy(
        update={"condition": best.condition.replace(validation=split.fingerprint)}
    )
    rank = (
        "the best"
        if position == 0
        else f"the best whose weights were kept, and number {position + 1}"
    )
    value = f"{catalog.chosen_metric.title} {score:.4f}"
    reason = f"This is seed {best.seed}, {rank} of {len(ranking)} on {split.on} ({value})."
    return ChosenRun(best, records[best.id], reason, seeds_tried=len(ranking))


def require_empty(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise SpecError(f"{out} exists already. Give a new or empty folder with --out.")


def write_export(
    folder: Folder,
    chosen: ChosenRun,
    temperature: float | None,
    out: Path,
    texts: Mapping[str, str],
) -> None:
    """Write the model into `out`, whole or not at all. `texts` are further files, by name."""
    require_empty(out)
    target = Path(os.path.realpath(out))
    # A folder that exists is filled, not replaced: a shell may stand in it, or a disk be mounted.
    staging = target / ".export" if target.exists() else target
    with files.replacing(staging) as scratch:
        scratch.mkdir()
        chosen.write_model(folder, temperature, scratch)
        for name, text in texts.items():
            (scratch / name).write_text(text, encoding="utf-8")
    if staging != target:
        for path in list(staging.iterdir()):
            files.move(path, target / path.name)
        staging.rmdir()
