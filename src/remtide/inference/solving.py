"""The maximum of a static likelihood and its errors, by whichever method the options of `fit` ask for."""

from dataclasses import dataclass, replace

import numpy as np

from remtide.effects.model import Model
from remtide.engine.evidence import Evidence
from remtide.inference.clustering import clustered_cov
from remtide.inference.newton import Problem, invert, maximise
from remtide.inference.random_effects import ActorEffects, Random, WithActors, fit_mixed
from remtide.inference.robust.errors import ErrorsOption, Uncertainty, Verdict
from remtide.inference.robust.estimates import exact_estimate, mixed_estimate
from remtide.inference.robust.static import Estimate, assess
from remtide.inference.sampled import Sampled, sample_controls
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.penalty import Penalty
from remtide.support.arrays import Array

# The decrements of a last step, which is taken on the quadratic. A penalty is itself learned only so exactly.
_WHILE_LEARNING = 25.0
_UNDER_A_PENALTY = 0.01


@dataclass(frozen=True)
class Solution:
    likelihood: Likelihood
    evidence: Evidence  # of the coefficients at their maximum, with any penalty, and random effects integrated out
    estimate: Estimate
    sampled: Sampled | None = None
    actors: ActorEffects | None = None

    @property
    def has_loglik(self) -> bool:
        return self.sampled is None or self.sampled.is_complete


@dataclass(frozen=True)
class Method:
    """The first five fields are options of `fit`. At most one of `cluster`, `random` and `controls` is given."""

    errors: ErrorsOption = "model"
    cluster: str | None = None
    random: Random = None
    controls: int | None = None
    seed: int | None = None
    prior_events: float = 0.0  # what a weak prior is worth, under which every estimate exists
    is_predictor: bool = False  # the formula was chosen too, and is chosen again when the fit is

    def solve(self, model: Model, likelihood: Likelihood, roughly: bool = False) -> Solution:
        if self.controls is None:
            return self._from(likelihood, None, likelihood.first_guess(), False, roughly)
        sampled = sample_controls(model, likelihood, self.controls, self.seed)
        return self._from(likelihood, sampled, sampled.start, False, roughly)

    def solve_again(self, earlier: Solution, penalty: Penalty | None, near: Array, roughly: bool = False) -> Solution:
        """Under another penalty, from coefficients near its maximum, and with the same controls."""
        return self._from(replace(earlier.likelihood, penalty=penalty), earlier.sampled, near, True, roughly)

    def _from(
        self, likelihood: Likelihood, sampled: Sampled | None, start: Array, is_near: bool, roughly: bool
    ) -> Solution:
        problem = sampled.problem(likelihood) if sampled else Problem.of(likelihood)
        tolerance = _UNDER_A_PENALTY if likelihood.penalty and problem.costly else None
        evidence = maximise(problem, start, _WHILE_LEARNING if roughly else tolerance, is_near)
        if sampled:
            return Solution(likelihood, evidence, sampled.estimate(evidence), sampled)
        if not self.random:
            return Solution(likelihood, evidence, exact_estimate(likelihood, evidence.coef, evidence.information))
        actors = WithActors(likelihood, self.random)
        mixed = fit_mixed(actors, evidence.coef)
        size = likelihood.size
        marginal = Evidence(mixed.evidence.coef[:size], mixed.loglik, np.zeros(size), invert(mixed.cov[:size, :size]))
        effects = ActorEffects.of(actors, mixed.evidence.coef, np.sqrt(np.diag(mixed.cov)), np.sqrt(mixed.variances))
        return Solution(likelihood, marginal, mixed_estimate(actors, mixed), None, effects)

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
