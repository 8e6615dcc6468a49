"""Reading a column that says which rows are one message, or one meeting."""

from dataclasses import replace

import polars as pl

from remtide.data.rows import Rows, origin_in_words
from remtide.support import limits
from remtide.support.errors import RemtideError, option

_BYTES_PER_PAIR = 300


def _message_key(frame: pl.DataFrame) -> list[str]:
    """The columns that tell messages apart, since two sequences may use the same id."""
    return [name for name in ("sequence", "message") if name in frame.columns]


def with_messages_checked(rows: Rows, is_meeting: bool) -> Rows:
    """The rows of a named column of messages, in which nobody is listed twice."""
    key = _message_key(rows.frame)
    what = "meeting" if is_meeting else "message"
    for column in ("time",) if is_meeting else ("time", "sender"):
        differing = rows.frame.filter(pl.col(column) != pl.col(column).first().over(key))
        if differing.height:
            row = differing.row(0, named=True)
            raise RemtideError(
                f"{origin_in_words(row['origin'])}: {what} {row['message']!r} has another {column} than in its first "
                f"row. Give each {what} an id of its own"
                + ("." if is_meeting else f", or leave out {option('message')}.")
            )
    return rows.keep(pl.struct(*key, "receiver").is_first_distinct(), f"listed twice in one {what}")


def pairs_of_participants(rows: Rows) -> Rows:
    """From a row for each participant, whose name is both its sender and its receiver, to one for each pair."""
    key = _message_key(rows.frame)
    rows = rows.keep(pl.len().over(key) > 1, "alone in a meeting")
    frame = rows.frame.sort(*key, "sender")
    sizes = frame.group_by(key).len()["len"].cast(pl.Float64)
    pairs = float((sizes * (sizes - 1) / 2).sum())
    limits.require_memory(
        _BYTES_PER_PAIR * pairs, f"The {pairs:,.0f} pairs who meet", "Leave out the very largest meetings."
    )
    # All pairs take the weight and the type of the meeting's first row, as they must agree.
    shared = [pl.col(name).first().over(key) for name in ("weight", "type") if rows.has(name)]
    paired = frame.with_columns(shared).drop("receiver").join(frame.select(*key, "receiver"), on=key)
    return replace(rows, frame=paired.filter(pl.col("sender") < pl.col("receiver")))


def message_numbers(frame: pl.DataFrame, is_meeting: bool) -> pl.Series:
    """Each row's number among the messages of its time and sender, or among the meetings of its time."""
    within = ["time"] if is_meeting else ["time", "sender"]
    key = pl.struct(_message_key(frame))
    return frame.select((key.rank("dense") - 1).over(within)).to_series()
