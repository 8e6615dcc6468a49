"""The bands of age behind memory="smooth". A coefficient is the effect of what happened in one of them.

With x(L) an effect within a window of length L, the band from a to b has the statistic x(b) - x(a). For plain counts
that is the events of that age. Whatever the effect and its scaling, a curve that is flat is the effect without any
memory, and one that drops to 0 at L is the effect with that window.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from remtide.data.clock import DAY, HOUR, Clock, Length
from remtide.effects.columns import Combine, Factor, Operation, Rule
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError

# An effect's factor for the events whose age lies between two lengths.
WithinAges = Callable[[float, float], Factor]

# The first band spans this share of the waits for a dyad's next event, and at least this many.
_SHORTEST_WAITS = 0.005
_FEWEST_WAITS = 20
_OLDEST_SHARE = 1 / 3  # of the history's length, at which the last band begins
_WIDEST_RANGE = 1e6  # of the edges, as a ratio
_LEAST_RATIO = 2**0.5  # of one edge to the one before
_FEWEST_EDGES = 2
_CALENDAR_UNITS = (DAY, HOUR, 60.0, 1.0)
# A memory that fades turns most while it is young. A fit chooses among these logs of how many times more.
_TILTS = (0.0, 1.5, 3.0, 4.5, 6.0)


@dataclass(frozen=True)
class AgeBands:
    """The first band begins at age 0, and the last has no end."""

    edges: tuple[float, ...]
    tick: float = 0.0

    @property
    def size(self) -> int:
        return len(self.edges) + 1

    def places(self) -> list[float]:
        """The age in the middle of each band, on the log scale."""
        edges = np.array(self.edges)
        youngest = np.append(0.0 if self.tick else edges[0] / 4, edges) + self.tick
        oldest = np.append(edges, edges[-1] * max(edges[-1] / edges[-2], 1 / _OLDEST_SHARE))
        return np.sqrt(youngest * oldest).tolist()

    def factor(self, within: WithinAges, coef: Array) -> Factor:
        bounds = (0.0, *self.edges, math.inf)
        whole = within(0.0, math.inf)
        counts_events = all(tracker.rule == Rule.COUNT and not tracker.unique for tracker in whole.trackers)
        if (
            counts_events
            and whole.combine == Combine.SUM
            and not (whole.operands or whole.over or whole.scaling != "none")
        ):
            # Such counts add up over the bands, so each band can be counted for itself.
            parts = [(weight, within(*bounds[band : band + 2])) for band, weight in enumerate(coef) if weight]
        else:
            drops = coef - np.append(coef[1:], 0.0)
            parts = [(drop, within(0.0, end)) for drop, end in zip(drops, bounds[1:], strict=True) if drop]
        weighted = [_times(float(weight), factor) for weight, factor in parts] or [_times(0.0, whole)]
        return functools.reduce(lambda total, part: Factor.of(Operation.ADD, total, part), weighted)

    def grid(self) -> tuple[Array, Array]:
        """The points at which the curve is reported, and the matrix [point, coefficient] that gives its values."""
        return np.array(self.places()), np.eye(self.size)

    def roughnesses(self) -> list[Array]:
        """Matrices R, such that R coef holds the changes in the curve's slope over log age, each with a weight."""
        log_ages = np.log(self.places())
        slopes = np.diff(np.eye(self.size), axis=0) / np.diff(log_ages)[:, None]
        oldness = (log_ages[1:-1] - log_ages[0]) / np.ptp(log_ages)
        return [np.diff(slopes, axis=0) * np.exp(tilt * oldness)[:, None] for tilt in _TILTS]


def _times(weight: float, factor: Factor) -> Factor:
    if weight == 1:
        return factor
    # A gain goes inside a scaling, so a scaled factor has to become an operand.
    if factor.scaling == "none":
        return replace(factor, gain=weight * factor.gain)
    return Factor.of(Operation.SAME, factor, gain=weight)


def placed_bands(clock: Clock, waits: Array, history: float, count: int) -> AgeBands:
    """At most so many edges, even in the log, from the shortest of these waits to a good part of the history."""
    tick = clock.tick_size
    longest = _OLDEST_SHARE * history
    shortest = float(np.quantile(waits, np.clip(_FEWEST_WAITS / len(waits), _SHORTEST_WAITS, 1))) if len(waits) else 0.0
    shortest = max(min(shortest, longest / _LEAST_RATIO**count), longest / _WIDEST_RANGE, tick)
    edges = np.geomspace(shortest, max(longest, shortest), count) if longest > 0 else np.empty(0)
    rounded = sorted({rounded_length(clock, float(edge)) for edge in edges})
    if len(rounded) < _FEWEST_EDGES:
        raise RemtideError("the history is too short, in ticks of its clock, to show how the past fades.")
    return AgeBands(tuple(rounded), tick)


def written_length(clock: Clock, length: float) -> str | float:
    """Rounded, at least a tick long, and as a formula takes it."""
    size = rounded_length(clock, max(length, clock.tick_size))
    months = round(size / clock.tick_size) * clock.resolution.months if clock.resolution else 0
    return clock.show_length(Length(size, months)) if clock.calendar else float(f"{size:.12g}")


def rounded_length(clock: Clock, length: float) -> float:
    """To whole ticks, or else to two digits of a unit that a reader would use."""
    if clock.resolution:
        return round(length / clock.tick_size) * clock.tick_size
    unit = next((unit for unit in _CALENDAR_UNITS if clock.calendar and length >= 3 * unit), 0.0)
    return round(float(f"{length / unit:.2g}")) * unit if unit else float(f"{length:.2g}")
