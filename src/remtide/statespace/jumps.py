"""Which coefficients jumped at each sudden change."""

from dataclasses import dataclass

import numpy as np

from remtide.statespace.components.change import Change
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.learned import Learned
from remtide.statespace.setting import Setting
from remtide.statespace.standardised import Standardised
from remtide.support.arrays import TINY, Array

VERY_PROBABLE = 0.95
_SIZES = 8  # of a jump, over which its evidence is averaged
_DRAWS = 6  # about so many settings are averaged over


@dataclass(frozen=True)
class Jump:
    batch: int
    coefficient: int
    probability: float


def probable_jumps(dynamics: Learned, observations: Observations, phase: Array) -> list[Jump]:
    """The jumps that very probably happened, in order of time and then of the coefficients."""
    if not dynamics.structure.changes:
        return []
    series = Standardised.of(dynamics.structure, observations, phase)
    draws = dynamics.draws[:: -max(len(dynamics.draws) // _DRAWS, 1)]
    found = {}
    for change in dynamics.structure.changes:
        batch = int(np.bincount([draw.batch[change.name] for draw in dynamics.draws]).argmax())
        movable = dynamics.mode.sd[change.name] > 0
        # Dynamics that were learned on a longer series may have a change beyond this one.
        if batch < len(phase) and movable.any():
            chances = np.mean([_chances(series, draw, change, movable) for draw in draws], axis=0)
            for coefficient in np.flatnonzero(chances >= VERY_PROBABLE).tolist():
                found[batch, coefficient] = Jump(batch, coefficient, float(chances[coefficient]))
    return [found[key] for key in sorted(found)]


def _chances(series: Standardised, setting: Setting, change: Change, movable: Array) -> Array:
    """The chance that each coefficient jumped, at even prior odds, whatever the others did at that moment.

    Without the change, the smoother's score and information for a step at its batch are a likelihood for that step.
    """
    batch = min(setting.batch[change.name], len(series) - 1)
    smoothed = series.smoothed(setting.switched_off(change.name))
    information = smoothed.level_information[batch][np.ix_(movable, movable)]
    cov = np.linalg.inv(information + np.eye(len(information)) / change.largest_sd**2)
    basis = series.basis[batch][:, movable]
    step = basis @ cov @ smoothed.level_scores[batch, movable]
    variance = np.maximum(np.diag(basis @ cov @ basis.T), TINY)
    widest = np.maximum(change.largest_sd**2 * (basis**2).sum(axis=1), variance)
    # A jump that is smaller than its own error cannot be told from none, so sizes begin there.
    with_jump = variance + np.geomspace(variance, widest, _SIZES)
    log_factors = (step**2 * (1 / variance - 1 / with_jump) - np.log(with_jump / variance)) / 2
    log_odds = np.logaddexp.reduce(log_factors, axis=0) - np.log(_SIZES)
    return np.exp(-np.logaddexp(0, -log_odds))
