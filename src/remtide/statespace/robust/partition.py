"""One way to divide the evidence among clusters, in blocks of batches, and the residuals that it leaves."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.inference.robust.dispersion import Comparison
from remtide.inference.robust.jackknife import POOLED_EVENTS, cluster_means, matrix_power, whitening
from remtide.statespace.robust.tallies import EXPECTED, OBSERVED, SQUARES
from remtide.support.arrays import TINY, Array

# (I - leverage)^-1 is summed as a series. Cutting it short bounds the factor for a cluster that holds a whole block.
_SERIES_TERMS = 6
# This share of the mean block's information keeps a block that says little of a coefficient from running wild in it.
_RIDGE = 1e-3
_FEWEST_BLOCKS = 4
_MOST_SURPLUS = 0.75  # of a block's events, beyond those that a cluster expects


def block_starts(counts: Array, least_events: int, most: int) -> Array:
    """The first batch of each block. There are at least four blocks, if there are that many batches."""
    together = max(math.ceil(least_events / max(counts.mean(), 1e-9)), math.ceil(len(counts) / most))
    return np.arange(0, len(counts), min(together, max(len(counts) // _FEWEST_BLOCKS, 1)))


@dataclass(frozen=True, eq=False)
class Blocks:
    """Runs of consecutive batches, each with enough events for an estimate of its own."""

    starts: Array
    information: Array  # [block, coefficient, coefficient]
    batches: int

    @property
    def block_of(self) -> Array:
        """[batch]"""
        return np.searchsorted(self.starts, np.arange(self.batches), "right") - 1

    def summed(self, by_batch: Array) -> Array:
        return np.add.reduceat(by_batch, self.starts)

    @cached_property
    def white(self) -> Array:
        """Scores times this have the pooled information for their unit."""
        return whitening(self.information.sum(axis=0))

    @cached_property
    def cov(self) -> Array:
        """Of each block's own estimate."""
        white = self.white
        ridge = _RIDGE / len(self.starts) * np.eye(len(white))
        return white @ np.linalg.inv(white.T @ self.information @ white + ridge) @ white.T


