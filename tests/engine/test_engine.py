"""The engine against its dense twin."""

import numpy as np
import polars as pl
import pytest
from conftest import OF_PLAIN_EVENTS, assert_same, random_network
from hypothesis import given, settings
from hypothesis import strategies as st

import remtide as rt
from remtide.effects.catalogue import CATALOGUE
from remtide.engine.integration import integrate_piece
from remtide.engine.parameters import Parameters
from remtide.engine.pieces import Piece
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.models import make_model

MEMORIES = {
    "counts": ["", "window=2", "window=(1, 3.25)", "half_life=1.5", "half_life=0.02", 'type="call"', 'network="near"'],
    "order": ["", 'type="mail"'],
    "": [""],
}
VARIABLES = {"tie": "near", "userStat": "near", "context": "heat", "same": "team"}
NETWORKS = {"d": {}, "u": {"directed": False}, "2": {"two_mode": True, "actors": 6}}
CUTS = [*np.arange(0, 25, 0.25), 3.1]


def uses(effect, network):
    """The effect with each of its memories, scalings and switches."""
    variable = [repr(VARIABLES.get(effect.name, "age"))] * ("variable" in effect.options)
    variable += ["oldest=4"] * ("oldest" in effect.options)
    switches = ["", *(f"{name}={value}" for name, value in (("unique", True), ("unit", 2.5)) if name in effect.options)]
    scalings = [scaling for scaling in effect.scalings if (effect.name, network, scaling) != ("inertia", "u", "prop")]
    for memory in MEMORIES[effect.past]:
        for scaling in scalings:
            for switch in switches:
                options = [*variable, f'scaling="{scaling}"', memory, switch]
                yield f"{effect.name}({', '.join(option for option in options if option)})"


def compare(events, twin, terms, coef, timing="interval", cuts=CUTS, risk_set="full", start=1.0, end=9.0):
    model = make_model(events, " + ".join(terms), timing, start, end, risk_set)
    coef = np.array(coef if timing == "ordinal" else [-1.0, *coef])
    twin_terms = [term.replace("FEtype()", 'FEtype("mail")') for term in terms]
    expected = twin.evidence(twin_terms, coef, start, end, timing == "ordinal", cuts, model.specification.layers)
    likelihood = whole_likelihood(model)
    for _ in range(2):  # the second pass starts from what the first left behind
        assert_same(likelihood.evaluate(coef), expected)


CASES = [
    (name, network)
    for name, effect in OF_PLAIN_EVENTS.items()
    if name not in ("FEtype", "mix")
    for network in effect.networks
]


@pytest.mark.parametrize(("name", "network"), CASES)
@pytest.mark.slow
@pytest.mark.bounds_checked
def test_every_effect_with_every_memory_and_scaling(name, network):
    for number, term in enumerate(uses(CATALOGUE[name], network)):
        events, twin = random_network(number, count=24, tick=float(number % 4 == 3), **NETWORKS[network])
        times = sorted({event[0] for event in twin.events})
        expected = np.concatenate([twin.columns([term], time)[twin.risk(time)][:, 0] for time in times])
        np.testing.assert_allclose(rt.statistics(events, term)[:, 3], expected, atol=1e-10, err_msg=term)
        cuts = CUTS if "window" in term else (3.1, 4, 5.25)
        compare(events, twin, [term], [0.3], "ordinal" if number % 3 == 2 else "interval", cuts, end=7.0)


POOL = [
    "inertia()",
    'inertia(scaling="std")',
    'inertia(scaling="prop", window=3)',
    'reciprocity(scaling="log", half_life=2)',
    'outdegreeSender(scaling="log")',
    'indegreeReceiver(scaling="std")',
    'indegreeSender(scaling="prop")',
    "outdegreeReceiver(window=2)",
    "totaldegreeDyad()",
    "otp()",
    "psABBA()",
    "psABXY()",
    'psABAY(scaling="std")',
    "recencyContinue()",
    "recencySendReceiver()",
    "rrankSend()",
    'send("age")',
    'receive("age", scaling="std")',
    'same("team")',
    'difference("age", absolute=False)',
    'tie("near")',
    'context("heat")',
    "FEtype()",
]
products = st.lists(st.sampled_from(POOL), min_size=1, max_size=3, unique=True).map(
    lambda factors: ":".join(sorted(factors))
)
formulas = st.lists(products, min_size=1, max_size=3, unique=True)


