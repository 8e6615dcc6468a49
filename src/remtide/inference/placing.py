"""Placing the knots and the bands of age of smooth terms, by what the events show."""

from dataclasses import replace

import numpy as np

from remtide.effects.age_bands import placed_bands
from remtide.effects.columns import Term
from remtide.effects.defaults import waits_for_repeats
from remtide.effects.model import Model
from remtide.effects.smooths import Basis, Smooth
from remtide.effects.splines import placed_spline
from remtide.engine.ranking import spread_out
from remtide.engine.statistics import event_statistics
from remtide.likelihoods.building import whole_replay
from remtide.support.arrays import Array
from remtide.support.errors import about

_MOST_EVENTS = 200_000  # that are looked at


def placed(model: Model) -> Model:
    """The model with a basis for each of its smooth terms."""
    smooths = model.specification.smooths
    if not smooths:
        return model
    splines = [smooth for smooth in smooths if not (smooth.given or smooth.is_memory)]
    values = dict(zip(splines, _values_at_events(model, splines), strict=True))
    bases = {}
    for smooth in smooths:
        with about(smooth.label):
            bases[smooth.label] = smooth.given or (
                _bands(model, smooth) if smooth.is_memory else _spline(smooth, values[smooth])
            )
    return model.settling(bases=bases)


def _values_at_events(model: Model, smooths: list[Smooth]) -> Array:
    """[smooth, event]: each one's plain effect, without whatever a product multiplies it by."""
    if not smooths:
        return np.empty((0, 0))
    specification = model.specification
    stages = [specification.terms[smooth.columns[0]].stage for smooth in smooths]
    terms = tuple(
        Term(each.name, each.label, (each.plain,), stage) for each, stage in zip(smooths, stages, strict=True)
    )
    replay = whole_replay(replace(model, specification=replace(specification, terms=terms, smooths=())), sampled=True)
    steps = replay.steps_with_events()
    return event_statistics(replay, steps[spread_out(len(steps), _MOST_EVENTS)])[1]


def _spline(smooth: Smooth, values: Array) -> Basis:
    plain = smooth.plain
    if not any(factor.trackers for factor in plain.with_operands()):
        values = np.unique(values)  # an attribute's values are as they are, however many events some actors have
    return placed_spline(values, smooth.count, plain.is_sparse and plain.scaling != "std")


def _bands(model: Model, smooth: Smooth) -> Basis:
    """All smooth memories of a model get the same edges, so that an event crosses them in the same steps."""
    events = model.events
    records = events.records[events.strays[0] : events.before(model.period.end)]
    waits = np.concatenate(waits_for_repeats(records[-_MOST_EVENTS:]))
    history = model.period.end - records["time"][:1].min(initial=model.period.end)
    return placed_bands(events.clock, waits, history, smooth.count)
