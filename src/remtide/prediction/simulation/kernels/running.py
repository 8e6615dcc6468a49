"""Simulating events one after another.

Between changes of raw state every rate is constant, since decay and recency are held as they were at the last time
point. So the wait for the next candidate is exponential. A wait that would pass the next change is cut there and drawn
again, which its lack of memory allows.
"""

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import log_sum
from remtide.engine.kernels.history import ROUNDING, catch_up, next_change, tick_at
from remtide.engine.kernels.layout import (
    BLOCK,
    DONE,
    EXPLODED,
    LOG_RATE,
    NEEDS_ROOM,
    PAUSED,
    SENDER,
    SLOTS,
    History,
    Record,
    View,
)
from remtide.engine.kernels.parts import actor_log_weight, clear_dirty, load_row, refresh_dirty, refresh_stale, seek
from remtide.engine.kernels.spread import measure_spread
from remtide.engine.kernels.values import set_clock, set_spread
from remtide.likelihoods.kernels.random import uniform
from remtide.prediction.simulation.kernels.proposals import Proposals, enter_layer, propose, update_bounds
from remtide.prediction.simulation.kernels.sampling import pick
from remtide.support.arrays import Array
from remtide.support.compiling import by_reference, helper, inline, kernel

# Work is counted in dyads visited, and only so that the kernel returns in time for Ctrl-C to be heard.
_WORK_PER_CALL = 30_000_000
_WORK_PER_PROPOSAL = 50

# Thinning gives way to direct draws after so many rejections in a row, and one more for every few dyads.
_MOST_REJECTIONS = 200
_DYADS_PER_REJECTION = 10

# An explosion shows long before the limit on events: in waits too short for the clock, or for the time that is left.
_RACING_EVENTS = 500
_SHORTEST_WAIT = 4 * ROUNDING  # relative to the time
_RACING_EXCESS = 1e4  # times the limit, at the present pace

# Why `advance` returned, beside the reasons of any kernel.
REACHED = PAUSED + 1  # the time that the progress stops at
MADE = PAUSED + 2  # an event


@helper
def refresh_view(view: View, proposals: Proposals, chooser: int) -> bool:
    """Standardise, and read the view's parts again. True if time alone has moved some of them."""
    if len(proposals.spread):
        measure_spread(view, view.setup[0].slots, chooser, proposals.spread)
        set_spread(view, proposals.spread)
    was_stale = refresh_stale(view)
    refresh_dirty(view)
    return was_stale


@inline
def _follow_history(history: History, view: View, proposals: Proposals, coef: Array) -> int:
    """Let the view and the bounds take in the history's log, which is then emptied. Returns the work that it took."""
    status = history.status[0]
    setup = view.setup[0]
    progress = proposals.progress[0]
    seek(view, history.log, status.logged, history.graph.used[SLOTS], False)
    work = status.logged
    status.logged = 0
    setup.position = 0
    set_clock(view, status.clock)
    progress.rebuild |= refresh_view(view, proposals, setup.actors)
    if progress.rebuild or len(proposals.spread):
        work += setup.slots + setup.actors
    if setup.first_stage == Stage.OF_DYAD:
        update_bounds(view, proposals, coef)
    else:
        clear_dirty(view)
        progress.rebuild = False
        progress.direct = True
    return work


@inline
def follow_raw_state(history: History, view: View) -> None:
    """For a view of which only raw state is read, so that it needs nothing from the log."""
    history.status[0].logged = 0
    view.setup[0].slots = history.graph.used[SLOTS]
    set_clock(view, history.status[0].clock)


@helper
def row_log_rates(view: View, sender: int, blank: float, cap: float, exogenous: float, out: Array) -> None:
    """out [receiver] = exogenous + min(blank + log B + log D, cap)"""
    for begin in range(0, view.setup[0].actors, BLOCK):
        for i in range(load_row(view, sender, begin)):
            out[begin + i] = exogenous + min(blank + view.work[LOG_RATE, i], cap)


