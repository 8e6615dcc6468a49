"""The simulation study of the learned dynamics: coverage, error, the test's size and the dating of steps.

python benchmarks/dynamics_study.py [replicates]
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import polars as pl

import remtide as rt

BATCHES, ACTORS, SEASON, STEP_AT = 100, 12, 10, 55
SIZES = (5, 50, 500)
TRUTHS = ("constant", "random walk", "sinusoid", "trend with season", "step")
FORMULA = 'inertia(scaling="std", window=3) + reciprocity(scaling="std", window=3) + send("x")'
TABLE = pl.DataFrame({"actor": [f"a{k}" for k in range(ACTORS)], "x": np.linspace(-1.5, 1.5, ACTORS)})


def truth(kind, size, error, rng):
    """[batch, coefficient]. `error` is each coefficient's standard error in one batch of 50 events."""
    t, moves = np.arange(BATCHES)[:, None], np.zeros((BATCHES, 4))
    if kind == "random walk":
        moves = np.cumsum(rng.normal(0, 0.2, (BATCHES, 4)), axis=0)
        moves -= moves.mean(axis=0)
    elif kind == "sinusoid":
        moves = 3 * np.sin(2 * np.pi * (t / 50 + rng.random(4)))
    elif kind == "trend with season":
        moves = rng.choice([-1, 1], 4) * 4 * (t / BATCHES - 0.5) + 1.5 * np.sin(
            2 * np.pi * (t / SEASON + rng.random(4))
        )
    elif kind == "step":
        moves[:, rng.integers(4)] = rng.choice([-4, 4]) * ((t[:, 0] >= STEP_AT) - 0.5)
    return np.array([np.log(size / (ACTORS * (ACTORS - 1))), 0, 0, 0.3]) + moves * error


def simulate(coefs, seed):
    return rt.simulate(FORMULA, coefs, TABLE, float(BATCHES), seed)


def batch_error():
    fit = rt.fit(simulate(truth("constant", 50, 0, None), 0), FORMULA, errors="model")
    return np.sqrt(np.diag(fit.cov) * fit.n_events / 50)


def replicate(kind, size, seed, error):
    coefs = truth(kind, size, error, np.random.default_rng([seed, size]))
    # Moving effects change the number of events, so a trial run sets the baseline to give about `size`.
    coefs[:, 0] -= np.log(len(simulate(coefs, seed + 10**6)) / BATCHES / size)
    events = simulate(coefs, seed)
    dyn = rt.fit_dynamic(events, FORMULA, 1, SEASON if kind == "trend with season" else None)

    def squared_error(estimates):
        return float(np.nanmean(((np.reshape(estimates, (-1, 4)) - coefs) / error) ** 2))

    states = dyn.states()
    row = {
        "truth": kind,
        "size": size,
        "events": len(events) / BATCHES,
        "auto": squared_error(states["estimate"]),
        "coverage": (
            (states["lower"] <= pl.Series(coefs.ravel())) & (states["upper"] >= pl.Series(coefs.ravel()))
        ).mean(),
        "static": squared_error(rt.fit(events, FORMULA, errors="model").coef),
        "rejects": bool(dyn._run.p_values[-1] <= 0.05),  # `variation` would also refit the static model
        "model errors": dyn.errors == "model",
        "dated": bool((np.abs(dyn.changes()["start"].to_numpy() - STEP_AT) <= 1).any()),
        "changes": dyn.changes()["start"].n_unique(),
    }
    if size >= 50 and kind == "sinusoid":
        row["batch"] = squared_error(dyn.states("batch")["estimate"].to_numpy())
        try:
            paper = rt.fit_dynamic(events, FORMULA, 1, dynamics=rt.Discount(0.99), errors="model")
            row["discount"] = min(squared_error(paper.states(which)["estimate"]) for which in ("filtered", "smoothed"))
        except rt.RemtideError:
            pass  # a batch without an estimate of its own
    return row


def study(replicates, sizes=SIZES, truths=TRUTHS, mapper=map):
    error = batch_error()
    cells = [(kind, size, seed, error) for kind in truths for size in sizes for seed in range(1, replicates + 1)]
    rows = pl.DataFrame(list(mapper(replicate, *zip(*cells, strict=True))), infer_schema_length=None)
    errors = [name for name in ("auto", "static", "batch", "discount") if name in rows.columns]
    return rows.group_by("truth", "size", maintain_order=True).agg(
        pl.col("events", "coverage", "model errors", "rejects", "dated", "changes").mean(),
        pl.col(errors).mean().sqrt().name.prefix("rmse_"),
    )


if __name__ == "__main__":
    from remtide.report.text import text_table

    os.environ.update(REMTIDE_THREADS="1", REMTIDE_QUIET="1")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        print(text_table(study(int(sys.argv[1]) if len(sys.argv) > 1 else 100, mapper=pool.map)))
