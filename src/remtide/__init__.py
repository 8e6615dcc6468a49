"""Relational event models whose effects change over time."""

import importlib
from typing import TYPE_CHECKING, Any

import remtide.support.forking  # noqa: F401

if TYPE_CHECKING:
    from remtide.api.backtest import Backtest
    from remtide.api.checks import GoodnessOfFit
    from remtide.api.comparing import compare
    from remtide.api.describing import describe
    from remtide.api.dynamic import DynamicFit, fit_dynamic, load
    from remtide.api.forecast import Forecast
    from remtide.api.reporting import write_report
    from remtide.api.shrinkage import BayesFit, LassoFit, fit_bayes, fit_lasso
    from remtide.api.simulating import example_events, simulate
    from remtide.api.static import Fit, fit
    from remtide.api.tables import export, poisson_table, statistics
    from remtide.dynamics.discount import Discount
    from remtide.dynamics.drift import Drift
    from remtide.estimation.priors import Prior
    from remtide.events.events import Events
    from remtide.events.reading import read_events
    from remtide.events.scanning import scan_events
    from remtide.report.reference import list_effects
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
    "support.errors", "events.reading", "events.scanning", "report.reference", "api.static", "api.dynamic",
    "api.comparing", "api.checks", "api.simulating", "api.tables", "api.shrinkage", "api.describing",
    "api.reporting", "dynamics.drift", "dynamics.discount",
)  # fmt: skip


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := importlib.import_module(f"remtide.{home}"), name):
            return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'remtide' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
