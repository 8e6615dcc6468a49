"""`fit`: formulas, refusals, standard errors and checks."""

import re

import numpy as np
import polars as pl
import pytest
from conftest import LOG_PAIR, glm, reference_events
from statsmodels.discrete.conditional_models import ConditionalLogit

import remtide as rt
from remtide.effects.catalogue import CATALOGUE
from remtide.engine import costs
from remtide.inference import newton
from remtide.inference.newton import Problem, maximise
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.models import make_model


def test_formulas_as_r_writes_them(plain):
    fit = rt.fit(
        plain,
        '~ 1 + remstats::otp(unique = TRUE) + inertia(window = c(2, 9)) +\n send(variable = "age", attr_actors = info)',
    )
    assert fit.terms == ["baseline", "otp", "inertia", "send_age"]
    assert fit.loglik == rt.fit(plain, 'otp(unique=True) + inertia(window=(2, 9)) + send("age")').loglik


def test_interactions_categories_and_names(plain):
    assert rt.fit(plain, 'inertia() * send("age") + inertia()').terms == [
        "baseline",
        "inertia",
        "send_age",
        "inertia:send_age",
    ]
    assert rt.fit(plain, '(inertia() + psABBA()):send("age")', "ordinal").terms == [
        "inertia:send_age",
        "psABBA:send_age",
    ]
    assert rt.fit(plain, 'send("team")').terms == ["baseline", "send_team[green]", "send_team[red]"]
    assert rt.fit(plain, "inertia() + inertia(window=5)").terms == ["baseline", "inertia()", "inertia(window=5)"]


