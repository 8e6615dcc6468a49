"""The total rate and its first two moments, without visiting every dyad.

With A_s and B_r the sender's and receiver's weights and D_sr the dyad's, 1 unless it is listed,

    total = (sum A)(sum B) + sum over listed dyads of A_s B_r (D_sr - 1).

Moments are lower-triangular matrices over the parts, whose entry [0, 0] is the sum itself. They are
either summed afresh (`rescan`) or adjusted for the rows that changed (`adjust`). Where the subtraction
has cancelled, or a weight is out of range, `enumerate_dyads` sums the dyads one by one.
"""

from typing import NamedTuple

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import add_products, dot, exp, fill, gather, rescale
from remtide.engine.kernels.graph import row_of
from remtide.engine.kernels.layout import BLOCK, DYAD, EVERY, EXCESS, FULL, LOG_RATE, RECEIVER, SENDER, View
from remtide.engine.kernels.ledger import (
    OF_WEIGHT,
    Ledger,
    is_kept,
    post_actors,
    post_listed,
    post_run,
    set_entry,
    set_entry_for_actor,
)
from remtide.engine.kernels.parts import actor_log_weight, clear_dirty, dirty_list, read_row, refresh, refresh_dirty
from remtide.engine.kernels.values import register_of
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline

# Matrices after those of the senders and the receivers, and the columns of `rows`.
TOTAL, CHANGE, ROW, ENUMERATED = 2, 3, 4, 5
BOTH, ONLY_SENDERS, ONLY_RECEIVERS = 2, 3, 4
ADJUSTING, RESCANNING, ENUMERATING = range(3)
# A sum is trusted while all that went through it is under this multiple of it: a relative error of 1e-9.
_TRUST = 1e7
_CALL_COST = 60  # of starting on a row, in dyads


class Sums(NamedTuple):
    moments: Array  # [SENDER, RECEIVER, TOTAL, CHANGE, ROW or ENUMERATED, part, part]
    weights: Array  # [side, actor], relative to `shift`
    shift: Array  # [side]
    traffic: Array  # [SENDER, RECEIVER or TOTAL]: the sizes added and subtracted since the last rescan
    rows: Array  # which parts take part in a sum, ending in their number and that of the actors' parts
    second: Array  # [whether second moments are wanted]
    ledger: Ledger
    branches: Array  # [ADJUSTING, RESCANNING or ENUMERATING]: how often each way of summing has been taken


@inline
def _accumulate(v: View, s: Sums, choice: int, n: int, out: Array) -> None:
    rows, excess, full = s.rows[choice], v.work[EXCESS], v.work[FULL]
    if s.second[0]:
        add_products(v.z, rows, rows[-2], rows[-1], excess, full, n, out)
    else:
        for i in range(rows[-2]):
            out[rows[i], 0] += dot(excess if i < rows[-1] else full, v.z[rows[i]], n)


@helper
def load_listed(
    v: View, s: Sums, slots: Array, senders: Array, receivers: Array, without: int, sign: float, n: int
) -> float:
    """Gather a block of listed dyads' parts and weights, leaving out one side or none (BOTH)."""
    setup = v.setup[0]
    first, background = setup.part_start[DYAD], setup.background
    log_weight, excess, full = v.work[LOG_RATE], v.work[EXCESS], v.work[FULL]
    fill(log_weight, 0.0, n)
    for part in range(first, len(v.coef)):
        z, values, coef = v.z[part], v.dyad_parts[part - first + 1], v.coef[part]
        for i in range(n):
            z[i] = values[slots[i]]
            log_weight[i] += coef * z[i]
    fill(excess, sign, n)
    for side in range(2):
        if side != without:
            actors, weights = receivers if side else senders, s.weights[side]
            for i in range(n):
                excess[i] *= weights[actors[i]]
            for part in range(setup.part_start[side], setup.part_start[side + 1]):
                gather(v.actor_parts[part], actors, n, v.z[part])
    gather(v.dyad_parts[0], slots, n, full)
    extreme = 0
    for i in range(n):
        extreme += log_weight[i] > 300.0
        full[i] *= excess[i] * exp(log_weight[i])
        excess[i] = full[i] - background * excess[i]
    # So large a dyad weight could make up for actor weights that underflowed.
    return np.inf if extreme else abs(dot(full, v.z[0], n))


