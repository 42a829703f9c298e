"""Detects the light install, which can analyse results but runs no model that needs torch."""

from importlib.util import find_spec

from seedwise.errors import SpecError
from seedwise.wording import listing

FOR_MODELS = ("torch", "transformers", "tokenizers", "sentencepiece")
CURE = "Install the full version of seedwise with `pip install .` in its source folder"


def lacking() -> list[str]:
    """List those of torch and transformers that are not installed."""
    return [name for name in FOR_MODELS[:2] if find_spec(name) is None]


def require_torch(command: str) -> None:
    """Refuse a command that runs models, before it changes anything."""
    if names := lacking():
        raise SpecError(f"`{command}` needs {listing(names)}, which this install lacks. {CURE}.")
