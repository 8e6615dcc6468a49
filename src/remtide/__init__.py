"""Relational event models whose effects change over time.

The examples in the docstrings take these as given:

    >>> import polars as pl
    >>> import remtide as rt
    >>> events = rt.example_events()
    >>> formula = 'inertia(scaling="log", window="14d") + reciprocity(scaling="log", window="14d")'
    >>> fit = rt.fit(events, formula)
    >>> bayes = rt.fit_bayes(events, formula, seed=1, draws=250)
    >>> dynamic = rt.fit_dynamic(events, formula, batch="1w")
    >>> by_team = events.table().with_columns(team=pl.col("time").dt.month())
    >>> teams = rt.fit(rt.read_events(by_team, sequence="team"), formula, vary=True)
    >>> score = fit.score("2024-06-01")
    >>> forecast = dynamic.forecast(4, draws=200, seed=1)
    >>> backtest = dynamic.backtest(first=23, draws=50, seed=1)
"""

import importlib
from typing import TYPE_CHECKING

import remtide.support.forking  # noqa: F401

if TYPE_CHECKING:
    from remtide.data.events import Events
    from remtide.data.reading import read_events
    from remtide.data.scanning import scan_events
    from remtide.effects.own.defining import effect, effect_of_history
    from remtide.effects.own.history import History
    from remtide.effects.own.statistic import Effects, Statistic
    from remtide.inference.priors import Prior
    from remtide.report.reference import list_effects
    from remtide.results.backtest import Backtest
    from remtide.results.bayes import BayesFit, fit_bayes
    from remtide.results.comparing import compare
    from remtide.results.describing import describe
    from remtide.results.diagnosis import Diagnosis
    from remtide.results.dynamic import DynamicFit
    from remtide.results.fitting_dynamic import fit_dynamic
    from remtide.results.forecast import Forecast
    from remtide.results.form_tests import FormTests
    from remtide.results.goodness_of_fit import GoodnessOfFit
    from remtide.results.lasso import LassoFit, fit_lasso
    from remtide.results.loading import load
    from remtide.results.predictor import fit_predictor
    from remtide.results.regression_table import RegressionTable, regression_table
    from remtide.results.reporting import write_report
    from remtide.results.score import Score
    from remtide.results.simulating import example_events, simulate
    from remtide.results.sizes import Sizes
    from remtide.results.static import Fit, fit
    from remtide.results.tables import export, poisson_table, statistics
    from remtide.statespace.discount import Discount
    from remtide.statespace.drift import Drift
    from remtide.support.errors import RemtideError

__version__ = "0.1.0"

__all__ = [
    "Backtest", "BayesFit", "Diagnosis", "Discount", "Drift", "DynamicFit", "Effects", "Events", "Fit", "Forecast",
    "FormTests", "GoodnessOfFit", "History", "LassoFit", "Prior", "RegressionTable", "RemtideError", "Score", "Sizes",
    "Statistic", "compare", "describe", "effect", "effect_of_history", "example_events", "export", "fit", "fit_bayes",
    "fit_dynamic", "fit_lasso", "fit_predictor", "list_effects", "load", "poisson_table", "read_events",
    "regression_table", "scan_events", "simulate", "statistics", "write_report",
]  # fmt: skip

# Searched in order, so that reading a file or asking for help does not wait for Numba.
_HOMES = (
    "support.errors", "data.reading", "data.scanning", "report.reference", "effects.own.defining",
    "effects.own.history", "effects.own.statistic", "results.static", "results.fitting_dynamic", "results.dynamic",
    "results.comparing", "results.goodness_of_fit", "results.simulating", "results.tables", "results.bayes",
    "results.lasso", "results.describing", "results.reporting", "results.predictor", "results.score", "results.loading",
    "results.sizes", "results.regression_table", "results.diagnosis", "results.form_tests", "results.forecast",
    "results.backtest",
)  # fmt: skip

if not TYPE_CHECKING:
    # Hidden from type checkers, which would otherwise take any misspelt name for one that this finds.

    def __getattr__(name: str) -> object:
        if name in __all__:
            for home in _HOMES:
                module = importlib.import_module(f"remtide.{home}")
                if hasattr(module, name):
                    return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'remtide' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
