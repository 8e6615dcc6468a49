"""Files that appear whole or not at all, and tables that are safe in a spreadsheet."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import polars as pl

from remtide.support.errors import RemtideError, cause_of, option

_FORMULA_START = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise RemtideError(f"Expected the path of a file or folder, not {path!r}.")
    return Path(path).expanduser()


class Replacement:
    """Files that take the place of earlier ones all together, or not at all.

    Each is first written beside its target, and not in a private folder, so it gets that folder's permissions.
    """

    def __init__(self) -> None:
        self._drafts: dict[Path, Path | None] = {}
        self._new_folders: list[Path] = []

    def __enter__(self) -> "Replacement":
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        try:
            if failure is None:
                self._commit()
        finally:
            for draft in filter(None, self._drafts.values()):
                with suppress(OSError):
                    draft.unlink()
            for folder in self._new_folders:
                with suppress(OSError):  # it stays if it has been filled
                    folder.rmdir()

    @contextmanager
    def draft(self, path: str | os.PathLike[str]) -> Iterator[Path]:
        """Yield the path at which to write what is to become this file."""
        target = as_path(path).resolve()
        draft = self._drafts[target] = _beside(target)
        with _naming(target):
            self._new_folders += [folder for folder in target.parents if not folder.exists()]
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.exists() and not target.is_file():
                raise OSError("it is a folder or a device")
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)

    def write(self, path: Path, content: bytes) -> None:
        with self.draft(path) as draft:
            draft.write_bytes(content)

    def remove(self, path: Path) -> None:
        """Take this file away with the rest, unless it has a draft."""
        if path.is_file() and path.resolve() not in self._drafts:
            self._drafts[path] = None

    def _commit(self) -> None:
        # Windows cannot move a file that another program has open, so all the old ones are first set aside.
        # One file alone is replaced in a single step, and so is never missing.
        moves = [(target, target, _beside(target)) for target in self._drafts if target.exists() and self._is_several]
        spent = [aside for _, _, aside in moves]
        moves += [(target, draft, target) for target, draft in self._drafts.items() if draft]
        with ExitStack() as undo:
            for target, source, destination in moves:
                with _naming(target):
                    os.replace(source, destination)
                undo.callback(os.replace, destination, source)
            undo.pop_all()
        for aside in spent:
            with suppress(OSError):
                aside.unlink()

    @property
    def _is_several(self) -> bool:
        return len(self._drafts) > 1 or None in self._drafts.values()


def _beside(target: Path) -> Path:
    return target.with_name(f".{uuid.uuid4().hex[:12]}{target.suffix}")


@contextmanager
def _naming(target: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.ComputeError) as error:  # polars reports a full disk as either
        may_be_locked = isinstance(error, PermissionError) and target.exists()
        locked = " If another program has it open, close it." if may_be_locked else ""
        raise RemtideError(f"Cannot write {target}: {cause_of(error)}.{locked} Nothing was changed.") from error


@contextmanager
def atomic(path: str | os.PathLike[str], overwrite: bool = True) -> Iterator[Path]:
    """Yield a scratch path, and move it to `path` once the block has finished."""
    if not overwrite:
        refuse_existing(as_path(path))
    with Replacement() as files, files.draft(path) as draft:
        yield draft


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise RemtideError(
            f"{path} already exists. Choose another name, or replace it with {option('overwrite', True)}."
        )


def csv_text(table: pl.DataFrame, header: bool = True) -> str:
    """The table as CSV, with times in ISO form, and text that a spreadsheet will not run."""
    zoned = any(getattr(dtype, "time_zone", None) for dtype in table.dtypes)
    pattern = "%Y-%m-%dT%H:%M:%S%.f%:z" if zoned else "%Y-%m-%dT%H:%M:%S%.f"
    return _inert(table).write_csv(include_header=header, datetime_format=pattern)


def write_table(table: pl.DataFrame, path: Path, overwrite: bool) -> None:
    """Write it as Parquet or as CSV, according to the suffix of the path."""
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
