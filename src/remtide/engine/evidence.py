"""What some events say about the coefficients, near one point."""

from dataclasses import dataclass

import numpy as np

from remtide.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Evidence:
    """The log-likelihood at `coef`, its gradient, and the information (minus its Hessian)."""

    coef: Array
    loglik: float
    gradient: Array
    information: Array

    def times(self, factor: float) -> "Evidence":
        return Evidence(self.coef, factor * self.loglik, factor * self.gradient, factor * self.information)

    def __add__(self, other: "Evidence") -> "Evidence":
        """Both at once. The other's quadratic is carried to this one's point."""
        other = other.at(self.coef)
        return Evidence(
            self.coef, self.loglik + other.loglik, self.gradient + other.gradient, self.information + other.information
        )

    def __neg__(self) -> "Evidence":
        return Evidence(self.coef, -self.loglik, -self.gradient, -self.information)

    def at(self, coef: Array) -> "Evidence":
        """The same quadratic, described at another point."""
        if coef is self.coef:
            return self
        step = coef - self.coef
        gradient_lost = self.information @ step
        loglik = self.loglik + float(step @ (self.gradient - gradient_lost / 2))
        return Evidence(coef, loglik, self.gradient - gradient_lost, self.information)

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.loglik) and np.isfinite(self.information).all())

    @staticmethod
    def gaussian(mean: Array, precision: Array) -> "Evidence":
        """A normal log density, without its constant."""
        return Evidence(mean, 0.0, np.zeros(len(mean)), precision)
