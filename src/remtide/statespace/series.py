"""Evidence and estimates, batch by batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.statespace.kernels.kalman import Observations
from remtide.support.arrays import Array

KINDS = ("predicted", "filtered", "smoothed", "lasting")


@dataclass(frozen=True)
class Path:
    """A normal distribution for each batch's coefficients."""

    mean: Array
    cov: Array

    @property
    def std_error(self) -> Array:
        return np.sqrt(np.maximum(np.diagonal(self.cov, axis1=1, axis2=2), 0))

    def unknown_in(self, coefficients: Sequence[int]) -> "Path":
        """With NaN for the covariances of these coefficients."""
        cov = self.cov.copy()
        cov[:, list(coefficients)] = np.nan
        cov[:, :, list(coefficients)] = np.nan
        return Path(self.mean, cov)


@dataclass(frozen=True)
class Estimates:
    paths: dict[str, Path]  # by kind
    scores: Array  # each batch's log likelihood as predicted from the earlier ones


def silent(size: int) -> Evidence:
    """Evidence that says nothing."""
    return Evidence.gaussian(np.zeros(size), np.zeros((size, size)))


def stacked(evidence: Sequence[Evidence]) -> Observations:
    fields = ("coef", "loglik", "gradient", "information")
    return Observations(*(np.array([getattr(each, name) for each in evidence], float) for name in fields))


def evidence_at(seen: Observations, batch: int) -> Evidence:
    return Evidence(seen.point[batch], float(seen.loglik[batch]), seen.gradient[batch], seen.information[batch])


def continued(seen: Observations, first: int, more: Observations) -> Observations:
    """The batches before `first`, then these."""
    return Observations(*(np.concatenate([old[:first], new]) for old, new in zip(seen, more, strict=True)))


def gradients_at(seen: Observations, coef: Array) -> Array:
    """Each batch's gradient, carried on its quadratic to other coefficients."""
    return seen.gradient - np.einsum("tpq,tq->tp", seen.information, coef - seen.point)
