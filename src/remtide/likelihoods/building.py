"""From a model to the likelihood of its period."""

import numpy as np

from remtide.data.period import observed_segments
from remtide.effects.model import Model
from remtide.engine.costs import announce, require_room_for_paths
from remtide.engine.program import compile_model
from remtide.engine.replay import Replay
from remtide.engine.state import State
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError


def state_at(model: Model, time: float, sampled: bool = False) -> State:
    """The raw state that the events before this time leave."""
    program, records = compile_model(model, sampled), model.events.records[: model.events.before(time)]
    require_room_for_paths(program, records)
    return State.empty(program).advance(records, time)


def likelihood_from(state: State, segments: Array, until: float, batches: int = 1) -> Likelihood:
    model = state.program.model
    events = model.events
    records = events.records[events.before(state.now) : events.before(until)]
    model.risk.check(
        events, records[events.before(segments["begin"][:1].min(initial=until)) - events.before(state.now) :]
    )
    require_room_for_paths(state.program, records)
    replay = Replay.of(state, records, segments, until, batches)
    announce(replay)
    return Likelihood.of(replay)


def whole_likelihood(model: Model, sampled: bool = False) -> Likelihood:
    """The model's period as one batch."""
    events, period = model.events, model.period
    segments = observed_segments(events.clock, events.observation, np.array([period.start]), np.array([period.end]))
    if len(segments):
        likelihood = likelihood_from(state_at(model, period.start, sampled), segments, period.end)
        if likelihood.count(0):
            return likelihood
    show = events.clock.show
    raise RemtideError(f"There are no events to model from {show(period.start)} to {show(period.end)}.")
