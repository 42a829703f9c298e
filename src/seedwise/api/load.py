"""`load`, which opens an exported model. It imports only what that kind of model needs."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from seedwise.serving.exported_model import ExportedModel


def load(folder: str | Path) -> "ExportedModel":
    """Load `folder`, which `export` wrote, without running any code from it.

    The result has `labels` and a thread-safe `predict(rows)`, which works like `Study.predict`. It
    applies the export's length limit, windows, temperature and threshold.

    >>> model = seedwise.load(study.export("served", model="bert"))
    >>> model.predict([("A dog runs.", "An animal moves.")])
    """
    from seedwise.serving.exported_model import ExportedModel

    return ExportedModel(Path(folder).expanduser())
