"""Keeping a view's sender, receiver and dyad parts in step with raw state.

With x(s, r, slot) a term as `values.read_term` gives it, and o the blank actor or slot, the term is split as

    blank         = x(o, o, o)
    sender part   = x(s, o, o) - blank
    receiver part = x(o, r, o) - blank
    dyad part     = x(s, r, slot) - x(s, r, o), which is 0 for every dyad that is not listed.

A sparse or a dense term has only a dyad part, which is x itself. For a dense term every dyad is listed, unless the term
is paired. Its part is then called a pair part, and unlisted dyads have one too, which is read when it is needed.

A part goes out of date in two ways. An actor or a slot is dirty when its raw state has changed. A whole term is stale
when time alone has moved it, as decay inside a logarithm does. Where only one sender's dyads are needed at a time,
stale dyad parts are read again only when their row is. A choice of a receiver then costs that row, and not the network.
"""

import numpy as np

from remtide.effects.columns import Combine, Stage
from remtide.engine.kernels.arithmetic import fill, gather, gather_column
from remtide.engine.kernels.graph import find, row_of
from remtide.engine.kernels.layout import (
    ACTOR,
    ALLOWED,
    BLANK_VALUE,
    BLOCK,
    DYAD,
    IS_ALLOWED,
    LOG_RATE,
    NO_ACTOR,
    NO_SLOT,
    PARTNER,
    RECEIVER,
    RECEIVES,
    SENDER,
    SENDS,
    SLOT,
    VALUE,
    Record,
    View,
)
from remtide.engine.kernels.values import read_term, register_of
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline, slicing

ALL_TERMS = -1


@inline
def dyad_column(view: View, part: int) -> int:
    """The column of `view.dyad_parts` that holds a part."""
    return part - view.setup[0].part_start[DYAD] + 1


@slicing
def part_values(view: View, part: int) -> Array:
    """[actor or slot]"""
    if part >= view.setup[0].part_start[DYAD]:
        return view.dyad_parts[:, dyad_column(view, part)]
    return view.actor_parts[part]


@inline
def _mark_dirty(view: View, kind: int, index: int) -> None:
    if not view.marked[kind, index]:
        setup = view.setup[0]
        view.marked[kind, index] = True
        view.dirty[kind, setup.dirty[kind]] = index
        setup.dirty[kind] += 1


@helper
def seek(view: View, log: Array, position: int, slots: int, write: bool) -> None:
    """Move to a position in the log, forwards or back, and mark what that makes dirty.

    `slots` are in use there. Without `write`, the view shares its cells with the history, which has changed them.
    """
    setup = view.setup[0]
    for slot in range(setup.slots, slots):
        view.dyad_parts[slot, IS_ALLOWED] = setup.unlisted_at_risk
        for column in range(1, view.dyad_parts.shape[1]):
            view.dyad_parts[slot, column] = 0.0
    setup.slots = slots
    forwards = position >= setup.position
    for k in range(abs(position - setup.position)):
        change = log[setup.position + k if forwards else setup.position - 1 - k]
        register = view.registers[change.register]
        if write:
            view.cells[register.offset + change.index] = change.new if forwards else change.old
        if register.scope == DYAD:
            _mark_dirty(view, DYAD, change.index)
        elif register.scope == ACTOR:
            for side in range(2):
                if register.parts[side]:
                    _mark_dirty(view, side, change.index)
                if register.slots[side]:
                    _mark_dyads_of(view, side, change.index)
    setup.position = position


@inline
def is_far(view: View, position: int) -> bool:
    """Whether reading everything again costs less than following each change on the way to a position in the log."""
    setup = view.setup[0]
    return 2 * abs(position - setup.position) > BLOCK + setup.actors + (0 if setup.by_row else setup.slots)


@inline
def leap(view: View, log: Array, position: int, slots: int) -> None:
    """As `seek`, but with nothing marked. All parts become stale instead."""
    setup = view.setup[0]
    for change in log[setup.position : position]:
        view.cells[view.registers[change.register].offset + change.index] = change.new
    for at in range(setup.position - 1, position - 1, -1):
        view.cells[view.registers[log[at].register].offset + log[at].index] = log[at].old
    clear_dirty(view)
    setup.position = position
    setup.slots = slots
    setup.has_leapt = True
    for term in view.terms:
        term.stale = True


