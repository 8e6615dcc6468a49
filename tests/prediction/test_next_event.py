"""Who is next: probabilities and ranks against the dense twin, and the predictor."""

import json

import numpy as np
import polars as pl
import pytest
from conftest import LOG_PAIR, office, random_network
from scipy.special import logsumexp

import remtide as rt
from remtide.cli import main

OF_SENDER = ['outdegreeSender(scaling="log", half_life=2)', 'send("age")']
OF_RECEIVER = [
    'inertia(scaling="log", half_life=2)',
    'indegreeReceiver(scaling="std")',
    'ageReceiveReceiver(scaling="log", oldest=9)',
    'tie("near"):send("age")',
]
SPELLS = (np.array([-1, -1, 2.5, -1, 4.25, -1]), np.array([1e3, 16.0, 1e3, 1e3, 1e3, 1e3]))


def log_probabilities(twin, fit, model, time):
    """[sender, receiver], of the next event being that dyad, with minus infinity where it is not at risk."""
    at_risk = twin.risk(time)
    terms = OF_SENDER * (model != "receiver") + OF_RECEIVER
    if model == "tie":
        logs = np.where(at_risk, twin.columns(terms, time) @ fit.coef, -np.inf)
        return logs - logsumexp(logs)
    logs = np.full(at_risk.shape, -np.inf)
    senders = np.flatnonzero(at_risk.any(axis=1))
    for sender in senders:
        row = at_risk & (np.arange(twin.actors) == sender)[:, None]
        own = twin.columns(OF_RECEIVER, time, among=row)[sender, at_risk[sender]] @ fit.coef[-len(OF_RECEIVER) :]
        logs[row] = own - logsumexp(own)
    if model == "actor":
        sending = twin.columns(OF_SENDER, time)[senders, 0] @ fit.coef[: len(OF_SENDER)]
        logs[senders] += (sending - logsumexp(sending))[:, None]
    return logs


def fitted(model, seed=3, risk_set="full", **options):
    events, twin = random_network(seed, actors=6, count=90, **options)
    if risk_set == "active":
        active = np.zeros((6, 6), bool)
        active[tuple(np.array([event[1:3] for event in twin.events]).T)] = True
        twin.at_risk = lambda time: active
    formula = " + ".join(OF_SENDER * (model != "receiver") + OF_RECEIVER)
    return rt.fit(events, formula, "ordinal", 1, 15, risk_set, model=model, errors="model"), twin


@pytest.mark.parametrize(
    ("model", "among"),
    [("tie", "receivers"), ("tie", "dyads"), ("actor", "receivers"), ("actor", "dyads"), ("receiver", None)],
)
@pytest.mark.parametrize(
    "options",
    [{}, {"tick": 1.0, "spells": SPELLS}, {"two_mode": True}, {"risk_set": "active", "self_loops": True}],
    ids=["plain", "ticks", "two-mode", "listed"],
)
@pytest.mark.slow
@pytest.mark.bounds_checked
def test_probabilities_and_ranks_against_the_twin(model, among, options):
    fit, twin = fitted(model, **options)
    score = fit.score(among=among)
    table = score.table()
    assert table.height == sum(event[0] >= 15 for event in twin.events)
    for time, sender, receiver, rank, probability in table.rows():
        i, j = int(sender[1:]), int(receiver[1:])
        logs = log_probabilities(twin, fit, model, time)
        if among != "dyads":
            logs = np.where(np.arange(6)[:, None] == i, logs - logsumexp(logs[i]), -np.inf)
        own = logs[i, j]
        logs[tuple(np.array([event[1:3] for event in twin.events if event[0] == time]).T)] = -np.inf
        assert probability == pytest.approx(np.exp(own), rel=1e-9)
        assert rank == 1 + (logs > own + 1e-9).sum() + (np.abs(logs - own) <= 1e-9).sum() / 2
    assert score.mrr == pytest.approx((1 / table["rank"]).mean())
    assert score.loglik == pytest.approx(table["probability"].log().sum())
    assert score.hits(2) == (table["rank"] <= 2).mean()


