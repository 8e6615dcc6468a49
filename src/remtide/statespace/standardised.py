"""Some batches' evidence in a structure's standard units, ready to be filtered under any setting."""

from dataclasses import dataclass

import numpy as np

from remtide.statespace.coupling import COUPLING
from remtide.statespace.filtering import Belief, filter_batches, marginal_loglik, smooth_batches, total_loglik
from remtide.statespace.kernels.kalman import Observations, Smoothed, System, Trace
from remtide.statespace.setting import Setting
from remtide.statespace.structure import Structure
from remtide.support.arrays import Array

# What a run of the filter costs beside its arithmetic, in multiplications.
_COST_OF_A_CALL = 300_000
_STATES_OF_OVERHEAD = 20


@dataclass(frozen=True)
class Checkpoint:
    """All that it takes to filter on after some batches."""

    belief: Belief
    running_means: Array  # [(of the last batch, of the next), coefficient]


@dataclass(frozen=True)
class Gradient:
    """Of the log marginal likelihood, by the name of a component."""

    by_log_sd: dict[str, Array]
    by_shape: dict[str, Array]  # only where it comes without running the filter again


@dataclass(frozen=True, eq=False)
class Standardised:
    structure: Structure
    observations: Observations
    loadings: Array  # [batch, state]
    running_means: Array  # [the batch before the first, each batch, the one after the last; coefficient]
    basis: Array  # [batch, coefficient, coefficient]
    carry: Array  # as `System` has it
    earlier: Belief | None  # after the batches before these, if there are any
    shows_season: bool = False  # the seasonal part of the path takes the place of the lasting part

    @staticmethod
    def of(
        structure: Structure, observations: Observations, phase: Array, checkpoint: Checkpoint | None = None
    ) -> "Standardised":
        """For the batches that follow the checkpoint, or for all from the first."""
        previous = first = structure.first_mean_statistics
        if checkpoint:
            previous, first = checkpoint.running_means
        means = np.vstack([previous, structure.running_means(observations.information, first)])
        basis = structure.basis(means[1:-1])
        # As the means move, the same coefficients give another activity: it gains their change times the effects.
        carry = np.zeros(basis.shape)
        carry[:, 0] = np.diff(means[:-1], axis=0)
        if structure.dispersion:
            observations = structure.dispersion.tempered(observations)
        standard = Observations(
            point=np.linalg.solve(basis, (observations.point - structure.centre)[..., None])[..., 0].copy(),
            loglik=observations.loglik,
            gradient=(observations.gradient[:, None] @ basis)[:, 0],
            information=basis.mT @ observations.information @ basis,
        )
        loadings = structure.layout.loadings(phase)
        return Standardised(
            structure, standard, loadings, means, basis, carry, checkpoint.belief if checkpoint else None
        )

    def __len__(self) -> int:
        return len(self.loadings)

    @property
    def cost(self) -> float:
        """Roughly the multiplications of one run of the filter."""
        states = self.loadings.shape[1]
        return len(self) * (self.structure.size + 2.0) * (states + _STATES_OF_OVERHEAD) ** 2 + _COST_OF_A_CALL

    def restore(self, mean: Array, cov: Array) -> tuple[Array, Array]:
        """Means [..., batch, coefficient] and their covariances, from standard units."""
        return self.structure.centre + (self.basis @ mean[..., None])[..., 0], self.basis @ cov @ self.basis.mT

    def checkpoint(self, after: Belief) -> Checkpoint:
        return Checkpoint(after, self.running_means[-2:])

    def system(self, setting: Setting) -> tuple[System, Belief]:
        """The system, and the belief from which to filter."""
        structure = self.structure
        coupling, motion = structure.under(setting.shape)
        system, first_cov = structure.layout.system(motion, coupling, setting, self.loadings, self.carry)
        if self.shows_season:
            system = system._replace(lasting=self.loadings * structure.layout.is_seasonal)
        if self.earlier:
            return system, self.earlier
        first_cov[: structure.size, : structure.size] += structure.prior_cov
        return system, Belief(np.zeros(len(first_cov)), first_cov)

    def loglik(self, setting: Setting) -> float:
        """The log marginal likelihood."""
        system, before = self.system(setting)
        return marginal_loglik(system, self.observations, before)

    def filtered(self, setting: Setting, lasting: bool = False) -> tuple[System, Trace, Belief]:
        """The system, what the filter finds under it, and the belief after the last batch."""
        system, before = self.system(setting)
        return system, *filter_batches(system, self.observations, before, lasting)

    def smoothed(self, setting: Setting) -> Smoothed:
        system, trace, _ = self.filtered(setting)
        return smooth_batches(system, trace)

    def loglik_and_gradient(self, setting: Setting) -> tuple[float, Gradient]:
        """The smoother gives the derivative by every covariance of the system, and the chain rule the rest."""
        layout = self.structure.layout
        coupling, motion = self.structure.under(setting.shape)
        sds = layout.sds(setting)
        system, trace, _ = self.filtered(setting)
        smoothed = smooth_batches(system, trace)
        by_first_cov = (np.outer(smoothed.state_score, smoothed.state_score) - smoothed.state_information) / 2

        # Through the states' independent variances.
        by_log_first_variances = np.diag(by_first_cov) * motion.first_variances * layout.squared_sds(sds)
        by_log_variances = smoothed.by_variance * system.variances
        by_log_sd = {component.name: np.zeros(layout.size) for component in layout.components}
        by_shape = {}
        for component, span in layout.spans.items():
            by_log_square = by_log_first_variances[span] + by_log_variances[span]
            by_log_sd[component.name] += 2 * np.bincount(layout.loads_on[span], by_log_square, layout.size)
            by_own_shape = component.shape_gradient(by_log_first_variances[span], by_log_variances[span])
            if by_own_shape is not None:
                by_shape[component.name] = by_own_shape

        # Through the shocks, and the stationary covariances that they have built up before the first batch.
        by_shock = smoothed.by_shock
        for shock, span, piling_up in motion.stationary:
            by_shock[shock] += by_first_cov[span, span] * piling_up
        of_shocks, by_shape[COUPLING] = coupling.gradient(sds[: len(layout.shocked)], by_shock)
        for component, of_shock in zip(layout.shocked, of_shocks, strict=True):
            by_log_sd[component.name] += of_shock
        return total_loglik(trace), Gradient(by_log_sd, by_shape)
