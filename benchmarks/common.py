"""What the benchmarks share. Real data are looked for in REMTIDE_DATA, and R as RSCRIPT or on the PATH."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from remtide.report.text import text_table

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "examples"))
os.environ.setdefault("REMTIDE_QUIET", "1")

CORES = 2
LOG_TERMS = " + ".join(
    f'{name}(scaling="log")' for name in ("inertia", "reciprocity", "outdegreeSender", "indegreeReceiver")
)


def data(name):
    """The path of a third-party file, or None with a word on why it is skipped."""
    path = Path(os.environ.get("REMTIDE_DATA", HERE.parent.parent / "shared" / "data")) / name
    if not path.exists():
        print(f"Skipping what needs {name}: set REMTIDE_DATA to the folder that holds it.")
    return path if path.exists() else None


def timed(function, repeats=1):
    """The median seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds), result


def peak_megabytes():
    """Of this process. Linux only."""
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1024


def run_r(script, packages, table, *arguments):
    """Run a peer's script on a table, and return the table that it writes; None where R or a package is missing."""
    rscript = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    loading = "; ".join(f"library({package})" for package in packages)
    if not rscript or subprocess.run([rscript, "-e", loading], capture_output=True).returncode:
        print(f"R with {', '.join(packages)} is not installed here, so it is not timed.")
        return None
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "given.csv"), Path(folder, "found.csv")
        table.write_csv(given)
        command = [rscript, HERE / script, given, found, *map(str, arguments)]
        subprocess.run(
            command, check=True, stdout=subprocess.DEVNULL, env={**os.environ, "OMP_NUM_THREADS": str(CORES)}
        )
        return pl.read_csv(found, null_values="NA")


def coded(events):
    """For the R packages: seconds from 60 before the first event, and actors as numbers."""
    records = events.records
    return pl.DataFrame(
        {
            "time": records["time"] - records["time"][0] + 60,
            "actor1": records["sender"] + 1,
            "actor2": records["receiver"] + 1,
        }
    )


def heavy_tailed(events, actors, seed=1):
    """Actors whose activity has a Pareto tail (index 1.5), linked in proportion to it.

    There is one dyad for every four events; dyads differ in their rates, and three in ten events are replies.
    """
    rng = np.random.default_rng(seed)
    activity, strength = 1 + rng.pareto(1.5, actors), rng.lognormal(0, 1.5, events // 4)
    dyads = rng.choice(actors, (2, events // 4), p=activity / activity.sum())
    ends = dyads[:, rng.choice(events // 4, events, p=strength / strength.sum())]
    senders, receivers = np.where(rng.random(events) < 0.3, ends[::-1], ends)
    return pl.DataFrame({"time": np.cumsum(rng.exponential(1, events)), "sender": senders, "receiver": receivers})


def show(rows):
    print(text_table(pl.DataFrame(rows, infer_schema_length=None)), end="\n\n", flush=True)
