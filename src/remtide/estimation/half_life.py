"""A half-life estimated by profile likelihood. All terms with half_life="estimate" share it."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from remtide.effects.model import Model
from remtide.engine.building import whole_likelihood
from remtide.engine.evidence import Evidence
from remtide.estimation.newton import NoEstimate, Problem, maximise
from remtide.support.arrays import Array, half_width
from remtide.support.errors import RemtideError
from remtide.support.progress import track


@dataclass(frozen=True)
class HalfLife:
    """In the clock's unit. A limit of 0 or infinity means that the data do not bound it on that side."""

    estimate: float
    lower: float
    upper: float
    profile: list[tuple[float, float]]  # half-life, log-likelihood


def with_half_life(model: Model, level: float = 0.95) -> tuple[Model, HalfLife, Array]:
    """The model at the best half-life, that with its interval, and what it adds to the estimates' covariance."""
    from scipy.optimize import brentq, minimize_scalar

    fits: dict[float, Evidence] = {}
    failures: list[NoEstimate] = []

    @cache
    def loglik(log_length: float) -> float:
        likelihood = whole_likelihood(replace(model, half_life=math.exp(log_length)))
        try:
            fits[log_length] = maximise(Problem.of(likelihood), likelihood.first_guess(), 1e-6)
        except NoEstimate as error:
            failures.append(error)
            return -1e300
        return fits[log_length].loglik

    events, span = model.events, model.period.end - model.events.time_range()[0]
    shortest = (
        events.clock.resolution.size / 4
        if events.clock.resolution
        else span / max(events.before(model.period.end), 4) / 4
    )
    grid = np.linspace(math.log(shortest), math.log(30 * span), 12).tolist()
    at = int(np.argmax([loglik(point) for point in track(grid, "Profiling the half-life", len(grid))]))
    if not fits:
        raise RemtideError(f"Cannot fit the model at any half-life: {failures[0]}")
    bracket = grid[max(at - 1, 0)], grid[min(at + 1, len(grid) - 1)]
    minimize_scalar(lambda point: -loglik(point), bounds=bracket, method="bounded", options={"xatol": 2e-3})
    best = max(fits, key=loglik)
    floor, limits = loglik(best) - half_width(level) ** 2 / 2, []
    for side in (-1, 1):
        inside = max((point for point in fits if loglik(point) > floor), key=lambda point: side * point)
        beyond = [point for point in (*grid, *fits) if side * point > side * inside]
        outside = min(beyond, key=lambda point: side * point, default=None)
        limits.append(
            side * math.inf
            if outside is None
            else brentq(lambda point: loglik(point) - floor, inside, outside, xtol=5e-3)
        )
    # Along the profile the other estimates move with the half-life, which adds to their uncertainty.
    nearest = [min(fits, key=lambda point: abs(point - np.clip(limit, grid[0], grid[-1]))) for limit in limits]
    swing = (fits[nearest[1]].coef - fits[nearest[0]].coef) / (2 * half_width(level))
    profile = [(math.exp(point), loglik(point)) for point in sorted(fits)]
    found = HalfLife(math.exp(best), math.exp(limits[0]), math.exp(limits[1]), profile)
    return replace(model, half_life=found.estimate), found, np.outer(swing, swing)


def settled(model: Model) -> Model:
    """The model with its half-life estimated, if it asks for that."""
    return with_half_life(model)[0] if model.estimates_half_life and model.half_life is None else model
