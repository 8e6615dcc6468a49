"""A Kalman filter and smoother whose observations are evidence, which may be singular.

    state         a_t = T_t a_(t-1) + N(0, W_t)
    coefficients  b_t = Z_t a_t + N(0, V)
    evidence      l_t(b) = loglik + g' (b - point) - (b - point)' H (b - point) / 2

The state begins with one level for each coefficient, and each of its elements loads on one coefficient. T_t does three
things in turn. It carries the levels over by a matrix, adds some elements to earlier ones, and lets each decay.

With a and P the state's mean and covariance before a batch's evidence, the symbols are

    m = Z a, S = Z P Z' + V     the coefficients as predicted
    K = Z P                     their covariance with the state
    X = (I + H S)^-1            which exists even where H has no inverse
    u = X g(m), G = X H         the score of m, and its information, under the predicted spread

Where H has an inverse, G is (S + H^-1)^-1 and u is G (the batch's estimate - m), as in the textbook filter.
"""

from typing import NamedTuple

import numpy as np

from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline, kernel, summing

EVERY_BATCH = -1  # in System.shock_batches
ON_COEFFICIENTS = -1  # in System.shock_states: the shock is part of V
_BATCHES_BETWEEN_SYMMETRISING = 16  # rounding must not be left to build up between a covariance's two halves


class System(NamedTuple):
    loads_on: Array  # [state]: which coefficient
    loadings: Array  # [batch, state]: its entry of Z
    # [batch or 1, state]: its entry of L, the Z of a part of the path. That is usually the lasting part.
    lasting: Array
    carry: Array  # [batch, coefficient, coefficient]: the matrix that carries the levels into the batch, less I
    feeds: Array  # [state]: the earlier element to which it is added, or -1
    decay: Array  # [state]
    shocks: Array  # [shock, coefficient, coefficient]: blocks of W, or of V
    shock_states: Array  # [shock]: the first element of its block, or ON_COEFFICIENTS
    shock_batches: Array  # [shock]: the one batch in which it comes, or EVERY_BATCH
    variances: Array  # [state]: what the diagonal of W has beside those
    discount: float  # below 1, W also has (1 - discount) / discount times T P T'


class Observations(NamedTuple):
    """Each batch's evidence."""

    point: Array  # [batch, coefficient]
    loglik: Array  # [batch]
    gradient: Array  # [batch, coefficient]
    information: Array  # [batch, coefficient, coefficient]


class Trace(NamedTuple):
    """What the filter finds. If the arrays after `logliks` have room for one batch only, they end with the last."""

    logliks: Array  # [batch]: the log of its likelihood, as predicted from the earlier batches
    predicted_mean: Array  # [batch, coefficient]: m
    predicted_cov: Array  # [batch, coefficient, coefficient]: S
    filtered_mean: Array
    filtered_cov: Array
    cross: Array  # [batch, coefficient, state]: K
    inverse: Array  # [batch, coefficient, coefficient]: X
    innovation_score: Array  # [batch, coefficient]: u
    innovation_information: Array  # [batch, coefficient, coefficient]: G
    # L a, L P L' and L P. They have no room for any batch if the lasting path is not wanted.
    lasting_mean: Array
    lasting_cov: Array
    lasting_cross: Array


class Smoothed(NamedTuple):
    """The coefficients given all batches, and the log marginal likelihood's derivatives."""

    mean: Array  # [batch, coefficient]
    cov: Array  # [batch, coefficient, coefficient]
    lasting_mean: Array  # with as much room as the trace's
    lasting_cov: Array
    state_score: Array  # [state]: r, the derivative by the first state's mean
    state_information: Array  # [state, state]: N, minus the second derivative
    level_scores: Array  # [batch, coefficient]: r for the levels at each batch, which is the score of a jump there
    level_information: Array  # [batch, coefficient, coefficient]: likewise N
    by_shock: Array  # the derivative by System.shocks
    by_variance: Array  # and by System.variances


class Scratch(NamedTuple):
    vectors: Array  # [3, coefficient]
    squares: Array  # [3, coefficient, coefficient]
    wide: Array  # [3, coefficient, state]


