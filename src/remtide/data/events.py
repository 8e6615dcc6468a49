"""The event history: validated, sorted and integer-coded."""

import bisect
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from remtide.data.clock import DAY, HOUR
from remtide.data.messages import Messages
from remtide.data.network import Network
from remtide.data.observation import Observation, read_intervals, read_weekdays
from remtide.data.roster import RECEIVER, SENDER
from remtide.data.strays import count_strays
from remtide.data.times import narrowest, read_bounds
from remtide.support.aliases import Intervals, Moment
from remtide.support.arrays import Array, pair_keys
from remtide.support.errors import RemtideError, check_count, plural, printable
from remtide.support.forking import refuse_forked

EVENT = np.dtype(
    [
        ("time", "f8"),
        ("weight", "f8"),
        ("end", "f8"),  # if events last, the time at which it stops holding its dyad
        ("sender", "i4"),
        ("receiver", "i4"),
        ("type", "i4"),
        ("message", "i4"),  # if messages are numbered, its own among those of its time and sender
    ],
    align=True,
)
# Events are sorted by these, so that the order within a time point is never the input's.
SORTED_BY = ("time", "sender", "receiver", "weight", "type", "end", "message")


def joined(parts: list[Array]) -> Array:
    """Event records end to end, copied as bytes, which is many times faster than field by field."""
    return np.concatenate([np.ascontiguousarray(part).view(np.uint8) for part in parts]).view(EVENT)


def active_dyads(records: Array) -> Array:
    """The keys of the dyads that have any of these events, in order."""
    return np.unique(pair_keys(records["sender"], records["receiver"]))


def count_before(records: Array, time: float) -> int:
    """How many came before this time. NumPy's own search would first copy a scanned file's times into memory."""
    return bisect.bisect_left(records["time"], time)


def records_between(records: Array, start: float, end: float) -> Array:
    """Those in [start, end), without a copy."""
    return records[count_before(records, start) : count_before(records, end)]


def recoded(records: Array, codes: Array) -> Array:
    """A copy in which each actor has the code that `codes` holds at its present one."""
    records = records.copy()
    for side in ("sender", "receiver"):
        records[side] = codes[records[side]]
    return records


def in_order(records: Array) -> Array:
    """Sorted as `read_events` sorts them."""
    return records[np.lexsort([records[name] for name in SORTED_BY[::-1]])]


