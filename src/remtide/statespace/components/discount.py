"""The paper's level, which has no shock of its own. Each batch forgets a fixed share of what is known of it."""

from dataclasses import dataclass

import numpy as np

from remtide.statespace.components.base import Component, Equations, Shock
from remtide.support.arrays import Array


@dataclass(frozen=True)
class DiscountedLevel(Component):
    discount: float

    kind = "discounted level"
    shock = Shock.NONE

    def loads_on(self, size: int) -> Array:
        return np.arange(size)

    def equations(self, shape: Array) -> Equations:
        return Equations(lasting=True, discount=self.discount)
