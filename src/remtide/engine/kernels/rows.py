"""The moments over one actor's dyads, or over a list of slots, and what visiting them means for hubs and the ledger."""

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import gather, rescale
from remtide.engine.kernels.channels import add_background_row, has_channels
from remtide.engine.kernels.graph import row_of
from remtide.engine.kernels.hubs import KEPT, PASSED, PLAIN, exchange, find_keepers, has_hubs, is_sound, pass_on
from remtide.engine.kernels.layout import BLOCK, CONSTANT, LOG_RATE, PARTNER, RECEIVER, SENDER, SLOT, View
from remtide.engine.kernels.ledger import is_kept, post_lags, post_listed, post_run
from remtide.engine.kernels.listed import load_dyads, load_parts, size_of_loaded, weigh
from remtide.engine.kernels.moments import DIFFERENCE, NEITHER, ONES, ROW, SHIFTED, TOTAL, Sums, add_loaded
from remtide.engine.kernels.parts import refresh_row
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline

# What is done with the dyads that are visited. These can be added together.
SUMMING = 1  # their moments are added up
POSTING = 2  # the ledger's entry goes to their accounts
PASSING = 4  # the hubs that keep them learn of a change


@helper
def visit_list(view: View, sums: Sums, which: int, side: int, actor: int, tasks: int, out: Array) -> float:
    """Visit one of an actor's lists, without its own weight and parts. What is passed on is the change in DIFFERENCE.

    Returns:
        The size of their weight, if they are summed into `out` [part, part].
    """
    hubs = sums.hubs
    start, stop = row_of(hubs, which + side, actor, view.setup[0].slots)
    size = 0.0
    for begin in range(start, stop, BLOCK):
        n = min(BLOCK, stop - begin)
        slots = hubs.pool[SLOT][begin:]
        partners = hubs.pool[PARTNER][begin:]
        is_in_range = load_dyads(view, sums, slots, 1.0, n)
        if tasks & PASSING and which == PASSED:
            gather(hubs.places[1 - side], partners, n, hubs.block)
            _tell_hubs(view, sums, 1 - side, slots, view.loaded[CONSTANT], DIFFERENCE, n)
        if tasks & SUMMING:
            weigh(view, sums, 1 - side, partners, n)
            size += size_of_loaded(view, is_in_range, n)
            add_loaded(view, sums, side, n, out)
        if tasks & POSTING:
            post_listed(view, sums.ledger, slots, side, n)
    return size


@helper
def _tell_hubs(view: View, sums: Sums, side: int, slots: Array, weights: Array, own: int, n: int) -> None:
    pass_on(view, sums, side, weights, sums.moments[own], own != ONES, n)
    if is_kept(sums.ledger):
        post_lags(view, sums.ledger, slots, sums.hubs.block, side, weights, sums.moments[own], own != ONES, n)


@helper
def row_moments(view: View, sums: Sums, side: int, actor: int, tasks: int) -> float:
    """Set ROW to the moments over one actor's partners, and return the absolute sum of what went into its total.

    `tasks` are what else is done with the dyads that are visited. Those that the actor keeps as a hub are not.
    """
    setup = view.setup[0]
    if side == SENDER:
        refresh_row(view, actor)
    row = sums.moments[ROW]
    in_background = 0.0 if has_channels(sums) else setup.unlisted_at_risk
    for i in range(len(row)):
        for j in range(i + 1):
            row[i, j] = in_background * sums.moments[1 - side, i, j]
    size = add_background_row(sums, side, actor, row) if has_channels(sums) else row[0, 0]
    size += visit_list(view, sums, PLAIN, side, actor, tasks | SUMMING, row)
    if not has_hubs(sums):
        return size
    size += visit_list(view, sums, PASSED, side, actor, tasks | SUMMING, row)
    place = sums.hubs.places[side, actor]
    if place:
        if not is_sound(sums, place, size):
            afresh = sums.moments[SHIFTED]
            rescale(afresh, 0.0)
            sums.hubs.largest[place] = visit_list(view, sums, KEPT, side, actor, SUMMING, afresh)
            exchange(sums, side, place, afresh, False)
        exchange(sums, side, place, row, True)
        size += abs(sums.hubs.kept[place, 0]) + sums.hubs.largest[place]
    return size


@helper
def visit_slots(view: View, sums: Sums, slots: Array, is_all: bool, sign: float, tasks: int) -> float:
    """Visit some slots, or all, with sign times their weight. They are summed into TOTAL, and its size is returned."""
    ends = view.graph.ends
    size = 0.0
    for begin in range(0, len(slots), BLOCK):
        n = min(BLOCK, len(slots) - begin)
        some = slots[begin:]
        senders = ends[SENDER][begin:]
        receivers = ends[RECEIVER][begin:]
        if not is_all:
            senders = view.block[SENDER]
            receivers = view.block[RECEIVER]
            gather(ends[SENDER], some, n, senders)
            gather(ends[RECEIVER], some, n, receivers)
        is_in_range = load_dyads(view, sums, some, sign, n)
        for side in range(2 if tasks & PASSING else 0):
            if find_keepers(sums, side, some, senders if side == SENDER else receivers, n):
                _weigh_apart(view, sums, 1 - side, receivers if side == SENDER else senders, n)
                _tell_hubs(view, sums, side, some, view.work[LOG_RATE], ONES, n)
        if view.setup[0].first_stage != Stage.OF_DYAD:
            continue
        weigh(view, sums, SENDER, senders, n)
        weigh(view, sums, RECEIVER, receivers, n)
        if tasks & SUMMING:
            size += size_of_loaded(view, is_in_range, n)
            add_loaded(view, sums, NEITHER, n, sums.moments[TOTAL])
        if tasks & POSTING and is_all:
            post_run(view, sums.ledger, begin, n)
        elif tasks & POSTING:
            post_listed(view, sums.ledger, some, NEITHER, n)
    return size


@inline
def _weigh_apart(view: View, sums: Sums, side: int, actors: Array, n: int) -> None:
    """As `weigh`, but the actors' weights go to the row LOG_RATE, and the dyads' stay as they are."""
    gather(sums.weights[side], actors, n, view.work[LOG_RATE])
    load_parts(view, side, actors, n)


@inline
def settle_lag(view: View, sums: Sums, side: int, hub: int) -> None:
    """Take a hub's lag off the accounts of all the dyads that it keeps."""
    hubs = sums.hubs
    start, stop = row_of(hubs, KEPT + side, hub, view.setup[0].slots)
    for begin in range(start, stop, BLOCK):
        n = min(BLOCK, stop - begin)
        slots = hubs.pool[SLOT][begin:]
        load_dyads(view, sums, slots, -1.0, n)
        _weigh_apart(view, sums, 1 - side, hubs.pool[PARTNER][begin:], n)
        for k in range(n):
            hubs.block[k] = hubs.places[side, hub]
        post_lags(view, sums.ledger, slots, hubs.block, side, view.work[LOG_RATE], sums.moments[ONES], False, n)
