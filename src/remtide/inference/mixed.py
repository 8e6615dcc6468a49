"""Fitting the coefficients, the actors' effects and their variances, by Laplace's approximation.

Each round takes one Newton step for the coefficients and the effects together, under the variances that the
likelihood's quadratic makes likeliest. The gradient is exact, and so is the mode. On a large network the information
among the effects is not (`engine/margins.py`), which touches the variances, the determinant and the effects' own
errors.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.inference.implicit import Implicit
from remtide.inference.newton import LONGEST_STEP, MOST_SHORTENINGS, NoEstimate, invert, least_acceptable
from remtide.inference.random_effects import JointEvidence, WithActors
from remtide.support.arrays import TINY, Array

_FIRST_VARIANCE = 0.5
_LEAST_VARIANCE = 1e-8
_MOST_ROUNDS = 100
_MOST_VARIANCE_ROUNDS = 3  # on one quadratic
_LONGEST_MOVE = 2.0  # of the log of a variance
_RECOVERY = 1.25  # of a move that was damped, while it keeps its direction
_VARIANCE_STEPS = 200  # on independent effects that stand in for it
# Decrements of a step, and relative changes in a standard deviation, at which a draft has served and a fit has
# converged.
_ROUGH = (1.0, 0.02)
_CONVERGED = (1e-3, 2e-3)
_SMALL_SD = 0.1  # changes in a smaller one are judged as if it were this
_NEGLIGIBLE_FREEDOM = 2e-3  # of one effect
# The most that a log rate moves for a difference of the gradient. A smaller move would show the engine's own error.
_NUDGE = 3e-3


@dataclass(frozen=True)
class Mixed:
    joint: JointEvidence  # of the likelihood, a last step short of the mode
    vector: Array  # at the mode: the coefficients, and then the effects
    variances: Array  # [kind of effect]
    cov: Array  # of the coefficients
    following: Array  # [effect, coefficient]: how far an effect falls when a coefficient rises by 1
    std_errors: Array  # of the vector
    loglik: float  # with the actors' effects integrated out


class _Posterior:
    """The likelihood's quadratic at one point, with the priors."""

    def __init__(
        self, actors: WithActors, joint: JointEvidence, variances: Array, fixed_prior: Evidence | None
    ) -> None:
        self.joint = joint
        self.variances = variances
        self.precisions = 1 / variances[actors.group_of]
        self.fixed = joint.fixed if fixed_prior is None else joint.fixed + fixed_prior
        self.gradient = np.append(self.fixed.gradient, joint.gradient - self.precisions * joint.effects)
        self.value = self.fixed.loglik - self.precisions @ joint.effects**2 / 2
        self.among = Implicit(
            lambda vectors: joint.times_information(vectors) + self.precisions[:, None] * vectors,
            np.sqrt(np.abs(joint.expected) + self.precisions),
        )

    @cached_property
    def _solved(self) -> Array:
        return self.among.solve(np.column_stack([self.gradient[len(self.fixed.coef) :], self.joint.cross]))

    @property
    def following(self) -> Array:
        return self._solved[:, 1:]

    @cached_property
    def cov(self) -> Array:
        information = self.fixed.information - self.joint.cross.T @ self.following
        if not (np.diag(information) > 0).all():
            raise _unsettled()
        return invert((information + information.T) / 2)

    @cached_property
    def step(self) -> Array:
        of_fixed = self.cov @ (self.fixed.gradient - self.joint.cross.T @ self._solved[:, 0])
        return np.append(of_fixed, self._solved[:, 0] - self.following @ of_fixed)


def _unsettled() -> NoEstimate:
    return NoEstimate("the actors' variances did not settle. Leave out the degree effects, which compete with them.")


def fit_mixed(actors: WithActors, start: Array, fixed_prior: Evidence | None = None) -> Mixed:
    """Where the likelihood has a draft, that serves until it has nearly converged."""
    variances = np.full(len(actors.groups), _FIRST_VARIANCE)
    vector = np.pad(start, (0, len(actors.members)))
    if actors.likelihood.has_draft(None):
        try:
            rough = _converged(actors, actors.evaluate(vector, draft=True), variances, fixed_prior, draft=True)
            joint = actors.evaluate(rough.joint.vector + rough.step)
            if joint.fixed.finite and joint.fixed.loglik > actors.loglik(vector):
                return _finished(actors, _converged(actors, joint, rough.variances, fixed_prior), fixed_prior)
        except NoEstimate:
            pass  # a draft can miss the stretches in which some actors were present
    return _finished(actors, _converged(actors, actors.evaluate(vector), variances, fixed_prior), fixed_prior)


