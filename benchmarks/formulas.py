"""Each usual kind of formula on heavy-tailed networks, as multiples of the first release's fit of four log counts.

python benchmarks/formulas.py [EVENTS:ACTORS ...] [CASE ...]

The first release is taken from git. Every fit has a process of its own, so that its peak memory shows.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import HERE, LOG_TERMS, heavy_tailed, show

RELEASE = "fe30aa9"
SIZES = ["100000:1000", "300000:10000", "1000000:10000"]
HALF_LIVES_IN_THE_PERIOD = 20

# It runs under either version, so it shares nothing with this file. A first fit to part of the events compiles.
TIMING = """
import json, re, sys, time
import polars as pl
import remtide as rt

folder, formula, options = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
table, actors = (pl.read_parquet(f"{folder}/{name}.parquet") for name in ("events", "actors"))
rt.fit(rt.read_events(table.head(20_000), actors=actors), formula, **options)
events = rt.read_events(table, actors=actors)
began = time.perf_counter()
fit = rt.fit(events, formula, **options)
seconds = time.perf_counter() - began
peak = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
print(json.dumps({"seconds": seconds, "peak MB": peak, "loglik": fit.loglik}))
"""


def cases(events):
    """The events come one to a unit of time. Each case has its formula and its options."""
    fading = LOG_TERMS.replace('"log"', f'"log", half_life={events // HALF_LIVES_IN_THE_PERIOD}')
    of_receivers = LOG_TERMS.replace("outdegreeSender", "otp")
    return {
        "plain": (LOG_TERMS, {}),
        "same": (f'{LOG_TERMS} + same("team")', {}),
        "mix": (f'{LOG_TERMS} + mix("role")', {}),
        "difference": (f'{LOG_TERMS} + difference("age")', {}),
        "half_life": (fading, {}),
        "categories+half_life": (f'{fading} + same("team") + same("role")', {}),
        "std": (LOG_TERMS.replace('"log"', '"std"'), {}),
        "recency": (f"{LOG_TERMS} + recencyContinue()", {}),
        "otp": (f'{LOG_TERMS} + otp(scaling="log")', {}),
        "receiver+otp": (of_receivers, {"model": "receiver"}),
        "cluster": (LOG_TERMS, {"cluster": "sender"}),
        "random": (LOG_TERMS, {"random": True}),
        "default_errors": (LOG_TERMS, {"errors": "auto"}),
    }


def write_network(folder, events, actors):
    """Ten teams, three roles, and ages of which no two are alike."""
    rng = np.random.default_rng(2)
    attributes = {
        "actor": np.arange(actors),
        "team": rng.choice(list("abcdefghij"), actors),
        "role": rng.choice(list("xyz"), actors),
        "age": rng.uniform(20, 65, actors),
    }
    pl.DataFrame(attributes).write_parquet(folder / "actors.parquet")
    heavy_tailed(events, actors).write_parquet(folder / "events.parquet")


def timed_fit(folder, formula, options, source=None):
    environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    command = [sys.executable, "-c", TIMING, folder, formula, json.dumps(options)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    return {"failed": done.stderr.strip().rpartition("\n")[2][:100]} if done.returncode else json.loads(done.stdout)


def main(folder, sizes, wanted):
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=HERE.parent, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as release:
        release.extractall(folder, filter="data")
    for size in sizes:
        events, actors = map(int, size.split(":"))
        write_network(folder, events, actors)
        unit = timed_fit(folder, LOG_TERMS, {}, folder / "src")
        rows = [{"events": events, "actors": actors, "case": "first release", **unit, "ratio": 1.0}]
        for name, (formula, options) in cases(events).items():
            if name in wanted or not wanted:
                found = timed_fit(folder, formula, {"errors": "model"} | options)
                rows.append({"case": name, **found, "ratio": found.get("seconds", np.nan) / unit["seconds"]})
        show(rows)


if __name__ == "__main__":
    given_sizes = [argument for argument in sys.argv[1:] if ":" in argument]
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), given_sizes or SIZES, set(sys.argv[1:]) - set(given_sizes))
