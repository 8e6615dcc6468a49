"""The likelihood of explicit rows: for sampled controls, and for small data that a sampler visits many times."""

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.likelihoods.rows import Rows
from remtide.support.arrays import Array


class Regression:
    """Poisson rows, followed by strata whose rows compete for their events."""

    def __init__(self, rows: Rows, size: int) -> None:
        self.rows = rows = rows.take(np.argsort(rows.stratum, kind="stable"))
        self.x = np.ascontiguousarray(rows.values[:size])
        self.offset = rows.values[size:].sum(axis=0)
        self.log_exposure, self.counts = np.log(rows.exposure), rows.count.astype(float)
        self.rated = int((rows.stratum < 0).sum())
        self.starts = np.flatnonzero(np.diff(rows.stratum[self.rated :], prepend=-1))
        self.sizes = np.diff(self.starts, append=len(rows) - self.rated)
        self.events = np.add.reduceat(self.counts[self.rated :], self.starts)

    def fitted(self, log_rate: Array) -> tuple[float, Array]:
        """The log-likelihood at these log rates, offsets aside, and each row's expected count."""
        log_rate = log_rate + self.offset
        loglik, expected = float(self.counts @ log_rate), log_rate + self.log_exposure
        rated, competing = expected[: self.rated], expected[self.rated :]
        loglik -= float(np.exp(rated, out=rated).sum())
        if len(competing):
            top = np.maximum.reduceat(competing, self.starts)
            totals = np.add.reduceat(np.exp(competing - np.repeat(top, self.sizes), out=competing), self.starts)
            competing *= np.repeat(self.events / totals, self.sizes)
            loglik -= float(self.events @ (top + np.log(totals)))
        return loglik, expected

    def evaluate(self, coef: Array) -> Evidence:
        with np.errstate(all="ignore"):
            loglik, expected = self.fitted(coef @ self.x)
            weighted = self.x * expected
            sums = np.add.reduceat(weighted[:, self.rated :], self.starts, axis=1)
            return Evidence(
                coef, loglik, self.x @ (self.counts - expected), weighted @ self.x.T - sums / self.events @ sums.T
            )
