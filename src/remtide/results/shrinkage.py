"""`fit_bayes` and `fit_lasso`: fits that shrink their coefficients."""

import numbers
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from remtide.data.events import Events
from remtide.inference.half_life import settled
from remtide.inference.penalised import PenalisedPath, fit_path
from remtide.inference.posterior import Posterior, libraries, sample_posterior
from remtide.inference.priors import Prior, as_prior, shrunk_terms
from remtide.inference.random_effects import WithActors
from remtide.inference.robust.errors import ErrorsOption, check_errors
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.models import make_static_model
from remtide.report.choices import errors_in_words
from remtide.report.text import Summary
from remtide.results.shared import computing, crossed
from remtide.results.static import Constant, actor_effects
from remtide.support import limits
from remtide.support.arrays import Array, generator, tail
from remtide.support.errors import RemtideError, check_count
from remtide.support.progress import notice

if TYPE_CHECKING:
    from remtide.report.canvas import Figure


@dataclass(frozen=True, eq=False, repr=False)
class BayesFit(Constant):
    """A posterior. `coef` is its mean."""

    prior: Prior
    _posterior: Posterior

    @property
    def chains(self) -> Array:
        """[chain, draw, term]"""
        return self._posterior.draws[..., : len(self.coef)]

    @property
    def draws(self) -> Array:
        """[draw, term], the chains end to end."""
        return self.chains.reshape(-1, len(self.coef))

    @property
    def cov(self) -> Array:
        return np.atleast_2d(np.cov(self.draws.T))

    @property
    def errors(self) -> Literal["model", "robust"]:
        """Whether the posterior is that of the likelihood as it is, or widened to robust errors."""
        return self._posterior.uncertainty.verdict.used

    @property
    def method(self) -> str:
        """How the draws were made to follow the exact likelihood."""
        return self._posterior.method

    @property
    def divergences(self) -> int:
        return self._posterior.divergences

    @property
    def term_scales(self) -> Array:
        """The standard deviations by which the prior multiplies the coefficients."""
        return self._posterior.term_scales

    def to_arviz(self) -> Any:
        """An ArviZ InferenceData, with `coef` over the dimension `term`."""
        posterior = {"coef": self.chains} | {
            f"sd_{role}": self._posterior.scales[..., at] for at, role in enumerate(self.random_sd)
        }
        return libraries()[1].from_dict(posterior=posterior, coords={"term": self.terms}, dims={"coef": ["term"]})

    @cached_property
    def _diagnostics(self) -> dict[str, Array]:
        arviz, chains = libraries()[1], self.chains
        # R-hat compares halves of chains, so one chain can serve as two.
        halves = chains if len(chains) > 1 else chains[0, : chains.shape[1] // 2 * 2].reshape(2, -1, len(self.coef))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return {
                name: np.array([measure(halves[..., at]) for at in range(len(self.coef))])
                for name, measure in (("r_hat", arviz.rhat), ("ess", arviz.ess))
            }

    def table(self, level: float = 0.95) -> pl.DataFrame:
        """term, estimate and std_error (the mean and sd), model_error, lower, upper, median, p_positive, r_hat, ess

        Beside robust errors, `model_error` is what the likelihood alone would claim if events were independent.
        """
        std_error = self.draws.std(axis=0, ddof=1)
        model_error = np.sqrt(np.diag(self._posterior.uncertainty.model_cov))
        lower, upper, median = np.quantile(self.draws, [tail(level), 1 - tail(level), 0.5], axis=0)
        columns = {
            "estimate": self.coef,
            "std_error": std_error,
            "model_error": model_error if self.errors == "robust" else std_error,
            "lower": lower,
            "upper": upper,
            "median": median,
        }
        return pl.DataFrame(
            {"term": self.terms, **columns, "p_positive": (self.draws > 0).mean(axis=0), **self._diagnostics}
        )

    @property
    def warning(self) -> str:
        """Why the draws should not be trusted yet, if there is a reason."""
        r_hat, ess = self._diagnostics["r_hat"].max(), self._diagnostics["ess"].min()
        if r_hat < 1.05 and ess > 100 and self.divergences < 0.02 * len(self.draws):
            return ""
        return (
            f"The chains mixed poorly (R-hat {r_hat:.2f}, ESS {ess:.0f}, {self.divergences} divergences). "
            "Raise draws and tune."
        )

    def summary(self) -> Summary:
        chains, draws, _ = self.chains.shape
        sampling = f"{chains} chains of {draws:,} draws, {self.divergences} divergent: {self.method}."
        head = self._described(f"Bayesian relational event model, {self.prior.family} prior", sampling)
        errors = errors_in_words(self._posterior.uncertainty.verdict, "The likelihood's errors")
        return Summary.of(self.events.summary(), head, self.table(), errors, self.warning)

    def plot(self, level: float = 0.95) -> "Figure":
        from remtide.report import plots

        return plots.forest(self.table(level), level)


