"""The kinds of panel, as Vega-Lite specifications: dots in rows, lines, scatters and a heat map.

Users' text is only ever the value of a text mark or a title, never a field, a scale's key or part
of an expression, so no name can break a chart.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from seedwise.render.numbers import PERCENT, Scale
from seedwise.report.style import CIRCLE, FAINT, INK, MUTED, Style
from seedwise.report.text_width import pixels
from seedwise.results.table import grouped
from seedwise.wording import printable

Spec = dict[str, Any]
WIDE, NARROW = 330, 240  # the plotting area of a figure's only panel, and of one among several
_MAX_LABEL_LENGTH, _MAX_TIP_LENGTH = 36, 200
_SLANT = math.radians(40)
_DOT_DIAMETER = 4.5  # in pixels
_PALE, _DEEP = (247, 249, 252), (38, 54, 82)

_X = {"field": "x", "type": "quantitative"}
_Y = {"field": "y", "type": "quantitative"}
_COLOUR = {"field": "colour", "type": "nominal", "scale": None}
_FILL = {"field": "fill", "type": "nominal", "scale": None}
_SHAPE = {"field": "shape", "type": "nominal", "scale": None}
_LINE = {"field": "line", "type": "nominal"}
_TEXT = {"field": "text"}
_TIP = {"description": {"field": "tip"}}


@dataclass(frozen=True)
class Mark:
    """One model's result in one row of a dot plot. Its values are not yet scaled to percent."""

    row: str
    style: Style
    tip: str  # shown under the pointer
    value: float | None
    low: float | None = None
    high: float | None = None
    dots: Sequence[tuple[float, str]] = ()  # single runs, with their tips
    box: tuple[float, float] | None = None
    hollow: bool = False


class Line(NamedTuple):
    style: Style
    tip: str
    x: Sequence[float]
    y: Sequence[float]
    faint: bool = False  # one run, behind the line of a mean


class Tile(NamedTuple):
    """One cell of a heat map."""

    row: str
    column: str
    value: float
    suffix: str = ""
    outlined: bool = False


def note_if_cut(most: int, total: int, things: str = "") -> str:
    """Return the sentence with which a caption says that only the first few are drawn."""
    return f" The first {most} of {total}{things and ' ' + things}." if total > most else ""


def label(text: str, longest: int = _MAX_LABEL_LENGTH) -> str:
    """Shorten a long name in the middle, since variants of a recipe mostly differ at the end."""
    text = re.sub("[\ufffe\uffff]", "\ufffd", printable(text))  # XML has no place for these
    half = longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}"


def _pixel_channel(name: str, length: float) -> Spec:
    """Return an encoding channel whose values are pixels from the top or the left."""
    scale = {"domain": [0, length], "nice": False, "reverse": name.startswith("y")}
    return {"field": name, "type": "quantitative", "scale": scale, "axis": None}


def _layer(values: Sequence[Spec], mark: Spec, **encoding: Any) -> list[Spec]:
    """Return a list with one Vega-Lite layer, or an empty list if there are no values."""
    mark = mark | {"aria": "description" in encoding}
    layer = {"data": {"values": list(values)}, "mark": mark, "encoding": encoding}
    return [layer] if values else []


def _panel(
    title: str,
    width: float,
    height: float,
    layers: list[Spec],
    *,
    left: float = 0,
    below: float = 0,
    across: str = "",
    upright: str = "",
) -> Spec:
    """Combine layers into a panel, with room for its labels.

    Vega measures text in a font that the reader may lack, so an invisible box keeps more room.
    `left` and `below` are the pixels that labels need. `across` and `upright` are the axes' centred
    titles.
    """
    title = label(title, 52)
    sides, ends = (max(0, (pixels(t) - n) / 2) for t, n in [(across, width), (upright, height)])
    right = max(width + sides, pixels(title, 13, bold=True))
    box = {"x": -max(left, sides), "x2": right, "y": -ends, "y2": height + max(below, ends)}
    corners = {name: {"value": round(value)} for name, value in box.items()}
    room = _layer([{}], {"type": "rect", "opacity": 0}, **corners)
    titled = {"title": title} if title else {}
    return {**titled, "width": width, "height": height, "layer": [*room, *layers]}


def _max_label_width(names: Iterable[str]) -> float:
    return max((pixels(label(name)) for name in names), default=0)


def _axis_range(values: Iterable[float], bounds: tuple[float, float], least: float) -> list[float]:
    """Return an axis range with a margin around the values, but within `bounds`."""
    numbers = list(values)
    low, high = min(numbers), max(numbers)
    margin = max((high - low) * 0.06, (least - high + low) / 2)
    return [min(low, max(low - margin, bounds[0])), max(high, min(high + margin, bounds[1]))]


