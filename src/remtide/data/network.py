"""A network without its events: the actors, the clock and the attributes."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from remtide.data.clock import Clock
from remtide.data.observation import Observation
from remtide.data.roster import Roster
from remtide.support.arrays import Array

_TABLE_FIELDS = {"actors": "actor_table", "dyads": "dyad_table", "context": "context_table"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Network:
    """All that the engine needs beside the events themselves, and so all that a worker on another machine is sent."""

    roster: Roster
    clock: Clock
    directed: bool = True
    self_loops: bool = False
    weighted: bool = False
    types: tuple[str, ...] = ()
    observation: Observation = field(default_factory=Observation)
    actor_table: pl.DataFrame | None = None
    dyad_table: pl.DataFrame | None = None
    context_table: pl.DataFrame | None = None
    table_sets_roster: bool = True  # everyone in the actors table is at risk, with events or without
    means: dict[str, dict[str, float]] | None = None  # by table and attribute, if unknown values are filled in

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """The attribute tables that there are, by the option that takes them."""
        return {kind: table for kind, name in _TABLE_FIELDS.items() if (table := getattr(self, name)) is not None}

    def with_table(self, kind: str, table: pl.DataFrame) -> Self:
        changed: dict[str, Any] = {_TABLE_FIELDS[kind]: table}
        return replace(self, **changed)

    def pair_names(self, senders: Array, receivers: Array) -> list[pl.Series]:
        """Sender and receiver columns. An undirected pair has the lesser name first."""
        if not self.directed:
            in_order = self.roster.name_rank[senders] <= self.roster.name_rank[receivers]
            senders, receivers = np.where(in_order, [senders, receivers], [receivers, senders])
        names = self.roster.names
        return [names.gather(senders).alias("sender"), names.gather(receivers).alias("receiver")]
