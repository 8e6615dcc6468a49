"""Smooth terms and smooth memories: against the twin, against mgcv, and where the truth is known."""

import itertools
import json
import zipfile

import numpy as np
import polars as pl
import pytest
from conftest import DATA, assert_same, glm, office, random_network, study_file

import remtide as rt
from remtide.cli import main
from remtide.inference.placing import placed
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.models import make_model

CUTS = [*np.arange(0, 25, 0.25), 3.1]


def natural_spline(knots, values, x):
    """From the truncated powers, so that it shares nothing with the product's."""
    knots = np.array(knots, float)

    def basis(x):
        cubes = [
            (np.maximum(x - knot, 0) ** 3 - np.maximum(x - knots[-1], 0) ** 3) / (knots[-1] - knot)
            for knot in knots[:-1]
        ]
        return np.stack([np.ones_like(x), x, *(cube - cubes[-1] for cube in cubes[:-1])], axis=-1)

    return basis(np.asarray(x, float)) @ np.linalg.solve(basis(knots), values)


def held_to_the_twin(events, twin, formula, columns, timing="interval"):
    likelihood = whole_likelihood(placed(make_model(events, formula, timing, 1.0, 7.0)))
    coef = np.random.default_rng(0).normal(0, 0.05, likelihood.size)
    expected = twin.evidence(columns, coef, 1.0, 7.0, timing == "ordinal", CUTS)
    for _ in range(2):
        assert_same(likelihood.evaluate(coef), expected)


@pytest.mark.parametrize(
    ("term", "other"),
    [
        ("inertia()", ""),
        ("inertia(window=(1, 3.25))", 'send("age")'),
        ('inertia(scaling="prop")', ""),
        ('reciprocity(scaling="log", half_life=1.5)', 'context("heat")'),
        ('inertia(scaling="std")', ""),
        ('indegreeReceiver(scaling="std", half_life=2)', "psABBA()"),
        ('outdegreeSender(type="call")', ""),
        ("totaldegreeDyad(window=2)", ""),
        ('otp(network="near")', ""),
        ("recencyContinue()", ""),
        ('ageReciprocate(scaling="log", oldest=4)', ""),
        ('tertius("age")', ""),
        ('difference("age", absolute=False)', ""),
        ('tie("near")', ""),
        ('context("heat")', "inertia()"),
    ],
)
@pytest.mark.slow
@pytest.mark.bounds_checked
def test_a_spline_against_the_twin(term, other):
    knots = (-0.5, 0, 0.4, 1, 2.5)
    for seed, timing in enumerate(("interval", "ordinal")):
        events, twin = random_network(seed, count=24, tick=float(seed))
        columns = [
            lambda read, unit=unit: natural_spline(knots, unit, read(term)) * (read(other) if other else 1)
            for unit in np.delete(np.eye(5), 1, axis=0)
        ]
        held_to_the_twin(events, twin, f"smooth({term}, knots={knots})" + f":{other}" * bool(other), columns, timing)


@pytest.mark.parametrize(
    ("effect", "directed"),
    [
        ("inertia(", True),
        ("inertia(", False),
        ('reciprocity(scaling="log", ', True),
        ("inertia(unique=True, ", True),
        ('inertia(scaling="prop", ', True),
        ('outdegreeSender(scaling="std", type="call", ', True),
        ('totaldegreeDyad(scaling="sqrt", ', True),
        ("degreeMin(", False),
        ("otp(", True),
        ('otp(network=("near", None), ', True),
        ('tertius("age", ', True),
    ],
)
@pytest.mark.slow
@pytest.mark.bounds_checked
def test_a_memory_against_the_twin(effect, directed):
    events, twin = random_network(3, count=24, directed=directed)
    within = [f"{effect}window=1)", f"{effect}window=2.5)", f"{effect})"]
    columns = [within[0], *(lambda read, a=a, b=b: read(b) - read(a) for a, b in itertools.pairwise(within))]
    held_to_the_twin(events, twin, f'{effect}memory="smooth", ages=(1, 2.5))', columns)


