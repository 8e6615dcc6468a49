"""The sandwich by unordered pair of actors, without listing the pairs that nothing happened to."""

import numpy as np

from remtide.inference.robust.clusters import summed_by_cluster
from remtide.support.arrays import TINY, Array, pair_ends, pair_keys


class Background:
    """What each dyad would expect if it were not listed, from what its sender and its receiver expect in all.

    The two are taken as independent over time, so that dyad (s, r) expects senders[s] * shares[r] +
    counts[s] * receivers[r]. That is exact for one actor's attributes, and close for effects of the past. It does not
    hold for paired terms.
    """

    def __init__(self, margins: Array) -> None:
        """`margins` is [side, actor, (count, statistics)]."""
        totals = margins[0].sum(axis=0)
        total = max(totals[0], TINY)
        self.counts = margins[0, :, 0]
        self.shares = margins[1, :, 0] / total
        self.senders = margins[0]
        self.receivers = (margins[1] - self.shares[:, None] * totals) / total

    def of(self, senders: Array, receivers: Array) -> Array:
        """[dyad, column]"""
        of_sender = self.senders[senders] * self.shares[receivers, None]
        return of_sender + self.counts[senders, None] * self.receivers[receivers]

    def products(self, among: Array) -> Array:
        """The sum of e e' over the pairs of these actors, where e is what a pair expects in both directions."""
        scalars = [self.shares[among], self.counts[among]]
        vectors = [self.senders[among], self.receivers[among]]
        # e(s, r) = sum over k of vectors[k][s] scalars[k][r] + scalars[k][s] vectors[k][r], which is symmetric.
        total = np.zeros((self.senders.shape[1],) * 2)
        for first_scalar, first_vector in zip(scalars, vectors, strict=True):
            for second_scalar, second_vector in zip(scalars, vectors, strict=True):
                total += first_vector.T @ second_vector * (first_scalar @ second_scalar)
                total += np.outer(second_scalar @ first_vector, first_scalar @ second_vector)
        loops = self.of(among, among)
        return total - 2 * loops.T @ loops


def pair_sandwich(ends: Array, scores: Array, background: Background, sampled: Array) -> Array:
    """The sum of U U' over the unordered pairs of sampled actors, where U is the pair's score.

    `scores` [row, column] are what the dyads in `ends` [side, row] had, less what they expect beyond the background.
    """
    counted = sampled[ends[0]] & sampled[ends[1]] & (ends[0] != ends[1])
    keys = pair_keys(ends.min(axis=0), ends.max(axis=0))
    keys, pair_of = np.unique(np.where(counted, keys, -1), return_inverse=True)
    first, second = pair_ends(keys[keys >= 0])
    sums = summed_by_cluster(pair_of, scores, len(keys))[keys >= 0]
    expected = background.of(first, second) + background.of(second, first)
    residuals = sums - expected
    # Every other pair had no event, so its score is minus its background.
    return residuals.T @ residuals + background.products(np.flatnonzero(sampled)) - expected.T @ expected
