"""Writes the commands that a next step gives. They have stored names, and so work when copied."""

import shlex

from seedwise.analysis.thresholds import Goal
from seedwise.keys import ConditionKey
from seedwise.report.context import Context
from seedwise.results.choosing import BY_FOLDS, supports_best_seed
from seedwise.results.health import run_health
from seedwise.results.table import Record
from seedwise.results.view import Group, on_name
from seedwise.spec.recipe import Feature
from seedwise.store import shareable
from seedwise.store.set_info import SetInfo


def command(study: Context, verb: str, group: Group, *words: str) -> str:
    """Return a command for one model, quoted as code. DIR stands for the study folder."""
    return study_command(verb, "--model", stored_model(study, group), *words)


def study_command(verb: str, *words: str) -> str:
    """Return a command on the study folder, quoted as code."""
    return f"`seedwise {verb} {shlex.join(['DIR', *words])}`"


def stored_set(study: Context, info: SetInfo) -> str:
    """Return the name by which a command finds a set."""
    return str(study.renaming.stored("split", on_name(info)))


def stored_model(study: Context, group: Group) -> str:
    """Return the name by which a command finds a model, or an earlier recipe of a model."""
    key, stored = group.condition.key, study.renaming.stored
    model = str(stored("model", key.model_without_size))
    train = None if study.has_one_train_each else stored("set", key.train)
    # The report holds no local path, so the reader fills in a name that is one.
    if any(shareable.is_shortened(name) for name in (model, train or "")):
        return "MODEL"
    return str(ConditionKey(model, train, key.train_rows, group.earlier_hash))


def tuning_set(study: Context, row: Record) -> SetInfo:
    """Return the set that chooses a record's temperature or threshold. Folds only judge one."""
    named = (info for info in study.catalog.sets if on_name(info) == row["chosen_on"])
    return next(named, study.sets[row["on"]])


def flags_to_repeat(study: Context, row: Record) -> list[str]:
    """Return the flags with which `calibration` or `threshold` gives this record again."""
    is_by_folds = on_name(tuning_set(study, row)) != row["chosen_on"]
    on = stored_set(study, study.sets[row["on"]])
    return ["--on", on, *(["--choose-on", BY_FOLDS] if is_by_folds else [])]


def command_to_apply(
    study: Context, row: Record, *flags: str, goal: Goal | None = None
) -> str | None:
    """Return the command that applies the temperature or threshold of a record to new rows.

    That is `export`, or else `predict`. Return None if the folder cannot run the model.
    """
    group, result = study.group(row), study.result(row)
    source, condition = tuning_set(study, row), group.condition
    default = condition.validation or (condition.held_out if condition.folds else None)
    if source.fingerprint != default:
        flags += ("--choose-on", stored_set(study, source))
    if seeds := _seeds_that_support(study, row, Feature.EXPORT):
        scored = study.view.evaluated(result.runs[0])
        splits = [info.fingerprint for info in study.catalog.validation_splits(condition, scored)]
        needs_seed = len(splits) != 1 and not condition.folds
        if goal and len(group.runs) > 1 and splits == [source.fingerprint]:
            # Choosing the best seed on the same rows makes the threshold's test stricter.
            needs_seed = not supports_best_seed(study.view, group, goal, source)
        if len(group.runs) > 1 and needs_seed:
            # Not the best seed, since the test would then have to allow for that choice.
            unlearned = run_health(study.view, group).unlearned
            weak_seeds = {run.seed for run in group.runs if run.id in unlearned}
            flags += ("--seed", str(min(seeds, key=lambda seed: seed in weak_seeds)))
        return command(study, "export", group, "--out", "FOLDER", *flags)
    if _seeds_that_support(study, row, Feature.NEW_ROWS):
        return command(study, "predict", group, "FILE", *flags)
    return None


def _seeds_that_support(study: Context, row: Record, feature: Feature) -> list[int | None]:
    """Return the seeds of the record's runs that support a feature, and have weights for it."""
    seeds = []
    for run in study.result(row).runs:
        record, weights = study.view.record(run), study.view.folder.run(run.id).weights
        kind = record.architecture if record else None
        if record is None or kind is None or feature in kind.unsupported:
            continue
        is_exported = feature is Feature.EXPORT and record.export is not None
        if not is_exported and (record.origin != "trained" or weights.is_dir()):
            seeds.append(run.seed)
    return seeds
