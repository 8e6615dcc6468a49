"""Simulating the observed period again under a fit, and comparing that with what happened."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from remtide.data.events import Events, Reading, in_order, joined
from remtide.data.period import observed_segments
from remtide.effects.model import Model
from remtide.engine.parameters import Parameters
from remtide.engine.state import State
from remtide.likelihoods.building import state_at
from remtide.likelihoods.exact import Likelihood
from remtide.prediction.simulation.bounds import Bound
from remtide.prediction.simulation.from_formula import require_calm
from remtide.prediction.simulation.simulator import Draw, Simulator, even_times
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.parallel import in_threads

_PILOT_DRAWS = 16
_SUMMARISED_AT_ONCE = 50_000  # events and actors
_LEAST_GROUPS = 4
_SUMMARY_BYTES = 200  # for each event and actor
_PATHS_AT_ONCE = 500_000
DEGREE_QUANTILES = (0.5, 0.9, 1.0)
STATISTICS = (
    "events",
    "out-degree, median",
    "out-degree, 90%",
    "out-degree, largest",
    "in-degree, median",
    "in-degree, 90%",
    "in-degree, largest",
    "reciprocity",
    "repetition",
    "closed triads",
    "wait, median",
    "wait, 90%",
)


@dataclass(frozen=True)
class Stretch:
    """One batch of a fit."""

    likelihood: Likelihood
    position: int
    start: float
    end: float
    parameters: Parameters


def explosion_limit(counts: Array) -> int:
    """A simulated batch with more events than this has exploded."""
    return max(20 * int(counts.max(initial=0)), 2000)


def _simulator(
    state: State, starts: Array, ends: Array, counts: Array, feedback: str, actor_effects: Array | None
) -> Simulator:
    events = state.program.model.events
    segments = observed_segments(events.clock, events.observation, starts, ends)
    times = even_times(state, segments, counts) if state.program.ordinal else None
    return Simulator(
        state,
        segments,
        int(counts.sum()),
        explosion_limit(counts),
        times=times,
        hold=feedback == "held",
        actor_effects=actor_effects,
    )


def _cap(stretch: Stretch, feedback: str) -> float:
    bound = Bound.of(stretch.likelihood, stretch.position, stretch.parameters, feedback)
    return float(bound.caps(stretch.likelihood.model.with_offsets(stretch.parameters.coef[None]))[0])


def replica(
    model: Model, stretches: Iterable[Stretch], actor_effects: Array | None, feedback: str, rng: np.random.Generator
) -> Events:
    """The whole period again. Each batch's rates are bounded by its own busiest observed dyad."""
    rows = [
        (each.start, each.end, each.likelihood.count(each.position), each.parameters.coef, _cap(each, feedback))
        for each in stretches
    ]
    starts, ends, counts, coefs, caps = (np.array(column) for column in zip(*rows, strict=True))
    simulator = _simulator(state_at(model, starts[0]), starts, ends, counts, feedback, actor_effects)
    draw = next(in_threads(lambda seed: simulator.draw(coefs, caps, seed), [int(rng.integers(2**63))]))
    require_calm(draw, model.events.clock)
    return as_events(
        model.events, model.events.records[: model.events.before(starts[0])], draw, model.period.start, ends[-1]
    )


def overshoot(recent: Likelihood, coef: Array, bound: Bound, rng: np.random.Generator) -> float:
    """What to take off the baseline, so that simulating an observed stretch gives what the fit expects of it.

    Real dyads level off in ways that the model does not know of, so even bounded feedback can run high.
    What chance could explain is left alone, which leaves a model that is right almost untouched.
    """
    state, model, events = recent.replay.initial, recent.model, recent.count(0)
    if not model.has_baseline or bound.candidates is None or not 0 < 2 * events <= model.events.before(state.now):
        return 0.0
    expected = events - recent.evaluate(coef, 0, second=False).gradient[0]
    counts = np.array([max(events, min(expected, 100 * events))], int)
    simulator = _simulator(state, np.array([state.now]), np.array([recent.replay.final.now]), counts, "bounded", None)
    caps, seeds = (
        bound.caps(state.program.model.with_offsets(coef[None])),
        rng.integers(2**63, size=_PILOT_DRAWS).tolist(),
    )

    def log_ratios(cut: float) -> Array:
        lowered = (coef - cut * (np.arange(len(coef)) == 0))[None]
        sizes = np.fromiter(in_threads(lambda seed: len(simulator.draw(lowered, caps, seed).records), seeds), float)
        return np.log((sizes + 0.5) / (expected + 0.5))

    ratios = log_ratios(0.0)
    # The fit's expectation already follows the observed events, so only part of a draw's spread is chance here.
    chance = max(ratios.var(ddof=1) - 1 / (expected + 1), 0) + ratios.var(ddof=1) / _PILOT_DRAWS
    excess = float(ratios.mean() * max(1 - 4 * chance / max(ratios.mean() ** 2, 1e-12), 0))
    cut = excess
    for _ in range(2 if abs(excess) > 0.03 else 0):
        # Feedback amplifies a change of the baseline, so a smaller one is enough.
        cut = excess / np.clip((ratios.mean() - log_ratios(cut).mean()) / cut, 1, 10)
    return float(cut)


