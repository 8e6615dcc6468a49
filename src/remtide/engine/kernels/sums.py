"""The total rate and its first two moments, without visiting every dyad.

A dyad's weight is its rate without the factor that all dyads share. It is A_s B_r G_sr D_sr, the exponentials of the
sender's, the receiver's, the pair's and the dyad's parts times their coefficients. G_sr is 1 unless some term is
paired. D_sr is 1 unless the dyad is listed. A dyad that is not at risk, such as an actor with itself, is listed with
D_sr = 0. So

    total = sum over all pairs of A_s B_r G_sr + sum over listed dyads of A_s B_r G_sr (D_sr - 1).

The first term is the background, which is (sum A)(sum B) or else comes from `channels.py`. The second is the listed
dyads' excess. Where only listed dyads are at risk there is no background, and the excess is their whole weight.

There are three ways to get the moments. `rescan` sums them afresh. `adjust` takes out what has changed and puts it
back. Where a subtraction has cancelled, or a weight is out of range, `enumerate_dyads` sums the dyads one by one.
"""

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import exp, fill, gather, rescale
from remtide.engine.kernels.channels import (
    add_background,
    add_background_row,
    add_to_channels,
    has_channels,
    post_to_channels,
    present_class,
    scan_channels,
    set_own_moments,
)
from remtide.engine.kernels.hubs import PASSED, PLAIN, forget, has_hubs
from remtide.engine.kernels.layout import BLOCK, DYAD, EXCESS, FULL, LENGTH, LOG_RATE, LOWEST, RECEIVER, SENDER, View
from remtide.engine.kernels.ledger import OF_WEIGHT, add_folded, is_kept, post_actors, set_multipliers
from remtide.engine.kernels.listed import load_parts
from remtide.engine.kernels.moments import (
    BOTH,
    DIFFERENCE,
    ENUMERATED,
    MEMBERS,
    ONLY_SENDERS,
    ROW,
    TOTAL,
    Sums,
    add_actor,
    add_loaded,
    add_pairing,
)
from remtide.engine.kernels.parts import (
    ALL_TERMS,
    actor_log_weight,
    clear_dirty,
    dirty_list,
    is_stale,
    load_row,
    measure_parts,
    part_coef,
    read_actor_log_weights,
    refresh,
    refresh_dirty,
    refresh_stale,
    set_coef,
)
from remtide.engine.kernels.rows import PASSING, POSTING, SUMMING, row_moments, settle_lag, visit_list, visit_slots
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline

ADJUSTING, RESCANNING, ENUMERATING = range(3)
ALL_SENDERS = -1

# A sum is trusted while the absolute sum of all that went into it is under this multiple of it. That keeps its
# relative error under 1e-9.
_TRUST = 1e7
_TRUSTED_RANGE = (1e-100, 1e100)
ROUNDINGS_IN_A_SCAN = 10.0  # a long sum counts as so many additions of its whole size

# Costs, in visits of a dyad during a rescan.
_COST_OF_A_DIRTY_DYAD = 3
_COST_OF_A_CALL = 60
_COST_OF_A_MEMBERSHIP = 5

_FEWEST_STEPS_TO_LEAD = 3  # that coefficients must have been held for, before their drift is taken for a trend
_LEAD = 0.98  # of the tolerance


@inline
def _scan_actors(view: View, sums: Sums, side: int) -> None:
    """Set one side's weights, relative to the largest, and their moments."""
    actors = view.setup[0].actors
    weights = sums.weights[side]
    read_actor_log_weights(view, side, weights)
    log_scale = LOWEST
    for actor in range(actors):
        log_scale = max(log_scale, weights[actor])
    unlike = 0
    for actor in range(actors):
        unlike += weights[actor] != log_scale
        weights[actor] = exp(weights[actor] - log_scale)
    sums.are_alike[side] = not unlike and sums.member_counts[ONLY_SENDERS + side, MEMBERS] == 1
    sums.log_scales[side] = log_scale

    rescale(sums.moments[side], 0.0)
    for begin in range(0, actors, BLOCK):
        n = min(BLOCK, actors - begin)
        gather(weights, view.counting[begin:], n, view.work[EXCESS])
        load_parts(view, side, view.counting[begin:], n)
        add_loaded(view, sums, ONLY_SENDERS + side, n, sums.moments[side])
    sums.absolute_sums[side] = sums.moments[side, 0, 0]


