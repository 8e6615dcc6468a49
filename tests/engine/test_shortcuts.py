"""The ways of summing that only large networks would take, forced on small ones and held to the plain way."""

import numpy as np
import polars as pl
import pytest
from conftest import assert_same, random_network

import remtide as rt
from remtide.engine import choosing, hubs, pairing, planning, stretches
from remtide.engine.choosing import Chooser
from remtide.engine.parameters import Parameters
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.models import make_model

pytestmark = pytest.mark.bounds_checked

ACTORS = 60
EVENTS = 1500
LOG_TERMS = 'inertia(scaling="log") + outdegreeSender(scaling="log") + indegreeReceiver(scaling="log")'
MODELS = [{}, {"timing": "ordinal"}, {"model": "actor"}]


def skewed_network(directed=True, types=False):
    """A few actors have most of the events. Some change their team and their age on the way, and some come late."""
    rng = np.random.default_rng(3)
    shares = 1 / np.arange(1, ACTORS + 1) ** 1.2
    senders, receivers = rng.choice(ACTORS, (2, EVENTS), p=shares / shares.sum())
    table = pl.DataFrame({"time": np.cumsum(rng.exponential(1, EVENTS)), "sender": senders, "receiver": receivers})
    table = table.with_columns(type=rng.choice(["call", "mail"], EVENTS)) if types else table
    who = np.append(np.arange(ACTORS + 2), [0, 3, 20, 3])
    actors = {
        "actor": who,
        "time": np.append(np.zeros(ACTORS + 2), [300.5, 700.5, 700.5, 900.5]),
        "enter": np.where(who < ACTORS, 0.0, 500.5),
        "team": rng.choice(list("abcdef"), len(who)),
        "role": rng.choice(list("xyz"), len(who)),
        "age": rng.integers(0, 11, len(who)) / 4,
        "height": rng.normal(size=len(who)),
    }
    return rt.read_events(
        table.filter(pl.col("sender") != pl.col("receiver")),
        actors=actors,
        directed=directed,
        type="type" if types else None,
    )


def force_shortcuts(monkeypatch):
    monkeypatch.setattr(hubs, "_LEAST_SAVING", 1)
    monkeypatch.setattr(hubs, "_COST_OF_A_LIST", 0)
    monkeypatch.setattr(pairing, "LEAST_SAVING", 0)
    monkeypatch.setattr(pairing, "FEWEST_ACTORS", 0)
    monkeypatch.setattr(stretches, "SWEEP_WORK", 0)
    monkeypatch.setattr(planning, "LEAST_WORK_TO_DRIFT", 0)
    # Rescans are made to look dear, as they are on a large network.
    rescanning = planning.Planner._rescanning
    monkeypatch.setattr(planning.Planner, "_rescanning", lambda planner, steps: 30 * rescanning(planner, steps))


def forbid_shortcuts(monkeypatch):
    monkeypatch.setattr(hubs, "_LEAST_SAVING", np.inf)
    monkeypatch.setattr(pairing, "LEAST_SAVING", np.inf)
    monkeypatch.setattr(stretches, "SWEEP_WORK", 1e12)
    monkeypatch.setattr(planning, "LEAST_WORK_TO_DRIFT", np.inf)


def expected_of_each(likelihood, coef):
    """[role, actor, column], with the listed dyads' shares given to their actors; and [stage, step, column]."""
    by_actor = 0.0
    by_step = []
    for accounts in likelihood.accounts(Parameters(coef)):
        own = accounts.by_actor.copy()
        for side in range(2):
            np.add.at(own[side - 2], accounts.listed_ends[side], accounts.by_listed)
        by_actor += own
        by_step.append(accounts.by_step)
    return by_actor, np.concatenate(by_step, axis=1)


def both_ways(monkeypatch, formula, events=None, size=0.2, **options):
    """The likelihood with every shortcut, and for it and the plain way each: the evidence and the accounts."""
    model = make_model(events or skewed_network(), formula, **options)
    coef = np.random.default_rng(0).uniform(-size, 2 * size, model.specification.size)
    found = []
    for arrange in (forbid_shortcuts, force_shortcuts):
        with monkeypatch.context() as patched:
            arrange(patched)
            likelihood = whole_likelihood(model)
            likelihood.evaluate(-coef)  # what one evaluation leaves behind must not matter to the next
            found.append((likelihood.evaluate(coef), *expected_of_each(likelihood, coef)))
    return likelihood, *found


def assert_interpolated(plain, quick):
    """To a tenth of the error that the manual allows the log-likelihood, and to seven digits otherwise."""
    assert quick[0].loglik == pytest.approx(plain[0].loglik, rel=1e-9)
    derivatives = [[each[0].gradient, each[0].information, *each[1:]] for each in (quick, plain)]
    for found, expected in zip(*derivatives, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-7 * np.abs(expected).max())


def assert_alike(plain, quick):
    assert_same(quick[0], plain[0])
    for found, expected in zip(quick[1:], plain[1:], strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-8 * np.abs(expected).max())


