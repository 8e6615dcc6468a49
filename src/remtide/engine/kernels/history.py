"""Moving raw state through time. Fitting replays observed events with it, and simulation its own.

Each tracker follows the events with two cursors: those that have entered its window, and those that have left it.
An event is seen only after its own time point, so even a window that begins at age 0 takes it in a moment later.
Within one time point, ends come before starts.
"""

import numpy as np

from remtide.data.clock import TICK_SLACK
from remtide.effects.columns import Phase, Rule
from remtide.engine.kernels.graph import slot_for
from remtide.engine.kernels.holding import hold, note_elapsed, set_risk
from remtide.engine.kernels.layout import (
    ACTOR,
    ALLOWED,
    DONE,
    DYAD,
    EPOCH,
    LENGTH,
    NEEDS_ROOM,
    NO_REGISTER,
    PAUSED,
    RECEIVER,
    SENDER,
    SLOTS,
    History,
    Record,
)
from remtide.engine.kernels.rules import (
    add_to_support,
    average_partners,
    follow_attribute,
    followed_by,
    is_of_type,
    mark_time_point,
    rank_first,
    start_epoch,
    strengthen,
    tally,
    value_of,
    write,
)
from remtide.engine.kernels.successions import follow_time_point, reach_of_turns
from remtide.support.arrays import Array
from remtide.support.compiling import by_reference, helper, inline, kernel

ROUNDING = 2.3e-16  # times this close, relative to their size, are the same time
NEVER = np.inf
_CHANGES_PER_CALL = 1_000_000  # so that Ctrl-C is heard

# The most slots that one event lists, and changes that it logs; for paths and ranks, this many for each actor.
_REACH_OF_AN_EVENT = 6
_REACH_OF_A_TIME_POINT = 32  # beside that of its events


@inline
def tick_at(history: History, time: float, later: int) -> float:
    """The start of the tick that holds a time, or of the one so many ticks later. Exact times are their own."""
    status = history.status[0]
    ticks = history.ticks
    if status.resolution == 0:
        return time
    if len(ticks) == 0:
        count = np.floor((time - status.origin) / status.resolution + TICK_SLACK) + later
        # The maximum keeps the product from fusing with the sum, which would round unlike the clock.
        return status.origin + max(status.resolution * count, -1e308)
    # Months and days are nearly even, so the search starts just beyond where even ticks would put the time.
    at = min(max(int((time - ticks[0]) / status.resolution) + 2, 0), len(ticks) - 2)
    while at > 0 and ticks[at] > time:
        at -= 1
    return ticks[at + later]


@inline
def _comes_first(history: History, of_ends: bool, age: float) -> bool:
    """Whether something that is due at a time holds for that time's own events, as an end does for the starts."""
    return of_ends and age == 0 and not history.status[0].models_ends


@inline
def _due(history: History, of_ends: bool, cursor: int, age: float) -> float:
    """When the event, or the end, at this cursor passes an age."""
    status = history.status[0]
    if age == NEVER:
        return NEVER
    if not of_ends:
        return NEVER if cursor >= status.happened else tick_at(history, history.events[cursor].time + age, 1)
    if cursor >= (status.ended if status.models_ends else status.ends):
        return NEVER
    return tick_at(history, history.ends[cursor].time + age, 1 - int(_comes_first(history, of_ends, age)))


@helper
def next_change(history: History) -> float:
    """When raw state changes next, unless a new event comes first."""
    status = history.status[0]
    soonest = NEVER
    if status.scheduled < len(history.schedule):
        soonest = history.schedule[status.scheduled].time
    if status.models_ends and status.ended < status.ends:
        soonest = min(soonest, history.ends[status.ended].time)
    for tracker in history.trackers:
        entering = _due(history, tracker.phase == Phase.FINISHED, tracker.entered, tracker.enter)
        leaving = _due(history, tracker.phase != Phase.STARTED, tracker.left, tracker.leave)
        soonest = min(soonest, entering, leaving)
    return soonest


@inline
def _has_room(history: History, slots: int, changes: int) -> bool:
    """Whether so many more fit. The status is left with what is wanted, for Python to grow the arrays by."""
    status = history.status[0]
    status.wanted_slots = history.graph.used[SLOTS] + slots
    status.wanted_log = status.logged + changes
    return status.wanted_slots <= history.graph.ends.shape[1] and status.wanted_log <= len(history.log)


