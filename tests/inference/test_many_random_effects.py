"""Random effects as a large network gets them, held to the exact fit of one that is small enough for both ways."""

import functools

import numpy as np
import polars as pl
import pytest

import remtide as rt
from remtide.engine import margins, planning, stretches
from remtide.inference import implicit
from remtide.inference.implicit import Implicit

ACTORS = 120
FORMULA = 'inertia(scaling="log", window=30) + psABBA() + receive("x") + same("team")'


@functools.cache
def unequal_actors():
    rng = np.random.default_rng(1)
    columns = {name: rng.normal(0, 0.7, ACTORS) for name in ("a", "b", "x")}
    table = pl.DataFrame({"actor": range(ACTORS), **columns, "team": rng.choice(list("abc"), ACTORS)})
    coef = [-7, 0.8, 5, 0.3, 1.2, 1, 0.8]
    return rt.simulate(FORMULA + ' + send("a") + receive("b")', coef, table, seed=1, n_events=2500)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"timing": "ordinal"}, {"model": "actor"}, {"model": "receiver"}])
def test_the_rough_information_changes_little(monkeypatch, options):
    exact = rt.fit(unequal_actors(), FORMULA, random=True, errors="model", **options)
    monkeypatch.setattr(margins, "MOST_EXACT_WORK", 0)
    rough = rt.fit(unequal_actors(), FORMULA, random=True, errors="model", **options)
    errors = exact.table()["std_error"].to_numpy()
    assert np.abs((rough.coef - exact.coef) / errors).max() < 0.02
    np.testing.assert_allclose(rough.table()["std_error"], errors, rtol=0.01)
    np.testing.assert_allclose(list(rough.random_sd.values()), list(exact.random_sd.values()), rtol=0.01)
    np.testing.assert_allclose(rough.random_effects()["std_error"], exact.random_effects()["std_error"], rtol=0.15)
    assert rough.loglik == pytest.approx(exact.loglik, abs=0.02 * ACTORS)


@pytest.mark.slow
@pytest.mark.parametrize("past", ['scaling="std"', 'scaling="log", half_life=40'])
def test_the_errors_bear_the_engines_shortcuts(monkeypatch, past):
    formula = f'inertia({past}) + outdegreeSender({past}) + receive("x")'
    with monkeypatch.context() as patched:
        patched.setattr(planning, "LEAST_WORK_TO_DRIFT", np.inf)
        patched.setattr(stretches, "SWEEP_WORK", 1e12)
        exact = rt.fit(unequal_actors(), formula, random=True, errors="model")
    monkeypatch.setattr(planning, "LEAST_WORK_TO_DRIFT", 0)
    monkeypatch.setattr(stretches, "SWEEP_WORK", 0)
    monkeypatch.setattr(margins, "MOST_EXACT_WORK", 0)
    rough = rt.fit(unequal_actors(), formula, random=True, errors="model")
    np.testing.assert_allclose(rough.table()["std_error"], exact.table()["std_error"], rtol=0.01)


def test_a_matrix_that_is_known_by_its_products(monkeypatch):
    monkeypatch.setattr(implicit, "LARGE", 0)
    rng = np.random.default_rng(0)
    rows = 700
    ties = rng.exponential(1, (rows, rows)) * (rng.random((rows, rows)) < 0.01)
    ties = np.triu(ties, 1) + np.triu(ties, 1).T
    matrix = ties + np.diag(ties.sum(axis=1) + 1)
    known = Implicit(lambda vectors: matrix @ vectors, np.sqrt(np.diag(matrix)))
    right = rng.normal(size=(rows, 2))
    np.testing.assert_allclose(known.solve(right), np.linalg.solve(matrix, right), atol=1e-7)
    diagonal, log_determinant = known.inverse_diagonal_and_log_determinant()
    np.testing.assert_allclose(diagonal, np.diag(np.linalg.inv(matrix)), rtol=0.15)
    assert log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1], abs=2)


@pytest.mark.slow
def test_more_actors_than_a_matrix_of_them_would_allow():
    actors = 6000
    rng = np.random.default_rng(2)
    effects = rng.normal(0, [[0.9], [0.5]], (2, actors))
    senders, receivers = (rng.choice(actors, 150_000, p=np.exp(side) / np.exp(side).sum()) for side in effects)
    table = pl.DataFrame({"time": np.cumsum(rng.exponential(1, 150_000)), "sender": senders, "receiver": receivers})
    events = rt.read_events(table.filter(pl.col("sender") != pl.col("receiver")), actors={"actor": range(actors)})
    fit = rt.fit(events, 'inertia(scaling="log")', random=True, errors="model")
    assert fit.random_sd == pytest.approx({"sender": 0.9, "receiver": 0.5}, rel=0.05)


@pytest.mark.parametrize("actors", [4, 5, 6])
def test_the_variances_of_a_handful_of_actors_settle(actors):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        rates = np.exp(rng.normal(size=(actors, 1)) + rng.normal(size=actors)) * (1 - np.eye(actors))
        senders, receivers = np.divmod(rng.choice(actors**2, 200, p=rates.ravel() / rates.sum()), actors)
        events = rt.read_events({"time": np.sort(rng.uniform(0, 100, 200)), "sender": senders, "receiver": receivers})
        fit = rt.fit(events, 'inertia(scaling="log")', random=True, errors="model")
        assert max(fit.random_sd.values()) < 5 and np.isfinite(fit.loglik)
