"""Simulating the batches after the end of the data, along drawn paths of the coefficients."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from remtide.data.events import EVENT
from remtide.engine.parameters import Parameters
from remtide.engine.replay import Replay
from remtide.engine.state import State
from remtide.likelihoods.exact import Likelihood
from remtide.prediction.origin import Origin
from remtide.prediction.simulation.bounds import Bound, Feedback
from remtide.prediction.simulation.overshoot import overshoot
from remtide.prediction.simulation.replicas import explosion_limit
from remtide.prediction.simulation.simulator import Draw, Simulator, even_times, marks_before
from remtide.support import limits
from remtide.support.aliases import Executor
from remtide.support.arrays import Array, new_seeds
from remtide.support.executors import executor_map, task_spans
from remtide.support.parallel import in_threads
from remtide.support.progress import track

_BATCHES_THAT_SIZE_A_DRAW = 12  # the latest ones
_BYTES_PER_EVENT = 8  # in an outcome


@dataclass(frozen=True)
class Outcome:
    """What is kept of one draw."""

    counts: Array  # [batch]
    ends: Array  # [side, event]
    bounded: int  # these three are as in `Draw`
    stopped_in: int | None
    blamed: str


@dataclass(frozen=True, eq=False)
class Outcomes:
    draws: list[Outcome]
    limit: int  # of the events in a batch

    @cached_property
    def counts(self) -> Array:
        """[draw, batch]. From the batch in which a draw was stopped, it counts as having reached the limit."""
        counts = np.array([draw.counts for draw in self.draws])
        for own, draw in zip(counts, self.draws, strict=True):
            if draw.stopped_in is not None:
                own[draw.stopped_in :] = self.limit
        return counts

    @property
    def exploded(self) -> Counter[str]:
        """How many draws were stopped, by the term that added most to the rate."""
        return Counter(draw.blamed for draw in self.draws if draw.stopped_in is not None)

    @property
    def bounded_share(self) -> float:
        return sum(draw.bounded for draw in self.draws) / max(sum(draw.ends.shape[1] for draw in self.draws), 1)


@dataclass(frozen=True, eq=False)
class Drawing:
    """Everything that decides the draws, so that any one of them can be made again."""

    simulator: Simulator
    bound: Bound
    paths: Array  # [draw, batch, coefficient]
    seeds: Array  # [draw]
    overshoot: float = 0.0  # taken off the baseline when simulating

    @staticmethod
    def of(
        origin: Origin,
        paths: Array,
        rng: np.random.Generator,
        feedback: Feedback,
        given: Array | None = None,
        scenario: State | None = None,
        set_coef: dict[int, Array] | None = None,
    ) -> "Drawing":
        """Along these paths.

        Args:
            given: With ordinal timing, the events of each batch.
            scenario: The origin's state under other attributes or actors.
            set_coef: Values [batch] that take the place of the drawn ones, by the coefficient's position.
        """
        state = scenario or origin.state
        coef_at_origin = paths[:, 0].mean(axis=0)
        if set_coef:
            paths = paths.copy()
            for position, values in set_coef.items():
                paths[:, :, position] = values
        simulator = _simulator(origin, state, len(paths), feedback, given)
        bound = Bound.of(origin.recent, 0, Parameters(coef_at_origin), feedback)
        seeds = new_seeds(rng, len(paths))
        excess = overshoot(origin.events, origin.recent, coef_at_origin, bound, rng)
        if (state.program.attributes or state.program.networks) and bound.candidates is not None:
            # Only feedback is to be bounded: what future attributes do to the rates is let through.
            as_one_batch = origin.segments.copy()
            as_one_batch["batch"] = 0
            without_events = Likelihood.of(Replay.of(state, np.empty(0, EVENT), as_one_batch, as_one_batch["end"][-1]))
            bound = bound.widened(Bound.of(without_events, 0, Parameters(paths[:, -1].mean(axis=0)), feedback))
        return Drawing(simulator, bound, paths, seeds, excess)

    def one(self, draw: int) -> Draw:
        coefs = self.paths[draw].copy()
        caps = self.bound.caps(self.simulator.specification.with_offsets(coefs))
        coefs[:, 0] -= self.overshoot
        return self.simulator.draw(coefs, caps, int(self.seeds[draw]))

    def outcome(self, draw: int) -> Outcome:
        made = self.one(draw)
        segments = self.simulator.segments
        by_segment = np.diff(np.searchsorted(np.ascontiguousarray(made.records["time"]), segments["end"]), prepend=0)
        counts = np.bincount(segments["batch"], by_segment, self.paths.shape[1]).astype(np.int64)
        ends = np.array([made.records["sender"], made.records["receiver"]])
        return Outcome(counts, ends, made.bounded, made.stopped_in, made.blamed)

    def run(self, executor: Executor | None = None) -> Outcomes:
        draws = len(self.paths)
        if executor is None:
            outcomes = list(track(in_threads(self.outcome, range(draws)), "Simulating", draws))
        else:
            packed = replace(self, simulator=replace(self.simulator, state=self.simulator.state.packed()))
            tasks = [
                replace(packed, paths=self.paths[first:last], seeds=self.seeds[first:last])
                for first, last in task_spans(draws)
            ]
            parts = track(executor_map(executor, Drawing.run, tasks), "Simulating", len(tasks))
            outcomes = [outcome for part in parts for outcome in part.draws]
        return Outcomes(outcomes, self.simulator.most_in_batch)


def _simulator(origin: Origin, state: State, draws: int, feedback: Feedback, given: Array | None) -> Simulator:
    if given is None:
        expected = int(origin.counts[-_BATCHES_THAT_SIZE_A_DRAW:].mean() * len(origin.batches))
    else:
        expected = int(given.sum())
    limits.require_memory(
        _BYTES_PER_EVENT * expected * draws, f"{draws:,} draws of about {expected:,} events", "Ask for fewer draws."
    )
    return Simulator(
        state,
        origin.segments,
        marks_before(origin.events, origin.segments["begin"][0]),
        expected,
        explosion_limit(origin.counts if given is None else given),
        times=None if given is None else even_times(origin.events.clock, origin.segments, given),
        hold=feedback == "held",
    )
