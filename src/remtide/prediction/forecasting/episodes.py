"""Which dyads are active together: an actor's, when it writes to many or has a busy spell, and the two of a pair.

The dyads are put in groups in several ways. Under each grouping, a share of every dyad's bursts comes in episodes of
its group. An episode reaches each member or not, independently, with a chance in proportion to the member's rate. A
dyad's own bursts therefore stay Poisson with the same rate, and its chance of being active is as it was.
"""

from dataclasses import dataclass

import numpy as np

from remtide.support.arrays import TINY, Array, pair_ends, pair_keys, positions_in

_REACH = 0.9  # the chance that an episode reaches the member with the highest rate
_MOST_REPEATED = 0.9
_DOUBT = 3.0  # the estimates are shrunk towards 0 as by so many pairs of dyads that were not active together
_LEVEL_STEPS = 30


@dataclass(frozen=True)
class Togetherness:
    shares: tuple[float, ...] = (0.0, 0.0, 0.0)  # of the bursts, for each of the `groupings`
    answered: float = 0.0  # the share of the bursts between strangers that come with one the other way
    repeated: float = 0.0  # the share of a batch's bursts that go on in the next


def groupings(keys: Array, directed: bool) -> list[Array]:
    """Each dyad's group, numbered from 0: by sender, by receiver, and by pair.

    An undirected pair has the lower code first, so there the actor who counts as the sender is the one with more pairs.
    """
    senders, receivers = pair_ends(keys)
    pairs = np.unique(pair_keys(np.minimum(senders, receivers), np.maximum(senders, receivers)), return_inverse=True)[1]
    if not directed and len(keys):
        partners = np.bincount(np.append(senders, receivers))
        senders, receivers = np.where(
            partners[senders] >= partners[receivers], (senders, receivers), (receivers, senders)
        )
    return [senders, receivers, pairs]


def _highest(groups: Array, rates: Array) -> Array:
    highest = np.full(groups.max(initial=0) + 1, TINY)
    np.maximum.at(highest, groups, rates)
    return highest


def togetherness(keys: Array, rates: Array, is_active: Array, directed: bool, answered: float) -> Togetherness:
    """By the method of moments, from `rates` and `is_active` [consecutive batch, dyad]. The rates may have any scale.

    Two dyads that share bursts at the rate c are both idle exp(c) times as often as they would be apart.
    """
    rates = np.array([_levelled(*of_batch) for of_batch in zip(rates, is_active, strict=True)])
    idle = np.exp(-rates)
    residuals = (~is_active - idle) * (rates > 0)
    shares = []
    for groups in groupings(keys, directed):
        observed = sum(_products(groups, row).sum() for row in residuals)
        if_all_shared = sum(
            _REACH * (_products(groups, row * chances) / _highest(groups, row)).sum()
            for row, chances in zip(rates, idle, strict=True)
        )
        shares.append(max(observed / (if_all_shared + _DOUBT), 0.0))

    # The next batch as it looked from the same origin. Its own rates have already taken in what is repeated.
    later = np.array([_levelled(*of_batch) for of_batch in zip(rates[:-1], is_active[1:], strict=True)])
    later = later.reshape(rates[1:].shape)
    observed = (residuals[:-1] * (~is_active[1:] - np.exp(-later)) * (later > 0)).sum()
    repeated = observed / ((idle[:-1] * np.exp(-later) * np.minimum(rates[:-1], later)).sum() + _DOUBT)
    return Togetherness(
        tuple(np.divide(shares, max(sum(shares), 1.0)).tolist()), answered, float(np.clip(repeated, 0, _MOST_REPEATED))
    )


def share_answered(first_contacts: list[Array]) -> float:
    """From each of some batches, the keys of its active dyads between strangers, in order."""
    answered = 0
    for keys in first_contacts:
        senders, receivers = pair_ends(keys)
        answered += int(((positions_in(keys, pair_keys(receivers, senders)) >= 0) & (senders != receivers)).sum())
    return answered / (sum(map(len, first_contacts)) + _DOUBT)


def _products(groups: Array, values: Array) -> Array:
    """[group]: the sum over pairs of its members."""
    return (np.bincount(groups, values, 1) ** 2 - np.bincount(groups, values**2, 1)) / 2


def _levelled(rates: Array, is_active: Array) -> Array:
    """Scaled so that as many dyads are expected to be active as were."""
    for _ in range(_LEVEL_STEPS):
        rates = rates * is_active[rates > 0].sum() / max(-np.expm1(-rates).sum(), TINY)
    return rates


@dataclass(frozen=True)
class Choices:
    """Items to draw in proportion to their weights."""

    bounds: Array  # [item + 1]: the sums of the weights before each

    @staticmethod
    def of(weights: Array) -> "Choices":
        return Choices(np.append(0.0, np.cumsum(weights)))

    @property
    def total(self) -> float:
        return float(self.bounds[-1])

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.at(rng.random(count) * self.total)

    def at(self, sums: Array) -> Array:
        return np.searchsorted(self.bounds, np.minimum(sums, np.nextafter(self.total, 0)), "right") - 1


@dataclass(frozen=True)
class Episodes:
    """Of one grouping."""

    groups: Choices  # by the rates of their episodes
    members: Array  # the dyads, by group
    hits: Choices  # of those: a member is reached if a Poisson count with this mean is not 0
    starts: Array  # [group + 1]: the sums of those means before each

    @staticmethod
    def of(groups: Array, rates: Array) -> "Episodes":
        highest = _highest(groups, rates)
        members = np.argsort(groups, kind="stable")
        hits = Choices.of(-np.log1p(-_REACH * rates / highest[groups])[members])
        starts = hits.bounds[np.searchsorted(groups[members], np.arange(len(highest) + 1))]
        return Episodes(Choices.of(highest / _REACH), members, hits, starts)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """For each burst of so many episodes, its episode and its dyad."""
        groups = self.groups.draw(count, rng)
        widths = self.starts[groups + 1] - self.starts[groups]
        episodes = np.repeat(np.arange(count), rng.poisson(widths))
        reached = self.hits.at(self.starts[groups[episodes]] + rng.random(len(episodes)) * widths[episodes])
        episodes, reached = pair_ends(np.unique(pair_keys(episodes, reached)))
        return episodes, self.members[reached]
