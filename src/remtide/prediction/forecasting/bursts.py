"""A dyad's events in a batch, as bursts.

The number of bursts is Poisson with the mean `rate`, and a burst's size follows the logarithmic series with the
parameter odds / (1 + odds). The count is then negative binomial: a Poisson whose mean has a gamma frailty. The chance
of at least one event is 1 - exp(-rate), whatever the sizes, and as the odds go to 0 every burst is one event.
"""

from dataclasses import dataclass

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.support.arrays import Array

LOG_ODDS_RANGE = (-10.0, 8.0)
_LOG_FACTOR_SD = 0.8  # at which the busiest dyads' and actors' intervals held on e-mail logs
_FACTORS = 4096

_HIGHEST_LOG_RATE = 30.0
_MOST_ITERATIONS = 60
_TOLERANCE = 1e-2  # of the decrement
_LONGEST_STEP = 3.0  # in the log rate or the log odds of a row with events
_MOST_SHORTENINGS = 20


def mean_size(log_odds: Array) -> Array:
    odds = np.exp(log_odds)
    return odds / np.log1p(odds)


@dataclass(frozen=True)
class Sizes:
    """Draws the sizes of one batch's bursts.

    In a batch, a sender's bursts are long or short together, and the longest are longer than the series allows. So
    their events after the first are multiplied by a log-normal factor with the mean 1, which leaves a dyad's mean and
    its chance as they were.
    """

    factors: Array
    starts: Array  # [draw]: the place of its first sender's factor. Senders far apart in the roster may share one.
    rng: np.random.Generator

    @staticmethod
    def of(draws: int, rng: np.random.Generator) -> "Sizes":
        factors = rng.lognormal(0.0, _LOG_FACTOR_SD, _FACTORS)
        return Sizes(factors / factors.mean(), rng.integers(_FACTORS, size=draws), rng)

    def draw(self, draws: Array, senders: Array, log_odds: Array) -> Array:
        further = self.rng.logseries(1 / (1 + np.exp(-log_odds))) - 1
        factors = self.factors[(self.starts[draws] + senders) % _FACTORS]
        return 1 + np.floor(further * factors + self.rng.random(len(draws)))


@dataclass(frozen=True)
class BurstRegression:
    """Counts whose log rate and log odds are linear. The coefficients are those of the rate and then those of the odds.

    The rows with events come first. A row without any says nothing of sizes, so only the former have `of_odds`.
    """

    counts: Array  # [row with events]
    of_rate: Array  # [row, column]
    of_odds: Array  # [row with events, column]
    offsets: Array  # [row], of the log rate
    weights: Array  # [row]: how many dyads it stands for

    def evaluate(self, coef: Array) -> Evidence:
        from scipy.special import digamma, gammaln, zeta

        counts = self.counts
        busy = slice(len(counts))
        log_rates, log_odds = self._predictors(coef)
        rates = np.exp(np.minimum(log_rates + self.offsets, _HIGHEST_LOG_RATE))
        odds = np.exp(np.clip(log_odds, *LOG_ODDS_RANGE))
        share = odds / (1 + odds)
        shape = np.maximum(rates[busy] / np.log1p(odds), 1e-100)  # of the gamma frailty
        loglik = self.weights[busy] @ (gammaln(counts + shape) - gammaln(shape) + counts * np.log(share))

        # The derivatives follow from the mean and the variance of the number of bursts, given the count.
        bursts = 1 + shape * (digamma(counts + shape) - digamma(1 + shape))
        variance = np.maximum(bursts - 1 + shape**2 * (zeta(2, counts + shape) - zeta(2, 1 + shape)), 0)
        slope = share / np.log1p(odds)  # of minus the log shape, by the log odds
        by_rate = -rates
        by_rate[busy] += bursts
        by_odds = counts * (1 - share) - slope * bursts
        rate_rate = rates.copy()
        rate_rate[busy] -= variance
        odds_odds = counts * share * (1 - share) + slope * (1 - share - slope) * bursts - slope**2 * variance

        of_rate = self.of_rate.T * self.weights
        of_odds = self.of_odds.T * self.weights[busy]
        crossed = (of_odds * (slope * variance)) @ self.of_rate[busy]
        information = np.block(
            [[(of_rate * rate_rate) @ self.of_rate, crossed.T], [crossed, (of_odds * odds_odds) @ self.of_odds]]
        )
        gradient = np.append(of_rate @ by_rate, of_odds @ by_odds)
        return Evidence(coef, float(loglik - self.weights @ rates), gradient, information)

    def mode(self, prior: Evidence, start: Array) -> Array:
        """Of the posterior. It need not be concave, so Newton's steps take every curvature by its size."""
        here = self.evaluate(start) + prior
        for _ in range(_MOST_ITERATIONS):
            values, vectors = np.linalg.eigh(here.information)
            step = vectors @ (here.gradient @ vectors / np.maximum(np.abs(values), np.diag(prior.information).min()))
            if step @ here.gradient < _TOLERANCE:
                break
            log_rates, log_odds = self._predictors(step)
            longest = np.abs(np.append(log_rates[: len(self.counts)], log_odds)).max(initial=0.0)
            step *= _LONGEST_STEP / max(longest, _LONGEST_STEP)
            trials = (self.evaluate(here.coef + step / 3**cuts) + prior for cuts in range(_MOST_SHORTENINGS))
            if (better := next((trial for trial in trials if trial.loglik > here.loglik), None)) is None:
                break
            here = better
        return here.coef

    def _predictors(self, coef: Array) -> tuple[Array, Array]:
        columns = self.of_rate.shape[1]
        return self.of_rate @ coef[:columns], self.of_odds @ coef[columns:]
