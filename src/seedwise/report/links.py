"""Addresses that open the example browser with filters set, as `address.js` reads them."""

from collections.abc import Mapping
from typing import Literal
from urllib.parse import urlencode

from seedwise.report.context import Context

Outcome = Literal["right", "most-right", "split", "most-wrong", "wrong"]
NO_VALUE = "(none)"


def slice_name(value: object) -> str:
    """Spell a slice's value in the same way for tables, links and the browser."""
    return NO_VALUE if value in (None, "") else str(value)


def examples(
    study: Context,
    on: str,
    models: Mapping[str, Outcome] | None = None,
    within: tuple[str, str] | None = None,
) -> str | None:
    """Return a link to the example browser, or None if the report has no browser.

    The keys of `models` come from `Context.row_name`. `within` is a column and a `slice_name`.
    """
    if not study.has_examples:
        return None
    filters = {"set": on}
    if within:
        filters["label" if within[0] == "label" else f"slice.{within[0]}"] = within[1]
    filters |= {f"model.{name}": outcome for name, outcome in (models or {}).items()}
    return f"#examples?{urlencode(filters, safe=':@', errors='replace')}"
