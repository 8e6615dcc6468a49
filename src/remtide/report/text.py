"""Tables and summaries as text, for a terminal or a notebook."""

import datetime as dt
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl
from rich.cells import cell_len

from remtide.report.numbers import readable
from remtide.report.rendering import render
from remtide.support.errors import printable

Block = str | pl.DataFrame

_OF_TIME = ("time", "start", "origin")
_P_VALUES = ("p_value", "p_constant", "p_shape", "p_memory", "p_time")
_SHARES = ("share", "inside", "below", "above")
_NEXT_TO_NOTHING = 1e-12


def cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        if value == 0 or 1e3 <= abs(value) < 1e9 or (value.is_integer() and abs(value) < 1e9):
            return f"{value:.0f}"
        return f"{value:.4g}" if abs(value) >= 1e-4 else f"{value:.1e}"
    if isinstance(value, dt.datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")
    return printable(str(value))


def _cell_in(column: str, value: Any) -> str:
    if isinstance(value, float) and column in _OF_TIME:
        return f"{value:.10g}"  # a numeric clock's times need all their digits
    if column in _P_VALUES and value is not None and value < 1e-16:
        return "<1e-16"
    return cell(value)


def _cell_on_a_page(column: str, value: Any) -> str:
    """A reader is given fewer digits than an analyst, and no powers of ten."""
    if not isinstance(value, float) or column in _OF_TIME or not math.isfinite(value):
        return _cell_in(column, value)
    if column in _P_VALUES:
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    if column in _SHARES:
        return f"{value:.0%}"
    return readable(value if abs(value) >= _NEXT_TO_NOTHING else 0.0, keeps_zeros=not value.is_integer())


@dataclass(frozen=True)
class Cells:
    """A table as it is shown, whether in text or in HTML."""

    kind = "table"

    header: list[str]
    rows: list[list[str]]
    sides: list[Literal["left", "right"]]  # to which each column is aligned

    @staticmethod
    def of(table: pl.DataFrame, for_a_page: bool = False) -> "Cells":
        shown = _cell_on_a_page if for_a_page else _cell_in
        return Cells(
            header=[printable(column) for column in table.columns],
            rows=[[shown(column, value) for column, value in row.items()] for row in table.to_dicts()],
            sides=["right" if dtype.is_numeric() else "left" for dtype in table.dtypes],
        )


def laid_out(items: Iterable[object], for_a_page: bool = False) -> list[object]:
    """The items as the templates take them."""
    return [Cells.of(item, for_a_page) if isinstance(item, pl.DataFrame) else item for item in items]


def text_table(table: pl.DataFrame) -> str:
    """Columns that line up in any script.

    Rich measures the cells. Its own tables take longer to draw than a small model takes to fit.
    """
    cells = Cells.of(table)
    rows = [cells.header, *cells.rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(_padded, row, widths, cells.sides)).rstrip() for row in rows]
    return "\n".join(lines)


def _padded(text: str, width: int, side: str) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if side == "right" else text + padding


class Summary(str):
    """Text that shows itself without quotation marks, and in a notebook with real tables."""

    blocks: list[Block]

    @staticmethod
    def of(*blocks: Block | None) -> "Summary":
        shown = [block for block in blocks if isinstance(block, pl.DataFrame) or block]
        summary = Summary(
            printable("\n\n".join(block if isinstance(block, str) else text_table(block) for block in shown))
        )
        summary.blocks = shown
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return render("summary.html", items=laid_out(self.blocks))


@dataclass(frozen=True, eq=False, repr=False)
class Shown(ABC):
    """A result that displays as its summary."""

    @abstractmethod
    def summary(self) -> Summary:
        """The result in words and tables.

        Returns:
            Text, which a notebook shows with real tables.

        Example:
            >>> "Log-likelihood" in fit.summary()
            True
        """

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
