"""Tells an NLI checkpoint from a sentence encoder by its files, and reads its length limit."""

import json
from contextlib import suppress
from typing import Any

from seedwise.errors import ModelError
from seedwise.labels import ENTAILMENT
from seedwise.models.hub import download
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.models.hub.classifier_outputs import has_classifier, output_names
from seedwise.spec.network_recipes import TransformerRecipe
from seedwise.spec.zero_shot_recipe import Method, ZeroShotRecipe
from seedwise.wording import listing

_OUTPUTS_EXAMPLE = 'outputs = ["contradiction", "entailment", "neutral"]'
_USUAL_LENGTH = 512  # for a checkpoint whose files give no limit
_NO_LIMIT = 10**9  # tokenizers store a huge number in place of "none"


def with_checkpoint_defaults(recipe: ZeroShotRecipe, checkpoint: Checkpoint) -> ZeroShotRecipe:
    """Fill in `method`, `outputs` and `max_length`. Raise if the checkpoint will not do."""
    method = recipe.method or ("nli" if recipe.outputs else _method_in_files(checkpoint))
    if method == "similarity" and recipe.precision not in ("auto", "float32"):
        raise ModelError("a sentence encoder runs in float32. Remove `precision`.")
    outputs = _nli_outputs(checkpoint, recipe.outputs) if method == "nli" else None
    max_length = recipe.max_length or _length_limit(checkpoint, method)
    checkpoint.require_max_length(max_length)
    return recipe.model_copy(
        update={"method": method, "outputs": outputs, "max_length": max_length}
    )


def as_classifier(recipe: ZeroShotRecipe) -> TransformerRecipe:
    """Return the recipe under which an NLI checkpoint scores its pairs."""
    keys = recipe.model_dump(include={"pretrained", "max_length", "precision"})
    return TransformerRecipe(**keys, truncate="premise")


def _method_in_files(checkpoint: Checkpoint) -> Method:
    # sentence-transformers also lists the modules of a cross-encoder, but no pooling among them.
    modules = download.encoder_modules(checkpoint.folder)
    has_pooling = any(module.type.endswith("Pooling") for module in modules)
    if has_pooling and has_classifier(checkpoint):
        raise ModelError(
            f"{checkpoint.name} has both a classifier and the pooling of a sentence encoder. Set "
            'method = "nli" to use the classifier, or method = "similarity" to use the embeddings.'
        )
    if not (has_pooling or has_classifier(checkpoint)):
        raise ModelError(
            f"{checkpoint.name} has neither an NLI classifier nor the pooling of a sentence "
            "encoder. Name one such as cross-encoder/nli-deberta-v3-xsmall or "
            "sentence-transformers/all-MiniLM-L6-v2. If it was trained to give embeddings as the "
            'mean of its tokens, set method = "similarity".'
        )
    return "similarity" if has_pooling else "nli"


def _nli_outputs(checkpoint: Checkpoint, order: list[str] | None) -> list[str]:
    if not has_classifier(checkpoint):
        raise ModelError(
            f"{checkpoint.name} has no classifier, so it cannot score a hypothesis. Name an NLI "
            "checkpoint, or remove `method` and `outputs`."
        )
    if len(checkpoint.labels) == 1:
        raise ModelError(
            f"{checkpoint.name} has only one output, so it is not an NLI checkpoint. Name one "
            "such as cross-encoder/nli-deberta-v3-xsmall."
        )
    outputs = output_names(checkpoint, order, "`outputs`", _OUTPUTS_EXAMPLE)
    if outputs.count(ENTAILMENT) != 1:
        raise ModelError(
            f"the outputs of {checkpoint.name} are {listing(outputs, most=6)}, and exactly one "
            "must be entailment. Name an NLI checkpoint. If this is an NLI checkpoint, list the "
            f"usual NLI names in the order of its outputs, as in {_OUTPUTS_EXAMPLE}."
        )
    return outputs


def _length_limit(checkpoint: Checkpoint, method: Method) -> int:
    """Return the limit at which transformers' pipeline, or sentence-transformers, cuts a text."""
    limit = _stored_limit(checkpoint, "tokenizer_config.json", "model_max_length")
    if method == "similarity":
        limit = _stored_limit(checkpoint, "sentence_bert_config.json", "max_seq_length") or limit
    return min(filter(None, [limit, checkpoint.longest_input]), default=_USUAL_LENGTH)


def _stored_limit(checkpoint: Checkpoint, file: str, key: str) -> int | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        limit: Any = json.loads((checkpoint.folder / file).read_bytes())[key]
        return int(limit) if 0 < limit < _NO_LIMIT else None
    return None
