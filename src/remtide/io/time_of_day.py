"""A date in one column with its time of day in another."""

import re
from dataclasses import replace

import polars as pl

from remtide.io.numbers import as_numbers, try_numbers
from remtide.io.table import Table
from remtide.io.times import DAY, TimeOptions, Times, elapsed_seconds, mostly_numbers, read_times, whole_seconds
from remtide.support.errors import RemtideError, option

# The day that spreadsheets, pandas, Stata and R put before a time of day that has none.
_PLACEHOLDER_DAY = r"^(?:1899-12-3[01]|(?:12.3[01]|3[01].12).1899|(?:190[04]|19[67]0|2000)-01-01|0?1.0?1.190[04])[ T]"
_CLOCK_READING = r"(?i)^(?:\d+ days?,? )?\d{1,2}(?:[:h]\d\d|\.\d\d\.\d\d$|(?:\.\d\d)? ?[ap]\.?m)"
_DIGITS_ONLY = r"^([01]?\d|2[0-3])[.,]?([0-5]\d)([0-5]\d)?$"


def date_beside(table: Table, time: str, options: TimeOptions, time_was_named: bool = False) -> str | None:
    """The column "date", if the column of times holds only the time of day."""
    date = table.find(["date"])
    if date is None or date == time or table.frame.is_empty() or options.format == "number" or options.origin:
        return None
    column = table.frame[time]
    if column.dtype == pl.Duration:
        seconds = column.dt.total_seconds()
        return date if (seconds <= DAY).all() or _starts_anew(table.frame[date], seconds) else None
    if not mostly_numbers(column):
        return date if 2 * _clock_text(column).str.contains(_CLOCK_READING).sum() > len(column) else None
    numbers = try_numbers(table, time)
    daily = _starts_anew(table.frame[date], numbers)
    if _are_fractions(numbers) and (daily or not time_was_named or whole_seconds(numbers.to_numpy())):
        return date
    if options.unit and (daily or (numbers * options.unit <= DAY).all()):
        return date
    if not time_was_named and (daily or _clock_text(column).str.contains(_DIGITS_ONLY).all()):
        problem = (
            f"{{cell}} in column {time!r} may be the time of day for column {date!r}. If it is, "
            f"give {option('date', date)}, "
            f"with {option('time_unit')} if it counts from midnight. "
            f"If it is the time by itself, name it with {option('time')}."
        )
        table.refuse(numbers.is_not_null(), time, problem)
    return None


def read_dated_times(table: Table, date: str | None, time: str, options: TimeOptions) -> Times:
    """The times, on their dates if there is a column of those."""
    if date is None:
        return read_times(table, time, options)
    column = table.frame[time]
    table.refuse(column.is_null(), time, "the time of day is missing. Fill it in or remove the row.")
    pattern = options.format or ""
    has_hours = re.search("%[HIRTX]", pattern)
    of_day_only = has_hours and not re.search("%[YyFDx]", pattern)
    if has_hours and not of_day_only:
        day = table.frame[date].cast(pl.String).str.replace(r" 00:00:00(\.0+)?$", "")
        return read_times(_holding(table, time, day + " " + _clock_text(column)), time, options)
    dates = read_times(table, date, TimeOptions(None if of_day_only else options.format))
    if dates.values.dtype != pl.Datetime:
        raise RemtideError(f"Column {date!r} of {table.source} holds plain numbers, not dates.")
    zone = getattr(dates.values.dtype, "time_zone", None)
    wall = dates.values.dt.replace_time_zone(None).dt.cast_time_unit("us")
    days = wall.dt.truncate("1d")
    seconds = None if of_day_only else _since_midnight(table, time, options)
    form = f"%Y-%m-%d {pattern}" if of_day_only else None
    if of_day_only:
        stamps = days.dt.strftime("%Y-%m-%d ") + _clock_text(column)
    elif seconds is None:
        text = _clock_text(column).str.replace(r"^(\d)$", "00$1").str.replace(r"^(\d\d)$", "0$1")
        text = text.str.replace(r"^(\d\d?)[.,]?(\d\d)(\d\d)$", "$1:$2:$3")
        stamps = days.dt.strftime("%Y-%m-%d ") + text.str.replace(r"^(\d\d?)[.,]?(\d\d)$", "$1:$2")
    else:
        stamps = days + (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
    times = read_times(_holding(table, time, stamps), time, TimeOptions(form, options.timezone or zone))
    disagree = (wall != days) & (wall.dt.truncate("1m") != times.values.dt.replace_time_zone(None).dt.truncate("1m"))
    table.refuse(
        disagree, date, f"{{cell}} has another time of day than column {time!r}. Name it with {option('time', date)}."
    )
    return Times(times.values, pattern if of_day_only else dates.format, dates.notes + times.notes)


def _since_midnight(table: Table, time: str, options: TimeOptions) -> pl.Series | None:
    """In seconds, unless the times are readings of a clock that may have AM, PM or a zone."""
    column = table.frame[time]
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if not mostly_numbers(column):
        seconds = elapsed_seconds(_clock_text(column))
        return None if seconds.null_count() else seconds
    numbers = as_numbers(table, time)
    if options.unit:
        return numbers * options.unit
    if _are_fractions(numbers):
        return (numbers * DAY).round()  # fractions are saved to a few decimals, and spreadsheets show whole seconds
    problem = (
        f"cannot read {{cell}} as a time of day. Write it as 09:30, "
        f"or give {option('time_unit')} if it counts from midnight."
    )
    table.refuse(~_clock_text(column).str.zfill(3).str.contains(_DIGITS_ONLY), time, problem)
    return None


def _clock_text(column: pl.Series) -> pl.Series:
    text = column.dt.strftime("%H:%M:%S%.f") if column.dtype == pl.Time else column.cast(pl.String)
    timeless = text.str.strip_chars().str.replace(_PLACEHOLDER_DAY, "")
    return timeless if text.str.contains(_PLACEHOLDER_DAY).all() else text.str.strip_chars()


def _are_fractions(numbers: pl.Series) -> bool:
    return numbers.is_between(0, 1).all() and (numbers % 1 != 0).any()


def _starts_anew(dates: pl.Series, numbers: pl.Series) -> bool:
    """Whether the numbers of different dates overlap, as those of a clock that runs on could not."""
    number = pl.col("number")
    spans = pl.DataFrame({"date": dates, "number": numbers}).group_by("date").agg(low=number.min(), high=number.max())
    return spans.sort("low").select((pl.col("low") < pl.col("high").shift()).any()).item()


def _holding(table: Table, name: str, values: pl.Series) -> Table:
    return replace(table, frame=table.frame.with_columns(values.alias(name)))
