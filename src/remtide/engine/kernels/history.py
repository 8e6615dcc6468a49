"""Moving raw state through time. Fitting replays observed events with it, and simulation its own."""

from typing import Any

import numpy as np

from remtide.data.clock import TICK_SLACK
from remtide.effects.columns import Rule
from remtide.engine.kernels.graph import slot_for
from remtide.engine.kernels.layout import ACTOR, DONE, DYAD, EPOCH, NEEDS_ROOM, PAUSED, History
from remtide.engine.kernels.rules import counts_for, mark_time_point, rank_first, start_epoch, strengthen, tally, write
from remtide.support.arrays import Array
from remtide.support.compiling import by_reference, helper, inline, kernel

ROUNDING = 2.3e-16  # times this close, relative to their size, are the same time
_CHANGES_A_CALL = 1_000_000  # so that Ctrl-C is heard
NEVER = np.inf


@inline
def tick_at(h: History, time: float, later: int) -> float:
    """The start of the tick that holds a time, or of a later tick. Exact times are their own."""
    status = h.status[0]
    if status.resolution == 0:
        return time
    if len(h.ticks) == 0:
        count = np.floor((time - status.origin) / status.resolution + TICK_SLACK) + later
        # The maximum keeps the product from fusing with the sum, which would round unlike the clock.
        return status.origin + max(status.resolution * count, -1e308)
    at = min(max(int((time - h.ticks[0]) / status.resolution) + 2, 0), len(h.ticks) - 2)
    while at > 0 and h.ticks[at] > time:
        at -= 1
    return h.ticks[at + later]


@inline
def _due(h: History, cursor: int, age: float) -> float:
    """When the event at this cursor passes an age."""
    if cursor >= h.status[0].seen or age == NEVER:
        return NEVER
    return tick_at(h, h.events[cursor].time + age, 1)


@helper
def next_change(h: History) -> float:
    """When raw state changes next, unless a new event comes first."""
    status = h.status[0]
    soonest = h.schedule[status.scheduled].time if status.scheduled < len(h.schedule) else NEVER
    for tracker in h.trackers:
        soonest = min(soonest, _due(h, tracker.entered, tracker.enter), _due(h, tracker.left, tracker.leave))
    return soonest


@inline
def _has_room(h: History, slots: int, changes: int) -> bool:
    status = h.status[0]
    status.wanted_slots, status.wanted_log = h.graph.used[0] + slots, status.logged + changes
    return status.wanted_slots <= h.graph.ends.shape[1] and status.wanted_log <= len(h.log)


@inline
def _apply_event(h: History, tracker: Any, event: Any, sign: float) -> bool:
    status, actors = h.status[0], len(h.partners)
    a, b = int(event.sender), int(event.receiver)
    reach = 4 if tracker.rule <= Rule.STAMP else 4 * actors
    if tracker.rule == Rule.CYCLES:
        reach += min(h.graph.rows[0, a, 1] * h.graph.rows[1, b, 1], actors * actors)
    changes = reach + (2 * h.graph.used[0] if tracker.rule == Rule.CYCLES else 0)
    amount = sign * event.weight
    epoch = np.floor(event.time / (EPOCH * tracker.half_life)) if tracker.half_life else 0.0
    if not _has_room(h, reach, changes + (h.graph.used[0] + actors + 1) * (epoch != tracker.epoch)):
        return False
    if tracker.half_life:
        if epoch != tracker.epoch:
            start_epoch(h, tracker, epoch)
        amount *= 2.0 ** ((event.time - epoch * EPOCH * tracker.half_life) / tracker.half_life)
    if not counts_for(tracker, event):
        return True
    if event.weight > 0:
        status.least_weight = min(status.least_weight, event.weight)
    if tracker.network >= 0:
        tally(h, tracker, tracker.network, 0, amount, event.time)
    for end in range(2):
        i, j = (b, a) if end else (a, b)
        if tracker.actor >= 0 and (tracker.at_receiver if end else tracker.at_sender):
            tally(h, tracker, tracker.actor, i, amount, event.time)
        if tracker.rule in (Rule.PATHS, Rule.CYCLES):
            if end == 0 or not status.directed:
                strengthen(h, tracker, i, j, amount)
        elif tracker.dyad >= 0 and (end == tracker.flip or not status.directed):
            if tracker.rule == Rule.RANK:
                rank_first(h, tracker, i, j, event.time)
            else:
                tally(h, tracker, tracker.dyad, slot_for(h.graph, i, j), amount, event.time)
    return True


