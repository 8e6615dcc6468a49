"""A static fit, with the default errors, of a file of 30 million events that is never in memory whole.

python benchmarks/streaming.py [MILLIONS]
"""

import sys
import tempfile
from pathlib import Path

import polars as pl
from common import LOG_TERMS, heavy_tailed, peak_megabytes, show, timed
from scale import alone

import remtide as rt

DYADS_FROM = 1_000_000  # the events of the network whose dyads all later ones have too
ACTORS = 10_000


def write_events(folder, millions):
    """The same dyads, shuffled again and again."""
    base = heavy_tailed(DYADS_FROM, ACTORS)
    for copy in range(millions * 10**6 // DYADS_FROM):
        shuffled = base.sample(fraction=1, shuffle=True, seed=copy)
        shuffled.with_columns(time=pl.int_range(pl.len()) + copy * DYADS_FROM + 0.5).write_parquet(
            folder / f"{copy:03}.parquet"
        )


def measure(folder):
    scanning, events = timed(lambda: rt.scan_events(sorted(folder.iterdir())))
    fitting, fit = timed(lambda: rt.fit(events, LOG_TERMS))
    return {
        "events": len(events),
        "scanning s": scanning,
        "fitting s": fitting,
        "errors": fit.errors,
        "peak MB": peak_megabytes(),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        alone(write_events, Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 30)
        show([alone(measure, Path(scratch))])
