"""A static fit from beginning to end: half-lives, knots, smoothness, coefficients and their errors."""

from dataclasses import dataclass, field, replace

import numpy as np

from remtide.effects.model import Model
from remtide.inference.half_life import HalfLife, HalfLives
from remtide.inference.newton import LONGEST_STEP
from remtide.inference.placing import placed
from remtide.inference.robust.errors import Uncertainty
from remtide.inference.smoothness import Smoothness
from remtide.inference.solving import Method, Solution
from remtide.likelihoods.building import whole_likelihood
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, option
from remtide.support.progress import track

_MOST_ROUNDS = 30
_SETTLED = 0.5  # the decrement of the step that a new smoothness would cause
_LEAST_DISPERSION = 1.2  # below this a smoothness is not learned again


@dataclass(frozen=True)
class Estimation:
    model: Model  # with its half-lives and its bases
    solution: Solution
    uncertainty: Uncertainty
    smoothness: Smoothness
    half_lives: dict[str, HalfLife] = field(default_factory=dict)  # by their keys

    @property
    def coef(self) -> Array:
        return self.solution.evidence.coef

    @property
    def loglik(self) -> float | None:
        """Without the penalty."""
        return self.smoothness.unpenalised(self.solution.evidence).loglik if self.solution.has_loglik else None

    @property
    def curve_df(self) -> list[float]:
        """Each smooth term's effective degrees of freedom."""
        return self.smoothness.degrees_of_freedom(self.solution.estimate.model_cov) if self.smoothness.curves else []


def estimate(model: Model, method: Method) -> Estimation:
    if not model.specification.settled.half_lives:
        return _given_half_lives(placed(model), method)
    if method.controls is not None:
        raise RemtideError(
            f"An estimated half-life needs the exact likelihood. Give a length, or leave out {option('controls')}."
        )
    profiles = HalfLives(model)
    if model.specification.smooths:
        # Knots follow the range of the faded counts, so they wait for a first estimate from the plain effects.
        first = _given_half_lives(placed(profiles.model), method)
        profiles = HalfLives(first.model, first.smoothness.penalty)
    found = _given_half_lives(profiles.model, method)
    uncertainty = found.uncertainty
    half_lives, added = profiles.intervals("model")
    model_cov = uncertainty.model_cov + added
    if uncertainty.verdict.used == "robust":
        half_lives, added = profiles.intervals("robust")
    uncertainty = replace(uncertainty, cov=uncertainty.cov + added, model_cov=model_cov)
    return replace(found, uncertainty=uncertainty, half_lives=half_lives)


def _given_half_lives(model: Model, method: Method) -> Estimation:
    likelihood = whole_likelihood(model, sampled=method.controls is not None)
    smoothness = Smoothness.first_guess(likelihood)
    if not smoothness.curves:
        solution = method.solve(model, likelihood)
        return Estimation(model, solution, method.uncertainty(model, solution), smoothness)

    method = method.with_one_sample()
    solution = method.solve(model, replace(likelihood, penalty=smoothness.penalty), roughly=True)
    smoothness, solution = _learned(model, method, smoothness, solution)
    uncertainty = method.uncertainty(model, solution)
    if uncertainty.verdict.used == "robust":
        tempered = smoothness.set_against(uncertainty)
        if max(curve.dispersion for curve in tempered.curves) > _LEAST_DISPERSION:
            smoothness, solution = _learned(model, method, tempered, solution)
            insisting = replace(method, errors="robust").uncertainty(model, solution)
            uncertainty = replace(insisting, verdict=replace(uncertainty.verdict, lone=insisting.verdict.lone))
    added = smoothness.added_cov(solution.evidence)
    uncertainty = replace(uncertainty, cov=uncertainty.cov + added, model_cov=uncertainty.model_cov + added)
    return Estimation(model, solution, uncertainty, smoothness)


def _learned(model: Model, method: Method, smoothness: Smoothness, solution: Solution) -> tuple[Smoothness, Solution]:
    """Alternate between the smoothness that the quadratic makes likeliest, and the maximum under that."""
    for _ in track(range(_MOST_ROUNDS), "Learning how smooth the curves are", None):
        data = smoothness.unpenalised(solution.evidence)
        smoothness = smoothness.likeliest(solution.evidence)
        likelihood = replace(solution.likelihood, penalty=smoothness.penalty)
        quadratic = likelihood.penalised(data)
        step = np.linalg.solve(quadratic.information, quadratic.gradient)
        has_settled = step @ quadratic.gradient < _SETTLED
        is_short = np.abs(likelihood.sample(None) @ step).max() < LONGEST_STEP
        solution = method.solve(model, likelihood, data.coef + step if is_short else data.coef, not has_settled)
        if has_settled:
            return smoothness, solution
    return smoothness, method.solve(model, likelihood, solution.evidence.coef)