@pytest.mark.parametrize("options", MODELS)
@pytest.mark.parametrize("more", ["psABBA() + psABXA()", 'otp(scaling="log") + reciprocity(window=40):send("age")'])
def test_hubs_keep_their_dyads(monkeypatch, more, options):
    likelihood, plain, quick = both_ways(monkeypatch, f"{LOG_TERMS} + {more}", **options)
    assert likelihood.replay.planner.hubs.places.max() > 1
    assert_alike(plain, quick)


def test_a_hub_forgets_a_weight_that_dwarfed_all_others(monkeypatch):
    _, plain, quick = both_ways(monkeypatch, f"{LOG_TERMS} + offset(25 * psABBA())", timing="ordinal")
    assert_alike(plain, quick)


PAIRED = [
    'same("team")',
    'mix("role")',
    'difference("height")',
    'same("team") + same("role") + difference("age")',
    'minimum("age") + same("age") + same("team"):difference("height")',
    'difference("age", scaling="log") + send("age"):receive("height")',
    'send("height"):same("team")',
]


@pytest.mark.parametrize(("terms", "options"), list(zip(PAIRED * 2, MODELS * 5, strict=False)))
def test_channels_sum_terms_that_compare_attributes(monkeypatch, terms, options):
    likelihood, plain, quick = both_ways(monkeypatch, f"{LOG_TERMS} + {terms}", **options)
    assert likelihood.replay.program.pairing and likelihood.replay.final.slots < ACTORS**2 / 3
    assert_alike(plain, quick)


def test_channels_among_undirected_pairs(monkeypatch):
    formula = 'inertia(scaling="log") + totaldegreeDyad(window=20) + mix("role") + maximum("height")'
    _, plain, quick = both_ways(monkeypatch, formula, skewed_network(directed=False), size=0.05)
    assert_alike(plain, quick)


@pytest.mark.parametrize("size", [0.3, 30.0])
@pytest.mark.parametrize("timing", ["interval", "ordinal"])
def test_channels_against_the_twin(monkeypatch, timing, size):
    force_shortcuts(monkeypatch)
    events, twin = random_network(5, actors=9)
    terms = ['inertia(scaling="log")', 'outdegreeSender(scaling="log")', 'same("team")', 'difference("age")']
    coef = np.array([-1.0, 0.5, 0.2, -size, size / 10])[timing == "ordinal" :]
    likelihood = whole_likelihood(make_model(events, " + ".join(terms), timing, 1.0, 9.0))
    assert likelihood.replay.program.pairing
    assert_same(likelihood.evaluate(coef), twin.evidence(terms, coef, 1.0, 9.0, timing == "ordinal", (3.1, 4, 5.25)))


@pytest.mark.parametrize("among_dyads", [False, True])
@pytest.mark.parametrize("more", ['difference("height")', 'receive("height")'])
def test_ranks_need_no_list_of_all_dyads(monkeypatch, more, among_dyads):
    monkeypatch.setattr(choosing, "_SENDERS_FOR_A_SORT", 2)
    model = make_model(skewed_network(), f'{LOG_TERMS} + same("team") + {more}')
    coef = np.array([-5.0, 1.0, 0.3, 0.2, 0.7, -0.4])
    found = []
    for arrange in (forbid_shortcuts, force_shortcuts):
        arrange(monkeypatch)
        replay = whole_likelihood(model).replay
        found.append(Chooser(replay, coef, among_dyads=among_dyads).ranks(replay.steps_with_events(), 40))
    for field in ("log_probability", "above", "tied", "candidates"):
        np.testing.assert_allclose(getattr(found[1], field), getattr(found[0], field), rtol=1e-10)


FADING = [
    'inertia(scaling="log", half_life=200) + outdegreeSender(scaling="log", half_life=600) + reciprocity()',
    'inertia(half_life=300) + indegreeReceiver(scaling="sqrt", half_life=9) + same("team") + same("role")',
    'inertia(scaling="prop", half_life=50) + reciprocity(half_life=400):indegreeReceiver(scaling="log", half_life=90)',
]


@pytest.mark.parametrize("options", MODELS)
@pytest.mark.parametrize("formula", FADING)
def test_decay_is_interpolated_between_nodes(monkeypatch, formula, options):
    likelihood, plain, quick = both_ways(monkeypatch, formula, size=0.03, **options)
    assert any(stretch.nodes for piece in likelihood.replay.planner.pieces(None) for stretch in piece.stretches)
    assert_interpolated(plain, quick)


def test_steep_decay_takes_more_nodes(monkeypatch):
    _, plain, quick = both_ways(monkeypatch, "offset(1.5 * inertia(half_life=300)) + reciprocity()", timing="ordinal")
    assert_interpolated(plain[:1], quick[:1])


RECENT = [
    f"{LOG_TERMS} + recencyContinue()",
    'recencyContinue(unit=3) * same("team") + reciprocity(scaling="log", half_life=500) + recencySendSender(unit=900)',
    'recencyContinue(scaling="log"):send("age") + psABBA() + difference("height")',
]


