"""Newton's method on evidence, and what it means when that fails.

The size of a step is its decrement, step' information step, which is its squared length in standard errors.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.likelihoods.protocol import AnyLikelihood
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, either, listing

ITERATIONS = 100
MOST_SHORTENINGS = 40  # of a step that does not gain, each to a third
LONGEST_STEP = 3.0  # in the log rate of an observed event

# Least eigenvalues of the information's correlation matrix.
_COLLINEAR = 1e-12
_UNSOLVABLE = 1e-14
_ONLY_ROUNDING = 1e-13  # a diagonal entry, as a share of what it was before cancellation

# Decrements.
_THINNED = 100.0  # at which some of the events have served; their own error is larger
_ROUGH = 1e-2  # at which a draft has served
_GUIDED = 1e-5  # at which a corrected draft has
_NEARLY_THERE = 1.0
_CLOSE = 1e-6
_AT_ROUNDING = 1e-9  # below this, one that no longer shrinks is rounding error
_EXACT = 1e-17
_COSTLY_PER_EVENT = 1e-11

_COSTLY_WORK = 300_000  # dyads visited in one evaluation
_FIVE_DIGITS = 1e-5  # the relative error that such an evaluation's information may be left with
_LONGEST_LAST_STEP = 3.0  # in standard errors; after a longer one, that error must be smaller in proportion
_GOOD_STAND_IN = 0.1  # the relative error of its information
_BLIND_STAND_IN = 0.9  # with so large an error, it has missed nearly all of the curvature in some direction
_STILL_STEEP = 0.3  # the slope after a step, as a share of that before. Down an exponential it is 1 / e.
_FADING = 1.5  # by so much the curvature along a step has fallen, where an estimate is running off
_WALL = 100.0  # a log-likelihood of an event that is this far below 0 comes from such a rate
_MOST_LOSS = 1.0  # in the log-likelihood of an event, that may be no more than a stand-in's own error
_LEAST_CURVATURE = 1e-8  # after a step, as a share of what it was before
_FIRST_DAMPING = 1 / 16
_MOST_DAMPING = 1e9
_LOGLIK_ROUNDING = 1e-9  # relative

# A term is named if its entry in a direction is at least this share of the largest.
_IN_COLLINEARITY = 0.01
_IN_DIVERGENCE = 1e-3
_STILL_MOVING = 0.3


class NoEstimate(RemtideError):
    """The likelihood has no single maximum that could be found."""


@dataclass(frozen=True)
class Problem:
    evaluate: Callable[[Array], Evidence]
    names: list[str]
    events: int
    sample: Array  # [event, parameter]: statistics of some observed events, which tell how long a step is
    sums: Array  # [parameter]: of all observed events' statistics
    has_baseline: bool  # it is then the first parameter
    centred: bool  # only differences between candidates matter
    prior: Evidence | None = None
    draft: Callable[[Array], Evidence] | None = None  # a cheap stand-in for `evaluate`
    costly: bool = False
    thinned: Callable[[Array], Evidence] | None = None  # one from some of the events, which is only good for a start

    @staticmethod
    def of(
        likelihood: AnyLikelihood, batch: int | None = None, prior: Evidence | None = None, drafts: bool = True
    ) -> "Problem":
        specification = likelihood.specification
        has_draft = drafts and likelihood.has_draft(batch)
        return Problem(
            evaluate=lambda coef: likelihood.evaluate(coef, batch),
            names=specification.written_names,
            events=likelihood.count(batch),
            sample=likelihood.sample(batch),
            sums=likelihood.statistic_sums(batch)[: likelihood.size],
            has_baseline=specification.has_baseline,
            centred=not specification.has_baseline,
            prior=prior,
            draft=(lambda coef: likelihood.evaluate(coef, batch, draft=True)) if has_draft else None,
            costly=likelihood.work(batch) > _COSTLY_WORK,
            thinned=likelihood.thinned(batch) if drafts else None,
        )

    def using(self, evaluate: Callable[[Array], Evidence]) -> "Problem":
        """The same, judged by another function alone."""
        return replace(self, evaluate=evaluate, draft=None, thinned=None)

    @property
    def stand_in(self) -> Callable[[Array], Evidence] | None:
        """The better of the cheap stand-ins for `evaluate`, if there is any."""
        return self.draft or self.thinned

    def by_stand_in(self) -> "Problem":
        """The same, judged by its stand-in if it has one. A draft keeps the thinned likelihood for its own start."""
        return replace(self.using(self.stand_in or self.evaluate), thinned=self.thinned if self.draft else None)

    def roughly(self) -> "Problem":
        """The same, judged by its draft if it has one."""
        return self.using(self.draft or self.evaluate)

    def posterior(self, evidence: Evidence) -> Evidence:
        return evidence if self.prior is None else evidence + self.prior


def weak_prior(likelihood: AnyLikelihood, batch: int | None, events: float) -> Evidence:
    """A normal prior about no effects that is worth so many events, whatever the terms' units."""
    start = likelihood.first_guess(batch)
    without_effects = likelihood.evaluate(start, batch, draft=likelihood.has_draft(batch))
    of_one_event = np.diag(without_effects.information) / max(likelihood.count(batch), 1)
    return Evidence.gaussian(start, np.diag(events * np.where(of_one_event > 1e-200, of_one_event, 1.0)))


