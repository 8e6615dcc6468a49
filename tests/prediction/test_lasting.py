"""Events that last, through everything that can be asked of a fit."""

import numpy as np
import polars as pl
import pytest
from conftest import share_covered, study_file

import remtide as rt
from remtide.data.durations import first_overlap

STARTS = 'inertia(scaling="log", window=20, finished=True) + activeTotaldegreeDyad()'
ENDS = 'elapsed(scaling="log") + activeTotaldegreeDyad() + inertia(by_duration=True, half_life=30, scaling="log")'
START_COEF = [-4.3, 0.4, -0.3]
END_COEF = [-0.8, -0.4, 0.2, -0.2]


def simulated(seed, end=300, **options):
    return rt.simulate(STARTS, START_COEF, 12, end, seed, ending=ENDS, ending_coef=END_COEF, **options)


@pytest.fixture(scope="module")
def fit():
    return rt.fit(simulated(1), STARTS, ending=ENDS, end=250)


@pytest.fixture(scope="module")
def dynamic():
    return rt.fit_dynamic(simulated(1), STARTS, batch=25, ending=ENDS, end=250)


def assert_is_possible(events):
    assert len(events) > 20 and first_overlap(events.records, events.one_at_a_time) is None
    assert np.isfinite(events.records["end"]).all() and (events.records["end"] >= events.records["time"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"directed": False}, {"resolution": 0.25}, {"model": "actor"}], ids=str)
def test_both_formulas_are_recovered(options):
    model = options.get("model", "tie")
    starts = STARTS if model == "tie" else "activeOutdegreeSender() + inertia(finished=True, window=20)"
    coef = START_COEF if model == "tie" else [-2.0, -0.3, 0.3]
    covered = []
    for seed in range(200):
        events = rt.simulate(starts, coef, 12, 400, seed, ending=ENDS, ending_coef=END_COEF, **options)
        fit = rt.fit(events, starts, ending=ENDS, model=model)
        covered.append([share_covered(fit.table(), coef), share_covered(fit.ending.table(), END_COEF)])
    assert ((np.mean(covered, axis=0) > 0.92) & (np.mean(covered, axis=0) < 0.98)).all(), np.mean(covered, axis=0)


@pytest.mark.parametrize("options", [{}, {"resolution": 1}, {"directed": False, "resolution": 1}], ids=str)
@pytest.mark.parametrize("one_at_a_time", [False, True])
def test_simulated_events_never_overlap(options, one_at_a_time):
    events = rt.simulate("1", [-2.5], 6, 100, 1, ending="1", ending_coef=[-1], one_at_a_time=one_at_a_time, **options)
    assert_is_possible(events)
    for fit in (rt.fit(events, "1"), rt.fit(events, ending="1")):
        assert_is_possible(fit.simulate(seed=1))


def test_durations_follow_a_constant_rate():
    events = rt.simulate("1", [-4.0], 20, n_events=4000, seed=2, ending="1", ending_coef=[np.log(0.5)])
    durations = events.table()["duration"].to_numpy()[:-200]
    assert durations.mean() == pytest.approx(2, rel=0.05) and durations.std() == pytest.approx(2, rel=0.08)


def test_the_summary_has_both_parts(fit):
    summary = str(fit)
    assert "less those that are held" in summary and "How events end" in summary and "ends modelled" in summary
    assert fit.ending.terms == ["baseline", "elapsed", "activeTotaldegreeDyad", "inertia"]
    alone = rt.fit(fit.events, ENDS, model="ending", end=250)
    assert fit.ending.table().equals(alone.table())


def test_scores_rank_starts_among_the_idle_and_ends_among_the_held(fit):
    starts = fit.score(among="dyads")._events["candidates"]
    ends = fit.ending.score()._events["candidates"]
    assert starts.max() <= 132 and starts.min() < 132 and 1 <= ends.min() < ends.max() < 20
    in_sample = fit.ending.score(0, 250)
    ordinal = rt.fit(fit.events, "activeTotaldegreeDyad()", model="ending", timing="ordinal", start=0, end=250)
    assert ordinal.score(0, 250).loglik == pytest.approx(ordinal.loglik) and in_sample.n_events == ordinal.n_events


def test_nobody_who_is_held_is_predicted():
    rows = {"time": [1, 2, 3, 4], "from": list("abca"), "to": list("bcdb"), "duration": [0.5, 0.5, 0.5, 9]}
    table = rt.fit(rt.read_events(rows), "1").predict(top=20)
    assert table.height == 11 and table.filter(sender="a", receiver="b").is_empty()
    fit = rt.fit(rt.read_events(rows, one_at_a_time=True), "1")
    assert sorted(fit.predict(top=20)["sender"]) == ["c", "d"]
    with pytest.raises(rt.RemtideError, match="'a' cannot send"):
        fit.predict("a")


def test_the_checks_find_nothing_wrong_with_the_true_model(fit):
    for part in (fit, fit.ending):
        assert part.residuals()["wait"].std() == pytest.approx(1, abs=0.15)
        assert part.checks().filter(check="rescaled waits: p-value")["value"].item() > 0.01
    agreement = fit.goodness_of_fit(40, seed=1).agreement()
    assert agreement.filter(pl.col("statistic").str.starts_with("duration"))["inside"].min() >= 0.8


