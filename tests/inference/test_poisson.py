"""The Poisson table, in each of its forms, gives the fit."""

import numpy as np
import polars as pl
import pytest
from conftest import glm, random_network, reference_events

import remtide as rt
from remtide.likelihoods import rows

CASES = {
    "std": (lambda: reference_events("plain"), 'inertia(scaling="std") + send("age")', {"start": 0, "end": 120}),
    "ties": (
        lambda: reference_events("tied"),
        'inertia() + outdegreeSender(window=4) + psABXY() + offset(send("age"))',
        {"start": 10, "end": 90},
    ),
    "active": (lambda: reference_events("small"), 'reciprocity() + same("team")', {"risk_set": "active"}),
    "undirected": (lambda: reference_events("small", directed=False), "sp() + degreeDiff()", {}),
    "ticks": (
        lambda: reference_events("small", resolution=2),
        'inertia(window=5) + indegreeReceiver(scaling="log")',
        {},
    ),
    "types": (
        lambda: random_network(1, count=60)[0],
        'FEtype() + inertia() + tie("near") + context("heat") + send("age")',
        {"start": 1},
    ),
    "two-mode": (lambda: random_network(2, 6, 60, two_mode=True)[0], "fourCycle() + indegreeReceiver()", {}),
    "spells": (
        lambda: random_network(3, count=80, spells=(np.array([-1, -1, 5, -1, -1.0]), np.array([99, 12.0, 99, 99, 99])))[
            0
        ],
        "inertia()",
        {},
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("compact", [None, "dyad", "unique"])
def test_a_glm_on_the_table_equals_the_fit(case, compact, monkeypatch):
    monkeypatch.setattr(rows, "_PIECE_CELLS", 9000)
    make, formula, options = CASES[case]
    fit, table = rt.fit(make(), formula, **options), rt.poisson_table(make(), formula, compact=compact, **options)
    assert table.columns[-len(fit.terms) - 2 :] == ["count", "log_exposure", *fit.terms]
    assert table["count"].sum() == fit.n_events
    assert table["log_exposure"].is_finite().all()
    found = glm(table, fit.terms)
    np.testing.assert_allclose(found.params, fit.coef, atol=1e-6)
    np.testing.assert_allclose(found.bse, fit.table()["model_error"], atol=1e-6)


def test_compact_tables_are_smaller(plain):
    sizes = [
        rt.poisson_table(plain, "inertia() + reciprocity()", compact=compact).height
        for compact in (None, "dyad", "unique")
    ]
    assert sizes[0] == 599 * 132
    assert sizes[1] <= 132 + 2 * 599
    assert sizes[2] < sizes[1] / 4


@pytest.mark.parametrize(
    "options", [{"timing": "ordinal"}, {"model": "actor"}, {"model": "actor", "timing": "ordinal"}]
)
@pytest.mark.parametrize("compact", [None, "unique"])
def test_strata_stand_in_for_conditioning(options, compact):
    events, formula = reference_events("small"), 'outdegreeSender() + inertia(scaling="std") + receive("age")'
    fit, table = rt.fit(events, formula, **options), rt.poisson_table(events, formula, compact=compact, **options)
    strata = table["stratum"].to_dummies().drop("stratum_null", strict=False)
    found = glm(table.hstack(strata), fit.terms + strata.columns)
    np.testing.assert_allclose(found.params[: len(fit.terms)], fit.coef, atol=1e-6)
    np.testing.assert_allclose(found.bse[: len(fit.terms)], fit.table()["std_error"], atol=1e-6)


def test_a_case_control_table(plain):
    table = rt.poisson_table(plain, "inertia()", controls=5, seed=1)
    strata = table.group_by("stratum").agg(pl.col("count").sum(), dyads=pl.struct("sender", "receiver").n_unique())
    assert (strata.height, set(strata["count"]), set(strata["dyads"])) == (599, {1}, {6})
    assert table.equals(rt.poisson_table(plain, "inertia()", controls=5, seed=1))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_export_streams_the_same_table(suffix, plain, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "_PIECE_CELLS", 50_000)
    path, table = tmp_path / f"t.{suffix}", rt.poisson_table(plain, "inertia()")
    assert rt.export(plain, "inertia()", path) == table.height
    assert getattr(pl, f"read_{suffix}")(path).equals(table)
    with pytest.raises(rt.RemtideError, match="already exists"):
        rt.export(plain, "inertia()", path)
    assert list(tmp_path.iterdir()) == [path]
