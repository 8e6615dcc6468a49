"""The seasonal factors of a series of counts.

Each count is divided by the level around it, and the ratios are averaged by their place in a season. The seasons come
shortest first, and each later one is shrunk towards the earlier ones as far as cross-validation says. A past batch's
own factor leaves that batch out, so that the smoothers which come next see honest errors.
"""

import numpy as np

from remtide.support.arrays import TINY, Array

_SHRINKAGES = np.array([0.03, 0.3, 1.0, 3.0, 10.0, 1e9])  # in batches
_CYCLE_KEPT = 0.95  # of a batch's weight, for each of the longest season's cycles that it is older
_EVENTS_OF_HALF_WEIGHT = 10.0
_ROUNDS = 3
_OUTLYING = 1.5  # times the median error, beyond which a batch loses weight
_LEAST_FACTOR = 1e-3


def seasonal_factors(counts: Array, exposures: Array, places: Array, longest: int) -> Array:
    """[batch], of the past ones, which have the counts, and then of the future ones.

    Args:
        places: [batch, season]: its place in each, numbered from 0.
        longest: The batches in the longest season.
    """
    past = len(counts)
    factors = np.ones(len(exposures))
    if not places.shape[1]:
        return factors
    ages = _CYCLE_KEPT ** (np.arange(past)[::-1] / longest)
    robust = np.ones(past)
    fitted = factors
    for _ in range(_ROUNDS):
        without_season = exposures[:past] * _level(robust * counts, robust * (exposures * fitted)[:past], longest)
        weights = ages * robust * without_season / (without_season + _EVENTS_OF_HALF_WEIGHT)
        factors, fitted = _factors(counts, without_season, weights, places)
        means = without_season * fitted[:past]
        errors = np.abs(np.log((counts + 1) / (means + 1))) * np.sqrt(means / (means + _EVENTS_OF_HALF_WEIGHT))
        robust = np.clip(_OUTLYING * np.median(errors) / np.maximum(errors, TINY), 0.1, 1.0)
    return np.maximum(factors, _LEAST_FACTOR)


def _level(counts: Array, exposures: Array, length: int) -> Array:
    """[batch]: the events for each exposure, over so many batches around it."""
    length = min(length, len(counts))
    firsts = np.clip(np.arange(len(counts)) - length // 2, 0, len(counts) - length)
    events, exposed = (np.convolve(each, np.ones(length), "valid")[firsts] for each in (counts, exposures))
    return (events + 0.5) / np.maximum(exposed, TINY)


def _factors(counts: Array, without_season: Array, weights: Array, places: Array) -> tuple[Array, Array]:
    """With each past batch left out of its own, and with all batches."""
    past = len(counts)
    ratios = counts / without_season
    left_out = np.ones(len(places))
    fitted = np.ones(len(places))
    for place in places.T:

        def summed(values: Array, place: Array = place) -> Array:
            """[(without its own, with it), batch]: over the batches in its place."""
            sums = np.tile(np.bincount(place[:past], values, place.max() + 1)[place], (2, 1))
            sums[0, :past] -= values
            return np.maximum(sums, 0)

        own = fitted * summed(weights * ratios) / np.maximum(summed(weights * fitted[:past]), TINY)
        evidence = summed(weights)
        trusts = evidence / (evidence + _SHRINKAGES[:, None, None])
        trials = trusts * own + (1 - trusts) * [left_out, fitted]
        errors = np.abs(np.sqrt(counts) - np.sqrt(trials[:, 0, :past] * without_season)) @ weights
        # Where nothing can be told yet, as in a season's first cycle, a middling shrinkage is taken.
        best = errors.argmin() if np.ptp(errors) > 1e-9 * errors.max() else len(_SHRINKAGES) // 2
        left_out, fitted = trials[best]
    return left_out, fitted
