"""`read_events`: tables to a validated event history."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from remtide.data.clock import DAY, FIRST_MONDAY, TICK_SLACK, WEEK, Clock, Length
from remtide.data.events import EVENT, Events, Reading
from remtide.data.filling import filled
from remtide.data.options import NEEDED_ROLES, ReadOptions, taking
from remtide.data.roster import RECEIVER, SENDER, Roster
from remtide.data.side_tables import table_notes, with_attributes, with_listed_actors
from remtide.data.times import clock_of
from remtide.io.dates import AmbiguousDates
from remtide.io.names import as_categories, as_lists, as_names, doubts_about, refuse_open_quotes
from remtide.io.numbers import as_numbers
from remtide.io.sources import Request, read_tables
from remtide.io.table import Table, stacked
from remtide.io.time_of_day import date_beside, read_dated_times
from remtide.support import limits
from remtide.support.aliases import Duration
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_count, option

_BYTES_PER_ROW = 300
_IF_TOO_LARGE = "As CSV or Parquet in time order, it can be fitted a batch at a time with scan_events (--stream)."


@taking(ReadOptions)
def read_events(options: ReadOptions) -> Events:
    """Read an event history.

    Returns:
        The events, which print as a summary of what was read and what was left out.

    Example:
        >>> rt.read_events({"time": [1, 2, 4], "from": ["Ann", "Bo", "Ann"], "to": ["Bo", "Ann", "Cy"]}).actors
        ['Ann', 'Bo', 'Cy']
    """
    rows = read_rows(options)
    if not (options.self_loops or options.two_mode):
        rows = rows.without_self_loops()
    clock, times = settle_clock(rows.clock, rows.require_events().frame["time"].to_numpy(), options.resolution)
    rows = replace(rows, frame=rows.frame.with_columns(time=times), clock=clock)
    return with_rows(blank_events(rows, options), rows)


@dataclass(frozen=True)
class Rows:
    """Events with their actors still by name."""

    frame: pl.DataFrame  # time, sender, receiver, optional weight and type, and a struct of the rest
    clock: Clock
    reading: Reading

    def keep(self, condition: pl.Expr, reason: str) -> "Rows":
        kept = self.frame.filter(condition)
        return Rows(kept, self.clock, self.reading.without(self.frame.height - kept.height, reason))

    def without_self_loops(self) -> "Rows":
        return self.keep(pl.col("sender") != pl.col("receiver"), "self-loops")

    def require_events(self) -> "Rows":
        if not self.frame.height:
            raise RemtideError(
                f"There are no events in {', '.join(self.reading.sources)}. {self.reading.left_out_in_words()}"
            )
        return self


def read_rows(options: ReadOptions) -> Rows:
    parts = []
    unsettled = []
    for table in read_tables(options.source, Request(options.sought, options.text, if_too_large=_IF_TOO_LARGE)):
        try:
            parts.append(table_rows(table, options))
        except AmbiguousDates:
            unsettled.append(table)
    # Files read together are like one file: any of them may settle whether the day comes first.
    orders = {part.reading.options.get("time_format") for part in parts} & {"dmy", "mdy"}
    if len(orders) > 1:
        raise RemtideError("Some of the files put the day first and others the month. Save their dates alike.")
    options = replace(options, time_format=orders.pop()) if orders else options
    parts += [table_rows(table, options) for table in unsettled]
    with_events = [part for part in parts if part.frame.height] or parts
    clock = with_events[0].clock
    for part in with_events:
        if (part.clock.calendar, part.clock.timezone is None) != (clock.calendar, clock.timezone is None):
            names = f"{with_events[0].reading.sources[0]} and {part.reading.sources[0]}"
            raise RemtideError(
                f"{names} keep time differently. Give {option('time_format')} or {option('timezone')} for both."
            )
    frame = stacked([part.frame for part in with_events])
    return Rows(frame, clock, merged_reading([part.reading for part in parts]))


def merged_reading(readings: list[Reading]) -> Reading:
    merged = Reading(
        tuple(dict.fromkeys(source for each in readings for source in each.sources)),
        readings[0].columns,
        {name: value for each in readings[::-1] for name, value in each.options.items() if value is not None},
        notes=tuple(dict.fromkeys(note for each in readings for note in each.notes)),
    )
    for each in readings:
        for reason, count in each.left_out.items():
            merged = merged.without(count, reason)
    return merged


def table_rows(table: Table, options: ReadOptions) -> Rows:
    limits.require_memory(_BYTES_PER_ROW * table.frame.height, f"Coding the rows of {table.source}", _IF_TOO_LARGE)
    given = options.columns
    time_options = options.times
    found = {role: table.column(role, given.get(role), can_be_given=True) for role in (*NEEDED_ROLES, *given)}
    if len(set(found.values())) < len(found):
        raise RemtideError(f"One column cannot play two parts: {found}.")
    table = table.labelled(found["sender"], found["receiver"])
    for side in ("sender", "receiver"):
        refuse_open_quotes(table, found[side])
    receivers = table.frame[found["receiver"]]
    several = options.split_receivers is not None or receivers.dtype == pl.List
    frame = pl.DataFrame({"sender": as_names(table.frame[found["sender"]])})
    frame = frame.with_columns(
        receiver=as_lists(receivers, options.split_receivers) if several else as_names(receivers)
    )
    complete = frame["sender"].is_not_null() & frame["receiver"].is_not_null()
    reading = Reading((table.source,), found, notes=table.how_read)
    reading = reading.without(table.comments, "comments").without(int((~complete).sum()), "no sender or receiver")
    table = table.keep(complete)
    frame = frame.filter(complete)
    if not frame.height:
        return Rows(frame.with_columns(time=pl.lit(0.0), receiver=pl.col("sender")), Clock(), reading)
    date = found.get("date") or date_beside(table, found["time"], time_options, "time" in given)
    times = read_dated_times(table, date, found["time"], time_options)
    clock, readings = clock_of(times, time_options)
    frame = frame.with_columns(time=readings)
    unused = table.find(["date"])
    if unused and unused not in (date, found["time"]) and (times.format == "number" or not clock.calendar):
        reading = reading.noting(
            [f"Column {unused!r} is not used. If the times are times of day, give {option('date', unused)}."]
        )
    if "weight" in found:
        frame = frame.with_columns(weight=as_numbers(table, found["weight"]))
        problem = (
            "the weight is {cell}, but weights count events and cannot be negative. "
            "Use its size as the weight and its sign as the type."
        )
        table.refuse(frame["weight"] < 0, found["weight"], problem)
    if "type" in found:
        frame = frame.with_columns(type=as_categories(table.labelled(found["type"]).frame[found["type"]]))
        table.refuse(frame["type"].is_null(), found["type"], "the type is missing.")
    if rest := [name for name in table.titled if name not in found.values()]:
        frame = frame.with_columns(rest=table.frame[rest].to_struct())
    settled = replace(options, time_format=times.format, date=given.get("date", date)).kept
    reading = replace(reading, columns=found | ({"date": date} if date else {}), options=settled)
    return Rows(frame.explode("receiver") if several else frame, clock, reading.noting(times.notes))


def settle_clock(clock: Clock, times: Array, resolution: Duration | None) -> tuple[Clock, Array]:
    """Decide whether a time stands for a whole tick, and move each time to its tick's start."""
    wall = clock.wall(times)
    if resolution == "exact" or (resolution is None and not (clock.calendar and (wall % DAY == 0).all())):
        return clock, times
    tick = Length(DAY) if resolution is None else clock.length(resolution, "resolution")
    if clock.calendar and tick.size >= DAY:
        # A date is its day, however many hours daylight saving gave it.
        clock = replace(clock, timezone=None)
        times = wall
    first = times.min()
    steps = (times - first) / tick.size
    if np.abs(steps - np.rint(steps)).max() < TICK_SLACK:
        origin = float(first % tick.size)
    else:
        origin = (
            FIRST_MONDAY
            if clock.calendar and tick.size % WEEK == 0
            else float(np.round(times[0] - wall[0]) % tick.size)
        )
    clock = replace(clock, resolution=tick, origin=origin)
    return clock, clock.tick_start(times)


