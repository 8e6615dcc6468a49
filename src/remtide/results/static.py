"""`fit`: the static relational event model."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Unpack

import numpy as np
import polars as pl

from remtide.data.events import Events
from remtide.effects.family import OF_RECEIVER, OF_SENDER
from remtide.effects.model import Model
from remtide.inference.clustering import clustered_cov
from remtide.inference.half_life import HalfLife, Profile
from remtide.inference.newton import Problem, maximise
from remtide.inference.random_effects import Random, WithActors, fit_mixed
from remtide.inference.robust.errors import ErrorsOption, Uncertainty, Verdict, check_errors
from remtide.inference.robust.estimates import exact_estimate, mixed_estimate
from remtide.inference.robust.static import assess
from remtide.inference.sampled import fit_sampled
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.models import make_static_model
from remtide.likelihoods.options import ModelOptions, taking_model_options
from remtide.report.choices import criteria_in_words, degrees_of_freedom_in_words, errors_in_words
from remtide.report.sentences import length_in_words
from remtide.report.text import Block, Summary
from remtide.results.constant import ActorEffects, Constant
from remtide.results.shared import computing
from remtide.support.arrays import Array, half_width, two_sided_p
from remtide.support.errors import RemtideError, option

if TYPE_CHECKING:
    from remtide.report.canvas import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Constant):
    """A maximum likelihood fit. `coef` and `cov` are in the order of `terms`.

    If a half-life was estimated, `half_life` has its `estimate`, its interval from `lower` to `upper`, and its
    `profile`.
    """

    _uncertainty: Uncertainty
    _loglik: float | None
    half_life: HalfLife | None = None
    _controls: int | None = None

    @property
    def errors(self) -> Literal["model", "robust"]:
        """Which errors `cov` and the table have."""
        return self._uncertainty.verdict.used

    @property
    def cov(self) -> Array:
        """NaN in the row and column of a term that rests on one actor."""
        return self._uncertainty.cov

    @property
    def model_cov(self) -> Array:
        """The covariance that the model itself gives, which takes every event as independent."""
        return self._uncertainty.model_cov

    @property
    def degrees_of_freedom(self) -> Array:
        """Of the t distribution behind each interval and p-value. The model's own errors have infinitely many."""
        return self._uncertainty.df

    @property
    def dispersion(self) -> float:
        """The median ratio of the variances in `cov` to those in `model_cov`."""
        return self._uncertainty.dispersion

    @property
    def loglik(self) -> float:
        """At the estimates, with any random effects integrated out."""
        if self._loglik is None:
            raise RemtideError(
                f"A fit to sampled controls has no log-likelihood to compare. Fit without {option('controls')}."
            )
        return self._loglik

    @cached_property
    def step_logliks(self) -> dict[str, float]:
        """The parts of `loglik` that belong to the "sender" and the "receiver" step of an actor-oriented fit."""
        if not self._has_steps:
            raise RemtideError(
                f"Only a fit with {option('model', 'actor')} and no random effects has steps to tell apart."
            )
        sender, receiver = whole_likelihood(self.model).loglik_by_choice(self.coef).tolist()
        return {"sender": sender, "receiver": receiver}

    @property
    def _has_steps(self) -> bool:
        return self._specification.choices == (OF_SENDER, OF_RECEIVER) and not self.random_sd

    @property
    def n_parameters(self) -> int:
        """The coefficients, the variances of random effects, and an estimated half-life."""
        return len(self.coef) + len(self.random_sd) + (self.half_life is not None)

    @property
    def deviance(self) -> float:
        """Minus twice the log-likelihood."""
        return -2 * self.loglik

    @property
    def aic(self) -> float:
        """Akaike's criterion. It takes every event as independent."""
        return self.deviance + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the events for the size of the sample."""
        return self.deviance + math.log(self.n_events) * self.n_parameters

    def table(self, level: float = 0.95) -> pl.DataFrame:
        """The estimates.

        Args:
            level: Of the intervals.

        Returns:
            A table of term, estimate, std_error, model_error, lower, upper, z and p_value. `model_error` is the
            standard error that takes every event as independent.

        Example:
            >>> fit.table()["term"].to_list()
            ['baseline', 'inertia', 'reciprocity']
        """
        std_error = np.sqrt(np.diag(self.cov))
        reach = half_width(level, self.degrees_of_freedom) * std_error
        z = self.coef / std_error
        columns = {
            "term": self.terms,
            "estimate": self.coef,
            "std_error": std_error,
            "model_error": np.sqrt(np.diag(self.model_cov)),
            "lower": self.coef - reach,
            "upper": self.coef + reach,
            "z": z,
            "p_value": two_sided_p(z, self.degrees_of_freedom),
        }
        return pl.DataFrame(columns).fill_nan(None)

    def summary(self) -> Summary:
        notes = []
        if self.half_life:
            lower, upper = (length_in_words(self.model, end) for end in (self.half_life.lower, self.half_life.upper))
            notes.append(f"The half-life's 95% interval: {lower} to {upper}.")
        if self._controls:
            notes.append(f"Estimated from about {self._controls:,} sampled controls an event.")
        head = self._described("Relational event model", *notes)
        return Summary.of(self.events.summary(), head, *self._findings())

    def _findings(self) -> list[Block]:
        errors = [errors_in_words(self._uncertainty.verdict), degrees_of_freedom_in_words(self._uncertainty)]
        criteria = []
        if self._loglik is not None:
            criteria.append(
                f"Log-likelihood {self.loglik:.3f}, deviance {self.deviance:.3f}, "
                f"AIC {self.aic:.3f}, BIC {self.bic:.3f}."
            )
            if self._has_steps:
                steps = self.step_logliks
                criteria.append(
                    f"Of that log-likelihood, who sends has {steps['sender']:.3f}, and to whom {steps['receiver']:.3f}."
                )
            if self.errors == "robust":
                criteria.append(criteria_in_words(self.dispersion))
        return [self.table(), " ".join(errors).strip(), "\n".join(criteria)]

    def plot(self, level: float = 0.95) -> "Figure":
        """The estimates with their intervals.

        Args:
            level: Of the intervals.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit.plot().savefig("estimates.png")
        """
        from remtide.report import plots

        return plots.forest(self.table(level), level, self._specification.has_baseline)


@computing
@taking_model_options()
def fit(
    events: Events,
    formula: str | None = None,
    *,
    errors: ErrorsOption = "auto",
    cluster: str | None = None,
    random: Random = None,
    controls: int | None = None,
    seed: int | None = None,
    **options: Unpack[ModelOptions],
) -> Fit:
    """Fit a relational event model with constant effects, by exact maximum likelihood.

    Args:
        events: From `read_events` or `simulate`.
        formula: Effects joined by +, : and *, such as 'inertia(scaling="std") + send("age")'. By default, inertia,
            reciprocity and activity within a window that is chosen from the data, after a burn-in of one window.
        errors: "auto" gives the model's own errors where the events are no more dispersed than it allows, and
            otherwise "robust" ones, which survive messages, bursts and differences between actors. "model" gives
            those of the R packages. The estimates are the same.
        cluster: "time", "sender" or a column, for a plain sandwich by those clusters in place of `errors`.
        random: True, "sender" or "receiver", for actor effects with learned variances.
        controls: Sample about this many dyads for each event, where the formula is too dense to be exact.
        seed: For the sample of controls.

    Returns:
        The fit, which prints as its summary.

    Example:
        >>> rt.fit(events, "inertia() + reciprocity()", timing="ordinal").terms
        ['inertia', 'reciprocity']
    """
    check_errors(errors)
    if bool(cluster) + bool(random) + (controls is not None) > 1:
        raise RemtideError("cluster, random and controls cannot be combined. Give one of them.")
    model = make_static_model(events, formula, options)
    if controls is not None:
        return _fit_to_controls(model, controls, seed, errors)
    if not model.specification.estimates_half_life:
        return _fit_exactly(model, cluster, random, errors)
    profile = Profile(model)
    found = _fit_exactly(profile.model, cluster, random, errors)
    half_life, added = profile.interval()
    uncertainty = replace(found._uncertainty, model_cov=found.model_cov + added)
    if found.errors == "robust":
        half_life, added = profile.interval(profile.dispersion())
    return replace(found, half_life=half_life, _uncertainty=replace(uncertainty, cov=found.cov + added))


def _fit_to_controls(model: Model, controls: int, seed: int | None, errors: ErrorsOption) -> Fit:
    if model.specification.estimates_half_life:
        raise RemtideError(
            f'half_life="estimate" needs the exact likelihood. Give a length, or leave out {option("controls")}.'
        )
    likelihood = whole_likelihood(model, sampled=True)
    sampled = fit_sampled(model, likelihood, controls, seed)
    loglik = sampled.evidence.loglik if sampled.is_complete else None
    uncertainty = assess(model, likelihood, sampled.estimate, errors)
    return Fit(model, sampled.evidence.coef, None, uncertainty, loglik, _controls=controls)


def _fit_exactly(model: Model, cluster: str | None, random: Random, errors: ErrorsOption) -> Fit:
    likelihood = whole_likelihood(model)
    evidence = maximise(Problem.of(likelihood), likelihood.first_guess())
    if random:
        actors = WithActors(likelihood, random)
        mixed = fit_mixed(actors, evidence.coef)
        effects = ActorEffects.of(actors, mixed.evidence.coef, np.sqrt(np.diag(mixed.cov)), np.sqrt(mixed.variances))
        uncertainty = assess(model, likelihood, mixed_estimate(actors, mixed), errors)
        return Fit(model, mixed.evidence.coef[: likelihood.size], effects, uncertainty, mixed.loglik)
    estimate = exact_estimate(likelihood, evidence.coef, evidence.information)
    if cluster:
        cov, count = clustered_cov(model, likelihood, evidence.coef, estimate.model_cov, cluster)
        verdict = Verdict(errors, "column", count=count, column=cluster)
        uncertainty = Uncertainty(cov, estimate.model_cov, np.full(len(cov), count - 1.0), verdict)
    else:
        uncertainty = assess(model, likelihood, estimate, errors)
    return Fit(model, evidence.coef, None, uncertainty, evidence.loglik)
