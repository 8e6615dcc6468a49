"""`statistics` and `poisson_table`: the model's columns, spelled out."""

import os
from typing import Any

import polars as pl

from remtide.data.events import Events
from remtide.effects.model import Model
from remtide.inference.half_life import settled
from remtide.inference.poisson_table import plan_export, statistics_table
from remtide.likelihoods.models import make_model
from remtide.report.choices import defaults_in_words, strays_in_words
from remtide.results.shared import computing
from remtide.support.progress import notice


@computing
def statistics(
    events: Events, formula: str, start: Any = None, end: Any = None, risk_set: Any = "full", *, model: str = "tie"
) -> pl.DataFrame:
    """What an event would have seen: a row for each dyad at risk at each distinct event time, the first included.

    Columns: time, sender, receiver, then one for each term. The options are those of `fit`.
    """
    return statistics_table(
        settled(make_model(events, formula, "interval", start, end, risk_set, model, from_first=True))
    )


@computing
def poisson_table(
    events: Events,
    formula: str | None,
    timing: str = "interval",
    start: Any = None,
    end: Any = None,
    risk_set: Any = "full",
    *,
    model: str = "tie",
    compact: str | bool | None = None,
    controls: int | None = None,
    seed: int | None = None,
) -> pl.DataFrame:
    """The model as a Poisson regression of `count` on the terms, with `log_exposure` as its offset.

    Columns: time, sender, receiver, count, log_exposure, then the terms as `fit` names them. Rows that
    only compete with each other (ordinal timing, the choice of a receiver, controls) share a `stratum`.

    Args:
        compact: "dyad" merges each dyad's unchanged stretches, and "unique" all identical rows.
        controls: Make a case-control table, with this many sampled dyads for each event.
        seed: For the sample of controls.

    The other options are those of `fit`.
    """
    return plan_export(
        _tabled_model(events, formula, timing, start, end, risk_set, model), compact, controls, seed
    ).collect()


@computing
def export(
    events: Events,
    formula: str | None,
    path: str | os.PathLike[str],
    timing: str = "interval",
    start: Any = None,
    end: Any = None,
    risk_set: Any = "full",
    *,
    model: str = "tie",
    compact: str | bool | None = None,
    controls: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
) -> int:
    """Stream `poisson_table` to a .parquet or .csv file in bounded memory, and return the rows written."""
    return plan_export(
        _tabled_model(events, formula, timing, start, end, risk_set, model), compact, controls, seed
    ).write(path, overwrite)


def _tabled_model(
    events: Events, formula: str | None, timing: str, start: Any, end: Any, risk_set: Any, kind: str
) -> Model:
    """A table has no summary, so what was chosen for it is said at once."""
    model = settled(make_model(events, formula, timing, start, end, risk_set, kind))
    if model.defaults:
        notice(f"{defaults_in_words(model)} Formula: {model.formula}")
    if strays := strays_in_words(model):
        notice(strays)
    return model
