"""The errors of a fit to many sequences. Those share no event and no actor, so each is a cluster.

Few sequences say little of how much they differ, so the actors and the stretches of time within them are used too.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from remtide.effects.model import Model
from remtide.engine.accounts import Stages
from remtide.engine.evidence import Evidence
from remtide.engine.parameters import Parameters
from remtide.inference.newton import invert
from remtide.inference.robust.dispersion import Comparison, is_dispersed
from remtide.inference.robust.errors import ErrorsOption, Uncertainty, Verdict
from remtide.inference.robust.jackknife import leave_out_factors
from remtide.inference.robust.static import Estimate, Examination, Source, Whitening, compared, widest
from remtide.inference.robust.sums import ClusterSums
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.pooled import Pooled
from remtide.support.arrays import TINY, Array

FEWEST_SEQUENCES = 8  # that can be the clusters
_ENOUGH_ALONE = 40  # sequences of equal weight, from which on nothing within them is looked at


@dataclass(frozen=True)
class Scores:
    """Each sequence's score and information, at the estimates."""

    gradients: Array  # [sequence, coefficient]
    information: Array  # [sequence, coefficient, coefficient]

    @property
    def are_enough(self) -> bool:
        return len(self.gradients) >= FEWEST_SEQUENCES

    def comparison(self, cov: Array) -> Comparison:
        """Compare each sequence's influence on each estimate with what the model allows it."""
        allowed = np.einsum("pq,gqr,pr->gp", cov, self.information, cov)
        return Comparison.of(self.gradients @ cov, np.maximum(allowed, 0))

    def source(self, restoring: Array) -> Source:
        """The jackknife. `restoring` [coefficient, whitened parameter] whitens the information of all."""
        factors = leave_out_factors(restoring.T @ self.information @ restoring)
        return Source.of_moves((factors @ (self.gradients @ restoring)[..., None])[..., 0], restoring)


@dataclass(frozen=True)
class Within:
    """What one sequence's actors and stretches of time say of the estimates."""

    clusterings: list[ClusterSums]
    by_time: Source
    by_actor: Source
    stretches: int
    actors: int


def assess_sequences(model: Model, likelihood: Pooled, evidence: Evidence, errors: ErrorsOption) -> Uncertainty:
    """The covariance that `errors` asks for. The evidence is that of all, with any penalty or prior."""
    model_cov = invert(evidence.information)
    if errors == "model":
        return Uncertainty.of_model(model_cov, Verdict())
    found = likelihood.by_sequence(evidence.coef)
    scores = Scores(np.array([each.gradient for each in found]), np.array([each.information for each in found]))
    stages = Stages.of(model.specification)
    units = Whitening.of(stages, stages.divided(evidence.information), likelihood.dyads_counted)
    between = scores.comparison(model_cov)
    within = [] if between.df.min() >= _ENOUGH_ALONE else _examined(model, likelihood, evidence.coef, units)

    comparisons = [between] if scores.are_enough else []
    by_kind = zip(*(each.clusterings for each in within), strict=True)
    dispersed = is_dispersed(comparisons + [compared(ClusterSums.joined(kind), units.restoring) for kind in by_kind])
    if errors == "auto" and not dispersed:
        return Uncertainty.of_model(model_cov, Verdict(errors))

    sources = sources_within(within) if within else []
    if scores.are_enough:
        sources.append(scores.source(units.restoring))
        verdict = Verdict(errors, "sequences", dispersed, len(found))
    elif actors := sum(each.actors for each in within):
        verdict = Verdict(errors, "actors", dispersed, actors)
    else:
        stretches = sum(each.stretches for each in within)
        verdict = Verdict(errors, "time" if stretches else None, dispersed, stretches)
    bias = np.diag(likelihood.penalty.bias_cov(model_cov)) if likelihood.penalty else 0.0
    return replace(widest(sources, units.restoring, model_cov, bias), verdict=verdict)


def widened_by_actors(
    model: Model, likelihood: Pooled, coef: Array, found: Uncertainty, known_cov: Array
) -> Uncertainty:
    """For effects that vary among too few sequences to be clusters. The likelihood has each one's own deviation.

    `known_cov` is what `found` would be if those were known. The actors within the sequences speak for that part.
    """
    stages = Stages.of(model.specification)
    units = Whitening.of(stages, stages.divided(likelihood.evaluate(coef).information), likelihood.dyads_counted)
    present = np.flatnonzero(likelihood.outline.counts.sum(axis=1))
    own = [(coef + likelihood.deviations[at], model.parts[at]) for at in present]
    within = likelihood.groups.take(present).map(partial(_at_own_coefficients, units), own, "Dividing the scores")
    if not (actors := sum(each.actors for each in within)):
        return found
    of_spread = np.maximum(np.diag(found.model_cov - known_cov), 0)
    wider = widest(sources_within(within), units.restoring, found.model_cov, of_spread)
    return replace(
        wider, df=np.minimum(wider.df, found.df), verdict=replace(found.verdict, clusters="actors", count=actors)
    )


def _at_own_coefficients(units: Whitening, likelihood: Likelihood, own: tuple[Array, Model]) -> Within:
    coef, model = own
    return _within(coef, units, likelihood, model)


def _examined(model: Model, likelihood: Pooled, coef: Array, units: Whitening) -> list[Within]:
    return likelihood.each_with_events(model, partial(_within, coef, units), "Dividing the scores")


def _within(coef: Array, units: Whitening, likelihood: Likelihood, model: Model) -> Within:
    information = units.stages.divided(likelihood.evaluate(coef).information)
    estimate = Estimate(likelihood.accounts(Parameters(coef)), information, np.empty((0, 0)))
    return examined(model, likelihood, estimate, units)


def examined(model: Model, likelihood: Likelihood, estimate: Estimate, units: Whitening) -> Within:
    """A sequence that is too small for one kind of cluster stands in with the other, or with the model's own errors."""
    examination = Examination(model, likelihood, estimate, units)
    white = units.applied(estimate.information, likelihood.dyads_counted(None)).sum(axis=0)
    own = Source(np.diag(units.restoring @ white @ units.restoring.T), np.full(len(units.restoring), np.inf), white)
    by_time = examination.by_time()
    by_actor = examination.by_actor()
    return Within(
        examination.clusterings(),
        by_time or own,
        by_actor or by_time or own,
        examination.stretches if by_time else 0,
        examination.population.active if by_actor else 0,
    )


def sources_within(sequences: list[Within]) -> list[Source]:
    return [_added([each.by_time for each in sequences]), _added([each.by_actor for each in sequences])]


def _added(sources: list[Source]) -> Source:
    """The sum of independent parts, with Satterthwaite's degrees of freedom."""
    variances = np.array([source.variance for source in sources])
    total = variances.sum(axis=0)
    shares = variances / np.maximum(total, TINY)
    with np.errstate(divide="ignore"):
        df = 1 / (shares**2 / [source.df for source in sources]).sum(axis=0)
    return Source(total, df, np.sum([source.white_cov for source in sources], axis=0))
