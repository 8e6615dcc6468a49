"""A network without its events: the actors, the clock and the attributes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from remtide.data.clock import Clock
from remtide.data.observation import Observation
from remtide.data.roster import Roster
from remtide.data.sequence_names import in_natural_order, own_names, sequence_of
from remtide.support.arrays import Array, groups_of

_TABLE_FIELDS = {
    "actors": "actor_table",
    "dyads": "dyad_table",
    "context": "context_table",
    "sequences": "sequence_table",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Network:
    """All that the engine needs beside the events themselves, and so all that a worker on another machine is sent."""

    roster: Roster
    clock: Clock
    directed: bool = True
    self_loops: bool = False
    weighted: bool = False
    types: tuple[str, ...] = ()
    lasting: bool = False  # events have durations, and hold their dyads for those
    one_at_a_time: bool = False  # they hold their actors too
    messages: Literal["by time", "numbered", "meetings"] = "by time"  # what tells which events belong together
    was_exact: bool = False  # a fit made its clock coarse, which must not take the messages apart
    has_sequences: bool = False  # its actors then belong to separate histories, as `sequence_names` says
    part_of: "Part | None" = None  # for one of those histories by itself
    observation: Observation = field(default_factory=Observation)
    actor_table: pl.DataFrame | None = None
    dyad_table: pl.DataFrame | None = None
    context_table: pl.DataFrame | None = None
    sequence_table: pl.DataFrame | None = None
    table_sets_roster: bool = True  # everyone in the actors table is at risk, with events or without
    means: dict[str, dict[str, float]] | None = None  # by table and attribute, if unknown values are filled in

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """The attribute tables that there are, by the option that takes them."""
        return {kind: table for kind, name in _TABLE_FIELDS.items() if (table := getattr(self, name)) is not None}

    @property
    def bars_self_loops(self) -> bool:
        """Whether an actor's dyad with itself has to be taken out of the risk set. A two-mode network has none."""
        return not (self.self_loops or self.roster.two_mode)

    def with_table(self, kind: str, table: pl.DataFrame) -> Self:
        changed: dict[str, Any] = {_TABLE_FIELDS[kind]: table}
        return replace(self, **changed)

    @cached_property
    def sequence_names(self) -> pl.Series:
        return in_natural_order(sequence_of(self.roster.names))

    @cached_property
    def sequence_of_actor(self) -> Array:
        """[actor]: the position of its sequence among the names."""
        return sequence_of(self.roster.names).cast(pl.Enum(self.sequence_names)).to_physical().to_numpy().astype(int)

    @cached_property
    def code_in_sequence(self) -> Array:
        """[actor]: its position among the actors of its own sequence."""
        codes = np.empty(len(self.roster), np.int32)
        for actors in groups_of(self.sequence_of_actor, len(self.sequence_names)):
            codes[actors] = np.arange(len(actors))
        return codes

    def pair_names(self, senders: Array, receivers: Array) -> list[pl.Series]:
        """Sender and receiver columns. An undirected pair has the lesser name first."""
        if not self.directed:
            in_order = self.roster.name_rank[senders] <= self.roster.name_rank[receivers]
            senders, receivers = np.where(in_order, [senders, receivers], [receivers, senders])
        names = own_names(self.roster.names) if self.has_sequences else self.roster.names
        return [names.gather(senders).alias("sender"), names.gather(receivers).alias("receiver")]


@dataclass(frozen=True, eq=False)
class Part:
    """Where one sequence lies among all. Its attributes are coded there, so that all have the same categories."""

    whole: Network
    position: int  # among the sequences
    actors: Array  # their codes in the whole
    began: float = 0.0  # the time from which a fit counts its course

    @property
    def name(self) -> str:
        return self.whole.sequence_names[self.position]
