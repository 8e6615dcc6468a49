"""What keeps the curves of smooth terms from following noise."""

from dataclasses import dataclass

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Penalty:
    """It takes coef' precision coef / 2 from the log-likelihood, as a normal prior about 0 would."""

    precision: Array
    # The variance of the penalty's share of the score, if the true curves are as rough as that prior has them. It is
    # the precision, times the dispersion of the events where the penalty was set against that.
    score_variance: Array

    @property
    def evidence(self) -> Evidence:
        return Evidence.gaussian(np.zeros(len(self.precision)), self.precision)

    def bias_cov(self, cov: Array) -> Array:
        """What smoothing adds to the errors of estimates with this model covariance. No sandwich of scores shows it."""
        size = len(self.precision)
        return cov[:, :size] @ self.score_variance @ cov[:size]