@inline
def _mark_dyads_of(view: View, side: int, actor: int) -> None:
    setup = view.setup[0]
    if setup.dirty[DYAD] < setup.slots - 1:
        start, stop = row_of(view.graph, side, actor, setup.slots)
        for entry in range(start, stop):
            _mark_dirty(view, DYAD, view.graph.pool[SLOT, entry])
    else:
        # There are as many marks as slots, so everything is read again. The marks alone might miss a slot, because
        # going back also marks slots that are no longer listed.
        for term in view.terms:
            term.stale = True


@helper
def refresh(view: View, kind: int, indices: Array, since: int) -> None:
    """Read one kind of part again for these actors or slots: of ALL_TERMS, or of those stale since a version."""
    setup = view.setup[0]
    values = view.work[VALUE]
    if_unlisted = view.work[BLANK_VALUE]
    for begin in range(0, len(indices), BLOCK):
        n = min(BLOCK, len(indices) - begin)
        some = indices[begin:]
        senders = some if kind == SENDER else view.block[NO_ACTOR]
        receivers = some if kind == RECEIVER else view.block[NO_ACTOR]
        slots = view.block[NO_SLOT]
        if kind == DYAD:
            slots = some
            if setup.dyads_read_actors:
                senders = view.block[SENDER]
                receivers = view.block[RECEIVER]
                gather(view.graph.ends[SENDER], slots, n, senders)
                gather(view.graph.ends[RECEIVER], slots, n, receivers)
            allowed = register_of(view, ALLOWED)
            for i in range(n):
                view.dyad_parts[slots[i], IS_ALLOWED] = allowed[slots[i]]
            if setup.recent_since < np.inf:
                _leave_out_recent(view, slots, n)
        for part in range(setup.part_start[kind], setup.part_start[kind + 1]):
            term = view.terms[view.part_term[part]]
            if term.version <= since:
                continue
            read_term(view, term, senders, receivers, slots, n, values)
            out = part_values(view, part)
            if kind == DYAD and not (term.sparse or term.dense):
                read_term(view, term, senders, receivers, view.block[NO_SLOT], n, if_unlisted)
                for i in range(n):
                    values[i] -= if_unlisted[i]
            blank = 0.0 if kind == DYAD else term.blank
            for i in range(n):
                out[some[i]] = values[i] - blank
            for i in range(n if setup.measures_parts else 0):
                view.largest[part] = max(view.largest[part], abs(values[i] - blank))


@inline
def _leave_out_recent(view: View, slots: Array, n: int) -> None:
    since = view.setup[0].recent_since
    for factor in view.factors:
        if factor.combine == Combine.RECENCY and factor.dyad >= 0:
            times = register_of(view, factor.dyad)
            for i in range(n):
                if times[slots[i]] > since:
                    view.dyad_parts[slots[i], IS_ALLOWED] = 0.0


@helper
def hold_clock(view: View, clock: float, recent_since: float) -> None:
    """Set those two fields of the setup."""
    setup = view.setup[0]
    setup.held_clock = clock
    if recent_since != setup.recent_since:
        setup.recent_since = recent_since
        for term in view.terms:
            for factor in view.factors[term.first : term.last]:
                term.stale |= factor.combine == Combine.RECENCY


@inline
def measure_parts(view: View) -> None:
    """Set `view.largest` afresh, so that it does not depend on where the view has been, and keep it up from now on."""
    setup = view.setup[0]
    setup.measures_parts = True
    for part in range(1, len(view.coef)):
        values = part_values(view, part)
        largest = 0.0
        for i in range(setup.slots if part >= setup.part_start[DYAD] else setup.actors):
            largest = max(largest, abs(values[i]))
        view.largest[part] = largest


@slicing
def dirty_list(view: View, kind: int) -> Array:
    return view.dirty[kind][: view.setup[0].dirty[kind]]


