"""The same weights under another `long`, as a model with a name of its own.

A name always stands for one way of scoring, so `compare` can set the two ways side by side.
"""

import logging
from collections.abc import Sequence

from seedwise.errors import SpecError
from seedwise.models.tokenize.windows import require_windows_apply
from seedwise.operations.stored_runs import RecordedRun, supporting
from seedwise.spec.recipe import Feature, recipe_of
from seedwise.store import files
from seedwise.store.catalog import Derivation, Run
from seedwise.store.derived_models import name_taken
from seedwise.store.folder import Folder, short_hash
from seedwise.store.records import RunRecord
from seedwise.wording import listing

logger = logging.getLogger(__name__)


def with_long(recorded: RecordedRun, long: str) -> RecordedRun:
    """The run with this value of `long` in its record. Nothing is stored."""
    ((run, record),) = supporting([recorded], Feature.WINDOWS)
    record = record.model_copy(update={"settings": record.settings | {"long": long}})
    if recipe_of(record.settings).has_windows:
        try:
            require_windows_apply(record.labels, not recorded[1].reads(single=False))
        except SpecError as error:
            raise SpecError(f"{run.condition.model}, --long: {error}") from None
    return run, record


def enter_variants(folder: Folder, runs: Sequence[RecordedRun], long: str) -> list[RecordedRun]:
    """Return the runs under this `long`, and store a variant of each that has another value."""
    able = supporting(runs, Feature.WINDOWS)
    unchanged = [run for run in able if run[1].settings.get("long", "truncate") == long]
    sources = [run for run in able if run not in unchanged]
    variants = [_variant(*with_long(source, long)) for source in sources]
    names = dict.fromkeys(variant.condition.model for variant, _ in variants)
    with folder.editing() as catalog:
        for condition in catalog.conditions:
            if condition.model in names and not condition.is_windowed_variant:
                raise name_taken(folder.path, condition.model)
        listed = {run.slot for run in catalog.runs}
        for (source, _), (variant, record) in zip(sources, variants, strict=True):
            stored = folder.run(variant.id)
            if record.weights and not stored.weights.is_dir():
                files.link_or_copy(folder.run(source.id).checked_weights(), stored.weights)
            stored.commit(record)
            if variant.slot not in listed:
                catalog.runs.append(variant)
    if names:
        logger.info(f'The same weights with long = "{long}" are stored as {listing(names)}.')
    return list({run.slot: (run, record) for run, record in [*unchanged, *variants]}.values())


def _variant(run: Run, record: RunRecord) -> RecordedRun:
    """The run of NAME-windows or NAME-truncate, for a record that has the new `long`."""
    long, source = record.settings["long"], run.condition
    condition = source.replace(
        model=f"{source.model}-{long}",
        recipe=short_hash([source.recipe, long], length=8),
        hash=short_hash([source.hash, long]),
        derived_from=Derivation(kind="long", model=source.model, condition=source.hash),
        windows=long == "windows",
    )
    changes = {"id": short_hash([run.id, long]), "condition": condition, "expected": []}
    return run.model_copy(update=changes), record.model_copy(update={"seconds": None})
