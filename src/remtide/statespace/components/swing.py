"""A deviation that dies out: swing_t = persistence swing_(t-1) + shock."""

from remtide.statespace.components.base import Component, Equations, ShapePrior, logistic, share_prior
from remtide.statespace.drift import Drift, Movement, MovementByTerm, is_autoregressive
from remtide.support.arrays import Array

_USUAL_PERSISTENCE = 0.7
_LASTING_PERSISTENCE = 0.8  # a swing that fades more slowly than this, by half in three batches, is lasting


class Swing(Component):
    """Its shape is the logit of each coefficient's persistence. They share one, unless it is an autoregression."""

    kind = "swing"
    phrase = "swings and returns"
    chance_off = 0.8

    @classmethod
    def asked(cls, drift: Drift) -> MovementByTerm:
        return drift.swing

    @classmethod
    def unasked(cls, drift: Drift) -> Movement:
        return True if is_autoregressive(drift) else "auto"

    def shape_priors(self, drift: Drift, size: int, moves: bool) -> list[ShapePrior]:
        mean, sd = share_prior(drift.persistence, _USUAL_PERSISTENCE, moves)
        if is_autoregressive(drift):
            return [ShapePrior(mean, sd) for _ in range(size)]
        return [ShapePrior(mean, sd, entries=size)]

    def equations(self, shape: Array) -> Equations:
        persistence = logistic(shape)
        return Equations(decay=persistence, lasting=persistence > _LASTING_PERSISTENCE, is_stationary=True)
