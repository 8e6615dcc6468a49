"""A ledger of the events and statistics that the model expects of each actor and each listed dyad.

An account holds an integral over time, of a rate times (1, statistics). A rate is a weight, which changes only
when its actors or its dyad change, times a multiplier that all accounts of a kind share. With M(t) the
multiplier's integral since the books were last closed, summation by parts gives

    integral of weight(t) dM(t) = weight(now) M(now) - sum over changes of (change in weight) M(time of change).

So an account is touched when its weight changes, and once more when the books are closed, which has to happen
before every rescan. That is the same work as keeping the total rate.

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
    entry: Array  # [multipliers]: those of the posting that is under way


@inline
def is_kept(ledger: Ledger) -> bool:
    return len(ledger.slots) > 0


@helper
def set_entry(ledger: Ledger, multipliers: Array, sign: float) -> None:
    for row in range(2):
        for column in range(multipliers.shape[1]):
            ledger.entry[row, column] = sign * multipliers[row, column]


@helper
def set_entry_for_actor(view: View, ledger: Ledger, multipliers: Array, side: int, moments: Array, sign: float) -> None:
    """Fold one actor's weight and parts into the multipliers, which leaves an entry for a weight of 1.

    `moments[0, 0]` is the actor's weight and `moments[part, 0]` its weight times each part, or the changes in those.
    """
    weight = sign * moments[0, 0]
    ledger.entry[OF_WEIGHT, 0] = weight * multipliers[OF_WEIGHT, 0]
    for p in range(len(view.terms)):
        part = view.terms[p].parts[side]
        weighted_part = sign * moments[part, 0] if part else 0.0
        of_parts = multipliers[OF_PARTS, p + 1]
        ledger.entry[OF_WEIGHT, p + 1] = weight * multipliers[OF_WEIGHT, p + 1] + weighted_part * of_parts
        ledger.entry[OF_PARTS, p + 1] = weight * of_parts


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
    """amounts [dyad] += one column of the entry, for the n listed dyads that `sums.load_listed` has just loaded.

    The side `without` was not loaded, and is already folded into the entry.
    """
    excess = view.work[EXCESS]
    of_weight = ledger.entry[OF_WEIGHT, column]
    of_parts = ledger.entry[OF_PARTS, column]
    for kind in range(3):
        part = view.terms[column - 1].parts[kind] if column else 0
        if part and (kind == DYAD or kind != without):
            # An unlisted dyad has no dyad part, so there the whole rate counts, and not only its excess.
            rates = view.work[FULL] if kind == DYAD else excess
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
