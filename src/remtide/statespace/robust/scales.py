"""How dispersed the scores are, on the scales of time on which that could pass for movement."""

from collections.abc import Sequence

import numpy as np

from remtide.inference.robust.jackknife import at_least, whitening
from remtide.statespace.robust.partition import Partition
from remtide.statespace.tempering import Dispersion, centring

# Messages and bursts show within a block. An actor's busy year shows only when the series is cut into few spans.
_SPANS = (4, 16)


def measure_dispersion(partitions: Sequence[Partition], has_baseline: bool) -> Dispersion:
    """The largest over the partitions and the scales. What never changes in an actor is left out: it moves nothing."""
    blocks = partitions[0].blocks
    count = len(blocks.starts)
    basis = centring(blocks.information, has_baseline)
    # Once centred, a term that is constant within every batch, such as the weekend of daily ones, has no information.
    white = whitening((basis.mT @ blocks.information @ basis).sum(axis=0), invertible=True)
    ratio = np.eye(len(white))
    for partition in partitions:
        residuals = (partition.residuals + partition.left_out_residuals) / 2
        deviations = partition.without_constant_part(residuals) @ basis @ white
        scales = (*_SPANS, count) if partition.persistent else (count,)
        for spans in scales:
            if 1 < spans <= count:
                sums = np.concatenate(np.add.reduceat(deviations, np.arange(spans) * count // spans))
                # Residuals that do not persist have already been scaled for the loss of their constant part.
                correction = spans / (spans - 1) if partition.persistent else 1.0
                ratio = at_least(sums.T @ sums * correction, ratio)
    if has_baseline:
        # Left in, these would turn a surprise in the number of events into a move of the effects.
        ratio[0, 1:] = 0.0
        ratio[1:, 0] = 0.0
    return Dispersion(white, ratio, has_baseline)
