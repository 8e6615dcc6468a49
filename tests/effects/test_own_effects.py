"""Effects that users define: as arithmetic on the catalogue, and as plain functions of the history."""

import json
import runpy

import numpy as np
import polars as pl
import pytest
from conftest import assert_same, random_network
from scipy import sparse

import remtide as rt
from remtide.cli import main
from remtide.effects.declaration import effect as declare
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.models import make_model

pytestmark = pytest.mark.usefixtures("own_effects")
CUTS = [*np.arange(0, 25, 0.25), 3.1]
MEMORIES = ["", "window=(1, 3.25)", "half_life=1.5", 'type="call"']


def held_to_the_twin(events, twin, formula, column, timing="interval"):
    likelihood = whole_likelihood(make_model(events, formula, timing, 1.0, 7.0))
    coef = np.array([-1.0, 0.1][timing == "ordinal" :])
    expected = twin.evidence([column], coef, 1.0, 7.0, timing == "ordinal", CUTS)
    for _ in range(2):
        assert_same(likelihood.evaluate(coef), expected)


def ratio(x, y):
    return np.divide(x, y, out=np.zeros(np.shape(x)), where=y != 0) if isinstance(x, np.ndarray) else x / y


# Each takes inertia, reciprocity, the sender's out-degree, the receiver's age and the heat, as statistics or matrices.
ARITHMETIC = {
    "difference": lambda w, back, sent, age, heat: abs(w - back),
    "share": lambda w, back, sent, age, heat: ratio(np.minimum(w, back), sent),
    "sum": lambda w, back, sent, age, heat: sum([2 * w, sent / 3, -age]) + heat,
    "crossed": lambda w, back, sent, age, heat: np.maximum(sent, age) * np.exp(-w),
    "bent": lambda w, back, sent, age, heat: np.log1p(w + sent) - np.sqrt(back) * heat**2,
    "compared": lambda w, back, sent, age, heat: (
        1.0 * (w > back) + (w == 0) * (age <= 1.5) + np.float64(2) * (sent != 0)
    ),
    "powers": lambda w, back, sent, age, heat: (w - back) ** 3 / 20 + (1 + sent) ** -0.5 + 1 / (2 + w),
    "scalar": lambda w, back, sent, age, heat: np.log1p(heat) * 2,
}


@pytest.mark.parametrize("name", ARITHMETIC)
@pytest.mark.slow
@pytest.mark.bounds_checked
def test_arithmetic_against_the_twin(name):
    @rt.effect
    def mine(effects):
        counts = effects.inertia(), effects.reciprocity(), effects.outdegreeSender()
        return ARITHMETIC[name](*counts, effects.receive("age"), effects.context("heat"))

    for seed, memory in enumerate([*MEMORIES, 'network="near"']):
        events, twin = random_network(seed, count=24, tick=float(seed == 1))

        def column(read, memory=memory):
            counts = (read(f"{effect}({memory})") for effect in ("inertia", "reciprocity", "outdegreeSender"))
            return ARITHMETIC[name](*counts, read('receive("age")'), read('context("heat")'))

        held_to_the_twin(events, twin, f"mine({memory})", column)


@pytest.mark.parametrize("scaling", ["log", "sqrt", "std"])
def test_a_scaling_applies_to_the_whole(scaling):
    @rt.effect
    def both(effects):
        return effects.outdegreeSender() + effects.indegreeSender()

    events, twin = random_network(2, count=24)
    options = f'scaling="{scaling}", half_life=2'
    held_to_the_twin(events, twin, f'both({options}):tie("near")', f'totaldegreeSender({options}):tie("near")')


def test_sparse_parts_make_a_sparse_effect():
    @rt.effect
    def balance(effects):
        return (effects.inertia() > 1) * effects.outdegreeSender() * effects.indegreeReceiver()

    assert not make_model(random_network(0)[0], "balance()").specification.terms[1].is_dense


