"""Newton's method on evidence, and what it means when that fails."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, listing

ITERATIONS = 100
_SINGULAR = 1e-12  # the least eigenvalue of the information's correlation matrix
_LONGEST_STEP = 3.0  # in the log rate of an observed event
_ROUGH = 1e-2
_COSTLY_WORK = 300_000


class NoEstimate(RemtideError):
    """The likelihood has no single maximum that could be found."""


@dataclass(frozen=True)
class Problem:
    evaluate: Callable[[Array], Evidence]
    names: list[str]
    events: int
    sample: Array  # statistics of some observed events, which tell how long a step is
    sums: Array  # of all observed events' statistics
    centred: bool  # only differences between candidates matter
    prior: Evidence | None = None
    draft: Callable[[Array], Evidence] | None = None  # a cheap stand-in for `evaluate`
    costly: bool = False

    @staticmethod
    def of(
        likelihood: Likelihood, batch: int | None = None, prior: Evidence | None = None, drafts: bool = True
    ) -> "Problem":
        has_draft = drafts and likelihood.has_draft(batch)
        return Problem(
            lambda coef: likelihood.evaluate(coef, batch),
            likelihood.model.names,
            likelihood.count(batch),
            likelihood.sample(batch),
            likelihood.statistic_sums(batch)[: likelihood.size],
            not likelihood.model.has_baseline,
            prior,
            (lambda coef: likelihood.evaluate(coef, batch, draft=True)) if has_draft else None,
            likelihood.work(batch) > _COSTLY_WORK,
        )

    def using(self, evaluate: Callable[[Array], Evidence]) -> "Problem":
        """The same, judged by another function alone."""
        return replace(self, evaluate=evaluate, draft=None)

    def roughly(self) -> "Problem":
        return self.using(self.draft or self.evaluate)

    def posterior(self, evidence: Evidence) -> Evidence:
        return evidence if self.prior is None else evidence + self.prior


def weak_prior(likelihood: Likelihood, batch: int | None, events: float) -> Evidence:
    """A pull towards no effects that is worth so many events, whatever the terms' units."""
    start = likelihood.first_guess(batch)
    null = likelihood.evaluate(start, batch, draft=likelihood.has_draft(batch))
    diagonal = np.diag(null.information) / max(likelihood.count(batch), 1)
    return Evidence.gaussian(start, np.diag(events * np.where(diagonal > 1e-200, diagonal, 1.0)))


def maximise(problem: Problem, start: Array, tolerance: float | None = None) -> Evidence:
    """The likelihood's evidence at its maximum, or with a prior at the posterior's mode.

    It stops once the next step, in standard errors squared, is under `tolerance`, and takes that step
    on the quadratic. The default leaves the information right to rounding, or to five digits where that is costly.
    """
    if tolerance is None:
        tolerance = min(1e-11 * problem.events, 1e-6) if problem.costly else 1e-17
    if problem.draft:
        with suppress(NoEstimate):
            start = maximise(problem.roughly(), start, _ROUGH).coef
    evidence = problem.evaluate(start)
    if not evidence.finite:
        raise NoEstimate(
            'the rates overflow before any effect is fitted. Check the offsets, or use scaling="log" or "std".'
        )
    if problem.prior is None:
        require_identified(problem.names, evidence.information, problem.sums**2 / max(problem.events, 1))
    before, last = problem.posterior(evidence).information, np.inf
    scale = np.sqrt(np.diag(before))
    for _ in range(ITERATIONS):
        here = problem.posterior(evidence)
        step = _solve(here.information, here.gradient)
        if step is None:
            raise _diverged(problem, (evidence.coef - start) * scale)
        decrement = float(step @ here.gradient)
        # Near a maximum the curvature settles. On the way to infinity it goes on fading, however little is gained.
        fading = problem.prior is None and step @ before @ step > 1.5 * decrement > 0
        if fading and last < 1e-6:
            raise _diverged(problem, step * scale)
        if (decrement < tolerance and not (fading and tolerance < 1e-6)) or (last < 1e-9 and decrement > last / 10):
            return evidence.at(evidence.coef + step)
        before, last = here.information, decrement
        evidence = _improve(problem, evidence, _bounded(problem, evidence, step), decrement)
    raise _unconverged(problem, step * scale if step is not None else scale)


