"""The kinds of value that users pass, as types."""

import datetime as dt
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

FilePath: TypeAlias = str | os.PathLike[str]

# A point in time: a number on a numeric clock, or a date such as "2024-03-01 08:00".
Moment: TypeAlias = float | str | dt.date | np.datetime64

# A length of time: a number on a numeric clock, or text such as "14d".
Duration: TypeAlias = float | str | dt.timedelta | np.timedelta64

# One name, or several.
Names: TypeAlias = str | Sequence[str]

# One actor, or several.
ActorNames: TypeAlias = str | int | Sequence[str | int]


class ArrowFrame(Protocol):
    """A table of pandas, Arrow, DuckDB or any other library that speaks Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


# A file, a pattern or list of files, a frame, or a mapping from names to columns.
TableSource: TypeAlias = FilePath | Sequence[FilePath] | pl.DataFrame | ArrowFrame | Mapping[str, ArrayLike]

# A table of dyads, or an adjacency matrix.
DyadSource: TypeAlias = TableSource | np.ndarray

# "full", "active", a table of dyads, or a list of (sender, receiver).
RiskSetChoice: TypeAlias = DyadSource | Sequence[tuple[str | int, str | int]]

# A list of (start, end), where None leaves a side open, or a table with those two columns.
Intervals: TypeAlias = Sequence[tuple[Moment | None, Moment | None]] | TableSource


class Executor(Protocol):
    """A Dask client, or an executor of `concurrent.futures`."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]: ...
