"""Draws from the posterior of the exact likelihood.

NUTS runs on the likelihood's quadratic, which costs microseconds. Importance weights from the exact
likelihood then confirm or correct the draws; where they can do neither, NUTS runs on the exact likelihood.
Where the errors are robust, the likelihood is first stretched to match them.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from remtide.effects.model import Model
from remtide.engine.costs import SECONDS_PER_DYAD
from remtide.engine.evidence import Evidence
from remtide.inference.mixed import fit_mixed
from remtide.inference.newton import Problem, maximise
from remtide.inference.nuts import LoglikAndScore, Sampling, libraries, run_nuts
from remtide.inference.priors import FIXED_SCALE, Prior, prior_layout, term_scales
from remtide.inference.random_effects import WithActors
from remtide.inference.repeated import RepeatedLikelihood
from remtide.inference.robust.errors import Uncertainty
from remtide.inference.robust.estimates import exact_estimate, mixed_estimate
from remtide.inference.robust.sequences import assess_sequences
from remtide.inference.robust.static import assess
from remtide.inference.robust.stretching import Stretching
from remtide.inference.solving import Method
from remtide.inference.varying import Varying
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.pooled import Pooled
from remtide.support.arrays import TINY, Array
from remtide.support.errors import RemtideError
from remtide.support.parallel import thread_count
from remtide.support.progress import plan

_MODE_TOLERANCE = 1e-4
_MOST_EFFECTS = 5000  # the sampler works with their whole matrix of information

# Checking the draws against the exact likelihood.
_CHECK_WORK = 4e9  # dyads visited in all, which takes some seconds
_LEAST_CHECKS = 30
_MOST_CHECKS = 400
_CONFIRMED = 0.15  # the sd of the log weights, which bounds any mean's error in posterior sds
_CUBIC_CONFIRMED = 0.03  # the same of what the cubic leaves
_MOST_FOR_CUBIC = 40  # coefficients
_LEAST_WORK_FOR_CUBIC = 1e8

# The weights' efficiency is their effective number over their number.
_QUICK_WORK = 50_000
_LEAST_EFFICIENCY = 0.4
_LEAST_EFFICIENCY_IF_QUICK = 0.75  # where sampling exactly is quick, there is no reason to settle for uneven weights
_EVEN_ENOUGH = 0.95  # whatever their tail
_HEAVIEST_TAIL = 0.7  # Pareto's k
_EQUAL_LOG_WEIGHTS = 1e-6

_EVALUATIONS_PER_DRAW = 30


@dataclass(frozen=True)
class Posterior:
    draws: Array  # [chain, draw, coefficient and then random effect]
    scales: Array  # [chain, draw, group]: the random effects' sds
    term_scales: Array
    method: str
    divergences: int
    uncertainty: Uncertainty  # of the likelihood, before the prior
    varying: Varying | None = None  # as if the mean were the draws' mean


@dataclass(frozen=True)
class _Approximation:
    """The likelihood near the posterior's mode, as far as a gentle normal prior can tell where that is."""

    problem: Problem
    evidence: Evidence  # stretched
    stretching: Stretching
    uncertainty: Uncertainty
    varying: Varying | None


