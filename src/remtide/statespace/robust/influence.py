"""Bands from each cluster's influence on the path.

The filter and the smoother are linear in the batches' scores. Running them on one cluster's residuals alone therefore
gives how far the path would move without that cluster, and the squares of those moves add up to a variance.
"""

from collections.abc import Callable, Sequence

import numpy as np

from remtide.inference.robust.jackknife import counted_once, effective_df, t_widening
from remtide.statespace.filtering import transition_without_carry
from remtide.statespace.kernels.kalman import System, Trace
from remtide.statespace.robust.flips import flipped
from remtide.statespace.robust.partition import Partition
from remtide.statespace.series import KINDS, Path
from remtide.statespace.setting import Setting
from remtide.statespace.standardised import Standardised
from remtide.support.arrays import TINY, Array

_REPLICATES = 64  # of the signs, for clusters that do not last


def block_moves(partition: Partition) -> Array:
    """[block, coefficient, direction]: moves of each block's estimate whose outer products add up to its variance."""
    moves = partition.left_out_residuals @ partition.blocks.cov
    if partition.persistent:
        return moves.mT
    # Leaving out one of only a few parts overstates the variance by as much as keeping it in understates it.
    moves = (moves + partition.residuals @ partition.blocks.cov) / 2
    return flipped(partition, moves, _REPLICATES) / np.sqrt(_REPLICATES)


def widened(
    paths: dict[str, Path], series: Standardised, setting: Setting, partitions: Sequence[Partition]
) -> dict[str, Path]:
    """The paths with their bands at least as wide as each partition calls for, when smoothed under this setting."""
    system, trace, _ = series.filtered(setting, lasting=True)
    found = dict(paths)
    for partition in partitions:
        covs = _robust_cov(partition, lambda moves: path_moves(series, system, trace, moves))
        for kind, cov in zip(KINDS, covs, strict=True):
            # About half of a smoother's posterior variance is sampling error, which the moves measure better.
            # The other half is what smoothing hides of the true path, and stays.
            found[kind] = Path(paths[kind].mean, at_least_as_wide(found[kind].cov, paths[kind].cov / 2 + cov))
    return found


def own_estimates_widened(own: Path, partitions: Sequence[Partition]) -> Path:
    """Each batch's own estimate, with the robust variance of its block scaled to the batch's share of that."""
    blocks = partitions[0].blocks
    block_variances = np.diagonal(blocks.cov, axis1=1, axis2=2)[blocks.block_of]
    scale = np.sqrt(np.maximum(own.std_error**2 / block_variances, 1))
    cov = own.cov
    for partition in partitions:
        cov = at_least_as_wide(cov, _robust_cov(partition, lambda moves: moves * scale[..., None]))
    return Path(own.mean, cov)


def _robust_cov(partition: Partition, response: Callable[[Array], Array]) -> Array:
    """[..., batch, coefficient, coefficient] of something that responds linearly to moves of the batches' estimates.

    Few clusters make for a t distribution. This is the covariance of a normal one with the same 95% intervals.
    """
    block_of = partition.blocks.block_of
    moves = response(block_moves(partition)[block_of])
    variance = (moves**2).sum(axis=-1)
    wanted = variance
    if partition.pairs:
        wanted = counted_once(variance, (response(block_moves(partition.pairs)[block_of]) ** 2).sum(axis=-1))
    widening = t_widening(effective_df(np.moveaxis(moves, -1, 0)))
    moves = moves * (widening * np.sqrt(wanted / np.maximum(variance, TINY)))[..., None]
    return moves @ moves.mT


def at_least_as_wide(cov: Array, other: Array) -> Array:
    """[batch, coefficient, coefficient] with the larger of the two variances, and the correlations of their sum."""
    variances = [np.diagonal(matrix, axis1=1, axis2=2) for matrix in (cov, other)]
    scale = np.sqrt(np.maximum(np.maximum(*variances), 0) / np.maximum(variances[0] + variances[1], TINY))
    return (cov + other) * scale[:, :, None] * scale[:, None, :]


def path_moves(series: Standardised, system: System, trace: Trace, moves: Array) -> Array:
    """[kind, batch, coefficient, direction]: the paths' response to `moves` of the batches' estimates.

    These are the equations of `kernels.kalman` for the means, in its symbols, with the covariances in its trace.
    """
    count, size, states = trace.cross.shape
    gradients = series.observations.information @ np.linalg.solve(series.basis, moves)
    loads = np.eye(size)[:, system.loads_on]
    without_carry = transition_without_carry(system)

    def transition_into(batch: int) -> Array:
        transition = without_carry.copy()
        transition[:size, :size] += system.carry[batch]
        return transition

    found = np.zeros((len(KINDS), *moves.shape))
    predicted, filtered, smoothed, lasting = found
    scores = np.zeros(moves.shape)  # u
    state = np.zeros((states, moves.shape[2]))
    for t in range(count):
        state = transition_into(t) @ state
        predicted[t] = loads * system.loadings[t] @ state
        lasting[t] = loads * system.lasting[min(t, len(system.lasting) - 1)] @ state
        scores[t] = trace.inverse[t] @ gradients[t] - trace.innovation_information[t] @ predicted[t]
        filtered[t] = predicted[t] + trace.predicted_cov[t] @ scores[t]
        state += trace.cross[t].T @ scores[t]
    r = np.zeros_like(state)
    for t in reversed(range(count)):
        later_score = trace.cross[t] @ r
        smoothed[t] = filtered[t] + trace.inverse[t].T @ later_score
        r += (loads * system.loadings[t]).T @ (scores[t] - trace.innovation_information[t] @ later_score)
        lasting[t] += trace.lasting_cross[t] @ r
        r = transition_into(t).T @ r
    return series.basis @ found
