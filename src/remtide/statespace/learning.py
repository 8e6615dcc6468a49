"""Learning how much each part moves, by marginal likelihood. Only evidence is seen here."""

import math
from dataclasses import dataclass, replace

import numpy as np

from remtide.statespace.drift import Drift, Prior, make_prior
from remtide.statespace.kernels.kalman import NOISE, Observations
from remtide.statespace.smoother import Smoother
from remtide.statespace.structure import DAMPING, PERSISTENCE, Setting, Structure
from remtide.support.arrays import Array
from remtide.support.ascent import ascend
from remtide.support.progress import track

# Budgets are in multiplications, never in seconds, so that every machine learns the same.
_SAMPLING_BUDGET = 5e9
_SWEEPS = 40
_MOST_CHANGES = 10
_LARGEST_SD = 10.0  # in standard units; further out than this no quadratic holds
_GRID = 0.01  # optima are rounded to it, so that rounding in the evidence cannot show in the result


@dataclass(frozen=True, eq=False)
class Candidate:
    """One choice of seasons and changes, at its best setting."""

    smoother: Smoother
    prior: Prior
    setting: Setting
    score: float


@dataclass(frozen=True, eq=False)
class Learner:
    drift: Drift
    wishes: Array
    seen: Observations
    phase: Array
    events: int
    slivers: Array  # batches too short to learn from: one message to three people would look like a flood

    def candidate(self, structure: Structure, jumps: Array, start: Setting | None = None, steps: int = 40) -> Candidate:
        point, *rest = self.seen
        seen = Observations(point, *((values.T * ~self.slivers).T.copy() for values in rest))
        smoother = Smoother(structure, seen, self.phase)
        prior = make_prior(self.drift, self.wishes, structure, len(self.phase), self.events, len(jumps))
        return _optimise(smoother, prior, start or prior.start(jumps), steps)

    def with_supported_seasons(self, best: Candidate) -> tuple[Candidate, dict[float, float]]:
        """Drop each season, longest first, that does not earn its place. Also returns what each gained."""
        gains = {}
        for period in best.smoother.structure.periods[::-1]:
            structure, setting = best.smoother.structure, best.setting
            at = structure.periods.index(period)
            simpler = replace(structure, periods=tuple(other for other in structure.periods if other != period))
            shape = np.delete(setting.shape, PERSISTENCE + structure.size + 2 * at + np.arange(2))
            start = Setting(np.delete(setting.sd, NOISE + 1 + len(setting.jumps) + at, 0), shape, setting.jumps)
            without = self.candidate(simpler, setting.jumps, start, 15)
            gains[period] = best.score - without.score
            best = best if gains[period] > 3 else without
        return best, gains

    def with_changes(self, best: Candidate) -> Candidate:
        """Add sudden changes while the marginal likelihood pays for searching over every batch."""
        price = math.log(len(self.phase)) + 0.4 * self.wishes.shape[1]
        movable = self.wishes[NOISE + 1] != 0
        most = _MOST_CHANGES if best.smoother.cost < 2e7 else 2
        while movable.any() and len(self.phase) >= 6 and len(best.setting.jumps) < most:
            batch, sd, gain = _likeliest_jump(best.smoother, best.setting, movable)
            # The other parts have already bent to the change, so its gain here understates it.
            if gain < (0.5 if best.smoother.cost < 2e7 else price / 2):
                break
            start = best.setting.with_jump(batch, sd)
            trial = self.candidate(best.smoother.structure, start.jumps, start, 20)
            without = trial.setting.changed("sd", (NOISE + len(start.jumps),), 0.0)
            redated, _, _ = _likeliest_jump(trial.smoother, without.changed("jumps", -1, -9), movable)
            if redated != batch:
                start = trial.setting.changed("jumps", -1, redated)
                trial = max(
                    trial, self.candidate(best.smoother.structure, start.jumps, start, 10), key=lambda c: c.score
                )
            if trial.score - best.score < price:
                break
            best = trial
        return best


def _likeliest_jump(smoother: Smoother, setting: Setting, movable: Array) -> tuple[int, Array, float]:
    """The batch at which a jump would gain most, looking back over the whole series; its sd; the gain."""
    smoother.filter(setting)
    scores, size = smoother.smooth(), smoother.structure.size
    identity, lean = np.eye(size), smoother.structure.lean
    # One effect alone, with or without the baseline making up for it; or all of them.
    alone = np.vstack([identity, identity + np.outer(lean, identity[0])])[np.tile(movable, 2)]
    r, n = scores.level_r @ alone.T, np.einsum("kp,tpq,kq->tk", alone, scores.level_n, alone)
    spread = np.maximum(1 + 0.25 * n, 1)
    single = (0.25 * r**2 / spread - np.log(spread)) / 2
    r_all = scores.level_r[:, movable]
    spread_all = identity[movable][:, movable] + 0.25 * scores.level_n[:, movable][:, :, movable]
    sizes = 0.25 * np.linalg.solve(spread_all, r_all[..., None])[..., 0]
    gains = np.maximum(single.max(axis=1), ((r_all * sizes).sum(axis=1) - np.linalg.slogdet(spread_all)[1]) / 2)
    # A jump at the last batch cannot be told from its noise.
    gains[[0, -1]] = -np.inf
    gains[setting.jumps[setting.jumps >= 0]] = -np.inf
    batch, sd = int(gains.argmax()), np.zeros(size)
    sd[movable] = np.clip(np.abs(sizes[batch]) * 1.5, 0.02, _LARGEST_SD / 2)
    return batch, sd, float(gains[batch])


