"""Giving events their attribute tables: who is then at risk, and what the summary says of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import polars as pl

from remtide.data.attributes import KEYS, attribute_names, read_attributes
from remtide.data.events import Events
from remtide.data.filling import without_marks
from remtide.data.roster import absent_from
from remtide.data.sequence_names import FILE_SUFFIXES, own_names, qualified, sequence_of
from remtide.io.matrices import with_arrays_named
from remtide.io.names import alike, respelled
from remtide.io.table import stacked
from remtide.support.aliases import DyadSource
from remtide.support.errors import RemtideError, about, listing, option, plural

TABLE_KINDS = ("sequences", "actors", "dyads", "context")  # each may name what an earlier one lists
# What the user gave for each kind.
SideTables: TypeAlias = Mapping[str, DyadSource | None]


def with_attributes(events: Events, sources: SideTables, ready: Events | None = None) -> Events:
    """The events with more rows in their attribute tables, from sources and from other events."""
    for kind in TABLE_KINDS:
        # The other events' marks stand in for what they did not know, which these may know.
        added = [without_marks(ready.tables[kind], kind)] if ready is not None and kind in ready.tables else []
        if sources.get(kind) is not None:
            added.append(read_for(events, kind, sources[kind]))
        if kind == "actors":
            added = [table.with_columns(respelled(table["actor"], events.roster.names)) for table in added]
        if added:
            earlier = [events.tables[kind]] if kind in events.tables else []
            events = events.with_table(kind, stacked([*earlier, *added]).unique(maintain_order=True))
    return events


def read_for(events: Events, kind: str, source: Any) -> pl.DataFrame:
    """A table of this kind, with the clock, the names and the options of these events."""
    names = events.roster.names
    listed = names.head(0) if events.actor_table is None else events.actor_table["actor"].unique(maintain_order=True)
    known = pl.concat([names, listed]).unique()
    if "sender" in KEYS[kind]:
        with about(f"the {kind} table"):
            source = with_arrays_named(
                source, own_names(listed).unique(maintain_order=True) if events.has_sequences else listed
            )
    if not events.has_sequences:
        return read_attributes(source, kind, events.clock, events.reading.options, known)
    table = read_attributes(source, kind, events.clock, events.reading.options, own_names(known).unique())
    return _within_sequences(events, kind, table, known)


def _within_sequences(events: Events, kind: str, table: pl.DataFrame, known: pl.Series) -> pl.DataFrame:
    """The table with its actors known by their sequences. A row that names none holds wherever its actors are."""
    if kind == "context":
        if "sequence" in table.columns:
            raise RemtideError(
                f"The context holds for all sequences. Give a series of each one's own as {option('sequences')}, "
                "with the columns sequence and time."
            )
        return table
    keys = list(KEYS[kind]) if kind != "sequences" else []
    members = pl.DataFrame([sequence_of(known), own_names(known).alias("name")])
    table = table.with_columns(respelled(table[key], members["name"]) for key in keys)
    if "sequence" not in table.columns:
        table = table.join(members.rename({"name": keys[0]}), on=keys[0])
        for key in keys[1:]:
            table = table.join(members.rename({"name": key}), on=["sequence", key], how="semi")
    else:
        names = members["sequence"].unique()
        ids = respelled(table["sequence"], names)
        without_suffix = ids.str.replace(FILE_SUFFIXES, "")
        table = table.with_columns(
            without_suffix.zip_with(~ids.is_in(names.implode()) & without_suffix.is_in(names.implode()), ids)
        )
        if not table["sequence"].is_in(names.implode()).any():
            raise RemtideError(
                f"The {kind} table names the sequences {listing(table['sequence'].unique().sort(), 3)}, "
                f"and the events {listing(names.sort(), 3)}. Spell them alike."
            )
        if keys:
            table = table.filter(pl.col("sequence").is_in(pl.concat([names, _observed_sequences(events)]).implode()))
    if not keys:
        return table
    return table.with_columns(qualified(pl.col("sequence"), pl.col(key)).alias(key) for key in keys).drop("sequence")


def _observed_sequences(events: Events) -> pl.Series:
    """Those with a start and an end, which count as observed even if they have no events."""
    table = events.sequence_table
    if table is None or "start" not in table.columns:
        return pl.Series("sequence", dtype=pl.String)
    return table.filter(pl.col("start").is_finite(), pl.col("end").is_finite())["sequence"]


def with_listed_actors(events: Events, two_mode: bool) -> Events:
    """The roster that the actors table asks for."""
    table = events.actor_table
    roster = events.roster
    if table is None:
        return events
    if events.means is None and len(strangers := absent_from(table["actor"], roster.names)):
        raise RemtideError(
            f"The events name {listing(strangers)}, missing from the actors table. Add them, "
            f"or give {option('missing', 'fill')}."
        )
    roster = roster.enlisting(table, two_mode) if events.table_sets_roster else roster
    return replace(events, roster=roster.present_as_in(table))


def table_notes(events: Events, active: pl.Series) -> list[str]:
    """What in the tables has no effect, or may not have the one that was meant. The `active` actors have events."""
    notes = []
    if events.actor_table is not None and len(idle := absent_from(active, events.actor_table["actor"])):
        who = f"{plural(len(idle), 'actor')} of the actors table"
        notes.append(
            f"At risk, though they have no events: {who}, {listing(idle, 4)}. "
            f"{option('roster', 'events')} leaves them out."
            if events.table_sets_roster
            else f"Not at risk, as they have no events: {who}, {listing(idle, 4)}."
        )
    notes += unknown_in_dyads(events)
    if {"enter", "leave"} & set(attribute_names(events.dyad_table, "dyads")):
        notes.append(
            f"enter and leave in the dyads table are mere attributes. In {option('risk_set')} they say who is at risk."
        )
    for kind, table in events.tables.items():
        for name in attribute_names(table, kind):
            if name == events.reading.columns.get("time"):
                notes.append(
                    f'In the {kind} table, {name!r} is an attribute. If it says from when a row holds, call it "time".'
                )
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