@inline
def _weight(left: Array, transposed: bool, i: int, k: int, rows: int, scale: float) -> float:
    if k >= rows:
        return 0.0
    return scale * (left[k, i] if transposed else left[i, k])


@helper
def _add_product(left: Array, transposed: bool, right: Array, scale: float, out: Array) -> None:
    """out += scale left right, or with `transposed` scale left' right.

    Six rows of `right` are added in one go, which spares most of the loads and stores. Any beyond its last count for 0.
    """
    rows = len(right)
    for k in range(0, rows, 6):
        r0 = right[k]
        r1 = right[min(k + 1, rows - 1)]
        r2 = right[min(k + 2, rows - 1)]
        r3 = right[min(k + 3, rows - 1)]
        r4 = right[min(k + 4, rows - 1)]
        r5 = right[min(k + 5, rows - 1)]
        for i in range(len(out)):
            w0 = _weight(left, transposed, i, k, rows, scale)
            w1 = _weight(left, transposed, i, k + 1, rows, scale)
            w2 = _weight(left, transposed, i, k + 2, rows, scale)
            w3 = _weight(left, transposed, i, k + 3, rows, scale)
            w4 = _weight(left, transposed, i, k + 4, rows, scale)
            w5 = _weight(left, transposed, i, k + 5, rows, scale)
            row = out[i]
            for j in range(len(row)):
                row[j] += (w0 * r0[j] + w1 * r1[j] + w2 * r2[j]) + (w3 * r3[j] + w4 * r4[j] + w5 * r5[j])


@helper
def _set_product(left: Array, right: Array, out: Array) -> None:
    _clear(out)
    _add_product(left, False, right, 1.0, out)


@summing
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@helper
def _clear(matrix: Array) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = 0.0


@helper
def _copy(source: Array, out: Array) -> None:
    """Of the top left corner, if the source is larger."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = source[i, j]


@helper
def _symmetrise(matrix: Array) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            matrix[i, j] = matrix[j, i] = 0.5 * (matrix[i, j] + matrix[j, i])


@helper
def _invert(matrix: Array, out: Array) -> float:
    """Gauss-Jordan with pivoting. It destroys the matrix, and returns the log of its determinant's size."""
    size = len(matrix)
    _clear(out)
    for i in range(size):
        out[i, i] = 1.0
    log_determinant = 0.0
    for i in range(size):
        pivot = i
        for k in range(i + 1, size):
            if abs(matrix[k, i]) > abs(matrix[pivot, i]):
                pivot = k
        scale = 1.0 / matrix[pivot, i]
        log_determinant -= np.log(abs(scale))
        for rows in (matrix, out):
            for j in range(size):
                scaled = rows[pivot, j] * scale
                rows[pivot, j] = rows[i, j]
                rows[i, j] = scaled
        for k in range(size):
            weight = matrix[k, i]
            if k != i:
                for j in range(size):
                    matrix[k, j] -= weight * matrix[i, j]
                    out[k, j] -= weight * out[i, j]
    return log_determinant


@helper
def _carry_levels(carry: Array, transposed: bool, vector: Array, matrix: Array, scratch: Scratch) -> None:
    """vector = C vector and matrix = C matrix C', or the same with C transposed. C is I, plus `carry` on the levels.

    `carry` is mostly zeros, which are skipped.
    """
    size = len(carry)
    added_to_vector = scratch.vectors[0]
    is_carried = scratch.vectors[1]
    added = scratch.wide[0]  # carry times the levels' rows
    corner = scratch.squares[0]  # the levels' own columns of that, times carry'
    _clear(added)
    _clear(corner)
    for i in range(size):
        added_to_vector[i] = is_carried[i] = 0.0
        for k in range(size):
            weight = carry[k, i] if transposed else carry[i, k]
            if weight:
                is_carried[i] = 1.0
                added_to_vector[i] += weight * vector[k]
                for j in range(len(vector)):
                    added[i, j] += weight * matrix[k, j]
    for i in range(size):
        for k in range(size):
            weight = carry[k, i] if transposed else carry[i, k]
            if weight:
                for j in range(size):
                    corner[j, i] += weight * added[j, k]
    # The matrix is symmetric, so its columns gain what its rows do.
    for i in range(size):
        vector[i] += added_to_vector[i]
        if is_carried[i]:
            for j in range(len(vector)):
                matrix[i, j] += added[i, j]
            for j in range(len(vector)):
                matrix[j, i] += added[i, j]
        for j in range(size):
            matrix[i, j] += corner[i, j]


