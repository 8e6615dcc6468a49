"""Risk sets that change: choice sets, dyads that come and go, and actors who leave and return."""

import numpy as np
import polars as pl
import pytest
from conftest import CASES, assert_same, random_network
from hypothesis import given, settings
from hypothesis import strategies as st

import remtide as rt
from remtide.data.spells import Spells
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.models import make_model

STEADY = rt.Discount(0.9)


def test_choice_sets_for_each_time_point():
    events = rt.read_events(CASES / "events.csv")
    fit = rt.fit(events, "reciprocity()", model="receiver", risk_set=CASES / "choice_sets.csv", errors="model")
    assert (fit.coef[0], fit.table()["std_error"][0]) == pytest.approx((0.44300, 0.12781), abs=5e-6)
    assert fit.loglik == pytest.approx(-57.795, abs=5e-4)


def test_a_set_for_every_event_holds_in_the_wait_before_it():
    events = rt.read_events(CASES / "events.csv")
    sets = pl.read_csv(CASES / "choice_sets.csv")
    # Each wait lasts one unit of time, so the exposure is the number of rows.
    fit = rt.fit(events, "1", start=0, risk_set=sets)
    assert fit.coef[0] == pytest.approx(np.log(len(events) / sets.height))


def test_sets_at_a_few_times_hold_from_then_on():
    events = rt.read_events({"time": [1, 2, 6, 7], "from": list("abab"), "to": list("bacc")})
    sets = {"time": [0, 0, 5, 5, 5], "from": list("ababc"), "to": list("bacca")}
    assert rt.fit(events, "1", start=0, end=10, risk_set=sets).coef[0] == pytest.approx(np.log(4 / (2 * 5 + 3 * 5)))
    with pytest.raises(rt.RemtideError, match=r"from 'a' to 'c' at 6 .* does not list its dyad at that time"):
        rt.fit(events, "1", risk_set=sets | {"time": [0, 0, 8, 8, 8]})


def test_a_matrix_or_any_collection_of_pairs(tmp_path):
    events = rt.read_events({"time": [1, 2], "from": ["a", "b"], "to": ["b", "a"]}, actors={"actor": list("cba")})
    (tmp_path / "m.csv").write_text(",a,b,c\na,NA,1,NA\nb,1,NA,0\nc,NA,NA,NA\n")
    for risk_set in (tmp_path / "m.csv", np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]]), {("a", "b"), ("b", "a")}):
        assert rt.fit(events, "1", start=0, end=10, risk_set=risk_set).coef[0] == pytest.approx(np.log(2 / 20))
    (tmp_path / "m.csv").write_text(",a,b\na,no,yes\nb,yes,no\n")
    with pytest.raises(rt.RemtideError, match="must hold 1 or TRUE"):
        rt.fit(events, "1", risk_set=tmp_path / "m.csv")


def test_actors_who_leave_and_return():
    events = rt.read_events(CASES / "spells_events.csv", actors=CASES / "spells_actors.csv")
    assert rt.fit(events, "1", start=0, end=30).coef == pytest.approx([-2.63906], abs=5e-6)
    one_edge_a_row = {
        "actor": list("abccc"),
        "enter": [None, None, None, 20, None],
        "leave": [None, None, 10, None, 30],
    }
    events = rt.read_events(CASES / "spells_events.csv", actors=one_edge_a_row)
    assert rt.fit(events, "1", start=0, end=30).coef == pytest.approx([-2.63906], abs=5e-6)
    during_the_absence = rt.read_events({"time": [1, 15], "from": ["a", "c"], "to": ["b", "a"]}, actors=one_edge_a_row)
    with pytest.raises(rt.RemtideError, match="its sender was not present then"):
        rt.fit(during_the_absence, "1")


