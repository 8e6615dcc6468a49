"""Simulating the batches after the end of the data, along drawn paths of the coefficients."""

import itertools
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from remtide.data.events import EVENT
from remtide.data.observation import Observation
from remtide.data.period import SEGMENT, observed_segments
from remtide.effects.columns import Stage
from remtide.engine.parameters import Parameters
from remtide.engine.replay import Replay
from remtide.engine.state import State
from remtide.likelihoods.building import likelihood_from, state_at
from remtide.likelihoods.exact import Likelihood
from remtide.prediction.simulation.bounds import Bound
from remtide.prediction.simulation.replicas import explosion_limit, overshoot
from remtide.prediction.simulation.simulator import Draw, Simulator, even_times
from remtide.statespace.discount import Discounted
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.learned import Learned
from remtide.statespace.run import Run
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_count
from remtide.support.executors import executor_map
from remtide.support.parallel import in_threads
from remtide.support.progress import track

_RECENT_EVENTS = 200
_TASKS = 16


@dataclass(frozen=True, eq=False)
class Origin:
    """The end of the data, and the batches that follow it."""

    state: State
    batches: Array  # the last one seen, whose rest may be empty, then the horizon
    segments: Array
    recent: Likelihood  # the likelihood of the last stretch, from which the bound is taken
    counts: Array  # of the batches seen

    @staticmethod
    def after(run: Run, horizon: int, observation: Observation | None = None) -> "Origin":
        """`observation` is that of the future, if more is known of it than the run's own."""
        model, seen = run.model, run.table
        schedule = replace(run.schedule, observation=observation or run.schedule.observation)
        events, period = model.events, model.period
        horizon = check_count("horizon", horizon, 1, limits.BATCHES)
        batches = np.concatenate([seen[-1:], schedule.following(seen["end"][-1], horizon)])
        positions = np.array([events.before(time) for time in (*np.maximum(seen["start"], period.start), period.end)])
        # A batch's length back from the end, or further if that holds too few events to show short-lived effects.
        few = events.records["time"][max(positions[-1] - _RECENT_EVENTS, 0)]
        since = max(min(events.clock.next_tick(period.end - (seen["end"] - seen["start"])[-1]), few), period.start)
        stretch = observed_segments(events.clock, events.observation, np.array([since]), np.array([period.end]))
        recent = likelihood_from(
            run.last_state if since == seen["start"][-1] else state_at(model, since), stretch, period.end
        )
        return Origin(
            recent.replay.final,
            batches,
            schedule.segments(batches, period.end, batches["end"][-1]),
            recent,
            np.diff(positions),
        )

    def paths(
        self, dynamics: Learned | Discounted, seen: Observations, phase: Array, draws: int, rng: np.random.Generator
    ) -> Array:
        """Coefficients [draw, batch, coefficient] for `batches`.

        The baseline makes up for the effects' moves only to first order, and the total rate is convex in
        them. Where the overall rate is what was learned, the rest is made up here, over the recent events.
        """
        paths = dynamics.paths(seen, phase, self.batches["phase"][1:], draws, rng)
        if dynamics.moves_activity and len(events := self.recent.sample(0)):
            rated = self.recent.model.stages[: events.shape[1]] != Stage.RECEIVER
            centred = (events - events.mean(axis=0)) * rated
            for batch in paths.swapaxes(0, 1):
                moves = (batch - batch.mean(axis=0)) @ centred.T
                top = moves.max(axis=1)
                batch[:, 0] -= top + np.log(np.exp(moves - top[:, None]).mean(axis=1))
        return paths

    def given_counts(self, n_events: Any) -> Array:
        """Events in each batch, for ordinal timing. The rest of the last batch gets its share of the next."""
        if n_events is None:
            raise RemtideError(
                "Ordinal timing does not model the number of events. Give it for each batch with n_events=."
            )
        wanted = [check_count("n_events", count, 0, limits.EVENTS) for count in np.atleast_1d(n_events).tolist()]
        if len(wanted) not in (1, len(self.batches) - 1):
            raise RemtideError(f"n_events must be one number, or one for each of the {len(self.batches) - 1} batches.")
        counts = np.broadcast_to(wanted, len(self.batches) - 1)
        observed = np.bincount(self.segments["batch"], self.segments["end"] - self.segments["begin"])
        return np.array([round(counts[0] * observed[0] / observed[1]), *counts])


