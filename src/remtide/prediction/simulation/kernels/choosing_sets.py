"""Simulating whole messages, and meetings.

A message's time and sender come about as any event's do, and its one receiver is then replaced by a set. Where the
terms add up over a set's members, that is drawn exactly. Otherwise it is picked among sampled candidates in proportion
to their weights, which is exact where they are all the sets that there are, and nearly so where they are a sample.
"""

from typing import NamedTuple

import numpy as np

from remtide.engine.kernels.history import catch_up, tick_at
from remtide.engine.kernels.layout import (
    ALLOWED,
    BLOCK,
    DONE,
    DYAD,
    NEEDS_ROOM,
    PAUSED,
    RECEIVER,
    RECEIVES,
    SENDER,
    SENDS,
    VALUE,
    History,
    Record,
    View,
)
from remtide.engine.kernels.parts import listed_slot
from remtide.engine.kernels.spread import measure_spread
from remtide.engine.kernels.values import read_term, register_of, set_layer, set_spread
from remtide.likelihoods.kernels.random import below, uniform
from remtide.likelihoods.kernels.set_candidates import WIDEST_PROPOSAL, Candidates, fill_candidates, reduced
from remtide.likelihoods.kernels.set_history import NOBODY, SetHistory, add_message, move_to
from remtide.likelihoods.kernels.symmetric import draw_set, fill_ratios
from remtide.prediction.simulation.kernels.proposals import Proposals
from remtide.prediction.simulation.kernels.running import MADE, advance, follow_raw_state, record_event
from remtide.prediction.simulation.kernels.sampling import pick
from remtide.support.arrays import Array
from remtide.support.compiling import by_reference, helper, inline, kernel

_MESSAGES_PER_CALL = 200  # so that Ctrl-C is heard
_MOST_SAMPLES = 200  # of candidates for one meeting, all of which may hold someone who is absent


class Choosing(NamedTuple):
    """How sizes and sets are drawn, and room to do it in."""

    sizes: Array  # these five are as in `inference.sizes.SizeModel`
    usual_logs: Array
    concentration: float
    own_starts: Array  # [sender + 1]: where its messages begin among `own_sizes`
    own_sizes: Array
    kinds: Array  # these four are as in `likelihoods.set_terms.SetTerms`
    powers: Array
    adding: Array
    size_powers: Array
    is_exact: bool
    held_at: float  # the time as of which the statistics of sets are held, or infinity
    room: int  # the most records that one message makes
    dyads: Array  # [side, dyad]
    values: Array  # [term, dyad]
    is_open: Array  # [dyad]
    actor_logs: Array  # [actor], or empty for meetings
    set_logs: Array  # [candidate]


@helper
def _read_dyads(view: View, choosing: Choosing, count: int) -> None:
    """Fill in `values` and `is_open` for the first so many `dyads`."""
    slots = view.block[DYAD]
    values = view.work[VALUE]
    sends = register_of(view, SENDS)
    receives = register_of(view, RECEIVES)
    allowed = register_of(view, ALLOWED)
    for begin in range(0, count, BLOCK):
        n = min(BLOCK, count - begin)
        senders = choosing.dyads[SENDER][begin:]
        receivers = choosing.dyads[RECEIVER][begin:]
        for i in range(n):
            slots[i] = listed_slot(view, senders[i], receivers[i])
            choosing.is_open[begin + i] = sends[senders[i]] * receives[receivers[i]] * allowed[slots[i]] > 0
        for p in range(len(view.terms)):
            term = view.terms[p]
            if term.stage == view.setup[0].last_stage:
                read_term(view, term, senders, receivers, slots, n, values)
                for i in range(n):
                    choosing.values[p, begin + i] = term.gain * values[i] + term.shift


@helper
def _list_dyads(choosing: Choosing, sender: int, members: Array) -> int:
    """Put a set's dyads into `dyads`, and return how many there are."""
    count = 0
    for k in range(len(members)):
        for earlier in range(k if sender == NOBODY else 1):
            choosing.dyads[SENDER, count] = members[earlier] if sender == NOBODY else sender
            choosing.dyads[RECEIVER, count] = members[k]
            count += 1
    return count


@inline
def _draw_size(choosing: Choosing, sender: int, random: Array) -> int:
    group = max(sender, 0)
    first = choosing.own_starts[group]
    sent = choosing.own_starts[group + 1] - first
    if uniform(random) * (sent + choosing.concentration) < sent:
        return choosing.own_sizes[first + below(random, sent)]
    return choosing.sizes[pick(choosing.usual_logs, len(choosing.sizes), uniform(random))]