def test_what_cannot_be_honoured_is_refused_or_named(capsys, monkeypatch):
    monkeypatch.delenv("REMTIDE_QUIET", raising=False)
    events = rt.read_events({"time": [1, 2], "from": ["a", "b"], "to": ["b", "a"]})
    pairs = {"from": ["a", "b"], "to": ["b", "a"]}
    for columns, message in [
        ({"time": [0, 0], "leave": [5, 5]}, "a time as well as enter or leave"),
        ({"enter": [0, 6], "leave": [5, 5]}, "In the risk_set table: the data frame, row 2: leave comes before enter"),
        ({"time": [0, None]}, "row 2: it has no time"),
        ({"to": ["b", "zed"]}, "risk_set names 'zed'"),
    ]:
        with pytest.raises(rt.RemtideError, match=message):
            rt.fit(events, "1", risk_set=pairs | columns)
    rt.fit(events, "1", risk_set=pairs | {"possible": [1, 0]})
    assert "'possible' are not used" in capsys.readouterr().err


stretches = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 8), st.integers(0, 8)), max_size=8)


@settings(max_examples=100)
@given(stretches, stretches)
def test_spells_behave_as_sets_of_moments(first, second):
    owners, times = (grid.ravel() for grid in np.meshgrid(np.arange(3), np.arange(-1, 9, 0.5)))

    def both_forms(rows):
        covered = np.array(
            [any(o == owner and a <= time < b for o, a, b in rows) for owner, time in zip(owners, times, strict=True)]
        )
        return Spells.of(*np.array(rows, float).reshape(-1, 3).T), covered

    (one, in_one), (other, in_other) = both_forms(first), both_forms(second)
    assert ((one | other).hold(owners, times) == (in_one | in_other)).all()
    assert ((one & other).hold(owners, times) == (in_one & in_other)).all()
    assert (one.count_at(times[::3]) == in_one.reshape(-1, 3).sum(axis=1)).all()