@pytest.mark.parametrize("model", ["tie", "actor", "receiver"])
@pytest.mark.slow
@pytest.mark.bounds_checked
def test_who_is_next_against_the_twin(model):
    fit, twin = fitted(model, spells=SPELLS)
    chances = np.exp(log_probabilities(twin, fit, model, twin.events[-1][0] + 1e-6))
    found = fit.predict(top=3)
    for sender, receiver, probability in found.rows():
        assert probability == pytest.approx(chances[int(sender[1:]), int(receiver[1:])])
    if model == "receiver":
        assert found.height == 15
    else:
        np.testing.assert_allclose(found["probability"], np.sort(chances.ravel())[:-4:-1])
    np.testing.assert_allclose(fit.predict("a02")["probability"], np.sort(chances[2] / chances[2].sum())[:1:-1])
    with pytest.raises(rt.RemtideError, match="'a01' cannot send"):
        fit.predict(["a00", "a01"])


@pytest.mark.parametrize(
    ("formula", "reading", "options", "among"),
    [
        ("inertia() + sp()", {"directed": False}, {}, "dyads"),
        ("inertia() * FEtype()", {}, {}, "dyads"),
        ("inertia() * FEtype() + outdegreeSender()", {}, {"model": "actor"}, "dyads"),
        ("inertia() * FEtype()", {}, {"model": "receiver"}, None),
        ('outdegreeSender(scaling="std")', {}, {"model": "sender"}, None),
        ("smooth(inertia(), knots=4) + psABBA()", {}, {}, "dyads"),
    ],
)
@pytest.mark.slow
@pytest.mark.bounds_checked
def test_the_score_of_the_fitted_period_is_its_likelihood(formula, reading, options, among):
    events, _ = random_network(1, count=90, **reading)
    fit = rt.fit(events, formula, "ordinal", start=2, **options)
    score = fit.score(2, among=among)
    assert score.loglik == pytest.approx(fit.loglik, rel=1e-9)
    assert "flatters" in score.summary()
    everything = fit.predict(top=1000)
    assert everything["probability"].sum() == pytest.approx(5 if options.get("model") == "receiver" else 1)
    assert everything.drop("probability").is_unique().all()
    assert ("type" in everything.columns) == ("FEtype" in formula)


@pytest.mark.slow
def test_every_kind_of_fit_predicts(drifting):
    events, _ = drifting
    usual = rt.fit(events, LOG_PAIR, end=250).score().mrr
    assert usual > 1.1 * rt.fit(events, "1", end=250).score().mrr
    for fit in (
        rt.fit_lasso(events, LOG_PAIR, end=250),
        rt.fit_bayes(events, LOG_PAIR, seed=1, draws=50, chains=1, end=250),
    ):
        assert fit.score().mrr == pytest.approx(usual, abs=0.01)
        assert fit.predict().height == 10


@pytest.mark.slow
def test_random_effects_tell_who_is_next():
    events = office(1, spread=1.2)
    plain, mixed = (rt.fit(events, 'receive("x")', end=15, random=random) for random in (None, True))
    assert mixed.score().loglik > plain.score().loglik + 50
    newcomer = mixed.update({"time": [21.0], "sender": ["new"], "receiver": ["1"]}, actors={"actor": ["new"], "x": [0]})
    assert newcomer.predict("new", 1)["receiver"].item() == mixed.predict("5", 1)["receiver"].item()


def test_a_dynamic_fit_is_filtered_while_the_history_runs_on(drifting):
    events, _ = drifting
    fit = rt.fit_dynamic(events, LOG_PAIR, batch=10, end=200)
    score = fit.score(among="dyads")
    assert score.loglik > rt.fit(events, LOG_PAIR, end=200).score(among="dyads").loglik + 5

    predicted = fit.update(events.between(200, None)).states("predicted").filter(start=250)["estimate"][1:]
    held = " + ".join(f"offset({value} * {term})" for value, term in zip(predicted, LOG_PAIR.split(" + "), strict=True))
    expected = rt.fit(events, held).score(250, 260, among="dyads").table()
    np.testing.assert_allclose(
        score.table().filter(pl.col("time").is_between(250, 260))["probability"], expected["probability"]
    )


