"""The errors of a static fit: the model's own if its scores bear them out, and otherwise a jackknife."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from remtide.effects.model import Model
from remtide.engine.accounts import Accounts, Stages
from remtide.inference.robust.clusters import Population, actor_groups, stretches_of, summed_by_cluster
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
from remtide.likelihoods.building import paired_coefficients
from remtide.likelihoods.streamed import OfOneHistory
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
    # Given for a score test, whose parameters are mixtures of the terms and are not at their solution: the score of
    # all the data.
    gradient: Array | None = None


@dataclass(frozen=True)
class Source:
    """One kind of cluster, and what it says of the estimates."""

    variance: Array  # [parameter]
    df: Array  # [parameter]
    white_cov: Array  # in whitened units, for the correlations

    @staticmethod
    def of_moves(moves: Array, restoring: Array) -> "Source":
        """From how far leaving out each cluster moves the estimates, as [cluster, whitened parameter]."""
        moves = moves * math.sqrt(1 - 1 / len(moves))
        restored = moves @ restoring.T
        return Source((restored**2).sum(axis=0), effective_df(restored), moves.T @ moves)


@dataclass(frozen=True)
class Whitening:
    """Units in which the information of all stages together is the identity.

    A conditional stage gets an intercept, as it would in a Poisson regression, because leaving a cluster out moves
    the mean that its statistics are centred on.
    """

    stages: Stages
    white: Array  # [parameter or intercept, whitened parameter]

    @staticmethod
    def of(stages: Stages, information: Array, events: int) -> "Whitening":
        """`information` is [stage, parameter, parameter]."""
        return Whitening(stages, whitening(_with_intercepts(stages, information, events).sum(axis=0)))

    @property
    def restoring(self) -> Array:
        """[parameter, whitened parameter]: what leads back."""
        return self.white[: len(self.white) - self.stages.conditional.sum()]

    @property
    def basis(self) -> Array:
        """[stage, column, new column], for the accounts."""
        size = len(self.restoring)
        basis = np.tile(np.eye(1 + size, 1 + len(self.white)), (len(self.stages.conditional), 1, 1))
        for intercept, stage in enumerate(np.flatnonzero(self.stages.conditional), size):
            basis[stage, 0, 1 + intercept] = 1.0
        basis[:, :, 1:] = basis[:, :, 1:] @ self.white
        return basis

    def applied(self, information: Array, events: int) -> Array:
        """Each stage's information, of all events or of some."""
        return self.white.T @ _with_intercepts(self.stages, information, events) @ self.white


def _with_intercepts(stages: Stages, information: Array, events: int) -> Array:
    count, size, _ = information.shape
    conditional = np.flatnonzero(stages.conditional)
    extended = np.zeros((count, size + len(conditional), size + len(conditional)))
    extended[:, :size, :size] = information
    for intercept, stage in enumerate(conditional, size):
        extended[stage, intercept, intercept] = events
    return extended


