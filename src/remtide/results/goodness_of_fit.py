"""Observed statistics of the network beside simulated ones."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from remtide.data.clock import Clock
from remtide.data.period import BATCH
from remtide.prediction.network_statistics import OF_TIMING, STATISTICS
from remtide.report.text import Shown, Summary
from remtide.report.verdicts import misfit_in_words
from remtide.results.shared import crossed
from remtide.support.arrays import Array, tail

if TYPE_CHECKING:
    from remtide.report.canvas import Figure

_OUTSIDE_BY_CHANCE = 0.05
_SIGNIFICANT = 0.002  # for each of about a dozen statistics
_WIDE_GAP = 0.25


@dataclass(frozen=True, eq=False, repr=False)
class GoodnessOfFit(Shown):
    """What a fit's `goodness_of_fit` returns. `exploded` counts the draws that were stopped early."""

    _clock: Clock
    _directed: bool
    _models_rate: bool
    _batches: Array
    _chosen: Array  # those that were simulated
    _observed: Array  # [chosen batch, statistic]
    _simulated: Array  # [chosen batch, draw, statistic]
    exploded: int
    _sequences: pl.Series | None = None  # [chosen batch]: its sequence, if there are those

    def table(self, level: float = 0.95) -> pl.DataFrame:
        """Each statistic in each batch.

        Args:
            level: The share of the simulated values that lies between lower and upper.

        Returns:
            A table of start, statistic, observed, and the median, lower and upper of the simulated values.

        Example:
            >>> fit.goodness_of_fit(draws=20, seed=1).table()["statistic"][0]
            'events'
        """
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # a statistic of an empty batch is missing
            columns = {
                "observed": self._observed,
                "median": np.nanmedian(self._simulated, axis=1),
                "lower": np.nanquantile(self._simulated, tail(level), axis=1, method="lower"),
                "upper": np.nanquantile(self._simulated, 1 - tail(level), axis=1, method="higher"),
            }
        starts = self._clock.stamps(self._batches["start"][self._chosen], "start")
        table = crossed(starts, pl.Series("statistic", STATISTICS), columns)
        if self._sequences is not None:
            table = table.insert_column(0, self._sequences.gather(np.arange(table.height) // len(STATISTICS)))
        if not self._models_rate:
            table = table.filter(~pl.col("statistic").is_in(OF_TIMING))
        return table.filter(pl.col("observed").is_not_null().any().over("statistic"))

    def agreement(self, level: float = 0.95) -> pl.DataFrame:
        """How often each statistic was as the model simulates it.

        Args:
            level: The share of the simulated values that counts as inside.

        Returns:
            A table of statistic, and the shares of the batches in which its observed value lay inside, below and above.

        Example:
            >>> fit.goodness_of_fit(draws=20, seed=1).agreement().height
            12
        """
        observed = pl.col("observed")
        return (
            self.table(level)
            .group_by("statistic", maintain_order=True)
            .agg(
                inside=observed.is_between(pl.col("lower"), pl.col("upper")).mean(),
                below=(observed < pl.col("lower")).mean(),
                above=(observed > pl.col("upper")).mean(),
            )
        )

    def misfits(self) -> pl.DataFrame:
        """The statistics that lie outside 95% of their simulated values in more batches than chance allows.

        Returns:
            A table of statistic; the medians over the batches of its observed and its simulated values; in how many of
            those batches it lay below and above the simulated range; and the `gap`, which is the median difference as
            a share of the larger value. The widest gap comes first.

        Example:
            >>> rt.fit(events, "1").goodness_of_fit(draws=40, seed=1).misfits().height > 0
            True
        """
        from scipy.special import bdtrc

        observed, median = pl.col("observed"), pl.col("median")
        table = self.table().drop_nulls(["observed", "median"])
        if not self._directed:
            table = table.filter(~pl.col("statistic").str.starts_with("in-degree"))  # it is the out-degree again
        found = table.group_by("statistic", maintain_order=True).agg(
            observed=observed.median(),
            simulated=median.median(),
            below=(observed < pl.col("lower")).sum(),
            above=(observed > pl.col("upper")).sum(),
            batches=pl.len(),
            gap=((observed - median).abs() / pl.max_horizontal(observed, median)).fill_nan(0).median(),
        )
        by_chance = max(_OUTSIDE_BY_CHANCE, 2 / (self._simulated.shape[1] + 1))
        outside = (found["below"] + found["above"]).cast(int).to_numpy()
        chance = bdtrc(outside - 1, found["batches"].cast(int).to_numpy(), by_chance)
        return found.filter(chance < _SIGNIFICANT).sort("gap", descending=True, maintain_order=True)

    @property
    def _is_far_off(self) -> bool:
        return bool((self.misfits()["gap"] > _WIDE_GAP).any())

    def sentences(self) -> list[str]:
        """What the model fails to reproduce.

        Returns:
            A sentence or two for each of `misfits`.

        Example:
            >>> rt.fit(events, "1").goodness_of_fit(draws=40, seed=1).sentences()[0].startswith("The model")
            True
        """
        parts = "sequences" if self._sequences is not None and self._sequences.is_unique().all() else "batches"
        return [misfit_in_words(row, self._clock, self._directed, parts) for row in self.misfits().to_dicts()]

    def summary(self) -> Summary:
        lead = (
            f"Share of {len(self._chosen)} batches whose observed value lay inside, "
            f"below or above 95% of {self._simulated.shape[1]} simulated ones."
        )
        stopped = f"{self.exploded} draws exploded and were stopped early." if self.exploded else ""
        faults = "\n".join(self.sentences()) or "No statistic lies outside more often than chance allows."
        return Summary.of(lead, self.agreement(), faults, stopped)

    def plot(self, level: float = 0.95) -> "Figure":
        """Each statistic over time, against the range of its simulated values.

        Args:
            level: The share of the simulated values that is drawn.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit.goodness_of_fit(draws=20, seed=1).plot().savefig("checks.png")
        """
        from remtide.report import check_plots, time_axis

        if self._sequences is not None:
            # The sequences have no time in common, so their batches are numbered.
            numbers = np.arange(len(self._batches))
            numbered = np.rec.fromarrays([numbers + 0.5, numbers + 1.5, numbers], BATCH)
            return check_plots.fit_checks(time_axis.TimeAxis(Clock(), numbered), self.table(level), self._chosen, level)
        return check_plots.fit_checks(
            time_axis.TimeAxis(self._clock, self._batches), self.table(level), self._chosen, level
        )
