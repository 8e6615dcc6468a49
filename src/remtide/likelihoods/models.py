"""From the options of a fit to its model."""

from dataclasses import replace
from typing import Unpack, get_args

from remtide.data.covariates import changes, require_known
from remtide.data.events import Events
from remtide.data.network import Network
from remtide.data.period import Period, modelled_period
from remtide.data.risk import RiskSet, make_risk_set
from remtide.data.roster import RECEIVER, SENDER
from remtide.data.sequences import Member, aligned, elapsed_period, members_of
from remtide.effects.columns import Attribute
from remtide.effects.defaults import default_formula
from remtide.effects.family import OF_DYAD, Counted, Family, Timing
from remtide.effects.formula import estimated_half_lives
from remtide.effects.model import Model
from remtide.effects.resolving import divided_by_step, resolved_again, specify
from remtide.effects.settled import OwnEffects, Settled
from remtide.effects.specification import Specification
from remtide.likelihoods.families import family_named
from remtide.likelihoods.multicast import Meeting, Multicast, WholeMessages
from remtide.likelihoods.options import ModelOptions, taking_model_options
from remtide.support.errors import RemtideError, about, check_choice, either, option


def require_events(events: object) -> None:
    if not isinstance(events, Events):
        raise RemtideError(f"Expected events from read_events or simulate, not a {type(events).__name__}.")


def check_options(network: Network, timing: str, family: Family) -> None:
    check_choice("timing", timing, get_args(Timing))
    if family.counts == "ends" and not network.lasting:
        raise RemtideError(
            f"These events have no durations, so they do not end. Name their column with {option('duration')}, and "
            f"on a calendar their unit with {option('duration_unit')}."
        )
    if family.sets != "none" and network.lasting:
        raise RemtideError(
            "An event that lasts holds one dyad, and is no message. "
            f"For {option('model', family.name)}, read the events with {either('duration=False', '--no-duration')}."
        )
    if OF_DYAD not in family.choices and not network.directed:
        raise RemtideError(f"{option('model', family.name)} needs directed events: someone has to be the sender.")


def timing_of(family: Family, options: ModelOptions) -> Timing:
    """Nothing is said of when meetings are held, or of who may meet."""
    if family != Meeting():
        return "interval" if options["timing"] is None else options["timing"]
    if not (isinstance(options["risk_set"], str) and options["risk_set"] == "full"):
        raise RemtideError(f"Any actors who are present can meet. Leave out {option('risk_set')}.")
    return "ordinal"


@taking_model_options()
def make_model(
    events: Events, formula: str | None, *, from_first: bool = False, **options: Unpack[ModelOptions]
) -> Model:
    """Without a formula it is the default one, and without a start that gets a burn-in of one window.

    With `from_first`, the first time point is modelled too. Until `inference.settling` has been through the model, a
    half-life that is to be estimated is the period's length, and a smooth term is the plain effect.
    """
    require_events(events)
    family = family_named(options["model"], events.directed)
    timing = timing_of(family, options)
    check_options(events, timing, family)
    # Whatever could have started, only dyads that did can end.
    risk_set = "active" if family.counts == "ends" else options["risk_set"]
    if events.has_sequences:
        members = members_of(events, options["start"], options["end"], risk_set, from_first)
        return _pooled(events, members, formula, timing, family)
    period = modelled_period(events, options["start"], options["end"], from_first)
    defaults = None
    if formula is None:
        formula, defaults = default_formula(events, period, with_senders(family))
    risk = make_risk_set(events, risk_set)
    settled = _unsettled(formula, period, _history_length(events, period))
    specification = _specified(events, formula, timing, family, (period.start, period.end), settled)
    model = Model(replace(specification, defaults=defaults), events, period, risk)
    return with_burn_in(model, period.anchor) if options["start"] is None else model


def with_senders(family: Family) -> Family:
    """The formula of a multicast model holds the terms of who sends as well."""
    return WholeMessages() if family == Multicast() else family


