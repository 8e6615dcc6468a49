"""Dynamics whose components are settled: estimates, the online filter, and paths into the future."""

from dataclasses import dataclass, field, replace

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.inference.newton import invert
from remtide.statespace.filtering import paths_by_kind, smooth_batches
from remtide.statespace.future import draw_future
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.series import KINDS, Estimates, Path, select, silent, stacked
from remtide.statespace.setting import Setting
from remtide.statespace.standardised import Checkpoint, Standardised
from remtide.statespace.structure import Structure
from remtide.support.arrays import Array, half_width
from remtide.support.parallel import side_by_side

_MOST_LOG_WIDENING = 0.5
_THINNING = 4  # of the draws, where only predictive likelihoods are wanted


@dataclass(frozen=True, eq=False, repr=False)
class Learned:
    """A fit's `dynamics`. Passing it to `fit_dynamic` uses it again without learning."""

    structure: Structure
    mode: Setting  # decides where each batch's evidence is evaluated
    draws: list[Setting]  # from the posterior; estimates average over them
    cautious: list[Setting]  # from that under the cautious prior; bands average over them
    season_gains: dict[float, float] = field(default_factory=dict)  # of those that were tried unasked
    # Learned from tempered evidence, where the errors are robust: the movement that the actors share.
    shared: "Learned | None" = None

    def __repr__(self) -> str:
        return f"<learned dynamics of {self.size} coefficients>"

    @property
    def size(self) -> int:
        return self.structure.size

    @property
    def periods(self) -> tuple[float, ...]:
        return self.structure.periods

    @property
    def moves_activity(self) -> bool:
        """Whether it is the overall rate that moves, rather than the baseline itself."""
        return self.structure.has_activity

    @property
    def typical(self) -> Setting:
        """One setting that smooths about as much as the draws do together."""
        sd = {name: np.sqrt(np.mean([draw.sd[name] ** 2 for draw in self.draws], axis=0)) for name in self.mode.sd}
        shape = {name: np.mean([draw.shape[name] for draw in self.draws], axis=0) for name in self.mode.shape}
        return Setting(sd, shape, self.mode.batch)

    def step(self, phase: float, before: Checkpoint | None, evidence: Evidence | None) -> tuple[Evidence, Checkpoint]:
        """The prediction for one batch, as a prior, and the checkpoint after its evidence."""
        series = Standardised.of(self.structure, stacked([evidence or silent(self.size)]), np.array([phase]), before)
        _, trace, after = series.filtered(self.mode)
        mean, cov = series.restore(trace.predicted_mean, trace.predicted_cov)
        return Evidence.gaussian(mean[0], invert(cov[0])), series.checkpoint(after)

    def checkpoint_before_last(self, observations: Observations, phase: Array) -> Checkpoint | None:
        if len(phase) == 1:
            return None
        series = Standardised.of(self.structure, select(observations, slice(-1)), phase[:-1])
        _, _, after = series.filtered(self.mode)
        return series.checkpoint(after)

    def static(self) -> "Learned":
        """The same prior, with nothing allowed to move."""
        still = self.mode.moving_only(np.zeros(self.size, bool))
        return Learned(self.structure, still, [still], [still])

    def holding(self, coefficient: int) -> "Learned":
        """The same, with one coefficient held constant."""
        structure = self.structure
        if coefficient == 0 and structure.has_activity:
            # The baseline itself, rather than the activity, must now be what does not move.
            variance = structure.prior_variance.copy()
            variance[0] += structure.mean_statistics**2 @ structure.prior_variance
            zeros = np.zeros(self.size)
            structure = replace(structure, mean_statistics=zeros, first_mean_statistics=zeros, prior_variance=variance)
        others = np.arange(self.size) != coefficient
        draws = [draw.moving_only(others) for draw in self.draws[::_THINNING]]
        return Learned(structure, self.mode.moving_only(others), draws, draws[:1])

    def estimates(self, observations: Observations, phase: Array) -> Estimates:
        return self.estimates_of(Standardised.of(self.structure, observations, phase))

    def estimates_of(self, series: Standardised) -> Estimates:
        """The mean over the draws, with the mean squared error about it over the cautious ones."""
        if self.cautious == self.draws:
            usual = cautious = _mixture(series, self.draws)
        else:
            usual, cautious = side_by_side(
                lambda: _mixture(series, self.draws), lambda: _mixture(series, self.cautious)
            )
        # E (b - m)(b - m)' = E b b' - m (E b - m / 2)' - its transpose
        cross = usual.mean[..., :, None] * (cautious.mean - usual.mean / 2)[..., None, :]
        mean, cov = series.restore(usual.mean, cautious.second_moments - cross - cross.mT)
        if self.structure.information_slope is not None:
            cov = _widened_for_fading(cov, self.structure.information_slope)
        return Estimates({kind: Path(mean[at], cov[at]) for at, kind in enumerate(KINDS)}, usual.logliks)

    def paths(
        self, observations: Observations, phase: Array, ahead: Array, draws: int, rng: np.random.Generator
    ) -> Array:
        """Draws [draw, batch, coefficient] for the last batch observed, and then those with the phases `ahead`."""
        series = Standardised.of(self.structure, observations, phase)
        loadings = self.structure.layout.loadings(ahead)
        paths = np.empty((draws, 1 + len(ahead), self.size))
        # The settings take turns, in a random order.
        for turn, at in enumerate(rng.permutation(len(self.draws))[:draws]):
            own = paths[turn :: len(self.draws)]
            own[:] = draw_future(series, self.draws[at], loadings, len(own), rng)
        return self.structure.centre + paths @ self.structure.basis(series.running_means[-1]).T


@dataclass(frozen=True)
class _Mixture:
    """Over some settings with equal weights, in standard units."""

    mean: Array  # [kind, batch, coefficient]
    second_moments: Array  # [kind, batch, coefficient, coefficient]
    logliks: Array  # [batch]: predictive


def _mixture(series: Standardised, settings: list[Setting]) -> _Mixture:
    size = series.structure.size
    total = np.zeros((len(KINDS), len(series), size))
    second_moments = np.zeros((*total.shape, size))
    logliks = np.full(len(series), -np.inf)
    for setting in settings:
        system, trace, _ = series.filtered(setting, lasting=True)
        mean, cov = paths_by_kind(trace, smooth_batches(system, trace))
        total += mean
        second_moments += cov + mean[..., :, None] * mean[..., None, :]
        logliks = np.logaddexp(logliks, trace.logliks)
    count = len(settings)
    return _Mixture(total / count, second_moments / count, logliks - np.log(count))


def _widened_for_fading(cov: Array, information_slope: Array) -> Array:
    """Allow for information that fades across the band, as it does when few events have a rare statistic.

    Such events bound an effect far better on one side than on the other, which a quadratic cannot show. The error
    becomes the geometric mean of those at the estimate and at the band's looser edge. With many events they agree.
    """
    reach = half_width(0.95) * np.sqrt(np.maximum(np.diagonal(cov, axis1=-2, axis2=-1), 0))
    factor = np.exp(np.minimum(information_slope * reach / 4, _MOST_LOG_WIDENING))
    return cov * factor[..., :, None] * factor[..., None, :]
