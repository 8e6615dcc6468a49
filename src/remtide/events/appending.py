"""Adding later events, and later attributes, to a history."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from remtide.events.attributes import read_attributes
from remtide.events.events import Events, in_order, joined
from remtide.events.observation import Observation, read_intervals
from remtide.events.period import Period
from remtide.events.reading import Rows, listed_roster, merged_reading, read_rows, with_rows
from remtide.events.roster import RECEIVER, SENDER, Roster, respelled
from remtide.events.times import TimeOptions, moment
from remtide.support.errors import RemtideError

_TABLES = {"actors": "actor_table", "dyads": "dyad_table", "context": "context_table"}


def with_attributes(events: Events, sources: dict[str, Any], ready: Events | None = None) -> Events:
    """The events with more rows in their attribute tables, from sources and from other events."""
    tables: dict[str, Any] = {}
    for kind, field in _TABLES.items():
        source, form = sources.get(kind), events.reading.options.get("time_format")
        added = [
            None if source is None else read_attributes(source, kind, events.clock, form),
            getattr(ready, field, None),
        ]
        if kind == "actors":
            added = [
                table if table is None else table.with_columns(respelled(table["actor"], events.roster.names))
                for table in added
            ]
        if any(table is not None for table in added):
            parts = [table for table in (getattr(events, field), *added) if table is not None]
            tables[field] = pl.concat(parts, how="diagonal_relaxed").unique(maintain_order=True)
    return replace(events, **tables)


def with_intervals(events: Events, since: float, during: Any) -> Events:
    """The events with more intervals of observation, from `since` on."""
    if during is None:
        return events
    intervals = read_intervals(during, events.clock, events.reading.options.get("time_format"))
    return replace(events, observation=events.observation.continued(intervals, since))


def append_events(
    events: Events, period: Period, more: Any, end: Any, sources: dict[str, Any]
) -> tuple[Events, Period, float]:
    """The longer history, its period, and the time from which newcomers are at risk."""
    clock = events.clock
    if period.strays[1]:
        # They lie beyond the new events, and would take the period with them.
        reading = events.reading.without(period.strays[1], "stray rows, far after the rest")
        events = replace(events, records=events.records[: -period.strays[1]], reading=reading)
    if isinstance(more, Events) and more.observation.intervals:
        events = replace(events, observation=events.observation.continued(more.observation.intervals, period.end))
    rows = _rows_of(events, more) if isinstance(more, Events) else _read_like(events, more)
    stated = moment(clock, end, "end") if end is not None else more.end if isinstance(more, Events) else None
    times, earliest = rows.frame["time"].to_numpy(), events.time_range()[1] if period.open_ended else period.end
    if (old := times < earliest).any():
        raise RemtideError(
            f"{old.sum():,} of the new events, the first at {clock.show(times.min())}, are older than what the fit has "
            f"seen, which runs to {clock.show(earliest)}. Give only later events, or fit everything again."
        )
    begins = more.start if isinstance(more, Events) and more.start is not None else None
    if not period.open_ended and events.before(period.end) < len(events):
        # The fit stopped short of its own events. They fill the time up to where the new ones take over.
        takeover = times.min(initial=min(time for time in (begins, stated, np.inf) if time is not None))
        events = replace(events, records=events.records[: events.before(max(takeover, period.end))])
    elif begins is not None and not period.open_ended and begins > period.end:
        raise RemtideError(
            f"The fit ends at {clock.show(period.end)} and the new events were observed from {clock.show(begins)}. "
            "Let them begin where it ends: the time between would count as a time without events."
        )
    latest = float(times.max(initial=events.time_range()[1]))
    reached = max(clock.just_after(latest), period.end)
    if stated is not None and clock.next_tick(stated) < reached:
        raise RemtideError(f"end is {clock.show(stated)}, but the events run to {clock.show(max(latest, earliest))}.")
    since = float(times.min(initial=period.end))
    grown = with_attributes(events, sources, more if isinstance(more, Events) else None)
    new_types = rows.frame["type"].unique().sort() if events.types else ()
    grown = replace(
        grown,
        roster=with_newcomers(grown, since, rows.frame["sender"], rows.frame["receiver"]),
        types=tuple(dict.fromkeys([*events.types, *new_types])),
    )
    # The last time point may have gained events, so it is put in order again.
    kept = events.before(since)
    tail = in_order(joined([events.records[kept:], with_rows(grown, rows).records]))
    grown = replace(
        grown,
        records=joined([events.records[:kept], tail]),
        end=stated,
        extras=None,
        reading=merged_reading([events.reading, rows.reading]),
    )
    open_ended = stated is None and (period.open_ended or reached > period.end)
    # New rows that all come after a long pause are what the user means to add. A few among others are strays.
    strays = grown.strays[1] if stated is None and len(times) > 1 else 0
    if 0 < strays < len(times):
        reached = clock.just_after(float(grown.records["time"][-strays - 1]))
        open_ended = False
    else:
        strays = 0
    return (
        grown,
        replace(
            period,
            end=reached if stated is None else float(clock.next_tick(stated)),
            open_ended=open_ended,
            strays=(period.strays[0], strays),
        ),
        since,
    )


def _rows_of(events: Events, more: Events) -> Rows:
    traits = {
        "direction": lambda e: e.directed,
        "weights": lambda e: e.weighted,
        "types": lambda e: bool(e.types),
        "modes": lambda e: e.roster.two_mode,
    }
    if differing := [name for name, trait in traits.items() if trait(events) != trait(more)]:
        raise RemtideError(
            f"The new events differ from the fitted ones in their {differing[0]}. Read them with the same options."
        )
    frame = more.table().with_columns(time=more.records["time"].copy())
    return _on_clock(events, Rows(frame, more.clock, more.reading))


def _read_like(events: Events, source: Any) -> Rows:
    """Read a file or frame with the options, and the filters, that the fitted events had."""
    reading = events.reading
    columns: dict[str, str | None] = {
        role: reading.options.get("columns", {}).get(role) for role in ("time", "sender", "receiver")
    }
    columns |= {
        role: reading.columns.get(role, role)
        for role, used in (("weight", events.weighted), ("type", events.types))
        if used
    }
    options = TimeOptions(reading.options.get("time_format"), reading.options.get("timezone") or events.clock.timezone)
    rows = read_rows(source, columns, options, reading.options.get("split_receivers"))
    if chosen := reading.options.get("top_actors"):
        rows = rows.keep(
            pl.col("sender").is_in(chosen) & pl.col("receiver").is_in(chosen), f"not among the top {len(chosen)} actors"
        )
    return _on_clock(events, rows)


def _on_clock(events: Events, rows: Rows) -> Rows:
    clock, times = events.clock, rows.frame["time"].to_numpy()
    if not len(times):
        blank = {"weight": pl.lit(1.0), "type": pl.lit(None, pl.String)}
        return replace(rows, frame=rows.frame.with_columns(**blank))
    if rows.clock.calendar != clock.calendar:
        raise RemtideError(
            "Of the fitted and the new events, one has dates and the other plain numbers. Read them alike."
        )
    if clock.timezone and not rows.clock.timezone:
        raise RemtideError(
            f"The fitted events are in {clock.timezone}. Read the new ones with timezone={clock.timezone!r} too."
        )
    times = clock.tick_start(times if clock.timezone else rows.clock.wall(times))
    rows = replace(rows, frame=rows.frame.with_columns(time=times).drop("rest", strict=False))
    observation = events.observation
    if times.max() >= observation.known_until:
        raise RemtideError(
            f"The listed intervals of observation end at {clock.show(observation.known_until)}, and the new events run "
            f"to {clock.show(times.max())}. List the later intervals with during=."
        )
    if observation:
        reason = "outside the chosen hours" if observation == Observation(observation.hours) else "not in observed time"
        rows = rows.keep(pl.lit(pl.Series(observation.includes(clock, times))), reason)
    return rows if events.self_loops or events.roster.two_mode else rows.without_self_loops()


def with_newcomers(events: Events, since: float, senders: pl.Series, receivers: pl.Series) -> Roster:
    """Those of the new events, and those whom the new rows of the actors table bring. Their exits are taken in too."""
    roster, two_mode, table = events.roster, events.roster.two_mode, events.actor_table
    names = [senders, receivers]
    if table is not None and not two_mode and not events.reading.options.get("top_actors"):
        names[0] = pl.concat([names[0], table["actor"]])
    names = names if two_mode else [pl.concat(names)]
    new = [
        own.filter(roster.codes(own, role) < 0).unique().sort()
        for own, role in zip(names, (SENDER, RECEIVER), strict=False)
    ]
    grown = roster.joined_by(Roster.of(*new), since)
    if table is None or not {"enter", "leave"} & set(table.columns):
        return grown
    listed = listed_roster(table, Roster.of(table["actor"].head(0)), False)
    at = listed.codes(grown.names, SENDER)
    enter = np.where(
        np.arange(len(grown)) >= len(roster), np.maximum(grown.enter, np.append(listed.enter, -np.inf)[at]), grown.enter
    )
    return replace(
        grown, enter=enter, leave=np.minimum(grown.leave, np.maximum(np.append(listed.leave, np.inf)[at], since))
    )
