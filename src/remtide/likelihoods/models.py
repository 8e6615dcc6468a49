"""From the options of a fit to its model."""

from dataclasses import replace
from typing import Any

from remtide.data.events import Events
from remtide.data.period import modelled_period
from remtide.data.risk import make_risk_set
from remtide.effects.defaults import default_formula
from remtide.effects.family import OF_DYAD, Family
from remtide.effects.model import Model
from remtide.likelihoods.families import family_named
from remtide.support.errors import RemtideError, check_choice


def check_options(events: Events, timing: str, family: Family) -> None:
    if not isinstance(events, Events):
        raise RemtideError(f"Expected events from read_events or simulate, not a {type(events).__name__}.")
    check_choice("timing", timing, ("interval", "ordinal"))
    if OF_DYAD not in family.choices and not events.directed:
        raise RemtideError(f'model="{family.name}" needs directed events: someone has to be the sender.')


def make_model(
    events: Events,
    formula: str | None,
    timing: str = "interval",
    start: Any = None,
    end: Any = None,
    risk_set: Any = "full",
    kind: str = "tie",
    from_first: bool = False,
) -> Model:
    """Without a formula it is the default one, and without a start that gets a burn-in of one window."""
    family = family_named(kind)
    check_options(events, timing, family)
    period = modelled_period(events, start, end, from_first)
    defaults = None
    if formula is None:
        formula, defaults = default_formula(events, period, family)
    risk = make_risk_set(events, risk_set)
    model = Model(events, formula, period, risk, (period.start, period.end), timing, family, defaults=defaults)
    return with_burn_in(model, period.anchor) if start is None else model


def with_burn_in(model: Model, history_start: float) -> Model:
    """The default model from when its first window is full, unless no events would be left. Others stay as they are."""
    if model.defaults is None:
        return model
    events = model.events
    start = float(events.clock.next_tick(history_start + model.defaults.window))
    if start <= model.period.start or events.before(start) >= events.before(model.period.end):
        return model
    return replace(
        model,
        period=replace(model.period, start=start, anchor=start),
        described=(start, model.period.end),
        defaults=replace(model.defaults, burn_in=True),
    )


def make_static_model(
    events: Events, formula: str | None, timing: str | None, start: Any, end: Any, risk_set: Any, kind: str
) -> Model:
    """A model with constant effects.

    Under a constant baseline, counts of recent events would stand in for trends, nights and weekends. So unless a
    timing is asked for, the default formula gets the ordinal likelihood, whose baseline is free at every moment.
    """
    if formula is not None or timing is not None:
        return make_model(events, formula, "interval" if timing is None else timing, start, end, risk_set, kind)
    model = make_model(events, None, "ordinal", start, end, risk_set, kind)
    assert model.defaults is not None
    return replace(model, defaults=replace(model.defaults, ordinal=True))
