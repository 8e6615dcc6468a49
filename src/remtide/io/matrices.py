"""An adjacency matrix as a list of dyads."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from remtide.io.names import as_names, as_text, respelled
from remtide.io.numbers import is_missing
from remtide.io.table import USUAL_COLUMNS, Table
from remtide.support.errors import RemtideError


def is_matrix(table: Table) -> bool:
    return not (table.find(USUAL_COLUMNS["sender"]) and table.find(USUAL_COLUMNS["receiver"]))


def with_arrays_named(source: Any, actors: pl.Series) -> Any:
    """An array has no names, so it must have a row and a column for each of these actors, in their order."""
    if isinstance(source, dict):
        return {name: with_arrays_named(each, actors) for name, each in source.items()}
    if not isinstance(source, np.ndarray) or source.ndim != 2:
        return source
    if source.shape != (len(actors),) * 2:
        raise RemtideError(
            "An array needs an actors table with one row for each of its rows, in the same order. "
            "Or give a data frame with the actors' names as its index and its columns."
        )
    return pl.DataFrame(source, schema=actors.to_list(), orient="row")


def as_dyads(table: Table, attribute: str, actors: pl.Series) -> Table:
    """Rows send and columns receive. Cells that hold 0 or nothing are left out, as unlisted dyads are 0.

    The first column names the rows. A square matrix may do without, and its rows then follow its columns.
    """
    frame = table.frame
    titles = _as_spelled(pl.Series(frame.columns), actors)
    numbered = frame.columns == list(map(str, range(frame.width)))  # as pandas heads an array's columns
    if numbered and not titles.is_in(actors.implode()).all():
        raise RemtideError(f"{table.source} has columns numbered from 0, which are not the actors' names. Name them.")
    if frame.height == frame.width and titles[0] in actors:
        senders = titles
        receivers = titles
    else:
        senders = _as_spelled(frame.to_series(), actors)
        receivers = titles[1:]
        frame = frame[:, 1:]
    if not all(side.is_in(actors.implode()).any() and side.is_unique().all() for side in (senders, receivers)):
        raise RemtideError(
            f"{table.source} lacks a column called sender or receiver, and is not a matrix with the actors' names in "
            "its first row and column."
        )
    parts = []
    rows = []
    for receiver, column in zip(receivers, frame, strict=True):
        text = as_text(column)
        blank_diagonal = (senders == receiver) & is_missing(text)
        listed = ~(text.str.contains(r"(?i)^(-?0+([.,]0*)?(e[+-]?\d+)?|false)$") | blank_diagonal).fill_null(True)
        cells = pl.DataFrame({"sender": senders, attribute: text}).filter(listed)
        parts.append(cells.with_columns(receiver=pl.lit(receiver)))
        rows.append(table.rows[listed.to_numpy()])
    return replace(table, frame=pl.concat(parts), rows=np.concatenate(rows))


def _as_spelled(ids: pl.Series, actors: pl.Series) -> pl.Series:
    """R puts an X before a column's name that begins with a digit."""
    ids = as_names(ids)
    if not ids.is_in(actors.implode()).any():
        ids = ids.str.replace(r"^X(\d)", "$1")
    return respelled(ids, actors)
