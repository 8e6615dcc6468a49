"""Each candidate's exact probability, and where an event's own candidate stood among them.

A choice is one sender's among its receivers, or the network's among its dyads or its senders. Where types compete, a
candidate comes with each type, and is numbered layer * actors + actor.
"""

from typing import NamedTuple

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import exp, fill, heap_sort, log_sum
from remtide.engine.kernels.graph import row_of
from remtide.engine.kernels.layout import PARTNER, RECEIVER, SENDER, SLOT, View
from remtide.engine.kernels.parts import (
    actor_log_weight,
    add_pair_log_weights,
    clear_dirty,
    dyad_log_weight,
    listed_slot,
    read_actor_log_weights,
    refresh_dirty,
    refresh_row,
    refresh_stale,
    set_coef,
    shared_log_rate,
)
from remtide.engine.kernels.spread import measure_spread
from remtide.engine.kernels.values import register_of, set_layer, set_spread
from remtide.engine.kernels.walk import Timeline, go_to
from remtide.support.arrays import Array, record_type
from remtide.support.compiling import by_reference, helper, inline, kernel

_TIED = 1e-9  # log rates this close are equal

# The events of a choice are those from `first` up to `last` among the ranked ones.
CHOICE = record_type(("step", "i8"), ("sender", "i8"), ("first", "i8"), ("last", "i8"))

RANKED = record_type(
    ("sender", "i8"),
    ("receiver", "i8"),
    ("layer", "i8"),
    ("log_probability", "f8"),
    ("above", "f8"),  # candidates with a higher probability
    ("not_below", "f8"),  # those and the ones with the same, of which the event's own is one
    ("candidates", "f8"),
)


# For whom the receivers were last read, and the log of the sum of their weights.
READ = record_type(("sender", "i8"), ("log_total", "f8"))


class Scratch(NamedTuple):
    row: Array  # [layer * actor]: the log rates of one sender's candidates, or of the senders
    receivers: Array  # [actor]: log B, with log G for the sender at hand
    in_order: Array  # [actor]: the same, from the lowest to the highest. It is empty if too few senders share them.
    read: Array  # [1] of READ
    compared: Array  # the registers of the attributes that paired terms read
    order: Array  # [position]: all actors, with those that are alike in these together
    offsets: Array  # [layer * actor]: what a sender adds to log B + log D, to give the log probability of a dyad
    senders: Array  # [actor]: the log probability that it sends the next event
    spread: Array  # [standardised factor, (mean, 1 / standard deviation)]


@helper
def _refresh(view: View) -> None:
    refresh_stale(view)
    refresh_dirty(view)
    clear_dirty(view)


@helper
def _enter(view: View, coef: Array, layer: int, sender: int) -> float:
    """Set the view for one sender's candidates of one layer, and return the log rate that all of them share."""
    stage = view.setup[0].last_stage
    set_layer(view, layer)
    set_coef(view, coef)
    refresh_row(view, sender)
    shared = shared_log_rate(view, coef, stage, sender)
    return shared + actor_log_weight(view, view.coef, SENDER, sender) if stage == Stage.OF_DYAD else shared


@helper
def _read_senders(view: View, coef: Array, out: Array) -> None:
    """out [actor] = the log probability that it sends, where that is a choice of its own."""
    actors = view.setup[0].actors
    set_layer(view, 0)
    set_coef(view, coef)
    read_actor_log_weights(view, SENDER, out)
    _subtract(out, actors, log_sum(out, actors))


@inline
def _subtract(values: Array, n: int, amount: float) -> None:
    for i in range(n):
        values[i] -= amount


@helper
def _read_receivers(view: View, scratch: Scratch, sender: int) -> None:
    read_actor_log_weights(view, RECEIVER, scratch.receivers)
    add_pair_log_weights(view, sender, scratch.receivers)


