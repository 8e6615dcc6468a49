"""Sparing a busy actor the visit to all of its dyads whenever its own weight changes.

A hub changes far more often than most of its partners do. So it keeps the moments of its dyads with those partners,
and each of them passes its own changes on. A kept dyad is then visited only as often as its quieter end changes.

An actor's listed dyads are thus in three lists. `engine/hubs.py` makes them.
"""

import numpy as np

from remtide.engine.kernels.arithmetic import fill
from remtide.engine.kernels.layout import CONSTANT, EXCESS, FULL, LENGTH, PARTNER, SLOT, START, VALUE, Hubs, View
from remtide.engine.kernels.moments import BEFORE_DYADS, BEFORE_PAIRS, MEMBERS, NEITHER, Sums
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline, kernel

# Each list has a row for either side, so the side is added to these.
PLAIN = 0  # dyads that no hub keeps
PASSED = 2  # those that the partner keeps
KEPT = 4  # those that the actor itself keeps
LISTS = 6

# Kept moments are summed afresh once a weight that has gone into them is this many times the hub's whole row.
_CANCELLED = 1e4


@inline
def has_hubs(sums: Sums) -> bool:
    return len(sums.hubs.keeper) > 0


@inline
def forget(sums: Sums) -> None:
    """Have every hub sum its dyads afresh when it next needs them."""
    fill(sums.hubs.largest, np.inf, len(sums.hubs.largest))


@helper
def pass_on(view: View, sums: Sums, side: int, weights: Array, own: Array, is_one_actor: bool, n: int) -> None:
    """Add the loaded dyads to the moments that the hubs on one side keep, whose places are in the hubs' block.

    Args:
        weights: [dyad]: what EXCESS and FULL are multiplied by.
        own: [part, part]: the moments of the dyads' other ends, if those are one actor. Otherwise it is ONES, and their
            parts are loaded.
    """
    kept = sums.hubs.kept
    largest = sums.hubs.largest
    places = sums.hubs.block
    members = sums.members[side]
    before_pairs = sums.member_counts[side, BEFORE_PAIRS]
    before_dyads = sums.member_counts[side, BEFORE_DYADS]
    weighted = view.work[VALUE]
    for i in range(sums.member_counts[side, MEMBERS]):
        if sums.is_blank[members[i]]:
            continue
        of_dyads = view.work[EXCESS] if i < before_dyads else view.work[FULL]
        values = view.loaded[CONSTANT if is_one_actor and i < before_pairs else members[i]]
        for k in range(n):
            weighted[k] = weights[k] * of_dyads[k] * values[k]
        for j in range(i + 1 if sums.second[0] else 1):
            if sums.is_blank[members[j]]:
                continue
            first = members[i] if i < before_pairs else CONSTANT
            second = members[j] if j < before_pairs else CONSTANT
            moment = own[max(first, second), min(first, second)]
            others = view.loaded[CONSTANT if is_one_actor and j < before_pairs else members[j]]
            entry = i * (i + 1) // 2 + j
            for k in range(n):
                kept[places[k], entry] += moment * weighted[k] * others[k]
        if i == 0:
            for k in range(n):
                largest[places[k]] = max(largest[places[k]], abs(own[0, 0] * weighted[k]))


@helper
def find_keepers(sums: Sums, side: int, slots: Array, actors: Array, n: int) -> bool:
    """Put the places of those of these actors who keep their dyad in the hubs' block. False if none does."""
    hubs = sums.hubs
    found = False
    for k in range(n):
        is_kept = hubs.keeper[slots[k]] == side
        hubs.block[k] = hubs.places[side, actors[k]] if is_kept else 0
        found |= is_kept
    return found


@inline
def is_sound(sums: Sums, place: int, others: float) -> bool:
    """Whether a hub's kept moments can be used, beside `others` for the size of the rest of its row."""
    return sums.hubs.largest[place] <= _CANCELLED * (others + abs(sums.hubs.kept[place, 0]))


@helper
def exchange(sums: Sums, side: int, place: int, moments: Array, is_read: bool) -> None:
    """Add a hub's kept moments to `moments` [part, part] if they are read, and otherwise set them to those."""
    kept = sums.hubs.kept[place]
    members = sums.members[side]
    entry = 0
    for i in range(sums.member_counts[side, MEMBERS]):
        for j in range(i + 1):
            if is_read:
                moments[members[i], members[j]] += kept[entry]
            else:
                kept[entry] = moments[members[i], members[j]]
            entry += 1


@kernel
def divide_dyads(ends: Array, hubs: Hubs, is_counting: bool) -> None:
    """Put each slot in a list of each of its `ends` [side, slot], or only count how long the lists will be."""
    for slot in range(1, ends.shape[1]):
        keeper = hubs.keeper[slot]
        for side in range(2):
            row = side + (PLAIN if keeper == NEITHER else KEPT if keeper == side else PASSED)
            span = hubs.rows[row, ends[side, slot]]
            if not is_counting:
                hubs.pool[SLOT, span[START] + span[LENGTH]] = slot
                hubs.pool[PARTNER, span[START] + span[LENGTH]] = ends[1 - side, slot]
            span[LENGTH] += 1
