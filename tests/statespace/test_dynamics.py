"""`fit_dynamic`: its batches, its options and what it learns."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from conftest import LOG_PAIR, study_file

import remtide as rt


def paths(dyn, kind):
    return dyn.states(kind)["estimate"].to_numpy().reshape(-1, len(dyn.terms)), dyn.covariances(kind)


@pytest.mark.parametrize("period", [None, 4])
@pytest.mark.parametrize("per_batch", [False, True])
def test_discount_is_the_papers_algorithm(drifting, period, per_batch):
    transitions = np.eye(3) + np.random.default_rng(0).normal(0, 0.02, (30, 3, 3) if per_batch else (3, 3))
    dyn = rt.fit_dynamic(drifting[0], LOG_PAIR, 10, period, rt.Discount(0.9, transitions, 7))
    states = [(np.zeros(3), 7 * np.eye(3))] * (period or 1)
    for t, transition in enumerate(np.broadcast_to(transitions, (30, 3, 3))):
        own = rt.fit(drifting[0], LOG_PAIR, start=10 * t, end=10 * t + 10)
        mean, cov = transition @ states[t][0], transition @ states[t][1] @ transition.T / 0.9
        gain = cov @ np.linalg.inv(cov + own.cov)
        states.append((mean + gain @ (own.coef - mean), (np.eye(3) - gain) @ cov))
        for kind, expected in (("batch", (own.coef, own.cov)), ("predicted", (mean, cov)), ("filtered", states[-1])):
            for found, value in zip(paths(dyn, kind), expected, strict=True):
                np.testing.assert_allclose(found[t], value, atol=1e-7)


def test_the_drift_is_found_and_covered(drifting, learned):
    states, truth = learned.states(), drifting[1].ravel()
    assert states.columns == ["start", "term", "estimate", "std_error", "lower", "upper"]
    assert ((states["lower"].to_numpy() < truth) & (truth < states["upper"].to_numpy())).mean() > 0.9
    variation = learned.variation()
    assert variation["term"].to_list() == [*learned.terms, "all"]
    assert variation["p_value"][1] < 0.01 < variation["p_value"][2]
    assert variation["score"][-1] > variation["score_constant"][-1] + 5
    assert learned.sentences()[1].startswith("inertia changes over time")


@pytest.mark.slow
def test_the_test_of_variation_has_its_size():
    still, found = rt.Drift(False, False, False, False, False, False), []
    for seed in range(60):
        events = rt.simulate(LOG_PAIR, [-3.0, 0.3, 0.2], 8, 200.0, seed)
        found.append(rt.fit_dynamic(events, LOG_PAIR, 10, dynamics=still).table()["p_constant"])
    assert 0.01 < np.mean(np.array(found) <= 0.05) < 0.09


def test_parts_can_be_fixed(drifting):
    events = drifting[0]
    held = rt.fit_dynamic(events, LOG_PAIR, 10, dynamics=rt.Drift(constant=["baseline", "reciprocity"]))
    assert np.ptp(paths(held, "smoothed")[0], axis=0) == pytest.approx([0, 0.8, 0], abs=0.2)
    assert held.states().filter(term="baseline")["estimate"].std() < 1e-7
    walk = rt.fit_dynamic(
        events,
        LOG_PAIR,
        10,
        dynamics=rt.Drift({"baseline": 0, "inertia": 0.1, "reciprocity": 0}, 0, 0, 0, changes=False),
    )
    np.testing.assert_allclose(
        walk.covariances("predicted")[5] - walk.covariances("filtered")[4], np.diag([0, 0.01, 0]), atol=1e-10
    )
    assert "swings" in rt.fit_dynamic(events, LOG_PAIR, 10, dynamics=rt.Drift(transition="ar")).summary()
    assert 0.3 < rt.fit_dynamic(events, LOG_PAIR, 10, dynamics=rt.Discount("learn")).dynamics.discount < 0.95


@pytest.mark.parametrize("changes", ["auto", [200]])
def test_the_path_jumps_at_a_change(changes):
    events = rt.simulate(LOG_PAIR, [[-3.0, 0.0, 0.2]] * 2 + [[-3.0, 0.7, 0.2]], 12, 300.0, 4)
    found = rt.fit_dynamic(events, LOG_PAIR, 10, dynamics=rt.Drift(changes=changes)).changes().filter(term="inertia")
    assert found["start"].to_list() == [200]
    assert found["step"][0] == pytest.approx(0.7, abs=0.2)


@pytest.mark.slow
def test_thin_and_empty_batches_need_no_care():
    events = rt.simulate("psABBA()", [-4.5, 1.0], 10, 150.0, 1)
    dyn = rt.fit_dynamic(events, "psABBA() + inertia()", 1)
    assert dyn.batches()["events"].min() == 0
    assert np.isfinite(dyn.states()[:, 2:].to_numpy()).all()
    assert dyn.states("batch")["estimate"].null_count() > 150
    with pytest.raises(rt.RemtideError, match=r'In batch 1 \(from 0, .*dynamics="auto"'):
        rt.fit_dynamic(events, "psABBA() + inertia()", 1, dynamics=rt.Discount())


@pytest.mark.parametrize("delay", [0, 1, 60, 3600])
def test_a_message_to_several_people_at_the_last_edge(delay):
    monday, table = dt.datetime(2024, 6, 24), rt.example_events().table()
    table = table.filter(pl.col("time") < monday)
    events = rt.read_events(
        pl.concat([table, table[-5:].with_columns(time=pl.lit(monday + dt.timedelta(seconds=delay)))])
    )
    dyn = rt.fit_dynamic(events, 'inertia(scaling="log", window="14d")', "1w")
    assert (dyn.batches().height, dyn.batches()["events"].sum()) == (25 + (delay > 0), len(events) - 1)
    assert dyn.states()["estimate"][-2] == pytest.approx(-14.8, abs=0.3)
    assert dyn.forecast(1, 100, 1).counts()["median"][0] == pytest.approx(160, rel=0.25)


@pytest.mark.slow
def test_a_lone_burst_does_not_unhinge_the_learning():
    times = [*np.random.default_rng(0).uniform(0, 300, 12), *np.linspace(150.1, 150.2, 40)]
    events = rt.read_events({"time": times, "from": ["a"] * 52, "to": ["b"] * 52})
    dyn, robust = (rt.fit_dynamic(events, "1", 1, start=0, end=300, errors=errors) for errors in ("model", "auto"))
    assert dyn.states()["estimate"][150] == pytest.approx(np.log(20), abs=0.7)
    assert -12 < dyn.states()["estimate"].min() < dyn.states()["estimate"].median() < -3
    # By default one burst is dispersion and no change, and the bands hold the rate of the other twelve events.
    states = robust.states()
    assert robust.table()["p_constant"][0] > 0.05
    assert ((states["lower"] < np.log(12 / 600)) & (states["upper"] > np.log(12 / 600))).mean() > 0.9


def test_daylight_saving_lengthens_long_batches_and_ticks_follow_the_zone():
    times = pl.datetime_range(
        dt.datetime(2021, 10, 30), dt.datetime(2021, 11, 2), "7m", eager=True, time_zone="Europe/Berlin"
    )
    frame = pl.DataFrame({"time": times, "from": "a", "to": "b"})
    assert (
        rt.fit_dynamic(rt.read_events(frame), "1", "2h").batches()["start"].dt.replace_time_zone(None).is_unique().all()
    )
    hourly = rt.read_events(frame, timezone="Asia/Kolkata", resolution="1h").table()["time"]
    assert set(hourly.dt.minute()) == {0}


@pytest.mark.parametrize(
    "options", [{"timing": "ordinal"}, {"model": "actor"}, {"model": "receiver"}, {"risk_set": "active"}]
)
def test_the_options_of_fit(drifting, options):
    dyn = rt.fit_dynamic(drifting[0], LOG_PAIR, 30, **options)
    own = rt.fit(drifting[0], LOG_PAIR, start=60, end=90, **options)
    np.testing.assert_allclose(paths(dyn, "batch")[0][2], own.coef, atol=1e-7)
    assert dyn.table().filter(term="inertia")["p_constant"][0] < 0.01


def test_whole_numbers_on_batch_edges_are_a_coarse_clock():
    rng = np.random.default_rng(0)
    events = rt.read_events(
        {
            "time": rng.integers(0, 30, 1500),
            "sender": rng.integers(10, size=1500),
            "receiver": rng.integers(10, size=1500),
        }
    )
    dyn = rt.fit_dynamic(events, "inertia(window=1)", 1, dynamics=rt.Discount(1))
    assert "coarse" in dyn.summary()
    assert abs(dyn.states("filtered")["estimate"][-1]) < 0.1


def daily_cycle(days, timezone=None, strength=1.0):
    rng = np.random.default_rng(0)
    hours = rng.uniform(0, 24 * days, 150 * days)
    hours = hours[rng.random(len(hours)) < np.exp(strength * (np.cos(2 * np.pi * hours / 24) - 1))]
    times = [dt.datetime(2024, 3, 25) + dt.timedelta(hours=hour) for hour in hours]
    times = [time for time in times if (time.month, time.day, time.hour) != (3, 31, 2)]
    return rt.read_events(
        {"time": times, "sender": rng.integers(5, size=len(times)), "receiver": rng.integers(5, 9, len(times))},
        timezone=timezone,
    )


@pytest.mark.slow
def test_seasons_are_kept_only_if_the_data_support_them():
    assert rt.fit_dynamic(daily_cycle(16), "1", "1h").periods == (24,)
    assert rt.fit_dynamic(daily_cycle(16, strength=0), "1", "1h").periods == ()


@pytest.mark.slow
def test_the_phase_follows_the_calendar():
    dyn = rt.fit_dynamic(daily_cycle(10, "Europe/Paris"), "1", "1h", 24)
    assert (dyn._run.table["phase"] % 24).tolist() == dyn.batches()["start"].dt.hour().to_list()
    assert dyn.batches()["start"].filter(dyn.batches()["start"].dt.day() == 31).len() == 23
    office = rt.fit_dynamic(daily_cycle(10, "Europe/Paris").during_hours(9, 19), "1", "1h", 10)
    assert (office._run.table["phase"] % 10 + 9).tolist() == office.batches()["start"].dt.hour().to_list()


@pytest.mark.slow
def test_calendar_batches_begin_on_monday_or_the_first():
    events = rt.example_events().between("2024-01-17 13:00", None)
    starts = {batch: rt.fit_dynamic(events, "1", batch).batches()["start"][0] for batch in ("1d", "1w", "1mo", "3mo")}
    assert [f"{start:%m-%d %H}" for start in starts.values()] == ["01-17 00", "01-15 00", "01-01 00", "01-01 00"]
    assert (
        "Batch length: 1w is the shortest usual length"
        in rt.fit_dynamic(events, LOG_PAIR.replace("10", '"7d"')).summary()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch": "1s"}, "limit is 200,000"),
        ({"batch": "soon"}, "positive length"),
        ({"batch": 0}, "positive length"),
        ({"batch": ["2024-02-01"]}, "two times"),
        ({"period": "week"}, "period counts batches"),
        ({"dynamics": "fast"}, "dynamics must be"),
        ({"dynamics": rt.Discount(0.9, np.eye(5))}, "2 by 2"),
        ({"dynamics": rt.Drift(constant="inertai")}, "Did you mean 'inertia'"),
        ({"dynamics": rt.Drift(changes=["2030-01-01"])}, "must lie"),
        ({"start": "2030-01-01"}, "no events"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(rt.RemtideError, match=message):
        rt.fit_dynamic(rt.example_events(), "inertia()", **options)


def test_collinear_terms_are_named(drifting):
    with pytest.raises(rt.RemtideError, match="collinear"):
        rt.fit_dynamic(drifting[0], "outdegreeSender() + indegreeSender() + totaldegreeSender()", 10)


@pytest.mark.slow
def test_enrons_next_month_is_predicted():
    events = rt.read_events(study_file("enron.csv.gz")).between("2000-01-01", "2002-01-01")
    names = ("outdegreeSender", "indegreeSender", "outdegreeReceiver", "indegreeReceiver", "inertia", "reciprocity")
    dyn = rt.fit_dynamic(events, " + ".join(f'{name}(scaling="std")' for name in names), "1mo")
    predicted, own = dyn.states("predicted")[21:], dyn.states("batch")[21:]
    reach = 1.96 * (predicted["std_error"] ** 2 + own["std_error"] ** 2).sqrt()
    assert ((predicted["estimate"] - own["estimate"]).abs() < reach).mean() >= 0.9


@pytest.mark.slow
def test_a_scanned_file_gives_the_same_fit(drifting, tmp_path, monkeypatch):
    from remtide.likelihoods import batches

    monkeypatch.setattr(batches, "_STREAMED_EVENTS", 300)
    drifting[0].table().write_parquet(tmp_path / "e.parquet")
    scanned, read = rt.scan_events(tmp_path / "e.parquet"), rt.read_events(tmp_path / "e.parquet")
    first = rt.fit_dynamic(read, LOG_PAIR, 10)
    for dynamics in (rt.Discount(), first.dynamics):
        fits = [rt.fit_dynamic(events, LOG_PAIR, 10, dynamics=dynamics) for events in (scanned, read)]
        assert len(fits[0]._batches().bounds) > 5
        np.testing.assert_allclose(*(fit.states()["estimate"] for fit in fits), atol=1e-10)
    learned = rt.fit_dynamic(scanned, LOG_PAIR, 10)
    assert ((learned.states()["estimate"] - first.states()["estimate"]) / first.states()["std_error"]).abs().max() < 0.5
    assert learned.forecast(1, 5, 1).counts()["mean"][0] > 0
    assert isinstance(learned.checks(20), pl.DataFrame)