@helper
def _feed_and_decay(system: System, vector: Array, matrix: Array) -> None:
    """vector = F vector and matrix = F matrix F', where F is T without the carrying of the levels."""
    states = len(vector)
    # An element feeds an earlier one, which by then has decayed, before it decays itself.
    for i in range(states):
        target = system.feeds[i]
        decay = system.decay[i]
        if target >= 0:
            vector[target] += vector[i]
            for j in range(states):
                matrix[target, j] += matrix[i, j]
            for j in range(states):
                matrix[j, target] += matrix[j, i]
        if decay != 1.0:
            _scale_element(i, decay, vector, matrix)


@helper
def _feed_and_decay_transposed(system: System, vector: Array, matrix: Array) -> None:
    """The same with F transposed: the steps in the opposite order, each transposed."""
    states = len(vector)
    for i in range(states - 1, -1, -1):
        target = system.feeds[i]
        decay = system.decay[i]
        if decay != 1.0:
            _scale_element(i, decay, vector, matrix)
        if target >= 0:
            vector[i] += vector[target]
            for j in range(states):
                matrix[i, j] += matrix[target, j]
            for j in range(states):
                matrix[j, i] += matrix[j, target]


@helper
def _scale_element(i: int, factor: float, vector: Array, matrix: Array) -> None:
    vector[i] *= factor
    for j in range(len(vector)):
        matrix[i, j] *= factor
    for j in range(len(vector)):
        matrix[j, i] *= factor


@helper
def _moves_state(system: System, shock: int, batch: int) -> bool:
    """Whether a shock is part of W on the way into this batch."""
    comes_now = system.shock_batches[shock] == EVERY_BATCH or system.shock_batches[shock] == batch
    return comes_now and system.shock_states[shock] != ON_COEFFICIENTS


@helper
def predict(system: System, t: int, batch: int, mean: Array, cov: Array, scratch: Scratch) -> None:
    """a = T a,  P = T P T' + W

    `mean` [state] and `cov` [state, state] change in place. `t` counts the system's batches, and `batch` all there are.
    """
    size = system.carry.shape[1]
    _carry_levels(system.carry[t], False, mean, cov, scratch)
    _feed_and_decay(system, mean, cov)
    if system.discount < 1:
        for i in range(len(cov)):
            for j in range(len(cov)):
                cov[i, j] /= system.discount
    for shock in range(len(system.shocks)):
        if _moves_state(system, shock, batch):
            first = system.shock_states[shock]
            for i in range(size):
                for j in range(size):
                    cov[first + i, first + j] += system.shocks[shock, i, j]
    for i in range(len(cov)):
        cov[i, i] += system.variances[i]


@helper
def _project(
    loads_on: Array, loadings: Array, mean: Array, cov: Array, out_mean: Array, out_cov: Array, out_cross: Array
) -> None:
    """Z a, Z P Z' and Z P, for the Z that has these loadings."""
    _clear(out_cov)
    _clear(out_cross)
    for p in range(len(out_mean)):
        out_mean[p] = 0.0
    for i in range(len(mean)):
        loading = loadings[i]
        if loading:
            out_mean[loads_on[i]] += loading * mean[i]
            row = out_cross[loads_on[i]]
            of_state = cov[i]
            for j in range(len(row)):
                row[j] += loading * of_state[j]
    for p in range(len(out_mean)):
        for i in range(len(mean)):
            out_cov[p, loads_on[i]] += loadings[i] * out_cross[p, i]


