"""A fitted model on events that come after its period, for scoring them."""

from dataclasses import replace

import numpy as np

from remtide.data.appending import append_events, with_intervals
from remtide.data.events import Events
from remtide.data.period import Period, modelled_period
from remtide.data.side_tables import SideTables
from remtide.data.times import moment
from remtide.effects.model import Model, carried_over
from remtide.support.aliases import Intervals, Moment, RiskSetChoice, TableSource
from remtide.support.errors import RemtideError, option


def through_held_events(model: Model) -> Model:
    """The model with its period lengthened to take in the later events that it holds, other than strays."""
    events = model.events
    period = model.period
    if events.before(period.end) >= len(events) - events.strays[1]:
        return model
    whole = modelled_period(events, None, None)
    longer = replace(period, end=whole.end, open_ended=whole.open_ended, strays=(period.strays[0], whole.strays[1]))
    return replace(model, period=longer, specification=carried_over(model.specification, events.network, whole.end))


def with_more_events(
    model: Model,
    more: Events | TableSource,
    end: Moment | None = None,
    tables: SideTables | None = None,
    during: Intervals | None = None,
    risk_set: RiskSetChoice | None = None,
) -> Model:
    """The model with its period lengthened to take in these events too."""
    observed = with_intervals(model.events, model.period.end, during)
    events, period, since = append_events(observed, model.period, more, end, tables or {})
    risk = model.risk.including(events.records[events.before(since) :], since)
    if not model.specification.models_ends:
        risk = risk.continued(events, risk_set, since)
    return Model(carried_over(model.specification, events.network, period.end), events, period, risk)


def overlaps(model: Model, other: Events | TableSource) -> bool:
    """Whether other events begin before those that the model holds are over."""
    return isinstance(other, Events) and other.time_range()[0] < model.events.time_range()[1]


def continued_by(model: Model, other: Events | TableSource) -> Model:
    """The model through its held events and these, which may first repeat the held ones."""
    model = through_held_events(model)
    if not overlaps(model, other):
        return with_more_events(model, other)
    assert isinstance(other, Events)
    held = model.events.records["time"][: model.events.before(model.period.end)]
    repeated = other.records["time"][other.before(held[0]) : other.before(model.period.end)]
    if not np.array_equal(held, repeated):
        raise RemtideError(
            "These events neither repeat those that the fit holds nor come after them. Only a static fit on the full "
            "risk set, without random effects, can score another network."
        )
    later = other.records[other.before(model.period.end) :]
    return with_more_events(model, replace(other, records=later, extras=None, start=None)) if len(later) else model


def scored_period(model: Model, fitted: Period, start: Moment | None, end: Moment | None) -> tuple[float, float]:
    """Of the model's events. Without a start, it begins where the fitted period ends."""
    events = model.events
    if start is None and events.before(fitted.end) == len(events):
        raise RemtideError(
            f"No events come after the fitted period, which ends at {events.clock.show(fitted.end)}. "
            f"Fit with an earlier {option('end')}, give later events, or give a {option('start')} within the period."
        )
    if (
        start is not None
        and end is not None
        and moment(events.clock, start, "start") >= moment(events.clock, end, "end")
    ):
        raise RemtideError(f"{option('end')} must come after {option('start')}.")
    period = modelled_period(events, start, end, from_first=start is None)
    begins = max(period.start, fitted.end) if start is None else period.start
    if begins >= period.end:
        raise RemtideError(
            f"end must come after the fitted period's end, {events.clock.show(begins)}. Or give a start."
        )
    return begins, period.end
