"""The demo's pairs, generated from sentence patterns. Each label follows from its pattern.

In the ordinary pairs, a hypothesis made only of the premise's words is nearly always entailed.
In the challenge pairs every hypothesis is made that way, and only half are entailed.
"""

import random
from collections.abc import Iterator

import pandas as pd

from seedwise.labels import CONTRADICTION, ENTAILMENT, NEUTRAL, NON_ENTAILMENT

_PEOPLE = (
    "baker pilot nurse farmer sailor painter miner waiter driver singer guard poet cook coach "
    "clerk dancer hunter priest tailor butcher"
)
_VERBS = "help call thank follow visit watch warn push greet paint"  # all take a plain -ed
_ADJECTIVES = "young tall tired quiet clever nervous polite famous"
_PLACES = "market harbour station garden library bridge kitchen museum"

_ORDINARY = [
    (ENTAILMENT, "the {adjective} {a} {did} the {b}", "the {a} {did} the {b}"),
    (ENTAILMENT, "the {a} {did} the {b} at the {place}", "the {a} {did} the {b}"),
    (ENTAILMENT, "the {a} {did} the {adjective} {b}", "the {a} {did} the {b}"),
    (CONTRADICTION, "the {adjective} {a} {did} the {b}", "the {a} did not {do} the {b}"),
    (CONTRADICTION, "the {a} {did} the {b} at the {place}", "nobody {did} the {b}"),
    (CONTRADICTION, "the {a} never {did} the {b}", "the {a} {did} the {b} at the {place}"),
    (NEUTRAL, "the {a} {did} the {b}", "the {adjective} {a} {did} the {b} at the {place}"),
    (NEUTRAL, "the {a} {did} the {b} at the {place}", "the {c} {also_did} the {b}"),
    (NEUTRAL, "the {adjective} {a} {did} the {b}", "the {a} {also_did} the {c}"),
]
_PLAIN = "the {a} {did} the {b}"
# For each construction, a premise that entails `_PLAIN` and one that does not.
_CONSTRUCTIONS = {
    "word order": ("today the {a} {did} the {b}", "today the {b} {did} the {a}"),
    "passive": ("the {b} was {did} by the {a}", "the {a} was {did} by the {b}"),
    "modifier": ("the {a} beside the {c} {did} the {b}", "the {c} beside the {a} {did} the {b}"),
    "because or if": (
        "because the {a} {did} the {b}, the {c} left",
        "if the {a} {did} the {b}, the {c} left",
    ),
    "knows or hopes": (
        "the {c} knows that the {a} {did} the {b}",
        "the {c} hopes that the {a} {did} the {b}",
    ),
}
# This share of the ordinary pairs uses a construction, so that some seeds may learn the real rule.
_HARD_SHARE = 0.06
SIZES = {"train": 3000, "validation": 300, "test": 600, "challenge": 1000}


def generate() -> dict[str, pd.DataFrame]:
    """Generate the demo's splits, the same every time. No pair occurs twice in all of them."""
    rng, seen, parts = random.Random(0), set(), {}
    for name, size in SIZES.items():
        patterns = _challenge_patterns() if name == "challenge" else _ordinary_patterns(rng)
        rows = []
        for (label, *pattern), construction in (next(patterns) for _ in range(size)):
            while (pair := _fill_pattern(pattern, rng)) in seen:
                pass
            seen.add(pair)
            rows.append((*pair, label, construction))
        parts[name] = pd.DataFrame(rows, columns=["premise", "hypothesis", "label", "construction"])
    return parts


def _ordinary_patterns(rng: random.Random) -> Iterator[tuple[tuple[str, str, str], str]]:
    while True:
        if rng.random() >= _HARD_SHARE:
            yield _ORDINARY[int(rng.random() * len(_ORDINARY))], "plain"
            continue
        name = list(_CONSTRUCTIONS)[int(rng.random() * len(_CONSTRUCTIONS))]
        is_not_entailed = rng.random() < 0.5
        yield (
            (
                NEUTRAL if is_not_entailed else ENTAILMENT,
                _CONSTRUCTIONS[name][is_not_entailed],
                _PLAIN,
            ),
            name,
        )


def _challenge_patterns() -> Iterator[tuple[tuple[str, str, str], str]]:
    while True:
        for name, premises in _CONSTRUCTIONS.items():
            for label, premise in zip((ENTAILMENT, NON_ENTAILMENT), premises, strict=True):
                yield (label, premise, _PLAIN), name


def _fill_pattern(pattern: list[str], rng: random.Random) -> tuple[str, ...]:
    def shuffled(words: str) -> list[str]:
        return sorted(words.split(), key=lambda _: rng.random())  # the same in every Python

    (a, b, c, *_), (do, also, *_) = shuffled(_PEOPLE), shuffled(_VERBS)
    words = {"a": a, "b": b, "c": c, "do": do, "did": f"{do}ed", "also_did": f"{also}ed"}
    words |= {"adjective": shuffled(_ADJECTIVES)[0], "place": shuffled(_PLACES)[0]}
    return tuple(f"{sentence.format(**words).capitalize()}." for sentence in pattern)
