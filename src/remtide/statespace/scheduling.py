"""Choosing the batches, and the seasons that the calendar suggests for them."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from remtide.data.clock import DAY, WEEK, Clock, Length, round_lengths
from remtide.data.events import Events
from remtide.data.observation import Observation
from remtide.data.period import (
    Schedule,
    coarsened_for_edges,
    count_batches,
    explicit_edges,
    modelled_period,
    on_coarse_clock,
)
from remtide.data.sequences import aligned
from remtide.data.times import moment
from remtide.effects.model import Model
from remtide.likelihoods.models import make_model, require_events, with_burn_in
from remtide.likelihoods.options import ModelOptions
from remtide.support import limits
from remtide.support.aliases import Duration, Moment
from remtide.support.errors import RemtideError, about, option

# A length, "auto", or the edges.
BatchChoice: TypeAlias = Duration | Iterable[Moment]

_CALENDAR_LENGTHS = ("1s", "10s", "1m", "5m", "15m", "1h", "1d", "1w", "1mo", "3mo", "1y", "10y")
_FINEST_CUT = 1e4  # on a numeric clock without ticks, the shortest length tried is about the period over this
_MOST_AUTO_BATCHES = 800
_FEWEST_AUTO_BATCHES = 10
_EVENTS_PER_COEFFICIENT = 10
_FEWEST_EVENTS = 30
_MOST_SEASONS = 8
_DAYS_PER_YEAR = 365.25


def suggest_batch(events: Events, start: float, end: float, coefficients: int) -> tuple[Length, str]:
    """The shortest usual length whose batches hold enough events to show something on their own, and why."""
    clock = events.clock
    tick = clock.tick_size
    if clock.calendar:
        lengths = [clock.length(text, "batch") for text in _CALENDAR_LENGTHS]
    else:
        lengths = round_lengths(tick or 10.0 ** math.floor(math.log10((end - start) / _FINEST_CUT)))
    lengths = [length for length in lengths if length.size >= tick] or [clock.resolution or lengths[-1]]
    batches = [max(count_batches(clock, events.observation, start, end, length), 1) for length in lengths]

    count = events.before(end) - events.before(start)
    wanted = max(_EVENTS_PER_COEFFICIENT * coefficients, _FEWEST_EVENTS)
    suited = (at for at, many in enumerate(batches) if many <= _MOST_AUTO_BATCHES and count / many >= wanted)
    at = next(suited, len(lengths) - 1)
    why = (
        f"the shortest usual length that gives at least {wanted} events a batch and at most {_MOST_AUTO_BATCHES} "
        "batches"
    )
    while at and batches[at] < _FEWEST_AUTO_BATCHES:
        at -= 1
        why = f"the longest usual length that gives at least {_FEWEST_AUTO_BATCHES} batches"
    if batches[at] < _FEWEST_AUTO_BATCHES:
        why = "the shortest length that the clock allows"
    length = lengths[at]
    return length, f"{clock.show_length(length)} is {why} ({count / batches[at]:,.1f} events a batch on average)"


def schedule_model(
    events: Events, formula: str | None, batch: BatchChoice, options: ModelOptions
) -> tuple[Model, Schedule, str]:
    """The model, its schedule, and why that length if it was chosen here."""
    require_events(events)
    if events.has_sequences:
        return _schedule_sequences(events, formula, batch, options)
    clock = events.clock
    edges: tuple[float, ...] = ()
    why = ""
    if isinstance(batch, Iterable) and not isinstance(batch, str):
        batch = list(batch)
        edges = explicit_edges(clock, batch)
        model = _model_within(events, formula, edges, options)
        length = Length(float(np.median(np.diff(edges))))
        if edges[-2] > events.time_range()[1]:
            why = "as listed; the batches after the last event count as observed, and empty"
    else:
        model = make_model(events, formula, **options)
        if isinstance(batch, str) and batch == "auto":
            length, why = suggest_batch(events, model.period.start, model.period.end, model.specification.size)
        else:
            length = clock.length(batch, "batch")
        _require_whole_ticks(clock, length, batch)
    schedule = Schedule(clock, events.observation, length, model.period.anchor, edges)
    coarse = coarsened_for_edges(events, schedule.batches(model.period.start, model.period.end)["start"])
    if coarse is not events:
        return schedule_model(coarse, formula, batch, options)
    return model, schedule, why


def _require_whole_ticks(clock: Clock, length: Length, batch: BatchChoice) -> None:
    if clock.resolution and length.size < clock.resolution.size * (1 - 1e-9):
        raise RemtideError(
            f"{option('batch', batch)} is shorter than a tick of the clock, {clock.show_length(clock.resolution)}. "
            "Choose a longer batch."
        )


def _schedule_sequences(
    events: Events, formula: str | None, batch: BatchChoice, options: ModelOptions
) -> tuple[Model, Schedule, str]:
    """Batches are stretches of the time since each sequence began, and a list of edges is of such times."""
    clock = events.clock
    model = make_model(events, formula, **options)
    period = model.period
    on_one_clock = aligned(events, model.members)
    edges: tuple[float, ...] = ()
    why = ""
    if isinstance(batch, Iterable) and not isinstance(batch, str):
        batch = list(batch)
        with about("the edges, which are times since each sequence began"):
            times = [clock.length(edge, "An edge", zero=True).size for edge in batch]
        edges = explicit_edges(on_one_clock.clock, times if times[:1] == [0] else [0.0, *times])
        length = Length(float(np.median(np.diff(edges))))
    elif isinstance(batch, str) and batch == "auto":
        length, why = suggest_batch(replace(on_one_clock, clock=clock), 0.0, period.end, model.specification.size)
    else:
        length = clock.length(batch, "batch")
    _require_whole_ticks(clock, length, batch)
    schedule = Schedule(on_one_clock.clock, Observation(), Length(length.size), 0.0, edges)
    coarse = coarsened_for_edges(on_one_clock, schedule.batches(0.0, period.end)["start"])
    if coarse.clock.resolution and not clock.resolution:
        events = replace(events, reading=coarse.reading)
        return _schedule_sequences(
            on_coarse_clock(events, coarse.clock.resolution, events.time_range()[0]), formula, batch, options
        )
    return model, schedule, why


def _model_within(events: Events, formula: str | None, edges: tuple[float, ...], options: ModelOptions) -> Model:
    """Its period is what the edges, the options and `between` all leave."""
    clock = events.clock
    starts = [edges[0], events.start, None if options["start"] is None else moment(clock, options["start"], "start")]
    ends = [edges[-1], events.end, None if options["end"] is None else moment(clock, options["end"], "end")]
    bounds = [max(time for time in starts if time is not None), min(time for time in ends if time is not None)]
    start, end = clock.stamps(np.array(bounds)).to_list()
    model = make_model(events, formula, **(options | ModelOptions(start=start, end=end)))
    if options["start"] is None:
        return with_burn_in(model, modelled_period(events, None, end).anchor)
    return model


def read_periods(period: float | Sequence[float] | None) -> tuple[float, ...] | None:
    """The seasons that the user gave, in increasing order. A period of less than two batches is no season."""
    if period is None:
        return None
    periods = list(period) if isinstance(period, Iterable) and not isinstance(period, str) else [period]
    are_counts = all(isinstance(each, numbers.Real) and 1 <= float(each) <= limits.BATCHES for each in periods)
    if len(periods) > _MOST_SEASONS or not are_counts:
        raise RemtideError(
            f"period counts batches, such as 12 or [24, 168], with at most {_MOST_SEASONS} seasons; not {period!r}."
        )
    return tuple(sorted({float(each) for each in periods if each >= 2}))


def natural_periods(schedule: Schedule, batches: int) -> tuple[float, ...]:
    """The calendar's cycles, in batches, of which the data hold at least two."""
    length = schedule.length
    periods: list[float] = []
    if length.months:
        periods = [12 / length.months]
    elif per_day := schedule.per_day:
        per_week = schedule.observation.days_a_week * per_day
        periods = [per_day, per_week, _DAYS_PER_YEAR * per_week / 7]
    elif schedule.clock.calendar and not schedule.edges and length.size % WEEK == 0:
        periods = [_DAYS_PER_YEAR * DAY / length.size]
    return tuple(float(period) for period in dict.fromkeys(periods) if 2 <= period <= (batches - 1) / 2)
