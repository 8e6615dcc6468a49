"""How many events the next batches hold, from the counts of the past ones alone.

A count is negative binomial, with the mean

    exposure * seasonal factor * level * passing excess.

After every batch the last two move some of the way towards what was observed, as in exponential smoothing. How far is
what makes one smoother differ from another. Over a hundred run side by side, and each draw takes one of them and one
dispersion, by how well those have foretold the recent counts. No step raises the expected count but that of a
trend, which is damped, so a forecast cannot run away.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from remtide.prediction.forecasting.seasons import seasonal_factors
from remtide.support.arrays import TINY, Array

# What a smoother is made of. A gain is the share of a batch's surprise that a factor takes in.
_LEVEL_GAINS = (0.01, 0.03, 0.1, 0.25, 0.5, 0.7, 0.85, 1.0)
_TREND_GAINS = (0.0, 0.1)  # as a share of the level's
_PASSING = ((0.0, 0.0), (0.3, 0.6), (0.7, 0.6), (0.5, 0.9))  # the gain, and the share that outlasts a batch
_TREND_DAMPING = 0.8

# A count's coefficient of variation beyond Poisson's. Its usual one is among the first, with a log-normal prior.
_DISPERSION_STEP = 1.3
_DISPERSIONS = 0.01 * _DISPERSION_STEP ** np.arange(24)
_USUAL_PLACES = np.arange(20)
_USUAL_DISPERSION = 0.15
_LOG_DISPERSION_SD = 1.2
# Now and then a batch is far off, as on a holiday, and its dispersion is so many places higher. In some series that
# hardly happens, and in others often, so the chances come in two kinds.
_FAR_OFF_PLACES = np.array([0, 4, 8])
_FAR_OFF_CHANCES = np.array([[0.99, 0.008, 0.002], [0.88, 0.09, 0.03]])
# Half of the smoothers take the errors for additive: they keep their size when the level leaves its long-run mean.
_LONG_RUN_GAIN = 0.1
_MOST_PLACES_MOVED = 6

_TEMPERING = 0.7  # of the smoothers' weights, since several together forecast better than the best so far
_CREDIT_KEPT = 0.99  # of a smoother's past log-likelihood, from one batch to the next
_BATCHES_SCORED = 200
_CEILING = 5.0  # times the highest rate observed


@dataclass(frozen=True)
class Series:
    """Every field is [batch, ...], over the past batches and then the future ones."""

    exposures: Array  # to which a count is proportional
    shares: Array  # of a whole batch: less than 1 for the two parts of a half-filled one
    pauses: Array  # the unobserved time until the next batch, in lengths of a batch
    seasons: Array  # [batch, season]: its place in each, numbered from 0. The shortest season is first.
    longest: int  # the batches in the longest season, or 1


@dataclass(frozen=True)
class Totals:
    rates: Array  # [draw, future batch]: the count is Poisson with this mean
    highest: float  # the count of the longest future batch, at the highest rate observed
    bounded_share: float  # of the rates, that the ceiling has lowered


@dataclass
class _Smoothers:
    """Every array is [smoother]."""

    level_gain: Array
    trend_gain: Array
    passing_gain: Array
    persistence: Array
    is_additive: Array
    level: Array
    long_run_level: Array
    growth: Array
    passing: Array
    batches: float  # taken in so far

    @staticmethod
    def starting_at(level: float, batches: float) -> "_Smoothers":
        choices = itertools.product(_LEVEL_GAINS, _TREND_GAINS, _PASSING, (False, True))
        grid = np.array([(gain, trend, *passing, errors) for gain, trend, passing, errors in choices]).T
        ones = np.ones(grid.shape[1])
        return _Smoothers(
            level_gain=grid[0],
            trend_gain=grid[1],
            passing_gain=grid[2],
            persistence=grid[3],
            is_additive=grid[4] > 0,
            level=level * ones,
            long_run_level=level * ones,
            growth=ones,
            passing=ones,
            batches=batches,
        )

    def take(self, chosen: Array) -> "_Smoothers":
        return replace(self, **{name: value[chosen] for name, value in vars(self).items() if name != "batches"})

    @property
    def rate(self) -> Array:
        return self.level * self.passing

    def places_moved(self) -> Array:
        """[smoother]: by how many places in `_DISPERSIONS` its dispersion lies above its usual one."""
        places = np.log(self.long_run_level / np.maximum(self.rate, TINY) + TINY) / np.log(_DISPERSION_STEP)
        return self.is_additive * np.clip(np.rint(places), -_MOST_PLACES_MOVED, _MOST_PLACES_MOVED).astype(int)

    def take_in(self, series: Series, batch: int, count: Array, mean: Array) -> None:
        """The level takes its share of the surprise, and the passing excess its share of the rest.

        Until there are enough batches for its own gain, the level is the plain mean of all so far.
        """
        share = series.shares[batch]
        # Its expectation is 0. The added event keeps a batch in which few were expected from saying much.
        surprise = share * (count - mean) / (mean + 1)
        self.batches += share
        long_run_gain = share * max(_LONG_RUN_GAIN, 1 / self.batches)
        self.long_run_level = self.long_run_level + long_run_gain * (self.rate - self.long_run_level)
        gain = np.maximum(self.level_gain, min(1 / self.batches, 1.0))
        self.growth = (self.growth * (1 + self.trend_gain * self.level_gain * surprise)) ** (_TREND_DAMPING**share)
        self.level = self.level * (1 + gain * surprise) * self.growth**share
        excess = (1 + (gain + self.passing_gain * (1 - gain)) * surprise) / (1 + gain * surprise)
        self.passing = (self.passing * excess) ** (self.persistence ** (share + series.pauses[batch]))


def draw_totals(series: Series, counts: Array, draws: int, rng: np.random.Generator) -> Totals:
    """For the batches of the series that come after those with these counts."""
    from scipy.special import gammaincinv

    past = len(counts)
    exposures = series.exposures * seasonal_factors(counts, series.exposures, series.seasons, series.longest)
    smoothers = _Smoothers.starting_at((counts[0] + 0.5) / exposures[0], series.shares[0])
    means = np.empty((past - 1, len(smoothers.level)))
    moves = np.empty(means.shape, int)
    for batch, (mean, moved) in enumerate(zip(means, moves, strict=True), 1):
        mean[:] = exposures[batch] * smoothers.rate
        moved[:] = smoothers.places_moved()
        smoothers.take_in(series, batch, counts[batch], mean)

    weights = _posterior(counts[1:], means, moves, series.shares[1:past])
    chosen, kinds, dispersions = np.unravel_index(rng.choice(weights.size, draws, p=weights.ravel()), weights.shape)
    smoothers = smoothers.take(chosen)

    highest = _highest_rate(series, counts) * series.exposures[past:]
    rates = np.empty((draws, len(highest)))
    bounded = 0
    for batch, (rate, ceiling) in enumerate(zip(rates.T, _CEILING * highest, strict=True), past):
        mean = exposures[batch] * smoothers.rate
        far_off = rng.multinomial(1, _FAR_OFF_CHANCES[kinds]) @ _FAR_OFF_PLACES
        places = dispersions + smoothers.places_moved() + far_off
        shape = _DISPERSIONS.take(places, mode="clip") ** -2
        # One draw from each of as many equal parts of the distribution makes its quantiles steadier.
        unbounded = mean * gammaincinv(shape, (rng.permutation(draws) + rng.random(draws)) / draws) / shape
        bounded += int((unbounded > ceiling).sum())
        rate[:] = np.minimum(unbounded, ceiling)
        smoothers.take_in(series, batch, poisson(rate, rng), mean)
    return Totals(rates, float(highest.max()), bounded / rates.size)


def _highest_rate(series: Series, counts: Array) -> float:
    """The most events observed for a unit of exposure. A barely observed or half-filled batch does not inflate it."""
    exposures = series.exposures[: len(counts)]
    of_whole_batches = exposures / series.shares[: len(counts)]
    of_each = (counts + 1) / np.maximum(of_whole_batches, np.median(of_whole_batches) / _CEILING)
    return float(max(of_each.max(), (counts.sum() + 1) / exposures.sum()))


def poisson(rates: Array, rng: np.random.Generator) -> Array:
    """A scenario can ask for rates beyond those that NumPy draws from. They are past every limit anyway."""
    return rng.poisson(np.minimum(rates, 1e15))


def _posterior(counts: Array, means: Array, moves: Array, shares: Array) -> Array:
    """[smoother, kind, usual dispersion], from `means` and `moves` [batch, smoother] as they were before the counts."""
    from scipy.special import gammaln, logsumexp

    smoothers = np.arange(means.shape[1])[:, None]
    prior = -((np.log(_DISPERSIONS[_USUAL_PLACES] / _USUAL_DISPERSION) / _LOG_DISPERSION_SD) ** 2) / 2
    log_weights = np.tile(prior, (len(smoothers), len(_FAR_OFF_CHANCES), 1))
    shape = _DISPERSIONS**-2
    for age in range(1, min(len(counts), _BATCHES_SCORED) + 1):
        count = counts[-age]
        odds = np.maximum(means[-age, :, None], 1e-12) / shape
        logliks = gammaln(count + shape) - gammaln(shape) + count * np.log(odds) - (count + shape) * np.log1p(odds)
        largest = logliks.max(axis=1, keepdims=True)
        places = np.clip(_USUAL_PLACES + moves[-age, :, None] + _FAR_OFF_PLACES[:, None, None], 0, len(shape) - 1)
        mixed = _FAR_OFF_CHANCES @ np.exp(logliks - largest)[smoothers, places].swapaxes(0, 1)
        log_weights += _CREDIT_KEPT ** (age - 1) * shares[-age] * (largest[:, None] + np.log(mixed + TINY))
    of_smoothers = logsumexp(log_weights, axis=(1, 2), keepdims=True)
    weights = np.exp(log_weights - of_smoothers + _TEMPERING * (of_smoothers - of_smoothers.max()))
    return weights / weights.sum()