@helper
def _read_row(view: View, scratch: Scratch, coef: Array, sender: int) -> int:
    """scratch.row = the log probabilities of one choice's candidates. Returns how many there are."""
    setup = view.setup[0]
    actors = setup.actors
    if setup.last_stage == Stage.OF_SENDER:
        _read_senders(view, coef, scratch.row)
        return actors
    pool = view.graph.pool
    for layer in range(setup.layers):
        shared = _enter(view, coef, layer, sender)
        _read_receivers(view, scratch, sender)
        row = scratch.row[layer * actors :]
        if_unlisted = shared if setup.unlisted_at_risk else -np.inf
        for receiver in range(actors):
            row[receiver] = if_unlisted + scratch.receivers[receiver]
        start, stop = row_of(view.graph, SENDER, sender, setup.slots)
        for entry in range(start, stop):
            receiver = pool[PARTNER, entry]
            row[receiver] = shared + scratch.receivers[receiver] + dyad_log_weight(view, view.coef, pool[SLOT, entry])
    count = setup.layers * actors
    _subtract(scratch.row, count, log_sum(scratch.row, count))
    return count


@inline
def _is_like_the_last(view: View, scratch: Scratch, sender: int) -> bool:
    """In the attributes that paired terms compare."""
    is_alike = True
    for register in scratch.compared:
        values = register_of(view, register)
        is_alike &= values[sender] == values[scratch.read[0].sender]
    return is_alike


@helper
def _enter_among_dyads(view: View, scratch: Scratch, coef: Array, layer: int, sender: int, is_first: bool) -> float:
    """As `_enter`, and with the receivers read, unless they are as they were for the last sender."""
    actors = view.setup[0].actors
    if view.setup[0].last_stage == Stage.OF_RECEIVER and len(scratch.spread):
        # A statistic is standardised over each sender's own candidates.
        measure_spread(view, view.setup[0].slots, sender, scratch.spread)
        set_spread(view, scratch.spread)
        _refresh(view)
        is_first = True
    shared = _enter(view, coef, layer, sender)
    if is_first or not _is_like_the_last(view, scratch, sender):
        _read_receivers(view, scratch, sender)
        scratch.read[0].sender = sender
        scratch.read[0].log_total = log_sum(scratch.receivers, actors)
        for receiver in range(len(scratch.in_order)):
            scratch.in_order[receiver] = scratch.receivers[receiver]
        heap_sort(scratch.in_order, len(scratch.in_order))
    return shared


@inline
def _log_row_total(view: View, scratch: Scratch, sender: int) -> float:
    """The log of the sum of B D over a sender's dyads."""
    setup = view.setup[0]
    log_background = scratch.read[0].log_total
    pool = view.graph.pool
    start, stop = row_of(view.graph, SENDER, sender, setup.slots)
    unlisted_share = setup.unlisted_at_risk
    for entry in range(start, stop):
        receiver = scratch.receivers[pool[PARTNER, entry]]
        unlisted_share -= setup.unlisted_at_risk * exp(receiver - log_background)
        scratch.row[entry - start] = receiver + dyad_log_weight(view, view.coef, pool[SLOT, entry])
    scratch.row[stop - start] = log_background + np.log(max(unlisted_share, 0.0))
    return log_sum(scratch.row, stop - start + 1)


@helper
def _read_offsets(view: View, scratch: Scratch, coef: Array) -> None:
    """Set the scratch's `offsets` and `senders`."""
    setup = view.setup[0]
    actors = setup.actors
    dyads_compete = setup.first_stage == Stage.OF_DYAD
    totals = scratch.senders
    fill(totals, -np.inf, actors)
    for layer in range(setup.layers):
        for sender in scratch.order:
            shared = _enter_among_dyads(view, scratch, coef, layer, sender, sender == scratch.order[0])
            scratch.offsets[layer * actors + sender] = shared
            if shared > -np.inf:
                totals[sender] = np.logaddexp(totals[sender], shared + _log_row_total(view, scratch, sender))

    # Where dyads compete, a sender's chance is its row's share of all rates.
    chances = scratch.row
    if dyads_compete:
        log_total = log_sum(totals, actors)
        for sender in range(actors):
            chances[sender] = totals[sender] - log_total
    else:
        _read_senders(view, coef, chances)
    for sender in range(actors):
        to_probability = chances[sender] - totals[sender] if totals[sender] > -np.inf else -np.inf
        for layer in range(setup.layers):
            scratch.offsets[layer * actors + sender] += to_probability
        totals[sender] = chances[sender]


