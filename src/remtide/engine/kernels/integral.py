"""What the log-likelihood subtracts, and its derivatives, summed over a timeline's steps.

Let x be a candidate's (1, terms), and M the sum over the candidates of one choice of rate times x x'. So M[0, 0] is the
total rate, and M[1:, 0] its gradient. A step adds

    where the rate is modelled:       exposure M[0, 0]        exposure M[1:, 0]     exposure M[1:, 1:]
    where only the choice is:         events log M[0, 0]      events m              events (M[1:, 1:] / M[0, 0] - m m')

to the value, the gradient and the Hessian, with m = M[1:, 0] / M[0, 0] the mean of the terms. Events at one time point
share one M, which is Breslow's treatment of ties.

Rates are constant within a step, because decay and recency are read at the last time point before it and held there.
"""

from typing import NamedTuple

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import exp, rescale
from remtide.engine.kernels.booking import book_step
from remtide.engine.kernels.layout import LOWEST, RECEIVER, SENDER, View
from remtide.engine.kernels.ledger import is_kept
from remtide.engine.kernels.parts import constant_of, is_outdated, refresh_stale, set_coef, shared_log_rate
from remtide.engine.kernels.sums import (
    ALL_SENDERS,
    ENUMERATED,
    ROUNDINGS_IN_A_SCAN,
    ROW,
    TOTAL,
    Sums,
    bring_up_to_date,
    close_books,
    enumerate_dyads,
    row_moments,
    trusted,
)
from remtide.engine.kernels.values import set_layer
from remtide.engine.kernels.walk import Timeline, go_to
from remtide.support.arrays import Array
from remtide.support.compiling import by_reference, helper, inline, kernel


class Scratch(NamedTuple):
    """A column is the constant 1 or a term."""

    of_step: Array  # [column, column]: M, relative to some scale
    half_mapped: Array  # [column, part]
    constants: Array  # [term]
    gains: Array  # [term]


@helper
def moments_of_choice(
    view: View, sums: Sums, coef: Array, stage: int, layer: int, chooser: int, must_rescan: bool
) -> tuple[int, float]:
    """Bring the moments of one layer of one choice up to date.

    Returns:
        Which matrix of `sums.moments` holds them, and the log of what its weights are multiplied by to give rates.
    """
    set_layer(view, layer)
    if is_kept(sums.ledger) and is_outdated(view, coef):
        close_books(view, sums)
    must_rescan |= refresh_stale(view)
    must_rescan |= set_coef(view, coef)
    bring_up_to_date(view, sums, must_rescan)
    shared = shared_log_rate(view, coef, stage, chooser)
    if stage == Stage.OF_SENDER:
        return SENDER, shared + sums.log_scales[SENDER]
    if stage == Stage.OF_DYAD:
        if trusted(sums.moments[TOTAL, 0, 0], sums.absolute_sums[TOTAL]):
            return TOTAL, shared + sums.log_scales[SENDER] + sums.log_scales[RECEIVER]
    else:
        row_size = row_moments(view, sums, SENDER, chooser, False)
        if trusted(sums.moments[ROW, 0, 0], ROUNDINGS_IN_A_SCAN * row_size + sums.absolute_sums[RECEIVER]):
            return ROW, shared + sums.log_scales[RECEIVER]
    return ENUMERATED, shared + enumerate_dyads(view, sums, ALL_SENDERS if stage == Stage.OF_DYAD else chooser)


@helper
def add_as_terms(
    view: View, moments: Array, stage: int, chooser: int, scale: float, second: bool, scratch: Scratch
) -> None:
    """scratch.of_step += scale L moments L', where L maps (1, parts) to (1, terms).

    A term of this stage is its constant plus its gain times the sum of its parts, and any other term is 0. Only the
    lower triangle is added, and without `second` only column 0.
    """
    out = scratch.of_step
    half = scratch.half_mapped  # scale L moments
    constants = scratch.constants
    gains = scratch.gains
    width = len(view.coef) if second else 1
    for q in range(width):
        half[0, q] = scale * moments[q, 0]
    out[0, 0] += half[0, 0]
    for p in range(len(view.terms)):
        term = view.terms[p]
        constants[p] = constant_of(view, term, chooser) if term.stage == stage else 0.0
        gains[p] = term.gain if term.stage == stage else 0.0
        for q in range(width):
            half[p + 1, q] = constants[p] * half[0, q]
        for part in term.parts:
            if part:
                for q in range(width):
                    half[p + 1, q] += scale * gains[p] * moments[max(part, q), min(part, q)]
        out[p + 1, 0] += half[p + 1, 0]
        if not second:
            continue
        for other in range(p + 1):
            with_its_parts = 0.0
            for part in view.terms[other].parts:
                if part:
                    with_its_parts += half[p + 1, part]
            out[p + 1, other + 1] += constants[other] * half[p + 1, 0] + gains[other] * with_its_parts