def dots(
    title: str,
    marks: Sequence[Mark],
    axis: str,
    *,
    width: int = WIDE,
    rule: float | None = None,
    whole: bool = False,
    signed: bool = False,
    scale: Scale = PERCENT,
) -> Spec:
    """Draw a dot plot with a row for each label. `whole` makes the axis run from 0 to 100."""
    rows = grouped(marks, lambda mark: mark.row)
    values = [v for m in marks for v in (m.value, m.low, m.high, *(x for x, _ in m.dots))]
    values += [rule, *([0, 1] if whole else [])]
    bounds = (-np.inf, np.inf) if signed or not scale.is_share else (0, 100)
    factor = scale.factor
    domain = _axis_range(
        [v * factor for v in values if v is not None] or [0, factor], bounds, factor / 100
    )

    names, separators, means, bars, boxes, runs, top = [], [], [], [], [], [], 0.0
    for number, (name, row_marks) in enumerate(rows.items()):
        start, top = top, top + 6
        for mark in row_marks:
            datum: Spec = {"colour": mark.style.colour, "tip": label(mark.tip, _MAX_TIP_LENGTH)}
            pile = min(28, 1.5 * len(mark.dots))  # the same in every panel, so that they line up
            offsets = _dot_offsets(
                [x * factor for x, _ in mark.dots], (domain[1] - domain[0]) / width, pile
            )
            top += pile + 6 * bool(mark.dots)
            runs += [
                datum | {"x": x * factor, "y": top - 3 - lift, "tip": label(tip, _MAX_TIP_LENGTH)}
                for (x, tip), lift in zip(mark.dots, offsets, strict=True)
            ]
            datum["y"], top = top + 7, top + 14
            if mark.box:
                boxes.append(datum | {"x": mark.box[0] * factor, "x2": mark.box[1] * factor})
            if mark.low is not None and mark.high is not None:
                bars.append(datum | {"x": mark.low * factor, "x2": mark.high * factor})
            if mark.value is not None:
                fill = "white" if mark.hollow else mark.style.colour
                means.append(
                    datum | {"x": mark.value * factor, "shape": mark.style.shape, "fill": fill}
                )
        top += 6
        names.append({"y": (start + top) / 2, "text": label(name)})
        separators += [{"y": top}] if number < len(rows) - 1 else []

    x_scale = {"domain": domain, "nice": False, "zero": False}
    x = _X | {"scale": x_scale, "axis": {"title": axis, "tickCount": width // 55}}
    y, x2 = _pixel_channel("y", top), {"field": "x2"}
    reference_line = [] if rule is None else [{"x": rule * factor}]
    point = {"type": "point", "size": 56, "opacity": 1, "strokeWidth": 1.5}
    box = {"type": "rule", "strokeWidth": 14, "opacity": 0.3}
    run = {"type": "circle", "size": 20, "opacity": 0.6}
    layers = [
        *_layer(separators, {"type": "rule", "color": FAINT}, y=y),
        *_layer(names, {"type": "text", "align": "right"}, x={"value": -10}, y=y, text=_TEXT),
        *_layer(reference_line, {"type": "rule", "color": MUTED, "strokeDash": [4, 3]}, x=x),
        *_layer(boxes, box, x=x, x2=x2, y=y, color=_COLOUR),
        *_layer(bars, {"type": "rule", "strokeWidth": 2}, x=x, x2=x2, y=y, color=_COLOUR),
        *_layer(runs, run, x=x, y=y, color=_COLOUR, **_TIP),
        *_layer(means, point, x=x, y=y, stroke=_COLOUR, fill=_FILL, shape=_SHAPE, **_TIP),
    ]
    return _panel(title, width, top, layers, left=_max_label_width(rows) + 10, across=axis)


def _dot_offsets(values: Sequence[float], per_pixel: float, max_offset: float) -> list[float]:
    """Return how many pixels to lift each dot, so that dots which would touch form a pile."""
    tops: list[float] = []  # the rightmost dot at each height
    levels = [0] * len(values)
    for n in sorted(range(len(values)), key=values.__getitem__):
        x = values[n] / per_pixel
        levels[n] = next((k for k, last in enumerate(tops) if x - last >= _DOT_DIAMETER), len(tops))
        tops[levels[n] : levels[n] + 1] = [x]
    step = min(_DOT_DIAMETER, max_offset / max([1, *levels]))
    return [level * step for level in levels]


def lines(
    title: str,
    series: Sequence[Line],
    x_axis: str,
    y_axis: str,
    *,
    counted: bool = False,
    diagonal: bool = False,
) -> Spec:
    """Draw a line chart.

    `counted` is for an x of whole numbers. `diagonal` draws y = x up to 100, and every point.
    """
    values = [
        {"line": number, "x": round(x, 5), "y": round(y, 5), "colour": line.style.colour}
        | ({"faint": True} if line.faint else {})
        for number, line in enumerate(series)
        for x, y in zip(line.x, line.y, strict=True)
    ]
    # A line's last point carries its model's shape, and shows a line that has only one point.
    ends = [
        {
            "x": line.x[place],
            "y": line.y[place],
            "tip": label(line.tip, _MAX_TIP_LENGTH),
            **line.style._asdict(),
        }
        for line in series
        if not line.faint or len(line.x) == 1
        for place in (range(len(line.x)) if diagonal else [-1])
    ]
    start = min(min(line.x) for line in series) // 10 * 10
    diagonal_ends = [{"x": end, "y": end} for end in (min(start, 90), 100)] if diagonal else []
    last = max(line.x[-1] for line in series)
    ticks = {"tickCount": max(1, min(5, last - 1)), "format": "d"} if counted else {}
    x = _X | {
        "scale": {"zero": not (counted or diagonal)},
        "axis": {"title": x_axis, "tickCount": 5, **ticks},
    }
    y: Spec = _Y | {"scale": {"zero": False}, "axis": {"title": y_axis, "tickCount": 5}}
    low, high = (pick(value for line in series for value in line.y) for pick in (min, max))
    if high - low < 1e-9 and not diagonal:
        y["scale"]["domain"] = [low * 0.99, high * 1.01 + 0.01]
    stroke = {"type": "line", "strokeWidth": 1.3, "opacity": 0.6 if len(series) > 3 else 1}
    faint = [value for value in values if "faint" in value]
    stroke |= {"strokeWidth": 2.2, "opacity": 1} if faint else {}
    point = {"type": "point", "filled": True, "size": 36, "opacity": 0.9}
    drawn = {"x": x, "y": y, "color": _COLOUR, "detail": _LINE}
    layers = [
        *_layer(diagonal_ends, {"type": "line", "color": MUTED, "strokeDash": [4, 3]}, x=x, y=y),
        *_layer(faint, stroke | {"strokeWidth": 1, "opacity": 0.25}, **drawn),
        *_layer([value for value in values if "faint" not in value], stroke, **drawn),
        *_layer(ends, point, x=x, y=y, color=_COLOUR, shape=_SHAPE, **_TIP),
    ]
    return _panel(title, NARROW + 30, 170, layers, across=x_axis, upright=y_axis)


def over_sizes(
    title: str, curves: Sequence[Sequence[tuple[int, Mark]]], x_axis: str, y_axis: str, scale: Scale
) -> Spec:
    """Draw scores and their intervals against the training size, on a logarithmic x axis."""
    points = [
        {"line": number, "x": size, "tip": label(mark.tip, _MAX_TIP_LENGTH), **mark.style._asdict()}
        | {name: value * scale.factor for name, value in ends.items() if value is not None}
        for number, curve in enumerate(curves)
        for size, mark in curve
        for ends in [{"y": mark.value, "low": mark.low, "high": mark.high}]
    ]
    sizes = sorted({point["x"] for point in points})
    x_scale = {"type": "log", "domain": [sizes[0] / 1.3, sizes[-1] * 1.3], "nice": False}
    x = _X | {"scale": x_scale, "axis": {"title": x_axis, "values": sizes, "format": ",d"}}
    y: Spec = _Y | {"scale": {"zero": False}, "axis": {"title": y_axis, "tickCount": 5}}
    bars = [point for point in points if "low" in point]
    ends = {"y": y | {"field": "low"}, "y2": {"field": "high"}}
    point = {"type": "point", "filled": True, "size": 48, "opacity": 1}
    bar = {"type": "rule", "strokeWidth": 2, "opacity": 0.5}
    line = {"type": "line", "strokeWidth": 1.5}
    layers = [
        *_layer(bars, bar, x=x, **ends, color=_COLOUR),
        *_layer(points, line, x=x, y=y, color=_COLOUR, detail=_LINE),
        *_layer(points, point, x=x, y=y, color=_COLOUR, shape=_SHAPE, **_TIP),
    ]
    return _panel(title, NARROW + 30, 170, layers, across=x_axis, upright=y_axis)


def scatter(
    title: str, points: Sequence[tuple[float, float, Style]], *axes: tuple[str, float]
) -> Spec:
    """Draw a scatter plot. Each of the two `axes` is a title and an upper end; both start at 0."""
    values = [{"x": round(x, 3), "y": round(y, 3), **style._asdict()} for x, y, style in points]
    x, y = (
        _X
        | {"field": field, "scale": {"domain": [0, end]}, "axis": {"title": name, "tickCount": 5}}
        for field, (name, end) in zip("xy", axes, strict=True)
    )
    point = {"type": "point", "filled": True, "size": 14, "opacity": 0.7}
    layers = _layer(values, point, x=x, y=y, color=_COLOUR, shape=_SHAPE)
    return _panel(title, NARROW + 30, 220, layers, across=axes[0][0], upright=axes[1][0])


def heat(
    title: str, cells: Sequence[Tile], row_axis: str, column_axis: str, scale: Scale = PERCENT
) -> Spec:
    """Draw a heat map with a number in each cell. It is grey, since colour stands for a model."""
    rows = list(dict.fromkeys(cell.row for cell in cells))
    columns = list(dict.fromkeys(cell.column for cell in cells))
    across, down = 48, 26
    width, height = across * len(columns), down * len(rows)
    tiles, top_value = [], max(1, *(cell.value for cell in cells))
    for cell in cells:
        left, top = columns.index(cell.column) * across, rows.index(cell.row) * down
        depth = max(0, cell.value / top_value) ** 2
        shade = ",".join(str(round(a + (b - a) * depth)) for a, b in zip(_PALE, _DEEP, strict=True))
        tiles.append(
            {"x": left + 1, "x2": left + across - 1, "y": top + 1, "y2": top + down - 1}
            | {"x_mid": left + across / 2, "y_mid": top + down / 2, "outlined": cell.outlined}
            | {"text": f"{cell.value * scale.factor:z.{1 if scale.is_share else 3}f}{cell.suffix}"}
            | {"fill": f"rgb({shade})", "colour": "white" if depth > 0.68 else "black"}
        )
    row_names = [{"y": (n + 0.5) * down, "text": label(name)} for n, name in enumerate(rows)]
    heads = [{"x": (n + 0.5) * across, "text": label(name)} for n, name in enumerate(columns)]
    x, y = _pixel_channel("x", width), _pixel_channel("y", height)
    corners = {"x": x, "y": y, "x2": {"field": "x2"}, "y2": {"field": "y2"}}
    middle = {"x": _pixel_channel("x_mid", width), "y": _pixel_channel("y_mid", height)}
    outline = {"type": "rect", "filled": False, "stroke": "black", "strokeWidth": 2.5}
    slanted = {"type": "text", "align": "right", "angle": 360 - math.degrees(_SLANT)}
    left_of, below = _max_label_width(rows) + 20, _max_label_width(columns) * math.sin(_SLANT) + 28
    overhangs = (
        _max_label_width([name]) * math.cos(_SLANT) + 6 - (n + 0.5) * across
        for n, name in enumerate(columns)
    )
    axis = {"type": "text", "color": MUTED}
    layers = [
        *_layer(tiles, {"type": "rect"}, **corners, fill=_FILL),
        *_layer([tile for tile in tiles if tile["outlined"]], outline, **corners),
        *_layer(tiles, {"type": "text"}, **middle, text=_TEXT, color=_COLOUR),
        *_layer(row_names, {"type": "text", "align": "right"}, x={"value": -8}, y=y, text=_TEXT),
        *_layer(heads, slanted, x=x, y={"value": height + 10}, text=_TEXT),
        *_layer([{"text": row_axis}], axis | {"angle": 270}, x={"value": -left_of}, text=_TEXT),
        *_layer([{"text": column_axis}], axis, y={"value": height + below}, text=_TEXT),
    ]
    margins = {"left": max(left_of + 8, *overhangs), "below": below + 8}
    return _panel(title, width, height, layers, **margins, across=column_axis, upright=row_axis)


def legend_room(name: str) -> int:
    """Return the width of a legend's entry, in pixels."""
    return round(_max_label_width([name])) + 34


def legend(styles: Mapping[str, Style], width: float) -> Spec:
    entries, left, top = [], 0.0, 8.0
    width = max(width, *map(legend_room, styles))
    for name, style in styles.items():
        room = legend_room(name)
        if left and left + room > width:
            left, top = 0, top + 18
        entries.append({"x": left, "y": top, "text": label(name), **style._asdict()})
        left += room
    x, y = _pixel_channel("x", width), _pixel_channel("y", top + 8)
    point = {"type": "point", "filled": True, "size": 70, "opacity": 1, "shape": CIRCLE}
    layers = [
        *_layer(entries, point, x=x, y=y, color=_COLOUR, shape=_SHAPE),
        *_layer(entries, {"type": "text", "align": "left", "dx": 9}, x=x, y=y, text=_TEXT),
    ]
    return _panel("", width, top + 8, layers)


CONFIG: Spec = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "text": {"fontSize": 12, "color": INK},
    "title": {"fontSize": 13, "anchor": "start", "frame": "group", "color": INK, "offset": 8},
    "axis": {
        "labelFontSize": 11,
        "labelColor": INK,
        "titleFontSize": 12,
        "titlePadding": 7,
        "titleFontWeight": "normal",
        "titleColor": MUTED,
        "gridColor": FAINT,
        "domainColor": MUTED,
        "tickColor": MUTED,
        "labelFlush": False,
        "aria": False,
    },
}
