"""Relational event models whose effects change over time."""

import importlib
from typing import TYPE_CHECKING, Any

import remtide.support.forking  # noqa: F401

if TYPE_CHECKING:
    from remtide.data.events import Events
    from remtide.data.reading import read_events
    from remtide.data.scanning import scan_events
    from remtide.inference.priors import Prior
    from remtide.report.reference import list_effects
    from remtide.results.backtest import Backtest
    from remtide.results.checks import GoodnessOfFit
    from remtide.results.comparing import compare
    from remtide.results.describing import describe
    from remtide.results.dynamic import DynamicFit, fit_dynamic, load
    from remtide.results.forecast import Forecast
    from remtide.results.reporting import write_report
    from remtide.results.shrinkage import BayesFit, LassoFit, fit_bayes, fit_lasso
    from remtide.results.simulating import example_events, simulate
    from remtide.results.static import Fit, fit
    from remtide.results.tables import export, poisson_table, statistics
    from remtide.statespace.discount import Discount
    from remtide.statespace.drift import Drift
    from remtide.support.errors import RemtideError

__version__ = "0.1.0"

__all__ = [
    "Backtest", "BayesFit", "Discount", "Drift", "DynamicFit", "Events", "Fit", "Forecast", "GoodnessOfFit", "LassoFit",
    "Prior", "RemtideError", "compare", "describe", "example_events", "export", "fit", "fit_bayes", "fit_dynamic",
    "fit_lasso", "list_effects", "load", "poisson_table", "read_events", "scan_events", "simulate", "statistics",
    "write_report",
]  # fmt: skip

# Searched in order, so that reading a file or asking for help does not wait for Numba.
_HOMES = (
    "support.errors", "data.reading", "data.scanning", "report.reference", "results.static", "results.dynamic",
    "results.comparing", "results.checks", "results.simulating", "results.tables", "results.shrinkage",
    "results.describing", "results.reporting", "statespace.drift", "statespace.discount",
)  # fmt: skip


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := importlib.import_module(f"remtide.{home}"), name):
            return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'remtide' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
