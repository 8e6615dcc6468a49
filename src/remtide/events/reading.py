"""`read_events`: tables to a validated event history."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from remtide.events.attributes import RECEIVER_COLUMNS, SENDER_COLUMNS, TIME_COLUMNS, read_attributes
from remtide.events.cells import as_names, as_numbers
from remtide.events.clock import DAY, FIRST_MONDAY, TICK_SLACK, WEEK, Clock, Length
from remtide.events.events import EVENT, Events, Reading
from remtide.events.roster import RECEIVER, SENDER, Roster, doubts_about, respelled
from remtide.events.tables import Table, read_tables
from remtide.events.times import AmbiguousDates, TimeOptions, read_times
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_count, listing

USUAL_COLUMNS = {"time": TIME_COLUMNS, "sender": SENDER_COLUMNS, "receiver": RECEIVER_COLUMNS}


def read_events(
    source: Any,
    time: str | None = None,
    sender: str | None = None,
    receiver: str | None = None,
    weight: str | None = None,
    type: str | None = None,
    directed: bool = True,
    resolution: Any = None,
    actors: Any = None,
    dyads: Any = None,
    *,
    context: Any = None,
    time_format: str | None = None,
    timezone: str | None = None,
    split_receivers: str | None = None,
    self_loops: bool = False,
    two_mode: bool = False,
) -> Events:
    """Read an event history.

    Args:
        source: A CSV, workbook or Parquet file (also .gz, .bz2, .xz, .zip), a pattern or list of such
            files, or a pandas, polars or Arrow table.
        time, sender, receiver: Column names. The usual ones are found unasked.
        weight, type: Column names. They are used only when given.
        directed: False if an event joins a pair with no direction.
        resolution: The length of a tick, when each time stands for a whole round, year or scan.
            Dates are days unasked; "exact" turns that off.
        actors: A file or table of actor, optional time, enter and leave, and attributes. Its actors are
            the ones at risk.
        dyads: A file or table of sender, receiver, optional time, and attributes.
        context: A file or table of time and series that hold for all dyads.
        time_format: "dmy", "mdy", "ymd", "unix", "unix_ms", "unix_us", "unix_ns", "excel", "number",
            or a pattern such as "%d/%m/%Y %H:%M".
        timezone: The zone of times that carry none, and the one in which days and hours are counted.
        split_receivers: The separator in cells that list several receivers.
        self_loops: Keep events from an actor to itself, and put those dyads at risk.
        two_mode: Senders and receivers are different kinds of actor.
    """
    columns = {"time": time, "sender": sender, "receiver": receiver, "weight": weight, "type": type}
    rows = read_rows(source, columns, TimeOptions(time_format, timezone), split_receivers)
    if not (self_loops or two_mode):
        rows = rows.without_self_loops()
    if not rows.frame.height:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in rows.reading.left_out.items())
        where = ", ".join(rows.reading.sources)
        raise RemtideError(f"There are no events in {where}" + (f"; rows left out: {reasons}." if reasons else "."))
    clock, times = settle_clock(rows.clock, rows.frame["time"].to_numpy(), resolution)
    rows = replace(rows, frame=rows.frame.with_columns(time=times), clock=clock)
    blank = blank_events(rows, {"actors": actors, "dyads": dyads, "context": context}, directed, self_loops, two_mode)
    names, notes = blank.roster.names, (*rows.reading.notes, *doubts_about(blank.roster.names))
    if actors is not None and len(
        idle := names.filter(~names.is_in(pl.concat([rows.frame["sender"], rows.frame["receiver"]]).unique().implode()))
    ):
        notes += (f"At risk, though they have no events: {listing(idle, 4)}.",)
    return with_rows(blank, replace(rows, reading=replace(rows.reading, notes=notes)))


@dataclass(frozen=True)
class Rows:
    """Events with their actors still by name."""

    frame: pl.DataFrame  # time, sender, receiver, optional weight and type, and a struct of the rest
    clock: Clock
    reading: Reading

    def keep(self, condition: pl.Expr, reason: str) -> "Rows":
        kept = self.frame.filter(condition)
        return Rows(kept, self.clock, self.reading.without(self.frame.height - kept.height, reason))

    def without_self_loops(self) -> "Rows":
        return self.keep(pl.col("sender") != pl.col("receiver"), "self-loops")


def expected_columns(columns: dict[str, str | None]) -> list[str]:
    return [
        name for role, given in columns.items() for name in ([str(given)] if given else USUAL_COLUMNS.get(role, ()))
    ]


def read_rows(source: Any, columns: dict[str, str | None], options: TimeOptions, split: str | None) -> Rows:
    parts, unsettled = [], []
    for table in read_tables(source, expected_columns(columns)):
        try:
            parts.append(table_rows(table, columns, options, split))
        except AmbiguousDates:
            unsettled.append(table)
    # Files read together are like one file: any of them may settle whether the day comes first.
    orders = {part.reading.options.get("time_format") for part in parts} & {"dmy", "mdy"}
    if len(orders) > 1:
        raise RemtideError("Some of the files put the day first and others the month. Save their dates alike.")
    options = replace(options, format=orders.pop()) if orders else options
    parts += [table_rows(table, columns, options, split) for table in unsettled]
    filled = [part for part in parts if part.frame.height] or parts
    clock = filled[0].clock
    for part in filled:
        if (part.clock.calendar, part.clock.timezone is None) != (clock.calendar, clock.timezone is None):
            names = f"{filled[0].reading.sources[0]} and {part.reading.sources[0]}"
            raise RemtideError(f"{names} keep time differently. Give time_format= or timezone= for both.")
    frame = pl.concat([part.frame for part in filled], how="diagonal_relaxed")
    return Rows(frame, clock, merged_reading([part.reading for part in parts]))


def merged_reading(readings: list[Reading]) -> Reading:
    merged = Reading(
        tuple(dict.fromkeys(source for each in readings for source in each.sources)),
        readings[0].columns,
        {name: value for each in readings[::-1] for name, value in each.options.items() if value is not None},
        notes=tuple(dict.fromkeys(note for each in readings for note in each.notes)),
    )
    for each in readings:
        for reason, count in each.left_out.items():
            merged = merged.without(count, reason)
    return merged


def table_rows(table: Table, columns: dict[str, str | None], options: TimeOptions, split: str | None) -> Rows:
    found = {
        role: table.column(role, given, USUAL_COLUMNS.get(role, ()))
        for role, given in columns.items()
        if given is not None or role in USUAL_COLUMNS
    }
    if len(set(found.values())) < len(found):
        raise RemtideError(f"One column cannot play two parts: {found}.")
    if columns["time"] is None:
        table = _join_date_and_time(table, found["time"])
    names = {
        role: _names(table.frame[found[role]], split if role == "receiver" else None) for role in ("sender", "receiver")
    }
    complete = names["sender"].is_not_null() & names["receiver"].is_not_null()
    reading = Reading((table.source,), found).without(int((~complete).sum()), "no sender or receiver")
    table = table.keep(complete)
    frame = pl.DataFrame(names).filter(complete)
    if not frame.height:
        return Rows(frame.with_columns(time=pl.lit(0.0)), Clock(), reading)
    times = read_times(table, found["time"], options)
    frame = frame.with_columns(time=times.values)
    if "weight" in found:
        frame = frame.with_columns(weight=_weights(table, found["weight"]))
    if "type" in found:
        frame = frame.with_columns(type=as_names(table.frame[found["type"]]))
        if frame["type"].null_count():
            raise RemtideError(f"{table.where(frame['type'].is_null().arg_true()[0])}: the type is missing.")
    if rest := [name for name in table.frame.columns if name not in found.values()]:
        frame = frame.with_columns(rest=table.frame[rest].to_struct())
    if frame["receiver"].dtype == pl.List:
        frame = frame.explode("receiver")
    given = {role: name for role, name in columns.items() if name is not None}
    settled = {"columns": given, "time_format": times.format, "timezone": options.timezone, "split_receivers": split}
    return Rows(frame, times.clock, replace(reading, options=settled, notes=tuple(times.notes)))


def _join_date_and_time(table: Table, name: str) -> Table:
    """Exports often keep the date in one column and the time of day in the next."""
    date, hours = table.find(["date"]), table.frame[name]
    if (
        date is None
        or date == name
        or not table.frame.height
        or not (hours.dtype in (pl.String, pl.Time) or hours.dtype.is_integer())
    ):
        return table
    of_day = hours.cast(pl.String).str.replace(r"^1899-12-3[01] ", "")
    if not of_day.str.contains(r"^\d{1,2}:\d\d").all():
        if of_day.str.contains(r"^([01]?\d|2[0-3])[.,h]?[0-5]\d([0-5]\d)?$").all():
            raise RemtideError(
                f"{table.where(0)}: {of_day[0]!r} in column {name!r} may be the time of day for column {date!r}. "
                "Write it as 09:30, or say which column alone is the time with time=."
            )
        return table
    day = table.frame[date].cast(pl.String).str.replace(r" 00:00:00(\.0+)?$", "")
    return replace(table, frame=table.frame.with_columns((day + " " + of_day).alias(name)))


def _names(column: pl.Series, split: str | None) -> pl.Series:
    if split is None and column.dtype != pl.List:
        return as_names(column)
    if column.dtype != pl.List:
        if not isinstance(split, str) or not split:
            raise RemtideError(f'split_receivers must be the separator, such as ";", not {split!r}.')
        column = as_names(column).str.split(split)
    lists = column.list.eval(pl.element().cast(pl.String).str.strip_chars().replace("", None).drop_nulls())
    return pl.select(pl.when(lists.list.len() > 0).then(lists.list.unique(maintain_order=True))).to_series()


def _weights(table: Table, name: str) -> pl.Series:
    weights = as_numbers(table, name)
    if len(negative := (weights < 0).arg_true()):
        raise RemtideError(
            f"{table.where(negative[0])}: the weight is {weights[negative[0]]:g}, but weights count events and "
            "cannot be negative. Use its size as the weight and its sign as the type."
        )
    return weights


def settle_clock(clock: Clock, times: Array, resolution: Any) -> tuple[Clock, Array]:
    """Decide whether a time stands for a whole tick, and move each time to its tick's start."""
    wall = clock.wall(times)
    if resolution == "exact" or (resolution is None and not (clock.calendar and (wall % DAY == 0).all())):
        return clock, times
    tick = Length(DAY) if resolution is None else clock.length(resolution, "resolution")
    if clock.calendar and tick.size >= DAY:
        # A date is its day, however many hours daylight saving gave it.
        clock, times = replace(clock, timezone=None), wall
    first = times.min()
    steps = (times - first) / tick.size
    if np.abs(steps - np.rint(steps)).max() < TICK_SLACK:
        origin = float(first % tick.size)
    else:
        origin = (
            FIRST_MONDAY
            if clock.calendar and tick.size % WEEK == 0
            else float(np.round(times[0] - wall[0]) % tick.size)
        )
    clock = replace(clock, resolution=tick, origin=origin)
    return clock, clock.tick_start(times)


