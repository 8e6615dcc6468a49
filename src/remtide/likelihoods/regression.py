"""The likelihood of explicit rows: for sampled controls, and for small data that a sampler visits many times."""

import itertools
from functools import cached_property

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.likelihoods.rows import Rows
from remtide.support.arrays import Array
from remtide.support.parallel import thread_map

_CELLS_AT_ONCE = 200_000  # so that a piece of the table stays in the cache


class Regression:
    """Poisson rows, followed by strata whose rows compete for their events."""

    def __init__(self, rows: Rows, size: int) -> None:
        """The first `size` terms have coefficients, and the rest are offsets."""
        is_in_order = (np.diff(rows.stratum) >= 0).all()
        self.rows = rows if is_in_order else rows.take(np.argsort(rows.stratum, kind="stable"))
        self.x = self.rows.values[:size]  # [coefficient, row]
        self.offset = self.rows.values[size:].sum(axis=0)
        self.log_exposure = np.log(self.rows.exposure)
        self.counts = self.rows.count.astype(float)
        self.poisson_rows = int((self.rows.stratum < 0).sum())
        # [stratum]: where it begins among the rows after those, how many rows it has, and how many events.
        self.starts = np.flatnonzero(np.diff(self.rows.stratum[self.poisson_rows :], prepend=-1))
        self.sizes = np.diff(self.starts, append=len(rows) - self.poisson_rows)
        self.events = np.add.reduceat(self.counts[self.poisson_rows :], self.starts)

    def fitted(self, log_rate: Array) -> tuple[float, Array]:
        """The log-likelihood at these log rates, offsets aside, and each row's expected count."""
        log_rate = log_rate + self.offset
        loglik = float(self.counts @ log_rate)
        # A sampler calls this very often, so the logs are turned into expected counts in place.
        expected = log_rate + self.log_exposure
        poisson = expected[: self.poisson_rows]
        loglik -= float(np.exp(poisson, out=poisson).sum())
        competing = expected[self.poisson_rows :]
        if len(competing):
            largest = np.maximum.reduceat(competing, self.starts)
            totals = np.add.reduceat(np.exp(competing - np.repeat(largest, self.sizes), out=competing), self.starts)
            competing *= np.repeat(self.events / totals, self.sizes)
            loglik -= float(self.events @ (largest + np.log(totals)))
        return loglik, expected

    def of_strata(self, first: int, last: int) -> "Regression":
        """These strata alone. It shares their rows."""
        bounds = self.poisson_rows + np.append(self.starts, len(self.rows) - self.poisson_rows)
        return Regression(self.rows.take(slice(bounds[first], bounds[last])), len(self.x))

    @cached_property
    def _pieces(self) -> list["Regression"]:
        rows_at_once = max(_CELLS_AT_ONCE // len(self.x), 1)
        strata = self.poisson_rows + self.starts
        firsts = strata[np.flatnonzero(np.diff(strata // rows_at_once, prepend=-1))]
        cuts = [*range(0, self.poisson_rows, rows_at_once), *firsts, len(self.rows)]
        return [Regression(self.rows.take(slice(*span)), len(self.x)) for span in itertools.pairwise(cuts)]

    def evaluate(self, coef: Array) -> Evidence:
        first, *others = thread_map(lambda piece: piece._evaluate_at_once(coef), self._pieces)
        with np.errstate(all="ignore"):
            return sum(others, first)

    def _evaluate_at_once(self, coef: Array) -> Evidence:
        with np.errstate(all="ignore"):
            loglik, expected = self.fitted(coef @ self.x)
            roots = np.sqrt(expected)
            # The product of a matrix with its own transpose takes half the work of another.
            weighted = self.x * roots
            information = weighted @ weighted.T
            weighted *= roots
            by_stratum = np.add.reduceat(weighted[:, self.poisson_rows :], self.starts, axis=1)
            information -= by_stratum / self.events @ by_stratum.T
            return Evidence(coef, loglik, self.x @ (self.counts - expected), information)
