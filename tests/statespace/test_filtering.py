"""The filter and the smoother, against one joint normal distribution over all batches."""

import numpy as np
import pytest
from conftest import LOG_PAIR
from scipy import linalg

import remtide as rt
from remtide.statespace.components.season import seasons_for
from remtide.statespace.filtering import paths_by_kind, smooth_batches
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.setting import Setting
from remtide.statespace.standardised import Standardised
from remtide.statespace.structure import Structure

SIZE = 3
BATCHES = 20
CHANGE_AT = 8


def conditioned(mean, cov, observations, upto):
    """Every batch's coefficients given the evidence of the first ones, and the marginal likelihood of those."""
    used = np.arange(len(observations.loglik)) < upto
    information = linalg.block_diag(*observations.information * used[:, None, None])
    gradient = (observations.gradient * used[:, None]).ravel()
    step = mean - observations.point.ravel()
    spread = np.eye(len(mean)) + information @ cov
    score = np.linalg.solve(spread, gradient - information @ step)
    at_mean = observations.loglik[used].sum() + step @ gradient - step @ information @ step / 2
    marginal = at_mean + ((gradient - information @ step) @ cov @ score - np.linalg.slogdet(spread)[1]) / 2
    return mean + cov @ score, cov @ np.linalg.inv(spread), marginal


def test_the_discounts_smoother_equals_a_joint_gaussian(drifting):
    transition = np.eye(3) + np.random.default_rng(0).normal(0, 0.02, (3, 3))
    dyn = rt.fit_dynamic(drifting[0], LOG_PAIR, 30, dynamics=rt.Discount(0.6, transition))
    steps = dyn.covariances("predicted") * np.array([1] + [0.4] * 9)[:, None, None]
    reach = np.block([[np.linalg.matrix_power(transition, t - s) * (t >= s) for s in range(10)] for t in range(10)])
    mean, cov, _ = conditioned(np.zeros(30), reach @ linalg.block_diag(*steps) @ reach.T, dyn._run.observations, 10)
    np.testing.assert_allclose(dyn.states()["estimate"], mean, atol=1e-7)
    np.testing.assert_allclose(dyn.states()["std_error"], np.sqrt(np.diag(cov)), atol=1e-7)


def test_a_vague_prior_costs_the_discount_no_digits(drifting):
    """Raw counts have so much information that 1e10 less nearly 1e10 would leave nothing of their variance."""
    dyn = rt.fit_dynamic(drifting[0], "outdegreeSender():indegreeReceiver()", 50, dynamics=rt.Discount(1, None, 1e10))
    pooled = np.linalg.inv(np.linalg.inv(dyn.covariances("batch")).sum(axis=0))
    np.testing.assert_allclose(dyn.covariances("filtered")[-1], pooled, rtol=1e-6)


@pytest.fixture
def everything():
    """Every component of the state, with evidence of full rank, of rank one and of none."""
    rng = np.random.default_rng(1)
    ranks = rng.integers(0, SIZE + 1, BATCHES)
    roots = rng.normal(size=(BATCHES, SIZE, SIZE)) * (np.arange(SIZE) < ranks[:, None])[:, None, :]
    observations = Observations(
        rng.normal(size=(BATCHES, SIZE)),
        rng.normal(size=BATCHES),
        rng.normal(size=(BATCHES, SIZE)),
        40 * roots @ roots.mT,
    )
    structure = Structure(
        centre=rng.normal(size=SIZE),
        unit=np.array([1, 0.5, 2]),
        mean_statistics=np.array([0, 0.7, -0.3]),
        first_mean_statistics=np.array([0, 0.2, 0.1]),
        correlation=np.array([[1, 0, 0], [0, 1, -0.6], [0, -0.6, 1]]),
        prior_variance=np.full(SIZE, 4.0),
        batch_events=5,
        periods=(3.0, 6.0),
        change_count=1,
    )
    names = [component.name for component in structure.layout.components]
    lengths = {"coupling": 2, "trend": 1, "swing": SIZE, "season 3.0": 2, "season 6.0": 2}
    setting = Setting(
        sd={name: rng.uniform(0.05, 0.4, SIZE) for name in names},
        shape={name: rng.normal(size=lengths.get(name, 0)) for name in ["coupling", *names]},
        batch={"change 1": CHANGE_AT},
    )
    setting = setting.with_shape("swing", np.array([-1.0, 2.0, 0.5]))  # only the second is lasting
    return Standardised.of(structure, observations, np.arange(BATCHES) + 2.0), observations, setting


