"""Finding the header among titles and comments, and naming the cells by it."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from remtide.io.numbers import MISSING_WORDS
from remtide.io.table import Table, folded, untitled
from remtide.support.errors import RemtideError

HEADER_ROWS = 50  # the header must be among these, comments aside
COMMENT = r"^(?:[#%]+(?: |$)|```)"  # the space keeps "#python" an actor; the backticks are Markdown's fence
_LIKE_A_TIME = r"[+-]?\.?\d|\w\D*\d+\D+\d"

Row = list[str]


@dataclass(frozen=True)
class Sought:
    """What tells a header from other rows: the names it may hold, or else where the rows have their time."""

    names: Sequence[str] = ()
    optional: Sequence[str] = ()  # these count for less
    time_position: int | None = None

    def matches(self, titles: Sequence[str]) -> int:
        needed, optional = (
            len({*map(folded, names)} & {*map(folded, titles)}) for names in (self.names, self.optional)
        )
        return 2 * needed + optional


@dataclass(frozen=True)
class Header:
    titles: Row  # empty where a column has none
    first_row: int

    @staticmethod
    def find(cells: Table, sought: Sought) -> "Header":
        is_comment = _comments(cells.frame)
        reach = int((~is_comment).cum_sum().search_sorted(HEADER_ROWS + 1))
        rows = [_trimmed(row) for row in cells.frame.head(reach).rows()]
        plain = [row for row, comment in zip(rows, is_comment[:reach], strict=True) if row and not comment]
        body = plain[len(plain) // 2 :]
        width = max(map(len, body), default=0)
        candidates = [
            Header(_commented(row, body, cells.separator) if is_comment[at] else row, at + 1)
            for at, row in enumerate(rows)
        ]
        if sought.time_position is not None:
            return _above_first_time(candidates, rows, sought.time_position, width)

        def merit(header: Header) -> tuple[int, bool, int]:
            filled = sum(map(bool, header.titles))
            matches = sought.matches(header.titles) if filled > 1 or width == 1 else 0
            return matches, not is_comment[header.first_row - 1], len(header.titles)

        return max(candidates, key=merit)

    def over(self, cells: Table) -> Table:
        """The rows below, named, without empty rows, comments and repeats of the header."""
        frame = cells.frame.slice(self.first_row).select(pl.all().str.strip_chars().replace("", None))
        table = replace(cells, frame=frame, rows=cells.rows[self.first_row :])
        names = [title or untitled(position) for position, title in enumerate(self.titles or [""])]
        if twice := [name for name in names if names.count(name) > 1]:
            raise RemtideError(f"{cells.source} has two columns called {twice[0]!r}. Rename one.")
        used, spare = frame.columns[: len(names)], frame.columns[len(names) :]
        repeats = [pl.col(column).eq_missing(title) for column, title in zip(used, self.titles, strict=False) if title]
        idle = frame.select(pl.all_horizontal(pl.all().is_null()) | pl.all_horizontal(repeats or False)).to_series()
        is_comment = _comments(frame) & ~idle
        table = replace(table, comments=int(is_comment.sum())).keep(~(idle | is_comment))
        if cells.separator and spare:
            table.refuse(
                table.frame.select(pl.any_horizontal(pl.col(spare).is_not_null())).to_series(),
                spare[0],
                f"it has more cells than the header. Put quotation marks around text that holds {cells.separator!r}, "
                "or name the right separator with separator=.",
            )
        return replace(table, frame=table.frame.select(used).rename(dict(zip(used, names, strict=True))))


def best_sheets(sheets: list[tuple[Header, Table]], name: str, sought: Sought) -> list[tuple[Header, Table]]:
    """The sheet whose header has most of the sought names, and every other with the same header."""
    if not sheets:
        raise RemtideError(f"{name} is empty.")
    best = max(sheets, key=lambda sheet: sought.matches(sheet[0].titles))
    if not sought.matches(best[0].titles) and sought.time_position is None:
        return [best]
    titles = sorted(map(folded, best[0].titles))
    return [sheet for sheet in sheets if {*map(folded, sheet[0].titles)} - {""} == {*titles} - {""}]


def _comments(cells: pl.DataFrame) -> pl.Series:
    return cells.to_series().str.contains(COMMENT).fill_null(False)


def _trimmed(row: Sequence[str | None]) -> Row:
    cells = [(cell or "").strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _commented(row: Row, body: list[Row], separator: str | None) -> Row:
    """The titles in a comment, if it has one for each column."""
    width = max(map(len, body), default=0)
    counts_rows = all(a[0].isdecimal() and b[0] == str(int(a[0]) + 1) for a, b in itertools.pairwise(body))
    if not row[0].strip("#%") and separator != " " and (len(row) <= width or separator != "\t" or counts_rows):
        return row  # the mark is itself a title, as over row numbers
    text = re.sub(r"^[#%]+\s*(\w+:\s)?", "", "\n".join(row)).strip()
    return next((words for words in (re.split(r"[\s,;]+", text), text.split("\n")) if len(words) == width), [])


def _above_first_time(candidates: list[Header], rows: list[Row], position: int, width: int) -> Header:
    """Where columns are given by position, the events begin at the first row that has a time."""
    for at, row in enumerate(rows):
        cell = row[position] if max(position, 1) < len(row) and not re.match(COMMENT, row[0]) else ""
        # pandas heads unnamed columns 0, 1, 2, and that is an event only where the next row is like it.
        numbering = row == [str(k) for k in range(width)] and not re.fullmatch(r"(\d{1,4} ?)*", " ".join(rows[-1]))
        if (re.match(_LIKE_A_TIME, cell) or cell in MISSING_WORDS) and not numbering:
            above = candidates[at - 1].titles if at else []
            named = len(above) >= width and len(set(above)) == len(above)
            return Header(above if named else [""] * max(width, *map(len, rows[at:])), at)
    return Header([""] * width, 0)
