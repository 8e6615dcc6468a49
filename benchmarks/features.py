"""Every feature, through the API and as a whole command, on a small and a large input."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from common import LOG_TERMS, heavy_tailed, show, timed

import remtide as rt

FORMULAS = {
    "triads": 'inertia(scaling="log") + otp(scaling="log", unique=True)',
    "windows": 'inertia(scaling="log", window="7d") + outdegreeSender(scaling="log", window="1d")',
    "decay": 'inertia(scaling="log", half_life="7d") + outdegreeSender(scaling="log", half_life="1d")',
}


def measure(events_count, actors, folder):
    """Yield each feature's name with its seconds in the API and on the command line."""
    table = heavy_tailed(events_count, actors, seed=7)
    table = table.with_columns(time=pl.from_epoch((1.7e9 + pl.col("time") / events_count * 86400 * 200).cast(int)))
    cut, path, more, model = events_count * 99 // 100, folder / "e.csv", folder / "more.csv", folder / "m.remtide"
    table[:cut].write_csv(path)
    table[cut:].write_csv(more)
    events = rt.read_events(path)
    dyn = rt.fit_dynamic(events, LOG_TERMS, "1w", errors="model")
    dyn.save(model)
    fit = functools.partial(rt.fit, errors="model")
    fitting = ["fit", path, "--errors", "model"]
    usual = [*fitting, "--formula", LOG_TERMS]
    weekly, out = [*usual, "--batch", "1w"], ["--overwrite", "--out"]
    features = {
        "reading": (lambda: rt.read_events(path), ["describe", path]),
        "interval": (lambda: fit(events, LOG_TERMS), [*usual, "--static"]),
        "ordinal": (lambda: fit(events, LOG_TERMS, "ordinal"), [*usual, "--static", "--timing", "ordinal"]),
        "actor-oriented": (lambda: fit(events, LOG_TERMS, model="actor"), [*usual, "--static", "--model", "actor"]),
        **{
            name: (lambda formula=formula: fit(events, formula), [*fitting, "--static", "--formula", formula])
            for name, formula in FORMULAS.items()
        },
        "learning": (lambda: rt.fit_dynamic(events, LOG_TERMS, "1w", errors="model").states(), weekly),
        "update": (lambda: dyn.update(more), ["update", model, more, "--overwrite", "--save", folder / "n.remtide"]),
        "forecast": (lambda: dyn.forecast(1, 1000), [*weekly, "--forecast", 1]),
        "backtest": (lambda: dyn.backtest(25, draws=100), ["backtest", model, "--first", 25, "--draws", 100]),
        "export": (
            lambda: rt.export(events, LOG_TERMS, folder / "t.parquet", controls=20, overwrite=True),
            ["export", path, "--formula", LOG_TERMS, "--controls", 20, *out, folder / "t.parquet"],
        ),
        "Bayes": (lambda: rt.fit_bayes(events, LOG_TERMS, errors="model"), [*usual, "--prior", "horseshoe"]),
        "report": (lambda: rt.write_report(dyn, folder / "report", overwrite=True), [*weekly, *out, folder / "report"]),
    }
    for name, (call, arguments) in features.items():
        command = [sys.executable, "-m", "remtide", *map(str, arguments)]
        if events_count < 10_000:
            call()  # compiles and imports
        yield name, timed(call)[0], timed(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))[0]  # noqa: B023


with tempfile.TemporaryDirectory() as scratch:
    small, large = (list(measure(*size, Path(scratch))) for size in ((3000, 50), (100_000, 1000)))
columns = ("feature", "small: API s", "small: command s", "large: API s", "large: command s")
show([dict(zip(columns, (*first, *second[1:]), strict=True)) for first, second in zip(small, large, strict=True)])