@inline
def _add_step(
    of_step: Array, log_scale: float, weight: float, conditional: bool, second: bool, out: Array, first_column: Array
) -> float:
    """Add the module's formulas to `out`, for M = exp(log_scale) of_step, and put their first column in `first_column`.

    Returns:
        What `of_step` is multiplied by to give expected events.
    """
    total = of_step[0, 0]
    scale = weight / total if conditional else weight * np.exp(log_scale)
    first_column[0] = weight * (log_scale + np.log(total)) if conditional else scale * total
    out[0, 0] += first_column[0]
    for i in range(1, len(out)):
        first_column[i] = scale * of_step[i, 0]
        out[i, 0] += first_column[i]
        if second:
            mean = of_step[i, 0] / total if conditional else 0.0
            for j in range(1, i + 1):
                out[i, j] += scale * (of_step[i, j] - mean * of_step[j, 0])
    return scale


@inline
def _is_same_choice(timeline: Timeline, first: int, second: int) -> bool:
    """Whether two steps' events are one sender's in one state, as are the rows of a message."""
    one = timeline.steps[first]
    other = timeline.steps[second]
    is_same_state = one.logged == other.logged and one.clock == other.clock
    return is_same_state and timeline.events[one.first].sender == timeline.events[other.first].sender


@kernel
def integrate(
    view_arrays: View,
    sum_arrays: Sums,
    timeline_arrays: Timeline,
    scratch_arrays: Scratch,
    steps: Array,
    weights: Array,
    coef: Array,
    out: Array,
    by_step: Array,
) -> None:
    """Add up these steps. If the sums keep a ledger, that receives each actor's and each listed dyad's share.

    Args:
        steps: [step]: positions in the timeline.
        weights: [step]: its exposure, or with ordinal timing its number of events.
        coef: [term]
        out: [column, column] is added to: [0, 0] the value, [1:, 0] the gradient, and the rest of the lower triangle
            the Hessian, if the sums want second moments.
        by_step: [step or 1, choice, column] receives each step's share of the value and the gradient. With one row,
            every step writes over the last.
    """
    view = by_reference(view_arrays)
    sums = by_reference(sum_arrays)
    timeline = by_reference(timeline_arrays)
    scratch = by_reference(scratch_arrays)
    setup = view.setup[0]
    of_step = scratch.of_step
    second = sums.second[0]
    must_rescan = True  # the sums are whatever the last call left
    summed_at = -1  # the step whose choice of a receiver `of_step` still holds
    which = 0
    largest = log_scale = LOWEST
    for k in range(len(steps)):
        chooser = go_to(view, timeline, steps[k])
        for stage in range(setup.first_stage, setup.last_stage + 1):
            weight = float(timeline.steps[steps[k]].count) if stage == Stage.OF_RECEIVER else weights[k]
            if weight == 0:
                continue

            # The layers are added up relative to the largest scale so far.
            layers = 1 if stage == Stage.OF_SENDER else setup.layers
            is_known = stage == Stage.OF_RECEIVER and summed_at >= 0 and _is_same_choice(timeline, summed_at, steps[k])
            summed_at = steps[k] if stage == Stage.OF_RECEIVER else -1
            for layer in range(0 if is_known else layers):
                which, log_scale = moments_of_choice(view, sums, coef, stage, layer, chooser, must_rescan)
                must_rescan = False
                if layer == 0 or log_scale > largest:
                    rescale(of_step, exp(largest - log_scale) if layer else 0.0)
                    largest = log_scale
                add_as_terms(view, sums.moments[which], stage, chooser, exp(log_scale - largest), second, scratch)
            conditional = setup.ordinal or stage == Stage.OF_RECEIVER
            own_share = by_step[min(k, len(by_step) - 1), stage - setup.first_stage]
            scale = _add_step(of_step, largest, weight, conditional, second, out, own_share)

            if is_kept(sums.ledger):
                for layer in range(layers):
                    # How much a layer counts is known only once all of them have been summed.
                    if layers > 1:
                        which, log_scale = moments_of_choice(view, sums, coef, stage, layer, chooser, False)
                    shift = log_scale - shared_log_rate(view, coef, stage, chooser)
                    book_step(view, sums, stage, chooser, which, shift, scale * exp(log_scale - largest), of_step)
    close_books(view, sums)
