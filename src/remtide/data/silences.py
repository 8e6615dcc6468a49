"""Times at which nothing happens, and which may never have been observed."""

import math
from dataclasses import dataclass

import numpy as np

from remtide.data.clock import DAY, HOUR, WEEK, Clock
from remtide.data.events import Events
from remtide.data.observation import WEEKDAYS, Observation, weekday_numbers
from remtide.data.period import Period, observed_between
from remtide.support.arrays import Array
from remtide.support.errors import plural

_SAMPLE = 200_000  # of the events
_FEWEST_POINTS = 200  # for a pattern in the calendar
_QUIET = 0.02  # of the mean number of time points in an hour of the day, or on a weekday
_SHORTEST_NIGHT = 3  # hours
# A long silence is this share of the observed time, and this many mean waits. Together they must be worth a mention.
_LONG_SHARE = 0.02
_LONG_WAITS = 15
_WORTH_MENTIONING = 0.15
_LONG_WEEKEND = 4 * DAY
_MOST_SHOWN = 6

Bound = str | float | None


@dataclass(frozen=True)
class Silences:
    hours: tuple[int, int] | None = None  # the hours from and to which there are events
    weekdays: tuple[str, ...] = ()  # the days on which there are
    left_out: int = 0  # the events that narrowing to those would drop, roughly
    intervals: tuple[tuple[Bound, Bound], ...] = ()  # the time between long silences, as `during` takes it

    def in_words(self) -> str:
        """What was found, with the call that leaves it out."""
        found = []
        calls = []
        flags = []
        if self.hours:
            found.append(f"from hour {self.hours[1]} to hour {self.hours[0]} of each day")
            calls.append(f".during_hours({self.hours[0]}, {self.hours[1]})")
            flags.append(f"--hours {self.hours[0]} {self.hours[1]}")
        if self.weekdays:
            found.append(f"on {', '.join(day for day in WEEKDAYS if day not in self.weekdays)}")
            calls.append(f'.during_weekdays("{",".join(self.weekdays)}")')
            flags.append(f"--weekdays {','.join(self.weekdays)}")
        if self.intervals:
            pauses = len(self.intervals) - 1
            first = f"from {self.intervals[0][1]} to {self.intervals[1][0]}"
            found.append(first if pauses == 1 else f"in {pauses} long stretches, the first {first}")
            listed = repr(list(self.intervals)) if pauses <= _MOST_SHOWN else "rt.describe(events).observed"
            calls.append(f".during({listed})")
            flags.append("--during FILE")
        if not found:
            return ""
        lead = "Almost nothing" if self.left_out else "Nothing"
        cost = f", with {plural(self.left_out, 'event')}" if self.left_out else ""
        return (
            f"{lead} happens {', nor '.join(found)}. That time counts as observed. If it was not, "
            f"events{''.join(calls)} leaves it out{cost} ({' '.join(flags)} on the command line)."
        )


def find_silences(events: Events, period: Period) -> Silences:
    clock = events.clock
    observation = events.observation
    times = events.records["time"][events.before(period.start) : events.before(period.end)]
    stride = 1 + len(times) // _SAMPLE
    times = np.array(times[::stride])
    points = np.unique(times)
    span = period.end - period.start
    tick = clock.tick_size
    hours = None
    weekdays: list[int] = []
    kept = np.ones(len(times), bool)
    if clock.calendar and len(times) >= _FEWEST_POINTS:
        wall = clock.wall(times)
        if not observation.hours and tick <= HOUR and span > DAY and len(points) >= _FEWEST_POINTS:
            hours = _busy_hours(clock.wall(points))
        if hours:
            kept &= (wall / HOUR - hours[0]) % 24 < (hours[1] - hours[0]) % 24
        if not observation.weekdays and tick <= DAY and span >= 1.5 * WEEK:
            counts = np.bincount(weekday_numbers(wall), minlength=7)
            busy = counts > _QUIET * counts.mean()
            weekdays = [] if busy.all() else np.flatnonzero(busy).tolist()
            kept &= busy[weekday_numbers(wall)]
    if observation.intervals and (hours or weekdays):
        opening = None if hours is None else (hours[0] * HOUR, (hours[1] - hours[0]) % 24 * HOUR)
        narrowed = Observation(
            observation.hours or opening, observation.weekdays or tuple(weekdays) or None, observation.intervals
        )
        before, after = (_observed_time(events, each, period) for each in (observation, narrowed))
        if after > (1 - _WORTH_MENTIONING) * before:
            return Silences()  # the listed intervals leave that time out already
    shortest = _LONG_WEEKEND if hours or weekdays else 0.0
    intervals = () if observation.intervals else _between_long_silences(events, period, points, shortest)
    return Silences(hours, tuple(WEEKDAYS[day] for day in weekdays), int((~kept).sum()) * stride, intervals)


def _observed_time(events: Events, observation: Observation, period: Period) -> float:
    segments = observed_between(events.clock, observation, period.start, period.end)
    return float((segments["end"] - segments["begin"]).sum())


def _busy_hours(wall: Array) -> tuple[int, int] | None:
    """The hours after and before the longest run of quiet ones, which may pass midnight."""
    counts = np.bincount((wall % DAY // HOUR).astype(int), minlength=24)
    busy = np.flatnonzero(counts > _QUIET * counts.mean())
    quiet_after = np.diff(busy, append=busy[0] + 24) - 1
    last = int(quiet_after.argmax())
    if quiet_after[last] < _SHORTEST_NIGHT:
        return None
    return int(busy[(last + 1) % len(busy)]), int(busy[last]) + 1


def _between_long_silences(
    events: Events, period: Period, points: Array, shortest: float
) -> tuple[tuple[Bound, Bound], ...]:
    clock = events.clock
    segments = observed_between(clock, events.observation, period.start, period.end)
    lengths = segments["end"] - segments["begin"]
    edges = np.column_stack([segments["begin"], segments["end"]]).ravel()
    elapsed = np.column_stack([np.cumsum(lengths) - lengths, np.cumsum(lengths)]).ravel()
    waits = np.diff(np.interp(points, edges, elapsed))
    long = waits > max(_LONG_SHARE * lengths.sum(), shortest)
    if long.all():
        return ()
    usual_wait = float(waits[~long].mean())
    long &= waits > max(_LONG_WAITS * usual_wait, _LONG_WAITS * lengths.sum() / len(points))
    if waits[long].sum() < _WORTH_MENTIONING * lengths.sum():
        return ()
    # The sample may have skipped events on either side of a silence.
    times = events.records["time"]
    starts: list[Bound] = [None]
    ends: list[Bound] = []
    for at in np.flatnonzero(long):
        between = np.array(times[events.before(points[at]) : events.before(points[at + 1]) + 1])
        widest = int(np.diff(between).argmax())
        ends.append(_written(clock, clock.just_after(between[widest]), usual_wait, upwards=True))
        starts.append(_written(clock, between[widest + 1], usual_wait, upwards=False))
    return tuple(zip(starts, [*ends, None], strict=True))


def _written(clock: Clock, time: float, usual_wait: float, upwards: bool) -> Bound:
    """A time as a user would type it, rounded into the silence."""
    digits = -math.floor(math.log10(usual_wait))
    unit = 1.0 if clock.calendar else 10.0**-digits
    rounded = time if clock.resolution else (math.ceil if upwards else math.floor)(time / unit) * unit
    return clock.show(rounded) if clock.calendar else float(f"{rounded:.15g}")
