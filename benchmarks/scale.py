"""Exact fits of large networks, each in a process of its own so that its peak memory shows.

python benchmarks/scale.py [--skip-largest]
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from common import LOG_TERMS, coded, data, heavy_tailed, peak_megabytes, run_r, show, timed

import remtide as rt


def measure(name, path, repeats):
    rt.fit_dynamic(rt.example_events(), LOG_TERMS, "1mo").states()
    events = rt.read_events(path)
    static, fit = timed(lambda: rt.fit(events, LOG_TERMS, errors="model"), repeats)
    row = {
        "data": name,
        "events": len(events),
        "actors": len(events.actors),
        "static s": static,
        "peak MB": peak_megabytes(),
    }
    first, last = events.time_range()
    if len(events) > 10_000:
        dynamic = timed(
            lambda: rt.fit_dynamic(events, LOG_TERMS, (last - first) / 99.99, errors="model").states(), min(repeats, 3)
        )[0]
        row |= {"100 batches s": dynamic, "ratio": dynamic / static}
    return row, fit.coef


def streamed(path, batch):
    seconds = timed(
        lambda: rt.fit_dynamic(rt.scan_events(path), LOG_TERMS, batch, dynamics=rt.Discount(), errors="model")
    )[0]
    return {"data": f"{Path(path).stem}, scanned, in 100 batches", "seconds": seconds, "peak MB": peak_megabytes()}


def alone(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(folder):
    rows = []
    if college := data("collegemsg.csv.gz"):
        pl.read_csv(college).head(5000).write_csv(head := folder / "head.csv")
        row, coef = alone(measure, "CollegeMsg, first 5,000", head, 15)
        rows += [row, alone(measure, "CollegeMsg", college, 5)[0]]
        if (peer := run_r("redeem_peer.R", ["redeem"], coded(rt.read_events(head)))) is not None:
            seconds, difference = peer["seconds"][0], np.abs(peer["estimate"].to_numpy() - coef).max()
            show([{"redeem s": seconds, "ratio": seconds / row["static s"], "largest difference": difference}])
    if email := data("email_eu_core.csv.gz"):
        rows.append(alone(measure, "email-Eu-core", email, 3)[0])
    for events, actors in [(10**6, 10**4), (10**7, 10**5)][: 1 if "--skip-largest" in sys.argv else 2]:
        heavy_tailed(events, actors).write_parquet(path := folder / "heavy-tailed.parquet")
        rows.append(alone(measure, "heavy-tailed", path, 1)[0])
    show(rows)
    # The same dyads, shuffled again and again.
    base, seconds = heavy_tailed(300_000, 3000), []
    for copies in (1, 10):
        frame = pl.concat(base.sample(fraction=1, shuffle=True, seed=seed) for seed in range(copies))
        frame.with_columns(time=pl.int_range(pl.len()) + 0.5).write_parquet(path := folder / f"{frame.height}.parquet")
        seconds.append(alone(measure, "", path, 1)[0]["static s"])
        show([alone(streamed, path, frame.height / 100)])
    show(
        [
            {
                "300,000 events s": seconds[0],
                "3,000,000 among the same dyads s": seconds[1],
                "ratio": seconds[1] / seconds[0],
            }
        ]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
