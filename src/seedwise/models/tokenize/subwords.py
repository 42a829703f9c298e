"""The `Tokenizer` for transformers: the checkpoint's subword tokenizer, with a length limit."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedwise.data.pairs import PairSet, text_columns
from seedwise.errors import ModelError
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.models.tokenize.length_limit import CHUNK, LengthLimit, RowTokens
from seedwise.models.tokenize.tokenizer import Encoded, Spans, timed_encoding
from seedwise.spec.network_recipes import TransformerRecipe

NO_REMOTE_CODE = {"trust_remote_code": False, "local_files_only": True}
# These model types always separate a pair's texts. Loading a tokenizer to check takes seconds.
_TYPES_WITH_SEPARATOR = {
    *["albert", "bart", "bert", "camembert", "deberta", "deberta-v2", "distilbert", "electra"],
    *["modernbert", "mpnet", "roberta", "t5", "xlm-roberta"],
}


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide transformers' progress bars, and its warnings of intended things like a new head."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def config_and_tokenizer(name: str, folder: Path) -> tuple[Any, Any]:
    from transformers import AutoConfig, AutoTokenizer

    try:
        with quiet_transformers():
            config = AutoConfig.from_pretrained(folder, **NO_REMOTE_CODE)
            return config, AutoTokenizer.from_pretrained(folder, **NO_REMOTE_CODE)
    except Exception as error:  # the tokenizers library raises a plain Exception
        raise ModelError(
            f"transformers cannot open {name}, perhaps because the checkpoint needs to run its own "
            f"code: {' '.join(str(error).split()):.300} Choose another checkpoint."
        ) from error


def unknown_share(tokenizer: Any, texts: Iterable[str]) -> float:
    """Return the share of the texts' tokens that are the tokenizer's unknown token."""
    unknown, total, remaining = 0, 0, filter(None, texts)
    while chunk := list(itertools.islice(remaining, CHUNK)):
        with quiet_transformers():
            rows = tokenizer(chunk, add_special_tokens=False, truncation=False)["input_ids"]
        counts = _count_unknown_and_total(tokenizer, np.fromiter(itertools.chain(*rows), np.int32))
        unknown, total = unknown + counts[0], total + counts[1]
    return unknown / max(1, total)


def _count_unknown_and_total(tokenizer: Any, ids: NDArray[np.int32]) -> tuple[int, int]:
    """Count unknown tokens and all tokens, without SentencePiece's space before an unknown."""
    is_unknown = ids == tokenizer.unk_token_id
    space = tokenizer.convert_tokens_to_ids("\u2581")
    spaces = np.count_nonzero((ids[:-1] == space) & ~is_unknown[:-1] & is_unknown[1:])
    return int(is_unknown.sum()), len(ids) - int(spaces)


def tokenizer_lacking_separator(
    checkpoint: Checkpoint, recipe: TransformerRecipe
) -> "SubwordTokenizer | None":
    """Return the tokenizer if it puts no token between a pair's texts (as GPT-2's), else None."""
    if checkpoint.model_type in _TYPES_WITH_SEPARATOR:
        return None
    tokenizer = SubwordTokenizer(checkpoint, recipe)
    return tokenizer if tokenizer.lacks_separator else None


def missing_separator_warning(name: str) -> str:
    return f'{name} gets the two texts with nothing between them, as in "is eatingfood is".'


