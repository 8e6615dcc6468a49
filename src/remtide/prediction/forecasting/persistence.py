"""What persists beyond the formula: a regression of each dyad's bursts on the formula's rate and on moving averages.

The log rate of a dyad's bursts is the formula's own log rate, plus a linear function of that rate and of the moving
averages. Pairs that have had an event, the known ones, have one such function and all others another. That of the
others is a sender's number plus a receiver's, so they need never be listed. With no coefficients at all, the formula is
right as it stands, and that is where the prior is centred.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.effects.specification import Specification
from remtide.engine.snapshot import DyadLogs
from remtide.prediction.forecasting.averages import Averages
from remtide.prediction.forecasting.bursts import LOG_ODDS_RANGE
from remtide.support.arrays import Array, pair_ends

_WIDEST_LOG_RATE = 12.0  # above or below that of a usual dyad; counts without a log can give hundreds


def lasting_coefs(specification: Specification, coef: Array) -> Array:
    """[term]: 0 for the terms that are the same for all dyads, and for those that the next event ends."""
    is_lasting = [not (term.is_of_time_alone or term.is_shift) for term in specification.terms]
    return specification.with_offsets(coef) * is_lasting


@dataclass(frozen=True, eq=False)
class Predictors:
    """What is known of every dyad before a batch."""

    averages: Averages
    formula: DyadLogs  # its log rates in that batch

    @cached_property
    def _centred(self) -> DyadLogs:
        """About the rates of the actors and the dyads that have lately had events."""
        averages = self.averages
        formula = self.formula
        weights = averages.occasions[1] + averages.occasions[-1] / averages.half_lives[-1] + 1e-200 * averages.is_known
        if not weights.any():
            return DyadLogs(_about(formula.senders), _about(formula.receivers), formula.keys, _about(formula.excess, 0))
        senders, receivers = pair_ends(averages.contacts.keys)
        return DyadLogs(
            _about(formula.senders, np.average(formula.senders[senders], weights=weights)),
            _about(formula.receivers, np.average(formula.receivers[receivers], weights=weights)),
            formula.keys,
            _about(formula.excess, 0.0),
        )

    def of_actors(self) -> tuple[Array, Array]:
        """[actor, column] as a sender and as a receiver. Their sum is the `columns` of a pair that is not known."""
        own = self.averages.of_actors
        formula = self._centred
        if not self.averages.contacts.directed:
            return np.column_stack([formula.senders, own]), np.column_stack([formula.receivers, own])
        zeros = np.zeros_like(own)
        return np.column_stack([formula.senders, own, zeros]), np.column_stack([formula.receivers, zeros, own])

    def columns(self, senders: Array, receivers: Array) -> "Columns":
        as_sender, as_receiver = self.of_actors()
        shared = as_sender[senders] + as_receiver[receivers]
        shared[:, 0] = self._centred.of(senders, receivers)
        dyads = self.averages.known(senders, receivers)
        is_known = dyads >= 0
        own = self.averages.of_dyads(dyads[is_known])
        return Columns(is_known, shared, np.column_stack([np.ones(len(own)), own]))


def _about(logs: Array, centre: float | None = None) -> Array:
    return np.clip(logs - (np.median(logs) if centre is None else centre), -_WIDEST_LOG_RATE, _WIDEST_LOG_RATE)


@dataclass(frozen=True)
class Columns:
    """The predictors of some dyads."""

    is_known: Array  # [dyad]
    shared: Array  # [dyad, column]: the formula's log rate, and then the actors' averages
    own: Array  # [known dyad, column]: 1, and then its own averages

    @property
    def offsets(self) -> Array:
        return self.shared[:, 0]

    def of_rate(self) -> Array:
        """[dyad, column]: the shared columns if it is not known, those if it is, and its own."""
        is_known = self.is_known[:, None]
        return np.hstack([self.shared * ~is_known, self.shared * is_known, self._own()])

    def of_odds(self) -> Array:
        """[dyad, column]: 1, its own columns, and its formula's log rate if it is known."""
        return np.column_stack([np.ones(len(self.is_known)), self._own(), self.offsets * self.is_known])

    def _own(self) -> Array:
        own = np.zeros((len(self.is_known), self.own.shape[1]))
        own[self.is_known] = self.own
        return own


@dataclass(frozen=True)
class Coefficients:
    """Of the columns, for one number of batches ahead."""

    of_rate: Array
    of_odds: Array

    def towards(self, other: "Coefficients", share: float) -> "Coefficients":
        return Coefficients(
            self.of_rate + share * (other.of_rate - self.of_rate), self.of_odds + share * (other.of_odds - self.of_odds)
        )

    def log_rates(self, columns: Columns) -> Array:
        return columns.offsets + columns.of_rate() @ self.of_rate

    def log_odds(self, columns: Columns) -> Array:
        return np.clip(columns.of_odds() @ self.of_odds, *LOG_ODDS_RANGE)

    def of_strangers(self, predictors: Predictors) -> tuple[Array, Array, float]:
        """The senders' and the receivers' parts of the log rate of a pair that is not known, and its log odds."""
        senders, receivers = (own[:, 0] + own @ self.of_rate[: own.shape[1]] for own in predictors.of_actors())
        return senders, receivers, float(np.clip(self.of_odds[0], *LOG_ODDS_RANGE))
