"""Which coefficients jumped at each sudden change."""

from dataclasses import dataclass

import numpy as np

from remtide.statespace.kernels.kalman import NOISE, Observations
from remtide.statespace.learned import Learned
from remtide.statespace.smoother import Smoother
from remtide.statespace.structure import Setting
from remtide.support.arrays import Array

VERY_PROBABLE = 0.95
_WIDEST_JUMP = 3.0  # a standard deviation, in standard units
_SIZES = 8  # of a jump, over which its evidence is averaged
_DRAWS = 6


@dataclass(frozen=True)
class Jump:
    batch: int
    coefficient: int
    probability: float


def probable_jumps(dynamics: Learned, evidence: Observations, phase: Array) -> list[Jump]:
    """Those that very probably happened, in order of time and then of the coefficients."""
    if not len(dynamics.mode.jumps):
        return []
    smoother = Smoother(dynamics.structure, evidence, phase)
    draws = dynamics.draws[:: -max(len(dynamics.draws) // _DRAWS, 1)]
    found = {}
    for change in range(len(dynamics.mode.jumps)):
        batch = int(np.bincount([draw.jumps[change] for draw in dynamics.draws]).argmax())
        movable = dynamics.mode.sd[NOISE + 1 + change] > 0
        # Dynamics that were learned on a longer series may have a change beyond this one.
        if batch < len(phase) and movable.any():
            chances = np.mean([_chances(smoother, draw, change, movable) for draw in draws], axis=0)
            for coefficient in np.flatnonzero(chances >= VERY_PROBABLE).tolist():
                found[batch, coefficient] = Jump(batch, coefficient, float(chances[coefficient]))
    return [found[key] for key in sorted(found)]


def _chances(smoother: Smoother, setting: Setting, change: int, movable: Array) -> Array:
    """That each coefficient jumped, at even prior odds, whatever the others did at that moment.

    Without the change, the smoother's score and information for a step at its batch are a likelihood for that step.
    """
    batch = min(int(setting.jumps[change]), len(smoother.loadings) - 1)
    smoother.filter(setting.changed("sd", (NOISE + 1 + change,), 0.0))
    scores = smoother.smooth()
    information = scores.level_n[batch][np.ix_(movable, movable)]
    cov = np.linalg.inv(information + np.eye(len(information)) / _WIDEST_JUMP**2)
    basis = smoother.basis[batch][:, movable]
    step = basis @ cov @ scores.level_r[batch, movable]
    variance = np.maximum(np.diag(basis @ cov @ basis.T), 1e-300)
    widest = np.maximum(_WIDEST_JUMP**2 * (basis**2).sum(axis=1), variance)
    # A jump that is smaller than its own error cannot be told from none, so sizes begin there.
    spread = variance + np.geomspace(variance, widest, _SIZES)
    log_factors = (step**2 * (1 / variance - 1 / spread) - np.log(spread / variance)) / 2
    log_odds = np.logaddexp.reduce(log_factors, axis=0) - np.log(_SIZES)
    return np.exp(-np.logaddexp(0, -log_odds))
