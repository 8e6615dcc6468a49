"""When the network was observed: at some hours of the day, on some weekdays, and in listed intervals."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from remtide.data.attributes import read_side_tables
from remtide.data.clock import DAY, FIRST_MONDAY, HOUR, Clock
from remtide.data.times import moment, times_on
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, about, plural

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_FULL_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

# The start and the end of each, as numbers on the clock.
ListedIntervals = tuple[tuple[float, float], ...]


def weekday_numbers(wall: Array) -> Array:
    """0 for Monday, from readings of the local clock."""
    return ((wall - FIRST_MONDAY) // DAY % 7).astype(int)


@dataclass(frozen=True)
class Observation:
    """A moment was observed if it meets every condition that is given. With none, all time was."""

    hours: tuple[float, float] | None = None  # the time of day at which it opens, and its length, in seconds
    weekdays: tuple[int, ...] | None = None
    intervals: ListedIntervals | None = None  # each [start, end), apart from each other and in order

    def __bool__(self) -> bool:
        return any(condition is not None for condition in (self.hours, self.weekdays, self.intervals))

    @property
    def days_a_week(self) -> int:
        return len(self.weekdays) if self.weekdays else 7

    @property
    def known_until(self) -> float:
        """The end of the last listed interval. What is observed after it has not been said."""
        return self.intervals[-1][1] if self.intervals else math.inf

    def includes(self, clock: Clock, times: Array) -> Array:
        inside = np.ones(len(times), bool)
        wall = clock.wall(times) if self.hours or self.weekdays else times
        if self.hours:
            inside &= (wall - self.hours[0]) % DAY < self.hours[1]
        if self.weekdays:
            inside &= np.isin(weekday_numbers(wall), self.weekdays)
        if self.intervals:
            inside &= np.searchsorted(clock.next_tick(np.ravel(self.intervals)), times, "right") % 2 == 1
        return inside

    def switches(self, clock: Clock, start: float, end: float) -> Array:
        """The times between `start` and `end` at which observation may begin or pause."""
        times = [np.ravel(self.intervals or ())]
        times_of_day = [self.hours[0], sum(self.hours)] if self.hours else []
        if self.weekdays:
            times_of_day.append(0.0)
        for time_of_day in times_of_day:
            first, last = np.floor(clock.wall(np.array([start, end])) / DAY)
            times.append(clock.instants(np.arange(first - 1, last + 1) * DAY + time_of_day))
        found = clock.next_tick(np.concatenate(times))
        return found[(found > start) & (found < end)]

    def continued(self, intervals: ListedIntervals, since: float) -> "Observation":
        """With more intervals, of which only what lies from `since` on counts."""
        earlier = self.intervals or ((-math.inf, since),)
        if math.isinf(earlier[-1][1]):
            earlier = (*earlier[:-1], (earlier[-1][0], max(since, earlier[-1][0])))
        later = [(max(start, since), end) for start, end in intervals if end > since]
        return replace(self, intervals=_merged([*earlier, *later]))

    def in_words(self) -> str:
        parts = []
        if self.hours:
            parts.append(
                f"from hour {self.hours[0] / HOUR:g} to hour {sum(self.hours) / HOUR % 24 or 24:g} of each day"
            )
        if self.weekdays:
            parts.append(f"on {', '.join(WEEKDAYS[day] for day in self.weekdays)}")
        if self.intervals:
            parts.append(f"in {plural(len(self.intervals), 'listed interval')}")
        return f"Observed {', '.join(parts)}."


def read_weekdays(days: Iterable[object]) -> tuple[int, ...]:
    """From names, lists of names, and ranges such as "Mon-Fri"."""
    numbers: set[int] = set()
    for given in days:
        if isinstance(given, list | tuple):
            numbers.update(read_weekdays(given))
            continue
        for part in str(given).split(","):
            first, _, last = part.partition("-")
            start = _weekday_number(first)
            length = (_weekday_number(last or first) - start) % 7 + 1
            numbers.update((start + step) % 7 for step in range(length))
    if not numbers:
        raise RemtideError('Name the weekdays that were observed, such as "Mon-Fri".')
    return tuple(sorted(numbers))


def _weekday_number(name: str) -> int:
    typed = name.strip().casefold()
    for number, full_name in enumerate(_FULL_NAMES):
        if len(typed) > 1 and full_name.startswith(typed):
            return number
    # Numbers are refused, because some count from Sunday and some from Monday, and from 0 or from 1.
    raise RemtideError(f'{name!r} is not the name of a weekday. Write names or a range, such as "Sat" or "Mon-Fri".')


def read_intervals(source: object, clock: Clock, options: Mapping[str, Any]) -> ListedIntervals:
    """From a list of (start, end), where None leaves a side open, or from a file or table with those columns."""
    if isinstance(source, np.ndarray):
        source = list(map(tuple, source))
    if isinstance(source, list | tuple):
        intervals = [_interval(pair, clock) for pair in source]
    else:
        intervals = []
        with about("the table of intervals"):
            for table in read_side_tables(source, ("start", "end"), options):
                if table.frame.height:
                    edges = [
                        times_on(clock, table, table.column(role), options.get("time_format"))
                        for role in ("start", "end")
                    ]
                    intervals += zip(edges[0].tolist(), edges[1].tolist(), strict=True)
    if not intervals:
        raise RemtideError("The list of observed intervals is empty.")
    for start, end in intervals:
        if not start < end:
            raise RemtideError(f"The interval from {clock.show(start)} to {clock.show(end)} must end after it starts.")
    return _merged(intervals)


def _interval(pair: object, clock: Clock) -> tuple[float, float]:
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise RemtideError(f"Observed intervals are a list of (start, end) pairs, and {pair!r} is not such a pair.")
    start = -math.inf if pair[0] is None else moment(clock, pair[0], "An interval's start")
    end = math.inf if pair[1] is None else moment(clock, pair[1], "An interval's end")
    return start, end


def _merged(intervals: Sequence[tuple[float, float]]) -> ListedIntervals:
    merged: list[tuple[float, float]] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return tuple(merged)