@inline
def _has_room_for_event(history: History, tracker: Record, event: Record, starts_epoch: bool) -> bool:
    actors = len(history.partners)
    listed = history.graph.used[SLOTS]
    slots = _REACH_OF_AN_EVENT
    if tracker.rule >= Rule.RANK:
        slots *= actors
    if tracker.second_support != tracker.support:
        slots *= 2
    changes = slots
    if tracker.rule == Rule.CYCLES:
        rows = history.graph.rows
        joined = min(rows[SENDER, event.sender, LENGTH] * rows[RECEIVER, event.receiver, LENGTH], actors * actors)
        slots += joined
        changes += joined + 2 * listed
    if starts_epoch:
        changes += listed + actors + 1
    return _has_room(history, slots, changes)


@inline
def _apply_event(history: History, tracker: Record, event: Record, sign: float, now: float) -> bool:
    """Let an event enter (`sign` 1) or leave (-1) one tracker. False, with nothing changed, if there is no room."""
    if tracker.rule == Rule.FUNCTION:
        tracker.is_outdated = True
        return True
    if tracker.phase == Phase.ONGOING and event.end == event.time:
        return True
    weight = 1.0 if tracker.phase == Phase.ONGOING else event.weight
    if tracker.duration_unit:
        weight *= (event.time - event.end) / tracker.duration_unit  # the record is that of its end
    amount = sign * _counted(tracker, weight)
    epoch = np.floor(event.time / (EPOCH * tracker.half_life)) if tracker.half_life else 0.0
    if not _has_room_for_event(history, tracker, event, epoch != tracker.epoch):
        return False
    if tracker.rule == Rule.HOLD:
        hold(history, event, sign)
        return True
    if tracker.rule == Rule.ELAPSED:
        note_elapsed(history, tracker, event, now)
        return True
    if tracker.half_life:
        if epoch != tracker.epoch:
            start_epoch(history, tracker, epoch)
        amount *= 2.0 ** ((event.time - epoch * EPOCH * tracker.half_life) / tracker.half_life)
    if is_of_type(event, tracker.type):
        _note_weight(history, weight)
        _add_to_dyad(history, tracker, tracker.support, event, amount)
    if tracker.second_support != tracker.support and is_of_type(event, tracker.second_type):
        _note_weight(history, weight)
        _add_to_paths(history, tracker, tracker.second_support, event, amount)
    return True


@inline
def _counted(tracker: Record, weight: float) -> float:
    """A binary form sums whole numbers, so that no rounding can leave a dyad a little above or at 0 by mistake."""
    return np.float64(weight > 0) if tracker.unique else weight


@inline
def _note_weight(history: History, weight: float) -> None:
    if weight > 0:
        history.status[0].least_weight = min(history.status[0].least_weight, weight)


@inline
def _add_to_paths(history: History, tracker: Record, support: int, event: Record, amount: float) -> None:
    strengthen(history, tracker, support, int(event.sender), int(event.receiver), amount)
    if not history.status[0].directed:
        strengthen(history, tracker, support, int(event.receiver), int(event.sender), amount)


@inline
def _add_to_dyad(history: History, tracker: Record, support: int, event: Record, amount: float) -> None:
    """The dyad of an event, or of a change to a network, gains this much weight."""
    if tracker.rule in (Rule.PATHS, Rule.CYCLES):
        _add_to_paths(history, tracker, support, event, amount)
        return
    if tracker.rule != Rule.RANK and support >= 0:
        amount = add_to_support(history, tracker, int(event.sender), int(event.receiver), amount)
    if tracker.network >= 0:
        tally(history, tracker, tracker.network, 0, amount, event.time)

    goes_both_ways = (tracker.at_sender and tracker.at_receiver) or not history.status[0].directed
    # The event as its sender sees it, and then as its receiver does.
    for side in range(2):
        actor = int(event.receiver if side == RECEIVER else event.sender)
        partner = int(event.sender if side == RECEIVER else event.receiver)
        if tracker.actor >= 0 and (tracker.at_receiver if side == RECEIVER else tracker.at_sender):
            if tracker.rule == Rule.PARTNERS:
                average_partners(history, tracker, actor)
            else:
                tally(history, tracker, tracker.actor, actor, amount, event.time)
        if tracker.dyad >= 0 and ((side == RECEIVER) == tracker.flip or goes_both_ways):
            if tracker.rule == Rule.RANK:
                rank_first(history, tracker, actor, partner, event.time)
            else:
                tally(history, tracker, tracker.dyad, slot_for(history.graph, actor, partner), amount, event.time)


@helper
def _follow_network(history: History, change: Record) -> bool:
    """Set a tie in the support of the tracker that reads its network. False, with nothing changed, without room."""
    for tracker in history.trackers:
        if change.register in (tracker.support, tracker.second_support):
            if not _has_room_for_event(history, tracker, change, False):
                return False
            old = value_of(history, change.register, slot_for(history.graph, change.sender, change.receiver))
            _note_weight(history, change.value)
            _add_to_dyad(history, tracker, change.register, change, _counted(tracker, change.value) - old)
    return True


