"""Figures, and their way to SVG, PDF and PNG. vl-convert is imported only to draw."""

import importlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType

from seedwise.errors import SpecError, listing
from seedwise.report import charts
from seedwise.report.charts import Spec
from seedwise.report.style import Look
from seedwise.store.files import replacing

SUFFIXES = (".pdf", ".svg", ".png")
NO_CONVERTER = "Charts need the package vl-convert-python, which is not installed."
_PNG_SCALE = 3  # about 300 dots an inch at the size that a browser shows


def converter() -> ModuleType | None:
    try:
        return importlib.import_module("vl_convert")
    except ImportError:
        return None


def _required() -> ModuleType:
    if (found := converter()) is None:
        raise SpecError(f"{NO_CONVERTER} Run `pip install vl-convert-python`.")
    return found


def svg_of(spec: Spec) -> str:
    # No address is allowed, so drawing can never reach the network.
    drawn = _required().vegalite_to_svg(spec | {"config": charts.CONFIG}, allowed_base_urls=[])
    return str(drawn)


class Figure:
    """One of the report's charts. A notebook displays it."""

    def __init__(
        self,
        name: str,
        caption: str,
        panels: Sequence[Spec],
        legend: Mapping[str, Look] | None = None,
        columns: int = 3,
    ) -> None:
        self.name = name
        self.caption = caption
        self._panels = list(panels)
        self._legend = dict(legend or {})
        self._columns = 2 if len(panels) == 4 else min(columns, len(panels))

    @property
    def spec(self) -> Spec:
        """The Vega-Lite specification with its data, which `altair.Chart.from_dict` takes."""
        whole: Spec = {"concat": self._panels, "columns": self._columns, "spacing": 26}
        if self._legend:
            width = sum(panel["width"] for panel in self._panels[: self._columns])
            whole = {"vconcat": [charts.legend(self._legend, width), whole], "spacing": 10}
        return whole | {"config": charts.CONFIG}

    def save(self, path: str | Path) -> Path:
        """Write a PDF, SVG or PNG file, as the name's ending says."""
        target = Path(path).expanduser()
        if target.suffix.lower() not in SUFFIXES or target.is_dir():
            raise SpecError(f"{target}: give a file that ends in {listing(SUFFIXES, 'or')}.")
        write(self._repr_svg_(), target)
        return target

    def _repr_svg_(self) -> str:
        return svg_of(self.spec)

    def __repr__(self) -> str:
        return f"<Figure {self.name}: {self.caption}>"


def parts(figure: Figure) -> tuple[list[Spec], dict[str, Look]]:
    """The panels and the legend apart, so that a page can wrap them to its width."""
    return figure._panels, figure._legend


def write(svg: str, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix == ".pdf":
        content = _required().svg_to_pdf(svg)
    elif suffix == ".png":
        content = _required().svg_to_png(svg, scale=_PNG_SCALE)
    else:
        content = svg.encode()
    with replacing(path, durable=False) as scratch:
        scratch.write_bytes(content)
