"""The mean and standard deviation of a statistic over the candidates of a choice.

As with the total rate, all dyads are first summed as if none were listed, and the listed ones are then corrected.
"""

import numpy as np

from remtide.effects.columns import Combine, Stage
from remtide.engine.kernels.arithmetic import power_sums
from remtide.engine.kernels.graph import row_of
from remtide.engine.kernels.layout import (
    ALLOWED,
    BLOCK,
    DYADS_AT_RISK,
    EXCESS,
    FULL,
    NO_ACTOR,
    NO_SLOT,
    OTHERS,
    RECEIVER,
    RECEIVES,
    SENDER,
    SENDS,
    SLOT,
    VALUE,
    Record,
    View,
)
from remtide.engine.kernels.values import read_factor, register_of
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline

# The number of candidates, the sum of (value - centre), and the sum of its square.
PowerSums = tuple[float, float, float]

# Variances, as shares of the mean square. Below the first, a sum has lost digits; below the second, all of them.
_CANCELLED = 1e-3
_ONLY_ROUNDING = 1e-15
_LEAST_VARIANCE = 1e-290


@inline
def _plus(first: PowerSums, second: PowerSums) -> PowerSums:
    return first[0] + second[0], first[1] + second[1], first[2] + second[2]


@helper
def _over_block(
    view: View, factor: Record, senders: Array, receivers: Array, slots: Array, weight: Array, centre: float, n: int
) -> PowerSums:
    read_factor(view, factor, senders, receivers, slots, n, view.work[VALUE])
    return power_sums(weight, view.work[VALUE], centre, n)


@helper
def _over_actors(view: View, factor: Record, side: int, partner: int, centre: float) -> PowerSums:
    """Over the actors present on one side, each with the same partner and no dyadic history."""
    actors = view.setup[0].actors
    partners = view.block[1 - side]
    for i in range(min(BLOCK, actors)):
        partners[i] = partner
    present = register_of(view, side)
    sums = (0.0, 0.0, 0.0)
    for begin in range(0, actors, BLOCK):
        n = min(BLOCK, actors - begin)
        senders = view.counting[begin:] if side == SENDER else partners
        receivers = view.counting[begin:] if side == RECEIVER else partners
        of_block = _over_block(view, factor, senders, receivers, view.block[NO_SLOT], present[begin:], centre, n)
        sums = _plus(sums, of_block)
    return sums


@helper
def _listed_excess(view: View, factor: Record, slots: Array, centre: float) -> PowerSums:
    """What listed dyads add to sums that took them for blanks: their own values, less those of blanks."""
    sends = register_of(view, SENDS)
    receives = register_of(view, RECEIVES)
    allowed = register_of(view, ALLOWED)
    senders = view.block[SENDER]
    receivers = view.block[RECEIVER]
    as_listed = view.work[FULL]
    as_blank = view.work[EXCESS]
    sums = (0.0, 0.0, 0.0)
    for begin in range(0, len(slots), BLOCK):
        n = min(BLOCK, len(slots) - begin)
        some = slots[begin:]
        for i in range(n):
            senders[i] = view.graph.ends[SENDER, some[i]]
            receivers[i] = view.graph.ends[RECEIVER, some[i]]
            present = sends[senders[i]] * receives[receivers[i]]
            as_listed[i] = present * allowed[some[i]]
            as_blank[i] = -present
        sums = _plus(sums, _over_block(view, factor, senders, receivers, some, as_listed, centre, n))
        if view.setup[0].unlisted_at_risk:
            sums = _plus(sums, _over_block(view, factor, senders, receivers, view.block[NO_SLOT], as_blank, centre, n))
    return sums


@helper
def _over_all_pairs(view: View, factor: Record, centre: float) -> PowerSums:
    """Over every sender with every receiver, as if none were listed."""
    nobody = view.setup[0].actors
    if not factor.is_additive:
        sums = (0.0, 0.0, 0.0)
        for sender in range(nobody):
            if register_of(view, SENDS)[sender]:
                sums = _plus(sums, _over_actors(view, factor, RECEIVER, sender, centre))
        return sums
    read_factor(view, factor, view.block[NO_ACTOR], view.block[NO_ACTOR], view.block[NO_SLOT], 1, view.work[VALUE])
    blank = view.work[VALUE, 0]
    receivers, receiver_sum, receiver_squares = _over_actors(view, factor, RECEIVER, nobody, centre)
    senders, sender_sum, sender_squares = _over_actors(view, factor, SENDER, nobody, blank)
    return (
        senders * receivers,
        receivers * sender_sum + senders * receiver_sum,
        receivers * sender_squares + 2 * sender_sum * receiver_sum + senders * receiver_squares,
    )


