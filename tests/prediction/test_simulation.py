"""The simulator draws from the model that is fitted."""

import numpy as np
import polars as pl
import pytest
from conftest import LOG_PAIR, OF_PLAIN_EVENTS, random_network
from scipy import stats

import remtide as rt
from remtide.data.period import SEGMENT
from remtide.effects.catalogue import CATALOGUE
from remtide.likelihoods.building import program_of, state_at
from remtide.likelihoods.models import make_model
from remtide.prediction.network_statistics import STATISTICS, network_statistics
from remtide.prediction.simulation.simulator import Simulator, marks_before

RNG = np.random.default_rng(0)
ACTORS = pl.DataFrame({"actor": [f"a{k}" for k in range(9)], "age": RNG.normal(size=9), "team": list("xyzxyzxyz")})
TABLES = {
    "dyads": {
        "sender": ["a0", "a1", "a2"],
        "receiver": ["a5", "a6", "a7"],
        "time": [0, 0, 50],
        "near": [1.0, 2.0, 1.5],
    },
    "context": {"time": np.arange(0.0, 300, 20), "heat": RNG.normal(size=15)},
}
VARIABLES = {"tie": "near", "userStat": "near", "context": "heat", "same": "team"}


def z_scores(formula, coef, seed, fit_options=(), **options):
    fit_options = dict(fit_options)
    events = rt.simulate(formula, coef, ACTORS, 300.0, seed, **TABLES, **options, **fit_options)
    fit = rt.fit(events, formula, **fit_options)
    return (fit.coef - coef) / np.sqrt(np.diag(fit.cov)), fit


# `mix` always gives several terms, and tests/effects/test_categories.py simulates and refits them.
@pytest.mark.parametrize("name", [name for name in OF_PLAIN_EVENTS if name != "mix"])
@pytest.mark.slow
@pytest.mark.bounds_checked
def test_refitting_recovers_every_effect(name):
    effect = CATALOGUE[name]
    options = [repr(VARIABLES.get(name, "age"))] * ("variable" in effect.options) + ['scaling="log", window=4'] * (
        effect.past == "counts"
    )
    if effect.family == "partners":
        options = ["'age'", "window=4"]  # the attribute has negative values
    if name.startswith("age"):
        options = ['scaling="log"']
    if name == "follows":
        options = ['scaling="std"']  # its shares are small
    network = {"d": {}, "u": {"directed": False}, "2": {"receivers": 7}}[effect.networks[0]]
    found = [
        z_scores(f"{name}({', '.join(options)})", [-2.5, 0.4], seed, types=["p", "q"], **network) for seed in range(4)
    ]
    assert np.abs(sum(z for z, _ in found) / 2).max() < 3.5
    assert sum(fit.table()["z"][1] for _, fit in found) / 2 > 3


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"resolution": 2.0},
        {"self_loops": True},
        {"fit_options": {"model": "actor"}},
        {"fit_options": {"timing": "ordinal"}, "n_events": 1000},
        {"fit_options": {"risk_set": [(f"a{i}", f"a{j}") for i in range(9) for j in range(9) if (i + j) % 3]}},
    ],
    ids=str,
)
@pytest.mark.slow
def test_estimates_are_unbiased_with_the_stated_errors(options):
    formula = (
        'inertia(scaling="std", '
        'half_life=5) + outdegreeSender(scaling="log") + psABBY() + receive("age"):FEtype() + recencyContinue()'
    )
    coef = np.array([-3.6 + 2.5 * ("actor" in str(options)), 0.1, 0.15, 0.5, 0.4, 0.3])["n_events" in options :]
    found = [z_scores(formula, coef, seed, types=["p", "q"], **options) for seed in range(40)]
    z = np.array([each[0] for each in found])
    assert np.abs(z.mean(axis=0)).max() < 0.55
    assert 0.85 < z.std() < 1.15
    if "n_events" not in options:
        waits = np.concatenate([fit.residuals()["wait"] for _, fit in found[:10]])
        assert stats.kstest(waits, "expon").pvalue > 0.005


