"""The tables that come with the events: attributes of actors, of dyads and of the moment, and the risk set."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from remtide.data.clock import Clock
from remtide.data.times import times_on
from remtide.io.headers import Sought
from remtide.io.matrices import as_dyads, is_matrix
from remtide.io.names import as_categories, as_names, refuse_open_quotes, respelled
from remtide.io.numbers import is_missing, try_numbers
from remtide.io.sources import Request, read_tables
from remtide.io.table import USUAL_COLUMNS, Table, folded, stacked
from remtide.io.text import TextOptions
from remtide.support.errors import RemtideError, about

KEYS = {
    "actors": ("actor",),
    "dyads": ("sender", "receiver"),
    "context": (),
    "sequences": ("sequence",),
    "risk_set": ("sender", "receiver"),
}
# The columns that say when something begins and when it ends.
_SPANS = {"actors": ("enter", "leave"), "risk_set": ("enter", "leave"), "sequences": ("start", "end")}
MATRIX = "matrix"  # the attribute that a lone matrix makes, which answers to any name


def read_side_tables(source: Any, roles: tuple[str, ...], options: Mapping[str, Any]) -> Iterator[Table]:
    """The tables of a source that should have columns for these roles. The events were read with the `options`."""
    names = [name for role in roles for name in USUAL_COLUMNS[role]]
    sought = Sought(names + (_sequence_columns(options) if "sequence" in roles else []), USUAL_COLUMNS["time"])
    text = TextOptions(options.get("separator"), options.get("encoding"), binding=False)
    return read_tables(source, Request(sought, text, keeps_index=True))


def _sequence_columns(options: Mapping[str, Any]) -> list[str]:
    """What another table may call its column of sequences, if the events have those."""
    own = options.get("sequence_column")
    return [] if own is None else [own, *USUAL_COLUMNS["sequence"]]


def read_attributes(
    source: Any, kind: str, clock: Clock, options: Mapping[str, Any], names: pl.Series | None = None
) -> pl.DataFrame:
    """Key columns as text, `time` on the clock (-inf for "always"), and attributes as numbers or text.

    The actors' `names` tell which column of an actors table holds them, and whether a table of dyads is a matrix.
    """
    with about(f"the {kind} table"):
        if "sender" in KEYS[kind] and names is not None:
            tables = _listed_dyads(source, options, names)
        else:
            tables = read_side_tables(source, KEYS[kind], options)
        return stacked([_tidy(table, kind, clock, options, names) for table in tables])


def _listed_dyads(source: Any, options: Mapping[str, Any], names: pl.Series) -> Iterator[Table]:
    """Tables of dyads, with any matrices as such tables. A mapping or the names of their files name several."""
    is_mapping = isinstance(source, dict) and all(map(_is_source, source.values()))
    for name, each in source.items() if is_mapping else [(None, source)]:
        tables = list(read_side_tables(each, KEYS["dyads"], options))
        for table in tables:
            yield as_dyads(table, name or _name_of_matrix(table, len(tables) > 1), names) if is_matrix(table) else table


def _name_of_matrix(table: Table, is_one_of_several: bool) -> str:
    """The attribute that it holds is called after its sheet or its file."""
    if table.sheet is not None:
        return table.sheet
    return Path(table.source).name.partition(".")[0] if is_one_of_several else MATRIX


def _is_source(value: object) -> bool:
    """A file or a frame, as opposed to a column's values."""
    return isinstance(value, str | os.PathLike) or len(getattr(value, "shape", ())) == 2


def _actor_column(table: Table, names: pl.Series | None) -> str:
    usual = [found for name in USUAL_COLUMNS["actor"] if (found := table.find([name]))]
    if names is not None and len(usual) != 1:
        # A first column without a title holds the names, unless it only numbers the rows.
        untitled = [
            name for name in table.frame.columns[:1] if name not in table.titled and not _counts_rows(table, name)
        ]
        for column in dict.fromkeys([*usual, *untitled, *table.titled[:1]]):
            if column in names and column not in usual:
                raise RemtideError(f"{table.source} seems to have no header: it begins with the actor {column!r}.")
            if _holds_some(table, column, names) or _holds_some(table.labelled(column), column, names):
                return column
    return usual[0] if usual else table.refuse_without("actor")