def _specified(
    events: Events, formula: str, timing: Timing, family: Family, described: tuple[float, float], settled: Settled
) -> Specification:
    if family != Multicast():
        return specify(events.network, formula, timing, family, described, settled)
    of_senders, of_sets = divided_by_step(events.network, formula, WholeMessages(), described, settled)
    if of_sets == "1":
        raise RemtideError(
            "No term of the formula differs between receivers, so it cannot explain who is chosen. "
            f"For who sends alone, use {option('model', 'sending')}."
        )
    keys, sender_keys = (set(estimated_half_lives(text).values()) for text in (of_sets, of_senders))
    if keys & sender_keys:
        raise RemtideError(
            'Who sends and who receives share no parameter. Give the former half_life="own", or a length.'
        )
    settled = replace(settled, half_lives={key: settled.half_lives[key] for key in settled.half_lives if key in keys})
    return replace(specify(events.network, of_sets, timing, family, described, settled), sender_formula=of_senders)


def _history_length(events: Events, period: Period) -> float:
    first_times = events.records["time"][period.strays[0] :][:1]
    return period.end - float(first_times.min(initial=period.start))


def _pooled(events: Events, members: tuple[Member, ...], formula: str | None, timing: Timing, family: Family) -> Model:
    """A sequence's history begins when it does, so the default formula needs no burn-in."""
    period = elapsed_period(members)
    defaults = None
    if formula is None:
        formula, defaults = default_formula(
            replace(aligned(events, members), clock=events.clock), period, with_senders(family)
        )
    settled = _unsettled(formula, period, max(_history_length(each.events, each.period) for each in members))
    described = (min(each.period.start for each in members), max(each.period.end for each in members))
    specification = _specified(events, formula, timing, family, described, settled)
    model = Model(replace(specification, defaults=defaults), events, period, RiskSet(members[0].risk.kind), members)
    require_attributes(model)
    return model


def require_attributes(model: Model) -> None:
    """Each sequence must have the attributes that the terms read, from its own start on."""
    needed: dict[Attribute, set[int]] = {}
    for factor in (factor for term in model.specification.terms for factor in term.all_factors):
        read = [(factor.sender, {SENDER}), (factor.receiver, {RECEIVER}), (factor.network, set())]
        read += [(each.attribute, {RECEIVER if each.at_sender else SENDER}) for each in factor.trackers]
        for source, roles in read:
            if isinstance(source, Attribute):
                needed.setdefault(replace(source, level=-1), set()).update(roles)
    for member in model.members:
        network = member.events.network
        span = (member.period.start, member.period.end)
        with about(f"sequence {member.name!r}"):
            for attribute, roles in needed.items():
                found = changes(network, attribute.kind, attribute.name, attribute.categorical, *span)
                actors = network.roster.roles[list(roles)].sum(axis=0) > 0
                require_known(network, attribute.kind, attribute.name, found, actors, member.period.start)


def _unsettled(formula: str, period: Period, history_length: float) -> Settled:
    return Settled(dict.fromkeys(estimated_half_lives(formula).values(), period.end - period.start), history_length)


def beside(model: Model, formula: str, family: Family, timing: Timing) -> Model:
    """The model of another step of the same events, in the same period."""
    events = model.events
    check_options(events, timing, family)
    own = model.specification
    settled = _unsettled(formula, model.period, own.settled.history_length)
    specification = specify(events.network, formula, timing, family, own.described, settled)
    other = replace(model, specification=specification)
    require_attributes(other)
    if not specification.models_ends:
        return other
    members = tuple(replace(each, risk=make_risk_set(each.events, "active")) for each in model.members)
    return replace(other, risk=RiskSet("active") if members else make_risk_set(events, "active"), members=members)


def whole_messages(of_sets: Model, sending: Model | None, counts: Counted = "messages") -> Model:
    """The two steps of a multicast fit as one model, whose coefficients are those of `sending` and then the others."""
    own = of_sets.specification
    if own.chooses_dyads:
        return of_sets
    settled = own.settled
    if sending:
        other = sending.specification.settled
        merged = ("half_lives", "bases", "shapes", "means")
        settled = replace(
            settled,
            **{name: getattr(settled, name) | getattr(other, name) for name in merged},
            shifts=settled.shifts + other.shifts,
            effects=OwnEffects(settled.effects | other.effects),
        )
    formula = own.whole_formula
    joint = replace(own, formula=formula, sender_formula="", family=WholeMessages(counts), settled=settled)
    return replace(of_sets, specification=resolved_again(joint, of_sets.events.network))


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
