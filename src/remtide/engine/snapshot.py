"""Every dyad's statistics at one moment, without listing every dyad."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from remtide.data.period import SEGMENT
from remtide.data.roster import RECEIVER
from remtide.effects.columns import Stage
from remtide.engine.program import Program
from remtide.engine.replay import Replay
from remtide.engine.state import State
from remtide.engine.statistics import statistics_of
from remtide.support.arrays import Array, pair_ends, pair_keys, positions_in, taken

_LEAST_SHARE = 1e-12  # of a sum from which others have been subtracted


@dataclass(frozen=True)
class DyadLogs:
    """A number for every dyad: senders[s] + receivers[r], plus the `excess` if its key is listed."""

    senders: Array
    receivers: Array
    keys: Array  # in order
    excess: Array

    def of(self, senders: Array, receivers: Array) -> Array:
        listed = positions_in(self.keys, pair_keys(senders, receivers))
        return self.senders[senders] + self.receivers[receivers] + taken(self.excess, listed, 0.0)

    def __sub__(self, other: "DyadLogs") -> "DyadLogs":
        """Both list the same dyads."""
        return DyadLogs(
            self.senders - other.senders, self.receivers - other.receivers, self.keys, self.excess - other.excess
        )

    @staticmethod
    def mean(several: Sequence["DyadLogs"]) -> "DyadLogs":
        """Of log rates that list the same dyads. Each of the three factors is averaged by itself."""

        def averaged(field: str) -> Array:
            return np.logaddexp.reduce([getattr(each, field) for each in several]) - np.log(len(several))

        return DyadLogs(averaged("senders"), averaged("receivers"), several[0].keys, averaged("excess"))


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The statistics [term, ...] are split as `DyadLogs` are, whether or not a dyad is at risk just then."""

    program: Program
    of_senders: Array
    of_receivers: Array
    keys: Array
    excess: Array
    is_at_risk: Array  # [listed dyad]

    @staticmethod
    def of(state: State, recent: Array, keys: Array | None = None) -> "Snapshot":
        """Just after the state's time.

        Args:
            recent: Some of the latest events, and at least one. Where types compete, the statistics are averaged over
                their types. Where a sender's receivers are standardised, those of the last one's sender are.
            keys: The dyads to list, in order, if more are wanted than the state has.
        """
        state = state.listing()
        program = state.program
        event = recent[-1:].copy()
        event["time"] = state.now
        until = np.nextafter(state.now, np.inf)
        replay = Replay.of(state, event, np.array([(state.now, until, 0)], SEGMENT), until)
        if keys is None:
            keys = np.sort(pair_keys(*replay.listed_dyads()))
        senders, receivers = pair_ends(keys)
        actors = len(program.network.roster)
        # The actor after the last one is a blank, who has no history and no attributes.
        everyone = np.arange(actors + 1)
        blank = np.full(actors + 1, actors)
        ends = np.hstack([[everyone, blank], [blank, everyone], [senders, receivers]])
        first_step = np.zeros(ends.shape[1], int)
        values = np.zeros((len(program.terms), ends.shape[1]))
        for layer, count in zip(*np.unique(program.specification.layers_of(recent), return_counts=True), strict=True):
            of_layer, is_at_risk = statistics_of(replay, first_step, ends[0], ends[1], first_step + layer)
            values += of_layer * (count / len(recent))
        of_senders, of_receivers, of_listed = np.split(values, [actors + 1, 2 * (actors + 1)], axis=1)
        of_receivers = of_receivers[:, :-1] - of_receivers[:, -1:]
        excess = of_listed - of_senders[:, senders] - of_receivers[:, receivers]
        return Snapshot(program, of_senders[:, :-1], of_receivers, keys, excess, is_at_risk[2 * (actors + 1) :])

    def log_rates(self, coef: Array) -> DyadLogs:
        """Under `coef` [term]. A sender who chooses a receiver shares out its own rate."""
        chooses = self.program.specification.stages == Stage.OF_RECEIVER
        senders = (coef * ~chooses) @ self.of_senders
        receivers = coef @ self.of_receivers
        excess = coef @ self.excess
        if not self.program.specification.chooses_dyads:
            senders = senders - self._log_row_sums(receivers, excess)
        return DyadLogs(senders, receivers, self.keys, excess)

    def _log_row_sums(self, of_receivers: Array, excess: Array) -> Array:
        """[sender]: over its receivers."""
        senders, receivers = pair_ends(self.keys)
        listed = of_receivers[receivers] + excess
        largest = max(of_receivers.max(), listed.max(initial=-np.inf))
        weights = np.exp(of_receivers - largest) * self.program.network.roster.roles[RECEIVER]
        sums = np.bincount(senders, np.exp(listed - largest) * self.is_at_risk, len(weights))
        if not self.program.lists_all:
            sums = sums + weights.sum() - np.bincount(senders, weights[receivers], len(weights))
        return largest + np.log(np.where(sums > _LEAST_SHARE * weights.sum(), sums, weights.sum() + _LEAST_SHARE))
