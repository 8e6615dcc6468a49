"""Tests of whether coefficients vary at all, against the static model."""

import math

import numpy as np

from remtide.dynamics.discount import Discounted
from remtide.dynamics.drift import Drift
from remtide.dynamics.fitting import Run, run_model
from remtide.dynamics.gathering import filter_online
from remtide.dynamics.kernels.kalman import Observations
from remtide.support.arrays import Array, square_root

_REPLICATES = 1999
_MOST_BLOCKS, _LEAST_EVENTS = 800, 25


def variation_p_values(seen: Observations, counts: Array) -> Array:
    """One for each coefficient, whatever the others do, and then one for all of them."""
    rng = np.random.default_rng(0)
    scale = np.sqrt(np.maximum(np.einsum("tpp->p", seen.information), 1e-300))
    information = seen.information / np.outer(scale, scale)
    pull = seen.gradient / scale + np.einsum(
        "tpq,tq->tp", information, (seen.point - np.median(seen.point, axis=0)) * scale
    )
    # Scores of a few events are far from normal, so thin batches are taken together.
    together = max(math.ceil(_LEAST_EVENTS / counts.mean()), math.ceil(len(counts) / _MOST_BLOCKS))
    starts = np.arange(0, len(counts), min(together, max(len(counts) // 4, 1)))
    pull, information = np.add.reduceat(pull, starts), np.add.reduceat(information, starts)
    # With the others free in every block, this much information about each coefficient is left.
    cov = np.linalg.inv(information + 1e-6 / len(pull) * np.eye(len(scale)))
    variance = np.einsum("tpp->tp", cov)
    own_pull, own_information = np.einsum("tpq,tq->tp", cov, pull) / variance, 1 / variance
    each = [_p_value(own_pull[:, [p]], own_information[:, p, None, None], rng) for p in range(len(scale))]
    return np.array([*each, _p_value(pull, information, rng)])


def _p_value(pull: Array, information: Array, rng: np.random.Generator) -> float:
    """Slow drift shows in the running sum of the scores (Nyblom), and noise or seasons in their sizes.

    The smaller of the two p-values is referred to its own distribution, simulated under constant coefficients.
    """
    if len(pull) < 2:
        return 1.0
    roots = np.sqrt(information) if pull.shape[1] == 1 else np.array([square_root(block) for block in information])
    scores = np.concatenate([pull[:, :, None], roots @ rng.standard_normal((*pull.shape, _REPLICATES))], axis=2)
    pooled = information.sum(axis=0)
    inverse = np.linalg.pinv(pooled, hermitian=True)
    scores -= information @ (inverse @ scores.sum(axis=0))
    running = np.cumsum(scores, axis=0)
    # The ridge keeps batches that say little of a coefficient from counting as much as the rest.
    weights = np.linalg.pinv(information + pooled / len(pull), hermitian=True)
    statistics = np.array(
        [(running * (inverse @ running)).sum(axis=(0, 1)), (scores * (weights @ scores)).sum(axis=(0, 1))]
    )
    ranks = statistics.argsort(axis=1).argsort(axis=1).max(axis=0)
    return float((ranks >= ranks[0]).mean())


def predictive_scores(run: Run) -> tuple[float, Array]:
    """The one-step log-likelihood from the second batch on; and the same with each coefficient, then all, held
    constant.
    """
    phase, dynamics = run.table["phase"], run.dynamics
    if isinstance(dynamics, Discounted):
        # A discount cannot hold one coefficient still.
        still = Drift(False, False, False, False, False, False)
        each, static = [np.nan] * len(run.model.names), run_model(run.model, run.schedule, still, ()).estimates
    else:
        each = [dynamics.holding(at).estimates(run.seen, phase).scores[1:].sum() for at in range(len(run.model.names))]
        # Evidence holds only near its point, so the static model gets evidence of its own.
        static = dynamics.static().estimates(filter_online(run.batches(), dynamics.static(), None)[0], phase)
    return float(run.estimates.scores[1:].sum()), np.array([*each, static.scores[1:].sum()])