def with_other_receivers(events, since):
    table = events.table()
    shuffled = pl.when(pl.col("time") < since).then("receiver").otherwise(pl.col("receiver").shuffle(seed=1))
    return rt.read_events(table.with_columns(receiver=shuffled)).between(0, 300)


@pytest.mark.parametrize(
    "fitting",
    [lambda events: rt.fit_predictor(events, 200), lambda events: rt.fit_dynamic(events, LOG_PAIR, 10, end=200)],
    ids=["predictor", "dynamic"],
)
@pytest.mark.slow
def test_changing_later_events_changes_no_earlier_score(drifting, fitting):
    same, changed = (fitting(with_other_receivers(drifting[0], since)).score().table() for since in (300, 255))
    assert not same.equals(changed)
    assert same.filter(pl.col("time") < 255).equals(changed.filter(pl.col("time") < 255))


@pytest.mark.parametrize(
    "fitting", [rt.fit, lambda *given, **more: rt.fit_dynamic(*given, 10, **more)], ids=["static", "dynamic"]
)
def test_later_events_can_be_held_or_given(drifting, fitting):
    events, _ = drifting
    held = fitting(events, LOG_PAIR, end=250).score().table()
    early = fitting(events.between(None, 250), LOG_PAIR)
    for other in (events, events.between(250, None), events.between(250, None).table()):
        np.testing.assert_allclose(early.score(events=other).table()["probability"], held["probability"])
    with pytest.raises(rt.RemtideError, match="No events come after"):
        early.score()


def test_a_static_fit_scores_another_network(drifting, learned):
    other = rt.simulate(LOG_PAIR, [-3, 0.6, 0.2], actors=8, end=100.0, seed=1)
    score = rt.fit(drifting[0], LOG_PAIR).score(10, events=other)
    assert score.n_events == len(other.between(10, None))
    assert "flatters" not in score.summary()
    with pytest.raises(rt.RemtideError, match="neither repeat"):
        learned.score(10, events=other)


def test_what_cannot_be_ranked_is_refused(plain):
    with pytest.raises(rt.RemtideError, match="does not say who sends"):
        rt.fit(plain, "inertia()", model="receiver").score(0, among="dyads")
    with pytest.raises(rt.RemtideError, match="does not say who receives"):
        rt.fit(plain, "outdegreeSender()", model="sender").predict(plain.actors[0])
    with pytest.raises(rt.RemtideError, match="have no sender"):
        rt.fit(random_network(1, directed=False)[0], "inertia()").score(2, among="receivers")
    with pytest.raises(rt.RemtideError, match="nobody"):
        rt.fit(plain, "inertia()").predict("nobody")


def rounds(seed, senders=30, turns=60, **options):
    """Each sender goes round 40 receivers in one order, from a place of its own, and strays a fifth of the time."""
    rng = np.random.default_rng(seed)
    places = (rng.integers(40, size=(senders, 1)) + np.arange(turns)) % 40
    places = np.where(rng.random(places.shape) < 0.2, rng.integers(40, size=places.shape), places)
    times = np.sort(rng.random(places.shape), axis=1)
    table = {"time": times.ravel(), "sender": 100 + np.repeat(np.arange(senders), turns), "receiver": places.ravel()}
    return rt.read_events(table, **options)


@pytest.mark.slow
def test_a_predictor_finds_what_follows_what():
    events = rounds(1, two_mode=True)
    predictor = rt.fit_predictor(events, 0.8)
    assert "follows" in predictor.formula
    assert predictor.score().mrr > 0.6 > 2 * rt.fit(events, "rrankSend()", end=0.8, model="receiver").score().mrr
    assert predictor.curves().height


