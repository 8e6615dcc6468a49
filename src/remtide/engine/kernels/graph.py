"""The list of dyads: lookup by pair, and each actor's row and column."""

from remtide.engine.kernels.layout import (
    LENGTH,
    PARTNER,
    POOL_ENTRIES,
    RECEIVER,
    SENDER,
    SLOT,
    SLOTS,
    START,
    Graph,
    Hubs,
)
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline, kernel

_GOLDEN_RATIO = -0x61C8864680B583EB  # 2^64 over it, as a signed number. Multiplying by that scatters neighbouring keys.


@inline
def first_place(table: Array, sender: int, receiver: int) -> int:
    """Where the search for a dyad begins."""
    mixed = ((int(sender) << 32) + receiver) * _GOLDEN_RATIO
    return ((mixed >> 32) ^ (mixed >> 13)) & (len(table) - 1)


@inline
def _place(table: Array, ends: Array, sender: int, receiver: int) -> int:
    """Where the hash table holds this dyad's slot, or else the empty place in which it would."""
    place = first_place(table, sender, receiver)
    while table[place] and (ends[SENDER, table[place]] != sender or ends[RECEIVER, table[place]] != receiver):
        place = (place + 1) & (len(table) - 1)
    return int(place)


@inline
def find(graph: Graph, sender: int, receiver: int) -> int:
    """The dyad's slot, or 0."""
    return int(graph.table[_place(graph.table, graph.ends, sender, receiver)])


@helper
def slot_for(graph: Graph, sender: int, receiver: int) -> int:
    """The dyad's slot, listing it if it is new. The caller has made sure of room."""
    place = _place(graph.table, graph.ends, sender, receiver)
    if graph.table[place]:
        return int(graph.table[place])
    slot = graph.used[SLOTS]
    graph.used[SLOTS] += 1
    graph.table[place] = slot
    graph.ends[SENDER, slot] = sender
    graph.ends[RECEIVER, slot] = receiver
    _enter_in_rows(graph, graph.rows, slot)
    return slot


@helper
def _enter_in_rows(graph: Graph, rows: Array, slot: int) -> None:
    for side in range(2):
        actor = graph.ends[side, slot]
        start = rows[side, actor, START]
        length = rows[side, actor, LENGTH]
        # A row's room is a power of two. When it is full the row moves to the end of the pool, with twice the room.
        if length & (length - 1) == 0:
            moved = graph.used[POOL_ENTRIES]
            graph.used[POOL_ENTRIES] += max(2 * length, 1)
            for k in range(length):
                graph.pool[SLOT, moved + k] = graph.pool[SLOT, start + k]
                graph.pool[PARTNER, moved + k] = graph.pool[PARTNER, start + k]
            start = moved
            rows[side, actor, START] = moved
        graph.pool[SLOT, start + length] = slot
        graph.pool[PARTNER, start + length] = graph.ends[1 - side, slot]
        rows[side, actor, LENGTH] += 1


@inline
def legs_of(graph: Graph, side: int, actor: int) -> tuple[int, int]:
    """The start and the end in the pool of those of an actor's dyads that have been legs of paths."""
    start = graph.legs[side, actor, START]
    return start, start + graph.legs[side, actor, LENGTH]


@inline
def note_leg(graph: Graph, slot: int) -> None:
    start, stop = legs_of(graph, SENDER, graph.ends[SENDER, slot])
    is_known = False
    for entry in range(start, stop):
        is_known |= graph.pool[SLOT, entry] == slot
    if not is_known:
        _enter_in_rows(graph, graph.legs, slot)


@inline
def row_of(graph: Graph | Hubs, side: int, actor: int, slots: int) -> tuple[int, int]:
    """The start and the end in the pool of an actor's dyads, of those among the first `slots`.

    A row is in the order of the slots, so a binary search finds where those that were listed later begin.
    """
    start = graph.rows[side, actor, START]
    low = start
    high = start + graph.rows[side, actor, LENGTH]
    if low == high or graph.pool[SLOT, high - 1] < slots:
        return start, high
    while low < high:
        middle = (low + high) >> 1
        if graph.pool[SLOT, middle] < slots:
            low = middle + 1
        else:
            high = middle
    return start, low


@kernel
def rehash(graph: Graph) -> None:
    """Enter every slot in an empty hash table."""
    for slot in range(1, graph.used[SLOTS]):
        graph.table[_place(graph.table, graph.ends, graph.ends[SENDER, slot], graph.ends[RECEIVER, slot])] = slot
