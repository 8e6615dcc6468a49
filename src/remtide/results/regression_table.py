"""`regression_table`: fits side by side, for a paper."""

import importlib.util
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from remtide.effects.specification import without_layout
from remtide.report.text import Shown, Summary
from remtide.report.typeset import Row, Sheet
from remtide.results import table_cells
from remtide.results.fit_core import TITLES
from remtide.results.reportable import Reportable
from remtide.results.shared import computing
from remtide.results.table_cells import CHANGES, STARS, Entry, Style
from remtide.support.aliases import FilePath
from remtide.support.arrays import tail
from remtide.support.errors import RemtideError, check_count, listing, suggestion
from remtide.support.writing import as_path, atomic

_MOST_DIGITS = 12
_FIT = "Fit"  # the group of the last rows
_ALIKE_UNSAID = ("Estimation", "Model")  # rows that are left out where all fits are of the usual kind
_USUAL = ("static", "tie")


@dataclass(frozen=True, eq=False, repr=False)
class RegressionTable(Shown):
    """What `regression_table` returns. It prints as plain text, and a notebook shows it typeset."""

    _sheet: Sheet

    def table(self) -> pl.DataFrame:
        """The cells as they are printed.

        Returns:
            A table of text: the rows' labels in the column `term`, and a column for each fit.

        Example:
            >>> rt.regression_table(fit).table().columns
            ['term', '(1)']
        """
        return pl.DataFrame(self._sheet.lines(), dict.fromkeys(["term", *self._sheet.header], str), orient="row")

    def latex(self) -> str:
        """As LaTeX. It needs the extra `tables`.

        Returns:
            The table, under a comment that names the packages which it uses.

        Example:
            >>> "toprule" in rt.regression_table(fit).latex()
            True
        """
        return self._sheet.latex()

    def html(self) -> str:
        """As HTML. It needs the extra `tables`.

        Returns:
            An element that holds its own style.

        Example:
            >>> "<table" in rt.regression_table(fit).html()
            True
        """
        return self._sheet.html()

    def markdown(self) -> str:
        """As Markdown.

        Returns:
            A table with pipes, between its caption and its notes.

        Example:
            >>> rt.regression_table(fit).markdown().splitlines()[0]
            '|  | (1) |'
        """
        return self._sheet.markdown()

    def save(self, path: FilePath) -> None:
        """Write it as LaTeX, Word, HTML or Markdown.

        Args:
            path: It ends in .tex, .docx, .html or .md. A file that is there is replaced, once the new one is whole.

        Example:
            >>> rt.regression_table(fit, bayes).save("table.docx")
        """
        contents = {
            ".tex": lambda: self.latex().encode(),
            ".docx": self._sheet.word,
            ".html": lambda: f'<!doctype html>\n<meta charset="utf-8">\n{self.html()}'.encode(),
            ".md": lambda: self.markdown().encode(),
        }
        path = as_path(path)
        if path.suffix.lower() not in contents:
            raise RemtideError(f"A regression table is written as .tex, .docx, .html or .md, not as {path.name!r}.")
        content = contents[path.suffix.lower()]()
        with atomic(path) as draft:
            draft.write_bytes(content)

    def summary(self) -> Summary:
        return Summary.of(self._sheet.caption, self.table(), self._sheet.notes)

    def _repr_html_(self) -> str:
        """Without the extra, a notebook shows a plain table. The classes keep it from typesetting dollar signs."""
        if importlib.util.find_spec("maketables") is None:
            return super()._repr_html_()
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.html()}</div>'


@computing
def regression_table(
    *fits: Reportable,
    names: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int = 3,
    intervals: bool | None = None,
    level: float = 0.95,
    stars: bool = False,
    rate_ratios: bool = False,
    caption: str | None = None,
) -> RegressionTable:
    """Fits side by side, as a paper shows them: the coefficients, and below those the counts and measures of fit.

    A Bayesian fit shows its posterior means. A dynamic fit shows the mean of each lasting path over the batches, and
    below that its lowest and highest value.

    Args:
        fits: One or more, of any kinds.
        names: The headings of their columns. By default they are numbered.
        labels: Your own words for terms, by their names or as the formula writes them. Labelled terms come first, in
            this order. The rows below the coefficients can be relabelled too.
        digits: The decimals. A coefficient gets more if its standard error would otherwise be shown as 0.
        intervals: Show intervals in place of standard errors. By default that is done for rate ratios only.
        level: Of the intervals.
        stars: Mark p-values under 0.05, 0.01 and 0.001.
        rate_ratios: Show exp(coefficient), and leave out the baseline.
        caption: The table's title.

    Returns:
        The table, which can be saved as LaTeX, Word, HTML or Markdown.

    Example:
        >>> table = rt.regression_table(fit, dynamic, labels={"inertia": "Repetition"}, stars=True)
        >>> table.table()["term"][0]
        'Repetition'
    """
    if not fits or not all(isinstance(each, Reportable) for each in fits):
        raise RemtideError("regression_table takes one or more fits, each as an argument of its own.")
    header = [f"({number})" for number in range(1, len(fits) + 1)] if names is None else list(map(str, names))
    if isinstance(names, str) or len(header) != len(fits) or len({"term", *header}) <= len(fits):
        raise RemtideError(f"names must give each of the {len(fits)} fits a name of its own, other than 'term'.")
    if not isinstance(labels, Mapping | None):
        raise RemtideError(f'labels must be a dictionary, such as {{"inertia": "Repetition"}}, not {labels!r}.')
    tail(level)  # which checks it
    shows_intervals = rate_ratios if intervals is None else intervals
    style = Style(check_count("digits", digits, 0, _MOST_DIGITS), shows_intervals, stars, rate_ratios, level)
    wording = _Wording(labels or {})

    steps: dict[str, list[Reportable | None]] = {
        "Who receives" if fits[0]._specification.chooses_sets else "How events start": list(fits)
    }
    for name, title in TITLES.items():
        if any(name in each._companions for each in fits):
            steps[title] = [each._companions.get(name) for each in fits]
    rows = []
    for title, own in steps.items():
        rows += _rows_of_terms(title, own, style, wording)
        rows += _rows_of_measures(title if len(steps) > 1 else _FIT, own, style, wording)
    wording.require_all_used()
    return RegressionTable(Sheet(header, rows, len(steps) > 1, caption and str(caption), _notes(fits, style)))


