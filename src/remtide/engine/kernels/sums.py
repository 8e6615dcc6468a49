"""The total rate and its first two moments, without visiting every dyad.

A dyad's weight is its rate without the factor that all dyads share. It is A_s B_r D_sr, the exponentials of the
sender's, the receiver's and the dyad's parts times their coefficients. D_sr is 1 unless the dyad is listed. A dyad that
is not at risk, such as an actor with itself, is listed with D_sr = 0. So

    total = (sum A)(sum B) + sum over listed dyads of A_s B_r (D_sr - 1).

The first term is the background, and the second the listed dyads' excess. Where only listed dyads are at risk there is
no background, and the excess is their whole weight.

The likelihood's derivatives need the same sum with each weight multiplied by z z', where z is (1, the parts). Such a
matrix is called the moments. Only its lower triangle is kept: [0, 0] is the total, and column 0 the first moments.

There are three ways to get them. `rescan` sums them afresh. `adjust` takes out what has changed and puts it back.
Where a subtraction has cancelled, or a weight is out of range, `enumerate_dyads` sums the dyads one by one.
"""

from typing import NamedTuple

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import add_products, dot, exp, fill, gather, rescale
from remtide.engine.kernels.graph import row_of
from remtide.engine.kernels.layout import (
    BLOCK,
    CONSTANT,
    DYAD,
    EXCESS,
    FULL,
    IS_ALLOWED,
    LOG_RATE,
    LOWEST,
    PARTNER,
    RECEIVER,
    SENDER,
    SLOT,
    View,
)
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
from remtide.engine.kernels.parts import (
    ALL_TERMS,
    actor_log_weight,
    clear_dirty,
    dirty_list,
    dyad_row,
    load_row,
    read_actor_log_weights,
    refresh,
    refresh_dirty,
    refresh_row,
)
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline

# The matrices in Sums.moments. Those of all senders and of all receivers come first, as SENDER and RECEIVER.
TOTAL = 2  # of all dyads
DIFFERENCE = 3  # that a change makes to one actor's contribution
ROW = 4  # of one actor's dyads, without that actor's own weight and parts
ENUMERATED = 5  # what `enumerate_dyads` found

# What a sum runs over. SENDER and RECEIVER stand for one actor's dyads, with that actor's side left out.
BOTH = 2  # dyads with both of their actors
ONLY_SENDERS = 3
ONLY_RECEIVERS = 4

NEITHER = BOTH  # as the side that a sum leaves out

ADJUSTING, RESCANNING, ENUMERATING = range(3)
ALL_SENDERS = -1

# A sum is trusted while the absolute sum of all that went into it is under this multiple of it. That keeps its
# relative error under 1e-9.
_TRUST = 1e7
_TRUSTED_RANGE = (1e-100, 1e100)
ROUNDINGS_IN_A_SCAN = 10.0  # a long sum counts as so many additions of its whole size
_LARGEST_LOG_WEIGHT = 300.0  # of a dyad. A larger one could make up for actors' weights that have underflowed to 0.

# Costs, in visits of a dyad during a rescan.
_COST_OF_A_DIRTY_DYAD = 3
_COST_OF_A_CALL = 60


class Sums(NamedTuple):
    moments: Array  # [SENDER to ENUMERATED, part, part]
    weights: Array  # [side, actor]: A and B, each divided by exp(log_scale)
    log_scales: Array  # [side]: the largest log weight at the last rescan
    absolute_sums: Array  # [SENDER, RECEIVER or TOTAL]: the sizes added and subtracted since the last rescan
    members: Array  # [SENDER to ONLY_RECEIVERS, position]: the parts that vary in such a sum, the dyads' last
    member_counts: Array  # [SENDER to ONLY_RECEIVERS, (how many there are, how many before the dyads')]
    second: Array  # [1]: whether second moments are wanted
    ledger: Ledger
    branches: Array  # [ADJUSTING, RESCANNING or ENUMERATING]: how often each way of summing has been taken