@inline
def _total_directly(view: View, proposals: Proposals, coef: Array) -> None:
    """Every sender's exact rate: for the actor-oriented model, and where thinning rejects too much."""
    progress = proposals.progress[0]
    setup = view.setup[0]
    actors = setup.actors
    dyads_compete = setup.first_stage == Stage.OF_DYAD
    layers = setup.layers if dyads_compete else 1
    for layer in range(layers):
        exogenous, blank = enter_layer(view, coef, setup.first_stage, layer, actors)
        for sender in range(actors):
            with_sender = blank + actor_log_weight(view, view.coef, SENDER, sender)
            if dyads_compete:
                row_log_rates(view, sender, with_sender, progress.cap, exogenous, proposals.receiver_logs)
                proposals.sender_logs[layer * actors + sender] = log_sum(proposals.receiver_logs, actors)
            else:
                proposals.sender_logs[sender] = exogenous + min(with_sender, progress.cap)
    progress.log_total = log_sum(proposals.sender_logs, layers * actors)
    progress.direct = True


@inline
def _draw_directly(view: View, proposals: Proposals, coef: Array) -> bool:
    """Draw a sender by its exact rate and then its receiver, into the progress. False if it has no one to choose.

    The layer is drawn with the sender where dyads compete, and otherwise with the receiver.
    """
    progress = proposals.progress[0]
    setup = view.setup[0]
    actors = setup.actors
    dyads_compete = setup.first_stage == Stage.OF_DYAD
    candidates = actors * setup.layers if dyads_compete else actors
    chosen = max(pick(proposals.sender_logs, candidates, uniform(proposals.random)), 0)
    progress.layer = chosen // actors
    progress.sender = chosen % actors
    _, blank = enter_layer(view, coef, setup.first_stage, progress.layer, actors)
    with_sender = blank + actor_log_weight(view, view.coef, SENDER, progress.sender)

    log_rates = proposals.receiver_logs
    if dyads_compete:
        row_log_rates(view, progress.sender, with_sender, progress.cap, 0.0, log_rates)
        candidates = actors
    else:
        refresh_view(view, proposals, progress.sender)
        for layer in range(setup.layers):
            exogenous, blank = enter_layer(view, coef, Stage.OF_RECEIVER, layer, progress.sender)
            row_log_rates(view, progress.sender, blank, np.inf, exogenous, log_rates[layer * actors :])
        candidates = actors * setup.layers
    chosen = pick(log_rates, candidates, uniform(proposals.random))
    if chosen < 0:
        return False
    progress.layer += chosen // actors
    progress.receiver = chosen % actors
    return True


@inline
def record_event(history: History, time: float, sender: int, receiver: int, layer: int, mark: Record) -> None:
    """What the model does not choose is that of the `mark`: its weight and duration, and its type without a layer."""
    status = history.status[0]
    event = history.events[status.events]
    event.time = tick_at(history, time, 0)
    event.sender = sender if status.directed else min(sender, receiver)
    event.receiver = receiver if status.directed else max(sender, receiver)
    event.weight = mark.weight
    event.type = layer if layer >= 0 else mark.type
    event.message = 0
    event.end = event.time
    status.events += 1
    status.happened = status.events
    if status.holds and mark.end == np.inf:
        event.end = np.inf
    elif status.holds and mark.end > mark.time:
        record_end(history, status.events - 1, event.time + (mark.end - mark.time))


@helper
def record_end(history: History, position: int, time: float) -> None:
    """Let the event at this position end. Its end takes its place among those that are still to come."""
    status = history.status[0]
    event = history.events[position]
    # Months are nearly even, so the nearest tick is the one that is meant.
    event.end = tick_at(history, max(time, event.time + _SHORTEST_WAIT * abs(event.time)) + status.resolution / 2, 0)
    at = status.ends
    while at > 0 and history.ends[at - 1].time > event.end:
        history.ends[at] = history.ends[at - 1]
        at -= 1
    history.ends[at] = event
    history.ends[at].time = event.end
    history.ends[at].end = event.time
    status.ends += 1


@helper
def _is_taken(history: History, progress: Record) -> bool:
    """Whether an event of the present tick holds the candidate. The rates know of that only from the next tick on."""
    status = history.status[0]
    tick = tick_at(history, progress.now, 0)
    for position in range(status.events - 1, -1, -1):
        event = history.events[position]
        if event.time != tick:
            break
        is_same = event.sender == progress.sender and event.receiver == progress.receiver
        is_reversed = event.sender == progress.receiver and event.receiver == progress.sender
        shares_an_actor = progress.sender in (event.sender, event.receiver) or progress.receiver in (
            event.sender,
            event.receiver,
        )
        clashes = shares_an_actor if status.one_at_a_time else is_same or (is_reversed and not status.directed)
        if clashes and event.end > event.time:
            return True
    return False


