"""Choosing the batches, and the seasons that the calendar suggests for them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from remtide.data.clock import DAY, WEEK, Length
from remtide.data.events import Events
from remtide.data.period import Schedule, coarsened_for_edges, count_batches, explicit_edges, modelled_period
from remtide.data.times import moment
from remtide.effects.model import Model
from remtide.likelihoods.families import family_named
from remtide.likelihoods.models import check_options, make_model, with_burn_in
from remtide.support.errors import RemtideError

_CALENDAR_LENGTHS = ("1s", "10s", "1m", "5m", "15m", "1h", "1d", "1w", "1mo", "3mo", "1y", "10y")
_MOST_AUTO_BATCHES, _FEWEST_AUTO_BATCHES = 800, 10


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
    batches = [max(count_batches(clock, events.observation, start, end, length), 1) for length in lengths]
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
    length = lengths[at]
    return length, f"{clock.show_length(length)} is {why} ({count / batches[at]:,.1f} events a batch on average)"


def schedule_model(
    events: Events, formula: str | None, batch: Any, timing: str, start: Any, end: Any, risk_set: Any, kind: str
) -> tuple[Model, Schedule, str]:
    """The model, its schedule, and why that length if it was chosen here."""
    check_options(events, timing, family_named(kind))
    clock, why = events.clock, ""
    listed = isinstance(batch, list | tuple | range | np.ndarray) or hasattr(batch, "to_list")
    edges = explicit_edges(clock, list(batch)) if listed else ()
    if edges:
        bounds = [
            edge if given is None else moment(clock, given, "start or end")
            for edge, given in ((edges[0], start), (edges[-1], end))
        ]
        low = max(bounds[0], edges[0], -math.inf if events.start is None else events.start)
        high = min(bounds[1], edges[-1], math.inf if events.end is None else events.end)
        first, last = clock.stamps(np.array([low, high])).to_list()
        model = make_model(events, formula, timing, first, last, risk_set, kind)
        if start is None:
            model = with_burn_in(model, modelled_period(events, None, last).anchor)
    else:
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
    if edges and edges[-2] > events.time_range()[1]:
        why = "as listed; the batches after the last event count as observed, and empty"
    schedule = Schedule(clock, events.observation, length, model.period.anchor, edges)
    coarse = coarsened_for_edges(events, schedule.batches(model.period.start, model.period.end)["start"])
    if coarse is not events:
        return schedule_model(coarse, formula, batch, timing, start, end, risk_set, kind)
    return model, schedule, why


def natural_periods(schedule: Schedule, batches: int) -> tuple[float, ...]:
    """The calendar's cycles, in batches, of which the data hold at least two."""
    length, per_day = schedule.length, schedule.per_day
    periods: list[float] = []
    if length.months:
        periods = [12 / length.months]
    elif per_day:
        per_week = schedule.observation.days_a_week * per_day
        periods = [per_day, per_week, 365.25 * per_week / 7]
    elif schedule.clock.calendar and not schedule.edges and length.size % WEEK == 0:
        periods = [365.25 * DAY / length.size]
    return tuple(float(period) for period in dict.fromkeys(periods) if 2 <= period <= (batches - 1) / 2)
