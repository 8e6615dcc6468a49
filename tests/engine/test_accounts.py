"""The engine's ledger of expected events and statistics, against the dense Poisson table."""

import numpy as np
import polars as pl
import pytest
from conftest import random_network

import remtide as rt
from remtide.engine.accounts import Stages
from remtide.engine.parameters import Parameters
from remtide.inference.robust.clusters import expected_by_role, observed_by_role
from remtide.inference.robust.pairs import Background, pair_sandwich
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.models import make_model

FORMULAS = [
    'inertia(scaling="log") + outdegreeSender(scaling="log", window=3) + indegreeReceiver() + psABAY() + send("age")',
    'inertia(scaling="std") + outdegreeSender(half_life=2) + recencyReceiveReceiver() + tie("near") + psABXY()',
    'same("team") + outdegreeSender():indegreeReceiver(scaling="log") + inertia():context("heat")'
    ' + offset(send("age"))',
    "FEtype() + inertia():FEtype() + indegreeReceiver()",
]


def dense_sums(events, formula, coef, **options):
    """Observed and expected sums [role, actor, (count, statistics)], from a row for every candidate."""
    table = rt.poisson_table(events, formula, **options)
    names = make_model(
        events, formula, options.get("timing", "interval"), model=options.get("model", "tie")
    ).specification.names
    x = table[names].to_numpy().copy()
    counts = table["count"].to_numpy()
    log_expected = x @ coef + table["log_exposure"].to_numpy()
    expected = np.exp(np.minimum(log_expected, 700))
    strata = table["stratum"].fill_null(-1).to_numpy() if "stratum" in table.columns else np.full(len(x), -1)
    for stratum in np.unique(strata[strata >= 0]):
        rows = strata == stratum
        chances = np.exp(log_expected[rows] - np.logaddexp.reduce(log_expected[rows]))
        expected[rows] = chances * counts[rows].sum()
        x[rows] -= chances @ x[rows]
    x = np.column_stack([np.ones(len(x)), x])
    of_dyads = table["receiver"].is_not_null().to_numpy()
    roles = [("sender", ~of_dyads)] if options.get("model") == "actor" else []
    roles += [("sender", of_dyads), ("receiver", of_dyads)]
    sums = np.zeros((2, len(roles), len(events.actors), x.shape[1]))
    for role, (end, rows) in enumerate(roles):
        actors = table[end].filter(rows).cast(pl.Enum(events.actors)).to_physical().to_numpy()
        for kind, weights in enumerate((counts, expected)):
            for column, values in enumerate(x[rows].T):
                sums[kind, role, :, column] = np.bincount(actors, weights[rows] * values, len(events.actors))
    return sums


def ledger_sums(events, formula, coef, timing="interval", model="tie"):
    likelihood = whole_likelihood(make_model(events, formula, timing, model=model))
    stages = Stages.of(likelihood.specification)
    found = np.zeros((2, len(stages.stage_of), len(events.actors), 1 + len(coef)))
    for accounts in likelihood.accounts(Parameters(coef)):
        found[1] += expected_by_role(accounts)
        by_role = observed_by_role(accounts, stages, np.arange(len(events.actors)))
        for sums, (actors, rows) in zip(found[0], by_role, strict=True):
            np.add.at(sums, actors, rows)
    return found


def some_coefficients(events, formula, timing="interval", model="tie"):
    return np.random.default_rng(0).normal(
        0, 0.15, len(make_model(events, formula, timing, model=model).specification.names)
    )


@pytest.mark.parametrize("formula", FORMULAS, ids=["counts", "moving", "dense", "types"])
@pytest.mark.parametrize("timing", ["interval", "ordinal"])
@pytest.mark.parametrize("model", ["tie", "actor"])
def test_each_actors_sums_equal_the_tables(formula, timing, model):
    spells = np.array([-1, -1, 2, -1, -1, -1.0]), np.array([1e3, 1e3, 1e3, 9, 1e3, 1e3])
    events, _ = random_network(1, actors=6, count=45, spells=spells)
    coef = some_coefficients(events, formula, timing, model)
    found = ledger_sums(events, formula, coef, timing, model)
    np.testing.assert_allclose(found, dense_sums(events, formula, coef, timing=timing, model=model), atol=1e-8)


