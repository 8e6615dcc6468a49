"""How times are counted: plain numbers, or seconds since 1970 on a calendar."""

import datetime as dt
import math
import numbers
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from remtide.io.times import DAY, as_stamps
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, option

HOUR = 3600.0
WEEK = 7 * DAY
MEAN_MONTH = 365.2425 * DAY / 12
FIRST_MONDAY = 4 * DAY
TICK_SLACK = 1e-7  # of a tick: 0.3 / 0.1 must count as three ticks

_SECONDS = {
    "ns": 1e-9,
    "us": 1e-6,
    **dict.fromkeys(("ms", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("m", "min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), HOUR),
    **dict.fromkeys(("d", "day"), DAY),
    **dict.fromkeys(("w", "wk", "week"), WEEK),
}
_MONTHS = {"mo": 1, "month": 1, "q": 3, "quarter": 3, "y": 12, "yr": 12, "year": 12}


@dataclass(frozen=True)
class Length:
    """A stretch of time. Months have no fixed size, so they are counted as well."""

    size: float
    months: int = 0


@dataclass(frozen=True)
class Clock:
    calendar: bool = False
    timezone: str | None = None
    resolution: Length | None = None  # None: times are exact
    origin: float = 0.0  # the start of some tick
    counted_in: float | None = None  # the seconds that a plain number counted, if the times were such numbers
    counted_from: str | None = None  # the moment that 0 stood for

    @property
    def unit(self) -> str:
        return "second" if self.calendar else "unit of time"

    @property
    def tick_size(self) -> float:
        """The length of a tick, or 0 where times are exact."""
        return self.resolution.size if self.resolution else 0.0

    def length(self, value: object, name: str, zero: bool = False) -> Length:
        """Read a number, a duration such as "30d", or a timedelta."""
        if isinstance(value, Length):
            return value
        if self.counted_in not in (None, 1) and re.fullmatch(r"[\d.]*[1-9][\d.e+-]*", str(value)):
            raise RemtideError(
                f'{name} is {value}, which could count seconds or time_unit. Add a unit, as in "{value}d".'
            )
        if isinstance(value, np.timedelta64):
            value = value.astype("timedelta64[us]").item()
        if isinstance(value, dt.timedelta):
            value = f"{value.total_seconds():f}s"
        found = Length(math.nan)
        if isinstance(value, numbers.Real) and not isinstance(value, bool):
            found = Length(float(value))
        elif isinstance(value, str):
            found = self._duration(value, name)
        if not (math.isfinite(found.size) and (found.size > 0 or (zero and found.size == 0))):
            example = 'such as "30m", "1h", "7d", "1w" or "1mo"' if self.calendar else "such as 10"
            raise RemtideError(f"{name} must be a positive length of time, {example}, not {value!r}.")
        return found

    def _duration(self, text: str, name: str) -> Length:
        match = re.fullmatch(r"(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)?\s*([a-zA-Z]*)", text.strip())
        # "1M" is a month in pandas and a minute elsewhere.
        if not match or not match[0] or match[2] == "M":
            return Length(math.nan)
        count = float(match[1] or 1)
        unit = match[2].lower()
        if not unit:
            return Length(count)
        unit = unit if unit in _SECONDS else unit.removesuffix("s")
        if not self.calendar and (unit in _SECONDS or unit in _MONTHS):
            raise RemtideError(
                f"{name} is {text!r}, but the times are plain numbers. Give a number, or say what they "
                f"count when reading them, as with {option('time_unit', 's')}."
            )
        if unit in _MONTHS and (months := count * _MONTHS[unit]).is_integer():
            return Length(months * MEAN_MONTH, int(months))
        return Length(count * _SECONDS.get(unit, math.nan))

    def show_length(self, length: Length) -> str:
        if length.months:
            return f"{length.months}mo"
        if not self.calendar:
            return f"{length.size:g}"
        for unit in ("w", "d", "h", "m", "s"):
            if length.size % _SECONDS[unit] == 0:
                return f"{length.size / _SECONDS[unit]:.0f}{unit}"
        return f"{length.size:g}s"

    def stamps(self, times: Array, name: str = "time") -> pl.Series:
        """Times as users know them: numbers or date-times."""
        if not self.calendar:
            return pl.Series(name, times, pl.Float64)
        return as_stamps(times, self.timezone).alias(name)

    def lengths(self, lengths: Array, name: str) -> pl.Series:
        """Lengths of time as users know them: numbers or durations."""
        if not self.calendar:
            return pl.Series(name, lengths, pl.Float64)
        return pl.Series(name, np.rint(lengths * 1e6).astype(np.int64)).cast(pl.Duration("us"))

    def show(self, time: float) -> str:
        if not self.calendar:
            return f"{time:.10g}"
        if not math.isfinite(time):
            return "the beginning" if time < 0 else "the end"
        return f"{self.stamps(np.array([time]))[0]:%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")

    def wall(self, times: Array) -> Array:
        """What the local clock read, in seconds."""
        return seconds(self.stamps(times).dt.replace_time_zone(None)) if self.timezone else times

    def instants(self, wall: Array) -> Array:
        """When the local clock showed these readings, in order. The autumn's repeated hour comes twice."""
        if not self.timezone:
            return wall
        naive = Clock(calendar=True).stamps(wall)
        found = [
            naive.dt.replace_time_zone(self.timezone, ambiguous=side, non_existent="null")
            for side in ("earliest", "latest")
        ]
        # A reading that the spring's change skips stands for the change itself.
        skipped = naive.filter(found[0].is_null()).dt.truncate("1h").dt.offset_by("1h")
        found.append(skipped.dt.replace_time_zone(self.timezone, ambiguous="earliest", non_existent="null"))
        return np.unique(seconds(pl.concat(found).drop_nulls()))

    @cached_property
    def tick_table(self) -> Array:
        """Every tick's start, where ticks are months and so unevenly spaced."""
        if not (self.resolution and self.resolution.months):
            return np.empty(0)
        return month_starts(np.arange(-1968 * 12, 2000 * 12, self.resolution.months))

    def tick_start(self, times: Any) -> Any:
        """The start of the tick that holds each time."""
        if not self.resolution:
            return times
        if self.resolution.months:
            return self.tick_table[np.maximum(np.searchsorted(self.tick_table, times, "right") - 1, 0)]
        size = self.resolution.size
        return self.origin + size * np.floor((times - self.origin) / size + TICK_SLACK)

    def next_tick(self, times: Any) -> Any:
        """The first tick that starts at or after each time."""
        if not self.resolution:
            return times
        if self.resolution.months:
            found = np.minimum(np.searchsorted(self.tick_table, times), len(self.tick_table) - 1)
            return np.where(np.isfinite(times), self.tick_table[found], times)
        size = self.resolution.size
        return self.origin + size * np.ceil((times - self.origin) / size - TICK_SLACK)

    def just_after(self, time: float) -> float:
        """The first moment that does not belong to this time point."""
        if not self.resolution:
            return math.nextafter(time, math.inf)
        return float(self.next_tick(time + self.resolution.size / 2))


def seconds(stamps: pl.Series) -> Array:
    return stamps.dt.epoch("us").to_numpy() / 1e6


def month_starts(months: Array) -> Array:
    """Midnight on the 1st, for months counted from January 1970."""
    return months.astype("datetime64[M]").astype("datetime64[s]").astype(float)


def month_numbers(wall: Array) -> Array:
    return np.floor(wall).astype(np.int64).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)


def round_lengths(unit: float) -> list[Length]:
    """1, 2, 5, 10, 20 and so on times a unit, over all the digits that a time has."""
    return [Length(float(f"{unit * step * 10**power:.12g}")) for power in range(16) for step in (1, 2, 5)]
