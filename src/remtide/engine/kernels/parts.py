"""Keeping a view's sender, receiver and dyad parts in step with raw state.

A term is split by differences: its sender part is its value for a sender and a blank receiver, less its
value for two blanks, and its dyad part is what listing the dyad adds.
"""

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import fill, gather
from remtide.engine.kernels.graph import find, row_of
from remtide.engine.kernels.layout import (
    ACTOR,
    ALLOWED,
    BLANK,
    BLOCK,
    DYAD,
    EVERY,
    LOG_RATE,
    NO_ACTOR,
    NO_SLOT,
    RECEIVER,
    RECEIVES,
    SENDER,
    SENDS,
    VALUE,
    View,
)
from remtide.engine.kernels.values import read_term, register_of
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline, slicing


@inline
def _mark(v: View, kind: int, index: int) -> None:
    if not v.marked[kind, index]:
        setup = v.setup[0]
        v.marked[kind, index] = True
        v.dirty[kind, setup.dirty[kind]] = index
        setup.dirty[kind] += 1


@helper
def seek(v: View, log: Array, position: int, slots: int, write: bool) -> None:
    """Move through the log, forwards or back, marking what that outdates."""
    setup = v.setup[0]
    for slot in range(setup.slots, slots):
        v.dyad_parts[0, slot] = setup.background
        for row in range(1, len(v.dyad_parts)):
            v.dyad_parts[row, slot] = 0.0
    setup.slots = slots
    forwards = position >= setup.position
    for k in range(abs(position - setup.position)):
        change = log[setup.position + k if forwards else setup.position - 1 - k]
        register = v.registers[change.register]
        if write:
            v.cells[register.offset + change.index] = change.new if forwards else change.old
        if register.scope == DYAD:
            _mark(v, DYAD, change.index)
        elif register.scope == ACTOR:
            for side in range(2):
                if register.parts[side]:
                    _mark(v, side, change.index)
                if register.slots[side] and setup.dirty[DYAD] < slots - 1:
                    start, stop = row_of(v.graph, side, change.index, slots)
                    for at in range(start, stop):
                        _mark(v, DYAD, v.graph.pool[0, at])
                elif register.slots[side]:
                    # So many marks need not cover every slot: going back also marks slots that are no longer listed.
                    for term in v.terms:
                        term.stale = True
    setup.position = position


@helper
def refresh(v: View, kind: int, indices: Array, only_stale: bool) -> None:
    """Read the parts of one kind again, for these actors or slots."""
    setup = v.setup[0]
    values, blanks, nobody, no_slot = v.work[VALUE], v.work[BLANK], v.block[NO_ACTOR], v.block[NO_SLOT]
    for begin in range(0, len(indices), BLOCK):
        n, some = min(BLOCK, len(indices) - begin), indices[begin:]
        senders, receivers, slots = some if kind == SENDER else nobody, some if kind == RECEIVER else nobody, no_slot
        if kind == DYAD:
            senders, receivers, slots = v.block[SENDER], v.block[RECEIVER], some
            allowed = register_of(v, ALLOWED)
            for i in range(n):
                senders[i], receivers[i] = v.graph.ends[SENDER, some[i]], v.graph.ends[RECEIVER, some[i]]
                v.dyad_parts[0, some[i]] = allowed[some[i]]
        for part in range(setup.part_start[kind], setup.part_start[kind + 1]):
            p = v.part_term[part]
            term = v.terms[p]
            if only_stale and not term.stale:
                continue
            read_term(v, p, senders, receivers, slots, n, values)
            out = v.dyad_parts[part - setup.part_start[DYAD] + 1] if kind == DYAD else v.actor_parts[part]
            if kind == DYAD and not (term.sparse or term.dense):
                read_term(v, p, senders, receivers, no_slot, n, blanks)
                for i in range(n):
                    out[some[i]] = values[i] - blanks[i]
            else:
                blank = term.blank
                for i in range(n):
                    out[some[i]] = values[i] - blank


@slicing
def dirty_list(v: View, kind: int) -> Array:
    return v.dirty[kind][: v.setup[0].dirty[kind]]


@inline
def clear_dirty(v: View) -> None:
    for kind in range(3):
        for index in dirty_list(v, kind):
            v.marked[kind, index] = False
        v.setup[0].dirty[kind] = 0


