"""`scan_events`: files that are larger than memory.

The file is read in pieces and its coded events go to a temporary file, which is then mapped. A dynamic
fit touches only the batches it is working on.
"""

import mmap
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np
import polars as pl

from remtide.data.clock import DAY, Clock
from remtide.data.duration_rows import with_durations_checked, with_ends_snapped
from remtide.data.events import EVENT, Events
from remtide.data.options import ReadOptions, taking
from remtide.data.reading import (
    blank_events,
    merged_reading,
    settle_clock,
    table_rows,
    unasked_durations,
    with_ends_throughout,
    with_rows,
)
from remtide.data.rows import Rows
from remtide.io.sources import Request, read_tables
from remtide.io.table import stacked
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, option
from remtide.support.progress import track

PIECE_ROWS = 250_000


@taking(ReadOptions)
def scan_events(options: ReadOptions) -> Events:
    """Like `read_events`, for Parquet or text files in time order that need not fit in memory.

    It takes 40 bytes an event in the temporary folder, and keeps none of the other columns.

    Returns:
        The events, of which a dynamic fit holds only a few batches in memory at a time.

    Example:
        >>> events.table().write_parquet("events.parquet")
        >>> len(rt.scan_events("events.parquet")) == len(events)
        True
    """
    sources = options.source if isinstance(options.source, list | tuple) else [options.source]
    if not all(isinstance(each, str | os.PathLike) for each in sources):
        raise RemtideError("scan_events reads files. For a data frame, use read_events.")
    for name in ("sequence", "participant", "message", "join"):
        if name in options.columns or getattr(options, name) is True:
            raise RemtideError(f"{option(name)} compares rows from all over a file, so that has to be read whole.")
    survey, extremes = _survey(_pieces(options, "Surveying the file"))
    survey = with_ends_throughout(survey)
    clock = settle_clock(survey.clock, extremes, options.resolution)
    blank = blank_events(survey.on(clock), options)
    try:
        with tempfile.TemporaryFile() as spool:
            _write_records(blank, _pieces(_settled(options, survey), "Coding the events"), spool)
            # A private mapping would need memory and swap for all of it. Nothing is written to this shared one, but
            # an array that cannot be written to would have every kernel compiled again.
            mapped = mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_WRITE)
    except OSError as error:
        raise RemtideError(
            f"Cannot keep the events in a temporary file: {error.strerror or error}. They take {EVENT.itemsize} bytes "
            "each, on disk and of address space. Set TMPDIR to a folder with room."
        ) from error
    events = replace(blank, records=np.ndarray(len(mapped) // EVENT.itemsize, EVENT, mapped))
    events = with_durations_checked(events, None, unasked_durations(events, options))
    release(events.records)
    return events


def _pieces(options: ReadOptions, label: str) -> Iterator[Rows]:
    for table in track(read_tables(options.source, Request(options.sought, options.text, PIECE_ROWS)), label, None):
        rows = table_rows(table, options)
        options = _settled(options, rows)
        rows = replace(rows, frame=rows.frame.drop("rest", "origin", "listed", strict=False))
        yield rows if options.self_loops or options.two_mode else rows.without_self_loops()


def _settled(options: ReadOptions, rows: Rows) -> ReadOptions:
    """Later pieces read their times as these rows did."""
    form = rows.reading.options.get("time_format") or options.time_format
    return replace(options, time_format=form, date=rows.reading.options.get("columns", {}).get("date", options.date))


def _write_records(blank: Events, pieces: Iterator[Rows], spool: IO[bytes]) -> None:
    waiting = None
    for rows in (piece.on(blank.clock) for piece in pieces if piece.frame.height):
        rows = with_ends_snapped(rows) if blank.lasting else replace(rows, frame=rows.frame.drop("end", strict=False))
        frame = rows.frame if waiting is None else stacked([waiting.frame, rows.frame])
        # The last time point may go on in the next piece, and its events are put in order together.
        waiting = replace(rows, frame=frame.filter(pl.col("time") == pl.col("time").max()))
        spool.write(with_rows(blank, replace(rows, frame=frame.head(frame.height - waiting.frame.height))).records.data)
    assert waiting is not None
    spool.write(with_rows(blank, waiting).records.data)
    spool.flush()


def _survey(pieces: Iterator[Rows]) -> tuple[Rows, Array]:
    """Rows that name every actor and type, and enough of the times to settle the clock."""
    kept: Rows | None = None
    reading = None
    times = []
    latest = -np.inf
    for rows in pieces:
        reading = rows.reading if reading is None else merged_reading([reading, rows.reading])
        if not rows.frame.height:
            continue
        own = rows.frame["time"].to_numpy()
        if len(back := np.flatnonzero(np.diff(own, prepend=latest) < 0)):
            raise RemtideError(
                f"{rows.reading.sources[0]} is not in time order: {rows.clock.show(own[back[0]])} comes after a later "
                "time. Sort it, or read it whole with read_events."
            )
        latest = own[-1]
        times.append(own[[0, len(own) // 2, -1, _least_round(rows.clock, own)]])
        frame = rows.frame if kept is None else stacked([kept.frame, rows.frame])
        firsts = (pl.col(name).is_first_distinct() for name in ("sender", "receiver", "type") if name in frame.columns)
        lacks_its_end = pl.col("end").is_null() & pl.col("end").is_first_distinct() if "end" in frame.columns else False
        kept = replace(rows, frame=frame.filter(pl.any_horizontal(firsts) | lacks_its_end))
    if kept is None or reading is None:
        raise RemtideError("There are no events in the file.")
    return replace(kept, reading=reading), np.concatenate(times)


def _least_round(clock: Clock, times: Array) -> int:
    """The position of a time that is not at midnight, if there is one."""
    return int(np.argmax(clock.wall(times) % DAY))


def _mapping(records: Array) -> mmap.mmap | None:
    owner = records
    while isinstance(owner, np.ndarray):
        owner = owner.base  # type: ignore[assignment]
    return owner if isinstance(owner, mmap.mmap) else None


def is_spooled(records: Array) -> bool:
    return _mapping(records) is not None


def release(records: Array) -> None:
    """Give back the pages of a scanned file that have been read."""
    if (mapped := _mapping(records)) is not None and hasattr(mmap, "MADV_DONTNEED"):
        mapped.madvise(mmap.MADV_DONTNEED)