@dataclass(frozen=True, eq=False)
class Drawing:
    """Everything that decides the draws, so that any one of them can be made again."""

    simulator: Simulator
    bound: Bound
    paths: Array  # [draw, batch, coefficient]
    seeds: Array
    overshoot: float = 0.0  # taken off the baseline when simulating

    @staticmethod
    def of(
        origin: Origin,
        paths: Array,
        rng: np.random.Generator,
        feedback: str,
        given: Array | None,
        scenario: State | None = None,
        set_coef: dict[int, Array] | None = None,
    ) -> "Drawing":
        state, origin_coef = scenario or origin.state, paths[:, 0].mean(axis=0)
        for position, values in (set_coef or {}).items():
            paths[:, :, position] = values
        expected = int(origin.counts[-12:].mean() * len(origin.batches) if given is None else given.sum())
        limits.require_memory(
            8.0 * expected * len(paths), f"{len(paths):,} draws of about {expected:,} events", "Ask for fewer draws."
        )
        times = None if given is None else even_times(state, origin.segments, given)
        limit = explosion_limit(origin.counts if given is None else given)
        simulator = Simulator(state, origin.segments, expected, limit, times=times, hold=feedback == "held")
        bound = Bound.of(origin.recent, 0, Parameters(origin_coef), feedback)
        seeds, excess = rng.integers(2**63, size=len(paths)), overshoot(origin.recent, origin_coef, bound, rng)
        if state.program.attributes and bound.candidates is not None:
            # Only feedback is to be bounded: what future attributes do to the rates is let through.
            segments = np.array([(begin, end, 0) for begin, end, _ in origin.segments], SEGMENT)
            quiet = Likelihood.of(Replay.of(state, np.empty(0, EVENT), segments, segments["end"][-1]))
            bound = bound.widened(Bound.of(quiet, 0, Parameters(paths[:, -1].mean(axis=0)), feedback))
        return Drawing(simulator, bound, paths, seeds, excess)

    def one(self, draw: int) -> Draw:
        caps = self.bound.caps(self.simulator.state.program.model.with_offsets(self.paths[draw]))
        coefs = self.paths[draw] - self.overshoot * (np.arange(self.paths.shape[2]) == 0)
        return self.simulator.draw(coefs, caps, int(self.seeds[draw]))

    def outcome(self, draw: int) -> "Outcome":
        made, segments = self.one(draw), self.simulator.segments
        reached = np.searchsorted(np.ascontiguousarray(made.records["time"]), segments["end"])
        counts = np.bincount(segments["batch"], np.diff(reached, prepend=0), self.paths.shape[1]).astype(np.int64)
        return Outcome(
            counts,
            np.array([made.records["sender"], made.records["receiver"]]),
            made.bounded,
            made.stopped_in,
            made.blamed,
        )

    def run(self, executor: Any = None, label: str = "Simulating") -> "Outcomes":
        draws = len(self.paths)
        if executor is None:
            return Outcomes(
                list(track(in_threads(self.outcome, range(draws)), label, draws)), self.simulator.most_in_batch
            )
        state, events = self.simulator.state, self.simulator.state.program.model.events
        model = replace(state.program.model, events=replace(events, records=self.simulator.marks, extras=None))
        simulator = replace(self.simulator, state=state.packed(model))
        cuts = np.unique(np.linspace(0, draws, _TASKS + 1).astype(int))
        tasks = [
            Drawing(simulator, self.bound, self.paths[a:b], self.seeds[a:b], self.overshoot)
            for a, b in itertools.pairwise(cuts)
        ]
        parts = track(executor_map(executor, Drawing.run, tasks), label, len(tasks))
        return Outcomes([outcome for part in parts for outcome in part.draws], simulator.most_in_batch)


@dataclass(frozen=True)
class Outcome:
    counts: Array
    ends: Array  # [side, event]
    bounded: int
    stopped_in: int
    blamed: str


@dataclass(frozen=True, eq=False)
class Outcomes:
    draws: list[Outcome]
    limit: int

    @cached_property
    def counts(self) -> Array:
        """[draw, batch]. From the batch in which a draw was stopped, it counts as having reached the limit."""
        counts = np.array([draw.counts for draw in self.draws])
        stopped = np.array([draw.stopped_in for draw in self.draws])[:, None]
        return np.where((stopped >= 0) & (np.arange(counts.shape[1]) >= stopped), self.limit, counts)

    @property
    def exploded(self) -> Counter[str]:
        """How many draws were stopped, by the term that added most to the rate."""
        return Counter(draw.blamed for draw in self.draws if draw.stopped_in >= 0)

    @property
    def bounded_share(self) -> float:
        return sum(draw.bounded for draw in self.draws) / max(sum(draw.ends.shape[1] for draw in self.draws), 1)