def maximise(problem: Problem, start: Array, tolerance: float | None = None, is_near: bool = False) -> Evidence:
    """The likelihood's evidence at its maximum, or with a prior at the posterior's mode.

    It stops once the next step's decrement is under `tolerance`, and takes that step on the quadratic. The default
    leaves the information right to rounding, or to five digits where that is costly. With `is_near`, the start is
    nearer to the maximum than that of a draft would be.
    """
    if tolerance is None:
        tolerance = min(_COSTLY_PER_EVENT * problem.events, _CLOSE) if problem.costly else _EXACT
    evidence = problem.evaluate(start) if is_near else _at_a_better_start(problem, start)
    start = evidence.coef
    if not evidence.finite:
        raise NoEstimate(
            'the rates overflow before any effect is fitted. Check the offsets, or use scaling="log" or "std".'
        )
    if problem.prior is None:
        require_identified(problem.names, evidence.information, problem.sums**2 / max(problem.events, 1))

    last_information = problem.posterior(evidence).information
    last_decrement = np.inf
    scale = np.sqrt(np.diag(last_information))
    for _ in range(ITERATIONS):
        here = problem.posterior(evidence)
        step = _solve(here.information, here.gradient)
        if step is None:
            raise _diverged(problem, (evidence.coef - start) * scale)
        decrement = float(step @ here.gradient)
        # Near a maximum the curvature settles. On the way to infinity it goes on fading, however little is gained.
        is_fading = problem.prior is None and step @ last_information @ step > _FADING * decrement > 0
        if is_fading and last_decrement < _CLOSE:
            raise _diverged(problem, step * scale)
        has_converged = decrement < tolerance and not (is_fading and tolerance < _CLOSE)
        has_stalled = last_decrement < _AT_ROUNDING and decrement > last_decrement / 10
        if has_converged or has_stalled:
            return evidence.at(evidence.coef + step)
        last_information = here.information
        last_decrement = decrement
        evidence = _improve(problem, evidence, _bounded(problem, evidence, step), decrement, tolerance)
    raise _unconverged(problem, step * scale if step is not None else scale)


def _at_a_better_start(problem: Problem, start: Array) -> Evidence:
    """The evidence at the maximum of a cheap stand-in, if there is one and that point is better than the start.

    A draft can miss the short stretches in which some rate is very high, and its maximum is then far too high. It is
    itself started from the maximum of a rougher stand-in, if there is one.
    """
    stand_in = problem.stand_in
    if stand_in is None:
        return problem.evaluate(start)
    rough = problem.by_stand_in()
    with suppress(NoEstimate):
        at_start = (rough.thinned or stand_in)(start)
        if not rough.thinned:
            rough = rough.using(lambda coef: at_start if coef is start else stand_in(coef))
        evidence = problem.evaluate(maximise(rough, start, _ROUGH if problem.draft else _THINNED).coef)
        loss = problem.posterior(at_start).loglik - problem.posterior(evidence).loglik
        if evidence.finite and loss < _MOST_LOSS * problem.events:
            return evidence
    return problem.evaluate(start)


def _solve(information: Array, gradient: Array) -> Array | None:
    """The Newton step, or None where the information is singular."""
    diagonal = np.diag(information)
    if not (diagonal > 0).all():
        return None
    scale = np.sqrt(diagonal)
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    return vectors @ ((gradient / scale) @ vectors / values) / scale if values[0] > _UNSOLVABLE else None


def invert(information: Array) -> Array:
    """The inverse of a positive definite matrix whose rows may differ widely in scale."""
    scale = np.sqrt(np.diagonal(information, axis1=-2, axis2=-1))
    outer = scale[..., :, None] * scale[..., None, :]
    inverse = np.linalg.inv(information / outer) / outer
    return (inverse + inverse.mT) / 2


def _bounded(problem: Problem, evidence: Evidence, step: Array) -> Array:
    """Shorten a step that would move the events' log rates far.

    Far from the maximum the model expects none of the dyads that had the events, so its curvature is much
    too small. The events' own statistics supply what is missing.
    """
    rows = problem.sample
    if not len(rows):
        return step
    if problem.centred and problem.events:
        rows = rows - (problem.sums - evidence.gradient) / problem.events
    here = problem.posterior(evidence)
    damping = _FIRST_DAMPING
    while np.abs(rows @ step).max() > LONGEST_STEP and damping < _MOST_DAMPING:
        damped = _solve(here.information + rows.T @ rows * (damping * problem.events / len(rows)), here.gradient)
        step = step / 2 if damped is None else damped
        damping *= 3
    return step