@inline
def _add_loaded(view: View, sums: Sums, over: int, n: int, out: Array) -> None:
    """out [part, part] += the moments of the loaded block.

    The background has no dyad parts. So an entry that holds one gets the FULL weight, and the others the EXCESS.
    """
    members = sums.members[over]
    count = sums.member_counts[over, 0]
    before_dyads = sums.member_counts[over, 1]
    excess = view.work[EXCESS]
    full = view.work[FULL]
    if sums.second[0]:
        add_products(view.loaded, members, count, before_dyads, excess, full, n, out)
    else:
        for i in range(count):
            out[members[i], 0] += dot(excess if i < before_dyads else full, view.loaded[members[i]], n)


@helper
def load_listed(
    view: View, sums: Sums, slots: Array, senders: Array, receivers: Array, without: int, sign: float, n: int
) -> float:
    """Load the parts of n listed dyads, with FULL = sign A B D and EXCESS = FULL - sign A B.

    Without a background, EXCESS is FULL. The weight and the parts of the side `without` are left out, unless that is
    NEITHER.

    Returns:
        The size of the sum of FULL; or infinity, which no trust survives, if some D is out of range.
    """
    setup = view.setup[0]
    log_weight = view.work[LOG_RATE]
    fill(log_weight, 0.0, n)
    for part in range(setup.part_start[DYAD], len(view.coef)):
        loaded = view.loaded[part]
        values = view.dyad_parts[dyad_row(view, part)]
        coef = view.coef[part]
        for i in range(n):
            loaded[i] = values[slots[i]]
            log_weight[i] += coef * loaded[i]

    # Until the last loop, `excess` holds sign A B and `full` whether the dyad is at risk.
    excess = view.work[EXCESS]
    full = view.work[FULL]
    fill(excess, sign, n)
    for side in range(2):
        if side != without:
            actors = senders if side == SENDER else receivers
            weights = sums.weights[side]
            for i in range(n):
                excess[i] *= weights[actors[i]]
            for part in range(setup.part_start[side], setup.part_start[side + 1]):
                gather(view.actor_parts[part], actors, n, view.loaded[part])
    gather(view.dyad_parts[IS_ALLOWED], slots, n, full)
    unlisted_at_risk = setup.unlisted_at_risk
    out_of_range = 0
    for i in range(n):
        out_of_range += log_weight[i] > _LARGEST_LOG_WEIGHT
        full[i] *= excess[i] * exp(log_weight[i])
        excess[i] = full[i] - unlisted_at_risk * excess[i]
    return np.inf if out_of_range else abs(dot(full, view.loaded[CONSTANT], n))


@helper
def add_listed(
    view: View, sums: Sums, slots: Array, partners: Array, without: int, sign: float, posting: bool, out: Array
) -> float:
    """out [part, part] += sign times the moments of the listed dyads' excess. Returns the size of their weight.

    With a side left out, the slots are one actor's row and `partners` their other ends; with NEITHER those are not
    read. With `posting`, the ledger's entry goes to each dyad's account as well.
    """
    ends = view.graph.ends
    size = 0.0
    for begin in range(0, len(slots), BLOCK):
        n = min(BLOCK, len(slots) - begin)
        some = slots[begin:]
        senders = partners[begin:]
        receivers = partners[begin:]
        if without == NEITHER and len(slots) == view.setup[0].slots:
            # These are all slots, so their ends need no gathering.
            some = view.counting[begin:]
            senders = ends[SENDER][begin:]
            receivers = ends[RECEIVER][begin:]
        elif without == NEITHER:
            senders = view.block[SENDER]
            receivers = view.block[RECEIVER]
            gather(ends[SENDER], some, n, senders)
            gather(ends[RECEIVER], some, n, receivers)
        size += load_listed(view, sums, some, senders, receivers, without, sign, n)
        _add_loaded(view, sums, without, n, out)
        if posting:
            post_listed(view, sums.ledger, some, without, n)
    return size


