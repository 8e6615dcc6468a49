"""Priors as scale mixtures of normals, and the elastic net's coordinate descent.

A coefficient is normal with sd = scale * tau * lambda, where tau belongs to its group and lambda to itself. A slab
caps that softly. The sampler moves over the logs of tau and lambda, and for each coefficient over a z with

    coefficient = w estimate + sqrt(w variance) z,    w = sd^2 / (sd^2 + variance).

That is its posterior if its estimate were normal and independent of the others. So z is nearly standard normal and
has no funnel, whether the data pin the coefficient down or the prior does. The sampler's `position` is every z,
followed by every log scale.
"""

import numpy as np

from remtide.support.arrays import TINY, Array
from remtide.support.compiling import helper, inline, kernel

# The distributions of a scale. The first two are named after what they make of the coefficient.
STUDENT, LAPLACE, HALF_CAUCHY, HALF_NORMAL = range(4)

# `local` and `group` are where the logs of lambda and tau stand in the position, or -1.
COEFFICIENT = np.dtype(
    [("scale", "f8"), ("slab", "f8"), ("estimate", "f8"), ("variance", "f8"), ("local", "i8"), ("group", "i8")]
)

# The rows of the array that `quadratic_density` works on.
MODE, GRADIENT, COEF, SD, SCORE, INFORMATION = range(6)

_MOST_SWEEPS = 20_000
_SETTLED = 1e-16  # the largest squared step of a sweep, in standard errors


@inline
def _log_scale_density(distribution: int, df: float, log_scale: float) -> tuple[float, float]:
    """The log density of a scale's logarithm, and its derivative."""
    square = np.exp(2 * log_scale)
    if distribution == STUDENT:
        return -df * log_scale - 0.5 * df / square, df / square - df
    if distribution == LAPLACE:
        return 2 * log_scale - square / 2, 2 - square
    if distribution == HALF_CAUCHY:
        return log_scale - np.log1p(square), (1 - square) / (1 + square)
    return log_scale - square / 2, 1 - square


@kernel
def expand(position: Array, layout: Array, coef: Array, sd: Array) -> None:
    """Fill in `coef` and its prior `sd`, both [coefficient], from a position. `layout` is of COEFFICIENT."""
    _expand(position, layout, coef, sd)


@helper
def _expand(position: Array, layout: Array, coef: Array, sd: Array) -> None:
    for k in range(len(layout)):
        own = layout[k]
        log_scale = (position[own.local] if own.local >= 0 else 0.0) + (position[own.group] if own.group >= 0 else 0.0)
        uncapped = own.scale * np.exp(log_scale)
        sd[k] = uncapped / np.sqrt(1 + (uncapped / own.slab) ** 2)
        weight = sd[k] ** 2 / (sd[k] ** 2 + own.variance)
        coef[k] = weight * own.estimate + np.sqrt(weight * own.variance) * position[k]


@kernel
def add_prior(
    position: Array, layout: Array, distributions: Array, df: float, sd: Array, score: Array, gradient: Array
) -> float:
    """The log prior density of a position, with the Jacobian of the change to z.

    Args:
        distributions: [log scale]
        sd: [coefficient], as `expand` left it.
        score: [coefficient]: the log-likelihood's gradient by the coefficients.
        gradient: Receives that of the log posterior by the position.
    """
    return _add_prior(position, layout, distributions, df, sd, score, gradient)


@helper
def _add_prior(
    position: Array, layout: Array, distributions: Array, df: float, sd: Array, score: Array, gradient: Array
) -> float:
    total = 0.0
    for at in range(len(layout), len(position)):
        density, gradient[at] = _log_scale_density(distributions[at - len(layout)], df, position[at])
        total += density
    for k in range(len(layout)):
        own = layout[k]
        weight = sd[k] ** 2 / (sd[k] ** 2 + own.variance)
        width = np.sqrt(weight * own.variance)
        coef = weight * own.estimate + width * position[k]
        standardised = coef / sd[k]
        total += np.log(width / sd[k]) - standardised * standardised / 2

        by_coef = score[k] - coef / sd[k] ** 2
        gradient[k] = by_coef * width
        # The sd acts through the coefficient that z stands for, through the normal density, and through the Jacobian.
        by_log_sd = by_coef * (1 - weight) * (coef + weight * own.estimate) + standardised * standardised - weight
        by_log_scale = by_log_sd * (1 - (sd[k] / own.slab) ** 2)
        if own.local >= 0:
            gradient[own.local] += by_log_scale
        if own.group >= 0:
            gradient[own.group] += by_log_scale
    return total


@kernel
def descend(information: Array, gradient: Array, of_absolute: Array, of_square: Array, coef: Array) -> None:
    """Maximise a quadratic, given at `coef`, less sum(of_absolute |b| + of_square b^2 / 2).

    Each coefficient in turn is set to its best value by soft thresholding. `coef` and `gradient` change in place.
    """
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for k in range(len(coef)):
            gradient_at_zero = gradient[k] + information[k, k] * coef[k]
            thresholded = np.sign(gradient_at_zero) * max(abs(gradient_at_zero) - of_absolute[k], 0.0)
            step = thresholded / (information[k, k] + of_square[k] + TINY) - coef[k]
            if step:
                coef[k] += step
                largest = max(largest, step * step * information[k, k])
                for other in range(len(coef)):
                    gradient[other] -= information[k, other] * step
        if largest < _SETTLED:
            return


@kernel
def quadratic_density(
    layout: Array, distributions: Array, df: float, quadratic: Array, gradient: Array, position: Array
) -> tuple[float, Array]:
    """The log posterior density of a position and its gradient, where the log-likelihood is a quadratic.

    Args:
        quadratic: [MODE to INFORMATION and its further rows, coefficient]. The rows COEF to SCORE are scratch.
        gradient: It is written over, and returned.
    """
    size = len(layout)
    coef = quadratic[COEF]
    score = quadratic[SCORE]
    _expand(position, layout, coef, quadratic[SD])
    loglik = 0.0
    for k in range(size):
        score[k] = quadratic[GRADIENT, k]
        for other in range(size):
            score[k] -= quadratic[INFORMATION + k, other] * (coef[other] - quadratic[MODE, other])
        loglik += (coef[k] - quadratic[MODE, k]) * (quadratic[GRADIENT, k] + score[k]) / 2
    return loglik + _add_prior(position, layout, distributions, df, quadratic[SD], score, gradient), gradient
