"""The rates of the dyads that had an event just now, read one by one at each step's own clock.

The recency of such a dyad falls too fast to be interpolated, so the sweeps with a held clock leave it out.
"""

from typing import NamedTuple

import numpy as np

from remtide.engine.kernels.arithmetic import add_products, dot, exp, rescale
from remtide.engine.kernels.integral import add_step, note_summary
from remtide.engine.kernels.layout import (
    ALLOWED,
    BLOCK,
    FULL,
    LOG_RATE,
    LOWEST,
    RECEIVER,
    RECEIVES,
    SENDER,
    SENDS,
    View,
)
from remtide.engine.kernels.parts import log_of_listing
from remtide.engine.kernels.values import read_term, register_of, set_layer
from remtide.engine.kernels.walk import Timeline, go_to
from remtide.support.arrays import Array
from remtide.support.compiling import by_reference, helper, inline, kernel

_SLOT = 2  # after SENDER and RECEIVER, the third row of Recent.dyads


class Recent(NamedTuple):
    dyads: Array  # [SENDER, RECEIVER or _SLOT, position]
    is_recent: Array  # [slot]; all False between calls
    is_stamp: Array  # [register]: whether the recency of dyads is read from it
    values: Array  # [column, BLOCK]: the constant 1, and the terms less their centres
    of_step: Array  # [column, column]


@inline
def _note(view: View, recent: Recent, slot: int, count: int) -> int:
    if recent.is_recent[slot]:
        return count
    recent.is_recent[slot] = True
    recent.dyads[SENDER, count] = view.graph.ends[SENDER, slot]
    recent.dyads[RECEIVER, count] = view.graph.ends[RECEIVER, slot]
    recent.dyads[_SLOT, count] = slot
    return count + 1


@helper
def _load(view: View, recent: Recent, begin: int, n: int, coef: Array, centre: Array) -> None:
    """Set the block's `values`, and its log rates."""
    senders = recent.dyads[SENDER][begin:]
    receivers = recent.dyads[RECEIVER][begin:]
    slots = recent.dyads[_SLOT][begin:]
    sends = register_of(view, SENDS)
    receives = register_of(view, RECEIVES)
    allowed = register_of(view, ALLOWED)
    log_rate = view.work[LOG_RATE]
    of_listing = log_of_listing(view)
    for i in range(n):
        effects = view.actor_effects[SENDER, senders[i]] + view.actor_effects[RECEIVER, receivers[i]]
        log_rate[i] = (
            of_listing + effects if sends[senders[i]] * receives[receivers[i]] * allowed[slots[i]] else -np.inf
        )
    for p in range(len(view.terms)):
        term = view.terms[p]
        values = recent.values[p + 1]
        read_term(view, term, senders, receivers, slots, n, values)
        gain = term.gain
        shift = term.shift
        its_coef = coef[p]
        its_centre = centre[p + 1]
        for i in range(n):
            value = gain * values[i] + shift
            log_rate[i] += its_coef * value
            values[i] = value - its_centre


@kernel
def integrate_recent(
    view_arrays: View,
    timeline_arrays: Timeline,
    recent_arrays: Recent,
    since: float,
    second: bool,
    steps: Array,
    weights: Array,
    centres: Array,
    coef: Array,
    out: Array,
    summaries: Array,
    accounts: Array,
) -> None:
    """A partial sweep, as `integral.integrate` makes one, of the dyads whose recency is later than `since`.

    Every step has `centres`. `accounts` [slot or 0, column] are those of a ledger.
    """
    view = by_reference(view_arrays)
    timeline = by_reference(timeline_arrays)
    recent = by_reference(recent_arrays)
    of_step = recent.of_step
    columns = len(of_step)
    log_rate = view.work[LOG_RATE]
    rates = view.work[FULL]
    count = 0
    go_to(view, timeline, steps[0])
    for register in range(len(recent.is_stamp)):
        times = register_of(view, register)
        for slot in range(view.setup[0].slots if recent.is_stamp[register] else 0):
            if times[slot] > since:
                count = _note(view, recent, slot, count)

    for k in range(len(steps)):
        for change in timeline.log[view.setup[0].position : timeline.steps[steps[k]].logged]:
            if recent.is_stamp[change.register] and change.new > since:
                count = _note(view, recent, change.index, count)
        go_to(view, timeline, steps[k])
        centre = centres[k, 0]
        largest = LOWEST
        rescale(of_step, 0.0)
        for layer in range(view.setup[0].layers):
            set_layer(view, layer)
            for begin in range(0, count, BLOCK):
                n = min(BLOCK, count - begin)
                _load(view, recent, begin, n, coef, centre)
                before = largest
                for i in range(n):
                    largest = max(largest, log_rate[i])
                rescale(of_step, exp(before - largest))
                for i in range(n):
                    rates[i] = exp(log_rate[i] - largest)
                if second:
                    add_products(recent.values, view.counting, columns, 0, rates, rates, n, of_step)
                for column in range(0 if second else columns):
                    of_step[column, 0] += dot(rates, recent.values[column], n)
                scale = weights[k, 0] * np.exp(largest - centre[0])
                for i in range(n if len(accounts) else 0):
                    account = accounts[recent.dyads[_SLOT, begin + i]]
                    for column in range(columns):
                        account[column] += scale * rates[i] * recent.values[column, i]
        add_step(of_step, largest - centre[0], weights[k, 0], False, second, out)
        if len(summaries):
            note_summary(of_step, largest, summaries[k, 0])
    for position in range(count):
        recent.is_recent[recent.dyads[_SLOT, position]] = False
