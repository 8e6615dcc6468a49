"""A ledger of the events and statistics that the model expects of each actor and each listed dyad.

An account holds an integral over time, of a rate times (1, statistics). A rate is a weight, which changes only
when its actors or its dyad change, times a multiplier that all accounts of a kind share. With M(t) the
multiplier's integral since the books were last closed, summation by parts gives

    integral of weight(t) dM(t) = weight(now) M(now) - sum over changes of (change in weight) M(time of change).

So an account is touched when its weight changes, and once more when the books are closed, which has to happen
before every rescan. That is the same work as keeping the total rate.

A hub does not visit the dyads that it keeps, nor an actor the others in its channels. The sum over its changes is then
noted once, as a lag, and those accounts take it off when they are next touched.

A statistic is constant + gain * (its parts), so there are two multipliers for each term. Every array of
multipliers is [OF_WEIGHT or OF_PARTS, column], where column 0 is the count and column p + 1 is term p.
"""

from typing import NamedTuple

from remtide.engine.kernels.arithmetic import fill
from remtide.engine.kernels.layout import DYAD, EXCESS, FULL, VALUE, View
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline

OF_WEIGHT = 0
OF_PARTS = 1
# After SENDER and RECEIVER, the third role that an actor can have: a sender while it chooses its receiver.
CHOOSER = 2


class Ledger(NamedTuple):
    actors: Array  # [role, column, actor]: what the actor's dyads would expect if none of them were listed
    slots: Array  # [slot, column]: what a listed dyad expects beyond that. It is empty if no ledger is kept.
    closed: Array  # [column, slot]: more of the same. Closing posts to all slots, which vectorises this way round.
    accrued: Array  # [SENDER, RECEIVER or DYAD, multipliers]: M(now)
    hub_lags: Array  # [place, multipliers]
    channel_lags: Array  # [side, channel, multipliers]
    is_open: Array  # [1]: whether anything has accrued since the books were closed
    entry: Array  # [multipliers]: those of the posting that is under way
    first_moments: Array  # [2, part]: scratch
    folded: Array  # [2, multipliers]: scratch


@inline
def is_kept(ledger: Ledger) -> bool:
    return len(ledger.slots) > 0


@helper
def set_multipliers(out: Array, multipliers: Array, scale: float) -> None:
    """A scale of 0 clears them, whatever they held."""
    for row in range(2):
        for column in range(multipliers.shape[1]):
            out[row, column] = scale * multipliers[row, column] if scale else 0.0


@helper
def add_folded(view: View, first_moments: Array, multipliers: Array, sign: float, out: Array) -> None:
    """Fold a weight and its parts into the multipliers, and add what that leaves for a weight of 1 to `out`.

    `first_moments` [part] holds the weight and then the weight times each part, or the changes in those.
    """
    weight = sign * first_moments[0]
    out[OF_WEIGHT, 0] += weight * multipliers[OF_WEIGHT, 0]
    for p in range(len(view.terms)):
        weighted_parts = 0.0
        for part in view.terms[p].parts:
            if part:
                weighted_parts += sign * first_moments[part]
        of_parts = multipliers[OF_PARTS, p + 1]
        out[OF_WEIGHT, p + 1] += weight * multipliers[OF_WEIGHT, p + 1] + weighted_parts * of_parts
        out[OF_PARTS, p + 1] += weight * of_parts


@helper
def post_actors(view: View, accounts: Array, multipliers: Array, side: int, weights: Array) -> None:
    """accounts [column, actor] += weight * (multiplier of the weight + multiplier of the parts * the actor's part)"""
    for column in range(len(view.terms) + 1):
        part = view.terms[column - 1].parts[side] if column else 0
        of_weight = multipliers[OF_WEIGHT, column]
        of_parts = multipliers[OF_PARTS, column] if part else 0.0
        values = view.actor_parts[part]
        account = accounts[column]
        for actor in range(len(account)):
            account[actor] += weights[actor] * (of_weight + of_parts * values[actor])


@inline
def _add_amounts(view: View, ledger: Ledger, column: int, without: int, n: int, amounts: Array) -> None:
    """amounts [dyad] += one column of the entry, for the n listed dyads that have just been loaded and weighed.

    The side `without` was not loaded, and is already folded into the entry.
    """
    excess = view.work[EXCESS]
    of_weight = ledger.entry[OF_WEIGHT, column]
    of_parts = ledger.entry[OF_PARTS, column]
    for kind in range(3):
        part = view.terms[column - 1].parts[kind] if column else 0
        if part and (kind == DYAD or kind != without):
            # An unlisted dyad has no dyad part, so there the whole rate counts, and not only its excess.
            rates = view.work[FULL] if kind == DYAD and not view.terms[column - 1].paired else excess
            values = view.loaded[part]
            for i in range(n):
                amounts[i] += of_weight * excess[i] + of_parts * rates[i] * values[i]
            of_weight = 0.0  # it has gone in with the first part, which saves a sweep
    if of_weight:
        for i in range(n):
            amounts[i] += of_weight * excess[i]


@helper
def post_listed(view: View, ledger: Ledger, slots: Array, without: int, n: int) -> None:
    """Post the entry to the loaded block, whose dyads have these slots."""
    amounts = view.work[VALUE]
    accounts = ledger.slots
    for column in range(len(view.terms) + 1):
        fill(amounts, 0.0, n)
        _add_amounts(view, ledger, column, without, n, amounts)
        for i in range(n):
            accounts[slots[i], column] += amounts[i]


@helper
def post_run(view: View, ledger: Ledger, first: int, n: int) -> None:
    """Post the entry to the loaded block, whose dyads have the slots from `first` on."""
    for column in range(len(view.terms) + 1):
        _add_amounts(view, ledger, column, DYAD, n, ledger.closed[column][first:])


@helper
def post_lags(
    view: View,
    ledger: Ledger,
    slots: Array,
    places: Array,
    side: int,
    weights: Array,
    own: Array,
    is_one_actor: bool,
    n: int,
) -> None:
    """Post the lags of the hubs on one side to the loaded dyads that they keep.

    `hubs.pass_on` explains the arguments.
    """
    for k in range(n):
        if places[k] == 0:
            continue
        lag = ledger.hub_lags[places[k]]
        account = ledger.slots[slots[k]]
        excess = weights[k] * view.work[EXCESS, k]
        full = weights[k] * view.work[FULL, k]
        account[0] += own[0, 0] * excess * lag[OF_WEIGHT, 0]
        for p in range(len(view.terms)):
            term = view.terms[p]
            weighted_parts = 0.0
            of_actor = term.parts[1 - side]
            of_dyad = term.parts[DYAD]
            if of_actor:
                weighted_parts += excess * (own[of_actor, 0] if is_one_actor else view.loaded[of_actor, k])
            if of_dyad:
                weighted_parts += own[0, 0] * (excess if term.paired else full) * view.loaded[of_dyad, k]
            account[p + 1] += own[0, 0] * excess * lag[OF_WEIGHT, p + 1] + weighted_parts * lag[OF_PARTS, p + 1]
