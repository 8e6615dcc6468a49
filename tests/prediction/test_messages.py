"""Messages and meetings, through everything that can be asked of a fit."""

import itertools
from collections import Counter

import numpy as np
import polars as pl
import pytest
from conftest import share_covered, study_file
from scipy.stats import chisquare
from sets_twin import age, as_events, random_messages, team

import remtide as rt
from remtide.data.messages import Messages

SENDERS = 'outdegreeSender(scaling="log", window=10)'
KINDS = {
    "exact": (f'{SENDERS} + inertia(scaling="log", window=30) + receive("age")', [-2.0, 0.2, 0.5, -0.4], {}),
    "sets": (
        f'{SENDERS} + receive("age") + exactRepetition(scaling="log", window=30) + heterophily("team")',
        [-2.0, 0.2, -0.4, 1.0, -0.7],
        {},
    ),
    "meetings": ('subsetRepetition(scaling="log", window=60) + same("team")', [0.8, 0.7], {"directed": False}),
}
SIZES = [0.4, 0.3, 0.2, 0.1]


def people(count):
    return {"actor": range(count), "age": [age(k) for k in range(count)], "team": [team(k) for k in range(count)]}


def simulated(kind, seed, messages=600, actors=14):
    formula, coef, options = KINDS[kind]
    return rt.simulate(
        formula, coef, people(actors), seed=seed, n_events=messages, model="multicast", sizes=SIZES, **options
    )


def sizes_of(events):
    return Messages.of(events, events.records).sets.sizes


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def fit(kind):
    return rt.fit(simulated(kind, 1), KINDS[kind][0], model="multicast")


@pytest.fixture(scope="module")
def dynamic(kind):
    return rt.fit_dynamic(simulated(kind, 1), KINDS[kind][0], 60 if kind == "meetings" else 25, model="multicast")


def all_steps(fit):
    return pl.concat([fit.sending.table(), fit.table()]) if fit.events.directed else fit.table()


def test_a_simulated_truth_is_found(kind, fit):
    table = all_steps(fit)
    assert (np.abs(table["estimate"].to_numpy() - KINDS[kind][1]) < 3 * table["std_error"].to_numpy()).all()
    assert len(sizes_of(fit.events)) == 600 and share_covered(fit.sizes.table(0.999), SIZES) == 1
    assert fit.sizes.table()["observed"].sum() == fit.n_events


@pytest.mark.slow
def test_the_intervals_cover_the_truth(kind):
    fits = [rt.fit(simulated(kind, seed, 300), KINDS[kind][0], model="multicast") for seed in range(150)]
    assert 0.92 <= np.mean([share_covered(all_steps(each), KINDS[kind][1]) for each in fits]) <= 0.98
    assert 0.92 <= np.mean([share_covered(each.sizes.table(), SIZES) for each in fits]) <= 0.98


@pytest.mark.parametrize("formula", ['receive("age")', 'heterophily("age")'])
def test_each_set_is_drawn_with_its_probability(formula):
    table = people(7) | {"mode": ["sender"] + ["receiver"] * 6}
    receivers = pl.DataFrame(table).slice(1).drop("mode")
    events = rt.simulate(
        formula, [0.0, 1.0], ["s"], seed=1, n_events=4000, receivers=receivers, model="multicast", sizes={3: 1}
    )
    sets = events.table().group_by("message").agg(pl.col("receiver").cast(int).sort())["receiver"].to_list()
    counts = Counter(map(tuple, sets))
    possible = list(itertools.combinations(range(1, 7), 3))
    ages = np.vectorize(age)(possible)
    weights = np.exp(ages.sum(axis=1) if "receive" in formula else np.abs(ages - np.roll(ages, 1, 1)).mean(axis=1))
    assert chisquare([counts[each] for each in possible], 4000 * weights / weights.sum()).pvalue > 0.001


