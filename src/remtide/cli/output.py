"""What the commands print."""

import datetime as dt
import json
import math
import shlex
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import polars as pl

import remtide as rt
from remtide.effects.formula import ESTIMATE, estimated_half_lives
from remtide.support.errors import printable
from remtide.support.progress import notice

invocation: list[str] = []


def command_line() -> str:
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(["remtide", *invocation])


def show(*texts: object) -> None:
    """Plainly, so that nothing in users' text is taken for markup."""
    print(printable("\n\n".join(str(text) for text in texts if text is not None)))


def note_default(found: "rt.Fit | rt.BayesFit | rt.DynamicFit") -> None:
    if found._specification.defaults:
        notice(f"no --formula was given, so this is used: {found.formula}")


def show_json(value: object) -> None:
    print(json.dumps(_plain(value), indent=1, allow_nan=False))


def _plain(value: object) -> object:
    if isinstance(value, pl.DataFrame):
        value = value.to_dicts()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dt.date):
        return value.isoformat()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def events_json(events: "rt.Events") -> dict[str, Any]:
    reading = events.reading
    read = {"sources": reading.sources, "columns": reading.columns, "left_out": events.left_out, "notes": reading.notes}
    return {"events": len(events), "actors": len(events.roster), **read, "rates_per": events.clock.unit}


def static_json(fit: "rt.Fit | rt.BayesFit") -> dict[str, Any]:
    found: dict[str, Any] = {
        "formula": fit.formula,
        "timing": fit._specification.timing,
        "errors": fit.errors,
        "events_modelled": fit.n_events,
        "estimates": fit.table(),
    }
    if isinstance(fit, rt.BayesFit):
        found |= {"method": fit.method, "divergences": fit.divergences}
    elif fit._loglik is not None:
        found |= {"loglik": fit.loglik, "deviance": fit.deviance, "aic": fit.aic, "bic": fit.bic}
        if fit._has_steps:
            found["step_logliks"] = fit.step_logliks
    return found | _settled_json(fit) | _steps_and_groups_json(fit, static_json)


def _steps_and_groups_json(
    fit: "rt.Fit | rt.BayesFit | rt.DynamicFit", of_step: Callable[[Any], object]
) -> dict[str, Any]:
    found: dict[str, Any] = {"random_sd": fit.random_sd}
    found |= {name: of_step(each) for name, each in fit._companions.items()}
    if fit._specification.chooses_sets:
        found["sizes"] = fit.sizes.table()
    if varying := fit._varying_about():
        by = varying[0].by
        found |= {"spread": fit.spread(), f"{by}s": fit.sequences() if by == "sequence" else fit.senders()}
    return found


def _settled_json(fit: "rt.Fit | rt.BayesFit | rt.DynamicFit") -> dict[str, Any]:
    lengths = fit._specification.settled.half_lives
    half_lives = {name: lengths[key] for name, key in estimated_half_lives(fit._specification.formula).items()}
    return {"half_life": lengths.get(ESTIMATE), "half_lives": half_lives, "curves": fit.curves()}


def dynamic_json(fit: "rt.DynamicFit", forecast: "rt.Forecast | None") -> dict[str, Any]:
    found = {
        "formula": fit.formula,
        "errors": fit.errors,
        "events_modelled": fit.n_events,
        "batch": fit._run.schedule.describe(),
        "periods": fit.periods,
        "notes": fit.notes,
        "effects": fit.table(),
        "sentences": fit.sentences(),
        "changes": fit.changes(),
        "states": fit.states(),
        **_settled_json(fit),
        **_steps_and_groups_json(fit, lambda step: dynamic_json(step, None)),
    }
    if forecast is not None:
        found |= {"forecast": forecast.counts(), "bounded_share": forecast.bounded_share, "exploded": forecast.exploded}
    return found


def diagnosis_json(found: "rt.Diagnosis") -> dict[str, Any]:
    return {
        "verdict": found.verdict,
        "sentences": found.sentences(),
        "notes": found.notes,
        "misfits": found.goodness_of_fit and found.goodness_of_fit.misfits(),
        "form_tests": found.form_tests and found.form_tests.table(),
        "suggestions": found.suggestions,
    }
