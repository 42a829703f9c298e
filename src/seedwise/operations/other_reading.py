"""The same weights under another `long`, as a model of their own.

A name always stands for one way of scoring, so `compare` can set the two ways side by side.
"""

import logging
from collections.abc import Sequence

from seedwise.errors import SpecError
from seedwise.models.tokenize.windows import require_support
from seedwise.spec.recipe import keys_of, recipe_of
from seedwise.store import files
from seedwise.store.folder import Folder, short_hash
from seedwise.store.records import Entry, RunRecord
from seedwise.wording import listing

logger = logging.getLogger(__name__)
Run = tuple[Entry, RunRecord]


def reading(run: Run, long: str) -> Run:
    """The run with this setting. Nothing is stored."""
    entry, record = run
    recipe = recipe_of(record.settings)
    if "long" not in keys_of(recipe.architecture):
        raise SpecError(f"--long is not for {entry.model}, whose architecture has no windows.")
    if long == "windows" and not recipe.hypothesis_only:
        try:
            require_support(record.labels, not record.reads(single=False))
        except SpecError as error:
            raise SpecError(f"{entry.model}, --long: {error}") from None
    return entry, record.model_copy(update={"settings": record.settings | {"long": long}})


def as_models(folder: Folder, runs: Sequence[Run], long: str) -> list[Run]:
    """Each run itself if it reads that way, and else its twin, NAME-windows or NAME-truncate."""
    able = [run for run in runs if "long" in keys_of(recipe_of(run[1].settings).architecture)]
    changed = [reading(run, long) for run in able or runs]
    if others := dict.fromkeys(
        entry.model for entry, record in runs if (entry, record) not in able
    ):
        logger.warning(f"Left out, as --long is not for them: {listing(others)}.")
    same = [run for run in able if recipe_of(run[1].settings).long == long]
    twins = {
        entry.run: _twin(entry, record)
        for (entry, record), source in zip(changed, able, strict=True)
        if source not in same
    }
    with folder.editing() as catalog:
        for twin, _ in twins.values():
            namesakes = [entry for entry in catalog.entries if entry.model == twin.model]
            if any("scored_as" not in _identity(folder, entry) for entry in namesakes):
                raise SpecError(f'The study already has a "{twin.model}". Rename that model.')
        for source, (twin, record) in twins.items():
            _store(folder, source, twin.run, record)
            namesakes = [
                e for e in catalog.entries if (e.model, e.train) == (twin.model, twin.train)
            ]
            for earlier in (entry for entry in namesakes if entry.role == twin.role):
                earlier.current = earlier.cell == twin.cell
            if not any((e.run, e.role) == (twin.run, twin.role) for e in namesakes):
                catalog.entries.append(twin)
    if names := dict.fromkeys(twin.model for twin, _ in twins.values()):
        logger.info(f'The same weights with long = "{long}" are stored as {listing(names)}.')
    return list({(e.model, e.run): (e, record) for e, record in [*same, *twins.values()]}.values())


def _identity(folder: Folder, entry: Entry) -> dict[str, object]:
    record = folder.run(entry.run).record()
    return record.identity if record else {}


def _twin(entry: Entry, record: RunRecord) -> Run:
    long = record.settings["long"]
    record = record.model_copy(update={"identity": record.identity | {"scored_as": long}})
    own = {
        "model": f"{entry.model}-{long}",
        "run": short_hash([entry.run, long]),
        "recipe": short_hash([entry.recipe, long], length=8),
        "cell": short_hash([entry.cell, long]),
        "windows": long == "windows",
        "expected": [],
    }
    return entry.model_copy(update=own), record.model_copy(update={"seconds": None})


def _store(folder: Folder, source: str, twin: str, record: RunRecord) -> None:
    run = folder.run(twin)
    if record.weights and not run.weights.is_dir():
        files.share(folder.run(source).checked_weights(), run.weights)
    run.commit(record)
