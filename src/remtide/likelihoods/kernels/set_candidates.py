"""The sets that stand for all of one size: every one where they are few, and otherwise a sample.

A uniform sample would hold no set that a model finds likely, and so would say next to nothing. Draws come from a
mixture instead, and each is weighted by one over its chance under that:

    for a message   from a model whose terms add up over the members; or a subset of one of the sender's latest messages
    for a meeting   uniformly; or with each member in proportion to its meetings; or a subset of one of the latest
"""

import math
from typing import NamedTuple

import numpy as np

from remtide.effects.columns import SetRule
from remtide.likelihoods.kernels.random import below, mixed, uniform
from remtide.likelihoods.kernels.set_history import (
    NOBODY,
    SetHistory,
    add_message,
    binomial,
    mark_chooser,
    move_to,
    read_statistics,
)
from remtide.likelihoods.kernels.symmetric import draw_set, fill_ratios
from remtide.support.arrays import Array
from remtide.support.compiling import by_reference, helper, inline, kernel

LATEST = 2000  # messages of the sender, or meetings, that are looked through
WIDEST_PROPOSAL = 25.0  # in the log weights, so that no set's chance of being drawn is lost in rounding
_FROM_THE_PAST = 0.4  # of the draws

# How the values of a set's dyads make its own. The two that compare members are numbered as their rules are.
SUM, MEAN = 0, 1

OBSERVED_MESSAGE = np.dtype(
    [("time", "f8"), ("clock", "f8"), ("weight", "f8"), ("type", "i4"), ("sender", "i4"), ("is_modelled", "?")],
    align=True,
)


class Candidates(NamedTuple):
    """Of one message. The arrays [candidate, ...] have room for the controls and for the observed set."""

    members: Array  # [candidate, member]
    log_weights: Array  # [candidate]: of how many sets it stands for
    statistics: Array  # [candidate, statistic]
    keys: Array  # [candidate]: a hash of its members
    repeats: Array  # [candidate]: how often it was drawn
    open_to: Array  # the actors who can be members
    past: Array  # [LATEST]: the sets of the latest messages that are large enough
    weights: Array  # these two are those of `symmetric.fill_ratios`
    ratios: Array
    meetings_of: Array  # [actor]: the distinct meetings that it was in
    counted: Array  # [1]: how many of the history's members those are of
    random: Array


@inline
def _log_binomial(count: int, chosen: int) -> float:
    return math.lgamma(count + 1.0) - math.lgamma(chosen + 1.0) - math.lgamma(count - chosen + 1.0)


@inline
def _sort(members: Array) -> bool:
    """In place. False if an actor is there twice."""
    is_a_set = True
    for k in range(1, len(members)):
        member = members[k]
        while k > 0 and members[k - 1] > member:
            members[k] = members[k - 1]
            k -= 1
        members[k] = member
        is_a_set &= k == 0 or members[k - 1] != member
    return is_a_set


@helper
def _draw_uniformly(count: int, random: Array, out: Array) -> None:
    """out = distinct numbers below `count`, by Floyd's method."""
    size = len(out)
    for k in range(size):
        out[k] = below(random, count - size + k + 1)
        for earlier in range(k):
            if out[earlier] == out[k]:
                out[k] = count - size + k


@inline
def _note_past(history: SetHistory, candidates: Candidates, now: float, sender: int, size: int) -> int:
    """Gather the latest sets that are large enough, give each its chance, and return how many there are."""
    count = 0
    at = history.latest[sender]
    for _ in range(LATEST):
        if at == NOBODY:
            break
        message = history.messages[at]
        if message.time < now and history.sets[message.set].size >= size:
            candidates.past[count] = message.set
            count += 1
        at = message.previous
    for position in candidates.past[:count]:
        known = history.sets[position]
        known.chance += np.exp(-_log_binomial(known.size, size)) / count
    return count


@inline
def _draw(history: SetHistory, candidates: Candidates, is_meeting: bool, past: int, out: Array) -> bool:
    """One set from the mixture. False if the draw holds an actor twice."""
    random = candidates.random
    actors = len(history.heads)
    if past and uniform(random) < _FROM_THE_PAST:
        known = history.sets[candidates.past[below(random, past)]]
        _draw_uniformly(known.size, random, out)
        for k in range(len(out)):
            out[k] = history.members[known.first + out[k]]
    elif not is_meeting:
        draw_set(candidates.weights, candidates.ratios, len(out), random, out)
    elif uniform(random) < 0.5:
        _draw_uniformly(actors, random, out)
    else:
        for k in range(len(out)):
            lot = below(random, actors + candidates.counted[0])
            out[k] = lot if lot < actors else history.members[lot - actors]
    return _sort(out)


@inline
def _log_chance_afresh(candidates: Candidates, members: Array, logs: Array, log_total: float) -> float:
    """Of a set, under the part of the mixture that does not copy an earlier one."""
    if len(logs):
        total = -log_total
        for member in members:
            total += logs[member]
        return total
    actors = len(candidates.meetings_of)
    by_activity = math.lgamma(len(members) + 1.0)
    for member in members:
        by_activity += np.log((1.0 + candidates.meetings_of[member]) / (actors + candidates.counted[0]))
    return np.logaddexp(by_activity, -_log_binomial(actors, len(members))) - np.log(2.0)


@inline
def _keep(candidates: Candidates, count: int, size: int) -> int:
    """Keep the set in row `count`, or count it as a repeat of an earlier one. Returns the new number of rows."""
    key = np.uint64(0)
    for member in candidates.members[count, :size]:
        key += mixed(member + 1)
    for row in range(count):
        if candidates.keys[row] == key:
            candidates.repeats[row] += 1
            return count
    candidates.keys[count] = key
    candidates.repeats[count] = 1
    return count + 1


