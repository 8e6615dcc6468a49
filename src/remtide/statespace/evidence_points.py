"""Choosing the point at which each batch's likelihood is turned into evidence."""

from dataclasses import replace

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.inference.newton import NoEstimate, Problem, invert, maximise, weak_prior
from remtide.likelihoods.exact import Likelihood
from remtide.statespace.batches import Batches
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.learned import Learned
from remtide.statespace.series import Path, evidence_at, silent, stacked
from remtide.statespace.smoother import Belief
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, plural
from remtide.support.progress import track

_PILOT_EVENTS = 3.0  # what the pilot fit counts for in a batch's first point
_WILD_LOG_RATE = 30.0


def holds_at(evidence: Evidence, coef: Array, events: int) -> bool:
    """Whether a quadratic is still right, to a few hundredths of a standard error, at another point."""
    step = coef - evidence.coef
    return bool(step @ evidence.information @ step < _reach(events))


def _reach(events: int) -> float:
    return float(0.04 * max(events, 1) ** 0.5)


def with_plausible_gain(evidence: Evidence, events: int) -> Evidence:
    """Add curvature where a quadratic promises far more than so few events could give.

    An event where almost none was expected has a steep slope and no curvature, which would reward any
    variance however large. The true gain grows only with the logarithm of the surprise.
    """
    gradient = evidence.gradient
    scale = np.maximum(np.diag(evidence.information), 1e-12 * evidence.gradient**2 + 1e-300)
    gain = gradient @ np.linalg.solve(evidence.information + np.diag(1e-9 * scale), gradient) / 2
    plausible = 2 * events + 10
    if gain <= plausible:
        return evidence
    added = (1 / (plausible + max(events, 1) * np.log(gain / plausible)) - 1 / gain) / 2
    return replace(evidence, information=evidence.information + added * np.outer(gradient, gradient))


def own_maximum(likelihood: Likelihood, batch: int, _: None = None) -> Evidence | NoEstimate:
    if not likelihood.replay.counts[batch]:
        return NoEstimate("it has no events, so its maximum likelihood estimate does not exist.")
    try:
        return maximise(Problem.of(likelihood, batch), likelihood.first_guess(batch))
    except NoEstimate as error:
        return error


def at_own_maxima(batches: Batches, first: int, forgive_last: bool) -> Observations:
    """The paper's evidence. A half-filled last batch may be forgiven for saying nothing yet."""
    found = batches.map(own_maximum, [None] * len(batches), "Fitting batches")
    size, evidence = len(batches.model.names), []
    for batch, result in enumerate(found):
        if isinstance(result, NoEstimate) and not (forgive_last and batch == len(found) - 1):
            start = batches.model.events.clock.show(batches.table["start"][batch])
            raise RemtideError(
                f"In batch {first + batch + 1} (from {start}, {plural(batches.counts[batch], 'event')}), {result} "
                'Discount needs an estimate from every batch: choose longer batches, or dynamics="auto".'
            )
        evidence.append(silent(size) if isinstance(result, NoEstimate) else result)
    return stacked(evidence)


def _own_estimate(likelihood: Likelihood, batch: int, _: None) -> tuple[Array, Array]:
    """The batch's estimate and covariance, with NaN for each coefficient that has none."""
    found = own_maximum(likelihood, batch)
    if isinstance(found, Evidence):
        return found.coef, invert(found.information)
    if likelihood.replay.counts[batch]:
        prior = weak_prior(likelihood, batch, 1e-7)
        try:
            found = maximise(Problem.of(likelihood, batch, prior), prior.coef, 1e-10)
        except NoEstimate:
            pass
        else:
            cov = invert(found.information + prior.information)
            return np.where(np.diag(cov) * np.diag(prior.information) < 1e-3, found.coef, np.nan), cov
    return np.full(likelihood.size, np.nan), np.eye(likelihood.size)


def own_estimates(batches: Batches) -> Path:
    mean, cov = zip(*batches.map(_own_estimate, [None] * len(batches), "Fitting batches"), strict=True)
    return Path(np.array(mean), np.array(cov))


def _rough_mode(likelihood: Likelihood, batch: int | None, prior: Evidence) -> Evidence:
    try:
        return maximise(Problem.of(likelihood, batch, prior).roughly(), prior.coef, 0.05)
    except NoEstimate:
        # A draft sees only some time points, so its maximum can lie far out where the likelihood's does not.
        return _exact_mode(likelihood, batch, prior)


def _exact_mode(likelihood: Likelihood, batch: int | None, prior: Evidence) -> Evidence:
    return maximise(Problem.of(likelihood, batch, prior, drafts=False), likelihood.first_guess(batch), 0.05)


