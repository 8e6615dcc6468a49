"""The default forecast's dyads: their chances, what persists of them, and the histories that they make."""

import numpy as np
import polars as pl
import pytest
from conftest import LOG_PAIR, random_network
from scipy import stats

import remtide as rt
from remtide.engine.snapshot import Snapshot
from remtide.likelihoods.building import program_of, state_at
from remtide.prediction.forecasting.bursts import BurstRegression
from remtide.prediction.forecasting.persistence import Coefficients, Columns
from remtide.support import limits

PAIR = ["sender", "receiver"]


def quick_fit(events, formula, batch, **options):
    return rt.fit_dynamic(
        events, formula, batch, dynamics=rt.Drift(False, False, False, False, changes=False), **options
    )


def test_the_burst_likelihood_is_the_negative_binomials():
    rng = np.random.default_rng(0)
    counts = np.array([1, 1, 2, 7, 40, 3, 0, 0, 0])
    regression = BurstRegression(
        counts[:6], rng.normal(size=(9, 3)), rng.normal(size=(6, 2)), rng.normal(size=9), rng.uniform(1, 3, 9)
    )

    def loglik(coef):
        odds = np.exp(np.append(regression.of_odds @ coef[3:], np.zeros(3)))
        shape = np.exp(regression.of_rate @ coef[:3] + regression.offsets) / np.log1p(odds)
        return regression.weights @ stats.nbinom.logpmf(counts, shape, 1 / (1 + odds))

    coef = rng.normal(0, 0.5, 5)
    found = regression.evaluate(coef)
    steps = 1e-5 * np.eye(5)
    assert found.loglik - regression.evaluate(0 * coef).loglik == pytest.approx(loglik(coef) - loglik(0 * coef))
    np.testing.assert_allclose(found.gradient, [(loglik(coef + h) - loglik(coef - h)) / 2e-5 for h in steps], rtol=1e-6)
    slopes = [(regression.evaluate(coef - h).gradient - regression.evaluate(coef + h).gradient) / 2e-5 for h in steps]
    np.testing.assert_allclose(found.information, slopes, rtol=1e-5, atol=1e-7)


def test_a_forecast_applies_the_columns_that_were_fitted():
    rng = np.random.default_rng(0)
    is_known = rng.random(20) < 0.5
    columns = Columns(
        is_known, rng.normal(size=20), rng.normal(size=(20, 3)), rng.normal(size=(20, 2)) * is_known[:, None]
    )
    found = Coefficients(rng.normal(size=10), rng.normal(size=4))
    np.testing.assert_allclose(found.log_rates(columns), columns.formula + columns.of_rate() @ found.of_rate)
    np.testing.assert_allclose(found.log_odds(columns), columns.of_odds() @ found.of_odds)


@pytest.mark.parametrize("model", ["tie", "actor"])
def test_a_snapshot_has_the_probabilities_of_predict(model):
    formula = 'inertia(scaling="log") + outdegreeSender(scaling="std") + indegreeReceiver(scaling="log") + otp()'
    events = rt.simulate('inertia(scaling="log")', [-6, 0.8], 25, 100.0, 1).between(0, 100)
    fit = rt.fit(events, formula, model=model, errors="model")
    state = state_at(program_of(fit._model), events.records, 100.0)
    logs = Snapshot.of(state, events.records[-5:]).log_rates(fit.coef)
    expected = fit.predict(top=600)
    rates = np.exp(logs.of(*(events.roster.codes(expected[side], at) for at, side in enumerate(PAIR))))
    np.testing.assert_allclose(rates / rates.sum(), expected["probability"], rtol=1e-8)


def shapes():
    spells = ([-1.0] * 6 + [30.0, 105.0], [1e3] * 4 + [104.0, 60.0, 1e3, 1e3])
    everyone = [(f"a{i:02}", f"a{j:02}") for i in range(8) for j in range(8) if i != j]
    yield "directed", {}, {}
    yield "undirected", {"directed": False}, {}
    yield "self-loops", {"self_loops": True}, {}
    yield "two-mode", {"two_mode": True}, {}
    yield "ticks", {"tick": 0.5}, {}
    yield "spells", {"spells": spells}, {}
    yield "actor-oriented", {}, {"model": "actor"}
    yield "no listed dyad", {"self_loops": True}, {"model": "actor", "formula": "1"}
    yield "active", {}, {"risk_set": "active"}
    yield "listed", {}, {"risk_set": everyone}
    yield "types", {}, {"formula": 'FEtype() + inertia(scaling="log")'}
    yield "attributes", {}, {"formula": 'tie("near") + same("team") + context("heat")'}


