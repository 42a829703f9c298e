"""The light install analyses, but has none of the libraries that run a model."""

from importlib.util import find_spec

from seedwise.errors import SpecError
from seedwise.wording import listing

FOR_MODELS = ("torch", "transformers", "tokenizers", "sentencepiece")
CURE = "Install the whole of seedwise with `pip install .` in its source folder"


def lacking() -> list[str]:
    return [name for name in FOR_MODELS[:2] if find_spec(name) is None]


def require_torch(command: str) -> None:
    """Before the command changes anything."""
    if names := lacking():
        raise SpecError(f"`{command}` needs {listing(names)}, which this install lacks. {CURE}.")