def test_the_clock_is_read_in_the_middle_of_each_step():
    times = ["2024-03-29 23:59:00", "2024-03-30 06:10:00", "2024-03-31 18:50:00", "2024-04-02 00:05:00"]
    events = rt.read_events({"time": times, "sender": list("abab"), "receiver": list("baba")}, timezone="Europe/Oslo")

    def periodic(x, period):
        """The curve that is 1 at the first of three even knots. Its second derivatives there are (-4, 2, 2) / h^2."""
        steps = np.abs((x / period * 3 + 1.5) % 3 - 1.5)
        return np.where(steps < 1, 1 - 2 * steps**2 + steps**3, (steps - 1) * (steps - 2))

    readings = {
        "hour": (24, [23.875, 6.125, 18.875, 0.125]),
        "weekday": (7, [4 + 23.5 / 24, 5 + 6.5 / 24, 6 + 18.5 / 24, 1 + 0.5 / 24]),
        "month": (12, [2 + 28.5 / 31, 2 + 29.5 / 31, 2 + 30.5 / 31, 3 + 1.5 / 30]),
    }
    for name, (period, expected) in readings.items():
        table = rt.statistics(events, f'smooth(context("{name}"), knots=3)').unique("time", maintain_order=True)
        for column in table[:, 3:]:
            knot = round(float(column.name.split("[")[1][:-1]) * 3) / 3
            np.testing.assert_allclose(column, periodic(np.array(expected) - knot, period), atol=1e-12)


def senders_with(x, counts):
    """Events in one unit of time, of which each actor sends so many."""
    senders = np.repeat(np.arange(len(x)), counts)
    rng = np.random.default_rng(0)
    table = {"time": rng.random(len(senders)), "sender": senders, "receiver": (senders + 1) % len(x)}
    return rt.read_events(table, actors={"actor": range(len(x)), "x": x}).between(0, 1)


def test_the_curve_agrees_with_mgcv():
    stored = json.loads((DATA / "mgcv.json").read_text())
    fit = rt.fit(senders_with(stored["x"], stored["counts"]), 'smooth(send("x"))', errors="model")
    curve = fit.curves()
    np.testing.assert_allclose(curve["x"], stored["points"])
    np.testing.assert_allclose(curve["estimate"], stored["same_knots"]["estimate"], atol=0.005)
    assert fit.curve_df["smooth(send_x)"] == pytest.approx(stored["same_knots"]["df"], abs=0.05)
    std_error = (curve["upper"] - curve["estimate"]).to_numpy() / 1.96
    np.testing.assert_allclose(std_error, stored["same_knots"]["std_error"], rtol=0.1)
    # mgcv's usual spline is another one, so that curve only agrees well within its errors.
    assert (np.abs(curve["estimate"].to_numpy() - stored["usual"]["estimate"]) <= 0.3 * std_error + 1e-12).all()


def covered(curve, truth):
    """At the points other than the anchor."""
    curve = curve.filter(pl.col("lower") < pl.col("upper"))
    true = truth(curve["x"].to_numpy())
    return np.mean((curve["lower"].to_numpy() <= true) & (true <= curve["upper"].to_numpy()))


def with_sender_effect(truth, seed, events=3000):
    x = np.random.default_rng(seed).uniform(0, 2 * np.pi, 60)
    actors = {"actor": range(60), "x": x, "true": truth(x)}
    return rt.simulate('send("true")', [-5, 1], actors, n_events=events, seed=seed)


@pytest.mark.slow
def test_a_sine_is_recovered():
    curves = [rt.fit(with_sender_effect(np.sin, seed), 'smooth(send("x"))').curves() for seed in range(25)]
    assert np.mean([covered(curve, np.sin) for curve in curves]) >= 0.9
    assert np.mean([(curve["upper"] - curve["lower"]).mean() for curve in curves]) < 0.6


