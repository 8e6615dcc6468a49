"""`read_events`: tables to a validated event history."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from remtide.data.clock import DAY, FIRST_MONDAY, TICK_SLACK, WEEK, Clock, Length
from remtide.data.duration_rows import not_used, with_durations_checked, with_ends, with_ends_settled
from remtide.data.events import EVENT, SORTED_BY, Events, Reading
from remtide.data.filling import filled
from remtide.data.message_rows import message_numbers, pairs_of_participants, with_messages_checked
from remtide.data.options import BY_FILE, ReadOptions, taking
from remtide.data.roster import RECEIVER, SENDER, Roster
from remtide.data.rows import Rows
from remtide.data.sequence_names import names_of_files, own_names, qualified
from remtide.data.side_tables import TABLE_KINDS, table_notes, with_attributes, with_listed_actors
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
    rows = read_rows(options).require_events()
    if options.participant is not None:
        rows = pairs_of_participants(rows)
    if not (options.self_loops or options.two_mode):
        rows = rows.without_self_loops()
    clock = settle_clock(rows.clock, rows.require_events().frame["time"].to_numpy(), options.resolution)
    rows = with_ends_settled(with_listed_messages(rows, clock, options).on(clock), options)
    events = with_rows(blank_events(rows, options), rows)
    return with_durations_checked(events, rows, unasked_durations(events, options))


def unasked_durations(events: Events, options: ReadOptions) -> str | None:
    """The column of durations, if nothing in the options asks for those."""
    return None if options.asks_for_durations else events.reading.columns.get("duration")


def with_listed_messages(rows: Rows, clock: Clock, options: ReadOptions) -> Rows:
    """A coarse clock cannot tell which events are one message, but a row that lists several receivers does."""
    if not rows.has("listed"):
        return rows
    if options.message is None and clock.resolution and options.is_directed and not options.join:
        # Rows are told apart by what they list, so that their order in the file does not matter.
        repeat = pl.int_range(pl.len()).over("time", "sender", "listed", "receiver")
        rows = replace(
            rows, frame=rows.frame.with_columns(message=pl.struct("listed", own="time", repeat=repeat).rank("dense"))
        )
    return replace(rows, frame=rows.frame.drop("listed"))


def read_rows(options: ReadOptions) -> Rows:
    """The events of all the source's tables, one under the other, before the clock has been settled."""
    parts = []
    unsettled = []
    tables: Iterable[Table] = read_tables(
        options.source, Request(options.sought, options.text, if_too_large=_IF_TOO_LARGE)
    )
    if options.sequence == BY_FILE:
        tables = _with_file_columns(list(tables))
    for table in tables:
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
    rows = Rows(stacked([part.frame for part in with_events]), clock, merged_reading([part.reading for part in parts]))
    if options.sequence is None and (note := _overlapping_clocks(with_events)):
        rows = rows.noting(note)
    if options.message is not None and rows.frame.height:
        rows = with_messages_checked(rows, options.participant is not None)
    return with_ends_throughout(rows)


def _with_file_columns(tables: list[Table]) -> list[Table]:
    """Each with its own name in a column called "file", unless they all have such a column already."""
    if all(table.find([BY_FILE]) for table in tables):
        return tables
    named = zip(tables, names_of_files(tables), strict=True)
    return [replace(table, frame=table.frame.with_columns(pl.lit(name).alias(BY_FILE))) for table, name in named]


def _overlapping_clocks(parts: list[Rows]) -> str:
    """Files that follow each other are parts of one history. Those that cover the same time may well not be."""
    if len(parts) < 2 or not parts[0].frame.height:
        return ""
    spans = sorted(
        (part.frame["time"].to_numpy().min(), part.frame["time"].to_numpy().max(), part.reading.sources[0])
        for part in parts
    )
    for (_, last, earlier), (first, _, later) in itertools.pairwise(spans):
        if first < last:
            return (
                f"The times of {earlier} and {later} overlap, and their events are taken as one history. "
                f"If they are of separate groups, give {option('sequence', BY_FILE)}."
            )
    return ""


def with_ends_throughout(rows: Rows) -> Rows:
    """Durations that were not asked for are used only if every file gives them."""
    if not rows.has("end") or not rows.frame["end"].null_count():
        return rows
    reading = rows.reading.not_using("duration")
    return Rows(rows.frame.drop("end"), rows.clock, reading).noting(not_used("duration", "not every file gives them"))


