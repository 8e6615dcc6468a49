"""The options of `read_events` and `scan_events`."""

import datetime as dt
import functools
import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, ParamSpec, TypeVar

import numpy as np

from remtide.data.clock import Clock
from remtide.io.dates import ORDERS
from remtide.io.headers import Sought
from remtide.io.table import USUAL_COLUMNS
from remtide.io.text import TextOptions
from remtide.io.times import TimeOptions
from remtide.support.aliases import Duration, DyadSource, TableSource
from remtide.support.errors import RemtideError, check_choice, option

Column = str | int | None
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

NEEDED_ROLES = ("time", "sender", "receiver")
ROLES = (*NEEDED_ROLES, "weight", "type", "date", "message", "participant", "duration", "ends", "sequence")
BY_FILE = "file"  # as the sequence
_KEPT = (
    "time_format", "timezone", "time_unit", "time_origin", "split_receivers", "separator", "encoding", "duration_unit",
    "join",
)  # fmt: skip


@dataclass(frozen=True)
class ReadOptions:
    """
    Args:
        source: A file, a pattern or list of files, or a pandas, polars or Arrow table.
        time, sender, receiver: Columns, by name or by position from 0. The usual names are found unasked.
        weight, type: Columns. They are used only when given.
        directed: False if an event joins a pair with no direction.
        resolution: The length of a tick, when each time stands for a whole round, year or scan.
            Dates are days unasked; "exact" turns that off.
        actors: A file or table of actor, optional time, enter and leave, and attributes.
        dyads: A file or table of sender, receiver, optional time, and attributes; or an adjacency matrix.
        context: A file or table of time and series that hold for all dyads.
        roster: "table" puts everyone in the actors table at risk, and "events" only those who have events.
        missing: With "fill", an unknown attribute is the mean of numbers, or a category of its own.
        date: The column of dates, if `time` holds only the time of day. One called "date" is found unasked.
        time_format: "dmy", "mdy", "ymd", "unix", "unix_ms", "unix_us", "unix_ns", "excel", "number",
            or a pattern such as "%d/%m/%Y %H:%M".
        timezone: The zone of times that carry none, and the one in which days and hours are counted.
        time_unit, time_origin: What times that are plain numbers count, such as "s", and the moment of time 0.
        split_receivers: The separator in cells that list several receivers.
        separator, encoding: Of a text file, where the ones that are found are wrong.
        self_loops: Keep events from an actor to itself, and put those dyads at risk.
        two_mode: Senders and receivers are different kinds of actor.
        message: A column that says which rows are one message. By default those with one sender and one exact time are.
        participant: For meetings or co-authorships, the column of who took part, in place of sender and receiver.
            There is a row for each participant, and `message` is the column that says in which meeting.
        duration: A column of how long each event lasts, or False. One called "duration" is used unasked if its values
            are all positive, its unit is certain, and no dyad's events overlap.
        ends: A column of the times at which events end, in place of their durations.
        duration_unit: What durations that are plain numbers count, such as "s". On a calendar it must be given.
        join: Make one event of a dyad's records that touch or overlap. Without durations, each lasts one tick.
        one_at_a_time: An actor who is in an event cannot have another until that has ended.
        sequence: A column that keeps separate histories apart, such as those of teams; or "file", for one in each.
        sequences: A file or table of sequence, optional start, end and time, and attributes.
    """

    source: TableSource
    time: Column = None
    sender: Column = None
    receiver: Column = None
    weight: Column = None
    type: Column = None
    directed: bool = True
    resolution: Duration | None = None
    actors: TableSource | None = None
    dyads: DyadSource | None = None
    _: KW_ONLY
    context: TableSource | None = None
    roster: Literal["table", "events"] = "table"
    missing: Literal["error", "fill"] = "error"
    date: Column = None
    time_format: str | None = None
    timezone: str | None = None
    time_unit: str | dt.timedelta | None = None
    time_origin: str | dt.date | np.datetime64 | None = None
    split_receivers: str | None = None
    separator: str | None = None
    encoding: str | None = None
    self_loops: bool = False
    two_mode: bool = False
    message: Column = None
    participant: Column = None
    duration: Column | Literal[False] = None
    ends: Column = None
    duration_unit: Duration | None = None
    join: bool = False
    one_at_a_time: bool = False
    sequence: Column = None
    sequences: TableSource | None = None

    def __post_init__(self) -> None:
        for flag in ("directed", "self_loops", "two_mode", "join", "one_at_a_time"):
            if getattr(self, flag) not in (True, False):
                raise RemtideError(f"{flag} must be True or False, not {getattr(self, flag)!r}.")
        self._check_shapes()
        if self.two_mode and (self.self_loops or not self.directed):
            raise RemtideError("A two-mode network is directed and has no self-loops. Leave those options out.")
        if self.self_loops and not self.directed:
            raise RemtideError(f"{option('self_loops', True)} needs directed events.")
        if self.time_unit is not None and self.time_format not in (None, "number", *ORDERS):
            raise RemtideError(f"{option('time_unit')} is for plain numbers. Leave out {option('time_format')}.")
        check_choice("roster", self.roster, ("table", "events"))
        check_choice("missing", self.missing, ("error", "fill"))

    def _check_shapes(self) -> None:
        if self.duration is True:
            raise RemtideError(f"duration names a column, as in {option('duration', 'duration')}.")
        if "duration" in self.columns and self.ends is not None:
            raise RemtideError(f"Give {option('duration')} or {option('ends')}, not both.")
        if self.sequences is not None and self.sequence is None:
            raise RemtideError(f"A table of sequences needs {option('sequence')}, to say which events are in which.")
        if self.message is not None and self.join:
            raise RemtideError(f"Joined records are no longer one message. Leave out {option('join', True)}.")
        if self.participant is None:
            if self.message is not None and not self.directed:
                raise RemtideError(
                    "A message has a sender. Meetings are read from a row for each participant, "
                    f"with {option('participant')}."
                )
            return
        if self.message is None:
            raise RemtideError(
                f"{option('participant')} needs {option('message')}, the column that says in which meeting."
            )
        if self.sender is not None or self.receiver is not None or self.two_mode or self.self_loops:
            raise RemtideError("A meeting has participants of one kind, and no sender or receiver. Leave those out.")
        if "duration" in self.columns or self.ends is not None or self.one_at_a_time:
            raise RemtideError("Durations are of events between two actors. Meetings are read without them.")

    @property
    def is_directed(self) -> bool:
        return bool(self.directed) and self.participant is None

    @property
    def asks_for_durations(self) -> bool:
        """Whether an option needs them. Otherwise a column called duration is used only if all is well with it."""
        return bool("duration" in self.columns or self.duration_unit is not None or self.one_at_a_time or self.join)

    @property
    def needed_roles(self) -> tuple[str, ...]:
        return NEEDED_ROLES if self.participant is None else ("time", "participant")

    @property
    def columns(self) -> dict[str, str | int]:
        """Those that were given, by role."""
        given = {role: column for role in ROLES if (column := getattr(self, role)) is not None and column is not False}
        return {role: int(column) if isinstance(column, np.integer) else column for role, column in given.items()}

    @property
    def sought(self) -> Sought:
        columns = self.columns
        if columns.get("sequence") == BY_FILE:
            del columns["sequence"]
        names = [str(column) for column in columns.values() if not isinstance(column, int)]
        if isinstance(time := columns.get("date", columns.get("time")), int) and not names:
            return Sought(time_position=time)
        return Sought(
            names + [name for role in self.needed_roles if role not in columns for name in USUAL_COLUMNS[role]]
        )

    @property
    def text(self) -> TextOptions:
        return TextOptions(self.separator, self.encoding)

    @property
    def times(self) -> TimeOptions:
        unit = None if self.time_unit is None else Clock(calendar=True).length(self.time_unit, "time_unit")
        if unit and unit.months:
            raise RemtideError(f"time_unit cannot be {self.time_unit!r}, as months differ in length. Give dates.")
        origin = None if self.time_origin is None else str(self.time_origin)
        return TimeOptions(self.time_format, self.timezone, unit.size if unit else None, origin)

    @property
    def kept(self) -> dict[str, Any]:
        """What it takes to read more events in the same way, as plain values that can be saved."""
        times = self.times
        values = {name: getattr(self, name) for name in _KEPT} | {"time_unit": times.unit, "time_origin": times.origin}
        if not isinstance(self.duration_unit, str | int | float | None):
            values["duration_unit"] = Clock(calendar=True).length(self.duration_unit, "duration_unit").size
        return {"columns": self.columns, **values}

    @staticmethod
    def from_kept(source: Any, kept: dict[str, Any]) -> "ReadOptions":
        return ReadOptions(source, **kept.get("columns", {}), **{name: kept[name] for name in _KEPT if name in kept})


def taking(
    options: Callable[Arguments, ReadOptions],
) -> Callable[[Callable[[ReadOptions], Result]], Callable[Arguments, Result]]:
    """Give a function of the options their fields as its own parameters, with their documentation."""

    def decorate(function: Callable[[ReadOptions], Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def with_parameters(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
            return function(options(*arguments, **named))

        signature = inspect.signature(options).replace(return_annotation=inspect.signature(function).return_annotation)
        with_parameters.__signature__ = signature  # type: ignore[attr-defined]
        with_parameters.__doc__ = (inspect.getdoc(function) or "").replace(
            "Returns:", f"{inspect.getdoc(options)}\n\nReturns:", 1
        )
        return with_parameters

    return decorate
