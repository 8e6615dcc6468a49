"""Many sequences: the pooled likelihood, effects that vary, and a path that they share."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from conftest import CASES, assert_same, glm, random_network, share_covered, study_file

import remtide as rt
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.groups import by_sender
from remtide.likelihoods.models import make_model
from remtide.likelihoods.pooled import likelihood_of

FORMULA = 'inertia(scaling="log", window=10) + psABBA()'
MEAN = np.array([-3.0, 0.3, 1.0])
SD = np.array([0.4, 0.25, 0.4])


def team_tables(seed, teams=12, sizes=(60, 200), sd=SD, actors=6):
    rng = np.random.default_rng(seed)
    truth = MEAN + sd * rng.normal(size=(teams, 3))
    tables = [
        rt.simulate(FORMULA, coef, actors, n_events=int(rng.integers(*sizes)), seed=int(rng.integers(2**31)))
        .table()
        .with_columns(team=pl.lit(team))
        for team, coef in enumerate(truth)
    ]
    return pl.concat(tables), truth


def teams_of(table, actors=6, **options):
    everyone = table.select("team").unique().join(pl.DataFrame({"actor": range(1, actors + 1)}), how="cross")
    return rt.read_events(table, sequence="team", actors=everyone, **options)


@pytest.fixture(scope="module")
def teams():
    table, _ = team_tables(1)
    conditions = {"team": range(12), "arm": ["control", "treated"] * 6, "size": np.linspace(-1, 1, 12)}
    return teams_of(table, sequences=conditions)


@pytest.fixture(scope="module")
def varied(teams):
    return rt.fit(teams, FORMULA, vary=True, start=0)


@pytest.fixture(scope="module")
def shared_path(teams):
    return rt.fit_dynamic(teams, FORMULA, batch=10, vary=True, start=0, end=60)


def test_two_files_are_two_histories():
    files = sorted(CASES.glob("sequence_*.csv"))
    apart = rt.fit(rt.read_events(files, sequence="file"), "1", start=0, end=5)
    assert apart.coef[0] == pytest.approx(-2.0149, abs=5e-5)
    assert 'give sequence="file"' in rt.read_events(files).summary()


@pytest.mark.parametrize("timing", ["interval", "ordinal"])
@pytest.mark.parametrize("options", [{}, {"directed": False}, {"tick": 1.0}, {"two_mode": True, "actors": 6}], ids=str)
def test_the_pooled_likelihood_is_the_sum_of_the_twins(options, timing):
    networks = [random_network(seed, **options) for seed in (1, 2, 3)]
    frames = {
        name: pl.concat([part(events).with_columns(team=pl.lit(at)) for at, (events, _) in enumerate(networks)])
        for name, part in {
            "source": lambda events: events.table(),
            "actors": lambda events: events.actor_table,
            "dyads": lambda events: events.dyad_table,
        }.items()
    }
    like = networks[0][0]
    events = rt.read_events(
        **frames,
        weight="weight",
        sequence="team",
        directed=like.directed,
        two_mode=like.roster.two_mode,
        resolution=options.get("tick"),
        context={"time": [0.0, 3.1], "heat": [0.5, 1.5]},
    )
    terms = ['inertia(scaling="std")', "psABAB()", 'difference("age", scaling="std")', 'tie("near"):context("heat")']
    pooled = likelihood_of(make_model(events, " + ".join(terms), timing=timing, start=1, end=9))
    coef = np.linspace(-0.3, 0.3, pooled.size)
    parts = [twin.evidence(terms, coef, 1, 9, timing == "ordinal", (3.1, 4, 5.25)) for _, twin in networks]
    expected = parts[0]
    for name in ("loglik", "gradient", "information"):
        setattr(expected, name, sum(getattr(part, name) for part in parts))
    assert_same(pooled.evaluate(coef), expected)


def test_each_sequence_has_its_own_period_and_one_without_events_still_counts():
    rows = {"time": [1, 2, 3, 101, 102], "from": list("ababa"), "to": list("babab"), "group": list("xxxyy")}
    periods = {"group": list("xyz"), "start": [0, 100, 0], "end": [10, 105, 5]}
    everyone = {"group": list("xxyyzz"), "actor": list("ababab")}
    fit = rt.fit(rt.read_events(rows, sequence="group", sequences=periods, actors=everyone), "1")
    assert fit.coef[0] == pytest.approx(np.log(5 / (2 * 20)))
    # Without those, each begins with its first event and closes with its last.
    assert rt.fit(rt.read_events(rows, sequence="group"), "1").coef[0] == pytest.approx(np.log(3 / (2 * 3)))


def test_a_category_that_one_sequence_lacks_is_still_coded_alike():
    rng = np.random.default_rng(1)
    rows = {
        "time": rng.random(600),
        "from": rng.integers(4, size=600),
        "to": rng.integers(4, size=600),
        "g": np.arange(600) % 2,
    }
    roles = pl.DataFrame({"g": np.arange(8) // 4, "actor": np.arange(8) % 4, "role": list("aabcbbcc")})
    table = rt.poisson_table(rt.read_events(rows, sequence="g", actors=roles), 'send("role")', compact="dyad")
    found = table.group_by("sequence", "sender").agg(pl.col("^send_role.*$").max()).sort("sequence", "sender")
    assert found["send_role[b]"].to_list() == [0, 0, 1, 0, 1, 1, 0, 0]


def test_attributes_of_sequences_interact_with_effects(teams):
    formula = 'inertia(scaling="log", window=10) * sequence("arm") + psABBA():sequence("size")'
    fit = rt.fit(teams, formula, errors="model")
    table = rt.poisson_table(teams, formula, compact="dyad")
    assert (
        table.group_by("sequence").agg(pl.col("sequence_arm[treated]").n_unique())["sequence_arm[treated]"].max() == 1
    )
    np.testing.assert_allclose(glm(table, fit.terms).params, fit.coef, atol=1e-6)
    assert rt.fit(teams, formula, vary=True).spread()["term"].to_list() == ["baseline", "inertia"]


def test_strata_are_not_shared_between_sequences(teams):
    table = rt.poisson_table(teams, FORMULA, timing="ordinal")
    assert table.group_by("stratum").agg(pl.col("sequence").n_unique())["sequence"].max() == 1
    assert table["stratum"].n_unique() == rt.fit(teams, FORMULA).n_events


def test_robust_errors_are_the_jackknife_over_sequences(teams):
    fit = rt.fit(teams, FORMULA, start=0)
    assert "how the 12 sequences differ" in str(fit)
    table = teams.table().rename({"sequence": "team"})
    left_out = [
        rt.fit(teams_of(table.filter(pl.col("team") != str(team))), FORMULA, start=0, errors="model").coef
        for team in range(12)
    ]
    jackknife = np.sqrt(11 * np.var(left_out, axis=0))
    assert (np.sqrt(np.diag(fit.cov)) > 0.85 * jackknife).all() and np.sqrt(fit.cov[0, 0]) < 1.5 * jackknife[0]


def test_the_marginal_likelihood_is_that_of_quadrature():
    table, _ = team_tables(3, teams=8, sizes=(10, 40))
    events = teams_of(table)
    fit = rt.fit(events, FORMULA, vary="psABBA", start=0, errors="model")
    sd = fit.spread()["sd"].item()
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    likelihoods = [whole_likelihood(part) for part in fit.model.parts]

    def by_node(coef):
        logliks = [[each.evaluate(coef + np.array([0, 0, sd * node])).loglik for node in nodes] for each in likelihoods]
        return np.array(logliks) + np.log(weights / weights.sum())

    def marginal(coef):
        return np.logaddexp.reduce(by_node(coef), axis=1).sum()

    assert fit.loglik == pytest.approx(marginal(fit.coef), abs=0.05)
    errors = np.sqrt(np.diag(fit.cov))
    slopes = [(marginal(fit.coef + step) - marginal(fit.coef - step)) / 0.02 for step in 0.01 * np.diag(errors)]
    assert np.abs(slopes).max() < 0.03
    posterior = np.exp(by_node(fit.coef) - np.logaddexp.reduce(by_node(fit.coef), axis=1, keepdims=True))
    own = fit.sequences()
    assert ((own["estimate"] - (fit.coef[2] + sd * posterior @ nodes)) / own["std_error"]).abs().max() < 0.05


def test_a_sequence_too_short_to_fit_alone_is_near_the_mean():
    table, _ = team_tables(1)
    short = pl.DataFrame({"time": [1.0, 2.0], "sender": ["1", "3"], "receiver": ["2", "4"], "team": 99})
    fit = rt.fit(teams_of(pl.concat([table, short], how="vertical_relaxed")), FORMULA, vary=True, start=0)
    own = fit.sequences().filter(sequence="99")
    assert (np.abs(own["estimate"].to_numpy() - fit.coef) < fit.spread()["sd"].to_numpy()).all()
    assert (own["std_error"].to_numpy() > 0.6 * fit.spread()["sd"].to_numpy()).all()


@pytest.mark.slow
def test_the_mean_the_spread_and_each_sequence_are_recovered():
    covered = []
    for seed in range(60):
        table, truth = team_tables(seed, teams=60, sizes=(15, 150))
        fit = rt.fit(teams_of(table), FORMULA, vary=True, start=0)
        covered.append(
            [share_covered(fit.table(), MEAN), share_covered(fit.sequences(), truth), share_covered(fit.spread(), SD)]
        )
    of_mean, of_sequences, of_spread = np.mean(covered, axis=0)
    assert 0.92 <= of_mean <= 0.98 and 0.92 <= of_sequences <= 0.98 and of_spread >= 0.92, np.mean(covered, axis=0)


def test_repeated_rows_do_not_pass_for_differences_between_sequences():
    table, _ = team_tables(2, teams=30, sd=0 * SD)
    thrice = teams_of(pl.concat([table] * 3))
    formula = "psABBA()"
    naive, robust = (rt.fit(thrice, formula, vary="psABBA", errors=errors).spread() for errors in ("model", "auto"))
    assert naive["lower"].item() > 0.1 and robust["lower"].item() < 0.03


@pytest.mark.parametrize("model", ["tie", "actor", "receiver"])
def test_the_senders_likelihoods_add_up_to_the_whole(model):
    events, _ = random_network(1)
    whole = whole_likelihood(make_model(events, 'inertia(scaling="std") + indegreeReceiver(window=3)', model=model))
    groups, senders = by_sender(whole)
    coef = np.linspace(-0.2, 0.3, whole.size)
    parts = groups.map(lambda likelihood, _: likelihood.evaluate(coef), senders)
    assert_same(sum(parts[1:], parts[0]), whole.evaluate(coef))


def senders_who_differ(seed, actors=30):
    rng = np.random.default_rng(seed)
    own = rng.normal(0, 0.5, actors)
    table = {"actor": range(actors), "own": own}
    formula = 'reciprocity(scaling="log", window=10) + offset(reciprocity(scaling="log", window=10):send("own"))'
    return rt.simulate(formula, [0.3, 0.5], table, 150, seed, model="actor"), own


def test_effects_that_vary_by_sender_are_used_for_scores(tmp_path):
    events, own = senders_who_differ(1)
    formula = 'reciprocity(scaling="log", window=10)'
    fit = rt.fit(events, formula, model="receiver", vary=True, vary_by="sender", end=120)
    table = fit.senders()
    assert np.corrcoef(table["estimate"], own[table["sender"].cast(int)])[0, 1] > 0.7
    assert fit.score().loglik > rt.fit(events, formula, model="receiver", end=120).score().loglik
    fit.save(tmp_path / "fit.remtide")
    assert rt.load(tmp_path / "fit.remtide").score().loglik == pytest.approx(fit.score().loglik)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["receiver", "actor"])
def test_the_senders_own_effects_are_recovered(model):
    covered = []
    for seed in range(30):
        events, own = senders_who_differ(seed)
        table = rt.fit(
            events, 'reciprocity(scaling="log", window=10)', model=model, vary="reciprocity", vary_by="sender"
        ).senders()
        covered.append(share_covered(table, 0.5 + own[table["sender"].cast(int)]))
    assert 0.92 <= np.mean(covered) <= 0.98


def test_an_executor_gives_the_same_fit(teams, varied):
    with ThreadPoolExecutor(2) as executor:
        assert rt.fit(teams, FORMULA, vary=True, start=0, executor=executor).sequences().equals(varied.sequences())


def test_each_sequence_is_checked_and_simulated_under_its_own_effects(varied):
    waits = varied.residuals()
    assert waits.group_by("sequence").agg(pl.col("wait").mean())["wait"].to_numpy() == pytest.approx(1, abs=0.15)
    assert varied.checks().height == 5 and varied.residuals("ranks", 50).height == 50
    again = varied.simulate(seed=1)
    counts = [each.table().group_by("sequence").len().sort("sequence")["len"] for each in (varied.events, again)]
    assert np.corrcoef(counts)[0, 1] > 0.7 and rt.fit(again, FORMULA).n_events == len(again)
    checks = varied.goodness_of_fit(30, seed=1)
    assert checks.table()["sequence"].n_unique() == 12 and checks.agreement()["inside"].mean() > 0.9


def test_scores_are_of_later_events_or_of_other_sequences(teams):
    ordinal = rt.fit(teams, FORMULA, timing="ordinal", start=0, end=20)
    assert ordinal.score(0, 20, among="dyads").loglik == pytest.approx(ordinal.loglik)
    assert ordinal.score().n_events == len(teams) - ordinal.n_events and "also fitted" not in str(ordinal.score())
    others = teams_of(team_tables(2, teams=3)[0].with_columns(pl.col("team") + 100))
    assert ordinal.score(events=others).table()["sequence"].unique().sort().to_list() == ["100", "101", "102"]
    assert ordinal.predict(top=2).height == 24 and ordinal.predict("1", 5, sequence=3)[
        "probability"
    ].sum() == pytest.approx(1)


@pytest.mark.parametrize("kind", ["varied", "shared_path"])
def test_it_is_saved_whole(kind, request, tmp_path):
    fit = request.getfixturevalue(kind)
    fit.save(tmp_path / "fit.remtide")
    loaded = rt.load(tmp_path / "fit.remtide")
    assert str(loaded) == str(fit) and loaded.sequences().equals(fit.sequences())
    assert loaded.simulate(1).table().equals(fit.simulate(1).table())


@pytest.mark.parametrize("risk_set", ["active", "listed"])
def test_each_sequence_has_its_own_risk_set(teams, risk_set, tmp_path):
    listed = teams.table().select("sequence", "sender", "receiver").unique()
    fit = rt.fit(teams, FORMULA, risk_set=listed if risk_set == "listed" else risk_set)
    assert f"risk set of {listed.height} dyads" in str(fit)
    fit.save(tmp_path / "fit.remtide")
    assert rt.load(tmp_path / "fit.remtide").residuals().equals(fit.residuals())


@pytest.mark.parametrize("feedback", ["bounded", "free"])
def test_a_sequence_is_forecast_at_its_own_rate(shared_path, feedback):
    own = shared_path.sequences().filter(term="baseline").sort("estimate")["sequence"]
    slow, fast = (
        shared_path.forecast(2, 100, 1, sequence=own[at], feedback=feedback).counts()["median"][0] for at in (0, -1)
    )
    assert 0 < slow < fast


def drifting_teams(seed, teams=20, wandering=0.0):
    """Each begins on another day. The pace falls and reciprocation rises over the hour that it lasts."""
    rng = np.random.default_rng(seed)
    path = np.column_stack([np.log(np.linspace(0.002, 0.001, 12)), np.linspace(0.3, 1.5, 12)])
    deviations = rng.normal(0, 0.3, (teams, 2))
    path += np.random.default_rng([seed, 1]).normal(0, wandering, path.shape).cumsum(axis=0)
    starts = [np.datetime64("2024-01-01") + np.timedelta64(int(30 * team), "h") for team in range(teams)]
    tables = [
        rt.simulate("psABBA()", path + own, 6, start + np.timedelta64(1, "h"), int(rng.integers(2**31)), start=start)
        .table()
        .with_columns(team=pl.lit(team))
        for team, (own, start) in enumerate(zip(deviations, starts, strict=True))
    ]
    periods = {
        "team": range(teams),
        "start": [str(each) for each in starts],
        "end": [str(each + np.timedelta64(1, "h")) for each in starts],
    }
    return teams_of(pl.concat(tables), sequences=periods), path


def test_the_sequences_share_a_path_over_the_time_since_each_began():
    events, path = drifting_teams(1)
    fit = rt.fit_dynamic(events, "psABBA()", batch="5m", vary=True)
    assert fit.batches()["start"].to_list() == list(range(0, 3600, 300)) and fit.batches()["events"].sum() == len(
        events
    )
    assert fit.variation().filter(term="psABBA")["p_value"].item() < 0.01
    np.testing.assert_allclose(fit.states().filter(term="psABBA")["estimate"], path[:, 1], atol=0.3)


@pytest.mark.slow
def test_the_bands_hold_the_shared_path():
    """It wanders, since the bands about a straight line are wider than they need be, as in any dynamic fit."""
    covered = []
    for seed in range(30):
        events, path = drifting_teams(seed, wandering=0.15)
        covered.append(share_covered(rt.fit_dynamic(events, "psABBA()", batch="5m", vary=True).states(), path))
    assert 0.92 <= np.mean(covered) <= 0.98, np.mean(covered)


def actors_who_differ(seed):
    rng = np.random.default_rng(seed)
    table = {"actor": range(25), "out": rng.normal(0, 0.6, 25), "into": rng.normal(0, 0.4, 25)}
    path = np.column_stack([np.linspace(-4.6, -4.2, 15), np.linspace(0, 0.6, 15)])
    formula = 'reciprocity(scaling="log", window=10)'
    return (
        rt.simulate(f'{formula} + offset(send("out")) + offset(receive("into"))', path, table, 300, seed),
        formula,
        path,
        table,
    )


def test_actors_have_their_own_effects_in_a_dynamic_fit(tmp_path):
    events, formula, _, table = actors_who_differ(1)
    fit = rt.fit_dynamic(events.between(None, 280), formula, 20, random=True, start=0)
    senders = fit.random_effects().filter(role="sender")
    assert np.corrcoef(senders["estimate"], table["out"][senders["actor"].cast(int)])[0, 1] > 0.95
    assert fit.residuals()["wait"].std() == pytest.approx(1, abs=0.08)
    fit.save(tmp_path / "fit.remtide")
    updated = rt.load(tmp_path / "fit.remtide").update(events.between(280, None))
    assert updated.random_sd == fit.random_sd and updated.batches().height == 15
    busiest = updated.forecast(1, 100, 1, feedback="free").actors().sort("mean")["actor"][-1]
    assert table["out"][int(busiest)] > 0.5


@pytest.mark.slow
def test_the_bands_hold_with_random_effects():
    covered = []
    for seed in range(40):
        events, formula, path, _ = actors_who_differ(seed)
        covered.append(share_covered(rt.fit_dynamic(events, formula, 20, random=True).states(), path))
    assert 0.92 <= np.mean(covered) <= 0.98, np.mean(covered)
    assert "dynamic" in rt.fit_dynamic(events, formula, 20, random=True).backtest(first=12, draws=20, seed=1).models


@pytest.mark.slow
def test_the_other_kinds_of_fit_take_sequences(teams, varied, shared_path, tmp_path):
    pooled = rt.fit(teams, FORMULA, start=0)
    for static, vary in ((pooled, None), (varied, True)):
        bayes = rt.fit_bayes(teams, FORMULA, "normal", 1, vary=vary, start=0, draws=300)
        assert (np.abs(bayes.coef - static.coef) < 0.5 * static.table()["std_error"].to_numpy()).all()
    np.testing.assert_allclose(bayes.sequences()["estimate"], varied.sequences()["estimate"], atol=0.05)
    assert rt.fit(teams, 'inertia(scaling="log", half_life="estimate")').half_life.estimate > 0
    assert rt.fit(teams, "smooth(inertia(window=10)) + psABBA()", vary=True).curves().height
    assert rt.fit(teams).terms and rt.describe(teams).facts["dyads"] == 360
    assert rt.compare(pooled, varied)["p_value"][1] < 0.001
    for cluster in ("sequence", "time", "sender"):
        assert rt.fit(teams, FORMULA, cluster=cluster).errors == "robust"
    for name, each in {"bayes": bayes, "dynamic": shared_path}.items():
        page = rt.write_report(each, tmp_path / name).read_text()
        assert "could not be made" not in page and (tmp_path / name / "forest.png").exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda teams: rt.fit(rt.example_events(), "inertia()", vary=True), "are one history"),
        (lambda teams: rt.fit(teams, FORMULA, vary="inertai"), "Did you mean 'inertia'"),
        (
            lambda teams: rt.fit(teams, 'sequence("size")', vary="sequence_size"),
            "already says how the sequences differ",
        ),
        (lambda teams: rt.fit(teams, FORMULA, random=True), "actors of one network"),
        (lambda teams: rt.fit(teams, FORMULA).sequences(), "No effect varies"),
        (lambda teams: rt.fit(teams, FORMULA).predict("1"), "Say which is meant"),
        (lambda teams: rt.fit(teams, FORMULA).update(teams), "no one present"),
        (lambda teams: rt.fit(rt.example_events(), vary=True, vary_by="sender"), "all senders compete"),
        (lambda teams: rt.fit_lasso(teams, FORMULA), "no one time"),
    ],
)
def test_what_has_no_meaning_is_refused(teams, call, message):
    with pytest.raises(rt.RemtideError, match=message):
        call(teams)


def test_turn_taking_is_strong_in_every_radio_network():
    events = rt.read_events(
        study_file("wtc_calls.csv.gz"), "number", sequence="network", actors=study_file("wtc_actors.csv")
    )
    fit = rt.fit(events, "psABBA() + rrankReceive()", timing="ordinal", vary=True)
    assert fit.sequences().filter(term="psABBA")["lower"].to_numpy().min() > 2 and fit.sequences().height == 34


@pytest.mark.slow
@pytest.mark.parametrize("vary", [None, ["psABBA"]], ids=str)
def test_random_attributes_of_real_sequences_are_seldom_significant(vary):
    calls = pl.read_csv(study_file("wtc_calls.csv.gz")).drop_nulls().filter(pl.col("number") < 250)
    names = calls["network"].unique().sort()
    rng = np.random.default_rng(1)
    p_values = []
    for _ in range(30):
        table = {"network": names} | {f"x{k}": rng.normal(size=len(names)) for k in range(2)}
        events = rt.read_events(calls, "number", "source", "recipient", sequence="network", sequences=table)
        fit = rt.fit(events, 'psABBA() + psABBA():sequence("x0") + psABBA():sequence("x1")', "ordinal", vary=vary)
        p_values += fit.table()["p_value"][1:].to_list()
    assert np.mean(np.array(p_values) < 0.05) <= 0.12


def test_with_few_sequences_a_term_that_does_not_vary_keeps_errors_that_allow_for_unequal_actors():
    rng = np.random.default_rng(1)
    tables, actors = [], []
    for team in range(4):
        own = pl.DataFrame(
            {"actor": [f"a{k}" for k in range(20)], "x": rng.normal(size=20), "hidden": rng.normal(size=20)}
        )
        events = rt.simulate('receive("hidden") + psABBA()', [-4, 1.0, 2.0], own, n_events=600, seed=team)
        tables.append(events.table().with_columns(team=team))
        actors.append(own.with_columns(team=team))
    events = rt.read_events(pl.concat(tables), sequence="team", actors=pl.concat(actors))
    pooled, varying = (
        rt.fit(events, 'receive("x") + psABBA()', "ordinal", errors="robust", vary=vary).table().row(0, named=True)
        for vary in (None, "psABBA")
    )
    assert varying["std_error"] == pytest.approx(pooled["std_error"], rel=0.2)
    assert varying["std_error"] > 3 * varying["model_error"]
