"""A season: a sum of cosines and sines of its period's harmonics, whose amplitudes are states that drift slowly.

first variance of an amplitude = sd^2 order^-smoothness
what each batch adds to it     = that, times the rate of change over the period
"""

import functools
from dataclasses import dataclass

import numpy as np

from remtide.statespace.components.base import Component, Equations, ShapePrior, Shock
from remtide.statespace.drift import Drift, MovementByTerm
from remtide.support.arrays import Array

HARMONIC = np.dtype([("coefficient", "i8"), ("frequency", "f8"), ("sine", "?"), ("order", "f8")])

_MOST_HARMONICS = 36  # of the first coefficient, which is the baseline if there is one
_MOST_EFFECT_HARMONICS = 5
_EFFECT_STATES = 96  # shared by all effects' seasons
_HARMONICS_CONSIDERED = 50 * _MOST_HARMONICS
_FREQUENCY_DIGITS = 9  # to which two harmonics must agree to be the same


@dataclass(frozen=True, eq=False)
class Season(Component):
    """Its shape is the smoothness, and the log of the rate of change."""

    period: float  # in batches
    harmonics: Array  # [own state] of HARMONIC

    kind = "season"
    shock = Shock.NONE
    largest_sd = 2.0

    @property
    def name(self) -> str:
        return f"{self.kind} {self.period!r}"

    @property
    def phrase(self) -> str:
        return f"has a season of {self.period:g} batches"

    @classmethod
    def asked(cls, drift: Drift) -> MovementByTerm:
        return drift.season

    def least_visible_sd(self, batches: int) -> float:
        # All batches bear on an amplitude, which must reach about two standard errors to show.
        return 2.0

    def shape_priors(self, drift: Drift, size: int, moves: bool) -> list[ShapePrior]:
        smoothness = ShapePrior(mean=2.0, sd=1.0)
        log_rate_of_change = ShapePrior(mean=-6.0, sd=2.0)
        return [smoothness, log_rate_of_change]

    def loads_on(self, size: int) -> Array:
        return self.harmonics["coefficient"]

    def loadings(self, phase: Array) -> Array:
        angle = 2 * np.pi * (np.outer(phase, self.harmonics["frequency"]) % 1)
        return np.where(self.harmonics["sine"], np.sin(angle), np.cos(angle))

    def equations(self, shape: Array) -> Equations:
        smoothness, log_rate_of_change = shape
        first = self.harmonics["order"] ** -smoothness
        return Equations(first_variances=first, variances=first * np.exp(log_rate_of_change) / self.period)

    def shape_gradient(self, by_log_first_variances: Array, by_log_variances: Array) -> Array:
        by_smoothness = -(by_log_first_variances + by_log_variances) @ np.log(self.harmonics["order"])
        return np.array([by_smoothness, by_log_variances.sum()])


@functools.lru_cache(maxsize=64)
def seasons_for(periods: tuple[float, ...], size: int) -> tuple[Season, ...]:
    """For periods in increasing order. A longer season leaves out the harmonics that a shorter one has."""
    states_of_a_harmonic = 2 * max(len(periods) * (size - 1), 1)
    effect_harmonics = int(np.clip(_EFFECT_STATES // states_of_a_harmonic, 1, _MOST_EFFECT_HARMONICS))
    taken: set[float] = set()
    seasons: list[Season] = []
    for period in periods:
        cycles = np.arange(1, min(int(period / 2), _HARMONICS_CONSIDERED) + 1)
        cycles = cycles[[round(count / period, _FREQUENCY_DIGITS) not in taken for count in cycles]]
        orders = _orders(cycles, period / seasons[-1].period if seasons else None)
        rows = []
        for rank, at in enumerate(np.argsort(orders, kind="stable")[:_MOST_HARMONICS]):
            frequency = cycles[at] / period
            taken.add(round(frequency, _FREQUENCY_DIGITS))
            coefficients = range(size if rank < effect_harmonics else 1)
            rows += [(coefficient, frequency, False, orders[at]) for coefficient in coefficients]
            # At one cycle in two batches, the sine is always 0.
            if 2 * cycles[at] != period:
                rows += [(coefficient, frequency, True, orders[at]) for coefficient in coefficients]
        seasons.append(Season(float(period), np.array(rows, HARMONIC)))
    return tuple(seasons)


def _orders(cycles: Array, ratio: float | None) -> Array:
    """How fine each harmonic is. `ratio` is that of this period to the next shorter one, if there is one."""
    if ratio is None or not ratio.is_integer():
        return cycles.astype(float)
    # Weekends change the shape of the day, which shows just beside the day's own harmonics.
    nearest = np.rint(cycles / ratio)
    return (1 + nearest) * np.sqrt(np.maximum(np.abs(cycles - nearest * ratio), 1))
