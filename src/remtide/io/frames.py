"""pandas, Arrow and Parquet tables as polars frames."""

import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import numpy as np
import polars as pl

from remtide.io.table import Table, untitled
from remtide.support.errors import RemtideError

_SEVERAL = (list, tuple, set, np.ndarray)


def as_polars(frame: Any, keeps_index: bool = False) -> pl.DataFrame:
    """A pandas index with a name becomes the last columns. With `keeps_index`, any but row numbers comes first."""
    if isinstance(frame, pl.LazyFrame | pl.DataFrame):
        return frame.lazy().collect()
    try:
        if isinstance(frame, dict):
            return pl.DataFrame([_from_values(str(name), values) for name, values in frame.items()])
        if "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame):
            columns = [_from_pandas(str(name), column) for name, column in frame.items()]
            index = [
                _from_pandas(untitled(0) if name is None else str(name), frame.index.get_level_values(at).to_series())
                for at, name in enumerate(frame.index.names)
                if name not in frame.columns
                and (name is not None or (keeps_index and not at and _has_names(frame.index)))
            ]
            return pl.DataFrame(index + columns if keeps_index else columns + index)
        if hasattr(frame, "__arrow_c_stream__"):
            import pyarrow

            return _from_arrow(pyarrow.table(frame))
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise RemtideError(f"Cannot read the data frame: {str(error).splitlines()[0]}") from error
    raise RemtideError(f"Expected a path or a pandas, polars or Arrow table, not a {type(frame).__name__}.")


def _has_names(index: Any) -> bool:
    return type(index).__name__ != "RangeIndex" or (index.start, index.step) != (0, 1)


def from_objects(name: str, values: list[Any]) -> pl.Series:
    """Python's objects as a column.

    Those of several types, and times with offsets, become text and are read as that.
    """
    values = [None if isinstance(value, float) and math.isnan(value) else value for value in values]
    kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, _SEVERAL) for kind in kinds):
        lists = (value if isinstance(value, _SEVERAL) else [value] for value in values)
        return pl.Series(name, [list(map(_as_text, each)) for each in lists], pl.List(pl.String))
    if zone := _named_zone(values):
        return pl.Series(name, values, pl.Datetime("us", zone))
    if kinds <= {int, float} or (len(kinds) == 1 and not any(getattr(value, "tzinfo", None) for value in values)):
        column = pl.Series(name, values, strict=False)
        if column.dtype != pl.Object and column.null_count() == values.count(None):
            return column
    return pl.Series(name, list(map(_as_text, values)), pl.String)


def _named_zone(values: list[Any]) -> str | None:
    """That of datetimes which all have the same one from `zoneinfo`."""
    names = (getattr(getattr(value, "tzinfo", None), "key", None) for value in values if value is not None)
    first = next(names, None)
    return first if first and all(name == first for name in names) else None


def _as_text(value: Any) -> str | None:
    return None if value is None else str(value)


def read_columnar(stream: IO[bytes], name: str, is_parquet: bool, piece_rows: int | None) -> Iterator[Table]:
    from pyarrow import ipc, parquet, table

    if not is_parquet:
        pieces = [ipc.open_file(stream).read_all()]
    elif piece_rows:
        pieces = parquet.ParquetFile(stream, pre_buffer=False).iter_batches(piece_rows)
    else:
        pieces = [parquet.ParquetFile(stream).read()]
    row = 1
    for piece in pieces:
        yield Table.of(_from_arrow(table(piece)), name, row)
        row += len(piece)


def _from_values(name: str, values: Any) -> pl.Series:
    if isinstance(values, list | tuple):
        return from_objects(name, list(values))
    if hasattr(values, "to_frame") and not isinstance(values, pl.Series):
        return _from_pandas(name, sys.modules["pandas"].Series(values))
    if isinstance(values, np.ndarray) and values.dtype.kind in "Mm":
        values = values.astype(f"{values.dtype.kind}8[us]")
    return pl.Series(name, values, strict=False)


def _from_pandas(name: str, column: Any) -> pl.Series:
    import pyarrow

    if str(column.dtype).startswith("period"):
        column = column.dt.to_timestamp()
    if str(column.dtype) == "category":
        levels = column.cat.categories
        # Numbers in their own order stay numbers.
        if (
            column.cat.ordered
            and levels.dtype.kind not in "Mm"
            and not (levels.dtype.kind in "iufb" and levels.is_monotonic_increasing)
        ):
            names = pl.Series(name, list(map(str, levels)), pl.String)
            return names.cast(pl.Enum(names)).gather(pl.Series(column.cat.codes.to_numpy()).replace(-1, None))
    if column.dtype != object:
        with suppress(pyarrow.ArrowException):  # it has no type for some, such as sparse columns
            return _from_arrow(pyarrow.table({name: pyarrow.array(column, from_pandas=True)})).to_series()
    return from_objects(name, column.astype(object).where(column.notna(), None).tolist())


def _from_arrow(table: Any) -> pl.DataFrame:
    return pl.DataFrame([_arrow_column(table.select([at])).alias(name) for at, name in enumerate(table.column_names)])


def _arrow_column(alone: Any) -> pl.Series:
    """Of a table of one column. polars by itself would lose a category's order, and take periods for numbers."""
    from pyarrow import compute, timestamp, types

    field = alone.field(0)
    column = alone.column(0)
    if "pandas.period" in str(field.type) or b"pandas.period" in (field.metadata or {}).values():
        return _from_pandas(field.name, alone.to_pandas(ignore_metadata=True).iloc[:, 0])
    if types.is_dictionary(field.type):
        levels = column.combine_chunks().dictionary
        column = column.cast(field.type.value_type)
        if field.type.ordered and not types.is_primitive(column.type):
            return pl.Series(column).cast(pl.String).cast(pl.Enum(pl.Series(levels).cast(pl.String)))
    # polars knows only named zones and whole hours, so other offsets go on as text.
    zone = (column.type.tz if types.is_timestamp(column.type) else None) or ""
    if zone.startswith(("+", "-")) and not re.fullmatch(r"[+-](0\d|1[0-2]):00", zone):
        column = compute.strftime(column, "%Y-%m-%d %H:%M:%S%z")
    elif zone == "Z":
        column = column.cast(timestamp(column.type.unit, "UTC"))
    return pl.Series(column)
