"""Simulating events whose ends have a formula of their own.

The two formulas each have a history, and both are told of every start and end. The next end is drawn from the rates
of the events that are going on, and starts are simulated up to then. A start that comes first changes those rates, so
the end is drawn again. On a coarse clock each event ends at a tick with its rate times the tick's length for its
chance, which is what the likelihood estimates.
"""

from typing import NamedTuple

import numpy as np

from remtide.engine.kernels.arithmetic import log_sum
from remtide.engine.kernels.history import catch_up, next_change, tick_at
from remtide.engine.kernels.layout import (
    BLOCK,
    DONE,
    DYAD,
    NEEDS_ROOM,
    PAUSED,
    RECEIVER,
    SENDER,
    VALUE,
    History,
    Record,
    View,
)
from remtide.engine.kernels.parts import listed_slot
from remtide.engine.kernels.spread import measure_spread
from remtide.engine.kernels.values import read_term, set_layer, set_spread
from remtide.likelihoods.kernels.random import uniform
from remtide.prediction.simulation.kernels.proposals import Proposals
from remtide.prediction.simulation.kernels.running import MADE, REACHED, advance, follow_raw_state, record_end
from remtide.prediction.simulation.kernels.sampling import pick
from remtide.support.arrays import Array, record_type
from remtide.support.compiling import by_reference, helper, inline, kernel

_ROUNDS_PER_CALL = 20_000  # so that Ctrl-C is heard

WAITING = record_type(
    ("now", "f8"),
    ("going_on", "i8"),  # simulated events that have not ended
    ("ending", "i8"),  # which of them ends when the starts have reached their time, or -1
    ("offset", "i8"),  # an event's position in the ends' history, less that in the starts'
    ("is_planned", "?"),  # the starts are being simulated up to that time
)


class Going(NamedTuple):
    waiting: Array  # [1] of WAITING
    events: Array  # [going on]: its position in the starts' history
    logs: Array  # [going on]: its log rate of ending
    spread: Array  # [standardised factor, (mean, 1 / standard deviation)]
    coefs: Array  # [batch, term]


@helper
def _read_rates(history: History, view: View, going: Going, coef: Array) -> None:
    """Fill in `going.logs`, with the ends' view and the starts' history."""
    senders = view.block[SENDER]
    receivers = view.block[RECEIVER]
    slots = view.block[DYAD]
    values = view.work[VALUE]
    count = going.waiting[0].going_on
    set_layer(view, 0)
    for begin in range(0, count, BLOCK):
        n = min(BLOCK, count - begin)
        logs = going.logs[begin:]
        for i in range(n):
            event = history.events[going.events[begin + i]]
            senders[i] = event.sender
            receivers[i] = event.receiver
            slots[i] = listed_slot(view, senders[i], receivers[i])
            logs[i] = view.actor_effects[SENDER, senders[i]] + view.actor_effects[RECEIVER, receivers[i]]
        for p in range(len(view.terms)):
            term = view.terms[p]
            read_term(view, term, senders, receivers, slots, n, values)
            for i in range(n):
                logs[i] += coef[p] * (term.gain * values[i] + term.shift)


@helper
def _end(history: History, of_ends: History, going: Going, member: int) -> None:
    """End one of the events that are going on, now. The last of them takes its place."""
    waiting = going.waiting[0]
    record_end(history, going.events[member], waiting.now)
    record_end(of_ends, going.events[member] + waiting.offset, waiting.now)
    waiting.going_on -= 1
    going.events[member] = going.events[waiting.going_on]


@inline
def _plan(history: History, of_ends: History, view: View, going: Going, random: Array, segment: Record) -> float:
    """The time up to which the starts can be simulated: the next end, or the next change in the rates of those."""
    waiting = going.waiting[0]
    waiting.ending = -1
    if not waiting.going_on:
        return segment.end
    follow_raw_state(of_ends, view)
    if len(going.spread):
        measure_spread(view, view.setup[0].slots, view.setup[0].actors, going.spread)
        set_spread(view, going.spread)
    _read_rates(history, view, going, going.coefs[segment.batch])

    if history.status[0].resolution:
        next_tick = tick_at(history, waiting.now, 1)
        for member in range(waiting.going_on - 1, -1, -1):
            if uniform(random) < np.exp(going.logs[member]) * (next_tick - waiting.now):
                _end(history, of_ends, going, member)
        return min(next_tick, segment.end)
    constant_until = min(next_change(of_ends), segment.end)
    time = waiting.now - np.log(uniform(random)) * np.exp(-log_sum(going.logs, waiting.going_on))
    if not time < constant_until:
        return constant_until
    waiting.ending = pick(going.logs, waiting.going_on, uniform(random))
    return time


@inline
def _take_start(history: History, of_ends: History, going: Going) -> None:
    """Tell the ends' history of the latest event."""
    waiting = going.waiting[0]
    status = of_ends.status[0]
    position = history.status[0].events - 1
    of_ends.events[status.events] = history.events[position]
    status.events += 1
    status.happened = status.events
    going.events[waiting.going_on] = position
    waiting.going_on += 1


@kernel
def run_lasting_events(
    history_arrays: History,
    view_arrays: View,
    proposal_arrays: Proposals,
    segments: Array,
    coefs: Array,
    caps: Array,
    times: Array,
    marks: Array,
    end_history_arrays: History,
    end_view_arrays: View,
    going_arrays: Going,
) -> int:
    """As `running.advance`, whose arguments come first. The marks must last for ever."""
    history = by_reference(history_arrays)
    view = by_reference(view_arrays)
    proposals = by_reference(proposal_arrays)
    of_ends = by_reference(end_history_arrays)
    end_view = by_reference(end_view_arrays)
    going = by_reference(going_arrays)
    progress = proposals.progress[0]
    waiting = going.waiting[0]
    progress.pauses = True
    for _ in range(_ROUNDS_PER_CALL):
        if progress.segment == len(segments):
            return DONE
        segment = segments[progress.segment]
        if not waiting.is_planned:
            waiting.now = max(waiting.now, segment.begin)
            if waiting.now >= segment.end:
                progress.segment += 1
                continue
            status = of_ends.status[0]
            while status.ended < status.ends and of_ends.ends[status.ended].time <= waiting.now:
                status.ended += 1
            if not catch_up(of_ends, waiting.now, True):
                return NEEDS_ROOM
            progress.until = _plan(history, of_ends, end_view, going, proposals.random, segment)
            waiting.is_planned = True

        outcome = advance(history, view, proposals, segments, coefs, caps, times, marks)
        if outcome == MADE:
            _take_start(history, of_ends, going)
            if history.status[0].resolution:
                progress.until = min(progress.until, tick_at(history, progress.now, 1))
            else:
                waiting.now = progress.now
                waiting.is_planned = False
        # Under ordinal timing, events go on ending after the last one has started.
        elif outcome == REACHED or (outcome == DONE and len(times)):
            waiting.now = progress.until
            waiting.is_planned = False
            if waiting.ending >= 0:
                _end(history, of_ends, going, waiting.ending)
        else:
            return outcome
    return PAUSED
