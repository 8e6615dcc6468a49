"""A Kalman filter and smoother whose observations are evidence, which may be singular.

    state         a_t = T a_(t-1) + N(0, W)
    coefficients  b_t = Z_t a_t + N(0, V)

The state is the levels, then their trends, then their swings, then seasonal amplitudes. Each of its
elements loads on one coefficient. T is diagonal but for adding each trend to its level, and for a shear
that carries the first level over to each batch's own definition of it.
"""

from typing import NamedTuple

import numpy as np

from remtide.support.arrays import Array
from remtide.support.compiling import helper, kernel, summing

LEVEL, TREND, SWING, NOISE = range(4)
LASTING = 3  # among the trace's means and covariances


class System(NamedTuple):
    loads_on: Array  # [state]: which coefficient
    loadings: Array  # [batch, state]
    shear: Array  # [batch, coefficient]: what each level adds to the first on the way into the batch
    decay: Array  # [state]: the diagonal of T
    blocks: Array  # [LEVEL, TREND, SWING, NOISE, then each jump]: covariances
    seasonal_steps: Array  # the rest of W's diagonal
    jumps: Array  # the batch at which each jump is added to the levels
    lasting: Array  # [state]: the loadings of the lasting path, which leaves out seasons and what passes quickly


class Observations(NamedTuple):
    """Each batch's evidence."""

    point: Array
    loglik: Array
    gradient: Array
    information: Array


class Trace(NamedTuple):
    """What the filter leaves for the smoother, per batch."""

    mean: Array  # [predicted, filtered, smoothed or lasting, batch, coefficient]
    cov: Array
    score: Array  # the log predictive likelihood
    pull: Array  # u = X g, with X = (I + H S)^-1 and S the predicted covariance
    shrink: Array  # X
    precision: Array  # G = X H
    cross: Array  # K = Z P
    work: Array  # [2, coefficient, state]
    lasting_cross: Array  # L P, with L the lasting path's loadings; empty if that path is not wanted


@helper
def _add_product(a: Array, transposed: bool, b: Array, scale: float, out: Array) -> None:
    """out += scale * a b, or a' b."""
    for i in range(out.shape[0]):
        row = out[i]
        for k in range(b.shape[0]):
            weight, other = scale * (a[k, i] if transposed else a[i, k]), b[k]
            for j in range(len(row)):
                row[j] += weight * other[j]


@summing
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def _clear(matrix: Array) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = 0.0


@helper
def _invert(matrix: Array, out: Array) -> float:
    """Gauss-Jordan with pivoting. Destroys the matrix, and returns the log of its determinant's size."""
    size, log_determinant = len(matrix), 0.0
    _clear(out)
    for i in range(size):
        out[i, i] = 1.0
    for i in range(size):
        best = i
        for k in range(i + 1, size):
            best = k if abs(matrix[k, i]) > abs(matrix[best, i]) else best
        scale = 1.0 / matrix[best, i]
        log_determinant -= np.log(abs(scale))
        for j in range(size):
            matrix[best, j], matrix[i, j] = matrix[i, j], matrix[best, j] * scale
            out[best, j], out[i, j] = out[i, j], out[best, j] * scale
        for k in range(size):
            weight = matrix[k, i] if k != i else 0.0
            for j in range(size):
                matrix[k, j] -= weight * matrix[i, j]
                out[k, j] -= weight * out[i, j]
    return log_determinant


@helper
def _transition(decay: Array, size: int, transposed: bool, vector: Array, matrix: Array) -> None:
    """vector = T vector and matrix = T matrix T', or the same with T transposed."""
    for i in range(3 * size):
        # Going forwards the levels take in the trends; going backwards the trends take in the levels.
        source = i - size if transposed else i + size
        linked = np.float64(size <= i < 2 * size if transposed else i < size)
        source = source if linked else i
        own, row, other = decay[i], matrix[i], matrix[source]
        if own != 1.0 or linked:
            vector[i] = own * vector[i] + linked * vector[source]
            for j in range(len(row)):
                row[j] = own * row[j] + linked * other[j]
    for row in matrix:
        for p in range(size):
            level, trend = row[p], row[size + p]
            row[p] = level if transposed else level + trend
            row[size + p] = decay[size + p] * trend + (level if transposed else 0.0)
            row[2 * size + p] *= decay[2 * size + p]


@helper
def _shear(shear: Array, transposed: bool, vector: Array, matrix: Array) -> None:
    for p in range(1, len(shear)):
        target, source = (p, 0) if transposed else (0, p)
        vector[target] += shear[p] * vector[source]
        for j in range(len(vector)):
            matrix[target, j] += shear[p] * matrix[source, j]
        for i in range(len(vector)):
            matrix[i, target] += shear[p] * matrix[i, source]


