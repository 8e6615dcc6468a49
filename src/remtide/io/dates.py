"""Dates and times of day as people write them, with or without a pattern."""

import datetime as dt
import re
from contextlib import suppress

import polars as pl

from remtide.io.table import Table
from remtide.support.errors import RemtideError, option

ORDERS = ("dmy", "mdy", "ymd")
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
    r"(?:(?:t|,? +(?:at )?)(?<hour>\d{1,2})(?:[:.h](?<minute>\d\d)(?:[:.](?<second>\d\d(?:[.,]\d+)?))?)?"
    r" *(?:h\b|uhr)? *(?:(?<half>[ap])\.?m\b\.?)?"
    r" *(?<zone>[a-z]{1,4})? *(?:(?<sign>[+-])(?<zone_hour>\d\d?):?(?<zone_minute>\d\d)?)?(?: \(\w+\))?)?$"
)
_FIRST_SHORT_YEAR = 69  # as in Python, two digits mean 1969 to 2068


class AmbiguousDates(RemtideError):
    """Day and month cannot be told apart."""


def require_read(table: Table, name: str, read: pl.Series, hint: str = "") -> None:
    hint = hint or f'Correct it, or describe it with {option("time_format")}, such as "%d/%m/%Y %H:%M".'
    table.refuse(read.is_null(), name, f"cannot read {{cell}} as a time. {hint}")


def with_pattern(text: pl.Series, pattern: str) -> pl.Series:
    """Stamps by a pattern of Python's, or null. polars is far faster than Python, but reads fewer patterns."""
    if not re.search("%[:#]*z", pattern):
        # polars would skip a zone's name, and take a fixed offset for mere text.
        pattern, zones = re.subn(r"%Z|(?<!%)(?:[A-Z]{2,4}T|UTC|Z|[+-]\d\d:?\d\d)(?![A-Za-z])", "%z", pattern)
        if zones:
            for zone, hours in _OFFSETS.items():
                text = text.str.replace(rf"([^A-Z]|^){zone.upper()}\b", f"${{1}}{hours:+03d}00")
    stamps = (
        None if re.search(r"(?<!\.)%f", pattern) or not re.search("%[YyFDx+c]", pattern) else _by_polars(text, pattern)
    )
    if stamps is None:
        kind = pl.Datetime("us", "UTC" if "%z" in pattern else None)
        stamps = text.map_elements(lambda cell: _by_python(cell, pattern), kind)
    if stamps.dtype == pl.Datetime("us", None):
        return stamps
    written = text.str.extract(r"([+-]\d\d):?00(?:\D|$)[^+-]*$").unique()
    return _at_offset(stamps, int(written[0])) if len(written) == 1 and written[0] else stamps


