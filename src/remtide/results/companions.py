"""The fits of the events' other steps, which go with the one that was asked for."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from remtide.effects.family import Timing
from remtide.effects.model import Model
from remtide.inference.newton import NoEstimate
from remtide.likelihoods.ending import Ending
from remtide.likelihoods.models import beside
from remtide.report.text import Block
from remtide.results.fitted import ENDING, Fitted
from remtide.support.errors import RemtideError, about, option

Kind = TypeVar("Kind", bound=Fitted)

TITLES = {ENDING: "How events end"}


def fitted_with_companions(
    fit_model: Callable[[Model], Kind], model: Model, ending: str | None, timing: Timing | None
) -> Kind:
    """`timing` is as it was asked for. Every formula is checked before any is fitted."""
    others = {}
    if ending is not None:
        if model.specification.family.counts != "events":
            raise RemtideError(f"{option('ending')} cannot go with {option('model', model.specification.family.name)}.")
        with about("the formula of ends"):
            others[ENDING] = beside(model, ending, Ending(), timing or "interval")
    found = fit_model(model)
    companions = {}
    for name, other in others.items():
        try:
            companions[name] = fit_model(other)
        except NoEstimate as error:
            raise NoEstimate(f"in {TITLES[name].lower()}, {error}") from None
    return replace(found, _companions=companions) if companions else found


def with_each_step(fit: Kind, change: Callable[[Kind], Kind]) -> Kind:
    """The fit with the same change made to it and to its companions."""
    return replace(change(fit), _companions={name: change(each) for name, each in fit._companions.items()})


def companion_blocks(fit: Fitted) -> Iterator[Block]:
    """Their summaries, but for what was read."""
    for name, each in fit._companions.items():
        head, *rest = each.summary().blocks[1:]
        yield f"{TITLES[name]}\n" + str(head).partition("\n")[2]
        yield from rest
