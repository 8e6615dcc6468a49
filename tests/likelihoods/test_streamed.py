"""Static fits that go chunk by chunk, from a scanned file or on an executor, against the same fits in memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import remtide as rt
from remtide.inference.robust import sums
from remtide.likelihoods import building, streamed

FORMULA = (
    'inertia(scaling="log", window="14d") + reciprocity(scaling="std") + outdegreeSender(half_life="3d") + psABBA()'
)
OPTIONS = [
    {"errors": "robust"},
    {"errors": "robust", "timing": "ordinal"},
    {"errors": "robust", "model": "actor"},
    {"errors": "robust", "model": "multicast"},
    {"cluster": "sender"},
]


@pytest.fixture
def scanned(tmp_path, monkeypatch):
    monkeypatch.setattr(streamed, "CHUNK_EVENTS", 900)
    monkeypatch.setattr(sums, "_ROWS_BEFORE_MERGING", 500)
    rt.example_events().table().write_parquet(tmp_path / "events.parquet")
    return rt.scan_events(tmp_path / "events.parquet")


def assert_same_fit(found, expected):
    assert found.loglik == pytest.approx(expected.loglik, rel=1e-10)
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-6)
    np.testing.assert_allclose(found.table()["std_error"], expected.table()["std_error"], rtol=1e-3)
    np.testing.assert_allclose(found.model_cov, expected.model_cov, rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize("options", OPTIONS)
def test_a_scanned_file_is_never_replayed_whole(scanned, monkeypatch, options):
    expected = rt.fit(rt.example_events(), FORMULA, **options)
    lengths = []
    replay_of = building.Replay.of

    def noting(state, records, *more):
        lengths.append(len(records))
        return replay_of(state, records, *more)

    monkeypatch.setattr(building.Replay, "of", noting)
    found = rt.fit(scanned, FORMULA, **options)
    summary = found.summary()
    assert max(lengths) <= 1000
    assert summary.splitlines()[-2:] == expected.summary().splitlines()[-2:]
    assert_same_fit(found, expected)


def test_clusters_of_time_points_are_summed_chunk_by_chunk(scanned):
    found, expected = (rt.fit(events, FORMULA, "ordinal", cluster="time") for events in (scanned, rt.example_events()))
    assert_same_fit(found, expected)


def test_hours_that_were_not_observed_and_an_earlier_history():
    events = rt.example_events().during_hours(9, 17)
    start = events.table()["time"][300]
    with ThreadPoolExecutor(2) as executor:
        found = rt.fit(events, FORMULA, start=start, errors="robust", executor=executor)
    assert_same_fit(found, rt.fit(events, FORMULA, start=start, errors="robust"))


def test_options_that_need_every_event(scanned):
    with ThreadPoolExecutor(1) as executor, pytest.raises(rt.RemtideError, match="because of random="):
        rt.fit(scanned, "inertia()", random=True, executor=executor)
    found, expected = (rt.fit(each, "inertia()", controls=5, seed=1) for each in (scanned, rt.example_events()))
    np.testing.assert_array_equal(found.coef, expected.coef)


def test_the_last_of_a_few_time_points_counts_in_the_errors():
    rng = np.random.default_rng(0)
    senders = rng.integers(15, size=400)
    receivers = (senders + rng.integers(1, 15, 400)) % 15
    events = rt.read_events({"time": np.sort(rng.integers(4, size=400)), "sender": senders, "receiver": receivers})
    with ThreadPoolExecutor(2) as executor:
        found = rt.fit(events, 'inertia(scaling="log")', errors="robust", executor=executor)
    assert_same_fit(found, rt.fit(events, 'inertia(scaling="log")', errors="robust"))
