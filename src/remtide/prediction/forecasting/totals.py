"""How many events the next batches hold, from the counts of the past ones alone.

A count is negative binomial, with the mean

    exposure * level * passing excess * one factor for each season.

After every batch each factor moves some of the way towards what was observed, as in exponential smoothing. How far is
what makes one smoother differ from another. A few hundred of them run side by side, and each draw takes one of them and
one dispersion, in proportion to how well those have foretold the recent counts. No step raises the expected count but
that of a trend, which is damped, so a forecast cannot run away.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from remtide.support.arrays import TINY, Array

# What a smoother is made of. A gain is the share of a batch's surprise that a factor takes in.
_LEVEL_GAINS = (0.03, 0.1, 0.25, 0.5, 0.7, 0.85, 1.0)
_TREND_GAINS = (0.0, 0.1)  # as a share of the level's
_PASSING = ((0.0, 0.0), (0.3, 0.6), (0.7, 0.6), (0.5, 0.9))  # the gain, and the share that outlasts a batch
_SEASON_GAINS = (0.0, 0.05, 0.2)
_TREND_DAMPING = 0.8
_MOST_SMOOTHERS = 500
_DOUBT_OF_A_LONGER_SEASON = 0.3  # in cycles: what its first one shows is partly chance

# A count's coefficient of variation beyond Poisson's. Its usual one is among the first, with a log-normal prior.
_DISPERSION_STEP = 1.3
_DISPERSIONS = 0.01 * _DISPERSION_STEP ** np.arange(24)
_USUAL_PLACES = np.arange(20)
_USUAL_DISPERSION = 0.15
_LOG_DISPERSION_SD = 1.2
# Now and then a batch is far off, as on a holiday. With these chances, its dispersion is so many places higher.
_FAR_OFF_CHANCES = np.array([0.91, 0.07, 0.02])
_FAR_OFF_PLACES = np.array([0, 4, 8])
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
    seasons: Array  # [batch, season]: its place in each, numbered from 0. The shortest season is first.
    first_cycle: int  # the batches in that season, or 1


@dataclass(frozen=True)
class Totals:
    rates: Array  # [draw, future batch]: the count is Poisson with this mean
    highest: float  # the count of the longest future batch, at the highest rate observed
    bounded_share: float  # of them, that the ceiling has lowered


@dataclass
class _Smoothers:
    """Every array ends in [smoother]."""

    level_gain: Array
    trend_gain: Array
    passing_gain: Array
    persistence: Array
    is_additive: Array
    season_gains: Array  # [season, smoother]
    level: Array
    long_run_level: Array
    growth: Array
    passing: Array
    seasons: Array  # [season, place, smoother]
    visits: Array  # [season, place, 1]
    batches: float  # taken in so far

    @staticmethod
    def after_first_cycle(series: Series, counts: Array) -> "_Smoothers":
        season_count = series.seasons.shape[1]
        choices = itertools.product(
            _LEVEL_GAINS, _TREND_GAINS, _PASSING, (False, True), itertools.product(_SEASON_GAINS, repeat=season_count)
        )
        grid = np.array(
            [(level, trend, *passing, errors, *seasons) for level, trend, passing, errors, seasons in choices]
        )
        # Where there are too many, a fixed random sample of them covers the grid about as well.
        grid = np.random.default_rng(0).permutation(grid)[:_MOST_SMOOTHERS].T
        ones = np.ones(grid.shape[1])
        exposures = series.exposures[: len(counts)]
        level = (counts.sum() + 0.5) / exposures.sum()
        seasons = np.ones((season_count, series.seasons.max(initial=0) + 1, len(ones)))
        visits = np.zeros((*seasons.shape[:2], 1))
        if season_count:
            places = series.seasons[: len(counts), 0]
            seasons[0, places] = np.where(grid[5] > 0, _ratio(counts, level * exposures)[:, None], 1.0)
            visits[0, places] = 1.0
        return _Smoothers(
            level_gain=grid[0],
            trend_gain=grid[1],
            passing_gain=grid[2],
            persistence=grid[3],
            is_additive=grid[4] > 0,
            season_gains=grid[5:],
            level=level * ones,
            long_run_level=level * ones,
            growth=ones,
            passing=ones,
            seasons=seasons,
            visits=visits,
            batches=len(counts),
        )

    def take(self, chosen: Array) -> "_Smoothers":
        own = {name: value[..., chosen] for name, value in vars(self).items() if name not in ("visits", "batches")}
        return replace(self, **own)

    def mean(self, series: Series, batch: int) -> Array:
        of_seasons = self.seasons[np.arange(len(self.seasons)), series.seasons[batch]].prod(axis=0)
        return series.exposures[batch] * self.level * self.passing * of_seasons

    def places_moved(self) -> Array:
        """Of the dispersion, from its usual one."""
        places = np.log(self.long_run_level / np.maximum(self.level * self.passing, TINY) + TINY) / np.log(
            _DISPERSION_STEP
        )
        return self.is_additive * np.clip(np.rint(places), -_MOST_PLACES_MOVED, _MOST_PLACES_MOVED).astype(int)

    def take_in(self, series: Series, batch: int, count: Array, mean: Array) -> None:
        """Each factor in turn takes its share of what the earlier ones have left of the surprise.

        Until there are enough batches for its own gain, a factor is the plain mean of all so far.
        """
        share = series.shares[batch]
        surprise = share * (_ratio(count, mean) - 1)
        self.batches += share
        gain = share * max(_LONG_RUN_GAIN, 1 / self.batches)
        self.long_run_level = self.long_run_level + gain * (self.level * self.passing - self.long_run_level)
        taken = np.maximum(self.level_gain, 1 / self.batches)
        self.growth = (self.growth * (1 + self.trend_gain * self.level_gain * surprise)) ** (_TREND_DAMPING**share)
        self.level = self.level * (1 + taken * surprise) * self.growth**share

        def factor(gain: Array) -> Array:
            nonlocal taken
            before = 1 + taken * surprise
            taken = taken + gain * (1 - taken)
            return (1 + taken * surprise) / before

        for season, (place, gain) in enumerate(zip(series.seasons[batch], self.season_gains, strict=True)):
            self.visits[season, place] += share
            cycles = max(self.visits[season, place, 0], 1.0) + (_DOUBT_OF_A_LONGER_SEASON if season else 0.0)
            self.seasons[season, place] *= factor(np.where(gain > 0, np.maximum(gain, 1 / cycles), 0.0))
        self.passing = (self.passing * factor(self.passing_gain)) ** (self.persistence**share)


def _ratio(count: Array, mean: Array | float) -> Array:
    """Its expectation is 1. The added event keeps a batch in which few were expected from saying much."""
    return (count + 1) / (mean + 1)


def draw_totals(series: Series, counts: Array, draws: int, rng: np.random.Generator) -> Totals:
    """For the batches of the series that come after those with these counts."""
    first = min(series.first_cycle, len(counts))
    smoothers = _Smoothers.after_first_cycle(series, counts[:first])
    means = np.empty((len(counts) - first, len(smoothers.level)))
    moves = np.empty(means.shape, int)
    for batch, (mean, moved) in enumerate(zip(means, moves, strict=True), first):
        mean[:] = smoothers.mean(series, batch)
        moved[:] = smoothers.places_moved()
        smoothers.take_in(series, batch, counts[batch], mean)

    weights = _posterior(counts[first:], means, moves, series.shares[first : len(counts)])
    chosen, dispersions = np.unravel_index(rng.choice(weights.size, draws, p=weights.ravel()), weights.shape)
    smoothers = smoothers.take(chosen)
    # A batch that was barely observed, or is half filled, shows no rate worth the name.
    whole_exposures = series.exposures[: len(counts)] / series.shares[: len(counts)]
    highest_rate = ((counts + 1) / np.maximum(whole_exposures, np.median(whole_exposures) / _CEILING)).max()
    highest_rate = max(highest_rate, (counts.sum() + 1) / series.exposures[: len(counts)].sum())

    rates = np.empty((draws, len(series.exposures) - len(counts)))
    bounded = 0
    for batch, rate in enumerate(rates.T, len(counts)):
        mean = smoothers.mean(series, batch)
        places = dispersions + smoothers.places_moved() + rng.choice(_FAR_OFF_PLACES, draws, p=_FAR_OFF_CHANCES)
        shape = _DISPERSIONS.take(places, mode="clip") ** -2
        ceiling = _CEILING * highest_rate * series.exposures[batch]
        unbounded = mean * rng.gamma(shape) / shape
        bounded += int((unbounded > ceiling).sum())
        rate[:] = np.minimum(unbounded, ceiling)
        smoothers.take_in(series, batch, poisson(rate, rng), mean)
    return Totals(rates, highest_rate * series.exposures[len(counts) :].max(), bounded / rates.size)


def poisson(rates: Array, rng: np.random.Generator) -> Array:
    """A scenario can ask for rates beyond those that NumPy draws from. They are past every limit anyway."""
    return rng.poisson(np.minimum(rates, 1e15))


def _posterior(counts: Array, means: Array, moves: Array, shares: Array) -> Array:
    """[smoother, usual dispersion], from `means` and `moves` [batch, smoother] as they were before the counts."""
    from scipy.special import gammaln

    smoothers = np.arange(means.shape[1])[:, None]
    prior = -((np.log(_DISPERSIONS[_USUAL_PLACES] / _USUAL_DISPERSION) / _LOG_DISPERSION_SD) ** 2) / 2
    log_weights = np.tile(prior, (len(smoothers), 1))
    shape = _DISPERSIONS**-2
    for age in range(1, min(len(counts), _BATCHES_SCORED) + 1):
        count = counts[-age]
        odds = np.maximum(means[-age, :, None], 1e-12) / shape
        logliks = gammaln(count + shape) - gammaln(shape) + count * np.log(odds) - (count + shape) * np.log1p(odds)
        largest = logliks.max(axis=1, keepdims=True)
        places = np.clip(_USUAL_PLACES + moves[-age, :, None] + _FAR_OFF_PLACES[:, None, None], 0, len(shape) - 1)
        mixed = np.tensordot(_FAR_OFF_CHANCES, np.exp(logliks - largest)[smoothers, places], 1)
        log_weights += _CREDIT_KEPT ** (age - 1) * shares[-age] * (largest + np.log(mixed + TINY))
    of_smoothers = np.logaddexp.reduce(log_weights, axis=1, keepdims=True)
    weights = np.exp(log_weights - of_smoothers + _TEMPERING * (of_smoothers - of_smoothers.max()))
    return weights / weights.sum()
