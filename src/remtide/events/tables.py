"""Files and frames to tables of named columns. Nothing here knows what the columns mean."""

import bz2
import csv
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, listing, suggestion

HEADER_ROWS = 50  # the header must be among these
SAMPLE_CHARACTERS = 100_000
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_NOT_DATA = r"(?i)(^|/)(\.|__MACOSX|read_?me|licen[cs]e)|(/|\.(md|pdf|docx?|html?))$"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    source: str
    rows: Array  # each row's number, as an editor or spreadsheet shows it
    delimiter: str | None = None

    def where(self, index: int) -> str:
        return f"{self.source}, row {self.rows[index]:,}"

    def keep(self, mask: pl.Series) -> "Table":
        return replace(self, frame=self.frame.filter(mask), rows=self.rows[mask.to_numpy()])

    def find(self, names: Sequence[str]) -> str | None:
        """The first of these columns that is here, whatever its case and punctuation."""
        for name in names:
            matches = [c for c in self.frame.columns if c == name] or [
                c for c in self.frame.columns if folded(c) == folded(name)
            ]
            if len(matches) > 1:
                raise RemtideError(f"{self.source} has several columns like {name!r}: {listing(matches)}.")
            if matches:
                return matches[0]
        return None

    def column(self, role: str, given: str | None, usual: Sequence[str] = ()) -> str:
        if found := self.find(usual if given is None else [str(given)]):
            return found
        if given is not None:
            hint = suggestion(given, self.frame.columns)
            raise RemtideError(f"{self.source} has no column {given!r} for the {role}. {hint}")
        if any(re.match(r"\d[\d.:/-]*( |T|$)", name) for name in self.frame.columns):
            raise RemtideError(f"{self.source} seems to have no header. Add a first row such as time,sender,receiver.")
        raise RemtideError(
            f"{self.source} has no {role} column; its columns are {listing(self.frame.columns, 15)}. "
            f"Call one of them {role!r}, or for events name it with {role}=."
        )


def folded(name: str) -> str:
    return re.sub(r"[\s_.#-]", "", name.casefold())


def read_tables(source: Any, expected: Sequence[str]) -> Iterator[Table]:
    """One table per file or frame. `expected` names help to tell a header from the titles above it."""
    if isinstance(source, list | tuple):
        if not source:
            raise RemtideError("No files were given.")
        paths = [Path(part).resolve() for part in source if isinstance(part, str | os.PathLike)]
        if twice := [path for path, count in Counter(paths).items() if count > 1]:
            raise RemtideError(f"{twice[0].name} is given twice, which would double its rows.")
        for part in source:
            yield from read_tables(part, expected)
    elif isinstance(source, str | os.PathLike):
        for path in matching_paths(source):
            yield from _read_file(path, expected)
    else:
        yield from_frame(_as_polars(source), "the data frame")


def matching_paths(source: str | os.PathLike[str]) -> list[Path]:
    path = Path(source).expanduser()
    paths = [path] if os.path.exists(path) or not path.name else sorted(path.parent.glob(path.name))
    if not paths:
        raise RemtideError(f"There is no file {str(source)!r}.")
    return paths


def _as_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    try:
        if type(frame).__module__.startswith("pandas"):
            frame = frame.reset_index() if any(frame.index.names) else frame
            return pl.DataFrame([_from_pandas(str(name), column) for name, column in frame.items()])
        if isinstance(frame, dict) or hasattr(frame, "__arrow_c_stream__"):
            return pl.DataFrame(frame, strict=False)
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise RemtideError(f"Cannot read the data frame: {error}") from error
    raise RemtideError(f"Expected a path or a pandas, polars or Arrow table, not a {type(frame).__name__}.")


