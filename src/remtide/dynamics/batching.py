"""A model's period as batches, and access to each one's likelihood."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from remtide.effects.model import Model, check_options, make_model
from remtide.engine.building import likelihood_from, state_at
from remtide.engine.likelihood import Likelihood
from remtide.engine.state import State
from remtide.events.clock import DAY, WEEK, Length
from remtide.events.events import Events
from remtide.events.period import Schedule, coarsened_for_edges, explicit_edges
from remtide.events.scanning import is_spooled, release
from remtide.events.times import moment
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError
from remtide.support.parallel import executor_map, in_threads
from remtide.support.progress import track

Result = TypeVar("Result")
Job = Callable[[Likelihood, int, Any], Result]

_CALENDAR_LENGTHS = ("1s", "10s", "1m", "5m", "15m", "1h", "1d", "1w", "1mo", "3mo", "1y", "10y")
_MOST_AUTO_BATCHES, _FEWEST_AUTO_BATCHES = 800, 10
_STREAMED_EVENTS = 250_000  # held at once, unless one batch has more
_TASKS = 16


def suggest_batch(events: Events, start: float, end: float, terms: int) -> tuple[Length, str]:
    """The shortest usual length whose batches hold enough events to show something on their own, and why."""
    clock, count = events.clock, events.before(end) - events.before(start)
    tick = clock.resolution.size if clock.resolution else 0.0
    if clock.calendar:
        lengths = [clock.length(text, "batch") for text in _CALENDAR_LENGTHS]
    else:
        unit = tick or 10.0 ** math.floor(math.log10((end - start) / 1e4))
        lengths = [Length(float(f"{unit * step * 10**power:.12g}")) for power in range(16) for step in (1, 2, 5)]
    lengths = [length for length in lengths if length.size >= tick] or [clock.resolution or lengths[-1]]
    observed = events.hours[1] / DAY if events.hours else 1.0
    batches = [max((end - start) / length.size * (observed if length.size < DAY else 1), 1) for length in lengths]
    wanted = max(10 * terms, 30)
    at = next((k for k, n in enumerate(batches) if n <= _MOST_AUTO_BATCHES and count / n >= wanted), len(lengths) - 1)
    why = (
        f"the shortest usual length that gives at least {wanted} events a batch and at most {_MOST_AUTO_BATCHES} "
        "batches"
    )
    while at and batches[at] < _FEWEST_AUTO_BATCHES:
        at, why = at - 1, f"the longest usual length that gives at least {_FEWEST_AUTO_BATCHES} batches"
    if batches[at] < _FEWEST_AUTO_BATCHES:
        why = "the shortest length that the clock allows"
    return lengths[
        at
    ], f"{clock.show_length(lengths[at])} is {why} ({count / batches[at]:,.1f} events a batch on average)"


def schedule_model(
    events: Events, formula: str, batch: Any, timing: str, start: Any, end: Any, risk_set: Any, kind: str
) -> tuple[Model, Schedule, str]:
    """The model, its schedule, and why that length if it was chosen here."""
    check_options(events, timing, kind)
    clock, why = events.clock, ""
    listed = isinstance(batch, list | tuple | range | np.ndarray) or hasattr(batch, "to_list")
    edges = explicit_edges(clock, list(batch)) if listed else ()
    if edges:
        bounds = [
            edge if given is None else moment(clock, given, "start or end")
            for edge, given in ((edges[0], start), (edges[-1], end))
        ]
        low, high = (
            max(bounds[0], edges[0], -math.inf if events.start is None else events.start),
            min(bounds[1], edges[-1], math.inf if events.end is None else events.end),
        )
        start, end = clock.stamps(np.array([low, high])).to_list()
    model = make_model(events, formula, timing, start, end, risk_set, kind)
    if edges:
        length = Length(float(np.median(np.diff(edges))))
    elif isinstance(batch, str) and batch == "auto":
        terms = len(replace(model, half_life=1.0).names)
        length, why = suggest_batch(events, model.period.start, model.period.end, terms)
    else:
        length = clock.length(batch, "batch")
    if clock.resolution and length.size < clock.resolution.size * (1 - 1e-9) and not edges:
        raise RemtideError(
            f"batch={batch!r} is shorter than a tick of the clock, {clock.show_length(clock.resolution)}. "
            "Choose a longer batch."
        )
    if edges and end is not None and edges[-2] > events.time_range()[1]:
        why = "as listed; the batches after the last event count as observed, and empty"
    schedule = Schedule(clock, events.hours, length, model.period.anchor, edges)
    coarse = coarsened_for_edges(events, schedule.batches(model.period.start, model.period.end)["start"])
    return (
        (model, schedule, why)
        if coarse is events
        else schedule_model(coarse, formula, batch, timing, start, end, risk_set, kind)
    )


def natural_periods(schedule: Schedule, batches: int) -> tuple[float, ...]:
    """The calendar's cycles, in batches, of which the data hold at least two."""
    length, per_day = schedule.length, schedule.per_day
    periods: list[float] = []
    if length.months:
        periods = [12 / length.months]
    elif per_day:
        periods = [per_day, 7 * per_day, 365.25 * per_day]
    elif schedule.clock.calendar and not schedule.edges and length.size % WEEK == 0:
        periods = [365.25 * DAY / length.size]
    return tuple(float(period) for period in periods if 2 <= period <= (batches - 1) / 2)