def sample_posterior(
    model: Model,
    likelihood: Likelihood | Pooled,
    prior: Prior,
    shrunk: Array,
    actors: WithActors | None,
    sampling: Sampling,
    exact_only: bool,
    method: Method,
    rng: np.random.Generator,
) -> Posterior:
    libraries()
    if actors and len(actors.members) > _MOST_EFFECTS:
        raise RemtideError(
            f"A posterior is sampled for at most {_MOST_EFFECTS:,} random effects; there are {len(actors.members):,}. "
            "Use fit(random=...), which integrates any number of them out by Laplace's method."
        )
    has_baseline = model.specification.has_baseline
    scales = term_scales(likelihood)
    near = _approximate(model, likelihood, actors, scales, method)
    evidence = near.evidence
    groups = actors.group_of if actors else np.empty(0, int)

    # parameters = basis @ what is sampled. The baseline is sampled as the activity, which is nearly independent of
    # the rest.
    basis = np.diag(1 / np.append(scales, np.ones(len(groups))))
    for smooth in model.specification.free_smooths:
        # A penalty ties a curve's coefficients closely together, so they are sampled along its principal axes.
        block = np.ix_(smooth.columns, smooth.columns)
        basis[block] = basis[block] @ np.linalg.eigh(basis[block] @ evidence.information[block] @ basis[block])[1]
    if has_baseline:
        basis[0, 1:] = -evidence.information[0, 1:] @ basis[1:, 1:] / evidence.information[0, 0]
    mode = np.linalg.solve(basis, evidence.coef)
    information = basis.T @ near.problem.posterior(evidence).information @ basis
    layout = prior_layout(prior, shrunk, has_baseline, groups, likelihood.count(None), mode, information)
    first_group = len(layout.distributions) - len(np.unique(groups))

    def sample(function: LoglikAndScore | Evidence, how: str) -> Posterior:
        chains = run_nuts(function, layout, sampling, rng)
        sds = np.exp(chains.log_scales[..., first_group:])
        return Posterior(chains.coefs @ basis.T, sds, scales, how, chains.divergences, near.uncertainty)

    quadratic = Evidence(mode, 0.0, evidence.gradient @ basis, basis.T @ evidence.information @ basis)

    if near.varying:
        found = sample(quadratic, f"the {near.varying.by}s' own effects are integrated out by Laplace's method")
        return replace(found, varying=near.varying.with_mean_moved(found.draws.mean(axis=(0, 1)) - evidence.coef))
    exact = RepeatedLikelihood(likelihood, actors)

    def stretched_exact(sampled: Array) -> tuple[float, Array]:
        loglik, score = exact.loglik_and_score(near.stretching.point(basis @ sampled))
        return loglik - evidence.loglik, near.stretching.gradient(score) @ basis

    if not exact_only and (corrected := _corrected(sample(quadratic, "normal approximation"), exact, near, rng)):
        return corrected
    _announce(exact, sampling)
    return sample(stretched_exact, "NUTS on the exact likelihood")


def _approximate(
    model: Model, likelihood: Likelihood | Pooled, actors: WithActors | None, scales: Array, method: Method
) -> _Approximation:
    start = likelihood.first_guess()
    precision = (scales / FIXED_SCALE) ** 2
    if model.specification.has_baseline:
        precision[0] = 0.0
    gentle = Evidence.gaussian(start, np.diag(precision))
    problem = Problem.of(likelihood, None, gentle)
    evidence = maximise(problem, start, _MODE_TOLERANCE)
    varying = None
    if method.vary:
        prior = likelihood.penalised(gentle)
        hierarchy = method.hierarchy(model, likelihood, problem.posterior(evidence), prior)
        evidence = hierarchy.evidence + -gentle
        uncertainty = hierarchy.uncertainty
        varying = hierarchy.varying
    elif isinstance(likelihood, Pooled):
        uncertainty = assess_sequences(model, likelihood, problem.posterior(evidence), method.errors)
    elif actors:
        mixed = fit_mixed(actors, evidence.coef, gentle)
        evidence = mixed.joint.written_out().at(mixed.vector)
        prior = Evidence.gaussian(
            np.pad(start, (0, len(actors.members))), np.diag(np.append(precision, 1 / mixed.variances[actors.group_of]))
        )
        has_draft = likelihood.has_draft(None)
        draft = (lambda vector: actors.evaluate(vector, draft=True).written_out()) if has_draft else None
        problem = replace(problem, prior=prior, draft=draft)
        uncertainty = assess(model, likelihood, mixed_estimate(actors, mixed), method.errors)
    else:
        estimate = exact_estimate(likelihood, evidence.coef, problem.posterior(evidence).information)
        uncertainty = assess(model, likelihood, estimate, method.errors)
    stretching = Stretching.to(uncertainty, evidence.coef, scales)
    return _Approximation(problem, stretching.evidence(evidence), stretching, uncertainty, varying)


def _corrected(
    approximate: Posterior, exact: RepeatedLikelihood, near: _Approximation, rng: np.random.Generator
) -> Posterior | None:
    """Draws from the quadratic, confirmed or resampled by the exact likelihood. None if the weights are too uneven."""
    chains, draws, _ = approximate.draws.shape
    log_weights, how = _weigh(exact, near, approximate.draws.reshape(chains * draws, -1), rng)
    method = f"{approximate.method}, {how}"
    if log_weights is None:
        return replace(approximate, method=method)

    weights = np.exp(log_weights - log_weights.max()).reshape(chains, draws)
    efficiency = weights.sum() ** 2 / (weights**2).sum() / weights.size
    tail = _pareto_k(log_weights)
    least = _LEAST_EFFICIENCY_IF_QUICK if exact.work < _QUICK_WORK else _LEAST_EFFICIENCY
    if not (efficiency > least and (tail < _HEAVIEST_TAIL or efficiency > _EVEN_ENOUGH)):
        return None
    # Resampling in order keeps each chain's autocorrelation, so that R-hat and ESS stay meaningful.
    picks = [np.searchsorted(np.cumsum(row) / row.sum(), (np.arange(draws) + rng.random()) / draws) for row in weights]
    chosen = (np.arange(chains)[:, None], np.minimum(picks, draws - 1))
    return replace(
        approximate,
        draws=approximate.draws[chosen],
        scales=approximate.scales[chosen],
        method=f"{method} (efficiency {efficiency:.0%}, Pareto k {tail:.2f})",
    )


