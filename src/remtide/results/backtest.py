"""A backtest, and its scores."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from remtide.prediction.forecasting.backtesting import MAIN, MOVING_AVERAGE, Plan, Record
from remtide.prediction.forecasting.judging import Kind
from remtide.prediction.scores import count_scores, recall, summarise
from remtide.report.sentences import joined
from remtide.report.text import Shown, Summary
from remtide.support.arrays import Array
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
        from_all = ["the roster of actors", "the length of a batch"]
        from_all += ["the active risk set"] * (model.risk.kind == "active")
        from_all += ["the default formula"] * bool(model.specification.defaults)
        lead = (
            f"Backtest from {plural(len(plan.origins), 'origin')}, "
            f"{plural(plan.horizon, 'batch', 'batches')} ahead, with {plan.draws:,} draws each. "
            f"Nothing learned has seen its future, but {joined(from_all)} are those of the whole fit."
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
