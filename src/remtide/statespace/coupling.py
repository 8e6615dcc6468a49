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
    estimates_correlation: Array  # [coefficient, coefficient]
    mean_statistics: Array  # [coefficient], in standard units; zeros where the baseline moves by itself

    def covariances(self, shape: Array, sds: Array) -> Array:
        """[shock, coefficient, coefficient], from `sds` [shock, coefficient]."""
        correlation, passing = self._matrices(shape)
        return passing @ (sds[:, :, None] * sds[:, None, :] * correlation) @ passing.T

    def gradient(self, shape: Array, sds: Array, by_covariance: Array) -> tuple[Array, Array]:
        """From the derivative by `covariances`, those by the logs of `sds` and by the shape."""
        correlation, passing = self._matrices(shape)
        products = sds[:, :, None] * sds[:, None, :]
        by_correlation_matrix = passing.T @ by_covariance @ passing * products
        by_log_sds = 2 * (by_correlation_matrix * correlation).sum(axis=2)
        by_correlation = (by_correlation_matrix * (self.estimates_correlation - np.eye(len(correlation)))).sum()
        by_first_row = 2 * (by_covariance @ passing @ (products * correlation))[:, 0].sum(axis=0)
        by_compensation = -by_first_row @ self.mean_statistics
        shares = logistic(shape)
        return by_log_sds, np.array([by_correlation, by_compensation]) * shares * (1 - shares)

    def _matrices(self, shape: Array) -> tuple[Array, Array]:
        """R and M."""
        correlation, compensation = logistic(shape)
        identity = np.eye(len(self.mean_statistics))
        passing = identity.copy()
        passing[0] += (1 - compensation) * self.mean_statistics
        return identity + correlation * (self.estimates_correlation - identity), passing
