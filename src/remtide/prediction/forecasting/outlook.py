"""Every dyad's share of the events of the next batches, and what a scenario does to their number."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from remtide.effects.columns import Attribute, Stage, Timer
from remtide.engine.outside_changes import changes_between_dyads
from remtide.engine.snapshot import DyadLogs, Snapshot
from remtide.engine.state import State
from remtide.prediction.forecasting.averages import Averages, Contacts, batch_positions
from remtide.prediction.forecasting.bursts import mean_size
from remtide.prediction.forecasting.origin import Origin, recent_events
from remtide.prediction.forecasting.persistence import Columns, Predictors, lasting_coefs
from remtide.prediction.forecasting.presence import Presence
from remtide.prediction.forecasting.timing import Timing
from remtide.prediction.forecasting.training import Persistence
from remtide.support import limits
from remtide.support.arrays import TINY, Array, pair_ends, pair_keys, positions_in, taken

_MOMENTS = 8  # of a batch, at which attributes that change are read
_WIDEST_LOG_FACTOR = 100.0
_BYTES_PER_DYAD = 700  # for its columns, while they are made
_BYTES_PER_SHARE = 16  # of a dyad or an actor, in each batch
_ROUNDING = 1e-9  # of a sum from which others have been subtracted


@dataclass(frozen=True, eq=False)
class Shares:
    """One batch's rates of bursts, for each event of its total."""

    presence: Presence
    batch: int  # as the presence numbers it
    keys: Array  # the listed dyads, in order
    rates: Array  # [listed dyad]
    log_odds: Array  # [listed dyad]
    strangers: Array  # [side, actor]: the rate of any other pair is their product, for as long as it is at risk
    strangers_log_odds: float
    factor: float  # by which the future's attributes, actors and set coefficients multiply the total

    def of(self, senders: Array, receivers: Array) -> tuple[Array, Array]:
        """The rates and the log odds of any dyads."""
        listed = positions_in(self.keys, pair_keys(senders, receivers))
        rates = taken(self.rates, listed, 0.0)
        others = (senders[listed < 0], receivers[listed < 0])
        at_risk = self.presence.of_dyads(*others, self.batch)
        rates[listed < 0] = self.strangers[0, others[0]] * self.strangers[1, others[1]] * at_risk
        return rates, taken(self.log_odds, listed, self.strangers_log_odds)


