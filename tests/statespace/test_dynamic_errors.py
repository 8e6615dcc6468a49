"""Bands, tests of change and jumps, where events are not independent."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from conftest import ATTRIBUTES, LOG_PAIR, office, study_file

import remtide as rt
from remtide.statespace.filtering import paths_by_kind, smooth_batches
from remtide.statespace.robust.influence import path_moves
from remtide.statespace.standardised import Standardised

WALK = rt.Drift(0.1, False, False, False, False, False)


def holds_zero(fit):
    return ((states := fit.states().filter(pl.col("term") != "baseline"))["lower"] * states["upper"] < 0).mean()


@pytest.mark.parametrize("dispersion", [{"copies": 5}, {"copies": 5, "actors": 5}, {"copies": 3, "spread": 0.8}])
@pytest.mark.slow
def test_constant_effects_rarely_change(dispersion):
    samples = [office(seed, **dispersion) for seed in range(20)]
    robust, naive = (
        pl.concat(rt.fit_dynamic(events, ATTRIBUTES, 1, dynamics=WALK, errors=errors).table() for events in samples)
        for errors in ("auto", "model")
    )
    assert (robust["p_constant"] <= 0.05).mean() <= 0.1
    assert (naive["p_constant"] <= 0.05).mean() > 0.8


@pytest.mark.slow
def test_a_change_that_the_actors_share_is_found():
    fits = [
        rt.fit_dynamic(office(seed, messages=2500, copies=3, spread=0.6, step=0.5), ATTRIBUTES, 1, dynamics=WALK)
        for seed in range(10)
    ]
    assert np.mean([fit.table()["p_constant"][3] <= 0.05 for fit in fits]) >= 0.8


@pytest.mark.slow
def test_learned_bands_hold_zero_and_the_paths_stay_flat():
    samples = [office(seed, copies=5, spread=0.8) for seed in range(4)]
    robust, naive = (
        [rt.fit_dynamic(each, ATTRIBUTES, 1, errors=errors) for each in samples] for errors in ("auto", "model")
    )
    assert np.mean([holds_zero(fit) for fit in robust]) >= 0.9 > np.mean([holds_zero(fit) for fit in naive])

    def width(fits):
        return np.mean([fit.states().filter(pl.col("term") != "baseline")["std_error"].mean() for fit in fits])

    # Bands could hold zero by being vast. They must say more than a batch does by itself, once its errors are robust.
    alone = [rt.fit(each.between(4, 5), ATTRIBUTES).table()["std_error"][1:].mean() for each in samples]
    assert width(robust) < np.mean(alone)

    def movement(fits):
        return np.mean([fit.states().group_by("term").agg(pl.col("estimate").std())["estimate"].mean() for fit in fits])

    assert movement(robust) < movement(naive) / 3
    assert [fit.changes().height for fit in robust] == [0] * 4
    assert "Bands and tests are robust" in robust[0].summary()
    # Forecasts are of these very actors, so they are the same under either errors.
    assert robust[0].forecast(2, 20, 1).counts().equals(naive[0].forecast(2, 20, 1).counts())


@pytest.mark.parametrize(
    ("reading", "formula", "options"),
    [
        ({}, ATTRIBUTES, {"timing": "ordinal"}),
        ({}, ATTRIBUTES, {"model": "actor"}),
        ({}, 'receive("x")', {"model": "receiver"}),
        ({}, ATTRIBUTES, {"risk_set": "active"}),
        ({"directed": False}, 'average("x")', {}),
        ({"two_mode": True}, ATTRIBUTES, {}),
        ({"resolution": 1, "actors": 5}, ATTRIBUTES, {}),
        ({"actors": 100}, ATTRIBUTES, {}),
    ],
)
@pytest.mark.slow
def test_copies_of_a_message_are_not_more_evidence(reading, formula, options):
    once, copied = (rt.fit_dynamic(office(3, copies=copies, **reading), formula, 2, **options) for copies in (1, 6))
    assert (once.errors, copied.errors) == ("model", "robust")
    for kind in ("smoothed", "batch"):
        assert 0.85 < (copied.states(kind)["std_error"] / once.states(kind)["std_error"]).median() < 2
    assert copied.variation()["p_value"][-1] > 0.05


@pytest.mark.slow
def test_data_from_the_model_keep_its_errors():
    samples = [rt.simulate(LOG_PAIR, [-3.5, 0.4, 0.3], actors, 200.0, seed) for seed in range(20) for actors in (6, 14)]
    assert (
        np.mean([rt.fit_dynamic(events, LOG_PAIR, 10, dynamics=WALK).errors == "model" for events in samples]) >= 0.95
    )


def test_the_papers_states_are_never_altered():
    events = office(1, copies=5)
    auto, model = (
        rt.fit_dynamic(events, ATTRIBUTES, 2, dynamics=rt.Discount(), errors=each) for each in ("auto", "model")
    )
    for kind in ("batch", "predicted", "filtered", "smoothed"):
        assert auto.states(kind).equals(model.states(kind))
    assert auto.errors == "model"
    assert "Tests of change are robust" in auto.summary()
    assert auto.variation()["p_value"][-1] > 0.05 > model.variation()["p_value"][-1]


@pytest.mark.parametrize("dynamics", ["auto", WALK])
def test_a_saved_and_updated_robust_fit_equals_one_fit(dynamics, tmp_path):
    events = office(2, copies=5, spread=0.5)
    early = rt.fit_dynamic(events.between(0, 14.5), ATTRIBUTES, 1, dynamics=dynamics)
    early.save(tmp_path / "m")
    assert rt.load(tmp_path / "m").summary() == early.summary()
    updated = rt.load(tmp_path / "m").update(events.between(14.5, 20))
    whole = rt.fit_dynamic(events, ATTRIBUTES, 1, dynamics=early.dynamics)
    assert updated.errors == "robust"
    np.testing.assert_allclose(updated.states()[:, 2:].to_numpy(), whole.states()[:, 2:].to_numpy(), atol=1e-7)
    np.testing.assert_allclose(updated.table()["p_constant"], whole.table()["p_constant"], atol=0.002)


def test_a_newcomer_gets_a_group_of_its_own():
    rows = office(2, actors=12, copies=5).table()
    early = rows.filter(pl.col("time") < 10, pl.col("sender") != "3", pl.col("receiver") != "3")
    updated = rt.fit_dynamic(rt.read_events(early), "1", 1, dynamics=WALK).update(rows.filter(pl.col("time") >= 10))
    assert "how the 12 actors differ" in updated.summary()


def test_an_effect_that_rests_on_one_actor_has_no_band(tmp_path):
    events = office(1, spread=0.8)
    table = events.actor_table.select("actor", boss=pl.col("actor") == "7")
    fit = rt.fit_dynamic(rt.read_events(events.table(), actors=table), 'send("boss")', 2)
    assert fit.states().filter(pl.col("lower").is_null())["term"].unique().to_list() == ["send_boss"]
    assert fit.table()["p_constant"][1] is None
    assert "rests on one actor (7)" in rt.write_report(fit, tmp_path).read_text()


def test_a_clusters_influence_is_the_smoothers_response():
    run = rt.fit_dynamic(office(1, copies=4), ATTRIBUTES, 1, period=5)._run
    dynamics = run.reported
    moves = np.random.default_rng(0).normal(size=(*run.observations.point.shape, 1))

    def paths(observations):
        series = Standardised.of(dynamics.structure, observations, run.phase)
        system, trace, _ = series.filtered(dynamics.mode, lasting=True)
        return series.restore(*paths_by_kind(trace, smooth_batches(system, trace)))[0]

    series = Standardised.of(dynamics.structure, run.observations, run.phase)
    system, trace, _ = series.filtered(dynamics.mode, lasting=True)
    moved = run.observations._replace(point=run.observations.point + moves[..., 0])
    found = path_moves(series, system, trace, moves)[..., 0]
    np.testing.assert_allclose(found, paths(moved) - paths(run.observations), atol=1e-7)


def test_tempering_keeps_the_estimates_and_divides_the_information():
    run = rt.fit_dynamic(office(1, copies=4), ATTRIBUTES, 2)._run
    measured = run.shared.structure.dispersion
    assert 3 < measured.typical < 16
    tempered = replace(measured, ratio=4 * np.eye(4)).tempered(run.observations)
    np.testing.assert_allclose(tempered.information, run.observations.information / 4, atol=1e-7)
    np.testing.assert_allclose(tempered.gradient, run.observations.gradient / 4, atol=1e-7)


def test_only_the_term_that_jumped_is_said_to():
    formula = 'inertia(scaling="log", window="14d") + reciprocity(scaling="log", window="14d")'
    fit = rt.fit_dynamic(rt.example_events(), formula, "1w")
    assert [(f"{start:%d %B}", term) for start, term in fit.changes()["start", "term"].rows()] == [
        ("22 April", "reciprocity")
    ]
    assert ["jumps" in sentence for sentence in fit.sentences()] == [False, False, True]
    assert fit.summary().count("jumps") == 1
    drawn = [sum(line.get_linestyle() == "--" for line in axes.lines) for axes in fit.plot().axes]
    assert drawn == [0, 0, 1]


def test_highs_and_lows_are_those_of_the_lasting_path():
    rng = np.random.default_rng(0)
    log_rates = np.linspace(0, 1.5, 60) + rng.normal(0, 0.4, 60)
    log_rates[10] = 2.2
    events = rt.simulate("1", log_rates[:, None] - 1, 15, 60.0, 1)
    fit = rt.fit_dynamic(events, "1", 1, dynamics=rt.Drift(changes=False))
    assert fit.states()["estimate"].arg_max() == 10
    assert fit.states("lasting")["estimate"].arg_max() > 45
    assert "in the batch from 10," not in fit.sentences()[0]
    assert fit.table()["highest"][0] == fit.states("lasting")["estimate"].max()


@pytest.mark.slow
def test_enrons_messages_at_uniform_times_do_not_change():
    rows = pl.read_csv(study_file("enron.csv.gz")).filter(pl.col("message") <= 6000)
    tables = []
    for seed in range(4):
        times = np.random.default_rng(seed).uniform(1.6e9, 1.6e9 + 3e7, 6001)[rows["message"]]
        fit = rt.fit_dynamic(rt.read_events(rows.with_columns(time=times)))
        assert fit.changes().is_empty()
        tables.append(fit.table())
    assert (pl.concat(tables)["p_constant"] <= 0.05).mean() <= 0.1


def test_one_batch_of_a_team_has_robust_bands_too():
    once, copied = (rt.fit_dynamic(office(1, actors=6, copies=copies), ATTRIBUTES, 20) for copies in (1, 6))
    assert 0.7 < (copied.states()["std_error"] / once.states()["std_error"]).median() < 2


def test_idle_actors_do_not_make_a_team_more_than_a_handful():
    events = rt.read_events(office(1, actors=5, copies=4).table(), actors={"actor": range(50)})
    assert "only a handful of actors" in rt.fit_dynamic(events, "1", 2, risk_set="active").summary()


def test_a_context_that_is_constant_within_each_batch_can_have_robust_errors():
    rng = np.random.default_rng(0)
    rain = np.arange(24) % 3 == 0
    counts = rng.poisson(np.where(rain, 40, 120))
    times = np.repeat(np.arange(24), counts) + rng.random(counts.sum())
    senders = rng.integers(12, size=len(times))
    table = {"time": times, "sender": senders, "receiver": (senders + rng.integers(1, 12, len(times))) % 12}
    events = rt.read_events(table, context={"time": np.arange(24.0), "rain": rain.astype(float)}).between(0, 24)
    states = rt.fit_dynamic(events, 'context("rain")', 1, errors="robust").states().filter(term="context_rain")
    np.testing.assert_allclose(states["estimate"], np.log(1 / 3), atol=0.15)
    assert states["std_error"].is_between(0.03, 0.3).all()
