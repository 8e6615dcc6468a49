"""The setting with the highest posterior density, with every learned component switched on."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from remtide.statespace.hyperprior import FreeShape, Hyperprior
from remtide.statespace.setting import Setting
from remtide.statespace.standardised import Standardised
from remtide.support.arrays import Array
from remtide.support.parallel import side_by_side

LARGEST_SD = 10.0  # in standard units; further out than this no quadratic holds
_LEAST_SD = 1e-8
# A component that is not needed should be able to sink out of the way, so below its mean the prior of a log sd is taken
# to be so many times wider. That stands in for its chance of being exactly 0.
_WIDER_BELOW = 4.0
_FARTHEST_SHAPE = 12.0  # from its prior's mean; a share must not round to exactly 1
_ENOUGH = 0.02  # a gain in the log posterior that is too small to go on for
_SETBACK = 100.0  # how much worse than the last point one counts at which the filter fails
_DIFFERENCE = 1e-3  # in a shape, for its derivative
_WORTH_A_THREAD = 5e6  # multiplications in one run of the filter
_GRID = 0.01  # optima are rounded to it, so that rounding in the evidence cannot show in the result


@dataclass(frozen=True, eq=False)
class Candidate:
    """One choice of seasons and changes, at its best setting."""

    series: Standardised
    prior: Hyperprior
    setting: Setting
    log_posterior: float  # the log marginal likelihood, less the prior's penalty


def find_mode(series: Standardised, prior: Hyperprior, start: Setting, iterations: int) -> Candidate:
    """The search is over a vector of the free log sds, followed by the free shapes."""
    sds = prior.sds
    shapes = [free for free in prior.shapes if free.prior.is_optimised]
    mean = np.array([free.log_mean for free in sds] + [free.prior.mean for free in shapes])
    spread_above = np.array([free.log_spread for free in sds] + [free.prior.sd for free in shapes])
    spread_below = spread_above * np.where(np.arange(len(mean)) < len(sds), _WIDER_BELOW, 1.0)
    # The sds that are fixed keep the prior's values, even for a change that `start` has just brought in.
    fixed = Setting(prior.start.sd, start.shape, start.batch)

    def setting_at(vector: Array) -> Setting:
        setting = fixed
        for free_sd, log_sd in zip(sds, vector, strict=False):
            setting = free_sd.set(setting, math.exp(log_sd))
        for free_shape, value in zip(shapes, vector[len(sds) :], strict=True):
            setting = free_shape.set(setting, value)
        return setting

    def log_prior(vector: Array) -> tuple[float, Array]:
        """Without its constant, and its gradient."""
        gradient = (mean - vector) / np.where(vector > mean, spread_above, spread_below) ** 2
        return float(gradient @ (vector - mean)) / 2, gradient

    def loglik_beside(setting: Setting, free: FreeShape) -> float:
        return series.loglik(free.set(setting, free.value(setting) + _DIFFERENCE))

    differenced: set[int] = set()  # the shapes whose derivatives have been found to need a run of the filter

    def log_posterior(vector: Array) -> tuple[float, Array]:
        setting = setting_at(vector)

        def nudged() -> dict[int, float]:
            return {at: loglik_beside(setting, shapes[at]) for at in differenced}

        beside: dict[int, float] = {}
        if series.cost > _WORTH_A_THREAD:
            found, beside = side_by_side(lambda: series.loglik_and_gradient(setting), nudged)
        else:
            found = series.loglik_and_gradient(setting)
        loglik, gradient = found
        if not math.isfinite(loglik):
            return -math.inf, np.zeros(len(vector))
        derivatives = [gradient.by_log_sd[free.component][free.coefficient] for free in sds]
        for at, free in enumerate(shapes):
            if free.component in gradient.by_shape:
                derivatives.append(gradient.by_shape[free.component][free.entries].sum())
            else:
                differenced.add(at)
                nudged_loglik = beside[at] if at in beside else loglik_beside(setting, free)
                derivatives.append((nudged_loglik - loglik) / _DIFFERENCE)
        of_prior, prior_gradient = log_prior(vector)
        return loglik + of_prior, np.array(derivatives) + prior_gradient

    log_sds = [math.log(max(free.value(start), _LEAST_SD)) for free in sds]
    vector = np.array(log_sds + [free.value(start) for free in shapes])
    if len(vector):
        bounds = [(math.log(_LEAST_SD), math.log(LARGEST_SD))] * len(sds)
        bounds += [(free.prior.mean - _FARTHEST_SHAPE, free.prior.mean + _FARTHEST_SHAPE) for free in shapes]
        vector = np.round(_maximise(log_posterior, vector, bounds, iterations) / _GRID) * _GRID
    best = setting_at(vector)
    return Candidate(series, prior, best, series.loglik(best) + log_prior(vector)[0])


def _maximise(
    objective: Callable[[Array], tuple[float, Array]], start: Array, bounds: list[tuple[float, float]], iterations: int
) -> Array:
    """By L-BFGS-B, until two iterations in a row have each gained too little.

    SciPy's own tolerance is relative to the objective, and a log-likelihood's size says nothing of its precision. Its
    line search gives up at an infinite value, so it is shown a finite setback there, from which it steps back.
    """
    from scipy.optimize import OptimizeResult, minimize

    last_finite = -math.inf

    def negated(vector: Array) -> tuple[float, Array]:
        nonlocal last_finite
        value, gradient = objective(vector)
        if not math.isfinite(value):
            return _SETBACK - last_finite, np.zeros(len(vector))
        last_finite = value
        return -value, -gradient

    losses: list[float] = []

    def stop_when_idle(intermediate_result: OptimizeResult) -> None:
        losses.append(intermediate_result.fun)
        if len(losses) > 2 and max(-np.diff(losses[-3:])) < _ENOUGH:
            raise StopIteration

    options = {"maxiter": iterations, "ftol": 0.0}
    return minimize(
        negated, start, jac=True, method="L-BFGS-B", bounds=bounds, callback=stop_when_idle, options=options
    ).x
