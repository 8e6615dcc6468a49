"""Choosing a predictor's terms by how well they foresee the last of the events that it is fitted to."""

from dataclasses import dataclass, replace

import numpy as np

from remtide.data.events import Events
from remtide.data.period import modelled_period
from remtide.effects.columns import Stage
from remtide.effects.formula import parse_formula
from remtide.effects.model import Model
from remtide.engine.evidence import Evidence
from remtide.inference.estimating import Estimation, estimate, first_solution
from remtide.inference.newton import invert
from remtide.inference.placing import placeable
from remtide.inference.solving import Method
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.models import make_model
from remtide.prediction.predictor.menu import Entry, menu_for
from remtide.support.aliases import Moment
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, plural

CONTROLS = 24
PRIOR_EVENTS = 0.1  # what the prior is worth that gives every term an estimate
_MOST_EVENTS = 30_000  # the latest ones are fitted, and earlier ones are history
_MOST_EVENTS_TO_CHOOSE_ON = 16_000
_LEAST_HISTORY = 0.05  # of the events
_FEWEST_EVENTS = 20
_HELD_OUT = 0.25


@dataclass(frozen=True)
class Selection:
    """What was chosen, for the summary."""

    held_out: int  # events
    left_out: tuple[str, ...]  # groups of terms


def fitted_predictor(events: Events, end: Moment | None, method: Method) -> tuple[Estimation, str]:
    """The fit, and what its summary should say of how it was chosen."""
    model, choice = _chosen_model(events, end, replace(method, errors="model"))
    left_out = f" Left out: {'; '.join(choice.left_out)}." if choice.left_out else ""
    note = (
        f"The terms were chosen to predict the last {plural(choice.held_out, 'event')} of the period.{left_out} "
        "They overlap in meaning and were chosen on these events, so single coefficients are not for testing."
    )
    return estimate(model, method), note


def _chosen_model(events: Events, end: Moment | None, method: Method) -> tuple[Model, Selection]:
    period = modelled_period(events, None, end)
    first = events.before(period.start)
    last = events.before(period.end)
    times = events.records["time"]
    count = last - first
    if count < _FEWEST_EVENTS:
        raise RemtideError(f"A predictor needs at least {_FEWEST_EVENTS} events to learn from, and there are {count}.")

    def model_of(entries: list[Entry], curves: set[Entry], most: int = _MOST_EVENTS) -> Model:
        start = float(times[max(last - most, first + int(_LEAST_HISTORY * count))])
        formula = " + ".join(entry.written(entry in curves) for entry in entries)
        model = make_model(events, formula, timing="ordinal", end=end, model="actor" if events.directed else "tie")
        return replace(model, period=replace(model.period, start=start, anchor=start))

    menu = menu_for(events, period.end)
    entries = [*menu.always, *(entry for group in menu.optional.values() for entry in group)]
    useless, choice = _what_does_not_help(model_of(entries, set(), _MOST_EVENTS_TO_CHOOSE_ON), menu.optional, method)
    entries = [entry for entry in entries if _label(entry, False) not in useless]

    # A term stays straight if the events show too few of its values for a curve.
    possible = placeable(model_of(entries, set(entries)))
    return model_of(entries, {entry for entry in entries if _label(entry, True) in possible}), choice


def _label(entry: Entry, as_a_curve: bool) -> str:
    (product,) = parse_formula(entry.written(as_a_curve))
    return ":".join(map(str, product.calls))


def _what_does_not_help(model: Model, groups: dict[str, list[Entry]], method: Method) -> tuple[set[str], Selection]:
    """The labels of the terms to leave out. The choice of a sender has none, so only the last choice is looked at.

    Groups are left out one at a time, for as long as that makes the held-out events likelier. Each such model is
    fitted and judged on the quadratics of the full one.
    """
    specification = model.specification
    model = model.of_choice(Stage.OF_RECEIVER) if len(specification.choices) > 1 else model
    labels = [term.label for term in model.specification.terms]
    solution, _ = first_solution(model, whole_likelihood(model, sampled=True), method)
    assert solution.sampled is not None and solution.sampled.choices is not None
    choices = solution.sampled.choices
    strata = len(choices.starts)
    held_out = max(int(_HELD_OUT * strata), 1)
    later = choices.of_strata(strata - held_out, strata).evaluate(solution.evidence.coef)
    earlier = solution.evidence + -later

    never_differ = {label for label, row in zip(labels, choices.x, strict=True) if _never_differs(row, choices.starts)}
    members = {name: {_label(entry, False) for entry in group} for name, group in groups.items()}

    def without(left_out: list[str]) -> set[str]:
        return never_differ.union(*(members[name] for name in left_out))

    def foresight(left_out: list[str]) -> float:
        return _foresight(earlier, later, ~np.isin(labels, list(without(left_out))))

    left_out: list[str] = []
    while remaining := [name for name in groups if name not in left_out]:
        best = max(remaining, key=lambda name: foresight([*left_out, name]))
        if foresight([*left_out, best]) < foresight(left_out):
            break
        left_out.append(best)
    return without(left_out), Selection(held_out, tuple(left_out))


def _never_differs(values: Array, starts: Array) -> bool:
    """Whether these values are the same for all candidates within every choice."""
    return bool((np.maximum.reduceat(values, starts) == np.minimum.reduceat(values, starts)).all())


def _foresight(earlier: Evidence, later: Evidence, kept: Array) -> float:
    """The later events' log-likelihood, at the earlier events' estimates of the terms that are kept."""
    at_zero = earlier.at(np.zeros(len(kept)))
    coef = np.zeros(len(kept))
    if kept.any():
        coef[kept] = invert(at_zero.information[np.ix_(kept, kept)]) @ at_zero.gradient[kept]
    return later.at(coef).loglik
