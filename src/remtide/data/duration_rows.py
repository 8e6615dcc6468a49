"""Reading when events end, joining records into contacts, and refusing events that overlap."""

from dataclasses import replace

import numpy as np
import polars as pl

from remtide.data.clock import Clock
from remtide.data.durations import first_overlap
from remtide.data.events import Events
from remtide.data.options import ReadOptions
from remtide.data.rows import LENGTHENED, Rows, origin_in_words
from remtide.data.times import times_on
from remtide.io.numbers import is_missing, try_numbers
from remtide.io.table import Table
from remtide.io.times import elapsed_seconds, mostly_numbers
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, either, option, plural

_ROUNDING = 2e-15  # relative: a start plus a duration that is this near to another start means that very time


def _without_them() -> str:
    return either("duration=False", "--no-duration")


def with_ends(rows: Rows, table: Table, options: ReadOptions) -> Rows:
    """The rows of this table with the times at which they end, if it has a column that says so."""
    columns = rows.reading.columns
    times = rows.frame["time"].to_numpy()
    if "ends" in columns:
        ends = _ends_from_times(table, columns["ends"], rows.clock, times, options.time_format)
        return replace(rows, frame=rows.frame.with_columns(end=ends))
    column = columns.get("duration")
    if column is None and options.duration is None and options.participant is None:
        column = table.find(["duration"])
    is_asked = options.asks_for_durations
    if column is None and options.duration_unit is not None:
        raise RemtideError(f"{option('duration_unit')} needs a column of durations. Name it with {option('duration')}.")
    if column is None or (not is_asked and column in columns.values()):
        return rows
    found = (_ends_from_durations if is_asked else _unasked_ends)(table, column, rows.clock, times, options)
    if isinstance(found, str):
        return rows.noting(not_used(column, found))
    reading = replace(rows.reading, columns=columns | {"duration": column})
    return Rows(rows.frame.with_columns(end=found), rows.clock, reading)


def _ends_from_durations(table: Table, column: str, clock: Clock, times: Array, options: ReadOptions) -> Array:
    ways_out = (
        "Give it 0 if it held nobody up, let it run past the end of observation if it was still going on, "
        f"or read the events without durations, with {_without_them()}."
    )
    table.refuse(is_missing(_castable(table.frame[column])), column, f"the duration is missing. {ways_out}")
    durations = _durations(table, column, clock, options)
    table.refuse(
        durations.is_null(), column, "cannot read {cell} as a duration. Write a number, or a length such as 00:05:30."
    )
    table.refuse(durations < 0, column, f"the duration is {{cell}}, and cannot be negative. {ways_out}")
    return times + durations.to_numpy()


def _castable(column: pl.Series) -> pl.Series:
    """polars does not write a column of durations as text, which the tests for missing cells need."""
    return column.to_physical() if column.dtype == pl.Duration else column


def _durations(table: Table, column: str, clock: Clock, options: ReadOptions) -> pl.Series:
    """In the clock's unit, with null where a cell is no duration."""
    cells = table.frame[column]
    if cells.dtype != pl.Duration and cells.dtype != pl.Time and mostly_numbers(cells):
        if clock.calendar and options.duration_unit is None:
            raise RemtideError(
                f"The numbers in column {column!r} of {table.source} could count seconds, minutes or days. "
                f"Say which, as with {option('duration_unit', 's')}."
            )
        unit = 1.0 if options.duration_unit is None else _unit(clock, options)
        return try_numbers(table, column) * unit
    if not clock.calendar:
        raise RemtideError(
            f"Column {column!r} of {table.source} holds lengths of time, and the times are plain numbers. "
            f"Say what those count, as with {option('time_unit', 's')}."
        )
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if cells.dtype == pl.Time:
        return cells.to_physical() / 1e9
    # Spreadsheets put a day before a length of time.
    return elapsed_seconds(cells.cast(pl.String).str.strip_chars().str.replace(r"^1899-12-3[01][ T]", ""))


def _unit(clock: Clock, options: ReadOptions) -> float:
    unit = Clock(clock.calendar).length(options.duration_unit, "duration_unit")
    if unit.months:
        raise RemtideError(f"Months differ in length, so they cannot be the unit of durations. Use {option('ends')}.")
    return unit.size


def _ends_from_times(table: Table, column: str, clock: Clock, times: Array, time_format: str | None) -> Array:
    problem = (
        "the end is missing. Give it the time of its start if it held nobody up, "
        f"a time past the end of observation if it was still going on, or leave out {option('ends')}."
    )
    table.refuse(is_missing(table.frame[column]), column, problem)
    ends = times_on(clock, table, column, time_format, dated=True)
    problem = f"it ends at {{cell}}, before it starts. Correct it, or leave out {option('ends')}."
    table.refuse(pl.Series(ends < times), column, problem)
    return ends


def _unasked_ends(table: Table, column: str, clock: Clock, times: Array, options: ReadOptions) -> Array | str:
    """The ends that a column called duration gives, or else why it is not used."""
    try:
        ends = _ends_from_durations(table, column, clock, times, options)
    except RemtideError:
        if clock.calendar and options.duration_unit is None and mostly_numbers(_castable(table.frame[column])):
            return f"its unit is not certain. To use it, give {option('duration_unit')}"
        return f"not all of it is positive lengths of time. To see which row, give {option('duration', column)}"
    if (ends <= times).any():
        return f"some events last no time. To use it all the same, give {option('duration', column)}"
    return ends