@inline
def clear_dirty(view: View) -> None:
    for kind in range(3):
        for index in dirty_list(view, kind):
            view.marked[kind, index] = False
        view.setup[0].dirty[kind] = 0


@helper
def refresh_stale(view: View) -> bool:
    """Read whole terms again where time alone has moved them. True if that changed any part."""
    setup = view.setup[0]
    any_stale = False
    for term in view.terms:
        any_stale |= term.stale
        if term.stale and not (term.sparse or term.dense):
            read_term(view, term, view.block[NO_ACTOR], view.block[NO_ACTOR], view.block[NO_SLOT], 1, view.work[VALUE])
            term.blank = view.work[VALUE, 0]
    if not any_stale:
        return False
    before = setup.version
    setup.version += 1
    for term in view.terms:
        if term.stale:
            term.version = setup.version
            term.stale = False
    changed = False
    for kind in range(2 if setup.by_row else 3):
        has_stale_part = setup.has_leapt
        for term in view.terms:
            has_stale_part |= term.version > before and term.parts[kind] > 0
        if has_stale_part:
            indices = view.counting[: setup.slots] if kind == DYAD else view.on_side[kind][: setup.on_side[kind]]
            refresh(view, kind, indices, before)
            changed = True
    setup.has_leapt = False
    return changed


@inline
def refresh_row(view: View, sender: int) -> None:
    """This must come before a sender's dyad parts are read."""
    setup = view.setup[0]
    if setup.by_row and view.row_versions[sender] != setup.version:
        start, stop = row_of(view.graph, SENDER, sender, setup.slots)
        refresh(view, DYAD, view.graph.pool[SLOT][start:stop], view.row_versions[sender])
        view.row_versions[sender] = setup.version


@helper
def refresh_dirty(view: View) -> None:
    for kind in range(3):
        refresh(view, kind, dirty_list(view, kind), ALL_TERMS)


@inline
def part_coef(view: View, coef: Array, part: int) -> float:
    """The part's term's coefficient times its gain."""
    term = view.terms[view.part_term[part]]
    # What only the sender contributes drops out of the choice of a receiver.
    if term.stage == Stage.OF_RECEIVER and part == term.parts[SENDER]:
        return 0.0
    return coef[view.part_term[part]] * term.gain


@inline
def is_stale(view: View) -> bool:
    stale = False
    for term in view.terms:
        stale |= term.stale
    return stale


@inline
def set_coef(view: View, coef: Array) -> bool:
    """From `coef` [term], give each part its term's coefficient times its gain. True if any of them changed."""
    changed = False
    for part in range(1, len(view.coef)):
        value = part_coef(view, coef, part)
        changed |= value != view.coef[part]
        view.coef[part] = value
    return changed


@inline
def constant_of(view: View, term: Record, chooser: int) -> float:
    """What a term is for every candidate alike. In the choice of a receiver, that takes in the `chooser`'s own part."""
    shared = term.blank
    if term.stage == Stage.OF_RECEIVER and term.parts[SENDER]:
        shared += view.actor_parts[term.parts[SENDER], chooser]
    return term.gain * shared + term.shift


@inline
def log_of_listing(view: View) -> float:
    """An undirected pair is listed both ways, so each way has half of its rate."""
    return 0.0 if view.setup[0].directed else -np.log(2.0)


@helper
def shared_log_rate(view: View, coef: Array, stage: int, chooser: int) -> float:
    """The log rate that all candidates of a choice share: the sum over its terms of coefficient times constant."""
    log_rate = log_of_listing(view)
    for p in range(len(view.terms)):
        if view.terms[p].stage == stage:
            log_rate += coef[p] * constant_of(view, view.terms[p], chooser)
    return log_rate


@inline
def actor_log_weight(view: View, coef: Array, side: int, actor: int) -> float:
    """log A or log B of `sums.py`, under `coef` [part]. It is minus infinity for an actor who is absent."""
    setup = view.setup[0]
    if not register_of(view, side)[actor]:
        return -np.inf
    total = view.actor_effects[side, actor]
    for part in range(setup.part_start[side], setup.part_start[side + 1]):
        total += coef[part] * view.actor_parts[part, actor]
    return total


