"""The candidates of each choice, numbered so that they can be listed or sampled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.model import Model
from remtide.support.arrays import Array, pair_keys


@dataclass(frozen=True, eq=False)
class Candidates:
    """Every dyad that is ever at risk, times every type that competes. Nothing is listed unless it has to be."""

    model: Model

    def __len__(self) -> int:
        return self.model.risk.size(self.model.events) * self.model.layers

    @cached_property
    def _sides(self) -> tuple[Array, Array, bool]:
        events = self.model.events
        senders, receivers = (np.flatnonzero(events.roster.roles[side]) for side in (SENDER, RECEIVER))
        return senders, receivers, not (events.self_loops or events.roster.two_mode)

    def decode(self, numbers: Array) -> tuple[Array, Array, Array]:
        """Senders, receivers and layers."""
        dyads, layers = np.divmod(numbers, self.model.layers)
        if (pairs := self.model.risk.pairs) is not None:
            pairs = pairs[self._order][dyads]
            return pairs["sender"], pairs["receiver"], layers
        senders, receivers, no_loops = self._sides
        if not self.model.events.directed:
            row = np.searchsorted(self._row_starts, dyads, "right") - 1
            return row, dyads - self._row_starts[row] + row + 1, layers
        row, column = np.divmod(dyads, len(receivers) - no_loops)
        return senders[row], receivers[column + (no_loops & (column >= row))], layers

    def encode(self, senders: Array, receivers: Array, types: Array) -> Array:
        senders, receivers = senders.astype(np.int64), receivers.astype(np.int64)
        if (pairs := self.model.risk.pairs) is not None:
            keys = pair_keys(pairs["sender"], pairs["receiver"])
            dyads = np.searchsorted(keys[self._order], pair_keys(senders, receivers))
        elif not self.model.events.directed:
            dyads = self._row_starts[senders] + receivers - senders - 1
        else:
            rows, columns, no_loops = self._sides
            row, column = np.searchsorted(rows, senders), np.searchsorted(columns, receivers)
            dyads = row * (len(columns) - no_loops) + column - (no_loops & (column > row))
        return dyads * self.model.layers + types * (self.model.layers > 1)

    @cached_property
    def _order(self) -> Array:
        return np.lexsort(self.model.risk.dyads(self.model.events)[::-1])

    @cached_property
    def _row_starts(self) -> Array:
        lengths = np.arange(len(self.model.events.roster))[::-1]
        return np.cumsum(lengths) - lengths


def distinct(rng: np.random.Generator, rows: int, count: int, population: int) -> Array:
    """[rows, count] numbers below `population`, each row a simple random sample."""
    if count >= population:
        return np.tile(np.arange(population), (rows, 1))
    if population <= 8 * count:
        return np.argpartition(rng.random((rows, population)), count, axis=1)[:, :count]
    chosen = rng.integers(population, size=(rows, count))
    while True:
        chosen.sort(axis=1)
        repeats = np.diff(chosen, axis=1, prepend=-1) == 0
        if not repeats.any():
            return chosen
        chosen[repeats] = rng.integers(population, size=repeats.sum())
