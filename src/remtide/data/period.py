"""When the network was observed, and how that time is cut into batches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from remtide.data.clock import DAY, FIRST_MONDAY, HOUR, WEEK, Clock, Length, month_numbers, month_starts
from remtide.data.events import Events
from remtide.data.observation import Observation, weekday_numbers
from remtide.data.times import moment
from remtide.support import limits
from remtide.support.aliases import Moment
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, option

SEGMENT = np.dtype([("begin", "f8"), ("end", "f8"), ("batch", "i8")])
BATCH = np.dtype([("start", "f8"), ("end", "f8"), ("phase", "f8")])

# Telling a coarse clock from events on batch edges.
_TIMES_LOOKED_AT = 200_000
_MANY_ON_EDGES = 0.04  # of the events
_TOO_MANY_ON_EDGES = 0.25  # to go on with exact times
_FEWEST_EDGES_HIT = 3
_MOST_DECIMALS = 6  # of a tick
_MOST_TICKS_PER_BATCH = 100  # with more, an edge's share of the events cannot be due to the ticks


@dataclass(frozen=True)
class Period:
    """Events in [start, end) are modelled. `anchor` is the start as a user would state it."""

    start: float
    end: float
    anchor: float
    open_ended: bool  # it closes with the last event, whose time point may still gain events
    strays: tuple[int, int] = (0, 0)  # the rows before it and after it whose times lie far from all the others


def modelled_period(events: Events, start: Moment | None, end: Moment | None, from_first: bool = False) -> Period:
    """Without a start the first time point is history only, unless `from_first`.

    A start or an end that is not given leaves out stray rows, and with them the years that nobody observed.
    """
    if not len(events):
        raise RemtideError("There are no events to model.")
    clock = events.clock
    low = events.start if start is None else moment(clock, start, "start")
    high = events.end if end is None else moment(clock, end, "end")
    if (low is not None and events.start is not None and low < events.start) or (
        high is not None and events.end is not None and high > events.end
    ):
        raise RemtideError("start and end reach outside the period that between() kept, where events were dropped.")
    times = events.records["time"]
    leading, trailing = (0, 0) if from_first or None not in (low, high) else events.strays
    strays = (leading if low is None else 0, trailing if high is None else 0)
    first = float(times[strays[0]])
    last = float(times[-1 - strays[1]])
    low = first if low is None and from_first else low
    begins = clock.just_after(first) if low is None else float(clock.next_tick(low))
    ends = clock.just_after(last) if high is None else float(clock.next_tick(high))
    if not begins < ends or last < begins or first >= ends:
        raise RemtideError(
            f"There are no events to model from {clock.show(begins)} to {clock.show(ends)}; they run "
            f"{events.span_in_words()}. Without {option('start')}, the first time point is history only."
        )
    anchor = first if low is None and not clock.resolution else begins
    return Period(begins, ends, anchor, open_ended=high is None and not strays[1], strays=strays)


def observed_segments(clock: Clock, observation: Observation, starts: Array, ends: Array) -> Array:
    """The observed stretches of consecutive batches, each with its batch's position."""
    cuts = np.unique(np.concatenate([starts, ends, observation.switches(clock, starts[0], ends[-1])]))
    batch = np.searchsorted(starts, cuts[:-1], "right") - 1
    observed = (cuts[:-1] < ends[batch]) & observation.includes(clock, cuts[:-1])
    segments = np.empty(observed.sum(), SEGMENT)
    segments["begin"] = cuts[:-1][observed]
    segments["end"] = cuts[1:][observed]
    segments["batch"] = batch[observed]
    return segments


def observed_between(clock: Clock, observation: Observation, start: float, end: float) -> Array:
    """The observed stretches of [start, end), taken as one batch."""
    return observed_segments(clock, observation, np.array([start]), np.array([end]))


def count_batches(clock: Clock, observation: Observation, start: float, end: float, length: Length) -> float:
    """Roughly how many batches of this length hold observed time."""
    if not observation or end <= start:
        return (end - start) / length.size
    segments = observed_between(clock, observation, start, end)
    pauses = np.append(segments["begin"], end) - np.append(start, segments["end"])
    return float(end - start - pauses[pauses >= length.size].sum()) / length.size


