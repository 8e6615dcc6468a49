"""Moving averages of each dyad's and each actor's events, with time counted in batches."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from remtide.data.events import count_before
from remtide.data.network import Network
from remtide.support.arrays import Array, pair_ends, pair_keys, positions_in, taken

_MOST_EVENTS = 2_000_000  # the latest ones
_SCALES = 4
_SHORTEST_HALF_LIFE = 0.25
_LEAST_LONG_HALF_LIFE = 16.0
_YOUNGEST_AGE = 0.05


def batch_positions(table: Array, times: Array) -> Array:
    """The number of each time's batch, plus the share of it that has passed. Earlier times are negative."""
    batch = np.maximum(np.searchsorted(table["start"], times, "right") - 1, 0)
    return batch + np.minimum((times - table["start"][batch]) / (table["end"] - table["start"])[batch], 1.0)


def half_lives_for(batches: int) -> Array:
    """From a part of a batch up to a quarter of a long series."""
    return np.geomspace(_SHORTEST_HALF_LIFE, max(_LEAST_LONG_HALF_LIFE, batches / 4), _SCALES)


@dataclass(frozen=True, eq=False)
class Contacts:
    """The latest events, by dyad. Both directions of a pair are listed, and an undirected event goes both ways."""

    actors: int
    directed: bool
    keys: Array  # [dyad], in order
    reverse: Array  # [dyad]: the position of the other direction
    dyads: Array  # [event]
    positions: Array  # [event], as from `batch_positions`
    is_first: Array  # [event]: of its dyad in its batch

    @staticmethod
    def before(records: Array, network: Network, table: Array, end: float) -> "Contacts":
        records = records[: count_before(records, end)][-_MOST_EVENTS:]
        positions = batch_positions(table, records["time"])
        both_ways = [
            pair_keys(records["sender"], records["receiver"]),
            pair_keys(records["receiver"], records["sender"]),
        ]
        keys, dyads = np.unique(np.column_stack(both_ways), return_inverse=True)
        if network.directed:
            dyads = dyads[:, 0]
        else:
            dyads = dyads.ravel()
            positions = np.repeat(positions, 2)
        is_first = np.zeros(len(dyads), bool)
        is_first[np.unique(np.floor(positions).astype(np.int64) * len(keys) + dyads, return_index=True)[1]] = True
        reverse = np.searchsorted(keys, pair_keys(*pair_ends(keys)[::-1]))
        return Contacts(len(network.roster), network.directed, keys, reverse, dyads, positions, is_first)


@dataclass(frozen=True, eq=False)
class Averages:
    """What the contacts before `now` have left."""

    contacts: Contacts
    half_lives: Array
    now: float
    taken: int  # of the contacts' events
    events: Array  # [half-life, dyad], faded
    occasions: Array  # likewise, of the batches in which it had any
    latest: Array  # [dyad]: the position of its last event, or minus infinity

    @staticmethod
    def empty(contacts: Contacts, half_lives: Array) -> "Averages":
        zeros = np.zeros((len(half_lives), len(contacts.keys)))
        return Averages(contacts, half_lives, -np.inf, 0, zeros, zeros, np.full(len(contacts.keys), -np.inf))

    def at(self, now: float, is_end: bool = False) -> "Averages":
        """At a later position. At the end of the data every event counts, however its position was rounded."""
        contacts = self.contacts
        new = slice(self.taken, len(contacts.dyads) if is_end else int(np.searchsorted(contacts.positions, now)))
        dyads = contacts.dyads[new]
        weights = 0.5 ** ((now - contacts.positions[new]) / self.half_lives[:, None])
        kept = 0.5 ** ((now - self.now) / self.half_lives[:, None])

        def with_new(old: Array, added: Array) -> Array:
            return kept * old + [np.bincount(dyads, row, len(contacts.keys)) for row in added]

        latest = self.latest.copy()
        np.maximum.at(latest, dyads, contacts.positions[new])
        events = with_new(self.events, weights)
        occasions = with_new(self.occasions, weights * contacts.is_first[new])
        return replace(self, now=now, taken=new.stop, events=events, occasions=occasions, latest=latest)

    @cached_property
    def is_known(self) -> Array:
        """[dyad]: whether its two actors have had an event, in either direction."""
        return np.isfinite(self.latest) | np.isfinite(self.latest[self.contacts.reverse])

    def known(self, senders: Array, receivers: Array) -> Array:
        """The position of each of these among the contacts' dyads, or -1 if its actors have had no event."""
        dyads = positions_in(self.contacts.keys, pair_keys(senders, receivers))
        return np.where(taken(self.is_known, dyads, False), dyads, -1)

    def of_dyads(self, dyads: Array) -> Array:
        """[dyad, column]: of its own events and of the reverse dyad's."""
        columns = [
            *np.log1p(self.events[:, dyads]),
            *np.log1p(self.occasions[:, dyads]),
            *self._ages(self.latest[dyads]),
        ]
        if self.contacts.directed:
            reverse = self.contacts.reverse[dyads]
            columns += [*np.log1p(self.occasions[:, reverse]), *self._ages(self.latest[reverse])]
        return np.column_stack(columns)

    @cached_property
    def of_actors(self) -> Array:
        """[actor, column]: how many partners it has lately sent to and heard from, and how long it has been quiet."""
        contacts = self.contacts
        columns = []
        for ends in pair_ends(contacts.keys)[: 2 if contacts.directed else 1]:
            latest = np.full(contacts.actors, -np.inf)
            np.maximum.at(latest, ends, self.latest)
            columns += [np.log1p(np.bincount(ends, row, contacts.actors)) for row in self.occasions]
            columns += self._ages(latest)
        return np.column_stack(columns)

    def _ages(self, latest: Array) -> list[Array]:
        """Whether there was no event at all, and otherwise the log of the time since the last one."""
        never = np.isinf(latest)
        ages = np.ones(len(latest))
        ages[~never] = self.now - latest[~never] + _YOUNGEST_AGE
        return [never.astype(float), np.log(ages)]
