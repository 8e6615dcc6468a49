"""Every feature, through the API and as a whole command, on a small, a large and a real input.

python benchmarks/features.py [--api-only] [FEATURE ...]
"""

import functools
import operator
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import LOG_TERMS, data, heavy_tailed, show, timed

import remtide as rt

FORMULAS = {
    "homophily": f'{LOG_TERMS} + same("team") + difference("age")',
    "triads": 'inertia(scaling="log") + otp(scaling="log", unique=True)',
    "windows": 'inertia(scaling="log", window="7d") + outdegreeSender(scaling="log", window="1d")',
    "decay": 'inertia(scaling="log", half_life="7d") + outdegreeSender(scaling="log", half_life="1d")',
    "standardised": LOG_TERMS.replace("log", "std"),
    "recency": 'inertia(scaling="log") + recencyContinue(unit="1h") + recencySendSender(unit="1d")',
    "smooth term": 'smooth(inertia(scaling="log")) + outdegreeSender(scaling="log")',
    "estimated half-life": 'inertia(scaling="log", half_life="estimate")',
}


def simulated(events, actors):
    """In 200 days."""
    table = heavy_tailed(events, actors, seed=7)
    return table.with_columns(time=pl.from_epoch((1.7e9 + pl.col("time") / events * 86400 * 200).cast(int)))


def write_files(table, folder):
    """The events but for the last hundredth; those; attributes; and the events with durations and in 20 sequences."""
    rng = np.random.default_rng(3)
    cut = table.height * 99 // 100
    table[:cut].write_csv(folder / "events.csv")
    table[cut:].write_csv(folder / "more.csv")
    names = pl.concat([table["sender"], table["receiver"]]).unique().sort()
    columns = {"team": rng.choice(list("abcde"), len(names)), "age": rng.integers(20, 66, len(names))}
    pl.DataFrame({"actor": names, **columns}).write_csv(folder / "actors.csv")
    table.with_columns(length=rng.integers(1, 600, table.height)).write_csv(folder / "lasting.csv")
    table.with_columns(group=pl.col("sender").hash() % 20).write_csv(folder / "groups.csv")


def features(folder):
    """Each one's call, and the arguments of its command. Some have none."""
    path, more, model = folder / "events.csv", folder / "more.csv", folder / "model.remtide"
    events = rt.read_events(path, actors=folder / "actors.csv")
    lasting = rt.read_events(folder / "lasting.csv", duration="length", duration_unit="s", join=True)
    groups = rt.read_events(folder / "groups.csv", sequence="group")
    dynamic = rt.fit_dynamic(events, LOG_TERMS, "1w", errors="model")
    dynamic.save(model)
    last_batch = dynamic.batches()["start"][-1]
    fit = functools.partial(rt.fit, errors="model")
    static = fit(events, LOG_TERMS)
    fitting = ["fit", path, "--actors", folder / "actors.csv", "--errors", "model"]
    usual = ["--formula", LOG_TERMS]
    constant, weekly, out = (
        [*fitting, *usual, "--static"],
        [*fitting, *usual, "--batch", "1w"],
        ["--overwrite", "--out"],
    )
    other_file = ["--static", "--errors", "model", *usual]
    return {
        "reading": (lambda: rt.read_events(path), ["describe", path]),
        "interval": (lambda: fit(events, LOG_TERMS), constant),
        "ordinal": (lambda: fit(events, LOG_TERMS, "ordinal"), [*constant, "--timing", "ordinal"]),
        "actor-oriented": (lambda: fit(events, LOG_TERMS, model="actor"), [*constant, "--model", "actor"]),
        **{
            name: (functools.partial(fit, events, formula), [*fitting, "--static", "--formula", formula])
            for name, formula in FORMULAS.items()
        },
        "all defaults, static": (lambda: rt.fit(events), ["fit", path, "--static"]),
        "random effects": (lambda: fit(events, LOG_TERMS, random=True), [*constant, "--random"]),
        "controls": (lambda: fit(events, LOG_TERMS, controls=20, seed=1), [*constant, "--controls", 20]),
        "messages": (lambda: fit(events, LOG_TERMS, model="multicast"), [*constant, "--model", "multicast"]),
        "durations": (
            lambda: fit(lasting, LOG_TERMS, ending='inertia(scaling="log")'),
            ["fit", folder / "lasting.csv", "--duration", "length", "--duration-unit", "s", "--join", *other_file],
        ),
        "sequences": (
            lambda: fit(groups, LOG_TERMS, vary=True),
            ["fit", folder / "groups.csv", "--sequence", "group", "--vary", "all", *other_file],
        ),
        "lasso": (lambda: rt.fit_lasso(events, LOG_TERMS), None),
        "Bayes": (lambda: rt.fit_bayes(events, LOG_TERMS, errors="model"), [*fitting, *usual, "--prior", "horseshoe"]),
        "learning": (lambda: rt.fit_dynamic(events, LOG_TERMS, "1w", errors="model").states(), weekly),
        "all defaults, dynamic": (lambda: rt.fit_dynamic(events).states(), ["fit", path]),
        "update": (
            lambda: dynamic.update(more),
            ["update", model, more, "--overwrite", "--save", folder / "new.remtide"],
        ),
        "forecast": (lambda: dynamic.forecast(1, 1000), [*weekly, "--forecast", 1]),
        "backtest": (lambda: dynamic.backtest(25, draws=100), ["backtest", model, "--first", 25, "--draws", 100]),
        "predictor": (lambda: rt.fit_predictor(events).predict(), ["predict", path]),
        "scoring": (lambda: fit(events, LOG_TERMS, end=last_batch).score(last_batch), None),
        "checks": (lambda: fit(events, LOG_TERMS).checks(), None),
        "goodness of fit": (lambda: static.goodness_of_fit(20, seed=1), None),
        "effect sizes": (static.effect_sizes, None),
        "verdict": (dynamic.diagnose, ["check", model]),
        "held-out comparison": (lambda: rt.compare(static, dynamic), None),
        "table": (lambda: rt.regression_table(static, dynamic).latex(), ["table", model, *out, folder / "table.tex"]),
        "export": (
            lambda: rt.export(events, LOG_TERMS, folder / "table.parquet", controls=20, overwrite=True),
            ["export", path, *usual, "--controls", 20, *out, folder / "table.parquet"],
        ),
        "report": (
            lambda: rt.write_report(dynamic, folder / "report", overwrite=True),
            [*weekly, *out, folder / "report"],
        ),
    }


def measure(label, table, wanted, with_commands):
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        write_files(table, Path(scratch))
        for name, (call, arguments) in features(Path(scratch)).items():
            if wanted and name not in wanted:
                continue
            if label == "small":
                call()  # compiles and imports
            row = {"feature": name, f"{label}: API s": timed(call)[0]}
            if arguments and with_commands:
                command = [sys.executable, "-m", "remtide", *map(str, arguments)]
                run = functools.partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
                row[f"{label}: command s"] = timed(run)[0]
            print(row, file=sys.stderr, flush=True)
            rows.append(row)
    return rows


inputs = {"small": simulated(3000, 50), "large": simulated(100_000, 1000)}
if college := data("collegemsg.csv.gz"):
    inputs["CollegeMsg"] = rt.read_events(college).table()
chosen = [argument for argument in sys.argv[1:] if argument != "--api-only"]
found = [
    measure(label, table, chosen, "--api-only" not in sys.argv and label != "CollegeMsg")
    for label, table in inputs.items()
]
show([functools.reduce(operator.or_, rows) for rows in zip(*found, strict=True)])