@inline
def add_pairing(left: Array, right: Array, scale: float, out: Array) -> None:
    """out += scale times the moments over all pairs of one item from each of two sets, whose parts do not overlap.

    A pair's weight is the product of its items' weights, and its z the sum of theirs. With L and R their moments,

        out[i, j] += L[0, 0] R[i, j] + R[0, 0] L[i, j] + L[i, 0] R[j, 0] + R[i, 0] L[j, 0].
    """
    left_total = scale * left[0, 0]
    right_total = scale * right[0, 0]
    out[0, 0] += left_total * right[0, 0]
    for i in range(1, len(out)):
        left_sum = scale * left[i, 0]
        right_sum = scale * right[i, 0]
        out[i, 0] += left_total * right[i, 0] + right_total * left[i, 0]
        for j in range(1, i + 1):
            out[i, j] += (
                left_total * right[i, j] + right_total * left[i, j] + left_sum * right[j, 0] + right_sum * left[j, 0]
            )


@inline
def _scan_actors(view: View, sums: Sums, side: int) -> None:
    """Set one side's weights, relative to the largest, and their moments."""
    setup = view.setup[0]
    actors = setup.actors
    first = setup.part_start[side]
    last = setup.part_start[side + 1]
    weights = sums.weights[side]
    read_actor_log_weights(view, side, weights)
    log_scale = LOWEST
    for actor in range(actors):
        log_scale = max(log_scale, weights[actor])
    for actor in range(actors):
        weights[actor] = exp(weights[actor] - log_scale)
    sums.log_scales[side] = log_scale

    rescale(sums.moments[side], 0.0)
    for begin in range(0, actors, BLOCK):
        n = min(BLOCK, actors - begin)
        gather(weights, view.counting[begin:], n, view.work[EXCESS])
        for part in range(first, last):
            gather(view.actor_parts[part], view.counting[begin:], n, view.loaded[part])
        _add_loaded(view, sums, ONLY_SENDERS + side, n, sums.moments[side])
    sums.absolute_sums[side] = sums.moments[side, 0, 0]


@helper
def rescan(view: View, sums: Sums) -> None:
    """Sum the moments of the senders, of the receivers and, if dyads compete, of all dyads afresh."""
    setup = view.setup[0]
    total = sums.moments[TOTAL]
    for side in range(2):
        _scan_actors(view, sums, side)
    rescale(total, 0.0)
    sums.absolute_sums[TOTAL] = 0.0
    if setup.first_stage == Stage.OF_DYAD:
        add_pairing(sums.moments[SENDER], sums.moments[RECEIVER], setup.unlisted_at_risk, total)
        background = total[0, 0]
        slots = view.counting[: setup.slots]
        listed = add_listed(view, sums, slots, slots, NEITHER, 1.0, False, total)
        sums.absolute_sums[TOTAL] = ROUNDINGS_IN_A_SCAN * (background + listed)


@helper
def row_moments(view: View, sums: Sums, side: int, actor: int, posting: bool) -> float:
    """Set ROW to the moments over one actor's partners, and return the absolute sum of what went into its total."""
    setup = view.setup[0]
    if side == SENDER:
        refresh_row(view, actor)
    row = sums.moments[ROW]
    for i in range(len(row)):
        for j in range(i + 1):
            row[i, j] = setup.unlisted_at_risk * sums.moments[1 - side, i, j]
    background = row[0, 0]
    start, stop = row_of(view.graph, side, actor, setup.slots)
    slots = view.graph.pool[SLOT][start:stop]
    partners = view.graph.pool[PARTNER][start:stop]
    return background + add_listed(view, sums, slots, partners, side, 1.0, posting, row)


