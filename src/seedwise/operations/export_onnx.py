"""Keeps an ONNX export in the study as a fixed model, and scores the exported file itself."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from seedwise.backends.linear.fitted import ENCODER_FOLDER, WEIGHTS
from seedwise.backends.network.token_cache import LazyTokenizer
from seedwise.data.pairs import PairSet, text_columns
from seedwise.data.samples import sampled
from seedwise.errors import ModelError, SpecError
from seedwise.models.exported.onnx_file import PRECISIONS, OnnxCheckpoint, require_extra
from seedwise.models.hub.checkpoints import Checkpoint, file_hash
from seedwise.operations import scoring
from seedwise.operations.export import ChosenRun
from seedwise.operations.published_checkpoint import fixed_run
from seedwise.results.view import StudyView
from seedwise.spec.linear_recipes import EmbeddingsRecipe
from seedwise.spec.network_recipes import TransformerRecipe
from seedwise.spec.recipe import Recipe, recipe_of
from seedwise.spec.study import ComputeSpec
from seedwise.store import derived_models, files, shareable
from seedwise.store.catalog import Catalog, Derivation, Run
from seedwise.store.folder import Folder, short_hash
from seedwise.store.manifest import READING
from seedwise.store.records import Export, RunRecord

logger = logging.getLogger(__name__)
_TIMED_ROWS = 64
# How the file was made, and the identity and the settings of its run.
Converted = tuple[Export, dict[str, Any], dict[str, Any]]


def _convert_transformer(
    scratch: Path, record: RunRecord, export: Export, sample: PairSet
) -> Converted:
    from seedwise.models.exported.to_onnx import convert  # it loads transformers

    recipe = recipe_of(record.settings)
    assert isinstance(recipe, TransformerRecipe)
    tokenizer = LazyTokenizer(recipe, Checkpoint(str(scratch), scratch), None).for_scoring.loaded
    export = convert(scratch, export, tokenizer.encode([sample])[0])
    fingerprint = OnnxCheckpoint(str(scratch), scratch).fingerprint
    identity = {"checkpoint": fingerprint, "long": recipe.long, "truncate": recipe.truncate}
    keys = ("pretrained", "architecture", *READING)
    return export, identity, {key: getattr(recipe, key) for key in keys}


def _convert_embeddings(
    scratch: Path, record: RunRecord, export: Export, sample: PairSet
) -> Converted:
    from seedwise.models.exported.to_onnx import convert_encoder  # it loads transformers

    recipe = recipe_of(record.settings)
    assert isinstance(recipe, EmbeddingsRecipe)
    columns = list(recipe.columns_read(text_columns(sample.rows)))
    texts = sample.rows[columns].to_numpy().ravel().tolist()
    prefix = recipe.prefix or ""
    export = convert_encoder(scratch / ENCODER_FOLDER, export, prefix, recipe.max_length, texts)
    export.milliseconds *= len(columns)  # a pair is two texts
    export.source_milliseconds *= len(columns)
    hashes = {path.name: file_hash(path) for path in sorted(scratch.iterdir())}
    encoder = short_hash([hashes[name] for name in hashes if name != WEIGHTS])  # keys its cache
    reading = recipe.model_dump(include={"prefix", "max_length", "hypothesis_only"})
    identity = {"checkpoint": short_hash(hashes), "settings": {"encoder": encoder, **reading}}
    return export, identity, record.settings


_CONVERTERS: dict[type[Recipe], Callable[[Path, RunRecord, Export, PairSet], Converted]] = {
    TransformerRecipe: _convert_transformer,
    EmbeddingsRecipe: _convert_embeddings,
}


def require_convertible(source: ChosenRun) -> None:
    if (kind := type(recipe_of(source.record.settings))) not in _CONVERTERS:
        raise SpecError(
            f"{source.run.condition.model} is {kind.description}, which has no ONNX form. Leave "
            "out --as. The ordinary export of this model also runs without torch."
        )
    require_extra()


def store_onnx(
    folder: Folder, source: ChosenRun, kind: str, temperature: float | None, sets: Sequence[PairSet]
) -> ChosenRun:
    """Convert a run to ONNX, keep the file in the study, and score the sets with that file."""
    name, recipe = f"{source.run.condition.model}-{kind}", recipe_of(source.record.settings)
    # Nothing reads the starting checkpoint again, so the export needs no path of it.
    shared = shareable.record(source.record)
    _require_free_name(folder, folder.catalog(), name, source.run.condition.model)
    logger.info(f"Writing {source.run.name} as ONNX, in {PRECISIONS[kind]}.")
    folder.cache.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=folder.cache, prefix="export-") as directory:
        scratch = Path(directory)
        try:
            source.write_model(folder, temperature, scratch)
            export = Export(
                precision=PRECISIONS[kind], temperature=temperature, seeds_tried=source.seeds_tried
            )
            sample = sampled(sets[0], _TIMED_ROWS)
            export, identity, settings = _CONVERTERS[type(recipe)](scratch, shared, export, sample)
        except OSError as error:
            raise files.WriteError(scratch, error) from error
        if "data" in source.record.identity:
            identity = {"data": source.record.identity["data"], **identity}
        run = fixed_run(name, source.run.condition.train, identity, recipe.has_windows)
        original = source.run.condition
        run.condition = run.condition.replace(
            **original.model_dump(include={"held_out", "validation", "chosen", "train_rows"}),
            derived_from=Derivation(
                kind="onnx", model=original.model, condition=original.hash, seed=source.run.seed
            ),
        )
        stored = folder.run(run.id)
        files.link_or_copy(scratch, stored.weights)
    record = RunRecord(
        origin="checkpoint",
        labels=source.record.labels,
        settings=settings,
        identity=identity,
        versions={package: version(package) for package in ("onnx", "onnxruntime")},
        parameters=source.record.parameters,
        regularization=source.record.regularization,
        weights=files.checksums(stored.weights),
        export=export,
    )
    stored.commit(record)
    _add_to_catalog(folder, run, source.run.condition.model)
    compute = ComputeSpec(device="cpu")
    if problems := scoring.score_runs(folder, [(run, record)], sets, compute):
        raise ModelError(problems[0])
    return ChosenRun(run, record, source.reason)


def score_training_rows(folder: Folder, source: ChosenRun, cross_validated: PairSet) -> PairSet:
    """Score the source on its training rows, which can show whether an export answers alike."""
    rows = replace(cross_validated, split="train", is_cross_validated=False)
    with folder.editing() as catalog:
        folder.add_set(catalog, rows, listed=False)
    compute = ComputeSpec(device="cpu")
    if problems := scoring.score_runs(folder, [(source.run, source.record)], [rows], compute):
        raise ModelError(problems[0])
    return rows


def _require_free_name(folder: Folder, catalog: Catalog, name: str, source: str) -> None:
    named = (run for run in catalog.runs if run.condition.model == name)
    if any(run.condition.source_model != source for run in named):
        raise derived_models.name_taken(folder.path, name)


def _add_to_catalog(folder: Folder, new: Run, source: str) -> None:
    """List the export. It replaces only an earlier one with the same training set and size."""
    with folder.editing() as catalog:
        _require_free_name(folder, catalog, new.condition.model, source)
        earlier = [run for run in catalog.runs if run.condition.key == new.condition.key]
        replaced = [run for run in earlier if run.condition.current and run.id != new.id]
        for run in earlier:
            if run.id == new.id:  # the same file, but other rows may have chosen its seed
                run.condition = new.condition
            run.set_current(run.id == new.id)
        if not any(run.condition.current for run in earlier):
            catalog.runs.append(new)
    for run in replaced:
        name = StudyView(folder).group_of([run]).name
        logger.warning(
            f'"{run.condition.sized_model}" was an earlier export, and this one replaces it in the '
            f"tables. In `seedwise compare`, the earlier export is called {name}."
        )