@pytest.mark.parametrize("reading", [{}, {"directed": False}, {"resolution": 0.1}], ids=str)
@pytest.mark.parametrize("size", [(4, 8), (20, 30)])
@pytest.mark.slow
def test_a_predictor_copes_with_little_to_go_on(reading, size):
    predictor = rt.fit_predictor(rounds(2, *size, **reading), 0.9)
    assert np.isfinite(predictor.score().loglik)
    assert predictor.predict(top=4).height == 4
    assert "chosen" in predictor.summary()


@pytest.mark.slow
def test_a_predictors_formula_is_an_ordinary_one(drifting):
    predictor = rt.fit_predictor(drifting[0], 250)
    dynamic = rt.fit_dynamic(
        drifting[0],
        predictor.formula,
        50,
        dynamics=rt.Drift(),
        timing="ordinal",
        end=250,
        model="actor",
        errors="model",
    )
    assert dynamic.score().mrr == pytest.approx(predictor.score().mrr, abs=0.03)


@pytest.mark.slow
def test_an_actor_oriented_fit_can_sample_its_receivers(drifting):
    formula = f"{LOG_PAIR} + smooth(outdegreeSender(window=10), knots=4)"
    exact, sampled = (rt.fit(drifting[0], formula, model="actor", controls=controls, seed=1) for controls in (None, 8))
    assert (np.abs(sampled.coef - exact.coef) < np.sqrt(np.diag(exact.cov))).all()
    assert sampled.curve_df == pytest.approx(exact.curve_df, abs=0.05)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ('inertia(scaling="log", half_life="estimate")', {}),
        ("smooth(inertia(window=10))", {"random": True, "errors": "robust"}),
    ],
)
@pytest.mark.slow
def test_a_static_fit_is_saved_whole(drifting, tmp_path, formula, options):
    fit = rt.fit(drifting[0].between(None, 150), formula, **options)
    fit.save(tmp_path / "fit.remtide")
    loaded = rt.load(tmp_path / "fit.remtide")
    assert loaded.summary() == fit.summary()
    assert loaded.half_lives == fit.half_lives
    assert loaded.curves().equals(fit.curves())
    assert loaded.predict().equals(fit.predict())
    later = drifting[0].between(150, 200)
    updated = loaded.update(later)
    assert updated.table().equals(fit.table())
    assert updated.score().table().equals(fit.score(events=later).table())
    np.testing.assert_allclose(
        loaded.update(later, relearn=True).coef,
        rt.fit(drifting[0].between(None, 200), formula, **options).coef,
        atol=0.01,
    )


@pytest.mark.slow
def test_the_commands(tmp_path, capsys):
    table = rounds(1).table()
    early, late, saved = (str(tmp_path / name) for name in ("early.csv", "late.csv", "predictor.remtide"))
    table.filter(pl.col("time") < 0.8).write_csv(early)
    table.filter(pl.col("time") >= 0.8).write_csv(late)

    def printed(*arguments):
        capsys.readouterr()
        main([*arguments, "--json"])
        return json.loads(capsys.readouterr().out)

    assert len(printed("predict", early, "--save", saved, "--top", "3")["next"]) == 3
    scored = printed("score", saved, late, "--out", str(tmp_path / "ranks.csv"))
    assert scored["mrr"] == pytest.approx((1 / pl.read_csv(tmp_path / "ranks.csv")["rank"]).mean())
    assert scored["mrr"] == pytest.approx(printed("score", early, late, "--start", "0.8")["mrr"], abs=0.02)
    expected = printed("predict", saved, late, "--for", "100", "--for", "101", "--top", "2")["next"]
    printed("update", saved, late)
    assert printed("predict", saved, "--for", "100", "--for", "101", "--top", "2")["next"] == expected
    assert printed("score", early, "--formula", "inertia()", "--among", "dyads")["mrr"] < scored["mrr"]