@inline
def add_actor(view: View, sums: Sums, side: int, actor: int, weight: float, out: Array) -> None:
    """out [part, part] += weight z z', with z the actor's own parts."""
    members = sums.members[ONLY_SENDERS + side]
    for i in range(sums.member_counts[ONLY_SENDERS + side, 0]):
        weighted = weight * view.actor_parts[members[i], actor]
        for j in range(i + 1):
            out[members[i], members[j]] += weighted * view.actor_parts[members[j], actor]


@helper
def _post_change(view: View, ledger: Ledger, side: int, actor: int, change: Array) -> None:
    """Post the change in an actor's weight to its account, and prepare the entry for its listed dyads."""
    set_entry_for_actor(view, ledger, ledger.accrued[side], side, change, -1.0)
    for column in range(len(view.terms) + 1):
        ledger.actors[side, column, actor] += ledger.entry[OF_WEIGHT, column]
    set_entry_for_actor(view, ledger, ledger.accrued[DYAD], side, change, -1.0)


@helper
def close_books(view: View, sums: Sums) -> None:
    """Post what has accrued at the present weights. This must come before they change, other than by `adjust`."""
    ledger = sums.ledger
    if not is_kept(ledger):
        return
    for kind in range(3):
        accrued = ledger.accrued[kind]
        if accrued[OF_WEIGHT, 0] == 0:
            continue
        if kind == DYAD:
            set_entry(ledger, accrued, 1.0)
            ends = view.graph.ends
            slots = view.setup[0].slots
            for begin in range(0, slots, BLOCK):
                n = min(BLOCK, slots - begin)
                load_listed(
                    view, sums, view.counting[begin:], ends[SENDER][begin:], ends[RECEIVER][begin:], NEITHER, 1.0, n
                )
                post_run(view, ledger, begin, n)
        else:
            post_actors(view, ledger.actors[kind], accrued, kind, sums.weights[kind])
        for row in range(2):
            fill(accrued[row], 0.0, accrued.shape[1])


@inline
def _add_dirty_dyads(view: View, sums: Sums, sign: float) -> None:
    if view.setup[0].first_stage == Stage.OF_DYAD:
        total = sums.moments[TOTAL]
        before = total[0, 0]
        slots = dirty_list(view, DYAD)
        size = add_listed(view, sums, slots, slots, NEITHER, sign, is_kept(sums.ledger), total)
        sums.absolute_sums[TOTAL] += before + size


@inline
def _adjust_actor(view: View, sums: Sums, side: int, one_actor: Array) -> None:
    """TOTAL += the change in the actor's own moments, paired with the moments over its partners."""
    actor = int(one_actor[0])
    change = sums.moments[DIFFERENCE]
    old_weight = sums.weights[side, actor]
    rescale(change, 0.0)
    add_actor(view, sums, side, actor, -old_weight, change)
    refresh(view, side, one_actor, ALL_TERMS)
    new_weight = exp(actor_log_weight(view, view.coef, side, actor) - sums.log_scales[side])
    sums.weights[side, actor] = new_weight
    add_actor(view, sums, side, actor, new_weight, change)

    sums.absolute_sums[side] += sums.moments[side, 0, 0] + new_weight
    for i in range(len(change)):
        for j in range(i + 1):
            sums.moments[side, i, j] += change[i, j]
    posting = is_kept(sums.ledger)
    if posting:
        _post_change(view, sums.ledger, side, actor, change)
    if view.setup[0].first_stage == Stage.OF_DYAD:
        total = sums.moments[TOTAL]
        row_size = row_moments(view, sums, side, actor, posting)
        sums.absolute_sums[TOTAL] += total[0, 0] + (old_weight + new_weight) * row_size
        add_pairing(change, sums.moments[ROW], 1.0, total)


