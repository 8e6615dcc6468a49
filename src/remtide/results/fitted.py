"""What can be asked of any fit, and of any one sequence or step of it."""

from dataclasses import dataclass

from remtide.results.fit_predictions import Predicts
from remtide.results.fit_residuals import HasResiduals
from remtide.results.fit_simulations import Simulates


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Predicts, HasResiduals, Simulates):
    """A model with coefficients for each part of its period."""
