"""pandas, Arrow and Parquet tables as polars frames."""

import re
import sys
from collections.abc import Iterator
from typing import IO, Any

import polars as pl

from remtide.io.table import Table, untitled
from remtide.support.errors import RemtideError


def as_polars(frame: Any, keeps_index: bool = False) -> pl.DataFrame:
    if isinstance(frame, pl.LazyFrame | pl.DataFrame):
        return frame.lazy().collect()
    try:
        if isinstance(frame, dict):
            return pl.DataFrame([_from_values(str(name), values) for name, values in frame.items()])
        if "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame):
            if any(frame.index.names):
                frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
            elif keeps_index and frame.index.nlevels == 1:
                frame = frame.reset_index(names=untitled(0))
            return pl.DataFrame([_from_pandas(str(name), column) for name, column in frame.items()])
        if hasattr(frame, "__arrow_c_stream__"):
            import pyarrow

            return _from_arrow(pyarrow.table(frame))
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise RemtideError(f"Cannot read the data frame: {str(error).splitlines()[0]}") from error
    raise RemtideError(f"Expected a path or a pandas, polars or Arrow table, not a {type(frame).__name__}.")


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
    if hasattr(values, "to_frame") and not isinstance(values, pl.Series):
        return _from_pandas(name, sys.modules["pandas"].Series(values))
    if getattr(getattr(values, "dtype", None), "kind", "") in ("M", "m"):
        values = values.astype(f"{values.dtype.kind}8[us]")
    return pl.Series(name, values, strict=False)


def _from_pandas(name: str, column: Any) -> pl.Series:
    import pyarrow

    if str(column.dtype).startswith("period"):
        column = column.dt.to_timestamp()
    cells = column.dropna().head(1000) if column.dtype == object else ()
    try:
        # Arrow would give all the times of a column the zone of the first.
        if not any(getattr(cell, "tzinfo", None) for cell in cells):
            return _from_arrow(pyarrow.table({name: pyarrow.array(column, from_pandas=True)})).to_series()
    except (pyarrow.ArrowException, OverflowError):
        pass  # Arrow has no type for mixed columns, such as spreadsheets produce
    return pl.Series(name, column.astype(object).map(str).where(column.notna(), None).tolist(), pl.String, strict=False)


def _from_arrow(table: Any) -> pl.DataFrame:
    return pl.DataFrame([_arrow_column(table.select([at])).alias(name) for at, name in enumerate(table.column_names)])


def _arrow_column(alone: Any) -> pl.Series:
    """Of a table of one column. polars by itself would lose a category's order, and take periods for numbers."""
    from pyarrow import compute, types

    field, column = alone.field(0), alone.column(0)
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
    return pl.Series(column)