@pytest.mark.parametrize("kind", ["fit", "dynamic"])
def test_a_saved_fit_has_its_ending(kind, request, tmp_path):
    fit = request.getfixturevalue(kind)
    fit.save(tmp_path / "fit.remtide")
    loaded = rt.load(tmp_path / "fit.remtide")
    assert str(loaded) == str(fit) and loaded.simulate(3).table().equals(fit.simulate(3).table())


def test_an_update_is_the_fit_of_everything():
    events = simulated(2)
    drift = rt.Discount(0.9)
    whole = rt.fit_dynamic(events, STARTS, 100, dynamics=drift, ending="elapsed()", errors="model")
    early = rt.fit_dynamic(events.between(None, 200), STARTS, 100, dynamics=drift, ending="elapsed()", errors="model")
    updated = early.update(events.between(200, None).table(), end=300)
    for one, other in ((updated, whole), (updated.ending, whole.ending)):
        np.testing.assert_allclose(one.states()["estimate"], other.states()["estimate"], atol=1e-6)


@pytest.mark.parametrize("feedback", ["bounded", "held", "free"])
def test_forecast_histories_have_durations(dynamic, feedback):
    forecast = dynamic.forecast(2, draws=30, seed=1, feedback=feedback)
    assert_is_possible(forecast.history(0))
    assert forecast.counts()["median"][0] == pytest.approx(dynamic.batches()["events"].mean(), rel=0.5)


@pytest.mark.slow
def test_the_other_kinds_of_fit_take_durations(fit, dynamic, tmp_path):
    events = fit.events
    bayes = rt.fit_bayes(events, STARTS, "normal", 1, ending=ENDS, end=250, draws=300)
    np.testing.assert_allclose(bayes.ending.coef, fit.ending.coef, atol=0.1)
    for options in ({"errors": "robust"}, {"cluster": "time"}, {"random": True}, {"controls": 30}):
        other = rt.fit(events, STARTS, ending=ENDS, end=250, **options)
        np.testing.assert_allclose(other.ending.coef, fit.ending.coef, atol=0.1)
        # With a dozen actors, robust errors are cautious for the starts too.
        starts, ends = (
            (each.table()["std_error"] / each.table()["model_error"]).mean() for each in (other, other.ending)
        )
        assert ends == pytest.approx(starts, rel=0.25)
    assert dynamic.backtest(first=8, draws=20, seed=1).models
    for name, each in {"bayes": bayes, "dynamic": dynamic}.items():
        page = rt.write_report(each, tmp_path / name).read_text()
        assert "How events end" in page and "could not be made" not in page
        assert (tmp_path / name / "ending_effects.png").exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: rt.fit(fit.events, "elapsed()"), "Use it in ending="),
        (lambda fit: rt.fit(fit.events, "1").ending, "Give its formula as ending="),
        (lambda fit: rt.fit(rt.example_events(), "1", ending="1"), "no durations"),
        (lambda fit: rt.fit(rt.example_events(), "activeReciprocalTie()"), "no durations"),
        (lambda fit: rt.fit(fit.events, "inertia(ongoing=True, window=3)"), "count until they end"),
        (lambda fit: rt.fit(fit.events, "1", ending="activeTie()"), "in how events end, the terms .* are collinear"),
        (lambda fit: fit.ending.simulate(), "Ends alone cannot be simulated"),
        (lambda fit: fit.ending.predict(), "already say when"),
    ],
)
def test_what_has_no_meaning_is_refused(fit, call, message):
    with pytest.raises(rt.RemtideError, match=message):
        call(fit)


def test_pairs_in_contact_do_not_count_against_repetition():
    path = study_file("hospital_contacts.csv.gz")
    formula = 'psABAB() + inertia(scaling="log", window=120) + totaldegreeDyad(scaling="log", window=120)'
    with_holds = rt.fit(rt.read_events(path, directed=False), formula, errors="model")
    without = rt.fit(rt.read_events(path, directed=False, duration=False), formula, errors="model")
    assert without.coef[1] < -0.5 and with_holds.coef[1] > 0.5


@pytest.mark.slow
def test_random_attributes_of_real_people_are_seldom_significant():
    contacts = pl.read_csv(study_file("hospital_contacts.csv.gz")).head(4000)
    names = np.unique(contacts["actor1", "actor2"].to_numpy())
    formula = 'inertia(scaling="log") + ' + " + ".join(f'average("x{k}")' for k in range(6))
    rng = np.random.default_rng(1)
    p_values = []
    for _ in range(20):
        table = {"actor": names} | {f"x{k}": rng.normal(size=len(names)) for k in range(6)}
        fit = rt.fit(rt.read_events(contacts, directed=False, actors=table), formula, ending=formula)
        p_values.append([step.table()["p_value"][2:] for step in (fit, fit.ending)])
    shares = np.mean(np.array(p_values) < 0.05, axis=(0, 2))
    assert (shares <= 0.1).all(), shares
