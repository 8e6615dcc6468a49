"""Cutting steps into stretches for `sweeps.py`, and choosing how each is swept. Work is counted as in `planning.py`."""

from dataclasses import dataclass

import numpy as np

from remtide.engine.interpolation import FEWEST_NODES, longest_stretch, nodes_needed
from remtide.engine.program import Program
from remtide.support.arrays import Array

SWEEP_WORK = 20_000  # of calling the kernel from Python
_MOST_PLANNED_NODES = 14

# Where recent dyads are summed apart.
LOOKING_BACK = 3.0  # a dyad is recent if its event is at most so many lengths of the stretch before that
_NODES_FOR_OLDER = 4
_WORK_OF_A_RECENT_DYAD = 2.0
_LONGEST = 3.0  # a stretch's time, in that of a usual one. A longer pause would make very many dyads recent.


@dataclass(frozen=True)
class Stretch:
    """Consecutive steps of a piece that are summed in the same way."""

    length: int
    nodes: int = 0  # at which the clock is held, or 0 if each step has its own
    most_nodes: int = 0  # with which that is still the quicker way
    half_life: float = np.inf  # the shortest that the nodes have to follow
    by_layer: bool = False  # each type of candidate has a sweep of its own
    recent: bool = False  # recent dyads are summed apart


@dataclass(frozen=True)
class Costs:
    """Of some consecutive steps. Every field is [step]."""

    clocks: Array
    adjusting: Array
    rescanning: Array

    def part(self, span: slice) -> "Costs":
        return Costs(self.clocks[span], self.adjusting[span], self.rescanning[span])


@dataclass(frozen=True)
class Holding:
    """One way to hold the clock through a batch's steps."""

    half_life: float
    nodes: int
    length: float  # the usual steps of a stretch
    recent: bool
    work: Array  # [step]

    @staticmethod
    def best(program: Program, costs: Costs) -> "Holding":
        """A longer stretch needs more nodes, but fewer rescans for each."""
        motion = program.motion
        ways = _smooth_ways(min(motion.half_life, motion.dyad_half_life), costs)
        if motion.dyad_half_life < np.inf and program.specification.chooses_dyads:
            per_recent = _WORK_OF_A_RECENT_DYAD * (LOOKING_BACK + 0.5) * program.specification.layers
            per_recent *= 1 if program.network.directed else 2
            for half_life, nodes, length, _ in _smooth_ways(motion.half_life, costs)[_NODES_FOR_OLDER - FEWEST_NODES :]:
                length = min(length, np.sqrt(nodes * (costs.rescanning.mean() + SWEEP_WORK) / per_recent))
                ways.append((half_life, nodes, length, per_recent * length))

        def work(way: _Way, adjusting: Array, rescanning: Array) -> Array:
            _, nodes, length, of_recent = way
            return nodes * (adjusting + (rescanning + SWEEP_WORK) / length) + of_recent

        means = (costs.adjusting.mean(), costs.rescanning.mean())
        half_life, nodes, length, of_recent = way = min(ways, key=lambda way: float(work(way, *means)))
        return Holding(
            half_life,
            nodes,
            length,
            bool(of_recent),
            np.minimum(work(way, costs.adjusting, costs.rescanning), costs.rescanning),
        )

    def stretches(self, costs: Costs, by_layer: bool) -> tuple[Stretch, ...]:
        """Those of one piece. Where holding the clock would not pay, neighbours are joined."""
        clocks = costs.clocks
        started = np.searchsorted(clocks, -np.inf, "right")
        times = np.zeros(len(clocks))
        times[started:] = clocks[started:] - clocks[started : started + 1]
        lengths = times / self.half_life / longest_stretch(self.nodes)
        if self.recent:
            usual = np.median(np.diff(times[:: int(self.length)])) if len(times) > self.length else 0.0
            lengths = lengths + np.arange(len(times)) / self.length + times / (_LONGEST * usual or np.inf)
        # The stretches are made equally long, rather than leave a short one at the end.
        numbers = np.floor(lengths * np.ceil(lengths[-1]) / (lengths[-1] * (1 + 1e-12) or 1.0)) - (clocks == -np.inf)
        firsts = np.flatnonzero(np.diff(numbers, prepend=-2))
        lasts = np.append(firsts[1:], len(clocks))
        spans = times[lasts - 1] - times[firsts]
        needed = np.maximum(nodes_needed(spans / self.half_life), _NODES_FOR_OLDER * self.recent).astype(int)

        affordable = np.add.reduceat(costs.rescanning, firsts)
        if self.recent:
            recent = (firsts + lasts) / 2 - np.searchsorted(times, times[firsts] - LOOKING_BACK * spans)
            affordable -= _WORK_OF_A_RECENT_DYAD * recent * (lasts - firsts)
        affordable /= np.add.reduceat(costs.adjusting, firsts) + costs.rescanning[firsts] + SWEEP_WORK
        is_held = (needed + 1 < affordable) & (firsts >= started)
        kept = np.flatnonzero(is_held | np.append(True, is_held[:-1]))
        return tuple(
            Stretch(length, int(needed[at]), int(affordable[at]), self.half_life, by_layer, self.recent)
            if is_held[at]
            else Stretch(length)
            for at, length in zip(kept, np.diff(firsts[kept], append=len(clocks)).tolist(), strict=True)
        )


# The half-life that is followed, the nodes, the usual steps of a stretch, and the work of recent dyads in a step.
_Way = tuple[float, int, float, float]


def _smooth_ways(half_life: float, costs: Costs) -> list[_Way]:
    half_lives = max(length_of(costs.clocks) / half_life, 1e-9)
    return [
        (half_life, nodes, max(len(costs.clocks) * min(longest_stretch(nodes) / half_lives, 1), 1.0), 0.0)
        for nodes in range(FEWEST_NODES, _MOST_PLANNED_NODES + 1)
    ]


def stretch_by_layer(costs: Costs, layers: int) -> Stretch:
    """All steps of a piece in which nothing fades, with a sweep for each type of candidate if that pays."""
    is_quicker = costs.adjusting.sum() + SWEEP_WORK * layers < costs.rescanning.sum() / 2
    return Stretch(len(costs.clocks), by_layer=bool(is_quicker))


def length_of(clocks: Array) -> float:
    """From the first to the last. Before any event the clock is at minus infinity, which does not count."""
    started = clocks[clocks > -np.inf]
    return float(started[-1] - started[0]) if len(started) else 0.0
