"""`fit_bayes`: the posterior under a shrinkage prior."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Unpack

import numpy as np
import polars as pl

from remtide.data.events import Events
from remtide.effects.model import Model
from remtide.effects.smooths import Smooth
from remtide.inference.estimating import estimate
from remtide.inference.individual import with_deviations
from remtide.inference.nuts import Sampling, libraries
from remtide.inference.posterior import Posterior, sample_posterior
from remtide.inference.priors import Prior, PriorName, as_prior, shrunk_terms
from remtide.inference.random_effects import ActorEffects, Random, WithActors
from remtide.inference.robust.errors import ErrorsOption, check_errors
from remtide.inference.settling import with_bases
from remtide.inference.solving import Method
from remtide.inference.varying import Vary, VaryBy, Varying
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.models import make_static_model
from remtide.likelihoods.options import ModelOptions, taking_model_options
from remtide.likelihoods.pooled import likelihood_of
from remtide.report.choices import errors_in_words
from remtide.report.methods import Methods
from remtide.report.text import Block
from remtide.results.companions import fitted_with_companions, terms_in
from remtide.results.constant import WithIntervals
from remtide.results.shared import computing
from remtide.saving.archive import Saved
from remtide.saving.shrinkage import saved_posterior
from remtide.support import limits
from remtide.support.aliases import Names
from remtide.support.arrays import Array, generator, tail
from remtide.support.errors import RemtideError, check_count, option
from remtide.support.progress import notice

if TYPE_CHECKING:
    from arviz import InferenceData

_FEWEST_DRAWS = 10
_MOST_CHAINS = 64
_PRIOR_EVENTS = 0.01  # what stands in for the prior while the curves' smoothness is learned
# The share of NUTS's proposals that tuning aims to accept. The horseshoe's heavy tails need shorter steps.
_TARGET_ACCEPT = 0.85
_HORSESHOE_TARGET_ACCEPT = 0.95

# Within these limits the chains have mixed well.
_MOST_R_HAT = 1.05
_LEAST_ESS = 100
_MOST_DIVERGENT = 0.02  # of the draws


@dataclass(frozen=True, eq=False, repr=False)
class BayesFit(WithIntervals):
    """A posterior. `coef` is its mean."""

    _kind = "Bayesian"

    prior: Prior
    _posterior: Posterior

    def _varying_about(self) -> tuple[Varying, Array, Array] | None:
        return (self._posterior.varying, self.coef, self.cov) if self._posterior.varying else None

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
        """Of the draws."""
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
        """How many of the sampler's paths diverged."""
        return self._posterior.divergences

    @property
    def term_scales(self) -> Array:
        """The standard deviations by which the prior multiplies the coefficients."""
        return self._posterior.term_scales

    def to_arviz(self) -> "InferenceData":
        """The draws, for ArviZ's plots and diagnostics.

        Returns:
            Its posterior has `coef` over the dimension `term`, and the sd of each kind of random effect.

        Example:
            >>> bayes.to_arviz().posterior["coef"].dims
            ('chain', 'draw', 'term')
        """
        _, arviz = libraries()
        sds = {f"sd_{role}": self._posterior.scales[..., at] for at, role in enumerate(self.random_sd)}
        posterior = {"coef": self.chains} | sds
        return arviz.from_dict(posterior=posterior, coords={"term": self.terms}, dims={"coef": ["term"]})

    @cached_property
    def _diagnostics(self) -> dict[str, Array]:
        _, arviz = libraries()
        chains = self.chains
        # R-hat compares halves of chains, so one chain can serve as two.
        halves = chains if len(chains) > 1 else chains[0, : chains.shape[1] // 2 * 2].reshape(2, -1, len(self.coef))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return {
                name: np.array([measure(halves[..., at]) for at in range(len(self.coef))])
                for name, measure in (("r_hat", arviz.rhat), ("ess", arviz.ess))
            }

    def table(self, level: float = 0.95) -> pl.DataFrame:
        """Each coefficient's posterior.

        Args:
            level: Of the central intervals.

        Returns:
            A table of term, estimate and std_error (the mean and the sd), model_error, lower, upper, median,
            p_positive, r_hat and ess. Beside robust errors, `model_error` is what the likelihood alone would claim if
            events were independent.

        Example:
            >>> bayes.table().filter(term="inertia")["p_positive"].item()
            1.0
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

    def _estimation_in_words(self, methods: Methods) -> list[str]:
        chains, draws, _ = self.chains.shape
        errors = methods.of_errors(self._posterior.uncertainty.verdict, "The likelihood's errors")
        return [methods.of_posterior(self.prior.family, chains, draws), errors]

    def _saved_step(self) -> Saved:
        return saved_posterior(self.model, self.coef, self.actors, self.prior, self._posterior)

    def _band(self, smooth: Smooth, design: Array, level: float) -> Array:
        curves = self.draws[:, smooth.columns] @ design.T
        return np.vstack([curves.mean(axis=0), np.quantile(curves, [tail(level), 1 - tail(level)], axis=0)])

    @property
    def warning(self) -> str:
        """Why the draws should not be trusted yet, if there is a reason."""
        r_hat = self._diagnostics["r_hat"].max()
        ess = self._diagnostics["ess"].min()
        if r_hat < _MOST_R_HAT and ess > _LEAST_ESS and self.divergences < _MOST_DIVERGENT * len(self.draws):
            return ""
        return (
            f"The chains mixed poorly (R-hat {r_hat:.2f}, ESS {ess:.0f}, {self.divergences} divergences). "
            "Raise draws and tune."
        )

    def _own_blocks(self) -> list[Block]:
        chains, draws, _ = self.chains.shape
        sampling = f"{chains} chains of {draws:,} draws, {self.divergences} divergent: {self.method}."
        head = self._described(f"Bayesian relational event model, {self.prior.family} prior", sampling)
        errors = errors_in_words(self._posterior.uncertainty.verdict, "The likelihood's errors")
        return [head, *self._estimates(), errors, self.warning]


@computing
@taking_model_options()
def fit_bayes(
    events: Events,
    formula: str | None = None,
    prior: PriorName | Prior = "horseshoe",
    seed: int | None = None,
    *,
    ending: str | None = None,
    exempt: Names = (),
    random: Random = None,
    vary: Vary = None,
    vary_by: VaryBy = "sequence",
    draws: int = 1000,
    tune: int = 500,
    chains: int = 4,
    exact: bool = False,
    errors: ErrorsOption = "auto",
    **options: Unpack[ModelOptions],
) -> BayesFit:
    """Sample the posterior under a shrinkage prior. It needs the extra `bayes`.

    Args:
        events: From `read_events` or `simulate`.
        formula: As in `fit`.
        prior: "normal", "student_t", "ridge", "lasso", "horseshoe", or a `Prior`.
        seed: One seed gives one result.
        ending: For events that last, the formula of how they end. That fit is the result's `ending`.
        exempt: Terms that are not shrunk. The baseline never is.
        random: True, "sender" or "receiver", for actor effects with learned variances.
        vary: True, or some terms. Each sequence then has its own coefficients for those, around a mean.
        vary_by: "sender" gives them to each sender of one network instead.
        draws, tune, chains: Draws kept and discarded in each chain, and the number of chains.
        exact: Run NUTS on the exact likelihood even where weighted draws would do.
        errors: As in `fit`. Where they are robust, the likelihood is widened to match before it meets the prior.

    Returns:
        The draws, with their summaries and diagnostics.

    Example:
        >>> rt.fit_bayes(events, formula, "ridge", seed=1, draws=200, chains=2).draws.shape
        (400, 3)
    """
    check_errors(errors)
    chosen = as_prior(prior)
    rng = generator(seed)
    sampling = Sampling(
        draws=check_count("draws", draws, _FEWEST_DRAWS, limits.DRAWS),
        tune=check_count("tune", tune, _FEWEST_DRAWS, limits.DRAWS),
        chains=check_count("chains", chains, 1, _MOST_CHAINS),
        target_accept=_HORSESHOE_TARGET_ACCEPT if chosen.family == "horseshoe" else _TARGET_ACCEPT,
    )
    model = make_static_model(events, formula, options)
    method = Method(errors, random=random, vary=vary, vary_by=vary_by)
    if vary and exact:
        raise RemtideError(
            f"Effects that vary are integrated out by Laplace's method. Leave out {option('exact', True)}."
        )

    def fit_model(step: Model, own: Method) -> BayesFit:
        return _sampled(step, chosen, exempt if step is model else terms_in(step, exempt), own, sampling, exact, rng)

    return fitted_with_companions(fit_model, model, method, ending, options["timing"])


def _sampled(
    model: Model, prior: Prior, exempt: Names, method: Method, sampling: Sampling, exact: bool, rng: np.random.Generator
) -> BayesFit:
    method.check(model)
    if model.specification.smooths:
        # A curve's prior is the penalty of the static fit.
        static = estimate(model, replace(method, prior_events=_PRIOR_EVENTS))
        model = static.model
        penalty = static.penalty
    else:
        model = with_bases(model)
        penalty = None
    likelihood = replace(likelihood_of(model), penalty=penalty)
    shrunk = shrunk_terms(model.specification, exempt)
    actors = WithActors(likelihood, method.random) if method.random and isinstance(likelihood, Likelihood) else None
    posterior = sample_posterior(model, likelihood, prior, shrunk, actors, sampling, exact, method, rng)

    mean = posterior.draws.mean(axis=(0, 1))
    effects = None
    if actors:
        effects = ActorEffects.of(actors, mean, posterior.draws.std(axis=(0, 1)), posterior.scales.mean(axis=(0, 1)))
    model = with_deviations(model, posterior.varying) if posterior.varying else model
    found = BayesFit(model, mean[: likelihood.size], effects, prior, posterior)
    if found.warning:
        notice(found.warning)
    return found
