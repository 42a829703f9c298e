"""What the 30 subcases of HANS (McCoy, Pavlick and Linzen 2019) test."""

import tomllib
from pathlib import Path
from typing import NamedTuple

from seedwise.analysis.text_properties import words


class Subcase(NamedTuple):
    """The plain-language description of one HANS subcase."""

    name: str
    failure: str  # the mistake of a model that fails this subcase


_TEXTS = tomllib.loads(Path(__file__).with_name("hans.toml").read_text(encoding="utf-8"))
SUBCASES = {key: Subcase(*texts) for key, texts in _TEXTS.items()}
_PHRASES = ("in case", "whether or not", "of course", "without a doubt")


def deciding_word(subcase: str, premise: str) -> str | None:
    """Find the word that decides whether the clause is entailed, in a constituent subcase."""
    tokens = words(premise)
    if not subcase.startswith("c") or not tokens:
        return None
    if subcase.endswith("junction"):
        return "or" if subcase == "cn_disjunction" else "and"
    if subcase.endswith("under_verb"):
        return tokens[tokens.index("that") - 1] if "that" in tokens else None
    opening = " ".join(tokens[:3]) + " "
    return next((phrase for phrase in _PHRASES if opening.startswith(phrase + " ")), tokens[0])
