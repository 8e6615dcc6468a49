"""Sums over all sets of one size, when a set's weight is the product of its members' weights.

That sum is the elementary symmetric polynomial e_L of the weights. With E[j, k] = e_k of the weights from j on,

    E[j, k] = E[j + 1, k] + w_j E[j + 1, k - 1].

Those overflow for large sets, so only the ratios R[j, k] = E[j, k] / E[j, k - 1] are kept, which are of the size of the
weights. Going through the candidates in order while k members are still wanted, j is one with the chance
w_j / (w_j + R[j + 1, k]). That gives draws, and the moments of a set's summed statistics.
"""

import numpy as np

from remtide.likelihoods.kernels.random import uniform
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline, kernel

_LEAST_LOG_WEIGHT = -600.0  # relative to the largest, so that no candidate who is at risk has a weight of 0


@helper
def fill_ratios(logs: Array, size: int, weights: Array, ratios: Array) -> float:
    """From log weights [candidate], set the weights and the ratios [candidate + 1, size + 1]. Returns log e_L."""
    count = len(logs)
    largest = -np.inf
    for j in range(count):
        largest = max(largest, logs[j])
    for k in range(1, size + 1):
        ratios[count, k] = 0.0
    for j in range(count - 1, -1, -1):
        weight = np.exp(max(logs[j] - largest, _LEAST_LOG_WEIGHT)) if logs[j] > -np.inf else 0.0
        weights[j] = weight
        ratios[j, 1] = ratios[j + 1, 1] + weight
        for k in range(2, size + 1):
            fewer = ratios[j + 1, k - 1]
            ratios[j, k] = (ratios[j + 1, k] + weight) * (fewer / (fewer + weight)) if fewer > 0 else 0.0
    total = size * largest
    for k in range(1, size + 1):
        total += np.log(ratios[0, k])
    return total


@inline
def _chance(weights: Array, ratios: Array, j: int, wanted: int) -> float:
    return weights[j] / (weights[j] + ratios[j + 1, wanted]) if weights[j] > 0 else 0.0


@helper
def draw_set(weights: Array, ratios: Array, size: int, random: Array, out: Array) -> None:
    """out [size] = the members of one set, in order. One random number finds each."""
    j = 0
    for wanted in range(size, 0, -1):
        threshold = uniform(random)
        passed_over = 1.0 - _chance(weights, ratios, j, wanted)
        while passed_over > threshold and j < len(weights) - 1:
            j += 1
            passed_over *= 1.0 - _chance(weights, ratios, j, wanted)
        out[size - wanted] = j
        j = min(j + 1, len(weights) - 1)


@kernel
def sum_over_sets(
    logs: Array,
    x: Array,
    sizes: Array,
    totals: Array,
    chances: Array,
    paired: Array,
    weights: Array,
    ratios: Array,
    so_far: Array,
) -> None:
    """For some messages, each with its candidates.

    Args:
        logs: [message, candidate]: log weights, which are minus infinity for one that is not at risk.
        x: [message, candidate, term]
        sizes: [message]
        totals: [message] receives log e_L.
        chances: [message, candidate] receives the chance of being a member.
        paired: [message or 0, candidate, term] receives the mean, over the sets that hold the candidate and weighted by
            their chance, of half its own x plus the x of the members before it. So with S a set's sum of x, the mean of
            S S' is x' paired plus its transpose.
        weights, ratios: As for `fill_ratios`.
        so_far: [size + 1, 1 + term]: for each number still wanted, its chance, and that times the mean S so far.
    """
    terms = x.shape[2] if len(paired) else 0
    for message in range(len(sizes)):
        size = sizes[message]
        totals[message] = fill_ratios(logs[message], size, weights, ratios)
        for k in range(size + 1):
            for p in range(1 + terms):
                so_far[k, p] = 0.0
        so_far[size, 0] = 1.0
        for j in range(len(weights)):
            own = x[message, j]
            chance = 0.0
            for p in range(terms):
                paired[message, j, p] = 0.0
            for wanted in range(1, size + 1):
                taken = _chance(weights, ratios, j, wanted)
                reached = so_far[wanted, 0]
                if taken == 0 or reached == 0:
                    continue
                chance += taken * reached
                for p in range(terms):
                    moved = taken * so_far[wanted, 1 + p]
                    paired[message, j, p] += moved + 0.5 * taken * reached * own[p]
                    so_far[wanted, 1 + p] -= moved
                    so_far[wanted - 1, 1 + p] += moved + taken * reached * own[p]
                so_far[wanted, 0] -= taken * reached
                so_far[wanted - 1, 0] += taken * reached
            chances[message, j] = chance
