"""Walking through a timeline's steps, to read the statistics and the weights of given dyads."""

from typing import NamedTuple

from remtide.engine.kernels.layout import ALLOWED, BLOCK, DYAD, NO_SLOT, RECEIVER, RECEIVES, SENDER, SENDS, VALUE, View
from remtide.engine.kernels.parts import (
    actor_log_weight,
    clear_dirty,
    constant_of,
    dyad_log_weight,
    is_far,
    leap,
    listed_slot,
    refresh_dirty,
    refresh_row,
    refresh_stale,
    seek,
    set_coef,
)
from remtide.engine.kernels.spread import measure_spread, update_spread
from remtide.engine.kernels.values import read_term, register_of, set_clock, set_layer, set_spread
from remtide.support.arrays import Array
from remtide.support.compiling import by_reference, helper, kernel

_LAYER = 2  # after SENDER and RECEIVER, the third row that names a candidate


class Timeline(NamedTuple):
    """What `history.replay` recorded."""

    steps: Array  # of STEP
    log: Array  # of LOG_ENTRY
    events: Array
    spreads: Array  # [step, standardised factor, (mean, 1 / standard deviation)]


@helper
def go_to(view: View, timeline: Timeline, at: int) -> int:
    """Put the view at a step. Returns the sender who chooses a receiver there, or the blank actor."""
    step = timeline.steps[at]
    if at != view.setup[0].step + 1 and is_far(view, step.logged):
        leap(view, timeline.log, step.logged, step.slots)
    else:
        seek(view, timeline.log, step.logged, step.slots, True)
    view.setup[0].step = at
    set_clock(view, step.clock)
    if timeline.spreads.shape[1]:
        set_spread(view, timeline.spreads[at])
    return int(timeline.events[step.first].sender) if step.count else view.setup[0].actors


@kernel
def measure_steps(view_arrays: View, timeline_arrays: Timeline, first: int, last: int) -> None:
    """Fill in the timeline's spreads from step `first` up to `last`. No coefficient affects them."""
    view = by_reference(view_arrays)
    timeline = by_reference(timeline_arrays)
    for at in range(first, last):
        chooser = go_to(view, timeline, at)
        step = timeline.steps[at]
        if at == first:
            measure_spread(view, step.slots, chooser, timeline.spreads[at])
        else:
            changes = timeline.log[timeline.steps[at - 1].logged : step.logged]
            update_spread(view, changes, step.slots, chooser, timeline.spreads[at])


@kernel
def read_rows(
    view_arrays: View, timeline_arrays: Timeline, steps: Array, candidates: Array, out: Array, at_risk: Array
) -> None:
    """The statistics of some candidates, each at a step of its own.

    Args:
        steps: [row]. It is fastest in increasing order.
        candidates: [(sender, receiver, layer), row]
        out: [term, row] receives the statistics.
        at_risk: [row] receives whether the candidate could have had an event. With the blank actor for its
            receiver, that is whether its sender could send.
    """
    view = by_reference(view_arrays)
    timeline = by_reference(timeline_arrays)
    slots = view.block[DYAD]
    values = view.work[VALUE]
    sends = register_of(view, SENDS)
    receives = register_of(view, RECEIVES)
    allowed = register_of(view, ALLOWED)
    layers = candidates[_LAYER]
    begin = 0
    while begin < len(steps):
        # A block is a run of rows with one step and one layer.
        most = min(BLOCK, len(steps) - begin)
        n = 1
        while n < most and steps[begin + n] == steps[begin] and layers[begin + n] == layers[begin]:
            n += 1
        go_to(view, timeline, steps[begin])
        set_layer(view, layers[begin])
        senders = candidates[SENDER][begin:]
        receivers = candidates[RECEIVER][begin:]
        for i in range(n):
            slots[i] = listed_slot(view, senders[i], receivers[i])
            is_open = receivers[i] == view.setup[0].actors or receives[receivers[i]] * allowed[slots[i]] > 0
            at_risk[begin + i] = sends[senders[i]] > 0 and is_open
        for p in range(len(view.terms)):
            term = view.terms[p]
            read_term(view, term, senders, receivers, slots, n, values)
            gain = term.gain
            shift = term.shift
            row = out[p][begin:]
            for i in range(n):
                row[i] = gain * values[i] + shift
        begin += n


@kernel
def read_log_weights(
    view_arrays: View, timeline_arrays: Timeline, at: int, coef: Array, layer: int, of_actors: Array, of_slots: Array
) -> float:
    """Split the last choice's log rates at a step into log A and log B, log D, and what all candidates share.

    Args:
        coef: [term]
        of_actors: [side, actor] receives log A and log B.
        of_slots: [slot] receives log G + log D. An unlisted dyad's G is left out.

    Returns:
        The shared part.
    """
    view = by_reference(view_arrays)
    chooser = go_to(view, by_reference(timeline_arrays), at)
    refresh_stale(view)
    refresh_dirty(view)
    clear_dirty(view)
    set_layer(view, layer)
    set_coef(view, coef)
    for sender in range(of_actors.shape[1]):
        refresh_row(view, sender)
    for side in range(2):
        for actor in range(of_actors.shape[1]):
            of_actors[side, actor] = actor_log_weight(view, view.coef, side, actor)
    for slot in range(len(of_slots)):
        of_slots[slot] = dyad_log_weight(view, view.coef, slot)
        for row in range(1, 1 + view.setup[0].pair_parts):
            of_slots[slot] += view.coef[view.setup[0].part_start[DYAD] + row - 1] * view.dyad_parts[slot, row]
    shared = 0.0
    for p in range(len(view.terms)):
        if view.terms[p].stage == view.setup[0].last_stage:
            shared += coef[p] * constant_of(view, view.terms[p], chooser)
    return shared


@kernel
def read_pair_parts(view_arrays: View, out: Array) -> None:
    """out [pair part, pair], where the pairs are each of the first half of the actors with its like in the second."""
    view = by_reference(view_arrays)
    pairs = out.shape[1]
    set_clock(view, 0.0)
    for row in range(len(out)):
        term = view.terms[view.part_term[view.setup[0].part_start[DYAD] + row]]
        for begin in range(0, pairs, BLOCK):
            senders = view.counting[begin:]
            receivers = view.counting[pairs + begin :]
            read_term(view, term, senders, receivers, view.block[NO_SLOT], min(BLOCK, pairs - begin), out[row][begin:])
