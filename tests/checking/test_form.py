"""The tests of form, the tests of terms that are left out, and the verdict."""

import numpy as np
import polars as pl
import pytest
from conftest import LOG_PAIR, reference_events

import remtide as rt

FADING = 'inertia(scaling="log", half_life=20) + reciprocity(scaling="log", half_life=20)'


def simulated(formula, coef, seed, n_events=3000, **options):
    return rt.simulate(formula, coef, 30, n_events=n_events, seed=seed, **options)


def dense_z(rows, fit, probe):
    """A probe's efficient score over its standard error, from a row for every dyad at every step."""
    x = np.column_stack([rows.select(fit.terms).to_numpy(), probe])
    expected = np.exp(x[:, :-1] @ fit.coef + rows["log_exposure"].to_numpy())
    information = x.T @ (x * expected[:, None])
    return x[:, -1] @ (rows["count"].to_numpy() - expected) * np.sqrt(np.linalg.inv(information)[-1, -1])


def test_cumulative_scores_are_those_of_the_whole_risk_set(plain):
    fit = rt.fit(plain, "inertia(window=30) + reciprocity()", errors="model")
    rows = rt.poisson_table(plain, "inertia(window=30) + reciprocity() + inertia(window=10) + inertia(window=90)")
    rows = rows.rename({"inertia(window=30)": "inertia"})
    scores = fit.form_tests().scores().filter(term="inertia")
    of_shape = scores.filter(aspect="shape")
    assert of_shape.height >= 2
    for cut, z in of_shape.select("at", "z").rows():
        assert z == pytest.approx(dense_z(rows, fit, rows["inertia"] > cut), abs=1e-6)
    for window in (10, 90):
        z = scores.filter(pl.col("at").is_close(window), aspect="memory")["z"].item()
        assert z == pytest.approx(dense_z(rows, fit, rows[f"inertia(window={window})"]), abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"timing": "ordinal"}, {"model": "actor"}, {"model": "receiver"}])
def test_a_line_for_a_log_is_found_and_the_log_passes(options):
    right = LOG_PAIR.replace("10", "60")
    events = (
        simulated(right, [-2, 1.0, 0.2], 1, model="actor")
        if "model" in options
        else simulated(right, [-5, 1.0, 0.2], 1)
    )
    wrong = rt.fit(events, right.replace('scaling="log", ', "", 1), **options).form_tests()
    assert wrong.p_value < 0.01
    assert "inertia is not a straight line" in wrong.sentences()[0] and 'scaling="log"' in wrong.sentences()[0]
    assert rt.fit(events, right, **options).form_tests().sentences() == []


def test_a_wrong_half_life_is_found_and_an_estimated_one_is_not_tested():
    events = simulated(FADING, [-5, 0.8, 0.5], 2)
    tests = rt.fit(events, FADING.replace("20", "100", 1)).form_tests()
    assert tests.table().filter(term="inertia")["p_memory"].item() < 0.01
    estimated = rt.fit(events.between(None, 100), 'inertia(scaling="log", half_life="estimate")').form_tests()
    assert estimated.table()["p_memory"].is_null().all()


def test_a_changing_effect_fails_a_static_fit_but_not_a_dynamic_one(drifting, learned):
    static = rt.fit(drifting[0], LOG_PAIR).form_tests()
    assert static.table().filter(term="inertia")["p_time"].item() < 0.01
    assert learned.form_tests().table()["p_time"].is_null().all()
    assert learned.form_tests().p_value > 0.05


def test_repeated_rows_mislead_only_the_models_own_errors():
    events = simulated("1", [-5.0], 3, 1000)
    actors = pl.DataFrame({"actor": events.actors, "x": np.random.default_rng(3).standard_normal(30)})
    repeated = rt.read_events(events.table()[np.repeat(np.arange(1000), 10)], actors=actors)
    assert rt.fit(repeated, 'send("x")', errors="model").form_tests().p_value < 0.001
    assert rt.fit(repeated, 'send("x")').form_tests().p_value > 0.05