@pytest.mark.parametrize("timing", ["interval", "ordinal"])
@pytest.mark.parametrize(("formula", "directed"), [*((each, True) for each in RECENT), ("recencyContinue()", False)])
def test_recent_dyads_are_summed_apart(monkeypatch, formula, directed, timing):
    likelihood, plain, quick = both_ways(monkeypatch, formula, skewed_network(directed), size=0.7, timing=timing)
    assert any(stretch.recent for piece in likelihood.replay.planner.pieces(None) for stretch in piece.stretches)
    assert_interpolated(plain, quick)


@pytest.mark.parametrize("options", MODELS)
def test_recency_in_a_long_unit_is_smooth(monkeypatch, options):
    formula = "recencyContinue(unit=4000) + recencySendSender(unit=700) + recencyReceiveReceiver(unit=500)"
    likelihood, plain, quick = both_ways(monkeypatch, formula, size=1.0, **options)
    assert any(stretch.nodes for piece in likelihood.replay.planner.pieces(None) for stretch in piece.stretches)
    assert_interpolated(plain, quick)


@pytest.mark.parametrize("timing", ["interval", "ordinal"])
@pytest.mark.parametrize("memory", ["", ", half_life=400"])
def test_each_type_is_swept_by_itself(monkeypatch, memory, timing):
    formula = f'FEtype() * inertia(scaling="log"{memory}) + outdegreeSender(scaling="log")'
    likelihood, plain, quick = both_ways(monkeypatch, formula, skewed_network(types=True), timing=timing)
    assert any(stretch.by_layer for piece in likelihood.replay.planner.pieces(None) for stretch in piece.stretches)
    assert_interpolated(plain, quick)


@pytest.mark.parametrize("timing", ["interval", "ordinal"])
@pytest.mark.parametrize(
    "more",
    [
        'indegreeReceiver(scaling="prop")',
        'difference("age", scaling="std")',
        'reciprocity(scaling="log", half_life=900)',
    ],
)
def test_standardised_coefficients_may_drift(monkeypatch, more, timing):
    monkeypatch.setattr(planning, "_USUAL_LOG_WEIGHT", 0.1)
    formula = f'inertia(scaling="std") + outdegreeSender(scaling="std") + {more}'
    likelihood, plain, quick = both_ways(monkeypatch, formula, size=0.01, timing=timing, start=400)
    taken = likelihood.replay.readers.branches_taken()
    assert taken["adjusted"] > taken["rescanned"]
    assert quick[0].loglik == pytest.approx(plain[0].loglik, rel=1e-9)
    scale = np.sqrt(np.diag(plain[0].information))
    np.testing.assert_allclose(quick[0].gradient / scale, plain[0].gradient / scale, rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(np.diag(quick[0].information), scale**2, rtol=planning.TOLERANCE / 4)
    np.testing.assert_allclose(quick[1], plain[1], atol=planning.TOLERANCE * np.abs(plain[1]).max())


def test_recent_dyads_that_are_left_out_do_not_overflow(monkeypatch):
    """Read at a clock that is held before their event, their recency is large."""
    likelihood, plain, quick = both_ways(monkeypatch, "inertia() + offset(8 * recencyContinue())", size=0.01)
    assert not likelihood.replay.readers.branches_taken()["enumerated"]
    assert_interpolated(plain, quick)


def test_a_large_network_refuses_weights_that_overflow_without_visiting_every_dyad():
    events = rt.read_events(
        {"time": [1, 2, 3], "sender": [0, 0, 0], "receiver": [1, 1, 2]}, actors={"actor": range(5000)}
    )
    likelihood = whole_likelihood(make_model(events, "inertia()"))
    assert not likelihood.evaluate(np.array([0.0, 400.0])).finite
    assert not likelihood.replay.readers.branches_taken()["enumerated"]
    assert likelihood.evaluate(np.array([0.0, 1.0])).finite


def test_robust_errors_of_a_paired_term_are_no_narrower_than_with_every_dyad_listed(monkeypatch):
    """Most events stay within teams of four, so what a pair expects is far from the product of its actors' margins."""
    rng = np.random.default_rng(1)
    actors, teams, count = 120, 30, 4000
    activity = rng.lognormal(0, 0.7, actors)
    senders = rng.choice(actors, count, p=activity / activity.sum())
    steps = np.where(rng.random(count) < 0.7, teams * rng.integers(1, 4, count), rng.integers(1, actors, count))
    events = rt.read_events(
        {"time": np.sort(rng.uniform(0, 100, count)), "sender": senders, "receiver": (senders + steps) % actors},
        actors={"actor": range(actors), "team": (np.arange(actors) % teams).astype(str)},
    )
    listed = rt.fit(events, 'same("team")', errors="robust").table()["std_error"]
    force_shortcuts(monkeypatch)
    ratios = rt.fit(events, 'same("team")', errors="robust").table()["std_error"] / listed
    assert ratios.min() >= 1 and ratios.max() <= 1.05 * 2**0.5