@inline
def adjust(view: View, sums: Sums) -> None:
    """Take out what the dirty slots and actors contributed, read them again, and put them back.

    They are taken one after another, and the sums are right after each, given the old parts of those still to come.
    """
    if is_kept(sums.ledger):
        set_entry(sums.ledger, sums.ledger.accrued[DYAD], -1.0)
    _add_dirty_dyads(view, sums, -1.0)
    refresh(view, DYAD, dirty_list(view, DYAD), ALL_TERMS)
    _add_dirty_dyads(view, sums, 1.0)
    for side in range(2):
        actors = dirty_list(view, side)
        for k in range(len(actors)):
            _adjust_actor(view, sums, side, actors[k : k + 1])


@inline
def trusted(value: float, absolute_sum: float) -> bool:
    return absolute_sum <= _TRUST * value and _TRUSTED_RANGE[0] < value < _TRUSTED_RANGE[1]


@inline
def _is_cheaper_to_rescan(view: View) -> bool:
    setup = view.setup[0]
    dyads_compete = setup.first_stage == Stage.OF_DYAD
    of_adjusting = _COST_OF_A_DIRTY_DYAD * setup.dirty[DYAD]
    for side in range(2):
        for actor in dirty_list(view, side):
            of_adjusting += _COST_OF_A_CALL
            if dyads_compete:
                start, stop = row_of(view.graph, side, actor, setup.slots)
                of_adjusting += stop - start
    of_rescanning = _COST_OF_A_CALL + setup.actors + (setup.slots if dyads_compete else 0)
    return of_adjusting > of_rescanning or setup.dirty[DYAD] >= setup.slots - 1


@helper
def bring_up_to_date(view: View, sums: Sums, must_rescan: bool) -> None:
    """Account for all that is dirty, by whichever way costs less. An adjustment that has cancelled is not kept."""
    rescanning = must_rescan or _is_cheaper_to_rescan(view)
    if rescanning:
        close_books(view, sums)
        refresh_dirty(view)
    else:
        adjust(view, sums)
        last_in_use = TOTAL if view.setup[0].first_stage == Stage.OF_DYAD else RECEIVER
        for which in range(last_in_use + 1):
            rescanning |= not trusted(sums.moments[which, 0, 0], sums.absolute_sums[which])
    clear_dirty(view)
    sums.branches[RESCANNING if rescanning else ADJUSTING] += 1
    if rescanning:
        close_books(view, sums)
        rescan(view, sums)


@inline
def senders_among(view: View, chooser: int) -> tuple[int, int]:
    """The range of senders: all of them for ALL_SENDERS, and otherwise only that one."""
    if chooser == ALL_SENDERS:
        return 0, view.setup[0].actors
    return chooser, chooser + 1


@helper
def enumerate_dyads(view: View, sums: Sums, chooser: int) -> float:
    """Set ENUMERATED to the moments over the dyads of ALL_SENDERS, or over one `chooser`'s without its own weight.

    Returns:
        The log of the largest weight, which the moments are relative to.
    """
    out = sums.moments[ENUMERATED]
    log_rate = view.work[LOG_RATE]
    sums.branches[ENUMERATING] += 1
    rescale(out, 0.0)
    log_scale = LOWEST
    first, last = senders_among(view, chooser)
    for sender in range(first, last):
        of_sender = actor_log_weight(view, view.coef, SENDER, sender) if chooser == ALL_SENDERS else 0.0
        for begin in range(0, view.setup[0].actors, BLOCK):
            n = load_row(view, sender, begin)
            largest = log_scale
            for i in range(n):
                largest = max(largest, of_sender + log_rate[i])
            if largest > log_scale:
                rescale(out, exp(log_scale - largest))
                log_scale = largest
            for i in range(n):
                view.work[FULL, i] = exp(of_sender + log_rate[i] - log_scale)
                view.work[EXCESS, i] = view.work[FULL, i]
            _add_loaded(view, sums, BOTH if chooser == ALL_SENDERS else SENDER, n, out)
    return log_scale
