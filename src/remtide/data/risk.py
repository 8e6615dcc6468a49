"""Which dyads could have an event, and when."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from remtide.data.attributes import MATRIX, attribute_names
from remtide.data.events import Events
from remtide.data.network import Network
from remtide.data.roster import RECEIVER, SENDER
from remtide.data.side_tables import read_for
from remtide.data.spells import Spells
from remtide.support.aliases import RiskSetChoice
from remtide.support.arrays import Array, pair_ends, pair_keys
from remtide.support.errors import RemtideError, listing, option
from remtide.support.progress import notice

PAIR = np.dtype([("sender", "i4"), ("receiver", "i4")])


@dataclass(frozen=True, eq=False)
class RiskSet:
    """Every dyad of actors who are present, or only the listed ones. Undirected pairs are listed once."""

    kind: str = "full"
    pairs: Array | None = None
    spells: Spells | None = None  # in which each of the pairs is listed; they are owned by position

    def dyads(self, network: Network) -> tuple[Array, Array]:
        """Senders and receivers of every dyad that is ever at risk."""
        if self.pairs is not None:
            return self.pairs["sender"], self.pairs["receiver"]
        roles = network.roster.roles
        possible = np.outer(roles[SENDER], roles[RECEIVER])
        np.fill_diagonal(possible, network.self_loops)
        senders, receivers = np.nonzero(possible if network.directed else np.triu(possible))
        return senders, receivers

    def keys(self, network: Network) -> Array:
        """Those of `dyads`, in order."""
        return np.sort(pair_keys(*self.dyads(network)))

    def size(self, network: Network) -> int:
        """The length of `dyads`, without building it."""
        if self.pairs is not None:
            return len(self.pairs)
        return int(_full_size(network, *network.roster.roles.sum(axis=1)))

    def dyad_spells(self, network: Network) -> Spells:
        """When each of the pairs is listed with both of its actors present."""
        assert self.spells is not None
        spells = self.spells
        if not network.roster.always_present:
            for ends in self.dyads(network):
                spells &= network.roster.spells.take(ends)
        return spells

    def spells_of(self, network: Network, senders: Array, receivers: Array) -> Spells:
        """When each of these dyads is at risk, on the clock's ticks. They own the spells by their position."""
        roster = network.roster
        spells = roster.spells_as(SENDER).take(senders) & roster.spells_as(RECEIVER).take(receivers)
        if self.spells is not None:
            spells &= self.spells.take(self._positions(pair_keys(senders, receivers)))
        return on_ticks(network, spells.where((senders != receivers)[spells.owner] | network.self_loops))

    def change_times(self, network: Network) -> Array:
        """At which some dyad comes to be at risk, or ceases to be. They are in order, on the clock's ticks."""
        return np.unique(network.clock.next_tick(self.sizes(network)[0][1:]))

    def sender_spells(self, network: Network) -> Spells:
        """When each actor can send: it is present, and of listed pairs it has one at risk."""
        if self.pairs is None:
            return network.roster.spells_as(SENDER)
        spells = self.dyad_spells(network)
        return Spells.of(self.pairs["sender"][spells.owner], spells.enter, spells.leave)

    def sizes(self, network: Network) -> tuple[Array, Array, Array]:
        """The times at which it changes, and from each on its dyads and a sender's possible receivers."""
        roster = network.roster
        listed = None if self.pairs is None else self.dyad_spells(network)
        changes = [edge for spells in (roster.spells, listed) if spells for edge in (spells.enter, spells.leave)]
        times = np.unique(np.concatenate([[-np.inf], *changes]))
        times = times[times < np.inf]
        senders, receivers = (roster.spells_as(role).count_at(times) for role in (SENDER, RECEIVER))
        others = receivers - network.bars_self_loops
        return times, _full_size(network, senders, receivers) if listed is None else listed.count_at(times), others

    def check(self, network: Network, records: Array) -> None:
        """Refuse an event that could not have happened."""
        if not network.roster.always_present:
            for side in ("sender", "receiver"):
                present = on_ticks(network, network.roster.spells).hold(records[side], records["time"])
                _refuse(network, records[~present], f"its {side} was not present then")
        if self.spells is not None:
            positions = self._positions(_keys(records))
            _refuse(network, records[positions < 0], "risk_set does not list its dyad")
            listed = on_ticks(network, self.spells).hold(positions, records["time"])
            _refuse(network, records[~listed], "risk_set does not list its dyad at that time")

    def including(self, records: Array, since: float) -> "RiskSet":
        """An active risk set takes in the dyads of these events, from `since` on."""
        return self._with(Spells.open_from(np.unique(_keys(records)), since)) if self.kind == "active" else self

    def continued(self, events: Events, source: RiskSetChoice | None, since: float) -> "RiskSet":
        """The same up to `since`, and from then on as this table lists it."""
        if source is None:
            return self
        if self.spells is None or self.kind != "listed":
            raise RemtideError(
                f"The fit has the {self.kind} risk set, so there is no list for {option('risk_set')} to continue."
            )
        return replace(self, spells=self.spells.within(end=since))._with(
            _listed_spells(events, read_pairs(events, source), since).within(since)
        )

    def _with(self, added: Spells) -> "RiskSet":
        """With more spells, which are owned by their dyads' keys."""
        known = np.empty(0, PAIR) if self.pairs is None else self.pairs
        new_keys = np.setdiff1d(added.owner, _keys(known))
        new = np.empty(len(new_keys), PAIR)
        new["sender"], new["receiver"] = pair_ends(new_keys)
        grown = replace(self, pairs=np.concatenate([known, new]))
        spells = Spells.of(grown._positions(added.owner), added.enter, added.leave)
        return replace(grown, spells=spells if self.spells is None else self.spells | spells)

    def _positions(self, keys: Array) -> Array:
        """Where each of these dyads stands among the pairs, or -1."""
        own = _keys(self.pairs)
        return pl.Series(keys).replace_strict(own, np.arange(len(own)), default=-1).to_numpy()