@inline
def _apply_time_point(history: History, tracker: Record) -> bool:
    """The next time point takes the place of the one before, whose events are those from `left` up to `entered`."""
    status = history.status[0]
    events = followed_by(history, tracker)
    known = status.ends if tracker.phase == Phase.FINISHED else status.happened
    first = tracker.entered
    last = first
    while last < known and events[last].time == events[first].time:
        last += 1
    if tracker.rule == Rule.CLOCK and tracker.network >= 0:
        if not _has_room(history, 0, 1):
            return False
        write(history, tracker.network, 0, events[first].time)
    elif tracker.rule == Rule.CLOCK:
        status.clock = events[first].time
        _outdate_functions(history)
    elif tracker.rule == Rule.FOLLOWS:
        reach = reach_of_turns(history, tracker, first, last)
        if not _has_room(history, reach, reach):
            return False
        follow_time_point(history, tracker, first, last)
    else:
        reach = _REACH_OF_AN_EVENT * (last - tracker.left) + _REACH_OF_A_TIME_POINT
        if tracker.rule == Rule.OVERLAP:
            reach += 2 * min(reach, len(history.partners)) ** 2
        if not _has_room(history, reach, reach):
            return False
        mark_time_point(history, tracker, tracker.left, first, 0.0)
        mark_time_point(history, tracker, first, last, 1.0)
    tracker.left = first
    tracker.entered = last
    return True


@inline
def _apply_outside_changes(history: History, now: float) -> bool:
    status = history.status[0]
    while status.scheduled < len(history.schedule) and history.schedule[status.scheduled].time <= now:
        change = history.schedule[status.scheduled]
        if change.register == NO_REGISTER:
            _outdate_functions(history)
        elif not _apply_outside_change(history, change):
            return False
        status.scheduled += 1
    return True


@inline
def _apply_outside_change(history: History, change: Record) -> bool:
    register = history.registers[change.register]
    if not register.read:
        return _follow_network(history, change)
    changes = 1
    if register.scope == ACTOR:
        # Each tracker may keep a mean of the attribute for each of the actor's partners.
        rows = history.graph.rows
        changes += len(history.trackers) * (rows[SENDER, change.sender, LENGTH] + rows[RECEIVER, change.sender, LENGTH])
    if not _has_room(history, 1, changes):
        return False
    if history.status[0].holds and change.register <= ALLOWED:
        set_risk(history, change)
    elif register.scope == DYAD:
        write(history, change.register, slot_for(history.graph, change.sender, change.receiver), change.value)
    elif register.scope != ACTOR:
        write(history, change.register, 0, change.value)
    elif value_of(history, change.register, change.sender) != change.value:
        write(history, change.register, int(change.sender), change.value)
        follow_attribute(history, change.register, int(change.sender))
    return True


@inline
def _outdate_functions(history: History) -> None:
    if history.status[0].has_functions:
        for tracker in history.trackers:
            tracker.is_outdated = tracker.rule == Rule.FUNCTION


@inline
def _awaits_a_function(history: History) -> bool:
    awaits = False
    if history.status[0].has_functions:
        for tracker in history.trackers:
            awaits |= tracker.is_outdated
    return awaits


@kernel
def set_values(arrays: History, register: int, ends: Array, values: Array) -> None:
    """Write what a function of the history gave, for the dyads `ends` [side, row]. An actor is given as a sender."""
    history = by_reference(arrays)
    is_of_dyads = history.registers[register].scope == DYAD
    for row in range(len(values)):
        index = slot_for(history.graph, ends[SENDER, row], ends[RECEIVER, row]) if is_of_dyads else ends[SENDER, row]
        write(history, register, index, values[row])


@helper
def catch_up(history: History, now: float, inclusive: bool) -> bool:
    """Apply all that is due before `now`, or at it if `inclusive`. False if Python is needed first."""
    if not _apply_outside_changes(history, now):
        return False
    at_now = now + abs(now) * ROUNDING
    limit = at_now if inclusive else np.nextafter(now - abs(now) * ROUNDING, -NEVER)
    for tracker in history.trackers:
        ends_enter = tracker.phase == Phase.FINISHED
        ends_leave = tracker.phase != Phase.STARTED
        enters_until = at_now if _comes_first(history, ends_enter, tracker.enter) else limit
        leaves_until = at_now if _comes_first(history, ends_leave, tracker.leave) else limit
        while True:
            entering = _due(history, ends_enter, tracker.entered, tracker.enter)
            leaving = _due(history, ends_leave, tracker.left, tracker.leave)
            if entering > enters_until and leaving > leaves_until:
                break
            if tracker.rule >= Rule.REPEAT:
                if not _apply_time_point(history, tracker):
                    return False
                continue
            enters = entering <= enters_until and (entering <= leaving or leaving > leaves_until)
            records = history.ends if (ends_enter if enters else ends_leave) else history.events
            event = records[tracker.entered if enters else tracker.left]
            if not _apply_event(history, tracker, event, 1.0 if enters else -1.0, now):
                return False
            if enters:
                tracker.entered += 1
            else:
                tracker.left += 1
    return not _awaits_a_function(history)


