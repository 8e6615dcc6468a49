"""The errors of static fits: which are chosen, and whether they hold."""

import numpy as np
import polars as pl
import pytest
from conftest import ATTRIBUTES, LOG_PAIR, office, study_file
from scipy import stats

import remtide as rt


def test_the_estimates_do_not_move_and_the_table_has_both_errors():
    events = office(1, copies=4)
    auto, model = (rt.fit(events, ATTRIBUTES, errors=errors) for errors in ("auto", "model"))
    assert (auto.errors, model.errors) == ("robust", "model")
    assert auto.table().columns[:4] == ["term", "estimate", "std_error", "model_error"]
    np.testing.assert_array_equal(auto.coef, model.coef)
    np.testing.assert_array_equal(auto.table()["model_error"], model.table()["std_error"])
    assert "robust, because the events are more dispersed" in auto.summary()
    assert "AIC and BIC count every event as independent" in auto.summary()
    assert 'as errors="model" asks' in model.summary()
    row = auto.table().row(1, named=True)
    assert row["upper"] - row["estimate"] == pytest.approx(
        stats.t.isf(0.025, auto.degrees_of_freedom[1]) * row["std_error"]
    )
    with pytest.raises(rt.RemtideError, match="Did you mean 'robust'"):
        rt.fit(events, ATTRIBUTES, errors="robus")


def test_the_jackknife_equals_one_on_the_dense_table():
    events = office(2, actors=20, spread=0.8)
    fit = rt.fit(events, ATTRIBUTES)
    table = rt.poisson_table(events, ATTRIBUTES, compact="dyad")
    x = table[fit.terms].to_numpy()
    expected = np.exp(x @ fit.coef + table["log_exposure"].to_numpy())
    scores = x * (table["count"].to_numpy() - expected)[:, None]
    information = x.T * expected @ x
    senders, receivers = (table[end].cast(int).to_numpy() for end in ("sender", "receiver"))

    def variance(part):
        moves = []
        for actor in range(20):
            held = (senders == actor) | (receivers == actor)
            rest = information - x[held].T * expected[held] @ x[held]
            moves.append(np.linalg.solve(rest, scores[part(actor)].sum(axis=0)))
        return (np.array(moves) ** 2).sum(axis=0)

    pairs = np.minimum(senders, receivers) * 20 + np.maximum(senders, receivers)
    of_pairs = ((np.column_stack([np.bincount(pairs, column) for column in scores.T]) @ fit.model_cov) ** 2).sum(axis=0)
    of_actors = variance(lambda actor: (senders == actor) | (receivers == actor))
    sides = [variance(lambda actor: senders == actor), variance(lambda actor: receivers == actor)]
    dense = np.sqrt(np.max([of_actors - of_pairs, of_pairs, *sides], axis=0))
    # The information within an actor's dyads is estimated from its events, which is the only difference.
    np.testing.assert_allclose(fit.table()["std_error"][:3], dense[:3], rtol=0.03)


@pytest.mark.parametrize(
    ("reading", "formula", "options"),
    [
        ({}, ATTRIBUTES, {}),
        ({}, ATTRIBUTES, {"timing": "ordinal"}),
        ({}, ATTRIBUTES, {"model": "actor"}),
        ({}, ATTRIBUTES, {"model": "actor", "timing": "ordinal"}),
        ({}, 'receive("x") + same("group")', {"model": "receiver"}),
        ({}, ATTRIBUTES, {"controls": 30, "seed": 1}),
        ({}, ATTRIBUTES, {"controls": 30, "seed": 1, "timing": "ordinal"}),
        ({}, ATTRIBUTES, {"random": True}),
        ({"directed": False}, 'average("x") + same("group")', {}),
        ({"two_mode": True}, ATTRIBUTES, {}),
        ({"self_loops": True}, ATTRIBUTES, {}),
        ({"resolution": 0.25}, ATTRIBUTES, {}),
    ],
)
@pytest.mark.slow
def test_copies_of_a_message_are_not_more_evidence(reading, formula, options):
    once = rt.fit(office(3, actors=60, **reading), formula, **options)
    copied = rt.fit(office(3, actors=60, copies=6, **reading), formula, **options)
    assert (once.errors, copied.errors) == ("model", "robust")
    ratios = (copied.table()["std_error"] / once.table()["std_error"]).to_numpy()
    assert 0.75 < ratios.min() <= ratios.max() < 1.6


