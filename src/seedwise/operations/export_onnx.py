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
from seedwise.spec.recipe import recipe_of
from seedwise.spec.study import ComputeSpec
from seedwise.store import files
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

    name, recipe = f"{source.entry.model}-{kind}", recipe_of(source.record.settings)
    evaluate.require_free(folder.catalog(), name)
    logger.info(f"Writing {source.entry.name} as ONNX, in {PRECISIONS[kind]}.")
    folder.cache.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=folder.cache, prefix="export-") as place:
        scratch = Path(place)
        try:
            export.fill(folder, source, temperature, scratch)
            tokenizer = LazyTokenizer(recipe, Checkpoint(name, scratch), None).for_scoring.loaded
            (sample,) = tokenizer.encode([sampled(sets[0], _TIMED_ROWS)])
            made = Export(
                source=source.entry.name, precision=PRECISIONS[kind], temperature=temperature
            )
            made = convert(scratch, made, sample)
        except OSError as error:
            raise files.WriteError(scratch, error) from error
        identity = {
            key: source.record.identity[key] for key in {"data"} & {*source.record.identity}
        }
        identity |= {"checkpoint": OnnxCheckpoint(name, scratch).fingerprint, "long": recipe.long}
        identity["truncate"] = recipe.truncate
        entry = fixed_entry(name, source.entry.train, identity, recipe.has_windows)
        kept = source.entry.model_dump(include={"held_out", "validation", "chosen", "train_rows"})
        entry, run = entry.model_copy(update=kept), folder.run(entry.run)
        files.share(scratch, run.weights)
    record = RunRecord(
        origin="checkpoint",
        labels=source.record.labels,
        settings={key: getattr(recipe, key) for key in ("architecture", "pretrained", *READING)},
        source=f"the {made.precision} ONNX export of {made.source}",
        identity=identity,
        versions={package: version(package) for package in ("onnx", "onnxruntime")},
        parameters=source.record.parameters,
        weights=files.checksums(run.weights),
        export=made,
    )
    run.commit(record)
    compute = ComputeSpec(device="cpu")
    if problems := evaluate.evaluate(folder, [(entry, record)], sets, compute, False, lists=False):
        raise ModelError(problems[0])
    return Choice(entry, record, source.reason)
