"""Figures of the checks of a fit."""

import numpy as np
import polars as pl
from matplotlib import ticker

from remtide.data.clock import Clock
from remtide.report.canvas import BLUE, INK, PALE_BLUES, RED, Figure, column, legend, panels, title, zero_if_near
from remtide.report.numbers import readable, unit_for
from remtide.report.time_axis import TimeAxis
from remtide.support.arrays import Array

_MOST_TERMS = 12


def fit_checks(time: TimeAxis, table: pl.DataFrame, positions: Array, level: float) -> Figure:
    """Observed against simulated statistics, batch by batch."""
    parts = table.partition_by("statistic", maintain_order=True)
    made, panes = panels(len(parts), height=1.75, most_columns=3)
    for axes, rows in zip(panes, parts, strict=True):
        x = time.middles[positions]
        observed, lower, upper = (column(rows, name) for name in ("observed", "lower", "upper"))
        axes.vlines(
            x, lower, upper, color=PALE_BLUES[1], linewidth=min(5, 110 / len(x)), label=f"simulated, {level:.0%}"
        )
        outside = (observed < lower) | (observed > upper)
        axes.plot(x[~outside], observed[~outside], "o", color=INK, markersize=2.5, label="observed")
        axes.plot(x[outside], observed[outside], "x", color=RED, markersize=4.5, label="observed, outside")
        title(axes, rows["statistic"][0])
        time.dress(axes, 3)
        if "sequence" in table.columns:
            axes.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))
            axes.set_xlabel("sequences, one after the other", fontsize=8, labelpad=1)
    legend(made)
    return made


def cumulative_scores(scores: pl.DataFrame, clock: Clock) -> Figure:
    """A row for each term, and a column for each aspect. Of many terms, those that fit worst are drawn."""
    worst = scores.group_by("term", maintain_order=True).agg(pl.col("z").abs().max()).top_k(_MOST_TERMS, by="z")
    terms = [term for term in scores["term"].unique(maintain_order=True) if term in worst["term"]]
    aspects = [aspect for aspect in ("shape", "memory", "time") if aspect in scores["aspect"]]
    made, panes = panels(len(terms) * len(aspects), height=1.85, widths=(1,) * len(aspects))
    for at, axes in enumerate(panes):
        term, aspect = terms[at // len(aspects)], aspects[at % len(aspects)]
        rows = scores.filter(term=term, aspect=aspect)
        if rows.is_empty():
            axes.set_axis_off()
            continue
        places, z, critical = column(rows, "at"), column(rows, "z"), rows["critical"][0]
        unit, size = unit_for(clock, float(np.median(places))) if aspect == "memory" else ("", 1.0)
        # The cuts are spaced by the events, or by ratios, so they are drawn evenly.
        x = np.arange(rows.height)
        names = [f"{place:.0%}" if aspect == "time" else readable(place / size, 2) for place in places]
        axes.axhspan(-critical, critical, color=PALE_BLUES[0], linewidth=0, label="95% band, if the form is right")
        axes.plot(x, z, "o-", color=BLUE, linewidth=1.2, markersize=3, label="cumulative score")
        axes.set_xticks(x[:: 1 + len(x) // 7], names[:: 1 + len(x) // 7])
        axes.yaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))
        meanings = {
            "shape": "shape: events with a statistic above",
            "memory": f"memory: its length in {unit}",
            "time": "time: first share of the events",
        }
        axes.set_xlabel(meanings[aspect], fontsize=8, labelpad=2)
        zero_if_near(axes)
        title(axes, term, width=100 // len(aspects))
    made.supylabel("standard errors", fontsize=9, x=0.01)
    legend(made)
    return made
