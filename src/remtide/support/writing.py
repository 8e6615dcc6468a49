"""Files that appear whole or not at all, and tables that are safe in a spreadsheet."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from remtide.support.errors import RemtideError

_FORMULA_START = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise RemtideError(f"Expected the path of a file or folder, not {path!r}.")
    return Path(path).expanduser()


@contextmanager
def atomic(path: str | os.PathLike[str], overwrite: bool = True) -> Iterator[Path]:
    """Yield a scratch path, and move it to `path` once the block has finished."""
    target = as_path(path).resolve()
    if not overwrite:
        refuse_existing(target)
    scratch = target.with_name(f".{uuid.uuid4().hex[:12]}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise RemtideError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise RemtideError(f"{path} already exists. Choose another name, or replace it with overwrite=True.")


def csv_text(table: pl.DataFrame, header: bool = True) -> str:
    """With times in ISO form, and text that a spreadsheet will not run."""
    zoned = any(getattr(dtype, "time_zone", None) for dtype in table.dtypes)
    return _inert(table).write_csv(include_header=header, datetime_format="%Y-%m-%dT%H:%M:%S%.f" + "%:z" * zoned)


def write_table(table: pl.DataFrame, path: Path, overwrite: bool) -> None:
    """As Parquet or CSV, by its name."""
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise RemtideError(f"A table can be written as .csv or .parquet, not as {path.name!r}.")
    with atomic(path, overwrite) as scratch:
        if path.suffix.lower() == ".parquet":
            table.write_parquet(scratch)
        else:
            scratch.write_bytes(csv_text(table).encode())


def _inert(table: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    table = table.with_columns(_defused(column) for column in table if column.dtype == pl.String)
    return table.rename(dict(zip(table.columns, _defused(pl.Series(table.columns)), strict=True)))


def _defused(text: pl.Series) -> pl.Series:
    risky = (text.str.contains(_FORMULA_START) & ~text.str.contains(_NUMBER)).fill_null(False)
    return ("'" + text).zip_with(risky, text).alias(text.name) if risky.any() else text


def revived(text: pl.Series) -> pl.Series:
    """Undo `_inert`, so that our own CSV files read back unchanged."""
    return text.str.replace(r"^'([=+\-@])", "$1")
