"""A column of times of any kind, as plain numbers or as stamps on a calendar."""

import zoneinfo
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from remtide.io.dates import ORDERS, require_read, with_pattern, without_pattern
from remtide.io.numbers import as_numbers
from remtide.io.table import Table
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_choice, option

DAY = 86400.0
_UNIX_UNITS = {"unix": 1.0, "unix_ms": 1e3, "unix_us": 1e6, "unix_ns": 1e9}
_UNIX_RANGE = (3e8, 4.2e9)  # 1980 to 2100
SPREADSHEET_RANGE = (20_000, 60_000)  # 1954 to 2064
_SPREADSHEET_EPOCH = 25569  # 1970-01-01
_SPREADSHEET_1998 = 36_000  # a day in that year, as spreadsheets count them
_FARTHEST = 6e10  # seconds from 1970


@dataclass(frozen=True)
class TimeOptions:
    format: str | None = None
    timezone: str | None = None
    unit: float | None = None  # the seconds that a number counts
    origin: str | None = None  # the moment from which it counts them

    def __post_init__(self) -> None:
        if self.format is not None and "%" not in str(self.format):
            check_choice("time_format", self.format, [*ORDERS, *_UNIX_UNITS, "excel", "number"])
        if self.timezone is not None:
            try:
                zoneinfo.ZoneInfo(self.timezone)
            except (zoneinfo.ZoneInfoNotFoundError, ValueError, TypeError, OSError):
                raise RemtideError(f'Unknown time zone {self.timezone!r}. Use a name like "Europe/Paris".') from None

    @property
    def order(self) -> str | None:
        """Of day, month and year, if that is what the format says."""
        return self.format if self.format in ORDERS else None


@dataclass(frozen=True)
class Times:
    values: pl.Series  # floats, or date-times
    format: str | None = None  # what the column turned out to be, for reading more of its kind
    notes: tuple[str, ...] = ()


def read_times(table: Table, name: str, options: TimeOptions) -> Times:
    column = table.frame[name]
    form = options.format
    table.refuse(column.is_null(), name, "the time is missing. Fill it in or remove the row.")
    if column.dtype == pl.Duration:
        return _counted(table, name, column.dt.total_microseconds().to_numpy() / 1e6, options, 1.0)
    if column.dtype in (pl.Date, pl.Datetime):
        return _in_zone(table, name, column.cast(pl.Datetime) if column.dtype == pl.Date else column, options)
    if column.dtype.is_nested() or column.dtype in (pl.Boolean, pl.Object, pl.Binary):
        raise RemtideError(f"Column {name!r} of {table.source} holds {column.dtype} values, not times.")
    if form and "%s" in form:
        if form not in ("%s", "%s.%f", "%s%.f"):
            raise RemtideError(f'time_format={form!r} mixes Unix seconds with more. For Unix times give "unix".')
        return _from_numbers(table, name, replace(options, format="unix"))
    if form and "%" in form:
        stamps = with_pattern(column.cast(pl.String), form)
        require_read(
            table, name, stamps, f"It does not match {option('time_format', form)}, or its zone has several meanings."
        )
        return _in_zone(table, name, stamps, options)
    return _from_numbers(table, name, options) if mostly_numbers(column) else _from_text(table, name, options)


def mostly_numbers(column: pl.Series) -> bool:
    head = column.head(200).cast(pl.String).str.strip_chars() if column.dtype != pl.Duration else pl.Series([""])
    numeric = head.str.contains(r"^[+\u2212-]?[\d.,'\s]*\d(?:[eE][+-]?\d+)?$") & ~head.str.contains(r"^\d+\.\d\d?\.\d")
    return column.dtype.is_numeric() or 2 * numeric.sum() >= len(head)


def elapsed_seconds(text: pl.Series) -> pl.Series:
    """Of text such as 26:01:05, or pandas' "1 days 02:01:05"; null for any other."""
    parts = text.str.extract_groups(r"^(?:(\d+) days?,? )?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$").struct.unnest()
    days, hours, minutes, seconds = parts.cast(pl.Float64)
    return days.fill_null(0) * DAY + hours * 3600 + minutes * 60 + seconds


def whole_seconds(days: Array) -> bool:
    return bool((np.abs(days * DAY - np.rint(days * DAY)) < 0.01).all())


def as_stamps(seconds: Array, timezone: str | None = None) -> pl.Series:
    """From seconds since 1970."""
    whole = np.floor(seconds)
    micros = whole.astype(np.int64) * 1_000_000 + np.rint((seconds - whole) * 1e6).astype(np.int64)
    return pl.Series(micros).cast(pl.Datetime("us", timezone))


def _from_text(table: Table, name: str, options: TimeOptions) -> Times:
    text = table.frame[name].cast(pl.String).str.strip_chars()
    if elapsed_seconds(text[:1])[0] is not None and not (elapsed := elapsed_seconds(text)).null_count():
        note = (
            f"Column {name!r} has no dates, and was read as seconds from 0:00:00. "
            f"{option('date')} names a column of dates."
        )
        return replace(_counted(table, name, elapsed.to_numpy(), options, 1.0), notes=() if options.origin else (note,))
    stamps, order, of_no_zone = without_pattern(table, name, options.format)
    times = _in_zone(table, name, stamps, options)
    notes = list(times.notes)
    if of_no_zone and not options.timezone:
        notes.append(
            f"Times carry UTC offsets; days and hours are those of UTC unless {option('timezone')} names a zone."
        )
    if order in ("dmy", "mdy") and order != options.format:
        notes.append(f"Dates were read with the {'day' if order == 'dmy' else 'month'} first, as some of them require.")
    return Times(times.values, order, tuple(notes))


