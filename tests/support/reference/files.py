"""The map of the source files, from each file's first line."""

import ast
import tomllib
from pathlib import Path

import seedwise


def _summary(file):
    return ast.get_docstring(ast.parse(file.read_text(encoding="utf-8"))).partition("\n")[0]


def page():
    source = Path(seedwise.__file__).parent
    lines = [
        "# Map of the files",
        "",
        "`make docs` writes this page from each file's first line. Packages are in the order that",
        "import-linter holds: each imports only from those below it.",
    ]
    settings = tomllib.loads((source.parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    for folder in [*(source / name for name in layers if (source / name).is_dir()), source]:
        title = "Beside the packages" if folder is source else f"`{folder.name}`"
        lines += ["", f"## {title}", ""]
        lines += [] if folder is source else [_summary(folder / "__init__.py"), ""]
        lines += ["| File | Holds |", "|---|---|"]
        for file in sorted(folder.glob("*.py" if folder is source else "**/*.py")):
            name = file.relative_to(folder).as_posix().replace("/__init__.py", "/")
            if name != "__init__.py" or folder is source:
                lines.append(f"| {name} | {_summary(file)} |")
    return "\n".join(lines) + "\n"
