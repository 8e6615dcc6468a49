"""What the state is made of, and one setting of how much each part moves.

Coefficients are handled in standard units. The baseline is replaced by the overall activity, the log
rate at recent events' mean statistics, which is almost uncorrelated with the effects; each effect is
divided by its standard error from a single event.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from remtide.statespace.kernels.kalman import NOISE, SWING, TREND, System
from remtide.statespace.tempering import Dispersion
from remtide.support.arrays import Array

PARTS = ("level", "trend", "swing", "noise")
HARMONIC = np.dtype([("coordinate", "i8"), ("season", "i8"), ("frequency", "f8"), ("sine", "?"), ("order", "f8")])
# Positions in Setting.shape; after them come each swing's persistence and two numbers for each season.
CORRELATION, COMPENSATION, DAMPING, PERSISTENCE = range(4)
_MOST_HARMONICS = 36
_LEAN_EVENTS = 300.0
_LASTING_PERSISTENCE = 0.8  # a swing that fades more slowly than this, by half in three batches, is lasting
_EFFECT_STATES = 96  # shared by all effects' seasons


@dataclass(frozen=True, eq=False)
class Setting:
    sd: Array  # [part, then each jump, then each season; coefficient], in standard units
    shape: Array  # on an unbounded scale
    jumps: Array

    def changed(self, field: str, at: int | tuple[int, ...], value: float) -> "Setting":
        values = getattr(self, field).copy()
        values[at] = value
        return replace(self, **{field: values})

    def with_jump(self, batch: int, sd: Array) -> "Setting":
        return Setting(np.insert(self.sd, NOISE + 1 + len(self.jumps), sd, 0), self.shape, np.append(self.jumps, batch))


def squashed(value: Array) -> Array:
    return 1 / (1 + np.exp(-value))


@dataclass(frozen=True, eq=False)
class Structure:
    centre: Array
    unit: Array
    lean: Array  # what one unit of each effect adds to the activity, over all events
    first_lean: Array  # and over the first ones
    correlation: Array  # of the estimates
    prior_variance: Array  # of the first levels
    batch_events: float
    periods: tuple[float, ...] = ()
    dispersion: Dispersion | None = None  # by which the evidence is tempered
    # Each statistic's third moment over its second, which is how fast the log of its information changes with it.
    skewness: Array | None = None

    @property
    def size(self) -> int:
        return len(self.centre)

    def basis(self, lean: Array) -> Array:
        """coefficients = centre + basis @ standard units, for each row of `lean`."""
        basis = np.zeros((*lean.shape, self.size)) + np.diag(self.unit)
        basis[..., 0, :] -= lean
        return basis

    def leans(self, information: Array, first: Array) -> Array:
        """Each batch's lean, and the next one's: a running mean over earlier events, longer than any season."""
        leans = np.tile(first, (len(information) + 1, 1))
        memory = max(_LEAN_EVENTS, self.batch_events * max(self.periods, default=0))
        for t, row in enumerate(information[:, 0] if self.lean.any() else ()):
            leans[t + 1, 1:] = (memory * leans[t, 1:] + row[1:] * self.unit[1:]) / (memory + row[0])
        return leans

    @cached_property
    def harmonics(self) -> Array:
        """The seasonal states. A longer season leaves out the harmonics that a shorter one has."""
        rows, taken = [], set()
        few = int(np.clip(_EFFECT_STATES // (2 * max(len(self.periods) * (self.size - 1), 1)), 1, 5))
        for season, period in enumerate(self.periods):
            cycles = np.arange(1, min(int(period / 2), 50 * _MOST_HARMONICS) + 1)
            cycles = cycles[[round(j / period, 9) not in taken for j in cycles]]
            order = cycles.astype(float)
            if season and (ratio := period / self.periods[season - 1]).is_integer():
                # Weekends change the shape of the day, which shows just beside the day's own harmonics.
                nearest = np.rint(cycles / ratio)
                order = (1 + nearest) * np.sqrt(np.maximum(np.abs(cycles - nearest * ratio), 1))
            for rank, k in enumerate(np.argsort(order, kind="stable")[:_MOST_HARMONICS]):
                taken.add(round(cycles[k] / period, 9))
                for sine in (False, True)[: 1 + (2 * cycles[k] != period)]:
                    coordinates = range(self.size if rank < few else 1)
                    rows += [(p, season, cycles[k] / period, sine, order[k]) for p in coordinates]
        return np.array(rows, HARMONIC)

    @cached_property
    def loads_on(self) -> Array:
        return np.concatenate([np.tile(np.arange(self.size), 3), self.harmonics["coordinate"]])

    def loadings(self, phase: Array) -> Array:
        angle = 2 * np.pi * (np.outer(phase, self.harmonics["frequency"]) % 1)
        steady = np.tile(np.repeat([1.0, 0.0, 1.0], self.size), (len(phase), 1))
        return np.hstack([steady, np.where(self.harmonics["sine"], np.sin(angle), np.cos(angle))])

    def mixing(self, setting: Setting) -> tuple[Array, Array]:
        """The correlation of the effects' moves, and the matrix that passes them on to the activity."""
        correlated, compensated = squashed(setting.shape[[CORRELATION, COMPENSATION]])
        identity = np.eye(self.size)
        passing = identity.copy()
        passing[0] += (1 - compensated) * self.lean
        return identity + correlated * (self.correlation - identity), passing

    def seasonal_variances(self, setting: Setting) -> tuple[Array, Array]:
        """Each seasonal state's variance at the start, and what a batch adds to it."""
        harmonics = self.harmonics
        if not len(harmonics):
            return np.empty(0), np.empty(0)
        smoothness, evolution = setting.shape[PERSISTENCE + self.size :].reshape(-1, 2)[harmonics["season"]].T
        sd = setting.sd[NOISE + 1 + len(setting.jumps) + harmonics["season"], harmonics["coordinate"]]
        variance = sd**2 * harmonics["order"] ** -smoothness
        return variance, variance * np.exp(evolution) / np.array(self.periods)[harmonics["season"]]

    def system(self, setting: Setting, loadings: Array, shear: Array) -> tuple[System, Array]:
        """The filter's system, and the covariance of the first state."""
        size, sd = self.size, setting.sd[: NOISE + 1 + len(setting.jumps)]
        correlation, passing = self.mixing(setting)
        blocks = passing @ (sd[:, :, None] * sd[:, None, :] * correlation) @ passing.T
        decay = np.ones(len(self.loads_on))
        rates = squashed(setting.shape[DAMPING : PERSISTENCE + size])
        decay[size : 2 * size], decay[2 * size : 3 * size] = rates[0], rates[1:]
        variance, steps = self.seasonal_variances(setting)
        cov = np.diag(np.concatenate([self.prior_variance, np.zeros(2 * size), variance]))
        for part in (TREND, SWING):
            span = slice(part * size, (part + 1) * size)
            cov[span, span] = blocks[part] / (1 - decay[span, None] * decay[span])
        lasting = np.zeros(len(decay))
        lasting[:size] = 1.0
        lasting[2 * size : 3 * size] = rates[1:] > _LASTING_PERSISTENCE
        return System(self.loads_on, loadings, shear, decay, blocks, steps, setting.jumps, lasting), cov
