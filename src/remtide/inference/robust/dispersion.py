"""The test of whether scores are more dispersed than the model allows.

Under the model the score is a martingale, so the events of a cluster are uncorrelated, and the square of the
cluster's score has the same mean as the sum of its events' own squares. Messages, bursts and lasting differences
all make the first larger. Comparing with the events' own squares, rather than with the information, keeps a rare
or heavy-tailed statistic from passing for dispersion.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from remtide.support.arrays import Array

# The chance that data from the model are taken to be dispersed, at most, over all comparisons together.
_FALSE_ALARM = 0.02
# A smaller excess would widen an interval by under 5%, however sure it is.
_LEAST_RATIO = 1.1


@dataclass(frozen=True)
class Comparison:
    """For each of some directions: the ratio of the two sums of squares, and its degrees of freedom."""

    ratio: Array
    df: Array

    @staticmethod
    def of(scores: Array, squares: Array) -> "Comparison":
        """From each cluster's score and the sum of its events' squares, both [cluster, direction]."""
        total = squares.sum(axis=0)
        informative = total > 0
        ratio = (scores**2).sum(axis=0)[informative] / total[informative]
        shares = squares[:, informative] / total[informative]
        return Comparison(ratio, 1 / (shares**2).sum(axis=0))


def is_dispersed(comparisons: Sequence[Comparison]) -> bool:
    ratio = np.concatenate([each.ratio for each in comparisons])
    df = np.concatenate([each.df for each in comparisons])
    # Wilson and Hilferty: the cube root of a chi-square over its degrees of freedom is very nearly normal.
    variance = 2 / (9 * df)
    z = (np.cbrt(ratio) - 1 + variance) / np.sqrt(variance)
    critical = -NormalDist().inv_cdf(_FALSE_ALARM / max(len(ratio), 1))
    return bool(((z > critical) & (ratio > _LEAST_RATIO)).any())
