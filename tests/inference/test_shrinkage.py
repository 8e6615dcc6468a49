"""Priors, penalties and random effects."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from conftest import DATA, reference_events
from scipy import optimize

import remtide as rt
from remtide.inference import posterior
from remtide.inference.kernels.shrinkage import add_prior, expand
from remtide.inference.priors import FAMILIES, prior_layout
from remtide.inference.random_effects import WithActors
from remtide.inference.repeated import RepeatedLikelihood
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.models import make_model

QUICK = {"seed": 1, "chains": 2, "tune": 300}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_priors_gradient(family):
    rng = np.random.default_rng(0)
    mode = np.array([1, 9, 0.1, 0.2, 9, 0.1, 0.1])
    prior = prior_layout(
        rt.Prior(family), np.array([0, 1, 1, 1, 0], bool), True, np.zeros(2, int), 100, mode, np.eye(7)
    )
    layout, families = prior.coefficients, prior.distributions
    score = rng.normal(size=7)

    def density(position):
        coef, sd, gradient = np.empty(7), np.empty(7), np.empty(len(position))
        expand(position, layout, coef, sd)
        return score @ coef + add_prior(position, layout, families, 3.0, sd, score, gradient), gradient

    position = rng.normal(0, 0.5, 7 + len(families))
    np.testing.assert_allclose(
        density(position)[1], optimize.approx_fprime(position, lambda x: density(x)[0], 1e-7), rtol=1e-4, atol=1e-4
    )


def prior_density(family, x, scale):
    """By numerical integration over the scales."""
    if family in ("normal", "student_t"):
        return np.exp(-((x / scale) ** 2) / 2) if family == "normal" else (1 + (x / scale) ** 2 / 3) ** -2
    s = np.exp(np.linspace(-12, 8, 1500))[:, None]
    if family == "horseshoe":
        # The product of two half-Cauchy scales.
        weight, sd = s * np.log(s) / (s**2 - 1), 1 / np.sqrt((scale * s) ** -2 + 2.0**-2)
        return (weight * np.exp(-((x / sd) ** 2) / 2) / sd).sum(axis=0)
    kernel = np.exp(-np.abs(x) / (s * scale)) if family == "lasso" else np.exp(-((x / (s * scale)) ** 2) / 2)
    return (np.exp(-(s**2) / 2) * kernel).sum(axis=0)


@pytest.mark.parametrize(("family", "exact"), [*((family, False) for family in FAMILIES), ("horseshoe", True)])
@pytest.mark.slow
def test_the_posterior_equals_numerical_integration(family, exact):
    events = reference_events("small")
    found = rt.fit_bayes(events, "psABXB()", rt.Prior(family, 0.3), draws=3000, exact=exact, **QUICK)
    table, grid = rt.poisson_table(events, "psABXB()", compact="unique"), np.linspace(-4, 4, 4000)
    # A flat prior on the baseline integrates out in closed form.
    total = np.exp(np.outer(grid, table["psABXB"]) + table["log_exposure"].to_numpy()).sum(axis=1)
    loglik = grid * (table["count"] * table["psABXB"]).sum() - found.n_events * np.log(total)
    weights = np.exp(loglik - loglik.max()) * prior_density(family, grid * found.term_scales[1], 0.3)
    mean = np.average(grid, weights=weights)
    sd = np.average((grid - mean) ** 2, weights=weights) ** 0.5
    row = found.table().row(1, named=True)
    assert abs(row["estimate"] - mean) < 4 * sd / row["ess"] ** 0.5
    assert row["std_error"] == pytest.approx(sd, rel=0.1)
    assert found.method.startswith("NUTS on the exact likelihood" if exact else "normal approximation, co")


@pytest.mark.slow
def test_separation_gives_a_proper_posterior():
    events = rt.read_events({"time": np.arange(60.0), "sender": ["hub"] * 60, "receiver": list("abcde") * 12})
    found = rt.fit_bayes(events, "psABBA()", "normal", **QUICK)
    row = found.table().row(1, named=True)
    assert found.method == "NUTS on the exact likelihood"
    assert -60 < row["lower"] < row["upper"] < 1
    assert row["r_hat"] < 1.05


@pytest.mark.slow
def test_more_terms_than_events():
    rng = np.random.default_rng(0)
    actors = pl.DataFrame({"actor": range(6), **{f"x{k}": rng.normal(size=6) for k in range(15)}})
    events = rt.simulate("1", [0.0], actors, seed=1, n_events=12)
    table = rt.fit_bayes(events, " + ".join(f'send("x{k}")' for k in range(15)), draws=400, **QUICK).table()
    assert table["r_hat"].max() < 1.1
    assert table["std_error"].max() < 1


def test_shrinkage_ignores_units_and_spares_the_exempt(plain):
    table = pl.read_csv(DATA / "plain_actors.csv")
    fits = [
        rt.fit_bayes(
            rt.read_events(plain.table(), actors=table.with_columns(pl.col("age") * unit + 50)),
            'send("age") + receive("age")',
            rt.Prior("normal", 0.02),
            exempt="receive_age",
            errors="model",
            **QUICK,
        )
        for unit in (1, 1000)
    ]
    free = rt.fit(plain, 'send("age") + receive("age")', errors="model").table()
    np.testing.assert_allclose(fits[0].coef[1:], fits[1].coef[1:] * 1000, atol=0.008)
    assert fits[0].coef[1] < 0.4 * free["estimate"][1]
    assert abs(fits[0].coef[2] - rt.fit(plain, 'receive("age")').coef[1]) < 0.2 * free["std_error"][2]
    assert fits[0].to_arviz().posterior["coef"].shape == (2, 1000, 3)


@pytest.mark.slow
def test_on_large_data_the_exact_likelihood_confirms_the_approximation(monkeypatch):
    monkeypatch.setattr(posterior, "_CHECK_WORK", 1)
    monkeypatch.setattr(posterior, "_MOST_FOR_CUBIC", 0)
    events = rt.simulate('inertia(scaling="std")', [-5, 0.05], 20, seed=1, n_events=4000)
    found = rt.fit_bayes(events, 'inertia(scaling="std")', "normal", **QUICK)
    fit = rt.fit(events, 'inertia(scaling="std")')
    assert "confirmed by the exact likelihood of 30 draws" in found.method
    np.testing.assert_allclose(found.table()["std_error"], fit.table()["std_error"], rtol=0.1)
    np.testing.assert_array_equal(found.draws, rt.fit_bayes(events, 'inertia(scaling="std")', "normal", **QUICK).draws)


@pytest.mark.slow
def test_weights_from_third_derivatives_give_the_posterior_that_exact_weights_do(monkeypatch):
    events = rt.example_events()
    formula = 'inertia(scaling="log") + psABBA()'
    monkeypatch.setattr(posterior, "_LEAST_WORK_FOR_CUBIC", 0)
    cubic = rt.fit_bayes(events, formula, "normal", errors="model", **QUICK)
    monkeypatch.setattr(posterior, "_MOST_FOR_CUBIC", 0)
    exact = rt.fit_bayes(events, formula, "normal", errors="model", **QUICK)
    assert "third derivatives" in cubic.method and "weights from the exact likelihood" in exact.method
    assert np.abs((cubic.coef - exact.coef) / exact.draws.std(axis=0)).max() < 0.02


@pytest.mark.parametrize("mix", [1.0, 0.5])
def test_the_penalised_fit_meets_its_optimality_conditions(plain, mix):
    formula = 'inertia() + reciprocity() + psABBA() + psABXY() + otp() + send("age") + receive("age")'
    found = rt.fit_lasso(plain, formula, mix)
    gradient = (
        whole_likelihood(make_model(plain, formula)).evaluate(found.coef).gradient / found.n_events / found.penalty
    )
    scales, chosen = found._path.scales, found.coef != 0
    np.testing.assert_allclose(
        gradient[chosen], (mix * scales * np.sign(found.coef) + (1 - mix) * scales**2 * found.coef)[chosen], atol=1e-4
    )
    assert (np.abs(gradient[~chosen]) <= mix * scales[~chosen]).all()
    assert found.scores()["terms"][0] == 1
    assert found.table().filter(term="reciprocity")["selected"][0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"timing": "ordinal"},
        {"model": "actor"},
        {"model": "actor", "timing": "ordinal"},
        {"model": "receiver"},
        {"directed": False},
    ],
)
def test_the_actors_derivatives(options):
    options = dict(options)
    events = reference_events("small", directed=options.pop("directed", True))
    formula = 'inertia(scaling="std") + totaldegreeDyad()' + " + outdegreeSender()" * (options.get("model") == "actor")
    actors = WithActors(whole_likelihood(make_model(events, formula, **options)), True)
    labels = np.array([*actors.likelihood.specification.names, *actors.members.astype(str)])
    coef = np.random.default_rng(0).normal(0, 0.1, len(labels)) - 3 * (labels == "baseline")
    found = actors.evaluate(coef).written_out()
    np.testing.assert_allclose(found.gradient, optimize.approx_fprime(coef, actors.loglik, 1e-7), rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(
        found.information,
        -optimize.approx_fprime(coef, lambda x: actors.evaluate(x).whole_gradient, 1e-7),
        rtol=1e-4,
        atol=1e-3,
    )
    _, from_rows = RepeatedLikelihood(actors.likelihood, actors).loglik_and_score(coef)
    np.testing.assert_allclose(from_rows, found.gradient, atol=1e-8)


def differing_actors(seed, actors=25, count=1200):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame({"actor": range(actors), "a": rng.normal(0, 0.8, actors), "b": rng.normal(0, 0.5, actors)})
    return rt.simulate('send("a") + receive("b")', [-5, 1, 1], table, seed=seed, n_events=count), table


@pytest.mark.slow
def test_actor_differences_do_not_pass_for_inertia():
    samples = [differing_actors(seed)[0] for seed in range(30)]
    naive, mixed = (
        [rt.fit(events, 'inertia(scaling="log")', random=random, errors="model").table()["z"][1] for events in samples]
        for random in (None, True)
    )
    assert min(naive) > 5
    assert np.mean(np.abs(mixed) > 1.96) <= 0.14
    assert abs(np.mean(mixed)) < 0.55
    # Errors that were too large would also keep the z small.
    assert 0.65 < np.std(mixed) < 1.35


def test_random_effects_recover_the_actors():
    events, truth = differing_actors(1, 40, 4000)
    fit = rt.fit(events, "reciprocity()", random=True)
    assert fit.random_sd == pytest.approx({"sender": truth["a"].std(), "receiver": truth["b"].std()}, rel=0.15)
    senders = fit.random_effects().filter(role="sender").join(truth.with_columns(pl.col("actor").cast(str)), on="actor")
    assert sm.OLS(senders["estimate"].to_numpy(), sm.add_constant(senders["a"].to_numpy())).fit().rsquared > 0.95
    largest = fit.goodness_of_fit(40, 1).table().filter(statistic="out-degree, largest")
    assert largest["observed"].is_between(largest["lower"], largest["upper"]).mean() >= 0.8
    # The range of a Poisson count is about four times its root.
    assert 3 < ((largest["upper"] - largest["lower"]) / largest["median"].sqrt()).mean() < 6


@pytest.mark.slow
def test_bayesian_random_effects_agree_with_laplace():
    events, _ = differing_actors(2, 8, 400)
    laplace = rt.fit(events, "psABBA()", random=True)
    found = rt.fit_bayes(events, "psABBA()", "normal", random=True, draws=500, **QUICK)
    assert abs(found.coef[1] - laplace.coef[1]) < 0.4 * laplace.cov[1, 1] ** 0.5
    assert found.random_sd == pytest.approx(laplace.random_sd, rel=0.3)