@inline
def _apply_time_point(h: History, tracker: Any) -> bool:
    """The next time point takes the place of the one before, which `left` points to."""
    first = last = tracker.entered
    while last < h.status[0].seen and h.events[last].time == h.events[first].time:
        last += 1
    if tracker.rule == Rule.CLOCK:
        h.status[0].clock = h.events[first].time
    else:
        reach = 4 * (last - tracker.left) + 32
        if tracker.rule == Rule.OVERLAP:
            reach += 2 * min(reach, len(h.partners)) ** 2
        if not _has_room(h, reach, reach):
            return False
        mark_time_point(h, tracker, tracker.left, first, 0.0)
        mark_time_point(h, tracker, first, last, 1.0)
    tracker.left, tracker.entered = first, last
    return True


@helper
def catch_up(h: History, now: float, inclusive: bool) -> bool:
    """Apply all that is due before `now`, or at it if `inclusive`. False if the arrays must grow first."""
    status = h.status[0]
    while status.scheduled < len(h.schedule) and h.schedule[status.scheduled].time <= now:
        if not _has_room(h, 1, 1):
            return False
        change = h.schedule[status.scheduled]
        scope = h.registers[change.register].scope
        index = int(change.sender) if scope == ACTOR else 0
        if scope == DYAD:
            index = slot_for(h.graph, change.sender, change.receiver)
        write(h, change.register, index, change.value)
        status.scheduled += 1
    limit = now + abs(now) * ROUNDING if inclusive else np.nextafter(now - abs(now) * ROUNDING, -NEVER)
    for tracker in h.trackers:
        while True:
            entering, leaving = _due(h, tracker.entered, tracker.enter), _due(h, tracker.left, tracker.leave)
            if min(entering, leaving) > limit:
                break
            if tracker.rule >= Rule.REPEAT:
                if not _apply_time_point(h, tracker):
                    return False
                continue
            enters = entering <= leaving
            if not _apply_event(
                h, tracker, h.events[tracker.entered if enters else tracker.left], 1.0 if enters else -1.0
            ):
                return False
            tracker.entered += enters
            tracker.left += not enters
    return True


@inline
def _current_step(h: History, steps: Array, batch: int, fresh: bool) -> Any:
    """The last step if nothing has changed since it began, else a new one."""
    status = h.status[0]
    last = steps[max(status.steps - 1, 0)]
    same = last.logged == status.logged and last.clock == status.clock and last.batch == batch
    if status.steps and same and not (fresh and last.count):
        return last
    step = steps[status.steps]
    status.steps += 1
    step.logged, step.clock, step.slots, step.batch = status.logged, status.clock, h.graph.used[0], batch
    step.exposure, step.first, step.count, step.degrees = 0.0, status.seen, 0, 0
    return step


@kernel
def replay(history: History, segments: Array, until: float, steps: Array) -> int:
    """Advance to `until`, recording a step for each unchanged stretch of the observed segments."""
    h = by_reference(history)
    status = h.status[0]
    pause = status.logged + _CHANGES_A_CALL
    while status.now < until:
        now = status.now
        if status.steps + 2 > len(steps) or not catch_up(h, now, status.resolution > 0):
            return NEEDS_ROOM
        if status.logged > pause:
            return PAUSED
        while status.segment < len(segments) and segments[status.segment].end <= now:
            status.segment += 1
        inside, batch, following = False, 0, until
        if status.segment < len(segments):
            segment = segments[status.segment]
            inside, batch = segment.begin <= now, segment.batch
            following = min(until, segment.end if inside else segment.begin)
        while status.seen < status.events and h.events[status.seen].time <= now:
            if inside:
                if status.steps + 2 > len(steps):
                    return NEEDS_ROOM
                step = _current_step(h, steps, batch, status.one_event_a_step)
                step.time, step.first = now, status.seen - step.count
                step.count += 1
                event = h.events[status.seen]
                degrees = h.graph.rows[0, event.sender, 1] + h.graph.rows[1, event.receiver, 1]
                step.degrees = min(step.degrees + degrees, step.slots)
            status.seen += 1
        if not catch_up(h, now, True):
            return NEEDS_ROOM
        change = next_change(h)
        if status.seen < status.events:
            following = min(following, h.events[status.seen].time)
        # An event whose age is the window's length, but for rounding, is still inside it.
        if change < following - abs(following) * ROUNDING:
            following = change
        if inside and following > np.nextafter(now, NEVER):
            step = _current_step(h, steps, batch, False)
            step.exposure += following - now
            if step.count == 0:
                step.time = now if status.resolution else following
        status.now = following
    return DONE
