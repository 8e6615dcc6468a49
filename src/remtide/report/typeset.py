"""A table of text as LaTeX, HTML, Word or Markdown. Whatever the text holds, it stays text."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from remtide.support.errors import RemtideError, printable

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # After a line break, a bracket or a star would be read as an argument of that.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "\N{DAGGER}": r"$^\dagger$",
}
_LATEX_PACKAGES = "% This table needs \\usepackage{booktabs, makecell, tabularx, threeparttable}\n"
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|&$~#!]")
_NEGATIVE = re.compile(r"(?<![\w-])-(?=\d)")
_STARS = re.compile(r"(?:\{\*\})+")


@dataclass(frozen=True)
class Row:
    group: str
    label: str
    cells: list[str]  # each of one line or two


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: list[Row]
    names_groups: bool  # otherwise a rule alone sets them apart
    caption: str | None
    notes: str

    def _made(self, kind: str, text: Callable[[str], str] = str, number: Callable[[str], str] = str) -> Any:
        """Of maketables, which escapes HTML itself but takes LaTeX as it comes."""
        try:
            import pandas as pd
            from maketables import MTable
        except ImportError as error:
            raise RemtideError(
                'LaTeX, Word and HTML tables need the extra "tables". In a clone of remtide: pip install ".[tables]"'
            ) from error
        index = pd.MultiIndex.from_tuples([(text(row.group), text(printable(row.label))) for row in self.rows])
        cells = [[number(text(cell)) for cell in row.cells] for row in self.rows]
        frame = pd.DataFrame(cells, index, [text(printable(name)) for name in self.header])
        caption = self.caption and text(printable(self.caption))
        table = MTable(frame, number(text(self.notes)), caption, rgroup_sep="t", rgroup_display=self.names_groups)
        return table.make(kind, tex_style={"data_addlinespace": "0.2ex"}) if kind == "tex" else table.make(kind)

    def latex(self) -> str:
        def number(text: str) -> str:
            return _STARS.sub(lambda stars: f"$^{{{'*' * stars[0].count('*')}}}$", _NEGATIVE.sub("$-$", text))

        return _LATEX_PACKAGES + self._made("tex", lambda text: text.translate(str.maketrans(_LATEX)), number) + "\n"

    def html(self) -> str:
        return self._made("html", number=_with_minus_signs)

    def word(self) -> bytes:
        buffer = io.BytesIO()
        self._made("docx", number=_with_minus_signs).save(buffer)
        return buffer.getvalue()

    def lines(self) -> list[list[str]]:
        """For formats whose cells hold one line each. The first is the label."""
        lines = []
        for before, row in zip([None, *self.rows], self.rows, strict=False):
            if self.names_groups and (before is None or before.group != row.group):
                lines.append([f"{row.group}:", *[""] * len(row.cells)])
            first, second = zip(*(cell.partition("\n")[::2] for cell in row.cells), strict=True)
            lines += [[row.label, *first], *([["", *second]] if any(second) else [])]
        return lines

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return _MARKDOWN_SIGNS.sub(r"\\\g<0>", " ".join(printable(text).split()))

        header, *body = ([escaped(cell) for cell in line] for line in (["", *self.header], *self.lines()))
        rows = [header, [":---", *[":---:"] * len(self.header)], *body]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join(filter(None, [escaped(self.caption or ""), table, escaped(self.notes)])) + "\n"


def _with_minus_signs(text: str) -> str:
    return _NEGATIVE.sub("\N{MINUS SIGN}", text)
