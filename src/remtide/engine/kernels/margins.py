"""The expected events and statistics of each actor, step by step, for random effects."""

from typing import NamedTuple

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import exp, rescale
from remtide.engine.kernels.integral import Scratch, add_as_terms
from remtide.engine.kernels.layout import BLOCK, DYAD, LOG_RATE, RECEIVER, SENDER, View
from remtide.engine.kernels.parts import (
    constant_of,
    dyad_log_weight,
    load_row,
    refresh_stale,
    set_coef,
    shared_log_rate,
)
from remtide.engine.kernels.sums import DIFFERENCE, ROW, Sums, add_actor, add_pairing, bring_up_to_date, row_moments
from remtide.engine.kernels.values import set_layer
from remtide.engine.kernels.walk import Timeline, go_to
from remtide.support.arrays import Array
from remtide.support.compiling import by_reference, inline, kernel


class Margins(NamedTuple):
    sums: Array  # [side, actor, (1, terms)]: expected, over all steps
    counts: Array  # [step, side, actor]: expected events
    factors: Array  # [step, layer, side, actor]: their outer product is what unlisted dyads expect
    excess: Array  # [slot]: what listed dyads expect beyond that
    pair: Array  # scratch, [part, part]


@inline
def _add_receivers(view: View, chooser: int, log_scale: float, step: int, margins: Margins) -> None:
    """Each candidate of one sender's choice expects exp(log_scale) B D events."""
    for begin in range(0, view.setup[0].actors, BLOCK):
        for i in range(load_row(view, chooser, begin)):
            count = exp(log_scale + view.work[LOG_RATE, i])
            margins.counts[step, RECEIVER, begin + i] += count
            expected = margins.sums[RECEIVER, begin + i]
            expected[0] += count
            for p in range(len(view.terms)):
                term = view.terms[p]
                if term.stage != Stage.OF_RECEIVER:
                    continue
                own = 0.0
                for kind in range(RECEIVER, DYAD + 1):
                    if term.parts[kind]:
                        own += view.loaded[term.parts[kind], i]
                expected[p + 1] += count * (constant_of(view, term, chooser) + term.gain * own)


@inline
def _add_actors(
    view: View, sums: Sums, stage: int, scale: float, step: int, layer: int, scratch: Scratch, margins: Margins
) -> None:
    """Each actor expects `scale` times its own moments, which where dyads compete are paired with its partners'."""
    setup = view.setup[0]
    dyads_compete = stage == Stage.OF_DYAD
    own = sums.moments[DIFFERENCE]
    expected = scratch.of_step
    for side in range(2 if dyads_compete else 1):
        for actor in range(setup.actors):
            weight = sums.weights[side, actor]
            margins.factors[step, layer, side, actor] = (
                weight * scale * setup.unlisted_at_risk if side == SENDER else weight
            )
            rescale(own, 0.0)
            add_actor(view, sums, side, actor, weight, own)
            if dyads_compete:
                row_moments(view, sums, side, actor, False)
                rescale(margins.pair, 0.0)
                add_pairing(own, sums.moments[ROW], 1.0, margins.pair)
            for column in range(len(expected)):
                expected[column, 0] = 0.0
            add_as_terms(view, margins.pair if dyads_compete else own, stage, setup.actors, scale, False, scratch)
            margins.counts[step, side, actor] += expected[0, 0]
            for column in range(len(expected)):
                margins.sums[side, actor, column] += expected[column, 0]
    if dyads_compete:
        ends = view.graph.ends
        for slot in range(1, setup.slots):
            if_unlisted = sums.weights[SENDER, ends[SENDER, slot]] * sums.weights[RECEIVER, ends[RECEIVER, slot]]
            dyad_weight = exp(dyad_log_weight(view, view.coef, slot))
            margins.excess[slot] += scale * if_unlisted * (dyad_weight - setup.unlisted_at_risk)


@kernel
def add_margins(
    view_arrays: View,
    sum_arrays: Sums,
    timeline_arrays: Timeline,
    scratch_arrays: Scratch,
    steps: Array,
    log_weights: Array,
    coef: Array,
    margin_arrays: Margins,
) -> None:
    """Add to the margins what these steps expect.

    Args:
        steps: [step]: positions in the timeline.
        log_weights: [step, choice] turn rates into expected events: the log of the exposure, or of the events over
            the total rate.
        coef: [term]
    """
    view = by_reference(view_arrays)
    sums = by_reference(sum_arrays)
    timeline = by_reference(timeline_arrays)
    scratch = by_reference(scratch_arrays)
    margins = by_reference(margin_arrays)
    setup = view.setup[0]
    must_rescan = True  # the sums are whatever the last call left
    for step in range(len(steps)):
        chooser = go_to(view, timeline, steps[step])
        must_rescan |= refresh_stale(view)
        for stage in range(setup.first_stage, setup.last_stage + 1):
            for layer in range(1 if stage == Stage.OF_SENDER else setup.layers):
                set_layer(view, layer)
                must_rescan |= set_coef(view, coef)
                bring_up_to_date(view, sums, must_rescan)
                must_rescan = False
                log_scale = log_weights[step, stage - setup.first_stage] + shared_log_rate(view, coef, stage, chooser)
                if stage == Stage.OF_RECEIVER:
                    _add_receivers(view, chooser, log_scale, step, margins)
                    continue
                log_scale += sums.log_scales[SENDER]
                if stage == Stage.OF_DYAD:
                    log_scale += sums.log_scales[RECEIVER]
                _add_actors(view, sums, stage, np.exp(log_scale), step, layer, scratch, margins)
