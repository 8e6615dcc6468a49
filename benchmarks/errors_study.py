"""Do the default errors hold? Real and simulated data on which the answer is known.

python benchmarks/errors_study.py [draws] [part ...]

The parts are attributes, thinning, uniform, simulated and model. Every draw is seeded. With `model` in
REMTIDE_STUDY_ERRORS, the same is done with the model's own errors.
"""

import functools
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import polars as pl
from common import data, show
from dispersed import ACTOR_FORMULA, BATCHES, dispersed_events

import remtide as rt

ERRORS = os.environ.get("REMTIDE_STUDY_ERRORS", "auto")
ATTRIBUTES = 'send("x") + receive("x") + same("group")'
ATTRIBUTE_TERMS = ["send_x", "receive_x", "same_group"]
DAY = 86400
# A term of sameness lists every dyad, so the larger networks are cut to their busiest actors.
LOGS = {
    "Enron": ("enron.csv.gz", lambda events: events.between("2000-01-01", "2002-01-01"), "1mo"),
    "CollegeMsg": ("collegemsg.csv.gz", lambda events: events.top_actors(300), "1w"),
    "email-Eu-core": ("email_eu_core.csv.gz", lambda events: events.between(0, 525 * DAY).top_actors(200), 28 * DAY),
    "ICEWS": ("icews_india_2018.csv.gz", lambda events: events.top_actors(200), "2w"),
}


@functools.cache
def real_log(name):
    """Its rows, its actors, the batch length, and terms of the past with a window that suits it."""
    file_name, narrow, batch = LOGS[name]
    events = narrow(rt.read_events(data(file_name)))
    return events.table(), events.actors, batch, rt.describe(events).formula


def random_attributes(actors, rng):
    return pl.DataFrame(
        {"actor": actors, "x": rng.normal(size=len(actors)), "group": rng.integers(2, size=len(actors))}
    )


def holds(states, truth):
    return float(((states["lower"].to_numpy() <= truth) & (truth <= states["upper"].to_numpy())).mean())


def attributes(name, with_history, seed):
    """Attributes drawn at random, so that every claim about them is false."""
    rows, actors, batch, history = real_log(name)
    events = rt.read_events(rows, actors=random_attributes(actors, np.random.default_rng([1, seed])))
    formula = f"{ATTRIBUTES} + {history}" if with_history else ATTRIBUTES
    static = rt.fit(events, formula, errors=ERRORS).table()
    dynamic = rt.fit_dynamic(events, formula, batch, errors=ERRORS)
    table = dynamic.table()
    states = dynamic.states()
    return [
        {
            "data": name,
            "history": with_history,
            "term": term,
            "significant": static.filter(term=term)["p_value"][0] <= 0.05,
            "changes": table.filter(term=term)["p_constant"][0] <= 0.05,
            "bands hold 0": holds(states.filter(term=term), 0),
            "jumps": term in dynamic.changes()["term"],
        }
        for term in ATTRIBUTE_TERMS
    ]


def thinning(name, with_history, seed):
    """Half of the events between two random groups are dropped: throughout, and from the middle event on."""
    rows, actors, batch, history = real_log(name)
    rng = np.random.default_rng([2, seed])
    table = random_attributes(actors, rng)
    sender, receiver = (rows[end].replace_strict(table["actor"], table["group"]) for end in ("sender", "receiver"))
    dropped = (sender != receiver).to_numpy() & (rng.random(rows.height) < 0.5)
    late = np.arange(rows.height) >= rows.height // 2
    formula = f'same("group") + {history}' if with_history else 'same("group")'
    static = (
        rt.fit(rt.read_events(rows.filter(~dropped), actors=table), formula, errors=ERRORS).table().row(1, named=True)
    )
    dynamic = rt.fit_dynamic(
        rt.read_events(rows.filter(~(dropped & late)), actors=table), formula, batch, errors=ERRORS
    )
    found = static["p_value"] <= 0.05 and static["estimate"] > 0
    return [
        {
            "data": name,
            "history": with_history,
            "found": found,
            "change found": dynamic.table()["p_constant"][1] <= 0.05,
        }
    ]


def uniform(name, seed):
    """Real messages at uniform times, under the default model. A message is the rows with one sender and one time."""
    rows = real_log(name)[0]
    message = rows.select(pl.struct("time", "sender").rank("dense")).to_series().to_numpy() - 1
    seconds = np.random.default_rng([3, seed]).uniform(0, 365 * DAY, message.max() + 1)
    events = rt.read_events(rows.with_columns(time=1_600_000_000 + seconds[message]))
    dynamic = rt.fit_dynamic(events, errors=ERRORS)
    changes = (dynamic.table()["p_constant"] <= 0.05).mean()
    return [{"data": name, "effects that change": changes, "runs with a jump": dynamic.changes().height > 0}]


