"""Adding later events, and later attributes, to a history."""

from dataclasses import replace

import numpy as np
import polars as pl

from remtide.data.duration_rows import with_durations_checked, with_ends_settled
from remtide.data.events import Events, in_order, joined
from remtide.data.filling import filled
from remtide.data.message_rows import pairs_of_participants
from remtide.data.observation import Observation, read_intervals
from remtide.data.options import ReadOptions
from remtide.data.period import Period
from remtide.data.reading import merged_reading, read_rows, with_listed_messages, with_rows
from remtide.data.roster import RECEIVER, SENDER, Roster
from remtide.data.rows import Rows
from remtide.data.side_tables import SideTables, unknown_in_dyads, with_attributes
from remtide.data.times import moment
from remtide.io.names import respelled, spelled_as
from remtide.support.aliases import Intervals, Moment, TableSource
from remtide.support.errors import RemtideError, option
from remtide.support.progress import notice


def with_intervals(events: Events, since: float, during: Intervals | None) -> Events:
    """The events with more intervals of observation, from `since` on."""
    if during is None:
        return events
    intervals = read_intervals(during, events.clock, events.reading.options)
    return replace(events, observation=events.observation.continued(intervals, since))


def append_events(
    events: Events, period: Period, more: Events | TableSource, end: Moment | None, sources: SideTables
) -> tuple[Events, Period, float]:
    """The longer history, its period, and the time from which newcomers are at risk."""
    clock = events.clock
    if events.has_sequences:
        raise RemtideError("Sequences have no one present at which to go on. Read all their events, and fit again.")
    if period.strays[1]:
        # They lie beyond the new events, and would take the period with them.
        reading = events.reading.without(period.strays[1], "stray rows, far after the rest")
        events = replace(events, records=events.records[: -period.strays[1]], reading=reading)
    if isinstance(more, Events) and more.observation.intervals:
        events = replace(events, observation=events.observation.continued(more.observation.intervals, period.end))
    rows = _rows_of(events, more) if isinstance(more, Events) else _read_like(events, more)
    stated = more.end if isinstance(more, Events) else None
    if end is not None:
        stated = moment(clock, end, "end")
    times = rows.frame["time"].to_numpy()
    earliest = events.time_range()[1] if period.open_ended else period.end
    if (old := times < earliest).any():
        raise RemtideError(
            f"{old.sum():,} of the new events, the first at {clock.show(times.min())}, are older than what the fit has "
            f"seen, which runs to {clock.show(earliest)}. Give only later events, or fit everything again."
        )
    begins = more.start if isinstance(more, Events) else None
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
    grown = with_later_tables(events, sources, since, rows.frame, more if isinstance(more, Events) else None)
    new_types = rows.frame["type"].unique().sort() if events.types else ()
    grown = replace(grown, types=tuple(dict.fromkeys([*events.types, *new_types])))
    # The last time point may have gained events, so it is put in order again.
    kept = events.before(since)
    added = with_rows(grown, rows).records
    if events.messages != "by time":
        added["message"] += (added["time"] == since) * (1 + events.records["message"][kept:].max(initial=-1))
    tail = in_order(joined([events.records[kept:], added]))
    grown = replace(
        grown,
        records=joined([events.records[:kept], tail]),
        end=stated,
        extras=None,
        reading=merged_reading([grown.reading, rows.reading]),
    )
    grown = with_durations_checked(grown, rows, None)
    open_ended = stated is None and (period.open_ended or reached > period.end)
    # New rows that all come after a long pause are what the user means to add. A few among others are strays.
    strays = grown.strays[1] if stated is None and len(times) > 1 else 0
    if 0 < strays < len(times):
        reached = clock.just_after(float(grown.records["time"][-strays - 1]))
        open_ended = False
    else:
        strays = 0
    if stated is not None:
        reached = float(clock.next_tick(stated))
    return grown, replace(period, end=reached, open_ended=open_ended, strays=(period.strays[0], strays)), since


def _rows_of(events: Events, more: Events) -> Rows:
    traits = {
        "direction": lambda e: e.directed,
        "weights": lambda e: e.weighted,
        "types": lambda e: bool(e.types),
        "modes": lambda e: e.roster.two_mode,
        "durations": lambda e: e.lasting,
        "messages": lambda e: e.messages,
        "sequences": lambda e: e.has_sequences,
    }
    if differing := [name for name, trait in traits.items() if trait(events) != trait(more)]:
        raise RemtideError(
            f"The new events differ from the fitted ones in their {differing[0]}. Read them with the same options."
        )
    frame = more.table().with_columns(time=more.records["time"].copy())
    if more.lasting:
        frame = frame.with_columns(end=more.records["end"].copy())
    return _on_clock(events, _spelled_like(events, Rows(frame, more.clock, more.reading)))


