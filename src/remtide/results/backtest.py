"""A backtest, and its scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from remtide.prediction.forecasting.backtesting import MAIN, MOVING_AVERAGE, Plan, Record, run_backtest
from remtide.prediction.forecasting.judging import Kind
from remtide.prediction.forecasting.rivals import naive_draws, smoothed_draws
from remtide.prediction.scores import count_scores, recall, summarise
from remtide.prediction.simulation.bounds import FEEDBACK, Feedback
from remtide.report.text import Shown, Summary
from remtide.statespace.discount import Discount
from remtide.statespace.run import Run
from remtide.statespace.scheduling import natural_periods
from remtide.support import limits
from remtide.support.aliases import Executor
from remtide.support.arrays import Array, generator, new_seed
from remtide.support.errors import RemtideError, check_choice, check_count, option, plural

if TYPE_CHECKING:
    from remtide.report.canvas import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Shown):
    """Forecasts of batches that were observed. The fit's own model is called "dynamic"."""

    _plan: Plan
    _records: dict[str, Record]
    _observed: Array  # events in every batch

    @property
    def _targets(self) -> Array:
        """The batch of each forecast, by origin and then by how far ahead it is."""
        return (np.array(self._plan.origins)[:, None] + np.arange(self._plan.horizon)).ravel()

    @property
    def models(self) -> list[str]:
        """The names of those in `scores`."""
        return [name for name, record in self._records.items() if not record.failure and name != MOVING_AVERAGE]

    def counts(self, model: str = MAIN, level: float = 0.95) -> pl.DataFrame:
        """One model's forecasts of the number of events.

        Args:
            model: One of `models`.
            level: Of the intervals.

        Returns:
            A table of start, mean, median, lower, upper and observed; then each forecast's origin, and how many batches
            ahead it was.

        Example:
            >>> backtest.counts("naive")["ahead"].unique().to_list()
            [1]
        """
        check_choice("model", model, self.models)
        self._require_counts()
        plan = self._plan
        starts = plan.schedule.clock.stamps(plan.table["start"])
        origins = np.repeat(plan.origins, plan.horizon)
        columns = {
            "start": starts.gather(self._targets),
            **summarise(np.hstack(self._records[model].counts), level, _is_exploded(self._records[model])),
            "observed": self._observed[self._targets],
            "origin": starts.gather(origins),
            "ahead": self._targets - origins + 1,
        }
        return pl.DataFrame(columns, nan_to_null=True)

    def scores(self, level: float = 0.95, k: int = 10) -> pl.DataFrame:
        """How well each model forecast.

        Args:
            level: Of the intervals whose coverage and width are scored.
            k: How many of the highest rates count for `recall`.

        Returns:
            A row for each model. Of the counts: coverage, width, mae, rmse and crps. Of who had each event: loglik, per
            event, and recall, the share of events among the k highest rates. And the draws that exploded.

        Example:
            >>> backtest.scores()["model"].to_list() == backtest.models
            True
        """
        k = check_count("k", k)
        observed = self._observed[self._targets]
        rows = []
        for name in self.models:
            record = self._records[name]
            row: dict[str, object] = {"model": name}
            if record.counts:
                row |= count_scores(np.hstack(record.counts), observed, level, _is_exploded(record))
            if record.ranks and observed.any():
                recalls = [recall(ranks, k) if len(ranks) else 0.0 for ranks in record.ranks]
                row["loglik"] = sum(record.loglik) / observed.sum()
                row["recall"] = float(np.average(recalls, weights=observed))
                row["exploded"] = record.exploded
            rows.append(row)
        return pl.DataFrame(rows).fill_nan(None)

    def dyad_scores(self, level: float = 0.95) -> pl.DataFrame:
        """How well each model, and a moving average of each dyad, forecast which dyads would be active.

        Args:
            level: Of the intervals whose coverage is scored.

        Returns:
            A row for each model. Of the chances of at least one event: average_precision, brier and log_score, each the
            mean over the batches. And coverage, of the intervals of the 20 dyads with the highest forecast means.

        Example:
            >>> backtest.dyad_scores()["model"][-1]
            'moving average'
        """
        return self._unit_scores("dyad", level)

    def actor_scores(self, role: Literal["sender", "receiver"] = "sender", level: float = 0.95) -> pl.DataFrame:
        """The same as `dyad_scores`, of the actors.

        Args:
            role: "sender" or "receiver". In an undirected network, both are the same.
            level: Of the intervals whose coverage is scored.

        Returns:
            A table of model, average_precision, brier, log_score and coverage.

        Example:
            >>> backtest.actor_scores("receiver").columns
            ['model', 'average_precision', 'brier', 'log_score', 'coverage']
        """
        check_choice("role", role, ("sender", "receiver"))
        return self._unit_scores(role if self._plan.model.events.directed else "sender", level)

    @property
    def _has_counts(self) -> bool:
        return self._plan.model.specification.has_baseline

    def _require_counts(self) -> None:
        if not self._has_counts:
            raise RemtideError("This model does not say how many events there are. See scores() for who had them.")

    def _unit_scores(self, kind: Kind, level: float) -> pl.DataFrame:
        self._require_counts()
        rows = []
        for name, record in self._records.items():
            judgements = [judgement for of_kind, judgement in record.judgements if of_kind == kind]
            if record.failure or not judgements:
                continue
            scores = pl.DataFrame([each.scores for each in judgements]).fill_nan(None).mean().row(0, named=True)
            coverages = [count_scores(each.busiest, each.observed, level)["coverage"] for each in judgements]
            rows.append({"model": name, **scores, "coverage": float(np.mean(coverages))})
        return pl.DataFrame(rows)

    def summary(self) -> Summary:
        plan = self._plan
        model = plan.model
        held = "The roster of actors and the active risk set" if model.risk.kind == "active" else "The roster of actors"
        lead = (
            f"Backtest from {plural(len(plan.origins), 'origin')}, "
            f"{plural(plan.horizon, 'batch', 'batches')} ahead, with {plan.draws:,} draws each. "
            f"Nothing learned has seen its future. {held} of the whole data is held fixed."
        )
        failures = "\n".join(
            f"The {name} model is not scored: {record.failure}"
            for name, record in self._records.items()
            if record.failure
        )
        of_units: list[str | pl.DataFrame] = []
        if self._has_counts:
            senders = "send" if model.events.directed else "have an event"
            of_units = ["Which dyads are active:", self.dyad_scores(), f"Which actors {senders}:", self.actor_scores()]
        return Summary.of(lead, self.scores(), *of_units, failures, model.events.left_out_in_words())

    def plot(self, model: str = MAIN) -> "Figure":
        """Each batch's latest forecast as a fan, with what was observed.

        Args:
            model: One of `models`.

        Returns:
            A matplotlib figure.

        Example:
            >>> backtest.plot().savefig("backtest.png")
        """
        from remtide.report import plots, time_axis

        plan = self._plan
        shown = slice(self._targets.min(), self._targets.max() + 1)
        time = time_axis.TimeAxis(plan.schedule.clock, plan.table[shown], plan.schedule.observation)
        fans = [self.counts(model, level) for level in plots.FAN_LEVELS]
        return plots.backtest_counts(time, self._observed[shown], self._targets - shown.start, fans)


