"""Draws from the posterior of the exact likelihood.

NUTS runs on the likelihood's quadratic, which costs microseconds. Importance weights from the exact
likelihood then confirm or correct the draws; where they can do neither, NUTS runs on the exact likelihood.
Where the errors are robust, the likelihood is first stretched to match them.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from remtide.engine.costs import SECONDS_A_DYAD
from remtide.engine.evidence import Evidence
from remtide.inference.kernels.shrinkage import add_prior, expand
from remtide.inference.newton import Problem, maximise
from remtide.inference.priors import Prior, prior_layout, term_scales
from remtide.inference.random_effects import WithActors, fit_mixed
from remtide.inference.robust.errors import ErrorsOption, Uncertainty
from remtide.inference.robust.estimates import exact_estimate, mixed_estimate
from remtide.inference.robust.static import assess
from remtide.inference.robust.stretching import Stretching
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.merged_rows import count_changed_rows, is_mergeable, merged_rows
from remtide.likelihoods.regression import Regression
from remtide.likelihoods.rows import Rows, all_rows, count_rows
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError
from remtide.support.parallel import in_threads, thread_count
from remtide.support.progress import duration_in_words, notice, track

Slope = Callable[[Array], tuple[float, Array]]
_CHECK_WORK = 4e9  # dyads visited in weighing the draws, some seconds
_LEAST_CHECKS = 30
_CONFIRMED = 0.15  # the sd of the log weights, which bounds any mean's error in posterior sds
_QUICK_WORK = 50_000
_TABLE_CELLS = 8_000_000


@dataclass(frozen=True)
class Posterior:
    draws: Array  # [chain, draw, coefficient and then random effect]
    scales: Array  # [chain, draw, group]: the random effects' sds
    term_scales: Array
    method: str
    divergences: int
    uncertainty: Uncertainty  # of the likelihood, before the prior


def libraries() -> tuple[Any, Any]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            import arviz
            import nutpie.compiled_pyfunc
    except ImportError as error:
        raise RemtideError(
            'fit_bayes needs the extra "bayes". In a clone of remtide: pip install ".[bayes]"'
        ) from error
    return nutpie, arviz


class Exact:
    """The exact log-likelihood and gradient, from explicit rows where those are few."""

    def __init__(self, likelihood: Likelihood, actors: WithActors | None) -> None:
        self.likelihood, self.actors, self.table = likelihood, actors, None
        self.work = likelihood.work() + 20_000
        mergeable = is_mergeable(likelihood.model)
        cells = (count_changed_rows if mergeable else count_rows)(likelihood) * (likelihood.size + 12)
        if cells < _TABLE_CELLS and (cells / 8 < self.work or actors):
            self.table = Regression(
                Rows.join(list((merged_rows if mergeable else all_rows)(likelihood))), likelihood.size
            )
            self.work = len(self.table.rows) * (likelihood.size + 12) / 8
            if actors:
                rows = self.table.rows
                staged = not likelihood.model.chooses_dyads
                senders = np.where(staged & (rows.receiver >= 0), -1, actors.effect_of[0, rows.sender])
                self.effects = (
                    np.array([senders, np.where(rows.receiver < 0, -1, actors.effect_of[1, rows.receiver])]) + 1
                )

    def slope(self, coef: Array) -> tuple[float, Array]:
        size, table = self.likelihood.size, self.table
        if table is None:
            found = self.actors.evaluate(coef) if self.actors else self.likelihood.evaluate(coef, second=False)
            return found.loglik, found.gradient
        with np.errstate(all="ignore"):
            own_effects = np.append(0.0, coef[size:])[self.effects].sum(axis=0) if self.actors else 0.0
            loglik, expected = table.fitted(coef[:size] @ table.x + own_effects)
            residual = table.counts - expected
            own = (
                [sum(np.bincount(side, residual, len(coef) - size + 1)[1:] for side in self.effects)]
                if self.actors
                else []
            )
            return loglik, np.concatenate([table.x @ residual, *own])

    def logliks(self, coefs: Array, draft: bool = False) -> Array:
        def loglik(coef: Array) -> float:
            if self.table is not None:
                return self.slope(coef)[0]
            if self.actors:
                return self.actors.fixed(coef, draft, second=False).loglik
            return self.likelihood.evaluate(coef, None, draft, second=False).loglik

        found = in_threads(loglik, list(coefs))
        return np.nan_to_num(np.fromiter(track(found, "Weighing the draws", len(coefs)), float), nan=-np.inf)


def sample_posterior(
    likelihood: Likelihood,
    prior: Prior,
    shrunk: Array,
    actors: WithActors | None,
    draws: int,
    tune: int,
    chains: int,
    exact_only: bool,
    errors: ErrorsOption,
    rng: np.random.Generator,
) -> Posterior:
    _, arviz = libraries()
    model, scales, start = likelihood.model, term_scales(likelihood), likelihood.first_guess()
    gentle = Evidence.gaussian(start, np.diag((scales / 2.5) ** 2 * (np.arange(len(scales)) >= model.has_baseline)))
    problem = Problem.of(likelihood, None, gentle)
    evidence, groups = maximise(problem, start, 1e-4), np.empty(0, int)
    if actors:
        mixed = fit_mixed(actors, evidence.coef, gentle)
        evidence, groups, problem = mixed.evidence, actors.group_of, actors.problem(mixed.variances, gentle)
        estimate = mixed_estimate(actors, mixed)
    else:
        estimate = exact_estimate(likelihood, evidence.coef, problem.posterior(evidence).information)
    uncertainty = assess(likelihood, estimate, errors)
    stretching = Stretching.to(uncertainty, evidence.coef, scales)
    evidence = stretching.evidence(evidence)
    # coefficients = basis @ what is sampled. The baseline is sampled as the activity, which is nearly independent of
    # the rest.
    basis = np.diag(1 / np.append(scales, np.ones(len(groups))))
    if model.has_baseline:
        basis[0, 1:] = -evidence.information[0, 1:] / evidence.information[0, 0] * np.diag(basis)[1:]
    mode, information = np.linalg.solve(basis, evidence.coef), basis.T @ problem.posterior(evidence).information @ basis
    layout, families = prior_layout(
        prior, shrunk, model.has_baseline, groups, likelihood.count(None), mode, information
    )
    exact = Exact(likelihood, actors)

    def nuts(slope: Slope) -> tuple[Array, Array, int]:
        found, log_scales, divergences = _nuts(slope, layout, families, prior, draws, tune, chains, rng)
        return found @ basis.T, np.exp(log_scales[..., len(families) - len(np.unique(groups)) :]), divergences

    if not exact_only:
        standard = Evidence(mode, 0.0, evidence.gradient @ basis, basis.T @ evidence.information @ basis)

        def quadratic(coef: Array) -> tuple[float, Array]:
            step = coef - mode
            gradient = standard.gradient - standard.information @ step
            return float(step @ (standard.gradient + gradient)) / 2, gradient

        coefs, sds, divergences = nuts(quadratic)
        log_weights, method = _weigh(exact, stretching, problem, evidence, coefs.reshape(chains * draws, -1), rng)
        if log_weights is None:
            return Posterior(coefs, sds, scales, method, divergences, uncertainty)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            tail = float(arviz.psislw(log_weights.copy())[1]) if np.ptp(log_weights) > 1e-6 else 0.0
        weights = np.exp(log_weights - log_weights.max()).reshape(chains, draws)
        kept = weights.sum() ** 2 / (weights**2).sum() / weights.size
        # Where sampling exactly is quick, there is no reason to settle for uneven weights.
        if kept > (0.75 if exact.work < _QUICK_WORK else 0.4) and (tail < 0.7 or kept > 0.95):
            # Resampling in order keeps each chain's autocorrelation, so that R-hat and ESS stay meaningful.
            picks = [
                np.searchsorted(np.cumsum(row) / row.sum(), (np.arange(draws) + rng.random()) / draws)
                for row in weights
            ]
            chosen = np.arange(chains)[:, None], np.minimum(picks, draws - 1)
            return Posterior(
                coefs[chosen],
                sds[chosen],
                scales,
                f"{method} (efficiency {kept:.0%}, Pareto k {tail:.2f})",
                divergences,
                uncertainty,
            )
    _announce(exact, chains * (draws + tune), actors)

    def exact_slope(coef: Array) -> tuple[float, Array]:
        loglik, gradient = exact.slope(stretching.point(basis @ coef))
        return loglik - evidence.loglik, stretching.gradient(gradient) @ basis

    coefs, sds, divergences = nuts(exact_slope)
    return Posterior(coefs, sds, scales, "NUTS on the exact likelihood", divergences, uncertainty)


def _announce(exact: Exact, iterations: int, actors: WithActors | None) -> None:
    seconds = exact.work * SECONDS_A_DYAD * 30 * iterations
    if actors and exact.table is None:
        raise RemtideError(
            "The exact posterior of this many random effects is out of reach: "
            "a normal approximation does not hold, and "
            "sampling would take days. Use fit(random=...), which integrates them out by Laplace's method."
        )
    if seconds > 60:
        notice(f"sampling the exact likelihood; this may take {duration_in_words(seconds / thread_count())}.")


def _weigh(
    exact: Exact, stretching: Stretching, problem: Problem, evidence: Evidence, coefs: Array, rng: np.random.Generator
) -> tuple[Array | None, str]:
    """Log importance weights, or None if the exact likelihood shows that none are needed; and which it was."""

    def beyond(quadratic: Evidence, chosen: Array, draft: bool = False) -> Array:
        steps = chosen - quadratic.coef
        return (
            exact.logliks(stretching.point(chosen), draft)
            - quadratic.loglik
            - steps @ quadratic.gradient
            + ((steps @ quadratic.information) * steps).sum(axis=1) / 2
        )

    checks = max(int(_CHECK_WORK / exact.work), _LEAST_CHECKS)
    if checks < len(coefs):
        some = rng.choice(len(coefs), min(checks, 400), replace=False)
        errors = beyond(evidence, coefs[some])
        if errors.std() < _CONFIRMED:
            return (
                None,
                f"normal approximation, confirmed by the exact likelihood of {len(some)} draws (log weights have "
                f"sd {errors.std():.2f})",
            )
        if problem.draft and exact.table is None:
            guesses = beyond(stretching.evidence(problem.draft(evidence.coef)), coefs, draft=True)
            if (left := (errors - guesses[some]).std()) < _CONFIRMED:
                return guesses, (
                    "normal approximation, corrected by importance weights from a subset of time points, "
                    "which the exact "
                    f"likelihood of {len(some)} draws confirms to sd {left:.2f}"
                )
    return beyond(evidence, coefs), "normal approximation, corrected by importance weights from the exact likelihood"


def _nuts(
    slope: Slope,
    layout: Array,
    families: Array,
    prior: Prior,
    draws: int,
    tune: int,
    chains: int,
    rng: np.random.Generator,
) -> tuple[Array, Array, int]:
    nutpie, _ = libraries()
    size, dimension, df = len(layout), len(layout) + len(families), float(prior.df)

    def density(position: Array) -> tuple[float, Array]:
        coef, sd, gradient = np.empty(size), np.empty(size), np.empty(dimension)
        expand(position, layout, coef, sd)
        loglik, pull = slope(coef)
        return loglik + add_prior(position, layout, families, df, sd, pull, gradient), gradient

    def record(position: Array) -> dict[str, Array]:
        coef = np.empty(size)
        expand(position, layout, coef, np.empty(size))
        return {"values": np.concatenate([coef, position[size:]])}

    def initial(seed: int) -> Array:
        return np.random.default_rng(seed).uniform(-0.3, 0.3, dimension)

    density(initial(0))  # compiles here rather than in the sampler's threads
    compiled = nutpie.compiled_pyfunc.from_pyfunc(
        dimension,
        lambda: density,
        lambda *_: record,
        [np.dtype("float64")],
        [(dimension,)],
        ["values"],
        make_initial_point_fn=initial,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The density holds the GIL, so a second sampling thread would only fight the first for it.
        trace = nutpie.sample(
            compiled,
            draws=draws,
            tune=tune,
            chains=chains,
            cores=1,
            seed=int(rng.integers(2**63)),
            save_warmup=False,
            progress_bar=False,
            target_accept=0.95 if prior.family == "horseshoe" else 0.85,
        )
    values = trace.posterior["values"].to_numpy()
    if values.shape[:2] != (chains, draws) or np.isnan(values).any():
        raise KeyboardInterrupt  # nutpie answers Ctrl-C by returning what it has
    return values[..., :size], values[..., size:], int(trace.sample_stats["diverging"].sum())