@helper
def add_listed(
    v: View, s: Sums, slots: Array, partners: Array, without: int, sign: float, posting: bool, out: Array
) -> float:
    """Add the listed dyads' excess over the background, and return their rate.

    With a side left out the slots are one actor's row and `partners` their other ends. With `posting`, the
    ledger's entry goes to each dyad's account as well.
    """
    gross = 0.0
    for begin in range(0, len(slots), BLOCK):
        n, some = min(BLOCK, len(slots) - begin), slots[begin:]
        senders = receivers = partners[begin:]
        if without == BOTH and len(slots) == v.setup[0].slots:
            senders, receivers = v.graph.ends[SENDER][begin:], v.graph.ends[RECEIVER][begin:]
            some = v.dirty[EVERY][begin:]
        elif without == BOTH:
            senders, receivers = v.block[SENDER], v.block[RECEIVER]
            gather(v.graph.ends[SENDER], some, n, senders)
            gather(v.graph.ends[RECEIVER], some, n, receivers)
        gross += load_listed(v, s, some, senders, receivers, without, sign, n)
        _accumulate(v, s, without, n, out)
        if posting:
            post_listed(v, s.ledger, some, without, n)
    return gross


@inline
def add_pairing(a: Array, b: Array, scale: float, out: Array) -> None:
    """Add the moments over all pairs of one item from `a` and one from `b`, whose parts do not overlap."""
    a0, b0 = scale * a[0, 0], scale * b[0, 0]
    out[0, 0] += a0 * b[0, 0]
    for i in range(1, len(out)):
        ai, bi = scale * a[i, 0], scale * b[i, 0]
        out[i, 0] += a0 * b[i, 0] + b0 * a[i, 0]
        for j in range(1, i + 1):
            out[i, j] += a0 * b[i, j] + b0 * a[i, j] + ai * b[j, 0] + bi * a[j, 0]


@inline
def _scan_actors(v: View, s: Sums, side: int) -> None:
    setup, weights, present = v.setup[0], s.weights[side], register_of(v, side)
    first, last, actors = setup.part_start[side], setup.part_start[side + 1], setup.actors
    for actor in range(actors):
        weights[actor] = v.actor_effects[side, actor] if present[actor] else -np.inf
    for part in range(first, last):
        coef, values = v.coef[part], v.actor_parts[part]
        for actor in range(actors):
            weights[actor] += coef * values[actor]
    shift = -1e300
    for actor in range(actors):
        shift = max(shift, weights[actor])
    for actor in range(actors):
        weights[actor] = exp(weights[actor] - shift)
    s.shift[side] = shift
    rescale(s.moments[side], 0.0)
    for begin in range(0, actors, BLOCK):
        n = min(BLOCK, actors - begin)
        gather(weights, v.dirty[EVERY][begin:], n, v.work[EXCESS])
        for part in range(first, last):
            gather(v.actor_parts[part], v.dirty[EVERY][begin:], n, v.z[part])
        _accumulate(v, s, ONLY_SENDERS + side, n, s.moments[side])
    s.traffic[side] = s.moments[side, 0, 0]


@helper
def rescan(v: View, s: Sums) -> None:
    setup, total = v.setup[0], s.moments[TOTAL]
    for side in range(2):
        _scan_actors(v, s, side)
    rescale(total, 0.0)
    s.traffic[TOTAL] = 0.0
    if setup.first_stage == Stage.TIE:
        add_pairing(s.moments[SENDER], s.moments[RECEIVER], setup.background, total)
        slots = v.dirty[EVERY][: setup.slots]
        s.traffic[TOTAL] = 10.0 * (total[0, 0] + add_listed(v, s, slots, slots, BOTH, 1.0, False, total))


@helper
def row_moments(v: View, s: Sums, side: int, actor: int, posting: bool) -> float:
    """Set ROW to the moments over one actor's partners, and return the size of what was summed."""
    setup, row = v.setup[0], s.moments[ROW]
    for i in range(len(row)):
        for j in range(i + 1):
            row[i, j] = setup.background * s.moments[1 - side, i, j]
    start, stop = row_of(v.graph, side, actor, setup.slots)
    slots = v.graph.pool[0][start:stop]
    partners = v.graph.pool[1][start:stop]
    return row[0, 0] + add_listed(v, s, slots, partners, side, 1.0, posting, row)


@inline
def add_actor(v: View, s: Sums, side: int, actor: int, weight: float, out: Array) -> None:
    rows = s.rows[ONLY_SENDERS + side]
    for i in range(rows[-2]):
        weighted = weight * v.actor_parts[rows[i], actor]
        for j in range(i + 1):
            out[rows[i], rows[j]] += weighted * v.actor_parts[rows[j], actor]


@helper
def _post_change(v: View, ledger: Ledger, side: int, actor: int, change: Array) -> None:
    """Post the change in an actor's weight to its account, and prepare the entry for its listed dyads."""
    set_entry_for_actor(v, ledger, ledger.accrued[side], side, change, -1.0)
    for column in range(len(v.terms) + 1):
        ledger.actors[side, column, actor] += ledger.entry[OF_WEIGHT, column]
    set_entry_for_actor(v, ledger, ledger.accrued[DYAD], side, change, -1.0)


