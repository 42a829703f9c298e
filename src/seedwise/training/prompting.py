"""Scores a whole set with a local language model, on the fastest path that it allows."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from seedwise.errors import ModelError
from seedwise.models.prompted.answer_tree import AnswerTree, Floats
from seedwise.models.prompted.language_model import LanguageModel
from seedwise.models.prompted.questions import EncodedQuestion
from seedwise.spec.prompted_recipes import LocalPromptedRecipe
from seedwise.spec.study import ComputeSpec
from seedwise.training.device_errors import is_out_of_memory
from seedwise.training.engine import DTYPES, Engine, has_bf16

_BATCH_TOKENS = {"cpu": 1024, "cuda": 16_384, "mps": 4096}  # the most in one batch, with padding
_CACHED_PER_COMPUTED = 8  # this many cached tokens take about the memory of one computed token
_MAX_PADDING = {"cpu": 0.08}  # of a batch's tokens; on a GPU, more batches would cost more


class Prompter:
    """Loads a local language model, and scores the answers to questions in batches."""

    def __init__(
        self, weights: Path, recipe: LocalPromptedRecipe, compute: ComputeSpec, device: str
    ) -> None:
        torch_device, precision = torch.device(device), str(recipe.precision)
        if precision == "auto":  # T5 and others overflow in fp16
            precision = "bf16" if has_bf16(torch_device) else "float32"
        self._model = LanguageModel(weights, torch_device, DTYPES[precision])
        is_plain = compute.engine == "plain"
        reason = None if is_plain else self._model.try_tuned_path(recipe.max_length)
        path = "plain" if is_plain or reason else "shared-prefix"
        self.engine = Engine(torch_device, path, precision, reason=reason)
        self._batch_tokens = _BATCH_TOKENS[torch_device.type]

    def probabilities_by_batch(
        self, questions: Sequence[EncodedQuestion]
    ) -> Iterator[tuple[NDArray[np.int64], NDArray[np.float32]]]:
        """Yield row numbers and class probabilities. A last column is the answers' total mass."""
        for rows, scores in self.log_likelihoods(questions):
            if not np.isfinite(scores).all():
                raise ModelError(
                    'The model\'s outputs are not finite numbers. Set precision = "float32".'
                )
            total = np.exp(logsumexp(scores, axis=1)).clip(max=1)
            yield np.array(rows), np.column_stack([softmax(scores, axis=1), total]).astype("f4")

    def log_likelihoods(
        self, questions: Sequence[EncodedQuestion]
    ) -> Iterator[tuple[list[int], Floats]]:
        """Yield row numbers and class scores by batch, so that a caller can stop in between.

        The longest rows go first, so that a lack of memory shows at once. The batch is then halved.
        """
        prefix = self._model.shared_prefix(questions)
        groups: dict[AnswerTree, list[int]] = {}  # nearly always one
        for row in sorted(range(len(questions)), key=lambda row: -len(questions[row].stem)):
            groups.setdefault(questions[row].answers, []).append(row)
        for answers, remaining in groups.items():
            while remaining:
                stems = [questions[row].stem for row in remaining]
                size = self._batch_size(stems, answers, len(prefix))
                try:
                    edge_logprobs = self._edge_logprobs(stems[:size], answers, prefix)
                except (RuntimeError, MemoryError) as error:
                    if size == 1 or not is_out_of_memory(error):
                        raise
                    self._batch_tokens //= 2
                else:
                    yield remaining[:size], answers.class_scores(edge_logprobs)
                    del remaining[:size]

    def _edge_logprobs(
        self, stems: list[list[int]], answers: AnswerTree, prefix: list[int]
    ) -> Floats:
        if self.engine.path == "plain":
            return self._model.score_plain(stems[0], answers)
        return self._model.score_batch(stems, answers, prefix)

    def _batch_size(self, stems: list[list[int]], answers: AnswerTree, prefix_length: int) -> int:
        if self.engine.path == "plain":
            return 1
        lengths = np.array([len(stem) - prefix_length + len(answers.edges) - 1 for stem in stems])
        tokens_per_row = lengths[0] + prefix_length // _CACHED_PER_COMPUTED
        padding = 1 - lengths.cumsum() / (lengths[0] * np.arange(1, len(lengths) + 1))
        similar_rows = np.count_nonzero(padding <= _MAX_PADDING.get(self.engine.device.type, 1))
        return int(max(1, min(similar_rows, self._batch_tokens // tokens_per_row)))
