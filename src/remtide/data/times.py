"""Times that were read, as numbers on the events' clock."""

import datetime as dt
from dataclasses import replace

import numpy as np
import polars as pl

from remtide.data.clock import Clock, seconds
from remtide.io.dates import ORDERS
from remtide.io.numbers import as_numbers
from remtide.io.table import Table
from remtide.io.time_of_day import date_beside, read_dated_times
from remtide.io.times import SPREADSHEET_RANGE, TimeOptions, Times, mostly_numbers
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError

# A start and an end, where None leaves that side open.
Bounds = tuple[float | None, float | None]


def clock_of(times: Times, options: TimeOptions) -> tuple[Clock, Array]:
    """The clock that these times are on, and their readings."""
    if not isinstance(times.values.dtype, pl.Datetime):
        return Clock(), times.values.to_numpy()
    clock = Clock(True, times.values.dtype.time_zone)
    if times.format == "number":
        clock = replace(clock, counted_in=options.unit, counted_from=options.origin)
    return clock, seconds(times.values)


def times_on(clock: Clock, table: Table, name: str, form: str | None = None, dated: bool = False) -> Array:
    """A column of times, on a clock that is already settled. If `dated`, a column of dates may belong to it."""
    column = table.frame[name]
    if not clock.calendar and column.dtype != pl.Duration and mostly_numbers(column):
        return as_numbers(table, name).to_numpy()
    options = TimeOptions(None, clock.timezone, clock.counted_in, clock.counted_from)
    date = date_beside(table, name, options) if dated and clock.calendar else None
    # The events' format is only a hint here. An order or a pattern is tried first, and a kind of number last.
    hint_first = form is not None and ("%" in form or form in ORDERS)
    try:
        times = read_dated_times(table, date, name, replace(options, format=form if hint_first else None))
    except RemtideError:
        if not form or "%" not in form:
            raise
        times = read_dated_times(table, date, name, options)
    if clock.calendar and times.values.dtype.is_float():
        kind = (
            "excel"
            if times.values.is_between(*SPREADSHEET_RANGE).all() and not (form or "").startswith("unix")
            else form
        )
        times = read_dated_times(
            table, None, name, replace(options, format=kind if not hint_first or kind == "excel" else None)
        )
    own, values = clock_of(times, options)
    if own.calendar != clock.calendar:
        kind = 'dates. Write one such as "2024-01-31"' if clock.calendar else "plain numbers"
        raise RemtideError(f"{table.source} gives {column[0]!r} in column {name!r}, but the events' times are {kind}.")
    return values if clock.timezone else own.wall(values)


def moment(clock: Clock, value: object, name: str) -> float:
    """One time that the user gave as an argument."""
    if isinstance(value, np.datetime64):
        value = str(value)
    if isinstance(value, bool) or not isinstance(value, str | dt.date | int | float | np.number):
        raise RemtideError(f"{name} must be a time, not {value!r}.")
    cell = value.isoformat() if isinstance(value, dt.date) else value
    try:
        return float(times_on(clock, Table.of(pl.DataFrame({name: [cell]}), name), name)[0])
    except RemtideError as error:
        wanted = 'a date such as "2024-01-31" or "2024-01-31 09:30"' if clock.calendar else "a number, as the times are"
        raise RemtideError(f"{name} must be {wanted}, not {value!r}.") from error


def read_bounds(clock: Clock, start: object, end: object) -> Bounds:
    """The arguments `start` and `end`, either of which may be None."""
    low = None if start is None else moment(clock, start, "start")
    high = None if end is None else moment(clock, end, "end")
    return low, high


def narrowest(*periods: Bounds) -> Bounds:
    """The latest of their starts, and the earliest of their ends."""
    low = max((start for start, _ in periods if start is not None), default=None)
    high = min((end for _, end in periods if end is not None), default=None)
    return low, high