@helper
def predict(system: System, t: int, batch: int, mean: Array, cov: Array) -> None:
    """a = T a,  P = T P T' + W"""
    size = system.blocks.shape[1]
    _shear(system.shear[t], False, mean, cov)
    _transition(system.decay, size, False, mean, cov)
    for block in range(len(system.blocks)):
        if block < NOISE or (block > NOISE and system.jumps[block - NOISE - 1] == batch):
            at = block * size if block < NOISE else 0
            for i in range(size):
                for j in range(size):
                    cov[at + i, at + j] += system.blocks[block, i, j]
    for i in range(len(system.seasonal_steps)):
        cov[3 * size + i, 3 * size + i] += system.seasonal_steps[i]


@helper
def condition(system: System, seen: Observations, t: int, mean: Array, cov: Array, trace: Trace) -> None:
    """a += K' u,  P -= K' G K"""
    size, loadings, information = system.blocks.shape[1], system.loadings[t], seen.information[t]
    cross, centre, spread, pull = trace.cross[t], trace.mean[0, t], trace.cov[0, t], trace.pull[t]
    shrink, precision, filtered = trace.shrink[t], trace.precision[t], trace.cov[1, t]
    _clear(cross)
    for p in range(size):
        centre[p] = 0.0
        for q in range(size):
            spread[p, q], filtered[p, q] = system.blocks[NOISE, p, q], np.float64(p == q)
    for i in range(len(mean)):
        row, other, loading = cross[system.loads_on[i]], cov[i], loadings[i]
        centre[system.loads_on[i]] += loading * mean[i]
        for j in range(len(row)):
            row[j] += loading * other[j]
    for p in range(size):
        for i in range(len(mean)):
            spread[p, system.loads_on[i]] += loadings[i] * cross[p, i]
    _add_product(information, False, spread, 1.0, filtered)
    score = seen.loglik[t] - 0.5 * _invert(filtered, shrink)
    gradient, moved = trace.work[0, 0][:size], trace.mean[1, t]
    for p in range(size):
        moved[p] = centre[p] - seen.point[t, p]
    for p in range(size):
        gradient[p] = seen.gradient[t, p] - _dot(information[p], moved)
    for p in range(size):
        pull[p] = _dot(shrink[p], gradient)
    # The quadratic is read at the filtered mean, near its own point, so nothing large has to cancel.
    for p in range(size):
        moved[p] += _dot(spread[p], pull)
    for p in range(size):
        score += moved[p] * (seen.gradient[t, p] - 0.5 * _dot(information[p], moved)) - 0.5 * pull[p] * _dot(
            spread[p], pull
        )
    trace.score[t] = score
    _clear(precision)
    _clear(filtered)
    _clear(trace.work[1])
    _add_product(shrink, False, information, 1.0, precision)
    _add_product(spread, False, shrink, 1.0, filtered)
    for p in range(size):
        moved[p] += seen.point[t, p]
        for i in range(len(mean)):
            mean[i] += cross[p, i] * pull[p]
        for q in range(p):
            precision[p, q] = precision[q, p] = 0.5 * (precision[p, q] + precision[q, p])
    _add_product(precision, False, cross, 1.0, trace.work[1])
    _add_product(cross, True, trace.work[1], -1.0, cov)


@helper
def _predict_lasting(system: System, t: int, mean: Array, cov: Array, trace: Trace) -> None:
    """L a and L P L', from the state before batch t's evidence."""
    cross = trace.lasting_cross[t]
    _clear(cross)
    _clear(trace.cov[LASTING, t])
    for p in range(len(cross)):
        trace.mean[LASTING, t, p] = 0.0
    for i in range(len(mean)):
        if system.lasting[i]:
            trace.mean[LASTING, t, system.loads_on[i]] += mean[i]
            for j in range(len(mean)):
                cross[system.loads_on[i], j] += cov[i, j]
    for p in range(len(cross)):
        for j in range(len(mean)):
            trace.cov[LASTING, t, p, system.loads_on[j]] += system.lasting[j] * cross[p, j]


@helper
def _smooth_lasting(t: int, r: Array, n: Array, trace: Trace) -> None:
    """Add L P r to its mean, and take L P N P L' off its covariance."""
    cross = trace.lasting_cross[t]
    weighted = trace.work[0]
    _clear(weighted)
    _add_product(cross, False, n, 1.0, weighted)
    for p in range(len(cross)):
        trace.mean[LASTING, t, p] += _dot(cross[p], r)
        for q in range(len(cross)):
            trace.cov[LASTING, t, p, q] -= _dot(weighted[p], cross[q])


