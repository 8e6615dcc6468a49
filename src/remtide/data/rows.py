"""Events that have been read, with their actors still by name."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from remtide.data.clock import Clock
from remtide.data.events import Reading
from remtide.support.errors import RemtideError

LENGTHENED = (
    "The clock is coarse, so events that end within a tick are taken to last until its end. "
    "A model of their ends cannot see the shorter durations."
)
_ROUNDING = 1e-6  # of a duration


@dataclass(frozen=True)
class Rows:
    """The frame has time, sender and receiver, and any of these:

    weight, type, sequence: as the file has them
    end: the time at which the event stops holding its dyad
    message: any value that the rows of one message share
    listed: all the receivers that its row of the file named, as one text
    origin: a struct of the source and the number of the row, for errors that compare rows
    rest: a struct of the file's other columns
    """

    frame: pl.DataFrame
    clock: Clock
    reading: Reading

    def has(self, column: str) -> bool:
        return column in self.frame.columns

    def keep(self, condition: pl.Expr, reason: str) -> "Rows":
        kept = self.frame.filter(condition)
        return Rows(kept, self.clock, self.reading.without(self.frame.height - kept.height, reason))

    def noting(self, note: str) -> "Rows":
        return replace(self, reading=self.reading.noting([note]))

    def without_self_loops(self) -> "Rows":
        return self.keep(pl.col("sender") != pl.col("receiver"), "self-loops")

    def require_events(self) -> "Rows":
        if not self.frame.height:
            raise RemtideError(
                f"There are no events in {', '.join(self.reading.sources)}. {self.reading.left_out_in_words()}"
            )
        return self

    def on(self, clock: Clock) -> "Rows":
        """On a clock that has been settled. An event holds every tick that it reaches into."""

        def readings(column: str) -> np.ndarray:
            times = self.frame[column].to_numpy()
            return times if clock.timezone else self.clock.wall(times)

        times = readings("time")
        columns = {"time": clock.tick_start(times)}
        is_lengthened = False
        if self.has("end"):
            ends = readings("end")
            columns["end"] = np.where(ends > times, clock.next_tick(ends), columns["time"])
            is_lengthened = bool((columns["end"] - ends > _ROUNDING * (ends - times))[ends > times].any())
        rows = replace(self, frame=self.frame.with_columns(**columns), clock=clock)
        return rows.noting(LENGTHENED) if is_lengthened else rows


def origin_in_words(origin: dict[str, object]) -> str:
    return f"{origin['source']}, row {origin['row']:,}"
