"""The maximum of a static likelihood and its errors, by whichever method the options of `fit` ask for."""

from dataclasses import dataclass, replace

import numpy as np

from remtide.effects.model import Model
from remtide.engine.evidence import Evidence
from remtide.inference.clustering import clustered_cov
from remtide.inference.newton import Problem, invert, maximise
from remtide.inference.random_effects import Mixed, Random, WithActors, fit_mixed
from remtide.inference.robust.errors import ErrorsOption, Uncertainty, Verdict
from remtide.inference.robust.estimates import exact_estimate, mixed_estimate
from remtide.inference.robust.static import Estimate, assess
from remtide.inference.sampled import fit_sampled
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array

# The decrements of a last step, which is taken on the quadratic. A penalty is itself learned only so exactly.
_WHILE_LEARNING = 25.0
_UNDER_A_PENALTY = 0.01


@dataclass(frozen=True)
class Solution:
    likelihood: Likelihood
    evidence: Evidence  # of the coefficients at their maximum, with any penalty, and random effects integrated out
    estimate: Estimate
    has_loglik: bool = True  # a sample of controls has none
    actors: WithActors | None = None
    mixed: Mixed | None = None


@dataclass(frozen=True)
class Method:
    """The fields are options of `fit`. At most one of `cluster`, `random` and `controls` is given."""

    errors: ErrorsOption = "model"
    cluster: str | None = None
    random: Random = None
    controls: int | None = None
    seed: int | None = None

    def solve(self, model: Model, likelihood: Likelihood, near: Array | None = None, roughly: bool = False) -> Solution:
        """`near` are coefficients near the maximum, if such are known."""
        if self.controls is not None:
            sampled = fit_sampled(model, likelihood, self.controls, self.seed)
            return Solution(likelihood, sampled.evidence, sampled.estimate, sampled.is_complete)
        start = likelihood.first_guess() if near is None else near
        problem = Problem.of(likelihood)
        tolerance = _UNDER_A_PENALTY if likelihood.penalty and problem.costly else None
        evidence = maximise(problem, start, _WHILE_LEARNING if roughly else tolerance, is_near=near is not None)
        if not self.random:
            return Solution(likelihood, evidence, exact_estimate(likelihood, evidence.coef, evidence.information))
        actors = WithActors(likelihood, self.random)
        mixed = fit_mixed(actors, evidence.coef)
        size = likelihood.size
        marginal = Evidence(mixed.evidence.coef[:size], mixed.loglik, np.zeros(size), invert(mixed.cov[:size, :size]))
        return Solution(likelihood, marginal, mixed_estimate(actors, mixed), True, actors, mixed)

    def uncertainty(self, model: Model, solution: Solution) -> Uncertainty:
        likelihood = solution.likelihood
        if not self.cluster:
            return assess(model, likelihood, solution.estimate, self.errors)
        model_cov = solution.estimate.model_cov
        cov, count = clustered_cov(model, likelihood, solution.evidence.coef, model_cov, self.cluster)
        if likelihood.penalty:
            cov = cov + likelihood.penalty.bias_cov(model_cov)
        verdict = Verdict(self.errors, "column", count=count, column=self.cluster)
        return Uncertainty(cov, model_cov, np.full(len(cov), count - 1.0), verdict)

    def with_one_sample(self) -> "Method":
        """For solving again and again. Controls that were drawn afresh each time would never settle."""
        is_unseeded = self.controls is not None and self.seed is None
        return replace(self, seed=int(np.random.default_rng().integers(2**32))) if is_unseeded else self
