"""For how much of a batch each dyad is at risk."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.data.network import Network
from remtide.data.risk import RiskSet, on_ticks
from remtide.data.roster import RECEIVER, SENDER
from remtide.data.spells import Spells
from remtide.prediction.forecasting.pace import Pace
from remtide.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Presence:
    """A `batch` is numbered as in the pace, and a share is of its exposure."""

    network: Network
    risk: RiskSet
    pace: Pace

    @cached_property
    def changes(self) -> Array:
        """The times at which the risk set changes."""
        return self.risk.change_times(self.network)

    def of_actors(self, batch: int) -> Array:
        """[side, actor]: the share of the batch for which it can be on that side."""
        roster = self.network.roster
        sides = (on_ticks(self.network, roster.spells_as(side)) for side in (SENDER, RECEIVER))
        return np.array([_lengths(self._within(spells, batch), len(roster)) for spells in sides])

    def of_dyads(self, senders: Array, receivers: Array, batch: int) -> Array:
        if self._is_plain:
            roles = self.network.roster.roles
            is_pair = (senders != receivers) | self.network.self_loops
            return (roles[SENDER, senders] & roles[RECEIVER, receivers] & is_pair).astype(float)
        return _lengths(self._within(self.risk.spells_of(self.network, senders, receivers), batch), len(senders))

    def placed(self, senders: Array, receivers: Array, batch: int, shares: Array) -> Array:
        """For each of these dyads, the time by which its share of its own exposure in the batch has passed."""
        if self._is_plain:
            return self.pace.time_at(batch + shares)
        spells = self.risk.spells_of(self.network, senders, receivers)
        spells = spells.where(self._position(spells.enter, batch) < self._position(spells.leave, batch))
        within = self._within(spells, batch)
        passed = np.cumsum(within.leave - within.enter)
        first, beyond = (np.searchsorted(spells.owner, np.arange(len(senders)), side) for side in ("left", "right"))
        before = np.append(0.0, passed)[first]
        wanted = before + shares * (passed[beyond - 1] - before)
        spell = np.clip(np.searchsorted(passed, wanted, "right"), first, beyond - 1)
        positions = np.clip(within.leave[spell] - (passed[spell] - wanted), batch, np.nextafter(batch + 1, 0))
        return np.clip(self.pace.time_at(positions), spells.enter[spell], np.nextafter(spells.leave[spell], -np.inf))

    @property
    def _is_plain(self) -> bool:
        return self.risk.pairs is None and self.network.roster.always_present

    def _position(self, times: Array, batch: int) -> Array:
        return np.clip(self.pace.position(times), batch, batch + 1)

    def _within(self, spells: Spells, batch: int) -> Spells:
        """From times to positions in the batch. Some may have no length."""
        return Spells(spells.owner, self._position(spells.enter, batch), self._position(spells.leave, batch))


def _lengths(spells: Spells, owners: int) -> Array:
    return np.bincount(spells.owner, spells.leave - spells.enter, owners)
