"""Evidence and estimates, batch by batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.likelihoods.base import no_evidence
from remtide.statespace.kernels.kalman import Observations
from remtide.support.arrays import Array

KINDS = ("predicted", "filtered", "smoothed", "lasting")


@dataclass(frozen=True)
class Path:
    """A normal distribution for each batch's coefficients."""

    mean: Array  # [batch, coefficient]
    cov: Array  # [batch, coefficient, coefficient]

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
    logliks: Array  # each batch's, as predicted from the earlier ones


def silent(size: int) -> Evidence:
    """Evidence that says nothing."""
    return no_evidence(np.zeros(size))


def stacked(evidence: Sequence[Evidence]) -> Observations:
    fields = ("coef", "loglik", "gradient", "information")
    return Observations(*(np.array([getattr(each, name) for each in evidence], float) for name in fields))


def evidence_at(observations: Observations, batch: int) -> Evidence:
    point, loglik, gradient, information = select(observations, batch)
    return Evidence(point, float(loglik), gradient, information)


def select(observations: Observations, batches: int | slice | Array) -> Observations:
    return Observations(*(values[batches] for values in observations))


def continued(observations: Observations, first: int, more: Observations) -> Observations:
    """The batches before `first`, then these."""
    return Observations(*(np.concatenate([old[:first], new]) for old, new in zip(observations, more, strict=True)))


def padded(observations: Observations, batches: int) -> Observations:
    """Followed by so many batches that say nothing."""
    nothing = Observations(*(np.zeros((batches, *values.shape[1:])) for values in observations))
    return continued(observations, len(observations.loglik), nothing)


def silenced(observations: Observations, batches: Array) -> Observations:
    """With the batches of this mask saying nothing."""
    kept = ~batches
    return Observations(
        observations.point,
        observations.loglik * kept,
        observations.gradient * kept[:, None],
        observations.information * kept[:, None, None],
    )


def gradients_at(observations: Observations, coef: Array) -> Array:
    """Each batch's gradient, carried on its quadratic to other coefficients."""
    return observations.gradient - np.einsum("tpq,tq->tp", observations.information, coef - observations.point)
