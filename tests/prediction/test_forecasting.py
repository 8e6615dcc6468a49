"""Forecasts and backtests."""

import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from conftest import LOG_PAIR

import remtide as rt


@pytest.mark.slow
def test_intervals_cover_at_their_level():
    """The randomised rank of the observed count among the draws is uniform."""
    rng, ranks = np.random.default_rng(0), []
    for seed in range(8):
        dyn = rt.fit_dynamic(
            rt.simulate(LOG_PAIR, [-3.0, 0.3, 0.2], 10, 1500.0, seed),
            LOG_PAIR,
            10,
            dynamics=rt.Drift(False, False, False, False, changes=False),
        )
        found = dyn.backtest(120, draws=60, seed=seed, compare=False)
        draws, observed = np.hstack(found._records["dynamic"].counts), found.counts()["observed"].to_numpy()
        ranks += list(((draws < observed).sum(axis=0) + rng.random(30) * ((draws == observed).sum(axis=0) + 1)) / 61)
    distance = np.abs(np.array(ranks) - 0.5)
    assert np.mean(distance < 0.25) == pytest.approx(0.5, abs=0.08)
    assert np.mean(distance < 0.475) == pytest.approx(0.95, abs=0.04)


@pytest.mark.parametrize("feedback", ["bounded", "free"])
def test_the_tables_agree_with_the_histories(learned, feedback):
    forecast = learned.forecast(2, 41, 1, feedback=feedback)
    assert forecast.counts().columns == ["start", "mean", "median", "lower", "upper"]
    assert forecast.counts()["start"].to_list() == [300, 310]
    assert forecast.remainder().height == 0
    events = pl.concat(
        history.table().with_columns(draw=draw, start=pl.col("time") // 10 * 10)
        for draw, history in enumerate(forecast.histories())
    )
    assert (
        events.group_by("draw", "start").len().sort("draw", "start")["len"].to_list()
        == forecast.count_draws.ravel().tolist()
    )
    row = forecast.dyads().sort("mean").row(-5, named=True)
    own = np.bincount(
        events.filter(start=row["start"], sender=row["sender"], receiver=row["receiver"])["draw"], minlength=41
    )
    assert [row[name] for name in ("median", "lower", "upper")] == [np.median(own), *np.sort(own)[[1, -2]]]
    if feedback == "free":  # by default, these two follow from the rates
        assert [row["mean"], row["active"]] == pytest.approx([own.mean(), (own > 0).mean()])
    assert forecast.actors().height == 30
    assert forecast.actors("either", by_batch=False)["mean"].sum() == pytest.approx(2 * forecast.counts()["mean"].sum())


@pytest.mark.slow
def test_the_transition_compounds(drifting):
    dyn = rt.fit_dynamic(drifting[0], LOG_PAIR, 30, dynamics=rt.Discount(0.5, np.diag([1, 0.8, 1])))
    found = dyn.forecast(3, 3000, 1, feedback="held").coefficients().filter(term="inertia")
    last = dyn.states("filtered").filter(term="inertia")[-1]
    np.testing.assert_allclose(found["estimate"], last["estimate"][0] * 0.8 ** np.arange(1, 4), atol=0.004)
    np.testing.assert_allclose(
        found["std_error"], last["std_error"][0] * (0.8 / 0.5**0.5) ** np.arange(1, 4), rtol=0.05
    )


@pytest.mark.slow
def test_drawn_paths_have_the_filters_predictive_distribution(drifting):
    events, drift = drifting[0], rt.Drift(0.03, 0.01, 0.02, 0.04, 0.1, changes=False)
    dyn = rt.fit_dynamic(events, LOG_PAIR, 10, 4, drift, "ordinal")
    # Under ordinal timing, batches without events say nothing.
    expected = dyn.update(events.table().head(0), end=330).states("predicted").tail(6)
    found = dyn.forecast(3, 4000, 1, n_events=1).coefficients()
    np.testing.assert_allclose(found["estimate"], expected["estimate"], atol=0.015)
    np.testing.assert_allclose(found["std_error"], expected["std_error"], rtol=0.05)


def test_a_half_filled_batch_and_observed_hours():
    events = rt.example_events().between(None, "2024-06-27").during_hours(8, 18)
    forecast = rt.fit_dynamic(events, "1", "1w").forecast(1, 200, 1)
    assert f"{forecast.counts()['start'][0]:%m-%d}" == "07-01"
    assert forecast.remainder()["mean"][0] / forecast.counts()["mean"][0] == pytest.approx(4 / 7, abs=0.05)
    times = forecast.history(3).table()["time"]
    assert times.dt.hour().is_between(8, 17).all()
    assert f"{times[0]:%m-%d}" == "06-27"


def test_dates_are_simulated_as_dates():
    events = rt.read_events(rt.example_events().table().with_columns(pl.col("time").dt.date()))
    forecast = rt.fit_dynamic(events, 'inertia(window="14d", scaling="log")', "1w").forecast(1, 50, 1)
    assert forecast.history().table()["time"].dt.time().n_unique() == 1
    assert forecast.counts()["median"][0] == pytest.approx(155, rel=0.2)


def test_ordinal_timing_needs_the_number_of_events(drifting):
    dyn = rt.fit_dynamic(drifting[0], LOG_PAIR, 30, timing="ordinal")
    with pytest.raises(rt.RemtideError, match="n_events"):
        dyn.forecast()
    assert dyn.forecast(2, 5, 1, n_events=[40, 7]).count_draws.tolist() == [[40, 7]] * 5
    assert dyn.backtest(8, draws=5).scores().columns == ["model", "loglik", "recall", "exploded"]


def test_scenarios(plain):
    dyn = rt.fit_dynamic(plain, 'send("age") + psABBA()', 50)
    assert set(dyn.forecast(1, 20, 1, set_coef={"psABBA": 0.7}).coef_draws[:, 0, 2]) == {0.7}
    without = dyn.forecast(1, 20, 1, remove=["a03"]).actors("either")
    assert without.filter(pl.col("mean") == 0)["actor"].to_list() == ["a03"]
    moves = {"actor": ["a03", "new"], "age": [None, 0.0], "leave": [0, None]}
    sent = dyn.forecast(1, 20, 1, actors=moves).actors()
    assert (sent.filter(pl.col("mean") == 0)["actor"].to_list(), sent["actor"][-1]) == (["a03"], "new")
    older = {"actor": ["a01"], "time": [dyn.batches()["end"][-1]], "age": [10.0]}
    for feedback in ("bounded", "held", "free"):
        sent = [
            dyn.forecast(1, 50, 1, set_coef={"send_age": 0.2}, feedback=feedback, actors=actors).actors()["mean"][0]
            for actors in (None, older)
        ]
        assert sent[1] / sent[0] == pytest.approx(np.exp(0.2 * 10.25), rel=0.25)


def test_feedback_is_bounded_by_default_and_explosions_are_counted(plain, capsys):
    dyn = rt.fit_dynamic(plain, "psABXY() + inertia()", 100, dynamics=rt.Discount())
    bounded, free = (dyn.forecast(8, 20, 1, feedback=feedback) for feedback in ("bounded", "free"))
    assert not bounded.exploded and bounded.counts()["mean"].max() < 2 * dyn.batches()["events"].max()
    assert free.exploded == {"inertia": 20} and free.count_draws.shape == (20, 8)
    assert "20 of 20 draws exploded" in capsys.readouterr().err
    assert free.counts()["mean"][-1] is None and free.dyads()["active"][-1] is None


def test_a_mean_leaves_out_the_draws_that_exploded(learned):
    forecast = learned.forecast(1, 200, 1, set_coef={"baseline": -0.3})
    calm = forecast.count_draws[forecast.count_draws < forecast.count_draws.max()]
    assert 0 < len(calm) == 200 - forecast.exploded["the scenario"] < 199
    assert forecast.counts()["mean"][0] == pytest.approx(calm.mean())
    assert forecast.actors()["mean"].sum() == pytest.approx(calm.mean())
    assert forecast.counts()["upper"][0] == forecast.count_draws.max()


def test_held_statistics_give_the_formulas_own_rate(drifting):
    events = drifting[0].between(0, 300)
    dyn = rt.fit_dynamic(events, 'outdegreeSender(scaling="log")', 30, dynamics=rt.Discount(1))
    forecast = dyn.forecast(1, 400, 1, feedback="held")
    degrees = np.log1p(events.table()["sender"].value_counts()["count"].to_numpy())
    baselines, effects = forecast.coef_draws[:, 0].T
    expected = 30 * 14 * np.exp(baselines[:, None] + effects[:, None] * degrees).sum(axis=1).mean()
    assert forecast.counts()["mean"][0] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(("feedback", "draws"), [("bounded", 600), ("free", 30)])
def test_one_seed_gives_one_result_on_any_threads_or_executor(learned, monkeypatch, feedback, draws):
    expected = learned.forecast(2, draws, 5, feedback=feedback).dyads()
    with ThreadPoolExecutor(3) as pool:
        assert learned.forecast(2, draws, 5, feedback=feedback, executor=pool).dyads().equals(expected)
    monkeypatch.setenv("REMTIDE_THREADS", "1")
    assert learned.forecast(2, draws, 5, feedback=feedback).dyads().equals(expected)


@pytest.mark.parametrize("dynamics", ["auto", rt.Discount("learn")], ids=str)
@pytest.mark.slow
def test_a_backtest_never_sees_the_future(drifting, dynamics):
    table = drifting[0].table()
    future = pl.col("time") >= 250
    other = pl.concat(
        [
            table.filter(~future),
            table.filter(future).gather_every(3).rename({"sender": "receiver", "receiver": "sender"}),
        ],
        how="diagonal",
    )
    fits = [
        rt.fit_dynamic(rt.read_events(frame).between(0, 300), LOG_PAIR, 10, dynamics=dynamics)
        for frame in (table, other)
    ]
    first, second = (fit.backtest(23, draws=20, seed=1) for fit in fits)
    for model in first.models:
        assert first.counts(model)[:3, :5].equals(second.counts(model)[:3, :5])
        assert not first.counts(model)[3:, :5].equals(second.counts(model)[3:, :5])


@pytest.mark.slow
def test_a_backtest_scores_the_rivals(learned):
    found = learned.backtest(first=18, horizon=2, step=2, draws=100, seed=1, discounts=[0.5, 0.99])
    scores = {row["model"]: row for row in found.scores().to_dicts()}
    assert list(scores) == ["dynamic", "static", "Discount(0.5)", "Discount(0.99)", "naive", "exponential smoothing"]
    assert found.counts().columns[:6] == ["start", "mean", "median", "lower", "upper", "observed"]
    assert found.counts()["start"].to_list() == list(range(180, 300, 10))
    assert scores["dynamic"]["crps"] < 0.75 * scores["static"]["crps"]
    assert scores["dynamic"]["loglik"] > scores["static"]["loglik"] > -np.log(210)
    assert scores["naive"]["mae"] == pytest.approx(
        np.abs(found.counts()["observed"] - np.repeat(learned.batches()["events"][17:29:2], 2)).mean()
    )
    assert "are those of the whole fit" in found.summary()
    dyads = {row["model"]: row for row in found.dyad_scores().to_dicts()}
    assert list(dyads) == ["dynamic", "static", "Discount(0.5)", "Discount(0.99)", "moving average"]
    assert dyads["dynamic"]["brier"] < dyads["moving average"]["brier"]
    assert dyads["dynamic"]["coverage"] > 0.9
    assert found.actor_scores("receiver")["model"].to_list() == list(dyads)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.slow
def test_a_default_process_pool_gives_the_local_result_and_its_errors(plain):
    formula = 'inertia(scaling="log") + send("age")'
    local = rt.fit_dynamic(plain, formula, 50)
    with ProcessPoolExecutor(2) as pool:
        assert rt.fit_dynamic(plain, formula, 50, executor=pool).states().equals(local.states())
        here, there = (local.forecast(1, 20, 1, feedback="free", executor=where) for where in (None, pool))
        assert here.counts().equals(there.counts())
        early = rt.fit_dynamic(plain, "inertia(window=(60, 70))", 50)
        with pytest.raises(rt.RemtideError, match="With the first 1 batches"):
            early.backtest(1, draws=5, executor=pool)


class Saboteur:
    """A Dask client that kills one of its workers once tasks are under way."""

    def __init__(self, client):
        self.client, self.scheduler_info, self.submitted = client, client.scheduler_info, []
        self.victim = next(iter(client.run(os.getpid).values()))

    def submit(self, *arguments, **options):
        self.submitted.append(self.client.submit(*arguments, **options))
        if len(self.submitted) == 8:
            self.submitted[0].result()
            os.kill(self.victim, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return self.submitted[-1]


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker_gives_the_local_result(drifting, learned, tmp_path, capsys):
    distributed = pytest.importorskip("distributed")
    from remtide.cli import main

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        saboteur = Saboteur(client)
        remote = rt.fit_dynamic(drifting[0], LOG_PAIR, 10, executor=saboteur)
        assert len(saboteur.submitted) >= 16
        np.testing.assert_allclose(remote.states()[:, 2:].to_numpy(), learned.states()[:, 2:].to_numpy(), atol=1e-10)
        here, there = (learned.forecast(2, 40, 1, feedback="free", executor=where) for where in (None, client))
        assert here.counts().equals(there.counts())
        assert (
            learned.backtest(26, draws=20, seed=1, executor=client)
            .scores()
            .equals(learned.backtest(26, draws=20, seed=1).scores())
        )
        drifting[0].table().write_csv(tmp_path / "e.csv")
        client.wait_for_workers(2)
        scanned = rt.scan_events(tmp_path / "e.csv")
        static = rt.fit(scanned, LOG_PAIR, errors="robust", executor=Saboteur(client))
        local = rt.fit(scanned, LOG_PAIR, errors="robust")
        np.testing.assert_allclose(static.coef, local.coef, atol=1e-6)
        np.testing.assert_allclose(static.table()["std_error"], local.table()["std_error"], rtol=1e-3)
        printed = []
        for where in ([], ["--scheduler", cluster.scheduler_address]):
            main(["fit", str(tmp_path / "e.csv"), "--batch", "30", "--discount", "0.9", *where])
            printed.append(capsys.readouterr().out)
        assert printed[0] == printed[1]


@pytest.mark.skipif(os.name == "nt", reason="sends itself a POSIX signal")
def test_an_interrupt_ends_the_threads_work(request):
    from remtide.support.parallel import thread_count, thread_map

    # A shell's background jobs start with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        rt.simulate('inertia(scaling="log", half_life=1)', [-5, 0.1], 300, seed=1, n_events=20_000_000)
    # The pool is free again: a thread that still simulated would never reach the barrier.
    together = threading.Barrier(thread_count(), timeout=60)
    assert sorted(thread_map(lambda _: together.wait(), range(together.parties))) == list(range(together.parties))