def not_used(column: str, why: str) -> str:
    return f"Column {column!r} is not used as the events' durations, as {why}."


def with_ends_settled(rows: Rows, options: ReadOptions) -> Rows:
    """The rows, on their final clock, with records joined if that was asked for."""
    rows = with_ends_snapped(rows)
    if not options.join:
        return rows
    if not rows.has("end"):
        if not rows.clock.resolution:
            raise RemtideError(
                f"To be joined, records need a length. Give their durations, or the tick that each one stands for, "
                f"as with {option('resolution', '20s' if rows.clock.calendar else 20)}."
            )
        ends = rows.clock.next_tick(rows.frame["time"].to_numpy() + rows.clock.resolution.size / 2)
        rows = replace(rows, frame=rows.frame.with_columns(end=ends))
    contacts = _joined_records(rows.frame, options.is_directed)
    note = f"{plural(rows.frame.height, 'record')} that touch or overlap were joined into {contacts.height:,} events."
    return replace(rows, frame=contacts).noting(note)


def with_ends_snapped(rows: Rows) -> Rows:
    """In floating point 0.1 + 0.2 lies after 0.3, and would overlap an event that starts then."""
    if not rows.has("end") or rows.clock.resolution or rows.frame.is_empty():
        return rows
    starts = np.unique(rows.frame["time"].to_numpy())
    ends = rows.frame["end"].to_numpy()
    slack = _ROUNDING * np.abs(ends)
    nearest = starts[np.minimum(np.searchsorted(starts, ends - slack), len(starts) - 1)]
    return replace(rows, frame=rows.frame.with_columns(end=np.where(np.abs(nearest - ends) <= slack, nearest, ends)))


def _joined_records(frame: pl.DataFrame, directed: bool) -> pl.DataFrame:
    """Each run of one dyad's records of one type as its first, with the end of the run and its total weight."""
    pair = (pl.col("sender"), pl.col("receiver"))
    ends = pair if directed else (pl.min_horizontal(pair), pl.max_horizontal(pair))
    keyed = frame.with_columns(one=ends[0], other=ends[1])
    dyad = [name for name in ("one", "other", "type") if name in keyed.columns]
    keyed = keyed.sort(*dyad, "time", "end", *(["weight"] if "weight" in frame.columns else []))
    begins = (pl.col("time") > pl.col("end").cum_max().shift()).over(dyad).fill_null(True)
    totals = [pl.col("end").max(), *([pl.col("weight").sum()] if "weight" in frame.columns else [])]
    runs = keyed.with_columns(begins=begins).with_columns(each.over(pl.col("begins").cum_sum()) for each in totals)
    return runs.filter("begins").select(frame.columns)


def with_durations_checked(events: Events, rows: Rows | None, unasked: str | None) -> Events:
    """The events, unless some overlap. If their durations came `unasked` from that column, they then lose them."""
    if not events.lasting:
        return events
    if unasked and LENGTHENED in events.reading.notes:
        reading = replace(events.reading, notes=tuple(note for note in events.reading.notes if note != LENGTHENED))
        why = f"they are not whole ticks of the clock. To round them up, give {option('duration', unasked)}"
        return _without_durations(replace(events, reading=reading), unasked, why)
    overlap = first_overlap(events.records, events.one_at_a_time)
    if overlap is None:
        note = (
            f"Column {unasked!r} gives the events' durations, so a dyad is not at risk while its event lasts. "
            f"{_without_them()} turns that off."
        )
        return replace(events, reading=events.reading.noting([note] if unasked else []))
    if not unasked:
        lengthened = f" {LENGTHENED}" if LENGTHENED in events.reading.notes else ""
        raise RemtideError(_overlap_in_words(events, rows, overlap) + lengthened)
    why = f"some events of one dyad overlap. To see which, give {option('duration', unasked)}"
    return _without_durations(events, unasked, why)


def _without_durations(events: Events, column: str, why: str) -> Events:
    return replace(events, lasting=False, reading=events.reading.not_using("duration").noting([not_used(column, why)]))


def _overlap_in_words(events: Events, rows: Rows | None, overlap: Array) -> str:
    show = events.clock.show
    described = []
    taken: list[dict[str, object]] = []
    for record in overlap:
        names = [events.roster.names[int(record[side])] for side in ("sender", "receiver")]
        words = f"{names[0]!r} and {names[1]!r} from {show(record['time'])} to {show(record['end'])}"
        if rows is not None and rows.has("origin"):
            is_the_pair = (pl.col("sender") == names[0]) & (pl.col("receiver") == names[1])
            if not events.directed:
                is_the_pair |= (pl.col("sender") == names[1]) & (pl.col("receiver") == names[0])
            alike = rows.frame.filter(is_the_pair, time=record["time"], end=record["end"])["origin"]
            if origin := next((each for each in alike if each not in taken), None):
                taken.append(origin)
                words = f"{origin_in_words(origin)} ({words})"
        described.append(words)
    if overlap[["sender", "receiver"]][0] != overlap[["sender", "receiver"]][1]:
        return (
            f"An actor is in two events at once: {described[0]}, and {described[1]}. "
            f"Correct their times, or leave out {option('one_at_a_time', True)}."
        )
    joining = option("join", True)
    if overlap["type"][0] != overlap["type"][1]:
        joining += f" and without {option('type')}"
    return (
        f"A dyad has two events at once: {described[0]}, and {described[1]}. Correct their times, make them one with "
        f"{joining}, or read the events without durations, with {_without_them()}."
    )