@settings(max_examples=60)
@given(formulas, st.integers(0, 10_000), st.sampled_from(["interval", "ordinal"]), st.sampled_from([0.0, 1.0]))
@pytest.mark.slow
def test_interactions(terms, seed, timing, tick):
    events, twin = random_network(seed, tick=tick)
    compare(events, twin, terms, np.random.default_rng(seed).normal(0, 0.02, len(terms)), timing)


@settings(max_examples=80)
@given(
    st.lists(st.sampled_from(POOL[:15]), min_size=2, max_size=4, unique=True),
    st.integers(0, 10_000),
    st.sampled_from([3, 30, 300]),
)
@pytest.mark.slow
def test_extreme_coefficients(terms, seed, size):
    events, twin = random_network(seed)
    coef = np.random.default_rng(seed).normal(0, size, len(terms))
    compare(events, twin, terms, coef, "ordinal")
    compare(events, twin, terms, coef / np.abs(coef).sum() * min(size, 12))


@pytest.mark.parametrize("term", POOL)
@pytest.mark.parametrize("variant", ["spells", "listed", "self_loops"])
def test_other_risk_sets(term, variant):
    spells = (np.array([-1, -1, 2.5, -1, 4.25]), np.array([1e3, 6.0, 1e3, 1e3, 1e3])) if variant == "spells" else None
    events, twin = random_network(
        7, count=20 if variant == "listed" else 40, spells=spells, self_loops=variant == "self_loops"
    )
    if variant == "listed":
        if "prop" in term:
            term = term.replace("inertia", "indegreeReceiver")
        active = np.zeros((5, 5), bool)
        active[tuple(np.array([event[1:3] for event in twin.events]).T)] = True
        twin.at_risk = lambda time: active
    compare(
        events,
        twin,
        [term, 'totaldegreeDyad(scaling="std")'],
        [0.2, -0.1],
        risk_set="active" if variant == "listed" else "full",
    )


@pytest.mark.parametrize("timing", ["interval", "ordinal"])
@pytest.mark.parametrize("size", [0.2, 25.0])
@pytest.mark.parametrize("tick", [0.0, 1.0])
def test_the_actor_oriented_model(timing, size, tick):
    events, twin = random_network(5, actors=6, count=40, tick=tick)
    sender = ['outdegreeSender(scaling="std")', "psABB()", 'send("age")']
    receiver = [
        'inertia(scaling="std")',
        "reciprocity(window=2)",
        'indegreeReceiver(scaling="log")',
        'same("team")',
        "psABXY()",
        'send("age"):otp()',
    ]
    coef = np.random.default_rng(1).normal(0, size, 9 + (timing == "interval"))
    model = make_model(events, " + ".join(sender + receiver), timing, 1.0, 9.0, model="actor")
    assert_same(
        whole_likelihood(model).evaluate(coef),
        twin.actor_evidence(sender, receiver, coef, 1.0, 9.0, timing == "ordinal", CUTS),
    )
    alone = make_model(events, " + ".join(receiver), timing, 1.0, 9.0, model="receiver")
    assert_same(
        whole_likelihood(alone).evaluate(coef[-6:]), twin.actor_evidence([], receiver, coef[-6:], 1.0, 9.0, True)
    )


def busy_network(actors, count, seed=0):
    rng = np.random.default_rng(seed)
    chances = 1 / np.arange(1, actors + 1)
    senders, receivers = rng.choice(actors, (2, count), p=chances / chances.sum())
    return rt.read_events(
        pl.DataFrame({"time": np.cumsum(rng.exponential(1, count)), "sender": senders, "receiver": receivers})
    )


INCREMENTAL = (
    'inertia(scaling="log") + reciprocity(window=500) + outdegreeSender(scaling="log") + indegreeReceiver(window=200)'
)


