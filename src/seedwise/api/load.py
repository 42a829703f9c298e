"""`load`, which opens an exported model. It imports only what that kind of model needs."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from seedwise.serving.exported_model import ExportedModel


def load(folder: str | Path) -> "ExportedModel":
    """Load a folder that `export` wrote. No code in the folder is run.

    The result has `labels`, the classes, and `predict(rows)`, which takes the rows and returns the
    fields of `Study.predict`. It applies the export's length limit, windows, temperature and
    threshold, and is thread-safe.

    Args:
        folder: The exported folder.

    >>> model = seedwise.load(study.export("served", model="bert"))
    >>> model.predict([("A dog runs.", "An animal moves.")])
    """
    from seedwise.serving.exported_model import ExportedModel

    return ExportedModel(Path(folder).expanduser())
