"""Shrinkage: the horseshoe beside PyMC, its error on sparse truths, Enron with 30 terms, and random effects."""

import importlib.util

import numpy as np
import polars as pl
from common import data, show, timed

import remtide as rt


def attributes(actors, count, rng):
    return pl.DataFrame({"actor": np.arange(actors), **{f"x{k}": rng.normal(size=actors) for k in range(count)}})


def attribute_terms(count):
    return " + ".join(f'{("send", "receive")[k % 2]}("x{k}")' for k in range(count))


def beside_pymc():
    rng = np.random.default_rng(1)
    formula = 'inertia(scaling="log") + reciprocity(scaling="log") + psABBA() + psABXB() + ' + attribute_terms(16)
    events = rt.simulate(
        formula, [-6, 0.4, 0.2, 1, 0, 0.2, -0.2, *[0] * 14], attributes(20, 16, rng), seed=1, n_events=2000
    )
    rt.fit_bayes(events, "psABBA()", draws=100, tune=100)
    seconds, ours = timed(lambda: rt.fit_bayes(events, formula, seed=1, errors="model"))
    print(ours.method)
    rows = [{"sampler": "remtide", "seconds": seconds, "least ESS": ours.table()["ess"].min()}]
    if not importlib.util.find_spec("pymc"):
        print("PyMC is not installed here, so it is not timed.")
        return show(rows)
    import arviz
    import pymc

    # PyMC gets the smallest table that there is, centred columns, and the same prior.
    table = rt.poisson_table(events, formula, compact="unique")
    x, exposure = table[ours.terms[1:]].to_numpy() / ours.term_scales[1:], table["log_exposure"].to_numpy()
    centre = np.average(x, axis=0, weights=table["count"])
    with pymc.Model():
        free = pymc.HalfCauchy("tau", rt.Prior().scale_for(20, 2000)) * pymc.HalfCauchy("local", 1, shape=20)
        scaled = pymc.Normal("z", shape=20) * free / pymc.math.sqrt(1 + (free / 2) ** 2)
        pymc.Deterministic("coef", scaled / ours.term_scales[1:])
        log_mean = pymc.Flat("activity", initval=-6) + pymc.math.dot(x - centre, scaled) + exposure
        pymc.Poisson("count", pymc.math.exp(log_mean), observed=table["count"].to_numpy())
        trace = pymc.sample(1000, tune=500, chains=2, cores=2, target_accept=0.95, random_seed=1, progressbar=False)
    theirs = arviz.summary(trace, ["coef"], round_to="none")
    rows.append(
        {
            "sampler": f"PyMC, {table.height:,} rows",
            "seconds": trace.posterior.sampling_time,
            "least ESS": theirs["ess_bulk"].min(),
        }
    )
    show([{**row, "ESS a second": row["least ESS"] / row["seconds"]} for row in rows])
    own = ours.table()[1:]
    z = (own["estimate"].to_numpy() - theirs["mean"]) / np.hypot(
        theirs["mcse_mean"], (own["std_error"] / own["ess"].sqrt()).to_numpy()
    )
    ratios = own["std_error"].to_numpy() / theirs["sd"]
    return show(
        [
            {
                "largest gap in Monte Carlo errors": z.abs().max(),
                "least sd ratio": ratios.min(),
                "largest sd ratio": ratios.max(),
            }
        ]
    )


def sparse_truth(seed):
    table, formula = attributes(40, 30, np.random.default_rng(seed)), attribute_terms(30)
    error = (
        rt.fit(rt.simulate(formula, [-7] + [0] * 30, table, seed=seed, n_events=2000), formula)
        .table()["std_error"]
        .to_numpy()[1:]
    )
    truth = 6 * error * (np.arange(30) < 3)
    events = rt.simulate(formula, [-7, *truth], table, seed=seed + 1000, n_events=2000)
    found = rt.fit_bayes(events, formula, seed=seed, chains=2).table()[1:]
    covered = ((found["lower"].to_numpy() < truth) & (truth < found["upper"].to_numpy()))[:3].mean()
    return [
        np.mean((each - truth) ** 2) for each in (found["estimate"].to_numpy(), rt.fit(events, formula).coef[1:])
    ] + [covered]


def enron_terms():
    counts = [
        "inertia",
        "reciprocity",
        *(f"{way}degree{end}" for way in ("in", "out") for end in ("Sender", "Receiver")),
    ]
    terms = [f'{name}(scaling="log"{memory})' for name in counts for memory in ("", ', window="7d"')]
    terms += [f'{name}(scaling="log")' for name in ("otp", "itp", "osp", "isp")] + ["rrankSend()", "rrankReceive()"]
    terms += [f"ps{shift}()" for shift in ("ABBA", "ABBY", "ABXA", "ABXB", "ABAY", "ABAB")]
    terms += [f'{name}("{variable}")' for name in ("send", "receive") for variable in ("gender", "seniority")]
    return " + ".join([*terms, 'same("department")', 'same("gender")'])


def spurious_inertia(seed, actors):
    table = attributes(actors, 2, np.random.default_rng(seed))
    events = rt.simulate(attribute_terms(2), [-7, 0.8, 0.5], table, seed=seed, n_events=40 * actors)
    seconds, mixed = timed(lambda: rt.fit(events, 'inertia(scaling="log")', random=True, errors="model"))
    return [
        each.table()["p_value"][1] < 0.05 for each in (rt.fit(events, 'inertia(scaling="log")', errors="model"), mixed)
    ] + [seconds]


if __name__ == "__main__":
    shrunk, free, covered = np.mean([sparse_truth(seed) for seed in range(20)], axis=0)
    show([{"horseshoe RMSE over the MLE's": (shrunk / free) ** 0.5, "real effects covered": covered}])
    for actors, replicates in ((30, 200), (300, 1)):
        naive, mixed, seconds = np.mean([spurious_inertia(seed, actors) for seed in range(replicates)], axis=0)
        show(
            [
                {
                    "actors": actors,
                    "replicates": replicates,
                    "inertia found": naive,
                    "with random effects": mixed,
                    "seconds": seconds,
                }
            ]
        )
    if path := data("enron.csv.gz"):
        seconds, found = timed(
            lambda: rt.fit_bayes(
                rt.read_events(path, actors=data("enron_actors.csv")), enron_terms(), seed=1, errors="model"
            )
        )
        print(found.method)
        show([{"Enron, terms": len(found.terms) - 1, "seconds": seconds, "least ESS": found.table()["ess"].min()}])
    beside_pymc()
