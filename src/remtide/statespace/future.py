"""Drawing the coefficients of the batches after the last one, under one setting of learned dynamics."""

import numpy as np

from remtide.statespace.filtering import Belief, smooth_batches, transition_without_carry
from remtide.statespace.kernels.kalman import EVERY_BATCH, ON_COEFFICIENTS, System, Trace
from remtide.statespace.setting import Setting
from remtide.statespace.standardised import Standardised
from remtide.support.arrays import Array, square_root


def draw_future(series: Standardised, setting: Setting, loadings: Array, draws: int, rng: np.random.Generator) -> Array:
    """[draw, the last batch and then each one ahead, coefficient], given the loadings [batch ahead, state].

    They are in standard units, with the activity as the next batch defines it.
    """
    size = series.structure.size
    system, trace, belief = series.filtered(setting)
    state, last = _draw_present(belief, trace, draws, rng)
    for values in (state, last):
        values[:, 0] += values[:, :size] @ (series.running_means[-1] - series.running_means[-2])

    transition = transition_without_carry(system)
    regular = np.flatnonzero(system.shock_batches == EVERY_BATCH)
    roots = np.array([square_root(system.shocks[shock]) for shock in regular])
    past_steps = _past_steps(system, trace)
    _, motion = series.structure.under(setting.shape)
    has_own_variance = motion.variances > 0
    own_sds = np.sqrt(system.variances[has_own_variance])
    to_coefficients = np.eye(size)[system.loads_on]

    paths = np.zeros((draws, 1 + len(loadings), size))
    paths[:, 0] = last
    for ahead, loading in enumerate(loadings, 1):
        state = state @ transition.T
        shocks = np.einsum("kpq,dkq->kdp", roots, rng.standard_normal((draws, len(roots), size)))
        for first, shock in zip(system.shock_states[regular], shocks, strict=True):
            if first == ON_COEFFICIENTS:
                paths[:, ahead] += shock
            else:
                state[:, first : first + size] += shock
        # Sudden changes go on happening, as often and as large as they have been.
        multiples = rng.standard_normal((draws, len(past_steps)))
        recurs = rng.random(multiples.shape) < 1 / len(series)
        state[:, :size] += (multiples * recurs) @ past_steps
        state[:, has_own_variance] += rng.standard_normal((draws, len(own_sds))) * own_sds
        paths[:, ahead] += (state * loading) @ to_coefficients
    return paths


def _draw_present(belief: Belief, trace: Trace, draws: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The state [draw, state] and the last batch's coefficients, which also hold its own noise, drawn together."""
    cross = trace.cross[-1].T @ trace.inverse[-1]
    root = square_root(np.block([[belief.cov, cross], [cross.T, trace.filtered_cov[-1]]]))
    drawn = np.append(belief.mean, trace.filtered_mean[-1]) + rng.standard_normal((draws, len(root))) @ root.T
    states = len(belief.mean)
    return drawn[:, :states], drawn[:, states:]


def _past_steps(system: System, trace: Trace) -> Array:
    """[change, coefficient]: the smoothed size of each sudden change that lies within the series."""
    changes = (system.shock_batches != EVERY_BATCH) & (system.shock_batches < len(trace.logliks))
    if not changes.any():
        return np.empty((0, system.shocks.shape[1]))
    scores = smooth_batches(system, trace).level_scores[system.shock_batches[changes]]
    return (system.shocks[changes] @ scores[..., None])[..., 0]
