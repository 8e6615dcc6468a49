"""Putting events whose dyads are already drawn in the order that the model favours.

The events come with provisional times. A pool holds the next few hundred. Each time goes to one of those, in proportion
to how much its rate has risen since it entered the pool: a reply follows at once if the model says so. The events of a
message stay together. Nothing is added or lost, so feedback cannot run away.
"""

from typing import NamedTuple

from remtide.engine.kernels.arithmetic import log_sum
from remtide.engine.kernels.history import catch_up
from remtide.engine.kernels.layout import BLOCK, DONE, DYAD, NEEDS_ROOM, PAUSED, RECEIVER, SENDER, VALUE, History, View
from remtide.engine.kernels.parts import listed_slot
from remtide.engine.kernels.spread import measure_spread
from remtide.engine.kernels.values import read_term, set_layer, set_spread
from remtide.likelihoods.kernels.random import uniform
from remtide.prediction.simulation.kernels.running import follow_raw_state, record_event
from remtide.prediction.simulation.kernels.sampling import pick
from remtide.support.arrays import Array, record_type
from remtide.support.compiling import by_reference, inline, kernel

_MESSAGES_PER_CALL = 20_000  # so that Ctrl-C is heard
_WIDEST_RISE = 300.0  # in a log rate

# A message's events stand together, and it has its first one's time.
PLANNED = record_type(
    ("time", "f8"),
    ("sender", "i4"),
    ("receiver", "i4"),
    ("batch", "i4"),
    ("stretch", "i4"),  # events trade times only within one, since the batch or the risk set changes between them
    ("size", "i4"),  # of the message that it begins, or 0
)

ORDERING = record_type(
    ("entered", "i8"),  # of the planned events
    ("placed", "i8"),  # the first event of the message whose time is given next
    ("members", "i8"),  # messages in the pool
    ("slots", "i8"),  # that were listed when the factors were last standardised
    ("messages", "i8"),  # that have been placed since
)


class Pool(NamedTuple):
    progress: Array  # [1] of ORDERING
    random: Array  # [1]: the state of `uniform`
    members: Array  # [BLOCK]: each message's first planned event, which stands for it
    first_logs: Array  # [BLOCK]: its log rate when it entered
    logs: Array  # [BLOCK]: how far that has risen
    by_layer: Array  # [BLOCK, layer]: its log rate now
    spread: Array  # [standardised factor, (mean, 1 / standard deviation)]


@inline
def _follow_history(history: History, view: View, pool: Pool, chooser: int) -> None:
    setup = view.setup[0]
    progress = pool.progress[0]
    follow_raw_state(history, view)
    # Standardising costs every listed dyad and hardly changes an order, so it is done only as often as is cheap.
    if len(pool.spread) and progress.messages * BLOCK >= progress.slots:
        measure_spread(view, setup.slots, chooser, pool.spread)
        progress.slots = setup.slots
        progress.messages = 0
    set_spread(view, pool.spread)


@inline
def _read_pool(view: View, pool: Pool, planned: Array, coef: Array) -> None:
    """Fill in `by_layer`. What all the members share is left out."""
    members = pool.progress[0].members
    senders = view.block[SENDER]
    receivers = view.block[RECEIVER]
    slots = view.block[DYAD]
    values = view.work[VALUE]
    for i in range(members):
        senders[i] = planned[pool.members[i]].sender
        receivers[i] = planned[pool.members[i]].receiver
        slots[i] = listed_slot(view, senders[i], receivers[i])
    for layer in range(view.setup[0].layers):
        set_layer(view, layer)
        for i in range(members):
            pool.by_layer[i, layer] = 0.0
        for p in range(len(view.terms)):
            term = view.terms[p]
            read_term(view, term, senders, receivers, slots, members, values)
            for i in range(members):
                pool.by_layer[i, layer] += coef[p] * (term.gain * values[i] + term.shift)


@kernel
def order_events(
    history_arrays: History, view_arrays: View, pool_arrays: Pool, planned: Array, coefs: Array, marks: Array
) -> int:
    """Go on from where the pool's progress stands, adding events to the history, which has room for them all.

    Args:
        planned: [event] of PLANNED, in the order of time.
        coefs: [batch, term]
        marks: Events that lend their weights, types and durations.

    Returns:
        DONE; or NEEDS_ROOM or PAUSED, after which the same call goes on where this one stopped.
    """
    history = by_reference(history_arrays)
    view = by_reference(view_arrays)
    pool = by_reference(pool_arrays)
    progress = pool.progress[0]
    layers = view.setup[0].layers
    for _ in range(_MESSAGES_PER_CALL):
        if progress.placed == len(planned):
            return DONE
        turn = planned[progress.placed]
        if not catch_up(history, turn.time, True):
            return NEEDS_ROOM
        _follow_history(history, view, pool, turn.sender)

        earlier_members = progress.members
        while progress.members < BLOCK and progress.entered < len(planned):
            if planned[progress.entered].stretch != turn.stretch:
                break
            pool.members[progress.members] = progress.entered
            progress.members += 1
            progress.entered += planned[progress.entered].size
        _read_pool(view, pool, planned, coefs[turn.batch])

        # Terms that are the same for all, such as the calendar, raise every member. Newcomers start level with them.
        shared_rise = 0.0
        for i in range(progress.members):
            pool.logs[i] = log_sum(pool.by_layer[i], layers)
            if i < earlier_members:
                shared_rise += (pool.logs[i] - pool.first_logs[i]) / earlier_members
        for i in range(progress.members):
            if i >= earlier_members:
                pool.first_logs[i] = pool.logs[i] - shared_rise
            pool.logs[i] = min(max(pool.logs[i] - pool.first_logs[i], -_WIDEST_RISE), _WIDEST_RISE)

        chosen = max(pick(pool.logs, progress.members, uniform(pool.random)), 0)
        layer = max(pick(pool.by_layer[chosen], layers, uniform(pool.random)), 0) if layers > 1 else -1
        mark = marks[int(uniform(pool.random) * len(marks))]
        first = pool.members[chosen]
        for event in planned[first : first + planned[first].size]:
            record_event(history, turn.time, event.sender, event.receiver, layer, mark)
        progress.members -= 1
        pool.members[chosen] = pool.members[progress.members]
        pool.first_logs[chosen] = pool.first_logs[progress.members]
        progress.placed += turn.size
        progress.messages += 1
    return PAUSED