@pytest.mark.parametrize("dispersion", [{"copies": 5}, {"spread": 0.8}, {"copies": 5, "actors": 5}])
@pytest.mark.slow
def test_attributes_without_an_effect_are_rarely_significant(dispersion):
    fits = [rt.fit(office(seed, messages=600, **dispersion), ATTRIBUTES).table()[1:] for seed in range(60)]
    table = pl.concat(fits)
    assert 0.005 < (table["p_value"] <= 0.05).mean() <= 0.1
    assert ((table["estimate"] / table["model_error"]).abs() > 1.96).mean() > 0.25


@pytest.mark.slow
def test_data_from_the_model_keep_its_errors():
    fits = [rt.fit(rt.simulate(LOG_PAIR, [-4.0, 0.4, 0.3], 12, 200.0, seed), LOG_PAIR) for seed in range(100)]
    assert np.mean([fit.errors == "model" for fit in fits]) >= 0.95
    assert "no more dispersed than the model allows" in fits[0].summary()
    forced = rt.fit(fits[0].events, LOG_PAIR, errors="robust")
    assert forced.errors == "robust"
    assert (np.diag(forced.cov) >= np.diag(fits[0].cov) * (1 - 1e-12)).all()


def test_a_handful_of_actors_is_said_to_be_one():
    fit = rt.fit(office(1, actors=5, copies=4), ATTRIBUTES)
    assert fit.errors == "robust"
    assert "cover messages and bursts, but not lasting differences" in fit.summary()


@pytest.mark.parametrize("options", [{}, {"timing": "ordinal"}, {"model": "receiver"}])
def test_an_effect_that_rests_on_one_actor_claims_nothing(options, tmp_path):
    events = office(1, spread=0.8)
    table = events.actor_table.select("actor", "x", boss=pl.col("actor") == "7")
    fit = rt.fit(rt.read_events(events.table(), actors=table), 'receive("x") + receive("boss")', **options)
    assert fit.table().filter(pl.col("p_value").is_null())["term"].to_list() == ["receive_boss"]
    assert "'receive_boss' rests on one actor (7)" in fit.summary()
    assert "rests on one actor" in rt.write_report(fit, tmp_path).read_text()


def test_the_owner_of_a_mailbox_is_taken_as_given():
    events = office(1, spread=0.8)
    rows = events.table().with_columns(sender=pl.lit("0"))
    mailbox = rt.read_events(rows, actors=events.actor_table.drop("time"))
    fit = rt.fit(mailbox, 'receive("x")', model="receiver")
    assert "take '0' as given" in fit.summary()
    assert 2 < fit.table()["std_error"][0] / fit.table()["model_error"][0] < 15


def test_a_series_over_time_is_judged_against_stretches_of_time():
    """All actors are busy on the same days, which no comparison of actors can show."""
    significant = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        days = rng.choice(100, 3000, p=rng.dirichlet(np.ones(100)))
        frame = {
            "time": days + rng.random(3000),
            "from": rng.integers(20, size=3000),
            "to": rng.integers(20, size=3000),
        }
        events = rt.read_events(frame, context={"time": np.arange(100.0), "rain": rng.normal(size=100)})
        significant.append(rt.fit(events, 'context("rain")').table()["p_value"][1] <= 0.05)
    assert np.mean(significant) <= 0.15


