"""Who the actors are, and when they are present."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from remtide.data.spells import Spells
from remtide.io.names import respelled
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, listing, option

SENDER = 0
RECEIVER = 1


@dataclass(frozen=True, eq=False)
class Roster:
    """An actor's code is its position here. In a two-mode network one name may stand in both modes."""

    names: pl.Series
    roles: Array  # [2, actors]: may send; may receive
    spells: Spells

    @staticmethod
    def of(names: pl.Series, receivers: pl.Series | None = None) -> "Roster":
        """One mode, or with `receivers` two."""
        everyone = (names if receivers is None else pl.concat([names, receivers])).alias("actor")
        roles = np.ones((2, len(everyone)), bool)
        if receivers is not None:
            roles[SENDER, len(names) :] = roles[RECEIVER, : len(names)] = False
        return Roster(everyone, roles, Spells.open_from(np.arange(len(everyone))))

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def two_mode(self) -> bool:
        return not self.roles.all()

    @cached_property
    def always_present(self) -> bool:
        return self.spells.always(len(self))

    @cached_property
    def name_rank(self) -> Array:
        return self.names.rank("ordinal").to_numpy()

    def spells_as(self, role: int) -> Spells:
        return self.spells.where(self.roles[role][self.spells.owner])

    def take(self, codes: Array) -> "Roster":
        return Roster(self.names.gather(codes), self.roles[:, codes], self.spells.take(codes))

    def joined_by(self, others: "Roster", since: float) -> "Roster":
        arrivals = Spells.open_from(len(self) + np.arange(len(others)), since)
        return Roster(
            pl.concat([self.names, others.names]), np.hstack([self.roles, others.roles]), self.spells | arrivals
        )

    def leaving(self, codes: Array, time: float) -> "Roster":
        return replace(self, spells=self.spells.within(end=np.where(np.isin(self.spells.owner, codes), time, np.inf)))

    def present_as_in(self, table: pl.DataFrame, since: float = -np.inf) -> "Roster":
        """From `since` on, those whom an actors table lists come and go as it says."""
        if not {"enter", "leave"} & set(table.columns):
            return self
        rows = (
            pl.DataFrame({"actor": self.names})
            .with_row_index("code")
            .join(table.select("actor", "^(enter|leave)$"), on="actor")
        )
        listed = Spells.listed(rows["code"].to_numpy(), rows)
        return replace(self, spells=self.leaving(rows["code"].to_numpy(), since).spells | listed.within(since))

    def enlisting(self, table: pl.DataFrame, two_mode: bool) -> "Roster":
        """These actors and all others of an actors table."""
        listed = table["actor"].unique().sort()
        if not two_mode:
            return Roster.of(pl.concat([self.names, listed]).unique().sort())
        modes = [self.names.filter(self.roles[role]) for role in (SENDER, RECEIVER)]
        if "mode" in table.columns:
            said = [table.filter(pl.col("mode").cast(pl.String) == word)["actor"] for word in ("sender", "receiver")]
            modes = [pl.concat(pair).unique().sort() for pair in zip(modes, said, strict=True)]
        roster = Roster.of(*modes)
        if len(unplaced := absent_from(roster.names, listed)):
            raise RemtideError(
                f"{listing(unplaced)} of the actors table had no events, so their mode is unknown. "
                f'Add a column "mode" that says "sender" or "receiver", '
                f"or leave them out with {option('roster', 'events')}."
            )
        return roster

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


def absent_from(known: pl.Series, names: pl.Series) -> pl.Series:
    """The distinct names that are not among the known ones, in order."""
    names = names.unique()
    return names.filter(~names.is_in(known.implode())).sort()
