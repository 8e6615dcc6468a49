"""Approximate draws of the setting from its posterior, by Metropolis steps that change one hyperparameter at a time.

The state is integrated out by the filter, so the likelihood of a setting is the marginal one. Each proposal comes with
the log of all else in the acceptance ratio: the prior's ratio, and the ratio of the chances of proposing back and
forth.

The chain is short: 2 to 40 sweeps, as many as a budget of work allows. So the draws widen the mode, and are no
converged sample. Where the filter is costly they stay near the mode, also under the cautious prior.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from remtide.statespace.hyperprior import FreeSd, FreeShape, Hyperprior
from remtide.statespace.mode import LARGEST_SD, Candidate
from remtide.statespace.setting import Setting
from remtide.support.progress import track

# From a setting, a uniform number and a standard normal one, to a new setting and that log ratio.
Proposal: TypeAlias = Callable[[Setting, float, float], tuple[Setting, float]]

# The budget is in multiplications, never in seconds, so that every machine learns the same.
_BUDGET = 5e9
_FEWEST_SWEEPS = 2
_MOST_SWEEPS = 40
_SWEEPS_PER_DISCARDED_ONE = 6

# An sd that is on is switched off if the uniform number is under the first of these. Otherwise its log takes a short
# step if the number is under the second, and else a long one.
_SWITCH_OFF = 0.4
_SWITCH_OR_SHORT = 0.7
_SHORT_STEP = 0.4
_LONG_STEP = 1.5
_SHAPE_STEP = 0.6  # in sds of its prior
_BATCH_STEP = 1.5


def draw_settings(best: Candidate, prior: Hyperprior, changes_move: bool) -> list[Setting]:
    """One setting from each sweep over the hyperparameters, starting from the mode.

    The first sweep only tries to switch components off. So where few sweeps can be afforded, the mode without what it
    does not need is among the draws. That sweep only chooses where the chain starts, and leans towards switching off:
    it uses the later sweeps' ratio, though it always proposes to.
    """
    series = best.series
    first_sweep: list[Proposal] = [partial(_switch, free) for free in prior.sds if free.chance_off]
    later_sweep: list[Proposal] = [partial(_change_sd, free) for free in prior.sds]
    later_sweep += [partial(_change_shape, free) for free in prior.shapes]
    if changes_move:
        later_sweep += [partial(_shift_change, name, len(series)) for name in best.setting.batch]
    if not later_sweep:
        return [best.setting]

    sweeps = int(np.clip(_BUDGET / (series.cost * len(later_sweep)), _FEWEST_SWEEPS, _MOST_SWEEPS))
    rng = np.random.default_rng(0)
    current = best.setting
    loglik = series.loglik(current)
    draws = []
    for sweep in track(range(sweeps), "Learning the dynamics", sweeps):
        for propose in later_sweep if sweep else first_sweep:
            proposed, log_ratio = propose(current, rng.random(), rng.standard_normal())
            gain_needed = math.log(rng.random()) - log_ratio
            if gain_needed == math.inf:
                continue
            proposed_loglik = series.loglik(proposed)
            if proposed_loglik - loglik > gain_needed:
                current = proposed
                loglik = proposed_loglik
        draws.append(current)
    return draws[sweeps // _SWEEPS_PER_DISCARDED_ONE :]


def _switch(free: FreeSd, setting: Setting, uniform: float, normal: float) -> tuple[Setting, float]:
    """Switch an sd off; or on, at a value from its prior, whose density then cancels.

    One that is off is always proposed to go on, and one that is on only sometimes to go off.
    """
    log_ratio_to_off = math.log(free.chance_off / (1 - free.chance_off) / _SWITCH_OFF)
    if free.value(setting):
        return free.set(setting, 0.0), log_ratio_to_off
    return _with_log_sd(free, setting, free.log_mean + free.log_spread * normal, -log_ratio_to_off)


def _change_sd(free: FreeSd, setting: Setting, uniform: float, normal: float) -> tuple[Setting, float]:
    sd = free.value(setting)
    if free.chance_off and (uniform < _SWITCH_OFF or not sd):
        return _switch(free, setting, uniform, normal)
    old = math.log(sd)
    new = old + (_SHORT_STEP if uniform < _SWITCH_OR_SHORT else _LONG_STEP) * normal
    return _with_log_sd(free, setting, new, _log_density_ratio(old, new, free.log_mean, free.log_spread))


def _with_log_sd(free: FreeSd, setting: Setting, log_sd: float, log_ratio: float) -> tuple[Setting, float]:
    sd = math.exp(log_sd)
    return free.set(setting, sd), log_ratio if sd <= LARGEST_SD else -math.inf


def _change_shape(free: FreeShape, setting: Setting, uniform: float, normal: float) -> tuple[Setting, float]:
    old = free.value(setting)
    new = old + _SHAPE_STEP * free.prior.sd * normal
    return free.set(setting, new), _log_density_ratio(old, new, free.prior.mean, free.prior.sd)


def _shift_change(name: str, batches: int, setting: Setting, uniform: float, normal: float) -> tuple[Setting, float]:
    """Once a change has been found, it may lie at any batch but the first, and beside or on another."""
    batch = setting.batch[name] + round(_BATCH_STEP * normal)
    return setting.with_batch(name, batch), 0.0 if 0 < batch < batches else -math.inf


def _log_density_ratio(old: float, new: float, mean: float, sd: float) -> float:
    """The log of a normal density at `new` over that at `old`."""
    return ((old - mean) ** 2 - (new - mean) ** 2) / (2 * sd**2)
