"""Figures of estimates and of counts. Each takes tidy tables and returns a matplotlib figure."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from remtide.report.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE_BLUES,
    Figure,
    column,
    corners,
    label,
    legend,
    panels,
    title,
    zero_if_near,
)
from remtide.report.curves import DrawnCurve
from remtide.report.time_axis import TimeAxis
from remtide.support.arrays import Array

FAN_LEVELS = (0.95, 0.8, 0.5)
_MOST_HEADROOM = 2.0  # times the largest observed count
CURVE_HEIGHT = 2.4  # inches
_GAP = 8  # times the spacing of a curve's points on either side


def _steps(table: pl.DataFrame, name: str) -> Array:
    return np.repeat(column(table, name), 2)


def _fan(axes: Axes, edges: Array, fans: list[pl.DataFrame]) -> None:
    for fan, level, colour in zip(fans, FAN_LEVELS, PALE_BLUES, strict=True):
        axes.fill_between(
            corners(edges), _steps(fan, "lower"), _steps(fan, "upper"), color=colour, linewidth=0, label=f"{level:.0%}"
        )
    axes.plot(corners(edges), _steps(fans[0], "median"), color="#003f63", linewidth=1.3, label="forecast median")


def counts_and_forecast(time: TimeAxis, observed: Array, fans: list[pl.DataFrame], partial: bool) -> Figure:
    """Observed counts, then the forecast's fan for each of FAN_LEVELS."""
    made, (axes,) = panels(1, height=3.1)
    past = time.edges[: len(observed) + 1]
    axes.fill_between(corners(past), np.repeat(observed, 2), color="#e2e2e2", linewidth=0)
    axes.plot(
        corners(past),
        np.repeat(observed, 2),
        color=INK,
        linewidth=0.9,
        label="observed, the last batch in part" if partial else "observed",
    )
    if fans:
        _fan(axes, time.edges[len(observed) :], fans)
    _dress_counts(made, axes, time, observed, fans)
    return made


def backtest_counts(time: TimeAxis, observed: Array, positions: Array, fans: list[pl.DataFrame]) -> Figure:
    made, (axes,) = panels(1, height=3.1)
    full = [
        fan.with_columns(at=positions)
        .unique("at", keep="last")
        .join(pl.DataFrame({"at": np.arange(len(observed))}), on="at", how="right")
        .sort("at")
        for fan in fans
    ]
    _fan(axes, time.edges, full)
    axes.plot(
        time.middles,
        observed,
        "o",
        color=ORANGE,
        markeredgecolor=INK,
        markeredgewidth=0.5,
        markersize=5 if len(observed) < 80 else 2.8,
        label="observed",
    )
    _dress_counts(made, axes, time, observed, fans)
    return made


def _dress_counts(made: Figure, axes: Axes, time: TimeAxis, observed: Array, fans: list[pl.DataFrame]) -> None:
    """A fan that would flatten the observed counts is cut off, and a note says how far it goes."""
    axes.set_ylim(bottom=0)
    ceiling = _MOST_HEADROOM * max(observed.max(), 1)
    if fans and (highest := column(fans[0], "upper").max()) > ceiling:
        axes.set_ylim(top=ceiling)
        note = f"The {FAN_LEVELS[0]:.0%} band is cut off. It reaches {highest:,.0f}."
        axes.text(1, 1.01, note, transform=axes.transAxes, ha="right", va="bottom", fontsize=8)
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.set_ylabel("events in a batch", fontsize=9)
    time.dress(axes, 8)
    legend(made)


def estimates(table: pl.DataFrame, curves: list[DrawnCurve], level: float) -> Figure:
    """The coefficients with their intervals, and below them the curves."""
    names = [label(name, 44) for name in table["term"]]
    longest = max((len(line) for name in names for line in name.split("\n")), default=0)
    height = max(0.9 + 0.3 * table.height, CURVE_HEIGHT if curves else 0)
    made, panes = panels(bool(names) + len(curves), height, left=max(0.4 + 0.075 * longest, 0.8 * bool(curves)))
    if names:
        _forest(panes[0], table, names, level)
    for axes, curve in zip(panes[bool(names) :], curves, strict=True):
        draw_curve(axes, curve, level, curve.name)
        axes.set_ylabel("log rate ratio", fontsize=9)
    legend(made)
    return made


def _forest(axes: Axes, table: pl.DataFrame, names: list[str], level: float) -> None:
    rows = np.arange(table.height)
    axes.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    axes.hlines(
        rows, column(table, "lower"), column(table, "upper"), color=BLUE, linewidth=2, label=f"{level:.0%} interval"
    )
    axes.plot(column(table, "estimate"), rows, "o", color=INK, markersize=4.5, label="estimate")
    axes.set_yticks(rows, names, parse_math=False, fontsize=9)
    axes.set_ylim(table.height - 0.5, -0.5)
    axes.set_xlabel("coefficient (log rate ratio)", fontsize=9)


def draw_curve(axes: Axes, curve: DrawnCurve, level: float, name: str) -> None:
    is_memory = curve.anchor is None
    # The line breaks across any part of a cycle that was not observed.
    spacing = np.diff(curve.x)
    gaps = 1 + np.flatnonzero(
        (spacing > _GAP * np.append(spacing[1:], np.inf)) & (spacing > _GAP * np.append(np.inf, spacing[:-1]))
    )
    x, estimate, lower, upper = np.insert([curve.x, *curve.band], gaps, np.nan, axis=1)
    axes.fill_between(x, lower, upper, color=PALE_BLUES[0], linewidth=0, label=f"{level:.0%} band")
    axes.plot(x, estimate, "o-" if is_memory else "-", color=BLUE, linewidth=1.4, markersize=3, label="estimate")
    if is_memory:
        axes.set_xscale("log")
    axes.set_xlim(curve.x[0], curve.x[-1])
    axes.set_xlabel(label(curve.axis), fontsize=8, labelpad=2, parse_math=False)
    zero_if_near(axes)
    title(axes, name)


def penalty_path(path: pl.DataFrame, scores: pl.DataFrame, chosen: float) -> Figure:
    made, (above, below) = panels(2, height=2.8)
    parts = path.partition_by("term", maintain_order=True)
    named = sorted(parts, key=lambda rows: -abs(rows["standardised"][-1]))[:5]
    for rows in parts:
        above.plot(rows["penalty"], rows["standardised"], color="#c4c4c4", linewidth=0.8)
    lines = [
        above.plot(rows["penalty"], rows["standardised"], color=colour, linestyle=style, linewidth=1.4)[0]
        for rows, colour, style in zip(
            named, (BLUE, ORANGE, INK, "#009E73", "#CC79A7"), ("-", "--", "-.", ":", "-"), strict=False
        )
    ]
    for text in above.legend(lines, [label(rows["term"][0]) for rows in named], fontsize=8, frameon=False).get_texts():
        text.set_parse_math(False)
    below.plot(scores["penalty"], scores["held_out"], color=BLUE)
    for axes, name in (
        (above, "coefficient times the term's standard deviation"),
        (below, "held-out log-likelihood per event"),
    ):
        axes.set_xscale("log")
        axes.axvline(chosen, color=INK, linewidth=0.8, linestyle="--")
        title(axes, name)
    below.set_xlabel("penalty (dashed: the one chosen)", fontsize=9)
    return made