@helper
def _count_above(view: View, scratch: Scratch, sender: int, threshold: float) -> float:
    """How many of a sender's dyads have log B + log D above a threshold."""
    setup = view.setup[0]
    low = 0
    high = len(scratch.in_order)
    for receiver in range(0 if high else setup.actors):
        low += scratch.receivers[receiver] <= threshold
    while low < high:
        middle = (low + high) >> 1
        if scratch.in_order[middle] > threshold:
            high = middle
        else:
            low = middle + 1
    count = setup.unlisted_at_risk * (setup.actors - low)
    pool = view.graph.pool
    start, stop = row_of(view.graph, SENDER, sender, setup.slots)
    for entry in range(start, stop):
        receiver = scratch.receivers[pool[PARTNER, entry]]
        count += receiver + dyad_log_weight(view, view.coef, pool[SLOT, entry]) > threshold
        count -= setup.unlisted_at_risk * (receiver > threshold)
    return count


@inline
def _rank_among_dyads(view: View, scratch: Scratch, coef: Array, events: Array) -> None:
    """Unlisted dyads are counted by a search among the receivers in order, so that none of them is visited."""
    setup = view.setup[0]
    _read_offsets(view, scratch, coef)
    for event in events:
        _enter_among_dyads(view, scratch, coef, event.layer, event.sender, setup.layers > 1)
        of_dyad = dyad_log_weight(view, view.coef, listed_slot(view, event.sender, event.receiver))
        offset = scratch.offsets[event.layer * setup.actors + event.sender]
        event.log_probability = offset + scratch.receivers[event.receiver] + of_dyad
    for layer in range(setup.layers):
        for sender in scratch.order:
            _enter_among_dyads(view, scratch, coef, layer, sender, sender == scratch.order[0] and setup.layers > 1)
            offset = scratch.offsets[layer * setup.actors + sender]
            if offset == -np.inf:
                continue
            candidates = _count_above(view, scratch, sender, -np.inf)
            for event in events:
                event.above += _count_above(view, scratch, sender, event.log_probability - offset + _TIED)
                event.not_below += _count_above(view, scratch, sender, event.log_probability - offset - _TIED)
                event.candidates += candidates


@inline
def _rank_in_row(view: View, scratch: Scratch, coef: Array, sender: int, events: Array) -> None:
    setup = view.setup[0]
    row = scratch.row
    count = _read_row(view, scratch, coef, sender)
    for event in events:
        own = row[event.sender if setup.last_stage == Stage.OF_SENDER else event.layer * setup.actors + event.receiver]
        above = not_below = candidates = 0
        for candidate in range(count):
            above += row[candidate] > own + _TIED
            not_below += row[candidate] > own - _TIED
            candidates += row[candidate] > -np.inf
        event.log_probability = own
        event.above = above
        event.not_below = not_below
        event.candidates = candidates


@kernel
def rank_events(
    view_arrays: View,
    timeline_arrays: Timeline,
    scratch_arrays: Scratch,
    coefs: Array,
    among_dyads: bool,
    choices: Array,
    ranked: Array,
) -> None:
    """Fill in the probability and the counts of each of these choices' events.

    The scratch is left as the last choice set it, so a choice without events reads what is likely next.

    Args:
        coefs: [batch, term]
        among_dyads: Otherwise the candidates are those of the model's last choice, for the choice's own sender.
        choices: [choice] of CHOICE, in the order of their steps.
        ranked: [event] of RANKED, whose counts are 0.
    """
    view = by_reference(view_arrays)
    timeline = by_reference(timeline_arrays)
    scratch = by_reference(scratch_arrays)
    for choice in choices:
        go_to(view, timeline, choice.step)
        _refresh(view)
        coef = coefs[timeline.steps[choice.step].batch]
        if among_dyads:
            _rank_among_dyads(view, scratch, coef, ranked[choice.first : choice.last])
        else:
            _rank_in_row(view, scratch, coef, choice.sender, ranked[choice.first : choice.last])