@dataclass(eq=False)
class Batches:
    """The likelihood of a run of batches. From a scanned file only a few of them are in memory at a time."""

    model: Model
    schedule: Schedule
    table: Array
    origin: State | None = None  # the state at the first batch's start, if it is at hand
    executor: Any = None

    def __post_init__(self) -> None:
        period, events = self.model.period, self.model.events
        self.starts = np.maximum(self.table["start"], period.start)
        self.ends = np.minimum(self.table["end"], period.end)
        self.positions = np.array([events.before(time) for time in (*self.starts, self.ends[-1])])
        groups = self.positions[:-1] // _STREAMED_EVENTS if is_spooled(events) else np.zeros(len(self))
        self.bounds = [0, *(np.flatnonzero(np.diff(groups)) + 1).tolist(), len(self)]
        self._loaded: tuple[int, Likelihood] | None = None

    def __len__(self) -> int:
        return len(self.table)

    @property
    def counts(self) -> Array:
        return np.diff(self.positions)

    @property
    def slivers(self) -> Array:
        """Which batches were observed for only a small part of the usual time."""
        segments = self.schedule.segments(self.table, self.starts[0], self.ends[-1])
        observed = np.bincount(segments["batch"], segments["end"] - segments["begin"], len(self))
        return observed < 0.2 * np.median(observed)

    def state_before(self, batch: int) -> State:
        """The state at a batch's start, carried on from the nearest one at hand."""
        if self.origin is None:
            self.origin = state_at(self.model, self.starts[0])
        state, events = self.origin, self.model.events
        if self._loaded:
            loaded = self._loaded[1]
            state = next((known for known in (loaded.final, loaded.initial) if known.now <= self.starts[batch]), state)
        if state.now == self.starts[batch]:
            return state
        return state.advance(events.records[events.before(state.now) : self.positions[batch]], self.starts[batch])

    def group(self, first: int, last: int) -> Likelihood:
        if not (self._loaded and self._loaded[0] == first and self._loaded[1].batches == last - first):
            state = self.state_before(first)
            self._loaded = None
            release(self.model.events)
            segments = self.schedule.segments(self.table[first:last], self.starts[first], self.ends[last - 1])
            self._loaded = first, likelihood_from(state, segments, self.ends[last - 1], last - first)
        return self._loaded[1]

    def __iter__(self) -> Iterator[tuple[Likelihood, int]]:
        """Each batch's likelihood, and its position in that."""
        for first, last in itertools.pairwise(self.bounds):
            yield from ((self.group(first, last), at) for at in range(last - first))

    def map(self, job: Job[Result], inputs: Sequence[Any], label: str) -> list[Result]:
        """job(likelihood, position, input) for every batch, on all cores or on the executor."""
        if self.executor is not None:
            cuts = np.unique(np.linspace(0, len(self), _TASKS + 1).astype(int))
            tasks = [(self._alone(a, b), inputs[a:b]) for a, b in itertools.pairwise(cuts)]
            pieces = executor_map(self.executor, partial(_map_remotely, job), tasks)
            return [result for piece in track(pieces, label, len(tasks)) for result in piece]

        def results() -> Iterator[Result]:
            for first, last in itertools.pairwise(self.bounds):
                one = partial(_run, job, self.group(first, last))
                items = list(enumerate(inputs[first:last]))
                # A few large batches are better shared between the threads one after the other.
                yield from in_threads(one, items) if len(items) >= 8 else map(one, items)

        return list(track(results(), label, len(self)))

    def _alone(self, first: int, last: int) -> "Batches":
        """Some batches with the state that they start from, and no other events, to send to a worker."""
        state, events = self.state_before(first), self.model.events
        records = np.array(events.records[self.positions[first] : self.positions[last]])
        model = replace(self.model, events=replace(events, records=records, extras=None))
        return Batches(model, self.schedule, self.table[first:last], state.packed(model))


def _run(job: Job[Result], likelihood: Likelihood, item: tuple[int, Any]) -> Result:
    return job(likelihood, *item)


def _map_remotely(job: Job[Result], task: tuple[Batches, Sequence[Any]]) -> list[Result]:
    return task[0].map(job, task[1], "Fitting batches")
