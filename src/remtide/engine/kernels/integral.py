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
from remtide.engine.kernels.moments import ENUMERATED, ROW, SHIFTED, TOTAL, Sums, shift
from remtide.engine.kernels.parts import constant_of, hold_clock, shared_log_rate
from remtide.engine.kernels.rows import row_moments
from remtide.engine.kernels.sums import (
    ALL_SENDERS,
    ROUNDINGS_IN_A_SCAN,
    bring_up_to_date,
    close_books,
    enumerate_dyads,
    trusted,
)
from remtide.engine.kernels.values import set_layer
from remtide.engine.kernels.walk import Timeline, go_to
from remtide.support.arrays import Array, record_type
from remtide.support.compiling import by_reference, helper, inline, kernel

_MOST_ACTORS_FOR_ANY_WEIGHTS = 1000
_OVERFLOWED = 1e100

# How one call goes through its steps.
SWEEP = record_type(
    ("tolerance", "f8"),  # of `sums.bring_up_to_date`
    ("held_clock", "f8"),  # these two are as in the view's setup
    ("recent_since", "f8"),
    ("first_layer", "i8"),
    ("last_layer", "i8"),  # the layers are those up to this one
    ("is_partial", "?"),  # it gives only one term of a sum for M, which `engine/sweeps.py` completes
)


class Scratch(NamedTuple):
    """A column is the constant 1 or a term."""

    of_step: Array  # [column, column]: M, relative to some scale
    half_mapped: Array  # [column, part]
    constants: Array  # [term]
    gains: Array  # [term]
    centre: Array  # [column]: what is taken off the log of the total rate, and off each term


@inline
def _has_overflowed(view: View, sums: Sums) -> bool:
    """Only a step of Newton's method that is far too long leads there. On a large network it is refused unseen."""
    return view.setup[0].actors > _MOST_ACTORS_FOR_ANY_WEIGHTS and not sums.absolute_sums[TOTAL] < _OVERFLOWED


@helper
def moments_of_choice(
    view: View, sums: Sums, coef: Array, stage: int, layer: int, chooser: int, tolerance: float, is_first: bool
) -> tuple[int, int, float]:
    """Bring the moments of one layer of one choice up to date.

    Returns:
        Which matrix of `sums.moments` holds them as they were summed, which holds them under the true coefficients, and
        the log of what their weights are multiplied by to give rates. That is NaN if they have overflowed.
    """
    set_layer(view, layer)
    has_drifted = bring_up_to_date(view, sums, coef, tolerance, is_first)
    if stage == Stage.OF_SENDER:
        which = SENDER
        log_scale = sums.log_scales[SENDER]
    elif stage == Stage.OF_DYAD:
        which = TOTAL if trusted(sums.moments[TOTAL, 0, 0], sums.absolute_sums[TOTAL]) else ENUMERATED
        log_scale = sums.log_scales[SENDER] + sums.log_scales[RECEIVER]
    else:
        size = ROUNDINGS_IN_A_SCAN * row_moments(view, sums, SENDER, chooser, 0) + sums.absolute_sums[RECEIVER]
        which = ROW if trusted(sums.moments[ROW, 0, 0], size) else ENUMERATED
        log_scale = sums.log_scales[RECEIVER]
    if which == ENUMERATED and stage == Stage.OF_DYAD and _has_overflowed(view, sums):
        return TOTAL, TOTAL, np.nan
    if which == ENUMERATED:
        log_scale = enumerate_dyads(view, sums, ALL_SENDERS if stage == Stage.OF_DYAD else chooser)
    if has_drifted:
        shift(sums.moments[which], sums.drift, sums.moments[SHIFTED])
    return which, SHIFTED if has_drifted else which, log_scale + shared_log_rate(view, coef, stage, chooser)


