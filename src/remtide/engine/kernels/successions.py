"""The rule FOLLOWS: which receivers tend to come after those that a sender has lately had.

A sender has a turn at each time point at which it sends to someone who was not a receiver of its last turn. Its trace
t_ir is 1 for the receivers of its last turn, half of that for those of the turn before, and so on for five turns. When
j is new in a turn of i, the succession T_rj grows by t_ir for every r. After the turn, each dyad of i holds

    the sum over r of t_ir T_rj / (1 + the sum of T_r over all receivers), divided by the sum of t_ir,

and keeps that until i's next turn. So an event changes only its own sender's row.
"""

import math

from remtide.engine.kernels.graph import slot_for
from remtide.engine.kernels.layout import ACTOR, DYAD, LENGTH, PARTNER, SENDER, SLOT, History, Record
from remtide.engine.kernels.rules import followed_by, is_of_type, value_of, whole_row, write
from remtide.support.compiling import helper, inline

_FAINTEST_TRACE = 1 / 16
_LEAST_SHARE = 1 / 200  # a smaller value is 0, which bounds how many dyads a row has to list

# The tracker's own registers, counted from its `support`, and each one's scope and blank.
_TRACE, _SUCCESSIONS, _LAST_TIME, _ALL_SUCCESSIONS, _SHARE, _PHASE = range(6)
REGISTERS = ((DYAD, 0.0), (DYAD, 0.0), (DYAD, -math.inf), (ACTOR, 0.0), (ACTOR, 0.0), (ACTOR, 0.0))

# How far a sender's turn has been dealt with. Going by phases makes the order of a time point's events irrelevant.
_NO_TURN, _BEGUN, _FADED = range(3)


@inline
def reach_of_turns(history: History, tracker: Record, first: int, last: int) -> int:
    """The most slots that these events can list, and changes that they can log."""
    of_a_row = min(len(history.partners), int(1 / _LEAST_SHARE))
    reach = 0
    for event in followed_by(history, tracker)[first:last]:
        reach += history.graph.rows[SENDER, event.sender, LENGTH] + 2 * of_a_row + 2
    return reach


@helper
def follow_time_point(history: History, tracker: Record, first: int, last: int) -> None:
    own = tracker.support
    events = followed_by(history, tracker)[first:last]
    for event in events:
        if is_of_type(event, tracker.type):
            _count_successions(history, own, event)
    for event in events:
        if value_of(history, own + _PHASE, event.sender) == _BEGUN:
            _fade_trace(history, own, int(event.sender))
    for event in events:
        if is_of_type(event, tracker.type) and value_of(history, own + _PHASE, event.sender) == _FADED:
            write(history, own + _TRACE, slot_for(history.graph, event.sender, event.receiver), 1.0)
    for event in events:
        if value_of(history, own + _PHASE, event.sender) == _FADED:
            write(history, own + _PHASE, event.sender, float(_NO_TURN))
            _set_row(history, tracker, int(event.sender))


@helper
def _increase(history: History, register: int, index: int, amount: float) -> None:
    write(history, register, index, value_of(history, register, index) + amount)


@inline
def _count_successions(history: History, own: int, event: Record) -> None:
    pool = history.graph.pool
    slot = slot_for(history.graph, event.sender, event.receiver)
    is_repeated_row = value_of(history, own + _LAST_TIME, slot) == event.time
    if is_repeated_row or value_of(history, own + _TRACE, slot) == 1:
        return
    write(history, own + _LAST_TIME, slot, event.time)
    write(history, own + _PHASE, event.sender, float(_BEGUN))
    start, stop = whole_row(history, SENDER, event.sender)
    for entry in range(start, stop):
        trace = value_of(history, own + _TRACE, pool[SLOT, entry])
        earlier = int(pool[PARTNER, entry])
        if trace > 0 and earlier != event.receiver:
            _increase(history, own + _SUCCESSIONS, slot_for(history.graph, earlier, event.receiver), trace)
            _increase(history, own + _ALL_SUCCESSIONS, earlier, trace)


@inline
def _fade_trace(history: History, own: int, sender: int) -> None:
    write(history, own + _PHASE, sender, float(_FADED))
    start, stop = whole_row(history, SENDER, sender)
    for slot in history.graph.pool[SLOT, start:stop]:
        faded = value_of(history, own + _TRACE, slot) / 2
        write(history, own + _TRACE, slot, faded if faded >= _FAINTEST_TRACE else 0.0)


@inline
def _set_row(history: History, tracker: Record, sender: int) -> None:
    """The shares are first added up by receiver. Going over the same successions again then moves them into the row."""
    own = tracker.support
    pool = history.graph.pool
    start, stop = whole_row(history, SENDER, sender)
    traces = 0.0
    for slot in pool[SLOT, start:stop]:
        traces += value_of(history, own + _TRACE, slot)
    for entry in range(start, stop):
        trace = value_of(history, own + _TRACE, pool[SLOT, entry])
        if trace > 0:
            earlier = int(pool[PARTNER, entry])
            _add_shares(
                history, own, earlier, trace / traces / (1 + value_of(history, own + _ALL_SUCCESSIONS, earlier))
            )
    for entry in range(start, stop):
        if value_of(history, own + _SHARE, pool[PARTNER, entry]) < _LEAST_SHARE:
            write(history, tracker.dyad, pool[SLOT, entry], 0.0)
    for entry in range(start, stop):
        if value_of(history, own + _TRACE, pool[SLOT, entry]) > 0:
            _move_shares(history, tracker, sender, int(pool[PARTNER, entry]))


@helper
def _add_shares(history: History, own: int, earlier: int, weight: float) -> None:
    """No term reads the shares, so they are written past the log."""
    shares = history.cells[history.registers[own + _SHARE].offset :]
    successions = history.cells[history.registers[own + _SUCCESSIONS].offset :]
    start, stop = whole_row(history, SENDER, earlier)
    laters = history.graph.pool[PARTNER][start:stop]
    slots = history.graph.pool[SLOT][start:stop]
    for entry in range(stop - start):
        shares[laters[entry]] += weight * successions[slots[entry]]


@helper
def _move_shares(history: History, tracker: Record, sender: int, earlier: int) -> None:
    shares = history.cells[history.registers[tracker.support + _SHARE].offset :]
    start, stop = whole_row(history, SENDER, earlier)
    for later in history.graph.pool[PARTNER][start:stop]:
        share = shares[later]
        shares[later] = 0.0
        if share >= _LEAST_SHARE:
            write(history, tracker.dyad, slot_for(history.graph, sender, later), share)
