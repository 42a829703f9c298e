"""Stand-ins for the values of columns, in a pack without text.

Values are numbered in the order in which they first appear. A hash could be reversed by trying
candidates, and so could numbers that follow the values' alphabetical or numerical order.
"""

import json
from collections import Counter, defaultdict
from typing import Any

import pandas as pd

from seedwise.data import tags
from seedwise.store import textless


class StandIns:
    """One numbering for each column name, so a value has one stand-in in all sets of a pack."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def for_column(self, name: str, column: pd.Series) -> pd.Series:
        """Replace a column's values. An empty cell stays empty, since its row is in no cluster."""
        form = textless.FRACTION_STAND_IN if textless.is_fractional(column) else textless.STAND_IN
        cells = [text and form.format(self._number(name, text)) for text in _as_texts(column)]
        return pd.Series(cells, index=column.index)

    def for_tags(self, name: str, column: pd.Series, separator: str) -> pd.Series:
        """Replace each tag in a column, so that every row stays in the same slices."""
        cells, spellings = _as_texts(column), Counter({"": 1})
        replaced: dict[str | None, str | None] = {None: None, "": ""}
        for cell in filter(None, dict.fromkeys(cells)):
            numbers = (self._number(name, tag) for tag in tags.cell_tags(cell, separator))
            items = [textless.STAND_IN.format(number) for number in numbers]
            if separator == tags.LISTS:
                joined = json.dumps(items)
            else:  # the separator may be a space
                joined = separator.join(item.replace(separator, "") for item in items)
            # "a;b" and "a; b" have the same tags, but are two clusters. Spaces keep them apart.
            replaced[cell] = joined + " " * spellings[joined]
            spellings[joined] += 1
        return pd.Series([replaced[cell] for cell in cells], index=column.index)

    def _number(self, name: str, value: str) -> int:
        numbers = self._numbers[name]
        return numbers.setdefault(value, len(numbers) + 1)


def _as_texts(column: pd.Series) -> list[str | None]:
    cells = column.astype(object).where(column.notna(), None).tolist()
    return [None if cell is None else _as_text(cell) for cell in cells]


def _as_text(cell: Any) -> str:
    """Spell a cell as text. 7.0 becomes "7", since a missing value turns integers into floats."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell.tolist() if hasattr(cell, "tolist") else cell)
