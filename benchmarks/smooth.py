"""Do the bands of smooth terms hold, and what do smooth terms and users' effects cost?

python benchmarks/smooth.py [draws]
"""

import sys

import numpy as np
import polars as pl
from common import data, show, timed

import remtide as rt

DRAWS = int(sys.argv[1]) if len(sys.argv) > 1 else 100
LOGS = ("enron.csv.gz", "collegemsg.csv.gz", "icews_india_2018.csv.gz")
THREE = ['inertia(scaling="log")', 'reciprocity(scaling="log")', 'outdegreeSender(scaling="log")']


@rt.effect
def saturating(effects):
    return effects.inertia() / (effects.inertia() + 3)


@rt.effect
def fading(effects):
    """A power law in steps that are far finer than the bands that are fitted."""
    edges = np.append(0, np.geomspace(0.01, 3000, 60))
    bands = zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)
    return sum(power_law((young + old) / 2) * effects.inertia(window=(young, old)) for young, old in bands)


@rt.effect_of_history
def counted(history):
    return history.matrix()


def power_law(age):
    return 0.8 * (1 + age / 0.5) ** -0.9


def of_sender(truth, events):
    def simulated(seed):
        x = np.random.default_rng(seed).uniform(0, 2 * np.pi, 60)
        actors = {"actor": range(60), "x": x, "true": truth(x)}
        return rt.simulate('send("true")', [-5, 1], actors, n_events=events, seed=seed)

    return simulated, 'smooth(send("x"))', truth


def with_random_attribute(name):
    events = rt.read_events(data(name))
    rows = events.table()

    def redrawn(seed):
        x = np.random.default_rng(seed).normal(size=len(events.actors))
        return rt.read_events(rows, actors={"actor": events.actors, "x": x})

    return redrawn, 'smooth(send("x"))', np.zeros_like


def coverage(case, make, formula, truth, errors="auto"):
    held, freedom = [], []
    for seed in range(DRAWS):
        fit = rt.fit(make(seed), formula, errors=errors)
        curve = fit.curves().filter(pl.col("lower") < pl.col("upper"))
        true = truth(curve["x"].to_numpy())
        held.append(np.mean((curve["lower"].to_numpy() <= true) & (true <= curve["upper"].to_numpy())))
        freedom += fit.curve_df.values()
    return {"truth": case, "errors": errors, "95% bands hold it": np.mean(held), "median df": np.median(freedom)}


def ratio(case, events, formula, plain):
    seconds, plain_seconds = (timed(lambda each=each: rt.fit(events, each), 3)[0] for each in (formula, plain))
    return {"case": case, "seconds": seconds, "ratio": seconds / plain_seconds}


simulated = {
    "sine, 3,000 events": of_sender(np.sin, 3000),
    "0.3 sine, 500 events": of_sender(lambda x: 0.3 * np.sin(x), 500),
    "line": of_sender(lambda x: x / 3, 3000),
    "saturating inertia": (
        lambda seed: rt.simulate("saturating()", [-6, 2.5], 30, n_events=4000, seed=seed),
        "smooth(inertia())",
        lambda x: 2.5 * x / (x + 3),
    ),
    "power-law memory": (
        lambda seed: rt.simulate("fading()", [-4.6, 1], 12, n_events=2500, seed=seed),
        'inertia(memory="smooth")',
        power_law,
    ),
}
show([coverage(case, *how) for case, how in simulated.items()])
real = {name: with_random_attribute(name) for name in LOGS if data(name)}
show([coverage(f"none, on {name}", *how, errors) for name, how in real.items() for errors in ("auto", "model")])

costs = [
    ratio("a plain function, on the example", rt.example_events(), 'counted(window="14d")', 'inertia(window="14d")')
]
if path := data("collegemsg.csv.gz"):
    college = rt.read_events(path)
    costs += [
        ratio("three smooth terms", college, " + ".join(f"smooth({term})" for term in THREE), " + ".join(THREE)),
        ratio("a smooth memory", college, 'inertia(scaling="log", memory="smooth")', THREE[0]),
        ratio("arithmetic on effects", college, " + ".join(["saturating()", *THREE[1:]]), " + ".join(THREE)),
    ]
show(costs)