@helper
def read_actor_log_weights(view: View, side: int, out: Array) -> None:
    """out [actor] = `actor_log_weight` under the view's coefficients, in loops that vectorise."""
    setup = view.setup[0]
    actors = setup.actors
    present = register_of(view, side)
    for actor in range(actors):
        out[actor] = view.actor_effects[side, actor] if present[actor] else -np.inf
    for part in range(setup.part_start[side], setup.part_start[side + 1]):
        coef = view.coef[part]
        values = view.actor_parts[part]
        for actor in range(actors):
            out[actor] += coef * values[actor]


@inline
def dyad_log_weight(view: View, coef: Array, slot: int) -> float:
    """log D of `sums.py`, under `coef` [part]. It is minus infinity for a dyad that is not at risk."""
    setup = view.setup[0]
    if not view.dyad_parts[slot, IS_ALLOWED]:
        return -np.inf
    total = 0.0
    for part in range(setup.part_start[DYAD] + setup.pair_parts, len(coef)):
        total += coef[part] * view.dyad_parts[slot, dyad_column(view, part)]
    return total


@inline
def listed_slot(view: View, sender: int, receiver: int) -> int:
    """The dyad's slot, or 0 if it is not listed yet where the view stands."""
    slot = find(view.graph, sender, receiver)
    return slot if slot < view.setup[0].slots else 0


@helper
def load_pair_part(view: View, part: int, sender: int, begin: int, n: int) -> None:
    """Load one pair part of a sender's dyads with n receivers from `begin` on."""
    senders = view.block[SENDER]
    fill(senders, sender, n)
    term = view.terms[view.part_term[part]]
    read_term(view, term, senders, view.counting[begin:], view.block[NO_SLOT], n, view.loaded[part])


@helper
def add_pair_log_weights(view: View, sender: int, out: Array) -> None:
    """out [receiver] += log G of `sums.py`, for one sender's dyads."""
    setup = view.setup[0]
    for part in range(setup.part_start[DYAD], setup.part_start[DYAD] + setup.pair_parts):
        for begin in range(0, setup.actors, BLOCK):
            n = min(BLOCK, setup.actors - begin)
            load_pair_part(view, part, sender, begin, n)
            for i in range(n):
                out[begin + i] += view.coef[part] * view.loaded[part, i]


@helper
def load_row(view: View, sender: int, begin: int) -> int:
    """Load one sender's dyads with the receivers from `begin` on, and return how many the block holds.

    Their slots go to `view.block[DYAD]`, their parts to `view.loaded`, and log(B G D) to `view.work[LOG_RATE]`.
    """
    setup = view.setup[0]
    pool = view.graph.pool
    n = min(BLOCK, setup.actors - begin)
    refresh_row(view, sender)
    slots = view.block[DYAD]
    fill(slots, 0, n)
    start, stop = row_of(view.graph, SENDER, sender, setup.slots)
    for entry in range(start, stop):
        if begin <= pool[PARTNER, entry] < begin + n:
            slots[pool[PARTNER, entry] - begin] = pool[SLOT, entry]

    log_rate = view.work[LOG_RATE]
    sends = register_of(view, SENDS)[sender]
    receives = register_of(view, RECEIVES)[begin:]
    for i in range(n):
        at_risk = sends * receives[i] * view.dyad_parts[slots[i], IS_ALLOWED]
        log_rate[i] = view.actor_effects[RECEIVER, begin + i] if at_risk else -np.inf
    for part in range(1, len(view.coef)):
        values = view.loaded[part]
        if part < setup.part_start[RECEIVER]:
            fill(values, view.actor_parts[part, sender], n)
            continue
        if part < setup.part_start[DYAD]:
            gather(view.actor_parts[part], view.counting[begin:], n, values)
        elif part < setup.part_start[DYAD] + setup.pair_parts:
            load_pair_part(view, part, sender, begin, n)
        else:
            gather_column(view.dyad_parts, slots, dyad_column(view, part), n, values)
        coef = view.coef[part]
        for i in range(n):
            log_rate[i] += coef * values[i]
    return n
