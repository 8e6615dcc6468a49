"""The model as rows of a regression, a piece at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.likelihood import Likelihood
from remtide.estimation.candidates import Candidates, distinct
from remtide.events.risk import on_ticks
from remtide.support.arrays import Array

_PIECE_CELLS = 2_000_000
_INSTANT = 1e-13  # of the mean exposure: what an event gets that happens the moment a stretch begins


@dataclass(frozen=True)
class Rows:
    step: Array
    sender: Array
    receiver: Array  # -1 in the rows of who sends
    layer: Array
    count: Array
    exposure: Array
    stratum: Array  # rows that compete for its events; -1 where the rate is modelled
    values: Array  # [term, row]

    def __len__(self) -> int:
        return len(self.step)

    def take(self, chosen: Array) -> "Rows":
        return Rows(*(getattr(self, field.name)[..., chosen] for field in fields(self)))

    @staticmethod
    def join(parts: list["Rows"]) -> "Rows":
        return Rows(*(np.concatenate([getattr(part, field.name) for part in parts], axis=-1) for field in fields(Rows)))


def piece_rows(likelihood: Likelihood) -> int:
    return _PIECE_CELLS // (len(likelihood.program.terms) + 8)


def exposures(likelihood: Likelihood) -> Array:
    """Each step's exposure, never 0 where there are events: a log must be taken of it."""
    exposure = likelihood.steps["exposure"]
    return np.where((exposure == 0) & (likelihood.steps["count"] > 0), _INSTANT * exposure.mean(), exposure)


def read(likelihood: Likelihood, steps: Array, senders: Array, receivers: Array, layers: Array) -> tuple[Rows, Array]:
    """Rows with their statistics and the events that they had, and which of them were at risk."""
    values, at_risk = likelihood.rows(steps, senders, receivers, layers)
    step, events = likelihood.events_of(np.unique(steps[np.diff(steps, prepend=-1) != 0]))
    actors, types = len(likelihood.model.events.roster), likelihood.model.layers

    def key(step: Array, sender: Array, receiver: Array, layer: Array) -> Array:
        return (((step - steps[:1]) * actors + sender) * actors + receiver) * types + layer * (types > 1)

    had = np.sort(key(step, events["sender"], events["receiver"], events["type"]))
    keys = key(steps, senders, receivers, layers)
    count = np.searchsorted(had, keys, "right") - np.searchsorted(had, keys)
    return Rows(steps, senders, receivers, layers, count, np.ones(len(steps)), np.full(len(steps), -1), values), at_risk


def _grid(steps: Array, width: int, size: int) -> Iterator[tuple[Array, Array]]:
    """Every step with every number below `width`, in pieces."""
    for first in range(0, len(steps) * width, size):
        position, number = np.divmod(np.arange(first, min(first + size, len(steps) * width)), width)
        yield steps[position], number


def event_steps(likelihood: Likelihood) -> Array:
    return np.flatnonzero(likelihood.steps["count"])


def _counted_steps(likelihood: Likelihood) -> Array:
    return event_steps(likelihood) if likelihood.program.ordinal else np.flatnonzero(exposures(likelihood))


def count_rows(likelihood: Likelihood) -> int:
    """How many rows `all_rows` reads."""
    model, roles = likelihood.model, likelihood.model.events.roster.roles.sum(axis=1)
    steps = len(_counted_steps(likelihood))
    if model.kind == "tie":
        return steps * len(Candidates(model))
    return int(steps * roles[0] * (model.kind == "actor") + likelihood.count(None) * roles[1] * model.layers)


def dyad_rows(likelihood: Likelihood, steps: Array) -> Iterator[Rows]:
    candidates = Candidates(likelihood.model)
    for step, number in _grid(steps, len(candidates), piece_rows(likelihood)):
        rows, at_risk = read(likelihood, step, *candidates.decode(number))
        yield rows if at_risk.all() else rows.take(at_risk)


