"""Placing the knots and the bands of age of smooth terms, by what the events show."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from remtide.data.sequences import aligned
from remtide.data.timers import CYCLES
from remtide.effects.age_bands import placed_bands
from remtide.effects.columns import Term
from remtide.effects.defaults import latest_waits
from remtide.effects.model import Model
from remtide.effects.smooths import Basis, Smooth
from remtide.effects.splines import Spline, placed_spline
from remtide.engine.choosing import spread_out
from remtide.engine.statistics import event_statistics
from remtide.likelihoods.building import whole_replay
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, about

_MOST_EVENTS = 200_000  # that are looked at


def placed(model: Model) -> Model:
    """The model with a basis for each of its smooth terms."""
    smooths = model.specification.smooths
    if not smooths:
        return model
    values = _plain_values(model)
    bases = {}
    for smooth in smooths:
        with about(smooth.label):
            if smooth in values:
                bases[smooth.label] = _spline(smooth, values[smooth])
            else:
                bases[smooth.label] = smooth.given or _bands(model, smooth)
    return model.settling(bases=bases)


def placeable(model: Model) -> set[str]:
    """The labels of the splines for which the events show enough values, and which `placed` would thus not refuse."""
    labels = set()
    for smooth, values in _plain_values(model, with_given=True).items():
        with suppress(RemtideError):
            _spline(replace(smooth, given=None), values)
            labels.add(smooth.label)
    return labels


def _reads_events(smooth: Smooth) -> bool:
    """Whether its basis depends on the values that the events saw."""
    return smooth.timer in CYCLES or not (smooth.given or smooth.is_memory)


def _plain_values(model: Model, with_given: bool = False) -> dict[Smooth, Array]:
    """The plain effects of the smooth terms that read the events, without whatever a product multiplies them by."""
    specification = model.specification
    smooths = [smooth for smooth in specification.smooths if with_given or _reads_events(smooth)]
    if not (smooths and len(model.events)):
        return {}
    stages = [specification.terms[smooth.columns[0]].stage for smooth in smooths]
    terms = tuple(
        Term(each.name, each.label, (each.plain,), stage) for each, stage in zip(smooths, stages, strict=True)
    )
    return dict(zip(smooths, values_at_events(model, terms), strict=True))


def values_at_events(model: Model, terms: tuple[Term, ...]) -> Array:
    """[term, event]: these terms in place of the model's own, at many evenly spaced events."""
    plain = replace(model, specification=replace(model.specification, terms=terms, smooths=()))
    parts = [part for part in plain.parts if part.n_events] or [plain]
    values = []
    for part in parts:
        replay = whole_replay(part, sampled=True)
        steps = replay.steps_with_events()
        values.append(event_statistics(replay, steps[spread_out(len(steps), max(_MOST_EVENTS // len(parts), 1))])[1])
    return np.hstack(values)


def _spline(smooth: Smooth, values: Array) -> Basis:
    if isinstance(smooth.given, Spline):
        return smooth.given.seen_at(values)
    plain = smooth.plain
    if not any(factor.trackers for factor in plain.with_operands()):
        values = np.unique(values)  # an attribute's values are as they are, however many events some actors have
    return placed_spline(values, smooth.count, plain.stays_sparse)


def _bands(model: Model, smooth: Smooth) -> Basis:
    """All smooth memories of a model get the same edges, so that an event crosses them in the same steps."""
    events = aligned(model.events, model.members) if model.members else model.events
    records = events.records[events.strays[0] : events.before(model.period.end)]
    waits = latest_waits(records)
    history = model.period.end - records["time"][:1].min(initial=model.period.end)
    return placed_bands(model.events.clock, waits, history, smooth.count)