def blank_events(rows: Rows, sources: dict[str, Any], directed: bool, self_loops: bool, two_mode: bool) -> Events:
    """Everything about these events but the events themselves."""
    if not all(flag in (True, False) for flag in (directed, self_loops, two_mode)):
        raise RemtideError("directed, self_loops and two_mode must each be True or False.")
    if two_mode and (self_loops or not directed):
        raise RemtideError("A two-mode network is directed and has no self-loops. Leave those options out.")
    if self_loops and not directed:
        raise RemtideError("self_loops=True needs directed events.")
    form = rows.reading.options.get("time_format")
    senders, receivers = rows.frame["sender"].unique().sort(), rows.frame["receiver"].unique().sort()
    everyone = pl.concat([senders, receivers]).unique().sort()
    check_count("The number of actors", len(everyone), 1, limits.ACTORS)
    tables = {
        kind: None if source is None else read_attributes(source, kind, rows.clock, form, everyone)
        for kind, source in sources.items()
    }
    roster = Roster.of(senders, receivers) if two_mode else Roster.of(everyone)
    actors = tables["actors"]
    if actors is not None:
        actors = actors.with_columns(respelled(actors["actor"], everyone))
        roster = listed_roster(actors, roster, two_mode)
    return Events(
        np.empty(0, EVENT),
        roster,
        rows.clock,
        directed=bool(directed),
        self_loops=bool(self_loops),
        weighted="weight" in rows.frame.columns,
        types=tuple(rows.frame["type"].unique().sort()) if "type" in rows.frame.columns else (),
        actor_table=actors,
        dyad_table=tables["dyads"],
        context_table=tables["context"],
    )


