"""`Discount`: Algorithm 1 of Vieira, Leenders and Mulder, on each batch's maximum likelihood estimate."""

import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from remtide.statespace.components.discount import DiscountedLevel
from remtide.statespace.coupling import Coupling
from remtide.statespace.filtering import Belief, filter_batches, paths_by_kind, smooth_batches
from remtide.statespace.kernels.kalman import Observations, System, Trace
from remtide.statespace.layout import Layout
from remtide.statespace.series import KINDS, Estimates, Path, padded, select
from remtide.statespace.setting import Setting
from remtide.support.arrays import Array, square_root
from remtide.support.errors import RemtideError, option

_GRID = 1 / (1 + np.exp(-np.linspace(-7, 7, 57)))  # the discounts that "learn" tries, evenly spaced as logits
_LARGEST_VARIANCE = 1e200


@dataclass(frozen=True, eq=False)
class Discount:
    """The paper's filter: each step forgets a fixed share of what is known.

    Args:
        discount: The share that is kept, above 0 and at most 1, or "learn" for the one that predicts best.
        transition: The matrix A in b_t = A b_(t-1) + noise, or one for each batch. The default is the
            identity. Forecasts past the end of a list repeat its last matrix.
        prior_variance: Of each coefficient before the first batch, about a mean of 0.

    Example:
        >>> fit = rt.fit_dynamic(events, formula, "1mo", dynamics=rt.Discount(0.9))
        >>> fit.dynamics.discount
        0.9
    """

    discount: float | Literal["learn"] = 0.99
    transition: ArrayLike | None = None
    prior_variance: float = 100

    def __post_init__(self) -> None:
        discount = self.discount
        if not (isinstance(discount, numbers.Real) and 0 < float(discount) <= 1) and str(discount) != "learn":
            raise RemtideError(f'The discount must be above 0 and at most 1, or "learn", not {discount!r}.')
        if not isinstance(self.prior_variance, numbers.Real) or not 0 < self.prior_variance < math.inf:
            raise RemtideError(f"prior_variance must be a positive number, not {self.prior_variance!r}.")


