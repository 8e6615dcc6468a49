"""Text files to tables. chardet names the encoding, CleverCSV the separator, and polars splits the cells."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO

import polars as pl

from remtide.io.headers import COMMENT, HEADER_ROWS, Header, Sought
from remtide.io.quoting import HIDDEN_QUOTE, Quoting
from remtide.io.table import Table, untitled
from remtide.support.errors import RemtideError, option

# A few names are too little to tell one older encoding from another, so only the commonest is taken unasked.
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_OLDER_ENCODING = "Windows-1252"
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_SAMPLE_CHARACTERS = 200_000
_CHARACTERS_PER_ROW = 24
_QUOTED = r'(?<![^\s,;|])"(?:[^"]|"")*+(?:"|\Z)'
_BARE_IN_R = {"NA", "NaN", "Inf", "TRUE", "FALSE"}


@dataclass(frozen=True)
class TextOptions:
    separator: str | None = None
    encoding: str | None = None
    binding: bool = True  # for the tables that come with the events, these are only further candidates

    def __post_init__(self) -> None:
        if self.separator is not None and not re.fullmatch(r"[\t !#-~]", str(self.separator)):
            raise RemtideError(f'separator must be one character, such as ";" or a tab, not {self.separator!r}.')
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise RemtideError(f'Unknown encoding {self.encoding!r}. Use a name like "utf-8" or "cp1251".') from None


def read_text(
    stream: IO[bytes], name: str, sought: Sought, options: TextOptions, piece_rows: int | None
) -> Iterator[Table]:
    size = _CHARACTERS_PER_ROW * piece_rows if piece_rows else -1
    encoding = options.encoding if options.binding and options.encoding else _encoding(stream.read(size), options)
    stream.seek(0)
    layout = None
    header = None
    row = 1
    for text in _pieces(io.TextIOWrapper(stream, encoding), name, size):
        if layout is None:
            layout = _Layout.of(text, name, sought, options)
        cells = replace(Table.of(layout.cells(text), name, row), separator=layout.separator, encoding=encoding)
        header = Header.find(cells, sought, layout.quotes_words) if header is None else replace(header, first_row=0)
        yield header.over(cells)
        row += cells.frame.height
    if layout is None:
        raise RemtideError(f"{name} is empty.")


def _encoding(data: bytes, options: TextOptions) -> str:
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=[*_UNICODE, _OLDER_ENCODING])["encoding"]
    if found == "ascii":
        return "utf-8"  # which a later piece may turn out to be
    return found if found and codecs.lookup(found).name.startswith("utf") else options.encoding or _OLDER_ENCODING


def _pieces(lines: io.TextIOWrapper, name: str, size: int) -> Iterator[str]:
    """Whole rows of about `size` characters, or with -1 all of them."""
    problem = f"{name} is not a text table in {lines.encoding}, or in a format that remtide knows."
    try:
        while piece := lines.read(size) + lines.readline():
            quotes = piece.count('"') if size > 0 else 0
            while quotes % 2 and len(piece) < size + 10 * _SAMPLE_CHARACTERS and (line := lines.readline()):
                piece += line
                quotes += line.count('"')
            if "\0" in piece:
                raise RemtideError(f"{problem} Save it as CSV, or name its encoding with {option('encoding')}.")
            yield piece.removeprefix("\ufeff")
    except UnicodeError as error:
        raise RemtideError(f"{problem} Name its encoding with {option('encoding')}.") from error


def _separator(lines: list[str], name: str, sought: Sought, options: TextOptions) -> str:
    import clevercsv

    # Spaces are no candidate, as dates and names with a steady number of words would outscore the real separator.
    candidates = _SEPARATORS + (options.separator or "")
    dialect = clevercsv.Detector().detect("\n".join(lines), candidates, method="consistency")
    if dialect is None and set(lines[-1]) & set(candidates):
        raise RemtideError(f"Cannot tell what separates the cells of {name}. Say it with {option('separator')}.")
    found = (dialect and dialect.delimiter) or _NO_SEPARATOR
    spaced_header = sought.matches(lines[0].split()) > sought.matches(sought.names[:1]) and found not in lines[0]
    spaced_numbers = all(re.fullmatch(r"(?=.* )[\d.+-]+(?:(?: +|\t)[\d.+-]+)+", line) for line in lines)
    rarely_found = 2 * sum(found in line for line in lines) < len(lines) and not sought.matches(lines[:1])
    return (
        " "
        if rarely_found or spaced_numbers or (spaced_header and len(lines[0].split()) == len(lines[-1].split()))
        else found
    )


@dataclass(frozen=True)
class _Layout:
    separator: str  # a space stands for any run of spaces and tabs
    width: int
    quotes_words: bool  # as R does, which then writes a missing value as a bare NA
    quoting: Quoting

    @staticmethod
    def of(text: str, name: str, sought: Sought, options: TextOptions) -> "_Layout":
        # Neither comments nor the insides of quoted cells say anything of the separator.
        sample = re.sub(rf"(?m){COMMENT}.*", "", text[:_SAMPLE_CHARACTERS])
        unquoted = re.sub(_QUOTED, "x", sample)
        lines = [line.rstrip() for line in unquoted.split("\n") if line.strip()][: 2 * HEADER_ROWS]
        if not lines:
            raise RemtideError(f"{name} holds only comments." if text.strip() else f"{name} is empty.")
        separator = (options.binding and options.separator) or _separator(lines, name, sought, options)
        width = max(len(line.split(separator.strip(" ") or None)) for line in lines)
        bare_words = re.findall(
            r"[^\W\d]{2,}|\b[^\W\d]", re.sub(_QUOTED, "", sample.rpartition("\n")[0]).partition("\n")[2]
        )
        quotes_words = set(bare_words) <= _BARE_IN_R and bool(re.search(r'(?<!")"[\w.@-]+"(?!")', sample))
        return _Layout(separator, width, quotes_words, Quoting.of(lines, separator))

    def cells(self, text: str) -> pl.DataFrame:
        """Every cell as text, so that "007" stays what it is."""
        if self.separator == " " and (text.startswith(" ") or any(gap in text for gap in ("  ", "\t", "\n "))):
            text = re.sub(r'[ \t]+(?![^"\n]*"(?!\S))', " ", re.sub(r"(?m)^[ \t]+", "", text))
        if self.quotes_words:
            inside_a_cell = rf"[^{re.escape(self.separator)}\n]"
            text = re.sub(rf"NA(?<!{inside_a_cell}NA)(?!{inside_a_cell})", "", text)
        if '"' in text:
            text = self.quoting.hide_strays(text)
        # The spare columns show rows that are too long. polars takes the width from the first line.
        schema = {untitled(position): pl.String for position in range(self.width + 2)}
        data = (self.separator * (len(schema) - 1) + "\n" + text).encode()
        cells = pl.read_csv(data, separator=self.separator, has_header=False, schema=schema, truncate_ragged_lines=True)
        if HIDDEN_QUOTE in text:
            cells = cells.select(pl.all().str.replace_all(HIDDEN_QUOTE, '"', literal=True))
        return cells.slice(1)