def test_compare_uses_the_larger_fits_errors(capsys):
    events = office(4, copies=5)
    small, middle, large = (rt.fit(events, formula) for formula in ("1", 'send("x")', ATTRIBUTES))
    table = rt.compare(small, middle, large)
    assert table["test"].to_list() == [None, "robust Wald", "robust Wald"]
    assert table["p_value"][1] == pytest.approx(middle.table()["p_value"][1])
    assert table["statistic"][2] == pytest.approx(large.coef[2:] @ np.linalg.solve(large.cov[2:, 2:], large.coef[2:]))
    assert 4 < table["dispersion"][2] < 9
    assert "AIC and BIC" in capsys.readouterr().err
    naive = rt.compare(*(rt.fit(events, formula, errors="model") for formula in ("1", ATTRIBUTES)))
    assert naive["test"][1] == "likelihood ratio"


def copied(events, copies):
    """Each event several times, with weights that leave every statistic as it was."""
    rows = pl.concat([events.table().with_columns(weight=1 / copies)] * copies)
    return rt.read_events(rows, weight="weight").between(events.start, events.end)


@pytest.mark.slow
def test_the_half_lifes_interval_is_as_wide_as_without_copies():
    events = rt.simulate('inertia(half_life=5, scaling="log")', [-4.8, 1.0], 25, 400.0, 2)
    formula = 'inertia(half_life="estimate", scaling="log")'
    once = rt.fit(events, formula)
    robust, naive = (rt.fit(copied(events, 9), formula, errors=errors) for errors in ("auto", "model"))

    def width(fit):
        return np.log(fit.half_life.upper / fit.half_life.lower)

    assert width(naive) == pytest.approx(width(once) / 3, rel=0.1)
    assert 0.8 < width(robust) / width(once) < 1.6
    np.testing.assert_allclose(robust.table()["model_error"], naive.table()["std_error"], rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"exact": True}, {"random": True}])
@pytest.mark.slow
def test_a_posterior_is_as_wide_as_the_robust_interval(options):
    events = office(5, actors=12, messages=300, copies=6)
    found = rt.fit_bayes(events, ATTRIBUTES, "normal", 1, chains=2, tune=300, draws=500, **options)
    table = rt.fit(events, ATTRIBUTES, random=options.get("random")).table()
    assert found.errors == "robust"
    widths = (found.table()["upper"] - found.table()["lower"]) / (table["upper"] - table["lower"])
    # With random effects the posterior also allows for not knowing their variance, which `fit` takes as given.
    assert 0.85 < widths.min() <= widths.max() < (1.4 if "random" in options else 1.15)
    assert (np.abs(found.coef - table["estimate"].to_numpy()) < 0.3 * table["std_error"].to_numpy()).all()
    assert (found.table()["model_error"][-1:] < found.table()["std_error"][-1:] / 1.5).all()


@pytest.mark.parametrize("options", [{}, {"timing": "ordinal"}, {"model": "receiver"}])
@pytest.mark.slow
def test_controls_find_the_few_dyads_that_have_a_history(options):
    formula = 'recencyContinue() + indegreeReceiver(scaling="log", window=100)'
    events = rt.simulate(formula, [-14.5, 11.5, 0.3], 3000, seed=1, n_events=3000)
    exact = rt.fit(events, formula, errors="model", **options)
    sampled = rt.fit(events, formula, controls=30, seed=1, errors="model", **options)
    error = np.sqrt(np.diag(exact.cov))
    assert (np.abs(sampled.coef - exact.coef) < error).all()
    assert (np.sqrt(np.diag(sampled.cov)) < 1.3 * error).all()


@pytest.mark.slow
def test_random_attributes_of_enrons_people_have_no_effect():
    rows = rt.read_events(study_file("enron.csv.gz")).between("2001-01-01", "2001-07-01").table()
    actors = pl.concat([rows["sender"], rows["receiver"]]).unique().sort()
    tables = []
    for seed in range(40):
        attribute = {"actor": actors, "x": np.random.default_rng(seed).normal(size=len(actors))}
        tables.append(rt.fit(rt.read_events(rows, actors=attribute), 'send("x") + receive("x")').table()[1:])
    table = pl.concat(tables)
    assert (table["p_value"] <= 0.05).mean() <= 0.1
    assert ((table["estimate"] / table["model_error"]).abs() > 1.96).mean() > 0.7