def on_ticks(network: Network, spells: Spells) -> Spells:
    """On a coarse clock, a change takes effect with the next tick."""
    return replace(spells, enter=network.clock.next_tick(spells.enter), leave=network.clock.next_tick(spells.leave))


def _full_size(network: Network, senders: Any, receivers: Any) -> Any:
    """How many dyads so many senders and receivers make."""
    ordered = senders * (receivers - network.bars_self_loops)
    return ordered if network.directed else ordered // 2


def make_risk_set(events: Events, choice: RiskSetChoice | RiskSet) -> RiskSet:
    if isinstance(choice, RiskSet):
        return choice
    if isinstance(choice, str) and choice in ("full", "active"):
        return RiskSet(choice).including(events.records, -np.inf)
    if isinstance(choice, str) and "." not in choice:
        raise RemtideError(f'risk_set must be "full", "active", or a table of sender and receiver, not {choice!r}.')
    return listed_risk_set(events, read_pairs(events, choice))


def listed_risk_set(events: Events, table: pl.DataFrame) -> RiskSet:
    """From a table that `read_pairs` gave."""
    return RiskSet("listed")._with(_listed_spells(events, table, -np.inf))


def read_pairs(events: Events, source: Any) -> pl.DataFrame:
    """A table with a sender and a receiver, from a file, a frame, a matrix or a list of pairs."""
    if isinstance(source, np.ndarray) and source.shape[1:] == (2,) and len(source) != 2:
        source = source.tolist()
    if isinstance(source, list | tuple | set) and all(
        isinstance(pair, tuple | list) and len(pair) == 2 for pair in source
    ):
        source = {"sender": [pair[0] for pair in source], "receiver": [pair[1] for pair in source]}
    return read_for(events, "risk_set", source)


def coded_pairs(events: Events, table: pl.DataFrame, where: str) -> tuple[Array, Array]:
    """The senders' and the receivers' codes. An undirected pair has the lower one first."""
    senders = events.roster.require(table["sender"], SENDER, where)
    receivers = events.roster.require(table["receiver"], RECEIVER, where)
    return (senders, receivers) if events.directed else (np.minimum(senders, receivers), np.maximum(senders, receivers))


def _listed_spells(events: Events, table: pl.DataFrame, since: float) -> Spells:
    """When a table puts each dyad at risk. The spells are owned by their dyads' keys."""
    if MATRIX in table.columns:
        if not table[MATRIX].dtype.is_float():
            raise RemtideError(
                "As a matrix, risk_set must hold 1 or TRUE for each dyad at risk, and otherwise 0 or FALSE."
            )
        table = table.filter(pl.col(MATRIX).is_not_nan()).drop(MATRIX)
    if unused := attribute_names(table, "risk_set"):
        notice(f"every row of risk_set puts its dyad at risk; its columns {listing(unused)} are not used.")
    senders, receivers = coded_pairs(events, table, "risk_set")
    possible = (senders != receivers) | events.self_loops
    if not possible.any():
        raise RemtideError("risk_set lists no dyad that could have an event.")
    keys = pair_keys(senders, receivers)[possible]
    table = table.filter(possible)
    if "enter" not in table.columns:
        return Spells.of(keys, *_spans_of_sets(events, table["time"].to_numpy(), since))
    if table["time"].is_finite().any():
        raise RemtideError("risk_set has a time as well as enter or leave. Give a set for each time, or dyads' spells.")
    return Spells.listed(keys, table)


def _spans_of_sets(events: Events, times: Array, since: float) -> tuple[Array, Array]:
    """When each row's set begins and ends. A set holds from its time until the next set's.

    If every event has a set at its own exact time, each is the set from which that event came, and so it also holds
    in the wait before it.
    """
    stamps, position = np.unique(times, return_inverse=True)
    if np.isinf(stamps[0]) and len(stamps) > 1:
        raise RemtideError("Some tables of risk_set have times and others have none.")
    covered = events.records["time"][events.before(max(stamps[0], since)) :]
    begins = stamps
    if not events.clock.resolution and len(covered) > 1 and np.isin(covered, stamps).all():
        earlier = events.records["time"][: len(events) - len(covered)]
        begins = np.nextafter(np.append(earlier[-1] if len(earlier) else -np.inf, stamps[:-1]), np.inf)
    return begins[position], np.append(begins[1:], np.inf)[position]


def _keys(pairs: Any) -> Array:
    return pair_keys(pairs["sender"], pairs["receiver"])


def _refuse(network: Network, outside: Array, why: str) -> None:
    if len(outside):
        sender, receiver = (network.roster.names[int(outside[side][0])] for side in ("sender", "receiver"))
        raise RemtideError(
            f"The event from {sender!r} to {receiver!r} at {network.clock.show(outside['time'][0])} is outside the "
            f"risk set: {why} ({len(outside):,} such in all). Widen the risk set or remove the event."
        )
