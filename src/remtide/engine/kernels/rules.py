"""What an event does to raw state: one function for each `Rule`. Every write is logged."""

from typing import Any

import numpy as np

from remtide.effects.columns import Rule
from remtide.engine.kernels.graph import row_of, slot_for
from remtide.engine.kernels.layout import ACTOR, DYAD, EPOCH, RECEIVER, SENDER, History
from remtide.support.compiling import helper, inline

_NOBODY, _SEVERAL = -1, -2


@inline
def value_of(h: History, register: int, index: int) -> float:
    return h.cells[h.registers[register].offset + index]


@inline
def write(h: History, register: int, index: int, value: float) -> None:
    cell = h.registers[register].offset + index
    if h.cells[cell] != value:
        status = h.status[0]
        if h.registers[register].read:
            change = h.log[status.logged]
            change.register, change.index, change.old, change.new = register, index, h.cells[cell], value
            status.logged += 1
        h.cells[cell] = value


@inline
def add(h: History, register: int, index: int, amount: float) -> None:
    total = value_of(h, register, index) + amount
    # A sum of weights is 0 or at least the least weight; anything between is rounding left by an expiry.
    if amount < 0 and total < 0.5 * min(h.status[0].least_weight, 1.0):
        total = 0.0
    write(h, register, index, total)


@inline
def _everyone(h: History, side: int, actor: int) -> tuple[int, int]:
    return row_of(h.graph, side, actor, h.graph.used[0])


@helper
def start_epoch(h: History, tracker: Any, epoch: float) -> None:
    """Bring a tracker's decaying counts forward to a later epoch."""
    fading = 2.0 ** (EPOCH * (tracker.epoch - epoch))
    tracker.epoch = epoch
    for register in (tracker.actor, tracker.dyad, tracker.network, tracker.support):
        if register >= 0:
            scope = h.registers[register].scope
            for index in range(h.graph.used[0] if scope == DYAD else len(h.partners) if scope == ACTOR else 1):
                faded = value_of(h, register, index) * fading
                write(h, register, index, faded if faded > 1e-290 else 0.0)


@inline
def tally(h: History, tracker: Any, register: int, index: int, amount: float, time: float) -> None:
    if tracker.rule == Rule.COUNT:
        add(h, register, index, amount)
    else:
        write(h, register, index, time)


@inline
def rank_first(h: History, tracker: Any, actor: int, partner: int, time: float) -> None:
    slot = slot_for(h.graph, actor, partner)
    previous = value_of(h, tracker.support, slot)
    start, stop = _everyone(h, SENDER, actor)
    for other in h.graph.pool[0, start:stop]:
        share = value_of(h, tracker.dyad, other)
        if share > 0 and other != slot and previous <= value_of(h, tracker.support, other) < time:
            write(h, tracker.dyad, other, 1.0 / (np.rint(1.0 / share) + 1.0))
    write(h, tracker.support, slot, time)
    write(h, tracker.dyad, slot, 1.0)


@inline
def _strength(h: History, tracker: Any, slot: int) -> float:
    weight = value_of(h, tracker.support, slot)
    return np.float64(weight > 0) if tracker.unique else weight


@helper
def _add_to_pair(h: History, register: int, sender: int, receiver: int, amount: float) -> None:
    add(h, register, slot_for(h.graph, sender, receiver), amount)


@helper
def strengthen(h: History, tracker: Any, sender: int, receiver: int, amount: float) -> None:
    """Change one dyad's weight, and with it the paths that run through it."""
    slot = slot_for(h.graph, sender, receiver)
    old = _strength(h, tracker, slot)
    add(h, tracker.support, slot, amount)
    new = _strength(h, tracker, slot)
    if new == old or sender == receiver:
        return
    if tracker.rule == Rule.CYCLES:
        _three_paths(h, tracker, sender, receiver, old, new)
        return
    for leg in range(2):
        # `outer` is the candidate's sender when the dyad is the first leg, and its receiver when the second.
        flipped, other_flipped = (tracker.flip_second, tracker.flip) if leg else (tracker.flip, tracker.flip_second)
        outer, middle = (receiver, sender) if flipped != (leg == 1) else (sender, receiver)
        start, stop = _everyone(h, int(other_flipped != (leg == 1)), middle)
        for at in range(start, stop):
            far, other = int(h.graph.pool[1, at]), _strength(h, tracker, h.graph.pool[0, at])
            gain = min(new, other) - min(old, other)
            if gain != 0 and far != outer and far != middle:
                _add_to_pair(h, tracker.dyad, far if leg else outer, outer if leg else far, gain)


