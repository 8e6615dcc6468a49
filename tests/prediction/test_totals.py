"""The forecast of how many events there are."""

import numpy as np
import polars as pl
import pytest

import remtide as rt
from remtide.prediction.forecasting.rivals import naive_draws, smoothed_draws
from remtide.prediction.forecasting.totals import Series, draw_totals
from remtide.prediction.scores import count_scores


def drawn(counts, horizon, rng, period=0, draws=300):
    length = len(counts) + horizon
    seasons = (np.arange(length) % period)[:, None] if period else np.empty((length, 0), int)
    series = Series(np.ones(length), np.ones(length), np.zeros(length), seasons, period or 1)
    return rng.poisson(draw_totals(series, counts, draws, rng).rates)


def events_with(counts, rng, unit=1.0):
    times = unit * np.sort(np.repeat(np.arange(len(counts)), counts) + rng.random(sum(counts)))
    senders = rng.integers(6, size=len(times))
    return {"time": times, "sender": senders, "receiver": (senders + rng.integers(1, 6, len(times))) % 6}


LOG_MEANS = {
    "steady": lambda rng: np.full(61, 5.0),
    "rare": lambda rng: np.full(61, 0.0),
    "noisy": lambda rng: 5 + rng.normal(0, 0.4, 61),
    "drifting": lambda rng: 5 + np.cumsum(rng.normal(0, 0.2, 61)),
    "seasonal": lambda rng: 4 + np.cos(np.arange(61) * np.pi / 3) + rng.normal(0, 0.1, 61),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", LOG_MEANS)
def test_totals_cover_and_keep_up_with_the_best_rule(kind):
    rng = np.random.default_rng(0)
    period = 6 if kind == "seasonal" else 0
    series = [rng.poisson(np.exp(LOG_MEANS[kind](rng))) for _ in range(200)]
    observed = np.array([counts[60] for counts in series])
    own = count_scores(np.hstack([drawn(counts[:60], 1, rng, period) for counts in series]), observed, 0.95)
    rules = [
        [naive_draws(counts, [60], 1, period or 1, 300)[0] for counts in series],
        [smoothed_draws(counts, [60], 1, 300)[0] for counts in series],
    ]
    assert own["coverage"] > 0.91
    assert own["crps"] < 1.05 * min(count_scores(np.hstack(draws), observed, 0.95)["crps"] for draws in rules)


def test_no_horizon_runs_away():
    rng = np.random.default_rng(0)
    for counts in (
        2 ** np.arange(14),
        rng.poisson(np.exp(rng.normal(3, 2, 40))),
        np.array([0, 0, 0, 1]),
        np.array([9]),
    ):
        found = drawn(counts, 300, rng)
        assert found.max() < 5 * counts.max() + 10 * np.sqrt(counts.max()) + 20
        assert np.median(found[:, -1]) <= 5.1 * counts.max()


def test_a_half_filled_batch_is_read_against_the_usual_course():
    """Nearly all events come in the first half of each batch, so a full first half promises no more."""
    rng = np.random.default_rng(0)
    events = rt.read_events(events_with([190, 10] * 12 + [190], rng)).between(0, 25)
    forecast = rt.fit_dynamic(events, "1", 2, dynamics=rt.Discount()).forecast(1, 400, 1)
    assert forecast.remainder()["mean"][0] < 25
    assert forecast.counts()["mean"][0] == pytest.approx(200, rel=0.07)
    times = pl.concat(forecast.history(draw).table() for draw in range(5))["time"]
    assert (times.filter(times >= 26) < 27).mean() > 0.85


def test_the_first_days_of_one_long_batch_are_enough():
    events = rt.read_events(events_with([500, 500], np.random.default_rng(0))).between(0, 2)
    forecast = rt.fit_dynamic(events, "1", 60).forecast(1, 50, 1)
    assert not forecast.exploded
    assert forecast.counts()["median"][0] == pytest.approx(30_000, rel=0.2)


@pytest.mark.parametrize("formula", ["1", 'context("weekend")', 'context("weekend"):send("one")'])
def test_weekends_count_once_whatever_the_formula(formula):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(events_with(rng.poisson(np.tile([100] * 5 + [20] * 2, 3)), rng, 86_400_000))
    events = rt.read_events(
        table.with_columns(time=pl.datetime(2024, 1, 1) + pl.duration(milliseconds="time")),
        actors={"actor": range(6), "one": [1.0] * 5 + [1.1]},
    )
    still = rt.Drift(False, False, False, False, changes=False)
    fit = rt.fit_dynamic(events.between("2024-01-01", "2024-01-22"), formula, "1d", dynamics=still)
    np.testing.assert_allclose(fit.forecast(7, 400, 1).counts()["mean"], [100] * 5 + [20] * 2, rtol=0.25)


def test_a_context_explains_the_past_counts_and_moves_the_future_ones():
    rng = np.random.default_rng(0)
    rain = rng.integers(2, size=30)
    context = {"time": np.arange(30.0), "rain": rain.astype(float)}
    events = rt.read_events(events_with(rng.poisson(300 - 200 * rain), rng), context=context).between(0, 30)
    fit = rt.fit_dynamic(events, 'context("rain")', 1, errors="model")
    counts = fit.forecast(2, 400, 1, context={"time": [30.0, 31.0], "rain": [1.0, 0.0]}).counts()
    np.testing.assert_allclose(counts["mean"], [100, 300], rtol=0.1)
    assert (counts["upper"] < 1.4 * counts["mean"]).all()
