"""A backtest, and its scores."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from remtide.prediction.backtesting import MAIN, Plan, Record, naive_draws, run_backtest
from remtide.prediction.scores import count_scores, recall, summarise
from remtide.prediction.simulation.bounds import FEEDBACK
from remtide.report.text import Shown, Summary
from remtide.statespace.discount import Discount
from remtide.statespace.run import Run
from remtide.support import limits
from remtide.support.arrays import Array, generator
from remtide.support.errors import RemtideError, check_choice, check_count, plural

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
        return (np.array(self._plan.origins)[:, None] + np.arange(self._plan.horizon)).ravel()

    @property
    def models(self) -> list[str]:
        return [name for name, record in self._records.items() if not record.failure]

    def counts(self, model: str = MAIN, level: float = 0.95) -> pl.DataFrame:
        """start, mean, median, lower, upper, observed; then each forecast's origin and how many batches ahead it
        was.
        """
        check_choice("model", model, self.models)
        if not self._records[model].counts:
            raise RemtideError("This model does not say how many events there are. See scores() for who had them.")
        plan, clock = self._plan, self._plan.run.model.events.clock
        starts, origins = plan.run.table["start"], np.repeat(plan.origins, plan.horizon)
        columns = {
            "start": clock.stamps(starts[self._targets]),
            **summarise(np.hstack(self._records[model].counts), level),
        }
        return pl.DataFrame(columns).with_columns(
            observed=self._observed[self._targets],
            origin=clock.stamps(starts[origins]),
            ahead=self._targets - origins + 1,
        )

    def scores(self, level: float = 0.95, k: int = 10) -> pl.DataFrame:
        """A row for each model.

        Of the counts: coverage, width, mae, rmse, crps. Of who had each event: loglik, per event, and recall,
        the share of events among the k highest rates. And the draws that exploded.
        """
        observed, rows = self._observed[self._targets], []
        for name in self.models:
            record = self._records[name]
            row: dict[str, Any] = {
                "model": name,
                **(count_scores(np.hstack(record.counts), observed, level) if record.counts else {}),
            }
            if record.ranks and observed.any():
                recalls = [recall(ranks, check_count("k", k)) if len(ranks) else 0.0 for ranks in record.ranks]
                row |= {
                    "loglik": sum(record.loglik) / observed.sum(),
                    "recall": float(np.average(recalls, weights=observed)),
                    "exploded": record.exploded,
                }
            rows.append(row)
        return pl.DataFrame(rows)

    def summary(self) -> Summary:
        plan, events = self._plan, self._plan.run.model.events
        held = "The roster of actors" + " and the active risk set" * (plan.run.model.risk.kind == "active")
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
        return Summary.of(lead, self.scores(), failures, events.left_out_in_words())

    def plot(self, model: str = MAIN) -> "Figure":
        """Each batch's latest forecast as a fan, with what was observed."""
        from remtide.report import canvas, plots

        shown = slice(self._targets.min(), self._targets.max() + 1)
        time = canvas.TimeAxis(self._plan.run.model.events.clock, self._plan.run.table[shown])
        return plots.backtest_counts(
            time,
            self._observed[shown],
            self._targets - shown.start,
            [self.counts(model, level) for level in plots.FAN_LEVELS],
        )


def make_backtest(
    run: Run,
    periods: tuple[float, ...],
    first: int | None,
    horizon: int,
    step: int,
    draws: int,
    seed: int | None,
    discounts: Any,
    compare: bool,
    feedback: str,
    executor: Any,
) -> Backtest:
    check_choice("feedback", feedback, FEEDBACK)
    whole = len(run.table) - bool(run.schedule.segments(run.table[-1:], run.model.period.end, np.inf).size)
    first = max(whole // 2, 1) if first is None else check_count("first", first)
    origins = list(range(first, whole - check_count("horizon", horizon) + 1, check_count("step", step)))
    if not origins:
        raise RemtideError(
            f"There are {whole} whole batches, too few for first={first} and horizon={horizon}. Lower one of them."
        )
    if "learn" in np.atleast_1d(discounts).astype(str):
        raise RemtideError('discounts takes numbers. To score a learned one, fit with Discount("learn").')
    grid = tuple(float(Discount(each).discount) for each in np.atleast_1d(discounts).tolist() if compare)
    plan = Plan(
        run,
        origins,
        horizon,
        check_count("draws", draws, 2, limits.DRAWS),
        int(generator(seed).integers(2**63)),
        feedback,
        grid,
        compare,
    )
    records, observed = run_backtest(plan, executor), run.batches().counts
    if run.model.has_baseline:
        seasons = [round(period) for period in run.periods or periods if period <= first]
        for name, lag in {"naive": 1, **({"seasonal naive": seasons[-1]} if seasons else {})}.items():
            records[name] = Record(naive_draws(observed, origins, horizon, lag, draws))
    return Backtest(plan, records, observed)
