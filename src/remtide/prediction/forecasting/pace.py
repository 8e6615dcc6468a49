"""How fast time passes for the events of a network.

It stands still while nobody observes, and otherwise passes as the formula's calendar and context say.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.data.events import EVENT
from remtide.engine.program import Program
from remtide.engine.replay import Replay
from remtide.engine.state import State
from remtide.engine.statistics import statistics_of
from remtide.support.arrays import TINY, Array

_WIDEST_LOG_RANGE = 50.0


@dataclass(frozen=True)
class Pace:
    """Stretches of observed time, each within one batch. Every field is [stretch].

    A time's position is the number of its batch, plus the share of that batch's exposure that lies before it.
    """

    begins: Array
    ends: Array
    batch: Array
    statistics: Array  # [stretch, term]: 0 for the terms that differ between dyads
    exposures: Array

    @staticmethod
    def of(program: Program, segments: Array, coef: Array) -> "Pace":
        """Under these coefficients, but without the baseline."""
        specification = program.specification
        begins, ends, batch = (segments[field] for field in ("begin", "end", "batch"))
        is_baseline = np.array([term.is_baseline for term in specification.terms])
        is_of_time = np.array([term.is_of_time_alone for term in specification.terms]) & ~is_baseline
        statistics = np.tile(is_baseline.astype(float), (len(segments), 1))
        if is_of_time.any() and not specification.is_ordinal:
            replay = Replay.of(State.empty(program), np.empty(0, EVENT), segments, ends[-1], batch[-1] + 1)
            begins, ends, batch, steps = _cut_by_steps(segments, replay.steps.exposure)
            anyone = np.zeros(len(steps), int)
            statistics = statistics_of(replay, steps, anyone, anyone, anyone)[0].T * is_of_time + is_baseline
        logs = (statistics * is_of_time) @ specification.with_offsets(coef)
        logs = np.clip(logs - np.median(logs), -_WIDEST_LOG_RANGE, _WIDEST_LOG_RANGE)
        return Pace(begins, ends, batch, statistics, (ends - begins) * np.exp(logs))

    @cached_property
    def of_batches(self) -> Array:
        """[batch]: its exposure."""
        return np.bincount(self.batch, self.exposures)

    @cached_property
    def _edges(self) -> Array:
        """[stretch + 1]: the position at which each begins, and that at which the last ends."""
        edges = np.append(0.0, np.cumsum(self.exposures / np.maximum(self.of_batches[self.batch], TINY)))
        firsts = np.flatnonzero(np.diff(self.batch, prepend=-1))
        edges[firsts] = self.batch[firsts]  # the sums are whole numbers there, but for rounding
        edges[-1] = self.batch[-1] + 1
        return np.maximum.accumulate(edges)

    def position(self, times: Array | float) -> Array:
        knots = np.column_stack([self.begins, self.ends]).ravel()
        return np.interp(times, knots, np.repeat(self._edges, 2)[1:-1])

    def time_at(self, positions: Array) -> Array:
        """The time at each of these positions, which is always an observed one."""
        edges = self._edges
        stretch = np.clip(np.searchsorted(edges, positions, "right") - 1, 0, len(self.begins) - 1)
        share = (positions - edges[stretch]) / np.maximum(np.diff(edges)[stretch], TINY)
        times = self.begins[stretch] + share * (self.ends - self.begins)[stretch]
        return np.clip(times, self.begins[stretch], np.nextafter(self.ends[stretch], -np.inf))

    def factor(self, batch: int, change: Array) -> float:
        """By how much a `change` [term] in the coefficients multiplies a batch's exposure."""
        own = self.batch == batch
        logs = np.minimum(self.statistics[own] @ change, _WIDEST_LOG_RANGE)
        return float(np.average(np.exp(logs), weights=self.exposures[own] + TINY))


def _cut_by_steps(segments: Array, exposures: Array) -> tuple[Array, Array, Array, Array]:
    """The begin, end, batch and step of each stretch that lies within one segment and one step."""
    observed = np.cumsum(segments["end"] - segments["begin"])
    stepped = np.cumsum(exposures)
    cuts = np.unique(np.concatenate([[0.0], observed, np.minimum(stepped[:-1], observed[-1])]))
    middles = (cuts[:-1] + cuts[1:]) / 2
    segment = np.minimum(np.searchsorted(observed, middles), len(segments) - 1)
    steps = np.minimum(np.searchsorted(stepped, middles), len(stepped) - 1)
    shift = segments["end"][segment] - observed[segment]
    begins = np.maximum(cuts[:-1] + shift, segments["begin"][segment])
    return begins, np.maximum(cuts[1:] + shift, begins), segments["batch"][segment], steps