@computing
def fit_bayes(
    events: Events,
    formula: str | None = None,
    prior: str | Prior = "horseshoe",
    seed: int | None = None,
    *,
    exempt: Any = (),
    random: Any = None,
    draws: int = 1000,
    tune: int = 500,
    chains: int = 4,
    exact: bool = False,
    errors: ErrorsOption = "auto",
    timing: str | None = None,
    start: Any = None,
    end: Any = None,
    risk_set: Any = "full",
    model: str = "tie",
) -> BayesFit:
    """Sample the posterior under a shrinkage prior. It needs the extra `bayes`.

    Args:
        prior: "normal", "student_t", "ridge", "lasso", "horseshoe", or a `Prior`.
        exempt: Terms that are not shrunk. The baseline never is.
        draws, tune, chains: Draws kept and discarded in each chain, and the number of chains.
        exact: Run NUTS on the exact likelihood even where weighted draws would do.
        errors: As in `fit`. Where they are robust, the likelihood is widened to match before it meets the prior.

    The other options are those of `fit`.
    """
    check_errors(errors)
    chosen, rng = as_prior(prior), generator(seed)
    sizes = (
        check_count("draws", draws, 10, limits.DRAWS),
        check_count("tune", tune, 10, limits.DRAWS),
        check_count("chains", chains, 1, 64),
    )
    built = settled(make_static_model(events, formula, timing, start, end, risk_set, model))
    shrunk, likelihood = shrunk_terms(built, exempt), whole_likelihood(built)
    actors = WithActors(likelihood, random) if random else None
    posterior = sample_posterior(likelihood, chosen, shrunk, actors, *sizes, exact, errors, rng)
    mean, sd = posterior.draws.mean(axis=(0, 1)), posterior.draws.std(axis=(0, 1))
    effects = actor_effects(actors, mean, sd, posterior.scales.mean(axis=(0, 1))) if actors else None
    found = BayesFit(built, mean[: likelihood.size], effects, chosen, posterior)
    if found.warning:
        notice(found.warning)
    return found


@dataclass(frozen=True, eq=False, repr=False)
class LassoFit(Constant):
    """`coef` is from all events, at the penalty that predicted the later events best from the earlier."""

    mix: float
    _path: PenalisedPath

    @property
    def penalty(self) -> float:
        return float(self._path.penalties[self._path.best])

    def table(self) -> pl.DataFrame:
        """term, estimate, selected. Penalised estimates have no standard errors."""
        return pl.DataFrame({"term": self.terms, "estimate": self.coef, "selected": self.coef != 0})

    def path(self) -> pl.DataFrame:
        """penalty, term, estimate, and the estimate times the term's sd; from the earlier events."""
        columns = {"estimate": self._path.coefs, "standardised": self._path.coefs * self._path.scales}
        return crossed(pl.Series("penalty", self._path.penalties), pl.Series("term", self.terms), columns)

    def scores(self) -> pl.DataFrame:
        """penalty, the number of nonzero terms, and the held-out log-likelihood per event."""
        return pl.DataFrame(
            {
                "penalty": self._path.penalties,
                "terms": (self._path.coefs != 0).sum(axis=1),
                "held_out": self._path.held_out,
            }
        )

    def summary(self) -> Summary:
        kind = "lasso" if self.mix == 1 else f"elastic net (mix {self.mix:g})"
        chosen = f"Penalty {self.penalty:.3g}, chosen on the events from {self.events.clock.show(self._path.split)} on."
        return Summary.of(
            self.events.summary(), self._described(f"Relational event model, {kind}", chosen), self.table()
        )

    def plot(self) -> "Figure":
        from remtide.report import plots

        return plots.penalty_path(self.path(), self.scores(), self.penalty)


@computing
def fit_lasso(
    events: Events,
    formula: str | None = None,
    mix: float = 1.0,
    holdout: float = 0.25,
    penalties: int = 30,
    *,
    exempt: Any = (),
    timing: str | None = None,
    start: Any = None,
    end: Any = None,
    risk_set: Any = "full",
    model: str = "tie",
) -> LassoFit:
    """Follow the lasso or elastic-net path, and choose the penalty on later events than those fitted.

    Args:
        mix: 1 is the lasso, 0 is ridge, and between them lies the elastic net.
        holdout: The share of the events, at the end, on which the penalty is chosen.
        penalties: How many are tried.
        exempt: Terms that are not penalised. The baseline never is.

    The other options are those of `fit`.
    """
    if not (isinstance(mix, numbers.Real) and 0 <= mix <= 1 and isinstance(holdout, numbers.Real) and 0 < holdout < 1):
        raise RemtideError(f"mix must be from 0 to 1 and holdout between them, not {mix!r} and {holdout!r}.")
    built = settled(make_static_model(events, formula, timing, start, end, risk_set, model))
    path = fit_path(built, shrunk_terms(built, exempt), mix, holdout, check_count("penalties", penalties, 2, 1000))
    return LassoFit(built, path.coef, None, mix, path)
