"""Calling users' functions of the history, for which a kernel has stopped."""

import numpy as np

from remtide.effects.own import history as given
from remtide.engine.kernels.layout import RECEIVER, SENDER, SLOTS, History
from remtide.engine.program import Program
from remtide.support.arrays import Array, pair_keys


def changed_values(program: Program, history: History, row: int) -> tuple[int, Array, Array]:
    """What the function of the tracker in this row now gives, where that differs from what its register holds.

    Returns:
        The register, the dyads [side, change] in the form that `values_of` has them, and their new values.
    """
    status = history.status[0]
    tracker = program.functions[row]
    cursors = history.trackers[row]
    records = history.events[cursors["left"] : cursors["entered"]]
    attributes_at = history.schedule["time"][status["scheduled"] - 1]
    seen = given.History(program.network, records, tracker.memory, float(status["clock"]), attributes_at)
    ends, values = given.values_of(tracker, seen)

    register = int(max(cursors["dyad"], cursors["actor"]))
    if cursors["dyad"] >= 0:
        held_ends = history.graph.ends[:, : history.graph.used[SLOTS]].astype(np.int64)
    else:
        held_ends = np.array([np.arange(seen.n_actors), np.zeros(seen.n_actors, int)])
    held = history.cells[history.registers["offset"][register] :][: held_ends.shape[1]]
    was_set = np.flatnonzero(held)

    # Every dyad that had a value or has one now, with both of them.
    both = np.hstack([held_ends[:, was_set], ends])
    _, first, position = np.unique(pair_keys(both[SENDER], both[RECEIVER]), return_index=True, return_inverse=True)
    old, new = np.zeros((2, len(first)))
    old[position[: len(was_set)]] = held[was_set]
    new[position[len(was_set) :]] = values
    differs = old != new
    return register, np.ascontiguousarray(both[:, first[differs]]), new[differs]