def _looking_ahead(problem: Problem, evidence: Evidence, step: Array) -> tuple[Evidence, float, float]:
    """A stand-in that is corrected to agree with the exact evidence here looks further than a quadratic does.

    Returns:
        The evidence at its maximum; by how much the information changes on the way; and the stand-in's own error in
        the information. Both of those are relative.
    """
    stand_in = problem.stand_in
    assert stand_in is not None
    at_first = stand_in(evidence.coef)
    correction = evidence + -at_first
    guide = replace(problem.using(stand_in), prior=problem.posterior(correction))
    at_last = maximise(guide, evidence.coef + step, _GUIDED)
    cov = invert(problem.posterior(evidence).information)
    change, error = (
        np.abs(np.linalg.eigvals(cov @ difference)).max()
        for difference in (at_last.information - at_first.information, correction.information)
    )
    return at_last + correction, float(change), float(error)


def _improve(problem: Problem, evidence: Evidence, step: Array, decrement: float, tolerance: float) -> Evidence:
    """The evidence after this step, or after as much of it as gains. Close to the maximum a stand-in may give it."""
    here = problem.posterior(evidence)
    is_guided = problem.draft and decrement > _ROUGH
    may_finish = problem.costly and (problem.draft or (problem.thinned and decrement < _NEARLY_THERE))
    if is_guided or may_finish:
        with suppress(NoEstimate):
            ahead, change, error = _looking_ahead(problem, evidence, step)
            # The stand-in is taken to be as far off in how the information changes as in the information itself.
            is_accurate = change * error * max(1, decrement**0.5 / _LONGEST_LAST_STEP) < _FIVE_DIGITS
            if may_finish and error < _GOOD_STAND_IN and (is_accurate or error**2 * decrement < tolerance):
                return ahead
            guided = ahead.coef - evidence.coef
            step = guided if guided @ here.gradient > 0 and error < _BLIND_STAND_IN else step
    acceptable = least_acceptable(here.loglik)
    least_curvature = _LEAST_CURVATURE * np.diag(here.information)
    for _ in range(MOST_SHORTENINGS):
        trial = problem.evaluate(evidence.coef + step)
        there = problem.posterior(trial) if trial.finite else None
        # A rare term can be overshot so far that its events become certain, and its curvature is lost in rounding.
        if there and there.loglik >= acceptable and (np.diag(there.information) >= least_curvature).all():
            return _lengthened(problem, evidence, trial) if decrement > problem.events else trial
        step = step / 3
    raise _unconverged(problem, step * np.sqrt(np.diag(here.information)))


def least_acceptable(loglik: float) -> float:
    """The least that a step from this log-likelihood may reach. Near the maximum, rounding exceeds the gain."""
    return loglik - _LOGLIK_ROUNDING * (abs(loglik) + 1)


def _lengthened(problem: Problem, before: Evidence, after: Evidence) -> Evidence:
    """Where some rate is far too high, Newton's step takes only 1 off its log.

    So the step is doubled while that gains.
    """
    step = after.coef - before.coef
    first_slope = step @ problem.posterior(before).gradient
    is_still_steep = step @ problem.posterior(after).gradient > _STILL_STEEP * first_slope
    if not is_still_steep or before.loglik > -_WALL * problem.events:
        return after
    for _ in range(MOST_SHORTENINGS):
        further = problem.evaluate(2 * after.coef - before.coef)
        if not (further.finite and problem.posterior(further).loglik > problem.posterior(after).loglik):
            break
        after = further
    return after


def require_identified(names: list[str], information: Array, uncentred: Array) -> None:
    """`uncentred` is about the size that the diagonal had before cancellation, to tell 0 from rounding."""
    diagonal = np.diag(information)
    is_flat = diagonal <= _ONLY_ROUNDING * uncentred
    if is_flat.any():
        constant = _named(names, np.flatnonzero(is_flat).tolist())
        raise NoEstimate(f"{constant} never differs between the candidates, so it has no estimate. Leave it out.")
    scale = np.sqrt(diagonal)
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    if values[0] < _COLLINEAR:
        involved = _named(names, _involved(vectors[:, 0], _IN_COLLINEARITY))
        raise NoEstimate(f"the terms {involved} are collinear: one follows from the others. Leave one out.")


def _named(names: list[str], positions: list[int]) -> str:
    return listing(dict.fromkeys(names[at] for at in positions))


def _involved(direction: Array, share: float) -> list[int]:
    return np.flatnonzero(np.abs(direction) >= share * np.abs(direction).max()).tolist()


def _diverged(problem: Problem, direction: Array) -> NoEstimate:
    involved = _involved(direction, _IN_DIVERGENCE)
    # The baseline only follows an effect that runs off.
    if problem.has_baseline and len(involved) > 1 and involved[0] == 0:
        del involved[0]
    return NoEstimate(
        f"the maximum likelihood estimate of {_named(problem.names, involved)} does not exist: the "
        "events only ever have its lowest or its highest value, so the estimate runs off to infinity. Leave it out, or "
        f"give it a prior with {either('fit_bayes', '--prior')}."
    )


def _unconverged(problem: Problem, direction: Array) -> NoEstimate:
    moving = _named(problem.names, _involved(direction, _STILL_MOVING))
    return NoEstimate(
        f"the fit did not converge; {moving} was still moving. "
        'Raw counts can be too skewed: try scaling="log" or "std", or leave the term out.'
    )