def _counts_rows(table: Table, column: str) -> bool:
    """Whether it only numbers the rows. There may be gaps, as after some rows were dropped."""
    numbers = table.frame[column].cast(pl.String).cast(pl.Int64, strict=False)
    return not numbers.null_count() and numbers.is_sorted()


def _holds_some(table: Table, column: str, names: pl.Series) -> bool:
    return names.is_in(respelled(as_names(table.frame[column]), names).implode()).any()


def _tidy(table: Table, kind: str, clock: Clock, options: Mapping[str, Any], names: pl.Series | None) -> pl.DataFrame:
    """One table in the form that `read_attributes` gives."""
    columns = {}
    time_format = options.get("time_format")
    sequence = table.find(_sequence_columns(options))
    table = table.labelled(sequence) if sequence else table
    keys = {
        key: _actor_column(table, names)
        if key == "actor"
        else table.column(key, sequence if key == "sequence" else None)
        for key in KEYS[kind]
    }
    with_labels = table.labelled(*keys.values())
    if with_labels is not table and (
        names is None or all(_holds_some(with_labels, name, names) for name in keys.values())
    ):
        table = with_labels
    if sequence:
        keys["sequence"] = sequence
    for key, name in keys.items():
        refuse_open_quotes(table, name)
        columns[key] = as_names(table.frame[name])
        table.refuse(columns[key].is_null(), name, f"the {key} is missing.")
    stamps = {"time": table.column("time") if kind == "context" else table.find(USUAL_COLUMNS["time"])}
    span = {key: table.find([key]) for key in _SPANS.get(kind, ())}
    if any(span.values()):
        stamps |= span
    for key, column in stamps.items():
        times = np.full(table.frame.height, np.inf if key in ("leave", "end") else -np.inf)
        if column and (given := ~is_missing(table.frame[column])).any():
            if key == "time":
                table.refuse(~given, column, "it has no time, as other rows have. Say from when it holds.")
            times[given.to_numpy()] = times_on(clock, table.keep(given), column, time_format, dated=key == "time")
        columns[key] = pl.Series(times)
    if any(span.values()):
        first, last = span
        table.refuse(columns[last] < columns[first], table.frame.columns[0], f"{last} comes before {first}.")
    for name in table.titled:
        if name not in {*keys.values(), *stamps.values(), *columns} and not table.frame[name].dtype.is_nested():
            columns[name] = _values(table.labelled(name), name)
    return pl.DataFrame(columns)


def _values(table: Table, name: str) -> pl.Series:
    """A missing value is NaN or "NA". Null is kept for the rows of another table, which lacks the column."""
    column = table.frame[name]
    if column.dtype.is_numeric():
        return try_numbers(table, name).fill_null(np.nan)
    if column.dtype == pl.Duration:
        return (column.dt.total_microseconds() / 1e6).fill_null(np.nan)
    text = as_categories(column)
    if isinstance(text.dtype, pl.Enum):
        return text.cast(pl.Enum(list(dict.fromkeys([*text.dtype.categories, "NA"])))).fill_null("NA")
    if column.dtype == pl.Categorical or column.dtype.is_temporal():
        return text.fill_null("NA")
    try:
        numbers = try_numbers(table, name)
    except RemtideError:
        return text.fill_null("NA")  # ambiguous, which matters only if a formula uses it
    truth = text.str.to_lowercase().replace_strict({"true": 1.0, "false": 0.0}, default=None)
    readable = (values for values in (numbers, truth) if (values.is_null() <= is_missing(column)).all())
    return next((values.fill_null(np.nan) for values in readable), text.fill_null("NA"))


def attribute_names(table: pl.DataFrame | None, kind: str) -> list[str]:
    keys = {"time", *KEYS[kind], *_SPANS.get(kind, ())}
    return [] if table is None else [name for name in table.columns if name not in keys]


def find_attribute(name: str, names: list[str]) -> str | None:
    if name in names:
        return name
    return next((known for known in names if folded(known) == folded(name)), MATRIX if names == [MATRIX] else None)