@helper
def condition(
    system: System, observations: Observations, t: int, mean: Array, cov: Array, trace: Trace, scratch: Scratch
) -> None:
    """a += K' u,  P -= K' G K

    The coefficients then have the mean m + S u and the covariance S X. The batch's predictive likelihood is

        log L(m + S u) - u' S u / 2 - log det(I + H S) / 2.
    """
    size = system.carry.shape[1]
    row = min(t, len(trace.cross) - 1)
    predicted_mean = trace.predicted_mean[row]
    predicted_cov = trace.predicted_cov[row]
    cross = trace.cross[row]
    inverse = trace.inverse[row]
    score = trace.innovation_score[row]
    point = observations.point[t]
    gradient = observations.gradient[t]
    information = observations.information[t]

    _project(system.loads_on, system.loadings[t], mean, cov, predicted_mean, predicted_cov, cross)
    for shock in range(len(system.shocks)):
        if system.shock_states[shock] == ON_COEFFICIENTS:
            for p in range(size):
                for q in range(size):
                    predicted_cov[p, q] += system.shocks[shock, p, q]

    to_invert = scratch.squares[0]
    _set_product(information, predicted_cov, to_invert)
    for p in range(size):
        to_invert[p, p] += 1.0
    log_determinant = _invert(to_invert, inverse)

    from_point = scratch.vectors[0]
    gradient_at_mean = scratch.vectors[1]
    for p in range(size):
        from_point[p] = predicted_mean[p] - point[p]
    for p in range(size):
        gradient_at_mean[p] = gradient[p] - _dot(information[p], from_point)
    for p in range(size):
        score[p] = _dot(inverse[p], gradient_at_mean)

    # The quadratic is read at the filtered mean, which is near its own point, so nothing large has to cancel.
    loglik = observations.loglik[t] - 0.5 * log_determinant
    for p in range(size):
        moved = _dot(predicted_cov[p], score)
        from_point[p] += moved
        loglik -= 0.5 * score[p] * moved
    for p in range(size):
        loglik += from_point[p] * (gradient[p] - 0.5 * _dot(information[p], from_point))
        trace.filtered_mean[row, p] = point[p] + from_point[p]
    trace.logliks[t] = loglik
    _set_product(predicted_cov, inverse, trace.filtered_cov[row])
    _set_product(inverse, information, trace.innovation_information[row])
    _symmetrise(trace.innovation_information[row])

    for p in range(size):
        for i in range(len(mean)):
            mean[i] += cross[p, i] * score[p]
    if len(mean) == size and len(system.shocks) == 0:
        # The state is then the coefficients. Their S X keeps the digits that the subtraction loses after a vague prior.
        _copy(trace.filtered_cov[row], cov)
        _symmetrise(cov)
    else:
        _set_product(trace.innovation_information[row], cross, scratch.wide[0])
        _add_product(cross, True, scratch.wide[0], -1.0, cov)


@kernel
def run_filter(
    system: System, observations: Observations, earlier: int, mean: Array, cov: Array, trace: Trace, scratch: Scratch
) -> None:
    """Take `mean` [state] and `cov` [state, state] through the observations, and fill in the trace.

    They begin as the state after `earlier` batches. With none, they are the prior of the first batch itself.
    """
    for t in range(len(observations.loglik)):
        batch = earlier + t
        if batch > 0:
            predict(system, t, batch, mean, cov, scratch)
        if len(trace.lasting_cross):
            loadings = system.lasting[min(t, len(system.lasting) - 1)]
            lasting_mean = trace.lasting_mean[t]
            _project(system.loads_on, loadings, mean, cov, lasting_mean, trace.lasting_cov[t], trace.lasting_cross[t])
        condition(system, observations, t, mean, cov, trace, scratch)
        if batch % _BATCHES_BETWEEN_SYMMETRISING == 0:
            _symmetrise(cov)


