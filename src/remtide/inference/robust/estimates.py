"""The score equations of the exact likelihood, with and without random effects, as `static.assess` takes them."""

from dataclasses import replace

import numpy as np

from remtide.engine.accounts import Accounts, Stages
from remtide.engine.parameters import Parameters
from remtide.inference.mixed import Mixed
from remtide.inference.newton import invert
from remtide.inference.random_effects import WithActors
from remtide.inference.robust.static import Estimate
from remtide.likelihoods.streamed import OfOneHistory
from remtide.support.arrays import Array


def exact_estimate(likelihood: OfOneHistory, coef: Array, information: Array) -> Estimate:
    by_stage = Stages.of(likelihood.specification).divided(information)
    return Estimate(likelihood.accounts(Parameters(coef)), by_stage, invert(information))


def mixed_estimate(actors: WithActors, mixed: Mixed) -> Estimate:
    """The coefficients' equations, with the actors' effects partialled out of the statistics.

    What the random effects can explain is then no longer in the scores, and its variance is added from their prior.
    """
    likelihood = actors.likelihood
    stages = Stages.of(likelihood.specification)
    cov = mixed.cov
    cross = -cov @ mixed.following.T
    information = invert(cov)
    # [side, actor, column]. The row that is appended stands for an actor without a random effect.
    shifts = np.pad(-mixed.following, ((0, 1), (1, 0)))[actors.effect_of]
    means = np.einsum("sa,sac->sc", actors.degrees, shifts) / likelihood.count(None)
    pieces = likelihood.accounts(actors.parameters(mixed.vector))
    return Estimate(
        (_shifted(accounts, stages, shifts - means[:, None], means.sum(axis=0)) for accounts in pieces),
        stages.divided(information),
        cov,
        prior_variance=cross**2 @ (1 / mixed.variances[actors.group_of]),
    )


def _shifted(accounts: Accounts, stages: Stages, deviations: Array, mean: Array) -> Accounts:
    """Add the mean, and the deviations [side, actor, column] of its sender and its receiver, to each dyad's statistics.

    Sums over partners or over all dyads get the mean alone, as random effects make their deviations cancel.
    """
    holds = np.insert(stages.holds, 0, False, axis=1)
    constant = mean * ~stages.conditional[:, None] * holds

    def of_dyads(ends: Array, stage: int) -> Array:
        return constant[stage] + (deviations[0, ends[0]] + deviations[1, ends[1]]) * holds[stage]

    roles = zip(stages.stage_of, stages.side_of, strict=True)
    of_actors = np.array([constant[stage] + deviations[side] * holds[stage] for stage, side in roles])
    return replace(
        accounts,
        observed=accounts.observed + [of_dyads(accounts.event_ends, stage) for stage in range(len(holds))],
        by_step=accounts.by_step + accounts.by_step[..., :1] * constant[:, None],
        by_actor=accounts.by_actor + accounts.by_actor[..., :1] * of_actors,
        by_listed=accounts.by_listed + accounts.by_listed[:, :1] * of_dyads(accounts.listed_ends, -1),
    )