def _pareto_k(log_weights: Array) -> float:
    _, arviz = libraries()
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return float(arviz.psislw(log_weights.copy())[1]) if np.ptp(log_weights) > _EQUAL_LOG_WEIGHTS else 0.0


def _weigh(
    exact: RepeatedLikelihood, near: _Approximation, draws: Array, rng: np.random.Generator
) -> tuple[Array | None, str]:
    """Log importance weights, or None if the exact likelihood shows that none are needed; and which it was."""
    evidence = near.evidence

    def beyond(quadratic: Evidence, chosen: Array, draft: bool = False) -> Array:
        """How far the log-likelihood lies above its quadratic."""
        steps = chosen - quadratic.coef
        curvature = ((steps @ quadratic.information) * steps).sum(axis=1)
        logliks = exact.logliks(near.stretching.point(chosen), draft)
        return logliks - quadratic.loglik - steps @ quadratic.gradient + curvature / 2

    if (cubic := _third_order(exact, near, draws)) is not None:
        some = rng.choice(len(draws), min(_LEAST_CHECKS, len(draws)), replace=False)
        unexplained = (beyond(evidence, draws[some]) - cubic[some]).std()
        if unexplained < _CUBIC_CONFIRMED:
            return cubic, (
                "corrected by importance weights from the likelihood's third derivatives, which the exact "
                f"likelihood of {len(some)} draws confirms to sd {unexplained:.3f}"
            )
    affordable = max(int(_CHECK_WORK / exact.work), _LEAST_CHECKS)
    if affordable < len(draws):
        some = rng.choice(len(draws), min(affordable, _MOST_CHECKS), replace=False)
        checked = beyond(evidence, draws[some])
        if checked.std() < _CONFIRMED:
            return None, (
                f"confirmed by the exact likelihood of {len(some)} draws (log weights have sd {checked.std():.2f})"
            )
        if near.problem.draft and exact.table is None:
            drafted = beyond(near.stretching.evidence(near.problem.draft(evidence.coef)), draws, draft=True)
            unexplained = (checked - drafted[some]).std()
            if unexplained < _CONFIRMED:
                return drafted, (
                    "corrected by importance weights from a subset of time points, which the exact likelihood of "
                    f"{len(some)} draws confirms to sd {unexplained:.2f}"
                )
    return beyond(evidence, draws), "corrected by importance weights from the exact likelihood"


def _third_order(exact: RepeatedLikelihood, near: _Approximation, draws: Array) -> Array | None:
    """The cubic term of the log-likelihood at each draw, from how the information changes along the draws' principal
    axes.

    None where that would save little over the exact likelihood of every draw.
    """
    size = draws.shape[1]
    if exact.actors or size > _MOST_FOR_CUBIC or exact.work * len(draws) < _LEAST_WORK_FOR_CUBIC:
        return None
    centre = near.stretching.point(near.evidence.coef)
    steps = near.stretching.point(draws) - centre
    variances, axes = np.linalg.eigh(steps.T @ steps / len(steps))
    cubic = np.zeros(len(draws))
    for axis, sd in zip(axes.T, np.sqrt(np.maximum(variances, TINY)), strict=True):
        above, below = (exact.likelihood.evaluate(centre + sign * sd * axis).information for sign in (1, -1))
        cubic -= steps @ axis * ((steps @ (above - below)) * steps).sum(axis=1) / (12 * sd)
    return cubic


def _announce(exact: RepeatedLikelihood, sampling: Sampling) -> None:
    if exact.actors and exact.table is None:
        raise RemtideError(
            "The exact posterior of this many random effects is out of reach: a normal approximation does not hold, "
            "and sampling would take days. Use fit(random=...), which integrates them out by Laplace's method."
        )
    evaluations = _EVALUATIONS_PER_DRAW * sampling.chains * (sampling.draws + sampling.tune)
    seconds = evaluations * exact.work * SECONDS_PER_DYAD
    plan(seconds / thread_count(), advice="The posterior is sampled from the exact likelihood.")
