"""Dynamics whose parts are settled: estimates, the online filter, and paths into the future."""

from dataclasses import dataclass, field, replace

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.inference.newton import invert
from remtide.statespace.kernels.kalman import LEVEL, NOISE, SWING, TREND, Observations
from remtide.statespace.series import KINDS, Estimates, Path, silent, stacked
from remtide.statespace.smoother import Belief, Smoother
from remtide.statespace.structure import Setting, Structure
from remtide.support.arrays import Array, half_width, square_root
from remtide.support.parallel import thread_map

_MOST_LOG_WIDENING = 0.5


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
        return f"<learned dynamics of {self.structure.size} coefficients>"

    def step(self, phase: float, before: Belief | None, evidence: Evidence | None) -> tuple[Evidence, Belief]:
        """The prediction for one batch, as a prior, and the belief after its evidence."""
        seen = stacked([evidence or silent(self.structure.size)])
        smoother = Smoother(self.structure, seen, np.array([phase]), before)
        smoother.filter(self.mode)
        mean, cov = smoother.restore(smoother.trace.mean[0], smoother.trace.cov[0])
        return Evidence.gaussian(mean[0], invert(cov[0])), smoother.belief

    def belief_before_last(self, seen: Observations, phase: Array) -> Belief | None:
        if len(phase) == 1:
            return None
        smoother = Smoother(self.structure, Observations(*(values[:-1] for values in seen)), phase[:-1])
        smoother.filter(self.mode)
        return smoother.belief

    @property
    def moves_activity(self) -> bool:
        """Whether it is the overall rate that moves, rather than the baseline itself."""
        return bool(self.structure.lean.any())

    @property
    def typical(self) -> Setting:
        """One setting that smooths about as much as the draws do together."""
        sd = np.sqrt(np.mean([draw.sd**2 for draw in self.draws], axis=0))
        return Setting(sd, np.mean([draw.shape for draw in self.draws], axis=0), self.mode.jumps)

    def static(self) -> "Learned":
        """The same prior, with nothing allowed to move."""
        still = Setting(self.mode.sd * 0, self.mode.shape, self.mode.jumps)
        return Learned(self.structure, still, [still], [still])

    def holding(self, coefficient: int) -> "Learned":
        """The same, with one coefficient held constant."""
        structure, kept = self.structure, np.arange(self.structure.size) != coefficient
        if coefficient == 0 and structure.lean.any():
            # The baseline itself, rather than the activity, must now be what does not move.
            variance = structure.prior_variance + ~kept * (structure.lean**2 @ structure.prior_variance)
            structure = replace(
                structure, lean=0 * structure.lean, first_lean=0 * structure.lean, prior_variance=variance
            )
        mode, *draws = (replace(setting, sd=setting.sd * kept) for setting in (self.mode, *self.draws[::4]))
        return Learned(structure, mode, draws, draws[:1])

    def estimates(self, seen: Observations, phase: Array) -> Estimates:
        """The mean over the draws, with the mean squared error about it over the cautious ones."""
        first = Smoother(self.structure, seen, phase, keeps_lasting=True)

        def sums(draws: list[Setting]) -> tuple[Array, Array, Array]:
            smoother = first.copy()
            trace, scores = smoother.trace, np.full(len(phase), -np.inf)
            mean, second = np.zeros_like(trace.mean), np.zeros_like(trace.cov)
            for setting in draws:
                smoother.filter(setting)
                smoother.smooth()
                mean += trace.mean
                second += trace.cov + trace.mean[..., :, None] * trace.mean[..., None, :]
                scores = np.logaddexp(scores, trace.score)
            return mean / len(draws), second / len(draws), scores - np.log(len(draws))

        (mean, _, scores), (centre, second, _) = thread_map(sums, [self.draws, self.cautious])
        cross = mean[..., :, None] * (centre - mean / 2)[..., None, :]
        mean, cov = first.restore(mean, second - cross - cross.mT)
        if self.structure.skewness is not None:
            cov = _widened_for_skewness(cov, self.structure.skewness)
        return Estimates({kind: Path(mean[k], cov[k]) for k, kind in enumerate(KINDS)}, scores)

    def paths(self, seen: Observations, phase: Array, ahead: Array, draws: int, rng: np.random.Generator) -> Array:
        """Draws [draw, batch, coefficient] for the last batch seen and then those with the phases `ahead`."""
        structure, size = self.structure, self.structure.size
        smoother = Smoother(structure, seen, phase)
        loadings, adding = structure.loadings(ahead), np.eye(size)[structure.loads_on]
        paths = np.empty((draws, 1 + len(ahead), size))
        order = rng.permutation(len(self.draws))
        for k in range(min(len(self.draws), draws)):
            own = paths[k :: len(self.draws)]
            smoother.filter(self.draws[order[k]])
            system, trace, mean, cov = smoother.system, smoother.trace, smoother.belief.mean, smoother.belief.cov
            # The last batch's coefficients hold its own noise, so they are drawn together with the state.
            cross = trace.cross[-1].T @ trace.shrink[-1]
            joint = square_root(np.block([[cov, cross], [cross.T, trace.cov[1, -1]]]))
            drawn = np.append(mean, trace.mean[1, -1]) + rng.standard_normal((len(own), len(joint))) @ joint.T
            state, own[:, 0] = drawn[:, :-size], drawn[:, -size:]
            for values in (state, own[:, 0]):
                values[:, 0] += values[:, :size] @ (smoother.leans[-1] - smoother.leans[-2])
            roots = np.array([square_root(block) for block in system.blocks[: NOISE + 1]])
            scores = smoother.smooth().level_r[system.jumps]
            past_jumps = (system.blocks[NOISE + 1 :] @ scores[..., None])[..., 0]
            for step, loading in enumerate(loadings, 1):
                moves = np.einsum("bpq,dbq->bdp", roots, rng.standard_normal((len(own), len(roots), size)))
                # Sudden changes go on happening, as often and as large as they have been.
                shape = (len(own), len(past_jumps))
                jumps = (rng.standard_normal(shape) * (rng.random(shape) < 1 / len(phase))) @ past_jumps
                state[:, :size] += state[:, size : 2 * size] + jumps
                seasonal = rng.standard_normal((len(own), len(system.seasonal_steps))) * np.sqrt(system.seasonal_steps)
                state = state * system.decay + np.hstack([moves[LEVEL], moves[TREND], moves[SWING], seasonal])
                own[:, step] = (state * loading) @ adding + moves[NOISE]
        return structure.centre + paths @ structure.basis(smoother.leans[-1]).T


def _widened_for_skewness(cov: Array, skewness: Array) -> Array:
    """Allow for information that fades across the band, as it does when few events have a rare statistic.

    Such events bound an effect far better on one side than on the other, which a quadratic cannot show. The error
    becomes the geometric mean of those at the estimate and at the band's looser edge. With many events they agree.
    """
    reach = half_width(0.95) * np.sqrt(np.maximum(np.diagonal(cov, axis1=-2, axis2=-1), 0))
    factor = np.exp(np.minimum(skewness * reach / 4, _MOST_LOG_WIDENING))
    return cov * factor[..., :, None] * factor[..., None, :]