@inline
def _list_all(candidates: Candidates, count: int, size: int, open_actors: int) -> int:
    """After the rows that there are, every other set."""
    places = candidates.past[:size]  # it is not in use
    for k in range(size):
        places[k] = k
    while True:
        for k in range(size):
            candidates.members[count, k] = candidates.open_to[places[k]]
        count = _keep(candidates, count, size)
        last = size - 1
        while last >= 0 and places[last] == open_actors - size + last:
            last -= 1
        if last < 0:
            return count
        places[last] += 1
        for k in range(last + 1, size):
            places[k] = places[k - 1] + 1


@helper
def fill_candidates(
    history: SetHistory, candidates: Candidates, now: float, sender: int, size: int, logs: Array, given: int
) -> int:
    """Fill in the candidates of one message, of which the first `given` are there already. Returns their number.

    `logs` [actor] are the log weights by which some are drawn, with minus infinity for who is not at risk. For a
    meeting they are empty, and whether its members are at risk is for the caller to check.
    """
    controls = len(candidates.keys) - 2
    is_meeting = len(logs) == 0
    open_actors = len(history.heads) if is_meeting else 0
    for actor in range(len(logs)):
        if logs[actor] > -np.inf:
            candidates.open_to[open_actors] = actor
            open_actors += 1
    count = _keep(candidates, 0, size) if given else 0
    is_complete = binomial(open_actors, min(size, open_actors - size)) <= controls + 1
    past = 0
    log_total = 0.0
    if is_complete:
        count = _list_all(candidates, count, size, open_actors)
    else:
        # Meetings of the present time are left out, since they may hold the very set that is observed.
        for position in range(candidates.counted[0], history.used[0].members if is_meeting else 0):
            if history.messages[history.used[0].messages - 1].time < now:
                candidates.meetings_of[history.members[position]] += 1
                candidates.counted[0] += 1
        past = _note_past(history, candidates, now, sender, size)
        log_total = 0.0 if is_meeting else fill_ratios(logs, size, candidates.weights, candidates.ratios)
        for _ in range(controls):
            members = candidates.members[count, :size]
            is_possible = _draw(history, candidates, is_meeting, past, members)
            for member in members[: 0 if is_meeting else size]:
                is_possible &= logs[member] > -np.inf
            if is_possible:
                count = _keep(candidates, count, size)

    mark_chooser(history, sender, True)
    share = _FROM_THE_PAST if past else 0.0
    for row in range(count):
        members = candidates.members[row, :size]
        copied = read_statistics(history, sender, members, candidates.statistics[row])
        candidates.log_weights[row] = 0.0
        if not is_complete:
            afresh = np.log(1 - share) + _log_chance_afresh(candidates, members, logs, log_total)
            log_chance = np.logaddexp(afresh, np.log(share * copied))
            candidates.log_weights[row] = np.log(candidates.repeats[row] / (controls + given)) - log_chance
    mark_chooser(history, sender, False)
    for position in candidates.past[:past]:
        history.sets[position].chance = 0.0
    return count


@helper
def reduced(kind: int, values: Array) -> float:
    """A set's value of a term, from those of its dyads."""
    count = len(values)
    total = 0.0
    if kind <= MEAN:
        for value in values:
            total += value
        return total / count if kind == MEAN else total
    for k in range(count):
        for earlier in range(k):
            difference = abs(values[k] - values[earlier])
            total += difference if kind == SetRule.DISTANCE else np.float64(difference > 0)
    return total / max(count * (count - 1) // 2, 1)


@kernel
def reduce_sets(kind: int, values: Array, starts: Array, out: Array) -> None:
    """out [set] = `reduced` of its dyads' values, which begin at `starts`."""
    for at in range(len(out)):
        out[at] = reduced(kind, values[starts[at] : starts[at + 1]])


@kernel
def sample_sets(
    history_arrays: SetHistory,
    candidate_arrays: Candidates,
    messages: Array,
    members: Array,
    starts: Array,
    logs: Array,
    counts: Array,
    all_members: Array,
    log_weights: Array,
    statistics: Array,
) -> None:
    """Take in some consecutive messages, and before each that is modelled, find its candidates.

    Args:
        messages: [message] of OBSERVED_MESSAGE, whose sets are `members`, from `starts` on.
        logs: [modelled message, actor or 0], as `fill_candidates` takes them.
        counts: [modelled message] receives the number of its candidates. The first is its own set.
        all_members, log_weights, statistics: They receive those of all candidates, end to end.
    """
    history = by_reference(history_arrays)
    candidates = by_reference(candidate_arrays)
    modelled = 0
    rows = 0
    cells = 0
    for at in range(len(messages)):
        message = messages[at]
        own = members[starts[at] : starts[at + 1]]
        if message.is_modelled:
            move_to(history, message.time, message.clock)
            for k in range(len(own)):
                candidates.members[0, k] = own[k]
            counts[modelled] = fill_candidates(
                history, candidates, message.time, message.sender, len(own), logs[modelled], 1
            )
            for row in range(counts[modelled]):
                log_weights[rows] = candidates.log_weights[row]
                for s in range(statistics.shape[1]):
                    statistics[rows, s] = candidates.statistics[row, s]
                for k in range(len(own)):
                    all_members[cells + k] = candidates.members[row, k]
                rows += 1
                cells += len(own)
            modelled += 1
        add_message(history, message.time, message.weight, message.type, message.sender, own)
