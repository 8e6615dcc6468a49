"""Widening a likelihood to the robust errors, so that a posterior can be built on it.

The likelihood is read at centre + S (coefficients - centre), with S chosen so that its curvature becomes the inverse
of the robust covariance. This is Chandler and Bate's (2007) adjustment. It keeps the maximum and the shape.
"""

from dataclasses import dataclass

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.inference.robust.errors import Uncertainty
from remtide.inference.robust.jackknife import matrix_power, t_widening, whitening
from remtide.support.arrays import Array

# The standard error, in standard deviations of its term, of an effect that the data say nothing general about.
_UNKNOWN = 10.0


@dataclass(frozen=True, eq=False)
class Stretching:
    centre: Array
    # S, for the coefficients. Random effects follow those among the parameters, and are left as they are.
    matrix: Array

    @staticmethod
    def to(uncertainty: Uncertainty, centre: Array, term_scales: Array) -> "Stretching":
        own_cov = uncertainty.model_cov
        if uncertainty.verdict.used == "model" and np.isinf(uncertainty.df).all():
            return Stretching(centre, np.eye(len(own_cov)))
        widening = t_widening(uncertainty.df)
        cov = uncertainty.cov * np.outer(widening, widening)
        unknown = np.isnan(np.diag(cov))
        cov = np.nan_to_num(cov) + np.diag(unknown * np.maximum((_UNKNOWN / term_scales) ** 2, np.diag(own_cov)))
        white = whitening(own_cov)
        return Stretching(centre, own_cov @ white @ matrix_power(white.T @ cov @ white, -0.5) @ white.T)

    def point(self, parameters: Array) -> Array:
        """Where the likelihood is read for these parameters [..., parameter]."""
        size = len(self.matrix)
        steps = parameters - self.centre
        steps[..., :size] = steps[..., :size] @ self.matrix.T
        return self.centre + steps

    def gradient(self, gradient: Array) -> Array:
        """S' gradient, for gradients [..., parameter] of the likelihood at `point`."""
        size = len(self.matrix)
        return np.concatenate([gradient[..., :size] @ self.matrix, gradient[..., size:]], axis=-1)

    def evidence(self, at_centre: Evidence) -> Evidence:
        information = self.gradient(self.gradient(at_centre.information).T)
        return Evidence(at_centre.coef, at_centre.loglik, self.gradient(at_centre.gradient), information)
