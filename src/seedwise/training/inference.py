"""A network's answers for a whole set, and how good they are."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from seedwise import labels
from seedwise.metrics import ACCURACY, MACRO_F1
from seedwise.metrics.metric import Metric
from seedwise.models.network import Network
from seedwise.models.tokenize.tokenizer import Encoded
from seedwise.models.tokenize.windows import deciding
from seedwise.training.device_errors import is_out_of_memory
from seedwise.training.engine import Engine

_TOKENS = {"cpu": 2048, "cuda": 32_768, "mps": 8192}  # in one batch, padding included


def probabilities_in_parts(
    network: Network, data: Encoded, engine: Engine
) -> Iterator[tuple[NDArray[np.int64], NDArray[np.float32]]]:
    """Rows and their probabilities, a batch at a time, so that a caller can stop in between.

    The longest go first, so that a lack of memory shows at once. The batch is then halved.
    """
    waiting, tokens = np.argsort(-data.lengths, kind="stable"), _TOKENS[engine.device.type]
    while len(waiting):
        longest = max(1, int(data.lengths[waiting[0]]))
        rows = waiting[: max(1, tokens // longest)]
        try:
            found = _scored(network, data, rows, engine)
        except (RuntimeError, MemoryError) as error:
            if len(rows) == 1 or not is_out_of_memory(error):
                raise
            tokens = len(rows) // 2 * longest
        else:
            waiting = waiting[len(rows) :]
            yield rows, found


@torch.no_grad()
def _scored(
    network: Network, data: Encoded, rows: NDArray[np.int64], engine: Engine
) -> NDArray[np.float32]:
    was_training = network.training
    network.eval()
    try:
        with engine.autocast():
            logits = network(engine.batch(network.collate(data, rows, "exact")))
    finally:
        network.train(was_training)
    return logits.float().softmax(1).cpu().numpy()


def assembled(parts: list[tuple[NDArray[np.int64], NDArray[np.float32]]]) -> NDArray[np.float32]:
    rows, values = (np.concatenate(column) for column in zip(*parts, strict=True))
    return values[np.argsort(rows)]


def probabilities(network: Network, data: Encoded, engine: Engine) -> NDArray[np.float32]:
    """[rows, labels], in the set's order. A row is a pair, or one of its windows."""
    return assembled(list(probabilities_in_parts(network, data, engine)))


@dataclass(frozen=True)
class ValidationSet:
    """A set that is scored during training."""

    on: str
    data: Encoded
    labels: list[str]
    gold: NDArray[np.int64]  # positions in `labels`; every row has one

    def measures(
        self, found: NDArray[np.float32], answers: list[str], metric: Metric
    ) -> dict[str, float]:
        """Accuracy, macro-F1, `metric` and loss of probabilities over the classes `answers`."""
        found = found[deciding(self.data, found, answers)]
        own, given, _ = labels.comparable(answers, self.labels)
        gold, answer = np.array(given)[self.gold], np.array(own)
        on_gold = (found * (answer == gold[:, None])).sum(1, dtype=np.float64)
        outputs = found.argmax(1), found, answers, self.gold, self.labels
        scores = {each.name: each.of_outputs(*outputs) for each in (ACCURACY, MACRO_F1, metric)}
        return scores | {"loss": float(-np.log(on_gold.clip(min=1e-30)).mean())}
