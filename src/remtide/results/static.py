"""`fit`: the static relational event model."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from remtide.data.events import Events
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
from remtide.report.choices import criteria_in_words, degrees_of_freedom_in_words, errors_in_words, piling_up_in_words
from remtide.report.sentences import length_in_words, model_in_words
from remtide.report.text import Summary
from remtide.results.checks import Fitted
from remtide.results.shared import computing
from remtide.support.arrays import Array, half_width, two_sided_p
from remtide.support.errors import RemtideError

if TYPE_CHECKING:
    from remtide.report.canvas import Figure


@dataclass(frozen=True)
class ActorEffects:
    sd: dict[str, float]
    table: pl.DataFrame
    by_side: Array | None  # [side, actor]


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Fitted):
    """One set of coefficients for the whole period."""

    model: Model
    coef: Array
    actors: ActorEffects | None

    @property
    def _model(self) -> Model:
        return self.model

    def _coefs(self) -> Array:
        return self.coef[None]

    def _actor_effects(self) -> Array | None:
        return self.actors.by_side if self.actors else None

    @property
    def random_sd(self) -> dict[str, float]:
        """The standard deviation of each kind of random effect."""
        return dict(self.actors.sd) if self.actors else {}

    def random_effects(self) -> pl.DataFrame:
        """role, actor, estimate, std_error"""
        if self.actors is None:
            raise RemtideError("This fit has no random effects. Ask for them with random=True.")
        return self.actors.table

    def _described(self, title: str, *notes: str) -> str:
        spread = ", ".join(f"{role} {sd:.3g}" for role, sd in self.random_sd.items())
        lines = (
            title,
            model_in_words(self.model, self.n_events),
            *notes,
            piling_up_in_words(self.model, dynamic=False),
            spread and f"Standard deviation of the random effects: {spread}.",
        )
        return "\n".join(line for line in lines if line)


def actor_effects(actors: WithActors, coef: Array, std_error: Array, sd: Array) -> ActorEffects:
    """From vectors that hold the coefficients first."""
    size, names = actors.likelihood.size, actors.likelihood.model.events.roster.names
    roles = pl.Series(actors.groups).gather(actors.group_of)
    table = pl.DataFrame(
        {"role": roles, "actor": names.gather(actors.members), "estimate": coef[size:], "std_error": std_error[size:]}
    )
    return ActorEffects(
        dict(zip(actors.groups, sd.tolist(), strict=True)), table, actors.parameters(coef).actor_effects
    )


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Constant):
    """A maximum likelihood fit. `coef` and `cov` are in the order of `terms`."""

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
        if self._loglik is None:
            raise RemtideError("A fit to sampled controls has no log-likelihood to compare. Fit without controls=.")
        return self._loglik

    @property
    def n_parameters(self) -> int:
        return len(self.coef) + len(self.random_sd) + (self.half_life is not None)

    @property
    def deviance(self) -> float:
        return -2 * self.loglik

    @property
    def aic(self) -> float:
        return self.deviance + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        return self.deviance + math.log(self.n_events) * self.n_parameters

    def table(self, level: float = 0.95) -> pl.DataFrame:
        """term, estimate, std_error, model_error, lower, upper, z, p_value"""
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
        errors = [errors_in_words(self._uncertainty.verdict), degrees_of_freedom_in_words(self._uncertainty)]
        scores = []
        if self._loglik is not None:
            scores.append(
                f"Log-likelihood {self.loglik:.3f}, deviance {self.deviance:.3f}, "
                f"AIC {self.aic:.3f}, BIC {self.bic:.3f}."
            )
            if self.errors == "robust":
                scores.append(criteria_in_words(self.dispersion))
        head = self._described("Relational event model", *notes)
        return Summary.of(self.events.summary(), head, self.table(), " ".join(errors).strip(), "\n".join(scores))

    def plot(self, level: float = 0.95) -> "Figure":
        from remtide.report import plots

        return plots.forest(self.table(level), level)


@computing
def fit(
    events: Events,
    formula: str | None = None,
    timing: str | None = None,
    start: Any = None,
    end: Any = None,
    risk_set: Any = "full",
    *,
    model: str = "tie",
    errors: ErrorsOption = "auto",
    cluster: str | None = None,
    random: Random = None,
    controls: int | None = None,
    seed: int | None = None,
) -> Fit:
    """Fit a relational event model with constant effects, by exact maximum likelihood.

    Args:
        events: From `read_events` or `simulate`.
        formula: Effects joined by +, : and *, such as 'inertia(scaling="std") + send("age")'. By default, inertia,
            reciprocity and activity within a window that is chosen from the data, after a burn-in of one window.
        timing: "interval" models when events happen; "ordinal" only their order, and has no baseline.
            The default is "interval" with a formula, and "ordinal" without one.
        start, end: Events in [start, end) are modelled, and earlier ones are history.
        risk_set: "full", "active" (the dyads that ever have an event), or a table or list of dyads.
        model: "tie"; "actor" (who sends, then to whom); or "receiver" (the second step alone).
        errors: "auto" gives the model's own errors where the events are no more dispersed than it allows, and
            otherwise "robust" ones, which survive messages, bursts and differences between actors. "model" gives
            those of the R packages. The estimates are the same.
        cluster: "time", "sender" or a column, for a plain sandwich by those clusters in place of `errors`.
        random: True, "sender" or "receiver", for actor effects with learned variances.
        controls: Sample about this many dyads for each event, where the formula is too dense to be exact.
        seed: For the sample of controls.
    """
    check_errors(errors)
    if sum(bool(option) for option in (cluster, random, controls is not None)) > 1:
        raise RemtideError("cluster, random and controls cannot be combined. Give one of them.")
    built = make_static_model(events, formula, timing, start, end, risk_set, model)
    if controls is not None:
        return _fit_to_controls(built, controls, seed, errors)
    if not built.estimates_half_life:
        return _fit_exactly(built, cluster, random, errors)
    profile = Profile(built)
    found = _fit_exactly(profile.model, cluster, random, errors)
    half_life, added = profile.interval()
    uncertainty = replace(found._uncertainty, model_cov=found.model_cov + added)
    if found.errors == "robust":
        half_life, added = profile.interval(profile.dispersion())
    return replace(found, half_life=half_life, _uncertainty=replace(uncertainty, cov=found.cov + added))


def _fit_to_controls(model: Model, controls: int, seed: int | None, errors: ErrorsOption) -> Fit:
    if model.estimates_half_life:
        raise RemtideError('half_life="estimate" needs the exact likelihood. Give a length, or leave out controls=.')
    likelihood = whole_likelihood(model, sampled=True)
    sampled = fit_sampled(likelihood, controls, seed)
    loglik = sampled.evidence.loglik if sampled.is_complete else None
    uncertainty = assess(likelihood, sampled.estimate, errors)
    return Fit(model, sampled.evidence.coef, None, uncertainty, loglik, _controls=controls)


def _fit_exactly(model: Model, cluster: str | None, random: Random, errors: ErrorsOption) -> Fit:
    likelihood = whole_likelihood(model)
    evidence = maximise(Problem.of(likelihood), likelihood.first_guess())
    if random:
        actors = WithActors(likelihood, random)
        mixed = fit_mixed(actors, evidence.coef)
        effects = actor_effects(actors, mixed.evidence.coef, np.sqrt(np.diag(mixed.cov)), np.sqrt(mixed.variances))
        uncertainty = assess(likelihood, mixed_estimate(actors, mixed), errors)
        return Fit(model, mixed.evidence.coef[: likelihood.size], effects, uncertainty, mixed.loglik)
    estimate = exact_estimate(likelihood, evidence.coef, evidence.information)
    if cluster:
        cov, count = clustered_cov(likelihood, evidence.coef, estimate.model_cov, cluster)
        verdict = Verdict(errors, "column", count=count, column=cluster)
        uncertainty = Uncertainty(cov, estimate.model_cov, np.full(len(cov), count - 1.0), verdict)
    else:
        uncertainty = assess(likelihood, estimate, errors)
    return Fit(model, evidence.coef, None, uncertainty, evidence.loglik)
