"""Learned dynamics on simulated events whose true paths are known. benchmarks/dynamics_study.py is the full study."""

import numpy as np
import pytest
from conftest import share_covered

import remtide as rt

pytestmark = pytest.mark.slow

BATCHES = 100
FORMULA = 'inertia(scaling="std", window=3) + send("x")'
ACTORS = {"actor": range(12), "x": np.linspace(-1.5, 1.5, 12)}
LEVELS = np.array([-1.0, 0.0, 0.3])  # about 50 events a batch
BATCH_ERROR = 0.15  # of each coefficient, roughly


def fitted(moves, seed):
    """The fit and the truth, for moves [batch, coefficient] in units of one batch's standard error."""
    truth = LEVELS + BATCH_ERROR * moves
    return rt.fit_dynamic(rt.simulate(FORMULA, truth, ACTORS, float(BATCHES), seed), FORMULA, 1), truth


def squared_error(estimates, truth):
    return np.nanmean((np.reshape(estimates, (-1, len(LEVELS))) - truth) ** 2)


def test_bands_hold_a_random_walk_at_their_level():
    """A random walk is itself a draw from the prior, so here too wide bands show as well as too narrow ones."""
    shares = []
    for seed in range(12):
        walk = np.random.default_rng(seed).normal(0, 0.2, (BATCHES, len(LEVELS))).cumsum(axis=0)
        fit, truth = fitted(walk - walk.mean(axis=0), seed)
        shares.append([share_covered(fit.states(level=level), truth) for level in (0.95, 0.5)])
    at_95, at_50 = np.mean(shares, axis=0)
    assert 0.92 < at_95 < 0.99
    assert 0.44 < at_50 < 0.62


def test_a_sinusoid_is_followed_better_than_by_each_batch_or_by_the_discount():
    errors = []
    for seed in range(4):
        phases = np.random.default_rng(seed).random(len(LEVELS))
        fit, truth = fitted(3 * np.sin(2 * np.pi * (np.arange(BATCHES)[:, None] / 50 + phases)), seed)
        paper = rt.fit_dynamic(fit.events, FORMULA, 1, dynamics=rt.Discount(0.99))
        rivals = [fit.states("batch"), paper.states("filtered"), paper.states("smoothed")]
        errors.append([squared_error(states["estimate"].to_numpy(), truth) for states in [fit.states(), *rivals]])
        assert share_covered(fit.states(), truth) > 0.88
    own, *of_rivals = np.sqrt(np.mean(errors, axis=0))
    assert own < 0.5 * min(of_rivals)


def test_constant_effects_cost_little_against_a_static_fit():
    """The error comes from rare false alarms, which takes many replicates to average."""
    errors = []
    for seed in range(40):
        fit, truth = fitted(np.zeros((BATCHES, len(LEVELS))), seed)
        static = rt.fit(fit.events, FORMULA, errors="model")
        errors.append([squared_error(fit.states()["estimate"], truth), squared_error(static.coef, truth)])
    dynamic, static = np.sqrt(np.mean(errors, axis=0))
    assert dynamic < 1.3 * static


def test_a_step_is_dated():
    dated = []
    for seed in range(4):
        moves = np.zeros((BATCHES, len(LEVELS)))
        moves[:, seed % len(LEVELS)] = np.where(np.arange(BATCHES) < 55, -2.0, 2.0)
        dated.append(fitted(moves, seed)[0].changes()["start"].is_between(54, 56).any())
    assert np.mean(dated) >= 0.75
