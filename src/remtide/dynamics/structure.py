"""What the state is made of, and one setting of how much each part moves.

Coefficients are handled in standard units. The baseline is replaced by the overall activity, the log
rate at the events' mean statistics, which is almost uncorrelated with the effects; each effect is
divided by its standard error from a single event.
"""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from remtide.dynamics.kernels.kalman import (
    NOISE,
    SWING,
    TREND,
    Observations,
    Scores,
    System,
    Trace,
    run_filter,
    run_smoother,
)  # fmt: skip
from remtide.support.arrays import Array

PARTS = ("level", "trend", "swing", "noise")
HARMONIC = np.dtype([("coordinate", "i8"), ("season", "i8"), ("frequency", "f8"), ("sine", "?"), ("order", "f8")])
# Positions in Setting.shape; after them come each swing's persistence and two numbers for each season.
CORRELATION, COMPENSATION, DAMPING, PERSISTENCE = range(4)
_MOST_HARMONICS = 36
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
    lean: Array  # what one unit of each effect adds to the activity
    correlation: Array  # of the estimates
    prior_variance: Array  # of the first levels
    periods: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        return len(self.centre)

    @cached_property
    def basis(self) -> Array:
        """coefficients = centre + basis @ standard units"""
        basis = np.diag(self.unit)
        basis[0] -= self.lean
        return basis

    def standardise(self, seen: Observations) -> Observations:
        point = np.ascontiguousarray(np.linalg.solve(self.basis, (seen.point - self.centre).T).T)
        return Observations(
            point, seen.loglik, seen.gradient @ self.basis, self.basis.T @ seen.information @ self.basis
        )

    def restore(self, mean: Array, cov: Array) -> tuple[Array, Array]:
        return self.centre + mean @ self.basis.T, self.basis @ cov @ self.basis.T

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

    def system(self, setting: Setting, loadings: Array) -> tuple[System, Array]:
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
        return System(self.loads_on, loadings, decay, blocks, steps, setting.jumps), cov


class Smoother:
    """Runs the filter and smoother on some standardised evidence, again and again under other settings."""

    def __init__(self, structure: Structure, seen: Observations, phase: Array) -> None:
        self.structure, self.seen, self.loadings = structure, seen, structure.loadings(phase)
        count, size, states = len(phase), structure.size, len(structure.loads_on)
        self.trace = Trace(
            np.zeros((3, count, size)), np.zeros((3, count, size, size)), np.zeros(count), np.zeros((count, size)),
            np.zeros((count, size, size)), np.zeros((count, size, size)), np.zeros((count, size, states)),
            np.zeros((2, size, states)),
        )  # fmt: skip

    def copy(self) -> "Smoother":
        """One that another thread can run."""
        other = copy.copy(self)
        other.trace = Trace(*(np.zeros_like(array) for array in self.trace))
        return other

    @property
    def cost(self) -> float:
        """Roughly the multiplications of one run of the filter."""
        count, size, states = self.trace.cross.shape
        return count * (size + 2.0) * (states + 20) ** 2 + 300_000

    def filter(self, setting: Setting, first: int = 0, belief: tuple[Array, Array] | None = None) -> float:
        """The log marginal likelihood. `belief` is the state before batch `first`, and ends as the last one."""
        self.system, cov = self.structure.system(setting, self.loadings)
        self.belief = (np.zeros(len(cov)), cov) if belief is None else (belief[0].copy(), belief[1].copy())
        run_filter(self.system, self.seen, first, *self.belief, self.trace)
        total = float(self.trace.score.sum())
        return total if np.isfinite(total) else -np.inf

    def smooth(self) -> Scores:
        """Follows `filter`."""
        count, size, states = self.trace.cross.shape
        scores = Scores(
            np.zeros(states), np.zeros((states, states)), np.zeros_like(self.system.blocks), np.zeros(states - 3 * size),
            np.zeros((count, size)), np.zeros((count, size, size)), np.zeros((3, size, size)),
        )  # fmt: skip
        run_smoother(self.system, self.trace, scores)
        return scores

    def gradient(self, setting: Setting) -> tuple[Array, Array]:
        """Follows `filter`: derivatives by each log sd, and by the shape apart from its rates of decay."""
        structure, scores, size = self.structure, self.smooth(), self.structure.size
        first = (np.outer(scores.r, scores.r) - scores.n) / 2
        for part in (TREND, SWING):
            span = slice(part * size, (part + 1) * size)
            scores.blocks[part] += first[span, span] / (1 - self.system.decay[span, None] * self.system.decay[span])
        by_sd, by_shape = np.zeros_like(setting.sd), np.zeros_like(setting.shape)
        correlation, passing = structure.mixing(setting)
        sd = setting.sd[: len(scores.blocks)]
        outer = sd[:, :, None] * sd[:, None, :]
        inner = passing.T @ scores.blocks @ passing * outer
        by_sd[: len(sd)] = 2 * (inner * correlation).sum(axis=2)
        by_shape[CORRELATION] = (inner * (structure.correlation - np.eye(size))).sum()
        by_shape[COMPENSATION] = (
            -2 * (scores.blocks @ passing @ (outer * correlation))[:, 0].sum(axis=0) @ structure.lean
        )
        shares = squashed(setting.shape[:DAMPING])
        by_shape[:DAMPING] *= shares * (1 - shares)
        harmonics, (variance, steps) = structure.harmonics, structure.seasonal_variances(setting)
        by_log_variance = np.diag(first)[3 * size :] * variance + scores.seasonal_steps * steps
        np.add.at(by_sd, (len(sd) + harmonics["season"], harmonics["coordinate"]), 2 * by_log_variance)
        at = PERSISTENCE + size + 2 * harmonics["season"]
        np.add.at(by_shape, at, -by_log_variance * np.log(harmonics["order"]))
        np.add.at(by_shape, at + 1, scores.seasonal_steps * steps)
        return by_sd, by_shape
