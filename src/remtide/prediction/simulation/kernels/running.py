"""Simulating events one after another."""

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.kernels.history import ROUNDING, catch_up, next_change, tick_at
from remtide.engine.kernels.layout import BLOCK, DONE, EXPLODED, LOG_RATE, NEEDS_ROOM, PAUSED, SENDER, History, View
from remtide.engine.kernels.parts import actor_log_weight, clear_dirty, read_row, refresh_dirty, refresh_stale, seek
from remtide.engine.kernels.spread import measure_spread
from remtide.engine.kernels.values import set_clock, set_spread
from remtide.prediction.simulation.kernels.chance import pick, uniform
from remtide.prediction.simulation.kernels.proposals import Proposals, levels, propose, update_bounds
from remtide.support.arrays import Array
from remtide.support.compiling import by_reference, helper, inline, kernel

_WORK_A_CALL = 30_000_000  # dyads; so that Ctrl-C is heard
_RACING_EVENTS = 500


@helper
def _read_state(v: View, q: Proposals, focus: int) -> bool:
    """Refresh the view's parts. True if time alone has moved some of them."""
    if len(q.spread):
        measure_spread(v, v.setup[0].slots, focus, q.spread)
        set_spread(v, q.spread)
    stale = refresh_stale(v)
    refresh_dirty(v)
    return stale


@helper
def _row_logs(v: View, sender: int, level: float, cap: float, calendar: float, out: Array) -> None:
    for begin in range(0, v.setup[0].actors, BLOCK):
        for i in range(read_row(v, sender, begin)):
            out[begin + i] = calendar + min(level + v.work[LOG_RATE, i], cap)


@inline
def _total_directly(v: View, q: Proposals, coef: Array) -> None:
    """Every sender's exact rate: for the actor-oriented model, and where thinning rejects too much."""
    run, setup = q.run[0], v.setup[0]
    actors, layers = setup.actors, setup.layers if setup.first_stage == Stage.TIE else 1
    for layer in range(layers):
        calendar, network = levels(v, coef, setup.first_stage, layer, actors)
        for sender in range(actors):
            own = network + actor_log_weight(v, v.coef, SENDER, sender)
            if setup.first_stage == Stage.TIE:
                _row_logs(v, sender, own, run.cap, calendar, q.receiver_logs)
                q.sender_logs[layer * actors + sender] = pick(q.receiver_logs, actors, 0.0)[1]
            else:
                q.sender_logs[sender] = calendar + min(own, run.cap)
    run.log_total, run.direct = pick(q.sender_logs, layers * actors, 0.0)[1], True


@inline
def _draw_directly(v: View, q: Proposals, coef: Array) -> bool:
    run, setup = q.run[0], v.setup[0]
    actors, tie = setup.actors, setup.first_stage == Stage.TIE
    layer, run.sender = divmod(pick(q.sender_logs, actors * (setup.layers if tie else 1), uniform(q.random))[0], actors)
    own = levels(v, coef, setup.first_stage, layer, actors)[1] + actor_log_weight(v, v.coef, SENDER, run.sender)
    if not tie:
        _read_state(v, q, run.sender)
    choices = 1 if tie else setup.layers
    for k in range(choices):
        calendar, network = (0.0, own) if tie else levels(v, coef, Stage.RECEIVER, k, run.sender)
        _row_logs(v, run.sender, network, run.cap if tie else np.inf, calendar, q.receiver_logs[k * actors :])
    chosen, log_total = pick(q.receiver_logs, choices * actors, uniform(q.random))
    run.layer, run.receiver = layer + chosen // actors, chosen % actors
    run.bounded += q.receiver_logs[chosen] == run.cap if tie else own > run.cap + 1e-9
    return log_total > -np.inf


@inline
def _record(h: History, q: Proposals, marks: Array) -> None:
    status, run = h.status[0], q.run[0]
    event = h.events[status.events]
    event.time, event.sender, event.receiver = tick_at(h, run.now, 0), run.sender, run.receiver
    if not status.directed:
        event.sender, event.receiver = min(run.sender, run.receiver), max(run.sender, run.receiver)
    # What the model does not choose, a weight or a type, is that of an observed event picked at random.
    mark = marks[int(uniform(q.random) * len(marks))]
    event.weight, event.type = mark.weight, run.layer if len(q.inflation) > 1 else mark.type
    status.events = status.seen = status.events + 1
    run.made, run.in_batch, run.rejected = run.made + 1, run.in_batch + 1, 0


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
    """Go on through the segments. With ordinal timing, events happen at `times` and nowhere else."""
    h, v, q = by_reference(history), by_reference(view), by_reference(proposals)
    status, setup, run = h.status[0], v.setup[0], q.run[0]
    dyads, work = setup.actors * setup.actors * setup.layers, 0
    while run.segment < len(segments) and run.made < run.most:
        segment = segments[run.segment]
        run.now = max(run.now, segment.begin)
        if setup.ordinal:
            run.now = times[run.made]
        if run.now >= segment.end:
            run.segment += 1
            continue
        if segment.batch != run.batch:
            run.batch, run.in_batch, run.cap, run.rebuild = segment.batch, 0, caps[segment.batch], True
        coef, horizon = coefs[run.batch], next_change(h)
        if run.in_batch >= run.most_in_batch or run.racing >= _RACING_EVENTS:
            return EXPLODED
        if status.events == len(h.events):
            return NEEDS_ROOM
        if work > _WORK_A_CALL:
            return PAUSED
        stuck = not run.direct and run.rejected > 200 + dyads // 10
        if run.rebuild or horizon <= run.now:
            if not catch_up(h, run.now, True):
                return NEEDS_ROOM
            seek(v, h.log, status.logged, h.graph.used[0], False)
            work += status.logged
            status.logged = setup.position = 0
            set_clock(v, status.clock)
            run.rebuild |= _read_state(v, q, setup.actors)
            work += (setup.slots + setup.actors) * (1 + 8 * run.rebuild) // 8 * (run.rebuild or len(q.spread) > 0)
            if setup.first_stage == Stage.TIE:
                update_bounds(v, q, coef)
            else:
                clear_dirty(v)
                run.rebuild, run.direct = False, True
            horizon, stuck = next_change(h), run.direct
        if stuck:
            _total_directly(v, q, coef)
            work += dyads if setup.first_stage == Stage.TIE else setup.actors
        work += 50 + setup.actors * run.direct
        if not setup.ordinal:
            wait = -np.log(uniform(q.random)) * np.exp(-run.log_total)
            if not run.now + wait < min(horizon, segment.end):
                run.now = min(horizon, segment.end)
                continue
            run.now += wait
        elif not run.log_total > -np.inf:
            return DONE
        if _draw_directly(v, q, coef) if run.direct else propose(v, q, coef):
            _record(h, q, marks)
            # An explosion shows long before the limit: in waits too short for the clock, or for the time left.
            pace = np.exp(-run.log_total)
            racing = pace < 4 * ROUNDING * abs(run.now) or (
                segment.end < 1e300 and pace * 1e4 * run.most_in_batch < segment.end - run.now
            )
            run.racing = run.racing + 1 if racing and not setup.ordinal else 0
        else:
            run.rejected += 1
    return DONE
