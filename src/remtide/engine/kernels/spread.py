"""The mean and standard deviation of a statistic over the candidates of a choice."""

from typing import Any

import numpy as np

from remtide.effects.columns import Combine, Stage
from remtide.engine.kernels.arithmetic import power_sums
from remtide.engine.kernels.graph import row_of
from remtide.engine.kernels.layout import (
    ALLOWED,
    BLOCK,
    DYADS_AT_RISK,
    EVERY,
    EXCESS,
    FULL,
    NO_ACTOR,
    NO_SLOT,
    RECEIVER,
    RECEIVES,
    SENDER,
    SENDS,
    VALUE,
    View,
)
from remtide.engine.kernels.values import read_factor, register_of
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline

Sums = tuple[float, float, float]


@helper
def _sums(
    v: View, factor: Any, senders: Array, receivers: Array, slots: Array, weight: Array, centre: float, n: int
) -> Sums:
    read_factor(v, factor, senders, receivers, slots, n, v.work[VALUE])
    return power_sums(weight, v.work[VALUE], centre, n)


@helper
def _over_actors(v: View, factor: Any, side: int, partner: int, centre: float) -> Sums:
    """Over the actors present on one side, each with the same partner and no dyadic history."""
    count = first = second = 0.0
    fixed, present = v.block[1 - side], register_of(v, side)
    for i in range(min(BLOCK, v.setup[0].actors)):
        fixed[i] = partner
    for begin in range(0, v.setup[0].actors, BLOCK):
        n, actors = min(BLOCK, v.setup[0].actors - begin), v.dirty[EVERY][begin:]
        senders, receivers = (fixed, actors) if side else (actors, fixed)
        a, b, c = _sums(v, factor, senders, receivers, v.block[NO_SLOT], present[begin:], centre, n)
        count, first, second = count + a, first + b, second + c
    return count, first, second


@helper
def _listed_excess(v: View, factor: Any, slots: Array, centre: float) -> Sums:
    """What listed dyads add to sums that took them for blanks."""
    count = first = second = 0.0
    sends, receives, allowed = register_of(v, SENDS), register_of(v, RECEIVES), register_of(v, ALLOWED)
    senders, receivers, background = v.block[SENDER], v.block[RECEIVER], v.setup[0].background
    for begin in range(0, len(slots), BLOCK):
        n, some = min(BLOCK, len(slots) - begin), slots[begin:]
        for i in range(n):
            senders[i], receivers[i] = v.graph.ends[SENDER, some[i]], v.graph.ends[RECEIVER, some[i]]
            present = sends[senders[i]] * receives[receivers[i]]
            v.work[FULL, i], v.work[EXCESS, i] = present * allowed[some[i]], -present
        for blank in range(1 + int(background)):
            weight = v.work[EXCESS] if blank else v.work[FULL]
            a, b, c = _sums(v, factor, senders, receivers, v.block[NO_SLOT] if blank else some, weight, centre, n)
            count, first, second = count + a, first + b, second + c
    return count, first, second


@inline
def _power_sums(v: View, factor: Any, focus: int, slots: int, centre: float) -> Sums:
    """Count, sum and sum of squares about `centre`. The shortcuts may leave all three scaled alike."""
    setup = v.setup[0]
    nobody = setup.actors
    lone_side = RECEIVER if factor.sender < 0 else SENDER
    one_actor = factor.dyad < 0 and (factor.sender < 0 or factor.receiver < 0)
    if factor.stage == Stage.SENDER or (factor.stage == Stage.TIE and one_actor and setup.even):
        return _over_actors(v, factor, lone_side, nobody, centre)
    plain = factor.combine == Combine.SUM and factor.level < 0 and max(factor.sender, factor.receiver) < 0
    if factor.stage == Stage.TIE and plain and setup.all_present:
        listed, first, second = power_sums(
            register_of(v, ALLOWED)[1:], register_of(v, factor.dyad)[1:], centre, slots - 1
        )
        count = register_of(v, DYADS_AT_RISK)[0] * (1.0 if setup.directed else 2.0)
        return count, first - (count - listed) * centre, second + (count - listed) * centre * centre
    if factor.stage == Stage.RECEIVER:
        start, stop = row_of(v.graph, SENDER, focus, slots)
        listed_slots = v.graph.pool[0][start:stop]
    else:
        listed_slots = v.dirty[EVERY][1:slots]
    count, first, second = _listed_excess(v, factor, listed_slots, centre)
    if not setup.background:
        return count, first, second
    n, b1, b2 = _over_actors(v, factor, RECEIVER, focus if factor.stage == Stage.RECEIVER else nobody, centre)
    if factor.stage == Stage.RECEIVER:
        return count + n, first + b1, second + b2
    blank = _sums(v, factor, v.block[NO_ACTOR], v.block[NO_ACTOR], v.block[NO_SLOT], v.z[0], 0.0, 1)[1]
    m, a1, a2 = _over_actors(v, factor, SENDER, nobody, blank)
    return count + m * n, first + n * a1 + m * b1, second + n * a2 + 2 * a1 * b1 + m * b2


@helper
def measure_spread(v: View, slots: int, focus: int, out: Array) -> None:
    """Each standardised factor's mean and 1 / sd, 0 if it is constant. `focus` is who chooses a receiver."""
    setup, measured = v.setup[0], 0
    for factor in v.factors:
        if factor.spread != measured:
            continue
        mean = variance = count = 0.0
        # A second sweep, about the mean, is needed only where the first one cancelled.
        for _ in range(2):
            count, first, second = _power_sums(v, factor, focus, slots, mean)
            if count < 1:
                break
            mean, variance = mean + first / count, second / count - (first / count) ** 2
            if variance >= 1e-3 * mean * mean:
                break
        if factor.stage == Stage.TIE:
            count = register_of(v, DYADS_AT_RISK)[0]
        count *= 1 if factor.stage == Stage.SENDER else setup.layers
        varies = count > 1 and variance > 1e-15 * mean * mean + 1e-290
        out[measured, 0], out[measured, 1] = mean, np.sqrt((count - 1) / (count * variance)) if varies else 0.0
        measured += 1
