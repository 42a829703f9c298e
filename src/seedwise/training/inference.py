"""Computes a network's probabilities for a whole set, and its validation scores."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from seedwise import labels
from seedwise.metrics import ACCURACY, MACRO_F1
from seedwise.metrics.metric import Metric
from seedwise.models.network import Network
from seedwise.models.tokenize.tokenizer import Encoded
from seedwise.models.tokenize.windows import deciding_windows
from seedwise.training.device_errors import is_out_of_memory
from seedwise.training.engine import Engine

_BATCH_TOKENS = {"cuda": 32_768, "mps": 8192}  # the most in one batch, with padding


def probabilities_by_batch(
    network: Network, data: Encoded, engine: Engine
) -> Iterator[tuple[NDArray[np.int64], NDArray[np.float32]]]:
    """Yield row numbers and their probabilities by batch, so that a caller can stop in between."""
    for rows, logits in logits_by_batch(network, data, engine):
        yield rows, logits.softmax(1).cpu().numpy()


def logits_by_batch(
    network: Network, data: Encoded, engine: Engine
) -> Iterator[tuple[NDArray[np.int64], torch.Tensor]]:
    """Yield row numbers and their logits by batch.

    The longest rows go first, so that a lack of memory shows at once. The batch is then halved.
    """
    remaining = np.argsort(-data.lengths, kind="stable")
    budget = _BATCH_TOKENS.get(engine.device.type, network.cpu_batch_tokens)
    while len(remaining):
        longest = max(1, int(data.lengths[remaining[0]]))
        rows = remaining[: max(1, budget // longest)]
        try:
            logits = _score_batch(network, data, rows, engine)
        except (RuntimeError, MemoryError) as error:
            if len(rows) == 1 or not is_out_of_memory(error):
                raise
            budget = len(rows) // 2 * longest
        else:
            remaining = remaining[len(rows) :]
            yield rows, logits


@torch.no_grad()
def _score_batch(
    network: Network, data: Encoded, rows: NDArray[np.int64], engine: Engine
) -> torch.Tensor:
    with ExitStack() as undo, engine.autocast():
        if network.training:  # a change of mode visits every module, which a small network notices
            undo.callback(network.train)
            network.eval()
        return network(engine.batch(network.collate(data, rows, "exact"))).float()


def join_batches(parts: list[tuple[NDArray[np.int64], NDArray[np.float32]]]) -> NDArray[np.float32]:
    """Join the batches' probabilities, in the order of the set's rows."""
    rows, values = (np.concatenate(column) for column in zip(*parts, strict=True))
    return values[np.argsort(rows)]


def probabilities(network: Network, data: Encoded, engine: Engine) -> NDArray[np.float32]:
    """Return the network's probabilities, [rows, labels]. A row is a pair or one of its windows."""
    return join_batches(list(probabilities_by_batch(network, data, engine)))


@dataclass(frozen=True)
class ValidationSet:
    """A set that is scored during training."""

    on: str
    data: Encoded
    labels: list[str]
    gold: NDArray[np.int64]  # positions in `labels`; every row has one
    groups: NDArray[np.intp] | None = None  # each row's group, if the set has groups

    def measures(
        self, probabilities: NDArray[np.float32], model_labels: list[str], metric: Metric
    ) -> dict[str, float]:
        """Return the accuracy, macro-F1, `metric` and loss of probabilities over `model_labels`."""
        probabilities = probabilities[deciding_windows(self.data, probabilities, model_labels)]
        model_codes, set_codes, _ = labels.shared_codes(model_labels, self.labels)
        gold, answer = np.array(set_codes)[self.gold], np.array(model_codes)
        gold_probability = (probabilities * (answer == gold[:, None])).sum(1, dtype=np.float64)
        outputs = probabilities.argmax(1), probabilities, model_labels, self.gold, self.labels
        scorers = [ACCURACY, MACRO_F1]
        scorers += [] if metric.needs_groups and self.groups is None else [metric]
        scores = {scorer.name: scorer.score_outputs(*outputs, self.groups) for scorer in scorers}
        return scores | {"loss": float(-np.log(gold_probability.clip(min=1e-30)).mean())}