@helper
def add_as_terms(
    view: View, moments: Array, stage: int, chooser: int, scale: float, second: bool, scratch: Scratch
) -> None:
    """scratch.of_step += scale L moments L', where L maps (1, parts) to (1, terms).

    A term of this stage is its constant, less its centre, plus its gain times the sum of its parts. Any other term is
    0. Only the lower triangle is added, and without `second` only column 0.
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
        constants[p] = constant_of(view, term, chooser) - scratch.centre[p + 1] if term.stage == stage else 0.0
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
def add_step(of_step: Array, log_scale: float, weight: float, conditional: bool, second: bool, out: Array) -> float:
    """Add the module's formulas to `out`, for M = exp(log_scale) of_step.

    Returns:
        What `of_step` is multiplied by to give expected events.
    """
    total = of_step[0, 0]
    scale = weight / total if conditional else weight * np.exp(log_scale)
    out[0, 0] += weight * (log_scale + np.log(total)) if conditional else scale * total
    for i in range(1, len(out)):
        out[i, 0] += scale * of_step[i, 0]
        if second:
            mean = of_step[i, 0] / total if conditional else 0.0
            for j in range(1, i + 1):
                out[i, j] += scale * (of_step[i, j] - mean * of_step[j, 0])
    return scale


@inline
def note_summary(of_step: Array, log_scale: float, out: Array) -> None:
    """out [column] = the log of the total rate, and the terms' means."""
    total = of_step[0, 0]
    out[0] = log_scale + np.log(total)
    for i in range(1, len(out)):
        out[i] = of_step[i, 0] / total if total else 0.0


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
    sweeps: Array,
    steps: Array,
    weights: Array,
    centres: Array,
    coef: Array,
    out: Array,
    summaries: Array,
) -> None:
    """Add up these steps. If the sums keep a ledger, that receives each actor's and each listed dyad's share.

    Args:
        sweeps: [1] of SWEEP. A partial sweep takes every choice as one whose rate is modelled.
        steps: [step]: positions in the timeline.
        weights: [step, choice]: its exposure, or its number of events where only the choice is modelled.
        centres: [step or 0, choice, column]: the scratch's `centre` at each step.
        coef: [term]
        out: [column, column] is added to: [0, 0] the value, [1:, 0] the gradient, and the rest of the lower triangle
            the Hessian, if the sums want second moments.
        summaries: [step or 0, choice, column] receives what `note_summary` gives.
    """
    view = by_reference(view_arrays)
    sums = by_reference(sum_arrays)
    timeline = by_reference(timeline_arrays)
    scratch = by_reference(scratch_arrays)
    sweep = sweeps[0]
    setup = view.setup[0]
    hold_clock(view, sweep.held_clock, sweep.recent_since)
    of_step = scratch.of_step
    second = sums.second[0]
    is_first = True  # the sums are whatever the last call left
    summed_at = -1  # the step whose choice of a receiver `of_step` still holds
    which = 0
    largest = log_scale = LOWEST
    for k in range(len(steps)):
        chooser = go_to(view, timeline, steps[k])
        for stage in range(setup.first_stage, setup.last_stage + 1):
            choice = stage - setup.first_stage
            weight = weights[k, choice]
            if chooser == setup.actors if stage == Stage.OF_RECEIVER else weight == 0 and not sweep.is_partial:
                continue
            for column in range(len(of_step)):
                scratch.centre[column] = centres[k, choice, column] if len(centres) else 0.0

            # The layers are added up relative to the largest scale so far.
            first = sweep.first_layer
            last = first + 1 if stage == Stage.OF_SENDER else sweep.last_layer
            is_known = stage == Stage.OF_RECEIVER and summed_at >= 0 and _is_same_choice(timeline, summed_at, steps[k])
            summed_at = steps[k] if stage == Stage.OF_RECEIVER else -1
            for layer in range(first, first if is_known else last):
                which, true, log_scale = moments_of_choice(
                    view, sums, coef, stage, layer, chooser, sweep.tolerance, is_first
                )
                is_first = False
                if np.isnan(log_scale):
                    break
                if layer == first or log_scale > largest:
                    rescale(of_step, 0.0 if layer == first else exp(largest - log_scale))
                    largest = log_scale
                add_as_terms(view, sums.moments[true], stage, chooser, exp(log_scale - largest), second, scratch)
            if np.isnan(log_scale):
                out[0, 0] = np.nan
                if len(summaries):
                    summaries[k, choice, 0] = np.nan
                hold_clock(view, np.nan, np.inf)
                return
            conditional = (setup.ordinal or stage == Stage.OF_RECEIVER) and not sweep.is_partial
            scale = add_step(of_step, largest - scratch.centre[0], weight, conditional, second, out)
            if len(summaries):
                note_summary(of_step, largest, summaries[k, choice])

            if not is_kept(sums.ledger):
                continue
            if conditional:
                note_summary(of_step, largest, scratch.centre)
            for layer in range(first, last):
                # How much a layer counts is known only once all of them have been summed.
                if last - first > 1:
                    which, _, log_scale = moments_of_choice(
                        view, sums, coef, stage, layer, chooser, sweep.tolerance, False
                    )
                own_scale = log_scale - shared_log_rate(view, coef, stage, chooser)
                book_step(
                    view, sums, stage, chooser, which, own_scale, scale * exp(log_scale - largest), scratch.centre
                )
    close_books(view, sums)
    hold_clock(view, np.nan, np.inf)