def _solve(information: Array, gradient: Array) -> Array | None:
    """The Newton step, or None where the information is singular."""
    diagonal = np.diag(information)
    if not (diagonal > 0).all():
        return None
    scale = np.sqrt(diagonal)
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    return vectors @ ((gradient / scale) @ vectors / values) / scale if values[0] > 1e-2 * _SINGULAR else None


def invert(information: Array) -> Array:
    """The inverse of a positive definite matrix whose rows may differ widely in scale."""
    scale = np.sqrt(np.diagonal(information, axis1=-2, axis2=-1))
    outer = scale[..., :, None] * scale[..., None, :]
    inverse = np.linalg.inv(information / outer) / outer
    return (inverse + np.swapaxes(inverse, -1, -2)) / 2


def _bounded(problem: Problem, evidence: Evidence, step: Array) -> Array:
    """Shorten a step that would move the events' log rates far.

    Far from the maximum the model expects none of the dyads that had the events, so its curvature is much
    too small. The events' own statistics supply what is missing.
    """
    rows, here = problem.sample, problem.posterior(evidence)
    if problem.centred and problem.events:
        rows = rows - (problem.sums - evidence.gradient) / problem.events
    damping = 1 / 16
    while len(rows) and np.abs(rows @ step).max() > _LONGEST_STEP and damping < 1e9:
        damped = _solve(here.information + rows.T @ rows * (damping * problem.events / len(rows)), here.gradient)
        step, damping = step / 2 if damped is None else damped, damping * 3
    return step


def _improve(problem: Problem, evidence: Evidence, step: Array, decrement: float) -> Evidence:
    here = problem.posterior(evidence)
    if problem.draft and decrement > _ROUGH:
        # The draft, corrected to agree with the exact evidence here, looks further than a quadratic does.
        correction = evidence + -problem.draft(evidence.coef)
        guide = replace(problem.roughly(), prior=problem.posterior(correction))
        with suppress(NoEstimate):
            guided = maximise(guide, evidence.coef + step, 1e-5).coef - evidence.coef
            step = guided if guided @ here.gradient > 0 else step
    for _ in range(40):
        trial = problem.evaluate(evidence.coef + step)
        # The allowance is for rounding in the sum, which near the maximum exceeds the gain.
        if trial.finite and problem.posterior(trial).loglik >= here.loglik - 1e-9 * (abs(here.loglik) + 1):
            return trial
        step = step / 3
    raise _unconverged(problem, step * np.sqrt(np.diag(here.information)))


def require_identified(names: list[str], information: Array, uncentred: Array) -> None:
    """`uncentred` is about the size that the diagonal had before cancellation, to tell 0 from rounding."""
    diagonal = np.diag(information)
    if (flat := diagonal <= 0.1 * _SINGULAR * uncentred).any():
        constant = listing(_involved(names, flat * 1.0, 1))
        raise NoEstimate(f"{constant} never differs between the candidates, so it has no estimate. Leave it out.")
    scale = np.sqrt(diagonal)
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    if values[0] < _SINGULAR:
        involved = listing(_involved(names, vectors[:, 0], 0.01))
        raise NoEstimate(f"the terms {involved} are collinear: one follows from the others. Leave one out.")


def _involved(names: list[str], direction: Array, share: float) -> list[str]:
    large = np.abs(direction) >= share * np.abs(direction).max()
    return [name for name, chosen in zip(names, large, strict=True) if chosen]


def _diverged(problem: Problem, direction: Array) -> NoEstimate:
    names = _involved(problem.names, direction, 1e-3)
    names = [name for name in names if name != "baseline"] or names
    return NoEstimate(
        f"the maximum likelihood estimate of {listing(names)} does not exist: the events only ever have its "
        "lowest or its highest value, so the estimate runs off to infinity. Leave it out, or give it a prior "
        "with fit_bayes."
    )


def _unconverged(problem: Problem, direction: Array) -> NoEstimate:
    return NoEstimate(
        f"the fit did not converge; {listing(_involved(problem.names, direction, 0.3))} was still moving. "
        'Raw counts can be too skewed: try scaling="log" or "std", or leave the term out.'
    )
