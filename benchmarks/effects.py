"""Each effect family, memory and likelihood: 5,000 events among 50 actors beside R, and among 500."""

import functools
import re

import numpy as np
import polars as pl
from common import CORES, coded, run_r, show, timed

import remtide as rt

PAIR = "inertia({0}) + reciprocity({0})"
STD = 'scaling="std"'
# What is timed: formula, R's memory and its value, likelihood.
CASES = {
    "dyad": (PAIR.format(""), "full", "NA", "interval"),
    "dyad, std": (PAIR.format(STD), "full", "NA", "interval"),
    "dyad, prop": (PAIR.format('scaling="prop"'), "full", "NA", "interval"),
    "degree": (f"outdegreeSender({STD}) + indegreeReceiver({STD}) + indegreeSender({STD})", "full", "NA", "interval"),
    "closure": (f"otp({STD}) + isp({STD})", "full", "NA", "interval"),
    "shift": ("psABBA() + psABXA() + psABXY()", "full", "NA", "interval"),
    "recency": ("recencyContinue() + recencySendSender()", "full", "NA", "interval"),
    "rank": ("rrankSend() + rrankReceive()", "full", "NA", "interval"),
    "attribute": ('send("age") + same("team") + difference("age")', "full", "NA", "interval"),
    "interaction": (f'inertia({STD}) * send("age")', "full", "NA", "interval"),
    "window": (PAIR.format("window=500"), "window", "500", "interval"),
    "interval": (PAIR.format("window=(10, 500)"), "interval", "c(10, 500)", "interval"),
    "half-life": (PAIR.format("half_life=50"), "decay", "50", "interval"),
    "ordinal": (PAIR.format(STD), "full", "NA", "ordinal"),
    "actor-oriented": (f"outdegreeSender({STD}) + " + PAIR.format(STD), "full", "NA", "actor"),
}


def network(actors):
    numbers = np.arange(1, actors + 1)
    table = pl.DataFrame({"actor": [f"{k:03}" for k in numbers], "age": np.sin(numbers), "team": numbers % 3})
    formula = 'inertia(scaling="log") + reciprocity(scaling="log") + psABBA() + send("age")'
    events = rt.simulate(formula, [-2 * np.log(actors), 0.6, 0.3, np.log(actors), 0.3], table, seed=1, n_events=5000)
    return rt.read_events(events.table(), actors=table)


small, large, rows = network(50), network(500), []
for name, (formula, memory, value, likelihood) in CASES.items():
    options = {"actor": {"model": "actor"}, "ordinal": {"timing": "ordinal"}}.get(likelihood, {})
    fitting = functools.partial(rt.fit, formula=formula, errors="model", **options)
    fitting(small)
    seconds, fit = timed(functools.partial(fitting, small), 5)
    row = {"case": name, "50 actors s": seconds, "500 actors s": timed(functools.partial(fitting, large))[0]}
    in_r = re.sub(r"window=(\(.*?\)|\d+)|half_life=\d+", "", formula)
    in_r = re.sub(r'\(("age"|"team")', r"(\1, attr_actors = info", in_r)
    sender, rest = in_r.split(" + ", 1) if likelihood == "actor" else ("1", in_r)
    peer = run_r(
        "effects_peer.R", ["remstats", "remstimate"], coded(small), CORES, sender, rest, memory, value, likelihood
    )
    if peer is not None:
        difference = np.abs(peer["estimate"].to_numpy()[-len(fit.coef) :] - fit.coef).max()
        row |= {"R s": peer["seconds"][0], "ratio": peer["seconds"][0] / seconds, "largest difference": difference}
    rows.append(row)
show(rows)