@inline
def _three_paths(h: History, tracker: Any, sender: int, receiver: int, old: float, new: float) -> None:
    pool = h.graph.pool
    for leg in range(3):
        # As the first or last leg the path goes on from the partner; as the middle, from both ends.
        side = SENDER if leg == 2 else RECEIVER
        start, stop = _everyone(h, side, sender if leg == 2 else receiver)
        for at in range(start, stop):
            near, second = int(pool[1, at]), _strength(h, tracker, pool[0, at])
            if min(new, second) == min(old, second) or near == (receiver if leg == 2 else sender):
                continue
            begin, end = _everyone(h, 1 - side, sender if leg == 1 else near)
            for beyond in range(begin, end):
                far, rest = int(pool[1, beyond]), min(second, _strength(h, tracker, pool[0, beyond]))
                gain = min(new, rest) - min(old, rest)
                if gain != 0 and far != (sender if leg == 2 else receiver):
                    i = sender if leg == 0 else near if leg == 1 else far
                    _add_to_pair(h, tracker.dyad, i, receiver if leg == 2 else far, gain)


@inline
def counts_for(tracker: Any, event: Any) -> bool:
    return tracker.type < 0 or tracker.type == event.type


@helper
def _mark_pair(h: History, tracker: Any, sender: int, receiver: int, value: float, both_ways: bool) -> None:
    if tracker.dyad >= 0:
        write(h, tracker.dyad, slot_for(h.graph, sender, receiver), value)
        if both_ways:
            write(h, tracker.dyad, slot_for(h.graph, receiver, sender), value)


@helper
def mark_time_point(h: History, tracker: Any, first: int, last: int, on: float) -> None:
    """Set (`on` 1) or clear (`on` 0) the marks that a time point's events leave.

    An actor's mark covers its whole row or column; a dyad's mark corrects that sum to 0 or 1.
    """
    if tracker.rule == Rule.OUTSIDE:
        _mark_outside(h, tracker, first, last, on)
        return
    partners, overlap = h.partners, tracker.rule == Rule.OVERLAP
    anchors = 0
    for sweep in range(2):
        for event in h.events[first:last]:
            if not counts_for(tracker, event):
                continue
            a, b = int(event.sender), int(event.receiver)
            for end in range(2):
                anchor, other = (b, a) if end else (a, b)
                if sweep == 0 and (overlap or (tracker.at_receiver if end else tracker.at_sender)):
                    if partners[anchor, 0] == _NOBODY:
                        partners[anchor, 0], partners[anchors, 1] = other, anchor
                        anchors += 1
                        write(h, tracker.actor, anchor, on)
                    elif partners[anchor, 0] != other:
                        partners[anchor, 0] = _SEVERAL
            repeat = tracker.rule == Rule.REPEAT
            if sweep == 1 and not overlap and (repeat or partners[a if tracker.at_sender else b, 0] >= 0):
                value = on if repeat else -on
                _mark_pair(
                    h, tracker, b if tracker.flip else a, a if tracker.flip else b, value, not h.status[0].directed
                )
    for k in range(anchors if overlap else 0):
        for m in range(k):
            i, j = partners[k, 1], partners[m, 1]
            _mark_pair(h, tracker, i, j, -on * (2.0 if partners[i, 0] == j and partners[j, 0] == i else 1.0), True)
    for k in range(anchors):
        partners[partners[k, 1], 0] = _NOBODY


@helper
def _first_missed(h: History, tracker: Any, first: int, last: int, i: int, j: int) -> int:
    """The first of these events that touches neither actor, or -1."""
    for k in range(first, last):
        event = h.events[k]
        if counts_for(tracker, event) and event.sender not in (i, j) and event.receiver not in (i, j):
            return k
    return -1


@inline
def _mark_outside(h: History, tracker: Any, first: int, last: int, on: float) -> None:
    """A dyad is outside unless its two actors touch every event. One of them is then in the first event."""
    lead = _first_missed(h, tracker, first, last, _NOBODY, _NOBODY)
    if lead < 0:
        return
    write(h, tracker.network, 0, on)
    a, b = int(h.events[lead].sender), int(h.events[lead].receiver)
    for i, other in ((a, b), (b, a)):
        missed = _first_missed(h, tracker, first, last, i, i)
        if missed < 0:
            write(h, tracker.actor, i, -on)
            _mark_pair(h, tracker, i, i, on, False)
            if _first_missed(h, tracker, first, last, other, other) < 0:
                _mark_pair(h, tracker, i, other, on, False)
            continue
        for j in (int(h.events[missed].sender), int(h.events[missed].receiver)):
            together = _first_missed(h, tracker, first, last, i, j) < 0
            if together and _first_missed(h, tracker, first, last, j, j) >= 0:
                _mark_pair(h, tracker, i, j, -on, True)
