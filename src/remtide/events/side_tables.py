"""Giving events their attribute tables: who is then at risk, what is filled in, and what the summary says of it."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from remtide.events.attributes import KEYS, attribute_names, read_attributes
from remtide.events.covariates import TABLE_FIELDS, UNKNOWN_LEVEL, UNKNOWN_NUMBER, is_unknown
from remtide.events.events import Events
from remtide.events.roster import absent_from
from remtide.io.names import alike, respelled
from remtide.io.table import stacked
from remtide.support.errors import RemtideError, listing, plural


def with_attributes(events: Events, sources: dict[str, Any], ready: Events | None = None) -> Events:
    """The events with more rows in their attribute tables, from sources and from other events."""
    options = dict(events.reading.options)
    names = events.roster.names if len(events.roster) else None
    for kind, field in TABLE_FIELDS.items():
        added = [] if getattr(ready, field, None) is None else [_without_fills(getattr(ready, field))]
        if sources.get(kind) is not None:
            added.append(read_attributes(sources[kind], kind, events.clock, options, names))
        if kind == "actors":
            added = [table.with_columns(respelled(table["actor"], events.roster.names)) for table in added]
        if added:
            earlier = [] if getattr(events, field) is None else [getattr(events, field)]
            whole = stacked([*earlier, *added]).unique(maintain_order=True)
            events = replace(events, **{field: whole})  # type: ignore[arg-type]
        if kind == "actors" and events.actor_table is not None:
            options["listed_actors"] = events.actor_table["actor"].unique(maintain_order=True)
            names = pl.concat([events.roster.names, options["listed_actors"]]).unique()
    return events


def _without_fills(table: pl.DataFrame) -> pl.DataFrame:
    """Other events' fills stand in for what they did not know, which these events may know."""
    return table.filter(
        ~pl.any_horizontal(False, *(_is_fill(column) for column in table if column.name not in ("time", "leave")))
    )


def _is_fill(column: pl.Series) -> pl.Series:
    return (column == UNKNOWN_NUMBER if column.dtype.is_float() else column.cast(pl.String) == UNKNOWN_LEVEL).fill_null(
        False
    )


def with_listed_actors(events: Events, two_mode: bool) -> Events:
    """The roster that the actors table asks for."""
    table, roster = events.actor_table, events.roster
    if table is None:
        return events
    if events.means is None and len(strangers := absent_from(table["actor"], roster.names)):
        raise RemtideError(
            f'The events name {listing(strangers)}, missing from the actors table. Add them, or give missing="fill".'
        )
    roster = roster.enlisting(table, two_mode) if events.table_sets_roster else roster
    return replace(events, roster=roster.present_as_in(table))


def filled(events: Events, first_time: float) -> Events:
    """Under missing="fill", a mark for each value that is not known when it is first needed.

    The mean that a mark stands for is kept, so that later rows never change a fit's past.
    """
    if events.means is None:
        return events
    means, notes = {kind: dict(known) for kind, known in events.means.items()}, []
    for kind, field in TABLE_FIELDS.items():
        table = getattr(events, field)
        marks = []
        for name in attribute_names(table, kind):
            keys, needed = [*KEYS[kind], "key"], _needing(events, kind, name, first_time)
            known = table.with_columns(key=0).filter(~is_unknown(name)).sort("time").unique(keys, keep="first")
            firsts = needed.with_columns(key=0).join(known.select(*keys, "time", value=name), on=keys, how="left")
            lacking = firsts.filter(pl.col("time").is_null() | (pl.col("time") > pl.col("since")))
            numeric = table[name].dtype.is_float()
            if numeric and isinstance(mean := firsts["value"].mean(), float):
                means.setdefault(kind, {}).setdefault(name, mean)
            if lacking.height and firsts["value"].count():
                mark = pl.lit(UNKNOWN_NUMBER if numeric else UNKNOWN_LEVEL).alias(name)
                marks.append(lacking.with_columns(mark, time=-np.inf).select(*KEYS[kind], "time", name))
                value = f"the mean, {means[kind][name]:.4g}" if numeric else f"the level {UNKNOWN_LEVEL!r}"
                notes.append(f"In the {kind} table, {plural(lacking.height, 'unknown value')} of {name!r} got {value}.")
        if marks:
            events = replace(events, **{field: stacked([table, *marks])})  # type: ignore[arg-type]
    return replace(events, means=means, reading=events.reading.noting(notes))


def _needing(events: Events, kind: str, name: str, first_time: float) -> pl.DataFrame:
    """The keys that need a value, each with the time since which it does."""
    if kind == "actors":
        roster = events.roster
        since = roster.spells.first_entries(len(roster), first_time)
        return pl.DataFrame({"actor": roster.names, "since": since}).filter(pl.col("since").is_finite()).unique("actor")
    if kind == "context":
        return pl.DataFrame({"since": [first_time]})
    assert events.dyad_table is not None
    # A dyad is 0 until it is listed, so only one that never gets a value lacks it.
    listed = events.dyad_table.filter(pl.col(name).is_not_null()).select(KEYS[kind]).unique()
    return listed.with_columns(since=pl.lit(np.finfo(float).max))


def table_notes(events: Events, active: pl.Series) -> list[str]:
    """What in the tables has no effect, or may not have the one that was meant. The `active` actors have events."""
    notes = []
    if events.actor_table is not None and len(idle := absent_from(active, events.actor_table["actor"])):
        who = f"{plural(len(idle), 'actor')} of the actors table"
        notes.append(
            f'At risk, though they have no events: {who}, {listing(idle, 4)}. roster="events" leaves them out.'
            if events.table_sets_roster
            else f"Not at risk, as they have no events: {who}, {listing(idle, 4)}."
        )
    notes += unknown_in_dyads(events)
    if {"enter", "leave"} & set(attribute_names(events.dyad_table, "dyads")):
        notes.append("enter and leave in the dyads table are mere attributes. In risk_set= they say who is at risk.")
    for kind, field in TABLE_FIELDS.items():
        table = getattr(events, field)
        for name in attribute_names(table, kind):
            if not table[name].dtype.is_float() and (pairs := alike(table[name])):
                notes.append(
                    f"In the {kind} table, values of {name!r} differ only in case or a trailing mark: {pairs}."
                )
    if pairs := alike(pl.Series(events.types, dtype=pl.String)):
        notes.append(f"Some types differ only in case or a trailing mark: {pairs}.")
    return notes


def unknown_in_dyads(events: Events) -> list[str]:
    if events.dyad_table is None:
        return []
    names = events.roster.names
    strangers = absent_from(names, pl.concat([respelled(events.dyad_table[side], names) for side in KEYS["dyads"]]))
    note = f"The dyads table names {listing(strangers, 4)}, not among the actors. Their rows are not used."
    return [note] if len(strangers) else []
