"""`scan_events`: files that are larger than memory.

The file is read in pieces and its coded events go to a temporary file, which is then mapped. A dynamic
fit touches only the batches it is working on.
"""

import io
import mmap
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from remtide.events import tables
from remtide.events.clock import DAY, Clock
from remtide.events.events import EVENT, Events
from remtide.events.reading import (
    Rows,
    blank_events,
    expected_columns,
    merged_reading,
    settle_clock,
    table_rows,
    with_rows,
)
from remtide.events.tables import Table
from remtide.events.times import TimeOptions
from remtide.support.errors import RemtideError
from remtide.support.progress import track

PIECE_ROWS = 250_000


def scan_events(
    source: Any,
    time: str | None = None,
    sender: str | None = None,
    receiver: str | None = None,
    weight: str | None = None,
    type: str | None = None,
    directed: bool = True,
    resolution: Any = None,
    actors: Any = None,
    dyads: Any = None,
    *,
    context: Any = None,
    time_format: str | None = None,
    timezone: str | None = None,
    split_receivers: str | None = None,
    self_loops: bool = False,
    two_mode: bool = False,
) -> Events:
    """Like `read_events`, for Parquet or UTF-8 CSV files in time order that need not fit in memory.

    It takes 32 bytes an event in the temporary folder, and keeps none of the other columns.
    """
    columns = {"time": time, "sender": sender, "receiver": receiver, "weight": weight, "type": type}
    sources = source if isinstance(source, list | tuple) else [source]
    if not sources or not all(isinstance(each, str | os.PathLike) for each in sources):
        raise RemtideError("scan_events reads files. For a data frame, use read_events.")
    paths = [path for each in sources for path in tables.matching_paths(each)]

    def pieces(label: str, form: str | None) -> Iterator[Rows]:
        for path in paths:
            for table in track(_pieces(path, expected_columns(columns)), label, None):
                rows = table_rows(table, columns, TimeOptions(form, timezone), split_receivers)
                form = rows.reading.options.get("time_format") or form
                rows = replace(rows, frame=rows.frame.drop("rest", strict=False))
                yield rows if self_loops or two_mode else rows.without_self_loops()

    survey, extremes = _survey(pieces("Surveying the file", time_format))
    clock, _ = settle_clock(survey.clock, extremes, resolution)
    attributes = {"actors": actors, "dyads": dyads, "context": context}
    blank = blank_events(replace(survey, clock=clock), attributes, directed, self_loops, two_mode)
    with tempfile.TemporaryFile() as spool:
        waiting = None
        for rows in pieces("Coding the events", survey.reading.options.get("time_format")):
            if rows.frame.height:
                times = rows.frame["time"].to_numpy()
                frame = rows.frame.with_columns(
                    time=clock.tick_start(times if clock.timezone else rows.clock.wall(times))
                )
                frame = frame if waiting is None else pl.concat([waiting, frame])
                # The last time point may go on in the next piece, and its events are put in order together.
                waiting = frame.filter(pl.col("time") == pl.col("time").max())
                with_rows(blank, replace(rows, frame=frame.head(frame.height - waiting.height))).records.tofile(spool)
        assert waiting is not None
        with_rows(blank, replace(survey, frame=waiting)).records.tofile(spool)
        spool.flush()
        mapped = mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_COPY)
    return replace(blank, records=np.ndarray(len(mapped) // EVENT.itemsize, EVENT, mapped), reading=survey.reading)


def _survey(pieces: Iterator[Rows]) -> tuple[Rows, Any]:
    """Rows that name every actor and type, and enough of the times to settle the clock."""
    kept: Rows | None = None
    reading, times, latest = None, [], -np.inf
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
        frame = rows.frame if kept is None else pl.concat([kept.frame, rows.frame])
        firsts = (pl.col(name).is_first_distinct() for name in ("sender", "receiver", "type") if name in frame.columns)
        kept = replace(rows, frame=frame.filter(pl.any_horizontal(firsts)))
    if kept is None or reading is None:
        raise RemtideError("There are no events in the file.")
    return replace(kept, reading=reading), np.concatenate(times)


def _least_round(clock: Clock, times: Any) -> int:
    """A time that is not at midnight, if there is one."""
    return int(np.argmax(clock.wall(times) % DAY))


def _pieces(path: Path, expected: list[str]) -> Iterator[Table]:
    row = 1
    with tables.failures_named(path):
        if path.suffix.lower() in (".parquet", ".pq"):
            scan = pl.scan_parquet(path, glob=False)
            for first in range(0, scan.select(pl.len()).collect().item(), PIECE_ROWS):
                yield tables.from_frame(scan.slice(first, PIECE_ROWS).collect(), path.name, first + 1)
            return
        with tables.OPENERS.get(path.suffix.lower(), open)(path, "rb") as raw:
            text, header, layout = io.TextIOWrapper(raw, "utf-8-sig"), None, None
            while piece := text.read(24 * PIECE_ROWS) + text.readline():
                while piece.count('"') % 2 and len(piece) < 48 * PIECE_ROWS and (line := text.readline()):
                    piece += line
                if "\0" in piece:
                    raise RemtideError(f"{path.name} is not UTF-8 text or Parquet. Save it so, or use read_events.")
                layout = layout or tables.csv_layout(piece[: tables.SAMPLE_CHARACTERS], path.name)
                cells = tables.read_cells(piece, layout, path.name)
                skip = 0 if header else tables.header_row(cells, path.name, expected) + 1
                header = header or cells.row(skip - 1)
                yield tables.named(cells.slice(skip), header, path.name, row + skip, layout.delimiter)
                row += cells.height


def _mapping(events: Events) -> mmap.mmap | None:
    owner = events.records
    while isinstance(owner, np.ndarray):
        owner = owner.base  # type: ignore[assignment]
    return owner if isinstance(owner, mmap.mmap) else None


def is_spooled(events: Events) -> bool:
    return _mapping(events) is not None


def release(events: Events) -> None:
    """Give back the pages of a scanned file that have been read."""
    if (mapped := _mapping(events)) is not None and hasattr(mmap, "MADV_DONTNEED"):
        mapped.madvise(mmap.MADV_DONTNEED)
