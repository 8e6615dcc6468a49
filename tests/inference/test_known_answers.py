"""The default errors on bursts and on real messages, where the answer is known.

benchmarks/errors_study.py is the full study.
"""

import numpy as np
import polars as pl
import pytest
from conftest import ATTRIBUTES, office, share_covered, study_file

import remtide as rt

pytestmark = pytest.mark.slow


def effects(table):
    return table.filter(pl.col("term").is_in(["send_x", "receive_x", "same_group"]))


def with_random_attributes(events, rng):
    count = len(events.actors)
    actors = pl.DataFrame({"actor": events.actors, "x": rng.normal(size=count), "group": rng.integers(2, size=count)})
    return rt.read_events(events.table(), actors=actors)


def in_bursts(events, rng):
    """Each event becomes five on average, within a few hundredths of a unit of time."""
    table = events.table()
    table = table[np.repeat(np.arange(table.height), rng.geometric(1 / 5, table.height))]
    table = table.with_columns(time=pl.col("time") + rng.exponential(0.02, table.height))
    return rt.read_events(table, actors=events.actor_table.drop("time")).between(0, 20)


def test_bursts_neither_pass_for_effects_nor_hide_a_true_step():
    rng = np.random.default_rng(0)
    z = [effects(rt.fit(in_bursts(office(seed), rng), ATTRIBUTES).table())["z"] for seed in range(30)]
    assert np.mean(np.abs(z) > 1.96) <= 0.1
    assert 0.6 < np.std(z) < 1.15

    truth = np.zeros((20, 3))
    truth[10:, 2] = np.log(2)
    fits = [rt.fit_dynamic(in_bursts(office(seed, messages=3000, step=0.5), rng), ATTRIBUTES, 1) for seed in range(4)]
    assert np.mean([share_covered(effects(fit.states()), truth) for fit in fits]) >= 0.9
    changing = np.mean([effects(fit.table())["p_constant"] <= 0.05 for fit in fits], axis=0)
    assert changing[:2].mean() < 0.2 and changing[2] >= 0.75


def test_random_attributes_of_enrons_people_do_not_change():
    enron = rt.read_events(study_file("enron.csv.gz")).between("2000-01-01", "2002-01-01")
    samples = [with_random_attributes(enron, np.random.default_rng([1, seed])) for seed in (1, 2, 3, 4)]
    fits = [rt.fit_dynamic(events, ATTRIBUTES, "1mo") for events in samples]
    assert np.mean([effects(fit.table())["p_constant"] <= 0.05 for fit in fits]) <= 0.1
    assert np.mean([share_covered(effects(fit.states()), 0) for fit in fits]) >= 0.9
    # Bands could hold zero by being vast, but then their middle halves would hold it as well.
    assert np.mean([share_covered(effects(fit.states(level=0.5)), 0) for fit in fits]) < 0.9


@pytest.fixture(scope="module")
def college():
    return rt.read_events(study_file("collegemsg.csv.gz")).top_actors(300)


def test_a_burst_that_the_draft_misses_does_not_stop_the_fit(college):
    events = with_random_attributes(college, np.random.default_rng([1, 1]))
    fit = rt.fit_dynamic(events, f"{ATTRIBUTES} + {rt.describe(college).formula}", "1w")
    assert share_covered(effects(fit.states()), 0) >= 0.9


def test_an_effect_put_into_real_messages_is_found(college):
    """Half of the messages between two random groups are dropped: throughout, and from the middle one on."""
    found = []
    for seed in (1, 2, 3, 4):
        rng = np.random.default_rng([2, seed])
        actors = with_random_attributes(college, rng).actor_table.drop("time")
        table = college.table()
        group = dict(zip(actors["actor"], actors["group"], strict=True))
        crosses = table["sender"].replace_strict(group) != table["receiver"].replace_strict(group)
        dropped = crosses.to_numpy() & (rng.random(table.height) < 0.5)
        static = rt.fit(rt.read_events(table.filter(~dropped), actors=actors), 'same("group")').table()
        dropped[: table.height // 2] = False
        dynamic = rt.fit_dynamic(rt.read_events(table.filter(~dropped), actors=actors), 'same("group")', "1w")
        found.append([static["lower"][1] > 0, dynamic.table()["p_constant"][1] <= 0.05])
    assert np.mean(found, axis=0).min() >= 0.75
