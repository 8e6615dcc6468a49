"""How actors of different sequences are kept apart: each is known by its sequence, a slash and its own name."""

import re
from collections import Counter
from pathlib import PurePosixPath

import polars as pl

from remtide.io.table import Table

_PREFIX = r"^((?s:[^\\/]|\\.)*)/"
FILE_SUFFIXES = r"(\.[A-Za-z][A-Za-z0-9]{0,7})+$"


def qualified(sequence: pl.Expr, name: pl.Expr) -> pl.Expr:
    """A slash in a sequence's own name is escaped, so no two actors can come out alike."""
    return sequence.str.replace_all(r"[\\/]", r"\$0") + "/" + name


def sequence_of(names: pl.Series) -> pl.Series:
    return names.str.extract(_PREFIX).str.replace_all(r"(?s)\\(.)", "$1").alias("sequence")


def own_names(names: pl.Series) -> pl.Series:
    return names.str.replace(_PREFIX, "")


def in_natural_order(names: pl.Series) -> pl.Series:
    """The distinct ones, with team 2 before team 10."""

    def key(name: str) -> list[object]:
        return [
            (len(part.lstrip("0")), part.lstrip("0"), part) if at % 2 else part
            for at, part in enumerate(re.split(r"([0-9]+)", name))
        ]

    return pl.Series(names.name, sorted(names.unique(), key=key), pl.String)


def names_of_files(tables: list[Table]) -> list[str]:
    """Each one's sheet, or its file without the suffix. Where those repeat, their folders or their places are used."""

    def plain(table: Table) -> str:
        return re.sub(FILE_SUFFIXES, "", PurePosixPath(table.source).name) if table.sheet is None else table.sheet

    for naming in (
        plain,
        lambda table: f"{table.folder}/{plain(table)}",
        lambda table: f"{table.folder}/{table.source}",
    ):
        names = [naming(table) for table in tables]
        if max(Counter(names).values()) == 1:
            return names
    return [str(number) for number in range(1, len(tables) + 1)]