@dataclass(frozen=True)
class Reading:
    """How the events were read, for the summary and for reading more of them in the same way."""

    sources: tuple[str, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def without(self, count: int, reason: str) -> "Reading":
        if not count:
            return self
        return replace(self, left_out={**self.left_out, reason: self.left_out.get(reason, 0) + int(count)})

    def noting(self, notes: Sequence[str]) -> "Reading":
        return replace(self, notes=(*self.notes, *notes))

    def not_using(self, role: str) -> "Reading":
        return replace(self, columns={each: name for each, name in self.columns.items() if each != role})

    def left_out_in_words(self) -> str:
        reasons = "; ".join(f"{plural(count, 'row')} ({reason})" for reason, count in self.left_out.items())
        return f"Left out: {reasons or 'no rows'}."


@dataclass(frozen=True, eq=False, repr=False)
class Events(Network):
    """Who contacted whom, and when. Made by `read_events` or `simulate`."""

    records: Array
    start: float | None = None  # of the period that `between` kept
    end: float | None = None
    extras: pl.DataFrame | None = None  # the file's other columns, row for row
    reading: Reading = field(default_factory=Reading)

    @cached_property
    def network(self) -> Network:
        """The same without the events."""
        return Network(**{each.name: getattr(self, each.name) for each in fields(Network)})

    def __len__(self) -> int:
        return len(self.records)

    @property
    def actors(self) -> list[str]:
        """Their names. With sequences, each has its sequence and a slash before it."""
        return self.roster.names.to_list()

    @property
    def left_out(self) -> dict[str, int]:
        """How many rows were left out, by reason."""
        return dict(self.reading.left_out)

    def table(self) -> pl.DataFrame:
        """The events in time order.

        Returns:
            A table of time, sender and receiver, and of sequence, weight, type, duration and message where the events
            have those. A meeting has a row for each pair of its participants.

        Example:
            >>> events.table().height == len(events)
            True
        """
        refuse_forked()
        records = self.records
        columns = [self.clock.stamps(records["time"]), *self.pair_names(records["sender"], records["receiver"])]
        if self.weighted:
            columns.append(pl.Series("weight", records["weight"]))
        if self.types:
            columns.append(pl.Series("type", self.types).gather(records["type"]))
        if self.lasting:
            columns.append(self.clock.lengths(records["end"] - records["time"], "duration"))
        if self.messages != "by time":
            columns.append(pl.Series("message", 1 + Messages.of(self, records).of_row))
        if self.has_sequences:
            columns.insert(0, self.sequence_names.gather(self.sequence_of_actor[records["sender"]]))
        return pl.DataFrame(columns)

    def between(self, start: Moment | None = None, end: Moment | None = None) -> "Events":
        """Keep the events of a period, and make that the time in which the network was observed.

        Args:
            start: The first moment that is kept. None leaves this side open.
            end: The first moment that is not.

        Returns:
            The events in [start, end). Earlier ones are dropped, and so are no longer history.

        Example:
            >>> events.between("2024-02-01", "2024-03-01").table()["time"].dt.month().unique().to_list()
            [2]
        """
        refuse_forked()
        low, high = narrowest(read_bounds(self.clock, start, end), (self.start, self.end))
        times = self.records["time"]
        after = times >= (-np.inf if low is None else self.clock.next_tick(low))
        before = times < (np.inf if high is None else self.clock.next_tick(high))
        if not (after & before).any():
            raise RemtideError(f"No events lie between {start} and {end}. They run {self.span_in_words()}.")
        return replace(self._keep(after & before, "outside the chosen period"), start=low, end=high)

    def during_hours(self, start: float, end: float) -> "Events":
        """Keep the events of some hours of each day; the rest was not observed.

        Args:
            start: The hour at which observation begins, from 0 to 24.
            end: The hour at which it ends, which may be on the next day.

        Returns:
            The events of those hours.

        Example:
            >>> events.during_hours(9, 17).table()["time"].dt.hour().max()
            16
        """
        if not self.clock.calendar or self.clock.tick_size >= DAY:
            raise RemtideError("during_hours needs times of day, and these events have none.")
        if not all(isinstance(hour, numbers.Real) and 0 <= hour <= 24 for hour in (start, end)) or start == end:
            raise RemtideError(f"during_hours needs two different hours from 0 to 24, not {start!r} and {end!r}.")
        if self.observation.hours:
            raise RemtideError("during_hours was already applied to these events. Apply it once.")
        length = ((end - start) % 24 or 24) * HOUR
        hours = (start % 24 * HOUR, length) if length < DAY else None
        return self._observed(replace(self.observation, hours=hours), "outside the chosen hours")

    def during_weekdays(self, *days: str | Sequence[str]) -> "Events":
        """Keep the events of these days of the week; the other days were not observed.

        Args:
            days: Names or ranges, such as "Mon-Fri", or "Sat", "Sun".

        Returns:
            The events of those days.

        Example:
            >>> events.during_weekdays("Mon-Fri").table()["time"].dt.weekday().max()
            5
        """
        if not self.clock.calendar or self.clock.tick_size > DAY:
            raise RemtideError("during_weekdays needs dates that are fine enough to show the day.")
        if self.observation.weekdays:
            raise RemtideError("during_weekdays was already applied to these events. Apply it once.")
        numbers = read_weekdays(days)
        weekdays = numbers if len(numbers) < 7 else None
        return self._observed(replace(self.observation, weekdays=weekdays), "outside the chosen weekdays")

    def during(self, intervals: Intervals, time_format: str | None = None) -> "Events":
        """Keep the events in these intervals; the time between them was not observed.

        Args:
            intervals: A list of (start, end), where None leaves a side open, or a file or table with the columns
                start and end. Intervals after the last event are the ones that a forecast simulates.
            time_format: How the file writes its times, if not as the events do.

        Returns:
            The events of those intervals.

        Example:
            >>> 3 in events.during([(None, "2024-03-01"), ("2024-04-01", None)]).table()["time"].dt.month()
            False
        """
        if self.observation.intervals:
            raise RemtideError("during was already applied to these events. Apply it once, with all the intervals.")
        options = self.reading.options | ({"time_format": time_format} if time_format else {})
        listed = read_intervals(intervals, self.clock, options)
        return self._observed(replace(self.observation, intervals=listed), "outside the listed intervals")

    def _observed(self, observation: Observation, reason: str) -> "Events":
        refuse_forked()
        inside = observation.includes(self.clock, self.records["time"])
        if not inside.any():
            raise RemtideError(f"No events lie in that time: all are {reason}. They run {self.span_in_words()}.")
        return replace(self._keep(inside, reason), observation=observation)

    def top_actors(self, n: int) -> "Events":
        """Keep only the busiest actors.

        Args:
            n: How many, by the events that they sent and received.

        Returns:
            The events among them.

        Example:
            >>> len(events.top_actors(5).actors)
            5
        """
        refuse_forked()
        check_count("The number of actors", n, 2)
        senders = self.records["sender"]
        receivers = self.records["receiver"]
        ends = np.concatenate([senders[senders != receivers], receivers[senders != receivers]])
        order = np.lexsort((self.roster.name_rank, -np.bincount(ends, minlength=len(self.roster))))
        chosen = np.isin(np.arange(len(self.roster)), order[:n])
        among = chosen[senders] & chosen[receivers]
        if not among.any():
            raise RemtideError(f"There are no events among the top {n} actors. Keep more of them.")
        kept = self._keep(among, f"not among the top {n} actors", chosen)
        return replace(kept, reading=replace(kept.reading, options={**kept.reading.options, "top_actors": kept.actors}))

    def _keep(self, mask: Array, reason: str, actors: Array | None = None) -> "Events":
        kept = replace(
            self,
            records=self.records[mask],
            extras=None if self.extras is None else self.extras.filter(mask),
            reading=self.reading.without(len(mask) - mask.sum(), reason),
        )
        if actors is None and (self.actor_table is None or not self.table_sets_roster):
            ends = np.concatenate([kept.records["sender"], kept.records["receiver"]])
            actors = np.bincount(ends, minlength=len(self.roster)) > 0
        return kept if actors is None else kept._among(actors)

    def _among(self, chosen: Array) -> "Events":
        records = recoded(self.records, np.cumsum(chosen) - 1)
        return replace(self, records=records, roster=self.roster.take(np.flatnonzero(chosen)))

    def time_range(self) -> tuple[float, float]:
        times = self.records["time"]
        return (float(times[0]), float(times[-1])) if len(times) else (math.nan, math.nan)

    @cached_property
    def strays(self) -> tuple[int, int]:
        """How many rows at the beginning and at the end have times far from all the others."""
        return count_strays(self.records["time"])

    def before(self, time: float) -> int:
        """How many events came before this time."""
        return count_before(self.records, time)

    def span_in_words(self) -> str:
        first, last = self.time_range()
        return f"from {self.clock.show(first)} to {self.clock.show(last)}" if len(self) else "nowhere"

    def summary(self) -> str:
        """What was read, and what was left out.

        Returns:
            A few lines of text, which are also how the events print.

        Example:
            >>> "Left out: no rows." in events.summary()
            True
        """
        roles = self.roster.roles.sum(axis=1)
        who = plural(len(self.roster), "actor")
        if self.roster.two_mode:
            who = f"{plural(roles[SENDER], 'sender')} and {plural(roles[RECEIVER], 'receiver')}"
        if self.has_sequences:
            who += f" in {plural(len(self.sequence_names), 'sequence')}"
        lines = [f"{self._counted()} among {who}" + (f", {self.span_in_words()}." if len(self) else ".")]
        if self.reading.columns:
            chosen = ", ".join(f"{role} = {name!r}" for role, name in self.reading.columns.items())
            lines.append(f"Read from {', '.join(self.reading.sources)}: {chosen}.")
        if self.clock.resolution:
            lines.append(f"Each time stands for a whole tick of {self.clock.show_length(self.clock.resolution)}.")
        if self.lasting:
            held = "actors" if self.one_at_a_time else "dyad"
            lines.append(f"Events last, and each holds its {held} until it ends.")
        if self.observation:
            lines.append(self.observation.in_words())
        return printable("\n".join([*lines, self.left_out_in_words(), *self.reading.notes]))

    def _counted(self) -> str:
        if self.messages == "by time":
            return plural(len(self), "event" if self.directed else "undirected event")
        count = len(Messages.of(self, self.records))
        if self.messages == "meetings":
            return f"{plural(count, 'meeting')}, with {plural(len(self), 'pair')} of participants,"
        return f"{plural(len(self), 'event')} in {plural(count, 'message')}"

    def left_out_in_words(self) -> str:
        return self.reading.left_out_in_words()

    def __repr__(self) -> str:
        return self.summary()
