"""The errors of a static fit: the model's own if its scores bear them out, and otherwise a jackknife."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from remtide.effects.model import Model
from remtide.engine.accounts import Accounts, Stages
from remtide.inference.robust.clusters import Population, actor_groups, summed_by_cluster, time_stretches
from remtide.inference.robust.dispersion import Comparison, is_dispersed
from remtide.inference.robust.errors import ErrorsOption, Uncertainty, Verdict
from remtide.inference.robust.jackknife import (
    at_least,
    by_side,
    cluster_information,
    counted_once,
    effective_df,
    leave_out_factors,
    whitening,
)
from remtide.inference.robust.pairs import Background, pair_sandwich
from remtide.inference.robust.sums import ClusterSums, ScoreSums, add_up
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array, half_width

# Each cluster has a matrix of information, so with hundreds of terms there are fewer clusters.
_MOST_CLUSTERS = 512
_FEWEST_CLUSTERS = 40
_MATRIX_CELLS = 5_000_000
# Short stretches show messages best. Errors come from longer ones, which hold whole bursts.
_POINTS_IN_SHORT_STRETCH = 4
_FEWEST_LONG_STRETCHES = 8
_MOST_LONG_STRETCHES = 40
_ALL_OF_IT = 1 - 1e-7  # a share of the information


@dataclass(frozen=True)
class Estimate:
    """The score equations of a fit, at their solution."""

    accounts: Iterable[Accounts]
    information: Array  # [stage, parameter, parameter]: minus the derivative of each stage's score
    model_cov: Array
    # The part of the model's variances that is due to a prior, as that of random effects. Scores show nothing of it.
    prior_variance: Array | float = 0.0


@dataclass(frozen=True)
class _Source:
    """One kind of cluster, and what it says of the estimates."""

    variance: Array  # [parameter]
    df: Array  # [parameter]
    white_cov: Array  # in whitened units, for the correlations


def assess(model: Model, likelihood: Likelihood, estimate: Estimate, errors: ErrorsOption) -> Uncertainty:
    """The covariance that `errors` asks for. The parameters begin with the likelihood's coefficients."""
    if errors == "model":
        return Uncertainty.of_model(estimate.model_cov, Verdict())
    specification = likelihood.specification
    events = model.events
    stages = Stages.of(specification)
    size = len(estimate.model_cov)
    basis, information, restoring = _whitened(stages, estimate.information, likelihood.count(None))

    most = int(np.clip(_MATRIX_CELLS // size**2, _FEWEST_CLUSTERS, _MOST_CLUSTERS))
    counts = likelihood.replay.steps.count
    points = int(np.count_nonzero(counts))
    long_stretches = min(int(np.clip(math.isqrt(points), _FEWEST_LONG_STRETCHES, _MOST_LONG_STRETCHES)), points)
    short_stretches = max(min(points // _POINTS_IN_SHORT_STRETCH, most), long_stretches)
    group_of = actor_groups(len(events.roster), most)
    pieces = (accounts.in_basis(stages, basis) for accounts in estimate.accounts)
    totals = add_up(pieces, stages, group_of, time_stretches(counts, short_stretches))
    by_group = totals.by_group if events.directed else totals.by_group.with_ends_alike()
    by_stretch = totals.by_stretch.merged(long_stretches)

    # The number of events is compared, and each cluster's influence on each estimate.
    directions = np.zeros((1 + len(restoring.T), 1 + size))
    directions[0, 0] = 1.0
    directions[1:, 1:] = restoring.T
    dispersed = is_dispersed([_compared(sums, directions) for sums in (by_group, by_stretch, totals.by_stretch)])
    if errors == "auto" and not dispersed:
        return Uncertainty.of_model(estimate.model_cov, Verdict(errors))

    population = Population.of(model)
    sources = []
    verdict = Verdict(errors, None, dispersed)
    if long_stretches >= _FEWEST_LONG_STRETCHES:
        sources.append(_by_time(by_stretch, information, restoring))
        verdict = Verdict(errors, "time", dispersed, long_stretches)
    lone: dict[int, int] = {}
    if population.sampled.any():
        by_role = information[list(stages.stage_of)] if events.directed else 2 * information
        sampled_groups = np.bincount(group_of, ~population.sampled) == 0
        if not sampled_groups.any():
            sampled_groups = np.bincount(group_of, population.sampled) > 0
        sources.append(_by_actor(totals, by_group, by_role, restoring, group_of, sampled_groups))
        # Where one actor alone reaches some part of a curve, the penalty still carries the curve there from the rest.
        lone = _resting_on_one(totals, group_of, sampled_groups)
        lone = {term: actor for term, actor in lone.items() if not specification.is_of_a_curve[term]}
        names = events.roster.names
        named = {specification.names[term]: names[actor] for term, actor in lone.items()}
        verdict = Verdict.by_actors(errors, dispersed, population, names, named)
    if likelihood.penalty:
        bias = np.diag(likelihood.penalty.bias_cov(estimate.model_cov))
        estimate = replace(estimate, prior_variance=estimate.prior_variance + bias)
    found = _widest(sources, restoring, estimate)
    found.cov[list(lone)] = np.nan
    found.cov[:, list(lone)] = np.nan
    return replace(found, verdict=verdict)


def _whitened(stages: Stages, information: Array, events: int) -> tuple[Array, Array, Array]:
    """Units in which the information of all stages together is the identity.

    A conditional stage gets an intercept, as it would in a Poisson regression, because leaving a cluster out moves
    the mean that its statistics are centred on.

    Returns:
        The basis [stage, column, new column] for the accounts, each stage's information in it, and the matrix
        [parameter, whitened parameter] that leads back.
    """
    count, size, _ = information.shape
    conditional = np.flatnonzero(stages.conditional)
    width = size + len(conditional)
    extended = np.zeros((count, width, width))
    extended[:, :size, :size] = information
    basis = np.tile(np.eye(1 + size, 1 + width), (count, 1, 1))
    for intercept, stage in enumerate(conditional, size):
        extended[stage, intercept, intercept] = events
        basis[stage, 0, 1 + intercept] = 1.0
    white = whitening(extended.sum(axis=0))
    basis[:, :, 1:] = basis[:, :, 1:] @ white
    return basis, white.T @ extended @ white, white[:size]


def _compared(sums: ClusterSums, directions: Array) -> Comparison:
    """Each role or stage on its own, in each of the directions [column, direction]."""
    scores = np.concatenate(sums.scores @ directions, axis=1)
    squares = np.concatenate((sums.products @ directions * directions).sum(axis=2), axis=1)
    # A term that does not enter a stage has nothing there but rounding.
    totals = squares.sum(axis=0).reshape(len(sums.products), -1)
    entering = (totals > 1e-9 * totals.max(axis=0)).ravel()
    return Comparison.of(scores[:, entering], squares[:, entering])


def _leave_out_factors(sums: ClusterSums, information: Array) -> Array:
    """What turns each cluster's score into the jackknife's move, given the information that each role divides."""
    parts = zip(sums.expected, sums.products, information, strict=True)
    return leave_out_factors(np.sum([cluster_information(*part) for part in parts], axis=0))


def _moves(factors: Array, scores: Array) -> Array:
    """[cluster, whitened parameter], from scores [cluster, column]."""
    return (factors @ scores[:, 1:, None])[..., 0]


def _by_time(by_stretch: ClusterSums, information: Array, restoring: Array) -> _Source:
    moves = _moves(_leave_out_factors(by_stretch, information), by_stretch.scores.sum(axis=0))
    moves *= math.sqrt(1 - 1 / len(moves))
    restored = moves @ restoring.T
    return _Source((restored**2).sum(axis=0), effective_df(restored), moves.T @ moves)


def _by_actor(
    totals: ScoreSums,
    by_group: ClusterSums,
    information: Array,
    restoring: Array,
    group_of: Array,
    sampled_groups: Array,
) -> _Source:
    """Leaving out all dyads that hold an actor counts each pair of actors twice, so one count is taken off again."""
    background = Background(totals.background)
    everyone = np.arange(len(group_of))
    senders, receivers = totals.dyad_ends
    loops = summed_by_cluster(np.where(senders == receivers, senders, -1), totals.dyad_scores, len(everyone))
    loops -= background.of(everyone, everyone)
    scores = by_group.scores.sum(axis=0) - summed_by_cluster(group_of, loops, len(sampled_groups))
    factors = _leave_out_factors(by_group, information)
    moves = _moves(factors, scores)[sampled_groups]
    sides = [_moves(factors, side)[sampled_groups] @ restoring.T for side in by_side(by_group.scores)]
    by_actor = moves.T @ moves
    by_pair = pair_sandwich(totals.dyad_ends, totals.dyad_scores, background, sampled_groups[group_of])[1:, 1:]
    restored = moves @ restoring.T
    variance = counted_once(
        (restored**2).sum(axis=0), np.diag(restoring @ by_pair @ restoring.T), [(side**2).sum(axis=0) for side in sides]
    )
    return _Source(variance, effective_df(restored), at_least(by_actor - by_pair, by_actor / 2))


def _widest(sources: list[_Source], restoring: Array, estimate: Estimate) -> Uncertainty:
    """For each parameter, the source that gives the widest 95% interval; the model's own errors are one of them."""
    variances = [np.diag(estimate.model_cov)]
    dfs = [np.full(len(restoring), np.inf)]
    combined = np.eye(restoring.shape[1])
    for source in sources:
        variances.append(source.variance + estimate.prior_variance)
        dfs.append(source.df)
        combined = at_least(source.white_cov, combined)
    widths = [np.sqrt(variance) * half_width(0.95, df) for variance, df in zip(variances, dfs, strict=True)]
    chosen = np.argmax(widths, axis=0), np.arange(len(restoring))
    variance = np.maximum(np.array(variances)[chosen], variances[0])
    # The correlations are those of a matrix that is at least as large as each source in every direction.
    cov = restoring @ combined @ restoring.T
    scale = np.sqrt(variance / np.diag(cov))
    return Uncertainty(cov * np.outer(scale, scale), estimate.model_cov, np.array(dfs)[chosen], Verdict())


def _resting_on_one(totals: ScoreSums, group_of: Array, sampled_groups: Array) -> dict[int, int]:
    """The coefficients that would have no estimate without the events of one actor, each with that actor."""
    white = whitening(totals.event_products)
    shares = white.T @ totals.group_products @ white
    spread = np.sqrt(np.diag(totals.event_products))
    lone: dict[int, int] = {}
    for group in np.flatnonzero(sampled_groups & (np.trace(shares, axis1=1, axis2=2) > _ALL_OF_IT)):
        values, vectors = np.linalg.eigh(shares[group])
        members = np.flatnonzero(group_of == group)
        for direction in (white @ vectors[:, values > _ALL_OF_IT]).T:
            actor = members[np.abs(totals.actor_sums[members] @ direction).argmax()]
            involved = np.abs(direction * spread)[1:] > 1e-4
            lone |= dict.fromkeys(np.flatnonzero(involved).tolist(), int(actor))
    return lone
