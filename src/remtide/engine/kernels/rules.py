"""What an event does to raw state under each `Rule`. A write to a register that some factor reads is logged."""

import numpy as np

from remtide.effects.columns import Phase, Rule
from remtide.engine.kernels.graph import first_place, legs_of, note_leg, row_of, slot_for
from remtide.engine.kernels.layout import (
    ACTOR,
    ANY_TYPE,
    DYAD,
    EPOCH,
    PARTNER,
    RECEIVER,
    SENDER,
    SLOT,
    SLOTS,
    History,
    Record,
)
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline, prefetch, slicing

_NEGLIGIBLE = 1e-290  # a faded count below this is 0, which keeps it from the slow subnormal numbers

# The columns of History.partners. The first holds each actor's partner at a time point: an actor, or one of the two
# values below. The second lists the actors who have any.
_ITS_PARTNER, _ANCHOR = range(2)
_NOBODY = -1
_SEVERAL = -2

# The dyads that a path joins lie all over memory. Among many, each few are visited three times, to wait for them
# together.
_FETCHING_PLACES, _FETCHING_SLOTS, _CHANGING = range(3)
_SLOTS_IN_CACHE = 100_000
_PATHS_AT_ONCE = 64

_FIRST_LEG, _MIDDLE_LEG, _LAST_LEG = range(3)


@inline
def value_of(history: History, register: int, index: int) -> float:
    return history.cells[history.registers[register].offset + index]


@slicing
def followed_by(history: History, tracker: Record) -> Array:
    """The records that enter a tracker."""
    return history.ends if tracker.phase == Phase.FINISHED else history.events


@inline
def write(history: History, register: int, index: int, value: float) -> None:
    cell = history.registers[register].offset + index
    if history.cells[cell] != value:
        status = history.status[0]
        if history.registers[register].read:
            change = history.log[status.logged]
            change.register = register
            change.index = index
            change.old = history.cells[cell]
            change.new = value
            status.logged += 1
        history.cells[cell] = value


@inline
def add(history: History, register: int, index: int, amount: float) -> None:
    total = value_of(history, register, index) + amount
    # A sum of weights is 0 or at least the least weight; anything between is rounding left by an expiry.
    if amount < 0 and total < 0.5 * min(history.status[0].least_weight, 1.0):
        total = 0.0
    write(history, register, index, total)


@inline
def whole_row(history: History, side: int, actor: int) -> tuple[int, int]:
    """Where in the pool all listed dyads lie that have this actor on this side."""
    return row_of(history.graph, side, actor, history.graph.used[SLOTS])


@helper
def start_epoch(history: History, tracker: Record, epoch: float) -> None:
    """Bring a tracker's decaying counts forward to a later epoch."""
    fading = 2.0 ** (EPOCH * (tracker.epoch - epoch))
    tracker.epoch = epoch
    for register in (tracker.actor, tracker.dyad, tracker.network, tracker.support):
        # A mean over partners stays as it is when all of their weights fade alike.
        if register >= 0 and (tracker.rule != Rule.PARTNERS or register == tracker.support):
            _fade(history, register, fading)
    if tracker.second_support != tracker.support:
        _fade(history, tracker.second_support, fading)


@helper
def _fade(history: History, register: int, fading: float) -> None:
    length = 1
    if history.registers[register].scope == DYAD:
        length = history.graph.used[SLOTS]
    elif history.registers[register].scope == ACTOR:
        length = len(history.partners)
    for index in range(length):
        faded = value_of(history, register, index) * fading
        write(history, register, index, faded if faded > _NEGLIGIBLE else 0.0)


@inline
def tally(history: History, tracker: Record, register: int, index: int, amount: float, time: float) -> None:
    """COUNT adds the event's weight, and STAMP records its time."""
    if tracker.rule == Rule.COUNT:
        add(history, register, index, amount)
    else:
        write(history, register, index, time)


@inline
def rank_first(history: History, tracker: Record, actor: int, partner: int, time: float) -> None:
    """A dyad holds 1 / its rank by recency. This partner becomes first, and those whom it passes drop one place."""
    slot = slot_for(history.graph, actor, partner)
    previous_time = value_of(history, tracker.support, slot)
    start, stop = whole_row(history, SENDER, actor)
    for other in history.graph.pool[SLOT, start:stop]:
        inverse_rank = value_of(history, tracker.dyad, other)
        if inverse_rank > 0 and other != slot and previous_time <= value_of(history, tracker.support, other) < time:
            write(history, tracker.dyad, other, 1.0 / (np.rint(1.0 / inverse_rank) + 1.0))
    write(history, tracker.support, slot, time)
    write(history, tracker.dyad, slot, 1.0)