@dataclass(frozen=True, eq=False)
class Discounted:
    """A `Discount` applied to a model. With a `period`, the batches at each position in it form one series."""

    discount: float
    transitions: Array  # [1 or batch, coefficient, coefficient]
    prior_variance: float
    period: int = 1
    learned: bool = False

    @staticmethod
    def of(asked: Discount, names: list[str], periods: tuple[float, ...] | None, batches: int) -> "Discounted":
        """A discount that is to be learned is 1 until `with_best_discount` has chosen it."""
        if periods and (len(periods) > 1 or not periods[0].is_integer()):
            raise RemtideError(
                f"With Discount, period is one whole number of batches. For more, use {option('dynamics', 'auto')}."
            )
        return Discounted(
            discount=1.0 if asked.discount == "learn" else float(asked.discount),
            transitions=_transitions(asked.transition, names, batches),
            prior_variance=float(asked.prior_variance),
            period=int(periods[0]) if periods else 1,
        )

    @property
    def size(self) -> int:
        return self.transitions.shape[1]

    @property
    def periods(self) -> tuple[float, ...]:
        return (self.period,) if self.period > 1 else ()

    def estimates(self, observations: Observations, phase: Array) -> Estimates:
        mean = np.empty((len(KINDS), len(phase), self.size))
        cov = np.empty((*mean.shape, self.size))
        logliks = np.empty(len(phase))
        for batches, system, trace in self._filtered(observations, phase):
            smoothed = smooth_batches(system, trace)
            # Nothing here passes quickly, so the smoothed path is the lasting one too.
            smoothed = smoothed._replace(lasting_mean=smoothed.mean, lasting_cov=smoothed.cov)
            mean[:, batches], cov[:, batches] = paths_by_kind(trace, smoothed)
            logliks[batches] = trace.logliks
        cov = (cov + cov.mT) / 2
        return Estimates({kind: Path(mean[at], cov[at]) for at, kind in enumerate(KINDS)}, logliks)

    def with_best_discount(self, observations: Observations, phase: Array) -> "Discounted":
        """The discount that predicts best, not counting the batches that are predicted from the prior."""

        def loglik(trial: Discounted) -> float:
            return sum(trace.logliks[1:].sum() for _, _, trace in trial._filtered(observations, phase))

        return max((replace(self, discount=float(discount), learned=True) for discount in _GRID[::-1]), key=loglik)

    def paths(
        self, observations: Observations, phase: Array, ahead: Array, draws: int, rng: np.random.Generator
    ) -> Array:
        """Draws [draw, batch, coefficient] for the last batch observed, and then those with the phases `ahead`."""
        observed = len(phase)
        every_phase = np.concatenate([phase, ahead])
        paths = self.estimates(padded(observations, len(ahead)), every_phase).paths
        follows: dict[int, int] = {}
        for batches in self._series(every_phase):
            follows |= zip(batches[1:].tolist(), batches.tolist(), strict=False)

        def noise(cov: Array) -> Array:
            return rng.standard_normal((draws, self.size)) @ square_root(cov).T

        def as_filtered(batch: int) -> Array:
            return paths["filtered"].mean[batch] + noise(paths["filtered"].cov[batch])

        drawn = {observed - 1: as_filtered(observed - 1)}
        for batch in range(observed, len(every_phase)):
            if batch not in follows:
                raise RemtideError(
                    f"With Discount, forecasts need a whole period of {self.period} batches to have been seen."
                )
            previous = follows[batch]
            if previous not in drawn:
                drawn[previous] = as_filtered(previous)
            shock = noise((1 - self.discount) * paths["predicted"].cov[batch])
            drawn[batch] = drawn[previous] @ self._transitions_into(np.array(batch)).T + shock
        return np.stack([drawn[batch] for batch in range(observed - 1, len(every_phase))], axis=1)

    def _series(self, phase: Array) -> list[Array]:
        """The batches at each position in the period."""
        positions = phase.astype(int) % self.period
        order = np.argsort(positions, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(positions[order])) + 1)

    def _transitions_into(self, batches: Array) -> Array:
        return self.transitions[np.minimum(batches, len(self.transitions) - 1)]

    def _filtered(self, observations: Observations, phase: Array) -> Iterator[tuple[Array, System, Trace]]:
        """Each series' batches, its system, and what the filter finds."""
        level = DiscountedLevel(self.discount)
        layout = Layout((level,), self.size)
        setting = Setting({level.name: np.zeros(self.size)}, {level.name: np.empty(0)}, {})
        motion = layout.motion(setting.shape)
        uncoupled = Coupling.of(np.zeros(2), np.eye(self.size), np.zeros(self.size))
        for batches in self._series(phase):
            transitions = self._transitions_into(batches)
            carry = transitions - np.eye(self.size)
            system, _ = layout.system(motion, uncoupled, setting, layout.loadings(batches), carry)
            # The paper's prior is of a batch before the first.
            first_cov = self.prior_variance / self.discount * transitions[0] @ transitions[0].T
            trace, _ = filter_batches(system, select(observations, batches), Belief(np.zeros(self.size), first_cov))
            if not trace.predicted_cov.max() <= _LARGEST_VARIANCE:
                raise RemtideError("The state's variance overflows. Use a larger discount or a stabler transition.")
            yield batches, system, trace


def _transitions(given: ArrayLike | None, names: list[str], batches: int) -> Array:
    size = len(names)
    try:
        matrices = np.array(np.eye(size) if given is None else given, float, ndmin=3)
    except (TypeError, ValueError):
        matrices = np.empty((0, 0, 0))
    if matrices.shape[1:] != (size, size) or not np.isfinite(matrices).all():
        raise RemtideError(
            f"The transition must be a {size} by {size} matrix over {', '.join(names)}, or a list of them."
        )
    if 1 < len(matrices) < batches:
        raise RemtideError(f"There are {len(matrices)} transition matrices for {batches} batches. Give one for each.")
    return matrices