def _from_numbers(table: Table, name: str, options: TimeOptions) -> Times:
    numbers = as_numbers(table, name)
    values = numbers.to_numpy()
    form = options.format
    if form is None or form in ORDERS:
        form = "number" if options.unit or options.origin else _kind_of_number(name, numbers)
    if form == "number":
        times = _counted(table, name, values, options, options.unit)
        return times if options.format or options.unit else replace(times, notes=_doubts(table, name, numbers))
    if "%" in form:
        stamps = with_pattern(numbers.cast(pl.Int64).cast(pl.String), form)
        kind = "dates written without separators"
    elif form == "excel":
        # Day fractions are saved to a few decimals, and spreadsheets show whole seconds.
        stamps = _since_1970(table, name, np.round((values - _SPREADSHEET_EPOCH) * DAY))
        kind = "spreadsheet dates"
    else:
        stamps = _since_1970(table, name, values / _UNIX_UNITS[form], options.timezone)
        kind = "Unix times"
    times = _in_zone(table, name, stamps, options)
    note = f"Column {name!r} was read as {kind}; {option('time_format', 'number')} keeps numbers."
    return Times(times.values, form, times.notes if options.format else (*times.notes, note))


def _counted(table: Table, name: str, counts: Array, options: TimeOptions, unit: float | None) -> Times:
    """Plain numbers, unless a unit or an origin puts them on a calendar."""
    if np.abs(counts).max(initial=0) > 2**53 and not options.unit:
        raise RemtideError(f"Column {name!r} has times too large to tell apart. Subtract the first one.")
    if not (options.unit or options.origin):
        return Times(pl.Series(counts), "number")
    if unit is None:
        raise RemtideError(
            f'{option("time_origin")} needs {option("time_unit")} to say what the numbers count, such as "s" or "d".'
        )
    given = Table.of(pl.DataFrame({"origin": [options.origin or "1970-01-01"]}), "time_origin")
    origin = _from_text(given, "origin", TimeOptions(options.order, options.timezone)).values
    zone = getattr(origin.dtype, "time_zone", None)
    if unit >= DAY:
        # Days are those of the calendar, however many hours daylight saving gave them.
        origin = origin.dt.replace_time_zone(None)
        zone = None
    stamps = _since_1970(table, name, origin.dt.epoch("us")[0] / 1e6 + counts * unit, zone)
    note = f"Time 0 is taken as midnight on 1 January 1970. {option('time_origin')} gives the true hours and weekdays."
    return Times(_in_zone(table, name, stamps, options).values, "number", () if options.origin else (note,))


def _since_1970(table: Table, name: str, seconds: Array, timezone: str | None = None) -> pl.Series:
    problem = f"{{cell}} is too large for a date. Check {option('time_format')} or {option('time_unit')}."
    table.refuse(pl.Series(np.abs(seconds) > _FARTHEST), name, problem)
    return as_stamps(seconds, timezone)


def _doubts(table: Table, name: str, numbers: pl.Series) -> tuple[str, ...]:
    """Numbers that are plain only just: Unix times with a placeholder among them, or perhaps spreadsheet dates."""
    stated = numbers.filter(numbers > 0)
    if len(stated) > 2 and stated.is_between(*_UNIX_RANGE).all():
        problem = (
            f"the time is {{cell}}, and the others look like Unix times. Correct it, "
            f"or give {option('time_format', 'number')}."
        )
        table.refuse(numbers <= 0, name, problem)
    note = f"Column {name!r} was read as plain numbers; for spreadsheet dates give {option('time_format', 'excel')}."
    return (note,) if numbers.is_between(_SPREADSHEET_1998, SPREADSHEET_RANGE[1]).all() else ()


def _kind_of_number(name: str, numbers: pl.Series) -> str:
    values = numbers.to_numpy()
    low = values.min(initial=np.inf)
    high = values.max(initial=-np.inf)
    for digits, form in ((8, "%Y%m%d"), (10, "%Y%m%d%H"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        # Unix seconds have ten digits too, and begin with 18 in the years 2027 to 2030.
        first_year = 1900 if digits == 10 else 1800
        year = 10 ** (digits - 4)
        whole_dates = first_year <= low / year <= high / year < 2101 and (values % 1 == 0).all()
        if whole_dates and not with_pattern(numbers.cast(pl.Int64).cast(pl.String), form).null_count():
            return form
    for form, per_second in _UNIX_UNITS.items():
        if _UNIX_RANGE[0] < low / per_second <= high / per_second < _UNIX_RANGE[1]:
            return form
    if not SPREADSHEET_RANGE[0] < low <= high < SPREADSHEET_RANGE[1]:
        return "number"
    # Long decimals that are all whole seconds of a day can be nothing else.
    of_days = whole_seconds(values) and (values != values.round(4)).any()
    return "excel" if of_days or "date" in name.casefold() else "number"


def _in_zone(table: Table, name: str, stamps: pl.Series, options: TimeOptions) -> Times:
    zone = options.timezone
    if not zone:
        return Times(stamps, options.format)
    if getattr(stamps.dtype, "time_zone", None):
        return Times(stamps.dt.convert_time_zone(zone), options.format)
    local = stamps.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    table.refuse(local.is_null(), name, f"the clocks of {zone} skipped {{cell}}. Check {option('timezone')}.")
    twice = stamps.dt.replace_time_zone(zone, ambiguous="null").null_count()
    note = f"{twice:,} times fall in an hour that {zone} repeats; the first of the two was taken."
    return Times(local, options.format, (note,) if twice else ())
