"""Keeps an ONNX export in the study as a fixed model, and scores that very file."""

import logging
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from seedwise.data.pairs import PairSet
from seedwise.data.samples import sampled
from seedwise.errors import ModelError
from seedwise.models.exported.onnx_file import PRECISIONS, OnnxCheckpoint
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.operations import evaluate, export
from seedwise.operations.export import Choice
from seedwise.operations.published_checkpoint import fixed_entry
from seedwise.planning.token_cache import LazyTokenizer
from seedwise.results.view import Group
from seedwise.spec.recipe import recipe_of
from seedwise.spec.study import ComputeSpec
from seedwise.store import derived_models, files, shareable
from seedwise.store.catalog import Catalog, Derivation, Run
from seedwise.store.folder import Folder
from seedwise.store.manifest import READING
from seedwise.store.records import Export, RunRecord

logger = logging.getLogger(__name__)
_TIMED_ROWS = 64


def stored(
    folder: Folder, source: Choice, kind: str, temperature: float | None, sets: Sequence[PairSet]
) -> Choice:
    """The study has its own copy of the file, so that later sets are scored with what shipped."""
    from seedwise.models.exported.to_onnx import convert  # it loads transformers

    name, recipe = f"{source.entry.condition.model}-{kind}", recipe_of(source.record.settings)
    _require_free(folder, folder.catalog(), name, source.entry.condition.model)
    logger.info(f"Writing {source.entry.name} as ONNX, in {PRECISIONS[kind]}.")
    folder.cache.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=folder.cache, prefix="export-") as place:
        scratch = Path(place)
        try:
            export.fill(folder, source, temperature, scratch)
            tokenizer = LazyTokenizer(recipe, Checkpoint(name, scratch), None).for_scoring.loaded
            (sample,) = tokenizer.encode([sampled(sets[0], _TIMED_ROWS)])
            made = Export(precision=PRECISIONS[kind], temperature=temperature)
            made = convert(scratch, made, sample)
        except OSError as error:
            raise files.WriteError(scratch, error) from error
        identity = {
            key: source.record.identity[key] for key in {"data"} & {*source.record.identity}
        }
        identity |= {"checkpoint": OnnxCheckpoint(name, scratch).fingerprint, "long": recipe.long}
        identity["truncate"] = recipe.truncate
        entry = fixed_entry(name, source.entry.condition.train, identity, recipe.has_windows)
        original = source.entry.condition
        entry.condition = entry.condition.replace(
            **original.model_dump(include={"held_out", "validation", "chosen", "train_rows"}),
            derived_from=Derivation(
                kind="onnx", model=original.model, condition=original.hash, seed=source.entry.seed
            ),
        )
        run = folder.run(entry.id)
        files.share(scratch, run.weights)
    # Nothing reads the starting checkpoint again, so the export needs no path of it.
    pretrained = shareable.record(source.record).settings["pretrained"]
    settings = {key: getattr(recipe, key) for key in ("architecture", *READING)}
    record = RunRecord(
        origin="checkpoint",
        labels=source.record.labels,
        settings={"pretrained": pretrained, **settings},
        identity=identity,
        versions={package: version(package) for package in ("onnx", "onnxruntime")},
        parameters=source.record.parameters,
        weights=files.checksums(run.weights),
        export=made,
    )
    run.commit(record)
    _enter(folder, entry, source.entry.condition.model)
    compute = ComputeSpec(device="cpu")
    if problems := evaluate.evaluate(folder, [(entry, record)], sets, compute, False, lists=False):
        raise ModelError(problems[0])
    return Choice(entry, record, source.reason)


def _require_free(folder: Folder, catalog: Catalog, name: str, source: str) -> None:
    named = (entry for entry in catalog.runs if entry.condition.model == name)
    if any(derived_models.source_model(entry.condition) != source for entry in named):
        raise derived_models.name_taken(folder.path, name)


def _enter(folder: Folder, new: Run, source: str) -> None:
    """The new file replaces only an earlier export with the same training set and size."""
    with folder.editing() as catalog:
        _require_free(folder, catalog, new.condition.model, source)
        earlier = [entry for entry in catalog.runs if entry.condition.key == new.condition.key]
        replaced = [entry for entry in earlier if entry.condition.current and entry.id != new.id]
        for entry in earlier:
            entry.set_current(entry.id == new.id)
        if not any(entry.condition.current for entry in earlier):
            catalog.runs.append(new)
    for entry in replaced:
        logger.warning(
            f'"{entry.condition.sized_model}" was an earlier export, of {entry.condition.source_run_name}, '
            "and this one replaces it in the tables. `seedwise compare` takes the earlier one as "
            f"{Group((entry,)).name}."
        )
