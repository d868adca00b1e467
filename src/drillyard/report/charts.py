"""Line charts as inline SVG. Matplotlib is given numbers only: every name is set in HTML, where `$x$` stays text."""

import io
import re
from collections.abc import Sequence
from typing import NamedTuple

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from drillyard.steps import Array

POINTS = 150  # in a line; a chart is not many more pixels wide
STYLE = {
    "svg.fonttype": "none",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "xtick.bottom": False,
    "ytick.left": False,
    "font.size": 9,
}


class Line(NamedTuple):
    run: int
    x: Array
    y: Array
    marks: Array  # x of each lesson change


def thin(x: Array, y: Array) -> tuple[Array, Array, Array, Array]:
    """Pools neighbours into at most `POINTS` points. Returns their mean x, and the mean, least and greatest y."""
    starts = np.linspace(0, len(x), min(len(x), POINTS), endpoint=False).astype(int)
    sizes = np.diff(starts, append=len(x))
    x_mean, y_mean = (np.add.reduceat(values, starts, dtype=float) / sizes for values in (x, y))
    return x_mean, y_mean, np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)


def compact(number: float, digits: int = 4) -> str:
    """1500000 as 1.5M."""
    number = float(f"{number:.{digits}g}")
    for size, suffix in (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if max(size, 1e4) <= abs(number) < 1e12:  # Ratings keep their four digits.
            return f"{number / size:g}{suffix}"
    return f"{number:g}"


class Plotter:
    """Draws every chart on one figure, since making its axes takes longer than drawing. The page's CSS colours it."""

    def __init__(self, width: float, height: float) -> None:
        """The size is in points."""
        with matplotlib.style.context(["default", STYLE]):
            self.figure = Figure((width / 72, height / 72), frameon=False)
            self.axes = self.figure.add_axes((44 / width, 20 / height, 1 - 58 / width, 1 - 26 / height), frame_on=False)
        self.axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        self.axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        self.axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: compact(value)))
        self.axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: compact(value, 5)))

    def draw(self, lines: Sequence[Line], *, bands: bool = False, rate: bool = False) -> Markup:
        """`bands` shades the range of what was pooled. A `rate` is shown from 0 to 1."""
        axes, heights, text = self.axes, [], io.StringIO()
        with matplotlib.style.context(["default", STYLE]):
            for line in lines:
                x, y, low, high = thin(line.x, line.y)
                heights.append(y)
                if bands and len(line.x) > POINTS:
                    axes.fill(np.r_[x, x[::-1]], np.r_[low, high[::-1]], gid=f"band r{line.run}", clip_on=False)
                    heights += [low, high]
                for mark in line.marks:
                    axes.axvline(mark, gid=f"lesson r{line.run}", clip_on=False)
                kind = "line" if len(x) > 1 else "dot"  # A round cap draws a line without length as a dot.
                axes.plot(np.r_[x[0], x], np.r_[y[0], y], gid=f"{kind} r{line.run}", clip_on=False)
            axes.set_xlim(0, max(np.r_[line.x, line.marks].max() for line in lines) or 1)
            axes.set_ylim((-0.03, 1.03) if rate else _padded(np.concatenate(heights)))
            blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            self.figure.savefig(text, format="svg", metadata=blank)
        for artist in [*axes.lines, *axes.patches]:
            artist.remove()
        return Markup(_for_the_page(text.getvalue()))


def _padded(values: Array) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    margin = max(0.06 * (high - low), 1e-3 * abs(high)) if high > low else 0.1 * abs(high) or 1
    return low - margin, high + margin


def _for_the_page(svg: str) -> str:
    """Leaves the shapes, at a tenth of a point, with classes in place of Matplotlib's styles and ids."""
    svg = re.sub(r"<defs>.*?</defs>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    svg = re.sub(r' id="(\w+ r\d+)"', r' class="\1"', svg)
    svg = re.sub(r' style="[^"]*text-anchor: (\w+)[^"]*"', r' text-anchor="\1"', svg)
    svg = re.sub(r' (id|style|clip-path|transform|width|height|version|xmlns[:\w]*)="[^"]*"', "", svg)
    svg = re.sub(r' (d|x|y)="[^"]*"', lambda found: re.sub(r"(\.\d)\d+", r"\1", found[0]), svg)
    return re.sub(r"\s+", " ", svg).replace("> <", "><").replace(" L ", " ")