@dataclass(frozen=True, eq=False)
class Partition:
    blocks: Blocks
    sums: Array  # [block, OBSERVED to EXPECTED, role, cluster, column]
    role_information: Array  # [block, role, coefficient, coefficient]: what each role divides among the clusters
    counted: Array  # [role, cluster]: False for actors who are taken as given
    persistent: bool  # a cluster is one and the same in all blocks, as a group of actors is
    # Groups of actors hold each pair of actors twice. This is the partition by pairs, which tells what that adds.
    pairs: "Partition | None" = None

    @cached_property
    def _means(self) -> Array:
        """[block, role, cluster, coefficient]"""
        return cluster_means(self.sums[:, EXPECTED])

    @cached_property
    def _within(self) -> tuple[Array, Array]:
        """The information within clusters [block, role, ...], and the root of each one's share of it in each term.

        As in `jackknife.cluster_information`, but from the statistics' squares alone.
        """
        expected = self.sums[:, EXPECTED]
        white = self.blocks.white
        restoring = np.linalg.pinv(white)
        within = white.T @ (self.role_information - expected[..., 1:].mT @ self._means) @ white
        events = self.sums[:, OBSERVED, :, :, :1]
        scatter = _centred_squares(self.sums, self._means)
        pooled = scatter.sum(axis=2, keepdims=True) / np.maximum(events.sum(axis=2, keepdims=True), 1)
        shares = (
            (scatter + POOLED_EVENTS * pooled + 1e-100) / (events + POOLED_EVENTS) * np.maximum(expected[..., :1], 0)
        )
        shares /= np.maximum(shares.sum(axis=2, keepdims=True), TINY)
        return restoring.T @ matrix_power(within, 1) @ restoring, np.sqrt(shares)

    def information_times(self, steps: Array) -> Array:
        """Each cluster's information times steps [block, cluster or 1, coefficient], as [block, role, cluster, ...]."""
        within, shares = self._within
        steps = steps[:, None]
        between = self.sums[:, EXPECTED, :, :, 1:] * (self._means * steps).sum(axis=3, keepdims=True)
        return between + (steps * shares) @ within * shares

    @cached_property
    def _own_steps(self) -> Array:
        """[block, 1, coefficient]: from the points of the evidence to the block's own estimate."""
        scores = (self.sums[:, OBSERVED] - self.sums[:, EXPECTED])[..., 1:].sum(axis=(1, 2))
        # The roles divide a stage's events once or twice between them, and pairs leave out the stage of who sends.
        copies = np.diagonal(self.role_information.sum(axis=(0, 1))) / np.diagonal(self.blocks.information.sum(axis=0))
        return np.divide(scores, copies, out=np.zeros_like(scores), where=copies > 0)[:, None] @ self.blocks.cov

    @cached_property
    def _own_scores(self) -> Array:
        """[block, role, cluster, coefficient], at the block's own estimate."""
        return (self.sums[:, OBSERVED] - self.sums[:, EXPECTED])[..., 1:] - self.information_times(self._own_steps)

    @cached_property
    def _residuals_by_role(self) -> Array:
        """A block's statistics are centred on the mean over its events, which a cluster drags towards itself by its
        share of them. The information allows for the share that was expected, and the rest is undone here.
        """
        counts = self.sums[:, [OBSERVED, EXPECTED], :, :, :1]
        observed, expected = (counts / np.maximum(counts.sum(axis=3, keepdims=True), TINY)).swapaxes(0, 1)
        residuals = self._own_scores / (1 - np.clip(observed - expected, 0, _MOST_SURPLUS))
        count = len(residuals)
        if self.persistent or count == 1:
            return residuals
        # What a cluster has in every block is no noise. Taking it out costs one block's worth of the variance.
        return np.sqrt(count / (count - 1)) * np.stack(
            [self.without_constant_part(role) for role in residuals.swapaxes(0, 1)], axis=1
        )

    def scores_short_of(self, steps: Array) -> Array:
        """[block, role, cluster, coefficient], at `steps` [block, coefficient] short of the block's own estimate."""
        return (self._residuals_by_role + self.information_times(steps[:, None])) * self.counted[:, :, None]

    @cached_property
    def residuals(self) -> Array:
        """[block, cluster, coefficient], at the block's own estimate and over the roles in which a cluster counts."""
        return (self._residuals_by_role * self.counted[:, :, None]).sum(axis=1)

    @cached_property
    def left_out_residuals(self) -> Array:
        """The same at the estimate that the block would have without the cluster, which does not bend towards it."""
        residuals = self.residuals
        for _ in range(_SERIES_TERMS - 1):
            returned = self.information_times(residuals @ self.blocks.cov) * self.counted[:, :, None]
            residuals = self.residuals + returned.sum(axis=1)
        return residuals

    @property
    def absorbed(self) -> Array:
        """[block, cluster, coefficient]: what each block's fit took from the residuals by bending towards busy actors.

        Residuals understate a variance by about as much as the left-out ones overstate it, so this is half the gap.
        Clusters that do not last have no lasting weight in the fit.
        """
        return (self.left_out_residuals - self.residuals) / 2 if self.persistent else np.zeros_like(self.residuals)

    def without_constant_part(self, scores: Array) -> Array:
        """Scores [block, cluster, coefficient] less what a constant shift of each cluster's coefficients explains."""
        white = self.blocks.white
        return scores - scores.sum(axis=0) @ white @ white.T @ self.blocks.information

    def comparisons(self) -> list[Comparison]:
        """Of each role's residuals with the squares of their events: within blocks, and if they last, over all."""
        totals = self.sums[:, EXPECTED].sum(axis=2, keepdims=True)
        centre = cluster_means(totals)
        shares = self.sums[:, EXPECTED, :, :, :1] / np.maximum(totals[..., :1], TINY)
        counts = self.sums[:, OBSERVED, :, :, :1]
        expected = self.sums[:, EXPECTED]
        count_residuals = counts - expected[..., :1] - expected[..., 1:] @ self._own_steps[..., None]
        residuals = np.concatenate([count_residuals, self._own_scores - centre * count_residuals], axis=3)
        # Fitting a block takes up this share of a cluster's variance.
        residuals /= np.sqrt(1 - np.minimum(shares, 0.5))
        squares = np.concatenate([counts, _centred_squares(self.sums, centre)], axis=3)
        # The baseline's statistic, and those of another stage, leave nothing but rounding once they are centred.
        varying = squares.sum(axis=(0, 2)) > 1e-9 * self.sums[:, SQUARES].sum(axis=(0, 2))
        residuals, squares = (values.swapaxes(1, 2)[:, :, varying] for values in (residuals, squares))
        found = [Comparison.of(np.concatenate(residuals), np.concatenate(squares))]
        if self.persistent:
            found.append(Comparison.of(residuals.sum(axis=0), squares.sum(axis=0)))
        return found


def _centred_squares(sums: Array, centre: Array) -> Array:
    """[block, role, cluster, coefficient]: the sums over events of (statistic - centre)^2."""
    events = sums[:, OBSERVED, :, :, :1]
    squares = sums[:, SQUARES, :, :, 1:] - 2 * centre * sums[:, OBSERVED, :, :, 1:] + centre**2 * events
    return np.maximum(squares, 0)
