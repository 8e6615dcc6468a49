"""Deciding how a replay's steps are summed, and cutting them into pieces for threads.

Work is counted in dyads visited. It never depends on the number of threads, so that every machine adds the same pieces
in the same order.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.engine.hubs import HubPlan
from remtide.engine.kernels.layout import Graph
from remtide.engine.kernels.walk import Timeline
from remtide.engine.program import Program
from remtide.engine.stretches import Costs, Holding, Stretch, length_of, stretch_by_layer
from remtide.support.arrays import Array

USUAL_PIECES = 16
_STEP_WORK = 150  # of starting on a step
_CHANGE_WORK = 3  # of one change to raw state
_MEMBERSHIP_WORK = 5
_PARTS_AS_COSTLY_AS_A_VISIT = 200  # pairs of parts, whose products are summed for each dyad
_DYADS_PER_VISIT_FOR_SPREADS = 8
_LEAST_PIECE = 150_000
_MOST_PIECE = 40_000_000
_RESCANS_PER_PIECE = 10  # at least, as each piece begins with one
_MOST_DRAFT_STEPS = 128
_DRAFT_SAVING = 40  # how many times less work a long draft is than the exact pass
_DRAFT_STEPS_PER_LOG_SCALE = 4  # more steps for each e-fold change in a standard deviation
_FIRST_STEPS = 4  # each of which stands for itself alone
_LEAST_THINNING = 6
_MOST_THINNING = 24
_GLIMPSES_IN_ALL = 40  # how many times longer than one of them the period is
_LONG_LOG = 100_000  # entries

# The most by which a log weight is let drift. `moments.shift` then leaves a relative error of at most 1.3e-9 in the
# total.
TOLERANCE = 2e-3
LEAST_WORK_TO_DRIFT = 2_000_000  # below this, summing every step afresh takes no time that anyone would notice
_USUAL_LOG_WEIGHT = 8.0  # of the dyad that standardised terms favour most


@dataclass(frozen=True)
class Piece:
    """Steps that one thread walks."""

    steps: Array
    weights: Array  # [step]: its exposure, or with ordinal timing its events
    stretches: tuple[Stretch, ...] = ()  # by default all steps are one, with their own clocks
    tolerance: float = 0.0
    work: float = 0.0

    @staticmethod
    def joined(pieces: "list[Piece]") -> "Piece":
        return Piece(
            np.concatenate([piece.steps for piece in pieces]),
            np.concatenate([piece.weights for piece in pieces]),
            tuple(each for piece in pieces for each in piece.stretches or (Stretch(len(piece.steps)),)),
            pieces[0].tolerance,
            sum(piece.work for piece in pieces),
        )


class Planner:
    def __init__(self, program: Program, timeline: Timeline, bounds: Array, graph: Graph, slots: int) -> None:
        self._program = program
        self._timeline = timeline
        self._steps = timeline.steps
        self._bounds = bounds
        self._graph = graph
        self._slots = slots
        self._plans: dict[tuple[int | None, bool], list[Piece]] = {}

    def work(self, batch: int | None = None) -> float:
        """Roughly the dyads visited in one evaluation of a batch, or of all."""
        return sum(piece.work for piece in self.pieces(batch))

    @property
    def rescans_most_steps(self) -> bool:
        return self.work() > self._rescanning(self._steps).sum() / 2

    def pieces(self, batch: int | None, draft: bool = False) -> list[Piece]:
        """Of one batch, or of all. A draft has few steps, each standing for its neighbours, or no piece at all."""
        if (batch, draft) not in self._plans:
            self._plans[batch, draft] = self._draft(batch) if draft else self._exact(batch)
        return self._plans[batch, draft]

    def thinned(self, batch: int | None, events: int) -> tuple[list[Piece], list[Array]]:
        """Pieces that sum only some steps, which hold at least so many events; and those steps. Or none of either."""
        span = self._span(batch)
        if self._program.specification.chooses_dyads:
            return self._glimpses(batch, events)
        every = min(int(self._steps["count"][span].sum()) // events, _MOST_THINNING)
        pieces = [
            Piece(piece.steps[::every].copy(), piece.weights[::every].copy(), work=piece.work / every)
            for piece in (self.pieces(batch) if every >= _LEAST_THINNING else [])
        ]
        return pieces, [piece.steps for piece in pieces]

    def _glimpses(self, batch: int | None, events: int) -> tuple[list[Piece], list[Array]]:
        """Two short runs of steps, each summed at its last one alone.

        A draft has to go through the whole log instead.
        """
        span = self._span(batch)
        steps = self._steps[span]
        length = len(steps) // _GLIMPSES_IN_ALL
        if not length or steps["logged"][-1] - steps["logged"][0] < _LONG_LOG or not self.pieces(batch, draft=True):
            return [], []
        runs = [np.arange(last - length, last) + span.start for last in (len(steps) // 3, 5 * len(steps) // 6)]
        if sum(self._steps["count"][run].sum() for run in runs) < events:
            return [], []
        weights = self._steps["count" if self._program.ordinal else "exposure"]
        return [Piece(run[-1:], np.array([weights[run].sum()], float)) for run in runs], runs

    def cuts_for_spreads(self) -> list[int]:
        """Where to cut the steps for standardising."""
        return _cuts(self._steps["slots"] // _DYADS_PER_VISIT_FOR_SPREADS + _STEP_WORK, 0).tolist()

    @cached_property
    def hubs(self) -> HubPlan:
        motion = self._program.motion
        if motion.is_erratic:
            return HubPlan.without_hubs(self._graph)
        rescans = float(USUAL_PIECES + len(self._bounds))
        if motion.drifts:
            rescans += self._chances_of_rescans(slice(None)).sum()
        if motion.fades:
            # Where recent dyads are summed apart, a stretch has about the root of the listed dyads for its steps.
            duration = length_of(self._steps["clock"])
            rescans += duration / motion.half_life + min(
                duration / motion.dyad_half_life, len(self._steps) / self._slots**0.5
            )
        return HubPlan.of(self._program, self._timeline, self._graph, self._slots, rescans)

    def _span(self, batch: int | None) -> slice:
        return slice(0, len(self._steps)) if batch is None else slice(self._bounds[batch], self._bounds[batch + 1])

    def _counted(self, span: slice) -> tuple[Array, Array]:
        """The positions within the span of the steps that count, and their weights."""
        steps = self._steps[span]
        weights = (steps["count"] if self._program.ordinal else steps["exposure"]).astype(float)
        # A receiver is chosen at each event, even where no time has passed.
        chosen = np.flatnonzero(weights if self._program.specification.chooses_dyads else weights + steps["count"])
        return chosen, weights[chosen]

    def _exact(self, batch: int | None) -> list[Piece]:
        span = self._span(batch)
        chosen, weights = self._counted(span)
        if not len(chosen):
            return []
        motion = self._program.motion
        steps = self._steps[span]
        rescanning = self._rescanning(steps)[chosen]
        adjusting = rescanning if motion.is_erratic else self._adjusting(steps)[chosen]
        tolerance = 0.0
        if motion.drifts and self._program.specification.chooses_dyads and rescanning.sum() > LEAST_WORK_TO_DRIFT:
            tolerance = TOLERANCE
            adjusting = np.minimum(adjusting + self._chances_of_rescans(span)[chosen] * rescanning, rescanning)
        elif motion.drifts:
            adjusting = rescanning
        costs = Costs(steps["clock"][chosen], adjusting, rescanning)
        holding = Holding.best(self._program, costs) if motion.fades else None
        by_layer = motion.differs_by_type and self._program.specification.chooses_dyads
        work = holding.work if holding else adjusting

        pieces = []
        for first, last in itertools.pairwise(_cuts(work, float(rescanning[-1]))):
            own = slice(first, last)
            stretches: tuple[Stretch, ...] = ()
            if holding:
                stretches = holding.stretches(costs.part(own), by_layer)
            elif by_layer:
                stretches = (stretch_by_layer(costs.part(own), self._program.specification.layers),)
            pieces.append(Piece(chosen[own] + span.start, weights[own], stretches, tolerance, float(work[own].sum())))
        return pieces

    def _draft(self, batch: int | None) -> list[Piece]:
        """One step for each of some strata of equal weight; none where that would save little."""
        span = self._span(batch)
        exact_work = self.work(batch) if self._program.specification.chooses_dyads else 0.0
        rescan = float(self._rescanning(self._steps[span][-1:]).sum())
        if exact_work < max(_LEAST_PIECE / 2, 3 * rescan):
            return []
        rescans = exact_work / rescan
        count = min(max(int(rescans**0.5 / 1.5), int(rescans / _DRAFT_SAVING)), _MOST_DRAFT_STEPS)
        chosen, weights = self._counted(span)
        measure = weights * (count / weights.sum())
        if self._program.motion.drifts:
            # While a history is short its standardised values are extreme, and a few steps can outweigh all others.
            changes = self._changes_of_scale(span)[chosen]
            if span.start == 0:
                measure[:_FIRST_STEPS] += 1.0
            measure += changes * min(_DRAFT_STEPS_PER_LOG_SCALE, rescans / _RESCANS_PER_PIECE / (changes.sum() + 1))
        middles = np.cumsum(measure) - measure / 2
        firsts = np.flatnonzero(np.diff(np.floor(middles), prepend=-1))
        reached = np.cumsum(weights)
        of_strata = np.add.reduceat(weights, firsts)
        steps = chosen[np.searchsorted(reached, reached[firsts] - weights[firsts] + of_strata / 2)] + span.start
        work = self._rescanning(self._steps[steps])
        return [
            Piece(steps[first:last], of_strata[first:last], work=float(work[first:last].sum()))
            for first, last in itertools.pairwise(_cuts(work, rescan))
        ]

    def _changes_of_scale(self, span: slice) -> Array:
        """[step]: by how much the log of what any term is multiplied by differs from that at the step before."""
        scales = self._timeline.spreads[span, :, 1]
        with np.errstate(divide="ignore", invalid="ignore"):
            changes = np.abs(np.diff(np.log(scales), axis=0, prepend=np.log(scales[:1])))
        changes = np.minimum(np.nan_to_num(changes).max(axis=1, initial=0.0), 1.0)
        if self._program.motion.shares:
            changes = np.maximum(changes, 1 / (1 + np.arange(len(self._steps))[span]))
        return changes

    def _chances_of_rescans(self, span: slice) -> Array:
        """[step]: that coefficients have drifted too far."""
        return np.minimum(self._changes_of_scale(span) * _USUAL_LOG_WEIGHT / (2 * TOLERANCE), 1.0)

    def _rescanning(self, steps: Array) -> Array:
        """Roughly what each of these steps costs if it is summed afresh."""
        work = np.full(len(steps), len(self._program.network.roster) * (2.0 + self._work_of_memberships))
        if self._program.specification.chooses_dyads:
            work += steps["slots"]
        return self._scaled(work)

    def _adjusting(self, steps: Array) -> Array:
        """The same for consecutive steps, if each is reached from the one before."""
        changes = np.diff(steps["logged"], prepend=steps["logged"][:1])
        work = steps["degrees"] * self.hubs.share_visited + _CHANGE_WORK * changes + 2 * self._work_of_memberships
        return np.minimum(self._scaled(work), self._rescanning(steps))

    @property
    def _work_of_memberships(self) -> float:
        """Of one actor, on both sides."""
        pairing = self._program.pairing
        return 2 * _MEMBERSHIP_WORK * pairing.memberships_each if pairing else 0.0

    def _scaled(self, visits: Array) -> Array:
        parts = len(self._program.part_term)
        return (visits + _STEP_WORK) * self._program.specification.layers * (1 + parts**2 / _PARTS_AS_COSTLY_AS_A_VISIT)


def _cuts(work: Array, rescan: float) -> Array:
    """Cut steps into an even number of pieces, each long enough to repay the rescan that it starts with."""
    done = np.cumsum(work)
    total = float(done[-1]) if len(done) else 0.0
    size = max(min(total / USUAL_PIECES, _MOST_PIECE), _LEAST_PIECE, _RESCANS_PER_PIECE * rescan)
    count = max(2 * round(total / size / 2), 1)
    return np.unique([0, *np.searchsorted(done, np.arange(1, count) * total / count), len(work)])
