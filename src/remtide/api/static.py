"""`fit`: the static relational event model."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from remtide.api.checks import Fitted
from remtide.api.common import computing, interval_columns
from remtide.effects.model import Model, make_model
from remtide.engine.building import whole_likelihood
from remtide.estimation.clustering import clustered_cov
from remtide.estimation.half_life import HalfLife, with_half_life
from remtide.estimation.newton import Problem, invert, maximise
from remtide.estimation.random_effects import WithActors, fit_mixed
from remtide.estimation.regression import fit_sampled
from remtide.events.events import Events
from remtide.report.sentences import length_in_words, model_in_words
from remtide.report.text import Summary
from remtide.support.arrays import Array, two_sided_p
from remtide.support.errors import RemtideError

if TYPE_CHECKING:
    from remtide.report.canvas import Figure


@dataclass(frozen=True)
class ActorEffects:
    sd: dict[str, float]
    table: pl.DataFrame
    bias: Array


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

    def _bias(self) -> Array | None:
        return self.actors.bias if self.actors else None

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
    return ActorEffects(dict(zip(actors.groups, sd.tolist(), strict=True)), table, actors.bias(coef))


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Constant):
    """A maximum likelihood fit. `coef` and `cov` are in the order of `terms`."""

    cov: Array
    _loglik: float | None
    half_life: HalfLife | None = None
    note: str = ""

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
        """term, estimate, std_error, lower, upper, z, p_value"""
        std_error = np.sqrt(np.diag(self.cov))
        z = self.coef / std_error
        return pl.DataFrame(
            {"term": self.terms, **interval_columns(self.coef, std_error, level), "z": z, "p_value": two_sided_p(z)}
        )

    def summary(self) -> Summary:
        interval = ""
        if self.half_life:
            lower, upper = (length_in_words(self.model, end) for end in (self.half_life.lower, self.half_life.upper))
            interval = f"Its 95% interval: {lower} to {upper}."
        head = self._described("Relational event model", interval, self.note)
        scores = self._loglik is not None and (
            f"Log-likelihood {self.loglik:.3f}, deviance {self.deviance:.3f}, AIC {self.aic:.3f}, BIC {self.bic:.3f}."
        )
        return Summary.of(self.events.summary(), head, self.table(), scores or None)

    def plot(self, level: float = 0.95) -> "Figure":
        from remtide.report import plots

        return plots.forest(self.table(level), level)


@computing
def fit(
    events: Events,
    formula: str,
    timing: str = "interval",
    start: Any = None,
    end: Any = None,
    risk_set: Any = "full",
    *,
    model: str = "tie",
    cluster: str | None = None,
    random: Any = None,
    controls: int | None = None,
    seed: int | None = None,
) -> Fit:
    """Fit a relational event model with constant effects, by exact maximum likelihood.

    Args:
        events: From `read_events` or `simulate`.
        formula: Effects joined by +, : and *, such as 'inertia(scaling="std") + send("age")'.
        timing: "interval" models when events happen; "ordinal" only their order, and has no baseline.
        start, end: Events in [start, end) are modelled, and earlier ones are history.
        risk_set: "full", "active" (the dyads that ever have an event), or a table or list of dyads.
        model: "tie"; "actor" (who sends, then to whom); or "receiver" (the second step alone).
        cluster: "time", "sender" or a column, for standard errors that allow for clustered events.
        random: True, "sender" or "receiver", for actor effects with learned variances.
        controls: Sample this many dyads for each event, where the formula is too dense to be exact.
        seed: For the sample of controls.
    """
    if sum(bool(option) for option in (cluster, random, controls is not None)) > 1:
        raise RemtideError("cluster, random and controls cannot be combined. Give one of them.")
    built, half_life, added = make_model(events, formula, timing, start, end, risk_set, model), None, 0.0
    if built.estimates_half_life:
        if controls is not None:
            raise RemtideError(
                'half_life="estimate" needs the exact likelihood. Give a length, or leave out controls=.'
            )
        built, half_life, added = with_half_life(built)  # type: ignore[assignment]
    likelihood = whole_likelihood(built, sampled=controls is not None)
    if controls is not None:
        evidence, cov, complete = fit_sampled(likelihood, controls, seed)
        return Fit(
            built,
            evidence.coef,
            None,
            cov,
            evidence.loglik if complete else None,
            note=f"Estimated from {controls:,} sampled controls an event.",
        )
    evidence = maximise(Problem.of(likelihood), likelihood.first_guess())
    found = Fit(built, evidence.coef, None, invert(evidence.information), evidence.loglik, half_life)
    if cluster:
        cov, clusters = clustered_cov(likelihood, found.coef, found.cov, cluster)
        found = replace(found, cov=cov, note=f"Standard errors are clustered by {cluster} ({clusters:,} clusters).")
    if random:
        mixed, size = fit_mixed(actors := WithActors(likelihood, random), found.coef), likelihood.size
        effects = actor_effects(actors, mixed.evidence.coef, np.sqrt(np.diag(mixed.cov)), np.sqrt(mixed.variances))
        found = Fit(built, mixed.evidence.coef[:size], effects, mixed.cov[:size, :size], mixed.loglik, half_life)
    return replace(found, cov=found.cov + added)


def compare(*fits: Fit) -> pl.DataFrame:
    """Fits of the same events side by side, each tested against the one before it where one is nested in the other.

    Columns: formula, parameters, loglik, aic, bic, statistic, df, p_value.
    """
    from scipy.special import chdtrc

    if len(fits) < 2 or not all(isinstance(each, Fit) for each in fits):
        raise RemtideError("compare takes two or more results of fit.")
    if any(_ground(each) != _ground(fits[0]) for each in fits):
        raise RemtideError(
            "These fits differ in their events, period, risk set, timing or types, "
            "so their likelihoods cannot be compared."
        )
    rows = []
    for before, each in zip((None, *fits), fits, strict=False):
        test: tuple[float | None, int | None, float | None] = (None, None, None)
        if before is not None and before.model.kind == each.model.kind and not (before.note or each.note):
            small, large = sorted((before, each), key=lambda one: one.n_parameters)
            if _parts(small) < _parts(large) and _offsets(small) == _offsets(large):
                statistic, df = max(2 * (large.loglik - small.loglik), 0.0), large.n_parameters - small.n_parameters
                test = statistic, df, float(chdtrc(df, statistic))
        rows.append((each.formula, each.n_parameters, each.loglik, each.aic, each.bic, *test))
    schema = {
        "formula": str,
        "parameters": int,
        "loglik": float,
        "aic": float,
        "bic": float,
        "statistic": float,
        "df": int,
        "p_value": float,
    }
    return pl.DataFrame(rows, schema, orient="row")


def _ground(each: Fit) -> tuple[Any, ...]:
    model, records = each.model, each.events.records
    modelled = [hash(records[name].tobytes()) for name in ("time", "sender", "receiver")]
    return (
        modelled,
        model.period.start,
        model.period.end,
        model.timing,
        model.kind == "receiver",
        model.layers,
        model.risk.size(each.events),
        each.events.hours,
    )


def _parts(each: Fit) -> set[Any]:
    return {frozenset(term.factors) for term in each.model.terms if not term.offset} | set(each.random_sd)


def _offsets(each: Fit) -> set[Any]:
    return {frozenset(term.factors) for term in each.model.terms if term.offset}
