"""The report's page and its figures."""

import datetime as dt
import re

import numpy as np
import polars as pl
import pytest
from browser import in_a_browser

import remtide as rt
from remtide.report.numbers import readable

TERMS = 'inertia(scaling="log", window="7d")'


@pytest.fixture(scope="module")
def office():
    """Ten weeks of the example's messages, of which a weekend keeps one in eight."""
    table = rt.example_events().between(None, "2024-03-11").table()
    is_kept = (pl.col("time").dt.weekday() < 6) | (pl.int_range(pl.len()) % 8 == 0)
    return rt.fit_dynamic(rt.read_events(table.filter(is_kept)), TERMS, "1d", period=7)


def contacts():
    table = (
        rt.example_events().between(None, "2024-02-01").table().with_columns(seconds=pl.int_range(pl.len()) % 90 + 1)
    )
    events = rt.read_events(table, directed=False, duration="seconds", duration_unit="s", join=True)
    return rt.fit(events, TERMS, ending=TERMS)


def two_modes():
    return rt.fit(rt.simulate('inertia(scaling="log")', [-5, 0.8], 40, receivers=12, n_events=1500, seed=1))


def teams():
    table = rt.example_events().table().with_columns(team=pl.col("time").dt.week() // 3)
    return rt.fit(rt.read_events(table, sequence="team"), TERMS, vary=True)


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["mail", contacts, two_modes, teams])
def test_the_page_opens_with_findings_and_folds_the_rest_away(shape, office, tmp_path):
    fit = office if shape == "mail" else shape()
    page = rt.write_report(fit, tmp_path / "out", office.forecast(7, 50, seed=1) if shape == "mail" else None)
    source = page.read_text("utf-8")
    assert "could not be made" not in source and f"The fit is {fit.diagnose().verdict}" in source
    assert rt.load(tmp_path / "out" / "model.remtide").terms == fit.terms

    found = in_a_browser(page, tmp_path)
    opening, unfolded = found["opening"], found["unfolded"]
    assert opening.index("Findings") < opening.index("The fit is") < opening.index("In detail")
    assert len(opening.split()) < 350 and "Formula:" not in opening
    for words in ("Formula:", "We fitted", "Butts, C. T. (2008)", "remtide report model.remtide"):
        assert words in unfolded
    assert not re.search(r"\de[-+]\d", unfolded)


def test_a_path_is_the_sum_of_its_parts_and_the_season_holds_the_weekend(office):
    parts = {kind: office.states(kind) for kind in ("smoothed", "lasting", "season", "passing")}
    total = parts["lasting"]["estimate"] + parts["season"]["estimate"] + parts["passing"]["estimate"]
    np.testing.assert_allclose(total, parts["smoothed"]["estimate"])
    season = (
        parts["season"]
        .filter(term="baseline")
        .drop("term")
        .group_by(weekend=pl.col("start").dt.weekday() > 5)
        .mean()
        .sort("weekend")
    )
    assert np.diff(season["estimate"]).item() == pytest.approx(-np.log(8), abs=0.4)
    assert season["upper"][1] < 0 < season["lower"][0]
    assert parts["passing"]["estimate"].abs().max() < 0.3
    assert parts["lasting"].filter(term="baseline")["estimate"].diff().abs().max() < 0.2


def test_the_plot_shows_the_lasting_level_with_the_season_apart(office):
    level, season, *_ = office.plot().axes
    np.testing.assert_array_equal(
        level.lines[0].get_ydata(), office.states("lasting").filter(term="baseline")["estimate"]
    )
    assert [label.get_text() for label in season.get_xticklabels()] == ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


def test_a_rate_is_given_per_day_without_a_power_of_ten(office):
    assert re.search(r"rate (of a \w+ dyads together )?per day is [\d.,]+ \(", office.sentences()[0])
    assert [readable(each) for each in (8.66e-5, 1234567.0, 0.5, 2.0)] == ["0.0000866", "1,234,567", "0.5", "2"]


def test_no_tick_is_a_bare_number_and_a_pause_is_marked():
    events = rt.example_events().between("2024-01-01", "2024-01-04")
    paused = events.during([(None, dt.datetime(2024, 1, 2, 3)), (dt.datetime(2024, 1, 2, 9), None)])
    for each, batch in ((events, "6h"), (paused, "1d")):
        figure = rt.fit_dynamic(each, "1", batch, dynamics=rt.Discount()).plot_counts()
        figure.png(20)
        assert not any(label.get_text().isdecimal() for label in figure.axes[0].get_xticklabels())
    assert "not observed" in [text.get_text() for text in figure.legends[0].get_texts()]


def test_a_wide_fan_does_not_flatten_the_observed_counts(learned):
    forecast = learned.forecast(2, 20, seed=1, feedback="held", set_coef={"baseline": 0.0})
    (axes,) = forecast.plot().axes
    busiest = learned.batches()["events"].max()
    assert forecast.counts()["upper"].max() > 5 * busiest and axes.get_ylim()[1] <= 2 * busiest
    assert "cut off" in axes.texts[0].get_text()


@pytest.mark.parametrize(("batch", "first"), [("1h", "01 Jan 2024\n09:00"), ("1d", "01 Jan 2024")])
def test_nights_and_weekends_are_cut_out_and_marked(batch, first):
    events = rt.example_events().between("2024-01-01", "2024-01-20").during_weekdays("Mon-Fri").during_hours(9, 17)
    figure = rt.fit_dynamic(events, "1", batch, dynamics=rt.Drift(season=False)).plot_counts()
    assert figure.axes[0].get_xticklabels()[0].get_text() == first
    assert "unobserved time, cut out" in [text.get_text() for text in figure.legends[0].get_texts()]
    assert rt.describe(events).plot().png(20)
