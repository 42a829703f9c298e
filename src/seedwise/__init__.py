"""Train text classifiers over many seeds, and learn which differences are real.

Every command is also a function of `seedwise` or a method of `Study`.

```python
import seedwise

study = seedwise.run("study.toml")  # or seedwise.open("results/study")
study.scores(on="hans", by="subcase")
study.compare("roberta", "bert")
study.predict([("A dog runs.", "An animal moves.")], model="roberta")
```

A table is a pandas frame with the fields of `--format json`. Its notes are in the column `note`,
and in `frame.attrs["notes"]` and `frame.attrs["warnings"]`. Warnings also go to the `seedwise`
logger. Bad input raises `seedwise.SeedwiseError`.

The names in `seedwise.__all__`, the methods of `Study`, and the commands with their flags and
fields keep working in later releases. The subpackages are private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from seedwise.errors import SeedwiseError
from seedwise.version import __version__ as __version__

if TYPE_CHECKING:
    from seedwise.api.data import data_artefacts, data_fetch, data_list, data_show
    from seedwise.api.demo import demo
    from seedwise.api.doctor import doctor
    from seedwise.api.folder import (
        folder_clean,
        folder_merge,
        folder_pack,
        folder_remove,
        folder_rename,
    )
    from seedwise.api.import_predictions import import_predictions
    from seedwise.api.load import load
    from seedwise.api.run import dry_run, init, run
    from seedwise.api.study import Study, open

__all__ = [
    "SeedwiseError",
    "Study",
    "data_artefacts",
    "data_fetch",
    "data_list",
    "data_show",
    "demo",
    "doctor",
    "dry_run",
    "folder_clean",
    "folder_merge",
    "folder_pack",
    "folder_remove",
    "folder_rename",
    "import_predictions",
    "init",
    "load",
    "open",
    "run",
]

# Loaded on first use, so that `seedwise --help` and the workers do not wait for pandas.
_API_MODULE_BY_NAME = {
    **dict.fromkeys(["data_artefacts", "data_fetch", "data_list", "data_show"], "data"),
    **dict.fromkeys(["dry_run", "init", "run"], "run"),
    **dict.fromkeys(["Study", "open"], "study"),
    **{name: "folder" for name in __all__ if name.startswith("folder_")},
    "demo": "demo",
    "doctor": "doctor",
    "import_predictions": "import_predictions",
    "load": "load",
}


def __getattr__(name: str) -> Any:
    if name not in _API_MODULE_BY_NAME:
        raise AttributeError(f"module 'seedwise' has no attribute '{name}'")
    return getattr(importlib.import_module(f"seedwise.api.{_API_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
