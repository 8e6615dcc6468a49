"""Widening a likelihood to the robust errors, so that a posterior can be built on it.

The likelihood is read at centre + S (coefficients - centre), with S chosen so that its curvature becomes the inverse
of the robust covariance. This is Chandler and Bate's (2007) adjustment. It keeps the maximum and the shape.
"""

from dataclasses import dataclass

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.estimation.robust.errors import Uncertainty
from remtide.estimation.robust.jackknife import matrix_power, whitening
from remtide.support.arrays import Array, half_width

# The standard error, in standard deviations of its term, of an effect that the data say nothing general about.
_UNKNOWN = 10.0


@dataclass(frozen=True, eq=False)
class Stretching:
    centre: Array
    directions: Array  # [parameter, coefficient]
    contraction: Array  # [coefficient, coefficient]: S = I - directions @ contraction, on the coefficients' columns

    @staticmethod
    def to(uncertainty: Uncertainty, centre: Array, model_cov: Array, term_scales: Array) -> "Stretching":
        """`centre` and `model_cov` may go on to random effects, which follow the coefficients along their regression."""
        size = len(term_scales)
        own_cov = uncertainty.model_cov
        directions = np.linalg.solve(own_cov, model_cov[:size]).T
        if uncertainty.verdict.used == "model":
            return Stretching(centre, directions, np.zeros((size, size)))
        # Few clusters make for a t distribution. A normal one with the same 95% interval stands in for it.
        widening = half_width(0.95, uncertainty.df) / half_width(0.95)
        cov = uncertainty.cov * np.outer(widening, widening)
        unknown = np.isnan(np.diag(cov))
        cov = np.nan_to_num(cov) + np.diag(unknown * np.maximum((_UNKNOWN / term_scales) ** 2, np.diag(own_cov)))
        white = whitening(own_cov)
        shrinking = own_cov @ white @ matrix_power(white.T @ cov @ white, -0.5) @ white.T
        return Stretching(centre, directions, np.eye(size) - shrinking)

    def point(self, parameters: Array) -> Array:
        """Where the likelihood is read for these parameters [..., parameter]."""
        steps = (parameters - self.centre)[..., : len(self.contraction)]
        return parameters - steps @ self.contraction.T @ self.directions.T

    def gradient(self, gradient: Array) -> Array:
        """S' gradient, for gradients [..., parameter] of the likelihood at `point`."""
        pulled_back = gradient.copy()
        pulled_back[..., : len(self.contraction)] -= gradient @ self.directions @ self.contraction
        return pulled_back

    def evidence(self, at_centre: Evidence) -> Evidence:
        information = self.gradient(self.gradient(at_centre.information).T)
        return Evidence(at_centre.coef, at_centre.loglik, self.gradient(at_centre.gradient), information)
