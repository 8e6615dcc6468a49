"""`Discount`: Algorithm 1 of Vieira, Leenders and Mulder, on each batch's maximum likelihood estimate."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.inference.newton import invert
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.series import Estimates, Path, evidence_at
from remtide.support.arrays import Array, square_root
from remtide.support.errors import RemtideError

_GRID = 1 / (1 + np.exp(-np.linspace(-7, 7, 57)))


@dataclass(frozen=True, eq=False)
class Discount:
    """The paper's filter: each step forgets a fixed share of what is known.

    Args:
        discount: The share that is kept, above 0 and at most 1, or "learn" for the one that predicts best.
        transition: The matrix A in b_t = A b_(t-1) + noise, or one for each batch. The default is the
            identity. Forecasts past the end of a list repeat its last matrix.
        prior_variance: Of each coefficient before the first batch, about a mean of 0.
    """

    discount: Any = 0.99
    transition: Any = None
    prior_variance: float = 100

    def __post_init__(self) -> None:
        discount, variance = self.discount, self.prior_variance
        if not (isinstance(discount, numbers.Real) and 0 < float(discount) <= 1) and str(discount) != "learn":
            raise RemtideError(f'The discount must be above 0 and at most 1, or "learn", not {discount!r}.')
        if not isinstance(variance, numbers.Real) or not 0 < variance < math.inf:
            raise RemtideError(f"prior_variance must be a positive number, not {variance!r}.")

    def matrices(self, names: list[str], batches: int) -> Array:
        """The transitions, as [1 or batch, coefficient, coefficient]."""
        size = len(names)
        try:
            matrices = np.array(np.eye(size) if self.transition is None else self.transition, float, ndmin=3)
        except (TypeError, ValueError):
            matrices = np.empty((0, 0, 0))
        if matrices.shape[1:] != (size, size) or not np.isfinite(matrices).all():
            raise RemtideError(
                f"The transition must be a {size} by {size} matrix over {', '.join(names)}, or a list of them."
            )
        if 1 < len(matrices) < batches:
            raise RemtideError(
                f"There are {len(matrices)} transition matrices for {batches} batches. Give one for each."
            )
        return matrices


@dataclass(frozen=True, eq=False)
class Discounted:
    """A `Discount` applied to a model. With a `period`, each position in it has a filter of its own."""

    discount: float
    transitions: Array
    prior_variance: float
    period: int = 1
    learned: bool = False
    moves_activity = False

    def predict(self, batch: int, mean: Array, cov: Array) -> tuple[Array, Array]:
        """b = A b,  P = A P A' + W,  with W = (1 - d) / d A P A'"""
        transition = self.transitions[min(batch, len(self.transitions) - 1)]
        cov = transition @ cov @ transition.T / self.discount
        if not np.isfinite(cov).all() or cov.max() > 1e200:
            raise RemtideError("The state's variance overflows. Use a larger discount or a stabler transition.")
        return transition @ mean, cov

    @staticmethod
    def condition(mean: Array, cov: Array, evidence: Evidence) -> tuple[Array, Array, float]:
        """b += K (estimate - b),  P = (I - K) P,  with K = P (P + H^-1)^-1; and the log predictive likelihood."""
        spread = np.eye(len(mean)) + evidence.information @ cov
        pull = np.linalg.solve(spread, evidence.at(mean).gradient)
        filtered = np.linalg.solve(spread.T, cov)
        score = evidence.at(mean + cov @ pull).loglik - (pull @ cov @ pull + np.linalg.slogdet(spread)[1]) / 2
        return mean + cov @ pull, (filtered + filtered.T) / 2, float(score)

    def _previous(self, phase: Array) -> list[int]:
        """The batch that each one follows, or -1."""
        latest: dict[int, int] = {}
        previous = []
        for batch, position in enumerate(phase.astype(int) % self.period):
            previous.append(latest.get(position, -1))
            latest[position] = batch
        return previous

    def _filter(self, seen: Observations, phase: Array) -> tuple[Array, Array, Array]:
        size = seen.point.shape[1]
        # The extra last row is the prior.
        mean, cov = np.zeros((2, len(phase) + 1, size)), np.zeros((2, len(phase) + 1, size, size))
        cov[1, -1], scores = self.prior_variance * np.eye(size), np.zeros(len(phase))
        for t, before in enumerate(self._previous(phase)):
            mean[:, t], cov[:, t] = self.predict(t, mean[1, before], cov[1, before])
            if t < len(seen.loglik):
                mean[1, t], cov[1, t], scores[t] = self.condition(mean[0, t], cov[0, t], evidence_at(seen, t))
        return mean, cov, scores

    def estimates(self, seen: Observations, phase: Array) -> Estimates:
        mean, cov, scores = self._filter(seen, phase)
        mean, cov = mean[:, :-1], cov[:, :-1]
        smooth, smooth_cov = mean[1].copy(), cov[1].copy()
        for t, before in reversed(list(enumerate(self._previous(phase)))):
            if before >= 0:
                transition = self.transitions[min(t, len(self.transitions) - 1)]
                regular = np.linalg.matrix_rank(transition) == len(transition)
                gain = cov[1, before] @ transition.T @ (invert(cov[0, t]) if regular else np.linalg.pinv(cov[0, t]))
                smooth[before] += gain @ (smooth[t] - mean[0, t])
                smooth_cov[before] += gain @ (smooth_cov[t] - cov[0, t]) @ gain.T
        paths = {
            "predicted": Path(mean[0], cov[0]),
            "filtered": Path(mean[1], cov[1]),
            "smoothed": Path(smooth, smooth_cov),
            "lasting": Path(smooth, smooth_cov),
        }
        return Estimates(paths, scores)

    def best_discount(self, seen: Observations, phase: Array) -> "Discounted":
        """The discount that predicts best, not counting the batches that are predicted from the prior."""
        counted = np.array(self._previous(phase)) >= 0
        trials = [replace(self, discount=float(discount), learned=True) for discount in _GRID[::-1]]
        return max(trials, key=lambda trial: trial._filter(seen, phase)[2][counted].sum())

    def paths(self, seen: Observations, phase: Array, ahead: Array, draws: int, rng: np.random.Generator) -> Array:
        """Draws [draw, batch, coefficient] for the last batch seen and then those with the phases `ahead`."""
        everything = np.concatenate([phase, ahead])
        mean, cov, _ = self._filter(seen, everything)
        previous, drawn = self._previous(everything), {}

        def noise(variance: Array) -> Array:
            return rng.standard_normal((draws, len(variance))) @ square_root(variance).T

        drawn[len(phase) - 1] = mean[1, len(phase) - 1] + noise(cov[1, len(phase) - 1])
        for t in range(len(phase), len(everything)):
            if previous[t] < 0:
                raise RemtideError(
                    f"With Discount, forecasts need a whole period of {self.period} batches to have been seen."
                )
            if previous[t] not in drawn:
                drawn[previous[t]] = mean[1, previous[t]] + noise(cov[1, previous[t]])
            transition = self.transitions[min(t, len(self.transitions) - 1)]
            drawn[t] = drawn[previous[t]] @ transition.T + noise((1 - self.discount) * cov[0, t])
        return np.stack([drawn[t] for t in range(len(phase) - 1, len(everything))], axis=1)
