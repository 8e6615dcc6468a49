"""The model for those who give no formula, and what is said of counts that pile up."""

import numpy as np
import polars as pl
import pytest
from conftest import office

import remtide as rt


def test_all_that_was_chosen_is_shown_and_can_be_typed_in():
    events = rt.example_events()
    fit = rt.fit(events)
    assert fit.terms == ["inertia", "reciprocity", "outdegreeSender", "indegreeReceiver"]
    assert fit.formula.count('window="2w"') == 4
    assert fit.formula == rt.describe(events).formula == rt.fit_dynamic(events).formula
    start = fit.summary().split('start="')[1].split('"')[0]
    assert start.startswith("2024-01-15")
    assert 'timing="ordinal"' in fit.summary()
    np.testing.assert_array_equal(fit.coef, rt.fit(events, fit.formula, "ordinal", start).coef)


def test_what_the_user_gives_is_kept():
    fit = rt.fit(rt.example_events(), timing="interval", start="2024-01-03")
    assert fit.terms[0] == "baseline"
    assert "from 2024-01-03 to" in fit.summary()
    assert "burn-in" not in fit.summary()


def test_listed_edges_get_the_burn_in_too():
    fit = rt.fit_dynamic(office(1), batch=list(range(0, 21, 5)))
    assert "window=2)" in fit.formula
    assert "burn-in (start=2)" in fit.summary()
    assert fit.n_events == fit.events.table().filter(pl.col("time") >= 2).height


def test_nights_and_trends_do_not_pass_for_effects():
    rng = np.random.default_rng(0)
    days = np.sqrt(rng.random(6000)) * 120
    times = 1704067200 + np.floor(days) * 86400 + rng.uniform(9, 17, 6000) * 3600
    events = rt.read_events({"time": times, "from": rng.integers(30, size=6000), "to": rng.integers(30, size=6000)})
    assert rt.fit(events).table()["z"].abs().max() < 3
    assert rt.fit(events, timing="interval").table()["z"][3:].min() > 3


@pytest.mark.parametrize(
    ("reading", "options", "terms"),
    [
        ({"directed": False}, {}, ["inertia", "sp"]),
        ({"two_mode": True}, {}, ["inertia", "outdegreeSender", "indegreeReceiver"]),
        ({}, {"model": "receiver"}, ["inertia", "reciprocity", "indegreeReceiver"]),
        ({"resolution": 1}, {"model": "actor"}, ["inertia", "reciprocity", "outdegreeSender", "indegreeReceiver"]),
    ],
)
def test_the_terms_suit_the_network(reading, options, terms):
    assert rt.fit(office(1, **reading), **options).terms == terms


def test_replies_that_never_happen_get_no_term():
    rows = office(1).table().with_columns(receiver="to " + pl.col("receiver"))
    assert "reciprocity" not in rt.fit(rt.read_events(rows)).formula


def test_the_window_follows_the_data():
    def window(gap):
        rng = np.random.default_rng(0)
        starts = rng.uniform(0, 1000, 3000)
        ends = np.tile(rng.integers(3000, size=(2, 3000)), 2)
        frame = {"time": np.concatenate([starts, starts + gap]), "from": ends[0], "to": ends[1]}
        return rt.describe(rt.read_events(frame)).formula.split("window=")[1].split(")")[0]

    assert [window(gap) for gap in (15, 40, 400)] == ["20", "50", "100"]


def test_counts_that_pile_up_are_pointed_out():
    events = office(1)
    assert "can therefore drift or jump" in rt.fit_dynamic(events, "inertia() + psABBA()", 2).summary()
    assert "'inertia' pile up" in rt.fit(events, "inertia() + psABAY()").summary()
    for formula, start in (("inertia(window=2)", None), ("inertia(half_life=2)", None), ("inertia()", 12)):
        assert "pile up" not in rt.fit(events, formula, start=start).summary()


def test_terms_without_an_estimate_are_left_out():
    assert rt.fit(office(1, actors=2)).terms == ["inertia"]
    star = office(1).table().with_columns(sender=pl.lit("hub"))
    assert rt.fit(rt.read_events(star, directed=False)).terms == ["inertia"]
