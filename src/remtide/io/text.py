"""Text files to tables. chardet names the encoding, CleverCSV the separator, and polars splits the cells."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO

import polars as pl

from remtide.io.headers import COMMENT, HEADER_ROWS, Header, Sought
from remtide.io.table import Table, untitled
from remtide.support.errors import RemtideError

# A few names are too little to tell one older encoding from another, so only the commonest is taken unasked.
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_OLDER_ENCODING = "Windows-1252"
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_SAMPLE_CHARACTERS = 200_000
_CHARACTERS_A_ROW = 24
_LEAST_CELLS = 3  # with fewer, a line of an address is too like a row
_MOST_LINES = 0.8
_HIDDEN_QUOTE = "\0"  # no text table holds it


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
    size = _CHARACTERS_A_ROW * piece_rows if piece_rows else -1
    encoding = options.encoding if options.binding and options.encoding else _encoding(stream.read(size), options)
    stream.seek(0)
    layout, header, row = None, None, 1
    for text in _pieces(io.TextIOWrapper(stream, encoding), name, size):
        if layout is None:
            layout = _Layout.of(text, name, sought, options)
            text = layout.with_corner(text)
        cells = replace(Table.of(layout.cells(text), name, row), separator=layout.separator, encoding=encoding)
        header = Header.find(cells, sought) if header is None else replace(header, first_row=0)
        yield header.over(cells)
        row += cells.frame.height
    if layout is None:
        raise RemtideError(f"{name} is empty.")


def _encoding(data: bytes, options: TextOptions) -> str:
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=[*_UNICODE, _OLDER_ENCODING])["encoding"]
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
                raise RemtideError(f"{problem} Save it as CSV, or name its encoding with encoding=.")
            yield piece.removeprefix("\ufeff")
    except UnicodeError as error:
        raise RemtideError(f"{problem} Name its encoding with encoding=.") from error


@dataclass(frozen=True)
class _Layout:
    separator: str  # a space stands for any run of spaces and tabs
    width: int
    quotes_words: bool  # as R does, which then writes a missing value as a bare NA

    @staticmethod
    def of(text: str, name: str, sought: Sought, options: TextOptions) -> "_Layout":
        import clevercsv

        # Neither comments nor the insides of quoted cells say anything of the separator.
        sample = re.sub(rf"(?m){COMMENT}.*", "", text[:_SAMPLE_CHARACTERS])
        unquoted = re.sub(r'(?<![^\s,;|])"(?:[^"]|"")*(?:"|\Z)', "x", sample)
        lines = [line for line in unquoted.split("\n") if line.strip()][: 2 * HEADER_ROWS]
        if not lines:
            raise RemtideError(f"{name} holds only comments." if text.strip() else f"{name} is empty.")
        separator = options.separator if options.binding else None
        if separator is None:
            dialect = clevercsv.Detector().detect(
                "\n".join(lines), _SEPARATORS + (options.separator or ""), method="consistency"
            )
            if dialect is None and set(lines[-1]) & set(_SEPARATORS):
                raise RemtideError(f"Cannot tell what separates the cells of {name}. Say it with separator=.")
            separator = (dialect and dialect.delimiter) or _NO_SEPARATOR
            # Rows that nothing else separates have spaces between their cells, unless the header is one name.
            if 2 * sum(separator in line for line in lines) < len(lines) and not sought.matches(lines[:1]):
                separator = " "
        width = max(len(line.split(separator.strip(" ") or None)) for line in lines)
        mark = re.escape(separator)
        return _Layout(separator, width, bool(re.search(rf'"[^"\n{mark}]*"{mark}"[^"\n{mark}]*"', sample)))

    def with_corner(self, text: str) -> str:
        """R's write.table leaves the row names without a heading."""
        if not (self.quotes_words and re.match(r'".*\n"', text)):
            return text
        widths = self.cells("\n".join(text[:_SAMPLE_CHARACTERS].split("\n")[:2]), blank_missing=False)
        heading, first = widths.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()[:2]
        return f'""{self.separator}{text}' if heading + 1 == first else text

    def cells(self, text: str, blank_missing: bool = True) -> pl.DataFrame:
        """Every cell as text, so that "007" stays what it is."""
        mark = re.escape(self.separator)
        if self.separator == " " and (text.startswith(" ") or any(gap in text for gap in ("  ", "\t", "\n "))):
            text = re.sub(r'[ \t]+(?![^"\n]*"(?!\S))', " ", re.sub(r"(?m)^[ \t]+", "", text))
        if self.quotes_words and blank_missing:
            text = re.sub(rf"NA(?<![^{mark}\n]NA)(?![^{mark}\n])", "", text)
        if '"' not in text:
            return self._split(text)
        if self.separator != " ":
            text = re.sub(rf'{mark} +(?="(?:[^"]|"[{mark}\n]))', lambda _: self.separator, text)
            text = re.sub(rf'" +(?![^{mark}\n])', '"', text)
        cells = self._split(self._strays_hidden(text, many_lines=True))
        return self._split(self._strays_hidden(text, many_lines=False)) if self._holds_rows(cells) else cells

    def _strays_hidden(self, text: str, many_lines: bool) -> str:
        """polars takes every quotation mark for quoting. Only a pair around a whole cell is."""
        edge, inside = rf"[^{re.escape(self.separator)}\n]", '[^"]' if many_lines else r'[^"\n]'
        quoted_cell = rf'(?<!{edge})"{inside}*+(?:""{inside}*+)*+"(?!{edge})'
        return re.sub(rf'(?=")(?:((?:{quoted_cell}[^"]*+)++)|")', lambda found: found[1] or _HIDDEN_QUOTE, text)

    def _split(self, text: str) -> pl.DataFrame:
        # The spare columns show rows that are too long. polars takes the width from the first line.
        schema = {untitled(position): pl.String for position in range(self.width + 2)}
        data = (self.separator * (len(schema) - 1) + "\n" + text).encode()
        cells = pl.read_csv(data, separator=self.separator, has_header=False, schema=schema, truncate_ragged_lines=True)
        if _HIDDEN_QUOTE in text:
            cells = cells.select(pl.all().str.replace_all(_HIDDEN_QUOTE, '"', literal=True))
        return cells.slice(1)

    def _holds_rows(self, cells: pl.DataFrame) -> bool:
        """Whether two stray marks have paired up, so that the lines inside cells are really rows.

        Rows have as many cells as the others, and digits where those have them.
        """
        spanning = cells.filter(pl.any_horizontal(pl.all().str.contains("\n", literal=True)))
        if spanning.is_empty():
            return False
        whole = spanning.head(1000).select(pl.concat_str(pl.all().fill_null(""), separator=self.separator)).to_series()
        lines = whole.str.strip_chars_end(self.separator).str.split("\n").explode().replace("", None).drop_nulls()
        mark = f"\\x{ord(self.separator):02x}"
        usual = [column.str.contains(r"^\S*\d") for column in cells if 2 * column.null_count() < len(column)]
        shapes = [rf"[^{mark}]*\d[^{mark}]*" if 2 * digits.sum() >= len(digits) else f"[^{mark}]*" for digits in usual]
        row = mark.join(shapes + [".*"] * (_LEAST_CELLS - len(shapes)))
        return lines.str.contains(f"^{row}").sum() > _MOST_LINES * len(lines)
