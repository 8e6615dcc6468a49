"""Tables and summaries as text, for a terminal or a notebook."""

import datetime as dt
import html
import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import polars as pl

from remtide.support.errors import printable

Block = str | pl.DataFrame


def cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        if value == 0 or 1e3 <= abs(value) < 1e9 or (value.is_integer() and abs(value) < 1e9):
            return f"{value:.0f}"
        return f"{value:.4g}" if abs(value) >= 1e-4 else f"{value:.1e}"
    if isinstance(value, dt.datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")
    return printable(str(value))


def _cells(table: pl.DataFrame) -> list[list[str]]:
    def text(name: str, value: Any) -> str:
        if isinstance(value, float) and name in ("time", "start", "origin"):
            return f"{value:.10g}"  # a numeric clock's times need all their digits
        return "<1e-16" if name == "p_value" and value is not None and value < 1e-16 else cell(value)

    return [[text(name, value) for name, value in row.items()] for row in table.to_dicts()]


def text_table(table: pl.DataFrame) -> str:
    rows = [list(map(printable, table.columns)), *_cells(table)]
    widths = [max(len(row[at]) for row in rows) for at in range(table.width)]
    pads = [str.rjust if dtype.is_numeric() else str.ljust for dtype in table.dtypes]
    return "\n".join(
        "  ".join(pad(text, width) for pad, text, width in zip(pads, row, widths, strict=True)).rstrip() for row in rows
    )


def escaped(text: str) -> str:
    return html.escape(printable(text))


def html_table(table: pl.DataFrame) -> str:
    sides = ["right" if dtype.is_numeric() else "left" for dtype in table.dtypes]

    def row(tag: str, texts: list[str]) -> str:
        return (
            "<tr>"
            + "".join(
                f'<{tag} style="text-align:{side}">{escaped(text)}</{tag}>'
                for side, text in zip(sides, texts, strict=True)
            )
            + "</tr>"
        )

    body = "".join(row("td", texts) for texts in _cells(table))
    return f"<table><thead>{row('th', table.columns)}</thead><tbody>{body}</tbody></table>"


def html_block(block: Block) -> str:
    if isinstance(block, pl.DataFrame):
        return html_table(block)
    return f"<p>{html_text(block)}</p>"


def html_text(text: str) -> str:
    """Escaped, with dates and exponents kept from breaking at their hyphens."""
    whole = re.sub(r"\d[\d.]*e?-[\d-]+", r'<span style="white-space:nowrap">\g<0></span>', escaped(text))
    return whole.replace("\n", "<br>")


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
        # The class keeps a notebook from typesetting dollar signs in users' text.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(html_block, self.blocks))}</div>'


@dataclass(frozen=True, eq=False, repr=False)
class Shown(ABC):
    """A result that displays as its summary."""

    @abstractmethod
    def summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
