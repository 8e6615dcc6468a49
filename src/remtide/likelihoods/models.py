"""From the options of a fit to its model."""

from dataclasses import replace
from typing import Unpack, get_args

from remtide.data.events import Events
from remtide.data.network import Network
from remtide.data.period import Period, modelled_period
from remtide.data.risk import make_risk_set
from remtide.effects.defaults import default_formula
from remtide.effects.family import OF_DYAD, Family, Timing
from remtide.effects.formula import estimated_half_lives
from remtide.effects.model import Model
from remtide.effects.resolving import specify
from remtide.effects.settled import Settled
from remtide.likelihoods.families import family_named
from remtide.likelihoods.options import ModelOptions, taking_model_options
from remtide.support.errors import RemtideError, check_choice, option


def require_events(events: object) -> None:
    if not isinstance(events, Events):
        raise RemtideError(f"Expected events from read_events or simulate, not a {type(events).__name__}.")


def check_options(network: Network, timing: str, family: Family) -> None:
    check_choice("timing", timing, get_args(Timing))
    if family.counts == "ends" and not network.lasting:
        raise RemtideError(
            f"These events have no durations, so they do not end. Name their column with {option('duration')}."
        )
    if OF_DYAD not in family.choices and not network.directed:
        raise RemtideError(f"{option('model', family.name)} needs directed events: someone has to be the sender.")


@taking_model_options()
def make_model(
    events: Events, formula: str | None, *, from_first: bool = False, **options: Unpack[ModelOptions]
) -> Model:
    """Without a formula it is the default one, and without a start that gets a burn-in of one window.

    With `from_first`, the first time point is modelled too. Until `inference.settling` has been through the model, a
    half-life that is to be estimated is the period's length, and a smooth term is the plain effect.
    """
    require_events(events)
    family = family_named(options["model"])
    timing = "interval" if options["timing"] is None else options["timing"]
    check_options(events, timing, family)
    period = modelled_period(events, options["start"], options["end"], from_first)
    defaults = None
    if formula is None:
        formula, defaults = default_formula(events, period, family)
    # Whatever could have started, only dyads that did can end.
    risk = make_risk_set(events, "active" if family.counts == "ends" else options["risk_set"])
    first_time = min(float(events.records["time"][period.strays[0]]), period.start)
    settled = _unsettled(formula, period, period.end - first_time)
    specification = specify(events.network, formula, timing, family, (period.start, period.end), settled)
    model = Model(replace(specification, defaults=defaults), events, period, risk)
    return with_burn_in(model, period.anchor) if options["start"] is None else model


def _unsettled(formula: str, period: Period, history_length: float) -> Settled:
    return Settled(dict.fromkeys(estimated_half_lives(formula).values(), period.end - period.start), history_length)


def beside(model: Model, formula: str, family: Family, timing: Timing) -> Model:
    """The model of another step of the same events, in the same period."""
    events = model.events
    check_options(events, timing, family)
    own = model.specification
    settled = _unsettled(formula, model.period, own.settled.history_length)
    specification = specify(events.network, formula, timing, family, own.described, settled)
    risk = make_risk_set(events, "active") if specification.models_ends else model.risk
    return Model(specification, events, model.period, risk)


def with_burn_in(model: Model, history_start: float) -> Model:
    """The default model from when its first window is full, unless no events would be left. Others stay as they are."""
    defaults = model.specification.defaults
    if defaults is None:
        return model
    events = model.events
    period = model.period
    start = float(events.clock.next_tick(history_start + defaults.window))
    if start <= period.start or events.before(start) >= events.before(period.end):
        return model
    specification = replace(
        model.specification, described=(start, period.end), defaults=replace(defaults, burn_in=True)
    )
    return replace(model, specification=specification, period=replace(period, start=start, anchor=start))


def make_static_model(events: Events, formula: str | None, options: ModelOptions) -> Model:
    """A model with constant effects.

    Under a constant baseline, counts of recent events would stand in for trends, nights and weekends. So unless a
    timing is asked for, the default formula gets the ordinal likelihood, whose baseline is free at every moment.
    """
    if formula is not None or options["timing"] is not None:
        return make_model(events, formula, **options)
    model = make_model(events, None, **(options | ModelOptions(timing="ordinal")))
    defaults = model.specification.defaults
    assert defaults is not None
    return replace(model, specification=replace(model.specification, defaults=replace(defaults, ordinal=True)))
