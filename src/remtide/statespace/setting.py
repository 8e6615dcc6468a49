"""One value of every hyperparameter of the dynamics."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from remtide.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Setting:
    """Each mapping is by the name of a component. `components/base.py` explains the words."""

    sd: Mapping[str, Array]  # [coefficient], in standard units
    shape: Mapping[str, Array]  # the coupling has one too
    batch: Mapping[str, int]  # of each sudden change

    def with_sd(self, name: str, sd: Array) -> "Setting":
        return Setting({**self.sd, name: sd}, self.shape, self.batch)

    def with_shape(self, name: str, shape: Array) -> "Setting":
        return Setting(self.sd, {**self.shape, name: shape}, self.batch)

    def with_batch(self, name: str, batch: int) -> "Setting":
        return Setting(self.sd, self.shape, {**self.batch, name: batch})

    def with_change(self, name: str, batch: int, sd: Array) -> "Setting":
        return self.with_sd(name, sd).with_shape(name, np.empty(0)).with_batch(name, batch)

    def switched_off(self, name: str) -> "Setting":
        return self.with_sd(name, np.zeros_like(self.sd[name]))

    def without(self, name: str) -> "Setting":
        sd, shape, batch = (
            {other: value for other, value in mapping.items() if other != name}
            for mapping in (self.sd, self.shape, self.batch)
        )
        return Setting(sd, shape, batch)  # type: ignore[arg-type]

    def moving_only(self, coefficients: Array) -> "Setting":
        """The same, with an sd of 0 for every coefficient that this mask leaves out."""
        return Setting({name: sd * coefficients for name, sd in self.sd.items()}, self.shape, self.batch)
