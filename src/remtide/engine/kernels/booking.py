"""Entering one step's expected events in the ledger."""

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import exp, rescale
from remtide.engine.kernels.channels import has_channels, post_to_channels
from remtide.engine.kernels.layout import BLOCK, DYAD, LOG_RATE, RECEIVER, SENDER, View
from remtide.engine.kernels.ledger import CHOOSER, OF_PARTS, OF_WEIGHT
from remtide.engine.kernels.moments import DIFFERENCE, ENUMERATED, Sums
from remtide.engine.kernels.parts import actor_log_weight, constant_of, load_row
from remtide.engine.kernels.rows import POSTING, row_moments
from remtide.engine.kernels.sums import ALL_SENDERS, senders_among
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline


@helper
def book_step(
    view: View, sums: Sums, stage: int, chooser: int, which: int, log_scale: float, multiplier: float, centre: Array
) -> None:
    """Let one layer of one step accrue.

    The matrix `which` of the sums holds its moments, with weights relative to exp(`log_scale`), and `multiplier` turns
    those weights into expected events. `centre` [column] is taken off the statistics. Where the events are
    only a choice among the candidates, it is their mean.
    """
    setup = view.setup[0]
    ledger = sums.ledger
    entry = ledger.entry
    ledger.is_open[0] = True
    in_background = 0.0 if has_channels(sums) else setup.unlisted_at_risk
    entry[OF_WEIGHT, 0] = multiplier
    for p in range(len(view.terms)):
        constant = 0.0
        gain = 0.0
        if view.terms[p].stage == stage:
            constant = constant_of(view, view.terms[p], chooser) - centre[p + 1]
            gain = view.terms[p].gain
        entry[OF_WEIGHT, p + 1] = multiplier * constant
        entry[OF_PARTS, p + 1] = multiplier * gain
    if which == ENUMERATED:
        _book_one_by_one(view, sums, stage, chooser, log_scale)
    elif stage == Stage.OF_DYAD:
        _accrue(entry, 1.0, ledger.accrued[DYAD])
        for side in range(2 if in_background else 0):
            _accrue(entry, in_background * sums.moments[1 - side, 0, 0], ledger.accrued[side])
            _add_partners_parts(view, sums, 1 - side, ledger.accrued[side, OF_WEIGHT])
    elif stage == Stage.OF_SENDER:
        _accrue(entry, 1.0, ledger.accrued[SENDER])
    else:
        _book_choice(view, sums, chooser, in_background > 0)


@inline
def _book_choice(view: View, sums: Sums, chooser: int, has_plain_background: bool) -> None:
    """Only one sender chooses, so its account and those of the listed dyads that it visits are posted at once."""
    ledger = sums.ledger
    entry = ledger.entry
    if has_plain_background:
        _accrue(entry, 1.0, ledger.accrued[RECEIVER])
        account = ledger.folded[0, OF_WEIGHT]
        for column in range(len(account)):
            account[column] = sums.moments[RECEIVER, 0, 0] * entry[OF_WEIGHT, column]
        _add_partners_parts(view, sums, RECEIVER, account)
        for column in range(len(account)):
            ledger.actors[CHOOSER, column, chooser] += account[column]
    if has_channels(sums):
        # The chooser's own weight drops out, and its parts are in the constants.
        rescale(sums.moments[DIFFERENCE], 0.0)
        sums.moments[DIFFERENCE, 0, 0] = 1.0
        post_to_channels(view, sums, CHOOSER, chooser, entry, 1.0, False)
    place = sums.hubs.places[SENDER, chooser]
    if place:
        _accrue(entry, -1.0, ledger.hub_lags[place])
    row_moments(view, sums, SENDER, chooser, POSTING)


@helper
def _accrue(entry: Array, weight: float, accrued: Array) -> None:
    for row in range(2):
        for column in range(entry.shape[1]):
            accrued[row, column] += weight * entry[row, column]


@helper
def _add_partners_parts(view: View, sums: Sums, side: int, out: Array) -> None:
    """out [column] += what the parts of all actors on this side add to the statistics of one actor's dyads."""
    for p in range(len(view.terms)):
        part = view.terms[p].parts[side]
        if part:
            out[p + 1] += sums.ledger.entry[OF_PARTS, p + 1] * sums.moments[side, part, 0]


@inline
def _book_one_by_one(view: View, sums: Sums, stage: int, chooser: int, log_scale: float) -> None:
    """Where the factored sums cannot be trusted, each dyad is posted whole: to its slot, or else to its actors."""
    actors = view.setup[0].actors
    ledger = sums.ledger
    is_tie = stage == Stage.OF_DYAD
    first, last = senders_among(view, ALL_SENDERS if is_tie else chooser)
    for sender in range(first, last):
        own = actor_log_weight(view, view.coef, SENDER, sender) if is_tie else 0.0
        for begin in range(0, actors, BLOCK):
            for i in range(load_row(view, sender, begin)):
                weight = exp(own + view.work[LOG_RATE, i] - log_scale)
                slot = view.block[DYAD, i]
                for column in range(len(view.terms) + 1):
                    amount = weight * ledger.entry[OF_WEIGHT, column]
                    # A chooser's own part is in the constant.
                    for kind in range(SENDER if is_tie else RECEIVER, DYAD + 1):
                        part = view.terms[column - 1].parts[kind] if column else 0
                        if part:
                            amount += weight * ledger.entry[OF_PARTS, column] * view.loaded[part, i]
                    if slot:
                        ledger.slots[slot, column] += amount
                    else:
                        ledger.actors[SENDER if is_tie else CHOOSER, column, sender] += amount
                        ledger.actors[RECEIVER, column, begin + i] += amount