@helper
def close_books(v: View, s: Sums) -> None:
    """Post what has accrued at the present weights. This must come before they change, other than by `adjust`."""
    ledger = s.ledger
    if not is_kept(ledger):
        return
    for kind in range(3):
        accrued = ledger.accrued[kind]
        if accrued[OF_WEIGHT, 0] == 0:
            continue
        if kind == DYAD:
            set_entry(ledger, accrued, 1.0)
            ends = v.graph.ends
            for begin in range(0, v.setup[0].slots, BLOCK):
                n = min(BLOCK, v.setup[0].slots - begin)
                load_listed(v, s, v.dirty[EVERY][begin:], ends[SENDER][begin:], ends[RECEIVER][begin:], BOTH, 1.0, n)
                post_run(v, ledger, begin, n)
        else:
            post_actors(v, ledger.actors[kind], accrued, kind, s.weights[kind])
        for row in range(2):
            fill(accrued[row], 0.0, accrued.shape[1])


@inline
def adjust(v: View, s: Sums) -> None:
    """Take out what the dirty slots and actors contributed, read them again, and put them back."""
    total, change, whole = s.moments[TOTAL], s.moments[CHANGE], v.setup[0].first_stage == Stage.TIE
    slots = dirty_list(v, DYAD)
    ledger = s.ledger
    posting = is_kept(ledger)
    if posting:
        set_entry(ledger, ledger.accrued[DYAD], -1.0)
    for again in range(2):
        if again:
            refresh(v, DYAD, slots, False)
        if whole:
            sign = 1.0 if again else -1.0
            s.traffic[TOTAL] += total[0, 0] + add_listed(v, s, slots, slots, BOTH, sign, posting, total)
    for side in range(2):
        actors = dirty_list(v, side)
        for k in range(len(actors)):
            actor = int(actors[k])
            old = s.weights[side, actor]
            rescale(change, 0.0)
            add_actor(v, s, side, actor, -old, change)
            refresh(v, side, actors[k : k + 1], False)
            new = s.weights[side, actor] = exp(actor_log_weight(v, v.coef, side, actor) - s.shift[side])
            add_actor(v, s, side, actor, new, change)
            s.traffic[side] += s.moments[side, 0, 0] + new
            for i in range(len(change)):
                for j in range(i + 1):
                    s.moments[side, i, j] += change[i, j]
            if posting:
                _post_change(v, ledger, side, actor, change)
            if whole:
                s.traffic[TOTAL] += total[0, 0] + (old + new) * row_moments(v, s, side, actor, posting)
                add_pairing(change, s.moments[ROW], 1.0, total)


@inline
def trusted(value: float, traffic: float) -> bool:
    return traffic <= _TRUST * value and 1e-100 < value < 1e100


@helper
def bring_up_to_date(v: View, s: Sums, afresh: bool) -> None:
    """Account for all that is dirty, by whichever way costs less."""
    setup = v.setup[0]
    whole = setup.first_stage == Stage.TIE
    if not afresh:
        cost = 3 * setup.dirty[DYAD]
        for side in range(2):
            for actor in dirty_list(v, side):
                start, stop = row_of(v.graph, side, actor, setup.slots)
                cost += _CALL_COST + (stop - start) * whole
        afresh = cost > setup.slots * whole + setup.actors + _CALL_COST or setup.dirty[DYAD] >= setup.slots - 1
    if afresh:
        close_books(v, s)
        refresh_dirty(v)
    else:
        adjust(v, s)
        for which in range(2 + whole):
            afresh |= not trusted(s.moments[which, 0, 0], s.traffic[which])
    clear_dirty(v)
    s.branches[RESCANNING if afresh else ADJUSTING] += 1
    if afresh:
        close_books(v, s)
        rescan(v, s)


@helper
def enumerate_dyads(v: View, s: Sums, focus: int) -> float:
    """Set ENUMERATED to the moments over every dyad, or over those of sender `focus`. Returns their log scale."""
    actors, out, shift = v.setup[0].actors, s.moments[ENUMERATED], -1e300
    s.branches[ENUMERATING] += 1
    rescale(out, 0.0)
    for sender in range(max(focus, 0), actors if focus < 0 else focus + 1):
        own = actor_log_weight(v, v.coef, SENDER, sender) if focus < 0 else 0.0
        for begin in range(0, actors, BLOCK):
            n, top = read_row(v, sender, begin), shift
            for i in range(n):
                top = max(top, own + v.work[LOG_RATE, i])
            if top > shift:
                rescale(out, exp(shift - top))
                shift = top
            for i in range(n):
                v.work[EXCESS, i] = v.work[FULL, i] = exp(own + v.work[LOG_RATE, i] - shift)
            _accumulate(v, s, BOTH if focus < 0 else SENDER, n, out)
    return shift