def _by_polars(text: pl.Series, pattern: str) -> pl.Series | None:
    if re.search("%[HI]", pattern) and "%M" not in pattern:
        text = text + ":00"
        pattern = pattern + ":%M"
    try:
        own_pattern = pattern.replace(".%f", "%.f").replace("%z", "%#z")
        stamps = text.str.to_datetime(own_pattern, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:
        return None
    year = stamps.dt.year().fill_null(0)
    if re.search("%[yDx]", pattern):
        stamps = stamps.dt.offset_by("-100y").zip_with(year >= 2000 + _FIRST_SHORT_YEAR, stamps)
    return stamps.set(year < 100, None)  # %Y takes a year of two digits as it is


def _by_python(cell: str, pattern: str) -> dt.datetime | None:
    with suppress(ValueError, re.error):
        stamp = dt.datetime.strptime(cell, pattern)
        return stamp.astimezone(dt.UTC) if stamp.tzinfo else stamp
    return None


def _at_offset(instants: pl.Series, hours: int) -> pl.Series:
    """So that days and hours are counted as they were written. The names of these zones have the other sign."""
    return instants.dt.convert_time_zone(f"Etc/GMT{-hours:+d}" if 0 < abs(hours) <= 12 else "UTC")


def without_pattern(table: Table, name: str, order: str | None) -> tuple[pl.Series, str | None, bool]:
    """The stamps, the order of day and month if it mattered, and whether their offsets are those of no one zone."""
    text = table.frame[name].cast(pl.String).str.strip_chars()
    if match := re.fullmatch(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(?:\.\d+)?)?", text[0]):
        # Clean ISO, the usual case, is many times faster to read on its own.
        stamps = with_pattern(text, f"%Y-%m-%d{match[1]}%H:%M:%S%.f" if match[1] else "%Y-%m-%d")
        if not stamps.null_count():
            return stamps, order, False
    plain = text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ").str.replace(_WEEKDAY, "")
    for pattern, usual in _REWRITES:
        plain = plain.str.replace(pattern, usual)
    parts = plain.str.extract_groups(_STAMP).struct.unnest()
    require_read(table, name, parts["a"])
    dates, order = _dates(table, name, parts, order)
    hour, minute = (pl.col(part).cast(pl.Int64).fill_null(0) for part in ("hour", "minute"))
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    half = pl.col("half")
    valid = (
        (minute < 60) & (second < 61) & pl.when(half.is_null()).then(hour * 60 + minute <= 1440).otherwise(hour <= 12)
    )
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    micros = parts.select(pl.when(valid).then(((hour * 60 + minute) * 60 + second) * 1e6).round().cast(pl.Int64))
    stamps = (dates.cast(pl.Datetime("us")).cast(pl.Int64) + micros.to_series()).cast(pl.Datetime("us"))
    require_read(table, name, stamps)
    if parts["zone"].is_null().all() and parts["sign"].is_null().all():
        return stamps, order, False
    written = pl.col("zone_hour").cast(pl.Int64) * 60 + pl.col("zone_minute").cast(pl.Int64).fill_null(0)
    by_name = pl.col("zone").replace_strict(_OFFSETS, default=None, return_dtype=pl.Int64) * 60
    minutes = parts.select(pl.coalesce(written * (1 - 2 * (pl.col("sign") == "-")), by_name)).to_series()
    require_read(table, name, minutes, "Its zone is missing or has several meanings. Write an offset such as +02:00.")
    instants = (stamps.cast(pl.Int64) - minutes * 60_000_000).cast(pl.Datetime("us", "UTC"))
    if minutes.n_unique() == 1 and minutes[0] % 60 == 0 and abs(minutes[0]) <= 720:
        return _at_offset(instants, minutes[0] // 60), order, False
    return instants, order, True


def _dates(table: Table, name: str, parts: pl.DataFrame, form: str | None) -> tuple[pl.Series, str | None]:
    """Read every row day-first and month-first; the rows that allow only one must settle it."""
    written = parts.select("a", "b", "c")
    a, b, c = (pl.col(part) for part in "abc")
    year_first = (a.str.len_chars() == 4) & a.str.contains(r"^\d") | pl.lit(form == "ymd")

    def reading(day_first: bool) -> pl.Series:
        month_leads = a.str.contains(r"^\D") | (b.str.contains(r"^\d") & pl.lit(not day_first))
        year = pl.when(year_first).then(a).otherwise(c).cast(pl.Int32, strict=False)
        year = pl.when(year >= 100).then(year).otherwise(year + 1900 + 100 * (year < _FIRST_SHORT_YEAR))
        month = _month_number(pl.when(~year_first & month_leads).then(a).otherwise(b))
        day = pl.when(year_first).then(c).when(month_leads).then(b).otherwise(a)
        date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
        distinct = written.unique().with_columns(date=date)
        return written.join(distinct, on=written.columns, how="left", maintain_order="left")["date"]

    if form in ORDERS:
        return reading(form != "mdy"), form
    short = table.frame[name].cast(pl.String).str.contains(r"^\s*\d\d-\d\d-\d\d\b")
    problem = f'in {{cell}} the year could come first or last. Give {option("time_format", "ymd")}, "dmy" or "mdy".'
    table.refuse(short & short.all(), name, problem, AmbiguousDates)
    day_first = reading(True)
    month_first = reading(False)
    if day_first.null_count() != month_first.null_count():
        return (day_first, "dmy") if day_first.null_count() < month_first.null_count() else (month_first, "mdy")
    problem = (
        f"in {{cell}} the day and month cannot be told apart. "
        f"Give {option('time_format', 'dmy')} or {option('time_format', 'mdy')}."
    )
    table.refuse(day_first != month_first, name, problem, AmbiguousDates)
    return day_first, form


def _month_number(text: pl.Expr) -> pl.Expr:
    named = (pl.when(text.str.contains(f"^(?:{names})")).then(k) for k, names in enumerate(_MONTH_NAMES, 1))
    return pl.coalesce(text.cast(pl.Int32, strict=False), *named)
