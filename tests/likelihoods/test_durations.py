"""Events that last, against the dense twin."""

import functools

import numpy as np
import polars as pl
import pytest
from conftest import assert_same, glm
from lasting_twin import LastingTwin

import remtide as rt
from remtide.likelihoods.building import period_likelihood, whole_likelihood
from remtide.likelihoods.models import make_model

END = 18.0


@functools.cache
def contacts(directed=True, tick=0.0, one_at_a_time=False, comings=False):
    """Starts and ends on a grid, so that many coincide. Some last no time, and some outlast the period."""
    rng = np.random.default_rng(5)
    actors = 7
    rows, ends = [], []
    grid = tick or 0.5
    present = (np.array([0, 0, 0, 0, 0, 3.0, 0]), np.array([99, 99, 99, 99, 99, 99, 12.0])) if comings else (0, 99)
    enter, leave = np.broadcast_arrays(*present, np.zeros(actors))[:2]
    for time in np.sort(rng.integers(1, int(END / grid), 130)) * grid:
        i, j = rng.choice(actors, 2, replace=False)
        i, j = (i, j) if directed else sorted((i, j))
        open_ones = [row for row, end in zip(rows, ends, strict=True) if end > time or row[0] == time]
        is_held = any({i, j} & set(row[1:3]) if one_at_a_time else (i, j) == row[1:3] for row in open_ones)
        if not is_held and all(enter[k] <= time < leave[k] for k in (i, j)):
            rows.append((float(time), i, j, round(rng.uniform(0.5, 2), 2), str(rng.choice(["call", "mail"]))))
            ends.append(time + grid * rng.integers(0, 7))
    frame = pl.DataFrame(rows, ["time", "sender", "receiver", "weight", "type"], orient="row").with_columns(
        end=np.array(ends)
    )
    age = rng.uniform(0, 3, actors)
    events = rt.read_events(
        frame,
        weight="weight",
        type="type",
        ends="end",
        directed=directed,
        resolution=tick or None,
        one_at_a_time=one_at_a_time,
        actors={"actor": range(actors), "age": age} | ({"enter": enter, "leave": leave} if comings else {}),
    )

    def at_risk(time):
        here = (enter <= time) & (time < leave)
        return ~np.eye(actors, dtype=bool) & np.outer(here, here)

    attributes = {"age": lambda time: age}
    twin = LastingTwin(rows, actors, directed, tick, at_risk, attributes, ("call", "mail"), 1.0, tuple(ends))
    twin.one_at_a_time = one_at_a_time
    return events, twin


EITHER = [
    ["inertia()", "psABAB()", 'difference("age")'],
    ['inertia(scaling="std")', 'totaldegreeDyad(scaling="std", finished=True)', 'average("age", scaling="std")'],
    ["inertia(finished=True, window=3)", "inertia(by_duration=2)", "totaldegreeDyad(by_duration=True, half_life=4)"],
    [
        "psABAB(finished=True)",
        "recencyContinue(finished=True)",
        "recencyContinue()",
        'inertia(half_life=2, scaling="log")',
    ],
    [
        'activeTotaldegreeDyad(type="call")',
        "inertia(finished=True, window=(1, 4))",
        'inertia(finished=True, type="mail")',
    ],
]
DIRECTED = [
    [
        "activeReciprocalTie()",
        "activeOutdegreeSender()",
        'activeIndegreeReceiver(scaling="std")',
        "psABBY(finished=True)",
    ],
    [
        "activeTotaldegreeSender()",
        "activeTotaldegreeReceiver()",
        "activeSharedPartners_otp()",
        "activeSharedPartners_itp()",
    ],
    ["activeSharedPartners_osp()", "activeSharedPartners_isp()", "otp(by_duration=True)", "rrankSend(finished=True)"],
]
UNDIRECTED = [
    ["activeDegreeMin()", "activeDegreeMax()", "activeDegreeDyad()", "activeSharedPartners()", "sp(ongoing=True)"]
]
CASES = [(True, terms) for terms in EITHER + DIRECTED] + [(False, terms) for terms in EITHER + UNDIRECTED]


def compared(events, twin, terms, model, timing):
    twin = twin.of_ends() if model == "ending" else twin
    likelihood = whole_likelihood(make_model(events, " + ".join(terms), model=model, timing=timing, start=2, end=END))
    coef = np.random.default_rng(1).normal(0, 0.1, likelihood.size)
    cuts = [3, 12, *(time + age for time in (*twin.ends, *(row[0] for row in twin.events)) for age in (1, 3, 4))]
    assert_same(likelihood.evaluate(coef), twin.evidence(terms, coef, 2, END, timing == "ordinal", cuts))