@kernel
def run_filter(system: System, seen: Observations, first: int, mean: Array, cov: Array, trace: Trace) -> None:
    """Filter on from the state before batch number `first`, which for batch 0 is the prior."""
    for t in range(len(seen.loglik)):
        if first + t:
            predict(system, t, first + t, mean, cov)
        if len(trace.lasting_cross):
            _predict_lasting(system, t, mean, cov, trace)
        condition(system, seen, t, mean, cov, trace)
        # Rounding must not be left to build up between the two halves.
        for i in range(len(cov) if (first + t) % 16 == 0 else 0):
            for j in range(i):
                cov[i, j] = cov[j, i] = 0.5 * (cov[i, j] + cov[j, i])


class Scores(NamedTuple):
    """The log marginal likelihood's derivatives, and the backward recursion that yields them."""

    r: Array  # [state]; it ends as the score of the first state's mean
    n: Array  # [state, state]: the variance of r
    blocks: Array  # with respect to System.blocks
    seasonal_steps: Array
    level_r: Array  # [batch, coefficient]: the score of a jump at each batch
    level_n: Array
    small: Array  # scratch, [3, coefficient, coefficient]


@kernel
def run_smoother(system: System, trace: Trace, scores: Scores) -> None:
    """Durbin and Koopman's backward pass: smoothed coefficients, and the scores of every variance."""
    size, r, n = system.blocks.shape[1], scores.r, scores.n
    ahead, weighted = trace.work[0], trace.work[1]
    seen_ahead, half, variance = scores.small[0], scores.small[1], scores.small[2]
    for t in range(len(trace.score) - 1, -1, -1):
        cross, shrink, precision, loadings = trace.cross[t], trace.shrink[t], trace.precision[t], system.loadings[t]
        _transition(system.decay, size, True, r, n)
        _shear(system.shear[min(t + 1, len(trace.score) - 1)], True, r, n)
        _clear(ahead)
        _clear(weighted)
        _add_product(cross, False, n, 1.0, ahead)
        _add_product(precision, False, ahead, 1.0, weighted)
        later, error = scores.level_r[t], trace.pull[t]
        for p in range(size):
            later[p] = _dot(cross[p], r)
            for q in range(size):
                seen_ahead[p, q] = _dot(ahead[p], cross[q])
                trace.cov[2, t, p, q], variance[p, q] = trace.cov[1, t, p, q], precision[p, q]
        for which in range(2):
            outer = precision if which else shrink
            _clear(half)
            _add_product(seen_ahead, False, outer, 1.0, half)
            _add_product(outer, True, half, 1.0 if which else -1.0, variance if which else trace.cov[2, t])
        for p in range(size):
            error[p] -= _dot(precision[p], later)
            trace.mean[2, t, p] = trace.mean[1, t, p]
            for q in range(size):
                trace.mean[2, t, p] += shrink[q, p] * later[q]
        for p in range(size):
            for q in range(size):
                scores.blocks[NOISE, p, q] += 0.5 * (error[p] * error[q] - variance[p, q])
            for i in range(len(r)):
                weighted[p, i] -= 0.5 * variance[p, system.loads_on[i]] * loadings[i]
                ahead[p, i] = loadings[i] * (system.loads_on[i] == p)
        # r += Z' e,  N += Z' D Z - Z' G K N - N K' G Z
        _add_product(weighted, True, ahead, -1.0, n)
        for i in range(len(r)):
            row, other, loading = n[i], weighted[system.loads_on[i]], loadings[i]
            r[i] += loading * error[system.loads_on[i]]
            for j in range(len(row)):
                row[j] -= loading * other[j]
        if len(trace.lasting_cross):
            _smooth_lasting(t, r, n, trace)
        for p in range(size):
            later[p] = r[p]
            for q in range(size):
                scores.level_n[t, p, q] = n[p, q]
        for block in range(len(system.blocks) if t else 0):
            if block < NOISE or (block > NOISE and system.jumps[block - NOISE - 1] == t):
                at = block * size if block < NOISE else 0
                for i in range(at, at + size):
                    for j in range(at, at + size):
                        scores.blocks[block, i - at, j - at] += 0.5 * (r[i] * r[j] - n[i, j])
        for i in range(3 * size, len(r) if t else 0):
            scores.seasonal_steps[i - 3 * size] += 0.5 * (r[i] * r[i] - n[i, i])
        for i in range(len(n) if t % 16 == 0 else 0):
            for j in range(i):
                n[i, j] = n[j, i] = 0.5 * (n[i, j] + n[j, i])
