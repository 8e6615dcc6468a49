"""A deviation that is particular to one batch. Nothing of it is remembered, so it has no states."""

from remtide.statespace.components.base import Component, Shock
from remtide.statespace.drift import Drift, MovementByTerm


class Noise(Component):
    kind = "noise"
    phrase = "varies from batch to batch"
    shock = Shock.COEFFICIENTS
    chance_off = 0.7

    @classmethod
    def asked(cls, drift: Drift) -> MovementByTerm:
        return drift.noise

    def least_visible_sd(self, batches: int) -> float:
        # One batch's estimate has the variance T, and T batches measure that to within about sqrt(T).
        return batches**0.25