def blank_events(rows: Rows, options: ReadOptions) -> Events:
    """Everything about these events but the events themselves. The rows must hold the first, and every name."""
    senders = rows.frame["sender"].unique().sort()
    receivers = rows.frame["receiver"].unique().sort()
    active = pl.concat([senders, receivers]).unique().sort()
    check_count("The number of actors", len(active), 1, limits.ACTORS)
    events = Events(
        np.empty(0, EVENT),
        roster=Roster.of(senders, receivers) if options.two_mode else Roster.of(active),
        clock=rows.clock,
        directed=bool(options.directed),
        self_loops=bool(options.self_loops),
        weighted="weight" in rows.frame.columns,
        types=tuple(rows.frame["type"].unique().sort()) if "type" in rows.frame.columns else (),
        table_sets_roster=options.roster == "table",
        means={} if options.missing == "fill" else None,
        reading=rows.reading,
    )
    sources = {"actors": options.actors, "dyads": options.dyads, "context": options.context}
    events = with_listed_actors(with_attributes(events, sources), options.two_mode)
    notes = [*doubts_about(events.roster.names), *table_notes(events, active)]
    return filled(replace(events, reading=events.reading.noting(notes)), rows.frame["time"].to_numpy().min())


def with_rows(blank: Events, rows: Rows) -> Events:
    """Code the rows by the roster, and put them in an order that the file's own does not affect."""
    check_count("The number of events", rows.frame.height, 0, limits.EVENTS)
    frame = rows.frame
    codes = pl.DataFrame(
        {
            "time": frame["time"],
            "sender": blank.roster.codes(frame["sender"], SENDER),
            "receiver": blank.roster.codes(frame["receiver"], RECEIVER),
        }
    ).with_columns(
        weight=frame["weight"] if blank.weighted else 1.0,
        type=frame["type"].cast(pl.String).cast(pl.Enum(blank.types)).to_physical() if blank.types else 0,
    )
    if not blank.directed:
        pair = ("sender", "receiver")
        codes = codes.with_columns(sender=pl.min_horizontal(pair), receiver=pl.max_horizontal(pair))
    order = codes.select(pl.arg_sort_by(codes.columns)).to_series()
    records = np.zeros(frame.height, EVENT)
    for name in codes.columns:
        records[name] = codes[name].gather(order).to_numpy()
    extras = frame["rest"].gather(order).struct.unnest() if "rest" in frame.columns else None
    return replace(blank, records=records, extras=extras)
