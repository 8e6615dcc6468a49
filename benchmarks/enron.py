"""The Enron study's 24 monthly fits, side by side with remstats + remstimate. R takes some ten minutes."""

import sys

import numpy as np
import polars as pl
from common import CORES, coded, data, peak_megabytes, run_r, show, timed
from studies import ENRON, enron_events

import remtide as rt

events = enron_events(data("enron.csv.gz") or sys.exit())
months = events.table().with_columns(month=pl.col("time").dt.truncate("1mo"))
# The R packages cut a month at its last event, and begin a minute before the first.
last = months.group_by("month").agg(pl.col("time").max().dt.offset_by("1us")).sort("month")["time"]
edges = [months["time"].dt.offset_by("-1m")[0], *last]


def monthly_fits(errors):
    return rt.fit_dynamic(events, ENRON, edges, dynamics=rt.Discount(), errors=errors).states("batch")


monthly_fits("model")
seconds, states = timed(lambda: monthly_fits("model"), 9)
show([{"what": 'remtide, 24 monthly fits, errors="model"', "seconds": seconds, "peak MB": peak_megabytes()}])
peer = run_r("enron_peer.R", ["remstats", "remstimate"], coded(events).with_columns(months["month"]), CORES)
if peer is not None:
    difference = np.abs(peer[:, :7].to_numpy().ravel() - states["estimate"].to_numpy()).max()
    figures = {"seconds": peer["seconds"][0], "peak MB": peer["peak"][0], "ratio": peer["seconds"][0] / seconds}
    show([{"what": "remstats + remstimate", **figures, "largest difference": difference}])
