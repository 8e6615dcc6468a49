"""Times as people write them, to numbers on a clock."""

import datetime as dt
import re
import zoneinfo
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from remtide.events.cells import as_numbers
from remtide.events.clock import DAY, Clock, seconds
from remtide.events.tables import Table, from_frame
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_choice

_UNIX_UNITS = {"unix": 1.0, "unix_ms": 1e3, "unix_us": 1e6, "unix_ns": 1e9}
_SPREADSHEET_EPOCH = 25569  # 1970-01-01
_ORDERS = ("dmy", "mdy", "ymd")
_MONTH_NAMES = (
    "jan|jän|ene|gen", "f[eé][bv]", "m(?:ar|är|aa|rt|rz)", "a[pbv]r", "m(?:a[yig]|ei)", "jun|juin|giu",
    "jul|juil|lug", "a(?:ug|oû|go)", "se[pt]", "o[cktu]t", "nov", "d[eéi][cz]",
)  # fmt: skip
_OFFSETS = {"utc": 0, "gmt": 0, "z": 0, "cet": 1, "cest": 2, "est": -5, "edt": -4, "cdt": -5, "mst": -7,
            "mdt": -6, "pst": -8, "pdt": -7}  # fmt: skip
# Other layouts, as the usual one: compact ISO, a month alone, Stata's, and mail's with the year last.
_REWRITES = (
    (r"^(\d{4})(\d\d)(\d\d)t(\d\d):?(\d\d):?(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (r"^(\d{4}-\d\d)$", "$1-01"),
    (r"^(\p{L}{3,})\.? (\d{4})$", "1 $1 $2"),
    (r"^(\d\d?)(\p{L}{3})(\d{4})", "$1 $2 $3"),
    (r"^(\p{L}{3} \d\d?) (\d\d?:.*) (\d{4})$", "$1 $3 $2"),
)
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+"
_MONTH = r"\d{1,2}|\p{L}{3,}"
_GAP = r"(?:st|nd|rd|th)?(?:[-/., ]+(?:de |of )?)"
_STAMP = (
    rf"^(?<a>\d{{4}}|{_MONTH}){_GAP}(?<b>{_MONTH}){_GAP}(?<c>\d{{4}}|\d{{1,2}})\.?"
    r"(?:(?:t|,? +(?:at )?)(?<hour>\d{1,2})(?:[:.](?<minute>\d\d)(?:[:.](?<second>\d\d(?:[.,]\d+)?))?)?"
    r" *(?:(?<half>[ap])\.?m\b\.?)?"
    r" *(?<zone>[a-z]{1,4})? *(?:(?<sign>[+-])(?<zone_hour>\d\d?):?(?<zone_minute>\d\d)?)?(?: \(\w+\))?)?$"
)


class AmbiguousDates(RemtideError):
    """Day and month cannot be told apart."""


@dataclass(frozen=True)
class TimeOptions:
    format: str | None = None
    timezone: str | None = None

    def __post_init__(self) -> None:
        if self.format is not None and "%" not in str(self.format):
            check_choice("time_format", self.format, [*_ORDERS, *_UNIX_UNITS, "excel", "number"])
        if self.timezone is not None:
            try:
                zoneinfo.ZoneInfo(self.timezone)
            except (zoneinfo.ZoneInfoNotFoundError, ValueError, TypeError, OSError):
                raise RemtideError(f'Unknown time zone {self.timezone!r}. Use a name like "Europe/Paris".') from None


@dataclass(frozen=True)
class Times:
    values: Array
    clock: Clock
    format: str | None = None  # what the column turned out to be, for reading more of its kind
    notes: list[str] = field(default_factory=list)


def read_times(table: Table, name: str, options: TimeOptions) -> Times:
    column, form = table.frame[name], options.format
    if column.null_count():
        at = column.is_null().arg_true()[0]
        raise RemtideError(f"{table.where(at)}: the time is missing. Fill it in or remove the row.")
    if column.dtype == pl.Duration:
        return Times(column.dt.total_microseconds().to_numpy() / 1e6, Clock(), "number")
    if column.dtype in (pl.Date, pl.Datetime):
        return _on_calendar(table, column.cast(pl.Datetime) if column.dtype == pl.Date else column, options)
    if column.dtype.is_nested() or column.dtype in (pl.Boolean, pl.Object, pl.Binary):
        raise RemtideError(f"Column {name!r} of {table.source} holds {column.dtype} values, not times.")
    if form and "%" in form:
        stamps = _with_pattern(column.cast(pl.String), form)
        stamps = stamps.set(stamps.dt.year().fill_null(0) < 100, None)  # %Y takes a year of two digits as it is
        _require_read(table, name, stamps, f"It does not match time_format={form!r}.")
        return _on_calendar(table, stamps, options)
    if _mostly_numbers(column):
        return _from_numbers(table, name, options)
    return _from_text(table, name, options)


def _mostly_numbers(column: pl.Series) -> bool:
    head = column.head(200).cast(pl.String).str.strip_chars()
    numeric = head.str.contains(r"^[+\u2212-]?[\d.,'\s]*\d(?:[eE][+-]?\d+)?$") & ~head.str.contains(r"^\d+\.\d\d?\.\d")
    return column.dtype.is_numeric() or 2 * numeric.sum() >= len(head)


def _with_pattern(text: pl.Series, pattern: str) -> pl.Series:
    # Polars takes no hour without its minute.
    text, complete = (text + ":00", pattern + ":%M") if "%H" in pattern and "%M" not in pattern else (text, pattern)
    try:
        return text.str.to_datetime(complete, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError as error:
        raise RemtideError(f"time_format={pattern!r} is not usable: {str(error).splitlines()[0]}") from error


def _from_numbers(table: Table, name: str, options: TimeOptions) -> Times:
    numbers = as_numbers(table, name)
    values, form = numbers.to_numpy(), options.format
    if form is None or form in _ORDERS:
        form = _kind_of_number(name, numbers)
    if form == "number":
        if np.abs(values).max(initial=0) > 2**53:
            raise RemtideError(f"Column {name!r} has times too large to tell apart. Subtract the first one.")
        _refuse_placeholders(table, name, values, options)
        serials = options.format is None and 36_000 < values.min() <= values.max() < 60_000
        note = f'Column {name!r} was read as plain numbers; for spreadsheet dates give time_format="excel".'
        return Times(values, Clock(), form, [note] * bool(serials))
    if "%" in form:
        stamps, note = _with_pattern(numbers.cast(pl.Int64).cast(pl.String), form), "dates written without separators"
    else:
        since_1970 = (values - _SPREADSHEET_EPOCH) * DAY if form == "excel" else values / _UNIX_UNITS[form]
        if np.abs(since_1970).max(initial=0) > 6e10:
            raise RemtideError(f"Column {name!r} has values too large for time_format={form!r}.")
        if form == "excel":
            # Day fractions are saved to a few decimals, and spreadsheets show whole seconds.
            stamps, note = Clock(True).stamps(np.round(since_1970)), "spreadsheet dates"
        else:
            stamps, note = Clock(True, options.timezone).stamps(since_1970), "Unix times"
    times = _on_calendar(table, stamps, options)
    notes = [] if options.format else [f'Column {name!r} was read as {note}; time_format="number" keeps numbers.']
    return replace(times, format=form, notes=times.notes + notes)


def _refuse_placeholders(table: Table, name: str, values: Array, options: TimeOptions) -> None:
    stated = values[values > 0]
    if options.format is None and len(values) > len(stated) > 2 and 3e8 < stated.min() < stated.max() < 4.2e9:
        raise RemtideError(
            f"{table.where(int(np.argmin(values)))}: the time is {values.min():g}, "
            f"and the others in {name!r} look like "
            'Unix times. Correct it, or give time_format="number".'
        )


def _kind_of_number(name: str, numbers: pl.Series) -> str:
    values = numbers.to_numpy()
    low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
    for digits, form in ((8, "%Y%m%d"), (10, "%Y%m%d%H"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        # Unix seconds have ten digits too, and begin with 18 in the years 2027 to 2030.
        first_year, year = 1900 if digits == 10 else 1800, 10 ** (digits - 4)
        whole_dates = first_year <= low / year <= high / year < 2101 and (values % 1 == 0).all()
        if whole_dates and not _with_pattern(numbers.cast(pl.Int64).cast(pl.String), form).null_count():
            return form
    for form, per_second in _UNIX_UNITS.items():
        if 3e8 < low / per_second <= high / per_second < 4.2e9:
            return form
    # Long decimals that are all whole seconds of a day can be nothing else.
    of_days = (np.abs(values * DAY - np.rint(values * DAY)) < 0.01).all() and (values != values.round(4)).any()
    return "excel" if (of_days or "date" in name.casefold()) and 20_000 < low <= high < 60_000 else "number"


def _from_text(table: Table, name: str, options: TimeOptions) -> Times:
    text = table.frame[name].cast(pl.String).str.strip_chars()
    if match := re.fullmatch(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(?:\.\d+)?)?", text[0]):
        # Clean ISO, the usual case, is many times faster to read on its own.
        stamps = _with_pattern(text, f"%Y-%m-%d{match[1]}%H:%M:%S%.f" if match[1] else "%Y-%m-%d")
        if not stamps.null_count() and text.str.find("-", literal=True).min() == 4:
            return _on_calendar(table, stamps, options)
    plain = text.str.to_lowercase().str.replace_all(r"\s+", " ").str.replace(_WEEKDAY, "")
    if text.str.contains(r"^\d+:[0-5]\d:[0-5]\d(\.\d+)?$").all():
        elapsed = text.str.split(":").cast(pl.List(pl.Float64)).list.to_array(3).to_numpy() @ [3600, 60, 1]
        return Times(elapsed, Clock(), None, [f"Column {name!r} has no dates, and was read as seconds from 0:00:00."])
    for pattern, usual in _REWRITES:
        plain = plain.str.replace(pattern, usual)
    parts = plain.str.extract_groups(_STAMP).struct.unnest()
    hint = 'Correct it, or describe it with time_format=, such as "%d/%m/%Y %H:%M".'
    _require_read(table, name, parts["a"], hint)
    dates, form = _dates(table, name, parts, options.format)
    hour, minute = (pl.col(part).cast(pl.Int64).fill_null(0) for part in ("hour", "minute"))
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    half = pl.col("half")
    valid = (
        (minute < 60) & (second < 61) & pl.when(half.is_null()).then(hour * 60 + minute <= 1440).otherwise(hour <= 12)
    )
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    micros = parts.select(pl.when(valid).then(((hour * 60 + minute) * 60 + second) * 1e6).round().cast(pl.Int64))
    stamps = (dates.cast(pl.Datetime("us")).cast(pl.Int64) + micros.to_series()).cast(pl.Datetime("us"))
    _require_read(table, name, stamps, hint)
    stamps, notes = _with_offsets(table, name, stamps, parts, options)
    times = _on_calendar(table, stamps, options)
    if form in ("dmy", "mdy") and form != options.format:
        notes.append(f"Dates were read with the {'day' if form == 'dmy' else 'month'} first, as some of them require.")
    return replace(times, format=form, notes=times.notes + notes)


def _dates(table: Table, name: str, parts: pl.DataFrame, form: str | None) -> tuple[pl.Series, str | None]:
    """Read every row day-first and month-first; the rows that allow only one must settle it."""
    a, b, c = (pl.col(part) for part in "abc")
    year_first = (a.str.len_chars() == 4) & a.str.contains(r"^\d") | pl.lit(form == "ymd")

    def reading(day_first: bool) -> pl.Series:
        month_leads = a.str.contains(r"^\D") | (b.str.contains(r"^\d") & pl.lit(not day_first))
        year = pl.when(year_first).then(a).otherwise(c).cast(pl.Int32, strict=False)
        year = pl.when(year >= 100).then(year).otherwise(year + 1900 + 100 * (year < 69))
        month = _month_number(pl.when(~year_first & month_leads).then(a).otherwise(b))
        day = pl.when(year_first).then(c).when(month_leads).then(b).otherwise(a)
        return parts.select(pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)).to_series()

    if form in _ORDERS:
        return reading(form != "mdy"), form
    if table.frame[name].cast(pl.String).str.contains(r"^\s*\d\d-\d\d-\d\d\b").all():
        raise AmbiguousDates(
            f"{table.where(0)}: in {table.frame[name][0]!r} the year could come first or last. "
            'Give time_format="ymd", "dmy" or "mdy".'
        )
    day_first, month_first = reading(True), reading(False)
    if day_first.null_count() != month_first.null_count():
        return (day_first, "dmy") if day_first.null_count() < month_first.null_count() else (month_first, "mdy")
    if len(differ := (day_first != month_first).arg_true()):
        raise AmbiguousDates(
            f"{table.where(differ[0])}: in {table.frame[name][differ[0]]!r} the day and month cannot be told "
            'apart. Say which comes first with time_format="dmy" or time_format="mdy".'
        )
    return day_first, form


def _month_number(text: pl.Expr) -> pl.Expr:
    named = (pl.when(text.str.contains(f"^(?:{names})")).then(k) for k, names in enumerate(_MONTH_NAMES, 1))
    return pl.coalesce(text.cast(pl.Int32, strict=False), *named)


def _with_offsets(
    table: Table, name: str, stamps: pl.Series, parts: pl.DataFrame, options: TimeOptions
) -> tuple[pl.Series, list[str]]:
    if parts["zone"].is_null().all() and parts["sign"].is_null().all():
        return stamps, []
    written = pl.col("zone_hour").cast(pl.Int64) * 60 + pl.col("zone_minute").cast(pl.Int64).fill_null(0)
    by_name = pl.col("zone").replace_strict(_OFFSETS, default=None, return_dtype=pl.Int64) * 60
    minutes = parts.select(pl.coalesce(written * (1 - 2 * (pl.col("sign") == "-")), by_name)).to_series()
    _require_read(table, name, minutes, "Its zone is missing or has several meanings. Write an offset such as +02:00.")
    instants = (stamps.cast(pl.Int64) - minutes * 60_000_000).cast(pl.Datetime("us", "UTC"))
    if minutes.n_unique() == 1 and minutes[0] % 60 == 0 and abs(minutes[0]) <= 720:
        return instants.dt.convert_time_zone(f"Etc/GMT{-minutes[0] // 60:+d}" if minutes[0] else "UTC"), []
    note = "Times carry UTC offsets; days and hours are those of UTC unless timezone= names a zone."
    return instants, [] if options.timezone else [note]


def _require_read(table: Table, name: str, read: pl.Series, hint: str) -> None:
    if read.null_count():
        at = read.is_null().arg_true()[0]
        raise RemtideError(f"{table.where(at)}: cannot read {table.frame[name][at]!r} as a time. {hint}")


def _on_calendar(table: Table, stamps: pl.Series, options: TimeOptions) -> Times:
    own_zone = getattr(stamps.dtype, "time_zone", None)
    zone, notes = options.timezone or own_zone, []
    if zone and not own_zone:
        twice = stamps.dt.replace_time_zone(zone, ambiguous="null", non_existent="null").null_count()
        local = stamps.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        if local.null_count():
            at = local.is_null().arg_true()[0]
            raise RemtideError(f"{table.where(at)}: the clocks of {zone} skipped {stamps[at]}. Check timezone=.")
        if twice:
            notes.append(f"{twice:,} times fall in an hour that {zone} repeats; the first of the two was taken.")
        stamps = local
    return Times(seconds(stamps), Clock(True, zone), options.format, notes)


def times_on(clock: Clock, table: Table, name: str, form: str | None = None) -> Array:
    """A column of times, on a clock that is already settled."""
    if not clock.calendar:
        if table.frame[name].dtype.is_temporal():
            raise RemtideError(f"{table.source} gives dates, but the events' times are plain numbers.")
        return as_numbers(table, name).to_numpy()
    # The events' format is only a hint here, and is dropped if this column is of another kind.
    if form and "%" not in form and (form in _ORDERS) == _mostly_numbers(table.frame[name]):
        form = None
    try:
        times = read_times(table, name, TimeOptions(form, clock.timezone))
    except RemtideError:
        if not form or "%" not in form:
            raise
        times = read_times(table, name, TimeOptions(None, clock.timezone))
    if not times.clock.calendar and 20_000 < times.values.min() <= times.values.max() < 60_000:
        times = read_times(table, name, TimeOptions("excel", clock.timezone))
    if not times.clock.calendar:
        raise RemtideError(
            f"{table.source} gives {table.frame[name][0]!r}, but the events' times are dates. "
            'Write a date, such as "2024-01-31".'
        )
    return times.values if clock.timezone else times.clock.wall(times.values)


def moment(clock: Clock, value: Any, name: str) -> float:
    """One time that the user gave as an argument."""
    if isinstance(value, np.datetime64):
        value = str(value)
    if isinstance(value, bool) or not isinstance(value, str | dt.date | int | float | np.number):
        raise RemtideError(f"{name} must be a time, not {value!r}.")
    cell = value.isoformat() if isinstance(value, dt.date) else value
    try:
        return float(times_on(clock, from_frame(pl.DataFrame({name: [cell]}), name), name)[0])
    except RemtideError as error:
        wanted = 'a date such as "2024-01-31" or "2024-01-31 09:30"' if clock.calendar else "a number, as the times are"
        raise RemtideError(f"{name} must be {wanted}, not {value!r}.") from error
