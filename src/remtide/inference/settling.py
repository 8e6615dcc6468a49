"""Settling what a formula leaves open, for the fits and tables that take it as given."""

from dataclasses import replace

import numpy as np

from remtide.effects.family import tells_receivers_apart
from remtide.effects.model import Model
from remtide.effects.resolving import specify
from remtide.effects.smooths import Shape
from remtide.inference.estimating import estimate
from remtide.inference.half_life import HalfLives
from remtide.inference.placing import placed
from remtide.inference.robust.errors import ErrorsOption
from remtide.inference.set_proposals import with_set_sampling
from remtide.inference.solving import Method


def with_bases(model: Model) -> Model:
    """The model with the columns that `fit` would give it."""
    model = with_set_sampling(model)
    specification = model.specification
    if not specification.settled.half_lives:
        return placed(model)
    return (
        estimate(model, Method()).model
        if specification.smooths or specification.samples_sets
        else HalfLives(model).model
    )


def with_shapes(model: Model, errors: ErrorsOption, rate_moves: bool = False) -> Model:
    """The model with each smooth term as one column, which has the curve of a static fit.

    Args:
        rate_moves: The curves are for a model whose baseline moves. They are then learned from who had each event, and
            not when, so that the rise and fall of the overall rate does not shape them.
    """
    model = with_set_sampling(model.settling(bases={}, shapes={}))
    specification = model.specification
    if not specification.smooths:
        return with_bases(model)
    static = model
    if rate_moves and all(term.varying or tells_receivers_apart(term.factors) for term in specification.terms[1:]):
        arguments = (specification.family, specification.described, specification.settled)
        static = replace(
            model, specification=specify(model.events.network, specification.formula, "ordinal", *arguments)
        )
    found = estimate(static, Method(errors))

    shapes = {}
    for smooth in found.model.specification.smooths:
        columns = list(smooth.columns)
        shapes[smooth.label] = Shape(
            coef=tuple(found.coef[columns].tolist()),
            cov=tuple(map(tuple, found.uncertainty.cov[np.ix_(columns, columns)].tolist())),
            inverse_df=tuple((1 / found.uncertainty.df[columns]).tolist()),
        )
    settled = found.model.specification.settled
    return model.settling(half_lives=settled.half_lives, bases=settled.bases, shapes=shapes)