def test_an_offset_is_a_coefficient_of_one(plain):
    free = rt.fit(plain, 'inertia() + send("age")')
    shifted = rt.fit(plain, 'offset(send("age")) + inertia() + send("age")')
    np.testing.assert_allclose(shifted.coef, free.coef - [0, 0, 1], atol=1e-8)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("inertai()", "unknown effect 'inertai'.*'inertia'"),
        ('inertia(scalng="std")', "no option 'scalng'.*'scaling'"),
        ('inertia(scaling="sdt")', "scaling cannot be 'sdt'"),
        ("inertia(", "Cannot read the formula"),
        ("__import__('os').getcwd()", "Cannot use"),
        ("inertia(window=len('a'))", "plain numbers"),
        ("inertia(window=-1)", "positive length"),
        ('inertia(window="3d")', "plain numbers"),
        ("inertia(window=1, half_life=1)", "not both"),
        ('send("agee")', "Did you mean 'age'"),
        ('difference("team")', "holds text"),
        ('send("age", scaling="log")', "negative"),
        ("sp()", "undirected"),
        ("FEtype()", "two types"),
        ("", "empty"),
        ("inertia() - 1", "Cannot use"),
        ("inertia() + " * 3000, "limit"),
        ("*".join(f"inertia(window={k})" for k in range(1, 40)), "limit"),
        (
            "outdegreeSender() + indegreeSender() + totaldegreeSender()",
            "'outdegreeSender', 'indegreeSender', 'totaldegreeSender' are collinear",
        ),
        ("inertia(window=1e-9) + reciprocity()", "'inertia'"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_formulas_are_refused_by_name(plain, formula, message):
    with pytest.raises(rt.RemtideError, match=message):
        rt.fit(plain, formula)


@pytest.mark.parametrize("timing", ["interval", "ordinal"])
@pytest.mark.parametrize("term", ["psABBA", "psABAY"])
def test_an_estimate_that_does_not_exist(timing, term):
    """One actor sends to the others in turn: nobody ever answers, and the sender always goes on."""
    events = rt.read_events({"time": np.arange(60.0), "sender": ["hub"] * 60, "receiver": list("abcde") * 12})
    with pytest.raises(rt.RemtideError, match=f"'{term}' does not exist"):
        rt.fit(events, f"{term}()", timing)


def test_a_term_that_is_the_same_for_all_candidates(plain):
    events = rt.read_events(plain.table(), context={"time": [0, 100], "heat": [3.0, 7.0]})
    with pytest.raises(rt.RemtideError, match="'context_heat' never differs"):
        rt.fit(events, 'inertia() + context("heat")', "ordinal")


def test_a_fit_that_does_not_converge(plain, monkeypatch):
    monkeypatch.setattr(newton, "ITERATIONS", 1)
    with pytest.raises(rt.RemtideError, match=r"did not converge.*inertia"):
        rt.fit(plain, "inertia()")


def test_an_event_outside_the_risk_set_is_named(plain):
    with pytest.raises(rt.RemtideError, match=r"from 'a02' to 'a10' at 3.901622 is outside"):
        rt.fit(plain, "inertia()", risk_set=[("a04", "a07")])


@pytest.mark.slow
def test_a_dense_term_on_a_huge_network_is_refused_by_name():
    count = 300_000
    events = rt.read_events({"time": np.arange(count), "sender": np.arange(count), "receiver": np.arange(count) + 1})
    with pytest.raises(rt.RemtideError, match=r"outdegreeSender\(\):indegreeReceiver\(\) does not split.*GB"):
        rt.fit(events, "inertia() + outdegreeSender():indegreeReceiver()")
    hub = rt.read_events({"time": np.arange(count), "sender": np.full(count, -1), "receiver": np.arange(count)})
    with pytest.raises(rt.RemtideError, match=r"isp\(\) is dense here.*GB"):
        rt.fit(hub, "inertia() + isp()")
    with pytest.raises(rt.RemtideError, match=r"rows.*compact"):
        rt.poisson_table(events, "inertia()")


def test_long_work_is_announced(plain, monkeypatch, capsys):
    monkeypatch.setenv("REMTIDE_THREADS", "1")
    monkeypatch.setattr(costs, "SECONDS_PER_DYAD", 1e-3)
    rt.fit(plain, 'inertia(scaling="std")')
    assert re.search(
        r"will take roughly \d+ minutes and [\d.]+ [MG]B. With 'inertia.* visit all", capsys.readouterr().err
    )


def test_row_order_and_actor_names_change_nothing():
    tied = reference_events("tied").table()
    formula = "otp() + psABXY() + rrankSend() + inertia(window=5) + recencyContinue()"
    renamed = tied.sample(fraction=1, shuffle=True, seed=1).with_columns(pl.col("sender", "receiver").str.reverse())
    first, second = (rt.fit(rt.read_events(frame), formula) for frame in (tied, renamed))
    np.testing.assert_allclose(first.coef, second.coef, atol=1e-10)


def noise(seed, count, dates=False, **options):
    rng = np.random.default_rng(seed)
    times = np.sort(rng.uniform(0, 60, count))
    senders = rng.integers(8, size=count)
    frame = {"time": times, "sender": senders, "receiver": (senders + rng.integers(1, 8, count)) % 8}
    return rt.read_events(frame, resolution=1 if dates else None, **options)


@pytest.mark.parametrize("dates", [False, True])
@pytest.mark.slow
def test_no_effect_looks_ahead(dates):
    """On noise, each effect of history is significant about one time in twenty."""
    terms = [f"{name}()" for name, effect in CATALOGUE.items() if effect.past == "order" and "d" in effect.networks]
    terms += [
        "inertia(window=7)",
        "reciprocity(window=(1, 3))",
        "otp(half_life=2)",
        "outdegreeSender(window=2)",
        "inertia()",
    ]
    samples = [noise(seed, 150 if dates else 500, dates) for seed in range(25)]
    z = np.array([[z_or_nan(events, term) for events in samples] for term in terms])
    assert 0.02 < np.mean(np.abs(z) > 1.96) < 0.08
    assert np.abs(np.nanmean(z, axis=1)).max() < 0.75


def z_or_nan(events, term):
    try:
        return rt.fit(events, term).table()["z"][1]
    except rt.RemtideError:
        return np.nan  # a rare shift that never happened


def test_calendar_series_and_hours():
    rng = np.random.default_rng(0)
    times = 1704067200 + np.sort(rng.uniform(0, 14 * 86400, 3000))
    events = (
        rt.read_events({"time": times, "sender": ["a"] * 3000, "receiver": ["b"] * 3000})
        .between("2024-01-01", "2024-01-15")
        .during_hours(9, 12)
    )
    fit, stamps = rt.fit(events, 'context("hour")'), events.table()["time"]
    assert fit.terms == ["baseline", "context_hour[10]", "context_hour[11]"]
    counts = np.bincount(stamps.dt.hour())[9:]
    np.testing.assert_allclose(fit.coef, np.log([counts[0] / (2 * 14 * 3600), *counts[1:] / counts[0]]))
    weekend = (stamps.dt.weekday() > 5).sum()
    assert rt.fit(events, 'context("weekend")').coef[1] == pytest.approx(
        np.log(weekend / 4 / ((len(events) - weekend) / 10))
    )


def test_a_clock_of_months():
    dates = [f"{year}-{month:02}-01" for year in (2020, 2021) for month in range(1, 13)]
    events = rt.read_events({"time": dates, "sender": ["a"] * 24, "receiver": ["b"] * 24}, resolution="1mo")
    assert (
        rt.statistics(events, 'inertia(window="3mo")').filter(sender="a")["inertia"].to_list() == [0, 1, 2] + [3] * 21
    )
    assert rt.fit(events, "1").coef[0] == pytest.approx(np.log(23 / (2 * 700 * 86400)))


def test_types_as_history_and_as_choice():
    events = rt.simulate(
        'FEtype() + inertia(type="call", scaling="log")', [-4, 0.5, 0.4], 10, 400.0, 1, types=["call", "mail"]
    )
    fit = rt.fit(events, 'FEtype() + inertia(consider_type="separate", scaling="log")')
    assert fit.terms == ["baseline", "FEtype[mail]", "inertia[call]", "inertia[mail]"]
    assert np.abs((fit.coef - [-4, 0.5, 0.4, 0]) / fit.table()["std_error"].to_numpy()).max() < 3


def test_an_estimated_half_life():
    events = rt.simulate('inertia(half_life=5, scaling="log")', [-3.5, 1.0], 12, 500.0, 2)
    fit = rt.fit(events, 'inertia(half_life="estimate", scaling="log")')
    assert fit.half_life.lower < 5 < fit.half_life.upper < 2 * fit.half_life.lower
    at_limit = rt.fit(events, f'inertia(half_life={fit.half_life.upper}, scaling="log")')
    assert 2 * (fit.loglik - at_limit.loglik) == pytest.approx(3.84, abs=0.1)
    assert fit.aic == fit.deviance + 6


def test_comparing_models(plain):
    small, large, other = (rt.fit(plain, formula) for formula in ("inertia()", "inertia() + reciprocity()", "otp()"))
    table = rt.compare(small, large, other)
    assert table["statistic"].to_list() == [None, pytest.approx(2 * (large.loglik - small.loglik)), None]
    assert table["p_value"][1] < 0.001
    with pytest.raises(rt.RemtideError, match="cannot be compared"):
        rt.compare(small, rt.fit(plain, "inertia()", "ordinal"))


@pytest.mark.parametrize("cluster", ["time", "sender"])
def test_clustered_errors_equal_statsmodels(cluster):
    events, formula = reference_events("tied"), 'inertia(scaling="std") + outdegreeSender() + psABBA()'
    fit, table = rt.fit(events, formula, cluster=cluster), rt.poisson_table(events, formula)
    groups = table[cluster].rank("dense").to_numpy().astype(int)
    expected = glm(
        table, fit.terms, cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False}
    ).cov_params()
    np.testing.assert_allclose(fit.cov, expected * groups.max() / (groups.max() - 1), rtol=1e-6)


