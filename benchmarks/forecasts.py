"""Backtests of the three studies, and the speed of simulation beside remulate."""

import polars as pl
from common import data, run_r, show, timed
from studies import BIKES, ENRON, ICEWS, bike_events, enron_events

import remtide as rt


def backtest(name, fit, **options):
    seconds, found = timed(lambda: fit.backtest(**options, seed=1))
    print(f"{name}: {found.counts().height} forecasts in {seconds:.0f} s")
    show(found.scores().to_dicts())


if path := data("enron.csv.gz"):
    fit = rt.fit_dynamic(enron_events(path), ENRON, "1mo")
    fit.forecast(1, 10)
    seconds, forecast = timed(lambda: fit.forecast(1, 1000, seed=1))
    print(
        f"January 2002, 1,000 draws in {seconds:.1f} s, with the bound acting on {forecast.bounded_share:.0%} of events"
    )
    show(forecast.counts().to_dicts())
    coef = fit.states()["estimate"].tail(7)
    seconds = timed(lambda: rt.simulate(ENRON, coef.to_list(), 154, seed=1, n_events=1000), 9)[0]
    row = {"remtide, ms an event": seconds}
    if (peer := run_r("remulate_peer.R", ["remulate"], pl.DataFrame({"coef": coef}), 1000)) is not None:
        each = 1000 * peer["seconds"][0] / peer["events"][0]
        row |= {"remulate, ms an event": each, "ratio": each / seconds}
    show([row])
    backtest("Enron by month, from the 13th", fit, first=12, draws=1000)
if path := data("icews_india_2018.csv.gz"):
    events = rt.read_events(path)
    for name, chosen in (("top 50", events.top_actors(50)), ("all 440", events)):
        backtest(f"ICEWS by week, {name}, from the 13th", rt.fit_dynamic(chosen, ICEWS, "1w"), first=12)
if path := data("bikes_2023_07.csv.gz"):
    fit = rt.fit_dynamic(bike_events(path), BIKES, "1h", [10, 70])
    backtest("Bikes by hour, a day ahead, 11-31 July", fit, first=100, horizon=10, step=10)
