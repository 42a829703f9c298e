"""Converts an exported model to an ONNX file, checks the file's outputs, and times both."""

import logging
import shutil
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import special

from seedwise.errors import ModelError, gist
from seedwise.models.encoders.auto_model import padded_batch, takes_segments
from seedwise.models.exported.classifier import load_classifier, logits_function, remove_weights
from seedwise.models.exported.config_files import remove_paths
from seedwise.models.exported.onnx_encoder import OnnxEncoder
from seedwise.models.exported.onnx_file import ENCODER_FILE, FILE
from seedwise.models.exported.onnx_session import OnnxSession
from seedwise.models.network import Arrays
from seedwise.models.tokenize.subwords import quiet_transformers
from seedwise.models.tokenize.tokenizer import Encoded
from seedwise.store.records import Export

_MAX_BYTES = 2**31  # of one ONNX file
_TOLERANCE = 1e-3  # for probabilities. Rounding gives 1% of this; a wrong graph gives far more
_VECTOR_TOLERANCE = 1e-4  # for the entries of an embedding of unit length
_CHECKED_ROWS, _ROUNDS, _SECONDS = 8, 3, 1.0


class _Logits(torch.nn.Module):
    """Takes a model's inputs by position, as the tracer passes them, and returns the logits."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self._names = model, names

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self._names, inputs, strict=True))).logits


class _Embeddings(torch.nn.Module):
    """The same for a sentence encoder, with its pooling. Returns vectors of unit length."""

    def __init__(self, model: Any, names: list[str], constants: dict[str, Any]) -> None:
        super().__init__()
        self.model, self._names, self._constants = model, names, constants

    def forward(self, *inputs: torch.Tensor) -> Any:
        features = self._constants | dict(zip(self._names, inputs, strict=True))
        vectors = self.model(features)["sentence_embedding"][:, : self.model.truncate_dim]
        return torch.nn.functional.normalize(vectors, dim=1)


def convert(folder: Path, export: Export, sample: Encoded) -> Export:
    """Replace the folder's weights with an ONNX file.

    Returns `export` with the time for one row of `sample`, before and after the conversion.
    """
    model = load_classifier(folder)
    _require_small_enough(model.num_parameters())
    source_logits, threads = logits_function(model), torch.get_num_threads()
    padding, has_segments = model.config.get_text_config().pad_token_id or 0, takes_segments(model)

    def batch(rows: Any) -> Arrays:
        return padded_batch(sample, np.array(rows), padding, has_segments)

    by_length = np.argsort(sample.lengths)
    checked = by_length[np.linspace(0, len(sample) - 1, _CHECKED_ROWS).astype(int)]
    _trace(folder, batch(checked[[0, _CHECKED_ROWS // 2]]))
    exported = OnnxSession(folder / FILE, threads)
    _check_outputs(exported, source_logits, [batch(checked), batch(checked[:1])])
    if export.precision == "int8":
        _quantise(folder / FILE)
        exported = OnnxSession(folder / FILE, threads)
    remove_weights(folder)
    rows = [batch([row]) for row in range(len(sample))]
    return _with_timings(export, exported, source_logits, rows)


def convert_encoder(
    source_folder: Path, export: Export, prefix: str, max_length: int | None, texts: Sequence[str]
) -> Export:
    """Replace a sentence encoder's folder with an ONNX file and a tokenizer in the folder above.

    Returns `export` with the time for one of the `texts`, before and after the conversion.
    """
    from seedwise.models.sentence_encoder import SentenceEncoder  # from an extra

    folder, threads = source_folder.parent, torch.get_num_threads()
    source = SentenceEncoder(source_folder, "cpu", prefix, max_length)
    _require_small_enough(source.parameters)
    with _conversion_step("Writing this encoder as ONNX"):
        model = SentenceEncoder(
            source_folder, "cpu", prefix, max_length, attn_implementation="eager"
        ).network
        if not getattr(model.tokenizer, "is_fast", False):
            raise ValueError("it is not a transformer with a tokenizer.json")
        features = dict(model.preprocess(["A short text.", "A"], prompt=prefix))
        names = [name for name, value in features.items() if isinstance(value, torch.Tensor)]
        example = {name: features.pop(name).numpy() for name in names}
        _write_graph(_Embeddings(model, names, features), example, folder / ENCODER_FILE, "vectors")
        model.tokenizer.backend_tokenizer.no_padding()
        model.tokenizer.save_pretrained(folder)
        exported = OnnxEncoder(folder, prefix, max_length, threads)
        checked = [*sorted(texts, key=len)[:: -(-len(texts) // _CHECKED_ROWS)], " ".join(texts)]
        gap = np.abs(exported.embed(checked)[0] - source.embed(checked).vectors).max()
    if not gap <= _VECTOR_TOLERANCE:
        raise ModelError(
            f"The ONNX file's embeddings differ from the encoder's by {gap:.2g}, so this encoder "
            "cannot be converted. Use --as transformers."
        )
    if export.precision == "int8":
        _quantise(folder / ENCODER_FILE)
        exported = OnnxEncoder(folder, prefix, max_length, threads)
    export = _with_timings(export, exported.embed, source.embed, [[text] for text in texts])
    del source, model  # their weights may be views of the files that are deleted here
    shutil.rmtree(source_folder)
    remove_paths(folder)
    return export


def _require_small_enough(parameters: int) -> None:
    if 4 * parameters >= _MAX_BYTES:
        raise ModelError(
            "An ONNX file holds at most 2 GB, and this model is larger. Use --as transformers."
        )


@contextmanager
def _conversion_step(action: str) -> Iterator[None]:
    """Turn errors into ModelError, and hide warnings. The file's outputs are checked anyway."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with quiet_transformers(), warnings.catch_warnings(action="ignore"):
            yield
    except OSError:
        raise
    except Exception as error:  # the exporter and the quantiser share no error class
        raise ModelError(f"{action} failed with {gist(error)}. Use --as transformers.") from error
    finally:
        logging.disable(level)