@pytest.mark.parametrize("timing", ["interval", "ordinal"])
@pytest.mark.parametrize("dates", [False, True])
@pytest.mark.slow
def test_copies_of_a_message_are_not_more_evidence(timing, dates):
    once = noise(1, 1500).table().with_row_index("message")
    options = {"actors": {"actor": range(8), "x": np.arange(8.0)}, "resolution": 1 if dates else None}
    single = rt.fit(rt.read_events(once, **options), 'send("x")', timing)
    copied = rt.fit(rt.read_events(pl.concat([once] * 4), **options), 'send("x")', timing, cluster="message")
    np.testing.assert_allclose(np.diag(copied.cov), np.diag(single.cov), rtol=0.1)


@pytest.mark.parametrize("options", [{"timing": "ordinal"}, {"model": "receiver"}])
def test_conditional_likelihoods_equal_statsmodels(options):
    events, formula = reference_events("small"), 'inertia(scaling="std") + rrankReceive() + same("team")'
    fit, table = rt.fit(events, formula, **options), rt.poisson_table(events, formula, controls=100, **options)
    expected = ConditionalLogit(
        table["count"].to_numpy(), table[fit.terms].to_numpy(), groups=table["stratum"].to_numpy()
    )
    assert np.abs(expected.score(fit.coef)).max() < 1e-8
    np.testing.assert_allclose(np.linalg.inv(-expected.hessian(fit.coef)), fit.cov, rtol=1e-4)
    assert expected.loglike(fit.coef) == pytest.approx(fit.loglik)


@pytest.mark.parametrize("options", [{}, {"timing": "ordinal"}, {"model": "receiver"}])
def test_sampling_every_dyad_is_the_exact_fit(options):
    events = reference_events("tied")
    formula = 'inertia(scaling="std") + difference("age") + outdegreeSender():indegreeReceiver()'
    exact, sampled = rt.fit(events, formula, **options), rt.fit(events, formula, controls=10**6, **options)
    np.testing.assert_allclose(sampled.coef, exact.coef, rtol=1e-7)
    np.testing.assert_allclose(sampled.cov, exact.cov, rtol=1e-6)
    assert sampled.loglik == pytest.approx(exact.loglik)


