"""How far each statistic typically varies, and how much of the log-likelihood each term gains.

The gain over a model without effects is the integral of the score along the straight line from there to the estimates.
Each term is credited with its own part of that integral, so the parts add up. In a linear regression they would be
Pratt's measures. The baseline is all the while kept at its best value.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from remtide.engine.accounts import Stages
from remtide.engine.evidence import Evidence
from remtide.engine.parameters import Parameters
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.protocol import AnyLikelihood
from remtide.support.arrays import TINY, Array

_NODES = 8
_MOST_EXACT_WORK = 2e8  # dyads visited in one evaluation. Beyond that, a draft gives the shares closely enough.


@dataclass(frozen=True)
class Importance:
    gains: Array  # [coefficient]: of the log-likelihood
    cov: Array  # of the statistics among the candidates for an event, each weighted by its fitted rate
    is_binary: Array  # [coefficient]: the events show its statistic as 0 or 1 only


def importance(batches: Iterable[tuple[AnyLikelihood, int | None, Parameters]]) -> Importance:
    gains, information, is_binary = [], [], []
    events = 0
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    for likelihood, batch, parameters in batches:
        scores = [_score(likelihood, batch, parameters, (1 + node) / 2) for node in nodes]
        gains.append(parameters.coef * (weights @ scores) / 2)
        whole = _evidence(likelihood, batch, parameters, parameters.coef, second=True).information
        if likelihood.specification.has_baseline:
            whole = whole - np.outer(whole[0], whole[0]) / max(whole[0, 0], TINY)
        information.append(whole)
        is_binary.append(np.isin(likelihood.sample(batch), (0, 1)).all(axis=0))
        events += likelihood.count(batch)
    return Importance(np.sum(gains, axis=0), np.sum(information, axis=0) / events, np.all(is_binary, axis=0))


def _evidence(likelihood: AnyLikelihood, batch: int | None, held: Parameters, coef: Array, second: bool) -> Evidence:
    draft = not second and likelihood.work(batch) > _MOST_EXACT_WORK and likelihood.has_draft(batch)
    if isinstance(likelihood, Likelihood):
        return likelihood.evaluate(coef, batch, draft, second, held.actor_effects)
    return likelihood.evaluate(coef, batch, draft, second)


def _score(likelihood: AnyLikelihood, batch: int | None, parameters: Parameters, share: float) -> Array:
    """At this share of each effect."""
    specification = likelihood.specification
    coef = parameters.coef * share
    if not specification.has_baseline:
        return _evidence(likelihood, batch, parameters, coef, second=False).gradient
    coef[0] = parameters.coef[0]
    observed = likelihood.statistic_sums(batch)[: likelihood.size]
    expected = observed - _evidence(likelihood, batch, parameters, coef, second=False).gradient
    # The best baseline multiplies all that its own choice expects by the same number.
    scale = np.where(Stages.of(specification).holds[0], observed[0] / max(expected[0], TINY), 1.0)
    return observed - scale * expected