def test_the_smoother_equals_a_joint_gaussian(everything):
    series, observations, setting = everything
    system, first = series.system(setting)
    level, trend, swing, noise, change = system.shocks
    states = len(first.mean)
    transition = np.diag(system.decay)
    transition[:SIZE, SIZE : 2 * SIZE] += np.eye(SIZE)

    # Every batch's state as a linear function of the first state and of all shocks.
    shocks = [first.cov]
    reach = [np.eye(states, BATCHES * states)]
    for t in range(1, BATCHES):
        carry = linalg.block_diag(np.eye(SIZE) + system.carry[t], np.eye(states - SIZE))
        reach.append(transition @ carry @ reach[-1] + np.eye(states, BATCHES * states, t * states))
        of_seasons = np.diag(system.variances[3 * SIZE :])
        shocks.append(linalg.block_diag(level + change * (t == CHANGE_AT), trend, swing, of_seasons))
    loads = np.eye(SIZE)[:, system.loads_on]
    whole = np.vstack([series.basis[t] @ (loads * system.loadings[t]) @ reach[t] for t in range(BATCHES)])
    lasting = np.vstack([series.basis[t] @ (loads * system.lasting) @ reach[t] for t in range(BATCHES)])
    shocks = linalg.block_diag(*shocks)
    prior = whole @ shocks @ whole.T + linalg.block_diag(*series.basis @ noise @ series.basis.mT)
    centre = np.tile(series.structure.centre, BATCHES)

    _, trace, _ = series.filtered(setting, lasting=True)
    means, covs = series.restore(*paths_by_kind(trace, smooth_batches(system, trace)))
    for t in range(BATCHES):
        own = slice(t * SIZE, (t + 1) * SIZE)
        for kind, upto in enumerate((t, t + 1, BATCHES)):
            mean, cov, marginal = conditioned(centre, prior, observations, upto)
            np.testing.assert_allclose(means[kind, t], mean[own], atol=1e-8)
            np.testing.assert_allclose(covs[kind, t], cov[own, own], atol=1e-8)
    assert series.loglik(setting) == pytest.approx(marginal)

    # The lasting path is seen only through the whole one.
    regression = lasting @ shocks @ whole.T @ np.linalg.inv(prior)
    lasting_cov = lasting @ shocks @ lasting.T - regression @ (prior - cov) @ regression.T
    np.testing.assert_allclose(means[3].ravel(), centre + regression @ (mean - centre), atol=1e-7)
    np.testing.assert_allclose(np.diagonal(covs[3], axis1=1, axis2=2).ravel(), np.diag(lasting_cov), atol=1e-7)


def test_the_marginal_likelihoods_gradient(everything):
    series, _, setting = everything
    loglik, gradient = series.loglik_and_gradient(setting)
    assert set(gradient.by_log_sd) == set(setting.sd)
    assert set(gradient.by_shape) == {"coupling", "season 3.0", "season 6.0"}
    for name, derivatives in gradient.by_log_sd.items():
        beside = [setting.with_sd(name, setting.sd[name] * np.exp(step)) for step in 1e-6 * np.eye(SIZE)]
        assert derivatives == pytest.approx([(series.loglik(each) - loglik) / 1e-6 for each in beside], abs=1e-3)
    for name, derivatives in gradient.by_shape.items():
        beside = [setting.with_shape(name, setting.shape[name] + step) for step in 1e-6 * np.eye(2)]
        assert derivatives == pytest.approx([(series.loglik(each) - loglik) / 1e-6 for each in beside], abs=1e-3)


def test_filtering_and_smoothing_change_nothing_that_they_are_given(everything):
    series, _, setting = everything
    system, trace, _ = series.filtered(setting, lasting=True)
    given = [*system, *trace, *series.observations]
    before = [np.copy(values) for values in given]
    first = smooth_batches(system, trace)
    series.filtered(setting.switched_off("level"))
    for found, expected in zip([*given, *smooth_batches(system, trace)], [*before, *first], strict=True):
        np.testing.assert_array_equal(found, expected)


def test_nested_seasons_share_no_harmonic():
    harmonics = np.concatenate([season.harmonics for season in seasons_for((10.0, 70.0), SIZE)])
    baseline = harmonics[harmonics["coefficient"] == 0]
    assert len(baseline) == len({(round(row["frequency"], 9), row["sine"]) for row in baseline}) == 69
