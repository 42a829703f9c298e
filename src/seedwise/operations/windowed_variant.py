"""The same weights under another `long`, as a model of their own.

A name always stands for one way of scoring, so `compare` can set the two ways side by side.
"""

import logging
from collections.abc import Sequence

from seedwise.errors import SpecError
from seedwise.models.tokenize.windows import require_support
from seedwise.planning.plan import key_of
from seedwise.spec.recipe import keys_of, recipe_of
from seedwise.store import files
from seedwise.store.derived_models import name_taken
from seedwise.store.folder import Folder, short_hash
from seedwise.store.records import Entry, RunRecord
from seedwise.wording import listing

logger = logging.getLogger(__name__)
Run = tuple[Entry, RunRecord]


def reading(run: Run, long: str) -> Run:
    """The run with this setting. Nothing is stored."""
    entry, record = run
    recipe = recipe_of(record.settings)
    if not _has_choice(record):
        raise SpecError(f"--long is not for {entry.model}, whose architecture has no windows.")
    if long == "windows" and not recipe.hypothesis_only:
        try:
            require_support(record.labels, not record.reads(single=False))
        except SpecError as error:
            raise SpecError(f"{entry.model}, --long: {error}") from None
    return entry, record.model_copy(update={"settings": record.settings | {"long": long}})


def as_models(folder: Folder, runs: Sequence[Run], long: str) -> list[Run]:
    """Each run itself if it reads that way, and else its twin, NAME-windows or NAME-truncate."""
    able = [run for run in runs if _has_choice(run[1])]
    if not able:
        reading(runs[0], long)  # says why
    if others := dict.fromkeys(entry.model for entry, record in runs if not _has_choice(record)):
        logger.warning(f"Left out, as --long is not for them: {listing(others)}.")
    same = [run for run in able if recipe_of(run[1].settings).long == long]
    sources = [run for run in able if run not in same]
    twins = [_twin(*reading(run, long)) for run in sources]
    with folder.editing() as catalog:
        taken = {entry.model for entry in catalog.entries if entry.twin_of is None}
        for twin, _ in twins:
            if twin.model in taken:
                raise name_taken(folder.path, twin.model)
        known = set(map(key_of, catalog.entries))
        for (source, _), (twin, record) in zip(sources, twins, strict=True):
            run = folder.run(twin.run)
            if record.weights and not run.weights.is_dir():
                files.share(folder.run(source.run).checked_weights(), run.weights)
            run.commit(record)
            if key_of(twin) not in known:
                catalog.entries.append(twin)
    if names := dict.fromkeys(twin.model for twin, _ in twins):
        logger.info(f'The same weights with long = "{long}" are stored as {listing(names)}.')
    return list({key_of(entry): (entry, record) for entry, record in [*same, *twins]}.values())


def _has_choice(record: RunRecord) -> bool:
    return "long" in keys_of(recipe_of(record.settings).architecture)


def _twin(entry: Entry, record: RunRecord) -> Run:
    long = record.settings["long"]
    own = {
        "model": f"{entry.model}-{long}",
        "run": short_hash([entry.run, long]),
        "recipe": short_hash([entry.recipe, long], length=8),
        "cell": short_hash([entry.cell, long]),
        "twin_of": entry.cell,
        "derived_from": entry.model,
        "windows": long == "windows",
        "expected": [],
    }
    return entry.model_copy(update=own), record.model_copy(update={"seconds": None})
