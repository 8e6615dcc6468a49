"""The engine against its dense twin at 600 actors, where rows, columns and lists all span several blocks."""

import functools

import numpy as np
import polars as pl
import pytest
from conftest import assert_same
from twin import Twin

import remtide as rt
from remtide.engine.kernels.layout import BLOCK
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.models import make_model

pytestmark = [pytest.mark.slow, pytest.mark.bounds_checked]

ACTORS = 600
HISTORY = 2500  # events, one at each whole time from 0
START, END = HISTORY - 0.5, HISTORY + 5.5
HUB = 431


@functools.cache
def network(directed=True):
    """One actor deals with most of the others, also among the modelled events, and some leave or arrive then."""
    rng = np.random.default_rng(0)
    count = HISTORY + 6
    senders = rng.integers(ACTORS - 2, size=count)
    receivers = (senders + rng.integers(1, ACTORS - 2, count)) % (ACTORS - 2)
    with_hub = (np.arange(count) % 2 == 0) & (senders != HUB) & (receivers != HUB)
    senders[with_hub & (np.arange(count) % 4 == 0)] = HUB
    receivers[with_hub & (np.arange(count) % 4 == 2)] = HUB
    if not directed:
        senders, receivers = np.minimum(senders, receivers), np.maximum(senders, receivers)
    names = np.array([f"a{code:03}" for code in range(ACTORS)])
    age, team = rng.uniform(0, 3, ACTORS), rng.integers(3, size=ACTORS)
    enter, leave = np.full(ACTORS, -1.0), np.full(ACTORS, 1e6)
    enter[-1], leave[-2] = HISTORY + 1.5, HISTORY + 3.5
    events = rt.read_events(
        pl.DataFrame({"time": np.arange(count), "sender": names[senders], "receiver": names[receivers]}),
        actors={"actor": names, "age": age, "team": team, "enter": enter, "leave": leave},
        directed=directed,
    )

    def at_risk(time):
        present = (enter <= time) & (time < leave)
        return np.outer(present, present) & ~np.eye(ACTORS, dtype=bool)

    rows = [(float(time), i, j, 1.0, None) for time, (i, j) in enumerate(zip(senders, receivers, strict=True))]
    return events, Twin(rows, ACTORS, directed, 0.0, at_risk, {"age": lambda _: age, "team": lambda _: team})


CUTS = [HISTORY + 1.5, HISTORY + 3.5]
COUNTS = ['inertia(scaling="log")', "reciprocity(window=900)", 'outdegreeSender(scaling="log")', 'receive("age")']


def branches_of(terms, coef, timing="interval", directed=True):
    """Compare with the twin, and return how often the engine took each way of summing."""
    events, twin = network(directed)
    likelihood = whole_likelihood(make_model(events, " + ".join(terms), timing, START, END))
    coef = np.array(coef if timing == "ordinal" else [-12.0, *coef])
    expected = twin.evidence(terms, coef, START, END, timing == "ordinal", CUTS)
    for _ in range(2):
        assert_same(likelihood.evaluate(coef), expected)
    return likelihood.replay.readers.branches_taken()


def test_the_network_reaches_past_one_block():
    events, twin = network()
    partners = (twin.weights(START) > 0).sum(axis=1)[HUB]
    modelled = events.records[HISTORY:]
    assert partners > BLOCK and ACTORS > 2 * BLOCK and HUB in modelled["sender"] and HUB in modelled["receiver"]


@pytest.mark.parametrize("timing", ["interval", "ordinal"])
@pytest.mark.parametrize(
    "more", [[], ['otp(scaling="log")', "rrankSend()"], ['same("team")', 'difference("age")'], ["psABBA()", "psABAY()"]]
)
def test_adjusting_rows(more, timing):
    taken = branches_of(COUNTS + more, [0.8, 0.3, 0.4, -0.2, *[0.25] * len(more)], timing)
    assert taken["adjusted"] > taken["rescanned"] and not taken["enumerated"]


@pytest.mark.parametrize(
    "moving",
    [
        ['inertia(scaling="std")', 'totaldegreeDyad(scaling="std")'],
        ["reciprocity(half_life=300)", 'indegreeReceiver(scaling="prop")'],
        ["recencyContinue()", "recencySendSender()"],
        ['difference("age", scaling="std")', 'isp(scaling="std")'],
    ],
)
def test_rescanning(moving):
    taken = branches_of(moving + COUNTS[2:], [0.05, 0.03, 0.4, -0.2])
    assert taken["rescanned"] > taken["adjusted"] and not taken["enumerated"]


@pytest.mark.parametrize("timing", ["interval", "ordinal"])
def test_enumerating_where_the_sum_would_cancel(timing):
    """Nearly all of the product of the actors' sums is the hub's dyad with itself, which is not at risk."""
    terms = ['outdegreeSender(scaling="log")', 'indegreeReceiver(scaling="log")', "inertia()"]
    assert branches_of(terms, [6.0, 6.0, -0.5], timing)["enumerated"]


def test_an_undirected_network():
    terms = ['inertia(scaling="log")', 'sp(scaling="log")', 'degreeMin(scaling="log")', "psABAY()"]
    assert branches_of(terms, [0.8, 0.3, 0.4, -0.2], directed=False)["adjusted"]


@pytest.mark.parametrize(("size", "branch"), [(0.3, "adjusted"), (9.0, "enumerated")])
def test_the_actor_oriented_model(size, branch):
    events, twin = network()
    sender, receiver = [COUNTS[2], 'send("age")'], [COUNTS[0], 'indegreeReceiver(scaling="log")', 'otp(scaling="log")']
    coef = np.array([-7.0, 0.4, 0.1, 0.8, size, 0.2])
    likelihood = whole_likelihood(
        make_model(events, " + ".join(sender + receiver), "interval", START, END, model="actor")
    )
    assert_same(likelihood.evaluate(coef), twin.actor_evidence(sender, receiver, coef, START, END, cuts=CUTS))
    assert likelihood.replay.readers.branches_taken()[branch]


def test_every_dyads_statistics():
    events, twin = network()
    terms = [*COUNTS, 'osp(scaling="std")', "rrankReceive()", "psABXY()"]
    table = rt.statistics(events, " + ".join(terms), start=END - 1, end=END)
    time = END - 0.5
    np.testing.assert_allclose(table[:, 3:].to_numpy(), twin.columns(terms, time)[twin.risk(time)], atol=1e-10)