@helper
def refresh_stale(v: View) -> bool:
    """Read whole terms again where time alone has moved them. True if there were any."""
    setup, stale = v.setup[0], 0
    for p in range(len(v.terms)):
        term = v.terms[p]
        if term.stale and not (term.sparse or term.dense):
            read_term(v, p, v.block[NO_ACTOR], v.block[NO_ACTOR], v.block[NO_SLOT], 1, v.work[VALUE])
            term.blank = v.work[VALUE, 0]
        for kind in range(3):
            stale |= (term.stale and term.parts[kind] > 0) << kind
    for kind in range(3):
        if stale >> kind & 1:
            refresh(v, kind, v.dirty[EVERY][: setup.slots if kind == DYAD else setup.actors], True)
    for term in v.terms:
        term.stale = False
    return stale > 0


@helper
def refresh_dirty(v: View) -> None:
    for kind in range(3):
        refresh(v, kind, dirty_list(v, kind), False)


@inline
def _part_coef(v: View, coef: Array, part: int) -> float:
    """The part's term's coefficient times its gain."""
    term = v.terms[v.part_term[part]]
    # What only the sender contributes drops out of the choice of a receiver.
    if term.stage == Stage.RECEIVER and part == term.parts[SENDER]:
        return 0.0
    return coef[v.part_term[part]] * term.gain


@helper
def is_outdated(v: View, coef: Array) -> bool:
    """Whether `refresh_stale` or `set_coef` is about to change the weights of whole columns."""
    outdated = False
    for term in v.terms:
        outdated |= term.stale
    for part in range(1, len(v.coef)):
        outdated |= _part_coef(v, coef, part) != v.coef[part]
    return outdated


@inline
def set_coef(v: View, coef: Array) -> bool:
    """Give each part its term's coefficient times its gain. True if any of them changed."""
    changed = False
    for part in range(1, len(v.coef)):
        value = _part_coef(v, coef, part)
        changed |= value != v.coef[part]
        v.coef[part] = value
    return changed


@inline
def constant_of(v: View, p: int, focus: int) -> float:
    """What a term adds for every candidate alike."""
    term = v.terms[p]
    inner = term.blank
    if term.stage == Stage.RECEIVER and term.parts[SENDER]:
        inner += v.actor_parts[term.parts[SENDER], focus]
    return term.gain * inner + term.shift


@helper
def stage_level(v: View, coef: Array, stage: int, focus: int) -> float:
    """The log rate that all candidates of a choice share."""
    level = 0.0 if v.setup[0].directed else -np.log(2.0)  # an undirected pair is listed both ways
    for p in range(len(v.terms)):
        if v.terms[p].stage == stage:
            level += coef[p] * constant_of(v, p, focus)
    return level


@inline
def actor_log_weight(v: View, coef: Array, side: int, actor: int) -> float:
    setup = v.setup[0]
    if not register_of(v, side)[actor]:
        return -np.inf
    total = v.actor_effects[side, actor]
    for part in range(setup.part_start[side], setup.part_start[side + 1]):
        total += coef[part] * v.actor_parts[part, actor]
    return total


@inline
def dyad_log_weight(v: View, coef: Array, slot: int) -> float:
    first = v.setup[0].part_start[DYAD]
    if not v.dyad_parts[0, slot]:
        return -np.inf
    total = 0.0
    for part in range(first, len(coef)):
        total += coef[part] * v.dyad_parts[part - first + 1, slot]
    return total


@inline
def listed_slot(v: View, sender: int, receiver: int) -> int:
    slot = find(v.graph, sender, receiver)
    return slot if slot < v.setup[0].slots else 0


@helper
def read_row(v: View, sender: int, begin: int) -> int:
    """Every part, and the log weight without the sender's, for a block of one sender's candidates."""
    setup = v.setup[0]
    n, first = min(BLOCK, setup.actors - begin), setup.part_start[DYAD]
    slots, log_rate = v.block[DYAD], v.work[LOG_RATE]
    fill(slots, 0, n)
    start, stop = row_of(v.graph, SENDER, sender, setup.slots)
    for at in range(start, stop):
        if begin <= v.graph.pool[1, at] < begin + n:
            slots[v.graph.pool[1, at] - begin] = v.graph.pool[0, at]
    sends, receives = register_of(v, SENDS)[sender], register_of(v, RECEIVES)[begin:]
    for i in range(n):
        at_risk = sends * receives[i] * v.dyad_parts[0, slots[i]]
        log_rate[i] = v.actor_effects[RECEIVER, begin + i] if at_risk else -np.inf
    for part in range(1, len(v.coef)):
        z = v.z[part]
        if part < setup.part_start[RECEIVER]:
            fill(z, v.actor_parts[part, sender], n)
            continue
        if part < first:
            gather(v.actor_parts[part], v.dirty[EVERY][begin:], n, z)
        else:
            gather(v.dyad_parts[part - first + 1], slots, n, z)
        coef = v.coef[part]
        for i in range(n):
            log_rate[i] += coef * z[i]
    return n
