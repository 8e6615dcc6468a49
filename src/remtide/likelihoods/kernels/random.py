"""Random numbers within kernels."""

import numpy as np

from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline


@inline
def mixed(number: int) -> np.uint64:
    """SplitMix64's scrambling of a number."""
    bits = np.uint64(number)  # a helper takes every integer as a signed one
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@helper
def uniform(state: Array) -> float:
    """A number in (0, 1). Its `state` [1] travels with the draw, so no thread affects another."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    return (np.float64(mixed(state[0]) >> np.uint64(12)) + 0.5) * 2.0**-52


@inline
def below(state: Array, count: int) -> int:
    return min(int(uniform(state) * count), count - 1)
