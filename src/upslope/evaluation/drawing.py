"""Pages of line charts, which need no plotting library and hold no script."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

from upslope.formatting import digits_to_tell_apart
from upslope.interfaces import Array

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")  # Okabe and Ito's
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 420, 170, 62, 404, 8, 148
_CHART_STYLE = """
svg { font: 12px system-ui, sans-serif; fill: #5b6472; background: #fff; }
line { stroke: #e8eaee; }
line.limit { stroke: #c62828; stroke-width: 1.4; stroke-dasharray: 6 3; }
line.mark { stroke: #5b6472; stroke-dasharray: 2 3; }
rect { fill: #eef3e6; }
path { fill: none; stroke-width: 1.6; stroke-linecap: round; stroke-linejoin: round; }
"""
_STYLE = """
body { margin: 0; background: #f5f6f8; color: #1d232b; font: 15px/1.45 system-ui, sans-serif; }
main { max-width: 1280px; margin: auto; padding: 20px 16px 40px; overflow-wrap: anywhere; }
h1 { margin: 4px 0 12px; font-size: 26px; }
h2 { margin: 28px 0 0; font-size: 19px; }
h3 { margin: 14px 0 6px; font-size: 15px; }
header, small { color: #5b6472; }
figure, .card { margin: 0; padding: 10px 12px; border: 1px solid #e1e4e9; border-radius: 8px; background: #fff; }
.charts { display: grid; gap: 10px; grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr)); }
.keys { position: sticky; top: 0; margin: 0; padding: 6px 0; background: #f5f6f8; }
.keys span { display: inline-block; margin-right: 20px; }
i { display: inline-block; width: 20px; margin-right: 6px; border-top: 3px; vertical-align: middle; }
svg { display: block; width: 100%; }
.card p { margin: 2px 0 2px 26px; }
.wide { overflow-x: auto; margin-top: 6px; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal; }
th, td { padding: 3px 0 3px 22px; border-top: 1px solid #eceef1; text-align: right; }
th { border: 0; font-weight: 500; color: #5b6472; }
tr > :first-child { padding-left: 0; text-align: left; }
"""


def page(header: str, title: str, body: str) -> str:
    """`title` is text, and the others are HTML."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>upslope: {escape(title)}</title><style>{_CHART_STYLE}{_STYLE}</style></head><body><main>"
        f"<header>{header}</header><h1>{escape(title)}</h1>{body}</main></body></html>\n"
    )


def _line_style(index: int) -> tuple[str, bool]:
    """A colour, and whether it is dashed."""
    return _COLOURS[index % len(_COLOURS)], index >= len(_COLOURS)


def key(index: int, name: str) -> str:
    colour, dashed = _line_style(index)
    return f'<i style="border-top: 3px {"dashed" if dashed else "solid"} {colour}"></i><b>{escape(name)}</b>'


def padded(values: Array) -> tuple[float, float]:
    """Ends for an axis that is to hold these finite numbers."""
    low, high = float(values.min().clip(-1e300, 1e300)), float(values.max().clip(-1e300, 1e300))
    margin = max((high - low) / 20, 1e-12 * abs(high), 1e-300) if high > low else abs(high) / 10 or 1.0
    return low - margin, high + margin


def thinned(curve: Array, points: int) -> Array:
    """Of a curve of shape (2, steps). Neighbours are averaged, so that thinning loses noise and not signal."""
    return np.array([part.mean(1) for part in np.array_split(curve, min(points, curve.shape[1]), axis=1)]).T


def _ticks(low: float, high: float, least: float = 0.0) -> Iterable[tuple[float, str]]:
    """A few round numbers from `low` to `high`, with their labels."""
    rough = max((high - low) / 5, least)
    unit = 10.0 ** math.floor(math.log10(rough))
    gap = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    ticks = [gap * i for i in range(math.ceil(low / gap), math.floor(high / gap) + 1)]
    digits = digits_to_tell_apart(ticks, 7)
    return [(tick, f"{tick:,.{digits}g}") for tick in ticks]


class Chart:
    """What is drawn later lies on top. If what goes across is `whole`, so are its ticks."""

    def __init__(self, across: tuple[float, float], up: tuple[float, float], whole: bool) -> None:
        self._across, self._up, self._parts = across, up, list[str]()
        for tick, label in _ticks(*up):
            self.level(tick, "")
            self._parts.append(f'<text x="{_LEFT - 6}" y="{self._y(tick) + 4:.1f}" text-anchor="end">{label}</text>')
        for tick, label in _ticks(*across, whole):
            self._parts.append(f'<text x="{self._x(tick):.1f}" y="{_HEIGHT - 5}" text-anchor="middle">{label}</text>')

    def line(self, index: int, xs: Array, ys: Array) -> None:
        """In the style of controller `index`, with gaps where there is no number. A lone point is a small circle."""
        (colour, dashed), xs, ys = _line_style(index), self._x(xs), self._y(ys)
        known = np.isfinite(ys)
        before, after = np.append(False, known[:-1]), np.append(known[1:], False)
        path = "".join(
            f"{'L' if before[i] else 'M'}{xs[i]:.1f} {ys[i]:.1f}"
            + "m-1 -1a1.4 1.4 0 1 0 .1 -.1" * (not (before[i] or after[i]))
            for i in np.flatnonzero(known)
        )
        dashes = ' stroke-dasharray="5 4"' if dashed else ""
        self._parts.append(f'<path stroke="{colour}"{dashes} d="{path}"/>')

    def point(self, index: int, x: float, y: float, interval: tuple[float, float] | None) -> None:
        colour, across = _line_style(index)[0], f"{self._x(x):.1f}"
        self._parts.append(f'<circle cx="{across}" cy="{self._y(y):.1f}" r="2.6" fill="{colour}"/>')
        if interval:
            low, high = self._y(np.array(interval))
            self._parts.append(f'<path stroke="{colour}" opacity=".5" d="M{across} {low:.1f}V{high:.1f}"/>')

    def level(self, y: float, kind: str = "limit") -> None:
        height, named = f"{self._y(y):.1f}", f' class="{kind}"' * bool(kind)
        self._parts.append(f'<line{named} x1="{_LEFT}" x2="{_RIGHT}" y1="{height}" y2="{height}"/>')

    def mark(self, x: float) -> None:
        self._parts.append(
            f'<line class="mark" x1="{self._x(x):.1f}" x2="{self._x(x):.1f}" y1="{_TOP}" y2="{_BOTTOM}"/>'
        )

    def shade(self, low: float, high: float) -> None:
        left, width = self._x(low), self._x(high) - self._x(low)
        self._parts.insert(0, f'<rect x="{left:.1f}" y="{_TOP}" width="{width:.1f}" height="{_BOTTOM - _TOP}"/>')

    def figure(self, caption: str) -> str:
        drawing = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{"".join(self._parts)}</svg>'
        return f"<figure><figcaption>{escape(caption)}</figcaption>{drawing}</figure>"

    def image(self, names: Sequence[str], across: str) -> str:
        """With a legend of its lines. A notebook keeps an image, where it would strip a style or a drawing."""
        legend = "".join(
            f'<text x="{_LEFT + 110 * index}" y="-6" fill="{_line_style(index)[0]}">{escape(name)}</text>'
            for index, name in enumerate(names)
        )
        legend += f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT + 11}" text-anchor="middle">{escape(across)}</text>'
        drawing = (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 -22 {_WIDTH + 16} {_HEIGHT + 38}">'
            f"<style>{_CHART_STYLE}</style>{legend}{''.join(self._parts)}</svg>"
        )
        source = f"data:image/svg+xml;base64,{base64.b64encode(drawing.encode()).decode()}"
        return f'<img width="520" alt="{escape(", ".join(names))}" src="{source}">'

    def _x(self, x: Array | float) -> Array:
        return np.asarray(np.interp(x, self._across, (_LEFT, _RIGHT)))

    def _y(self, y: Array | float) -> Array:
        return np.asarray(np.interp(y, self._up, (_BOTTOM, _TOP)))