@inline
def _over_candidates(view: View, factor: Record, chooser: int, slots: int, centre: float) -> PowerSums:
    """The shortcuts may leave all three sums scaled alike, which changes no mean or variance."""
    setup = view.setup[0]
    is_of_one_actor = factor.dyad < 0 and (factor.sender < 0 or factor.receiver < 0)
    if factor.stage == Stage.OF_SENDER or (factor.stage == Stage.OF_DYAD and is_of_one_actor and setup.full_risk_set):
        # Every actor has equally many partners, so the actors can stand for the dyads.
        return _over_actors(view, factor, RECEIVER if factor.sender < 0 else SENDER, setup.actors, centre)

    is_plain_sum = factor.combine == Combine.SUM and not factor.operation and factor.level < 0
    is_raw_dyad_value = is_plain_sum and max(factor.sender, factor.receiver) < 0
    if factor.stage == Stage.OF_DYAD and is_raw_dyad_value and setup.all_present:
        # The register is summed as it stands, and all other dyads are 0.
        allowed = register_of(view, ALLOWED)[1:]
        listed, total, squares = power_sums(allowed, register_of(view, factor.dyad)[1:], centre, slots - 1)
        count = register_of(view, DYADS_AT_RISK)[0] * (1.0 if setup.directed else 2.0)
        return count, total - (count - listed) * centre, squares + (count - listed) * centre * centre

    if factor.stage == Stage.OF_RECEIVER:
        start, stop = row_of(view.graph, SENDER, chooser, slots)
        listed_slots = view.graph.pool[SLOT][start:stop]
    elif factor.dyad < 0 and setup.full_risk_set and setup.unlisted_at_risk:
        # Listing changes nothing then, but for the loops that are barred.
        listed_slots = view.counting[1 : min(slots, setup.slots_with_loops)]
    else:
        listed_slots = view.counting[1:slots]
    sums = _listed_excess(view, factor, listed_slots, centre)
    if not setup.unlisted_at_risk:
        return sums
    if factor.stage == Stage.OF_RECEIVER:
        return _plus(sums, _over_actors(view, factor, RECEIVER, chooser, centre))
    return _plus(sums, _over_all_pairs(view, factor, centre))


@helper
def _measure(view: View, factor: Record, slots: int, chooser: int, tally: Record) -> None:
    """A second sweep, about the mean, is needed only where the first one cancelled."""
    tally.centre = 0.0
    for sweep in range(2):
        if sweep:
            tally.centre = tally.total / tally.count
        tally.count, tally.total, tally.squares = _over_candidates(view, factor, chooser, slots, tally.centre)
        tally.largest = tally.squares
        if tally.count < 1 or _is_sound(tally):
            break


@inline
def _is_sound(tally: Record) -> bool:
    scatter = tally.squares - tally.total**2 / tally.count
    return scatter >= _CANCELLED * tally.largest


@helper
def _note_spread(view: View, factor: Record, tally: Record, out: Array) -> None:
    """As in R, the variance divides by the number of candidates less one."""
    count = tally.count
    mean = tally.centre + tally.total / count if count >= 1 else 0.0
    variance = tally.squares / count - (tally.total / count) ** 2 if count >= 1 else 0.0
    if factor.stage == Stage.OF_DYAD and view.setup[0].lasting:
        count /= 1.0 if view.setup[0].directed else 2.0
    elif factor.stage == Stage.OF_DYAD:
        count = register_of(view, DYADS_AT_RISK)[0]
    if factor.stage != Stage.OF_SENDER:
        count *= view.setup[0].layers
    varies = count > 1 and variance > _ONLY_ROUNDING * mean * mean + _LEAST_VARIANCE
    out[factor.spread, 0] = mean
    out[factor.spread, 1] = np.sqrt((count - 1) / (count * variance)) if varies else 0.0


@helper
def measure_spread(view: View, slots: int, chooser: int, out: Array) -> None:
    """out [standardised factor] = (mean, 1 / standard deviation), or (mean, 0) for a factor that is constant.

    `chooser` is who chooses a receiver.
    """
    measured = 0
    for factor in view.factors:
        # Terms may share a standardised factor, which is measured where it first appears.
        if factor.spread == measured:
            _measure(view, factor, slots, chooser, view.tallies[measured])
            _note_spread(view, factor, view.tallies[measured], out)
            measured += 1


@inline
def _follow(view: View, factor: Record, changes: Array, tally: Record) -> bool:
    """Carry a tally over these entries of the log. False if the factor has to be measured afresh."""
    setup = view.setup[0]
    combine = factor.combine
    if factor.stage == Stage.OF_RECEIVER or factor.operation or combine in (Combine.RECENCY, Combine.AGE):
        return False
    is_of_dyads = factor.dyad >= 0
    reads_one_cell = is_of_dyads + (factor.sender >= 0) + (factor.receiver >= 0) == 1 and factor.network < 0
    is_tallied_by_cell = is_of_dyads or factor.stage == Stage.OF_SENDER or setup.full_risk_set
    can_follow = combine == Combine.SUM and factor.level < 0 and reads_one_cell and is_tallied_by_cell
    sign = factor.sign if factor.receiver >= 0 else 1.0
    for change in changes:
        register = change.register
        if register <= OTHERS:
            return False
        if register not in (factor.sender, factor.receiver, factor.dyad, factor.network):
            continue
        if not can_follow:
            return False
        index = change.index
        if is_of_dyads:
            sends = register_of(view, SENDS)[view.graph.ends[SENDER, index]]
            receives = register_of(view, RECEIVES)[view.graph.ends[RECEIVER, index]]
            weight = sends * receives * register_of(view, ALLOWED)[index]
        else:
            weight = register_of(view, RECEIVES if factor.sender < 0 else SENDS)[index]
        growth = weight * sign * (change.new - change.old)
        tally.total += growth
        tally.squares += growth * (sign * (change.new + change.old) - 2 * tally.centre)
        tally.largest = max(tally.largest, tally.squares)
    return not can_follow or (tally.count >= 1 and _is_sound(tally))


@inline
def update_spread(view: View, changes: Array, slots: int, chooser: int, out: Array) -> None:
    """As `measure_spread`, for a view that has only seen these entries of the log since either was last called."""
    measured = 0
    for factor in view.factors:
        if factor.spread == measured:
            if not _follow(view, factor, changes, view.tallies[measured]):
                _measure(view, factor, slots, chooser, view.tallies[measured])
            _note_spread(view, factor, view.tallies[measured], out)
            measured += 1
