"""The sets that earlier messages went to, and the statistics of a candidate set.

Each distinct pair of a sender and a set is kept once, with its weight under every memory. An actor lists the ones that
it is in. Going through the lists of a candidate's members counts how many of them each earlier set holds, and every
statistic follows from those overlaps: a set that holds o of them holds C(o, p) of the candidate's subsets of size p.
"""

from typing import Any, NamedTuple

import numpy as np

from remtide.effects.columns import SetRule
from remtide.support.arrays import Array, record_type
from remtide.support.compiling import helper, inline

NOBODY = -1  # as the sender of a meeting, and as the end of a list
_ROUNDING = 5e-16  # ages that differ by this share of the time are the same
_EPOCH = 256.0  # half-lives, after which the weights are brought forward
_ONLY_ROUNDING = 1e-9  # of a message's weight, left behind when it expires


USED = record_type(("messages", "i8"), ("sets", "i8"), ("members", "i8"), ("entries", "i8"))
MESSAGE = record_type(
    ("time", "f8"),
    ("weight", "f8"),
    ("type", "i4"),
    ("set", "i4"),
    ("previous", "i4"),  # of the same sender
)
SET = record_type(
    ("chance", "f8"),  # that one draw from the earlier messages gives any one of its subsets of the size wanted
    ("first", "i8"),  # of its members
    ("size", "i4"),
    ("sender", "i4"),
    ("overlap", "i4"),  # with the candidate
    ("is_touched", "?"),
    ("has_its_sender", "?"),  # among its members
    ("is_from_a_member", "?"),  # of the candidate
    ("has_the_chooser", "?"),  # the candidate's sender is among its members
)
ENTRY = record_type(("set", "i4"), ("next", "i4"), ("is_sender", "?"))
MEMORY = record_type(
    ("half_life", "f8"),
    ("enter", "f8"),
    ("leave", "f8"),
    ("as_of", "f8"),  # the time at which the stored weights hold
    ("scale", "f8"),  # what they are multiplied by now
    ("entered", "i8"),  # of the messages
    ("left", "i8"),
    ("type", "i4"),
)
STATISTIC = record_type(("rule", "i4"), ("order", "i4"), ("memory", "i4"), ("log", "?"), ("sqrt", "?"))


class SetHistory(NamedTuple):
    used: Array  # [1] of USED
    messages: Array
    sets: Array
    members: Array  # of the sets, end to end
    entries: Array  # of the actors' lists
    heads: Array  # [actor]: its latest entry
    latest: Array  # [actor, and last NOBODY]: its latest message
    memories: Array
    weights: Array  # [set, memory]
    statistics: Array
    touched: Array  # the sets that the candidate overlaps


@inline
def _enlist(history: SetHistory, actor: int, position: int, is_sender: bool) -> None:
    used = history.used[0]
    entry = history.entries[used.entries]
    entry.set = position
    entry.is_sender = is_sender
    entry.next = history.heads[actor]
    history.heads[actor] = used.entries
    used.entries += 1


@inline
def _is_the_set(history: SetHistory, known: Any, sender: int, members: Array) -> bool:
    if known.sender != sender or known.size != len(members):
        return False
    alike = 0
    while alike < len(members) and history.members[known.first + alike] == members[alike]:
        alike += 1
    return alike == len(members)


@helper
def add_message(history: SetHistory, time: float, weight: float, kind: int, sender: int, members: Array) -> None:
    """It counts from the next time point on. The members are in order, and the arrays must have room."""
    used = history.used[0]
    at = history.heads[members[0]]
    while at != NOBODY and not _is_the_set(history, history.sets[history.entries[at].set], sender, members):
        at = history.entries[at].next
    position = used.sets if at == NOBODY else history.entries[at].set
    if at == NOBODY:
        new = history.sets[position]
        new.first = used.members
        new.size = len(members)
        new.sender = sender
        used.sets += 1
        for member in members:
            history.members[used.members] = member
            used.members += 1
            new.has_its_sender |= member == sender
            _enlist(history, member, position, False)
        if sender != NOBODY:
            _enlist(history, sender, position, True)
    message = history.messages[used.messages]
    message.time = time
    message.weight = weight
    message.type = kind
    message.set = position
    message.previous = history.latest[sender]
    history.latest[sender] = used.messages
    used.messages += 1


