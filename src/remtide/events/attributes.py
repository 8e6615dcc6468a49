"""Attributes of actors, of dyads and of the moment, each as a table of changes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from remtide.events.cells import MISSING_WORDS, as_names, try_numbers
from remtide.events.clock import Clock
from remtide.events.roster import respelled
from remtide.events.tables import Table, folded, read_tables
from remtide.events.times import times_on
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, listing

TIME_COLUMNS = ("time", "timestamp", "datetime", "date")
SENDER_COLUMNS = ("sender", "from", "source", "actor1", "src")
RECEIVER_COLUMNS = ("receiver", "to", "target", "actor2", "recipient", "dst")
ACTOR_COLUMNS = ("actor", "id", "name", "node")
_KEYS: dict[str, dict[str, tuple[str, ...]]] = {
    "actors": {"actor": ACTOR_COLUMNS},
    "dyads": {"sender": SENDER_COLUMNS, "receiver": RECEIVER_COLUMNS},
    "context": {},
}
SPELL_COLUMNS = ("enter", "leave")


@dataclass(frozen=True)
class Changes:
    """A value holds from its time on. Categories are coded by their position in `levels`."""

    time: Array
    sender: Array  # the actor, for an actor's attribute
    receiver: Array
    value: Array
    levels: tuple[str, ...] = ()


def read_attributes(
    source: Any, kind: str, clock: Clock, time_format: str | None, names: pl.Series | None = None
) -> pl.DataFrame:
    """Key columns as text, `time` on the clock (-inf for "always"), attributes as numbers or text.

    The events' `names` tell which column of an actors table holds them.
    """
    keys = _KEYS[kind]
    expected = [name for names in keys.values() for name in names] + list(TIME_COLUMNS)
    frames = [_tidy(table, kind, clock, time_format, names) for table in read_tables(source, expected)]
    return pl.concat(frames, how="diagonal_relaxed")


def _actor_column(table: Table, names: pl.Series | None) -> str:
    usual = [found for name in ACTOR_COLUMNS if (found := table.find([name]))]
    if names is not None and len(usual) != 1:
        for column in dict.fromkeys([*usual, *table.frame.columns[:1]]):
            if names.is_in(respelled(as_names(table.frame[column]), names).implode()).any():
                return column
    if not usual:
        raise RemtideError(
            f'{table.source} has no column of actors among {listing(table.frame.columns)}. Call it "actor".'
        )
    return usual[0]


def _tidy(table: Table, kind: str, clock: Clock, time_format: str | None, names: pl.Series | None) -> pl.DataFrame:
    columns, used = {}, set()
    for key, usual in _KEYS[kind].items():
        used.add(name := _actor_column(table, names) if key == "actor" else table.column(key, None, usual))
        columns[key] = as_names(table.frame[name])
        if columns[key].null_count():
            raise RemtideError(f"{table.where(columns[key].is_null().arg_true()[0])}: the {key} is missing.")
    stamps = {"time": table.column("time", None, TIME_COLUMNS) if kind == "context" else table.find(TIME_COLUMNS)}
    if kind == "actors":
        stamps |= {key: found for key in SPELL_COLUMNS if (found := table.find([key]))}
    for key, column in stamps.items():
        times = np.full(table.frame.height, np.inf if key == "leave" else -np.inf)
        if column and (given := ~_missing(table.frame[column])).any():
            times[given.to_numpy()] = times_on(clock, table.keep(given), column, time_format)
        columns[key] = pl.Series(times)
    for name in table.frame.columns:
        if name not in {*used, *stamps.values(), *columns} and not table.frame[name].dtype.is_nested():
            columns[name] = _values(table, name)
    return pl.DataFrame(columns)


def _missing(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).is_in(MISSING_WORDS).fill_null(True)


def _values(table: Table, name: str) -> pl.Series:
    column = table.frame[name]
    if column.dtype in (pl.Categorical, pl.Enum) or column.dtype.is_temporal():
        return as_names(column)
    try:
        numbers = try_numbers(table, name)
    except RemtideError:
        return as_names(column)  # ambiguous, which matters only if a formula uses it
    if (numbers.is_null() <= _missing(column)).all():
        return numbers.fill_null(np.nan)  # null is for a table that lacks the column
    text = as_names(column)
    truth = text.str.to_lowercase().replace_strict({"true": 1.0, "false": 0.0}, default=None)
    return truth if (truth.is_null() <= _missing(column)).all() else text


def attribute_names(table: pl.DataFrame | None, kind: str) -> list[str]:
    keys = {"time", *_KEYS[kind], *(SPELL_COLUMNS if kind == "actors" else ())}
    return [] if table is None else [name for name in table.columns if name not in keys]


def find_attribute(name: str, names: list[str]) -> str | None:
    return name if name in names else next((known for known in names if folded(known) == folded(name)), None)


def coded(values: pl.Series, categorical: bool) -> tuple[Array, tuple[str, ...]]:
    """Numbers as they are; categories as their rank among the sorted levels."""
    if values.dtype != pl.String and not categorical:
        return values.to_numpy(), ()
    levels = as_names(values.unique().sort())
    return values.rank("dense").to_numpy() - 1.0, tuple(levels)
