"""Walking through a timeline's steps: the likelihood's integral, and the statistics of given dyads."""

from typing import NamedTuple

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import exp, rescale
from remtide.engine.kernels.booking import book_step
from remtide.engine.kernels.layout import ALLOWED, BLOCK, DYAD, RECEIVER, RECEIVES, SENDER, SENDS, VALUE, View
from remtide.engine.kernels.ledger import is_kept
from remtide.engine.kernels.parts import (
    actor_log_weight,
    clear_dirty,
    constant_of,
    dyad_log_weight,
    is_outdated,
    listed_slot,
    refresh_dirty,
    refresh_stale,
    seek,
    set_coef,
    stage_level,
)
from remtide.engine.kernels.spread import measure_spread
from remtide.engine.kernels.sums import (
    ENUMERATED,
    ROW,
    TOTAL,
    Sums,
    bring_up_to_date,
    close_books,
    enumerate_dyads,
    row_moments,
    trusted,
)
from remtide.engine.kernels.values import read_term, register_of, set_clock, set_layer, set_spread
from remtide.support.arrays import Array
from remtide.support.compiling import by_reference, helper, kernel


class Timeline(NamedTuple):
    steps: Array
    log: Array
    events: Array
    spreads: Array  # [step, standardised factor, (mean, 1 / sd)]


@helper
def go_to(v: View, timeline: Timeline, at: int) -> int:
    """Put the view at a step. Returns the sender who chooses a receiver there, or the blank actor."""
    step = timeline.steps[at]
    seek(v, timeline.log, step.logged, step.slots, True)
    set_clock(v, step.clock)
    if timeline.spreads.shape[1]:
        set_spread(v, timeline.spreads[at])
    return int(timeline.events[step.first].sender) if step.count else v.setup[0].actors


@helper
def stage_moments(v: View, s: Sums, coef: Array, stage: int, layer: int, focus: int, afresh: bool) -> tuple[int, float]:
    """Which of the sums' matrices holds the moments of one choice, and its log scale."""
    set_layer(v, layer)
    if is_kept(s.ledger) and is_outdated(v, coef):
        close_books(v, s)
    afresh |= refresh_stale(v)
    afresh |= set_coef(v, coef)
    bring_up_to_date(v, s, afresh)
    level = stage_level(v, coef, stage, focus)
    if stage == Stage.SENDER:
        return SENDER, level + s.shift[SENDER]
    if stage == Stage.TIE:
        if trusted(s.moments[TOTAL, 0, 0], s.traffic[TOTAL]):
            return TOTAL, level + s.shift[SENDER] + s.shift[RECEIVER]
    else:
        traffic = 10.0 * row_moments(v, s, SENDER, focus, False) + s.traffic[RECEIVER]
        if trusted(s.moments[ROW, 0, 0], traffic):
            return ROW, level + s.shift[RECEIVER]
    return ENUMERATED, level + enumerate_dyads(v, s, -1 if stage == Stage.TIE else focus)


@helper
def add_as_terms(
    v: View, moments: Array, stage: int, focus: int, scale: float, second: bool, half: Array, out: Array
) -> None:
    """out += scale * L moments L', where L maps the parts to (1, terms). Only the lower triangle is kept."""
    terms, parts = len(v.terms), len(v.coef)
    constants, gains = half[terms + 1], half[terms + 2]
    for q in range(parts):
        half[0, q] = scale * moments[q, 0]
    out[0, 0] += half[0, 0]
    for p in range(terms):
        term = v.terms[p]
        constants[p], gains[p] = (constant_of(v, p, focus), term.gain) if term.stage == stage else (0.0, 0.0)
        width = parts if second else 1
        for q in range(width):
            half[p + 1, q] = constants[p] * half[0, q]
        for part in term.parts:
            for q in range(width if part else 0):
                half[p + 1, q] += scale * gains[p] * moments[max(part, q), min(part, q)]
        out[p + 1, 0] += half[p + 1, 0]
        for other in range(p + 1 if second else 0):
            total = 0.0
            for part in v.terms[other].parts:
                total += half[p + 1, part] if part else 0.0
            out[p + 1, other + 1] += constants[other] * half[p + 1, 0] + gains[other] * total


