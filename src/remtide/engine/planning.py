"""Cutting a replay's steps into pieces for threads.

Work is counted in dyads visited. It only decides where time is cut, never from the number of threads or from other
batches, so that every machine adds the same pieces in the same order.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from remtide.engine.program import Program
from remtide.support.arrays import Array

USUAL_PIECES = 16
_STEP_WORK = 150  # of starting on a step
_CHANGE_WORK = 3  # of one change to raw state
_PARTS_AS_COSTLY_AS_A_VISIT = 200  # pairs of parts, whose products are summed for each dyad
_DYADS_PER_VISIT_FOR_SPREADS = 8
_LEAST_PIECE = 150_000
_MOST_PIECE = 40_000_000
_RESCANS_PER_PIECE = 10  # at least, as each piece begins with one
_MOST_DRAFT_STEPS = 128
_DRAFT_SAVING = 40  # how many times less work a long draft is than the exact pass
_LEAST_THINNING = 6
_MOST_THINNING = 24


@dataclass(frozen=True)
class Piece:
    """Steps that one thread walks in one call."""

    steps: Array
    weights: Array  # [step]: its exposure, or with ordinal timing its events


class Planner:
    def __init__(self, program: Program, steps: Array, bounds: Array) -> None:
        self._program = program
        self._steps = steps
        self._bounds = bounds
        self._plans: dict[tuple[int | None, bool], list[Piece]] = {}

    def work(self, batch: int | None = None) -> float:
        """Roughly the dyads visited in one evaluation of a batch, or of all."""
        return float(self._work(self._steps[self._span(batch)], self._program.rescans).sum())

    def pieces(self, batch: int | None, draft: bool = False) -> list[Piece]:
        """Of one batch, or of all. A draft has few steps, each standing for its neighbours, or no piece at all."""
        if (batch, draft) not in self._plans:
            self._plans[batch, draft] = self._plan(batch, draft)
        return self._plans[batch, draft]

    def thinned(self, batch: int | None, events: int) -> tuple[list[Piece], int]:
        """Every so many steps, which hold at least these events, and that number. Where dyads compete, none."""
        span = self._span(batch)
        every = min(int(self._steps["count"][span].sum()) // events, _MOST_THINNING)
        if self._program.specification.chooses_dyads or every < _LEAST_THINNING:
            return [], 1
        return [
            Piece(piece.steps[::every].copy(), piece.weights[::every].copy()) for piece in self.pieces(batch)
        ], every

    def cuts_for_spreads(self) -> list[int]:
        """Where to cut the steps for standardising."""
        if not self._program.spreads:
            return [0, 0]  # the kernel is still called, so that no later formula has it to compile
        return _cuts(self._steps["slots"] // _DYADS_PER_VISIT_FOR_SPREADS + _STEP_WORK, 0).tolist()

    def _plan(self, batch: int | None, draft: bool) -> list[Piece]:
        program = self._program
        span = self._span(batch)
        steps = self._steps[span]
        weights = (steps["count"] if program.ordinal else steps["exposure"]).astype(float)
        # A receiver is chosen at each event, even where no time has passed.
        chosen = np.flatnonzero(weights if program.specification.chooses_dyads else weights + steps["count"])
        weights = weights[chosen]
        work = self._work(steps, program.rescans)[chosen]
        rescan = float(self._work(steps[-1:], rescanning=True).sum())
        if draft:
            exact_work = float(work.sum()) if program.specification.chooses_dyads else 0.0
            picks, weights = _draft(weights, exact_work, rescan)
            chosen = chosen[picks]
            work = np.full(len(picks), rescan)
        spans = itertools.pairwise(_cuts(work, rescan))
        return [Piece(chosen[first:last] + span.start, weights[first:last]) for first, last in spans]

    def _span(self, batch: int | None) -> slice:
        return slice(0, len(self._steps)) if batch is None else slice(self._bounds[batch], self._bounds[batch + 1])

    def _work(self, steps: Array, rescanning: bool) -> Array:
        """Roughly what each of these consecutive steps costs."""
        specification = self._program.specification
        work = np.full(len(steps), 2.0 * len(self._program.network.roster))
        if specification.chooses_dyads:
            work += steps["slots"]
        if not rescanning:
            changes = np.diff(steps["logged"], prepend=steps["logged"][:1])
            work = np.minimum(work, steps["degrees"] + _CHANGE_WORK * changes)
        parts = len(self._program.part_term)
        return (work + _STEP_WORK) * specification.layers * (1 + parts**2 / _PARTS_AS_COSTLY_AS_A_VISIT)


def _cuts(work: Array, rescan: float) -> Array:
    """Cut steps into an even number of pieces, each long enough to repay the rescan that it starts with."""
    done = np.cumsum(work)
    total = float(done[-1]) if len(done) else 0.0
    size = max(min(total / USUAL_PIECES, _MOST_PIECE), _LEAST_PIECE, _RESCANS_PER_PIECE * rescan)
    count = max(2 * round(total / size / 2), 1)
    return np.unique([0, *np.searchsorted(done, np.arange(1, count) * total / count), len(work)])


def _draft(weights: Array, exact_work: float, rescan: float) -> tuple[Array, Array]:
    """Steps at even quantiles of the weight, and what each stands for; none where that would save little."""
    if exact_work < max(_LEAST_PIECE / 2, 3 * rescan):
        return np.empty(0, int), np.empty(0)
    rescans = exact_work / rescan
    count = min(max(int(rescans**0.5 / 1.5), int(rescans / _DRAFT_SAVING)), _MOST_DRAFT_STEPS)
    share = weights.sum() / count
    picks, times = np.unique(np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) * share), return_counts=True)
    return picks, times * share
