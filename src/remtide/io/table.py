"""A table of named columns that knows where each row came from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
import polars as pl

from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, listing, option, suggestion

USUAL_COLUMNS = {
    "time": ("time", "timestamp", "datetime", "date"),
    "sender": ("sender", "from", "source", "actor1", "src"),
    "receiver": ("receiver", "to", "target", "actor2", "recipient", "dst"),
    "actor": ("actor", "id", "name", "node"),
    "sequence": ("sequence",),
    "start": ("start", "begin", "from"),
    "end": ("end", "stop", "to", "until"),
}


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    source: str
    rows: Array  # each row's number, as a spreadsheet shows it
    separator: str | None = None  # this and the encoding are known for text files
    encoding: str | None = None
    comments: int = 0  # the comment lines that stood among the rows
    labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)  # of the codes in a Stata or SPSS column
    folder: str = ""  # the name of the one that holds the file

    @staticmethod
    def of(frame: pl.DataFrame, source: str, first_row: int = 1) -> "Table":
        return Table(frame, source, np.arange(first_row, first_row + frame.height))

    @property
    def titled(self) -> list[str]:
        """The columns that have a name of their own."""
        return [name for position, name in enumerate(self.frame.columns) if name not in ("", untitled(position))]

    @property
    def sheet(self) -> str | None:
        """Its own name, if it is one of several sheets or objects in a file."""
        found = re.search(r" \((?:sheet )?(.*)\)$", self.source)
        return found[1] if found else None

    @property
    def how_read(self) -> tuple[str, ...]:
        if self.encoding is None:
            return ()
        between = {"\t": "tabs", " ": "spaces"}.get(str(self.separator), repr(self.separator))
        return (f"The text was read as {self.encoding}, with {between} between the cells.",)

    def labelled(self, *columns: str) -> "Table":
        """With labels for the codes of all these columns or of none, so that a name is spelled alike in each.

        Labels stand for codes only if every code has one of its own. Otherwise they mark a few special values.
        """
        relabelled = []
        for column in columns:
            labels = self.labels.get(column)
            if not labels:
                return self
            used = {code: labels.get(code) for code in self.frame[column].drop_nulls().unique().sort()}
            if len(set(used.values()) - {None}) < len(used):
                return self
            relabelled.append(pl.col(column).replace_strict(used, return_dtype=pl.Enum(list(map(str, used.values())))))
        return replace(
            self,
            frame=self.frame.with_columns(relabelled),
            labels={name: each for name, each in self.labels.items() if name not in columns},
        )

    def keep(self, mask: pl.Series) -> "Table":
        return self if mask.all() else replace(self, frame=self.frame.filter(mask), rows=self.rows[mask.to_numpy()])

    def refuse(self, bad: pl.Series, column: str, problem: str, error: type[RemtideError] = RemtideError) -> None:
        """Name the first bad row, if there is one. In `problem`, {cell} stands for what the column holds there."""
        if len(found := bad.arg_true()):
            cell = repr(self.frame[column][found[0]])
            raise error(f"{self.source}, row {self.rows[found[0]]:,}: {problem.replace('{cell}', cell)}")

    def find(self, names: Sequence[str]) -> str | None:
        """The first of these columns that is here, whatever its case and punctuation."""
        for name in names:
            if name in self.frame.columns:
                return name
            matches = [column for column in self.frame.columns if folded(column) == folded(name)]
            if len(matches) > 1:
                raise RemtideError(f"{self.source} has several columns like {name!r}: {listing(matches)}.")
            if matches:
                return matches[0]
        return None

    def column(self, role: str, given: str | int | None = None, can_be_given: bool = False) -> str:
        """The column that plays a role: by its name, by its position, or else by one of the usual names."""
        columns = self.frame.columns
        if found := self.find(USUAL_COLUMNS[role] if given is None else [str(given)]):
            return found
        if isinstance(given, int) and 0 <= given < len(columns):
            return columns[given]
        if given is None:
            self.refuse_without(role, can_be_given)
        hint = f"Its {len(columns)} columns count from 0." if isinstance(given, int) else suggestion(given, columns)
        raise RemtideError(f"{self.source} has no column {given!r} for the {role}. {hint}")

    def refuse_without(self, role: str, can_be_given: bool = False) -> NoReturn:
        columns = listing(self.frame.columns, 15)
        if any(re.match(r"\d[\d.:/-]*( |T|$)", name) for name in self.frame.columns):
            positions = ", ".join(option(name, at) for at, name in enumerate(("time", "sender", "receiver")))
            by_position = f", or count its columns from 0, as in {positions}" if can_be_given else ""
            raise RemtideError(f"{self.source} seems to have no header: it begins {columns}. Add one{by_position}.")
        by_option = f", or name it with {option(role)}" if can_be_given else ""
        raise RemtideError(f"{self.source} has no {role} column among {columns}. Call one {role!r}{by_option}.")


def untitled(position: int) -> str:
    return f"column {position}"


def folded(name: str) -> str:
    return re.sub(r"[\s_.#%-]", "", name.casefold())


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Frames one under the other. An ordered category keeps its order, and gains any new levels at its end."""
    orders = {name: kind for frame in frames[::-1] for name, kind in frame.schema.items() if isinstance(kind, pl.Enum)}
    whole = pl.concat([frame.cast({pl.Enum: pl.String}) for frame in frames], how="diagonal_relaxed")
    for name, order in orders.items():
        levels = pl.concat([order.categories, whole[name].drop_nulls().unique().sort()])
        whole = whole.cast({name: pl.Enum(levels.unique(maintain_order=True))})
    return whole