@pytest.mark.parametrize("model", ["tie", "ending"])
@pytest.mark.parametrize("tick", [0.0, 1.0])
@pytest.mark.parametrize(("directed", "terms"), CASES)
def test_starts_and_ends_match_the_twin(directed, terms, tick, model):
    compared(*contacts(directed, tick), terms, model, "ordinal")
    if tick or model == "tie":
        compared(*contacts(directed, tick), terms, model, "interval")


@pytest.mark.parametrize("tick", [0.0, 1.0])
@pytest.mark.parametrize("directed", [True, False])
def test_the_time_elapsed_moves_in_its_steps(directed, tick):
    terms = ['elapsed(scaling="log")', "elapsed(unit=2)", "inertia(finished=True, window=3)"]
    compared(*contacts(directed, tick), terms, "ending", "interval")


@pytest.mark.parametrize("model", ["tie", "ending"])
@pytest.mark.parametrize("timing", ["interval", "ordinal"])
@pytest.mark.parametrize("tick", [0.0, 1.0])
@pytest.mark.parametrize("directed", [True, False])
def test_actors_who_are_busy_or_absent_are_not_at_risk(directed, tick, timing, model):
    terms = ['inertia(scaling="std")', 'totaldegreeDyad(scaling="std")']
    compared(*contacts(directed, tick, one_at_a_time=True, comings=True), terms, model, timing)


@pytest.mark.parametrize("one_at_a_time", [False, True])
def test_a_sender_chooses_among_those_who_are_free(one_at_a_time):
    events, twin = contacts(one_at_a_time=one_at_a_time)
    terms = ['inertia(scaling="std")', "indegreeReceiver(finished=True)"]
    model = make_model(events, " + ".join(terms), model="receiver", start=2, end=END)
    coef = np.array([0.2, -0.1])
    assert_same(whole_likelihood(model).evaluate(coef), twin.actor_evidence([], terms, coef, 2, END, ordinal=True))


@pytest.mark.parametrize("model", ["tie", "ending"])
def test_a_state_carries_what_is_going_on_from_one_stretch_to_the_next(model):
    events, _ = contacts()
    formula = "inertia(by_duration=True, window=3) + activeTotaldegreeDyad()" + (
        " + elapsed()" if model == "ending" else ""
    )
    whole = make_model(events, formula, model=model, start=2, end=END)
    coef = np.full(whole.specification.size, 0.05)
    edges = [2, 5.5, 6, 11.25, END]
    parts = [period_likelihood(whole, edges[at : at + 2]).evaluate(coef) for at in range(4)]
    assert_same(sum(parts[1:], parts[0]), whole_likelihood(whole).evaluate(coef))


@pytest.mark.parametrize("compact", [None, "dyad"])
@pytest.mark.parametrize("model", ["tie", "ending", "sender"])
def test_the_poisson_table_gives_the_fit(model, compact):
    events, _ = contacts(one_at_a_time=True, tick=1.0)
    formula = "outdegreeSender(finished=True) + indegreeSender(window=4)"
    fit = rt.fit(events, formula, model=model, errors="model")
    table = rt.poisson_table(
        events, formula, model=model, compact=compact and ("unique" if model == "sender" else compact)
    )
    assert table["count"].sum() == fit.n_events
    np.testing.assert_allclose(glm(table, fit.terms).params, fit.coef, atol=1e-7)


def test_a_constant_hazard_is_the_ends_over_the_time_held():
    events = rt.read_events({"time": [0, 1, 3, 6], "from": list("abab"), "to": list("baba"), "duration": [2, 4, 1, 9]})
    ending = rt.fit(events, "1", start=0, end=10, model="ending")
    assert ending.n_events == 3
    assert ending.coef[0] == pytest.approx(np.log(3 / (2 + 4 + 1 + 4)))
    assert rt.fit(events, "1", start=0, end=10).coef[0] == pytest.approx(np.log(4 / (20 - 11)))


def test_an_active_tie_is_the_ongoing_events_of_a_type():
    rows = {
        "time": [1, 2, 5],
        "sender": list("aba"),
        "receiver": list("bab"),
        "kind": list("xyy"),
        "duration": [3, 1, 1],
    }
    events = rt.read_events(rows, type="kind")
    table = rt.poisson_table(events, 'activeTie(type="x")', model="ending", start=0, end=7)
    assert table.filter(table[:, -1] == 1)["log_exposure"].exp().sum() == pytest.approx(3)
