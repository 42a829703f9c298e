"""The answers' token sequences as a prefix tree, and each class's score from its edges.

A class can have several sequences, one for each spelling, and their probabilities are summed.
One sequence may start with all of another, as "10" does with "1". The shorter one then gets the
probability that the next token continues neither.

Class names differ widely in length, and every token costs probability. They are therefore scored
as in constrained decoding: at each node, the probabilities are renormalised over the tokens that
continue some name. Once a single class is left, the rest of its name costs nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

Tokens = tuple[int, ...]  # also names a node: the tokens on the way to it from the root
Floats = NDArray[np.float64]
_MIN_REMAINDER = 1e-7  # float32 cannot tell a smaller difference from 1


@dataclass(frozen=True)
class AnswerTree:
    """A prefix tree of the token sequences that spell each class's answer."""

    spellings: tuple[tuple[Tokens, ...], ...]  # for each class; no sequence appears twice
    is_constrained: bool = False  # whether to score as in constrained decoding

    @cached_property
    def endings(self) -> dict[Tokens, int]:
        """The token sequences that are scored, each with the index of its class."""
        sequences = {tokens: code for code, group in enumerate(self.spellings) for tokens in group}
        if not self.is_constrained:
            return sequences
        classes_below: dict[Tokens, set[int]] = defaultdict(set)
        for tokens, code in sequences.items():
            for node in path_to(tokens):
                classes_below[node].add(code)
        return {
            next((node for node in path_to(tokens) if len(classes_below[node]) == 1), tokens): code
            for tokens, code in sequences.items()
        }

    @cached_property
    def edges(self) -> dict[Tokens, dict[int, int]]:
        """For each inner node, parents first: its next tokens, each with that edge's number."""
        edges: dict[Tokens, dict[int, int]] = {}
        children = sorted({node for tokens in self.endings for node in path_to(tokens)[1:]})
        for number, child in enumerate(children):
            edges.setdefault(child[:-1], {})[child[-1]] = number
        return edges

    @cached_property
    def edge_count(self) -> int:
        return sum(map(len, self.edges.values()))

    @cached_property
    def branches(self) -> list[Tokens]:
        """The fewest sequences that pass through every inner node."""
        parents = {node[:-1] for node in self.edges if node}
        return [node for node in self.edges if node not in parents]

    @cached_property
    def depth(self) -> int:
        return max(map(len, self.endings))

    def subtrees(self, max_nodes: int) -> Iterator[list[Tokens]]:
        """Yield the inner nodes in groups of about `max_nodes`, each with its nodes' ancestors."""
        group: dict[Tokens, None] = {}
        for branch in self.branches:
            if len(group) >= max_nodes:
                yield list(group)
                group = {}
            group |= dict.fromkeys(path_to(branch))
        yield list(group)

    def class_scores(self, edge_logprobs: Floats) -> Floats:
        """Turn log-probabilities of edges, [rows, edges], into class scores, [rows, classes].

        The softmax of a row is the classes' probabilities. The sum of its exponentials is the
        probability that the model's reply starts with one of `endings`.
        """
        plain = self._sum_over_paths(edge_logprobs, renormalise=False)
        if not self.is_constrained:
            return plain
        total: Floats = logsumexp(plain, axis=1, keepdims=True)
        return self._sum_over_paths(edge_logprobs, renormalise=True) + total

    def _sum_over_paths(self, edge_logprobs: Floats, renormalise: bool) -> Floats:
        """Return each class's log-probability, summed over the paths that spell its answer."""
        rows = len(edge_logprobs)
        node_logprobs: dict[Tokens, Floats] = {(): np.zeros(rows)}
        for node, edges in self.edges.items():
            steps = edge_logprobs[:, list(edges.values())]
            continuing = np.logaddexp.reduce(steps, axis=1)
            if renormalise and node not in self.endings:
                steps = steps - continuing[:, None]
            for token, step in zip(edges, steps.T, strict=True):
                node_logprobs[*node, token] = node_logprobs[node] + step
            if node in self.endings:
                remainder = (-np.expm1(continuing)).clip(min=_MIN_REMAINDER)
                node_logprobs[node] = node_logprobs[node] + np.log(remainder)
        scores = np.full((rows, len(self.spellings)), -np.inf)
        for tokens, code in self.endings.items():
            scores[:, code] = np.logaddexp(scores[:, code], node_logprobs[tokens])
        return scores


def path_to(node: Tokens) -> list[Tokens]:
    """Return the nodes from the root to `node`, both included."""
    return [node[:length] for length in range(len(node) + 1)]


def spelling_variants(wordings: Iterable[str], gaps: Iterable[str]) -> list[str]:
    """Return each wording as given and in three cases (yes, Yes, YES), after each gap."""
    cased = [c for w in wordings for c in (w, w.lower(), w.capitalize(), w.upper())]
    return list(dict.fromkeys(gap + text for gap in gaps for text in cased))