@helper
def rescan(view: View, sums: Sums) -> None:
    """Sum the moments of the senders, of the receivers and, if dyads compete, of all dyads afresh."""
    setup = view.setup[0]
    total = sums.moments[TOTAL]
    for side in range(2):
        _scan_actors(view, sums, side)
    if has_channels(sums):
        scan_channels(view, sums)
    forget(sums)
    rescale(total, 0.0)
    sums.absolute_sums[TOTAL] = 0.0
    if setup.first_stage != Stage.OF_DYAD:
        return
    if has_channels(sums):
        background = add_background(sums, total)
    else:
        add_pairing(sums.moments[SENDER], sums.moments[RECEIVER], setup.unlisted_at_risk, total)
        background = total[0, 0]
    listed = visit_slots(view, sums, view.counting[: setup.slots], True, 1.0, SUMMING)
    sums.absolute_sums[TOTAL] = ROUNDINGS_IN_A_SCAN * (background + listed)


@helper
def close_books(view: View, sums: Sums) -> None:
    """Post what has accrued at the present weights. This must come before they change, other than by `adjust`."""
    ledger = sums.ledger
    setup = view.setup[0]
    if not (is_kept(ledger) and ledger.is_open[0]):
        return
    ledger.is_open[0] = False
    if setup.first_stage == Stage.OF_DYAD:
        set_multipliers(ledger.entry, ledger.accrued[DYAD], 1.0)
        visit_slots(view, sums, view.counting[: setup.slots], True, 1.0, POSTING)
    for side in range(2):
        post_actors(view, ledger.actors[side], ledger.accrued[side], side, sums.weights[side])
        for actor in range(setup.actors if has_hubs(sums) or has_channels(sums) else 0):
            lag = ledger.hub_lags[sums.hubs.places[side, actor]]
            if lag[OF_WEIGHT, 0]:
                settle_lag(view, sums, side, actor)
                set_multipliers(lag, lag, 0.0)
            if has_channels(sums):
                set_own_moments(view, sums, side, actor, 1.0)
                post_to_channels(view, sums, side, actor, ledger.accrued[DYAD], 1.0, True)
    for kind in range(3):
        set_multipliers(ledger.accrued[kind], ledger.accrued[kind], 0.0)
    for side in range(2):
        for lag in ledger.channel_lags[side]:
            set_multipliers(lag, lag, 0.0)


@helper
def _post_change(view: View, sums: Sums, side: int, actor: int) -> None:
    """Post the change in DIFFERENCE to the actor's account, and prepare the entry for its listed dyads."""
    ledger = sums.ledger
    change = ledger.first_moments[0]
    for part in range(len(change)):
        change[part] = sums.moments[DIFFERENCE, part, 0]
    place = sums.hubs.places[side, actor]
    if place:
        add_folded(view, change, ledger.accrued[DYAD], 1.0, ledger.hub_lags[place])
    set_multipliers(ledger.entry, ledger.entry, 0.0)
    add_folded(view, change, ledger.accrued[side], -1.0, ledger.entry)
    for column in range(len(view.terms) + 1):
        ledger.actors[side, column, actor] += ledger.entry[OF_WEIGHT, column]
    set_multipliers(ledger.entry, ledger.entry, 0.0)
    add_folded(view, change, ledger.accrued[DYAD], -1.0, ledger.entry)