@pytest.mark.slow
def test_a_line_comes_back_as_a_line():
    fits = [rt.fit(with_sender_effect(lambda x: x / 3, seed), 'smooth(send("x"))') for seed in range(20)]
    assert np.median([fit.curve_df["smooth(send_x)"] for fit in fits]) < 1.05
    assert np.mean([covered(fit.curves(), lambda x: x / 3) for fit in fits]) >= 0.9
    straight = min(fits, key=lambda fit: fit.n_parameters)
    linear = rt.fit(straight.events, 'send("x")')
    np.testing.assert_allclose(straight.curves()["estimate"], linear.coef[1] * straight.curves()["x"], atol=1e-3)
    assert straight.aic == pytest.approx(linear.aic, abs=0.02)


@pytest.mark.slow
def test_a_saturating_inertia_is_recovered(own_effects):
    @rt.effect
    def saturating(effects):
        return effects.inertia() / (effects.inertia() + 3)

    networks = [rt.simulate("saturating()", [-6, 2.5], 30, n_events=4000, seed=seed) for seed in range(25)]
    fits = [rt.fit(events, "smooth(inertia())") for events in networks]
    assert np.mean([covered(fit.curves(), lambda x: 2.5 * x / (x + 3)) for fit in fits]) >= 0.9
    assert not any(term.is_dense for term in fits[0].model.specification.terms)
    assert all(term.is_sparse for term in fits[0].model.specification.terms[1:])


def power_law(age):
    return 0.8 * (1 + age / 0.5) ** -0.9


def with_power_law_memory(seed, actors=12, count=2500, baseline=0.01):
    """By thinning, in continuous time and without the product's simulator."""
    rng = np.random.default_rng(seed)
    rates = np.full(actors * (actors - 1), baseline)
    times, dyads, made, now = np.zeros(count), np.zeros(count, int), 0, 0.0
    while made < count:
        bound = rates.sum()
        now += rng.exponential(1 / bound)
        rates = baseline * np.exp(np.bincount(dyads[:made], power_law(now - times[:made]), len(rates)))
        if rng.random() * bound < rates.sum():
            times[made], dyads[made] = now, rng.choice(len(rates), p=rates / rates.sum())
            rates[dyads[made]] *= np.exp(power_law(0))
            made += 1
    senders, receivers = np.divmod(dyads, actors - 1)
    return rt.read_events({"time": times, "sender": senders, "receiver": receivers + (receivers >= senders)})


@pytest.mark.slow
def test_a_power_law_memory_is_recovered():
    curves = [rt.fit(with_power_law_memory(seed), 'inertia(memory="smooth")').curves() for seed in range(10)]
    assert np.mean([covered(curve, power_law) for curve in curves]) >= 0.9
    assert np.mean([curve["lower"][1] > curve["upper"][-1] for curve in curves]) >= 0.7


@pytest.mark.slow
def test_a_free_baseline_and_the_time_of_day_are_recovered():
    def daily(hours):
        return 0.8 * np.cos((hours - 15) * np.pi / 12)

    def bump(days):
        return np.exp(-(((days - 20) / 6) ** 2))

    rng = np.random.default_rng(1)
    days = rng.uniform(0, 40, 30_000)
    days = days[rng.random(len(days)) < np.exp(daily(days % 1 * 24) + bump(days) - 1.8)]
    pairs = rng.permuted(np.tile(np.arange(8), (len(days), 1)), axis=1)
    times = np.datetime64("2024-05-01") + (days * 86_400e6).astype("timedelta64[us]")
    events = rt.read_events({"time": times, "sender": pairs[:, 0], "receiver": pairs[:, 1]})
    fit = rt.fit(events, 'smooth(baseline, knots=15) + smooth(context("hour"))', start="2024-05-01", end="2024-06-10")
    baseline, hours = fit.curves().partition_by("term", maintain_order=True)
    assert covered(baseline, lambda x: bump(x) - bump(20)) >= 0.85
    assert covered(hours, lambda x: daily(x) - daily(12)) >= 0.85
    assert hours["estimate"][0] == pytest.approx(hours["estimate"][-1])
    assert (fit.curves()["upper"] - fit.curves()["lower"]).max() < 0.6


