"""Figures and their panels. Importing this module loads matplotlib, so it is imported late."""

import io
import math
import os
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib import figure, ticker
from matplotlib.axes import Axes

from remtide.report.fonts import add_fallbacks, legible
from remtide.support.arrays import Array
from remtide.support.errors import printable
from remtide.support.writing import atomic

# From Okabe and Ito's palette; they also differ in lightness, and so in grey.
BLUE = "#0072B2"
ORANGE = "#E69F00"
INK = "#1a1a1a"
GREY = "#8c8c8c"
RED = "#D55E00"
PALE_BLUES = ("#cfe3f0", "#9cc6e0", "#5fa3cc")  # from the widest band to the narrowest


class Figure(figure.Figure):
    """A matplotlib figure that a notebook shows without pyplot."""

    def savefig(self, fname: Any, **options: Any) -> None:
        """As in matplotlib, but a file appears whole or not at all."""
        add_fallbacks(self)
        if not isinstance(fname, str | os.PathLike) or (os.path.exists(fname) and not os.path.isfile(fname)):
            super().savefig(fname, **options)
            return
        path = Path(fname)
        if not (path.suffix or options.get("format")):
            path = path.with_suffix(f".{self.canvas.get_default_filetype()}")
        with atomic(path) as draft:
            super().savefig(draft, **options)

    def png(self, dpi: int = 150) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png(100)


def panels(
    count: int, height: float = 1.9, most_columns: int = 2, left: float = 0.8, widths: tuple[float, ...] = ()
) -> tuple[Figure, list[Axes]]:
    """Row by row. `widths` are those of the columns, relative to each other.

    Margins are fixed in inches, because a layout engine would draw everything twice.
    """
    columns = len(widths) or (1 if count <= 2 else most_columns)
    rows = math.ceil(count / columns)
    width = 9.0
    total = rows * height + 0.6
    made = Figure(figsize=(width, total))
    grid = made.add_gridspec(
        rows, columns, left=left / width, right=1 - 0.25 / width, top=1 - 0.65 / total, bottom=0.55 / total,
        wspace=0.11 * columns, hspace=0.7 / (height - 0.6), width_ratios=widths or None,
    )  # fmt: skip
    axes = [made.add_subplot(grid[divmod(at, columns)]) for at in range(count)]
    for each in axes:
        plain_style(each)
    return made, axes


def plain_style(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    axes.yaxis.set_major_locator(ticker.MaxNLocator(4))


def column(table: pl.DataFrame, name: str) -> Array:
    return table[name].cast(pl.Float64).to_numpy()


def zero_if_near(axes: Axes) -> None:
    low, high = axes.get_ylim()
    if low < 0 < high:
        axes.axhline(0, color=GREY, linewidth=0.7, linestyle=":")


def label(text: str, width: int = 60, lines: int = 2) -> str:
    return "\n".join(textwrap.wrap(legible(printable(text)), width, max_lines=lines, placeholder="...") or [""])


def title(axes: Axes, text: str, width: int = 60) -> None:
    axes.set_title(label(text, width), loc="left", fontsize=9.5, y=1.0, pad=4, parse_math=False)


def legend(made: Figure) -> None:
    """Of all that any panel has labelled."""
    handles = {
        name: handle for axes in made.axes for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    made.legend(handles.values(), handles, loc="upper center", ncols=6, frameon=False, fontsize=8.5)


def corners(edges: Array) -> Array:
    """Where each batch begins and ends, for a line that holds its value through the batch."""
    return np.repeat(edges, 2)[1:-1]
