"""How often the tests of form reject right models, and how often they find wrong ones.

python benchmarks/form_study.py [DRAWS] [PART ...]

The parts are `right`, `wrong` and `real`.
"""

import sys

import numpy as np
import polars as pl
from common import data, show

import remtide as rt

ACTORS = 30
EVENTS = 3000
LEVEL = 0.05
FADING = 'inertia(scaling="log", half_life=20) + reciprocity(scaling="log", half_life=20)'
WINDOWS = 'inertia(scaling="log", window=40) + reciprocity(scaling="log", window=40) + send("age")'
PILING = 'inertia(scaling="log") + reciprocity(scaling="log")'


def attributes(rng, names):
    return pl.DataFrame({"actor": names, "age": rng.standard_normal(len(names))})


def simulated(formula, coef, seed, events=EVENTS, **options):
    actors = attributes(np.random.default_rng(seed), [f"a{number}" for number in range(ACTORS)])
    return rt.simulate(formula, coef, actors, n_events=events, seed=seed, **options)


def in_bursts(seed):
    """Each event is repeated a few times at once. The form stays right, but the events are not independent."""
    events = simulated('send("age") + receive("age")', [-5, 0.4, 0.4], seed, EVENTS // 3)
    table = events.table()
    rows = np.repeat(np.arange(table.height), np.random.default_rng(seed).geometric(1 / 3, table.height))
    actors = attributes(np.random.default_rng(seed), [f"a{number}" for number in range(ACTORS)])
    return rt.fit(rt.read_events(table[rows], actors=actors), 'send("age") + receive("age")')


RIGHT = {
    "windows and an attribute": lambda seed: rt.fit(simulated(WINDOWS, [-5, 0.7, 0.4, 0.3], seed), WINDOWS),
    "half-lives": lambda seed: rt.fit(simulated(FADING, [-5, 0.8, 0.5], seed), FADING),
    "counts that pile up, ordinal": lambda seed: rt.fit(simulated(PILING, [-5, 0.6, 0.3], seed), PILING, "ordinal"),
    "actor-oriented": lambda seed: rt.fit(
        simulated(WINDOWS, [-2, 0.7, 0.4, 0.3], seed, model="actor"), WINDOWS, model="actor"
    ),
    "bursts, with robust errors": in_bursts,
}


def misspecified(truth, coef, fitted):
    return lambda seed: rt.fit(simulated(truth, coef, seed), fitted)


WRONG = {
    "a log taken for a line": misspecified(PILING, [-5, 0.6, 0.3], PILING.replace('scaling="log"', "", 1)),
    "the same, in a window": misspecified(WINDOWS, [-5, 1.0, 0.3, 0.3], WINDOWS.replace('scaling="log", ', "", 1)),
    "a half-life 5 times too long": misspecified(FADING, [-5, 0.8, 0.5], FADING.replace("20", "100", 1)),
    "a half-life 5 times too short": misspecified(FADING, [-5, 0.8, 0.5], FADING.replace("20", "4", 1)),
}


def rejections(fits):
    """The share of draws in which the whole model is rejected, and that of the tests of terms, the baseline's too."""
    tables, robust = zip(*((fit.form_tests().table(), fit.errors == "robust") for fit in fits), strict=True)
    rejected = pl.concat(tables).select("term", is_rejected=pl.col("p_value") <= LEVEL)
    by_term = dict(rejected.group_by("term").agg(pl.col("is_rejected").mean()).rows())
    whole = by_term.pop("all")
    terms = {"mean term": np.mean(list(by_term.values())), "inertia": by_term.get("inertia")}
    return {"draws": len(tables), "robust errors": np.mean(robust), "whole model": whole, **terms}


def random_attributes(path, draws):
    """An attribute that is drawn at random has no effect, so a straight line is its right form."""
    table = rt.read_events(path).top_actors(150).table().select("time", "sender", "receiver")[-10_000:]
    names = pl.concat([table["sender"], table["receiver"]]).unique().sort()
    p_values = []
    for seed in range(draws):
        events = rt.read_events(table, actors=attributes(np.random.default_rng(seed), names))
        tests = rt.fit(events, 'send("age") + receive("age")', "ordinal").form_tests().table()
        p_values += tests.filter(pl.col("term") != "all")["p_value"].to_list()
    return {"draws": draws, "mean term": np.mean(np.array(p_values) <= LEVEL)}


if __name__ == "__main__":
    draws = int(sys.argv[1]) if sys.argv[1:] else 400
    parts = sys.argv[2:] or ["right", "wrong", "real"]
    for part, designs, count in (("right", RIGHT, draws), ("wrong", WRONG, draws // 4)):
        for name, design in designs.items() if part in parts else ():
            show([{part: name, **rejections(map(design, range(count)))}])
    for name in ("enron.csv.gz", "collegemsg.csv.gz") if "real" in parts else ():
        if path := data(name):
            show([{"random attributes": name, **random_attributes(path, draws // 8)}])