@inline
def _strength(history: History, tracker: Record, support: int, slot: int) -> float:
    """What a dyad counts for, as the leg of a path or in a degree."""
    weight = value_of(history, support, slot)
    return np.float64(weight > 0) if tracker.unique else weight


@helper
def _add_to_pair(history: History, register: int, sender: int, receiver: int, amount: float) -> None:
    add(history, register, slot_for(history.graph, sender, receiver), amount)


@helper
def add_to_support(history: History, tracker: Record, sender: int, receiver: int, amount: float) -> float:
    """Change one dyad's weight, and return by how much that changes what it counts for."""
    slot = slot_for(history.graph, sender, receiver)
    old = _strength(history, tracker, tracker.support, slot)
    add(history, tracker.support, slot, amount)
    if not history.status[0].directed:
        _add_to_pair(history, tracker.support, receiver, sender, amount)
    return _strength(history, tracker, tracker.support, slot) - old


@helper
def average_partners(history: History, tracker: Record, actor: int) -> None:
    """An actor holds the mean of an attribute over its partners, each by the weight of their dyad."""
    pool = history.graph.pool
    start, stop = whole_row(history, SENDER if tracker.at_sender else RECEIVER, actor)
    weights = 0.0
    mean = 0.0
    for entry in range(start, stop):
        weight = _strength(history, tracker, tracker.support, pool[SLOT, entry])
        if weight > 0:
            # Stepping from the heavier of the two is exact where one value outweighs all, so a difference from it is 0.
            value = value_of(history, tracker.attribute, pool[PARTNER, entry])
            heavier, lighter = (value, mean) if weight > weights else (mean, value)
            mean = heavier + min(weight, weights) / (weight + weights) * (lighter - heavier)
            weights += weight
    write(history, tracker.actor, actor, mean if weights > 0 else history.registers[tracker.actor].fill)


@helper
def follow_attribute(history: History, register: int, actor: int) -> None:
    """An actor's attribute has changed, and with it the means of all whose partner it is."""
    for tracker in history.trackers:
        if tracker.attribute == register:
            start, stop = whole_row(history, RECEIVER if tracker.at_sender else SENDER, actor)
            for entry in range(start, stop):
                average_partners(history, tracker, int(history.graph.pool[PARTNER, entry]))


@helper
def strengthen(history: History, tracker: Record, support: int, sender: int, receiver: int, amount: float) -> None:
    """Change one dyad's weight in one of the tracker's supports, and with it the paths that run through it.

    A candidate (i, j) holds the sum over its paths of the weight of each one's weakest leg.
    """
    slot = slot_for(history.graph, sender, receiver)
    old = _strength(history, tracker, support, slot)
    add(history, support, slot, amount)
    new = _strength(history, tracker, support, slot)
    if new == old or sender == receiver:
        return
    if old == 0:
        note_leg(history.graph, slot)
    if tracker.rule == Rule.CYCLES:
        _three_paths(history, tracker, sender, receiver, old, new)
    else:
        _two_paths(history, tracker, support, sender, receiver, old, new)


