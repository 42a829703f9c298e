"""Estimates from a sample how much of a set a model's vocabulary lacks, before any work.

The tables give the exact share later, from the stored results.
"""

from collections.abc import Callable, Iterator, Sequence

from seedwise.data.pairs import PairSet, as_pairs
from seedwise.data.samples import sampled
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.models.tokenize import subwords
from seedwise.planning.conditions import PlannedCondition
from seedwise.planning.resolver import Resolver

_SAMPLE_ROWS = 1000
UnknownShare = Callable[[PairSet], float]


def share_for_checkpoint(
    resolver: Resolver, checkpoint: Checkpoint, hypothesis_only: bool = False
) -> UnknownShare:
    """Return a function that gives the share of a set's tokens that the checkpoint lacks."""

    def make() -> UnknownShare:
        tokenizer = subwords.config_and_tokenizer(checkpoint.name, checkpoint.folder)[1]
        read = ["hypothesis"] if hypothesis_only else ["premise", "hypothesis"]
        return lambda pairs: subwords.unknown_share(
            tokenizer, as_pairs(pairs.rows)[read].to_numpy().ravel()
        )

    return resolver.memoize(("unknown tokens", checkpoint.folder, hypothesis_only), make)


def unknown_token_warnings(
    resolver: Resolver, condition: PlannedCondition, sets: Sequence[PairSet], measure: UnknownShare
) -> Iterator[str]:
    """Yield a warning for each set with an unusually large share of unknown tokens.

    Stress tests are left out, since their typos are meant to be unknown.
    """

    def share_in(pairs: PairSet) -> float:
        key = ("unknown share", id(measure), pairs.fingerprint)
        return resolver.memoize(key, lambda: measure(sampled(pairs, _SAMPLE_ROWS)))

    for pairs in (pairs for pairs in sets if not pairs.stress):
        if (share := share_in(pairs)) > condition.recipe.usual_unknown:
            about = "about " if len(pairs.rows) > _SAMPLE_ROWS else ""
            yield (
                f"{condition.model}: {about}{share:.0%} of the tokens in {pairs.on} are unknown "
                "to the model. Was it trained for this language and domain?"
            )
