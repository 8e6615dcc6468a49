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
from remtide.results.shared import crossed
from remtide.support.arrays import Array, tail

if TYPE_CHECKING:
    from remtide.report.canvas import Figure


@dataclass(frozen=True, eq=False, repr=False)
class GoodnessOfFit(Shown):
    """What a fit's `goodness_of_fit` returns. `exploded` counts the draws that were stopped early."""

    _clock: Clock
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

    def summary(self) -> Summary:
        lead = (
            f"Share of {len(self._chosen)} batches whose observed value lay inside, "
            f"below or above 95% of {self._simulated.shape[1]} simulated ones."
        )
        stopped = f"{self.exploded} draws exploded and were stopped early." if self.exploded else ""
        return Summary.of(lead, self.agreement(), stopped)

    def plot(self, level: float = 0.95) -> "Figure":
        """Each statistic over time, against the range of its simulated values.

        Args:
            level: The share of the simulated values that is drawn.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit.goodness_of_fit(draws=20, seed=1).plot().savefig("checks.png")
        """
        from remtide.report import canvas, plots

        if self._sequences is not None:
            # The sequences have no time in common, so their batches are numbered.
            numbers = np.arange(len(self._batches))
            numbered = np.rec.fromarrays([numbers + 0.5, numbers + 1.5, numbers], BATCH)
            return plots.fit_checks(canvas.TimeAxis(Clock(), numbered), self.table(level), self._chosen, level)
        return plots.fit_checks(canvas.TimeAxis(self._clock, self._batches), self.table(level), self._chosen, level)
