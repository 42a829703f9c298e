"""Warnings that a study's data give before any work: untrained classes and unknown tokens.

The tables give both again from the stored results, where the share of unknown tokens is exact.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from seedwise import labels
from seedwise.data.pairs import PairSet, as_pairs
from seedwise.data.samples import sampled
from seedwise.models.tokenize import subwords
from seedwise.models.tokenize.words import Vocabulary, WordTokenizer
from seedwise.planning.conditions import PlannedCondition
from seedwise.planning.prompted import PromptedCondition
from seedwise.wording import listing

_SAMPLE_ROWS = 1000
UnknownShare = Callable[[PairSet], float]


def class_warnings(conditions: Iterable[PlannedCondition]) -> list[str]:
    """For evaluated rows whose class has no training row, as after a small `train_rows`."""
    models: dict[str, dict[str, None]] = {}  # by the sentence that holds of them
    for condition in {(c.model, id(c.rows)): c for c in conditions}.values():
        size = f"@{condition.train_rows}" if condition.train_rows else ""
        name = f"{condition.model}@{condition.train.name}{size}"
        for pairs in _evaluated(condition):
            missing = labels.missing_from(condition.rows.labels, pairs.labels)
            untrained = [*condition.untrained_classes, *missing]
            lost = pairs.rows["label"][pairs.rows["label"].isin(untrained)]
            if len(lost):
                sentence = (
                    f"{len(lost):,} of {pairs.labelled:,} rows of {pairs.on} have a class with no "
                    f"training row: {listing(sorted(set(lost)), most=8)}."
                )
                models.setdefault(sentence, {})[name] = None
    cure = "Add training rows of each class, or raise any `train_rows`."
    return [f"{listing(names, most=6)}: {sentence} {cure}" for sentence, names in models.items()]


def token_warnings(conditions: Iterable[PlannedCondition | PromptedCondition]) -> list[str]:
    """For sets of which a model's vocabulary lacks an unusual share, judged by a sample."""
    measures: dict[object, UnknownShare] = {}
    shares: dict[object, float] = {}
    warnings: dict[str, None] = {}
    for condition in conditions:
        if (key := _vocabulary_key(condition)) is None:
            continue
        if key not in measures:
            measures[key] = _measure(condition)
        for pairs in _read_by(condition):
            if (key, pairs.fingerprint) not in shares:
                shares[key, pairs.fingerprint] = measures[key](sampled(pairs, _SAMPLE_ROWS))
            if (share := shares[key, pairs.fingerprint]) > condition.recipe.kind.usual_unknown:
                about = "about " if len(pairs.rows) > _SAMPLE_ROWS else ""
                text = (
                    f"{condition.model}: {about}{share:.0%} of the tokens in {pairs.on} are "
                    "unknown to the model. Was it trained for this language and domain?"
                )
                warnings[text] = None
    return list(warnings)


def _evaluated(condition: PlannedCondition) -> Iterator[PairSet]:
    sets = {p.on: p for p in (condition.held_out, *condition.evaluate) if p and not p.stress}
    return iter(sets.values())


def _read_by(condition: PlannedCondition | PromptedCondition) -> Sequence[PairSet]:
    """Stress tests are left out, since their typos are meant to be unknown."""
    if isinstance(condition, PromptedCondition):
        return [pairs for pairs in condition.sets if not pairs.stress]
    return [condition.rows, *_evaluated(condition)]


def _vocabulary_key(condition: PlannedCondition | PromptedCondition) -> object:
    """None for a model with no vocabulary here, or with word vectors, which are slow to read."""
    recipe = condition.recipe
    if condition.checkpoint:
        return condition.checkpoint.folder, recipe.hypothesis_only
    if (
        isinstance(condition, PlannedCondition)
        and recipe.kind.tokenizer == "words"
        and not recipe.vectors
    ):
        stages = tuple(stage.rows.fingerprint for stage in condition.stages())
        return stages, recipe.hypothesis_only, recipe.max_length
    return None


def _measure(condition: PlannedCondition | PromptedCondition) -> UnknownShare:
    recipe = condition.recipe
    if checkpoint := condition.checkpoint:
        tokenizer = subwords.config_and_tokenizer(checkpoint.name, checkpoint.folder)[1]
        share_of = partial(subwords.unknown_share, tokenizer)
        read = ["hypothesis"] if recipe.hypothesis_only else ["premise", "hypothesis"]
        return lambda pairs: share_of(as_pairs(pairs.rows)[read].to_numpy().ravel())
    assert isinstance(condition, PlannedCondition)
    stages = [stage.rows for stage in condition.stages()]
    words = WordTokenizer(Vocabulary.of(stages, recipe, Path()), recipe)
    return lambda pairs: words.encode([pairs])[0].unknown_words or 0.0
