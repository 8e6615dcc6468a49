"""`fit`: the static relational event model."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Unpack

import numpy as np
import polars as pl

from remtide.data.events import Events
from remtide.effects.family import OF_RECEIVER, OF_SENDER
from remtide.effects.formula import ESTIMATE, estimated_half_lives
from remtide.effects.model import Model
from remtide.effects.smooths import Smooth
from remtide.inference.estimating import Estimation, estimate
from remtide.inference.half_life import HalfLife
from remtide.inference.individual import with_deviations, without_individual
from remtide.inference.random_effects import Random
from remtide.inference.robust.errors import ErrorsOption, Uncertainty, check_errors
from remtide.inference.solving import Method
from remtide.inference.varying import Vary, VaryBy, Varying
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.models import make_static_model
from remtide.likelihoods.options import ModelOptions, taking_model_options
from remtide.likelihoods.pooled import sequence_likelihood
from remtide.likelihoods.streamed import chunks_of, is_streamed
from remtide.prediction.later_events import through_held_events, with_more_events
from remtide.prediction.predictor.choosing import fitted_predictor
from remtide.report.choices import criteria_in_words, degrees_of_freedom_in_words, errors_in_words
from remtide.report.methods import Methods
from remtide.report.numbers import length_in_words
from remtide.report.sentences import whose_half_life
from remtide.report.text import Block
from remtide.results.companions import fitted_with_companions, with_each_step
from remtide.results.constant import WithIntervals
from remtide.results.curves import normal_band
from remtide.results.shared import computing
from remtide.saving.archive import Saved
from remtide.saving.static import saved_estimation
from remtide.support.aliases import DyadSource, Executor, Intervals, Moment, RiskSetChoice, TableSource
from remtide.support.arrays import Array, half_width, two_sided_p
from remtide.support.errors import RemtideError, option


@dataclass(frozen=True, eq=False, repr=False)
class Fit(WithIntervals):
    """A maximum likelihood fit, with a penalty on any curves. `coef` and `cov` are in the order of `terms`."""

    _kind = "static"

    _uncertainty: Uncertainty
    _loglik: float | None
    _half_lives: dict[str, HalfLife]  # by their keys
    _curve_df: tuple[float, ...]
    _method: Method
    notes: tuple[str, ...] = ()
    _varying: Varying | None = None

    @staticmethod
    def of(found: Estimation, method: Method, notes: tuple[str, ...] = ()) -> "Fit":
        measures = (found.uncertainty, found.loglik, found.half_lives, found.curve_df)
        model = with_deviations(found.model, found.varying) if found.varying else found.model
        return Fit(model, found.coef, found.actors, *measures, method, notes, found.varying)

    def _varying_about(self) -> tuple[Varying, Array, Array] | None:
        return (self._varying, self.coef, self.cov) if self._varying else None

    @property
    def half_lives(self) -> dict[str, HalfLife]:
        """Those that were estimated, by effect. Each has its `estimate`, `lower` and `upper` limits, and `profile`."""
        return {name: self._half_lives[key] for name, key in estimated_half_lives(self._specification.formula).items()}

    @property
    def half_life(self) -> HalfLife | None:
        """The one that terms share, or else the only one that was estimated."""
        only = next(iter(self._half_lives.values())) if len(self._half_lives) == 1 else None
        return self._half_lives.get(ESTIMATE, only)

    @property
    def curve_df(self) -> dict[str, float]:
        """Each smooth term's effective degrees of freedom. A straight line has 1, and in a memory 2."""
        return {smooth.name: df for smooth, df in zip(self._specification.smooths, self._curve_df, strict=True)}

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
        if is_streamed(self.model, None):
            likelihoods = (likelihood for likelihood, _ in chunks_of(self.model, None))
        else:
            likelihoods = (sequence_likelihood(part, None) for part in self.model.parts)
        found = [each.loglik_by_choice(self.coef) for each in likelihoods]
        sender, receiver = np.sum(found or [whole_likelihood(self.model).loglik_by_choice(self.coef)], axis=0).tolist()
        return {"sender": sender, "receiver": receiver}

    @property
    def _has_steps(self) -> bool:
        return self._specification.choices == (OF_SENDER, OF_RECEIVER) and not (self._has_own_actors or self._varying)

    @property
    def n_parameters(self) -> float:
        """The coefficients, estimated half-lives, and any variances and covariances. A curve counts its `curve_df`."""
        plain = int((~self._specification.is_of_a_curve).sum())
        varying = len(self._varying.terms) if self._varying else 0
        covariances = len(self.random_sd) + varying * (varying + 1) // 2
        return plain + sum(self._curve_df) + covariances + len(self._half_lives)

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

    @computing
    def update(
        self,
        more_events: Events | TableSource,
        end: Moment | None = None,
        relearn: bool = False,
        *,
        actors: TableSource | None = None,
        dyads: DyadSource | None = None,
        context: TableSource | None = None,
        during: Intervals | None = None,
        risk_set: RiskSetChoice | None = None,
    ) -> "Fit":
        """Take in later events as history, so that `predict` goes on from them and `score` can rank them.

        Args:
            more_events: Events, or a file or frame, which is read as the fitted events were.
            end: How far the network has now been observed; by default up to the last event.
            relearn: Also fit again, up to the last event. A predictor then chooses its terms again too.
            actors, dyads, context, during, risk_set: As in `DynamicFit.update`.

        Returns:
            A new fit, whose estimates are these unless it was asked to relearn. This one stays as it is.

        Example:
            >>> early = rt.fit(events.between(None, "2024-06-03"), formula)
            >>> early.update(events.between("2024-06-03", None)).predict().height
            10
        """
        tables = {"actors": actors, "dyads": dyads, "context": context}

        def updated(fit: Fit) -> Fit:
            model = with_more_events(through_held_events(fit.model), more_events, end, tables, during, risk_set)
            return fit._taken_on(model, relearn)

        return with_each_step(self, updated)

    def _taken_on(self, model: Model, relearn: bool) -> "Fit":
        fitted = self.model.period
        if not relearn:
            return replace(
                self, model=replace(model, period=replace(fitted, open_ended=False, strays=model.period.strays))
            )
        if self._method.is_predictor:
            found, note = fitted_predictor(model.events, None, self._method)
            return Fit.of(found, self._method, (note,))
        model = without_individual(model)
        afresh = replace(model.specification, described=(model.specification.described[0], model.period.end))
        return Fit.of(estimate(replace(model, specification=afresh).settling(bases={}), self._method), self._method)

    def _saved_step(self) -> Saved:
        measures = (self._uncertainty, self._loglik, self._curve_df)
        found = Estimation(self.model, self.coef, *measures, self.actors, None, self._half_lives, self._varying)
        return saved_estimation(found, self._method, self.notes)

    def _estimation_in_words(self, methods: Methods) -> list[str]:
        controls = None if self._specification.chooses_sets else self._method.controls
        return [methods.of_maximum_likelihood(controls), methods.of_errors(self._uncertainty.verdict)]

    def _fitted_until(self, end: float) -> "Fit":
        if self._method.is_predictor:
            found, note = fitted_predictor(self.events, self.events.clock.stamps(np.array([end]))[0], self._method)
            return Fit.of(found, self._method, (note,))
        model = without_individual(self.model).until(end).settling(bases={})
        return Fit.of(estimate(model, self._method), self._method)

    def _band(self, smooth: Smooth, design: Array, level: float) -> Array:
        columns = list(smooth.columns)
        cov = self.cov[np.ix_(columns, columns)]
        return normal_band(design, self.coef[columns], cov, 1 / self.degrees_of_freedom[columns], level)

    def _curve_sentences(self) -> list[str]:
        pairs = zip(super()._curve_sentences(), self._curve_df, strict=True)
        return [f"{sentence} It has {df:.1f} effective degrees of freedom." for sentence, df in pairs]

    def _own_blocks(self) -> list[Block]:
        notes = []
        for key, half_life in self._half_lives.items():
            lower, upper = (length_in_words(self.events.clock, end) for end in (half_life.lower, half_life.upper))
            whose = whose_half_life(self._specification.formula, key, "for")
            notes.append(f"The half-life's 95% interval{whose}: {lower} to {upper}.")
        if self._method.controls and not self._specification.chooses_sets:
            notes.append(f"Estimated from about {self._method.controls:,} sampled controls an event.")
        head = self._described("Relational event model", *notes, *self.notes)
        return [head, *self._findings()]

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
            if self.errors == "robust" and not self._varying:
                criteria.append(criteria_in_words(self.dispersion))
        return [*self._estimates(), " ".join(errors).strip(), "\n".join(criteria)]


