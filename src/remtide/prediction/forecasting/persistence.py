"""What persists beyond the formula: a regression of each dyad's bursts on the formula's rate and on moving averages.

The log rate of a dyad's bursts is the formula's own log rate, plus a linear function of that rate and of the moving
averages. Pairs that have had an event, the known ones, have one such function and all others, the strangers, another.
That of strangers is a sender's number plus a receiver's, so they need never be listed. With no coefficients at all, the
formula is right as it stands, and that is where the prior is centred.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.effects.specification import Specification
from remtide.engine.snapshot import DyadLogs
from remtide.prediction.forecasting.averages import Averages
from remtide.prediction.forecasting.bursts import LOG_ODDS_RANGE
from remtide.support.arrays import Array, pair_ends

_WIDEST_LOG_RATE = 12.0  # above or below that of a usual actor; counts without a log can give hundreds


def lasting_coefs(specification: Specification, coef: Array) -> Array:
    """[term]: 0 for the terms that are the same for all dyads, that the next event ends, or that no one dyad has."""
    is_lasting = [
        term.adds_over_members and not (term.is_of_time_alone or term.is_shift) for term in specification.terms
    ]
    return specification.with_offsets(coef) * is_lasting


@dataclass(frozen=True)
class Columns:
    """The predictors of some dyads."""

    is_known: Array  # [dyad]
    formula: Array  # [dyad]: its log rate
    of_actors: Array  # [dyad, column]: their averages
    own: Array  # [dyad, column]: 1 and then its own averages, or zeros for strangers

    @staticmethod
    def of(averages: Averages, senders: Array, receivers: Array, formula: Array) -> "Columns":
        as_sender, as_receiver = _of_actors(averages)
        dyads = averages.known(senders, receivers)
        is_known = dyads >= 0
        of_known = averages.of_dyads(dyads[is_known])
        own = np.zeros((len(dyads), 1 + of_known.shape[1]))
        own[is_known, 0] = 1.0
        own[is_known, 1:] = of_known
        return Columns(is_known, formula, as_sender[senders] + as_receiver[receivers], own)

    def of_rate(self) -> Array:
        """[dyad, column]: the formula and the actors' for strangers, the same for known pairs, and its own."""
        shared = np.column_stack([self.formula, self.of_actors])
        is_known = self.is_known[:, None]
        return np.hstack([shared * ~is_known, shared * is_known, self.own])

    def of_odds(self) -> Array:
        """[dyad, column]: 1, its own columns, and the formula if it is known."""
        return np.column_stack([np.ones(len(self.is_known)), self.own, self.formula * self.is_known])


def _of_actors(averages: Averages) -> tuple[Array, Array]:
    """[actor, column] as a sender and as a receiver. A dyad has their sum."""
    own = averages.of_actors
    if not averages.contacts.directed:
        return own, own
    zeros = np.zeros_like(own)
    return np.hstack([own, zeros]), np.hstack([zeros, own])


@dataclass(frozen=True, eq=False)
class Predictors:
    """What is known of every dyad before a batch."""

    averages: Averages
    log_rates: DyadLogs  # of the formula, in that batch

    @cached_property
    def formula(self) -> DyadLogs:
        """Those log rates, about the ones of the actors who have lately had events."""
        averages = self.averages
        weights = averages.occasions[1] + averages.occasions[-1] / averages.half_lives[-1]
        logs = self.log_rates
        sides = []
        for own, ends in zip((logs.senders, logs.receivers), pair_ends(averages.contacts.keys), strict=True):
            sides.append(_narrowed(own - (np.average(own[ends], weights=weights) if weights.any() else np.median(own))))
        return DyadLogs(sides[0], sides[1], logs.keys, _narrowed(logs.excess))

    def columns(self, senders: Array, receivers: Array) -> Columns:
        return Columns.of(self.averages, senders, receivers, self.formula.of(senders, receivers))


def _narrowed(logs: Array) -> Array:
    return np.clip(logs, -_WIDEST_LOG_RATE, _WIDEST_LOG_RATE)


@dataclass(frozen=True)
class Coefficients:
    """Of `Columns.of_rate` and `Columns.of_odds`, for one number of batches ahead."""

    of_rate: Array
    of_odds: Array

    def towards(self, other: "Coefficients", share: float) -> "Coefficients":
        return Coefficients(
            self.of_rate + share * (other.of_rate - self.of_rate), self.of_odds + share * (other.of_odds - self.of_odds)
        )

    def log_rates(self, columns: Columns) -> Array:
        """It goes block by block, since the whole matrix would take longer to build than to multiply."""
        shared = 1 + columns.of_actors.shape[1]
        of_strangers, of_known, own = np.split(self.of_rate, [shared, 2 * shared])
        if_strangers, if_known = (
            _shared(each, columns.formula, columns.of_actors) for each in (of_strangers, of_known)
        )
        return np.where(columns.is_known, if_known, if_strangers) + columns.own @ own

    def log_odds(self, columns: Columns) -> Array:
        constant, own, of_formula = np.split(self.of_odds, [1, -1])
        return np.clip(constant + columns.own @ own + of_formula * columns.formula * columns.is_known, *LOG_ODDS_RANGE)

    def of_strangers(self, predictors: Predictors) -> tuple[Array, float]:
        """[side, actor]: the two parts of their log rate. And their log odds."""
        formula = predictors.formula
        sides = zip((formula.senders, formula.receivers), _of_actors(predictors.averages), strict=True)
        logs = np.array([_shared(self.of_rate[: 1 + own.shape[1]], of_formula, own) for of_formula, own in sides])
        return logs, float(np.clip(self.of_odds[0], *LOG_ODDS_RANGE))


def _shared(coef: Array, formula: Array, of_actors: Array) -> Array:
    return (1 + coef[0]) * formula + of_actors @ coef[1:]
