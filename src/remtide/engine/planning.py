"""Deciding how a replay's steps are summed, and cutting them into pieces for threads.

Work is counted in dyads visited. It never depends on the number of threads, so that every machine adds the same pieces
in the same order.
"""

import itertools
from functools import cached_property

import numpy as np

from remtide.engine.drafts import Strata, every_so_many, glimpses, is_worth_a_draft
from remtide.engine.hubs import HubPlan
from remtide.engine.kernels.layout import Graph
from remtide.engine.kernels.walk import Timeline
from remtide.engine.pieces import USUAL_PIECES, Piece, cuts
from remtide.engine.program import Program
from remtide.engine.stretches import Costs, Holding, Stretch, length_of, stretch_by_layer
from remtide.support.arrays import Array

_STEP_WORK = 150  # of starting on a step
_CHANGE_WORK = 3  # of one change to raw state
_MEMBERSHIP_WORK = 5
_PARTS_AS_COSTLY_AS_A_VISIT = 200  # pairs of parts, whose products are summed for each dyad
_DYADS_PER_VISIT_FOR_SPREADS = 8
_MANY_CHANGES = 20  # in a step, on average, as closure terms make. Thinning would still go through them all.

# The most by which a log weight may drift. The total is then left with a relative error of at most 1.3e-9.
TOLERANCE = 2e-3
LEAST_WORK_TO_DRIFT = 2_000_000  # below this, summing every step afresh takes no time that anyone would notice
_FEWEST_STEPS_TO_DRIFT = 100  # its error in the information cancels only over many
_USUAL_LOG_WEIGHT = 8.0  # of the dyad that standardised terms favour most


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
        steps = self._steps[span]
        if self._program.specification.chooses_dyads:
            return glimpses(self._program, steps, span.start, events) if self.pieces(batch, draft=True) else ([], [])
        if len(steps) and steps["logged"][-1] - steps["logged"][0] > _MANY_CHANGES * len(steps):
            pieces, runs = glimpses(self._program, steps, span.start, events)
            if pieces:
                return pieces, runs
        return every_so_many(self.pieces(batch), int(steps["count"].sum()) // events)

    def cuts_for_spreads(self) -> list[int]:
        """Where to cut the steps for standardising."""
        return cuts(self._steps["slots"] // _DYADS_PER_VISIT_FOR_SPREADS + _STEP_WORK, 0).tolist()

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
            rescans += duration / motion.half_life
            rescans += min(duration / motion.dyad_half_life, len(self._steps) / self._slots**0.5)
        return HubPlan.of(self._program, self._timeline, self._graph, self._slots, rescans)

    def _span(self, batch: int | None) -> slice:
        return slice(0, len(self._steps)) if batch is None else slice(self._bounds[batch], self._bounds[batch + 1])

    def _counted(self, span: slice) -> tuple[Array, Array]:
        """The positions within the span of the steps that count, and their weights."""
        steps = self._steps[span]
        weights = self._program.weights_of(steps)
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
        is_long = len(chosen) >= _FEWEST_STEPS_TO_DRIFT and rescanning.sum() > LEAST_WORK_TO_DRIFT
        if motion.drifts and self._program.specification.chooses_dyads and is_long:
            tolerance = TOLERANCE
            adjusting = np.minimum(adjusting + self._chances_of_rescans(span)[chosen] * rescanning, rescanning)
        elif motion.drifts:
            adjusting = rescanning
        costs = Costs(steps["clock"][chosen], adjusting, rescanning)
        holding = Holding.best(self._program, costs) if motion.fades else None
        by_layer = motion.differs_by_type and self._program.specification.chooses_dyads
        work = holding.work if holding else adjusting

        pieces = []
        for first, last in itertools.pairwise(cuts(work, float(rescanning[-1]))):
            own = slice(first, last)
            stretches: tuple[Stretch, ...] = ()
            if holding:
                stretches = holding.stretches(costs.part(own), by_layer)
            elif by_layer:
                stretches = (stretch_by_layer(costs.part(own), self._program.specification.layers),)
            pieces.append(Piece(chosen[own] + span.start, weights[own], stretches, tolerance, float(work[own].sum())))
        return pieces

    def _draft(self, batch: int | None) -> list[Piece]:
        if not self._program.specification.chooses_dyads:
            return []
        span = self._span(batch)
        rescan = float(self._rescanning(self._steps[span][-1:]).sum())
        if not is_worth_a_draft(self.work(batch), rescan):
            return []
        chosen, weights = self._counted(span)
        changes = self._changes_of_scale(span)[chosen] if self._program.motion.drifts else None
        strata = Strata.of(chosen + span.start, weights, self.work(batch) / rescan, changes)
        work = self._rescanning(self._steps[strata.steps[strata.picks]])
        runs = [each.length for piece in self.pieces(batch) for each in piece.stretches if each.recent]
        return strata.by_runs(int(np.median(runs)), work) if runs else strata.by_single_steps(work, rescan)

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
