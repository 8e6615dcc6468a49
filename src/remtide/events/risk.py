"""Which dyads could have an event, and when."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from remtide.events.attributes import read_attributes
from remtide.events.events import Events
from remtide.events.roster import RECEIVER, SENDER
from remtide.support.arrays import Array, pair_ends, pair_keys
from remtide.support.errors import RemtideError

PAIR = np.dtype([("sender", "i4"), ("receiver", "i4"), ("since", "f8")])


@dataclass(frozen=True, eq=False)
class RiskSet:
    """Every dyad of actors who are present, or only the listed ones. Undirected pairs are listed once."""

    kind: str = "full"
    pairs: Array | None = None

    def dyads(self, events: Events) -> tuple[Array, Array]:
        """Senders and receivers of every dyad that is ever at risk."""
        if self.pairs is not None:
            return self.pairs["sender"], self.pairs["receiver"]
        roles = events.roster.roles
        possible = np.outer(roles[SENDER], roles[RECEIVER])
        np.fill_diagonal(possible, events.self_loops)
        senders, receivers = np.nonzero(possible if events.directed else np.triu(possible))
        return senders, receivers

    def size(self, events: Events) -> int:
        """The length of `dyads`, without building it."""
        if self.pairs is not None:
            return len(self.pairs)
        return int(full_size(events, *events.roster.roles.sum(axis=1)))

    def sizes(self, events: Events) -> tuple[Array, Array, Array]:
        """The times at which it changes, and from each on its dyads and a sender's possible receivers."""
        roster = events.roster
        since = () if self.pairs is None else self.pairs["since"]
        times = np.unique(np.concatenate([[-np.inf], roster.enter, roster.leave[roster.leave < np.inf], since]))

        def present(enter: Array, leave: Array) -> Array:
            left = np.searchsorted(np.sort(np.maximum(enter, leave)), times, "right")
            return np.searchsorted(np.sort(enter), times, "right") - left

        senders, receivers = (present(roster.enter[role], roster.leave[role]) for role in roster.roles)
        others = receivers - (not (events.self_loops or roster.two_mode))
        if self.pairs is None:
            return times, full_size(events, senders, receivers), others
        ends = np.array(self.dyads(events))
        return times, present(np.maximum(roster.enter[ends].max(0), since), roster.leave[ends].min(0)), others

    def check(self, events: Events, records: Array) -> None:
        """Refuse an event that could not have happened."""
        roster, clock, time = events.roster, events.clock, records["time"]
        for side in ("sender", "receiver"):
            if np.isfinite(roster.enter).any() or np.isfinite(roster.leave).any():
                enter, leave = (clock.next_tick(spell)[records[side]] for spell in (roster.enter, roster.leave))
                _refuse(events, records[(time < enter) | (time >= leave)], f"its {side} was not present then")
        if self.pairs is not None:
            _refuse(events, records[~np.isin(_keys(records), _keys(self.pairs))], "risk_set does not list its dyad")

    def including(self, records: Array, since: float) -> "RiskSet":
        """An active risk set takes in the dyads of these events, from `since` on."""
        if self.kind != "active":
            return self
        known = np.empty(0, PAIR) if self.pairs is None else self.pairs
        return RiskSet(self.kind, np.concatenate([known, _pairs(np.setdiff1d(_keys(records), _keys(known)), since)]))


def full_size(events: Events, senders: Any, receivers: Any) -> Any:
    ordered = senders * (receivers - (not (events.self_loops or events.roster.two_mode)))
    return ordered if events.directed else ordered // 2


def make_risk_set(events: Events, choice: Any) -> RiskSet:
    if isinstance(choice, RiskSet):
        return choice
    if isinstance(choice, str) and choice in ("full", "active"):
        return RiskSet(choice).including(events.records, -np.inf)
    if isinstance(choice, str) and "." not in choice:
        raise RemtideError(f'risk_set must be "full", "active", or a table of sender and receiver, not {choice!r}.')
    if isinstance(choice, list) and all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in choice):
        choice = {"sender": [pair[0] for pair in choice], "receiver": [pair[1] for pair in choice]}
    table = read_attributes(choice, "dyads", events.clock, None)
    senders = events.roster.require(table["sender"], SENDER, "risk_set")
    receivers = events.roster.require(table["receiver"], RECEIVER, "risk_set")
    if not events.directed:
        senders, receivers = np.minimum(senders, receivers), np.maximum(senders, receivers)
    keys = _keys({"sender": senders, "receiver": receivers})
    return RiskSet("listed", _pairs(np.unique(keys[(senders != receivers) | events.self_loops]), -np.inf))


def _keys(pairs: Any) -> Array:
    return pair_keys(pairs["sender"], pairs["receiver"])


def _pairs(keys: Array, since: float) -> Array:
    pairs = np.empty(len(keys), PAIR)
    (pairs["sender"], pairs["receiver"]), pairs["since"] = pair_ends(keys), since
    return pairs


def _refuse(events: Events, outside: Array, why: str) -> None:
    if len(outside):
        sender, receiver = (events.roster.names[int(outside[side][0])] for side in ("sender", "receiver"))
        raise RemtideError(
            f"The event from {sender!r} to {receiver!r} at {events.clock.show(outside['time'][0])} is outside the "
            f"risk set: {why} ({len(outside):,} such in all). Widen the risk set or remove the event."
        )