@pytest.mark.parametrize("timing", ["interval", "ordinal"])
@pytest.mark.slow
def test_sampled_standard_errors_are_right(timing):
    truth, z = np.array([-6.0, 0.9, 0.4]), []
    for seed in range(60):
        fit = rt.fit(rt.simulate(LOG_PAIR, truth, 40, 200.0, seed), LOG_PAIR, timing, controls=5, seed=seed)
        z.append((fit.coef - truth[-len(fit.coef) :]) / np.sqrt(np.diag(fit.cov)))
    assert np.abs(np.mean(z, axis=0)).max() < 0.4
    assert np.abs(np.std(z, axis=0) - 1).max() < 0.25


@pytest.mark.parametrize("options", [{}, {"model": "actor"}, {"resolution": 1.0}])
def test_residuals_of_a_right_model(options):
    events = rt.simulate(LOG_PAIR, [-3.0 + 2 * ("model" in options), 0.4, 0.3], 10, 200.0, 5, **options)
    fit = rt.fit(events, LOG_PAIR, model=options.get("model", "tie"))
    assert fit.residuals("waits")["wait"].mean() == pytest.approx(1, abs=0.01)
    assert fit.checks()["value"][-1] > 0.01
    assert fit.residuals("scores")["cumulative"].tail(3).abs().max() < 1e-5


def test_scores_add_up_to_zero_across_a_long_gap(plain):
    events = rt.read_events(pl.concat([plain.table(), plain.table().with_columns(pl.col("time") + 5000)]))
    assert rt.fit(events, "inertia()").residuals("scores")["cumulative"].tail(2).abs().max() < 1e-5


def test_residuals_show_bursts_and_drift(drifting):
    events = reference_events("tied")
    assert rt.fit(events, "inertia()").checks()["value"][-1] < 1e-3
    scores = rt.fit(drifting[0], LOG_PAIR).residuals("scores").filter(term="inertia")
    assert scores["cumulative"].min() < -((scores["score"] ** 2).sum() ** 0.5)


@pytest.mark.parametrize("directed", [True, False])
def test_ranks_equal_those_of_the_full_table(directed):
    events, formula = reference_events("small", directed=directed), "inertia() + totaldegreeDyad()"
    fit, table = rt.fit(events, formula), rt.statistics(events, formula)
    table = table.with_columns(rate=table[:, 3:].to_numpy() @ fit.coef[1:]).with_columns(
        expected=pl.col("rate").round(10).rank(descending=True).over("time")
    )
    both = fit.residuals("ranks").join(table, on=["time", "sender", "receiver"])
    assert both.height == fit.n_events
    assert both["rank"].to_list() == both["expected"].to_list()


def passes_of(monkeypatch):
    """A list that gains an entry for each exact evaluation."""
    passes = []
    evaluate = Likelihood.evaluate

    def counting(likelihood, coef, batch=None, draft=False, *more):
        passes.extend([coef] * (not draft))
        return evaluate(likelihood, coef, batch, draft, *more)

    monkeypatch.setattr(Likelihood, "evaluate", counting)
    return passes


@pytest.mark.slow
@pytest.mark.parametrize("timing", ["interval", "ordinal"])
def test_standardised_terms_from_an_empty_history_take_few_passes(monkeypatch, timing):
    """The first event's dyad stands thousands of standard deviations above the others."""
    rng = np.random.default_rng(0)
    activity = 1 + rng.pareto(1.5, 3000)
    dyads = rng.choice(3000, (2, 3000), p=activity / activity.sum())
    senders, receivers = dyads[:, rng.integers(3000, size=12_000)]
    events = rt.read_events({"time": np.cumsum(rng.exponential(1, 12_000)), "sender": senders, "receiver": receivers})
    passes = passes_of(monkeypatch)
    names = ("inertia", "outdegreeSender", "indegreeReceiver")
    rt.fit(events, " + ".join(f'{name}(scaling="std")' for name in names), timing, errors="model")
    assert len(passes) <= 10


def test_newtons_method_comes_down_from_a_rate_that_is_far_too_high(plain, monkeypatch):
    likelihood = whole_likelihood(make_model(plain, 'inertia(scaling="log")'))
    expected = maximise(Problem.of(likelihood), likelihood.first_guess()).coef
    passes = passes_of(monkeypatch)
    found = maximise(Problem.of(likelihood, drafts=False), expected + np.array([200.0, 0.0]))
    np.testing.assert_allclose(found.coef, expected, atol=1e-8)
    assert len(passes) <= 60
