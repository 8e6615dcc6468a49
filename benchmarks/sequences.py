"""Effects that vary by sequence: how close they come to a known truth, and how long they take."""

from contextlib import suppress

import numpy as np
import polars as pl
from common import data, show, timed

import remtide as rt

FORMULA = 'psABBA() + inertia(scaling="log") + psABAY()'
MEAN = np.array([-3.0, 1.5, 0.4, 0.5])
SPREAD = np.array([0.5, 0.5, 0.25, 0.4])
STUDIES = 20


def teams(sizes, rng):
    """Their events, and each one's true coefficients."""
    truth = MEAN + SPREAD * rng.standard_normal((len(sizes), len(MEAN)))
    tables = []
    for team, (coef, size) in enumerate(zip(truth, sizes, strict=True)):
        events = rt.simulate(FORMULA, coef, 6, seed=int(rng.integers(2**31)), n_events=int(size))
        tables.append(events.table().with_columns(team=team))
    return pl.concat(tables), truth


def read(table, **options):
    return rt.read_events(table, actors={"actor": range(1, 7)}, **options)


def separate_fits(table, count):
    """Estimates and variances [team, term], with NaN for a team that has no estimate alone."""
    found = np.full((2, count, len(MEAN)), np.nan)
    for (team,), own in table.group_by("team"):
        with suppress(rt.RemtideError):
            fit = rt.fit(read(own), FORMULA, errors="model")
            found[:, team] = fit.coef, np.diag(fit.cov)
    return found


def two_step(estimates, variances):
    """A random-effects meta-analysis of each term by REML, and each team's estimate shrunk towards its mean."""
    known = ~np.isnan(estimates[:, 0])
    between = np.linspace(0, 1.5, 301)[:, None, None] ** 2
    weights = 1 / (variances[known] + between)
    means = (weights * estimates[known]).sum(axis=1) / weights.sum(axis=1)
    deviances = (weights * (estimates[known] - means[:, None]) ** 2 - np.log(weights)).sum(axis=1)
    best = (deviances + np.log(weights.sum(axis=1))).argmin(axis=0)
    mean, variance = means[best, np.arange(len(MEAN))], between[best, 0, 0]
    return mean, mean + np.nan_to_num(variance / (variance + variances) * (estimates - mean))


def accuracy():
    """Errors in teams' own effects are of those that can be fitted alone, so that all three are scored on the same."""
    rng = np.random.default_rng(1)
    errors = {}
    covered = []
    alone = []
    for _ in range(STUDIES):
        table, truth = teams(rng.integers(15, 151, 60), rng)
        estimates, variances = separate_fits(table, len(truth))
        known = ~np.isnan(estimates[:, 0])
        fit = rt.fit(read(table, sequence="team"), FORMULA, vary=True)
        own = {name: fit.sequences()[name].to_numpy().reshape(truth.shape) for name in ("estimate", "lower", "upper")}
        methods = {
            "separate fits": (estimates[known].mean(axis=0), estimates),
            "two-step meta-analysis": two_step(estimates, variances),
            "vary=True": (fit.coef, own["estimate"]),
        }
        for name, (mean, each) in methods.items():
            errors.setdefault(name, []).append([np.mean((each - truth)[known] ** 2), np.mean((mean - MEAN) ** 2)])
        of_mean = (fit.table()["lower"].to_numpy() < MEAN) & (fit.table()["upper"].to_numpy() > MEAN)
        covered.append([np.mean((own["lower"] < truth) & (truth < own["upper"])), of_mean.mean()])
        alone.append(known.mean())
    rmse = {name: np.sqrt(np.mean(each, axis=0)) for name, each in errors.items()}
    show([{"method": name, "RMSE, each team": each[0], "RMSE, the mean": each[1]} for name, each in rmse.items()])
    of_teams, of_mean = np.mean(covered, axis=0)
    show(
        [
            {
                "coverage, each team": of_teams,
                "coverage, the mean": of_mean,
                "teams that can be fitted alone": np.mean(alone),
            }
        ]
    )


def speed():
    table, _ = teams(np.full(2000, 500), np.random.default_rng(2))
    seconds, _ = timed(lambda: rt.fit(read(table, sequence="team"), FORMULA, vary=True))
    rows = [{"data": "2,000 sequences of 500 events", "seconds": seconds}]
    if path := data("wtc_calls.csv.gz"):
        import wtc

        rows.append({"data": "17 WTC networks", "seconds": timed(lambda: wtc.fit(path.parent), 3)[0]})
    show(rows)


if __name__ == "__main__":
    accuracy()
    speed()
