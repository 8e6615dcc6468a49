"""The figure of a dynamic fit's paths."""

import math

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from remtide.report.canvas import BLUE, GREY, INK, PALE_BLUES, Figure, column, legend, panels, title, zero_if_near
from remtide.report.curves import DrawnCurve
from remtide.report.plots import CURVE_HEIGHT, draw_curve
from remtide.report.time_axis import TimeAxis
from remtide.support.arrays import Array

_NAMES = {"lasting": "lasting level", "season": "seasonal part", "passing": "passing part"}
_MANY_BATCHES = 200
_WIDEST_BAND = 8  # times the median one. The first predictions come from the prior, and would flatten all the rest.


def effect_paths(
    time: TimeAxis,
    states: pl.DataFrame,
    kind: str,
    level: float,
    changes: dict[str, list[int]],
    curves: list[DrawnCurve],
    season: tuple[pl.DataFrame, float] | None = None,
) -> Figure:
    """With a season, which is its states and its period, each path has one cycle of that beside it."""
    by_term = states.partition_by("term", maintain_order=True)
    height = CURVE_HEIGHT if curves else 1.9
    if season:
        made, panes = panels(2 * (len(by_term) + len(curves)), height, widths=(2.4, 1))
        for axes, rows in zip(panes[1::2], season[0].partition_by("term", maintain_order=True), strict=False):
            _profile(axes, time, rows, season[1], level)
        for unused in panes[1::2][len(by_term) :]:
            unused.set_axis_off()
        panes = panes[::2]
    else:
        made, panes = panels(len(by_term) + len(curves), height, 1 if len(time.batches) > _MANY_BATCHES else 2)
    for axes, rows in zip(panes, by_term, strict=False):
        _path(axes, time, rows, _NAMES.get(kind, f"{kind} estimate"), level, changes.get(rows["term"][0], []))
    for axes, curve in zip(panes[len(by_term) :], curves, strict=True):
        draw_curve(axes, curve, level, f"the shape of {curve.name}")
    made.supylabel("coefficient (log rate ratio)", fontsize=9, x=0.01)
    legend(made)
    return made


def _with_band(axes: Axes, x: Array, rows: pl.DataFrame, level: float, name: str | None) -> None:
    lower, upper = column(rows, "lower"), column(rows, "upper")
    axes.fill_between(x, lower, upper, color=PALE_BLUES[0], linewidth=0, label=f"{level:.0%} band")
    estimate = np.broadcast_to(column(rows, "estimate"), len(x))
    axes.plot(x, estimate, color=BLUE, linewidth=1.4 if rows.height < _MANY_BATCHES else 0.9, label=name)


def _path(axes: Axes, time: TimeAxis, rows: pl.DataFrame, name: str, level: float, jumps: list[int]) -> None:
    _with_band(axes, time.middles if rows.height > 1 else time.edges, rows, level, name)
    for batch in jumps:
        axes.axvline(time.edges[batch], color=INK, linewidth=0.8, linestyle="--", label="sudden change")
    lower, upper = column(rows, "lower"), column(rows, "upper")
    if np.isfinite(lower).any() and not (usual := upper - lower <= _WIDEST_BAND * np.nanmedian(upper - lower)).all():
        low, high = lower[usual].min(), upper[usual].max()
        axes.set_ylim(low - (high - low) / 20, high + (high - low) / 20)
    zero_if_near(axes)
    title(axes, rows["term"][0])
    time.dress(axes)


def _profile(axes: Axes, time: TimeAxis, rows: pl.DataFrame, period: float, level: float) -> None:
    """A season drifts only slowly, so the cycle nearest to the middle of the data stands for all."""
    length = min(math.ceil(period), rows.height)
    openings = np.flatnonzero(time.batches["phase"][: rows.height - length + 1] % period < 1)
    first = int(openings[len(openings) // 2]) if len(openings) else 0
    cycle = slice(first, first + length)
    if not ((rows["lower"][cycle] > 0) | (rows["upper"][cycle] < 0)).any():
        # Drawn on a scale of its own, next to nothing would look like a season.
        axes.set_axis_off()
        axes.text(
            0.5, 0.5, "no clear season", ha="center", va="center", fontsize=9, color=GREY, transform=axes.transAxes
        )
        return
    _with_band(axes, np.arange(length), rows[cycle], level, None)
    zero_if_near(axes)
    title(axes, "its season, which is added")
    time.dress_cycle(axes, cycle)