def merged_reading(readings: list[Reading]) -> Reading:
    """One for tables that were read together. Where their columns or options differ, the first one's hold."""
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
    """The events of one table, with a row for each receiver."""
    limits.require_memory(_BYTES_PER_ROW * table.frame.height, f"Coding the rows of {table.source}", _IF_TOO_LARGE)
    given = options.columns
    time_options = options.times
    found = {role: table.column(role, given.get(role), can_be_given=True) for role in (*options.needed_roles, *given)}
    # A duration can be a weight as well.
    parts = [column for role, column in found.items() if (role, column) != ("duration", found.get("weight"))]
    if len(set(parts)) < len(parts):
        raise RemtideError(f"One column cannot play two parts: {found}.")
    sender, receiver = (found.get(side) or found["participant"] for side in ("sender", "receiver"))
    table = table.labelled(*dict.fromkeys((sender, receiver)))
    for column in (sender, receiver):
        refuse_open_quotes(table, column)
    receivers = table.frame[receiver]
    several = options.split_receivers is not None or receivers.dtype == pl.List
    frame = pl.DataFrame({"receiver": as_lists(receivers, options.split_receivers) if several else as_names(receivers)})
    frame = frame.with_columns(sender=pl.col("receiver") if sender == receiver else as_names(table.frame[sender]))
    complete = frame["sender"].is_not_null() & frame["receiver"].is_not_null()
    reading = Reading((table.source,), found, notes=table.how_read).without(table.comments, "comments")
    reading = reading.without(
        int((~complete).sum()), "no participant" if sender == receiver else "no sender or receiver"
    )
    table = table.keep(complete)
    frame = frame.filter(complete)
    if not frame.height:
        nobody = pl.lit(None, pl.String)
        return Rows(frame.with_columns(time=pl.lit(0.0), sender=nobody, receiver=nobody), Clock(), reading)
    date = found.get("date") or date_beside(table, found["time"], time_options, "time" in given)
    times = read_dated_times(table, date, found["time"], time_options)
    clock, readings = clock_of(times, time_options)
    unused = table.find(["date"])
    if unused and unused not in (date, found["time"]) and (times.format == "number" or not clock.calendar):
        reading = reading.noting(
            [f"Column {unused!r} is not used. If the times are times of day, give {option('date', unused)}."]
        )
    settled = replace(options, time_format=times.format, date=given.get("date", date))
    kept = settled.kept | {"sequence_column": found.get("sequence")}
    reading = replace(reading, columns=found | ({"date": date} if date else {}), options=kept)
    frame = frame.with_columns(time=readings, **_marks(table, found))
    # The column of messages is also one by which errors can be clustered.
    if rest := [name for name in table.titled if name not in found.values() or name == found.get("message")]:
        frame = frame.with_columns(rest=table.frame[rest].to_struct())
    rows = with_ends(Rows(frame, clock, reading.noting(times.notes)), table, settled)
    frame = rows.frame
    if rows.has("end") or rows.has("message"):
        frame = frame.with_columns(origin=pl.struct(source=pl.lit(table.source, pl.Categorical), row=table.rows))
    if several and sender == receiver:
        frame = frame.explode("sender", "receiver")
    elif several:
        frame = frame.with_columns(listed=pl.col("receiver").list.sort().list.join("\n")).explode("receiver")
    if rows.has("sequence"):
        frame = frame.with_columns(
            qualified(pl.col("sequence"), pl.col(side)).alias(side) for side in ("sender", "receiver")
        )
    return replace(rows, frame=frame)


def _marks(table: Table, found: dict[str, str]) -> dict[str, pl.Series]:
    """The weight, type, message and sequence of each row, as far as there are columns of those."""
    marks = {}
    if "weight" in found:
        marks["weight"] = as_numbers(table, found["weight"])
        problem = (
            "the weight is {cell}, but weights count events and cannot be negative. "
            "Use its size as the weight and its sign as the type."
        )
        table.refuse(marks["weight"] < 0, found["weight"], problem)
    for role, read in (("type", as_categories), ("message", as_names), ("sequence", as_names)):
        if role in found:
            marks[role] = read(table.labelled(found[role]).frame[found[role]])
            table.refuse(marks[role].is_null(), found[role], f"the {role} is missing.")
    return marks


def settle_clock(clock: Clock, times: Array, resolution: Duration | None) -> Clock:
    """Decide whether a time stands for a whole tick."""
    wall = clock.wall(times)
    if resolution == "exact" or (resolution is None and not (clock.calendar and (wall % DAY == 0).all())):
        return clock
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
    return replace(clock, resolution=tick, origin=origin)


def blank_events(rows: Rows, options: ReadOptions) -> Events:
    """Everything about these events but the events themselves. The rows must hold the first, and every name."""
    senders = rows.frame["sender"].unique().sort()
    receivers = rows.frame["receiver"].unique().sort()
    active = pl.concat([senders, receivers]).unique().sort()
    check_count("The number of actors", len(active), 1, limits.ACTORS)
    if options.one_at_a_time and not rows.has("end"):
        raise RemtideError(
            f"{option('one_at_a_time', True)} is for events that last. Name their column with {option('duration')}."
        )
    events = Events(
        np.empty(0, EVENT),
        roster=Roster.of(senders, receivers) if options.two_mode else Roster.of(active),
        clock=rows.clock,
        directed=options.is_directed,
        self_loops=bool(options.self_loops),
        weighted=rows.has("weight"),
        types=tuple(rows.frame["type"].unique().sort()) if rows.has("type") else (),
        lasting=rows.has("end"),
        one_at_a_time=bool(options.one_at_a_time),
        messages="meetings" if options.participant is not None else "numbered" if rows.has("message") else "by time",
        has_sequences=rows.has("sequence"),
        table_sets_roster=options.roster == "table",
        means={} if options.missing == "fill" else None,
        reading=rows.reading,
    )
    sources = {kind: getattr(options, kind) for kind in TABLE_KINDS}
    events = with_listed_actors(with_attributes(events, sources), options.two_mode)
    names = own_names(events.roster.names).unique() if events.has_sequences else events.roster.names
    notes = [*doubts_about(names), *table_notes(events, active)]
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
    if blank.lasting:
        codes = codes.with_columns(end=frame["end"])
    if blank.messages != "by time":
        codes = codes.with_columns(message=message_numbers(frame, blank.messages == "meetings"))
    if not blank.directed:
        pair = ("sender", "receiver")
        codes = codes.with_columns(sender=pl.min_horizontal(pair), receiver=pl.max_horizontal(pair))
    order = codes.select(pl.arg_sort_by(name for name in SORTED_BY if name in codes.columns)).to_series()
    records = np.zeros(frame.height, EVENT)
    for name in codes.columns:
        records[name] = codes[name].gather(order).to_numpy()
    extras = frame["rest"].gather(order).struct.unnest() if "rest" in frame.columns else None
    return replace(blank, records=records, extras=extras)
