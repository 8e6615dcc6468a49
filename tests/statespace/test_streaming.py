"""`update`, `save` and `load`."""

import io
import itertools
import json
import zipfile

import numpy as np
import polars as pl
import pytest
from conftest import DATA, LOG_PAIR, reference_events

import remtide as rt
from remtide.likelihoods import building

FORMULA = 'inertia(scaling="std", window=30) + reciprocity(half_life=20) + otp(scaling="log") + psABAY() + send("age")'
WALK = rt.Drift(0.02, 0.005, 0, 0.01, 0.05, changes=False)


def assert_same(first, second, kinds=("smoothed", "filtered", "predicted")):
    for kind in kinds:
        assert first.states(kind)[:, :2].equals(second.states(kind)[:, :2])
        np.testing.assert_allclose(
            first.states(kind)[:, 2:].to_numpy(), second.states(kind)[:, 2:].to_numpy(), atol=1e-8, rtol=0
        )


@pytest.mark.parametrize("dynamics", ["discount", "fixed", "learned"])
@pytest.mark.parametrize("resolution", [None, 2])
@pytest.mark.slow
def test_save_load_and_update_equal_one_fit(dynamics, resolution, tmp_path):
    table, actors = reference_events("tied").table(), DATA / "tied_actors.csv"
    # The first cut falls inside a time point, and the others inside batches.
    cuts = [next(k for k in range(380, 600) if table["time"][k - 1] == table["time"][k]), 480, 481, 600]
    chosen = {"discount": rt.Discount(0.9), "fixed": WALK, "learned": "auto"}[dynamics]
    dyn = rt.fit_dynamic(
        rt.read_events(table[: cuts[0]], actors=actors, resolution=resolution), FORMULA, 72, 2, chosen, start=0
    )
    chosen = dyn.dynamics if dynamics == "learned" else chosen
    for first, last in itertools.pairwise(cuts):
        dyn.save(tmp_path / "m")
        dyn = rt.load(tmp_path / "m").update(table[first:last])
    whole = rt.fit_dynamic(rt.read_events(table, actors=actors, resolution=resolution), FORMULA, 72, 2, chosen, start=0)
    assert_same(dyn, whole)
    np.testing.assert_allclose(dyn.forecast(2, 20, 1).coef_draws, whole.forecast(2, 20, 1).coef_draws, atol=1e-6)


def test_an_update_replays_only_the_last_batch_and_the_new_events(drifting, monkeypatch):
    events = drifting[0]
    dyn, replayed = rt.fit_dynamic(events.between(0, 285), LOG_PAIR, 10), []
    original = building.State._replay
    monkeypatch.setattr(
        building.State,
        "_replay",
        lambda self, records, *rest: (
            replayed.append(records["time"].min(initial=300)) or original(self, records, *rest)
        ),
    )
    updated = dyn.update(events.between(285, 300))
    assert min(replayed) >= 280
    assert updated.dynamics is dyn.dynamics
    assert (dyn.batches().height, updated.batches().height) == (29, 30)
    assert_same(dyn.update(events.between(285, 300), relearn=True), rt.fit_dynamic(events, LOG_PAIR, 10))


@pytest.mark.parametrize("formula", [LOG_PAIR, 'inertia(scaling="std") + same("team")'])
def test_new_actors_are_at_risk_from_the_update_on(plain, formula):
    table = plain.table().filter(
        (pl.col("time") >= 200) | ((pl.col("sender") != "a01") & (pl.col("receiver") != "a01"))
    )
    actors = pl.read_csv(DATA / "plain_actors.csv")
    early = rt.read_events(table, actors=actors).between(0, 200).table()
    dyn = rt.fit_dynamic(rt.read_events(early, actors=actors[1:]).between(0, 200), formula, 75, dynamics=rt.Discount())
    dyn = dyn.update(table.filter(pl.col("time") >= 200), actors=actors[:1])
    entering = actors.with_columns(enter=pl.when(actor="a01").then(200))
    assert_same(
        dyn, rt.fit_dynamic(rt.read_events(table, actors=entering), formula, 75, dynamics=rt.Discount(), start=0)
    )


def test_old_events_and_gaps_are_refused(drifting):
    dyn = rt.fit_dynamic(drifting[0].between(0, 200), LOG_PAIR, 10, dynamics=WALK)
    with pytest.raises(rt.RemtideError, match="older than what the fit has seen"):
        dyn.update(drifting[0].between(190, 250))
    with pytest.raises(rt.RemtideError, match="begin where it ends"):
        dyn.update(drifting[0].between(220, 250))
    assert dyn.update(drifting[0].table().head(0), end=230).batches()["events"].tail(3).to_list() == [0, 0, 0]


