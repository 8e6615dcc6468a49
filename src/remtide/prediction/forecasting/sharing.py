"""Sharing out a batch's total among the dyads.

Bursts arrive in Poisson streams, each dyad's at its own rate, along an axis called the level. A draw takes them as they
come until it has its total, and cuts the last one short.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.prediction.forecasting.bursts import Sizes
from remtide.prediction.forecasting.episodes import Choices, Episodes, Togetherness
from remtide.prediction.forecasting.outlook import Shares
from remtide.support.arrays import TINY, Array, pair_ends, pair_keys, positions_in

# The level that is tried first, beyond the total: a share of it, and some events more.
_SPARE_SHARE = 0.15
_SPARE_EVENTS = 20
_MOST_ROUNDS = 12  # in each, the level is doubled

BURST = np.dtype([("draw", "i8"), ("level", "f8"), ("key", "i8"), ("size", "i8")])


@dataclass(frozen=True)
class Shared:
    """Some draws of one batch."""

    shares: Shares
    bursts: Array  # in the order of draw and level
    levels: Array  # [draw]: at which it had its total


@dataclass(frozen=True, eq=False)
class Streams:
    shares: Shares
    together: Togetherness
    groupings: list[Array]  # of the listed dyads

    @cached_property
    def _alone(self) -> Choices:
        return Choices.of(self.shares.rates * max(1 - sum(self.together.shares), 0.0))

    @cached_property
    def _episodes(self) -> list[Episodes]:
        by_grouping = zip(self.groupings, self.together.shares, strict=True)
        return [Episodes.of(groups, share * self.shares.rates) for groups, share in by_grouping if share]

    @cached_property
    def _strangers(self) -> list[Choices]:
        return [Choices.of(side) for side in self.shares.strangers]

    def prepared(self) -> "Streams":
        """With its tables made, so that threads do not each make them."""
        _ = self._alone, self._episodes, self._strangers
        return self

    def share_out(self, totals: Array, earlier: Shared | None, rng: np.random.Generator) -> Shared:
        """Share out the totals [draw] among the dyads. `earlier` is the same draws' batch before."""
        sizes = Sizes.of(len(totals), rng)
        parts = [] if earlier is None else [self._repeated(earlier, sizes, rng)]
        reached = np.zeros(len(totals))
        wanted = np.where(totals > 0, totals * (1 + _SPARE_SHARE) + _SPARE_EVENTS, 0.0)
        if earlier is not None:
            wanted = np.maximum(wanted, earlier.levels)
        for _ in range(_MOST_ROUNDS):
            parts.append(self._fresh(reached, wanted, earlier, sizes, rng))
            made = sum(np.bincount(part["draw"], part["size"], len(totals)) for part in parts)
            if (made >= totals).all():
                break
            reached, wanted = wanted, np.where(made < totals, 2 * wanted, wanted)

        bursts = np.concatenate(parts)
        bursts = bursts[np.argsort(bursts["draw"] + bursts["level"] / (2 * wanted.max() + 1), kind="stable")]
        before = np.cumsum(bursts["size"]) - bursts["size"]
        before -= before[np.searchsorted(bursts["draw"], bursts["draw"])]
        bursts["size"] = np.minimum(bursts["size"], totals[bursts["draw"]] - before)
        bursts = bursts[bursts["size"] > 0]
        levels = np.zeros(len(totals))
        levels[bursts["draw"]] = bursts["level"]  # the last one stays
        return Shared(self.shares, bursts, levels)

    def _fresh(
        self, lowest: Array, highest: Array, earlier: Shared | None, sizes: Sizes, rng: np.random.Generator
    ) -> Array:
        """The bursts of each draw between two levels."""
        parts = []
        for draws, levels, keys, log_odds in self._arrivals(lowest, highest, rng):
            part = np.empty(len(keys), BURST)
            part["draw"] = draws
            part["level"] = levels
            part["key"] = keys
            part["size"] = sizes.draw(draws, pair_ends(keys)[0], log_odds)
            parts.append(part)
        bursts = np.concatenate(parts)
        if earlier is None:
            return bursts
        # As many make way as are expected to go on from the batch before, so that every dyad's rate stays the same.
        doubtful = np.flatnonzero(
            (bursts["level"] < earlier.levels[bursts["draw"]]) & (rng.random(len(bursts)) < self.together.repeated)
        )
        ends = pair_ends(bursts["key"][doubtful])
        makes_way = rng.random(len(doubtful)) * self.shares.of(*ends)[0] < earlier.shares.of(*ends)[0]
        return np.delete(bursts, doubtful[makes_way])

    def _arrivals(self, lowest: Array, highest: Array, rng: np.random.Generator) -> Iterator[tuple[Array, ...]]:
        """From each stream, its bursts' draws, levels, keys and log odds."""
        shares = self.shares

        def arriving(rate: float) -> tuple[Array, Array]:
            draws = np.repeat(np.arange(len(lowest)), rng.poisson(rate * (highest - lowest)))
            return draws, lowest[draws] + rng.random(len(draws)) * (highest - lowest)[draws]

        draws, levels = arriving(self._alone.total)
        dyads = self._alone.draw(len(draws), rng)
        yield draws, levels, shares.keys[dyads], shares.log_odds[dyads]

        for episodes in self._episodes:
            draws, levels = arriving(episodes.groups.total)
            own, dyads = episodes.draw(len(draws), rng)
            shuffled = rng.permutation(len(own))  # or a cut would always fall on the last of a group
            own, dyads = own[shuffled], dyads[shuffled]
            yield draws[own], levels[own], shares.keys[dyads], shares.log_odds[dyads]

        # Strangers are proposed as if no dyad were listed and all were at risk throughout, and then thinned.
        is_directed = shares.presence.network.directed
        draws, levels = arriving(self._strangers[0].total * self._strangers[1].total / (1 if is_directed else 2))
        ends = np.array([side.draw(len(draws), rng) for side in self._strangers])
        ends = ends if is_directed else np.sort(ends, axis=0)
        keys = pair_keys(*ends)
        is_kept = positions_in(shares.keys, keys) < 0
        is_kept &= rng.random(len(keys)) < shares.presence.of_dyads(ends[0], ends[1], shares.batch)
        draws, levels, ends = draws[is_kept], levels[is_kept], ends[:, is_kept]

        # A burst that comes with its answer could have been proposed from either side, so half of those are dropped.
        answerable = np.minimum(shares.of(*ends[::-1])[0] / shares.of(*ends)[0], 1.0) * (ends[0] != ends[1])
        lots = rng.random(len(draws))
        chances = self.together.answered * answerable * (positions_in(shares.keys, pair_keys(*ends[::-1])) < 0)
        for is_kept, pairs in ((lots > chances / 2, ends), ((lots > chances / 2) & (lots < chances), ends[::-1])):
            log_odds = np.full(is_kept.sum(), shares.strangers_log_odds)
            yield draws[is_kept], levels[is_kept], pair_keys(*pairs[:, is_kept]), log_odds

    def _repeated(self, earlier: Shared, sizes: Sizes, rng: np.random.Generator) -> Array:
        """The bursts that go on from the batch before, each with a new size."""
        bursts = earlier.bursts[rng.random(len(earlier.bursts)) < self.together.repeated]
        ends = pair_ends(bursts["key"])
        rates, log_odds = self.shares.of(*ends)
        goes_on = rng.random(len(bursts)) < rates / np.maximum(earlier.shares.of(*ends)[0], TINY)
        bursts = bursts[goes_on]
        bursts["size"] = sizes.draw(bursts["draw"], ends[0][goes_on], log_odds[goes_on])
        return bursts
