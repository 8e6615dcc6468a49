"""Polynomials in the clock, through Chebyshev's nodes.

A total rate under decay is so smooth that a few nodes give it.
"""

import functools
import math

import numpy as np

from remtide.support.arrays import TINY, Array

_WANTED_ERROR = 1e-9  # relative
# log(1 + a faded count) is singular at pi / log 2 half-lives off the real line. Its exponential grows on the way there.
_SMOOTH_FOR = 3.0  # half-lives
USUAL_STEEPNESS = 3.0
FEWEST_NODES = 3
MOST_NODES = 40


def convergence(half_lives: Array | float) -> Array:
    """By how many times each further node should cut the error, over a stretch that is this long."""
    distance = 2 * _SMOOTH_FOR / np.maximum(half_lives, 1e-9)
    return distance + np.sqrt(distance**2 + 1)


def longest_stretch(nodes: int, steepness: float = USUAL_STEEPNESS) -> float:
    """In half-lives. A rate that is a power of faded counts halves `steepness` times in each."""
    ratio = _WANTED_ERROR ** (-1 / nodes)
    before_singularity = 4 * _SMOOTH_FOR / (ratio - 1 / ratio)
    # The coefficient of degree n of exp(a x) is about 2 (a / 2)^n / n!.
    half_exponent = (_WANTED_ERROR * math.factorial(nodes)) ** (1 / nodes)
    return min(before_singularity, 4 * half_exponent / (math.log(2) * steepness + TINY))


def nodes_needed(half_lives: Array | float, steepness: float = USUAL_STEEPNESS) -> Array:
    """The inverse of `longest_stretch`, but at most one more than MOST_NODES."""
    longest = [longest_stretch(nodes, steepness) for nodes in range(FEWEST_NODES, MOST_NODES + 1)]
    return FEWEST_NODES + np.searchsorted(longest, half_lives)


@functools.cache
def _standard(count: int) -> tuple[Array, Array]:
    """The nodes in [-1, 1], and the matrix [degree, node] that takes values there to Chebyshev coefficients."""
    nodes = np.polynomial.chebyshev.chebpts1(count)
    return nodes, np.linalg.inv(np.polynomial.chebyshev.chebvander(nodes, count - 1))


def nodes_and_shares(clocks: Array, count: int) -> tuple[Array, Array]:
    """Nodes that span these clocks, which are in order, and what each node's value counts for [node, clock]."""
    nodes, to_coefficients = _standard(count)
    middle = (clocks[0] + clocks[-1]) / 2
    half = (clocks[-1] - clocks[0]) / 2
    powers = np.polynomial.chebyshev.chebvander((clocks - middle) / (half or 1.0), count - 1)
    return middle + half * nodes, (powers @ to_coefficients).T


def error_of(values: Array, most_convergence: float) -> Array:
    """The mean error [...] of interpolating values [node, step, ...], by how their last coefficients fall."""
    _, to_coefficients = _standard(len(values))
    before, last = np.abs(np.tensordot(to_coefficients[-2:], values, 1)).mean(axis=1)
    return 2 * last * np.clip(last / np.maximum(before, TINY), 1 / most_convergence, 1)
