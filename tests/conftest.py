import copy
import functools
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, settings
from twin import Twin

import remtide as rt
from remtide.cli import main
from remtide.effects.catalogue import CATALOGUE

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

DATA = Path(__file__).parent / "files"
CASES = DATA / "cases"
ROOT = Path(__file__).parent.parent
LOG_PAIR = 'inertia(scaling="log", window=10) + reciprocity(scaling="log", window=10)'

# The others need durations, messages or sequences, and have twins and simulations of their own.
OF_PLAIN_EVENTS = {
    name: effect for name, effect in CATALOGUE.items() if effect.family not in ("lasting", "set") and name != "sequence"
}


def study_file(name):
    """A file of other people's data, which the project does not hold."""
    path = Path(os.environ.get("REMTIDE_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip(f"{path.name} is third-party data; set REMTIDE_DATA to the folder that holds it")
    return path


def reference_events(case, weighted=False, **options):
    return rt.read_events(
        DATA / f"{case}_events.csv",
        actors=DATA / f"{case}_actors.csv",
        weight="weight" if weighted else None,
        **options,
    )


def random_network(seed, actors=5, count=30, directed=True, tick=0.0, two_mode=False, self_loops=False, spells=None):
    """Events with ties, weights, types and changing attributes, as remtide reads them and as the twin does."""
    spells = spells and tuple(map(tuple, spells))
    events, twin = _random_network(seed, actors, count, directed, tick, two_mode, self_loops, spells)
    return events, copy.copy(twin)


# Reading one takes longer than most comparisons with it, and hundreds of tests use the same few.
@functools.cache
def _random_network(seed, actors, count, directed, tick, two_mode, self_loops, spells):
    rng = np.random.default_rng(seed)
    times = np.sort(rng.integers(1, 2 * count // 3, count)) * (tick or 0.5)
    senders = rng.integers(actors // 2 if two_mode else actors, size=count)
    receivers = (
        rng.integers(actors // 2, actors, count)
        if two_mode
        else (senders + rng.integers(not self_loops, actors, count)) % actors
    )
    if not directed:
        senders, receivers = np.minimum(senders, receivers), np.maximum(senders, receivers)
    enter, leave = np.array(spells or (np.full(actors, -1.0), np.full(actors, 1e3)))
    rows = list(
        zip(
            times,
            senders,
            receivers,
            rng.uniform(0.5, 2, count).round(2),
            rng.choice(["call", "mail"], count),
            strict=True,
        )
    )
    rows = [row for row in rows if all(enter[actor] <= row[0] < leave[actor] for actor in row[1:3])]
    names, ages, team = [f"a{k:02}" for k in range(actors)], rng.uniform(0, 3, (2, actors)), np.arange(actors) % 2
    near = rng.uniform(0, 2, (2, actors, actors)) * (rng.random((actors, actors)) < 0.4) * ~np.eye(actors, dtype=bool)
    near = near if directed else near + near.transpose(0, 2, 1)
    allowed = (
        np.outer(*[np.arange(actors) < actors // 2, np.arange(actors) >= actors // 2])
        if two_mode
        else ~np.eye(actors, dtype=bool) | self_loops
    )
    near = near * allowed
    actor_table = pl.DataFrame(
        [
            (names[k], when, ages[at, k], team[k], enter[k], leave[k], "sender" if k < actors // 2 else "receiver")
            for at, when in enumerate((0.0, 4.0))
            for k in range(actors)
        ],
        ["actor", "time", "age", "team", "enter", "leave", "mode"],
        orient="row",
    )
    dyad_table = pl.DataFrame(
        [
            (names[i], names[j], when, near[at, i, j])
            for at, when in enumerate((0.0, 5.25))
            for i, j in np.argwhere(allowed)
            if near[:, i, j].any() or i + 1 == j
        ],
        ["sender", "receiver", "time", "near"],
        orient="row",
    )
    frame = pl.DataFrame(
        [(float(t), names[i], names[j], float(w), str(kind)) for t, i, j, w, kind in rows],
        ["time", "sender", "receiver", "weight", "type"],
        orient="row",
    )
    events = rt.read_events(
        frame,
        weight="weight",
        type="type",
        directed=directed,
        resolution=tick or None,
        two_mode=two_mode,
        self_loops=self_loops,
        actors=actor_table if spells else actor_table.drop("enter", "leave"),
        dyads=dyad_table,
        context={"time": [0.0, 3.1], "heat": [0.5, 1.5]},
    )
    attributes = {
        "age": lambda time: ages[int(time >= 4)],
        "team": lambda time: team,
        "near": lambda time: near[int(time >= 5.25)],
        "heat": lambda time: 0.5 + (time >= 3.1),
    }

    def at_risk(time):
        present = (enter <= time) & (time < leave)
        return allowed & np.outer(present, present)

    return events, Twin(rows, actors, directed, tick, at_risk, attributes, ("call", "mail"))


def glm(table, terms, **options):
    import statsmodels.api as sm

    x = table[terms].to_numpy()
    return sm.GLM(table["count"].to_numpy(), x, sm.families.Poisson(), offset=table["log_exposure"].to_numpy()).fit(
        tol=1e-13, **options
    )


def share_covered(table, truth):
    """Of the table's intervals, by the truth in the order of its rows."""
    truth = np.ravel(truth)
    return np.mean((table["lower"].to_numpy() <= truth) & (truth <= table["upper"].to_numpy()))


def assert_same(found, expected):
    size = np.abs(expected.information).max() + np.abs(expected.gradient).max() + 1
    assert found.loglik == pytest.approx(expected.loglik, rel=1e-9, abs=1e-9)
    np.testing.assert_allclose(found.gradient, expected.gradient, rtol=1e-8, atol=1e-9 * size)
    np.testing.assert_allclose(found.information, expected.information, rtol=1e-8, atol=1e-9 * size)


@pytest.fixture
def run(capsys):
    def command(*arguments):
        try:
            main([str(argument) for argument in arguments])
            code = 0
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return command


@pytest.fixture
def own_effects():
    """The catalogue, which is put back as it was after the test."""
    before = dict(CATALOGUE)
    yield CATALOGUE
    CATALOGUE.clear()
    CATALOGUE.update(before)


@pytest.fixture(scope="session")
def plain():
    return reference_events("plain")


@pytest.fixture(scope="session")
def drifting():
    """Thirty batches of 10 units in which inertia rises."""
    truth = np.column_stack([np.full(30, -3.3), np.linspace(0, 0.8, 30), np.full(30, 0.2)])
    return rt.simulate(LOG_PAIR, truth, actors=15, end=300.0, seed=3), truth


@pytest.fixture(scope="session")
def learned(drifting):
    return rt.fit_dynamic(drifting[0], LOG_PAIR, batch=10)


ATTRIBUTES = 'send("x") + receive("x") + same("group")'


def office(seed, actors=30, messages=1200, copies=1, spread=0.0, step=0.0, **options):
    """Messages over 20 units of time, on which the attributes have no effect.

    Each is written `copies` times. Actors' log activities have the sd `spread`. From half-way on, a share `step` of
    the messages between the groups is dropped.
    """
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(0, spread, (2, actors))
    senders, receivers = (rng.choice(actors, messages, p=weights / weights.sum()) for weights in activity)
    times = rng.uniform(0, 20, messages)
    kept = (times < 10) | (senders % 2 == receivers % 2) | (rng.random(messages) >= step)
    frame = pl.DataFrame({"time": times, "sender": senders, "receiver": receivers}).filter(kept)
    table = {"actor": range(actors), "x": rng.normal(size=actors), "group": np.arange(actors) % 2}
    return rt.read_events(pl.concat([frame] * copies), actors=table, **options).between(0, 20)
