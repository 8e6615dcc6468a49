"""Choosing the point at which each batch's likelihood is turned into evidence."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.inference.newton import NoEstimate, Problem, invert, maximise, weak_prior
from remtide.likelihoods.batches import AnyBatches
from remtide.likelihoods.protocol import AnyLikelihood
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.learned import Learned
from remtide.statespace.series import Path, evidence_at, silent, stacked
from remtide.statespace.standardised import Checkpoint
from remtide.support.arrays import TINY, Array
from remtide.support.errors import RemtideError, option, plural
from remtide.support.progress import track

# What some priors are worth, in events.
_PILOT_EVENTS = 3.0  # the pilot fit, in a batch's first point
_WEAK_EVENTS = 0.05  # no effects, in the pilot fit
_FAINT_EVENTS = 1e-7  # no effects, where some of a batch's own estimates do not exist

_ROUGH = 0.05  # tolerances of Newton's method
_FINE = 1e-10
_DETERMINED = 1e-3  # of the faint prior's variance: an estimate whose own is below this share of it exists
_REACH = 0.04  # a quadratic holds for a squared step, in standard errors, of this times the root of the events
_WILD_LOG_RATE = 30.0
_ABSURD_LOSS = 50.0  # of the log-likelihood, below what its quadratic promised
_SHARE_THAT_MAY_NOT_HOLD = 0.1  # of the batches

# The most that a batch's log-likelihood can plausibly gain from where its evidence was taken.
_GAIN_PER_EVENT = 2
_GAIN_OF_ANY_BATCH = 10


def holds_at(evidence: Evidence, coef: Array, events: int) -> bool:
    """Whether a quadratic is still right, to a few hundredths of a standard error, at another point."""
    step = coef - evidence.coef
    return bool(step @ evidence.information @ step < _reach(events))


def _reach(events: int) -> float:
    return float(_REACH * max(events, 1) ** 0.5)


def with_plausible_gain(evidence: Evidence, events: int) -> Evidence:
    """Add curvature where a quadratic promises far more than so few events could give.

    An event where almost none was expected has a steep slope and no curvature, which would reward any
    variance however large. The true gain grows only with the logarithm of the surprise.
    """
    gradient = evidence.gradient
    # The information may be singular, so it gets a ridge that is far too small to matter otherwise.
    ridge = 1e-9 * np.maximum(np.diag(evidence.information), 1e-12 * gradient**2 + TINY)
    promised = gradient @ np.linalg.solve(evidence.information + np.diag(ridge), gradient) / 2
    plausible = _GAIN_PER_EVENT * events + _GAIN_OF_ANY_BATCH
    if promised <= plausible:
        return evidence
    allowed = plausible + max(events, 1) * np.log(promised / plausible)
    added = (1 / allowed - 1 / promised) / 2 * np.outer(gradient, gradient)
    return replace(evidence, information=evidence.information + added)


def _own_maximum(likelihood: AnyLikelihood, batch: int, _: None = None) -> Evidence | NoEstimate:
    if not likelihood.count(batch):
        return NoEstimate("it has no events, so its maximum likelihood estimate does not exist.")
    try:
        return maximise(Problem.of(likelihood, batch), likelihood.first_guess(batch))
    except NoEstimate as error:
        return error


def own_maxima(batches: AnyBatches) -> list[Evidence | NoEstimate]:
    """Each batch's evidence at its maximum likelihood estimate, or why it has none."""
    return batches.map(_own_maximum, [None] * len(batches), "Fitting batches")


def at_own_maxima(batches: AnyBatches, earlier: int, forgive_last: bool) -> Observations:
    """The paper's evidence, for batches that follow `earlier` others.

    A half-filled last batch may be forgiven for saying nothing yet.
    """
    found = own_maxima(batches)
    if forgive_last and isinstance(found[-1], NoEstimate):
        found[-1] = silent(batches.specification.size)
    evidence = []
    for batch, result in enumerate(found):
        if isinstance(result, NoEstimate):
            start = batches.schedule.clock.show(batches.table["start"][batch])
            raise RemtideError(
                f"In batch {earlier + batch + 1} (from {start}, {plural(batches.counts[batch], 'event')}), {result} "
                f"Discount needs an estimate from every batch: choose longer batches, or {option('dynamics', 'auto')}."
            )
        evidence.append(result)
    return stacked(evidence)


def _own_estimate(likelihood: AnyLikelihood, batch: int, _: None) -> tuple[Array, Array]:
    """The batch's estimate and covariance, with NaN for each coefficient that has none."""
    found = _own_maximum(likelihood, batch)
    if isinstance(found, Evidence):
        return found.coef, invert(found.information)
    unknown = (np.full(likelihood.size, np.nan), np.eye(likelihood.size))
    if not likelihood.count(batch):
        return unknown
    prior = weak_prior(likelihood, batch, _FAINT_EVENTS)
    try:
        found = maximise(Problem.of(likelihood, batch, prior), prior.coef, _FINE)
    except NoEstimate:
        return unknown
    cov = invert(found.information + prior.information)
    return np.where(np.diag(cov) * np.diag(prior.information) < _DETERMINED, found.coef, np.nan), cov


def own_estimates(batches: AnyBatches) -> Path:
    mean, cov = zip(*batches.map(_own_estimate, [None] * len(batches), "Fitting batches"), strict=True)
    return Path(np.array(mean), np.array(cov))


