"""The expected events and statistics of each actor, step by step, for random effects."""

from typing import NamedTuple

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import exp, rescale
from remtide.engine.kernels.layout import BLOCK, LOG_RATE, RECEIVER, SENDER, View
from remtide.engine.kernels.parts import constant_of, dyad_log_weight, read_row, refresh_stale, set_coef
from remtide.engine.kernels.sums import CHANGE, ROW, Sums, add_actor, add_pairing, bring_up_to_date, row_moments
from remtide.engine.kernels.values import set_layer
from remtide.engine.kernels.walk import Timeline, add_as_terms, go_to
from remtide.support.arrays import Array
from remtide.support.compiling import by_reference, inline, kernel


class Margins(NamedTuple):
    sums: Array  # [side, actor, (1, terms)]: expected, over all steps
    counts: Array  # [step, side, actor]: expected events
    factors: Array  # [step, layer, side, actor]: their outer product is what unlisted dyads expect
    excess: Array  # [slot]: what listed dyads expect beyond that
    pair: Array  # scratch, [part, part]


@inline
def _add_choice(v: View, focus: int, log_scale: float, k: int, m: Margins) -> None:
    for begin in range(0, v.setup[0].actors, BLOCK):
        for i in range(read_row(v, focus, begin)):
            count, sums = exp(log_scale + v.work[LOG_RATE, i]), m.sums[RECEIVER, begin + i]
            m.counts[k, RECEIVER, begin + i] += count
            sums[0] += count
            for p in range(len(v.terms)):
                term = v.terms[p]
                own = v.z[term.parts[1], i] * (term.parts[1] > 0) + v.z[term.parts[2], i] * (term.parts[2] > 0)
                sums[p + 1] += count * (constant_of(v, p, focus) + term.gain * own) * (term.stage == Stage.RECEIVER)


@inline
def _add_actors(v: View, s: Sums, stage: int, scale: float, k: int, layer: int, scratch: Array, m: Margins) -> None:
    setup, point, out = v.setup[0], s.moments[CHANGE], scratch[0]
    for side in range(2 if stage == Stage.TIE else 1):
        for actor in range(setup.actors):
            m.factors[k, layer, side, actor] = s.weights[side, actor] * (1.0 if side else scale * setup.background)
            rescale(point, 0.0)
            add_actor(v, s, side, actor, s.weights[side, actor], point)
            if stage == Stage.TIE:
                row_moments(v, s, side, actor, False)
                rescale(m.pair, 0.0)
                add_pairing(point, s.moments[ROW], 1.0, m.pair)
            for i in range(len(v.terms) + 1):
                out[i, 0] = 0.0
            add_as_terms(v, m.pair if stage == Stage.TIE else point, stage, setup.actors, scale, False, scratch[1], out)
            m.counts[k, side, actor] += out[0, 0]
            for i in range(len(v.terms) + 1):
                m.sums[side, actor, i] += out[i, 0]
    for slot in range(1, setup.slots if stage == Stage.TIE else 0):
        unlisted = s.weights[SENDER, v.graph.ends[SENDER, slot]] * s.weights[RECEIVER, v.graph.ends[RECEIVER, slot]]
        m.excess[slot] += scale * unlisted * (exp(dyad_log_weight(v, v.coef, slot)) - setup.background)


@kernel
def add_margins(
    view: View,
    sums: Sums,
    timeline: Timeline,
    chosen: Array,
    log_weights: Array,
    coef: Array,
    scratch: Array,
    margins: Margins,
) -> None:
    """`log_weights` [step, stage] turn rates into expected counts: by exposure, or by events over the total rate."""
    v, s, line, m = by_reference(view), by_reference(sums), by_reference(timeline), by_reference(margins)
    setup, afresh = v.setup[0], True
    for k in range(len(chosen)):
        focus = go_to(v, line, chosen[k])
        afresh |= refresh_stale(v)
        for stage in range(setup.first_stage, setup.last_stage + 1):
            for layer in range(1 if stage == Stage.SENDER else setup.layers):
                set_layer(v, layer)
                bring_up_to_date(v, s, set_coef(v, coef) or afresh)
                afresh, level = False, log_weights[k, stage - setup.first_stage] - np.log(2.0) * (not setup.directed)
                for p in range(len(v.terms)):
                    level += coef[p] * constant_of(v, p, focus) * (v.terms[p].stage == stage)
                if stage == Stage.RECEIVER:
                    _add_choice(v, focus, level, k, m)
                else:
                    level += s.shift[SENDER] + (s.shift[RECEIVER] if stage == Stage.TIE else 0.0)
                    _add_actors(v, s, stage, np.exp(level), k, layer, scratch, m)
