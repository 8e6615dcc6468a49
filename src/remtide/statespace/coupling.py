"""How the coefficients' shocks hang together. All components share it.

Effects whose estimates are correlated tend to move together too, so a shock with the standard deviations s has

    covariance = M (s s' * R) M',    R = I + correlation (the estimates' correlation matrix - I).

M passes the effects' moves on to the activity, as far as the baseline does not make up for them. It is I, with
(1 - compensation) times the mean statistics added to its first row. Both shares are learned, as logits.
"""

from dataclasses import dataclass

import numpy as np

from remtide.statespace.components.base import ShapePrior, logistic
from remtide.support.arrays import Array

COUPLING = "coupling"  # its name among a setting's shapes
COUPLING_PRIORS = [ShapePrior(mean=0.0, sd=2.0), ShapePrior(mean=1.0, sd=2.0)]  # of correlation and compensation


@dataclass(frozen=True)
class Coupling:
    shares: Array  # (correlation, compensation)
    added_correlation: Array  # the estimates' correlation matrix, less I
    mean_statistics: Array  # [coefficient], in standard units; zeros where the baseline moves by itself
    correlation: Array  # R
    passing: Array  # M

    @staticmethod
    def of(shape: Array, estimates_correlation: Array, mean_statistics: Array) -> "Coupling":
        shares = logistic(shape)
        identity = np.eye(len(mean_statistics))
        added = estimates_correlation - identity
        passing = identity.copy()
        passing[0] += (1 - shares[1]) * mean_statistics
        return Coupling(shares, added, mean_statistics, identity + shares[0] * added, passing)

    def covariances(self, sds: Array) -> Array:
        """[shock, coefficient, coefficient], from `sds` [shock, coefficient]."""
        return self.passing @ (sds[:, :, None] * sds[:, None, :] * self.correlation) @ self.passing.T

    def gradient(self, sds: Array, by_covariance: Array) -> tuple[Array, Array]:
        """From the derivative by `covariances`, those by the logs of `sds` and by the shape."""
        products = sds[:, :, None] * sds[:, None, :]
        by_correlation_matrix = self.passing.T @ by_covariance @ self.passing * products
        by_log_sds = 2 * (by_correlation_matrix * self.correlation).sum(axis=2)
        by_correlation = (by_correlation_matrix * self.added_correlation).sum()
        by_first_row = 2 * (by_covariance @ self.passing @ (products * self.correlation))[:, 0].sum(axis=0)
        by_compensation = -by_first_row @ self.mean_statistics
        return by_log_sds, np.array([by_correlation, by_compensation]) * self.shares * (1 - self.shares)
