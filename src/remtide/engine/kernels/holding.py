"""Who is at risk while events last.

An event holds its dyad from just after its start. A held dyad is at risk of an end, and not of a start.
"""

import numpy as np

from remtide.engine.kernels.graph import slot_for
from remtide.engine.kernels.layout import ALLOWED, BUSY, HELD, RECEIVER, SENDER, History, Record
from remtide.engine.kernels.rules import value_of, write
from remtide.support.compiling import helper, inline


@helper
def _settle(history: History, register: int, index: int) -> None:
    """Set SENDS, RECEIVES or ALLOWED from what it would be, and from what is going on."""
    status = history.status[0]
    is_held = value_of(history, status.holds + (HELD if register == ALLOWED else BUSY), index) > 0
    if register == ALLOWED and status.models_ends:
        write(history, register, index, np.float64(is_held))
    else:
        write(history, register, index, 0.0 if is_held else value_of(history, status.holds + register, index))


@helper
def set_risk(history: History, change: Record) -> None:
    """Apply an outside change to SENDS, RECEIVES or ALLOWED."""
    index = int(change.sender)
    if change.register == ALLOWED:
        index = slot_for(history.graph, change.sender, change.receiver)
    write(history, history.status[0].holds + change.register, index, change.value)
    _settle(history, int(change.register), index)


@inline
def _count(history: History, register: int, index: int, amount: float) -> None:
    write(history, register, index, value_of(history, register, index) + amount)


@helper
def hold(history: History, event: Record, amount: float) -> None:
    """An event starts (`amount` 1) or ends (-1)."""
    status = history.status[0]
    status.going_on += int(amount)
    for side in range(2):
        actor = int(event.receiver if side == RECEIVER else event.sender)
        partner = int(event.sender if side == RECEIVER else event.receiver)
        if side == SENDER or not status.directed:
            slot = slot_for(history.graph, actor, partner)
            _count(history, status.holds + HELD, slot, amount)
            _settle(history, int(ALLOWED), slot)
        if status.one_at_a_time and not status.models_ends:
            _count(history, status.holds + BUSY, actor, amount)
            for role in range(2):
                _settle(history, role, actor)


@helper
def note_elapsed(history: History, tracker: Record, event: Record, now: float) -> None:
    """An event has passed the tracker's age. If it is over, its dyad may be in a later one."""
    status = history.status[0]
    if event.end > now or (status.resolution > 0 and event.end == now):
        write(history, tracker.dyad, slot_for(history.graph, event.sender, event.receiver), tracker.elapsed)
        if not status.directed:
            write(history, tracker.dyad, slot_for(history.graph, event.receiver, event.sender), tracker.elapsed)