@pytest.mark.slow
def test_differences_between_actors_do_not_pass_for_bends():
    networks = [office(seed, actors=60, messages=3000, spread=0.8) for seed in range(15)]
    robust, naive = (
        [rt.fit(each, 'smooth(send("x"))', errors=errors) for each in networks] for errors in ("auto", "model")
    )
    assert np.mean([covered(fit.curves(), np.zeros_like) for fit in robust]) >= 0.9
    assert np.mean([covered(fit.curves(), np.zeros_like) for fit in naive]) < 0.6
    assert np.median([fit.n_parameters for fit in robust]) < 3.5 < np.median([fit.n_parameters for fit in naive])


SATURATING = "smooth(inertia(window=10), knots=(0, 1, 2, 4, 8))"
VALUES = np.array([0.7, 1.0, 1.2, 1.25])


@pytest.fixture(scope="module")
def saturated():
    return rt.simulate(SATURATING, [-3.3, *VALUES], 14, 300.0, seed=2)


@pytest.fixture(scope="module")
def curved(saturated):
    return rt.fit(saturated, SATURATING)


def test_coefficients_are_the_curve_at_its_knots(curved):
    assert curved.terms == ["baseline", *(f"smooth(inertia)[{knot}]" for knot in (1, 2, 4, 8))]
    at_knots = curved.curves().filter(pl.col("x").is_in([1.0, 2.0, 4.0, 8.0]))
    for column in ("estimate", "lower", "upper"):
        np.testing.assert_allclose(at_knots[column], curved.table()[column][1:])
    assert np.abs((curved.coef[1:] - VALUES) / np.sqrt(np.diag(curved.cov))[1:]).max() < 3
    assert "effective degrees of freedom" in curved.summary()
    assert "smooth(inertia)[1]" not in curved.summary()
    assert len(curved.plot().axes) == 1


def test_the_table_holds_the_basis(saturated, curved):
    table = rt.poisson_table(saturated, SATURATING, compact="unique")
    unpenalised = glm(table, curved.terms)
    assert np.abs((unpenalised.params - curved.coef) / unpenalised.bse).max() < 2
    expected = np.exp(table[curved.terms].to_numpy() @ curved.coef + table["log_exposure"].to_numpy())
    loglik = table["count"].to_numpy() @ table[curved.terms].to_numpy() @ curved.coef - expected.sum()
    assert loglik == pytest.approx(curved.loglik, rel=1e-9)


@pytest.mark.parametrize(
    "options",
    [{"random": True}, {"controls": 40}, {"cluster": "time"}, {"model": "actor"}, {"timing": "ordinal"}],
    ids=str,
)
@pytest.mark.slow
def test_the_other_static_fits_find_the_same_curve(saturated, curved, options):
    found = rt.fit(saturated, SATURATING, seed=1, **options).curves()
    usual = curved.curves()
    assert ((usual["lower"] <= found["estimate"]) & (found["estimate"] <= usual["upper"])).all()
    assert 0.7 < (found["upper"] - found["lower"]).sum() / (usual["upper"] - usual["lower"]).sum() < 1.5


@pytest.mark.slow
def test_bayesian_and_penalised_fits(saturated, curved):
    bayes = rt.fit_bayes(saturated, f"{SATURATING} + psABBA()", seed=1, draws=400)
    assert not bayes.warning
    usual = curved.curves()
    width = (usual["upper"] - usual["lower"]).to_numpy()
    for column in ("estimate", "lower", "upper"):
        assert (np.abs(bayes.curves()[column] - usual[column]).to_numpy() <= 0.2 * width).all()
    lasso = rt.fit_lasso(saturated, f"{SATURATING} + psABBA()")
    assert lasso.terms == ["baseline", "smooth(inertia)", "psABBA"]
    assert 0.6 < lasso.coef[1] < 1.05