@pytest.mark.parametrize("takeover", [200, 250])
def test_events_past_the_fits_end_are_not_lost(drifting, takeover):
    events = drifting[0]
    dyn = rt.fit_dynamic(events.between(0, 250), LOG_PAIR, 10, dynamics=WALK, end=200).update(
        events.between(takeover, 300)
    )
    assert_same(dyn, rt.fit_dynamic(events, LOG_PAIR, 10, dynamics=WALK))


def test_a_month_that_was_never_seen_is_refused():
    events = rt.example_events()
    dyn = rt.fit_dynamic(events.between("2024-01-01", "2024-04-01"), 'context("month")', "1w")
    for attempt in (dyn.forecast, lambda: dyn.update(events.between("2024-04-01", "2024-04-08"))):
        with pytest.raises(rt.RemtideError, match=r"context_month\[Apr\]"):
            attempt()


def test_an_update_from_a_file_is_filtered_as_the_fitted_events_were():
    table = rt.example_events().table().rename({"time": "when"})
    events = rt.read_events(table[:3000], "when").top_actors(15).during_hours(6, 20)
    updated = rt.fit_dynamic(events, "inertia()", "1w").update(table[3000:])
    assert updated.events.actors == events.actors
    assert updated.events.table()["time"].dt.hour().is_between(6, 19).all()
    assert len(updated.events) + sum(updated.left_out.values()) == table.height


def test_everything_comes_back(tmp_path):
    events = rt.example_events().during_hours(6, 20)
    dyn = rt.fit_dynamic(
        events, "inertia()", dynamics=rt.Drift(noise={"inertia": False}, changes=["2024-03-04"]), risk_set="active"
    )
    dyn.save(tmp_path / "m")
    back = rt.load(tmp_path / "m")
    assert back.summary() == dyn.summary()
    assert back.forecast(2, 10, 1).counts().equals(dyn.forecast(2, 10, 1).counts())
    assert back.backtest(24, draws=10, seed=1).scores().equals(dyn.backtest(24, draws=10, seed=1).scores())


def test_a_file_of_format_version_1_opens():
    dyn, expected = rt.load(DATA / "version1.remtide"), pl.read_csv(DATA / "version1_states.csv")
    np.testing.assert_allclose(dyn.states()["estimate"], expected["estimate"], atol=1e-8)
    np.testing.assert_allclose(dyn.states()["std_error"], expected["std_error"], atol=1e-8)
    assert (
        dyn.update({"time": [999.0], "sender": ["a01"], "receiver": ["a02"], "weight": [1]}).n_events
        == dyn.n_events + 1
    )


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, change(content) if member == name else content)


def saved_array(values):
    np.save(buffer := io.BytesIO(), values)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", lambda text: json.dumps({**json.loads(text), "version": 99}), "format version 99"),
        ("model.json", lambda text: text[:50], "damaged"),
        ("events/sender.npy", lambda data: saved_array(np.load(io.BytesIO(data)) + 1000), "damaged"),
        ("evidence/gradient.npy", lambda data: saved_array(np.load(io.BytesIO(data)) * np.nan), "its evidence"),
        ("evidence/information.npy", lambda data: saved_array(-np.load(io.BytesIO(data))), "its evidence"),
        ("events/weight.npy", lambda data: saved_array(np.load(io.BytesIO(data))[:1]), "not like the other columns"),
        ("batches/start.npy", lambda data: saved_array(np.load(io.BytesIO(data))[::-1]), "its batches"),
        ("actor_spells/owner.npy", lambda data: saved_array(np.load(io.BytesIO(data)) + 1), "its actors"),
        ("tallies/by_cell.npy", lambda data: saved_array(np.load(io.BytesIO(data)) + np.inf), "its tallies"),
        ("model.json", lambda text: text.replace(b'"interval"', b'"often"'), "cannot be restored: timing cannot be"),
        ("model.json", lambda text: text.replace(b'"unit": [', b'"unit": [-'), "its learned dynamics"),
        ("model.json", lambda text: text.replace(b'"swing": [', b'"swing": [1, '), "its learned dynamics"),
        ("model.json", lambda text: text.replace(b'"noise"]', b'"hum"]'), "component of the state cannot be 'hum'"),
        ("model.json", lambda text: text.replace(b'"leave": 10.0', b'"leave": 9.0'), "is not defined as it was"),
        ("events/time.npy", lambda data: saved_array(np.array([print], object)), "damaged"),
    ],
)
def test_damaged_files_are_refused(learned, name, change, message, tmp_path):
    learned.save(tmp_path / "m")
    rewritten(tmp_path / "m", name, change)
    with pytest.raises(rt.RemtideError, match=message):
        rt.load(tmp_path / "m")


def test_an_interrupted_save_leaves_the_old_file(learned, tmp_path, monkeypatch):
    (tmp_path / "m").write_text("old")

    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        learned.save(tmp_path / "m")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