@kernel
def integrate(
    view: View,
    sums: Sums,
    timeline: Timeline,
    chosen: Array,
    weights: Array,
    coef: Array,
    scratch: Array,
    out: Array,
    trace: Array,
) -> None:
    """Add what the log-likelihood subtracts: out[0, 0] its value, out[1:, 0] its gradient, the rest its Hessian.

    `weights` holds, for each chosen step, its exposure or for ordinal timing its number of events.
    `trace`, unless empty, receives each step's share of the first column. So does the sums' ledger, if one is
    kept, receive each actor's and listed dyad's.
    """
    v, s, line = by_reference(view), by_reference(sums), by_reference(timeline)
    setup, size, second = v.setup[0], len(out), s.second[0]
    point, afresh = scratch[0], True
    for k in range(len(chosen)):
        focus = go_to(v, line, chosen[k])
        for stage in range(setup.first_stage, setup.last_stage + 1):
            weight = float(timeline.steps[chosen[k]].count) if stage == Stage.RECEIVER else weights[k]
            if weight == 0:
                continue
            top = -1e300
            layers = 1 if stage == Stage.SENDER else setup.layers
            for layer in range(layers):
                which, log_scale = stage_moments(v, s, coef, stage, layer, focus, afresh)
                afresh = False
                if log_scale > top or layer == 0:
                    rescale(point, exp(top - log_scale) if layer else 0.0)
                    top = log_scale
                add_as_terms(v, s.moments[which], stage, focus, exp(log_scale - top), second, scratch[1], point)
            conditional = setup.ordinal or stage == Stage.RECEIVER
            scale = weight / point[0, 0] if conditional else weight * np.exp(top)
            for i in range(size):
                share = weight * (top + np.log(point[0, 0])) if conditional and i == 0 else scale * point[i, 0]
                out[i, 0] += share
                if len(trace):
                    trace[k, stage - setup.first_stage, i] = share
                mean = point[i, 0] / point[0, 0] if conditional else 0.0
                for j in range(1, i + 1 if second else 0):
                    out[i, j] += scale * (point[i, j] - mean * point[j, 0])
            if is_kept(s.ledger):
                for layer in range(layers):
                    # How much a layer counts is known only once all of them have been summed.
                    if layers > 1:
                        which, log_scale = stage_moments(v, s, coef, stage, layer, focus, False)
                    multiplier = scale * exp(log_scale - top)
                    book_step(
                        v, s, stage, focus, which, log_scale - stage_level(v, coef, stage, focus), multiplier, point
                    )
    close_books(v, s)


@kernel
def measure_steps(view: View, timeline: Timeline, first: int, last: int) -> None:
    """Fill in the timeline's spreads, which no coefficient affects."""
    v, line = by_reference(view), by_reference(timeline)
    for at in range(first, last):
        measure_spread(v, timeline.steps[at].slots, go_to(v, line, at), timeline.spreads[at])


@kernel
def read_rows(view: View, timeline: Timeline, steps: Array, dyads: Array, out: Array, at_risk: Array) -> None:
    """out[term, row] for the sender, receiver and layer in each column of `dyads`, at its step."""
    v, line = by_reference(view), by_reference(timeline)
    begin, slots, values = 0, v.block[DYAD], v.work[VALUE]
    sends, receives, allowed = register_of(v, SENDS), register_of(v, RECEIVES), register_of(v, ALLOWED)
    while begin < len(steps):
        n = 1
        while (
            n < BLOCK
            and begin + n < len(steps)
            and steps[begin + n] == steps[begin]
            and dyads[2, begin + n] == dyads[2, begin]
        ):
            n += 1
        go_to(v, line, steps[begin])
        set_layer(v, dyads[2, begin])
        senders, receivers = dyads[SENDER][begin:], dyads[RECEIVER][begin:]
        for i in range(n):
            slots[i] = listed_slot(v, senders[i], receivers[i])
            at_risk[begin + i] = sends[senders[i]] * receives[receivers[i]] * allowed[slots[i]] > 0
        for p in range(len(v.terms)):
            read_term(v, p, senders, receivers, slots, n, values)
            gain, shift, row = v.terms[p].gain, v.terms[p].shift, out[p][begin:]
            for i in range(n):
                row[i] = gain * values[i] + shift
        begin += n


@kernel
def read_log_weights(
    view: View, timeline: Timeline, at: int, coef: Array, layer: int, actors: Array, slots: Array
) -> float:
    """The last choice's log weights at a step: by side and actor, by slot, and the constant that they share."""
    v = by_reference(view)
    focus, level = go_to(v, by_reference(timeline), at), 0.0
    refresh_stale(v)
    refresh_dirty(v)
    clear_dirty(v)
    set_layer(v, layer)
    set_coef(v, coef)
    for side in range(2):
        for actor in range(actors.shape[1]):
            actors[side, actor] = actor_log_weight(v, v.coef, side, actor)
    for slot in range(len(slots)):
        slots[slot] = dyad_log_weight(v, v.coef, slot)
    for p in range(len(v.terms)):
        level += coef[p] * constant_of(v, p, focus) * (v.terms[p].stage == v.setup[0].last_stage)
    return level