def test_options_levels_and_a_part_with_its_own_memory():
    @rt.effect
    def bursts(effects, least=2):
        lately = effects.inertia(window=1) >= least
        return {level: lately * effects.inertia() * each for level, each in effects.send("team", True).items()}

    events, _ = random_network(4, count=60)
    found = rt.statistics(events, "bursts(least=1, window=3)")
    parts = rt.statistics(events, 'inertia(window=1) + inertia(window=3) + send("team")')[:, 3:].to_numpy().T
    assert found.columns[3:] == ["bursts[1]"]
    np.testing.assert_allclose(found[:, 3], (parts[0] >= 1) * parts[1] * parts[2])


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.slow
@pytest.mark.bounds_checked
def test_functions_of_the_history_against_the_twin(memory):
    @rt.effect_of_history
    def back(history):
        return history.matrix().T * history.attribute("age") * history.attribute("heat") + history.attribute("near")

    @rt.effect_of_history
    def counted(history):
        return sparse.coo_array((history.weight, (history.sender, history.receiver)), (history.n_actors,) * 2)

    @rt.effect_of_history(of="receiver")
    def received(history, times=1):
        return times * np.bincount(history.receiver, history.weight, history.n_actors)

    def of_back(read):
        return read(f'reciprocity({memory}):receive("age"):context("heat")') + read('tie("near")')

    for seed, timing in enumerate(("interval", "ordinal")):
        events, twin = random_network(seed, count=24, tick=float(seed))
        held_to_the_twin(events, twin, f"back({memory})", of_back, timing)
        held_to_the_twin(events, twin, f'counted(scaling="log", {memory})', f'inertia(scaling="log", {memory})', timing)
        held_to_the_twin(
            events, twin, f'received(3, "std", {memory})', f'indegreeReceiver(scaling="std", {memory})', timing
        )


DEFINITIONS = {
    "arithmetic": "import remtide as rt\nK = {}\n@rt.effect\ndef mine(effects):\n    return K * effects.inertia()\n",
    "function": "import remtide as rt\nK = {}\n@rt.effect_of_history\ndef mine(past):\n    return K * past.matrix()\n",
}
MINE = 'mine(scaling="log", window=10)'
BUILT_IN = 'inertia(scaling="log", window=10)'


def define(folder, text):
    path = folder / f"effects_{len(list(folder.iterdir()))}.py"
    path.write_text(text)
    runpy.run_path(str(path))
    return path


@pytest.mark.parametrize("kind", DEFINITIONS)
@pytest.mark.slow
def test_an_own_effect_works_wherever_a_built_in_one_does(kind, tmp_path):
    define(tmp_path, DEFINITIONS[kind].format(1))
    events = rt.simulate(MINE, [-3, 0.6], 8, 100.0, seed=1)
    mine, built_in = rt.fit(events, MINE), rt.fit(events, BUILT_IN)
    np.testing.assert_allclose(mine.coef, built_in.coef, rtol=1e-9)
    assert abs(mine.coef[1] - 0.6) < 3 * np.sqrt(mine.cov[1, 1])
    np.testing.assert_allclose(*(rt.poisson_table(events, each, compact="dyad")[:, 3:] for each in (MINE, BUILT_IN)))
    np.testing.assert_allclose(
        *(rt.fit_bayes(events, each, "normal", 1, draws=50, tune=50, chains=1).coef for each in (MINE, BUILT_IN)),
        atol=0.05,
    )
    memories = (f'{name}(memory="smooth", ages=(3, 10))' for name in ("mine", "inertia"))
    np.testing.assert_allclose(*(rt.fit(events, each).coef for each in memories), rtol=1e-6)

    early = [rt.fit_dynamic(events.between(None, 80), each, batch=10) for each in (MINE, BUILT_IN)]
    fits = [fit.update(events.between(80, None)) for fit in early]
    np.testing.assert_allclose(*(fit.states()["estimate"] for fit in fits), rtol=1e-5)
    for feedback in ("bounded", "held"):
        means = [fit.forecast(1, 60, seed=1, feedback=feedback).count_draws.mean() for fit in fits]
        assert means[0] == pytest.approx(means[1], rel=0.15)


@pytest.mark.parametrize("kind", DEFINITIONS)
@pytest.mark.slow
def test_a_saved_model_keeps_to_its_definition(kind, tmp_path, own_effects, capsys):
    script = define(tmp_path, DEFINITIONS[kind].format(1))
    fit = rt.fit_dynamic(rt.simulate(BUILT_IN, [-3, 0.6], 6, 60.0, seed=1), MINE, batch=10)
    saved = tmp_path / "model.remtide"
    fit.save(saved)
    forecast = fit.forecast(1, 10, seed=1, remove=["1"]).count_draws

    define(tmp_path, DEFINITIONS[kind].format(0.5))
    with pytest.raises(rt.RemtideError, match="not defined as it was"):
        rt.load(saved)
    np.testing.assert_array_equal(fit.forecast(1, 10, seed=1, remove=["1"]).count_draws, forecast)

    define(tmp_path, DEFINITIONS[kind].format(1).replace("    return", '    """Words."""\n    # More.\n    return'))
    assert rt.load(saved).states().equals(fit.states())

    del own_effects["mine"]
    with pytest.raises(rt.RemtideError, match="'mine', which is not defined"):
        rt.load(saved)
    main(["simulate", str(saved), "--effects", str(script), "--json"])
    assert json.loads(capsys.readouterr().out)


