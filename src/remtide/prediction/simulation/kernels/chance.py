"""Random numbers, and choices in proportion to weights."""

import numpy as np

from remtide.engine.kernels.arithmetic import exp
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline


@helper
def uniform(state: Array) -> float:
    """SplitMix64, in (0, 1). Its state travels with the draw, so no thread affects another."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.float64((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@helper
def pick(logs: Array, n: int, share: float) -> tuple[int, float]:
    """The index at this share of the total of exp(logs), and the total's log."""
    top, total = -1e300, 0.0
    for i in range(n):
        top = max(top, logs[i])
    for i in range(n):
        total += exp(logs[i] - top)
    left, chosen = share * total, 0
    for i in range(n if share else 0):
        if logs[i] - top > -700:
            left, chosen = left - exp(logs[i] - top), i
            if left <= 0:
                break
    return chosen, top + np.log(total)


# A tree of sums: node k holds the sum of nodes 2k and 2k + 1, and the second half holds the weights.
# Nodes are always added afresh, so nothing drifts.


@inline
def set_weight(tree: Array, index: int, weight: float) -> None:
    node = len(tree) // 2 + index
    tree[node] = weight
    while node > 1:
        node >>= 1
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@helper
def add_up(tree: Array, used: int) -> None:
    first = len(tree) // 2
    while first > 1:
        first, used = first // 2, (used + 1) // 2
        for node in range(first, first + used):
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@helper
def descend(tree: Array, share: float) -> int:
    node, left = 1, share * tree[1]
    while node < len(tree) // 2:
        node *= 2
        if left > tree[node] and tree[node + 1] > 0:
            left -= tree[node]
            node += 1
    return node - len(tree) // 2