def _converged(
    actors: WithActors, joint: JointEvidence, variances: Array, fixed_prior: Evidence | None, draft: bool = False
) -> _Posterior:
    """The posterior a last step short of its mode, found from this evidence and these variances."""
    least_decrement, least_change = _ROUGH if draft else _CONVERGED
    last_move = np.zeros(len(variances))
    damping = np.ones(len(variances))
    for _ in range(_MOST_ROUNDS):
        here = _Posterior(actors, joint, variances, fixed_prior)
        has_settled = False
        # Far from the mode the quadratic says little about the variances.
        is_near = np.abs(here.step[actors.likelihood.size :]).max() < LONGEST_STEP
        for _ in range(_MOST_VARIANCE_ROUNDS if is_near else 0):
            likeliest = _likeliest_variances(actors, here)
            has_settled = np.allclose(likeliest**0.5, variances**0.5, least_change, least_change * _SMALL_SD)
            if has_settled:
                break
            # A few effects are far from independent, and their variance can then swing about its fixed point.
            move = np.clip(np.log(likeliest / variances), -_LONGEST_MOVE, _LONGEST_MOVE)
            damping = np.where(move * last_move < 0, damping / 2, np.minimum(_RECOVERY * damping, 1.0))
            last_move = move
            variances = variances * np.exp(damping * move)
            here = _Posterior(actors, joint, variances, fixed_prior)
        if has_settled and here.step @ here.gradient < least_decrement:
            return here
        joint = _improved(actors, here, fixed_prior, draft)
    raise _unsettled()


def _improved(actors: WithActors, here: _Posterior, fixed_prior: Evidence | None, draft: bool) -> JointEvidence:
    """After Newton's step, or as much of it as gains."""
    size = actors.likelihood.size
    step = here.step
    # An actor with many times its expected events needs the log of that ratio, where the quadratic gives the ratio.
    tamed = np.append(step[:size], np.where(step[size:] > 1, 1 + np.log(np.maximum(step[size:], 1)), step[size:]))
    if tamed @ here.gradient > 0:
        step = tamed
    for _ in range(MOST_SHORTENINGS):
        trial = actors.evaluate(here.joint.vector + step, draft)
        if trial.fixed.finite:
            there = _Posterior(actors, trial, here.variances, fixed_prior)
            if there.value >= least_acceptable(here.value):
                return trial
        step = step / 3
    raise _unsettled()


def _likeliest_variances(actors: WithActors, here: _Posterior) -> Array:
    """At Schall's fixed point, each variance is its effects' sum of squares over their degrees of freedom.

    His iteration is slow, so it is run on independent effects that have the same modes and degrees of freedom here.
    """
    modes = here.joint.effects + here.step[len(here.cov) :]
    uncertainty = here.among.rough_inverse_diagonal() + (here.following @ here.cov * here.following).sum(axis=1)
    found = []
    for group, variance in enumerate(here.variances):
        own = actors.group_of == group
        information = np.abs(here.joint.expected[own])
        if not here.among.is_small and variance * information.max() < _NEGLIGIBLE_FREEDOM:
            freedom = variance * information.sum()  # too little of the prior's variance is gone to be measured
        else:
            freedom = max((1 - uncertainty[own] / variance).sum(), TINY)
        for _ in range(_VARIANCE_STEPS):
            ratio = freedom / max((information * variance / (1 + information * variance)).sum(), TINY)
            information = information * ratio
            if abs(ratio - 1) < 1e-6:
                break
        scores = modes[own] * (information + 1 / variance)
        for _ in range(_VARIANCE_STEPS):
            spreads = 1 / (information + 1 / variance)
            before = variance
            variance = max(((scores * spreads) ** 2).sum() / max(information @ spreads, TINY), _LEAST_VARIANCE)
            if abs(variance / before - 1) < 1e-6:
                break
        found.append(variance)
    return np.array(found)


def _finished(actors: WithActors, here: _Posterior, fixed_prior: Evidence | None) -> Mixed:
    cov, following = (
        (here.cov, here.following) if here.joint.is_exact else _from_exact_products(actors, here, fixed_prior)
    )
    given_coefficients, log_determinant = here.among.inverse_diagonal_and_log_determinant()
    of_effects = given_coefficients + (following @ cov * following).sum(axis=1)
    log_volume = log_determinant - np.log(here.precisions).sum()
    return Mixed(
        here.joint,
        here.joint.vector + here.step,
        here.variances,
        cov,
        following,
        np.sqrt(np.append(np.diag(cov), of_effects)),
        here.value + (here.step @ here.gradient - log_volume) / 2,
    )


def _from_exact_products(actors: WithActors, here: _Posterior, fixed_prior: Evidence | None) -> tuple[Array, Array]:
    """The coefficients' covariance and how the effects follow them, from one more gradient for each coefficient.

    Those give the exact information along the directions in which the effects follow. It is least along the true ones,
    so an error in the directions enters only with its square.
    """
    size = len(here.cov)
    directions = np.vstack([np.eye(size), -here.following])
    reach = np.abs(actors.likelihood.sample(None)).max(axis=0, initial=0.0) + np.abs(here.following).max(axis=0)
    products = []
    for direction, nudge in zip(directions.T, _NUDGE / np.maximum(reach, TINY), strict=True):
        nudged = actors.evaluate(here.joint.vector + nudge * direction, second=False)
        products.append((here.gradient - _Posterior(actors, nudged, here.variances, fixed_prior).gradient) / nudge)
    residuals = np.array(products).T[size:]
    correction = here.among.solve(residuals)
    information = np.array(products) @ directions - residuals.T @ correction
    return invert((information + information.T) / 2), here.following + correction
