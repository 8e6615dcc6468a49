"""What is kept of a forecast's draws: how many events each dyad had in each batch."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from remtide.prediction.forecasting.origin import Origin
from remtide.support import limits
from remtide.support.arrays import Array

_BYTES_PER_ROW = 2 * 5 * 4  # the table is copied once while it is put together
_COLUMNS = ("draw", "batch", "sender", "receiver", "count")


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Batch 0 is the rest of the last one observed."""

    table: pl.DataFrame  # from `rows`, in the order of draw and batch. A dyad may have several rows in one.
    made: Array  # [draw, batch]: the events in the table
    limit: int  # of the events in a batch
    stopped_in: Array  # [draw]: the batch in which it exploded, or the number of batches
    blamed: list[str] = field(default_factory=list)  # for each draw that did
    bounded_share: float = 0.0

    @property
    def is_exploded(self) -> Array:
        """[draw, batch]: from the batch in which it was stopped on."""
        return np.arange(self.made.shape[1]) >= self.stopped_in[:, None]

    @cached_property
    def counts(self) -> Array:
        """[draw, batch]. One that has exploded counts as having reached the limit."""
        return np.where(self.is_exploded, self.limit, self.made)

    @property
    def exploded(self) -> Counter[str]:
        """How many draws were stopped, by what was to blame."""
        return Counter(self.blamed)

    def of_draw(self, draw: int) -> pl.DataFrame:
        first, beyond = self.table["draw"].search_sorted(pl.Series([draw, draw + 1], dtype=pl.Int32), "left")
        return self.table[first:beyond]


def rows(*columns: Array | int) -> pl.DataFrame:
    """From the draws, batches, senders, receivers and counts. A number stands for a whole column."""
    return pl.DataFrame([column.astype(np.int32) for column in np.broadcast_arrays(*columns)], _COLUMNS, orient="col")


def expected_events(origin: Origin, given: Array | None) -> int:
    """Roughly the events of one draw. It only sizes arrays and the check of memory."""
    return int(origin.run.counts[-12:].mean() * len(origin.batches) if given is None else given.sum())


def require_room(draws: int, events: float) -> None:
    limits.require_memory(
        _BYTES_PER_ROW * events * draws, f"{draws:,} draws of about {events:,.0f} events", "Ask for fewer draws."
    )
