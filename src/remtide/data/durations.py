"""The records of events that last: their ends, and their overlaps."""

import numpy as np

from remtide.data.events import EVENT, joined
from remtide.support.arrays import Array, pair_keys

_EVENTS_AT_ONCE = 250_000  # so that a scanned file is never in memory whole


def end_records(records: Array) -> Array:
    """The ends of those events that last, in time order. Each has its start where an event has its end."""
    lasting = records[records["end"] > records["time"]]
    ends = lasting[np.argsort(lasting["end"], kind="stable")]
    ends["time"], ends["end"] = ends["end"].copy(), ends["time"].copy()
    return ends


def first_overlap(records: Array, by_actor: bool) -> Array | None:
    """The records of an event and of one that starts while that holds its dyad, or with `by_actor` an actor of it."""
    going_on = np.empty(0, EVENT)
    for first in range(0, len(records), _EVENTS_AT_ONCE):
        some = joined([going_on, records[first : first + _EVENTS_AT_ONCE]])
        held, positions = _what_they_hold(some, by_actor)
        order = np.lexsort((some["end"][positions], some["time"][positions], held))
        earlier, later = positions[order[:-1]], positions[order[1:]]
        # Among events in the order of their starts, the first overlap is always between neighbours.
        clashes = np.flatnonzero((np.diff(held[order]) == 0) & (some["time"][later] < some["end"][earlier]))
        if len(clashes):
            soonest = clashes[np.argmin(later[clashes])]
            return some[[earlier[soonest], later[soonest]]]
        going_on = some[some["end"] > some["time"][-1]]
    return None


def _what_they_hold(records: Array, by_actor: bool) -> tuple[Array, Array]:
    """The key of each dyad or actor that the events hold, and the position of the event."""
    positions = np.arange(len(records))
    if not by_actor:
        return pair_keys(records["sender"], records["receiver"]), positions
    others = np.flatnonzero(records["sender"] != records["receiver"])
    return np.concatenate([records["sender"], records["receiver"][others]]), np.concatenate([positions, others])


def without_overlaps(records: Array, by_actor: bool) -> Array:
    """The events, each of which now ends no later than the next one of its dyad or its actors starts."""
    held, positions = _what_they_hold(records, by_actor)
    order = np.lexsort((positions, held))
    follows = np.diff(held[order]) == 0
    cut = records.copy()
    np.minimum.at(cut["end"], positions[order[:-1]][follows], records["time"][positions[order[1:]][follows]])
    return cut