@helper
def _change_channels(view: View, sums: Sums, side: int, actor: int) -> None:
    """By the change in DIFFERENCE."""
    if is_kept(sums.ledger):
        post_to_channels(view, sums, side, actor, sums.ledger.accrued[DYAD], -1.0, False)
    add_to_channels(view, sums, side, actor, sums.moments[DIFFERENCE])


@inline
def _follow_attributes(view: View, sums: Sums, side: int, actor: int) -> None:
    """An actor whose attributes have changed leaves the background, and joins it again in its new class."""
    group = present_class(view, sums, side, actor)
    if group == sums.channels.class_of[side, actor]:
        return
    for sign in (-1.0, 1.0):
        if sign > 0:
            sums.channels.class_of[side, actor] = group
        rescale(sums.moments[DIFFERENCE], 0.0)
        rescale(sums.moments[ROW], 0.0)
        set_own_moments(view, sums, side, actor, sign)
        size = add_background_row(sums, side, actor, sums.moments[ROW])
        sums.absolute_sums[TOTAL] += sums.weights[side, actor] * size
        add_pairing(sums.moments[DIFFERENCE], sums.moments[ROW], 1.0, sums.moments[TOTAL])
        _change_channels(view, sums, side, actor)


@inline
def _adjust_actor(view: View, sums: Sums, side: int, one_actor: Array, tasks: int) -> None:
    """TOTAL += the change in the actor's own moments, paired with the moments over its partners."""
    actor = int(one_actor[0])
    if has_channels(sums):
        _follow_attributes(view, sums, side, actor)
    change = sums.moments[DIFFERENCE]
    old_weight = sums.weights[side, actor]
    rescale(change, 0.0)
    add_actor(view, sums, side, actor, -old_weight, change)
    refresh(view, side, one_actor, ALL_TERMS)
    new_weight = exp(actor_log_weight(view, view.coef, side, actor) - sums.log_scales[side])
    sums.weights[side, actor] = new_weight
    sums.are_alike[side] = False
    add_actor(view, sums, side, actor, new_weight, change)

    sums.absolute_sums[side] += sums.moments[side, 0, 0] + new_weight
    for i in range(len(change)):
        for j in range(i + 1):
            sums.moments[side, i, j] += change[i, j]
    if has_channels(sums):
        _change_channels(view, sums, side, actor)
    if is_kept(sums.ledger):
        _post_change(view, sums, side, actor)
    total = sums.moments[TOTAL]
    if tasks & SUMMING:
        row_size = row_moments(view, sums, side, actor, tasks)
        sums.absolute_sums[TOTAL] += total[0, 0] + (old_weight + new_weight) * row_size
        add_pairing(change, sums.moments[ROW], 1.0, total)
    elif tasks:
        visit_list(view, sums, PASSED, side, actor, tasks, total)


@inline
def adjust(view: View, sums: Sums) -> None:
    """Take out what the dirty slots and actors contributed, read them again, and put them back.

    They are taken one after another, and the sums are right after each, given the old parts of those still to come.
    """
    tasks = PASSING if has_hubs(sums) else 0
    if view.setup[0].first_stage == Stage.OF_DYAD:
        tasks |= SUMMING | POSTING * is_kept(sums.ledger)
    if tasks & POSTING:
        set_multipliers(sums.ledger.entry, sums.ledger.accrued[DYAD], -1.0)
    slots = dirty_list(view, DYAD)
    for sign in (-1.0, 1.0):
        if sign > 0:
            refresh(view, DYAD, slots, ALL_TERMS)
        if tasks:
            before = sums.moments[TOTAL, 0, 0]
            sums.absolute_sums[TOTAL] += before + visit_slots(view, sums, slots, False, sign, tasks)
    for side in range(2):
        actors = dirty_list(view, side)
        for k in range(len(actors)):
            _adjust_actor(view, sums, side, actors[k : k + 1], tasks)


@inline
def trusted(value: float, absolute_sum: float) -> bool:
    return absolute_sum <= _TRUST * value and _TRUSTED_RANGE[0] < value < _TRUSTED_RANGE[1]