@pytest.mark.parametrize(
    ("truth", "values", "formula"),
    [
        (SATURATING, VALUES, "smooth(inertia(window=10))"),
        (
            'inertia(memory="smooth", ages=(2, 10), scaling="log")',
            [0.9, 0.5, 0],
            'inertia(memory="smooth", scaling="log")',
        ),
    ],
)
@pytest.mark.slow
def test_a_shape_stays_while_its_strength_drifts(truth, values, formula, tmp_path):
    strength = np.linspace(0.4, 1.6, 20)
    events = rt.simulate(truth, np.column_stack([np.full(20, -3.6), np.outer(strength, values)]), 15, 400.0, seed=5)
    early = rt.fit_dynamic(events.between(None, 360), formula, batch=20)
    fit = early.update(events.between(360, None))
    assert len(fit.terms) == 2
    assert fit.curves().equals(early.curves())
    path = fit.states().filter(term=fit.terms[1])["estimate"].to_numpy()
    assert np.corrcoef(path, strength)[0, 1] > 0.95
    assert path[-1] > 2 * path[0]
    assert "strength" in fit.summary()
    assert len(fit.plot().axes) == 3

    fit.save(tmp_path / "model.remtide")
    loaded = rt.load(tmp_path / "model.remtide")
    assert loaded.curves().equals(fit.curves())
    forecast = fit.forecast(1, 50, seed=1).count_draws
    np.testing.assert_array_equal(loaded.forecast(1, 50, seed=1).count_draws, forecast)
    assert 0.6 < forecast.mean() / fit.batches()["events"][-1] < 1.6
    assert fit.backtest(first=19, draws=20, seed=1, compare=False).scores().height

    with zipfile.ZipFile(tmp_path / "model.remtide") as archive, zipfile.ZipFile(tmp_path / "bad.remtide", "w") as bad:
        description = json.loads(archive.read("model.json"))
        next(iter(description["specification"]["shapes"].values()))["coef"].pop()
        for name in archive.namelist():
            bad.writestr(name, json.dumps(description) if name == "model.json" else archive.read(name))
    with pytest.raises(rt.RemtideError, match="damaged"):
        rt.load(tmp_path / "bad.remtide")


@pytest.mark.slow
def test_the_command_writes_the_curves(saturated, curved, tmp_path, capsys):
    saturated.table().write_csv(tmp_path / "events.csv")
    period = ["--start", "0", "--end", "300"]
    main(
        [
            "fit",
            str(tmp_path / "events.csv"),
            "--static",
            "--formula",
            SATURATING,
            *period,
            "--json",
            "--out",
            str(tmp_path),
        ]
    )
    printed = pl.DataFrame(json.loads(capsys.readouterr().out)["curves"])
    for table in (printed, pl.read_csv(tmp_path / "curves.csv")):
        np.testing.assert_allclose(table["estimate"], curved.curves()["estimate"], atol=1e-6)
    assert "smooth(inertia) is a curve over inertia" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_each_term_can_have_its_own_half_life():
    formula = 'inertia(scaling="log", half_life={}) + reciprocity(scaling="log", half_life={})'
    events = rt.simulate(formula.format(1, 20), [-3.6, 0.9, 0.6], 10, n_events=2500, seed=1)
    fit = rt.fit(events, formula.format('"own"', '"own"'))
    inertia, reciprocity = fit.half_lives["inertia"], fit.half_lives["reciprocity"]
    assert inertia.lower < 1 < inertia.upper < reciprocity.lower < 20 < reciprocity.upper
    assert fit.half_life is None
    assert fit.n_parameters == 5
    for factors in ((1.05, 1), (0.95, 1), (1, 1.05), (1, 0.95)):
        near = formula.format(inertia.estimate * factors[0], reciprocity.estimate * factors[1])
        assert rt.fit(events, near).loglik < fit.loglik + 0.005
    assert "Estimated half-life of reciprocity" in fit.summary()


