"""Lasso and elastic-net paths, with the penalty chosen on events later than those fitted."""

from dataclasses import dataclass

import numpy as np

from remtide.data.events import count_before
from remtide.effects.model import Model
from remtide.engine.evidence import Evidence
from remtide.inference.kernels.shrinkage import descend
from remtide.inference.newton import LONGEST_STEP, MOST_SHORTENINGS, NoEstimate, Problem, maximise
from remtide.inference.priors import term_scales
from remtide.likelihoods.building import period_likelihood, whole_likelihood
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import TINY, Array
from remtide.support.errors import RemtideError
from remtide.support.progress import track

_EARLIER, _LATER = range(2)  # the two batches
_MOST_ITERATIONS = 200
_TOLERANCE = 1e-6
_PINNING = 1e12  # a prior that is worth so many times the events gives way to nothing
_LEAST_MIX = 1e-3  # no penalty makes a ridge estimate 0, so its path begins where one with this mix would
_JUST_ABOVE = 1.000001
# The path ends at this share of the largest penalty, or sooner than that would move an estimate by this many errors.
_SMALLEST_SHARE = 0.01
_SMALLEST_SHIFT = 0.02


@dataclass(frozen=True)
class PenalisedPath:
    penalties: Array
    coefs: Array  # [penalty, coefficient], from the earlier events
    held_out: Array  # log-likelihood per later event
    best: int
    coef: Array  # from all events, at the best penalty
    split: float  # the time at which the later events begin
    scales: Array  # [coefficient]: its term's standard deviation, or 0 if it is not shrunk


def fit_path(model: Model, shrunk: Array, mix: float, holdout: float, count: int) -> PenalisedPath:
    """The penalty is lambda * events * sum(mix |b s| + (1 - mix) (b s)^2 / 2), with s each term's sd."""
    period = model.period
    first = count_before(model.counted, period.start)
    earlier = min(int(model.n_events * (1 - holdout)), model.n_events - 1)
    split = float(model.counted["time"][first + earlier])
    if not shrunk.any() or count_before(model.counted, split) <= first:
        raise RemtideError("A penalised path needs a term to shrink, and events both before and in the held-out share.")
    likelihood = period_likelihood(model, [period.start, split, period.end])
    fitted_events = likelihood.count(_EARLIER)
    scales = term_scales(likelihood, _EARLIER) * shrunk

    # The path begins at the least penalty under which all shrunk terms are 0.
    start = likelihood.first_guess(_EARLIER)
    pinned = Evidence.gaussian(start, np.diag(_PINNING * fitted_events * scales**2))
    evidence = maximise(Problem.of(likelihood, _EARLIER, pinned), start, _TOLERANCE)
    evidence = likelihood.evaluate(evidence.coef * ~shrunk, _EARLIER)
    largest = np.abs(evidence.gradient[shrunk] / scales[shrunk]).max() / fitted_events / max(mix, _LEAST_MIX)
    smallest = min(_SMALLEST_SHARE * largest, _SMALLEST_SHIFT / fitted_events**0.5)
    penalties = np.geomspace(largest * _JUST_ABOVE, smallest, count)

    coefs = []
    held_out = []
    for penalty in track(penalties, "Following the path", count):
        evidence = _solve(likelihood, _EARLIER, evidence, penalty, mix, scales)
        coefs.append(evidence.coef)
        held_out.append(_held_out(likelihood, evidence.coef))
    best = int(np.argmax(held_out))
    whole = _solve(likelihood, None, likelihood.evaluate(coefs[best]), penalties[best], mix, scales)
    return PenalisedPath(penalties, np.array(coefs), np.array(held_out), best, whole.coef, split, scales)


def without_penalty(model: Model) -> PenalisedPath:
    """A path of one point, for a step of the events that has no term to shrink."""
    likelihood = whole_likelihood(model)
    coef = maximise(Problem.of(likelihood), likelihood.first_guess()).coef
    return PenalisedPath(np.zeros(1), coef[None], np.full(1, np.nan), 0, coef, model.period.end, np.zeros(len(coef)))


def _held_out(likelihood: Likelihood, coef: Array) -> float:
    """The baseline is fitted again, so that a busier or quieter later period does not choose the penalty."""
    found = likelihood.evaluate(coef, _LATER, second=False)
    events = likelihood.count(_LATER)
    loglik = found.loglik
    if likelihood.specification.has_baseline and np.isfinite(loglik):
        expected = events - found.gradient[0]
        loglik += expected - events + events * np.log(events / expected)
    return loglik / events if np.isfinite(loglik) else -np.inf


def _solve(
    likelihood: Likelihood, batch: int | None, evidence: Evidence, penalty: float, mix: float, scales: Array
) -> Evidence:
    """Proximal Newton: coordinate descent on the quadratic, then a look at the exact likelihood."""
    weight = penalty * likelihood.count(batch)
    of_absolute = weight * mix * scales
    of_square = weight * (1 - mix) * scales**2

    def objective(found: Evidence) -> float:
        if not found.finite:
            return -np.inf
        return found.loglik - float(of_absolute @ np.abs(found.coef) + of_square @ found.coef**2 / 2)

    for _ in range(_MOST_ITERATIONS):
        target = evidence.coef.copy()
        descend(evidence.information, evidence.gradient.copy(), of_absolute, of_square, target)
        step = target - evidence.coef
        if step @ evidence.information @ step < _TOLERANCE:
            return evidence.at(target)
        step *= min(1.0, LONGEST_STEP / max(np.abs(likelihood.sample(batch) @ step).max(), TINY))
        for _ in range(MOST_SHORTENINGS):
            trial = likelihood.evaluate(evidence.coef + step, batch)
            if objective(trial) >= objective(evidence) - _TOLERANCE:
                break
            step /= 3
        evidence = trial
    raise NoEstimate(f"the fit at penalty {penalty:.3g} did not converge. An exempt term may have no estimate.")