def as_events(like: Events, past: Array, draw: Draw, start: float, end: float) -> Events:
    records = joined([past, in_order(draw.records)])
    return replace(like, records=records, start=start, end=float(end), extras=None, reading=Reading())


def goodness_of_fit(
    model: Model, stretches: Iterable[Stretch], draws: int, feedback: str, rng: np.random.Generator
) -> Iterator[tuple[Array, Array, int]]:
    """For each batch: its statistics, those [draw, statistic] simulated from its observed past, and how many
    exploded.
    """
    events, state = model.events, None
    for stretch in stretches:
        state = (
            stretch.likelihood.replay.initial
            if state is None or stretch.likelihood.replay.initial.now > state.now
            else state
        )
        state = state.advance(events.records[events.before(state.now) : events.before(stretch.start)], stretch.start)
        observed = events.records[events.before(stretch.start) : events.before(stretch.end)]
        counts, caps = np.array([len(observed)]), np.array([_cap(stretch, feedback)])
        simulator = _simulator(
            state,
            np.array([stretch.start]),
            np.array([stretch.end]),
            counts,
            feedback,
            stretch.parameters.actor_effects,
        )
        # Small draws are summarised together, which is faster, and large ones are dropped as soon as they have been.
        together = max(_SUMMARISED_AT_ONCE // (len(observed) + len(events.roster)), 1)
        groups = np.array_split(rng.integers(2**63, size=draws), min(max(draws // together, _LEAST_GROUPS), draws))
        found = list(in_threads(partial(_summarised, events, simulator, stretch.parameters.coef[None], caps), groups))
        simulated = np.concatenate([table for table, _ in found])
        yield network_statistics(events, [observed])[0], simulated, sum(exploded for _, exploded in found)


def _summarised(events: Events, simulator: Simulator, coefs: Array, caps: Array, seeds: Array) -> tuple[Array, int]:
    """The statistics of some draws, and how many of them exploded."""
    draws = [simulator.draw(coefs, caps, seed) for seed in seeds.tolist()]
    return network_statistics(events, [draw.records for draw in draws]), sum(draw.stopped_in >= 0 for draw in draws)


def _closed_paths(ties: Any) -> Array:
    """Each actor's two-paths that a tie closes. Around a hub there are too many paths to hold all at once."""
    paths = np.cumsum(ties @ ties.sum(axis=1))
    cuts = np.unique([0, *np.searchsorted(paths, np.arange(_PATHS_AT_ONCE, paths[-1], _PATHS_AT_ONCE)), len(paths)])
    blocks = (ties[first:last] for first, last in itertools.pairwise(cuts))
    return np.concatenate([((block @ ties) * block).sum(axis=1) for block in blocks])


def network_statistics(events: Events, histories: list[Array]) -> Array:
    """[history, statistic], in the order of STATISTICS; NaN where one has no meaning."""
    from scipy import sparse

    actors, count = len(events.roster), len(histories)
    sizes = np.array([len(records) for records in histories])
    limits.require_memory(_SUMMARY_BYTES * float(sizes.sum() + count * actors), "Summarising a network", "")
    records, owner = joined(histories), np.repeat(np.arange(count), sizes)
    # The histories lie along the diagonal of one large network, so that each measure is one operation.
    senders, receivers = owner * actors + records["sender"], owner * actors + records["receiver"]
    if not events.directed:
        senders, receivers = np.concatenate([senders, receivers]), np.concatenate([receivers, senders])
    ties = sparse.csr_array((np.ones(len(senders)), (senders, receivers)), shape=(count * actors,) * 2).sign()

    def totals(by_actor: Array) -> Array:
        return by_actor.reshape(count, actors).sum(axis=1)

    columns = [sizes]
    for ends, role in zip((senders, receivers), events.roster.roles, strict=True):
        columns += list(
            np.quantile(
                np.bincount(ends, minlength=count * actors).reshape(count, actors)[:, role], DEGREE_QUANTILES, axis=1
            )
        )
    dyads, one_mode = totals(ties.sum(axis=1)), np.nan if events.roster.two_mode else 1.0
    with np.errstate(invalid="ignore", divide="ignore"):
        columns.append(totals((ties * ties.T).sum(axis=1)) / dyads * (one_mode if events.directed else np.nan))
        columns.append(1 - dyads / (sizes * (2 - events.directed)))
        ties = sparse.triu(ties, 1, "csr") + sparse.tril(ties, -1, "csr")
        two_paths = totals(ties @ ties.sum(axis=1)) - totals((ties * ties.T).sum(axis=1))
        columns.append(totals(_closed_paths(ties)) / two_paths * one_mode)
    waits = (
        pl.DataFrame({"owner": owner, "time": records["time"]})
        .group_by("owner")
        .agg(pl.col("time").diff().quantile(share, "linear").alias(str(share)) for share in (0.5, 0.9))
    )
    quantiles = np.full((count, 2), np.nan)
    if not events.clock.resolution:
        quantiles[waits["owner"].to_numpy()] = waits.drop("owner").to_numpy()
    return np.column_stack([*columns, quantiles])
