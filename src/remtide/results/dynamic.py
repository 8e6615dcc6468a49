"""`fit_dynamic`: effects that change over time."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from remtide.data.appending import append_events, with_intervals
from remtide.data.events import Events
from remtide.effects.model import Model
from remtide.inference.half_life import settled
from remtide.inference.robust.errors import ErrorsOption, check_errors
from remtide.report.choices import errors_in_words, piling_up_in_words
from remtide.report.sentences import dynamics_in_words, model_in_words, path_in_words
from remtide.report.text import Summary
from remtide.results.backtest import Backtest, make_backtest
from remtide.results.checks import Fitted
from remtide.results.forecast import Forecast, make_forecast
from remtide.results.shared import computing, crossed, interval_columns
from remtide.statespace.batches import Batches
from remtide.statespace.discount import Discount, Discounted
from remtide.statespace.drift import Drift
from remtide.statespace.evidence_points import own_estimates
from remtide.statespace.jumps import Jump
from remtide.statespace.learned import Learned
from remtide.statespace.rivals import predictive_scores
from remtide.statespace.robust.influence import own_estimates_widened
from remtide.statespace.run import Dynamics, Run, read_periods, run_model
from remtide.statespace.scheduling import schedule_model
from remtide.statespace.series import KINDS, Path
from remtide.statespace.storage import load_run, write_run
from remtide.support.arrays import Array, half_width
from remtide.support.errors import RemtideError, check_choice, plural
from remtide.support.progress import notice
from remtide.support.writing import atomic

if TYPE_CHECKING:
    from remtide.report.canvas import Figure


@dataclass(frozen=True, eq=False, repr=False)
class DynamicFit(Fitted):
    """Coefficients for every batch, and the dynamics that connect them."""

    _run: Run
    notes: tuple[str, ...] = ()

    @property
    def _model(self) -> Model:
        return self._run.model

    @computing
    def _coefs(self) -> Array:
        return self._run.tracking.paths["smoothed"].mean

    def _batches(self) -> Batches:
        return self._run.batches()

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
        return _periods_of(self._run.reported)

    @property
    def _starts(self) -> pl.Series:
        return self.events.clock.stamps(self._run.table["start"], "start")

    def batches(self) -> pl.DataFrame:
        """start, end, events, and score: the batch's log-likelihood as predicted from the earlier ones."""
        ends = self.events.clock.stamps(self._run.table["end"], "end")
        return pl.DataFrame([self._starts, ends]).with_columns(events=self._batches().counts, score=self._scores())

    @computing
    def _scores(self) -> Array:
        return self._run.tracking.scores

    @cached_property
    def _own_path(self) -> Path:
        path = self._run.own_path() or own_estimates(self._batches())
        if missing := int(np.isnan(path.mean).any(axis=1).sum()):
            notice(
                f"{plural(missing, 'batch', 'batches')} cannot estimate every effect alone; those estimates are null."
            )
        if self.errors == "model":
            return path
        assessment = self._run.assessment
        return own_estimates_widened(path, assessment.partitions).unknown_in(assessment.lone)

    @computing
    def _path(self, kind: str) -> Path:
        check_choice("kind", kind, (*KINDS, "batch"))
        return self._own_path if kind == "batch" else self._run.paths[kind]

    def states(self, kind: str = "smoothed", level: float = 0.95) -> pl.DataFrame:
        """start, term, estimate, std_error, lower, upper; by batch and then term.

        Args:
            kind: "smoothed" uses all batches, "filtered" those up to each one, "predicted" those before it,
                and "batch" each alone, with null where that gives no estimate. "lasting" is the smoothed path without
                its seasons and what passes within a few batches.
        """
        path = self._path(kind)
        std_error = np.where(np.isnan(path.mean), np.nan, path.std_error)
        return crossed(self._starts, pl.Series("term", self.terms), interval_columns(path.mean, std_error, level))

    def covariances(self, kind: str = "smoothed") -> Array:
        """[batch, term, term], for the same kinds as `states`."""
        path = self._path(kind)
        return path.cov + 0 * path.mean[:, :, None] * path.mean[:, None, :]

    def changes(self) -> pl.DataFrame:
        """A row for each term that very probably jumped: start, term, that probability, and the lasting path's step."""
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
        """Does it vary at all? A row for each term, and one for "all".

        `p_value` tests that it is constant; with robust errors, that the actors share no change. `score` is the
        log-likelihood of each batch as predicted from the earlier ones, summed from the second, and `score_constant`
        is the same with it held constant. The scores are of these actors' events, so they reward any movement.
        """
        score, constant = predictive_scores(self._run)
        table = pl.DataFrame({"term": [*self.terms, "all"], "p_value": self._p_values()})
        return table.with_columns(score=score, score_constant=pl.Series(constant, nan_to_null=True))

    @computing
    def sentences(self, level: float = 0.95) -> list[str]:
        """For each term, whether and when it changes, in rate ratios."""
        return [path_in_words(self._run, at, half_width(level)) for at in range(len(self.terms))]

    def table(self) -> pl.DataFrame:
        """For each term, its lasting path's first, last, lowest and highest value, and the p-value of constancy."""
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
        run, counts = self._run, self._batches().counts
        span = " to ".join(f"{count:,}" for count in sorted({counts.min(), counts.max()}))
        sizes = f"{plural(len(counts), 'batch', 'batches')} of {run.schedule.describe()}, with {span} events each."
        lines = [model_in_words(run.model, self.n_events), sizes, *self.notes]
        lines += [piling_up_in_words(run.model, dynamic=True), self._errors_in_words()]
        return "\n".join(line for line in lines if line)

    @computing
    def summary(self) -> Summary:
        head = f"State-space relational event model\n{self._described()}"
        overall = (
            f"p_constant tests that a coefficient does not change. For all at once, p = {self._p_values()[-1]:.2g}."
        )
        return Summary.of(self.events.summary(), head, dynamics_in_words(self._run), self.table(), overall)

    def plot(self, kind: str = "smoothed", level: float = 0.95, terms: list[str] | None = None) -> "Figure":
        """The effect paths with their bands."""
        from remtide.report import canvas, plots

        chosen = [
            self.terms[self._model.position(name, "terms")]
            for name in ([terms] if isinstance(terms, str) else terms or self.terms)
        ]
        jumps: dict[str, list[int]] = {}
        for jump in self._jumps():
            jumps.setdefault(self.terms[jump.coefficient], []).append(jump.batch)
        states = self.states(kind, level).filter(pl.col("term").is_in(chosen))
        return plots.effect_paths(canvas.TimeAxis(self.events.clock, self._run.table), states, kind, level, jumps)

    def plot_counts(self) -> "Figure":
        """The events in each batch."""
        from remtide.report import canvas, plots

        partial = bool(self._run.table["end"][-1] > self._model.period.end)
        return plots.counts_and_forecast(
            canvas.TimeAxis(self.events.clock, self._run.table), self._batches().counts, [], partial
        )

    @computing
    def update(
        self,
        more_events: Any,
        end: Any = None,
        relearn: bool = False,
        *,
        actors: Any = None,
        dyads: Any = None,
        context: Any = None,
        during: Any = None,
        risk_set: Any = None,
    ) -> "DynamicFit":
        """A new fit that has also seen later events. It only filters, so it costs those events alone.

        Args:
            more_events: Events, or a file or frame, which is read as the fitted events were.
            end: How far the network has now been observed; by default up to the last event.
            relearn: Learn the dynamics again from everything.
            actors, dyads, context: More rows for the attribute tables.
            during: More intervals in which the network was observed, as `Events.during` takes them.
            risk_set: If the fit listed its dyads, the list that holds from here on.
        """
        old, sources = self._model, {"actors": actors, "dyads": dyads, "context": context}
        observed = with_intervals(old.events, old.period.end, during)
        events, period, since = append_events(observed, old.period, more_events, end, sources)
        risk = old.risk.including(events.records[events.before(since) :], since).continued(events, risk_set, since)
        model = replace(old, events=events, period=period, risk=risk)
        model.require_terms_of(old, period.end)
        run = self._run
        if not relearn:
            return DynamicFit(run.extended(model), self.notes)
        schedule = replace(run.schedule, observation=events.observation)
        return DynamicFit(run_model(model, schedule, run.asked_afresh, run.periods, None, run.errors), self.notes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with its events, to one file that `load` reads. A file there is replaced only once the new
        one is whole.
        """
        with atomic(path) as draft:
            write_run(self._run, self.notes, draft)

    @computing
    def forecast(
        self,
        horizon: int = 1,
        draws: int = 1000,
        seed: int | None = None,
        *,
        feedback: str = "bounded",
        n_events: Any = None,
        set_coef: dict[str, Any] | None = None,
        remove: Any = (),
        actors: Any = None,
        dyads: Any = None,
        context: Any = None,
        during: Any = None,
        executor: Any = None,
    ) -> Forecast:
        """Simulate the next batches, each draw along its own path of the coefficients.

        Args:
            horizon: Whole batches after the last one. The rest of a half-filled last batch is simulated first.
            feedback: "bounded" keeps every dyad's rate under that of the busiest in the last batch; "held"
                keeps the statistics as they are now; "free" lets them run, as the paper does.
            n_events: With ordinal timing, the number of events in each batch.
            set_coef: Terms to hold at a value, or at one for each batch.
            remove: Actors who leave at the end of the data.
            actors, dyads, context: Future attributes, as rows with times.
            during: More intervals in which the network will be observed, as `Events.during` takes them.
            executor: A Dask client or a concurrent.futures executor.
        """
        sources = {"actors": actors, "dyads": dyads, "context": context}
        return make_forecast(
            self._run, horizon, draws, seed, feedback, n_events, set_coef or {}, remove, sources, during, executor
        )

    @computing
    def backtest(
        self,
        first: int | None = None,
        horizon: int = 1,
        step: int = 1,
        draws: int = 200,
        seed: int | None = None,
        *,
        discounts: Any = (0.99,),
        compare: bool = True,
        feedback: str = "bounded",
        executor: Any = None,
    ) -> Backtest:
        """Forecast from rolling origins, each time learning only from what came before, and score that.

        Args:
            first: Batches before the first origin; by default half of them.
            horizon: Batches forecast from each origin.
            step: Batches between origins.
            discounts: The paper's filter is scored with each of these, which makes a grid search.
            compare: False scores this fit's own dynamics and the naive rules only.
        """
        return make_backtest(
            self._run,
            _periods_of(self.dynamics),
            first,
            horizon,
            step,
            draws,
            seed,
            discounts,
            compare,
            feedback,
            executor,
        )


def _periods_of(dynamics: Learned | Discounted) -> tuple[float, ...]:
    if isinstance(dynamics, Learned):
        return dynamics.structure.periods
    return (dynamics.period,) if dynamics.period > 1 else ()


@computing
def fit_dynamic(
    events: Events,
    formula: str | None = None,
    batch: Any = "auto",
    period: Any = None,
    dynamics: str | Dynamics = "auto",
    timing: str = "interval",
    start: Any = None,
    end: Any = None,
    risk_set: Any = "full",
    *,
    model: str = "tie",
    errors: ErrorsOption = "auto",
    executor: Any = None,
) -> DynamicFit:
    """Fit a relational event model whose effects change from batch to batch.

    Args:
        batch: A calendar length ("1h", "1d", "1w", "1mo"), a number on a numeric clock, a list of edges, or "auto".
        period: One or more seasons, in batches. By default the calendar's are tried.
        dynamics: "auto" learns how each effect moves; `Drift` settles parts of that; `Discount` is the paper's
            filter; and an earlier fit's `dynamics` are used as they are.
        errors: As in `fit`. Robust errors temper the evidence that movement is learned from, widen the bands, and
            count an effect as changing only if many actors change alike. `Discount`'s states are never altered.
        executor: A Dask client or a concurrent.futures executor, to fit the batches on.

    The other options are those of `fit`.
    """
    asked = Drift() if isinstance(dynamics, str) and dynamics == "auto" else dynamics
    if not isinstance(asked, Discount | Discounted | Drift | Learned):
        raise RemtideError(f'dynamics must be "auto", a Drift, a Discount or a fit\'s dynamics, not {dynamics!r}.')
    check_errors(errors)
    periods = read_periods(period)
    built, schedule, why = schedule_model(events, formula, batch, timing, start, end, risk_set, model)
    return DynamicFit(
        run_model(settled(built), schedule, asked, periods, executor, errors), (f"Batch length: {why}.",) * bool(why)
    )


@computing
def load(path: str | os.PathLike[str]) -> DynamicFit:
    """Open a fit that `save` wrote."""
    return DynamicFit(*load_run(path))
