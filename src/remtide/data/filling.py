"""missing="fill": marks in the attribute tables for values that are not known when they are first needed.

A mark among numbers stands for their mean, or for a level of its own if the formula takes them as categories. The mean
is kept with the events, so that later rows never change a fit's past.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from remtide.data.attributes import KEYS, attribute_names
from remtide.data.events import Events
from remtide.io.table import stacked
from remtide.support.errors import plural

UNKNOWN_NUMBER = np.inf  # no table that was read holds an infinite number
UNKNOWN_LEVEL = "(unknown)"


def is_unknown(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.String).is_in(["NA", "N/A", "#N/A", "NaN", "NULL"]).fill_null(True)


def filled(events: Events, first_time: float) -> Events:
    """With a mark for each value that is needed from `first_time` on, if the events were read with that option."""
    if events.means is None:
        return events
    means = {kind: dict(of_table) for kind, of_table in events.means.items()}
    notes = []
    for kind, table in events.tables.items():
        marks = []
        for name in attribute_names(table, kind):
            firsts = _first_values(events, kind, name, first_time)
            if not firsts["value"].count():
                continue
            numeric = table[name].dtype.is_float()
            if numeric:
                means.setdefault(kind, {}).setdefault(name, float(firsts["value"].drop_nulls().to_numpy().mean()))
            lacking = firsts.filter(pl.col("value").is_null() | pl.col("late"))
            if lacking.height:
                mark = pl.lit(UNKNOWN_NUMBER if numeric else UNKNOWN_LEVEL).alias(name)
                marks.append(lacking.with_columns(mark).select(*KEYS[kind], "time", name))
                value = f"the mean, {means[kind][name]:.4g}" if numeric else f"the level {UNKNOWN_LEVEL!r}"
                notes.append(f"In the {kind} table, {plural(lacking.height, 'unknown value')} of {name!r} got {value}.")
        events = events.with_table(kind, stacked([table, *marks]))
    return replace(events, means=means, reading=events.reading.noting(notes))


def _first_values(events: Events, kind: str, name: str, first_time: float) -> pl.DataFrame:
    """Whoever needs the attribute: its first known value, whether that comes late, and the time for a mark."""
    table = events.tables[kind]
    keys = list(KEYS[kind])
    known = table.filter(~is_unknown(name)).sort("time").select(*keys, known_from="time", value=name)
    if kind == "context":
        return known.head(1).with_columns(time=-np.inf, late=pl.col("known_from") > first_time)
    if kind == "actors":
        roster = events.roster
        needing = pl.DataFrame({"actor": roster.names, "since": roster.spells.first_entries(len(roster), first_time)})
        needing = needing.filter(pl.col("since").is_finite()).unique("actor").with_columns(time=-np.inf)
    elif kind == "sequences":
        needing = pl.DataFrame([events.sequence_names]).with_columns(since=np.inf, time=-np.inf)
    else:
        # A dyad is 0 until it is listed, so only one that never gets a value lacks it.
        needing = table.drop_nulls(name).group_by(keys).agg(pl.col("time").min()).with_columns(since=np.inf)
    firsts = needing.join(known.unique(keys, keep="first"), on=keys, how="left").sort(keys)
    return firsts.with_columns(late=pl.col("known_from") > pl.col("since"))


def without_marks(table: pl.DataFrame, kind: str) -> pl.DataFrame:
    for name in attribute_names(table, kind):
        numeric = table[name].dtype.is_float()
        values = pl.col(name) if numeric else pl.col(name).cast(pl.String)
        table = table.filter(values.ne_missing(UNKNOWN_NUMBER if numeric else UNKNOWN_LEVEL))
    return table
