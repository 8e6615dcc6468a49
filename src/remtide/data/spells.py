"""Stretches of time in which actors are present, or dyads are at risk."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from remtide.support.arrays import Array, within_runs


@dataclass(frozen=True, eq=False)
class Spells:
    """Each is [enter, leave) for one owner. They are in order of owner and time, and an owner's never touch."""

    owner: Array
    enter: Array
    leave: Array

    @staticmethod
    def open_from(owners: Array, enter: float | Array = -np.inf) -> "Spells":
        """One for each of these owners, who are in order, that never ends."""
        return Spells(owners, np.zeros(len(owners)) + enter, np.full(len(owners), np.inf))

    @staticmethod
    def of(owner: Array, enter: Array, leave: Array, depth: int = 1) -> "Spells":
        """The times that at least `depth` of an owner's stretches cover. They may overlap, and come in any order."""
        lasting = enter < leave
        owners = np.tile(owner[lasting].astype(np.int64), 2)
        times = np.concatenate([enter[lasting], leave[lasting]])
        order = np.lexsort((times, owners))
        owners = owners[order]
        times = times[order]
        cover = np.cumsum(np.where(order < lasting.sum(), 1, -1))
        # Of an owner's changes at one time, only the state after the last one counts.
        last = np.ones(len(times), bool)
        last[:-1] = (owners[1:] != owners[:-1]) | (times[1:] != times[:-1])
        switch = np.diff((cover[last] >= depth).astype(int), prepend=0)
        return Spells(owners[last][switch > 0], times[last][switch > 0], times[last][switch < 0])

    @staticmethod
    def listed(owner: Array, table: pl.DataFrame) -> "Spells":
        """From a table's columns enter and leave, either of which may be absent or have empty cells.

        An entry alone lasts until the owner's next exit, and an exit alone closes its latest entry. An owner with
        neither is always there.
        """
        edges = {
            side: table[side].fill_null(never) if side in table.columns else never
            for side, never in (("enter", -np.inf), ("leave", np.inf))
        }
        rows = pl.DataFrame({"owner": owner}).with_columns(**edges).unique()
        stated = {side: pl.col(side).is_finite() for side in ("enter", "leave")}
        parts = [
            rows.filter((stated["enter"] & stated["leave"]) | ~pl.any_horizontal(*stated.values()).any().over("owner"))
        ]
        for side, other, strategy, never in (
            ("enter", "leave", "forward", np.inf),
            ("leave", "enter", "backward", -np.inf),
        ):
            alone = rows.filter(stated[side], ~stated[other]).drop(other).sort(side)
            others = rows.filter(stated[other]).select("owner", other).sort(other)
            paired = alone.join_asof(
                others, left_on=side, right_on=other, by="owner", strategy=strategy,  # type: ignore[arg-type]
                allow_exact_matches=False, check_sortedness=False,
            )  # fmt: skip
            parts.append(paired.with_columns(pl.col(other).fill_null(never)).select(rows.columns))
        whole = pl.concat(parts)
        return Spells.of(whole["owner"].to_numpy(), whole["enter"].to_numpy(), whole["leave"].to_numpy())

    def __or__(self, other: "Spells") -> "Spells":
        return self._covered_with(other, 1)

    def __and__(self, other: "Spells") -> "Spells":
        return self._covered_with(other, 2)

    def _covered_with(self, other: "Spells", depth: int) -> "Spells":
        owner = np.concatenate([self.owner, other.owner])
        return Spells.of(
            owner, np.concatenate([self.enter, other.enter]), np.concatenate([self.leave, other.leave]), depth
        )

    def always(self, owners: int) -> bool:
        """Whether each of so many owners is there all the time."""
        return len(self.owner) == owners and bool(np.isinf(self.enter).all() and np.isinf(self.leave).all())

    def where(self, chosen: Array) -> "Spells":
        return Spells(self.owner[chosen], self.enter[chosen], self.leave[chosen])

    def within(self, start: float | Array = -np.inf, end: float | Array = np.inf) -> "Spells":
        cut = Spells(self.owner, np.maximum(self.enter, start), np.minimum(self.leave, end))
        return cut.where(cut.enter < cut.leave)

    def take(self, owners: Array) -> "Spells":
        """Those of these owners, who are numbered anew by their position here. One may come several times."""
        first = np.searchsorted(self.owner, owners)
        counts = np.searchsorted(self.owner, owners, "right") - first
        chosen = np.repeat(first, counts) + within_runs(counts)
        return Spells(np.repeat(np.arange(len(owners)), counts), self.enter[chosen], self.leave[chosen])

    def first_entries(self, owners: int, start: float = -np.inf) -> Array:
        """When each owner is first there from `start` on, or infinity."""
        later = self.within(start)
        first = np.full(owners, np.inf)
        np.minimum.at(first, later.owner, later.enter)
        return first

    def hold(self, owners: Array, times: Array) -> Array:
        """Whether each of these owners is there at its time."""
        # Complex numbers sort by their real part and then their imaginary one, here by owner and then by time.
        keys = np.column_stack([self.owner, self.enter]).view(complex).ravel()
        latest = (
            np.searchsorted(keys, np.column_stack([owners, times]).astype(float).view(complex).ravel(), "right") - 1
        )
        return (np.append(self.owner, -1)[latest] == owners) & (times < np.append(self.leave, -np.inf)[latest])

    def count_at(self, times: Array) -> Array:
        return np.searchsorted(np.sort(self.enter), times, "right") - np.searchsorted(
            np.sort(self.leave), times, "right"
        )