@inline
def _two_paths(
    history: History, tracker: Record, support: int, sender: int, receiver: int, old: float, new: float
) -> None:
    """The paths i -> middle -> j, in which a flipped leg runs the other way.

    The dyad can be either leg, if that leg reads this support. An undirected pair whose legs differ counts its paths
    from both ends, so that its two listings agree.
    """
    pool = history.graph.pool
    from_both_ends = tracker.support != tracker.second_support and not history.status[0].directed
    for leg in range(2):
        is_second = leg == 1
        if support != (tracker.second_support if is_second else tracker.support):
            continue
        other_support = tracker.support if is_second else tracker.second_support
        flipped = tracker.flip_second if is_second else tracker.flip
        other_flipped = tracker.flip if is_second else tracker.flip_second
        # The dyad's end that is not in the middle is i if the dyad is the first leg, and j if it is the second.
        begins_in_middle = flipped != is_second
        middle = sender if begins_in_middle else receiver
        outer = receiver if begins_in_middle else sender
        side_of_middle = RECEIVER if other_flipped != is_second else SENDER
        start, stop = legs_of(history.graph, side_of_middle, middle)
        is_large = history.graph.used[SLOTS] > _SLOTS_IN_CACHE
        for begin in range(start, stop, _PATHS_AT_ONCE):
            for visit in range(_FETCHING_PLACES if is_large else _CHANGING, _CHANGING + 1):
                for entry in range(begin, min(begin + _PATHS_AT_ONCE, stop)):
                    far = int(pool[PARTNER, entry])
                    other_leg = _strength(history, tracker, other_support, pool[SLOT, entry])
                    gain = min(new, other_leg) - min(old, other_leg)
                    if gain == 0 or far in (outer, middle):
                        continue
                    i = far if is_second else outer
                    j = outer if is_second else far
                    if visit != _CHANGING:
                        _fetch_ahead(history, tracker.dyad, i, j, visit)
                        continue
                    _add_to_pair(history, tracker.dyad, i, j, gain)
                    if from_both_ends:
                        _add_to_pair(history, tracker.dyad, j, i, gain)


@inline
def _fetch_ahead(history: History, register: int, sender: int, receiver: int, visit: int) -> None:
    """The dyad's place in the hash table, or once that has come, what is stored for the slot that it names."""
    graph = history.graph
    place = first_place(graph.table, sender, receiver)
    if visit == _FETCHING_PLACES:
        prefetch(graph.table, place)
        return
    slot = int(graph.table[place])
    prefetch(graph.ends[SENDER], slot)
    prefetch(graph.ends[RECEIVER], slot)
    prefetch(history.cells, history.registers[register].offset + slot)


@inline
def _three_paths(history: History, tracker: Record, sender: int, receiver: int, old: float, new: float) -> None:
    """The paths i -> r <- s -> j of a two-mode network. The dyad can be any of the three legs.

    From the dyad, the search goes over one more leg to `near`, and over the remaining one to `far`:

        first leg:   sender -> receiver <- near -> far
        middle leg:  near -> receiver <- sender -> far
        last leg:    far -> near <- sender -> receiver
    """
    pool = history.graph.pool
    for leg in range(3):
        side = SENDER if leg == _LAST_LEG else RECEIVER
        pivot = sender if leg == _LAST_LEG else receiver
        other_end = receiver if leg == _LAST_LEG else sender
        start, stop = legs_of(history.graph, side, pivot)
        for entry in range(start, stop):
            near = int(pool[PARTNER, entry])
            near_leg = _strength(history, tracker, tracker.support, pool[SLOT, entry])
            if min(new, near_leg) == min(old, near_leg) or near == other_end:
                continue
            far_start, far_stop = legs_of(history.graph, 1 - side, sender if leg == _MIDDLE_LEG else near)
            for far_entry in range(far_start, far_stop):
                far = int(pool[PARTNER, far_entry])
                other_legs = min(near_leg, _strength(history, tracker, tracker.support, pool[SLOT, far_entry]))
                gain = min(new, other_legs) - min(old, other_legs)
                if gain == 0 or far == pivot:
                    continue
                if leg == _LAST_LEG:
                    _add_to_pair(history, tracker.dyad, far, receiver, gain)
                else:
                    _add_to_pair(history, tracker.dyad, sender if leg == _FIRST_LEG else near, far, gain)


@inline
def is_of_type(event: Record, code: int) -> bool:
    return code == ANY_TYPE or code == event.type


@helper
def _mark_pair(history: History, tracker: Record, sender: int, receiver: int, value: float, both_ways: bool) -> None:
    if tracker.dyad >= 0:
        write(history, tracker.dyad, slot_for(history.graph, sender, receiver), value)
        if both_ways:
            write(history, tracker.dyad, slot_for(history.graph, receiver, sender), value)


