"""Entering one step's expected events in the ledger."""

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import exp
from remtide.engine.kernels.layout import BLOCK, DYAD, LOG_RATE, RECEIVER, SENDER, View
from remtide.engine.kernels.ledger import CHOOSER, OF_PARTS, OF_WEIGHT
from remtide.engine.kernels.parts import actor_log_weight, constant_of, read_row
from remtide.engine.kernels.sums import ENUMERATED, Sums, row_moments
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline


@helper
def book_step(
    v: View, s: Sums, stage: int, focus: int, which: int, shift: float, multiplier: float, totals: Array
) -> None:
    """Let one layer of one step accrue.

    The matrix `which` of the sums holds its moments, with weights relative to exp(`shift`), and `multiplier` turns
    those weights into expected events. `totals[:, 0]` is the sum of (1, statistics) over all candidates, by weight.
    Where the events are only a choice among the candidates, statistics are centred on the mean that this gives.
    """
    setup = v.setup[0]
    ledger = s.ledger
    entry = ledger.entry
    centred = setup.ordinal or stage == Stage.RECEIVER
    entry[OF_WEIGHT, 0] = multiplier
    for p in range(len(v.terms)):
        constant = 0.0
        gain = 0.0
        if v.terms[p].stage == stage:
            constant = constant_of(v, p, focus) - (totals[p + 1, 0] / totals[0, 0] if centred else 0.0)
            gain = v.terms[p].gain
        entry[OF_WEIGHT, p + 1] = multiplier * constant
        entry[OF_PARTS, p + 1] = multiplier * gain
    if which == ENUMERATED:
        _book_one_by_one(v, s, stage, focus, shift)
    elif stage == Stage.TIE:
        _accrue(entry, 1.0, ledger.accrued[DYAD])
        for side in range(2):
            _accrue(entry, setup.background * s.moments[1 - side, 0, 0], ledger.accrued[side])
            _add_partners_parts(v, s, 1 - side, ledger.accrued[side, OF_WEIGHT])
    elif stage == Stage.SENDER:
        _accrue(entry, 1.0, ledger.accrued[SENDER])
    else:
        # Only one sender chooses, so its account and those of its listed dyads are posted at once.
        _accrue(entry, setup.background, ledger.accrued[RECEIVER])
        account = ledger.actors[CHOOSER, :, focus]
        for column in range(len(account)):
            account[column] += setup.background * s.moments[RECEIVER, 0, 0] * entry[OF_WEIGHT, column]
        _add_partners_parts(v, s, RECEIVER, account)
        row_moments(v, s, SENDER, focus, True)


@helper
def _accrue(entry: Array, weight: float, accrued: Array) -> None:
    for row in range(2):
        for column in range(entry.shape[1]):
            accrued[row, column] += weight * entry[row, column]


@helper
def _add_partners_parts(v: View, s: Sums, side: int, out: Array) -> None:
    """out [column] += what the parts of all actors on this side add to the statistics of one actor's dyads."""
    for p in range(len(v.terms)):
        part = v.terms[p].parts[side]
        if part:
            out[p + 1] += v.setup[0].background * s.ledger.entry[OF_PARTS, p + 1] * s.moments[side, part, 0]


@inline
def _book_one_by_one(v: View, s: Sums, stage: int, focus: int, shift: float) -> None:
    """Where the factored sums cannot be trusted, each dyad is posted whole: to its slot, or else to its actors."""
    actors = v.setup[0].actors
    ledger = s.ledger
    is_tie = stage == Stage.TIE
    for sender in range(0 if is_tie else focus, actors if is_tie else focus + 1):
        own = actor_log_weight(v, v.coef, SENDER, sender) if is_tie else 0.0
        for begin in range(0, actors, BLOCK):
            for i in range(read_row(v, sender, begin)):
                weight = exp(own + v.work[LOG_RATE, i] - shift)
                slot = v.block[DYAD, i]
                for column in range(len(v.terms) + 1):
                    amount = weight * ledger.entry[OF_WEIGHT, column]
                    # A chooser's own part is in the constant.
                    for kind in range(SENDER if is_tie else RECEIVER, 3):
                        part = v.terms[column - 1].parts[kind] if column else 0
                        if part:
                            amount += weight * ledger.entry[OF_PARTS, column] * v.z[part, i]
                    if slot:
                        ledger.slots[slot, column] += amount
                    else:
                        ledger.actors[SENDER if is_tie else CHOOSER, column, sender] += amount
                        ledger.actors[RECEIVER, column, begin + i] += amount
