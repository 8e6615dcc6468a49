"""Tests of whether coefficients vary at all, against the static model."""

from collections.abc import Sequence

import numpy as np

from remtide.inference.robust.jackknife import by_side, counted_once
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.robust.flips import flipped
from remtide.statespace.robust.partition import Partition, block_starts
from remtide.statespace.series import gradients_at
from remtide.support.arrays import TINY, Array, square_root

SIGNIFICANT = 0.05
_REPLICATES = 1999
_SCALING_REPLICATES = 400
_MOST_BLOCKS = 800
_LEAST_EVENTS = 25


def variation_p_values(observations: Observations, counts: Array, partitions: Sequence[Partition]) -> Array:
    """The p-value of each coefficient being constant, whatever the others do, and then of all being so.

    Without partitions the scores are referred to the model's normal ones. With them, a change has to stand out
    against the redrawn signs of each partition's clusters.
    """
    scores = gradients_at(observations, np.median(observations.point, axis=0))
    if partitions:
        return np.max([_against_flips(partition, partition.blocks.summed(scores)) for partition in partitions], axis=0)
    # Scores of a few events are far from normal, so thin batches are taken together.
    starts = block_starts(counts, _LEAST_EVENTS, _MOST_BLOCKS)
    return _against_normal_scores(np.add.reduceat(scores, starts), np.add.reduceat(observations.information, starts))


def _against_normal_scores(scores: Array, information: Array) -> Array:
    rng = np.random.default_rng(0)
    scale = np.sqrt(np.maximum(np.einsum("tpp->p", information), TINY))
    scores = scores / scale
    information = information / np.outer(scale, scale)
    cov = np.linalg.inv(information + 1e-6 / len(scores) * np.eye(len(scale)))
    found = []
    for own_scores, own_information in [*_with_others_free(scores, cov), (scores, information)]:
        roots = (
            np.array([square_root(block) for block in own_information])
            if own_scores.shape[1] > 1
            else np.sqrt(own_information)
        )
        redrawn = roots @ rng.standard_normal((*own_scores.shape, _REPLICATES))
        found.append(_p_value(own_scores, own_information, redrawn))
    return np.array(found)


def _against_flips(partition: Partition, scores: Array) -> Array:
    blocks = partition.blocks
    found = []
    for at, (own_scores, own_information) in enumerate(_with_others_free(scores, blocks.cov)):
        # Along this direction the coefficient moves, and the others follow so as to stay fitted.
        direction = blocks.cov[:, :, at, None]
        steps = direction @ _about_constant(own_scores[..., None], own_information)
        redrawn = _redrawn(partition, steps[..., 0], direction * own_information, own_information)
        found.append(_p_value(own_scores, own_information, redrawn))
    white = blocks.white
    scores = scores @ white
    information = white.T @ blocks.information @ white
    steps = blocks.cov @ np.linalg.pinv(white).T @ _about_constant(scores[..., None], information)
    return np.array([*found, _p_value(scores, information, _redrawn(partition, steps[..., 0], white, information))])


def _redrawn(partition: Partition, steps: Array, basis: Array, information: Array) -> Array:
    """Scores in this basis with the clusters' signs drawn again, at coefficients `steps` short of each block's own."""
    by_role = partition.scores_short_of(steps)
    redrawn = flipped(partition, (by_role.sum(axis=1) + partition.absorbed) @ basis, _REPLICATES)
    if partition.pairs is None:
        return redrawn

    def mean_statistics(clusters: Partition, scores: Array) -> Array:
        return _statistics(flipped(clusters, scores @ basis, _SCALING_REPLICATES), information).mean(axis=1)

    of_actors = mean_statistics(partition, by_role.sum(axis=1))
    of_pairs = mean_statistics(partition.pairs, partition.pairs.scores_short_of(steps)[:, 0])
    of_sides = [mean_statistics(partition, scores) for scores in by_side(by_role.swapaxes(0, 1))]
    # Each statistic gives the share of the variance that is left when nothing counts twice. The larger is the safe one.
    return redrawn * np.sqrt((counted_once(of_actors, of_pairs, of_sides) / np.maximum(of_actors, TINY)).max())


def _with_others_free(scores: Array, cov: Array) -> list[tuple[Array, Array]]:
    """Each coefficient's scores [block, 1] and information [block, 1, 1], with the others fitted in every block."""
    information = 1 / np.maximum(np.einsum("tpp->tp", cov), TINY)
    own_scores = np.einsum("tpq,tq->tp", cov, scores) * information
    return [(own_scores[:, [at]], information[:, at, None, None]) for at in range(scores.shape[1])]


def _about_constant(scores: Array, information: Array) -> Array:
    """Scores [block, coefficient, replicate] at the constant coefficients that fit each replicate best."""
    return scores - information @ (np.linalg.pinv(information.sum(axis=0), hermitian=True) @ scores.sum(axis=0))


def _statistics(scores: Array, information: Array) -> Array:
    """[statistic, replicate]

    Slow drift shows in the running sum of the scores (Nyblom), and noise or seasons in their sizes.
    """
    scores = _about_constant(scores, information)
    pooled = information.sum(axis=0)
    running = np.cumsum(scores, axis=0)
    drift = (running * (np.linalg.pinv(pooled, hermitian=True) @ running)).sum(axis=(0, 1))
    # The ridge keeps batches that say little of a coefficient from counting as much as the rest.
    weights = np.linalg.pinv(information + pooled / len(scores), hermitian=True)
    return np.array([drift, (scores * (weights @ scores)).sum(axis=(0, 1))])


def _p_value(scores: Array, information: Array, redrawn: Array) -> float:
    """The smaller of the two statistics' p-values, referred to its own distribution among the `redrawn` scores."""
    if len(scores) < 2:
        return 1.0
    statistics = _statistics(np.concatenate([scores[:, :, None], redrawn], axis=2), information)
    # Few clusters give ties, and rounding must not settle those in favour of change.
    statistics[:, 0] *= 1 - 1e-9
    ranks = statistics.argsort(axis=1).argsort(axis=1).max(axis=0)
    return float((ranks >= ranks[0]).mean())
