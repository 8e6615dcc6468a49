"""The candidates of each choice, numbered so that they can be listed or sampled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.data.network import Network
from remtide.data.risk import RiskSet
from remtide.data.roster import RECEIVER, SENDER
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array, pair_keys

_SHUFFLED_UP_TO = 8  # times the sample. From a larger population few draws repeat, so those are simply drawn again.


@dataclass(frozen=True, eq=False)
class Candidates:
    """Every dyad that is ever at risk, times every type that competes. Nothing is listed unless it has to be.

    They are numbered in the order of sender, receiver and layer.
    """

    network: Network
    risk: RiskSet
    layers: int

    @staticmethod
    def of(likelihood: Likelihood) -> "Candidates":
        return Candidates(likelihood.network, likelihood.risk, likelihood.specification.layers)

    def __len__(self) -> int:
        return self.risk.size(self.network) * self.layers

    def decode(self, numbers: Array) -> tuple[Array, Array, Array]:
        """Senders, receivers and layers."""
        dyads, layers = np.divmod(numbers, self.layers)
        if self.risk.pairs is not None:
            pairs = self._sorted_pairs[dyads]
            return pairs["sender"], pairs["receiver"], layers
        if not self.network.directed:
            row = np.searchsorted(self._row_starts, dyads, "right") - 1
            return row, dyads - self._row_starts[row] + row + 1, layers
        row, column = np.divmod(dyads, self._row_length)
        if self._skips_diagonal:
            column = column + (column >= row)
        return self._actors[SENDER][row], self._actors[RECEIVER][column], layers

    def encode(self, senders: Array, receivers: Array, types: Array) -> Array:
        if self.risk.pairs is not None:
            keys = pair_keys(self._sorted_pairs["sender"], self._sorted_pairs["receiver"])
            dyads = np.searchsorted(keys, pair_keys(senders, receivers))
        elif not self.network.directed:
            dyads = self._row_starts[senders] + receivers - senders - 1
        else:
            row = np.searchsorted(self._actors[SENDER], senders)
            column = np.searchsorted(self._actors[RECEIVER], receivers)
            if self._skips_diagonal:
                column = column - (column > row)
            dyads = row * self._row_length + column
        return dyads if self.layers == 1 else dyads * self.layers + types

    @cached_property
    def _actors(self) -> list[Array]:
        """By side, those who can be on it."""
        return [np.flatnonzero(role) for role in self.network.roster.roles]

    @property
    def _skips_diagonal(self) -> bool:
        return self.network.bars_self_loops

    @property
    def _row_length(self) -> int:
        return len(self._actors[RECEIVER]) - self._skips_diagonal

    @cached_property
    def _sorted_pairs(self) -> Array:
        pairs = self.risk.pairs
        assert pairs is not None
        return pairs[np.lexsort((pairs["receiver"], pairs["sender"]))]

    @cached_property
    def _row_starts(self) -> Array:
        """[actor]: the number of its first undirected pair, among those in which it has the lower code."""
        lengths = np.arange(len(self.network.roster))[::-1]
        return np.cumsum(lengths) - lengths


@dataclass(frozen=True, eq=False)
class Receivers:
    """A sender's candidates: every actor who can receive, times every type that competes, numbered in that order."""

    actors: Array
    layers: int

    @staticmethod
    def of(likelihood: Likelihood) -> "Receivers":
        return Receivers(np.flatnonzero(likelihood.network.roster.roles[RECEIVER]), likelihood.specification.layers)

    def __len__(self) -> int:
        return len(self.actors) * self.layers

    def decode(self, numbers: Array) -> tuple[Array, Array]:
        """Receivers and layers."""
        return self.actors[numbers // self.layers], numbers % self.layers

    def encode(self, receivers: Array, layers: Array) -> Array:
        return np.searchsorted(self.actors, receivers) * self.layers + layers


def distinct(rng: np.random.Generator, rows: int, count: int, population: int) -> Array:
    """[rows, count] numbers below `population`, each row a simple random sample."""
    if count >= population:
        return np.tile(np.arange(population), (rows, 1))
    if population <= _SHUFFLED_UP_TO * count:
        return np.argpartition(rng.random((rows, population)), count, axis=1)[:, :count]
    chosen = rng.integers(population, size=(rows, count))
    while True:
        chosen.sort(axis=1)
        repeats = np.diff(chosen, axis=1, prepend=-1) == 0
        if not repeats.any():
            return chosen
        chosen[repeats] = rng.integers(population, size=repeats.sum())
