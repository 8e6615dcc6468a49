"""The result of `fit_dynamic`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from remtide.data.events import Events
from remtide.effects.model import Model
from remtide.engine.parameters import Parameters
from remtide.inference.individual import without_individual
from remtide.inference.random_effects import ActorEffects
from remtide.inference.settling import with_shapes
from remtide.inference.solving import Method
from remtide.inference.varying import Varying
from remtide.likelihoods.batches import Batches
from remtide.likelihoods.protocol import AnyLikelihood
from remtide.prediction.later_events import continued_by, scored_period, through_held_events, with_more_events
from remtide.prediction.next_event import Rates
from remtide.report.choices import errors_in_words, piling_up_in_words
from remtide.report.curves import shapes_in_words
from remtide.report.methods import Methods
from remtide.report.sentences import dynamics_in_words, model_in_words, path_in_words
from remtide.report.text import Block
from remtide.results.companions import with_each_step
from remtide.results.dynamic_forecasts import Forecasts
from remtide.results.shared import computing, crossed, interval_columns
from remtide.saving.archive import Saved
from remtide.saving.run import saved_run
from remtide.statespace.discount import Discounted
from remtide.statespace.evidence_points import own_estimates
from remtide.statespace.jumps import Jump
from remtide.statespace.learned import Learned
from remtide.statespace.rivals import predictive_logliks
from remtide.statespace.robust.influence import own_estimates_widened
from remtide.statespace.run import Run, run_by_method
from remtide.statespace.series import Path
from remtide.support.aliases import DyadSource, Intervals, Moment, Names, RiskSetChoice, TableSource
from remtide.support.arrays import Array, half_width
from remtide.support.errors import RemtideError, check_choice, plural
from remtide.support.progress import notice

if TYPE_CHECKING:
    from remtide.report.canvas import Figure
    from remtide.report.time_axis import TimeAxis

PathKind: TypeAlias = Literal["predicted", "filtered", "smoothed", "lasting", "season", "passing", "batch"]


@dataclass(frozen=True, eq=False, repr=False)
class DynamicFit(Forecasts):
    """Coefficients for every batch, and the dynamics that connect them."""

    _kind = "dynamic"

    notes: tuple[str, ...] = ()

    @property
    def _model(self) -> Model:
        return self._run.model

    @computing
    def _coefs(self) -> Array:
        return self._run.tracking.paths["smoothed"].mean

    def _starts_of_coefs(self) -> Array:
        return self._run.table["start"]

    def _batches(self) -> Batches:
        return Batches.of(self._model, self._run.schedule, self._run.table)

    def _random(self) -> ActorEffects | None:
        return self._run.individual.actors if self._run.individual else None

    def _varying_about(self) -> tuple[Varying, Array, Array] | None:
        individual = self._run.individual
        if individual is None or individual.varying is None:
            return None
        return individual.varying, individual.coef, individual.cov

    @property
    def _is_constant(self) -> bool:
        return False

    @property
    def _has_robust_errors(self) -> bool:
        return self._run.assessment.verdict.used == "robust"

    def _likelihoods(self) -> Iterable[tuple[AnyLikelihood, int | None, Parameters]]:
        batches: Iterable[tuple[AnyLikelihood, int]] = self._run.batches()
        for (likelihood, position), coef in zip(batches, self._coefs(), strict=True):
            yield likelihood, position, Parameters(coef)

    def _usual_effects(self, level: float) -> Array:
        path = self._path("lasting")
        reach = half_width(level) * path.std_error
        return np.median([path.mean, path.mean - reach, path.mean + reach], axis=1)

    def _estimation_in_words(self, methods: Methods) -> list[str]:
        return methods.of_dynamics(self._run)

    def _filtered_through(self, model: Model) -> Run:
        return self._run if model.period == self._model.period else self._run.extended(model)

    def _latest_rates(self) -> Rates:
        run = self._filtered_through(through_held_events(self._model))
        return Rates(run.model, run.tracking.paths["filtered"].mean[-1:])

    def _foreseen_rates(
        self, start: Moment | None, end: Moment | None, other: Events | TableSource | None
    ) -> tuple[Rates, list[float]]:
        model = through_held_events(self._model) if other is None else continued_by(self._model, other)
        begins, ends = scored_period(model, self._model.period, start, end)
        run = self._filtered_through(model)
        scored = (run.table["end"] > begins) & (run.table["start"] < ends)
        if begins < model.period.start or not scored.any():
            show = model.events.clock.show
            raise RemtideError(
                f"The fit has coefficients from {show(model.period.start)} to {show(model.period.end)} only."
            )
        edges = [begins, *run.table["start"][scored][1:], ends]
        return Rates(model, run.tracking.paths["predicted"].mean[scored]), edges

    @property
    def dynamics(self) -> Learned | Discounted:
        """As they were settled. Pass them to `fit_dynamic` to use them again without learning."""
        return self._run.dynamics

    @property
    def errors(self) -> Literal["model", "robust"]:
        """Which errors the bands have. Under `Discount` they are always the model's own, as in the paper."""
        return "model" if isinstance(self.dynamics, Discounted) else self._run.assessment.verdict.used

    @property
    def periods(self) -> tuple[float, ...]:
        """The seasons in use, in batches."""
        return self._run.reported.periods

    @property
    def _starts(self) -> pl.Series:
        return self._run.schedule.clock.stamps(self._run.table["start"], "start")

    def batches(self) -> pl.DataFrame:
        """The batches.

        Returns:
            A table of start, end, events, and score: the batch's log-likelihood as predicted from the earlier ones.

        Example:
            >>> dynamic.batches()["events"].sum() == dynamic.n_events
            True
        """
        ends = self._run.schedule.clock.stamps(self._run.table["end"], "end")
        return pl.DataFrame([self._starts, ends]).with_columns(events=self._run.counts, score=self._logliks())

    @computing
    def _logliks(self) -> Array:
        return self._run.tracking.logliks

    @cached_property
    def _own_path(self) -> Path:
        path = self._run.own_path() or own_estimates(self._run.batches())
        if missing := int(np.isnan(path.mean).any(axis=1).sum()):
            notice(
                f"{plural(missing, 'batch', 'batches')} cannot estimate every effect alone; those estimates are null."
            )
        if self.errors == "model":
            return path
        assessment = self._run.assessment
        return own_estimates_widened(path, assessment.partitions).unknown_in(assessment.lone)

    @computing
    def _path(self, kind: PathKind) -> Path:
        check_choice("kind", kind, get_args(PathKind))
        match kind:
            case "batch":
                return self._own_path
            case "season":
                return self._run.season
            case "passing":
                return self._run.passing
        return self._run.paths[kind]

    def states(self, kind: PathKind = "smoothed", level: float = 0.95) -> pl.DataFrame:
        """Each batch's coefficients.

        Args:
            kind: "smoothed" uses all batches, "filtered" those up to each one, "predicted" those before it,
                and "batch" each alone, with null where that gives no estimate. The smoothed path is the sum of three
                parts, which are the "lasting" level, the "season", and what is "passing" within a few batches. That
                last part has no standard errors.
            level: Of the pointwise bands.

        Returns:
            A table of start, term, estimate, std_error, lower and upper, by batch and then by term.

        Example:
            >>> inertia = dynamic.states().filter(term="inertia")["estimate"]
            >>> inertia[-1] > inertia[0]
            True
        """
        path = self._path(kind)
        std_error = np.where(np.isnan(path.mean), np.nan, path.std_error)
        return crossed(self._starts, pl.Series("term", self.terms), interval_columns(path.mean, std_error, level))

    def covariances(self, kind: PathKind = "smoothed") -> Array:
        """Each batch's covariance of the coefficients.

        Args:
            kind: As in `states`.

        Returns:
            An array [batch, term, term], with NaN for a term that has no estimate.

        Example:
            >>> dynamic.covariances().shape
            (26, 3, 3)
        """
        path = self._path(kind)
        is_unknown = np.isnan(path.mean)
        return np.where(is_unknown[:, :, None] | is_unknown[:, None, :], np.nan, path.cov)

    def changes(self) -> pl.DataFrame:
        """The sudden changes.

        Returns:
            A row for each term that very probably jumped: start, term, that probability, and the lasting path's step.

        Example:
            >>> dynamic.changes()["term"].to_list()
            ['reciprocity']
        """
        mean = self._path("lasting").mean
        jumps = self._jumps()
        batches = np.array([jump.batch for jump in jumps], int)
        coefficients = np.array([jump.coefficient for jump in jumps], int)
        return pl.DataFrame(
            {
                "start": self._starts.gather(batches),
                "term": pl.Series(self.terms).gather(coefficients),
                "probability": np.array([jump.probability for jump in jumps], float),
                "step": mean[batches, coefficients] - mean[batches - 1, coefficients],
            }
        )

    @computing
    def _jumps(self) -> list[Jump]:
        return self._run.jumps

    @computing
    def _p_values(self) -> pl.Series:
        return pl.Series("p_value", self._run.p_values, nan_to_null=True)

    @computing
    def variation(self) -> pl.DataFrame:
        """Whether each effect varies at all.

        Returns:
            A row for each term, and one for "all". `p_value` tests that it is constant; with robust errors, that the
            actors share no change. `score` is the log-likelihood of each batch as predicted from the earlier ones,
            summed from the second, and `score_constant` is the same with it held constant. The scores are of these
            actors' events, so they reward any movement.

        Example:
            >>> dynamic.variation().filter(term="all")["p_value"].item() < 0.01
            True
        """
        moving, constant = predictive_logliks(self._run)
        table = pl.DataFrame({"term": [*self.terms, "all"], "p_value": self._p_values()})
        return table.with_columns(score=moving, score_constant=pl.Series(constant, nan_to_null=True))

    @computing
    def sentences(self, level: float = 0.95) -> list[str]:
        """Whether and when each effect changes, in words and rate ratios.

        Args:
            level: Of the intervals.

        Returns:
            A few sentences for each term.

        Example:
            >>> dynamic.sentences()[1].startswith("inertia changes over time")
            True
        """
        return [path_in_words(self._run, at, half_width(level)) for at in range(len(self.terms))]

    def table(self) -> pl.DataFrame:
        """Each term's path in brief.

        Returns:
            A table of term; the first, last, lowest and highest value of its lasting path; and p_constant, which tests
            that it does not change.

        Example:
            >>> dynamic.table()["term"].to_list()
            ['baseline', 'inertia', 'reciprocity']
        """
        mean = self._path("lasting").mean
        ends = {"first": mean[0], "last": mean[-1], "lowest": mean.min(axis=0), "highest": mean.max(axis=0)}
        return pl.DataFrame({"term": self.terms, **ends, "p_constant": self._p_values()[:-1]})

    def _errors_in_words(self) -> str:
        verdict = self._run.assessment.verdict
        if isinstance(self.dynamics, Discounted) and verdict.used == "robust":
            bands = (
                "The bands are those of the paper's filter, which takes every event as independent, and are too narrow."
            )
            return f"{errors_in_words(verdict, 'Tests of change')} {bands}"
        return errors_in_words(verdict, "Bands and tests")

    def _described(self) -> str:
        run = self._run
        counts = run.counts
        span = " to ".join(f"{count:,}" for count in sorted({counts.min(), counts.max()}))
        length = run.schedule.describe()
        if self._members and not run.schedule.edges:
            length = self.events.clock.show_length(run.schedule.length)
        sizes = f"{plural(len(counts), 'batch', 'batches')} of {length}, with {span} events each."
        if self._members:
            unit = ", in seconds" if self.events.clock.calendar else ""
            sizes += f" Times are those since each sequence began{unit}."
        lines = [model_in_words(run.model), sizes, *self.notes]
        lines += [shapes_in_words(run.model), piling_up_in_words(run.model, dynamic=True), self._errors_in_words()]
        return "\n".join(line for line in lines if line)

    @computing
    def _own_blocks(self) -> list[Block]:
        head = f"State-space relational event model\n{self._described()}"
        overall = (
            f"p_constant tests that a coefficient does not change. For all at once, p = {self._p_values()[-1]:.2g}."
        )
        dynamics = "\n  ".join(dynamics_in_words(self._run))
        return [head, dynamics, self.table(), overall, *self._individual_blocks()]

    def plot(self, kind: PathKind = "lasting", level: float = 0.95, terms: Names | None = None) -> "Figure":
        """The effects' paths with their bands, and the shape of each smooth term.

        Beside each lasting level stands one cycle of its season, if the fit has a season.

        Args:
            kind: As in `states`. "smoothed" draws the whole path, with its season and what passes.
            level: Of the pointwise bands.
            terms: Those to draw; by default all.

        Returns:
            A matplotlib figure.

        Example:
            >>> dynamic.plot(terms="inertia").savefig("inertia.png")
        """
        from remtide.report import path_plots

        wanted = [terms] if isinstance(terms, str) else terms or self.terms
        chosen = [self.terms[self._specification.position(name, "terms")] for name in wanted]
        jumps: dict[str, list[int]] = {}
        for jump in self._jumps():
            jumps.setdefault(self.terms[jump.coefficient], []).append(jump.batch)
        is_chosen = pl.col("term").is_in(chosen)
        season = None
        if kind == "lasting" and self.periods and isinstance(self.dynamics, Learned):
            season = (self.states("season", level).filter(is_chosen), max(self.periods))
        states = self.states(kind, level).filter(is_chosen)
        curves = [curve for curve in self._drawn_curves(level) if curve.name in chosen]
        return path_plots.effect_paths(self._time_axis(), states, kind, level, jumps, curves, season)

    def _time_axis(self) -> "TimeAxis":
        from remtide.report.time_axis import TimeAxis

        schedule = self._run.schedule
        return TimeAxis(schedule.clock, self._run.table, schedule.observation)

    def plot_counts(self) -> "Figure":
        """The events in each batch.

        Returns:
            A matplotlib figure.

        Example:
            >>> dynamic.plot_counts().savefig("counts.png")
        """
        from remtide.report import plots

        return plots.counts_and_forecast(self._time_axis(), self._run.counts, [], self._run.is_half_filled)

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
    ) -> "DynamicFit":
        """Take in later events. It only filters, so it costs those events alone.

        Args:
            more_events: Events, or a file or frame, which is read as the fitted events were.
            end: How far the network has now been observed; by default up to the last event.
            relearn: Learn the dynamics again from everything.
            actors, dyads, context: More rows for the attribute tables.
            during: More intervals in which the network was observed, as `Events.during` takes them.
            risk_set: If the fit listed its dyads, the list that holds from here on.

        Returns:
            A new fit. This one stays as it is.

        Example:
            >>> early = rt.fit_dynamic(events.between(None, "2024-06-03"), formula, "1w")
            >>> early.update(events.between("2024-06-03", None)).n_events == dynamic.n_events
            True
        """
        tables = {"actors": actors, "dyads": dyads, "context": context}

        def updated(fit: DynamicFit) -> DynamicFit:
            return fit._taken_on(with_more_events(fit._model, more_events, end, tables, during, risk_set), relearn)

        return with_each_step(self, updated)

    def _taken_on(self, model: Model, relearn: bool) -> "DynamicFit":
        run = self._run
        if not relearn:
            return DynamicFit(run.extended(model), self.notes)
        schedule = replace(run.schedule, observation=model.events.observation)
        method = run.individual.method if run.individual else Method(run.errors)
        return DynamicFit(run_by_method(model, schedule, run.asked_afresh, run.periods, None, method), self.notes)

    def _saved_step(self) -> Saved:
        return saved_run(self._run, self.notes)

    def _fitted_until(self, end: float) -> "DynamicFit":
        earlier = without_individual(self._model).until(end)
        return self._taken_on(with_shapes(earlier, self._run.errors, rate_moves=True), relearn=True)