def _rough_mode(likelihood: AnyLikelihood, batch: int | None, prior: Evidence) -> Evidence:
    try:
        return maximise(Problem.of(likelihood, batch, prior).roughly(), prior.coef, _ROUGH)
    except NoEstimate:
        # A draft sees only some time points, so its maximum can lie far out where the likelihood's does not.
        return _exact_mode(likelihood, batch, prior)


def _exact_mode(likelihood: AnyLikelihood, batch: int | None, prior: Evidence) -> Evidence:
    return maximise(Problem.of(likelihood, batch, prior, drafts=False), likelihood.first_guess(batch), _ROUGH)


def _first_point(likelihood: AnyLikelihood, batch: int, prior: Evidence) -> tuple[Evidence, Array]:
    events = likelihood.count(batch)
    rough = _rough_mode(likelihood, batch, prior)
    exact = likelihood.evaluate(rough.coef, batch)
    # A draft can miss a short burst, and then settles where the rates within that burst are astronomical.
    if not exact.finite or exact.loglik < rough.loglik - events - 1:
        exact = _exact_mode(likelihood, batch, prior)
    return with_plausible_gain(exact, events), likelihood.sample(batch)


def _pilot_prior(batches: AnyBatches) -> Evidence:
    """A static fit of the largest group of batches, counting for a few events. It gives a thin batch an estimate."""
    largest = int(np.argmax(np.add.reduceat(batches.counts, batches.bounds[:-1])))
    pilot = batches.group(batches.bounds[largest], batches.bounds[largest + 1])
    weak = weak_prior(pilot, None, _WEAK_EVENTS)
    static = _rough_mode(pilot, None, weak)
    information = static.information * _PILOT_EVENTS / max(pilot.count(None), 1)
    return Evidence.gaussian(static.coef, information + weak.information)


def first_evidence(batches: AnyBatches) -> tuple[Observations, Array]:
    """Evidence near each batch's own estimate, and the statistics [event, coefficient] of some events of each."""
    found = batches.map(_first_point, [_pilot_prior(batches)] * len(batches), "Fitting batches")
    evidence, samples = zip(*found, strict=True)
    return stacked(evidence), np.concatenate(samples)


def _is_wild(likelihood: AnyLikelihood, batch: int, step: Array) -> bool:
    """Whether a step moves some event's log rate so far that the sums would overflow, or have to list every dyad."""
    return bool(np.abs(likelihood.sample(batch) @ step).max(initial=0) > _WILD_LOG_RATE)


def _evaluated_again(likelihood: AnyLikelihood, batch: int, move: tuple[Evidence, Array] | None) -> Evidence | None:
    """Given old evidence and a new point, the evidence there. None if the quadratic pointed somewhere absurd."""
    if move is None:
        return None
    old, point = move
    if _is_wild(likelihood, batch, point - old.coef):
        return None
    found = likelihood.evaluate(point, batch)
    if not found.finite or not found.loglik > old.at(point).loglik - _ABSURD_LOSS:
        return None
    return with_plausible_gain(found, likelihood.count(batch))


def moved_to(batches: AnyBatches, observations: Observations, points: Array) -> Observations | None:
    """Evaluate again wherever the evidence does not hold at the new points. None if it nearly all does."""
    old = [evidence_at(observations, batch) for batch in range(len(batches))]
    moves = [
        None if holds_at(evidence, point, events) else (evidence, point)
        for evidence, point, events in zip(old, points, batches.counts, strict=True)
    ]
    if sum(move is not None for move in moves) <= _SHARE_THAT_MAY_NOT_HOLD * len(moves):
        return None
    new = batches.map(_evaluated_again, moves, "Evaluating batches")
    return stacked([evidence or earlier for evidence, earlier in zip(new, old, strict=True)])


def filter_online(
    batches: AnyBatches, learned: Learned, checkpoint: Checkpoint | None, known: Observations | None = None
) -> tuple[Observations, Checkpoint | None]:
    """Evidence at the mode of likelihood times prediction, and the checkpoint before the last batch.

    No point depends on a later batch: `known` evidence is used only where it holds at that mode.
    """
    evidence: list[Evidence] = []
    before = checkpoint
    stretches: Iterable[tuple[AnyLikelihood, int]] = batches
    for batch, (likelihood, position) in enumerate(track(stretches, "Filtering", len(batches))):
        before = checkpoint
        phase = float(batches.table["phase"][batch])
        # A prediction does not depend on the batch's own evidence. If that holds, this step need not be taken again.
        own = known and evidence_at(known, batch)
        prior, checkpoint = learned.step(phase, before, own)
        try:
            evidence.append(_at_mode(likelihood, position, prior, before is None, own))
        except NoEstimate as error:
            start = batches.schedule.clock.show(batches.starts[batch])
            raise RemtideError(f"In the batch from {start}, {error}") from None
        if evidence[-1] is not own:
            _, checkpoint = learned.step(phase, before, evidence[-1])
    return stacked(evidence), before


def _at_mode(
    likelihood: AnyLikelihood, batch: int, prior: Evidence, is_first: bool, known: Evidence | None
) -> Evidence:
    problem = Problem.of(likelihood, batch, prior)
    without_effects = likelihood.first_guess(batch)
    start = without_effects if is_first else prior.coef
    tolerance = None
    if known is not None:
        posterior = known + prior
        start = known.coef + invert(posterior.information) @ posterior.gradient
        if holds_at(known, start, problem.events):
            return known
        tolerance = _reach(problem.events)
        problem = problem.using(problem.evaluate)
    # A prediction can be far enough off to overflow, as with raw counts that have grown.
    if _is_wild(likelihood, batch, start - without_effects):
        start = without_effects
    return with_plausible_gain(maximise(problem, start, tolerance), problem.events)
