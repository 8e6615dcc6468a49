"""Time that nobody observed: stray rows, silences, weekdays and intervals."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import remtide as rt
from remtide.cli import main

FORMULA = 'inertia(scaling="log", window="14d")'
STILL = rt.Drift(False, False, False, False, False, False)


def with_rows_at(*times):
    rows = rt.example_events().table()
    return rt.read_events(pl.concat([rows, rows[: len(times)].with_columns(time=pl.Series(times))]))


@pytest.mark.parametrize(
    "times",
    [
        [dt.datetime(1970, 1, 1)],
        [dt.datetime(1970, 1, 1, hour) for hour in range(20)],
        [dt.datetime(1900, 1, 1), dt.datetime(2023, 10, 1)],
        [dt.datetime(2042, 3, 1)],
        [dt.datetime(1970, 1, 1), dt.datetime(2099, 1, 1)],
    ],
    ids=["1970", "many", "scattered", "late", "both"],
)
def test_stray_rows_are_named_and_change_nothing(times):
    events = with_rows_at(*times)
    fit = rt.fit(events, FORMULA)
    np.testing.assert_allclose(fit.coef, rt.fit(rt.example_events(), FORMULA).coef, atol=1e-9)
    for summary in (fit.summary(), rt.describe(events).summary()):
        assert "stray row" in summary
        assert f"at {times[0]:%Y-%m-%d}" in summary
    assert rt.fit_dynamic(events, FORMULA, "1w", dynamics=STILL).batches().height == 26
    np.testing.assert_allclose(rt.fit(events).coef, rt.fit(rt.example_events()).coef, atol=1e-9)


def test_a_start_that_is_given_is_kept():
    fit = rt.fit(with_rows_at(dt.datetime(1970, 1, 1)), "1", start="1970-01-01")
    assert "stray" not in fit.summary()
    assert fit.n_events == len(fit.events)


@pytest.mark.slow
def test_ordinary_waits_are_not_strays():
    for seed in range(200):
        times = np.random.default_rng(seed).uniform(0, 100, 25)
        assert (
            rt.fit(rt.read_events({"time": times, "from": ["a"] * 25, "to": ["b"] * 25}), "1", errors="model").n_events
            == 24
        )


def school(weeks=4, timezone=None):
    """From Monday 4 March 2024, on weekdays from 8 to 16, at 20 events an hour among 12 pupils."""
    rng = np.random.default_rng(0)
    count = weeks * 5 * 8 * 20
    days = 7 * rng.integers(weeks, size=count) + rng.integers(5, size=count)
    hours = 24 * days + rng.uniform(8, 16, count)
    times = [dt.datetime(2024, 3, 4) + dt.timedelta(hours=hour) for hour in hours]
    senders = rng.integers(12, size=count)
    frame = {"time": times, "sender": senders, "receiver": (senders + rng.integers(1, 12, count)) % 12}
    return rt.read_events(frame, timezone=timezone)


def suggested(summary, events):
    """The events after the call that the summary gives."""
    return eval(summary.split("If it was not, ")[1].split(" leaves it out")[0], {"events": events, "rt": rt})


@pytest.mark.parametrize("timezone", [None, "America/New_York"])
def test_nights_and_weekends_are_pointed_out_with_the_call_that_leaves_them_out(timezone):
    events = school(timezone=timezone)
    assert 'during_hours(8, 16).during_weekdays("Mon,Tue,Wed,Thu,Fri")' in rt.describe(events).summary()
    narrowed = suggested(rt.fit(events, "1").summary(), events)
    fit = rt.fit(narrowed, "1")
    assert len(narrowed) == len(events)
    assert np.exp(fit.coef[0]) * 132 * 3600 == pytest.approx(20, rel=0.01)
    assert "counts as observed" not in fit.summary()
    assert "counts as observed" not in rt.describe(rt.example_events()).summary()


@pytest.mark.parametrize("days", [3, 12])
def test_long_silences_on_a_numeric_clock(days):
    rng = np.random.default_rng(0)
    times = 86400.0 * rng.integers(days, size=3000) + rng.uniform(0, 30000, 3000)
    events = rt.read_events({"time": times, "from": ["a"] * 3000, "to": ["b"] * 3000})
    narrowed = suggested(rt.describe(events).summary(), events)
    assert len(narrowed) == 3000
    assert np.exp(rt.fit(narrowed, "1").coef[0]) * 2 == pytest.approx(0.1 / days, rel=0.02)


def test_batches_seasons_and_forecasts_follow_the_weekdays():
    events = school().during_hours(8, 16).during_weekdays("Mon-Fri").between("2024-03-04", "2024-03-30")
    daily = rt.fit_dynamic(events, "1", "1d", dynamics=STILL)
    assert daily.batches().height == 20
    assert np.diff(daily._run.table["phase"]).tolist() == [1] * 19
    forecast = daily.forecast(6, 200, 1)
    assert forecast.counts()["start"].dt.day().to_list() == [1, 2, 3, 4, 5, 8]
    weekly = rt.fit_dynamic(events, "1", "1w", dynamics=STILL)
    assert weekly.forecast(1, 200, 1, feedback="free").counts()["mean"][0] == pytest.approx(800, rel=0.03)
    forecast = weekly.forecast(1, 200, 1)
    assert weekly.batches()["events"].min() < forecast.counts()["mean"][0] < weekly.batches()["events"].max()
    times = forecast.history().table()["time"]
    assert (times.dt.weekday().max(), times.dt.hour().min(), times.dt.hour().max()) == (5, 8, 15)
    hourly = rt.fit_dynamic(events, "1", "1h", dynamics=STILL)
    assert np.diff(hourly._run.table["phase"]).tolist() == [1] * 159


def sessions(count):
    return [(10.0 * k, 10.0 * k + 2) for k in range(count)]


def test_listed_intervals_are_the_exposure_and_are_saved(tmp_path):
    everything = rt.simulate("1", [0.0], 6, 100.0, 1)
    events = rt.read_events(everything.between(0, 80).table()).during(sessions(10))
    assert rt.fit(events, "1", start=0, end=80).coef[0] == pytest.approx(np.log(len(events) / 16 / 30))
    rt.fit_dynamic(events, "1", 10, dynamics=STILL, start=0).save(tmp_path / "m")
    fit = rt.load(tmp_path / "m")
    assert fit.forecast(2, 300, 1).counts()["mean"].to_list() == pytest.approx([60, 60], rel=0.1)
    with pytest.raises(rt.RemtideError, match=r"end at 92, which leaves 2 of the 3 batches.*during="):
        fit.forecast(3)
    later = fit.forecast(3, 300, 1, during=[(130, 131)])
    assert later.counts()["start"].to_list() == [80, 90, 130]
    assert later.counts()["mean"][2] == pytest.approx(30, rel=0.1)

    rest = everything.between(80, 100).table()
    with pytest.raises(rt.RemtideError, match="List the later intervals"):
        fit.update(rest)
    updated = fit.update(rest, during=[(95, None)])
    assert len(updated.events) == len(everything.during([*sessions(10), (95, None)]))


def test_the_command_line_takes_weekdays_and_intervals(tmp_path, capsys):
    school().table().write_csv(tmp_path / "events.csv")
    (tmp_path / "terms.csv").write_text("Start;End\n04.03.2024;16.03.2024\n25.03.2024;30.03.2024\n")
    main(
        ["describe", str(tmp_path / "events.csv"), "--weekdays", "mon,tuesday", "--during", str(tmp_path / "terms.csv")]
    )
    assert "Observed on Mon, Tue, in 2 listed intervals." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("narrow", "message"),
    [
        (lambda events: events.during_weekdays(1, 5), "not the name of a weekday"),
        (lambda events: events.during_weekdays(), "Name the weekdays"),
        (lambda events: events.during_weekdays("Sat-Sun"), "No events lie in that time"),
        (lambda events: events.during_weekdays("Mon").during_weekdays("Tue"), "Apply it once"),
        (lambda events: events.during([]), "is empty"),
        (lambda events: events.during(["2024-03-04", "2024-03-05"]), r"list of \(start, end\) pairs"),
        (lambda events: events.during([("2024-03-09", "2024-03-05")]), "must end after it starts"),
        (lambda events: events.during({"first": ["2024-03-09"]}), "no start column"),
    ],
)
def test_bad_observation_is_refused(narrow, message):
    with pytest.raises(rt.RemtideError, match=message):
        narrow(school(1))


def test_an_update_leaves_late_strays_out():
    rows = rt.example_events().table()
    typo = rows[:1].with_columns(time=dt.datetime(2099, 1, 1))
    fit = rt.fit_dynamic(rt.read_events(pl.concat([rows[:3000], typo])), FORMULA, "1w", dynamics=STILL)
    assert fit.update(rows.head(0)).batches().equals(fit.batches())
    updated = fit.update(pl.concat([rows[3000:], typo]))
    assert (updated.batches().height, updated.n_events) == (26, rows.height - 1)
    assert updated.left_out == {"stray rows, far after the rest": 1}
    assert "at 2099-01-01" in updated.summary()


def test_a_stray_row_does_not_set_the_default_window():
    events = with_rows_at(dt.datetime(1970, 1, 1))
    assert rt.fit(events, start="2024-02-01").formula == rt.fit(rt.example_events()).formula


def test_sessions_a_year_apart():
    rng = np.random.default_rng(0)
    times = 1704103200 + 365 * 86400 * rng.integers(2, size=6000) + rng.uniform(0, 7200, 6000)
    events = rt.read_events({"time": times, "from": rng.integers(6, size=6000), "to": rng.integers(6, size=6000)})
    events = events.during([("2024-01-01 10:00", "2024-01-01 12:00"), ("2024-12-31 10:00", "2024-12-31 12:00")])
    fit = rt.fit_dynamic(events, dynamics=STILL)
    assert fit.n_events >= 0.74 * len(events)
    assert 30 < fit.batches().height <= 240
    assert "counts as observed" not in fit.summary()


def test_a_file_of_intervals_may_write_its_dates_in_its_own_way(tmp_path):
    path = tmp_path / "terms.csv"
    path.write_text("start,end\n08/01/2024,05/03/2024\n")
    events = rt.example_events()
    with pytest.raises(rt.RemtideError, match="time_format") as refusal:
        events.during(path)
    assert "day and month" in str(refusal.value)
    expected = events.during([("2024-01-08", "2024-03-05")])
    assert events.during(path, time_format="%d/%m/%Y").table().equals(expected.table())