def listed_roster(table: pl.DataFrame, seen: Roster, two_mode: bool) -> Roster:
    """The actors of the table, which must include everyone seen in the events."""
    listed = table["actor"].unique().sort()
    if len(strangers := seen.names.filter(~seen.names.is_in(listed.implode()))):
        raise RemtideError(f"The events name {listing(strangers)}, missing from the actors table. Add them to it.")
    roster = Roster.of(listed)
    if two_mode:
        modes = [seen.names.filter(seen.roles[role]) for role in (SENDER, RECEIVER)]
        if "mode" in table.columns:
            said = [table.filter(pl.col("mode").cast(pl.String) == word)["actor"] for word in ("sender", "receiver")]
            modes = [pl.concat(pair).unique().sort() for pair in zip(modes, said, strict=True)]
        roster = Roster.of(*modes)
        if len(unplaced := listed.filter(~listed.is_in(roster.names.implode()))):
            raise RemtideError(
                f"{listing(unplaced)} of the actors table had no events, so their mode is unknown. "
                'Add a column "mode" that says "sender" or "receiver".'
            )
    spells: dict[str, Any] = {}
    for column in {"enter", "leave"} & set(table.columns):
        given = table.filter(pl.col(column).is_finite()).select("actor", column).unique()
        if len(twice := given["actor"].filter(given["actor"].is_duplicated())):
            raise RemtideError(f"Actor {twice[0]!r} has more than one {column!r} time; each actor has one spell.")
        never = getattr(roster, column)[0]
        spells[column] = roster.names.replace_strict(given["actor"], given[column], default=never).to_numpy()
    return replace(roster, **spells)


def with_rows(blank: Events, rows: Rows) -> Events:
    """Code the rows by the roster, and put them in an order that the file's own does not affect."""
    check_count("The number of events", rows.frame.height, 0, limits.EVENTS)
    frame = rows.frame
    codes = pl.DataFrame(
        {
            "time": frame["time"],
            "sender": blank.roster.codes(frame["sender"], SENDER),
            "receiver": blank.roster.codes(frame["receiver"], RECEIVER),
        }
    ).with_columns(
        weight=frame["weight"] if blank.weighted else 1.0,
        type=frame["type"].cast(pl.Enum(blank.types)).to_physical() if blank.types else 0,
    )
    if not blank.directed:
        pair = ("sender", "receiver")
        codes = codes.with_columns(sender=pl.min_horizontal(pair), receiver=pl.max_horizontal(pair))
    order = codes.select(pl.arg_sort_by(codes.columns)).to_series()
    records = np.zeros(frame.height, EVENT)
    for name in codes.columns:
        records[name] = codes[name].gather(order).to_numpy()
    extras = frame["rest"].gather(order).struct.unnest() if "rest" in frame.columns else None
    return replace(blank, records=records, extras=extras, reading=rows.reading)