def coming_and_going(seed, **options):
    """A random network in which dyads and actors are away at random wherever they have no events."""
    events, twin = random_network(seed, count=20, **options)
    rng, edges, names = np.random.default_rng(seed), np.arange(0, 16, 1.25), events.actors
    listed = (rng.random((len(edges), 5, 5)) < 0.5) & ~np.eye(5, dtype=bool)
    present = rng.random((len(edges), 5)) < 0.7
    for time, sender, receiver, *_ in twin.events:
        listed[int(time // 1.25), sender, receiver] = present[int(time // 1.25), [sender, receiver]] = True
    listed = listed if events.directed else listed | listed.transpose(0, 2, 1)
    rows = [(names[i], names[j], edges[at], edges[at] + 1.25) for at, i, j in np.argwhere(listed)]
    stays = [(names[i], edges[at], edges[at] + 1.25) for at, i in np.argwhere(present)]
    spells = pl.DataFrame(stays, ["actor", "enter", "leave"], orient="row").with_columns(time=0.0)
    events = rt.read_events(
        events.table(),
        weight="weight",
        directed=events.directed,
        resolution=twin.tick or None,
        actors=[events.actor_table, spells],
    )
    twin.at_risk = lambda time: listed[(at := int(time // 1.25))] & np.outer(present[at], present[at])
    return events, twin, pl.DataFrame(rows, ["sender", "receiver", "enter", "leave"], orient="row"), [*edges, 4]


@pytest.mark.parametrize("timing", ["interval", "ordinal"])
@pytest.mark.parametrize("options", [{}, {"tick": 1.0}, {"directed": False}])
def test_changing_risk_sets_against_the_twin(options, timing):
    events, twin, risk_set, cuts = coming_and_going(3, **options)
    terms = ['inertia(scaling="std")', 'totaldegreeDyad(scaling="std")', 'same("team")', 'average("age")']
    coef = np.array([-1.0, 0.2, -0.1, 0.3, 0.1])[timing == "ordinal" :]
    likelihood = whole_likelihood(make_model(events, " + ".join(terms), timing, 1.0, 9.0, risk_set))
    for _ in range(2):
        assert_same(likelihood.evaluate(coef), twin.evidence(terms, coef, 1.0, 9.0, timing == "ordinal", cuts))


def test_a_sender_without_any_dyad_at_risk_cannot_send():
    events, twin, risk_set, cuts = coming_and_going(4)
    sender, receiver = ['outdegreeSender(scaling="std")'], ['inertia(scaling="std")', 'receive("age")']
    coef = np.array([-1.0, 0.2, -0.1, 0.3])
    model = make_model(events, " + ".join(sender + receiver), "interval", 1.0, 9.0, risk_set, model="actor")
    assert_same(
        whole_likelihood(model).evaluate(coef), twin.actor_evidence(sender, receiver, coef, 1.0, 9.0, cuts=cuts)
    )


@pytest.mark.parametrize("options", [{}, {"compact": "dyad"}, {"model": "actor"}])
def test_the_poisson_table_has_the_same_exposure(options):
    events, _, risk_set, _ = coming_and_going(5)
    shared = {"start": 1, "end": 9, "risk_set": risk_set, "model": options.get("model", "tie")}
    table = rt.poisson_table(events, "inertia()", **shared | options).filter(baseline=1)
    baseline = np.log(table["count"].sum() / table["log_exposure"].exp().sum())
    assert baseline == pytest.approx(rt.fit(events, "1", **shared).coef[0])


@pytest.mark.parametrize("model", ["tie", "actor"])
def test_simulated_events_keep_to_the_spells(model):
    actors = {"actor": list("abcc"), "enter": [0, 0, 0, 60], "leave": [100, 100, 30, 100]}
    risk_set = {"from": list("aabc"), "to": list("bbca"), "enter": [0, 50, 0, 0], "leave": [20, 100, 100, 100]}
    table = rt.simulate("1", [0.0], actors, 100, 1, risk_set=risk_set, model=model).table()
    assert table.filter(pl.col("time").is_between(30, 50)).is_empty()
    assert table.filter(pl.col("time").is_between(20, 50), sender="a").is_empty()
    assert table.filter(pl.col("time") > 60)["sender"].n_unique() == 3


def test_an_update_equals_one_fit_when_the_lists_go_on(tmp_path):
    frame, sets = pl.read_csv(CASES / "events.csv"), pl.read_csv(CASES / "choice_sets.csv")
    options = {"formula": "reciprocity()", "batch": 20, "model": "receiver", "dynamics": STEADY, "errors": "model"}
    whole = rt.fit_dynamic(rt.read_events(frame), risk_set=sets, **options)
    early = pl.col("time") <= 60
    first = rt.fit_dynamic(rt.read_events(frame.filter(early)), risk_set=sets.filter(early), **options)
    first.save(tmp_path / "m.remtide")
    with pytest.raises(rt.RemtideError, match="outside the risk set"):
        first.update(frame.filter(~early))
    later = rt.load(tmp_path / "m.remtide").update(frame.filter(~early), risk_set=sets.filter(~early))
    np.testing.assert_allclose(later.states()["estimate"], whole.states()["estimate"], rtol=1e-6)


def test_an_actor_can_return_in_an_update_and_a_forecast():
    frame = pl.read_csv(CASES / "spells_events.csv")
    actors = {"actor": list("abc"), "leave": [None, None, 10]}
    fit = rt.fit_dynamic(
        rt.read_events(frame.filter(pl.col("time") < 20), actors=actors), "1", batch=10, end=20, start=0
    )
    back = {"actor": ["c"], "enter": [20]}
    assert fit.forecast(3, 50, 1).dyads().filter(sender="c").is_empty()
    assert fit.forecast(3, 50, 1, actors=back).dyads().filter(sender="c").height
    assert fit.update(frame.filter(pl.col("time") >= 20), actors=back).n_events == 10