def test_a_count_that_has_just_begun_to_fade_compares_as_a_whole_number():
    @rt.effect
    def fresh(effects):
        return (effects.inertia() >= 1) & ~(effects.inertia() > 50) | (2 ** effects.inertia() < 0)

    table = rt.statistics(rt.example_events(), 'fresh(half_life="1d") + psABAB()', end="2024-01-08")
    assert table.filter(psABAB=1)["fresh"].min() == 1


def test_an_actor_who_has_not_yet_entered_needs_no_value():
    @rt.effect_of_history(of="sender")
    def own_age(history):
        return history.attribute("age")

    actors = {"actor": list("abc"), "time": [0, 0, 3], "enter": [0, 0, 3], "age": [1, 2, 4]}
    events = rt.read_events({"time": [1, 2, 4], "sender": list("abc"), "receiver": list("baa")}, actors=actors)
    table = rt.statistics(events, 'own_age() + send("age")')
    assert table["own_age"].to_list() == table["send_age"].to_list()


def test_a_built_in_name_is_refused():
    def inertia(effects):
        return effects.reciprocity()

    def smooth(history):
        return history.matrix()

    for attempt in (
        lambda: rt.effect(inertia),
        lambda: rt.effect_of_history(smooth),
        lambda: declare("otp", "x", "d")(inertia),
    ):
        with pytest.raises(rt.RemtideError, match="is built in"):
            attempt()


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (lambda effects: min(effects.inertia(), 3), "", "np.minimum"),
        (lambda effects: np.sin(effects.inertia()), "", "does not take np.sin"),
        (lambda effects: effects.inertia() - 1, 'scaling="log"', "may be negative"),
        (lambda effects: effects.recip(), "", "Did you mean 'reciprocity'"),
        (lambda effects: effects.inertia(scaling="std"), "", "to the whole effect"),
        (lambda effects: effects.send("age"), "window=2", "no part of this effect"),
        (lambda effects: effects.inertia() * effects.FEtype()["mail"], "", "in the formula"),
        (lambda effects: 3, "", "must return a statistic"),
        (lambda effects: 1 / 0, "", "ZeroDivisionError"),
    ],
)
def test_mistakes_in_arithmetic_are_named(body, options, message):
    @rt.effect
    def mine(effects):
        return body(effects)

    with pytest.raises(rt.RemtideError, match=message):
        rt.fit(random_network(0)[0], f"mine({options})")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda history: history.matrix()[0], r"shape \(5,\), and \(5, 5\) is needed"),
        (lambda history: history.matrix() + np.nan, "not a finite number"),
        (lambda history: -history.matrix(), "negative value"),
        (lambda history: np.triu(history.matrix()), "must be symmetric"),
        (lambda history: history.time[-1], "With 0 events in its memory, the effect mine failed: IndexError"),
        (lambda history: history.weight.fill(0), "read-only"),
        (lambda history: history.attribute("agee"), "Did you mean 'age'"),
    ],
)
def test_mistakes_in_a_function_are_named(body, message):
    @rt.effect_of_history
    def mine(history):
        return body(history)

    with pytest.raises(rt.RemtideError, match=message):
        rt.fit(random_network(0, directed=False)[0], 'mine(scaling="log")')


def test_a_function_reads_an_attribute_of_its_sequence():
    @rt.effect_of_history
    def by_size(history):
        return history.matrix() * history.attribute("size")

    table = rt.example_events().table()[:200].with_columns(team=pl.int_range(200) % 2)
    events = rt.read_events(table, sequence="team", sequences={"sequence": [0, 1], "size": [1.0, 2.0]})
    assert rt.fit(events, "by_size()").loglik == pytest.approx(rt.fit(events, 'inertia():sequence("size")').loglik)