@pytest.mark.parametrize("network", [{"directed": False}, {"two_mode": True}, {"self_loops": True}, {"tick": 1.0}])
def test_other_kinds_of_network(network):
    events, _ = random_network(2, actors=6, count=45, **network)
    formula = 'inertia(scaling="log") + totaldegreeDyad(window=4)'
    coef = some_coefficients(events, formula)
    # An undirected pair has no sender, so only the two roles together mean anything.
    found, expected = (sums(events, formula, coef).sum(axis=1) for sums in (ledger_sums, dense_sums))
    np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"timing": "ordinal"}, {"model": "receiver"}])
def test_rows_are_adjusted_rather_than_rescanned_among_many_actors(options):
    """With more actors than a block holds, and so few events, nearly every step adjusts two rows."""
    rng = np.random.default_rng(3)
    ends = rng.choice([0, 1, 2, 255, 256, 279], (2, 14))
    frame = {"time": np.arange(14.0), "sender": ends[0], "receiver": ends[1]}
    events = rt.read_events(frame, actors={"actor": range(280)})
    formula = "inertia() + reciprocity(window=3) + indegreeReceiver() + outdegreeSender():inertia() + psABXB()"
    coef = some_coefficients(events, formula, **options)
    found = ledger_sums(events, formula, coef, **options)
    np.testing.assert_allclose(found, dense_sums(events, formula, coef, **options), rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("options", [{"timing": "ordinal"}, {"model": "receiver"}])
def test_sums_that_cancel_are_taken_dyad_by_dyad(options):
    """One actor outweighs the rest by far as a receiver, and so does its pair with itself, which is not at risk."""
    actors = {"actor": range(5), "x": [40.0, 0, 0.1, 0.2, 0.3]}
    rng = np.random.default_rng(0)
    events = rt.read_events(
        {"time": np.arange(30.0), "sender": rng.integers(5, size=30), "receiver": rng.integers(5, size=30)},
        actors=actors,
    )
    formula = 'receive("x") + inertia()' + ' + send("x")' * ("timing" in options)
    coef = np.array([1.0, 0.2, 1.0][: 2 + ("timing" in options)])
    found = ledger_sums(events, formula, coef, **options)
    np.testing.assert_allclose(found, dense_sums(events, formula, coef, **options), atol=1e-7)


def test_the_sandwich_by_pair_needs_no_list_of_pairs():
    rng = np.random.default_rng(0)
    events = rt.simulate('send("x")', [-5, 0.5], {"actor": range(25), "x": rng.normal(size=25)}, n_events=200, seed=1)
    formula = 'send("x") + receive("x")'
    fit = rt.fit(events, formula, errors="model")
    table = rt.poisson_table(events, formula, compact="dyad")
    x = table[fit.terms].to_numpy()
    scores = x * (table["count"].to_numpy() - np.exp(x @ fit.coef + table["log_exposure"].to_numpy()))[:, None]
    pair = (
        table.select(pl.concat_list("sender", "receiver").list.sort().list.join(" ").rank("dense")).to_numpy().ravel()
    )
    by_pair = np.column_stack([np.bincount(pair, column) for column in scores.T])

    (accounts,) = whole_likelihood(fit.model).accounts(Parameters(fit.coef))
    ends = np.hstack([accounts.event_ends, accounts.listed_ends])
    rows = np.vstack([accounts.observed[0], -accounts.by_listed])
    found = pair_sandwich(ends, rows, Background(accounts.by_actor), np.ones(25, bool))
    np.testing.assert_allclose(found[1:, 1:], by_pair.T @ by_pair, rtol=1e-9)
