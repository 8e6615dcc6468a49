"""Choosing the hubs of a replay, and dividing each actor's dyads into the lists that `kernels/hubs.py` explains."""

from dataclasses import dataclass

import numpy as np

from remtide.engine.kernels.hubs import LISTS, divide_dyads
from remtide.engine.kernels.layout import ACTOR, BLOCK, LENGTH, RECEIVER, SENDER, START, Graph, Hubs
from remtide.engine.kernels.moments import NEITHER
from remtide.engine.kernels.walk import Timeline
from remtide.engine.program import Program
from remtide.support.arrays import Array

# Costs, in visits of a dyad.
_COST_OF_PASSING = 2.5
_COST_OF_A_LIST = 25
_COST_OF_A_CHANGE = 0.5  # to a kept dyad, averaged over the log, much of which is of actors
_LEAST_SAVING = 5_000_000  # in one pass over the events, which repays making the lists
_LOG_SAMPLE = 4_000_000  # entries, from which the actors' changes are counted


@dataclass(frozen=True, eq=False)
class HubPlan:
    """What all threads share. The fields are those of `Hubs`."""

    rows: Array
    pool: Array
    keeper: Array
    places: Array
    share_visited: float = 1.0  # of the visits that there would be without hubs

    @staticmethod
    def without_hubs(graph: Graph) -> "HubPlan":
        return HubPlan(graph.rows, graph.pool, np.empty(0, np.uint8), np.zeros(graph.rows.shape[:2], np.uint32))

    @staticmethod
    def of(program: Program, timeline: Timeline, graph: Graph, slots: int, rescans: float) -> "HubPlan":
        """A dyad is kept by the end that needs it far more often than the other changes, or than rescans come."""
        needs = _needs(program, timeline, graph.rows.shape[1])
        if (needs * graph.rows[:, :, LENGTH]).sum() < _LEAST_SAVING:
            return HubPlan.without_hubs(graph)
        ends = np.ascontiguousarray(graph.ends[:, :slots])
        of_ends = [needs[side][ends[side]] for side in (SENDER, RECEIVER)]
        dyads_compete = program.specification.chooses_dyads
        keeper = np.full(slots, NEITHER, np.uint8)
        places = np.zeros(needs.shape, np.uint32)
        saved = 0.0
        of_own_changes = np.float32(rescans + _COST_OF_A_CHANGE * len(timeline.log) / slots)
        for side in (SENDER, RECEIVER) if dyads_compete else (SENDER,):
            # In the choice of a receiver, the receiver would not otherwise visit its dyads at all.
            saving = of_ends[side] - np.float32(_COST_OF_PASSING + (not dyads_compete)) * of_ends[1 - side]
            saving = np.maximum(saving - of_own_changes, 0)
            by_actor = np.bincount(ends[side], saving, needs.shape[1]) - _COST_OF_A_LIST * needs[side]
            is_hub = by_actor > 0
            keeper[(saving > 0) & is_hub[ends[side]]] = side
            places[side, is_hub] = places.max() + 1 + np.arange(is_hub.sum())
            saved += by_actor[is_hub].sum()
        if saved < _LEAST_SAVING:
            return HubPlan.without_hubs(graph)

        visits = float(of_ends[SENDER].sum(dtype=float) + dyads_compete * of_ends[RECEIVER].sum(dtype=float))
        rows = np.zeros((LISTS, *graph.rows.shape[1:]), np.int64)
        plan = HubPlan(rows, np.empty((2, 2 * slots), np.uint32), keeper, places, 1 - saved / visits)
        divide_dyads(ends, plan.for_a_thread(0), True)
        lengths = rows[:, :, LENGTH].copy()
        rows[:, :, START] = np.cumsum(lengths).reshape(lengths.shape) - lengths
        rows[:, :, LENGTH] = 0
        divide_dyads(ends, plan.for_a_thread(0), False)
        return plan

    def for_a_thread(self, members: int) -> Hubs:
        """With room for the moments of so many members."""
        count = int(self.places.max()) + 1
        return Hubs(
            self.rows,
            self.pool,
            self.keeper,
            self.places,
            kept=np.zeros((count, members * (members + 1) // 2)),
            largest=np.full(count, np.inf),
            block=np.zeros(BLOCK, np.uint32),
        )


def _needs(program: Program, timeline: Timeline, actors: int) -> Array:
    """[side, actor]: about how often its weight changes, or how often it chooses a receiver."""
    every = 1 + 2 * (len(timeline.log) // _LOG_SAMPLE)
    log = timeline.log[::every]
    registers = program.registers
    needs = np.zeros((2, actors), np.float32)
    for side in (SENDER, RECEIVER):
        feeds = (registers["scope"] == ACTOR) & (registers["parts"][:, side] > 0)
        changes = np.bincount(log["index"][feeds[log["register"]]], minlength=actors) * every
        # One step often changes several of an actor's values.
        needs[side] = changes * min(1.0, 2 * len(timeline.steps) / max(changes.sum(), 1))
    if not program.specification.chooses_dyads:
        chooses = RECEIVER in program.specification.chosen_sides
        needs[SENDER] = np.bincount(timeline.events["sender"], minlength=actors) * chooses
    return needs
