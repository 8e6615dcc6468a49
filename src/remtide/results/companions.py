"""The fits of the events' other steps, which go with the one that was asked for."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from remtide.effects.family import Timing
from remtide.effects.model import Model
from remtide.inference.newton import NoEstimate
from remtide.inference.solving import Method
from remtide.likelihoods.ending import Ending
from remtide.likelihoods.models import beside
from remtide.likelihoods.multicast import Sending
from remtide.results.fit_core import ENDING, SENDING, TITLES
from remtide.results.fitted import Fitted
from remtide.support.aliases import Names
from remtide.support.errors import RemtideError, about, option

Kind = TypeVar("Kind", bound=Fitted)


def fitted_with_companions(
    fit_model: Callable[[Model, Method], Kind], model: Model, method: Method, ending: str | None, timing: Timing | None
) -> Kind:
    """`timing` is as it was asked for. Every formula is checked before any is fitted."""
    others = {}
    if ending is not None:
        if model.specification.family.counts != "events":
            raise RemtideError(f"{option('ending')} cannot go with {option('model', model.specification.family.name)}.")
        with about("the formula of ends"):
            others[ENDING] = beside(model, ending, Ending(), timing or "interval")
    specification = model.specification
    # Without terms or a baseline, all senders are alike.
    if specification.sender_formula and (specification.sender_formula != "1" or not specification.is_ordinal):
        others[SENDING] = beside(model, specification.sender_formula, Sending(), specification.timing)
    found = fit_model(model, _without_terms_of(list(others.values()), model, method))
    companions = {}
    for name, other in others.items():
        try:
            companions[name] = fit_model(other, _method_for(other, method))
        except NoEstimate as error:
            raise NoEstimate(f"in {TITLES[name].lower()}, {error}") from None
    return replace(found, _companions=companions) if companions else found


def _without_terms_of(others: list[Model], model: Model, method: Method) -> Method:
    """For the first step. A name that no step has stays, so that it is refused there."""
    if not isinstance(method.vary, str | list | tuple):
        return method
    names = [method.vary] if isinstance(method.vary, str) else method.vary
    elsewhere = {name for other in others for name in terms_in(other, names)} - set(terms_in(model, names))
    return replace(method, vary=[name for name in names if name not in elsewhere] or None)


def _method_for(step: Model, method: Method) -> Method:
    """What the options of a fit mean for another of its steps, which has other terms and few candidates."""
    specification = step.specification
    vary = method.vary
    if vary and vary is not True:
        vary = terms_in(step, vary)
    if method.vary_by == "sender" and (specification.models_ends or not specification.has_baseline):
        vary = None
    return replace(method, controls=None, vary=vary or None)


def terms_in(step: Model, names: Names) -> list[str]:
    """Those of these terms that the step has too."""
    return [name for name in ([names] if isinstance(names, str) else names) if step.specification.has(name)]


def with_each_step(fit: Kind, change: Callable[[Kind], Kind]) -> Kind:
    """The fit with the same change made to it and to its companions."""
    return replace(change(fit), _companions={name: change(each) for name, each in fit._companions.items()})