@pytest.mark.slow
@pytest.mark.parametrize(("reading", "options"), [each[1:] for each in shapes()], ids=[each[0] for each in shapes()])
def test_every_shape_of_network_is_forecast_coherently(reading, options):
    events, _ = random_network(3, 8, 300, **reading)
    options = {"formula": 'inertia(scaling="log", window=8)', "end": 97.0} | options
    fit = quick_fit(events, batch=10, errors="model", **options)
    forecast = fit.forecast(2, 1500, 1)

    dyads = forecast.dyads()
    absent = 2 * (7 + 1) if "spells" in reading else 0  # one has left, and another leaves before the last enters
    assert dyads.height == 2 * (fit._model.risk.size(events) - absent)
    assert dyads["mean"].sum() == pytest.approx(forecast.counts()["mean"].sum(), rel=0.01)
    drawn = forecast._outcomes.table.filter(pl.col("batch") > 0)
    for by_batch, keys in ((True, ["draw", "batch", *PAIR]), (False, ["draw", *PAIR])):
        assert forecast.dyads(by_batch)["active"].sum() == pytest.approx(drawn.select(keys).n_unique() / 1500, rel=0.03)

    for draw in range(8):
        history = forecast.history(draw)
        fit._model.risk.check(history, history.records)
        edges = [97.0, *forecast._origin.batches["end"]]
        assert np.histogram(history.records["time"], edges)[0].tolist() == forecast._outcomes.counts[draw].tolist()


def persistent_events(seed, batches=16, actors=40):
    """Dyads differ for good, in a way that no formula here knows. They come in bursts, and actor 0 goes quiet."""
    rng = np.random.default_rng(seed)
    rates = rng.gamma(0.1, 1.5, (actors, actors)) * ~np.eye(actors, dtype=bool)
    rates[0] = 0.5 * (np.arange(actors) > 0)
    bursts = rng.poisson(rates, (batches, actors, actors))
    bursts[batches - 5 :, 0] = 0
    batch, senders, receivers = (np.repeat(axis.ravel(), bursts.ravel()) for axis in np.indices(bursts.shape))
    sizes = rng.logseries(0.7, len(batch))
    times, senders, receivers = (np.repeat(column, sizes) for column in (batch, senders, receivers))
    table = {"time": times + rng.random(len(times)), "sender": senders, "receiver": receivers}
    return rt.read_events(table).between(0, batches), rates


@pytest.mark.slow
def test_chances_are_calibrated_whatever_the_formula():
    events, rates = persistent_events(0)
    forecast = quick_fit(events, "1", 1, errors="model").forecast(3, 500, 1)
    for table, batches in ((forecast.dyads().filter(start=16), 1), (forecast.dyads(by_batch=False), 3)):
        table = table.filter(pl.col("sender") != "0")
        truth = -np.expm1(-batches * rates[tuple(table[side].cast(int) for side in PAIR)])
        assert np.corrcoef(table["active"], truth)[0, 1] > 0.9
        fifths = np.array_split(np.argsort(table["active"].to_numpy()), 5)
        np.testing.assert_allclose(
            *([np.mean(np.asarray(each)[part]) for part in fifths] for each in (table["active"], truth)), atol=0.04
        )
    assert 0 < forecast.dyads()["active"].min() < 1 / 100


def test_a_formula_that_is_right_keeps_its_say():
    """A thin network's own record says little of its many dyads, and an attribute says all."""
    ages = np.random.default_rng(0).normal(size=80)
    actors = {"actor": [f"a{k:02}" for k in range(80)], "age": ages}
    events = rt.simulate('send("age")', [-8, 1.0], actors, 100.0, 1)
    sent = (
        quick_fit(events, 'send("age")', 10)
        .forecast(1, 50, 1)
        .dyads()
        .group_by("sender")
        .agg(pl.sum("mean"))
        .sort("sender")
    )
    slope, _ = np.polyfit(ages, np.log(sent["mean"]), 1)
    assert slope == pytest.approx(1, abs=0.15)
    assert np.corrcoef(ages, np.log(sent["mean"]))[0, 1] > 0.97


@pytest.mark.slow
def test_an_actor_who_has_gone_quiet_is_expected_to_stay_so():
    events, _ = persistent_events(0)
    fit = quick_fit(events, 'inertia(scaling="log")', 1, errors="model")
    by_default, formula_alone = (
        fit.forecast(1, 200, 1, feedback=feedback).actors().filter(actor="0")["mean"][0]
        for feedback in ("bounded", "held")
    )
    assert by_default < formula_alone / 5


@pytest.mark.slow
@pytest.mark.parametrize("actors", [10, 200])
def test_histories_have_the_replies_that_the_model_has(actors):
    def replies(events):
        table = events.table()
        return ((table["sender"] == table["receiver"].shift()) & (table["receiver"] == table["sender"].shift())).mean()

    dyads = actors * (actors - 1)
    events = rt.simulate("psABBA()", [np.log(4 / dyads), np.log(0.6 * dyads)], actors, 400.0, 1)
    forecast = quick_fit(events, "psABBA()", 30).forecast(1, 10, 1)
    assert (
        0.6 * replies(events) < np.mean([replies(history) for history in forecast.histories()]) < 1.2 * replies(events)
    )