def rescanned(events, formula, coef, timing="interval"):
    """A decaying sender term with a coefficient too small to matter makes every step a rescan."""
    model = make_model(events, formula + " + ageSendSender()", timing)
    found = whole_likelihood(model).evaluate(np.append(coef, 1e-200))
    return type(found)(coef, found.loglik, found.gradient[:-1], found.information[:-1, :-1])


@pytest.mark.parametrize(
    "extra",
    ["", " + psABXY()", ' + inertia(scaling="prop")', ' + otp(scaling="log")', " + outdegreeSender():reciprocity()"],
)
@pytest.mark.parametrize("timing", ["interval", "ordinal"])
@pytest.mark.parametrize("size", [0.05, 1.5])
def test_the_incremental_walk_equals_the_rescan(extra, timing, size):
    events, formula = busy_network(120, 1500), INCREMENTAL + extra
    likelihood = whole_likelihood(make_model(events, formula, timing))
    assert not likelihood.replay.program.moves
    coef = np.random.default_rng(2).normal(0, size, likelihood.size)
    coef[-1] /= 1000 if ":" in extra else 1
    assert_same(likelihood.evaluate(coef), rescanned(events, formula, coef, timing))


@pytest.mark.parametrize(
    "formula",
    [
        'inertia(scaling="prop") + reciprocity(scaling="prop")',
        'outdegreeSender(scaling="log"):inertia(scaling="log")',
        'indegreeReceiver(scaling="log"):reciprocity(window=50)',
        'inertia(scaling="std"):indegreeSender(scaling="log") + otp(scaling="log")',
        INCREMENTAL + " + psABXY() + rrankSend() + recencyContinue()",
    ],
)
@pytest.mark.parametrize("kind", ["tie", "receiver"])
@pytest.mark.parametrize(("actors", "count"), [(12, 100), (50, 400), (200, 3000)])
@pytest.mark.slow
@pytest.mark.bounds_checked
def test_going_back_through_the_history_leaves_nothing_behind(formula, kind, actors, count):
    if kind == "receiver":
        formula = formula.replace(' + outdegreeSender(scaling="log")', "")
    model, rng = make_model(busy_network(actors, count), formula, model=kind), np.random.default_rng(3)
    used = whole_likelihood(model)
    for coef in rng.normal(0, 0.05, (3, used.size)):
        assert_same(used.evaluate(coef), whole_likelihood(model).evaluate(coef))
    piece = used.replay.planner.pieces(None)[0]
    for first in rng.integers(len(piece.steps), size=6):
        part = Piece(piece.steps[first : first + 20], piece.weights[first : first + 20])
        expected = integrate_piece(whole_likelihood(model).replay, part, Parameters(coef))
        np.testing.assert_allclose(integrate_piece(used.replay, part, Parameters(coef)), expected, rtol=1e-8, atol=1e-8)


@pytest.mark.slow
def test_running_sums_do_not_drift_over_a_million_events():
    events, coef = busy_network(40, 1_100_000), np.array([-9.0, 1.0, 0.05, -0.4, 0.2])
    assert len(events) > 900_000
    assert_same(whole_likelihood(make_model(events, INCREMENTAL)).evaluate(coef), rescanned(events, INCREMENTAL, coef))


@pytest.mark.slow
def test_any_number_of_threads_gives_the_same_bits(monkeypatch):
    events, found = busy_network(200, 20_000), []
    for threads in ("1", "2", "5"):
        monkeypatch.setenv("REMTIDE_THREADS", threads)
        fits = [rt.fit(events, formula) for formula in (INCREMENTAL, 'inertia(scaling="std")')]
        found.append([(fit.loglik, fit.coef.tobytes(), fit.cov.tobytes()) for fit in fits])
    assert found[0] == found[1] == found[2]


def test_no_formula_compiles_anything(plain):
    from remtide.engine.kernels import history, integral, walk

    for formula in ("1", 'otp(scaling="std") + same("team"):psABBA()', "recencyContinue() + inertia(half_life=3)"):
        for model in ("tie", "actor"):
            rt.fit(plain, formula, model=model)
    kernels = (history.replay, integral.integrate, walk.read_rows, walk.measure_steps)
    assert [len(kernel.signatures) for kernel in kernels] == [1, 1, 1, 1]