@computing
@taking_model_options()
def fit(
    events: Events,
    formula: str | None = None,
    *,
    ending: str | None = None,
    errors: ErrorsOption = "auto",
    cluster: str | None = None,
    random: Random = None,
    vary: Vary = None,
    vary_by: VaryBy = "sequence",
    controls: int | None = None,
    seed: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[ModelOptions],
) -> Fit:
    """Fit a relational event model with constant effects, by exact maximum likelihood.

    Args:
        events: From `read_events` or `simulate`.
        formula: Effects joined by +, : and *, such as 'inertia(scaling="std") + send("age")'. By default, inertia,
            reciprocity and activity within a window that is chosen from the data, after a burn-in of one window.
        ending: For events that last, the formula of how they end. That fit is the result's `ending`.
        errors: "auto" gives the model's own errors where the events are no more dispersed than it allows, and
            otherwise "robust" ones, which survive messages, bursts and differences between actors. "model" gives
            those of the R packages. The estimates are the same, but for how smooth a curve is taken to be.
        cluster: "time", "sender", "sequence" or a column, for a plain sandwich by those clusters in place of `errors`.
        random: True, "sender" or "receiver", for actor effects with learned variances.
        vary: True, or some terms. Each sequence then has its own coefficients for those, around a mean.
        vary_by: "sender" gives them to each sender of one network instead.
        controls: Sample about this many dyads for each event, where the formula is too dense to be exact. In a
            multicast model they are sets, and terms of whole sets get 100 unasked.
        seed: For the sample of controls.
        executor: A Dask client or a concurrent.futures executor, among whose workers the sequences, or stretches of
            one history, are divided.

    Returns:
        The fit, which prints as its summary.

    Example:
        >>> rt.fit(events, "inertia() + reciprocity()", timing="ordinal").terms
        ['inertia', 'reciprocity']
    """
    check_errors(errors)
    method = Method(errors, cluster, random, controls, seed, vary, vary_by)
    model = make_static_model(events, formula, options)

    def fit_model(step: Model, own: Method) -> Fit:
        return Fit.of(estimate(step, own, executor), own)

    return fitted_with_companions(fit_model, model, method, ending, options["timing"])
