"""From a model to the likelihood of its period."""

import numpy as np

from remtide.data.events import records_between
from remtide.data.period import observed_segments
from remtide.effects.model import Model
from remtide.effects.settled import SetSampling
from remtide.engine.costs import announce, require_room_for_paths
from remtide.engine.program import Program, compile_program
from remtide.engine.replay import Replay
from remtide.engine.state import State
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.exact_sets import ExactSets
from remtide.likelihoods.of_sets import by_message
from remtide.likelihoods.sampled_sets import SampledSets
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError


def program_of(model: Model, sampled: bool = False) -> Program:
    specification = model.specification
    reads_given_dyads = specification.samples_sets or (specification.has_no_exact_sum and specification.chooses_dyads)
    return compile_program(specification, model.events.network, model.risk, sampled or reads_given_dyads)


def paired_coefficients(model: Model) -> Array:
    """[coefficient]: whether its term is summed through channels, so that accounts do not divide it among the dyads."""
    specification = model.specification
    if not any(term.is_dense for term in specification.terms):
        return np.zeros(specification.size, bool)
    return program_of(model, sampled=True).terms["paired"][: specification.size]


def state_at(program: Program, records: Array, time: float) -> State:
    """The raw state that the events before this time leave."""
    earlier = records_between(records, -np.inf, time)
    require_room_for_paths(program, earlier)
    return State.empty(program).advance(earlier, time)


def _replay_from(state: State, records: Array, segments: Array, until: float, batches: int) -> Replay:
    program = state.program
    later = records_between(records, state.now, until)
    first_observed = segments["begin"][:1].min(initial=until)
    program.risk.check(program.network, records_between(later, first_observed, until))
    require_room_for_paths(program, later)
    return Replay.of(state, later, segments, until, batches)


def likelihood_of_replay(replay: Replay, records: Array) -> Likelihood:
    """The records are those of the whole history, which the terms of sets read."""
    specification = replay.specification
    if specification.family.counts != "messages":
        return Likelihood.of(replay)
    messages, sets = by_message(replay)
    if not specification.chooses_sets:
        return Likelihood.of(messages)
    if not specification.samples_sets:
        return ExactSets.of_messages(messages, sets)
    sampling = specification.settled.sets or SetSampling()
    return SampledSets.of_messages(messages, sets, records_between(records, -np.inf, replay.final.now), sampling)


def _announced(replay: Replay, records: Array) -> Likelihood:
    if not replay.specification.samples_sets:
        announce(replay)
    return likelihood_of_replay(replay, records)


def likelihood_from(state: State, records: Array, segments: Array, until: float, batches: int = 1) -> Likelihood:
    """The likelihood of the records between the state and `until`, which were observed in these segments."""
    return _announced(_replay_from(state, records, segments, until, batches), records)


def period_replay(model: Model, edges: list[float], sampled: bool = False) -> Replay:
    """The replay of the batches between these edges, which starts from the history before the first."""
    events = model.events
    segments = observed_segments(events.clock, events.observation, np.array(edges[:-1]), np.array(edges[1:]))
    state = state_at(program_of(model, sampled), events.records, edges[0])
    return _replay_from(state, events.records, segments, edges[-1], len(edges) - 1)


def period_likelihood(model: Model, edges: list[float]) -> Likelihood:
    return _announced(period_replay(model, edges), model.events.records)


def whole_replay(model: Model, sampled: bool = False) -> Replay:
    """The model's period as one batch. With `sampled`, only given dyads will be read."""
    period = model.period
    if model.n_events:
        replay = period_replay(model, [period.start, period.end], sampled)
        if replay.counts[0]:
            return replay
    show = model.events.clock.show
    counted = model.specification.family.counts
    raise RemtideError(f"There are no {counted} to model from {show(period.start)} to {show(period.end)}.")


def whole_likelihood(model: Model, sampled: bool = False) -> Likelihood:
    replay = whole_replay(model, sampled)
    return (likelihood_of_replay if sampled else _announced)(replay, model.events.records)