@dataclass(frozen=True, eq=False)
class Schedule:
    """The rule that makes batches, past and future: a length, or a list of edges."""

    clock: Clock
    observation: Observation
    length: Length
    anchor: float
    edges: tuple[float, ...] = ()

    def batches(self, start: float, end: float) -> Array:
        """The scheduled batches that meet [start, end), whole, with each one's place in the calendar."""
        count = count_batches(self.clock, self.observation, start, end, self.length)
        if count <= limits.BATCHES and (end - start) / self.length.size > limits.CUTS:
            raise RemtideError(
                f"Batches of {self.describe()} would cut the period, with its pauses, more than {limits.CUTS:,} times. "
                "Choose a longer batch."
            )
        if count > limits.BATCHES:
            units = ' ("1m" is a minute, "1mo" a month, and a bare number is seconds.)' if self.clock.calendar else ""
            raise RemtideError(
                f"Batches of {self.describe()} would make {count:,.0f} of them; the limit is "
                f"{limits.BATCHES:,}. Choose a longer batch.{units}"
            )
        edges, phase = self._grid(start, end)
        edges = self.clock.next_tick(edges)
        found = np.empty(len(edges) - 1, BATCH)
        found["start"] = edges[:-1]
        found["end"] = edges[1:]
        found["phase"] = phase[:-1]
        found = found[(found["end"] > start) & (found["start"] < end) & (found["end"] > found["start"])]
        if self.observation and len(found):
            found = found[np.unique(self.segments(found, start, end)["batch"])]
        if len(found) > 1 and found["start"][-1] >= math.nextafter(end, -math.inf):
            # The period closes with an event on an edge. A batch of no length could say nothing of its rate.
            found = found[:-1]
            found["end"][-1] = end
        return found

    def following(self, start: float, count: int) -> Array:
        """The next batches, beginning with the one that holds `start` if any of it is still to be observed."""
        reach = (count + 1) * self.length.size
        while len(found := self.batches(start, start + reach)) <= count:
            if start + reach > self.observation.known_until + self.length.size:
                break
            reach *= 1.5
        if len(found) < count:
            raise RemtideError(
                f"The listed intervals of observation end at {self.clock.show(self.observation.known_until)}, which "
                f"leaves {len(found)} of the {count} batches to forecast. List the later ones with {option('during')}."
            )
        return found[:count]

    def segments(self, batches: Array, start: float, end: float) -> Array:
        starts = np.maximum(batches["start"], start)
        ends = np.minimum(batches["end"], end)
        return observed_segments(self.clock, self.observation, starts, ends)

    def describe(self) -> str:
        return "the given edges" if self.edges else self.clock.show_length(self.length)

    @property
    def per_day(self) -> int | None:
        """Scheduled batches in a day, where every day has the same."""
        if not self.clock.calendar or self.edges or self.length.months or DAY % self.length.size:
            return None
        return int(self._scheduled_in_day().sum())

    def _scheduled_in_day(self) -> Array:
        starts = np.arange(round(DAY / self.length.size)) * self.length.size
        hours = self.observation.hours
        if not hours:
            return np.ones(len(starts), bool)
        since_opening = (starts - hours[0]) % DAY
        return (since_opening < hours[1]) | (since_opening + self.length.size > DAY)

    def _scheduled_phase(self, phase: Array, anchor: float) -> Array:
        """Count only the batches that the hours and weekdays schedule, from the anchor's midnight."""
        scheduled = self._scheduled_in_day()
        if weekdays := self.observation.weekdays:
            days = weekday_numbers(anchor + DAY * np.arange(7))
            scheduled = np.outer(np.isin(days, weekdays), scheduled).ravel()
        cycle, slot = np.divmod(phase.astype(np.int64), len(scheduled))
        return (cycle * scheduled.sum() + np.cumsum(scheduled)[slot] - 1).astype(float)

    def _grid(self, start: float, end: float) -> tuple[Array, Array]:
        clock = self.clock
        size = self.length.size
        if self.edges:
            beyond = np.arange(1, max(math.ceil((end - self.edges[-1]) / size), 0) + 2)
            edges = np.concatenate([self.edges, self.edges[-1] + size * beyond])
            return edges, np.arange(len(edges), dtype=float)
        anchor, low, high = clock.wall(np.array([self.anchor, start, end]))
        if months := self.length.months:
            first, low, high = month_numbers(np.array([anchor, low, high]))
            first -= first % months if 12 % months == 0 else first % 12 * (months % 12 == 0)
            steps = np.arange((low - first) // months, (high - first) // months + 2)
            edges = clock.instants(month_starts(first + steps * months))
            return edges, (month_numbers(clock.wall(edges)) // months).astype(float)
        if clock.calendar:
            unit, offset = (WEEK, FIRST_MONDAY) if size % WEEK == 0 else (DAY, 0.0)
            anchor -= (anchor - offset) % unit
        steps = np.arange(math.floor((low - anchor) / size) - 1, math.floor((high - anchor) / size) + 3)
        edges = clock.instants(anchor + size * steps)
        phase = np.floor((clock.wall(edges) - anchor) / size + 1e-6)
        if size > HOUR:
            # The autumn's repeated hour lengthens a batch; only batches that fit in it come twice.
            new = np.diff(phase, prepend=-np.inf) > 0
            edges = edges[new]
            phase = phase[new]
        if self.per_day:
            phase = self._scheduled_phase(phase, anchor)
        return edges, phase


def explicit_edges(clock: Clock, batch: Sequence[Moment]) -> tuple[float, ...]:
    if len(batch) > limits.BATCHES + 1:
        raise RemtideError(f"batch lists {len(batch):,} edges; the limit is {limits.BATCHES:,} batches.")
    edges = tuple(moment(clock, edge, "A batch edge") for edge in batch)
    if len(edges) < 2 or (np.diff(edges) <= 0).any():
        raise RemtideError("A list of batch edges needs at least two times, in increasing order.")
    return edges


def coarsened_for_edges(events: Events, edges: Array) -> Events:
    """Treat the clock as coarse if many events lie on batch edges.

    Otherwise a batch's exposure would already hold its own events, which biases every effect of history.
    """
    times = events.records["time"][:: 1 + len(events) // _TIMES_LOOKED_AT]
    hits = times[np.isin(times, edges[1:])]
    if events.clock.resolution or len(hits) < _MANY_ON_EDGES * len(times) or len(np.unique(hits)) < _FEWEST_EDGES_HIT:
        return events
    distinct = np.unique(events.records["time"])
    if events.lasting:
        distinct = np.union1d(distinct, events.records["end"])
    for digits in range(_MOST_DECIMALS + 1):
        scaled = (distinct - distinct[0]) * 10**digits
        if np.abs(scaled - np.rint(scaled)).max() < 1e-6:
            tick = Length(float(np.gcd.reduce(np.rint(scaled).astype(np.int64))) / 10**digits)
            if np.median(np.diff(edges)) > _MOST_TICKS_PER_BATCH * tick.size:
                break
            note = f"{len(hits) / len(times):.0%} of the events lie on batch edges, so the clock is taken as coarse."
            return on_coarse_clock(replace(events, reading=events.reading.noting([note])), tick, float(hits[0]))
    if len(hits) > _TOO_MANY_ON_EDGES * len(times):
        raise RemtideError(
            f"{len(hits) / len(times):.0%} of the events lie exactly on batch edges, so their times are coarser "
            f"than the rest. Give the length of a tick with {option('resolution')}, or choose longer batches."
        )
    return events


def on_coarse_clock(events: Events, tick: Length, some_start: float) -> Events:
    """With ticks of this length, one of which starts at that time."""
    clock = replace(events.clock, resolution=tick, origin=some_start % tick.size)
    records = events.records.copy()
    records["time"] = clock.tick_start(records["time"])
    if events.lasting:
        lasts = events.records["end"] > events.records["time"]
        records["end"] = np.where(lasts, clock.next_tick(records["end"]), records["time"])
    return replace(events, records=records, clock=clock, was_exact=True)
