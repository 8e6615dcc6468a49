"""Loops that vectorise: exp and log1p without library calls, and weighted sums of products."""

import math

import numpy as np

from remtide.support.arrays import Array
from remtide.support.compiling import inline, summing

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_LOG_SERIES = tuple(2 / power for power in range(21, 0, -2))
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@inline
def exp(x: float) -> float:
    """exp(x) to rounding error; 0 below -708, and e^709 above 709."""
    bounded = min(max(x, -708.0), 709.0)
    doublings = np.floor(bounded * 1.4426950408889634 + 0.5)
    rest = bounded - doublings * _LN2_HIGH - doublings * _LN2_LOW
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    power = np.int64((np.int64(np.int32(doublings)) + 1023) << 52).view(np.float64)
    return series * power if x > -708.0 else 0.0


@inline
def log1p(x: float) -> float:
    """log(1 + x) for x >= 0, to an absolute error of 1e-16."""
    bits = np.float64(1.0 + x).view(np.int64)
    doublings = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (doublings << 52)).view(np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for coefficient in _LOG_SERIES:
        series = series * (ratio * ratio) + coefficient
    return np.float64(np.int32(doublings)) * 0.6931471805599453 + series * ratio


@summing
def dot(a: Array, b: Array, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@summing
def power_sums(weight: Array, x: Array, centre: float, n: int) -> tuple[float, float, float]:
    """Sums of weight * (x - centre)^k for k = 0, 1, 2."""
    count = first = second = 0.0
    for i in range(n):
        deviation = x[i] - centre
        count += weight[i]
        first += weight[i] * deviation
        second += weight[i] * deviation * deviation
    return count, first, second


@summing
def add_products(z: Array, rows: Array, size: int, split: int, before: Array, after: Array, n: int, out: Array) -> None:
    """out[a, b] += sum of weight * z[a] * z[b], over the first `size` of `rows` and for b up to a.

    The weight is `before` for the first `split` rows a, and `after` for the rest.
    """
    for i in range(size):
        a = rows[i]
        weight = before if i < split else after
        # Four sums at once share their loads. Past the diagonal they are computed and dropped.
        for j in range(0, i + 1, 4):
            b0, b1, b2, b3 = rows[j], rows[min(j + 1, i)], rows[min(j + 2, i)], rows[min(j + 3, i)]
            s0 = s1 = s2 = s3 = 0.0
            for k in range(n):
                weighted = weight[k] * z[a, k]
                s0 += weighted * z[b0, k]
                s1 += weighted * z[b1, k]
                s2 += weighted * z[b2, k]
                s3 += weighted * z[b3, k]
            out[a, b0] += s0
            if j + 1 <= i:
                out[a, b1] += s1
            if j + 2 <= i:
                out[a, b2] += s2
            if j + 3 <= i:
                out[a, b3] += s3


@inline
def fill(values: Array, value: float, n: int) -> None:
    for i in range(n):
        values[i] = value


@inline
def gather(source: Array, indices: Array, n: int, out: Array) -> None:
    for i in range(n):
        out[i] = source[indices[i]]


@inline
def rescale(matrix: Array, factor: float) -> None:
    """Multiply a square matrix in place. Zero clears it, whatever it held."""
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            matrix[i, j] = matrix[i, j] * factor if factor else 0.0