@helper
def mark_time_point(history: History, tracker: Record, first: int, last: int, on: float) -> None:
    """Set (`on` 1) or clear (`on` 0) the marks that the events from `first` up to `last` leave.

    A participation shift is 0 or 1 for each candidate. It is kept as a sum: an actor's mark covers its whole row or
    column, and a dyad's mark corrects that sum where the shift does not apply. A marked actor is called an anchor.
    """
    if tracker.rule == Rule.OUTSIDE:
        _mark_outside(history, tracker, first, last, on)
        return
    partners = history.partners
    anchors = _mark_anchors(history, tracker, first, last, on)
    if tracker.rule == Rule.OVERLAP:
        # A pair of anchors has been counted twice. It counts once, or not at all if they met only each other.
        for k in range(anchors):
            for earlier in range(k):
                i = partners[k, _ANCHOR]
                j = partners[earlier, _ANCHOR]
                only_each_other = partners[i, _ITS_PARTNER] == j and partners[j, _ITS_PARTNER] == i
                _mark_pair(history, tracker, i, j, -on * (2.0 if only_each_other else 1.0), True)
    else:
        _mark_own_dyads(history, tracker, first, last, on)
    for k in range(anchors):
        partners[partners[k, _ANCHOR], _ITS_PARTNER] = _NOBODY


@inline
def _mark_anchors(history: History, tracker: Record, first: int, last: int, on: float) -> int:
    """Mark the events' senders, receivers or both, and note each one's partner. Returns how many there are."""
    partners = history.partners
    anchors = 0
    for event in followed_by(history, tracker)[first:last]:
        if not is_of_type(event, tracker.type):
            continue
        for side in range(2):
            if tracker.rule != Rule.OVERLAP and not (tracker.at_receiver if side == RECEIVER else tracker.at_sender):
                continue
            anchor = int(event.receiver if side == RECEIVER else event.sender)
            partner = int(event.sender if side == RECEIVER else event.receiver)
            if partners[anchor, _ITS_PARTNER] == _NOBODY:
                partners[anchor, _ITS_PARTNER] = partner
                partners[anchors, _ANCHOR] = anchor
                anchors += 1
                write(history, tracker.actor, anchor, on)
            elif partners[anchor, _ITS_PARTNER] != partner:
                partners[anchor, _ITS_PARTNER] = _SEVERAL
    return anchors


@inline
def _mark_own_dyads(history: History, tracker: Record, first: int, last: int, on: float) -> None:
    """REPEAT marks each event's dyad. TURN takes the anchor's mark off it, unless the anchor had other partners."""
    repeats = tracker.rule == Rule.REPEAT
    for event in followed_by(history, tracker)[first:last]:
        anchor = event.sender if tracker.at_sender else event.receiver
        if is_of_type(event, tracker.type) and (repeats or history.partners[anchor, _ITS_PARTNER] >= 0):
            i = int(event.receiver if tracker.flip else event.sender)
            j = int(event.sender if tracker.flip else event.receiver)
            _mark_pair(history, tracker, i, j, on if repeats else -on, not history.status[0].directed)


@helper
def _first_missed(history: History, tracker: Record, first: int, last: int, i: int, j: int) -> int:
    """The first of these events that touches neither actor, or -1."""
    for k in range(first, last):
        event = followed_by(history, tracker)[k]
        if is_of_type(event, tracker.type) and event.sender not in (i, j) and event.receiver not in (i, j):
            return k
    return -1


@inline
def _mark_outside(history: History, tracker: Record, first: int, last: int, on: float) -> None:
    """A dyad is outside unless its two actors touch every event. One of them is then in the first event.

    The network's mark covers all dyads. It is taken off an actor who touches every event alone, and off a pair who do
    so together.
    """
    lead = _first_missed(history, tracker, first, last, _NOBODY, _NOBODY)
    if lead < 0:
        return
    write(history, tracker.network, 0, on)
    sender = int(followed_by(history, tracker)[lead].sender)
    receiver = int(followed_by(history, tracker)[lead].receiver)
    for i, other in ((sender, receiver), (receiver, sender)):
        missed = _first_missed(history, tracker, first, last, i, i)
        if missed < 0:
            write(history, tracker.actor, i, -on)
            # A dyad of two such actors has lost the mark twice, and gets it back once.
            _mark_pair(history, tracker, i, i, on, False)
            if _first_missed(history, tracker, first, last, other, other) < 0:
                _mark_pair(history, tracker, i, other, on, False)
            continue
        for j in (
            int(followed_by(history, tracker)[missed].sender),
            int(followed_by(history, tracker)[missed].receiver),
        ):
            touch_all_together = _first_missed(history, tracker, first, last, i, j) < 0
            if touch_all_together and _first_missed(history, tracker, first, last, j, j) >= 0:
                _mark_pair(history, tracker, i, j, -on, True)