def simulated(kind, actors, seed):
    """Constant effects and then drifting ones, with messages, bursts or unequal actors."""
    events, truth = dispersed_events(kind, actors, seed, drifting=False)
    static = rt.fit(events, ACTOR_FORMULA, errors=ERRORS).table()[1:]
    dynamic = rt.fit_dynamic(events, ACTOR_FORMULA, 1, errors=ERRORS)
    events, path = dispersed_events(kind, actors, seed, drifting=True)
    drifting = rt.fit_dynamic(events, ACTOR_FORMULA, 1, errors=ERRORS)

    def effects(fit):
        return fit.states().filter(pl.col("term") != "baseline")

    return [
        {
            "data": kind,
            "actors": actors,
            "interval misses": 1 - holds(static, truth[0]),
            "effects that change": (dynamic.table()["p_constant"] <= 0.05).mean(),
            "runs with a jump": dynamic.changes().height > 0,
            "bands hold it": holds(effects(dynamic), truth.ravel()),
            "drift found": (drifting.table()["p_constant"][1:3] <= 0.05).mean(),
            "bands hold the drift": holds(effects(drifting), path.ravel()),
        }
    ]


WINDOWED = 'inertia(scaling="log", window=5) + reciprocity(scaling="log", window=5)'
# Each is a formula, its coefficients after the baseline, the actors, the events, and options of the model.
MODELS = {
    "a team": (WINDOWED, [0.4, 0.3], 5, 500, {}),
    "few events": (f'{WINDOWED} + send("x")', [0.4, 0.3, 0.3], 12, 150, {}),
    "attributes": (ATTRIBUTES, [0.8, 0.5, 0.7], 30, 3000, {}),
    "shifts": ('psABBA() + psABBY() + inertia(scaling="std") + otp(scaling="std")', [2.5, 1, 0.05, 0], 20, 2000, {}),
    "sparse": (f'{WINDOWED} + outdegreeSender(scaling="log", window=5)', [2.5, 2, 0.3], 500, 8000, {}),
    "ordinal": (f'{WINDOWED} + send("x")', [0.4, 0.3, 0.3], 20, 2000, {"timing": "ordinal"}),
    "actor-oriented": (f'{WINDOWED} + send("x")', [0.4, 0.3, 0.3], 20, 2000, {"model": "actor"}),
    "undirected": ('inertia(scaling="log", window=5) + same("group")', [0.4, 0.5], 20, 2000, {"directed": False}),
}


def model(name, seed):
    """Data from the model itself, which should keep the model's own errors."""
    formula, effects, actors, count, options = MODELS[name]
    table = random_attributes(range(actors), np.random.default_rng([5, seed]))
    choices = actors if "model" in options else actors * (actors - 1)
    baseline = [] if "timing" in options else [np.log(count / BATCHES / choices) - 0.5]
    end = float(BATCHES) if "timing" in options else None
    events = rt.simulate(formula, baseline + effects, table, end, seed, n_events=count, **options)
    options = {key: value for key, value in options.items() if key != "directed"}
    static = rt.fit(events, formula, errors=ERRORS, **options)
    dynamic = rt.fit_dynamic(events, formula, errors=ERRORS, **options)
    return [
        {"data": name, "fit keeps them": static.errors == "model", "fit_dynamic keeps them": dynamic.errors == "model"}
    ]


def cases(part):
    logs = [
        name for name, (file_name, _, _) in LOGS.items() if part in (attributes, thinning, uniform) and data(file_name)
    ]
    if part in (attributes, thinning):
        return [(name, with_history) for name in logs for with_history in (False, True)]
    if part is simulated:
        return [(kind, 30) for kind in ("messages", "bursts", "unequal actors")] + [("messages", 6), ("bursts", 6)]
    return [(name,) for name in (logs if part is uniform else MODELS)]


def run(part, draws, pool, chosen=None):
    """The means over the draws, for each case."""
    jobs = [(*case, seed) for case in chosen or cases(part) for seed in range(1, draws + 1)]
    rows = pl.DataFrame([row for found in pool.map(part, *zip(*jobs, strict=True)) for row in found])
    keys = [name for name in ("data", "history", "term", "actors") if name in rows.columns]
    return rows.group_by(keys, maintain_order=True).mean()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (attributes, thinning, uniform, simulated, model)}
    os.environ["REMTIDE_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for name in sys.argv[2:] or parts:
            print(name)
            show(run(parts[name], int(sys.argv[1]) if len(sys.argv) > 1 else 100, pool))
