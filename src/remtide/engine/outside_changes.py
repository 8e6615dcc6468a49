"""The changes to raw state that no event causes: those of attributes and of the risk set."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from remtide.data.covariates import changes
from remtide.data.network import Network
from remtide.data.spells import Spells
from remtide.data.timers import timer_series
from remtide.effects.columns import Given, Timer
from remtide.engine.kernels import layout
from remtide.engine.kernels.layout import RECEIVER, SENDER
from remtide.engine.program import Program
from remtide.support.arrays import Array


def outside_changes(program: Program, start: float, end: float) -> Array:
    """All of them up to `end` in time order, as SCHEDULED records. Calendar series begin at `start`."""
    network = program.network
    pieces = [*_of_presence(program), *_of_allowed_dyads(program)]
    times, dyads, others = program.risk.sizes(network)
    pieces.append(_scheduled(layout.DYADS_AT_RISK, times, dyads))
    pieces.append(_scheduled(layout.OTHERS, times, others))
    for attribute, register in program.attributes.items():
        if isinstance(attribute, Given):
            pieces.append(_of_given(network, register, attribute))
            continue
        if isinstance(attribute, Timer):
            pieces.append(
                _scheduled(register, *timer_series(network.clock, attribute.name, attribute.span, start, end))
            )
            continue
        found = changes(network, attribute.kind, attribute.name, attribute.categorical, start, end)
        values = attribute.read_from(found.value)
        pieces.append(_scheduled(register, found.time, values, found.sender, found.receiver))
    for support, name in program.networks.items():
        found = changes(network, "dyads", name, False, start, end)
        ties = _scheduled(support, found.time, found.value, found.sender, found.receiver)
        # A matrix's diagonal is no part of a degree, unless actors can have events with themselves.
        pieces.append(ties if network.self_loops else ties[found.sender != found.receiver])
    if program.functions:
        # A function of the history may read any attribute, and who is present.
        spells = network.roster.spells
        moments = [table["time"].unique().drop_nulls().to_numpy() for table in network.tables.values()]
        moments += [np.array([-np.inf]), spells.enter, spells.leave]
        pieces.append(_scheduled(layout.NO_REGISTER, np.unique(np.concatenate(moments)), 0.0))
    schedule = np.concatenate(pieces, dtype=layout.SCHEDULED)
    schedule = schedule[np.argsort(schedule["time"], kind="stable")]
    schedule["time"] = network.clock.next_tick(schedule["time"])
    return schedule[schedule["time"] <= end]


def changes_between_dyads(program: Program, start: float, end: float) -> Array:
    """The times within (start, end) at which an attribute or a network changes a term that differs between dyads."""
    if program.functions:
        registers = [layout.NO_REGISTER, *program.attributes.values(), *program.networks]
    else:
        factors = [factor for term in program.specification.terms if term.varying for factor in term.all_factors]
        read = {source for each in factors for source in (each.sender, each.receiver, each.dyad, each.network)}
        read |= {tracker.attribute for factor in factors for tracker in factor.trackers}
        registers = [
            *(register for source, register in program.attributes.items() if source in read),
            *program.networks,
        ]
    if not registers:
        return np.empty(0)
    schedule = outside_changes(program, start, end)
    times = schedule["time"][np.isin(schedule["register"], registers)]
    return np.unique(times[(times > start) & (times < end)])


def _scheduled(
    register: int, time: ArrayLike, value: ArrayLike, sender: ArrayLike = 0, receiver: ArrayLike = 0
) -> Array:
    records = np.zeros(np.broadcast(time, value, sender).size, layout.SCHEDULED)
    records["time"] = time
    records["value"] = value
    records["register"] = register
    records["sender"] = sender
    records["receiver"] = receiver
    return records


def _of_given(network: Network, register: int, given: Given) -> Array:
    if not given.times:
        return _scheduled(register, -np.inf, given.values, np.arange(len(given.values)))
    began = network.part_of.began if network.part_of else 0.0
    return _scheduled(register, np.append(-np.inf, began + np.array(given.times[1:])), given.values)


def _of_presence(program: Program) -> Iterator[Array]:
    """When each actor can send, and when receive."""
    roster = program.network.roster
    if program.specification.models_ends:
        # Whoever is in an event can end it.
        roster = replace(roster, spells=Spells.open_from(np.arange(len(roster))))
    if program.specification.chooses_dyads:
        senders = roster.spells_as(SENDER)
    else:
        senders = program.risk.sender_spells(program.network)
    for register, spells in ((layout.SENDS, senders), (layout.RECEIVES, roster.spells_as(RECEIVER))):
        yield _scheduled(register, spells.enter, 1.0, spells.owner)
        yield _scheduled(register, spells.leave, 0.0, spells.owner)


def _of_allowed_dyads(program: Program) -> Iterator[Array]:
    """Either the dyads at risk are listed, or all are at risk but an actor's with itself."""
    network = program.network
    spells = program.risk.spells
    if program.specification.models_ends:
        return
    if not program.lists_all:
        if network.bars_self_loops:
            actors = np.arange(len(network.roster))
            yield _scheduled(layout.ALLOWED, -np.inf, 0.0, actors, actors)
        return
    ends = np.array(program.risk.dyads(network))
    directions = [ends] if network.directed else [ends, ends[::-1]]
    for pairs in directions:
        if spells is None:
            yield _scheduled(layout.ALLOWED, -np.inf, 1.0, *pairs)
        else:
            ending = spells.where(np.isfinite(spells.leave))
            yield _scheduled(layout.ALLOWED, spells.enter, 1.0, *pairs[:, spells.owner])
            yield _scheduled(layout.ALLOWED, ending.leave, 0.0, *pairs[:, ending.owner])
