"""Effects that read another network, two-paths whose legs differ, and offsets with a coefficient."""

import numpy as np
import polars as pl
import pytest
from conftest import CASES, assert_same, glm, random_network

import remtide as rt
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.models import make_model

LEGS = [
    'type=("call", "mail")',
    'type=("mail", None), window=3',
    'type=("call", "mail"), half_life=0.02',
    'type=("call", "mail"), half_life=2, unique=True',
    'network=("near", None), window=2',
    'network=(None, "near"), type="call", unique=True',
]
CUTS = [*np.arange(0, 25, 0.25), 3.1]


@pytest.mark.parametrize("name", ["otp", "itp", "osp", "isp", "sp"])
def test_mixed_paths_are_the_twins(name):
    for seed, legs in enumerate(LEGS):
        events, twin = random_network(seed, count=24, directed=name != "sp")
        term = f"{name}({legs})"
        times = sorted({event[0] for event in twin.events})
        expected = np.concatenate([twin.columns([term], time)[twin.risk(time)][:, 0] for time in times])
        assert expected.any(), term
        np.testing.assert_allclose(rt.statistics(events, term)[:, 3], expected, atol=1e-10, err_msg=term)
        coef = np.array([-1.0, 0.3])
        likelihood = whole_likelihood(make_model(events, term, "interval", 1.0, 7.0, "full"))
        assert_same(likelihood.evaluate(coef), twin.evidence([term], coef, 1.0, 7.0, cuts=CUTS))


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ('inertia(network="near", window=2)', "read as it stands"),
        ('otp(network="near", half_life=2)', "read as it stands"),
        ('otp(network=("near", None), half_life=2)', "does not fade"),
        ('inertia(network="near", type="call")', "has no types"),
        ('psABBA(network="near")', "have no order"),
        ('inertia(network="neer")', "Did you mean 'near'"),
        ("inertia(network=3)", "must name an attribute"),
        ('inertia(type=("call", "mail"))', "only a two-path"),
        ('otp(type=("call", "mail", "call"))', "one name, or two"),
        ("inertia(unique=2)", "True or False"),
        ('difference("age", absolute=False, scaling="sqrt")', "at least 0"),
        ('otp(network=("near", None), type=("call", "mail"))', "has no types"),
        ("offset(2 * 1)", "needs an effect"),
        ('inertia(unique=True, half_life="estimate")', "do not fade"),
        ("0.3 * inertia()", "only multiply an offset"),
    ],
)
def test_what_has_no_meaning_is_refused(term, message):
    with pytest.raises(rt.RemtideError, match=message):
        rt.fit(random_network(0)[0], term)


def test_terms_are_named_after_what_they_read():
    formula = 'reciprocity(network="near") + otp(type=("call", "mail")) + isp(network=("near", None))'
    names = rt.statistics(random_network(0)[0], formula).columns[3:]
    assert names == ["reciprocity[near]", "otp[call,mail]", "isp[near,events]"]


def test_a_matrixs_diagonal_is_no_part_of_a_degree():
    ties = {"sender": ["a", "a"], "receiver": ["a", "b"], "friend": [1, 1]}
    events = rt.read_events({"time": [1, 2], "sender": ["a", "b"], "receiver": ["b", "c"]}, dyads=ties)
    assert rt.statistics(events, 'outdegreeSender(network="friend")')[:, 3].max() == 1


@pytest.mark.parametrize("weights", [[0.1, 0.2, 1e-17], [1e6, 0.3, 1e-10]])
def test_rounding_leaves_no_binary_tie_behind(weights):
    rows = {"time": [1, 2, 3, 50], "sender": list("aaab"), "receiver": list("bbbc"), "weight": [*weights, 1.0]}
    table = rt.statistics(rt.read_events(rows, weight="weight"), "inertia(unique=True, window=9)")
    assert table.filter(sender="a", receiver="b")["inertia"].to_list() == [0, 1, 1, 0]


ACTORS = [f"a{k}" for k in range(12)]
FOLLOWING = 'reciprocity(network="friend") + inertia(unique=True, window=2)'
TRUTH = [-3.0, 2.0, 0.4]


def friends():
    """Each actor names the next as a friend, and from time 150 on the one before."""
    rows = [(ACTORS[k - 1], ACTORS[k], time, tie) for k in range(12) for time, tie in ((0.0, 1), (150.0, 0))]
    rows += [(ACTORS[k], ACTORS[k - 1], 150.0, 1) for k in range(12)]
    return pl.DataFrame(rows, ["sender", "receiver", "time", "friend"], orient="row")


@pytest.fixture(scope="module")
def followed():
    return rt.simulate(FOLLOWING, TRUTH, ACTORS, 300.0, dyads=friends(), seed=1)