def _first_point(likelihood: Likelihood, batch: int, prior: Evidence) -> tuple[Evidence, Array]:
    events = likelihood.count(batch)
    rough = _rough_mode(likelihood, batch, prior)
    exact = likelihood.evaluate(rough.coef, batch)
    # A draft can miss a short burst, and then settles where the rates within that burst are astronomical.
    if not exact.finite or exact.loglik < rough.loglik - events - 1:
        exact = _exact_mode(likelihood, batch, prior)
    return with_plausible_gain(exact, events), likelihood.sample(batch)


def first_evidence(batches: Batches) -> tuple[Observations, Array]:
    """Evidence near each batch's own estimate, and the statistics [event, coefficient] of some events of each."""
    first = int(np.argmax(np.diff(batches.positions[batches.bounds])))
    pilot = batches.group(*batches.bounds[first : first + 2])
    weak = weak_prior(pilot, None, 0.05)
    static = _rough_mode(pilot, None, weak)
    prior = Evidence.gaussian(
        static.coef, static.information * _PILOT_EVENTS / max(pilot.count(None), 1) + weak.information
    )
    del pilot
    evidence, samples = zip(*batches.map(_first_point, [prior] * len(batches), "Fitting batches"), strict=True)
    return stacked(evidence), np.concatenate(samples)


def _is_wild(likelihood: Likelihood, batch: int, step: Array) -> bool:
    """Whether a step moves some event's log rate so far that the sums would overflow, or have to list every dyad."""
    return bool(np.abs(likelihood.sample(batch) @ step).max(initial=0) > _WILD_LOG_RATE)


def _again(likelihood: Likelihood, batch: int, move: tuple[Array, Array] | None) -> Evidence | None:
    """The evidence at the second of two points, unless the move there is absurd."""
    if move is None or _is_wild(likelihood, batch, move[1] - move[0]):
        return None
    found = likelihood.evaluate(move[1], batch)
    return with_plausible_gain(found, likelihood.count(batch)) if found.finite else None


def moved_to(batches: Batches, seen: Observations, points: Array) -> Observations | None:
    """Evaluate again wherever the evidence does not hold at the new points. None if it nearly all does."""
    old = [evidence_at(seen, batch) for batch in range(len(batches))]
    far = [
        None if holds_at(own, point, count) else (own.coef, point)
        for own, point, count in zip(old, points, batches.counts, strict=True)
    ]
    if sum(point is not None for point in far) <= len(far) // 10:
        return None
    found = batches.map(_again, far, "Evaluating batches")
    # Where a quadratic pointed somewhere absurd, its own point is the better one.
    return stacked(
        [new if new and new.loglik > own.at(new.coef).loglik - 50 else own for new, own in zip(found, old, strict=True)]
    )


def filter_online(
    batches: Batches, learned: Learned, belief: Belief | None, known: Observations | None = None
) -> tuple[Observations, Belief | None]:
    """Evidence at the mode of likelihood times prediction, and the belief before the last batch.

    No point depends on a later batch: `known` evidence is used only where it holds at that mode.
    """
    evidence: list[Evidence] = []
    before = belief
    for likelihood, at in track(batches, "Filtering", len(batches)):
        batch, before = len(evidence), belief
        phase = float(batches.table["phase"][batch])
        prior, _ = learned.step(phase, before, None)
        try:
            evidence.append(_at_mode(likelihood, at, prior, before is None, known and evidence_at(known, batch)))
        except NoEstimate as error:
            start = batches.model.events.clock.show(batches.starts[batch])
            raise RemtideError(f"In the batch from {start}, {error}") from None
        _, belief = learned.step(phase, before, evidence[-1])
    return stacked(evidence), before


def _at_mode(likelihood: Likelihood, batch: int, prior: Evidence, first: bool, known: Evidence | None) -> Evidence:
    problem, neutral = Problem.of(likelihood, batch, prior), likelihood.first_guess(batch)
    start, tolerance = neutral if first else prior.coef, None
    if known is not None:
        posterior = known + prior
        start, tolerance = known.coef + invert(posterior.information) @ posterior.gradient, _reach(problem.events)
        if holds_at(known, start, problem.events):
            return known
        problem = problem.using(problem.evaluate)
    # A prediction can be far enough off to overflow, as with raw counts that have grown.
    wild = _is_wild(likelihood, batch, start - neutral)
    return with_plausible_gain(maximise(problem, neutral if wild else start, tolerance), problem.events)