@dataclass(frozen=True, eq=False)
class Outlook:
    """The formula's statistics are held as they are at the origin. Attributes and networks change as they are told to.

    What the formula gave a dyad until now is weighed against its own record, by the persistence. What the future
    changes multiplies the result in full.
    """

    timing: Timing
    persistence: Persistence
    state: State  # the origin's, under the scenario
    usual_coefs: Array  # [batch, coefficient]: as they are forecast
    coefs: Array  # likewise, but with those that the scenario sets

    @property
    def origin(self) -> Origin:
        return self.timing.origin

    @cached_property
    def presence(self) -> Presence:
        return Presence(self.state.program.network, self.state.program.risk, self.timing.pace)

    def shares(self, batch: int) -> Shares:
        """The shares of one of the origin's batches."""
        timing = self.timing
        specification = self.state.program.specification
        set_change = specification.with_offsets(self.coefs[batch]) - specification.with_offsets(self.usual_coefs[batch])
        snapshots = [self._snapshot_at(time) for time in self._moments(batch)]
        usual, change = self._usual_and_change(snapshots, batch, True)

        predictors = Predictors(self._averages, usual)
        coefficients = self.persistence.ahead(batch + timing.origin.is_half_filled / 2)
        ends = pair_ends(self._listed)
        columns = replace(self._columns, formula=predictors.formula.of(*ends))
        log_rates = coefficients.log_rates(columns)
        log_odds = coefficients.log_odds(columns)
        sizes = mean_size(log_odds)
        of_strangers, strangers_log_odds = coefficients.of_strangers(predictors)

        def scaled(at: int, change: DyadLogs | None) -> tuple[Array, Array, float]:
            """The listed dyads' rates, the strangers' and the events that all of them make, in a batch of the pace."""
            of_dyads = _tamed(change.of(*ends)) if change else 0.0
            rates = np.exp(log_rates + of_dyads) * self.presence.of_dyads(*ends, at)
            present = self.presence.of_actors(at) * (self.presence.risk.pairs is None)
            of_actors = _tamed(np.array([change.senders, change.receivers])) if change else 0.0
            strangers = np.exp(of_strangers + of_actors) * (present > 0)
            of_all_strangers = self._unlisted_sum(strangers * present)
            total = rates @ sizes + of_all_strangers * mean_size(np.array(strangers_log_odds))
            return rates, strangers * (of_all_strangers > 0), float(total)

        at = timing.past + batch
        rates, strangers, total = scaled(at, change)
        rates /= max(total, TINY)
        strangers[0] /= max(total, TINY)

        if (is_foreseen := self._comes_and_goes & (set_change == 0)).any():
            _, _, total = scaled(at, self._usual_and_change(snapshots, batch, ~is_foreseen)[1])
        # If nobody was at risk of late, the total has no such batch to start from, and is taken as it is.
        _, _, of_late = scaled(timing.past - 1, None)
        factor = total / (of_late or total or 1.0)
        factor *= timing.pace.factor(at, set_change) * self._factor_of_shifts(set_change)
        return Shares(self.presence, at, self._listed, rates, log_odds, strangers, strangers_log_odds, factor)

    def _usual_and_change(
        self, snapshots: list[Snapshot], batch: int, terms: Array | bool
    ) -> tuple[DyadLogs, DyadLogs]:
        """The log rates of these `terms` [term] as things have been, and what the batch's own snapshots add to them."""
        specification = self.state.program.specification
        coef, usual_coef = (
            lasting_coefs(specification, each[batch]) * terms for each in (self.coefs, self.usual_coefs)
        )
        expected = DyadLogs.mean([each.log_rates(coef) for each in snapshots])
        usual = _completed(self._usual.log_rates(usual_coef), expected)
        return usual, expected - usual

    @cached_property
    def _comes_and_goes(self) -> Array:
        """[term]: whether it multiplies a dyad's statistic by the calendar, or by a context that no scenario sets.

        The past counts already hold what such a term does to the total, so it only moves the shares.
        """
        before, after = (each.program.network.tables.get("context") for each in (self.origin.state, self.state))
        has_new_context = after is not None and (before is None or after.height > before.height)
        sources = Timer if has_new_context else Timer | Attribute
        terms = self.state.program.specification.terms
        return np.array(
            [
                bool(term.varying) and any(isinstance(each.network, sources) for each in term.all_factors)
                for term in terms
            ]
        )

    def _unlisted_sum(self, strangers: Array) -> float:
        senders, receivers = pair_ends(self._listed)
        whole = strangers[0].sum() * strangers[1].sum()
        listed = strangers[0, senders] * strangers[1, receivers]
        if not self.presence.network.directed:
            whole /= 2
            listed /= np.where(senders == receivers, 2, 1)
        rest = float(whole - listed.sum())
        return rest if rest > _ROUNDING * whole else 0.0

    @cached_property
    def _averages(self) -> Averages:
        run = self.origin.run
        end = run.model.period.end
        contacts = Contacts.before(run.model.events.records, self.presence.network, run.table, end)
        now = float(batch_positions(run.table, np.array([end]))[0])
        return Averages.empty(contacts, self.persistence.half_lives).at(now, is_end=True)

    @cached_property
    def _columns(self) -> Columns:
        """Of the listed dyads. Only the formula differs between the batches, and it is left at 0."""
        dyads = len(self._listed)
        horizon = self.origin.horizon
        limits.require_memory(
            _BYTES_PER_DYAD * dyads + _BYTES_PER_SHARE * horizon * (dyads + len(self.presence.network.roster)),
            f"A forecast of {dyads:,} dyads over {horizon:,} batches",
            "Forecast fewer batches, or fit fewer actors, with top_actors().",
        )
        return Columns.of(self._averages, *pair_ends(self._listed), formula=np.zeros(dyads))

    @cached_property
    def _listed(self) -> Array:
        """The keys of the dyads whose rate is not the product of a sender's and a receiver's."""
        network = self.presence.network
        if self.presence.risk.pairs is not None:
            return self.presence.risk.keys(network)
        everyone = np.arange(len(network.roster))
        keys = np.unique(
            np.concatenate([self._averages.contacts.keys, self._formula_keys, pair_keys(everyone, everyone)])
        )
        return keys if network.directed else keys[np.less_equal(*pair_ends(keys))]

    @cached_property
    def _recent(self) -> Array:
        return recent_events(self.origin.run.model.events, self.state.now)

    @cached_property
    def _usual(self) -> Snapshot:
        return Snapshot.of(self.origin.state.held(), self._recent)

    @cached_property
    def _held(self) -> State:
        return self.state.held()

    @cached_property
    def _changes(self) -> Array:
        """The times from which on the attributes are the same for a while, beginning with the origin."""
        program = self.state.program
        return np.append(self._held.now, changes_between_dyads(program, self._held.now, self.origin.batches["end"][-1]))

    @cached_property
    def _formula_keys(self) -> Array:
        """The keys of the dyads that have a history or an attribute by the end of the horizon."""
        last = self._held_until(self._changes[-1])
        return np.sort(pair_keys(*last.listed_ends[:, 1:]))

    def _held_until(self, time: float) -> State:
        """The held state, with the changes of attributes up to and including this time."""
        return self._held.advance(self._recent[:0], np.nextafter(time, np.inf))

    def _moments(self, batch: int) -> Array:
        """For each of some even parts of a batch, when its attributes last changed. If they are all one, once."""
        middles = self.timing.pace.time_at(self.timing.past + batch + (np.arange(_MOMENTS) + 0.5) / _MOMENTS)
        moments = self._changes[np.maximum(np.searchsorted(self._changes, middles, "right") - 1, 0)]
        return moments[:1] if moments[0] == moments[-1] else moments

    @cached_property
    def _snapshots(self) -> dict[float, Snapshot]:
        return {}

    def _snapshot_at(self, time: float) -> Snapshot:
        """The batches come in order, so only the latest snapshot is kept."""
        if time not in self._snapshots:
            self._snapshots.clear()
            self._snapshots[time] = Snapshot.of(self._held_until(time), self._recent, self._formula_keys)
        return self._snapshots[time]

    def _factor_of_shifts(self, change: Array) -> float:
        """A participation shift moves from dyad to dyad, so what it does to the total is taken from recent events."""
        terms = self.state.program.specification.terms
        change = change * [term.is_shift and term.stage != Stage.OF_RECEIVER for term in terms]
        if not change.any() or not len(statistics := self.origin.recent.observed.sample_of(0)):
            return 1.0
        return float(np.exp(_tamed(statistics @ change)).mean())


def _tamed(logs: Array) -> Array:
    return np.clip(logs, -_WIDEST_LOG_FACTOR, _WIDEST_LOG_FACTOR)


def _completed(usual: DyadLogs, expected: DyadLogs) -> DyadLogs:
    """With the actors and the dyads of the future. For an actor who enters, whatever is expected counts as usual."""
    known = len(usual.senders)
    is_new = np.maximum(*pair_ends(expected.keys)) >= known
    excess = taken(usual.excess, positions_in(usual.keys, expected.keys), 0.0)
    return DyadLogs(
        np.append(usual.senders, expected.senders[known:]),
        np.append(usual.receivers, expected.receivers[known:]),
        expected.keys,
        np.where(is_new, expected.excess, excess),
    )