@inline
def _record(history: History, proposals: Proposals, marks: Array) -> None:
    """Make the last candidate an event."""
    progress = proposals.progress[0]
    mark = marks[int(uniform(proposals.random) * len(marks))]
    layer = progress.layer if len(proposals.layer_logs) > 1 else -1
    record_event(history, progress.now, progress.sender, progress.receiver, layer, mark)
    progress.made += 1
    progress.in_batch += 1
    progress.rejected = 0


@inline
def _is_racing(progress: Record, end: float) -> bool:
    mean_wait = np.exp(-progress.log_total)
    if mean_wait < _SHORTEST_WAIT * abs(progress.now):
        return True
    return end < np.inf and mean_wait * _RACING_EXCESS * progress.most_in_batch < end - progress.now


@helper
def advance(
    history: History,
    view: View,
    proposals: Proposals,
    segments: Array,
    coefs: Array,
    caps: Array,
    times: Array,
    marks: Array,
) -> int:
    """Go on through the segments from where the progress stands, adding events to the history.

    Args:
        segments: [segment] of `data.period.SEGMENT`: the observed time.
        coefs: [batch, term]
        caps: [batch]: the bound on feedback, or infinity.
        times: [event]: with ordinal timing, events happen at these and nowhere else. A time at which no dyad is at risk
            is passed over.
        marks: Events that lend their weights, types and durations.

    Returns:
        DONE or EXPLODED. After any other outcome the same call goes on where this one stopped.
    """
    setup = view.setup[0]
    progress = proposals.progress[0]
    dyads = setup.actors * setup.actors * setup.layers
    work = 0
    while progress.segment < len(segments) and progress.made + progress.passed < progress.most:
        segment = segments[progress.segment]
        progress.now = times[progress.made + progress.passed] if setup.ordinal else max(progress.now, segment.begin)
        if progress.now >= progress.until:
            return REACHED
        if progress.now >= segment.end:
            progress.segment += 1
            continue
        if segment.batch != progress.batch:
            progress.batch = segment.batch
            progress.in_batch = 0
            progress.cap = caps[segment.batch]
            progress.rebuild = True
        if progress.in_batch >= progress.most_in_batch or progress.racing >= _RACING_EVENTS:
            return EXPLODED
        if history.status[0].events == len(history.events):
            return NEEDS_ROOM
        if work > _WORK_PER_CALL:
            return PAUSED

        # Bring the rates up to date.
        coef = coefs[progress.batch]
        constant_until = next_change(history)
        needs_exact_total = not progress.direct and progress.rejected > _MOST_REJECTIONS + dyads // _DYADS_PER_REJECTION
        if progress.rebuild or constant_until <= progress.now:
            if not catch_up(history, progress.now, True):
                return NEEDS_ROOM
            work += _follow_history(history, view, proposals, coef)
            constant_until = next_change(history)
            needs_exact_total = progress.direct
        if needs_exact_total:
            _total_directly(view, proposals, coef)
            work += dyads if setup.first_stage == Stage.OF_DYAD else setup.actors
        work += _WORK_PER_PROPOSAL + (setup.actors if progress.direct else 0)

        # Wait for the next candidate.
        if not setup.ordinal:
            constant_until = min(constant_until, segment.end, progress.until)
            wait = -np.log(uniform(proposals.random)) * np.exp(-progress.log_total)
            # A time within rounding of the next tick counts as that tick, which may lie beyond the segment.
            if not (progress.now + wait < constant_until and tick_at(history, progress.now + wait, 0) < segment.end):
                progress.now = constant_until
                continue
            progress.now += wait
        elif not progress.log_total > -np.inf:
            progress.passed += 1
            continue

        accepted = _draw_directly(view, proposals, coef) if progress.direct else propose(view, proposals, coef)
        if accepted and history.status[0].holds and _is_taken(history, progress):
            progress.passed += setup.ordinal and progress.rejected > _MOST_REJECTIONS + dyads
            accepted = False
        if accepted:
            _record(history, proposals, marks)
            is_racing = not setup.ordinal and _is_racing(progress, segment.end)
            progress.racing = progress.racing + 1 if is_racing else 0
            if progress.pauses:
                return MADE
        else:
            progress.rejected += 1
    return DONE


@kernel
def run_events(
    history: History,
    view: View,
    proposals: Proposals,
    segments: Array,
    coefs: Array,
    caps: Array,
    times: Array,
    marks: Array,
) -> int:
    """`advance`, for events that need nothing else."""
    return advance(
        by_reference(history), by_reference(view), by_reference(proposals), segments, coefs, caps, times, marks
    )
