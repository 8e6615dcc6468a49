"""Lasso and elastic-net paths, with the penalty chosen on events later than those fitted."""

from dataclasses import dataclass

import numpy as np

from remtide.data.period import observed_segments
from remtide.effects.model import Model
from remtide.engine.evidence import Evidence
from remtide.inference.kernels.shrinkage import descend
from remtide.inference.newton import NoEstimate, Problem, maximise
from remtide.inference.priors import term_scales
from remtide.likelihoods.building import likelihood_from, state_at
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError
from remtide.support.progress import track


@dataclass(frozen=True)
class PenalisedPath:
    penalties: Array
    coefs: Array  # [penalty, coefficient], from the earlier events
    held_out: Array  # log-likelihood per later event
    best: int
    coef: Array  # from all events, at the best penalty
    split: float
    scales: Array


def fit_path(model: Model, shrunk: Array, mix: float, holdout: float, count: int) -> PenalisedPath:
    """The penalty is lambda * events * sum(mix |b s| + (1 - mix) (b s)^2 / 2), with s each term's sd."""
    events, period = model.events, model.period
    first, last = events.before(period.start), events.before(period.end)
    split = float(events.records["time"][min(first + int((last - first) * (1 - holdout)), last - 1)])
    segments = observed_segments(
        events.clock, events.observation, np.array([period.start, split]), np.array([split, period.end])
    )
    if not shrunk.any() or events.before(split) <= first:
        raise RemtideError("A penalised path needs a term to shrink, and events both before and in the held-out share.")
    likelihood = likelihood_from(state_at(model, period.start), segments, period.end, 2)
    scales = term_scales(likelihood, 0) * shrunk
    # All shrunk terms are held at 0 at first, by a prior that gives way to nothing.
    start = likelihood.first_guess(0)
    pinned = Evidence.gaussian(start, np.diag(1e12 * likelihood.count(0) * scales**2))
    evidence = maximise(Problem.of(likelihood, 0, pinned), start, 1e-6)
    evidence = likelihood.evaluate(evidence.coef * ~shrunk, 0)
    largest = np.abs(evidence.gradient[shrunk] / scales[shrunk]).max() / likelihood.count(0) / max(mix, 1e-3)
    penalties = np.geomspace(largest * 1.000001, min(largest / 100, 0.02 / likelihood.count(0) ** 0.5), count)
    coefs, held_out = [], []
    for penalty in track(penalties, "Following the path", count):
        evidence = _solve(likelihood, 0, evidence, penalty, mix, scales)
        coefs.append(evidence.coef)
        held_out.append(_held_out(likelihood, evidence.coef))
    best = int(np.argmax(held_out))
    whole = _solve(likelihood, None, likelihood.evaluate(coefs[best]), penalties[best], mix, scales)
    return PenalisedPath(penalties, np.array(coefs), np.array(held_out), best, whole.coef, split, scales)


def _held_out(likelihood: Likelihood, coef: Array) -> float:
    """The baseline is fitted again, so that a busier or quieter later period does not choose the penalty."""
    found, events = likelihood.evaluate(coef, 1, second=False), likelihood.count(1)
    loglik = found.loglik
    if likelihood.model.has_baseline and np.isfinite(loglik):
        expected = events - found.gradient[0]
        loglik += expected - events + events * np.log(events / expected)
    return loglik / events if np.isfinite(loglik) else -np.inf


def _solve(
    likelihood: Likelihood, batch: int | None, evidence: Evidence, penalty: float, mix: float, scales: Array
) -> Evidence:
    """Proximal Newton: coordinate descent on the quadratic, then a look at the exact likelihood."""
    weight = penalty * likelihood.count(batch)
    absolute, square = weight * mix * scales, weight * (1 - mix) * scales**2

    def objective(found: Evidence) -> float:
        return (
            found.loglik - float(absolute @ np.abs(found.coef) + square @ found.coef**2 / 2)
            if found.finite
            else -np.inf
        )

    for _ in range(200):
        target = evidence.coef.copy()
        descend(evidence.information, evidence.gradient.copy(), absolute, square, target)
        step = target - evidence.coef
        if step @ evidence.information @ step < 1e-6:
            return evidence.at(target)
        step *= min(1.0, 3 / max(np.abs(likelihood.sample(batch) @ step).max(), 1e-300))
        for _ in range(40):
            trial = likelihood.evaluate(evidence.coef + step, batch)
            if objective(trial) >= objective(evidence) - 1e-6:
                break
            step /= 3
        evidence = trial
    raise NoEstimate(f"the fit at penalty {penalty:.3g} did not converge. An exempt term may have no estimate.")
