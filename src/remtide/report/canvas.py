"""Figures, panels and time axes. Importing this module loads matplotlib, so it is imported late."""

import datetime as dt
import io
import math
import os
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import dates, figure, ticker
from matplotlib.axes import Axes

from remtide.data.clock import DAY, Clock
from remtide.report.fonts import add_fallbacks, legible
from remtide.support.arrays import Array
from remtide.support.errors import printable
from remtide.support.writing import atomic

# From Okabe and Ito's palette; they also differ in lightness, and so in grey.
BLUE = "#0072B2"
ORANGE = "#E69F00"
INK = "#1a1a1a"
GREY = "#8c8c8c"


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


def panels(count: int, height: float = 1.9, most_columns: int = 2, left: float = 0.8) -> tuple[Figure, list[Axes]]:
    """Margins are fixed in inches, because a layout engine would draw everything twice."""
    columns = 1 if count <= 2 else most_columns
    rows = math.ceil(count / columns)
    width = 9.0
    total = rows * height + 0.6
    made = Figure(figsize=(width, total))
    grid = made.add_gridspec(
        rows, columns, left=left / width, right=1 - 0.25 / width, top=1 - 0.65 / total, bottom=0.55 / total,
        wspace=0.11 * columns, hspace=0.7 / (height - 0.6),
    )  # fmt: skip
    axes = [made.add_subplot(grid[divmod(at, columns)]) for at in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.tick_params(labelsize=8)
        each.yaxis.set_major_locator(ticker.MaxNLocator(4))
    return made, axes


def label(text: str, width: int = 60) -> str:
    return "\n".join(textwrap.wrap(legible(printable(text)), width, max_lines=2, placeholder="...") or [""])


def title(axes: Axes, text: str) -> None:
    axes.set_title(label(text), loc="left", fontsize=9.5, y=1.0, pad=4, parse_math=False)


def legend(made: Figure, axes: Axes) -> None:
    made.legend(*axes.get_legend_handles_labels(), loc="upper center", ncols=5, frameon=False, fontsize=8.5)


@dataclass(frozen=True)
class TimeAxis:
    """Real dates or numbers. Where observation pauses, the batches are set side by side."""

    clock: Clock
    batches: Array

    @property
    def closed_up(self) -> bool:
        return bool((self.batches["start"][1:] != self.batches["end"][:-1]).any())

    def place(self, times: Array) -> Array:
        if self.closed_up:
            lengths = self.batches["end"] - self.batches["start"]
            at = np.maximum(np.searchsorted(self.batches["start"], times, "right") - 1, 0)
            return at + np.minimum((times - self.batches["start"][at]) / lengths[at], 1)
        return self.clock.wall(times) / DAY + dates.date2num(dt.datetime(1970, 1, 1)) if self.clock.calendar else times

    @property
    def edges(self) -> Array:
        return self.place(np.append(self.batches["start"], self.batches["end"][-1]))

    @property
    def middles(self) -> Array:
        return (self.edges[:-1] + self.edges[1:]) / 2

    def dress(self, axes: Axes, ticks: int = 6) -> None:
        axes.set_xlim(self.edges[0], self.edges[-1])
        if self.closed_up:
            starts = self.batches["start"]
            openings = np.flatnonzero(np.append(True, starts[1:] != self.batches["end"][:-1]))
            marks = openings if len(openings) > 2 else np.arange(len(starts))
            marks = marks[:: math.ceil(len(marks) / ticks)]
            stamps = self.clock.stamps(starts[marks])
            names = [f"{stamp.day} {stamp:%b}" + f" {stamp:%H:%M}" * (len(openings) <= 2) for stamp in stamps]
            axes.set_xticks(marks, [f"{names[0]}\n{stamps[0].year}", *names[1:]])
        elif self.clock.calendar:
            locator: Any = dates.AutoDateLocator(minticks=3, maxticks=ticks + 2)
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(
                dates.ConciseDateFormatter(
                    locator, offset_formats=["", "%Y", "%Y", "%Y-%m-%d", "%Y-%m-%d", "%Y-%m-%d %H:%M"]
                )
            )
            axes.xaxis.get_offset_text().set_fontsize(8)
        else:
            axes.xaxis.set_major_locator(ticker.MaxNLocator(ticks))


def corners(edges: Array) -> Array:
    """Where each batch begins and ends, for a line that holds its value through the batch."""
    return np.repeat(edges, 2)[1:-1]