class SubwordTokenizer:
    """A checkpoint's tokenizer, set up to encode pairs within the recipe's `max_length`.

    If it puts nothing between two texts, `separator` is added, also to the saved tokenizer.
    """

    def __init__(
        self, checkpoint: Checkpoint, recipe: TransformerRecipe, separator: str | None = None
    ) -> None:
        self._limit = LengthLimit(recipe.max_length, recipe.truncate, recipe.hypothesis_only)
        self._lock = Lock()  # threads share a loaded export, and each call sets the truncation
        self._config, self._tokenizer = config_and_tokenizer(checkpoint.name, checkpoint.folder)
        if separator is not None and self.lacks_separator:
            self._add_separator(separator)
        self._require_usable(checkpoint.name)
        # ALBERT's tokenizer leaves out the segment ids that its weights need, and RoBERTa has no
        # row for segment 1. Saved this way, the tokenizer is right in other people's code too.
        self._has_segments = (getattr(self._config, "type_vocab_size", 0) or 0) >= 2
        segments = ["token_type_ids"] if self._has_segments else []
        inputs = ["input_ids", *segments, "attention_mask"]
        self._tokenizer.model_input_names = inputs
        self._tokenizer.init_kwargs["model_input_names"] = inputs
        self._tokenizer.model_max_length = recipe.max_length
        self._tokenizer.truncation_side = "right"
        if self._tokenizer.pad_token is None:  # as in GPT-2
            self._tokenizer.pad_token = self._tokenizer.eos_token
        text_config = self._config.get_text_config()  # a multimodal model nests it
        if getattr(text_config, "pad_token_id", None) is None:
            text_config.pad_token_id = self._tokenizer.pad_token_id

    def _special_token_layout(self, texts: int = 2) -> list[str | None]:
        """Return a row's special tokens in order, with None in place of each text."""
        encoding = self._tokenizer(*texts * [["a"]], return_special_tokens_mask=True)
        tokens = self._tokenizer.convert_ids_to_tokens(encoding["input_ids"][0])
        marked = zip(tokens, encoding["special_tokens_mask"][0], strict=True)
        stretches = itertools.groupby(token if special else None for token, special in marked)
        return [t for token, same in stretches for t in ([None] if token is None else same)]

    @property
    def lacks_separator(self) -> bool:
        return self._special_token_layout().count(None) == 1

    @property
    def usual_separator(self) -> str | None:
        """The separator or end token. None if there is none, or the tokenizer cannot add one."""
        tokenizer = self._tokenizer
        return (tokenizer.sep_token or tokenizer.eos_token) if tokenizer.is_fast else None

    def _add_separator(self, separator: str) -> None:
        from tokenizers.processors import TemplateProcessing

        layout = self._special_token_layout()
        middle = layout.index(None)
        before, after = layout[:middle], layout[middle + 1 :]
        special = dict.fromkeys(filter(None, [*layout, separator]))
        self._tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
            single=[*before, "$A", *after],
            pair=[*before, "$A", separator, "$B:1", *after],
            special_tokens=[(t, self._tokenizer.convert_tokens_to_ids(t)) for t in special],
        )

    def _require_usable(self, name: str) -> None:
        limit = self._limit.max_length
        minimum = self._tokenizer.num_special_tokens_to_add(pair=True) + 2
        if getattr(self._config, "summary_type", None) in ("last", "mean"):  # XLNet
            raise ModelError(
                f"{name} classifies from the end of a padded row, so a pair's answer would depend "
                "on the rest of its batch. Choose another architecture."
            )
        if limit < minimum:
            raise ModelError(
                f"max_length is {limit}, which leaves no room for both sentences beside {name}'s "
                f"special tokens. It must be at least {minimum}; 128 is usual."
            )

    def save(self, folder: Path) -> None:
        self._tokenizer.save_pretrained(folder)
        self._config.to_json_file(folder / "config.json", use_diff=False)

    def encode(self, sets: Sequence[PairSet]) -> list[Encoded]:
        with self._lock, quiet_transformers():
            return [timed_encoding(self._encode, pairs) for pairs in sets]

    def spans(self, texts: Sequence[str]) -> list[Spans]:
        if not self._tokenizer.is_fast:
            raise ModelError(
                "this tokenizer does not give the positions of tokens, so texts cannot be split "
                "into windows. Leave out `long`."
            )
        with self._lock, quiet_transformers():
            encoding = self._tokenizer(
                list(texts), add_special_tokens=False, truncation=False, return_offsets_mapping=True
            )
        return [np.array(spans, np.int64).reshape(-1, 2) for spans in encoding["offset_mapping"]]

    def token_budget(self, premise: int, hypothesis: int) -> tuple[int, int]:
        special = self._tokenizer.num_special_tokens_to_add(pair=True)
        return self._limit.window_budget(premise, hypothesis, special)

    def _encode(self, pairs: PairSet) -> Encoded:
        data = self._limit.encode(pairs.rows, self._tokenize)
        unknown = self._unknown_share(data.ids, len(data), len(text_columns(pairs.rows)))
        segments = data.segments * np.int8(self._has_segments)
        return replace(data, segments=segments, unknown_words=unknown)

    def _unknown_share(self, ids: NDArray[np.int32], pairs: int, texts: int) -> float:
        """Return the share of unknown tokens in the texts, not counting special tokens."""
        # GPT-2's unknown token is also the separator that we add.
        special = [token for token in self._special_token_layout(texts) if token is not None]
        unknown, total = _count_unknown_and_total(self._tokenizer, ids)
        unknown -= pairs * special.count(self._tokenizer.unk_token)
        return max(0, unknown) / max(1, total - pairs * len(special))

    def _tokenize(self, texts: list[list[str]], strategy: str | None) -> list[RowTokens]:
        # Always as a batch: passed alone, an empty hypothesis is taken for no second text.
        encoding = self._tokenizer(
            *texts,
            truncation=strategy or False,
            max_length=self._limit.max_length if strategy else None,
            return_token_type_ids=True,
            return_attention_mask=False,
        )
        # An empty single text has no token at all for GPT-2, and a row needs one.
        rows = zip(encoding["input_ids"], encoding["token_type_ids"], strict=True)
        return [
            (ids, segments) if ids else ([self._tokenizer.eos_token_id], [0])
            for ids, segments in rows
        ]
