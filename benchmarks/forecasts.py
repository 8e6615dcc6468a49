"""Backtests on five data sets with default settings, and the speed of simulation beside remulate.

Name data sets on the command line to run only those.
"""

import sys

import polars as pl
from common import data, run_r, show, timed
from studies import BIKES, ENRON, ICEWS, bike_events, enron_events

import remtide as rt

WEEK = 7 * 86_400
RULES = ("naive", "seasonal naive", "exponential smoothing")


def eu_core_events(path):
    """The whole weeks before the gap."""
    return rt.read_events(path).between(0, 75 * WEEK)


# The file, how it is read, the batch, and the paper's formula for it if there is one.
DATA = {
    "Enron": ("enron.csv.gz", enron_events, "1mo", ENRON),
    "ICEWS": ("icews_india_2018.csv.gz", rt.read_events, "1w", ICEWS),
    "email-Eu-core": ("email_eu_core.csv.gz", eu_core_events, WEEK, None),
    "CollegeMsg": ("collegemsg.csv.gz", rt.read_events, "1d", None),
}


def backtest(name, fit, **options):
    """Show all of its scores, and return those of the counts as one row."""
    seconds, found = timed(lambda: fit.backtest(**options, seed=1))
    print(f"{name}: {found.counts().height} forecasts in {seconds:.0f} s")
    for scores in (found.scores(), found.dyad_scores(), found.actor_scores()):
        show(scores.to_dicts())
    own = found.scores().row(0, named=True)
    best = found.scores().filter(pl.col("model").is_in(RULES))["crps"].min()
    return {"data": name, "forecasts": found.counts().height, "coverage": own["coverage"], "ratio": own["crps"] / best}


def second_half(events, fit):
    """The batches before the middle of the data. The default formula's first window is not among them."""
    times = events.table()["time"]
    return int((fit.batches()["start"] < times[0] + (times[-1] - times[0]) * 0.49).sum())


def simulation_speed(fit):
    coef = fit.states()["estimate"].tail(7)
    rt.simulate(ENRON, coef.to_list(), 154, seed=1, n_events=10)
    seconds = timed(lambda: rt.simulate(ENRON, coef.to_list(), 154, seed=1, n_events=1000), 9)[0]
    row = {"remtide, ms an event": seconds}
    if (peer := run_r("remulate_peer.R", ["remulate"], pl.DataFrame({"coef": coef}), 1000)) is not None:
        each = 1000 * peer["seconds"][0] / peer["events"][0]
        row |= {"remulate, ms an event": each, "ratio": each / seconds}
    show([row])


wanted = sys.argv[1:] or [*DATA, "bikes"]
counts = []
for name, (file, read, batch, papers) in DATA.items():
    if name not in wanted or not (path := data(file)):
        continue
    events = read(path)
    for label, formula in [("default formula", None), *([("paper's formula", papers)] if papers else [])]:
        fit = rt.fit_dynamic(events, formula, batch)
        first = second_half(events, fit)
        counts.append(backtest(f"{name}, {label}", fit, first=first, draws=500, compare=name == "Enron"))
        if name == "Enron":
            backtest(f"{name}, {label}, every second month", fit, first=first, step=2, draws=500, compare=False)
    if name == "Enron":
        seconds, forecast = timed(lambda fit=fit: fit.forecast(1, 1000, seed=1))
        print(f"January 2002, 1,000 draws in {seconds:.1f} s")
        show(forecast.counts().to_dicts())
        simulation_speed(fit)
if counts:
    print("The CRPS of the counts, as a ratio to that of the best rule:")
    show(counts)
if "bikes" in wanted and (path := data("bikes_2023_07.csv.gz")):
    fit = rt.fit_dynamic(bike_events(path), BIKES, "1h", [10, 70])
    backtest("Bikes by hour, a day ahead, 11-31 July", fit, first=100, horizon=10, step=10)