def all_rows(likelihood: Likelihood) -> Iterator[Rows]:
    """One row for each candidate of each choice, in each stretch."""
    model, exposure, ordinal = likelihood.model, exposures(likelihood), likelihood.program.ordinal
    point = np.cumsum(likelihood.steps["count"] > 0) - 1

    def weighted(rows: Rows) -> Rows:
        return replace(rows, stratum=point[rows.step]) if ordinal else replace(rows, exposure=exposure[rows.step])

    if model.kind == "tie":
        yield from map(weighted, dyad_rows(likelihood, _counted_steps(likelihood)))
        return
    if model.kind == "actor":
        yield from map(weighted, _sender_rows(likelihood, _counted_steps(likelihood)))
    receivers = np.flatnonzero(model.events.roster.roles[1])
    for step, number in _grid(event_steps(likelihood), len(receivers) * model.layers, piece_rows(likelihood)):
        rows, at_risk = _choice_rows(likelihood, step, receivers[number // model.layers], number % model.layers)
        yield replace(rows, stratum=point[rows.step] + (point[-1] + 1) * (model.kind == "actor" and ordinal)).take(
            at_risk
        )


def _choice_rows(likelihood: Likelihood, step: Array, receivers: Array, layers: Array) -> tuple[Rows, Array]:
    senders = likelihood.timeline.events["sender"][likelihood.steps["first"][step]]
    rows, at_risk = read(likelihood, step, senders, receivers, layers)
    rows.values[likelihood.program.terms["stage"] != Stage.RECEIVER] = 0.0
    return rows, at_risk


def _sender_rows(likelihood: Likelihood, steps: Array) -> Iterator[Rows]:
    model, roster = likelihood.model, likelihood.model.events.roster
    senders = np.flatnonzero(roster.roles[0]) if model.risk.pairs is None else np.unique(model.risk.pairs["sender"])
    spells = on_ticks(model.events, model.risk.sender_spells(model.events))
    for step, number in _grid(steps, len(senders), piece_rows(likelihood)):
        sender, here = senders[number], likelihood.steps[step]
        rows, _ = read(likelihood, step, sender, sender, number * 0)
        rows.values[likelihood.program.terms["stage"] != Stage.SENDER] = 0.0
        sent = likelihood.timeline.events["sender"][np.minimum(here["first"], len(likelihood.timeline.events) - 1)]
        # A stretch without events is stamped with its end, when the next state has already begun.
        time = np.where(
            (here["count"] > 0) | bool(model.events.clock.resolution), here["time"], np.nextafter(here["time"], -np.inf)
        )
        rows = replace(rows, receiver=np.full(len(rows), -1), count=here["count"] * (sent == sender))
        yield rows.take(spells.hold(sender, time))


def case_control_rows(likelihood: Likelihood, controls: int, rng: np.random.Generator) -> Iterator[Rows]:
    """A stratum for each event: its own dyad, and a sample of the other candidates of its choice."""
    model, candidates = likelihood.model, Candidates(likelihood.model)
    receivers = np.flatnonzero(model.events.roster.roles[1])
    population = len(candidates) if model.kind == "tie" else len(receivers) * model.layers
    steps, events = likelihood.events_of(event_steps(likelihood))
    size = max(piece_rows(likelihood) // min(8 * controls + 1, population), 1)
    for first in range(0, len(events), size):
        some = events[first : first + size]
        if model.kind == "tie":
            cases = candidates.encode(some["sender"], some["receiver"], some["type"])[:, None]
        else:
            cases = (np.searchsorted(receivers, some["receiver"]) * model.layers + some["type"] * (model.layers > 1))[
                :, None
            ]
        others = distinct(rng, len(some), controls, population - 1)
        numbers = np.hstack([cases, others + (others >= cases)])
        step, flat = np.repeat(steps[first : first + size], numbers.shape[1]), numbers.ravel()
        if model.kind == "tie":
            rows, at_risk = read(likelihood, step, *candidates.decode(flat))
        else:
            rows, at_risk = _choice_rows(likelihood, step, receivers[flat // model.layers], flat % model.layers)
        stratum, place = np.divmod(np.arange(numbers.size), numbers.shape[1])
        yield replace(rows, count=(place == 0) * 1, stratum=first + stratum).take(at_risk)
