"""The forest plot of effects that vary by group."""

import numpy as np
import polars as pl

from remtide.report.canvas import BLUE, GREY, INK, ORANGE, Figure, label, legend, panels, title

_MOST_NAMED = 60  # groups. With more, each term's are drawn in the order of their estimates, and without names.
_INCHES_A_GROUP = 0.17


def by_group(table: pl.DataFrame, means: pl.DataFrame, level: float) -> Figure:
    """A panel for each term of `means`. The first column of the table names the groups."""
    kind = table.columns[0]
    groups = table[kind].unique(maintain_order=True)
    are_named = len(groups) <= _MOST_NAMED
    names = [label(name, 30).replace("\n", " ") for name in groups] if are_named else []
    height = 1.2 + _INCHES_A_GROUP * len(groups) if are_named else 3.2
    columns = 1 if means.height <= 2 else min(means.height, 3)
    made, panes = panels(means.height, height, columns, left=0.5 + 0.07 * max(map(len, names), default=0))
    rows = np.arange(len(groups))
    for at, (axes, mean) in enumerate(zip(panes, means.to_dicts(), strict=True)):
        own = table.filter(term=mean["term"])
        own = own if are_named else own.sort("estimate")
        axes.axvspan(mean["lower"], mean["upper"], color=ORANGE, alpha=0.25, linewidth=0)
        axes.axvline(mean["estimate"], color=ORANGE, linewidth=1.2, label="mean")
        width = 1.6 if are_named else max(100 / len(groups), 0.2)
        axes.hlines(rows, own["lower"], own["upper"], color=BLUE, linewidth=width, label=f"{level:.0%} interval")
        axes.plot(
            own["estimate"], rows, "o", color=INK, markersize=3.5 if are_named else 1.2, label=f"{kind}'s estimate"
        )
        low, high = axes.get_xlim()
        if low < 0 < high:
            axes.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
        is_first_column = at % columns == 0
        axes.set_yticks(
            rows if are_named and is_first_column else [], names if is_first_column else [], parse_math=False
        )
        if is_first_column and not are_named:
            axes.set_ylabel(f"{len(groups):,} {kind}s, by their estimates", fontsize=9)
        axes.set_ylim(len(groups) - 0.5, -0.5)
        axes.set_xlabel("coefficient (log rate ratio)", fontsize=8)
        title(axes, mean["term"])
    legend(made)
    return made
