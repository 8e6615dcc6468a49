"""Running the filter and the smoother on some evidence, again and again under other settings."""

import copy
from dataclasses import dataclass

import numpy as np

from remtide.statespace.kernels.kalman import SWING, TREND, Observations, Scores, Trace, run_filter, run_smoother
from remtide.statespace.series import KINDS
from remtide.statespace.structure import COMPENSATION, CORRELATION, DAMPING, PERSISTENCE, Setting, Structure, squashed
from remtide.support.arrays import Array


@dataclass(frozen=True)
class Belief:
    """The state after some batches, in standard units."""

    batches: int
    mean: Array
    cov: Array
    leans: Array  # of the last batch, and of the next


class Smoother:
    """For the batches that follow `before`, or for all from the first. The lasting path is made only if asked."""

    def __init__(
        self,
        structure: Structure,
        seen: Observations,
        phase: Array,
        before: Belief | None = None,
        keeps_lasting: bool = False,
    ) -> None:
        self.structure, self.before, self.loadings = structure, before, structure.loadings(phase)
        previous, first = (structure.first_lean,) * 2 if before is None else before.leans
        self.leans = np.vstack([previous, structure.leans(seen.information, first)])
        self.shear, self.basis = np.diff(self.leans[:-1], axis=0), structure.basis(self.leans[1:-1])
        if structure.dispersion:
            seen = structure.dispersion.tempered(seen)
        point = np.linalg.solve(self.basis, (seen.point - structure.centre)[..., None])[..., 0].copy()
        gradient = (seen.gradient[:, None] @ self.basis)[:, 0]
        information = self.basis.mT @ seen.information @ self.basis
        self.seen = Observations(point, seen.loglik, gradient, information)
        count, size, states = len(phase), structure.size, len(structure.loads_on)
        self.trace = Trace(
            np.zeros((len(KINDS), count, size)),
            np.zeros((len(KINDS), count, size, size)),
            np.zeros(count),
            np.zeros((count, size)),
            np.zeros((count, size, size)),
            np.zeros((count, size, size)),
            np.zeros((count, size, states)),
            np.zeros((2, size, states)),
            np.zeros((count if keeps_lasting else 0, size, states)),
        )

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

    def restore(self, mean: Array, cov: Array) -> tuple[Array, Array]:
        """[..., batch, coefficient] from standard units."""
        return self.structure.centre + (self.basis @ mean[..., None])[..., 0], self.basis @ cov @ self.basis.mT

    def filter(self, setting: Setting) -> float:
        """The log marginal likelihood. It leaves `system`, `trace`, and the `belief` after the last batch."""
        self.system, cov = self.structure.system(setting, self.loadings, self.shear)
        before = self.before or Belief(0, np.zeros(len(cov)), cov, self.leans)
        self.belief = Belief(
            before.batches + len(self.loadings), before.mean.copy(), before.cov.copy(), self.leans[-2:]
        )
        run_filter(self.system, self.seen, before.batches, self.belief.mean, self.belief.cov, self.trace)
        total = float(self.trace.score.sum())
        return total if np.isfinite(total) else -np.inf

    def smooth(self) -> Scores:
        """Follows `filter`."""
        count, size, states = self.trace.cross.shape
        scores = Scores(
            np.zeros(states),
            np.zeros((states, states)),
            np.zeros_like(self.system.blocks),
            np.zeros(states - 3 * size),
            np.zeros((count, size)),
            np.zeros((count, size, size)),
            np.zeros((3, size, size)),
        )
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