class Examination:
    """One history's scores, divided among groups of actors and stretches of time."""

    def __init__(self, model: Model, likelihood: OfOneHistory, estimate: Estimate, units: Whitening) -> None:
        events = model.events
        self._model = model
        self._mixes_terms = estimate.gradient is not None
        self._stages = units.stages
        self._restoring = units.restoring
        self._information = units.applied(estimate.information, likelihood.dyads_counted(None))
        most = int(np.clip(_MATRIX_CELLS // len(self._restoring) ** 2, _FEWEST_CLUSTERS, _MOST_CLUSTERS))
        points = likelihood.time_points
        self.stretches = min(int(np.clip(math.isqrt(points), _FEWEST_LONG_STRETCHES, _MOST_LONG_STRETCHES)), points)
        short_stretches = max(min(points // _POINTS_IN_SHORT_STRETCH, most), self.stretches)
        self._group_of = actor_groups(len(events.roster), most)
        basis = units.basis
        pieces = (accounts.in_basis(self._stages, basis) for accounts in estimate.accounts)

        def stretch_of(steps: Array) -> Array:
            return stretches_of(likelihood.points_before(steps), points, short_stretches)

        self._totals = add_up(pieces, self._stages, self._group_of, stretch_of, max(short_stretches, 1))
        self._by_group = self._totals.by_group if events.directed else self._totals.by_group.with_ends_alike()
        self._by_stretch = self._totals.by_stretch.merged(self.stretches)
        self._by_role = self._information[list(self._stages.stage_of)] if events.directed else 2 * self._information
        if estimate.gradient is not None:
            step = estimate.gradient @ self._restoring
            self._by_group = _after_step(self._by_group, self._by_role, step)
            self._by_stretch = _after_step(self._by_stretch, self._information, step)

    def clusterings(self) -> list[ClusterSums]:
        """The sums in which dispersion is looked for: by group of actors, by long stretch and by short one."""
        return [self._by_group, self._by_stretch, self._totals.by_stretch]

    def by_time(self) -> Source | None:
        if self.stretches < _FEWEST_LONG_STRETCHES:
            return None
        factors = _leave_out_factors(self._by_stretch, self._information)
        return Source.of_moves(_moves(factors, self._by_stretch.scores.sum(axis=0)), self._restoring)

    @cached_property
    def population(self) -> Population:
        return Population.of(self._model)

    @cached_property
    def _sampled_groups(self) -> Array:
        sampled = self.population.sampled
        groups = np.bincount(self._group_of, ~sampled) == 0
        return groups if groups.any() else np.bincount(self._group_of, sampled) > 0

    def by_actor(self) -> Source | None:
        if not self.population.sampled.any():
            return None
        # What a pair expects is not known for terms that are paired, nor then for the baseline that they stand beside.
        paired = paired_coefficients(self._model)
        is_paired = np.isin(np.arange(len(self._restoring)), np.flatnonzero(paired))
        is_paired |= self._mixes_terms and paired.any()
        is_paired[0] |= is_paired.any() and self._model.specification.has_baseline
        return _by_actor(
            self._totals,
            self._by_group,
            self._by_role,
            self._restoring,
            self._group_of,
            self._sampled_groups,
            is_paired,
            self._model.events.self_loops,
        )

    def lone(self) -> dict[int, int]:
        """The coefficients that rest on one actor, each with that actor."""
        # Where one actor alone reaches some part of a curve, the penalty still carries the curve there from the rest.
        lone = _resting_on_one(self._totals, self._group_of, self._sampled_groups)
        return {term: actor for term, actor in lone.items() if not self._model.specification.is_of_a_curve[term]}


def assess(model: Model, likelihood: OfOneHistory, estimate: Estimate, errors: ErrorsOption) -> Uncertainty:
    """The covariance that `errors` asks for. The parameters begin with the likelihood's coefficients."""
    if errors == "model":
        return Uncertainty.of_model(estimate.model_cov, Verdict())
    units = Whitening.of(Stages.of(likelihood.specification), estimate.information, likelihood.dyads_counted(None))
    examination = Examination(model, likelihood, estimate, units)
    dispersed = is_dispersed([compared(sums, units.restoring) for sums in examination.clusterings()])
    if errors == "auto" and not dispersed:
        return Uncertainty.of_model(estimate.model_cov, Verdict(errors))

    by_time = examination.by_time()
    by_actor = examination.by_actor()
    verdict = Verdict(errors, "time", dispersed, examination.stretches) if by_time else Verdict(errors, None, dispersed)
    lone = examination.lone() if by_actor else {}
    if by_actor:
        names = model.events.roster.names
        named = {likelihood.specification.names[term]: names[actor] for term, actor in lone.items()}
        verdict = Verdict.by_actors(errors, dispersed, examination.population, names, named)
    bias = np.diag(likelihood.penalty.bias_cov(estimate.model_cov)) if likelihood.penalty else 0.0
    sources = [source for source in (by_time, by_actor) if source]
    found = widest(sources, units.restoring, estimate.model_cov, estimate.prior_variance + bias)
    found.cov[list(lone)] = np.nan
    found.cov[:, list(lone)] = np.nan
    return replace(found, verdict=verdict)


def compared(sums: ClusterSums, restoring: Array) -> Comparison:
    """Each role or stage on its own: in the number of events, and in each cluster's influence on each estimate."""
    directions = np.zeros((1 + len(restoring.T), 1 + len(restoring)))
    directions[0, 0] = 1.0
    directions[1:, 1:] = restoring.T
    scores = np.concatenate(sums.scores @ directions, axis=1)
    squares = np.concatenate((sums.products @ directions * directions).sum(axis=2), axis=1)
    # A term that does not enter a stage has nothing there but rounding.
    totals = squares.sum(axis=0).reshape(len(sums.products), -1)
    entering = (totals > 1e-9 * totals.max(axis=0)).ravel()
    return Comparison.of(scores[:, entering], squares[:, entering])


def _divided(sums: ClusterSums, information: Array) -> Array:
    """[role, cluster, parameter, parameter]: each role's information, divided among the clusters."""
    return np.array(
        [cluster_information(*part) for part in zip(sums.expected, sums.products, information, strict=True)]
    )


def _leave_out_factors(sums: ClusterSums, information: Array) -> Array:
    """What turns each cluster's score into the jackknife's move, given the information that each role divides."""
    return leave_out_factors(_divided(sums, information).sum(axis=0))


def _after_step(sums: ClusterSums, information: Array, step: Array) -> ClusterSums:
    """With the scores that this step leaves. What all clusters share would otherwise pass for their differences."""
    explained = np.pad(_divided(sums, information) @ step, ((0, 0), (0, 0), (1, 0)))
    return replace(sums, observed=sums.observed - explained)


def _moves(factors: Array, scores: Array) -> Array:
    """[cluster, whitened parameter], from scores [cluster, column]."""
    return (factors @ scores[:, 1:, None])[..., 0]


def _by_actor(
    totals: ScoreSums,
    by_group: ClusterSums,
    information: Array,
    restoring: Array,
    group_of: Array,
    sampled_groups: Array,
    keeps_both_counts: Array,
    has_loops: bool,
) -> Source:
    """Leaving out all dyads that hold an actor counts each pair of actors twice, so one count is taken off again.

    That is not done for the parameters that `keeps_both_counts` marks, whose variance may be up to twice too large.
    """
    background = Background(totals.background)
    scores = by_group.scores.sum(axis=0)
    if has_loops:
        # An actor's events with itself are among those that it sends and those that it receives.
        everyone = np.arange(len(group_of))
        senders, receivers = totals.dyad_ends
        loops = summed_by_cluster(np.where(senders == receivers, senders, -1), totals.dyad_scores, len(everyone))
        scores -= summed_by_cluster(group_of, loops - background.of(everyone, everyone), len(sampled_groups))
    factors = _leave_out_factors(by_group, information)
    moves = _moves(factors, scores)[sampled_groups]
    sides = [_moves(factors, side)[sampled_groups] @ restoring.T for side in by_side(by_group.scores)]
    by_actor = moves.T @ moves
    by_pair = pair_sandwich(totals.dyad_ends, totals.dyad_scores, background, sampled_groups[group_of])[1:, 1:]
    restored = moves @ restoring.T
    of_pairs = np.diag(restoring @ by_pair @ restoring.T) * ~keeps_both_counts
    variance = counted_once((restored**2).sum(axis=0), of_pairs, [(side**2).sum(axis=0) for side in sides])
    return Source(variance, effective_df(restored), at_least(by_actor - by_pair, by_actor / 2))


def widest(sources: list[Source], restoring: Array, model_cov: Array, prior_variance: Array | float) -> Uncertainty:
    """For each parameter, the source that gives the widest 95% interval; the model's own errors are one of them."""
    variances = [np.diag(model_cov)]
    dfs = [np.full(len(restoring), np.inf)]
    combined = np.eye(restoring.shape[1])
    for source in sources:
        variances.append(source.variance + prior_variance)
        dfs.append(source.df)
        combined = at_least(source.white_cov, combined)
    widths = [np.sqrt(variance) * half_width(0.95, df) for variance, df in zip(variances, dfs, strict=True)]
    chosen = np.argmax(widths, axis=0), np.arange(len(restoring))
    variance = np.maximum(np.array(variances)[chosen], variances[0])
    # The correlations are those of a matrix that is at least as large as each source in every direction.
    cov = restoring @ combined @ restoring.T
    scale = np.sqrt(variance / np.diag(cov))
    return Uncertainty(cov * np.outer(scale, scale), model_cov, np.array(dfs)[chosen], Verdict())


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