@helper
def _smooth_batch(system: System, t: int, trace: Trace, smoothed: Smoothed, scratch: Scratch) -> None:
    """Smooth one batch's coefficients, and take its evidence into r and N, which so far hold only later batches'.

        mean = filtered mean + X' K r           e = u - G K r
        cov = filtered cov - X' K N K' X        D = G + G K N K' G

        r += Z' e
        N += Z' D Z - Z' G K N - N K' G Z

    e and D are the score and the information of the batch's own noise.
    """
    size = system.carry.shape[1]
    r = smoothed.state_score
    n = smoothed.state_information
    cross = trace.cross[t]
    inverse = trace.inverse[t]
    information = trace.innovation_information[t]
    loadings = system.loadings[t]

    later_score = scratch.vectors[0]  # K r
    later_cross = scratch.wide[0]  # K N
    later_information = scratch.squares[0]  # K N K'
    _set_product(cross, n, later_cross)
    for p in range(size):
        later_score[p] = _dot(cross[p], r)
        for q in range(size):
            later_information[p, q] = _dot(later_cross[p], cross[q])

    noise_score = scratch.vectors[1]
    for p in range(size):
        noise_score[p] = trace.innovation_score[t, p] - _dot(information[p], later_score)
        smoothed.mean[t, p] = trace.filtered_mean[t, p]
        for q in range(size):
            smoothed.mean[t, p] += inverse[q, p] * later_score[q]
    half = scratch.squares[1]
    _copy(trace.filtered_cov[t], smoothed.cov[t])
    _set_product(later_information, inverse, half)
    _add_product(inverse, True, half, -1.0, smoothed.cov[t])
    noise_information = scratch.squares[2]
    _copy(information, noise_information)
    _set_product(later_information, information, half)
    _add_product(information, True, half, 1.0, noise_information)
    for shock in range(len(system.shocks)):
        if system.shock_states[shock] == ON_COEFFICIENTS:
            _add_derivative(noise_score, noise_information, 0, smoothed.by_shock[shock])

    # With E = G K N - D Z / 2, N loses Z' E and its transpose.
    lost = scratch.wide[1]
    _set_product(information, later_cross, lost)
    whole_loadings = scratch.wide[2]  # Z
    _clear(whole_loadings)
    for i in range(len(r)):
        whole_loadings[system.loads_on[i], i] = loadings[i]
    _add_product(noise_information, False, whole_loadings, -0.5, lost)
    _add_product(lost, True, whole_loadings, -1.0, n)
    for i in range(len(r)):
        r[i] += loadings[i] * noise_score[system.loads_on[i]]
        row = n[i]
        own = lost[system.loads_on[i]]
        loading = loadings[i]
        for j in range(len(row)):
            row[j] -= loading * own[j]


@helper
def _add_derivative(score: Array, information: Array, first: int, out: Array) -> None:
    """out += (score score' - information) / 2, on the block from `first` on.

    That is the derivative by the covariance of a shock that has this score and information.
    """
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] += 0.5 * (score[first + i] * score[first + j] - information[first + i, first + j])


@helper
def _smooth_lasting(t: int, trace: Trace, smoothed: Smoothed, scratch: Scratch) -> None:
    """mean = L a + L P r,  cov = L P L' - L P N P L'"""
    cross = trace.lasting_cross[t]
    weighted = scratch.wide[0]
    _set_product(cross, smoothed.state_information, weighted)
    for p in range(len(cross)):
        smoothed.lasting_mean[t, p] = trace.lasting_mean[t, p] + _dot(cross[p], smoothed.state_score)
        for q in range(len(cross)):
            smoothed.lasting_cov[t, p, q] = trace.lasting_cov[t, p, q] - _dot(weighted[p], cross[q])


@kernel
def run_smoother(system: System, trace: Trace, smoothed: Smoothed, scratch: Scratch) -> None:
    """Durbin and Koopman's backward pass, from the trace of all batches. `smoothed` begins as zeros.

    r is the derivative of the log-likelihood of batch t and all later ones by the state's predicted mean at t, and N
    is minus its second derivative. From one batch back to the one before, r = T' r and N = T' N T.
    """
    r = smoothed.state_score
    n = smoothed.state_information
    for t in range(len(trace.logliks) - 1, -1, -1):
        _smooth_batch(system, t, trace, smoothed, scratch)
        if len(trace.lasting_cross):
            _smooth_lasting(t, trace, smoothed, scratch)
        for p in range(system.carry.shape[1]):
            smoothed.level_scores[t, p] = r[p]
        _copy(n, smoothed.level_information[t])
        if t == 0:
            break

        for shock in range(len(system.shocks)):
            if _moves_state(system, shock, t):
                _add_derivative(r, n, system.shock_states[shock], smoothed.by_shock[shock])
        for i in range(len(r)):
            smoothed.by_variance[i] += 0.5 * (r[i] * r[i] - n[i, i])
        if t % _BATCHES_BETWEEN_SYMMETRISING == 0:
            _symmetrise(n)
        _feed_and_decay_transposed(system, r, n)
        _carry_levels(system.carry[t], True, r, n, scratch)