@pytest.mark.parametrize("sequences", [3, 12])
def test_sequences_are_tested_together(sequences):
    truth = 'inertia(scaling="log")'
    tables = [
        rt.simulate(truth, [-3, 0.7], 10, n_events=3600 // sequences, seed=seed).table().with_columns(team=seed)
        for seed in range(sequences)
    ]
    events = rt.read_events(pl.concat(tables), sequence="team")
    assert rt.fit(events, "inertia()", errors="robust").form_tests().p_value < 0.01
    right = rt.fit(events, truth, errors="robust")
    assert right.form_tests().p_value > 0.05
    assert right.form_tests(most=1000).n_events < right.n_events / 2


@pytest.mark.slow
def test_right_models_are_rejected_about_as_often_as_they_should_be():
    tables = [
        rt.fit(simulated(LOG_PAIR, [-4, 0.7, 0.4], seed, 1500), LOG_PAIR).form_tests().table() for seed in range(100)
    ]
    p_values = pl.concat(tables).filter(pl.col("term") != "all")["p_value"]
    assert 0.02 < (p_values <= 0.05).mean() < 0.09
    assert 0.4 < p_values.mean() < 0.6


def test_the_missing_term_is_suggested_first_as_the_formula_would_have_it():
    events = simulated(LOG_PAIR, [-4, 0.7, 0.9], 4)
    formula, missing = LOG_PAIR.split(" + ")
    tried = rt.fit(events, formula).suggestions()
    assert tried["term"][0] == missing and tried["z"][0] > 4
    assert formula not in tried["term"]
    larger = rt.fit(events, f"{formula} + {tried['term'][0]}")
    assert tried["gain"][0] == pytest.approx(larger.loglik - rt.fit(events, formula).loglik, rel=0.25)
    assert larger.suggestions()["z"].abs().max() < 3.5


def test_attributes_are_suggested_unless_some_actor_lacks_them():
    names = [f"a{number}" for number in range(20)]
    actors = pl.DataFrame({"actor": names, "team": list("abcd") * 5, "age": [None, *range(19)]})
    events = rt.simulate('same("team")', [-4, 1.5], actors, n_events=1000, seed=5)
    tried = rt.fit(events, 'outdegreeSender(scaling="log", window=20)').suggestions()["term"]
    assert tried[0] == 'same("team")' and not tried.str.contains("age").any()


def test_the_verdict_follows_the_truth():
    events = simulated(LOG_PAIR.replace("10", "60"), [-6, 1.0, 1.0], 6)  # a few pairs come to have most of the events
    assert rt.fit(events, LOG_PAIR.replace("10", "60")).diagnose().verdict == "good"
    found = rt.fit(events, "1").diagnose()
    assert found.verdict == "poor"
    assert "overstates the share of two-paths that are closed" in " ".join(found.goodness_of_fit.sentences())
    milder = rt.fit(simulated(LOG_PAIR, [-4, 0.0, 0.9], 6), LOG_PAIR.split(" + ")[0]).diagnose()
    assert milder.verdict != "good" and "The term to try first is reciprocity(" in milder.sentences()[-1]


@pytest.mark.parametrize(
    "make",
    [
        lambda events: rt.fit(events, "inertia()", random=True),
        lambda events: rt.fit(events, "inertia()", model="receiver", vary=True, vary_by="sender"),
        lambda events: rt.fit(events, "outdegreeSender()", model="sender"),
        lambda events: rt.fit(events, "inertia()", controls=5, seed=1),
        lambda events: rt.fit(events, "inertia() + offset(0.1 * reciprocity())", risk_set="active", cluster="sender"),
        lambda events: rt.fit(events, 'smooth(inertia()) + otp(scaling="std", half_life=30):psABBA()'),
        lambda events: rt.fit(events, 'inertia(scaling="prop") + recencyContinue()', model="multicast"),
        lambda events: rt.fit_lasso(events, "inertia() + reciprocity()"),
        lambda events: rt.fit_dynamic(events, "inertia()", 50, dynamics=rt.Discount()),
    ],
)
def test_every_kind_of_fit_can_be_checked(plain, make):
    fit = make(plain)
    found = fit.diagnose()
    assert found.form_tests.table()["p_value"].is_between(0, 1).all() and found.suggestions.height > 1
    assert found.verdict in found.summary()
    assert fit.effect_sizes()["share"].sum() == pytest.approx(1) or not fit.coef[1:].any()
    assert "remtide" in fit.methods()


def test_few_events_give_no_verdict_on_form():
    tests = rt.fit(reference_events("plain").between(None, 8), "1").form_tests()
    assert tests.p_value == 1 and "No term can be tested" in tests.summary()
