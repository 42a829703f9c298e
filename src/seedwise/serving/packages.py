"""Says which package an export needs, where an install lacks it."""

from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from seedwise.errors import ModelError
from seedwise.wording import listing

FOR_ONNX, FOR_TRANSFORMERS = ("onnxruntime", "tokenizers"), ("torch", "transformers")
# transformers, and so the study, uses tokenizers 0.x. Version 1 has another interface.
_TOKENIZERS = "'tokenizers<1'"
_REQUIREMENTS = {"tokenizers": _TOKENIZERS, "sentence_transformers": "sentence-transformers"}


def require_packages(folder: Path, *names: str) -> None:
    """Raise unless these packages are installed, in a version that works."""
    if missing := [name for name in names if find_spec(name) is None]:
        packages = " ".join(_REQUIREMENTS.get(name, name) for name in missing)
        other_way = " An export `--as onnx` needs no torch." if "torch" in missing else ""
        raise ModelError(
            f"The export in {folder} needs {listing(missing)}, which this Python environment "
            f"lacks. Run `pip install {packages}`.{other_way}"
        )
    if "tokenizers" in names and not (installed := version("tokenizers")).startswith("0."):
        raise ModelError(
            f"The export in {folder} cannot be read with tokenizers {installed}. Run "
            f"`pip install {_TOKENIZERS}`."
        )
