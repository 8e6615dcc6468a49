"""Choices in proportion to weights."""

from remtide.engine.kernels.arithmetic import exp, largest_and_total
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline, slicing

_NEGLIGIBLE_LOG = -700.0


@helper
def pick(logs: Array, n: int, share: float) -> int:
    """The position at which the running sum of exp(logs) reaches this share of its total; -1 if all are 0."""
    largest, total = largest_and_total(logs, n)
    left = share * total
    chosen = -1
    for i in range(n):
        if logs[i] - largest > _NEGLIGIBLE_LOG:
            chosen = i
            left -= exp(logs[i] - largest)
            if left <= 0:
                break
    return chosen


# In a tree of sums, node k holds the sum of nodes 2k and 2k + 1. The leaves, in its second half, are the weights.
# Nodes are always added afresh, so no rounding builds up.
ROOT = 1


@slicing
def leaves_of(tree: Array) -> Array:
    return tree[len(tree) // 2 :]


@inline
def set_weight(tree: Array, leaf: int, weight: float) -> None:
    node = len(tree) // 2 + leaf
    tree[node] = weight
    while node > ROOT:
        node >>= 1
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@helper
def add_up(tree: Array, used: int) -> None:
    """Set every node above the first `used` leaves."""
    first = len(tree) // 2
    while first > ROOT:
        first //= 2
        used = (used + 1) // 2
        for node in range(first, first + used):
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@helper
def descend(tree: Array, share: float) -> int:
    """The leaf at which the running sum of the weights reaches this share of their total."""
    node = ROOT
    left = share * tree[ROOT]
    while node < len(tree) // 2:
        node *= 2
        if left > tree[node] and tree[node + 1] > 0:
            left -= tree[node]
            node += 1
    return node - len(tree) // 2
