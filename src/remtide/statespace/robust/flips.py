"""Scores as they might have been if no change were shared: each cluster's own, with its sign drawn again.

An effect then changes only if many clusters change alike. What one actor does, however large, turns up in the
redrawn scores as often as in the real ones.
"""

import numpy as np

from remtide.statespace.robust.partition import Partition
from remtide.support.arrays import Array


def flipped(partition: Partition, scores: Array, replicates: int) -> Array:
    """[block, coefficient, replicate]: sums over the clusters of their scores [block, cluster, coefficient].

    A cluster that lasts keeps its sign through all blocks.
    """
    rng = np.random.default_rng(0)
    shape = (1 if partition.persistent else len(scores), scores.shape[1], replicates)
    return scores.mT @ rng.choice([-1.0, 1.0], shape)
