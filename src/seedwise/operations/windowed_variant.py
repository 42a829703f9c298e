"""The same weights under another `long`, as a model with a name of its own.

A name always stands for one way of scoring, so `compare` can set the two ways side by side.
"""

import logging
from collections.abc import Sequence

from seedwise.errors import SpecError
from seedwise.models.tokenize.windows import require_windows_apply
from seedwise.spec.recipe import keys_of, recipe_of
from seedwise.store import files
from seedwise.store.catalog import Derivation, Run
from seedwise.store.derived_models import name_taken
from seedwise.store.folder import Folder, short_hash
from seedwise.store.records import RunRecord
from seedwise.wording import listing

logger = logging.getLogger(__name__)
RecordedRun = tuple[Run, RunRecord]


def reading(run: RecordedRun, long: str) -> RecordedRun:
    """The run with this setting. Nothing is stored."""
    entry, record = run
    recipe = recipe_of(record.settings)
    if not _has_choice(record):
        raise SpecError(
            f"--long is not for {entry.condition.model}, whose architecture has no windows."
        )
    if long == "windows" and not recipe.hypothesis_only:
        try:
            require_windows_apply(record.labels, not record.reads(single=False))
        except SpecError as error:
            raise SpecError(f"{entry.condition.model}, --long: {error}") from None
    return entry, record.model_copy(update={"settings": record.settings | {"long": long}})


def as_models(folder: Folder, runs: Sequence[RecordedRun], long: str) -> list[RecordedRun]:
    """Each run itself if it reads that way, and else its twin, NAME-windows or NAME-truncate."""
    able = [run for run in runs if _has_choice(run[1])]
    if not able:
        reading(runs[0], long)  # says why
    if others := dict.fromkeys(
        entry.condition.model for entry, record in runs if not _has_choice(record)
    ):
        logger.warning(f"Left out, as --long is not for them: {listing(others)}.")
    same = [run for run in able if recipe_of(run[1].settings).long == long]
    sources = [run for run in able if run not in same]
    twins = [_twin(*reading(run, long)) for run in sources]
    with folder.editing() as catalog:
        taken = {c.model for c in catalog.conditions if not c.is_windowed_variant}
        for twin, _ in twins:
            if twin.condition.model in taken:
                raise name_taken(folder.path, twin.condition.model)
        known = {run.slot for run in catalog.runs}
        for (source, _), (twin, record) in zip(sources, twins, strict=True):
            run = folder.run(twin.id)
            if record.weights and not run.weights.is_dir():
                files.share(folder.run(source.id).checked_weights(), run.weights)
            run.commit(record)
            if twin.slot not in known:
                catalog.runs.append(twin)
    if names := dict.fromkeys(twin.condition.model for twin, _ in twins):
        logger.info(f'The same weights with long = "{long}" are stored as {listing(names)}.')
    return list({entry.slot: (entry, record) for entry, record in [*same, *twins]}.values())


def _has_choice(record: RunRecord) -> bool:
    return "long" in keys_of(recipe_of(record.settings).architecture)


def _twin(entry: Run, record: RunRecord) -> RecordedRun:
    long, source = record.settings["long"], entry.condition
    condition = source.replace(
        model=f"{source.model}-{long}",
        recipe=short_hash([source.recipe, long], length=8),
        hash=short_hash([source.hash, long]),
        derived_from=Derivation(kind="long", model=source.model, condition=source.hash),
        windows=long == "windows",
    )
    own = {"id": short_hash([entry.id, long]), "condition": condition, "expected": []}
    return entry.model_copy(update=own), record.model_copy(update={"seconds": None})
