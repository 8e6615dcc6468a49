"""Finding the header among titles and comments, and naming the cells by it."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from remtide.io.numbers import MISSING_WORDS
from remtide.io.table import Table, folded, untitled
from remtide.support.errors import RemtideError, option

HEADER_ROWS = 50  # the header must be among these, comments aside
COMMENT = r"^(?:[#%]+(?: |$)|```)"  # the space keeps "#python" an actor; the backticks are Markdown's fence
_LIKE_A_TIME = r"[+-]?\.?\d|\w\D*\d+\D+\d"
_ONE_NAME = 2  # what one sought name counts for
_CELLS_OF_AN_EVENT = 3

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
        return _ONE_NAME * needed + optional


@dataclass(frozen=True)
class Header:
    titles: Row  # empty where a column has none
    first_row: int
    begins_with_text: bool = False  # the first column is free text, which may begin as a comment does

    @staticmethod
    def find(cells: Table, sought: Sought, written_by_r: bool = False) -> "Header":
        is_comment = cells.frame.select(_is_comment(cells.frame)).to_series()
        reach = int((~is_comment).cum_sum().search_sorted(HEADER_ROWS + 1))
        rows = [_trimmed(row) for row in cells.frame.head(reach).rows()]
        plain = [row for row, comment in zip(rows, is_comment[:reach], strict=True) if row and not comment]
        body = plain[len(plain) // 2 :]
        width = max(map(len, body), default=0)
        candidates = [
            Header(_commented(row, body, cells.separator) if is_comment[at] else row, at + 1)
            for at, row in enumerate(rows)
        ]
        if cells.separator and _lacks_corner(plain, cells.separator, written_by_r):
            candidates[rows.index(plain[0])] = Header(["", *plain[0]], rows.index(plain[0]) + 1)
        if sought.time_position is not None:
            return _above_first_time(candidates, rows, sought.time_position, width)
        first_is_full = bool(plain) and sum(map(bool, plain[0])) >= width > 1

        def merit(header: Header) -> tuple[int, bool, int]:
            matches = sought.matches(header.titles) if sum(map(bool, header.titles)) > 1 or width == 1 else 0
            # One word in a later row, such as the state ID, is a value.
            if first_is_full and header.first_row > rows.index(plain[0]) + 1 and matches <= _ONE_NAME:
                matches = 0
            return matches, not is_comment[header.first_row - 1], min(len(header.titles), width)

        best = max(candidates, key=merit)
        return replace(best, begins_with_text=not sought.matches(best.titles[:1]))

    def over(self, cells: Table) -> Table:
        """The rows below, named, without empty rows, comments and repeats of the header."""
        frame = cells.frame.slice(self.first_row).select(pl.all().str.strip_chars().replace("", None))
        table = replace(cells, frame=frame, rows=cells.rows[self.first_row :])
        names = [title or untitled(position) for position, title in enumerate(self.titles or [""])]
        if twice := [name for name in names if names.count(name) > 1]:
            raise RemtideError(f"{cells.source} has two columns called {twice[0]!r}. Rename one.")
        used = frame.columns[: len(names)]
        spare = frame.columns[len(names) :]
        repeats = [pl.col(column).eq_missing(title) for column, title in zip(used, self.titles, strict=False) if title]
        idle = frame.select(pl.all_horizontal(pl.all().is_null()) | pl.all_horizontal(repeats or False)).to_series()
        marked = _is_comment(frame)
        if self.begins_with_text and len(used) > _CELLS_OF_AN_EVENT:
            is_full = pl.sum_horizontal(pl.col(used).is_not_null()) > _CELLS_OF_AN_EVENT
            marked &= ~(is_full & pl.col(used[0]).str.contains(r"^[#%]+(?: \D|$)"))
        is_comment = frame.select(marked).to_series() & ~idle
        table = replace(table, comments=int(is_comment.sum())).keep(~(idle | is_comment))
        if cells.separator and spare:
            table.refuse(
                table.frame.select(pl.any_horizontal(pl.col(spare).is_not_null())).to_series(),
                spare[0],
                f"it has more cells than the header. Put quotation marks around text that holds {cells.separator!r}, "
                f"or name the right separator with {option('separator')}.",
            )
        return replace(table, frame=table.frame.select(used).rename(dict(zip(used, names, strict=True))))


def best_sheets(sheets: list[tuple[Header, Table]], name: str, sought: Sought) -> list[tuple[Header, Table]]:
    """The sheet whose header has most of the sought names, and every other with the same header."""
    if not sheets:
        raise RemtideError(f"{name} is empty.")
    best = max(sheets, key=lambda sheet: sought.matches(sheet[0].titles))
    titles = {*map(folded, best[0].titles)} - {""}
    return [sheet for sheet in sheets if {*map(folded, sheet[0].titles)} - {""} == titles]


def _is_comment(cells: pl.DataFrame) -> pl.Expr:
    return pl.col(cells.columns[0]).str.contains(COMMENT).fill_null(False)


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


def _lacks_corner(rows: list[Row], separator: str, written_by_r: bool) -> bool:
    """R's write.table leaves the row names without a heading. They count the rows, or in a matrix match the columns."""
    names = [row[0] for row in rows[1:]]
    if not names or len(rows[0]) + 1 != max(map(len, rows[1:])) or len(set(names)) < len(names):
        return False
    if written_by_r:
        return True
    counting = separator.isspace() and names == [str(number) for number in range(1, len(rows))]
    return len(names) > 1 and len(set(map(len, rows[1:]))) == 1 and (counting or set(names[:2]) <= set(rows[0]))


def _above_first_time(candidates: list[Header], rows: list[Row], position: int, width: int) -> Header:
    """Where columns are given by position, the events begin at the first row that has a time, or lacks only that."""
    # pandas heads unnamed columns 0, 1, 2, and that is an event only where other rows are like it.
    numbering = None if re.fullmatch(r"[\d. ]*", " ".join(rows[-1])) else list(map(str, range(width)))
    for at, row in enumerate(rows):
        if len(row) < 2 or re.match(COMMENT, row[0]) or row == numbering:
            continue
        time = row[position] if position < len(row) else "NA"
        is_event = re.match(_LIKE_A_TIME, time) or time in MISSING_WORDS or (position > 0 and not time)
        if is_event and (position < len(row) or len(row) == width - 1):
            above = candidates[at - 1].titles if at else []
            named = len(above) >= width and len(set(above)) == len(above) and not any(map(str.isdecimal, above))
            return Header(above if named else [""] * max(width, *map(len, rows[at:])), at)
    return Header([""] * width, 0)
