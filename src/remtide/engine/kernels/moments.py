"""Moments: sums of weight times z z' over some candidates, where z is (1, the parts).

Only the lower triangle of such a matrix is kept. [0, 0] is the total weight, and column 0 holds the first moments.
"""

from typing import NamedTuple

import numpy as np

from remtide.engine.kernels.arithmetic import add_products, dot
from remtide.engine.kernels.layout import EXCESS, FULL, Hubs, View
from remtide.engine.kernels.ledger import Ledger
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline

# The matrices in Sums.moments. Those of all senders and of all receivers come first, as SENDER and RECEIVER.
TOTAL = 2  # of all dyads
DIFFERENCE = 3  # that a change makes to one actor's contribution
ROW = 4  # of one actor's dyads, without that actor's own weight and parts
ENUMERATED = 5  # what `sums.enumerate_dyads` found
SHIFTED = 6  # what `shift` made
ONES = 7  # every entry is 1

# What a sum runs over. SENDER and RECEIVER stand for one actor's dyads, with that actor's side left out.
BOTH = 2  # dyads with both of their actors
ONLY_SENDERS = 3
ONLY_RECEIVERS = 4

NEITHER = BOTH  # as the side that a sum leaves out

# The columns of Sums.member_counts: how many members there are, and how many of them come before each kind of part.
MEMBERS, BEFORE_PAIRS, BEFORE_DYADS = range(3)


class Channels(NamedTuple):
    """See `channels.py`. All are empty if no term is paired."""

    registers: Array  # [attribute]: those that paired terms read
    classes: Array  # [class, attribute]: their values, in dictionary order
    class_of: Array  # [side, actor]: as of when the actor was last read
    starts: Array  # [side, class + 1]: where each class's memberships begin
    channel: Array  # [membership]
    signs: Array  # [membership]
    values: Array  # [membership, position]: what its actors contribute to the channel's pair parts
    parts: Array  # [channel, position]: the pair parts that are not 0 there, in order
    weights: Array  # [membership]: its sign, times the exponential of its values times their coefficients
    moments: Array  # [side, channel, local part, local part]: of its actors on each side
    local: Array  # [local part, local part]: scratch
    local_parts: Array  # [local part]: scratch, for the part that each stands for
    offsets: Array  # [local part]: scratch
    widest: Array  # [part]: the largest absolute value that a pair part can have, and 0 for other parts


class Sums(NamedTuple):
    moments: Array  # [SENDER to ONES, part, part]
    weights: Array  # [side, actor]: A and B, each divided by exp(log_scale)
    are_alike: Array  # [side]: its actors have no parts, and every weight is 1
    log_scales: Array  # [side]: the largest log weight at the last rescan
    absolute_sums: Array  # [SENDER, RECEIVER or TOTAL]: the sizes added and subtracted since the last rescan
    members: Array  # [SENDER to ONLY_RECEIVERS, position]: the parts that vary in such a sum, in order
    member_counts: Array  # [SENDER to ONLY_RECEIVERS, MEMBERS to BEFORE_DYADS]
    is_blank: Array  # [part]: it is 0 throughout the loaded block, as most pair parts of a `mix` are
    in_use: Array  # [position]: scratch, for the members that are not
    second: Array  # [1]: whether second moments are wanted
    drift: Array  # [part]: its true coefficient, less the one that the sums were made with
    steps_held: Array  # [1]: since the last rescan
    hubs: Hubs
    channels: Channels
    ledger: Ledger
    branches: Array  # [ADJUSTING, RESCANNING or ENUMERATING]: how often each way of summing has been taken


@helper
def add_loaded(view: View, sums: Sums, over: int, n: int, out: Array) -> None:
    """out [part, part] += the moments of the loaded block.

    The background has no dyad parts. So an entry that holds one gets the FULL weight, and the others the EXCESS.
    """
    members = sums.in_use
    count = before_dyads = 0
    for position in range(sums.member_counts[over, MEMBERS]):
        part = sums.members[over, position]
        if not sums.is_blank[part]:
            members[count] = part
            count += 1
            before_dyads += position < sums.member_counts[over, BEFORE_DYADS]
    excess = view.work[EXCESS]
    full = view.work[FULL]
    if sums.second[0]:
        add_products(view.loaded, members, count, before_dyads, excess, full, n, out)
    else:
        for i in range(count):
            out[members[i], 0] += dot(excess if i < before_dyads else full, view.loaded[members[i]], n)


@helper
def add_pairing(left: Array, right: Array, scale: float, out: Array) -> None:
    """out += scale times the moments over all pairs of one item from each of two sets.

    A pair's weight is the product of its items' weights, and its parts are the sums of theirs. With L and R their
    moments,

        out[i, j] += L[0, 0] R[i, j] + R[0, 0] L[i, j] + L[i, 0] R[j, 0] + R[i, 0] L[j, 0].
    """
    left_total = scale * left[0, 0]
    right_total = scale * right[0, 0]
    out[0, 0] += left_total * right[0, 0]
    for i in range(1, len(out)):
        left_sum = scale * left[i, 0]
        right_sum = scale * right[i, 0]
        out[i, 0] += left_total * right[i, 0] + right_total * left[i, 0]
        for j in range(1, i + 1):
            out[i, j] += (
                left_total * right[i, j] + right_total * left[i, j] + left_sum * right[j, 0] + right_sum * left[j, 0]
            )


@helper
def add_actor(view: View, sums: Sums, side: int, actor: int, weight: float, out: Array) -> None:
    """out [part, part] += weight z z', with z the actor's own parts."""
    members = sums.members[ONLY_SENDERS + side]
    for i in range(sums.member_counts[ONLY_SENDERS + side, MEMBERS]):
        weighted = weight * view.actor_parts[members[i], actor]
        for j in range(i + 1):
            out[members[i], members[j]] += weighted * view.actor_parts[members[j], actor]


@inline
def shift(moments: Array, drift: Array, out: Array) -> None:
    """out = the moments under coefficients that are greater by `drift` [part].

    With m and C the parts' mean and covariance by weight, the log of the total gains drift'm + drift'C drift / 2, and
    the mean gains C drift. If no log weight changes by more than e, that leaves relative errors of e^3 / 6 in the
    total, e^2 / 2 in the first moments, and e in the second.
    """
    total = moments[0, 0]
    log_gain = 0.0
    for i in range(1, len(out)):
        log_gain += drift[i] * moments[i, 0] / total
    first_order = log_gain
    for i in range(1, len(out)):
        moved = -first_order * moments[i, 0]
        for j in range(1, len(out)):
            moved += moments[max(i, j), min(i, j)] * drift[j]
        out[i, 0] = (moments[i, 0] + moved) / total
        log_gain += drift[i] * moved / (2 * total)
    gain = np.exp(log_gain)
    out[0, 0] = gain * total
    for i in range(len(out) - 1, 0, -1):
        for j in range(1, i + 1):
            covariance = moments[i, j] - moments[i, 0] * moments[j, 0] / total
            out[i, j] = gain * (covariance + total * out[i, 0] * out[j, 0])
        out[i, 0] *= out[0, 0]
