"""The effects that actors or groups have of their own, as a part of the model that is held fixed."""

from dataclasses import dataclass, replace

import numpy as np

from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.columns import Given
from remtide.effects.model import Model
from remtide.effects.shifts import Shift
from remtide.inference.random_effects import ActorEffects
from remtide.inference.robust.jackknife import matrix_power, t_widening, whitening
from remtide.inference.solving import Method
from remtide.inference.varying import Varying
from remtide.likelihoods.pooled import likelihood_of
from remtide.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Individual:
    """The actors' or groups' own effects in a dynamic fit, with the level of the coefficients estimated beside them."""

    method: Method
    actors: ActorEffects | None
    varying: Varying | None
    coef: Array
    cov: Array
    added_cov: Array  # to that of every batch's coefficients, since the effects are not known

    @staticmethod
    def of(model: Model, method: Method, starts: Array | None = None, path: Array | None = None) -> "Individual":
        """Given that the coefficients move as the path [batch, coefficient] does, from these starts on."""
        model = without_individual(model)
        if starts is not None and path is not None:
            columns = zip(model.specification.names, (path - path.mean(axis=0)).T, strict=True)
            times = tuple(starts.tolist())
            model = model.settling(
                shifts=tuple(Shift("time", Given(tuple(values.tolist()), times), name) for name, values in columns)
            )
        solution = method.solve(model, likelihood_of(model))
        hierarchy = solution.hierarchy
        assert solution.known_cov is not None
        cov = hierarchy.uncertainty.model_cov if hierarchy else np.linalg.inv(solution.evidence.information)
        widening = t_widening(hierarchy.uncertainty.df) if hierarchy else np.ones(len(cov))
        white = whitening(cov, invertible=True)
        restoring = np.linalg.inv(white)
        excess = white.T @ (cov * np.outer(widening, widening) - solution.known_cov) @ white
        added_cov = restoring.T @ matrix_power(excess, 1) @ restoring
        return Individual(
            method, solution.actors, hierarchy.varying if hierarchy else None, solution.evidence.coef, cov, added_cov
        )

    def held_in(self, model: Model) -> Model:
        if self.varying:
            return with_deviations(model, self.varying)
        assert self.actors is not None
        effects = self.actors.by_side
        shifts = [
            Shift(kind, Given(tuple(effects[RECEIVER if kind == "receiver" else SENDER].tolist())))  # type: ignore[arg-type]
            for kind in self.actors.sd
        ]
        return model.settling(shifts=tuple(shifts))


def with_deviations(model: Model, varying: Varying) -> Model:
    """The model in which each sequence, or each sender, has its own coefficients."""
    if varying.by == "sequence":
        deviations = varying.spread_out(model.specification.size)
        members = (replace(member, deviation=own) for member, own in zip(model.members, deviations, strict=True))
        return replace(model, members=tuple(members))
    by_sender = np.zeros((len(varying.terms), len(model.events.roster)))
    by_sender[:, varying.groups] = varying.deviations.T
    names = [model.specification.names[at] for at in varying.terms]
    pairs = zip(names, by_sender, strict=True)
    return model.settling(shifts=tuple(Shift("sender", Given(tuple(values.tolist())), name) for name, values in pairs))


def without_individual(model: Model) -> Model:
    if model.specification.settled.shifts:
        model = model.settling(shifts=())
    return replace(model, members=tuple(replace(member, deviation=0.0) for member in model.members))
