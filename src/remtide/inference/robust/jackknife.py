"""The one-step jackknife: how far the estimates would move if a cluster were left out.

With U_g the cluster's score, H_g its information and H that of everything, the move is (H - H_g)^-1 U_g. A plain
sandwich leaves out H_g. That fails on real networks, where the fit bends towards a few busy actors and so hides
how much they differ.
"""

from collections.abc import Sequence

import numpy as np

from remtide.support.arrays import TINY, Array, half_width

# H_g is in part estimated, so its share of the information in any direction is held under this.
_MOST_LEVERAGE = 0.95
POOLED_EVENTS = 5  # what the variation within all clusters counts for in that of one
_NEGLIGIBLE = 1e-10  # an eigenvalue of a correlation matrix


def whitening(matrix: Array, invertible: bool = False) -> Array:
    """W with W' matrix W = I on the range of each positive semi-definite matrix, and with zeros off it.

    If it must be `invertible`, the directions off the range are kept as they are.
    """
    diagonal = np.diagonal(matrix, axis1=-2, axis2=-1)
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    values, vectors = np.linalg.eigh(matrix / scale[..., :, None] / scale[..., None, :])
    inverse_root = np.where(values > _NEGLIGIBLE, 1 / np.sqrt(np.maximum(values, _NEGLIGIBLE)), float(invertible))
    return vectors * inverse_root[..., None, :] / scale[..., :, None]


def matrix_power(matrix: Array, power: float) -> Array:
    """Of symmetric matrices in whitened units, taking negative and negligible eigenvalues for 0."""
    values, vectors = np.linalg.eigh(matrix)
    powers = (values > _NEGLIGIBLE) * np.maximum(values, _NEGLIGIBLE) ** power
    return vectors * powers[..., None, :] @ vectors.mT


def at_least(matrix: Array, floor: Array) -> Array:
    """`floor` plus the positive part of the difference, both in whitened units."""
    return floor + matrix_power(matrix - floor, 1)


def cluster_means(expected: Array) -> Array:
    """The mean statistics of the events that each cluster expects, from its sums [..., (count, statistics)]."""
    counts = expected[..., :1]
    return np.divide(expected[..., 1:], counts, out=np.zeros_like(expected[..., 1:]), where=counts > 1e-9)


def cluster_information(expected: Array, products: Array, information: Array) -> Array:
    """Divide information [coefficient, coefficient], in whitened units, among clusters that do not overlap.

    What is due to the clusters' mean statistics follows exactly from `expected` [cluster, column]. The rest is due
    to variation within them. It is shared out by each cluster's expected events times the variation among its
    observed ones, whose outer products are `products` [cluster, column, column].
    """
    means = cluster_means(expected)
    between = expected[:, 1:, None] * means[:, None, :]
    identity = np.broadcast_to(np.eye(len(information)), between.shape)
    centring = np.concatenate([-means[:, :, None], identity], axis=2)
    scatter = centring @ products @ centring.mT
    events = products[:, :1, :1]
    pooled = scatter.sum(axis=0) / max(events.sum(), TINY)
    variation = (scatter + POOLED_EVENTS * pooled) / (events + POOLED_EVENTS)
    # A fit to sampled controls has its expectations among its rows, and none apart from them.
    within = variation * (expected[:, :1, None] if expected.any() else events)
    rescaling = matrix_power(information - between.sum(axis=0), 0.5) @ matrix_power(within.sum(axis=0), -0.5)
    return between + rescaling @ within @ rescaling.T


def leave_out_factors(leverage: Array) -> Array:
    """(I - H_g)^-1 for each cluster's information [..., coefficient, coefficient], in units where H = I."""
    values, vectors = np.linalg.eigh(leverage)
    return vectors / (1 - np.clip(values, 0, _MOST_LEVERAGE))[..., None, :] @ vectors.mT


def by_side(by_role: Array) -> list[Array]:
    """Scores [role, ...] as those of senders and those of receivers. Undirected events have one role, and no sides."""
    return [by_role[:-1].sum(axis=0), by_role[-1]] if len(by_role) > 1 else []


def counted_once(of_actors: Array, of_pairs: Array, of_sides: Sequence[Array] = ()) -> Array:
    """A variance by actors, which holds each pair of actors twice, with one count of the pairs taken off.

    That difference is noisy. Pairs, senders and receivers each count everything once already, so it is not let fall
    below what any of those gives.
    """
    of_pairs = np.clip(of_pairs, 0, of_actors)
    return np.max([of_actors - of_pairs, of_pairs, *of_sides], axis=0)


def t_widening(df: Array) -> Array:
    """The factor on a standard error under which a normal distribution has the 95% interval of a t distribution.

    Few clusters make for a t distribution, and posteriors and bands can take only a normal one.
    """
    return half_width(0.95, df) / half_width(0.95)


def effective_df(moves: Array) -> Array:
    """Satterthwaite's degrees of freedom of the sum of squares of moves [cluster, coefficient].

    Normal moves of equal variance have fourth powers that average three times their squared variance.
    """
    squares = moves**2
    shares = squares / np.maximum(squares.sum(axis=0), TINY)
    return np.minimum(3 / np.maximum((shares**2).sum(axis=0), TINY), max(len(moves) - 1, 1))
