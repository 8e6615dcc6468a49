"""Settling how sets are sampled: from the exact fit of those terms that add up over a set's members."""

from contextlib import suppress
from dataclasses import replace

from remtide.effects.model import Model
from remtide.effects.settled import MOST_SET_CONTROLS, SetSampling
from remtide.inference.newton import NoEstimate, Problem, maximise, weak_prior
from remtide.likelihoods.pooled import likelihood_of
from remtide.support.arrays import generator, new_seed
from remtide.support.errors import check_count

_PRIOR_EVENTS = 3.0
_TOLERANCE = 25.0  # as a decrement
_FLATTENING = 0.8  # of the coefficients, so that the sample also reaches sets that only the full model favours


def with_set_sampling(model: Model, controls: int | None = None, seed: int | None = 0) -> Model:
    """The model with its sampling of sets settled, if it has sets to sample and that has not been done yet."""
    specification = model.specification
    if (
        not specification.chooses_sets
        or specification.settled.sets
        or not (specification.has_no_exact_sum or controls is not None)
    ):
        return model
    count = SetSampling.controls if controls is None else check_count("controls", controls, 1, MOST_SET_CONTROLS)
    return model.settling(sets=SetSampling(count, new_seed(generator(seed)), _proposal(model)))


def _proposal(model: Model) -> dict[str, float]:
    specification = model.specification
    terms = tuple(term for term in specification.terms if term.adds_over_members)
    adding = replace(specification, terms=terms, smooths=())
    if specification.chooses_dyads or not adding.size:
        return {}
    likelihood = likelihood_of(replace(model, specification=adding))
    prior = weak_prior(likelihood, None, _PRIOR_EVENTS)
    with suppress(NoEstimate):
        coef = maximise(Problem.of(likelihood, None, prior), prior.coef, _TOLERANCE).coef
        return dict(zip((term.name for term in terms), (_FLATTENING * adding.with_offsets(coef)).tolist(), strict=True))
    return {}
