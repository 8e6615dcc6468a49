"""Paths, patterns and archives to tables. A file's format is told from its first bytes, not from its name."""

import bz2
import gzip
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import polars as pl

from remtide.io import foreign, frames, text
from remtide.io.headers import Header, Sought, best_sheets
from remtide.io.table import Table
from remtide.support import limits
from remtide.support.errors import RemtideError, cause_of
from remtide.support.forking import refuse_forked

_UNPACKERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_MOST_LAYERS = 4  # of archives within archives
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
# What macOS and Office leave beside a file.
_COMPANION = r"(^|/)(\._|~\$|\.~lock|\.DS_Store|__MACOSX)"
_NOT_DATA = rf"(?i){_COMPANION}|(^|/)(\.[^./]|(read_?me|licen[cs]e)(?!.+\.[ct]sv))|(/|\.(md|pdf|docx?|html?))$"
_BYTES_PER_BYTE = 6  # the memory that splitting it into cells takes, for each byte of a file
_FAILURES = (
    OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError,
    pl.exceptions.PolarsError,
)  # fmt: skip


@dataclass(frozen=True)
class Request:
    """How to read a source."""

    sought: Sought
    text: text.TextOptions
    piece_rows: int | None = None  # text and Parquet come in pieces of about this many rows
    keeps_index: bool = False  # a pandas index without a name becomes the first column
    if_too_large: str = "Leave out the rows and columns that are not needed."


def read_tables(source: Any, request: Request) -> Iterator[Table]:
    """One table for each file, sheet, frame or piece of a file."""
    refuse_forked()
    parts = source if isinstance(source, list | tuple) else [source]
    if not parts:
        raise RemtideError("No files were given.")
    if parts is source and all(map(foreign.is_record, parts)):
        parts = [foreign.from_rows(list(parts))]
    parts = [each for part in parts for each in (_matching(part) if isinstance(part, str | os.PathLike) else [part])]
    uses = Counter(part.resolve() for part in parts if isinstance(part, Path))
    if twice := [path for path, count in uses.items() if count > 1]:
        raise RemtideError(f"{twice[0].name} is given twice, which would double its rows.")
    for part in parts:
        if not isinstance(part, Path):
            yield Table.of(frames.as_polars(part, request.keeps_index), "the data frame")
            continue
        try:
            with part.open("rb") as stream:
                for table in _read(stream, part.name, request, part.stat().st_size):
                    yield replace(table, folder=part.absolute().parent.name)
        except _FAILURES as error:
            raise RemtideError(f"Cannot read {part}: {cause_of(error)}.") from error


def _matching(source: str | os.PathLike[str]) -> list[Path]:
    path = Path(source).expanduser()
    if os.path.exists(path) or not path.name:
        return [path]
    # A folder's name is taken as it stands if there is such a folder, as it may hold brackets.
    root = next(folder for folder in path.parents if folder.is_dir())
    paths = sorted(found for found in root.glob(str(path.relative_to(root))) if not re.search(_COMPANION, found.name))
    if not paths:
        raise RemtideError(f"There is no file {str(source)!r}.")
    return paths


def _read(stream: IO[bytes], name: str, request: Request, size: int = 0, depth: int = 0) -> Iterator[Table]:
    if depth > _MOST_LAYERS:
        raise RemtideError(f"{name} is packed more than {_MOST_LAYERS} times over. Unpack it.")
    if not request.piece_rows:
        stream = io.BytesIO(_whole(stream, name, request, size))
    head = stream.read(512)
    stream.seek(0)
    unpack = next((opener for mark, opener in _UNPACKERS.items() if head.startswith(mark)), None)
    is_zip = head.startswith((b"PK\x03\x04", b"PK\x05\x06"))
    if unpack:
        yield from _read(unpack(stream), name, request, depth=depth + 1)
    elif head.startswith(_OLD_WORKBOOK) or (is_zip and _WORKBOOK_MEMBERS & set(zipfile.ZipFile(stream).namelist())):
        yield from _read_workbook(_whole(stream, name, request), name, request.sought)
    elif is_zip or head[257:262] == b"ustar":
        for member, packed, member_size in _members(stream, name, is_zip):
            yield from _read(packed, f"{name}/{member}", request, member_size, depth + 1)
    elif head.startswith((b"PAR1", b"ARROW1")):
        yield from frames.read_columnar(stream, name, head.startswith(b"PAR1"), request.piece_rows)
    elif reader := foreign.reader_for(head, name):
        yield from reader(_whole(stream, name, request), name, request.sought)
    else:
        yield from text.read_text(stream, name, request.sought, request.text, request.piece_rows)


def _whole(stream: IO[bytes], name: str, request: Request, size: int = 0) -> bytes:
    """All of a stream, which is refused as soon as it is known to be too long."""
    if isinstance(stream, io.BytesIO):
        return stream.getvalue()
    if stream.seekable():
        stream.seek(0)
    pieces: list[bytes] = []
    length = 0
    while max(size, length) <= limits.TEXT_BYTES:
        limits.require_memory(_BYTES_PER_BYTE * max(size, length), f"Reading {name}", request.if_too_large)
        if not (piece := stream.read(max(size, 2**24))):
            return b"".join(pieces)
        pieces.append(piece)
        length += len(piece)
    raise RemtideError(f"{name} holds more than {limits.TEXT_BYTES >> 30} GiB, the limit. {request.if_too_large}")


def _members(stream: IO[bytes], name: str, is_zip: bool) -> Iterator[tuple[str, IO[bytes], int]]:
    """The name, content and size of each file of data in an archive."""
    stream.seek(0)
    archive: Any = zipfile.ZipFile(stream) if is_zip else tarfile.TarFile(fileobj=stream)
    if is_zip:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
    else:
        sizes = {member.name: member.size for member in archive if member.isfile()}
    wanted = [member for member in sizes if not re.search(_NOT_DATA, member)]
    # KONECT keeps the events in out.NAME, and describes them in meta.NAME.
    if any(Path(member).name.startswith("meta.") for member in wanted):
        wanted = [member for member in wanted if Path(member).name.startswith("out.")] or wanted
    if not wanted:
        raise RemtideError(f"{name} holds no files.")
    for member in wanted:
        yield member, archive.open(member) if is_zip else archive.extractfile(member), sizes[member]


def _read_workbook(data: bytes, name: str, sought: Sought) -> list[Table]:
    import fastexcel

    tables = []
    try:
        book = fastexcel.read_excel(data)
        for title in book.sheet_names:
            cells = pl.DataFrame(book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string"))
            source = name if len(book.sheet_names) == 1 else f"{name} (sheet {title})"
            if cells.height:
                sheet = Table.of(cells, source)
                tables.append((Header.find(sheet, sought), sheet))
    except fastexcel.FastExcelError as error:
        raise RemtideError(f"Cannot read {name} as a workbook: {str(error).splitlines()[0]}") from error
    return [header.over(sheet) for header, sheet in best_sheets(tables, name, sought)]
