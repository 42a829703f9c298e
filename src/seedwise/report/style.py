"""Gives each model a colour and a shape, so that models can be told apart without colour too."""

from typing import NamedTuple

INK, MUTED, FAINT = "#1f2328", "#59636e", "#e4e7eb"

# Okabe and Ito's palette without its yellow, which white paper hides; then three of Paul Tol's.
_COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
    "#56b4e9", "#000000", "#882255", "#999933", "#332288",
)  # fmt: skip
# SVG paths in the square from -1 to 1. With ten colours, seventy models all look different.
CIRCLE = "M-1,0A1,1 0 1,0 1,0A1,1 0 1,0 -1,0Z"
_SHAPES = (
    CIRCLE,
    "M-.88,-.88H.88V.88H-.88Z",
    "M0,-1.1L1.1,.9H-1.1Z",
    "M0,-1.2L1.2,0L0,1.2L-1.2,0Z",
    "M0,1.1L1.1,-.9H-1.1Z",
    "M-.4,-1H.4V-.4H1V.4H.4V1H-.4V.4H-1V-.4H-.4Z",
    "M1.1,0L-.9,1.1V-1.1Z",
)


class Style(NamedTuple):
    colour: str
    shape: str


# In slate grey, since colour means a model.
REGION_STYLES = {
    "easy": Style("#a9b4c2", _SHAPES[0]),
    "ambiguous": Style("#5d6f8a", _SHAPES[1]),
    "suspect": Style("#10161f", _SHAPES[2]),
}


def style(position: int) -> Style:
    return Style(_COLOURS[position % len(_COLOURS)], _SHAPES[position % len(_SHAPES)])