def test_a_simulation_follows_the_network_and_the_fit_finds_it(followed):
    fit = rt.fit(followed, FOLLOWING, errors="model")
    assert (np.abs(fit.coef - TRUTH) < 3 * np.sqrt(np.diag(fit.cov))).all()
    by_hand = friends().rename({"sender": "receiver", "receiver": "sender"})
    same = rt.read_events(followed.table(), dyads=by_hand)
    other = rt.fit(same, 'tie("friend") + inertia(unique=True, window=2)', start=0.0, end=300.0, errors="model")
    np.testing.assert_allclose(fit.coef, other.coef, rtol=1e-6)


@pytest.mark.parametrize("feedback", ["bounded", "held"])
def test_a_saved_dynamic_fit_forecasts_the_networks_change(followed, feedback, tmp_path):
    rt.fit_dynamic(followed, FOLLOWING, batch=10, end=150.0, errors="model").save(tmp_path / "m.remtide")
    drawn = (
        rt.load(tmp_path / "m.remtide")
        .forecast(3, draws=10, feedback=feedback, seed=1)
        .history(0)
        .table()
        .filter(pl.col("time") >= 150)
    )
    step = (drawn["receiver"].str.slice(1).cast(int) - drawn["sender"].str.slice(1).cast(int)) % 12
    assert (step == 1).sum() > 3 * (step == 11).sum()


@pytest.mark.parametrize(
    "written",
    [
        "offset(-0.5 * X)",
        "offset(X * -0.5)",
        "offset(-(0.5 * X))",
        "offset(0.5 * X - X)",
        "offset(X + X - 2.5 * X)",
        "offset(-0.25 * X - 0.25 * X)",
        "offset(2 * (-0.25 * X))",
    ],
)
def test_an_offset_holds_its_coefficient_at_the_number(followed, written):
    term = 'inertia(scaling="sqrt", window=2)'
    fixed = whole_likelihood(make_model(followed, written.replace("X", term), "interval", 0.0, 300.0, "full"))
    free = whole_likelihood(make_model(followed, term, "interval", 0.0, 300.0, "full"))
    assert fixed.evaluate(np.array([-3.0])).loglik == pytest.approx(free.evaluate(np.array([-3.0, -0.5])).loglik)


def test_an_offset_at_the_estimate_leaves_the_others_where_they_were(followed):
    whole = rt.fit(followed, FOLLOWING, errors="model")
    formula = f'reciprocity(network="friend") + offset({whole.coef[2]} * inertia(unique=True, window=2))'
    np.testing.assert_allclose(rt.fit(followed, formula).coef, whole.coef[:2], rtol=1e-6)
    np.testing.assert_allclose(
        glm(rt.poisson_table(followed, formula), whole.terms[:2]).params, whole.coef[:2], rtol=1e-5
    )


def test_a_suggestion_completes_a_word_and_suits_the_network():
    with pytest.raises(rt.RemtideError, match="Did you mean 'reciprocity'"):
        rt.statistics(random_network(0)[0], "recip")
    with pytest.raises(rt.RemtideError, match="Did you mean 'sp'"):
        rt.statistics(random_network(0, directed=False)[0], "ossp")


@pytest.mark.parametrize(
    ("file", "options", "formula", "expected"),
    [
        ("events.csv", {}, "reciprocity() + offset(0.3 * inertia())", [-3.8127, -0.0798]),
        ("mixed_types.csv", {"type": "kind"}, 'otp(type=("call", "mail"), window=20)', [-3.4693, 0.2270]),
    ],
)
def test_values_that_were_worked_out_elsewhere(file, options, formula, expected):
    events = rt.read_events(CASES / file, **options)
    assert rt.fit(events, formula).coef == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize("options", ['of="sender"', 'partners="out"', 'of="sender", partners="out", window=2'])
def test_whose_partners_are_averaged(options):
    events, twin = random_network(3, count=24)
    term = f'tertius("age", {options})'
    times = sorted({event[0] for event in twin.events})
    expected = np.concatenate([twin.columns([term], time)[twin.risk(time)][:, 0] for time in times])
    np.testing.assert_allclose(rt.statistics(events, term)[:, 3], expected)


def test_the_partners_of_each_category_are_a_share():
    events = rt.read_events(
        {"time": [1, 2, 3, 4, 5], "sender": list("abbca"), "receiver": list("ddddb")},
        actors={"actor": list("abcd"), "role": ["doctor", "nurse", "nurse", "nurse"]},
    )
    last = rt.statistics(events, 'tertius("role") + tertius("role", unique=True)').filter(time=5, sender="a")
    assert last[:, 2:].rows() == [("b", 0.75, 0.75), ("c", 0.75, 0.75), ("d", 0.75, pytest.approx(2 / 3))]