def _is_exploded(record: Record) -> Array | bool:
    return np.hstack(record.is_exploded) if record.is_exploded else False


def make_backtest(
    run: Run,
    first: int | None,
    horizon: int,
    step: int,
    draws: int,
    seed: int | None,
    discounts: float | Sequence[float],
    compare: bool,
    feedback: Feedback,
    executor: Executor | None,
) -> Backtest:
    check_choice("feedback", feedback, FEEDBACK)
    origins = _origins(run, first, horizon, step)
    if "learn" in np.atleast_1d(discounts).astype(str):
        raise RemtideError('discounts takes numbers. To score a learned one, fit with Discount("learn").')
    grid = tuple(float(Discount(each).discount) for each in np.atleast_1d(discounts).tolist())
    plan = Plan(
        # The source's other columns play no part, and need not be sent to workers.
        model=replace(run.model, events=replace(run.model.events, extras=None)),
        schedule=run.schedule,
        table=run.table,
        dynamics=run.asked_afresh,
        periods=run.periods,
        origins=origins,
        horizon=horizon,
        draws=check_count("draws", draws, 2, limits.DRAWS),
        seed=new_seed(generator(seed)),
        feedback=feedback,
        discounts=grid if compare else (),
        compare=compare,
        method=run.individual.method if run.individual else None,
    )
    records = run_backtest(plan, executor)
    if run.model.specification.has_baseline:
        lags = {"naive": 1}
        periods = run.periods or run.dynamics.periods or natural_periods(run.schedule, len(run.table))
        if seasons := [round(period) for period in periods if period <= origins[0]]:
            lags["seasonal naive"] = seasons[-1]
        for name, lag in lags.items():
            records[name] = Record(naive_draws(run.counts, origins, horizon, lag, draws))
        # A first batch that began before the data did would mislead it for long.
        skipped = int(run.table["start"][0] < run.model.period.start and origins[0] > 1)
        smoothed = smoothed_draws(run.counts[skipped:], [origin - skipped for origin in origins], horizon, draws)
        records["exponential smoothing"] = Record(smoothed)
    return Backtest(plan, records, run.counts)


def _origins(run: Run, first: int | None, horizon: int, step: int) -> list[int]:
    """How many batches each has observed. Only whole batches are forecast."""
    whole = len(run.table) - run.is_half_filled
    first = max(whole // 2, 1) if first is None else check_count("first", first)
    origins = list(range(first, whole - check_count("horizon", horizon) + 1, check_count("step", step)))
    if not origins:
        raise RemtideError(
            f"There are {whole} whole batches, too few for {option('first', first)} and {option('horizon', horizon)}. "
            "Lower one of them."
        )
    return origins