@inline
def _next_counted(history: History) -> int:
    """Its position among the events, or among the ends if those are modelled."""
    status = history.status[0]
    return status.ended if status.models_ends else status.happened


@inline
def _current_step(history: History, steps: Array, batch: int, without_events: bool) -> Record:
    """The last step, if nothing has changed since it began and it is `without_events` where asked. Else a new one."""
    status = history.status[0]
    last = steps[max(status.steps - 1, 0)]
    is_unchanged = last.logged == status.logged and last.clock == status.clock and last.batch == batch
    if status.steps and is_unchanged and not (without_events and last.count):
        return last
    step = steps[status.steps]
    status.steps += 1
    step.logged = status.logged
    step.clock = status.clock
    step.slots = history.graph.used[SLOTS]
    step.batch = batch
    step.exposure = 0.0
    step.first = _next_counted(history)
    step.count = 0
    step.degrees = 0
    return step


@inline
def _record_event(history: History, steps: Array, batch: int) -> None:
    """Add the next event, or the next end, to the present step."""
    status = history.status[0]
    step = _current_step(history, steps, batch, status.one_event_a_step)
    step.time = status.now
    step.first = _next_counted(history) - step.count
    step.count += 1
    event = (history.ends if status.models_ends else history.events)[_next_counted(history)]
    rows = history.graph.rows
    degrees = rows[SENDER, event.sender, LENGTH] + rows[RECEIVER, event.receiver, LENGTH]
    step.degrees = min(step.degrees + degrees, step.slots)


@kernel
def replay(arrays: History, segments: Array, until: float, steps: Array) -> int:
    """Advance to `until`, recording a step for each unchanged stretch of the observed segments.

    Each round takes the events at `now`, which see the state as it was just before them. It then lets them change
    that state, and moves on to the next moment at which anything happens.

    Args:
        arrays: The history, whose status says where to go on from.
        segments: [segment] of `data.period.SEGMENT`, in time order.
        until: No event at this time or later is taken.
        steps: [step] of STEP, filled from the status's `steps` on.

    Returns:
        DONE; or NEEDS_ROOM or PAUSED, after which the same call goes on where this one stopped.
    """
    history = by_reference(arrays)
    status = history.status[0]
    pause_at = status.logged + _CHANGES_PER_CALL
    while status.now < until:
        now = status.now
        # On a coarse clock, what is due at the start of a tick holds for that tick's events.
        if status.steps + 2 > len(steps) or not catch_up(history, now, status.resolution > 0):
            return NEEDS_ROOM
        if status.logged > pause_at:
            return PAUSED

        while status.segment < len(segments) and segments[status.segment].end <= now:
            status.segment += 1
        is_observed = False
        batch = 0
        following = until
        if status.segment < len(segments):
            segment = segments[status.segment]
            is_observed = segment.begin <= now
            batch = segment.batch
            following = min(until, segment.end if is_observed else segment.begin)

        while True:
            is_an_end = status.models_ends and status.ended < status.ends and history.ends[status.ended].time <= now
            if not (is_an_end or (status.happened < status.events and history.events[status.happened].time <= now)):
                break
            if is_observed and is_an_end == status.models_ends:
                if status.steps + 2 > len(steps):
                    return NEEDS_ROOM
                _record_event(history, steps, batch)
            if is_an_end:
                status.ended += 1
            else:
                status.happened += 1
        if not catch_up(history, now, True):
            return NEEDS_ROOM

        change = next_change(history)
        if status.happened < status.events:
            following = min(following, history.events[status.happened].time)
        if status.models_ends and status.ended < status.ends:
            following = min(following, history.ends[status.ended].time)
        # An event whose age is the window's length, but for rounding, is still inside it.
        if change < following - abs(following) * ROUNDING:
            following = change
        has_candidates = status.going_on > 0 or not status.models_ends
        if is_observed and has_candidates and following > np.nextafter(now, NEVER):
            step = _current_step(history, steps, batch, False)
            step.exposure += following - now
            if step.count == 0:
                step.time = now if status.resolution else following
        status.now = following
    return DONE
