"""A slope that is added to the level at each batch: trend_t = damping trend_(t-1) + shock."""

from remtide.statespace.components.base import Component, Equations, ShapePrior, logistic, share_prior
from remtide.statespace.drift import Drift, Movement, MovementByTerm, is_autoregressive
from remtide.support.arrays import Array

_USUAL_DAMPING = 0.88


class Trend(Component):
    """Its shape is the logit of the damping, which all coefficients share."""

    kind = "trend"
    phrase = "follows a trend"
    feeds_level = True
    chance_off = 0.85
    largest_sd = 0.3

    @classmethod
    def asked(cls, drift: Drift) -> MovementByTerm:
        return drift.trend

    @classmethod
    def unasked(cls, drift: Drift) -> Movement:
        return False if is_autoregressive(drift) else "auto"

    def least_visible_sd(self, batches: int) -> float:
        # A damped slope passes each shock on to the level several times over, so a smaller sd shows.
        return 0.4 / batches**0.5

    def shape_priors(self, drift: Drift, size: int, moves: bool) -> list[ShapePrior]:
        return [ShapePrior(*share_prior(drift.damping, _USUAL_DAMPING, moves), is_optimised=False)]

    def loadings(self, phase: Array) -> float:
        return 0.0  # it reaches the coefficient only through the level

    def equations(self, shape: Array) -> Equations:
        return Equations(decay=logistic(shape), is_stationary=True)
