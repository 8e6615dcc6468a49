"""The scores of a backtest and its simple rivals, against their definitions."""

import numpy as np
import polars as pl
import pytest
from conftest import LOG_PAIR

import remtide as rt
from remtide.prediction.forecasting import judging
from remtide.prediction.forecasting.rivals import MovingAverage, smoothed_draws
from remtide.prediction.scores import chance_scores, crps


def test_crps_by_its_definition():
    draws = np.random.default_rng(0).normal(size=(50, 1))
    assert crps(draws, np.array([0.3]))[0] == pytest.approx(
        np.abs(draws - 0.3).mean() - np.abs(draws - draws.T).sum() / (2 * 50 * 49)
    )


def test_a_weight_counts_as_so_many_units():
    rng = np.random.default_rng(0)
    chances, weights = rng.integers(1, 9, 60) / 10, rng.integers(1, 4, 60)
    is_active = rng.random(60) < chances
    found = chance_scores(chances, is_active, weights)
    chances, is_active = np.repeat(chances, weights), np.repeat(is_active, weights)
    assert found == pytest.approx(
        {
            "average_precision": np.mean([is_active[chances >= own].mean() for own in chances[is_active]]),
            "brier": np.mean((chances - is_active) ** 2),
            "log_score": -np.mean(np.log(np.where(is_active, chances, 1 - chances))),
        }
    )


def test_exponential_smoothing_agrees_with_statsmodels():
    smoothing = pytest.importorskip("statsmodels.tsa.holtwinters").SimpleExpSmoothing
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(5 + np.cumsum(rng.normal(0, 0.1, 80)) + rng.normal(0, 0.15, 80)))
    logs = np.log1p(counts[:70])
    reference = smoothing(logs, initialization_method="known", initial_level=logs[0]).fit()
    found = np.log1p(smoothed_draws(counts, [70], 1, 2001)[0])
    assert np.median(found) == pytest.approx(reference.forecast(1)[0], abs=0.01)
    assert found.std() == pytest.approx(np.sqrt(reference.sse / 69), rel=0.01)


def test_the_moving_average_forgets_as_fast_as_the_units_change():
    steady, switching = (MovingAverage.of(np.array([3, 7])) for _ in range(2))
    for batch in range(60):
        steady.take_in(np.array([3, 3] if batch % 2 else [7]))
        switching.take_in(np.array([3, 3] if batch // 15 % 2 else [7]))
    units = np.array([3, 5, 7])
    np.testing.assert_allclose(steady.expected(units), [[1, 0, 0.5], [0.5, 0, 0.5]], atol=0.02)
    np.testing.assert_allclose(switching.expected(units), [[2, 0, 0], [1, 0, 0]], atol=0.02)


@pytest.mark.slow
def test_a_backtest_scores_the_chances_that_a_forecast_gives(drifting):
    events = drifting[0].between(0, 300)
    dynamics = rt.Discount(0.8)
    found = rt.fit_dynamic(events, LOG_PAIR, 10, dynamics=dynamics).backtest(29, draws=4000, seed=1, compare=False)
    chances = rt.fit_dynamic(events.between(0, 290), LOG_PAIR, 10, dynamics=dynamics).forecast(1, 4000, 2).dyads()
    happened = events.between(290, 300).table().group_by("sender", "receiver").len()
    is_active = chances.join(happened, on=["sender", "receiver"], how="left", maintain_order="left")[
        "len"
    ].is_not_null()
    expected = chance_scores(chances["active"].to_numpy(), is_active.to_numpy(), np.ones(210))
    assert found.dyad_scores().select(*expected).row(0, named=True) == pytest.approx(expected, rel=0.02)


@pytest.mark.slow
def test_a_sample_of_the_silent_dyads_scores_like_all(monkeypatch):
    events = rt.simulate(LOG_PAIR, [-7.5, 3.0, 1.0], 150, 100.0, 1)
    fit = rt.fit_dynamic(events, LOG_PAIR, 10, errors="model")
    in_full = fit.backtest(8, draws=20, seed=1, compare=False).dyad_scores()
    monkeypatch.setattr(judging, "_MOST_IN_FULL", 100)
    monkeypatch.setattr(judging, "_SAMPLED", 3000)
    sampled = fit.backtest(8, draws=20, seed=1, compare=False).dyad_scores()
    scores = pl.col("average_precision", "brier", "log_score")
    assert not sampled.equals(in_full)
    np.testing.assert_allclose(sampled.select(scores), in_full.select(scores), rtol=0.02)