@helper
def move_to(history: SetHistory, now: float, clock: float) -> None:
    """Let messages enter and leave the memories. `clock` is the latest earlier time point, as of which they fade."""
    count = history.used[0].messages
    slack = _ROUNDING * abs(now)
    for m in range(len(history.memories)):
        memory = history.memories[m]
        while memory.entered < count:
            message = history.messages[memory.entered]
            if not now - message.time > memory.enter + slack * (memory.enter > 0):
                break
            memory.entered += 1
            amount = message.weight * (memory.type < 0 or memory.type == message.type)
            if memory.half_life:
                if message.time - memory.as_of > _EPOCH * memory.half_life:
                    fading = 2.0 ** ((memory.as_of - message.time) / memory.half_life)
                    for position in range(history.used[0].sets):
                        history.weights[position, m] *= fading
                    memory.as_of = message.time
                amount *= 2.0 ** ((message.time - memory.as_of) / memory.half_life)
            history.weights[message.set, m] += amount
        while memory.left < memory.entered and now - history.messages[memory.left].time > memory.leave + slack:
            message = history.messages[memory.left]
            memory.left += 1
            if memory.type < 0 or memory.type == message.type:
                left = history.weights[message.set, m] - message.weight
                history.weights[message.set, m] = left if left > _ONLY_ROUNDING * message.weight else 0.0
        memory.scale = (
            2.0 ** ((memory.as_of - clock) / memory.half_life) if memory.half_life and memory.entered else 1.0
        )


@helper
def mark_chooser(history: SetHistory, sender: int, on: bool) -> None:
    """Note in which sets the candidates' sender is a member, or take those marks off."""
    at = NOBODY if sender == NOBODY else history.heads[sender]
    while at != NOBODY:
        if not history.entries[at].is_sender:
            history.sets[history.entries[at].set].has_the_chooser = on
        at = history.entries[at].next


@inline
def binomial(count: int, chosen: int) -> float:
    total = 1.0
    for k in range(chosen):
        total = total * max(count - k, 0) / (k + 1)
    return total


@inline
def _counts_for(statistic: Any, known: Any, sender: int, size: int) -> float:
    """How many times an earlier set's weight enters a statistic, before that is divided into a mean."""
    rule = statistic.rule
    if rule == SetRule.SUBSETS or (rule == SetRule.OWN_SUBSETS and known.sender == sender):
        return binomial(known.overlap, statistic.order)
    if rule == SetRule.INTERACTION and known.is_from_a_member:
        return binomial(known.overlap - known.has_its_sender, statistic.order)
    if known.size != size:
        return 0.0
    if known.sender == sender:
        return np.float64(rule <= SetRule.UNORDERED and known.overlap == size)
    is_swapped = known.is_from_a_member and known.has_the_chooser and not known.has_its_sender
    return np.float64(rule == SetRule.UNORDERED and is_swapped and known.overlap == size - 1)


@helper
def read_statistics(history: SetHistory, sender: int, members: Array, out: Array) -> float:
    """out [statistic] = those of this candidate. Returns the sum of the `chance` of the sets that hold it whole."""
    size = len(members)
    touched = 0
    for member in members:
        at = history.heads[member]
        while at != NOBODY:
            entry = history.entries[at]
            known = history.sets[entry.set]
            if not known.is_touched:
                known.is_touched = True
                history.touched[touched] = entry.set
                touched += 1
            known.is_from_a_member |= entry.is_sender
            known.overlap += not entry.is_sender
            at = entry.next

    for s in range(len(out)):
        out[s] = 0.0
    chance = 0.0
    for position in history.touched[:touched]:
        known = history.sets[position]
        if known.overlap == size:
            chance += known.chance
        for s in range(len(out)):
            statistic = history.statistics[s]
            if known.overlap >= statistic.order:
                out[s] += _counts_for(statistic, known, sender, size) * history.weights[position, statistic.memory]
        known.overlap = 0
        known.is_touched = False
        known.is_from_a_member = False

    for s in range(len(out)):
        statistic = history.statistics[s]
        if statistic.rule == SetRule.PER_MEMBER:
            out[s] = 1.0 / size
            continue
        is_interaction = statistic.rule == SetRule.INTERACTION
        subsets = size * binomial(size - 1, statistic.order) if is_interaction else binomial(size, statistic.order)
        value = out[s] * history.memories[statistic.memory].scale / subsets if subsets else 0.0
        out[s] = np.log1p(value) if statistic.log else np.sqrt(value) if statistic.sqrt else value
    return chance
