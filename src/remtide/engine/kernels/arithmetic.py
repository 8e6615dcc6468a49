"""Loops that vectorise: exp and log1p without library calls, and sums of products and of exponentials."""

import math

import numpy as np

from remtide.engine.kernels.layout import LOWEST
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline, summing

_LN2 = math.log(2)
_LOG2_E = 1.4426950408889634
# log 2 in two pieces. The first has so few bits that its product with a whole number is exact.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
# Coefficients for Horner's rule, highest first: of cosh r, sinh(r) / r and log((1 + r) / (1 - r)) / r, all in r^2.
_EVEN_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -2))
_ODD_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, 0, -2))
_LOG_SERIES = tuple(2 / power for power in range(21, 0, -2))

# The layout of a 64-bit float.
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_LEAST_EXPONENT = -708.0
_GREATEST_EXPONENT = 709.0


@inline
def exp(x: float) -> float:
    """exp(x) to rounding error, as 2^k exp(x - k log 2). It is 0 below -708, and e^709 above 709."""
    bounded = min(max(x, _LEAST_EXPONENT), _GREATEST_EXPONENT)
    doublings = np.floor(bounded * _LOG2_E + 0.5)
    rest = bounded - doublings * _LN2_HIGH - doublings * _LN2_LOW
    # The even and the odd powers are summed apart, so that neither has to wait for the other.
    square = rest * rest
    even = odd = 0.0
    for coefficient in _EVEN_EXP_SERIES:
        even = even * square + coefficient
    for coefficient in _ODD_EXP_SERIES:
        odd = odd * square + coefficient
    series = even + rest * odd
    # Converting through 32 bits vectorises on processors that cannot convert floats to 64-bit integers in bulk.
    power = np.int64((np.int64(np.int32(doublings)) + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float64)
    return series * power if x > _LEAST_EXPONENT else 0.0


@inline
def log1p(x: float) -> float:
    """log(1 + x) for x >= 0, to an absolute error of 1e-16. It is k log 2 + log m, with m within a root of 2 of 1."""
    bits = np.float64(1.0 + x).view(np.int64)
    doublings = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (doublings << _MANTISSA_BITS)).view(np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for coefficient in _LOG_SERIES:
        series = series * (ratio * ratio) + coefficient
    return np.float64(np.int32(doublings)) * _LN2 + series * ratio


@summing
def largest_and_total(logs: Array, n: int) -> tuple[float, float]:
    """The largest of the first n logs, and the sum of their exponentials relative to it."""
    largest = LOWEST
    for i in range(n):
        largest = max(largest, logs[i])
    total = 0.0
    for i in range(n):
        total += exp(logs[i] - largest)
    return largest, total


@helper
def log_sum(logs: Array, n: int) -> float:
    """The log of the sum of the exponentials of the first n."""
    largest, total = largest_and_total(logs, n)
    return largest + np.log(total)


@helper
def heap_sort(values: Array, n: int) -> None:
    """Sort the first n in place. Numba's own sort would allocate."""
    for root in range(n // 2 - 1, -1, -1):
        _sift_down(values, root, n)
    for end in range(n - 1, 0, -1):
        values[0], values[end] = values[end], values[0]
        _sift_down(values, 0, end)


@inline
def _sift_down(values: Array, node: int, n: int) -> None:
    while 2 * node + 1 < n:
        child = 2 * node + 1
        if child + 1 < n and values[child + 1] > values[child]:
            child += 1
        if values[node] >= values[child]:
            return
        values[node], values[child] = values[child], values[node]
        node = child


@summing
def dot(left: Array, right: Array, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += left[i] * right[i]
    return total


@summing
def power_sums(weight: Array, values: Array, centre: float, n: int) -> tuple[float, float, float]:
    """Sums of weight * (value - centre)^k for k = 0, 1, 2."""
    count = 0.0
    total = 0.0
    squares = 0.0
    for i in range(n):
        deviation = values[i] - centre
        count += weight[i]
        total += weight[i] * deviation
        squares += weight[i] * deviation * deviation
    return count, total, squares


@summing
def add_products(
    values: Array, members: Array, count: int, split: int, before: Array, after: Array, n: int, out: Array
) -> None:
    """out[a, b] += the sum over k < n of weight[k] values[a, k] values[b, k], for b up to a.

    Both a and b run over the first `count` of `members`. The weight is `before` where a is one of the first `split` of
    those, and `after` for the rest.
    """
    for i in range(count):
        a = members[i]
        weight = before if i < split else after
        # Four sums at once share their loads. Past the diagonal they are computed and dropped.
        for j in range(0, i + 1, 4):
            b0 = members[j]
            b1 = members[min(j + 1, i)]
            b2 = members[min(j + 2, i)]
            b3 = members[min(j + 3, i)]
            sum0 = sum1 = sum2 = sum3 = 0.0
            for k in range(n):
                weighted = weight[k] * values[a, k]
                sum0 += weighted * values[b0, k]
                sum1 += weighted * values[b1, k]
                sum2 += weighted * values[b2, k]
                sum3 += weighted * values[b3, k]
            out[a, b0] += sum0
            if j + 1 <= i:
                out[a, b1] += sum1
            if j + 2 <= i:
                out[a, b2] += sum2
            if j + 3 <= i:
                out[a, b3] += sum3


@inline
def fill(values: Array, value: float, n: int) -> None:
    for i in range(n):
        values[i] = value


@inline
def gather(source: Array, indices: Array, n: int, out: Array) -> None:
    for i in range(n):
        out[i] = source[indices[i]]


@inline
def gather_column(source: Array, rows: Array, column: int, n: int, out: Array) -> None:
    for i in range(n):
        out[i] = source[rows[i], column]


@inline
def rescale(matrix: Array, factor: float) -> None:
    """Multiply a square matrix in place. Zero clears it, whatever it held."""
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            matrix[i, j] = matrix[i, j] * factor if factor else 0.0