@inline
def _weigh_receivers(view: View, choosing: Choosing, coef: Array, sender: int, wanted: int) -> int:
    """Fill in `actor_logs` from the terms that add up. Returns the size, which cannot pass the number at risk."""
    logs = choosing.actor_logs
    for actor in range(len(logs)):
        choosing.dyads[SENDER, actor] = sender
        choosing.dyads[RECEIVER, actor] = actor
    _read_dyads(view, choosing, len(logs))
    at_risk = 0
    for actor in range(len(logs)):
        at_risk += choosing.is_open[actor]
        logs[actor] = 0.0 if choosing.is_open[actor] else -np.inf
    size = min(wanted, at_risk)
    for p in range(len(coef)):
        if choosing.adding[p] and view.terms[p].stage == view.setup[0].last_stage:
            gain = coef[p] / float(size) ** float(choosing.size_powers[p])
            for actor in range(len(logs)):
                if choosing.is_open[actor]:
                    logs[actor] += gain * choosing.values[p, actor]
    if not choosing.is_exact:
        largest = -np.inf
        for log in logs:
            largest = max(largest, log)
        for actor in range(len(logs)):
            if choosing.is_open[actor]:
                logs[actor] = max(logs[actor] - largest, -WIDEST_PROPOSAL)
    return size


@inline
def _log_weight(view: View, choosing: Choosing, coef: Array, sender: int, members: Array, statistics: Array) -> float:
    count = _list_dyads(choosing, sender, members)
    _read_dyads(view, choosing, count)
    total = 0.0
    for p in range(len(coef)):
        if view.terms[p].stage == view.setup[0].last_stage:
            value = reduced(choosing.kinds[p], choosing.values[p, :count])
            for s in range(len(statistics)):
                for _ in range(choosing.powers[p, s]):
                    value *= statistics[s]
            total += coef[p] * value
    for dyad in range(count):
        if not choosing.is_open[dyad]:
            return -np.inf
    return total


@helper
def _send(
    history: History,
    view: View,
    sets: SetHistory,
    candidates: Candidates,
    choosing: Choosing,
    coef: Array,
    sender: int,
    progress: Record,
    mark: Record,
) -> bool:
    """Choose the set of one message or meeting, and record its events. False if no set could be found."""
    random = candidates.random
    now = tick_at(history, progress.now, 0)
    set_layer(view, 0)
    size = _draw_size(choosing, sender, random)
    if sender == NOBODY:
        present = 0
        for is_present in register_of(view, SENDS)[: view.setup[0].actors]:
            present += is_present > 0
        size = min(size, present)
        if size < 2:
            return False
    else:
        size = _weigh_receivers(view, choosing, coef, sender, size)

    chosen = 0
    if choosing.is_exact:
        fill_ratios(choosing.actor_logs, size, candidates.weights, candidates.ratios)
        draw_set(candidates.weights, candidates.ratios, size, random, candidates.members[0, :size])
    else:
        move_to(sets, min(now, choosing.held_at), history.status[0].clock)
        for _ in range(_MOST_SAMPLES):
            count = fill_candidates(sets, candidates, now, sender, size, choosing.actor_logs, 0)
            for row in range(count):
                own = _log_weight(
                    view, choosing, coef, sender, candidates.members[row, :size], candidates.statistics[row]
                )
                choosing.set_logs[row] = candidates.log_weights[row] + own
            chosen = pick(choosing.set_logs, count, uniform(random))
            if chosen >= 0:
                break
        if chosen < 0:
            return False

    members = candidates.members[chosen, :size]
    for dyad in range(_list_dyads(choosing, sender, members)):
        record_event(history, progress.now, choosing.dyads[SENDER, dyad], choosing.dyads[RECEIVER, dyad], -1, mark)
        history.events[history.status[0].events - 1].message = progress.made
    if not choosing.is_exact and choosing.held_at == np.inf:
        add_message(sets, now, mark.weight, mark.type, sender, members)
    return True


@kernel
def run_messages(
    history_arrays: History,
    view_arrays: View,
    proposal_arrays: Proposals,
    segments: Array,
    coefs: Array,
    caps: Array,
    times: Array,
    marks: Array,
    set_arrays: SetHistory,
    candidate_arrays: Candidates,
    choosing_arrays: Choosing,
) -> int:
    """As `running.advance`, whose arguments come first, but its progress counts messages."""
    history = by_reference(history_arrays)
    view = by_reference(view_arrays)
    proposals = by_reference(proposal_arrays)
    sets = by_reference(set_arrays)
    candidates = by_reference(candidate_arrays)
    choosing = by_reference(choosing_arrays)
    status = history.status[0]
    progress = proposals.progress[0]
    progress.pauses = True
    for _ in range(_MESSAGES_PER_CALL):
        if status.events + choosing.room > len(history.events):
            return NEEDS_ROOM
        sender = NOBODY
        if status.directed:
            outcome = advance(history, view, proposals, segments, coefs, caps, times, marks)
            if outcome != MADE:
                return outcome
            status.events -= 1
            sender = progress.sender
        else:
            if progress.made == len(times):
                return DONE
            progress.now = times[progress.made]
            if not catch_up(history, progress.now, True):
                return NEEDS_ROOM
            while progress.now >= segments[progress.segment].end and progress.segment < len(segments) - 1:
                progress.segment += 1
            progress.batch = segments[progress.segment].batch
            progress.made += 1
            follow_raw_state(history, view)
            if len(proposals.spread):
                measure_spread(view, view.setup[0].slots, view.setup[0].actors, proposals.spread)
                set_spread(view, proposals.spread)
        mark = marks[below(candidates.random, len(marks))]
        if not _send(history, view, sets, candidates, choosing, coefs[progress.batch], sender, progress, mark):
            status.happened = status.events
    return PAUSED