class _Wording:
    """The user's labels, and which of them have been used."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        self._given = {without_layout(str(key)): (str(key), str(label)) for key, label in labels.items()}
        self._seen: list[str] = []

    def key(self, *names: str) -> str | None:
        """That of the first of these names which has a label."""
        self._seen += names
        return next((key for key in map(without_layout, names) if key in self._given), None)

    def label(self, *names: str, otherwise: str) -> str:
        key = self.key(*names)
        return otherwise if key is None else self._given[key][1]

    def rank(self, *names: str) -> int:
        key = self.key(*names)
        return len(self._given) if key is None else list(self._given).index(key)

    def require_all_used(self) -> None:
        seen = {*map(without_layout, self._seen), "baseline"}
        if unknown := [name for key, (name, _) in self._given.items() if key not in seen]:
            raise RemtideError(
                f"labels names {listing(unknown)}, which the table has no row for. {suggestion(unknown[0], self._seen)}"
            )


def _rows_of_terms(group: str, fits: list[Reportable | None], style: Style, wording: _Wording) -> list[Row]:
    """Terms share a row if their formulas write them alike. Those that differ only in their options are told apart."""
    columns = [{each.written: each for each in table_cells.entries(fit, style)} if fit else {} for fit in fits]
    shortest: dict[str, Entry] = {}
    for column in columns:
        for written, entry in column.items():
            shortest[written] = min(shortest.get(written, entry), entry, key=lambda each: len(each.name))
    uses = Counter(entry.name for entry in shortest.values())
    rows = []
    for entry in sorted(shortest.values(), key=lambda each: wording.rank(each.written, each.name)):
        label = wording.label(
            entry.written, entry.name, otherwise=entry.name if uses[entry.name] == 1 else entry.written
        )
        rows.append(
            Row(group, label, [column[entry.written].cell if entry.written in column else "" for column in columns])
        )
    return rows


def _rows_of_measures(group: str, fits: list[Reportable | None], style: Style, wording: _Wording) -> list[Row]:
    columns = []
    for fit in fits:
        spreads = table_cells.spreads(fit, style).items() if fit else ()
        columns.append({form.format(wording.label(term, otherwise=term)): cell for (form, term), cell in spreads})
    of_fit = [table_cells.measures(fit) if fit else {} for fit in fits]
    rows = []
    for part in (columns, of_fit):
        for name in dict.fromkeys(name for column in part for name in column):
            cells = [column.get(name, "") for column in part]
            label = wording.label(name, otherwise=name)
            if any(cells) and not (name in _ALIKE_UNSAID and set(cells) <= set(_USUAL)):
                rows.append(Row(group, label, cells))
    return rows


def _notes(fits: Sequence[Reportable], style: Style) -> str:
    kinds = {each._kind for each in fits}
    sentences = ["Rate ratios" if style.rate_ratios else "Coefficients (log rate ratios)"]
    if kinds & {"static", "Bayesian"}:
        in_brackets = f"{100 * style.level:g}% intervals in brackets"
        sentences[0] += f", with {in_brackets if style.intervals else 'standard errors in parentheses'}"
    if "Bayesian" in kinds:
        sentences.append(
            "Bayesian fits show posterior means, with "
            + ("credible intervals" if style.intervals else "standard deviations")
        )
    if "dynamic" in kinds:
        sentences.append(
            "Dynamic fits show the mean of the lasting level over the batches, and its range, which is not an "
            f"interval. They get no stars. {CHANGES} changes over time, p \N{LESS-THAN OR EQUAL TO} 0.05"
        )
    if style.stars and kinds & {"static", "Bayesian"}:
        sentences.append(", ".join(f"{'*' * count} p < {limit}" for count, limit in enumerate(STARS, 1)))
        if "Bayesian" in kinds:
            sentences[-1] += ", where for a posterior p is twice the chance of the opposite sign"
    return ". ".join(sentences) + "."
