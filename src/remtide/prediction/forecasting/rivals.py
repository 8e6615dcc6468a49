"""The rules that fit on one line, which a forecast has to beat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from remtide.support.arrays import Array, positions_in, taken

_SMOOTHING_GAINS = np.linspace(0.05, 1, 20)
_AVERAGE_GAINS = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5])


def _even_shares(draws: int) -> Array:
    return (np.arange(draws) + 0.5) / draws


def naive_draws(counts: Array, origins: Sequence[int], horizon: int, lag: int, draws: int) -> list[Array]:
    """The count one `lag` earlier, spread by the errors that this rule had made before each origin."""
    found = []
    for observed in origins:
        columns = []
        for step in range(horizon):
            back = lag * (step // lag + 1)
            errors = counts[back:observed] - counts[: observed - back] if observed > back else np.zeros(1)
            spread = np.quantile(np.concatenate([errors, -errors]), _even_shares(draws))
            columns.append(np.maximum(counts[observed + step - back] + spread, 0))
        found.append(np.column_stack(columns))
    return found


def smoothed_draws(counts: Array, origins: Sequence[int], horizon: int, draws: int) -> list[Array]:
    """Simple exponential smoothing of log(1 + count), with normal errors, and the gain that fits best so far."""
    from scipy.special import ndtri

    logs = np.log1p(counts[: origins[-1]])
    levels = np.full((len(logs), len(_SMOOTHING_GAINS)), logs[0])  # after each batch
    squares = np.zeros_like(levels)
    for batch in range(1, len(logs)):
        errors = logs[batch] - levels[batch - 1]
        squares[batch] = squares[batch - 1] + errors**2
        levels[batch] = levels[batch - 1] + _SMOOTHING_GAINS * errors
    found = []
    for observed in origins:
        best = squares[observed - 1].argmin()
        variance = squares[observed - 1, best] / max(observed - 1, 1)
        sds = np.sqrt(variance * (1 + np.arange(horizon) * _SMOOTHING_GAINS[best] ** 2))
        found.append(np.maximum(np.expm1(levels[observed - 1, best] + ndtri(_even_shares(draws))[:, None] * sds), 0))
    return found


@dataclass
class MovingAverage:
    """Of each unit's count and of whether it was active, under several gains. The units are dyads or actors."""

    units: Array  # every one that is ever active, in order
    means: Array  # [gain, unit]
    chances: Array  # [gain, unit]
    errors: Array  # [gain]: the summed squares of the chances' errors so far
    batches: int = 0

    @staticmethod
    def of(units: Array) -> "MovingAverage":
        shape = (len(_AVERAGE_GAINS), len(units))
        return MovingAverage(units, np.zeros(shape), np.zeros(shape), np.zeros(len(_AVERAGE_GAINS)))

    def take_in(self, events: Array) -> None:
        """One batch, given by the unit of each event. At first every gain gives the plain mean."""
        counts = np.bincount(np.searchsorted(self.units, events), minlength=len(self.units))
        self.batches += 1
        gains = np.maximum(_AVERAGE_GAINS, 1 / self.batches)[:, None]
        errors: Array = (counts > 0) - self.chances
        self.errors += (errors**2).sum(axis=1)
        self.chances += gains * errors
        self.means += gains * (counts - self.means)

    def expected(self, units: Array) -> tuple[Array, Array]:
        """The means and the chances of any units, under the gain with the best Brier score so far."""
        best = self.errors.argmin()
        positions = positions_in(self.units, units)
        return taken(self.means[best], positions, 0.0), taken(self.chances[best], positions, 0.0)