def _read_like(events: Events, source: TableSource) -> Rows:
    """Read a file or frame with the options, and the filters, that the fitted events had."""
    reading = events.reading
    options = ReadOptions.from_kept(source, reading.options)
    options = replace(
        options,
        weight=reading.columns.get("weight", "weight")
        if events.weighted and options.weight is None
        else options.weight,
        type=reading.columns.get("type", "type") if events.types and options.type is None else options.type,
        timezone=options.timezone or events.clock.timezone,
        directed=events.directed,
    )
    if options.duration is None and options.ends is None:
        has_durations = events.lasting and ("duration" in reading.columns or not options.join)
        options = replace(options, duration=reading.columns.get("duration", "duration") if has_durations else False)
    rows = read_rows(options)
    if options.participant is not None and rows.frame.height:
        rows = pairs_of_participants(rows)
    rows = _spelled_like(events, with_listed_messages(rows, events.clock, options))
    if chosen := reading.options.get("top_actors"):
        rows = rows.keep(
            pl.col("sender").is_in(chosen) & pl.col("receiver").is_in(chosen), f"not among the top {len(chosen)} actors"
        )
    rows = _on_clock(events, rows)
    if events.messages != "by time" and not rows.has("message"):
        rows = replace(rows, frame=rows.frame.with_columns(message=pl.int_range(pl.len())))
    return with_ends_settled(rows, options) if rows.frame.height else rows


def _spelled_like(events: Events, rows: Rows) -> Rows:
    known = {"sender": events.roster.names, "receiver": events.roster.names, "type": pl.Series(events.types)}
    columns = [spelled_as(rows.frame[role], names) for role, names in known.items() if role in rows.frame.columns]
    frame = rows.frame.with_columns(columns)
    # A spreadsheet drops the leading zeros of every id, so if any are left, 7 is not 007.
    arrived = pl.concat([frame["sender"], frame["receiver"]]).unique()
    if not arrived.str.contains(r"^0\d").any():
        names = events.roster.names
        padded = respelled(arrived, names.filter(names.str.contains(r"^0\d+$") | names.is_in(arrived.implode())))
        frame = frame.with_columns(pl.col("sender", "receiver").replace(arrived, padded))
    return replace(rows, frame=frame)


def _on_clock(events: Events, rows: Rows) -> Rows:
    clock = events.clock
    times = rows.frame["time"].to_numpy()
    if not len(times):
        blank = {"weight": pl.lit(1.0), "type": pl.lit(None, pl.String), "end": pl.lit(0.0)}
        return replace(rows, frame=rows.frame.with_columns(**blank))
    if rows.clock.calendar != clock.calendar:
        raise RemtideError(
            "Of the fitted and the new events, one has dates and the other plain numbers. Read them alike."
        )
    if clock.timezone and not rows.clock.timezone:
        raise RemtideError(
            f"The fitted events are in {clock.timezone}. "
            f"Read the new ones with {option('timezone', clock.timezone)} too."
        )
    rows = replace(rows, frame=rows.frame.drop("rest", strict=False)).on(clock)
    times = rows.frame["time"].to_numpy()
    observation = events.observation
    if times.max() >= observation.known_until:
        raise RemtideError(
            f"The listed intervals of observation end at {clock.show(observation.known_until)}, and the new events run "
            f"to {clock.show(times.max())}. List the later intervals with {option('during')}."
        )
    if observation:
        reason = "outside the chosen hours" if observation == Observation(observation.hours) else "not in observed time"
        rows = rows.keep(pl.lit(pl.Series(observation.includes(clock, times))), reason)
    return rows.without_self_loops() if events.bars_self_loops else rows


def with_later_tables(
    events: Events, sources: SideTables, since: float, rows: pl.DataFrame | None = None, ready: Events | None = None
) -> Events:
    """With more rows in the attribute tables, and from `since` on the actors whom those and the new `rows` bring."""
    if events.part_of:
        if any(source is not None for source in sources.values()):
            raise RemtideError("Future attributes of one sequence go in the tables that its events are read with.")
        return events
    grown = with_attributes(events, sources, ready)
    roster = grown.roster
    table = grown.actor_table
    names = [roster.names.head(0) if rows is None else rows[side] for side in ("sender", "receiver")]
    if (
        table is not None
        and grown.table_sets_roster
        and not (roster.two_mode or grown.reading.options.get("top_actors"))
    ):
        names[SENDER] = pl.concat([names[SENDER], table["actor"]])
    new = [
        own.filter(roster.codes(own, role) < 0).unique().sort()
        for own, role in zip(names if roster.two_mode else [pl.concat(names)], (SENDER, RECEIVER), strict=False)
    ]
    roster = roster.joined_by(Roster.of(*new), since)
    grown = replace(grown, roster=roster if table is None else roster.present_as_in(table, since))
    if sources.get("dyads") is not None:
        for note in unknown_in_dyads(grown):
            notice(note)
    return filled(grown, since)