def _from_pandas(name: str, column: Any) -> pl.Series:
    # polars' own converter needs pyarrow, and rejects the mixed columns that spreadsheets produce.
    if zone := getattr(column.dtype, "tz", None):
        if re.match(r"UTC[+-]", str(zone)):
            return pl.Series(name, column.dt.tz_localize(None).to_numpy())  # one offset: the clock as it read
        instants = pl.Series(name, column.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
        return instants.dt.convert_time_zone(str(zone))
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    return pl.Series(name, column.astype(object).where(column.notna(), None).tolist(), strict=False)


def from_frame(frame: pl.DataFrame, source: str, first_row: int = 1) -> Table:
    return Table(frame, source, np.arange(first_row, first_row + frame.height))


@contextmanager
def failures_named(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        EOFError,
        RuntimeError,
        UnicodeError,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        pl.exceptions.PolarsError,
    ) as error:
        why = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise RemtideError(f"Cannot read {path}: {why}.") from error


def _read_file(path: Path, expected: Sequence[str]) -> Iterator[Table]:
    suffix = path.suffix.lower()
    with failures_named(path):
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                members = [m for m in archive.infolist() if not re.search(_NOT_DATA, m.filename)]
                if not members:
                    raise RemtideError(f"{path.name} holds no files.")
                _check_size(sum(member.file_size for member in members), path.name)
                for member in members:
                    yield from _parse(archive.read(member), f"{path.name}/{member.filename}", expected)
        elif suffix in OPENERS:
            with OPENERS[suffix](path) as packed:
                data = bytearray()
                while piece := packed.read(2**24):
                    data += piece
                    _check_size(len(data), path.name)
            yield from (replace(table, source=path.name) for table in _parse(bytes(data), path.stem, expected))
        else:
            _check_size(path.stat().st_size, path.name)
            yield from _parse(path.read_bytes(), path.name, expected)


def _check_size(size: int, name: str) -> None:
    way_out = "Fit it a batch at a time with scan_events (--stream)."
    if size > limits.TEXT_BYTES:
        raise RemtideError(f"{name} holds more than {limits.TEXT_BYTES >> 30} GiB, the limit. {way_out}")
    limits.require_memory(4 * size, f"Reading {name}", way_out)


def _parse(data: bytes, name: str, expected: Sequence[str]) -> list[Table]:
    if data.startswith(b"PAR1"):
        return [from_frame(pl.read_parquet(data), name)]
    if data.startswith(b"ARROW1"):
        return [from_frame(pl.read_ipc(data), name)]
    if Path(name).suffix.lower() in _WORKBOOKS:
        return _read_workbook(data, name, expected)
    text = decode(data, name)
    layout = csv_layout(text[:SAMPLE_CHARACTERS], name)
    return [under_header(read_cells(text, layout, name), name, expected, layout.delimiter)]


def _read_workbook(data: bytes, name: str, expected: Sequence[str]) -> list[Table]:
    """The sheet whose header has most of the expected names, and every other with the same header."""
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        sheets = {
            title: pl.DataFrame(book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string"))
            for title in book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        raise RemtideError(f"Cannot read {name} as a workbook: {str(error).splitlines()[0]}") from error
    fits = {title: max(_header_scores(cells, expected), default=(0, 0))[0] for title, cells in sheets.items()}
    best = [title for title in sheets if fits[title] == max(fits.values())]
    found = [
        under_header(sheets[title], name if len(sheets) == 1 else f"{name} (sheet {title})", expected)
        for title in (best if max(fits.values()) else best[:1])
    ]
    return [table for table in found if {*map(folded, table.frame.columns)} == {*map(folded, found[0].frame.columns)}]


def decode(data: bytes, name: str) -> str:
    import charset_normalizer

    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=10)
    # Names are no language, so the likeliest-looking text is not to be trusted: the strictest encoding that fits is.
    match = min(
        matches,
        key=lambda fit: ("\0" in str(fit), "utf_8" not in fit.could_be_from_charset, fit.encoding != "cp1252"),
        default=None,
    )
    if match is None or "\0" in str(match):
        raise RemtideError(f"{name} is not a text table, Parquet or a workbook. Save it as CSV in UTF-8.")
    return str(match)


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int


def csv_layout(sample: str, name: str) -> Layout:
    import clevercsv

    lines = [line for line in sample.splitlines()[: 2 * HEADER_ROWS] if line.strip()]
    if not lines:
        raise RemtideError(f"{name} is empty.")
    head = "\n".join(lines)
    marks = [mark for mark in ",;\t|" if head.count(mark) >= len(lines) / 2] or [" "]
    dialect = clevercsv.Detector().detect(head, delimiters=marks, method="consistency")
    delimiter = (dialect and dialect.delimiter) or marks[0]
    return Layout(delimiter, max(line.count(delimiter) for line in lines) + 1)


def read_cells(text: str, layout: Layout, name: str) -> pl.DataFrame:
    """Every cell as text, so that "007" and "NA" stay what they are."""
    if "\r" in text:
        text = io.StringIO(text, newline=None).read()
    mark, columns = layout.delimiter, {f"column {k}": pl.String for k in range(layout.width + 1)}
    # R's write.table leaves the row names without a heading.
    head = text[:SAMPLE_CHARACTERS].split("\n", 2)[:2]
    if len(head) == 2 and re.match(rf'"\d+"{re.escape(mark)}', head[1]):
        widths = [len(next(csv.reader([line], delimiter=mark))) for line in head]
        text = f'""{mark}' * (widths[0] + 1 == widths[1]) + text
    if mark != " " and not (
        text.count('"') % 2 or ('"' in text and re.search(rf'"(?<=[^{mark}\n"]")[^{mark}\n"]', text))
    ):
        data = (mark * layout.width + "\n" + text).encode()
        with suppress(pl.exceptions.ComputeError):
            return pl.read_csv(
                data, separator=mark, has_header=False, schema=columns, truncate_ragged_lines=True
            ).slice(1)
    # polars is many times faster, but reads neither aligned columns nor a quotation mark inside a cell.
    reader, rows = csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True, strict=True), []
    line = 1
    try:
        for row in reader:
            rows.append((row + [""] * len(columns))[: len(columns)])
            line = reader.line_num + 1
    except csv.Error as error:
        raise RemtideError(
            f"{name}, line {line:,}, has a quotation mark that is out of place or never closed. "
            "Inside quoted text, write it twice."
        ) from error
    return pl.DataFrame(rows, columns, orient="row")


def _header_scores(cells: pl.DataFrame, expected: Sequence[str]) -> list[tuple[int, int]]:
    wanted = {folded(name) for name in expected}
    rows = [[cell for cell in row if cell and cell.strip()] for row in cells.head(HEADER_ROWS).rows()]
    return [(len(wanted & {folded(cell) for cell in row}) * (len(row) > 1), len(row)) for row in rows]


def header_row(cells: pl.DataFrame, name: str, expected: Sequence[str]) -> int:
    scores = _header_scores(cells, expected)
    if not scores:
        raise RemtideError(f"{name} is empty.")
    return scores.index(max(scores))


def under_header(cells: pl.DataFrame, name: str, expected: Sequence[str], delimiter: str | None = None) -> Table:
    at = header_row(cells, name, expected)
    return named(cells.slice(at + 1), cells.row(at), name, at + 2, delimiter)


def named(cells: pl.DataFrame, header: Sequence[str | None], name: str, row: int, delimiter: str | None) -> Table:
    """Name the cells by their header, leaving out empty rows and repeats of the header."""
    cells = cells.select(pl.all().str.strip_chars().replace("", None))
    titles = [(title or "").strip() for title in header]
    used = max((k for k, title in enumerate(titles) if title), default=0) + 1
    table = replace(from_frame(cells, name, row), delimiter=delimiter)
    if delimiter and used < cells.width:
        spilled = cells.select(pl.any_horizontal(pl.col(cells.columns[used:]).is_not_null())).to_series()
        if spilled.any():
            raise RemtideError(
                f"{table.where(spilled.arg_true()[0])} has more cells than the header. "
                f"Put quotation marks around text that holds {delimiter!r}."
            )
    names = {column: title for column, title in zip(cells.columns, titles, strict=True) if title}
    if len(set(names.values())) < len(names):
        twice = next(title for title in names.values() if titles.count(title) > 1)
        raise RemtideError(f"{name} has two columns called {twice!r}. Rename one.")
    frame = cells.select(pl.col(column).alias(title) for column, title in names.items())
    empty = pl.all_horizontal(pl.all().is_null())
    repeat = pl.all_horizontal(pl.col(column).eq_missing(title) for column, title in names.items())
    return replace(table, frame=frame).keep(cells.select(~(empty | repeat)).to_series())
