"""Priors as scale mixtures of normals, and the elastic net's coordinate descent.

A coefficient is normal with sd = scale * tau * lambda, where tau belongs to its group and lambda to itself.
The sampler moves over the logs of both, and over each coefficient's distance from where its estimate and
its sd would put it. That has no funnel, whether the data pin the coefficient down or the prior does.
"""

import numpy as np

from remtide.support.arrays import Array
from remtide.support.compiling import inline, kernel

STUDENT, LAPLACE, HALF_CAUCHY, HALF_NORMAL = range(4)
# `local` and `group` are positions in the sampler's vector, or -1.
COEFFICIENT = np.dtype(
    [*((name, "f8") for name in ("scale", "slab", "estimate", "variance")), ("local", "i8"), ("group", "i8")]
)


@inline
def _log_scale_density(family: int, df: float, log_scale: float) -> tuple[float, float]:
    """The log density of a scale's logarithm, and its slope."""
    square = np.exp(2 * log_scale)
    if family == STUDENT:
        return -df * log_scale - 0.5 * df / square, df / square - df
    if family == LAPLACE:
        return 2 * log_scale - square / 2, 2 - square
    if family == HALF_CAUCHY:
        return log_scale - np.log1p(square), (1 - square) / (1 + square)
    return log_scale - square / 2, 1 - square


@kernel
def expand(position: Array, layout: Array, coef: Array, sd: Array) -> None:
    for k in range(len(layout)):
        own = layout[k]
        log_scale = (position[own.local] if own.local >= 0 else 0.0) + (position[own.group] if own.group >= 0 else 0.0)
        free = own.scale * np.exp(log_scale)
        sd[k] = free / np.sqrt(1 + (free / own.slab) ** 2)
        trust = sd[k] ** 2 / (sd[k] ** 2 + own.variance)
        coef[k] = trust * own.estimate + np.sqrt(trust * own.variance) * position[k]


@kernel
def add_prior(
    position: Array, layout: Array, families: Array, df: float, sd: Array, pull: Array, gradient: Array
) -> float:
    """The log prior, and in `gradient` the posterior's, given the likelihood's `pull` on the coefficients."""
    total = 0.0
    for at in range(len(layout), len(position)):
        density, gradient[at] = _log_scale_density(families[at - len(layout)], df, position[at])
        total += density
    for k in range(len(layout)):
        own = layout[k]
        trust = sd[k] ** 2 / (sd[k] ** 2 + own.variance)
        width = np.sqrt(trust * own.variance)
        coef = trust * own.estimate + width * position[k]
        slope, z = pull[k] - coef / sd[k] ** 2, coef / sd[k]
        total += np.log(width / sd[k]) - z * z / 2
        gradient[k] = slope * width
        by_log_sd = slope * (1 - trust) * (coef + trust * own.estimate) + z * z - trust
        by_log_scale = by_log_sd * (1 - (sd[k] / own.slab) ** 2)
        if own.local >= 0:
            gradient[own.local] += by_log_scale
        if own.group >= 0:
            gradient[own.group] += by_log_scale
    return total


@kernel
def descend(information: Array, gradient: Array, absolute: Array, square: Array, coef: Array) -> None:
    """Maximise a quadratic, given at `coef`, less sum(absolute |b| + square b^2 / 2). Works in place."""
    for _ in range(20_000):
        largest = 0.0
        for k in range(len(coef)):
            pull = gradient[k] + information[k, k] * coef[k]
            step = (
                np.sign(pull) * max(abs(pull) - absolute[k], 0.0) / (information[k, k] + square[k] + 1e-300) - coef[k]
            )
            coef[k] += step
            largest = max(largest, step * step * information[k, k])
            for other in range(len(coef) if step else 0):
                gradient[other] -= information[k, other] * step
        if largest < 1e-16:
            return
