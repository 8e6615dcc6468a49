"""The list of dyads: lookup by pair, and each actor's row and column."""

from remtide.engine.kernels.layout import Graph
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline, kernel


@inline
def _place(table: Array, ends: Array, sender: int, receiver: int) -> int:
    mask = len(table) - 1
    mixed = ((int(sender) << 32) + receiver) * -0x61C8864680B583EB
    at = ((mixed >> 32) ^ (mixed >> 13)) & mask
    while table[at] and (ends[0, table[at]] != sender or ends[1, table[at]] != receiver):
        at = (at + 1) & mask
    return int(at)


@inline
def find(graph: Graph, sender: int, receiver: int) -> int:
    """The dyad's slot, or 0."""
    return int(graph.table[_place(graph.table, graph.ends, sender, receiver)])


@helper
def slot_for(graph: Graph, sender: int, receiver: int) -> int:
    """The dyad's slot, listing it if it is new. The caller has made sure of room."""
    at = _place(graph.table, graph.ends, sender, receiver)
    if graph.table[at]:
        return int(graph.table[at])
    slot = graph.used[0]
    graph.used[0] += 1
    graph.table[at], graph.ends[0, slot], graph.ends[1, slot] = slot, sender, receiver
    for side in range(2):
        actor = graph.ends[side, slot]
        start, length = graph.rows[side, actor, 0], graph.rows[side, actor, 1]
        if length & (length - 1) == 0:
            # The row is full: move it to twice the room. All moves together take under four times its length.
            moved = graph.used[1]
            graph.used[1] += max(2 * length, 1)
            for k in range(length):
                graph.pool[0, moved + k], graph.pool[1, moved + k] = graph.pool[0, start + k], graph.pool[1, start + k]
            start = graph.rows[side, actor, 0] = moved
        graph.pool[0, start + length], graph.pool[1, start + length] = slot, graph.ends[1 - side, slot]
        graph.rows[side, actor, 1] += 1
    return slot


@inline
def row_of(graph: Graph, side: int, actor: int, slots: int) -> tuple[int, int]:
    """Where in the pool an actor's dyads lie, of those among the first `slots`."""
    start = graph.rows[side, actor, 0]
    low, high = start, start + graph.rows[side, actor, 1]
    if low == high or graph.pool[0, high - 1] < slots:
        return start, high
    while low < high:
        middle = (low + high) >> 1
        if graph.pool[0, middle] < slots:
            low = middle + 1
        else:
            high = middle
    return start, low


@kernel
def rehash(graph: Graph) -> None:
    for slot in range(1, graph.used[0]):
        graph.table[_place(graph.table, graph.ends, graph.ends[0, slot], graph.ends[1, slot])] = slot
