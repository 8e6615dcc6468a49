"""Simulating the observed period again under a fit, and comparing that with what happened."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from remtide.data.events import Events, Reading, in_order, joined, records_between
from remtide.data.messages import Messages
from remtide.data.period import observed_segments
from remtide.effects.model import Model
from remtide.engine.parameters import Parameters
from remtide.engine.state import State
from remtide.likelihoods.building import program_of, state_at
from remtide.likelihoods.exact import Likelihood
from remtide.prediction.network_statistics import network_statistics
from remtide.prediction.simulation.bounds import Bound, Feedback
from remtide.prediction.simulation.simulator import (
    Draw,
    Simulator,
    calm_draw,
    even_times,
    explosion_limit,
    marks_before,
)
from remtide.support.arrays import Array, new_seed, new_seeds
from remtide.support.parallel import in_threads

_SUMMARISED_AT_ONCE = 50_000  # events and actors
_LEAST_GROUPS = 4


class Steps(Protocol):
    """The further steps of a fit, such as how its events end."""

    def extend(self, simulator: Simulator, events: Events) -> Simulator:
        """The simulator with those steps. The events are its past, with its actors and attributes."""


@dataclass(frozen=True)
class Stretch:
    """One batch of a fit."""

    likelihood: Likelihood
    position: int  # among the likelihood's batches
    start: float
    end: float
    parameters: Parameters

    @property
    def count(self) -> int:
        return self.likelihood.count(self.position)

    def cap(self, feedback: Feedback) -> float:
        bound = Bound.of(self.likelihood, self.position, self.parameters, feedback)
        return float(bound.caps(self.likelihood.specification.with_offsets(self.parameters.coef[None]))[0])


@dataclass(frozen=True)
class Comparison:
    """Of one batch with simulations of it from its observed past."""

    observed: Array  # [statistic]
    simulated: Array  # [draw, statistic]
    exploded: int


def simulator_of_batches(
    state: State,
    events: Events,
    batches: list[tuple[float, float, int]],
    feedback: Feedback,
    actor_effects: Array | None,
    steps: Steps | None,
) -> Simulator:
    """For observed batches, each given by its start, its end and its number of events."""
    starts, ends, counts = (np.array(column) for column in zip(*batches, strict=True))
    segments = observed_segments(events.clock, events.observation, starts, ends)
    simulator = Simulator(
        state,
        segments,
        marks_before(events, segments["begin"][:1].min(initial=ends[0])),
        expected=int(counts.sum()),
        most_in_batch=explosion_limit(counts),
        times=even_times(events.clock, segments, counts) if state.program.ordinal else None,
        hold=feedback == "held",
        actor_effects=actor_effects,
    )
    return steps.extend(simulator, events) if steps else simulator


def replica(
    model: Model,
    stretches: Iterable[Stretch],
    actor_effects: Array | None,
    steps: Steps | None,
    feedback: Feedback,
    rng: np.random.Generator,
) -> Events:
    """The whole period again. Each batch's rates are bounded by its own busiest observed dyad."""
    batches = []
    coefs = []
    caps = []
    for stretch in stretches:
        batches.append((stretch.start, stretch.end, stretch.count))
        coefs.append(stretch.parameters.coef)
        caps.append(stretch.cap(feedback))
    events = model.events
    start = batches[0][0]
    end = batches[-1][1]
    state = state_at(program_of(model), events.records, start)
    simulator = simulator_of_batches(state, events, batches, feedback, actor_effects, steps)
    draw = calm_draw(simulator, np.array(coefs), np.array(caps), new_seed(rng), events.clock)
    return as_events(events, events.records[: events.before(start)], draw, model.period.start, end)


def as_events(like: Events, past: Array, draw: Draw, start: float, end: float) -> Events:
    # Events that were simulated one by one are no message, and no meeting of more than two.
    messages = like.messages if len(past) else "by time"
    made = in_order(draw.records)
    if draw.has_messages:
        messages = "numbered" if like.directed else "meetings"
        past = past.copy()
        past["message"] = Messages.of(like, past).of_row
    elif messages != "by time":
        made["message"] = np.arange(len(made))
    records = joined([past, made])
    return replace(
        like, records=records, start=start, end=float(end), messages=messages, extras=None, reading=Reading()
    )


def goodness_of_fit(
    events: Events,
    stretches: Iterable[Stretch],
    steps: Steps | None,
    draws: int,
    feedback: Feedback,
    rng: np.random.Generator,
) -> Iterator[Comparison]:
    state = None
    for stretch in stretches:
        initial = stretch.likelihood.replay.initial
        if state is None or initial.now > state.now:
            state = initial
        state = state.advance(records_between(events.records, state.now, stretch.start), stretch.start)
        observed = records_between(events.records, stretch.start, stretch.end)
        batch = (stretch.start, stretch.end, stretch.count)
        simulator = simulator_of_batches(state, events, [batch], feedback, stretch.parameters.actor_effects, steps)

        # Small draws are summarised together, which is faster, and large ones are dropped as soon as they have been.
        together = max(_SUMMARISED_AT_ONCE // (len(observed) + len(events.roster)), 1)
        groups = np.array_split(new_seeds(rng, draws), min(max(draws // together, _LEAST_GROUPS), draws))
        caps = np.array([stretch.cap(feedback)])
        summarise = partial(_summarised, events, simulator, stretch.parameters.coef[None], caps)
        tables, exploded = zip(*in_threads(summarise, groups), strict=True)
        yield Comparison(network_statistics(events, [observed], stretch.end)[0], np.concatenate(tables), sum(exploded))


def _summarised(events: Events, simulator: Simulator, coefs: Array, caps: Array, seeds: Array) -> tuple[Array, int]:
    """The statistics of some draws, and how many of them exploded."""
    draws = [simulator.draw(coefs, caps, seed) for seed in seeds.tolist()]
    table = network_statistics(events, [draw.records for draw in draws], simulator.segments["end"][-1])
    return table, sum(draw.exploded for draw in draws)