@pytest.mark.slow
def test_histories_have_messages_to_several():
    rng = np.random.default_rng(0)
    rows = [
        (time, sender, (sender + step) % 12)
        for time, sender in zip(np.sort(rng.uniform(0, 100, 500)), rng.integers(12, size=500), strict=True)
        for step in rng.permutation(np.arange(1, 12))[: 4 if sender < 6 else 1]
    ]
    events = rt.read_events(pl.DataFrame(rows, ["time", *PAIR], orient="row")).between(0, 100)
    histories = quick_fit(events, "1", 20).forecast(3, 8, 1).histories()
    table = pl.concat(history.table().with_columns(draw=draw) for draw, history in enumerate(histories))
    assert not table.is_duplicated().any()
    sizes = table.select(size=pl.len().over("draw", "time", "sender"), to_many=pl.col("sender").cast(int) < 6)
    assert sizes.filter(~pl.col("to_many"))["size"].max() == 1
    # The counts are drawn first, so a sender's last events may be left with fewer than four receivers between them.
    assert (sizes.filter("to_many")["size"] == 4).mean() > 0.75


@pytest.mark.slow
def test_scenarios_move_the_total(learned):
    def total(**scenario):
        return learned.forecast(1, 400, 1, **scenario).counts()["mean"][0]

    usual = learned.forecast(1, 400, 1)
    baseline, inertia, _ = usual.coefficients()["estimate"]
    assert total(set_coef={"baseline": baseline + np.log(2)}) == pytest.approx(2 * total(), rel=0.02)
    assert total(set_coef={"inertia": inertia}) == pytest.approx(total(), rel=0.02)
    held = [total(feedback="held", set_coef={"inertia": value}) for value in (0, inertia)]
    assert total(set_coef={"inertia": 0}) / total() == pytest.approx(held[0] / held[1], rel=0.1)
    busiest = usual.actors("either").sort("mean").row(-1, named=True)
    assert total(remove=[busiest["actor"]]) == pytest.approx(total() - busiest["mean"], rel=0.02)


def test_a_batch_without_events_follows_a_busy_one():
    events, _ = persistent_events(0, 8, 15)
    forecast = quick_fit(events, 'inertia(scaling="log")', 1, timing="ordinal").forecast(3, 50, 1, n_events=[500, 0, 9])
    assert forecast._drawing.outlook.persistence.together.repeated > 0
    assert forecast.count_draws.tolist() == [[500, 0, 9]] * 50


def test_a_slip_in_a_scenario_is_pointed_out(plain, capsys):
    fit = quick_fit(plain, 'send("age")', 100, errors="model", end=300)
    later = [300]
    fit.forecast(1, 5, 1, actors={"actor": ["a01"], "time": later, "age": [3.0]})
    assert not capsys.readouterr().err
    fit.forecast(1, 5, 1, actors={"actor": ["A01"], "time": later, "age": [3.0], "leaves": [1]})
    said = capsys.readouterr().err
    assert "adds actors who are not in the data: 'A01'" in said
    assert "does not read 'leaves' of the scenario's actors" in said


def test_a_participation_shift_that_is_set_moves_the_total():
    events = rt.simulate("psABBA()", [-3, 4], 10, 300.0, 1)
    fit = quick_fit(events, "psABBA()", 30)
    without = fit.forecast(1, 300, 1, set_coef={"psABBA": 0}).counts()["mean"][0]
    assert without == pytest.approx(30 * 90 * np.exp(-3), rel=0.1)


def test_the_likeliest_dyads_and_those_asked_for(monkeypatch, capsys):
    events = rt.simulate(f'{LOG_PAIR} + outdegreeSender(scaling="log", window=10)', [-8, 1, 1, 0.7], 60, 80.0, 1)
    forecast = quick_fit(events, 'outdegreeSender(scaling="log", window=10)', 10).forecast(2, 20, 1)
    everyone = forecast.dyads(by_batch=False)
    assert everyone.height == 60 * 59
    np.testing.assert_allclose(forecast.dyads(False, top=900)["active"], everyone["active"].sort(descending=True)[:900])
    some = everyone[[2000, 5]]
    assert forecast.dyads(False, pairs=some.select(PAIR).rows()).equals(some)

    monkeypatch.setattr(limits, "DYAD_ROWS", 1000)
    assert forecast.dyads().height == 1000
    assert "of 3,540 dyads, the 500 likeliest are listed" in capsys.readouterr().err
    with pytest.raises(rt.RemtideError, match="not both"):
        forecast.dyads(top=3, pairs=some)
    with pytest.raises(rt.RemtideError, match="a list of pairs"):
        forecast.dyads(pairs=some.select(PAIR).row(0))
    with pytest.raises(rt.RemtideError, match="nobody"):
        forecast.dyads(pairs=[("nobody", some["receiver"][0])])