def test_senders_keep_their_own_sizes():
    messages = random_messages(1, count=400)
    kept = [each for each in messages if (len(each.members) > 2) == (each.sender == 0)]
    fit = rt.fit(as_events(kept), "inertia(window=5)", model="multicast")
    assert fit.sizes.concentration < 10 and "Senders differ" in str(fit)
    sizes = fit.simulate(seed=1).table().group_by("message", "sender").len()
    assert sizes.filter(sender="0")["len"].mean() > 2.8 > 1.9 > sizes.filter(pl.col("sender") != "0")["len"].mean()


@pytest.mark.slow
def test_a_fit_is_simulated_and_checked(kind, fit):
    again = fit.simulate(seed=2)
    assert sizes_of(again).mean() == pytest.approx(sizes_of(fit.events).mean(), rel=0.1)
    refit = rt.fit(again, fit.formula, model="multicast")
    assert (np.abs(refit.coef - fit.coef) < 3.5 * fit.table()["std_error"].to_numpy()).all()
    assert fit.goodness_of_fit(30, seed=1).agreement()["inside"].mean() > 0.8
    assert fit.checks()["value"][1] < 0.5
    scores = fit.residuals("scores").group_by("term").agg(pl.col("score").sum())
    assert np.abs(scores["score"].to_numpy()).max() < 1e-3


@pytest.mark.parametrize("feedback", ["bounded", "held", "free"])
def test_forecasts_are_of_whole_messages(kind, dynamic, feedback):
    given = {"n_events": 60} if kind == "meetings" else {}
    forecast = dynamic.forecast(2, 40, seed=1, feedback=feedback, **given)
    usual = len(dynamic.events) / dynamic.batches().height
    assert forecast.counts()["mean"][0] == pytest.approx(usual, rel=0.3)
    assert forecast.coefficients()["term"].n_unique() == len(KINDS[kind][1])
    sizes = np.concatenate([sizes_of(forecast.history(draw)) for draw in range(5)])
    assert sizes.mean() == pytest.approx(sizes_of(dynamic.events).mean(), rel=0.3)


def test_a_path_is_found_in_the_choice_of_sets():
    truth = np.linspace(-0.8, 0.8, 20)
    coef = {"baseline": -1.0, "receive_age": truth}
    events = rt.simulate('receive("age")', coef, people(14), 400.0, 1, model="multicast", sizes=SIZES)
    dynamic = rt.fit_dynamic(events, 'receive("age")', 20, model="multicast")
    assert share_covered(dynamic.states(), truth) >= 0.85 and dynamic.table()["p_constant"][0] < 0.001
    assert dynamic.sending.table()["p_constant"][0] > 0.01


@pytest.mark.slow
def test_saved_fits_and_reports_hold_every_step(kind, fit, dynamic, tmp_path):
    for each in (fit, dynamic):
        each.save(tmp_path / "fit.remtide")
        loaded = rt.load(tmp_path / "fit.remtide")
        assert str(loaded) == str(each)
        assert loaded.simulate(seed=1).table().equals(each.simulate(seed=1).table())
    page = rt.write_report(fit, tmp_path / "report").read_text()
    written = {path.name for path in (tmp_path / "report").iterdir()}
    assert {"sizes.csv", "goodness_of_fit.csv"} <= written and "could not be made" not in page
    assert ("sending_estimates.csv" in written) == (kind != "meetings")


def test_later_messages_are_taken_in(kind, dynamic):
    events = dynamic.events
    cut = dynamic.batches()["start"][-2]
    early = rt.fit_dynamic(
        events.between(None, cut), dynamic.formula, dynamic._run.schedule.length.size, model="multicast"
    )
    updated = early.update(events.between(cut, None))
    assert updated.n_events == dynamic.n_events
    assert early.score(events=events).loglik == pytest.approx(updated.score(cut).loglik)


@pytest.mark.slow
def test_bayesian_and_penalised_fits_agree_with_the_maximum(kind, fit):
    errors = fit.table()["std_error"].to_numpy()
    bayes = rt.fit_bayes(fit.events, fit.formula, "normal", model="multicast", seed=1)
    assert (np.abs(bayes.coef - fit.coef) < 0.3 * errors).all()
    assert len(bayes.simulate(seed=1)) == pytest.approx(len(fit.events), rel=0.25)
    assert (np.abs(rt.fit_lasso(fit.events, fit.formula, model="multicast").coef - fit.coef) < 3 * errors).all()


