"""The figures. Each takes tidy tables and returns a matplotlib figure."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from remtide.report.canvas import BLUE, GREY, INK, ORANGE, Figure, TimeAxis, corners, label, legend, panels, title
from remtide.report.curves import DrawnCurve
from remtide.support.arrays import Array

FAN_LEVELS = (0.95, 0.8, 0.5)
_FAN_COLOURS = ("#cfe3f0", "#9cc6e0", "#5fa3cc")
_CURVE_HEIGHT = 2.4  # inches
_GAP = 8  # times the spacing of a curve's points on either side


def _column(table: pl.DataFrame, name: str) -> Array:
    return table[name].cast(pl.Float64).to_numpy()


def _steps(table: pl.DataFrame, name: str) -> Array:
    return np.repeat(_column(table, name), 2)


def _zero_if_near(axes: Axes) -> None:
    low, high = axes.get_ylim()
    if low < 0 < high:
        axes.axhline(0, color=GREY, linewidth=0.7, linestyle=":")


def effect_paths(
    time: TimeAxis,
    states: pl.DataFrame,
    kind: str,
    level: float,
    changes: dict[str, list[int]],
    curves: list[DrawnCurve],
) -> Figure:
    by_term = states.partition_by("term", maintain_order=True)
    count = len(by_term) + len(curves)
    made, panes = panels(count, _CURVE_HEIGHT if curves else 1.9, 1 if len(time.batches) > 200 else 2)
    for axes, curve in zip(panes[len(by_term) :], curves, strict=True):
        _curve(axes, curve, level, f"the shape of {curve.name}")
    panes = panes[: len(by_term)]
    for axes, rows in zip(panes, by_term, strict=False):
        estimate, lower, upper = (_column(rows, name) for name in ("estimate", "lower", "upper"))
        x = time.middles if rows.height > 1 else time.edges
        axes.fill_between(x, lower, upper, color=_FAN_COLOURS[0], linewidth=0, label=f"{level:.0%} band")
        axes.plot(
            x,
            np.broadcast_to(estimate, len(x)),
            color=BLUE,
            linewidth=1.4 if rows.height < 200 else 0.8,
            label=f"{kind} estimate",
        )
        for number, batch in enumerate(changes.get(rows["term"][0], ())):
            axes.axvline(
                time.edges[batch], color=INK, linewidth=0.8, linestyle="--", label=None if number else "sudden change"
            )
        # The first predictions come from the prior, and would flatten all the rest.
        usual = upper - lower <= 8 * np.nanmedian(upper - lower) if np.isfinite(lower).any() else np.zeros(1, bool)
        if usual.any() and not usual.all():
            low = lower[usual].min()
            high = upper[usual].max()
            axes.set_ylim(low - (high - low) / 20, high + (high - low) / 20)
        _zero_if_near(axes)
        title(axes, rows["term"][0])
        time.dress(axes)
    made.supylabel("coefficient (log rate ratio)", fontsize=9, x=0.01)
    legend(made, max(panes, key=lambda axes: len(axes.get_legend_handles_labels()[0])))
    return made


def _fan(axes: Axes, edges: Array, fans: list[pl.DataFrame]) -> None:
    for fan, level, colour in zip(fans, FAN_LEVELS, _FAN_COLOURS, strict=True):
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
    _dress_counts(made, axes, time)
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
    _dress_counts(made, axes, time)
    return made


def _dress_counts(made: Figure, axes: Axes, time: TimeAxis) -> None:
    axes.set_ylim(bottom=0)
    axes.set_ylabel("events in a batch", fontsize=9)
    time.dress(axes, 8)
    legend(made, axes)


def estimates(table: pl.DataFrame, curves: list[DrawnCurve], level: float) -> Figure:
    """The coefficients with their intervals, and below them the curves."""
    names = [label(name, 44) for name in table["term"]]
    longest = max((len(line) for name in names for line in name.split("\n")), default=0)
    height = max(0.9 + 0.3 * table.height, _CURVE_HEIGHT if curves else 0)
    made, panes = panels(bool(names) + len(curves), height, left=max(0.4 + 0.075 * longest, 0.8 * bool(curves)))
    if names:
        _forest(panes[0], table, names, level)
    for axes, curve in zip(panes[bool(names) :], curves, strict=True):
        _curve(axes, curve, level, curve.name)
        axes.set_ylabel("log rate ratio", fontsize=9)
    legend(made, panes[0])
    return made


def _forest(axes: Axes, table: pl.DataFrame, names: list[str], level: float) -> None:
    rows = np.arange(table.height)
    axes.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    axes.hlines(
        rows, _column(table, "lower"), _column(table, "upper"), color=BLUE, linewidth=2, label=f"{level:.0%} interval"
    )
    axes.plot(_column(table, "estimate"), rows, "o", color=INK, markersize=4.5, label="estimate")
    axes.set_yticks(rows, names, parse_math=False, fontsize=9)
    axes.set_ylim(table.height - 0.5, -0.5)
    axes.set_xlabel("coefficient (log rate ratio)", fontsize=9)


def _curve(axes: Axes, curve: DrawnCurve, level: float, name: str) -> None:
    is_memory = curve.anchor is None
    # The line breaks across any part of a cycle that was not observed.
    spacing = np.diff(curve.x)
    gaps = 1 + np.flatnonzero(
        (spacing > _GAP * np.append(spacing[1:], np.inf)) & (spacing > _GAP * np.append(np.inf, spacing[:-1]))
    )
    x, estimate, lower, upper = np.insert([curve.x, *curve.band], gaps, np.nan, axis=1)
    axes.fill_between(x, lower, upper, color=_FAN_COLOURS[0], linewidth=0, label=f"{level:.0%} band")
    axes.plot(x, estimate, "o-" if is_memory else "-", color=BLUE, linewidth=1.4, markersize=3, label="estimate")
    if is_memory:
        axes.set_xscale("log")
    axes.set_xlim(curve.x[0], curve.x[-1])
    axes.set_xlabel(label(curve.axis), fontsize=8, labelpad=2, parse_math=False)
    _zero_if_near(axes)
    title(axes, name)


def fit_checks(time: TimeAxis, table: pl.DataFrame, positions: Array, level: float) -> Figure:
    """Observed against simulated statistics, batch by batch."""
    parts = table.partition_by("statistic", maintain_order=True)
    made, panes = panels(len(parts), height=1.75, most_columns=3)
    for axes, rows in zip(panes, parts, strict=True):
        x = time.middles[positions]
        observed, lower, upper = (_column(rows, name) for name in ("observed", "lower", "upper"))
        axes.vlines(
            x, lower, upper, color=_FAN_COLOURS[1], linewidth=min(5, 110 / len(x)), label=f"simulated, {level:.0%}"
        )
        outside = (observed < lower) | (observed > upper)
        axes.plot(x[~outside], observed[~outside], "o", color=INK, markersize=2.5, label="observed")
        axes.plot(x[outside], observed[outside], "x", color="#D55E00", markersize=4.5, label="observed, outside")
        title(axes, rows["statistic"][0])
        time.dress(axes, 3)
    legend(made, panes[0])
    return made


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
