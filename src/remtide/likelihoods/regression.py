"""The likelihood of explicit rows: for sampled controls, and for small data that a sampler visits many times."""

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.likelihoods.rows import Rows
from remtide.support.arrays import Array


class Regression:
    """Poisson rows, followed by strata whose rows compete for their events."""

    def __init__(self, rows: Rows, size: int) -> None:
        """The first `size` terms have coefficients, and the rest are offsets."""
        self.rows = rows.take(np.argsort(rows.stratum, kind="stable"))
        self.x = np.ascontiguousarray(self.rows.values[:size])  # [coefficient, row]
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

    def evaluate(self, coef: Array) -> Evidence:
        with np.errstate(all="ignore"):
            loglik, expected = self.fitted(coef @ self.x)
            weighted = self.x * expected
            by_stratum = np.add.reduceat(weighted[:, self.poisson_rows :], self.starts, axis=1)
            information = weighted @ self.x.T - by_stratum / self.events @ by_stratum.T
            return Evidence(coef, loglik, self.x @ (self.counts - expected), information)