def _optimise(smoother: Smoother, prior: Prior, start: Setting, steps: int) -> Candidate:
    """The mode over the log sds, with every learned part switched on, and over the shape."""
    free, free_shape = prior.free, prior.free_shape
    mean = np.concatenate([prior.log_sd[0][free], prior.shape[0][free_shape]])
    # A part that is not needed should be able to sink out of the way, so the prior is wider below its mean.
    above = np.concatenate([prior.log_sd[1][free], prior.shape[1][free_shape]])
    below = np.concatenate([4 * prior.log_sd[1][free], prior.shape[1][free_shape]])
    positions = np.flatnonzero(free_shape)
    by_difference = free.sum() + np.flatnonzero((positions >= PERSISTENCE) & (positions < PERSISTENCE + free.shape[1]))
    held = free.sum() + np.flatnonzero(positions == DAMPING)

    def setting_at(x: Array) -> Setting:
        sd = prior.fixed.copy()
        sd[free] = np.exp(x[: free.sum()])
        return prior.with_shape(replace(start, sd=sd), x[free.sum() :])

    def objective(x: Array) -> tuple[float, Array]:
        setting = setting_at(x)
        value = smoother.filter(setting)
        if not math.isfinite(value) or (setting.sd[free] > _LARGEST_SD).any():
            return -math.inf, x
        by_sd, by_shape = smoother.gradient(setting)
        gradient = np.concatenate([by_sd[free], by_shape[free_shape]])
        for at in by_difference:
            gradient[at] = (smoother.filter(setting_at(x + 1e-3 * (np.arange(len(x)) == at))) - value) / 1e-3
        pull = (x - mean) / np.where(x > mean, above, below) ** 2
        gradient -= pull
        gradient[held] = 0.0
        return value - float(pull @ (x - mean)) / 2, gradient

    x = np.concatenate([np.log(np.maximum(start.sd[free], 1e-8)), start.shape[free_shape]])
    if len(x):
        x = np.round(ascend(objective, x, steps) / _GRID) * _GRID
    pull = (x - mean) / np.where(x > mean, above, below)
    return Candidate(smoother, prior, setting_at(x), smoother.filter(setting_at(x)) - float(pull @ pull) / 2)


def draw_settings(best: Candidate, prior: Prior, jumps_move: bool) -> list[Setting]:
    """Settings from their posterior under this prior, by Metropolis steps from the mode."""
    sites = [("sd", tuple(at)) for at in np.argwhere(prior.free)]
    sites += [("shape", (at,)) for at in range(prior.free_shape.sum())]
    sites += [("jumps", (at,)) for at in range(len(best.setting.jumps) * jumps_move)]
    if not sites:
        return [best.setting]
    sweeps = int(np.clip(_SAMPLING_BUDGET / (best.smoother.cost * len(sites)), 2, _SWEEPS))
    rng = np.random.default_rng(0)
    smoother = best.smoother.copy()
    current = best.setting
    value = smoother.filter(current)
    draws = []
    for sweep in track(range(sweeps), "Learning the dynamics", sweeps):
        # The first sweep only switches parts off. So where few can be afforded, the mode is among the draws.
        for field, at in sites if sweep else [(field, at) for field, at in sites if field == "sd" and prior.off[at]]:
            proposal, log_ratio = _propose(prior, current, field, at, rng, sweep == 0)
            threshold = math.log(rng.random()) - log_ratio
            inside = field != "jumps" or 0 < proposal.jumps[at] < len(smoother.loadings)
            inside &= field != "sd" or proposal.sd[at] <= _LARGEST_SD
            if inside and (proposed := smoother.filter(proposal)) - value > threshold:
                current = proposal
                value = proposed
        draws.append(current)
    return draws[sweeps // 6 :]


def _propose(
    prior: Prior, setting: Setting, field: str, at: tuple[int, ...], rng: np.random.Generator, first: bool
) -> tuple[Setting, float]:
    """A change at one site, and the log of the prior's ratio over the proposal's."""
    choice, normal = rng.random(), rng.standard_normal()
    if field == "jumps":
        return setting.changed(field, at, setting.jumps[at] + round(1.5 * normal)), 0.0
    if field == "shape":
        values = setting.shape[prior.free_shape]
        mean, sd = prior.shape[:, prior.free_shape][:, at[0]]
        old, values[at] = values[at], values[at] + 0.6 * sd * normal
        return prior.with_shape(setting, values), ((old - mean) ** 2 - (values[at] - mean) ** 2) / (2 * sd**2)
    mean, sd, off, old = prior.log_sd[0][at], prior.log_sd[1][at], prior.off[at], setting.sd[at]
    if off and (choice < 0.4 or first or not old):
        # Switch off, which is tried 4 times in 10, or on at a value from the prior, which always is.
        odds = math.log(off / (1 - off) / 0.4)
        switched = setting.changed(field, at, 0.0 if old else math.exp(mean + sd * normal))
        return switched, odds if old else -odds
    new = math.log(old) + (0.4 if choice < 0.7 else 1.5) * normal
    return setting.changed(field, at, math.exp(new)), ((math.log(old) - mean) ** 2 - (new - mean) ** 2) / (2 * sd**2)