def _trace(folder: Path, example: Arrays) -> None:
    """Write the folder's model as an ONNX file, by tracing it on the `example` batch."""
    with _conversion_step("Writing this model as ONNX"):
        # Other kinds of attention leave out the mask where the example has no padding.
        model = _Logits(load_classifier(folder, attn_implementation="eager"), list(example))
        _write_graph(model, example, folder / FILE, "logits")


def _write_graph(model: torch.nn.Module, example: Arrays, path: Path, output: str) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(map(torch.from_numpy, example.values())),
        path,
        input_names=list(example),
        output_names=[output],
        dynamic_axes={name: {0: "rows", 1: "tokens"} for name in example} | {output: {0: "rows"}},
        dynamo=False,  # the newer exporter needs a further package
    )


def _check_outputs(
    exported: Callable[[Arrays], Any], source: Callable[[Arrays], Any], batches: list[Arrays]
) -> None:
    """Raise unless the ONNX file and the source model give the same probabilities.

    A trace can fix the shape of its example, so `batches` must have other shapes.
    """
    for arrays in batches:
        with _conversion_step("Running the ONNX file"):
            actual = special.softmax(exported(arrays), axis=1)
            expected = special.softmax(source(arrays), axis=1)
        if not (gap := np.abs(actual - expected).max()) <= _TOLERANCE:
            raise ModelError(
                f"The ONNX file's probabilities differ from the model's by {gap:.2g}, so this "
                "architecture cannot be converted. Use --as transformers."
            )


def _quantise(path: Path) -> None:
    """Quantise in place to 7-bit weights. With 8 bits, sums overflow on CPUs without VNNI."""
    from onnxruntime.quantization import quantize_dynamic

    with _conversion_step("Quantising the ONNX file"):
        quantize_dynamic(path, path.with_suffix(".int8"), per_channel=True, reduce_range=True)
    path.with_suffix(".int8").replace(path)


def _with_timings(
    export: Export, exported: Callable[[Any], Any], source: Callable[[Any], Any], rows: list[Any]
) -> Export:
    """Time both models on single rows. They take turns, and each one's best round counts."""
    models = [exported, source]
    began, row_count = time.perf_counter(), 0
    while row_count < len(rows) and (row_count < 4 or time.perf_counter() - began < _SECONDS):
        for model in models:  # this also warms the models up
            model(rows[row_count])
        row_count += 1
    seconds = np.empty((_ROUNDS, len(models)))
    for repeat, index in np.ndindex(seconds.shape):
        began = time.perf_counter()
        for row in rows[:row_count]:
            models[index](row)
        seconds[repeat, index] = time.perf_counter() - began
    onnx_ms, source_ms = (1e3 * float(best) / row_count for best in seconds.min(0))
    timings = {"milliseconds": onnx_ms, "source_milliseconds": source_ms}
    return export.model_copy(update=timings | {"threads": torch.get_num_threads()})
