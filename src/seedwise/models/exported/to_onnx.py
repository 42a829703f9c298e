"""Converts an exported model to an ONNX file, checks the file's outputs, and times both."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import special

from seedwise.errors import ModelError, gist
from seedwise.models.encoders.auto_model import padded_batch, takes_segments
from seedwise.models.exported.classifier import load_classifier, remove_weights
from seedwise.models.exported.onnx_file import FILE
from seedwise.models.exported.onnx_network import OnnxNetwork
from seedwise.models.network import Arrays
from seedwise.models.tokenize.subwords import quiet_transformers
from seedwise.models.tokenize.tokenizer import Encoded
from seedwise.store.records import Export

_MAX_BYTES = 2**31  # of one ONNX file
_TOLERANCE = 1e-3  # for probabilities. Rounding gives 1% of this; a wrong graph gives far more
_CHECKED_ROWS, _ROUNDS, _SECONDS = 8, 3, 1.0


class _Logits(torch.nn.Module):
    """Takes a model's inputs by position, as the tracer passes them, and returns the logits."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self._names = model, names

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self._names, inputs, strict=True))).logits


def convert(folder: Path, export: Export, sample: Encoded) -> Export:
    """Replace the folder's weights with an ONNX file.

    Returns `export` with the time for one row of `sample`, before and after the conversion.
    """
    model = load_classifier(folder)
    if 4 * model.num_parameters() >= _MAX_BYTES:
        raise ModelError(
            "An ONNX file holds 2 GB, and this model is larger. Use --as transformers."
        )
    padding, has_segments = model.config.get_text_config().pad_token_id or 0, takes_segments(model)

    def batch(rows: Any) -> Arrays:
        return padded_batch(sample, np.array(rows), padding, has_segments)

    @torch.no_grad()
    def source_logits(arrays: Arrays) -> Any:
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return model(**tensors).logits.numpy()

    by_length = np.argsort(sample.lengths)
    checked = by_length[np.linspace(0, len(sample) - 1, _CHECKED_ROWS).astype(int)]
    _trace(folder, batch(checked[[0, _CHECKED_ROWS // 2]]))
    _check_outputs(OnnxNetwork(folder).logits, source_logits, [batch(checked), batch(checked[:1])])
    if export.precision == "int8":
        _quantise(folder / FILE)
    rows = [batch([row]) for row in range(len(sample))]
    onnx_ms, source_ms = _milliseconds_per_row([OnnxNetwork(folder).logits, source_logits], rows)
    remove_weights(folder)
    timings = {"milliseconds": onnx_ms, "source_milliseconds": source_ms}
    return export.model_copy(update=timings | {"threads": torch.get_num_threads()})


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
    axes = {name: {0: "rows", 1: "tokens"} for name in example} | {"logits": {0: "rows"}}
    with _conversion_step("Writing this model as ONNX"):
        # Other kinds of attention leave out the mask where the example has no padding.
        model = _Logits(load_classifier(folder, attn_implementation="eager"), list(example))
        torch.onnx.export(
            model.eval(),
            tuple(map(torch.from_numpy, example.values())),
            folder / FILE,
            input_names=list(example),
            output_names=["logits"],
            dynamic_axes=axes,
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
                "architecture does not convert. Use --as transformers."
            )


def _quantise(path: Path) -> None:
    """Quantise in place to 7-bit weights. With 8 bits, sums overflow on CPUs without VNNI."""
    from onnxruntime.quantization import quantize_dynamic

    with _conversion_step("Quantising the ONNX file"):
        quantize_dynamic(path, path.with_suffix(".int8"), per_channel=True, reduce_range=True)
    path.with_suffix(".int8").replace(path)


def _milliseconds_per_row(models: list[Callable[[Arrays], Any]], rows: list[Arrays]) -> list[float]:
    """Time each model on single rows. The models take turns, and each one's best round counts."""
    began, row_count = time.perf_counter(), 0
    while row_count < len(rows) and (row_count < 4 or time.perf_counter() - began < _SECONDS):
        for model in models:  # this also warms the models up
            model(rows[row_count])
        row_count += 1
    seconds = np.empty((_ROUNDS, len(models)))
    for repeat, index in np.ndindex(seconds.shape):
        began = time.perf_counter()
        for arrays in rows[:row_count]:
            models[index](arrays)
        seconds[repeat, index] = time.perf_counter() - began
    return [1e3 * float(best) / row_count for best in seconds.min(0)]
