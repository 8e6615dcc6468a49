"""Who the actors are, and how other tables' ids match their names."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, listing

SENDER, RECEIVER = 0, 1


@dataclass(frozen=True, eq=False)
class Roster:
    """An actor's code is its position here. In a two-mode network one name may stand in both modes."""

    names: pl.Series
    roles: Array  # [2, actors]: may send; may receive
    enter: Array
    leave: Array

    @staticmethod
    def of(names: pl.Series, receivers: pl.Series | None = None) -> "Roster":
        """One mode, or with `receivers` two."""
        everyone = (names if receivers is None else pl.concat([names, receivers])).alias("actor")
        roles = np.ones((2, len(everyone)), bool)
        if receivers is not None:
            roles[SENDER, len(names) :] = roles[RECEIVER, : len(names)] = False
        return Roster(everyone, roles, np.full(len(everyone), -np.inf), np.full(len(everyone), np.inf))

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def two_mode(self) -> bool:
        return not self.roles.all()

    @cached_property
    def name_rank(self) -> Array:
        return self.names.rank("ordinal").to_numpy()

    def take(self, codes: Array) -> "Roster":
        return Roster(self.names.gather(codes), self.roles[:, codes], self.enter[codes], self.leave[codes])

    def joined_by(self, others: "Roster", since: float) -> "Roster":
        return Roster(
            pl.concat([self.names, others.names]),
            np.hstack([self.roles, others.roles]),
            np.concatenate([self.enter, np.maximum(others.enter, since)]),
            np.concatenate([self.leave, others.leave]),
        )

    def leaving(self, codes: Array, time: float) -> "Roster":
        leave = self.leave.copy()
        leave[codes] = np.minimum(leave[codes], time)
        return replace(self, leave=leave)

    def codes(self, names: pl.Series, role: int) -> Array:
        """Each name's code in that role, or -1."""
        members = np.flatnonzero(self.roles[role])
        found = names.replace_strict(self.names.gather(members), members, default=-1, return_dtype=pl.Int32)
        return found.to_numpy()

    def require(self, names: pl.Series, role: int | None, source: str) -> Array:
        """Codes for ids that another table lists, all of which must be actors."""
        names = respelled(names, self.names)
        roles = (SENDER, RECEIVER) if role is None else (role,)
        codes = np.max([self.codes(names, each) for each in roles], axis=0)
        if (codes < 0).any():
            strangers = names.filter(codes < 0).unique(maintain_order=True)
            raise RemtideError(f"{source} names {listing(strangers)}, not among the actors.")
        return codes


def doubts_about(names: pl.Series) -> list[str]:
    """Names are taken as they are typed; these are the usual signs that some were not meant so."""
    names, notes = names.unique().sort(), []
    if len(lists := names.filter(names.str.contains(r";|@.*,.*@"))):
        notes.append(f"{lists[0]!r} is taken as one actor. If such cells list several, give split_receivers=.")
    if len(alike := names.filter(names.str.to_lowercase().is_duplicated())):
        notes.append(f"Names that differ only in case are different actors: {listing(alike.sort(), 4)}.")
    return notes


def respelled(ids: pl.Series, names: pl.Series) -> pl.Series:
    """Ids as the events spell them: a spreadsheet turns "007" into 7 and "3180.10" into 3180.1.

    Only ids and names that match nothing exactly are paired, and only one to one.
    """
    ids_left, names_left = ids.drop_nulls().unique(), names.unique()
    loose = [
        pl.DataFrame({side: own.filter(~own.is_in(other.implode()))})
        .with_columns(key=pl.col(side).str.extract(r"^0*(\d+(?:[.,]\d+)?)$").str.replace(",", "."))
        .with_columns(pl.col("key").str.replace(r"(\.\d*?)0+$", "$1").str.strip_suffix("."))
        .filter(pl.col("key").is_not_null() & pl.col("key").is_unique())
        for side, own, other in (("id", ids_left, names_left), ("name", names_left, ids_left))
    ]
    pairs = loose[0].join(loose[1], on="key")
    return ids.replace(pairs["id"], pairs["name"]) if pairs.height else ids
