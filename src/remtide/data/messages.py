"""Which events are one message, or one meeting."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from remtide.data.network import Network
from remtide.support.arrays import Array, pair_ends, pair_keys, within_runs


@dataclass(frozen=True, eq=False)
class Messages:
    """The messages, or the meetings, among some records. They are in the order of their first records."""

    records: Array
    rows: Array  # the positions of the records, message by message
    starts: Array  # [message + 1]: where each begins among those
    are_meetings: bool

    @staticmethod
    def of(network: Network, records: Array) -> "Messages":
        """Unless they were numbered, the rows with one sender and one exact time are a message.

        A set holds nobody twice, so a receiver's second row then belongs to a second message.
        """
        columns = {name: np.array(records[name]) for name in ("time", "sender", "receiver", "message")}
        frame = pl.DataFrame(columns).with_row_index("row")
        is_coarse = network.clock.resolution and not network.was_exact
        if network.messages == "meetings":
            frame = frame.with_columns(sender=0)
        elif network.messages == "by time" and (is_coarse or not network.directed):
            frame = frame.with_columns(message="row")
        elif network.messages == "by time":
            frame = frame.with_columns(message=pl.int_range(pl.len()).over("time", "sender", "receiver"))
        key = ("time", "sender", "message")
        frame = frame.select("row", first=pl.col("row").min().over(key)).sort("first", "row")
        starts = np.append(np.flatnonzero((frame["row"] == frame["first"]).to_numpy()), len(records))
        return Messages(records, frame["row"].to_numpy().astype(np.int64), starts, not network.directed)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def first_rows(self) -> Array:
        """[message]: the position of its first record, which stands for it."""
        return self.rows[self.starts[:-1]]

    @property
    def repeats(self) -> int:
        """Those that share their time and their sender with an earlier one."""
        firsts = self.records[self.first_rows]
        return len(self) - pl.DataFrame({name: firsts[name].copy() for name in ("time", "sender")}).n_unique()

    @cached_property
    def of_row(self) -> Array:
        """[record]: its message."""
        numbers = np.empty(len(self.rows), np.int64)
        numbers[self.rows] = np.repeat(np.arange(len(self)), np.diff(self.starts))
        return numbers

    @cached_property
    def sets(self) -> "Sets":
        """Each message's receivers, or each meeting's participants."""
        receivers = self.records["receiver"][self.rows]
        if not self.are_meetings:
            return Sets(receivers, self.starts)
        message = np.tile(self.of_row[self.rows], 2)
        ends = np.concatenate([self.records["sender"][self.rows], receivers])
        owners, members = pair_ends(np.unique(pair_keys(message, ends)))
        return Sets(members.astype(np.int32), np.searchsorted(owners, np.arange(len(self) + 1)))


@dataclass(frozen=True, eq=False)
class Sets:
    """Sets of actors, end to end. Each is in increasing order."""

    members: Array
    starts: Array  # [set + 1]

    @staticmethod
    def of_sizes(members: Array, sizes: Array) -> "Sets":
        return Sets(members, np.append(0, np.cumsum(sizes)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    @property
    def owners(self) -> Array:
        """[member]: its set."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def take(self, chosen: Array) -> "Sets":
        sizes = self.sizes[chosen]
        return Sets.of_sizes(self.members[np.repeat(self.starts[chosen], sizes) + within_runs(sizes)], sizes)

    def written(self, names: pl.Series) -> pl.Series:
        """Each set as its members' names, joined by semicolons."""
        table = pl.DataFrame({"set": self.owners, "members": names.gather(self.members)})
        return table.group_by("set", maintain_order=True).agg(pl.col("members").str.join("; "))["members"]

    def pairs(self) -> tuple[Array, Array]:
        """The positions among the members of every two in one set, the earlier first."""
        later = np.repeat(self.starts[1:], self.sizes) - np.arange(len(self.members)) - 1
        first = np.repeat(np.arange(len(self.members)), later)
        return first, first + 1 + within_runs(later)


def dyad_counts(sizes: Array, are_meetings: bool) -> Array:
    """The events that messages or meetings of these sizes make."""
    return sizes * (sizes - 1) // 2 if are_meetings else sizes


def set_names(network: Network, senders: Array, sets: Sets) -> list[pl.Series]:
    """The columns sender and receivers, or for meetings the column participants."""
    names = network.roster.names
    if not network.directed:
        return [sets.written(names).alias("participants")]
    return [names.gather(senders).alias("sender"), sets.written(names).alias("receivers")]