def test_messages_in_sequences(kind):
    parts = [simulated(kind, seed, 120) for seed in range(4)]
    frame = pl.concat(each.table().with_columns(group=at) for at, each in enumerate(parts))
    options = {}
    if kind == "meetings":
        frame = frame.unpivot(["sender", "receiver"], index=["time", "message", "group"]).drop("variable").unique()
        options = {"participant": "value"}
    events = rt.read_events(frame, message="message", sequence="group", actors=people(14), **options)
    fit = rt.fit(events, KINDS[kind][0], model="multicast", vary=True)
    assert (np.abs(fit.coef - KINDS[kind][1][-len(fit.coef) :]) < 4 * fit.table()["std_error"].to_numpy()).all()
    assert len(sizes_of(fit.simulate(seed=1))) == pytest.approx(480, rel=0.25)


def test_what_has_no_meaning_is_refused():
    events = simulated("sets", 1, 100)
    sampled = rt.fit(events, KINDS["sets"][0], model="multicast")
    for call, reason in [
        (lambda: rt.fit(events, "exactRepetition()"), "whole sets"),
        (lambda: rt.fit(events, SENDERS, model="multicast"), "differs between receivers"),
        (lambda: rt.fit(events, "inertia()", model="multicast", random=True), "one dyad each"),
        (lambda: rt.fit(events, "inertia()").sizes, "multicast"),
        (lambda: rt.fit(events, "inertia()", "ordinal", model="multicast").sending, "all are alike"),
        (lambda: rt.poisson_table(events, "inertia()", model="multicast", compact="unique"), "cannot merge"),
        (lambda: rt.simulate("inertia()", [-3, 0], model="multicast"), "go together"),
        (lambda: rt.simulate("inertia()", [-3, 0], model="multicast", sizes=[-1, 2]), "probabilities"),
        (sampled.predict, "too many to list"),
        (sampled.sending.simulate, "multicast"),
    ]:
        with pytest.raises(rt.RemtideError, match=reason):
            call()


@pytest.mark.slow
def test_random_attributes_of_real_receivers_are_seldom_significant():
    frame = pl.read_csv(study_file("enron.csv.gz")).slice(8000, 9000)
    names = np.unique(frame["sender", "receiver"].to_numpy())
    rng = np.random.default_rng(1)
    p_values = []
    for _ in range(12):
        table = {"actor": names} | {f"x{k}": rng.normal(size=len(names)) for k in range(8)}
        formula = 'inertia(scaling="log") + ' + " + ".join(f'receive("x{k}")' for k in range(8))
        fit = rt.fit(rt.read_events(frame, message="message", actors=table), formula, "ordinal", model="multicast")
        p_values += fit.table()["p_value"][1:].to_list()
    assert np.mean(np.array(p_values) < 0.05) <= 0.11


def test_batch_edges_that_make_the_clock_coarse_leave_the_messages_whole(tmp_path):
    events = rt.read_events(simulated("exact", 1).table().with_columns(pl.col("time").floor()).drop("message"))
    static = rt.fit(events, "inertia(window=9)", model="multicast")
    dynamic = rt.fit_dynamic(events, "inertia(window=9)", 10, model="multicast")
    dynamic.save(tmp_path / "fit.remtide")
    assert dynamic.events.clock.resolution and "they repeat a receiver" in str(static)
    assert rt.load(tmp_path / "fit.remtide").n_events == dynamic.n_events == static.n_events


def test_compare_and_vary_reach_the_step_of_who_sends():
    events = simulated("exact", 1)
    small, large = (rt.fit(events, f"inertia(){more}", model="multicast") for more in ("", ' + send("age")'))
    assert rt.compare(small, large)["step", "df"].rows() == [("sets", None)] * 2 + [("sending", None), ("sending", 1)]
    varying = rt.fit(events, "inertia()", model="multicast", vary="baseline", vary_by="sender")
    assert varying.sending.senders().height == 14 and varying.coef == pytest.approx(small.coef)