@pytest.mark.parametrize(
    ("coef", "cap"),
    [([0.5, -0.3, 0.4], np.inf), ([0.5, 0.3, 0.4], 1.0), ([-3.0, 4.0, 4.0], 2.0), ([-6.0, 9.0, 9.0], np.inf)],
)
def test_held_rates_are_those_of_the_twin(coef, cap):
    """Also where the bound acts, and where one actor's pair with itself holds nearly all of the background."""
    events, twin = random_network(3, actors=6, count=40)
    terms = ['inertia(scaling="std")', 'totaldegreeSender(scaling="std")', 'totaldegreeReceiver(scaling="std")']
    rates = np.exp(np.minimum(twin.columns(terms, 30.0) @ coef, cap)) * twin.risk(30.0)
    state = state_at(program_of(make_model(events, " + ".join(terms))), events.records, 30.0)
    simulator = Simulator(
        state, np.array([(30.0, 31.0, 0)], SEGMENT), marks_before(events, 30.0), 100, 10**6, hold=True
    )
    records = simulator.draw(np.array([[np.log(20_000 / rates.sum()), *coef]]), np.array([cap]), 1).records
    counts = np.bincount(records["sender"] * 6 + records["receiver"], minlength=36)
    expected = 20_000 * rates.ravel() / rates.sum()
    assert stats.poisson.cdf(counts, expected).min() > 1e-4
    assert stats.poisson.sf(counts - 1, expected).min() > 1e-4


def test_coefficients_that_change():
    for coef in ([[-3.0], [-1.0]], lambda time: [-3.0 + 2 * (time > 50)], {"baseline": [-3.0, -1.0]}):
        times = rt.simulate("1", coef, 50, 100.0, 1).table()["time"]
        assert [(times < 50).sum(), (times >= 50).sum()] == pytest.approx(2450 * 50 * np.exp([-3, -1]), rel=0.04)


def test_stopping_and_seeds():
    first, again, other = (
        rt.simulate(LOG_PAIR, [-3, 0.3, 0.2], 10, seed=seed, n_events=200).table() for seed in (1, 1, 2)
    )
    assert first.height == 200
    assert first.equals(again) and not first.equals(other)
    assert rt.simulate("1", [-50], 3, 10.0).table().height == 0


def test_an_explosion_is_stopped_and_blamed():
    for options in ({"end": 1000.0}, {"n_events": 100_000}):
        with pytest.raises(rt.RemtideError, match=r"exploded.*'inertia' added most"):
            rt.simulate("psABBA() + inertia()", [-3, 0.1, 0.5], 10, seed=1, **options)
    with pytest.raises(rt.RemtideError, match="max_events"):
        rt.simulate("1", [0], 10, 100.0, max_events=1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coef": [1.0]}, "needs 2 finite numbers"),
        ({"coef": {"inertia": 1}}, "no value for 'baseline'"),
        ({"end": None, "start": 5}, "how long"),
        ({"actors": 1}, "at least 2"),
        ({"timing": "ordinal"}, "n_events"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(rt.RemtideError, match=message):
        rt.simulate(**{"formula": "inertia()", "coef": [-3, 0], "end": 10.0, **options})


def test_ordinal_times_at_which_no_one_is_present_are_counted_and_refused():
    actors = pl.DataFrame({"actor": list("abcd"), "enter": [0, 0, 60, 60], "leave": [40, 40, 100, 100]})
    with pytest.raises(rt.RemtideError, match="no dyad could have one at 20 of their times"):
        rt.simulate("inertia()", [0.0], actors, 100.0, n_events=100, timing="ordinal", seed=1)


def test_simulating_from_a_fit(drifting, learned):
    again = rt.simulate(learned, seed=1)
    assert len(again) == pytest.approx(len(drifting[0]), rel=0.15)
    assert rt.fit_dynamic(again, LOG_PAIR, 10).table().filter(term="inertia")["p_constant"][0] < 0.01


@pytest.mark.slow
@pytest.mark.bounds_checked
def test_goodness_of_fit_tells_a_right_model_from_a_wrong_one(drifting, learned):
    right = learned.goodness_of_fit(60, 1)
    assert right.agreement()["inside"].min() > 0.8
    # Vast simulated ranges would pass that too. The middle half of the waits' must miss about as often as it holds.
    assert 0.35 < right.agreement(0.5).filter(statistic="wait, median")["inside"][0] < 0.8
    wrong = rt.fit_dynamic(drifting[0].between(200, 300), "1", 10).goodness_of_fit(60, 1).agreement()
    assert wrong.filter(statistic="repetition")["above"][0] >= 0.3


def test_network_statistics_by_hand():
    events = rt.read_events({"time": [0, 1, 3, 6, 10], "sender": list("aabba"), "receiver": list("bbacc")})
    found = dict(zip(STATISTICS, network_statistics(events, [events.records, events.records[:0]])[0], strict=True))
    expected = {
        "events": 5,
        "out-degree, largest": 3,
        "in-degree, median": 2,
        "reciprocity": 0.5,
        "repetition": 0.2,
        "closed triads": 1,
        "wait, median": 2.5,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