@inline
def _is_cheaper_to_rescan(view: View, sums: Sums) -> bool:
    setup = view.setup[0]
    dyads_compete = setup.first_stage == Stage.OF_DYAD
    of_an_actor = _COST_OF_A_MEMBERSHIP * len(sums.channels.channel) // max(len(sums.channels.classes), 1)
    of_adjusting = _COST_OF_A_DIRTY_DYAD * setup.dirty[DYAD]
    for side in range(2):
        for actor in dirty_list(view, side):
            of_adjusting += _COST_OF_A_CALL + of_an_actor
            if dyads_compete:
                of_adjusting += min(sums.hubs.rows[PLAIN + side, actor, LENGTH], setup.slots // 2)
    # Hubs pay for a rescan too, when they next need what they keep.
    of_rescanning = _COST_OF_A_CALL + setup.actors * (1 + of_an_actor)
    of_rescanning += setup.slots if dyads_compete or has_hubs(sums) else 0
    return of_adjusting > of_rescanning or setup.dirty[DYAD] >= setup.slots - 1


@helper
def _measure_drift(view: View, sums: Sums, coef: Array, tolerance: float) -> float:
    """Set `sums.drift`, and return the most that it can add to a log weight.

    Without a tolerance any drift is infinite.
    """
    most = 0.0
    for part in range(1, len(view.coef)):
        sums.drift[part] = part_coef(view, coef, part) - view.coef[part]
        if sums.drift[part]:
            most += abs(sums.drift[part]) * max(view.largest[part], sums.channels.widest[part]) if tolerance else np.inf
    return most


@helper
def bring_up_to_date(view: View, sums: Sums, coef: Array, tolerance: float, is_first: bool) -> bool:
    """Account for all that is dirty, by whichever way costs less. An adjustment that has cancelled is not kept.

    Standardising moves the parts' coefficients a little at every step. The sums keep those that they were made with for
    as long as no log weight is off by more than the `tolerance`.

    Returns:
        Whether the coefficients have drifted, so that the moments need `moments.shift`.
    """
    setup = view.setup[0]
    rescanning = is_first
    if is_stale(view):
        close_books(view, sums)
        forget(sums)
        rescanning |= refresh_stale(view)
    drift = 0.0 if rescanning else _measure_drift(view, sums, coef, tolerance)
    rescanning = rescanning or not drift <= tolerance or _is_cheaper_to_rescan(view, sums)
    if not rescanning:
        adjust(view, sums)
        clear_dirty(view)
        for which in range((TOTAL if setup.first_stage == Stage.OF_DYAD else RECEIVER) + 1):
            rescanning |= not trusted(sums.moments[which, 0, 0], sums.absolute_sums[which])
        if drift or tolerance:
            drift = _measure_drift(view, sums, coef, tolerance)
            rescanning |= not drift <= tolerance
    sums.branches[RESCANNING if rescanning else ADJUSTING] += 1
    sums.steps_held[0] += 1
    if not rescanning:
        return drift > 0

    close_books(view, sums)
    refresh_dirty(view)
    clear_dirty(view)
    if tolerance and is_first:
        measure_parts(view)
    if tolerance < drift < np.inf:
        drift = _measure_drift(view, sums, coef, tolerance)  # parts may have grown
    set_coef(view, coef)
    # Coefficients that lead the trend are held twice as long, and most of the error that holding them leaves cancels.
    leads = tolerance < drift < np.inf and sums.steps_held[0] > _FEWEST_STEPS_TO_LEAD
    if leads:
        lead = _LEAD * tolerance / drift
        for part in range(1, len(view.coef)):
            view.coef[part] += lead * sums.drift[part]
            sums.drift[part] *= -lead
    sums.steps_held[0] = 0
    rescan(view, sums)
    return leads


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
    fill(sums.is_blank, False, len(sums.is_blank))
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
            add_loaded(view, sums, BOTH if chooser == ALL_SENDERS else SENDER, n, out)
    return log_scale
