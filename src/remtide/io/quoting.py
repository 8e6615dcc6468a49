"""Telling the quotation marks that enclose cells from those that are only text, which polars cannot."""

import re
from collections import Counter
from dataclasses import dataclass

import polars as pl

HIDDEN_QUOTE = "\0"  # no text table holds it
_LEAST_CELLS = 3  # with fewer, a line of an address is too like a row
_FEW_LINES = 20
_USUAL_SHARE = 0.75


@dataclass(frozen=True)
class Quoting:
    separator: str
    usual_kinds: dict[int, set[str]]  # of the cells in each column whose cells are much alike

    @staticmethod
    def of(lines: list[str], separator: str) -> "Quoting":
        """From some lines of the file, with its header and any titles at their top."""
        lines = lines[len(lines) // 2 :] if len(lines) < _FEW_LINES else lines[_FEW_LINES // 2 :]
        rows = [line.split(separator) for line in lines]
        usual = {}
        for column in range(max(map(len, rows), default=0)):
            commonest = dict(Counter(_kind(row[column]) for row in rows if column < len(row)).most_common(2))
            if sum(commonest.values()) >= _USUAL_SHARE * len(rows):
                usual[column] = set(commonest)
        return Quoting(separator, usual)

    def hide_strays(self, text: str) -> str:
        """Only a pair around a whole cell is left, and not even that if it would swallow rows."""
        mark = f"\\x{ord(self.separator):02x}"
        # polars' regular expressions are far faster than Python's, and enough to tell that all is well.
        cell = rf'(?:"(?:[^"\n]|"")*"|[^"{mark}\n]*)'
        if pl.Series([text]).str.contains(rf"\A{cell}(?:[{mark}\n]{cell})*\z")[0]:
            return text
        if self.separator != " ":
            text = re.sub(rf'{mark} +(?="(?:[^"]|"[{mark}\n]))', lambda _: self.separator, text)
            text = re.sub(rf'" +(?![^{mark}\n])', '"', text)
        one_line, many_lines = (
            rf'(?<![^{mark}\n])"{inside}*+(?:""{inside}*+)*+"(?![^{mark}\n])' for inside in (r'[^"\n]', '[^"]')
        )

        def kept(found: re.Match[str]) -> str:
            if found["long"] and self._swallows_rows(text, *found.span()):
                return found["long"].replace('"', HIDDEN_QUOTE)
            return found["short"] or found["long"] or HIDDEN_QUOTE

        return re.sub(rf'(?=")(?:(?P<short>(?:{one_line}[^"]*+)++)|(?P<long>{many_lines})|")', kept, text)

    def _swallows_rows(self, text: str, start: int, end: int) -> bool:
        """Whether the lines of this cell are like the other rows: its first, and most of those after it."""
        first_line = text.rfind("\n", 0, start) + 1
        own_column = text.count(self.separator, first_line, start)
        expected = {column: kinds for column, kinds in self.usual_kinds.items() if column != own_column}
        if not any("0" in kind for kinds in expected.values() for kind in kinds):
            return False  # without a time or a number, any line with enough separators would pass

        def is_row(line: str) -> bool:
            cells = line.split(self.separator)
            wide_enough = len(cells) >= max(_LEAST_CELLS, max(expected) + 1)
            return wide_enough and all(_kind(cells[column]) in kinds for column, kinds in expected.items())

        last_line_end = text.find("\n", end)
        first, *later = filter(None, text[first_line : last_line_end if last_line_end >= 0 else None].split("\n"))
        return sum(map(is_row, later)) >= _USUAL_SHARE * len(later) and is_row(first)


def _kind(cell: str) -> str:
    """The outline of a number or a time, as in "0-0-0 0:0". Other text is told only by a leading space."""
    if re.match(r" *[+-]?\d|.*\d:\d\d", cell):
        return re.sub(r"[^\W\d]+", "a", re.sub(r"[+-]?\d+(?:\.\d+)?", "0", cell))
    return " " if cell.startswith(" ") else "text"