@pytest.mark.slow
def test_a_curve_in_a_count_whose_half_life_is_estimated():
    events = rt.simulate(
        "smooth(inertia(half_life=4), knots=(0, 1, 2, 5))", [-3.3, 0.9, 1.2, 1.3], 10, n_events=2500, seed=1
    )
    fit = rt.fit(events, 'smooth(inertia(half_life="estimate"), knots=5)', errors="robust")
    assert fit.half_life.lower < 4 < fit.half_life.upper
    assert fit.curve_df["smooth(inertia)"] > 1.5


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("smooth(psABBA())", {}, "only ever 0 or 1"),
        ("smooth(inertia(unique=True))", {}, "fewer than three"),
        ("smooth(inertia():reciprocity())", {}, "smooth takes one effect"),
        ("smooth(inertia(), k=5)", {}, "smooth takes one effect"),
        ("s(inertia())", {}, r"Only smooth\(\) and offset\(\)"),
        ("smooth(inertia()):smooth(reciprocity())", {}, "only one part"),
        ("offset(smooth(inertia()))", {}, "an offset is fixed"),
        ("smooth(inertia(), knots=2)", {}, "at least 3"),
        ("smooth(inertia(), knots=(1, 2, 3))", {}, "0 must be a knot"),
        ("smooth(inertia()) + inertia()", {}, r"'smooth\(inertia\)', 'inertia' are collinear"),
        ("smooth(baseline) + inertia()", {"timing": "ordinal"}, "same for every candidate"),
        ('smooth(context("hour"))', {}, "dates or time stamps"),
        ('smooth(inertia(memory="smooth"))', {}, "not both"),
        ('inertia(memory="smooth", window=3)', {}, "takes the place of"),
        ('inertia(memory="decay")', {}, "window or half_life"),
        ("inertia(ages=(1, 2))", {}, "Give that too"),
        ('inertia(memory="smooth", network="near")', {}, "no past events"),
        ('recencySendSender(memory="smooth")', {}, r"write smooth\(ageSendSender"),
    ],
)
def test_what_has_no_meaning_is_refused(formula, options, message):
    with pytest.raises(rt.RemtideError, match=message):
        rt.fit(random_network(1, count=90)[0], formula, **options)


@pytest.mark.slow
def test_knots_follow_skewed_values_whichever_their_sign():
    v = np.random.default_rng(0).random(40)
    actors = {"actor": range(40), "true": 8 * (v - 0.5) ** 2, "up": np.exp(10 * v), "down": -np.exp(10 * v)}
    events = rt.simulate('send("true")', [-5, 1], actors | {"stray": [99_999, *v[1:]]}, n_events=3000, seed=1)
    up, down = (rt.fit(events, f'smooth(send("{name}"))', errors="model") for name in ("up", "down"))
    assert up.loglik == pytest.approx(down.loglik, abs=1)
    assert up.curve_df["smooth(send_up)"] > 4
    with pytest.raises(rt.RemtideError, match="Mend any stray value"):
        rt.fit(events, 'smooth(send("stray"))')


def test_a_cycle_is_anchored_and_reported_where_it_was_observed():
    fit = rt.fit(rt.example_events().during_hours(20, 4), 'smooth(context("hour"))')
    curve = fit.curves()
    assert curve.filter(pl.col("x").is_between(4, 20, "none")).is_empty()
    assert (curve["upper"] - curve["lower"]).max() < 0.5
    assert curve.filter(lower=0, upper=0).height
    assert np.isnan(fit.plot().axes[0].lines[0].get_xdata()).sum() == 1


@pytest.mark.slow
def test_a_memory_of_few_events_in_short_bursts():
    calls = rt.read_events(study_file("social_evolution_calls.csv"))
    assert "at an age of" in rt.fit(calls, 'inertia(memory="smooth", scaling="log")').summary()
    assert "at an age of" in rt.fit(calls, 'otp(memory="smooth", scaling="log")').summary()


def test_other_refusals(saturated):
    with pytest.raises(rt.RemtideError, match="a dynamic fit gives every term"):
        rt.fit_dynamic(saturated, "smooth(baseline)", batch=30)
    with pytest.raises(rt.RemtideError, match="needs its knots listed"):
        rt.simulate("smooth(inertia())", [-3, 1])
