"""The level, which every state begins with: level_t = level_(t-1) + shock."""

from remtide.statespace.components.base import Component, Equations
from remtide.statespace.drift import Drift, Movement, MovementByTerm, is_autoregressive
from remtide.support.arrays import Array


class Level(Component):
    kind = "level"
    phrase = "drifts"
    chance_off = 0.35

    @classmethod
    def asked(cls, drift: Drift) -> MovementByTerm:
        return drift.level

    @classmethod
    def unasked(cls, drift: Drift) -> Movement:
        return False if is_autoregressive(drift) else "auto"

    def least_visible_sd(self, batches: int) -> float:
        # Over T batches, a random walk spreads about its own mean by about half of sd sqrt(T).
        return 2 / batches**0.5

    def equations(self, shape: Array) -> Equations:
        return Equations(lasting=True)
