"""`statistics` and `poisson_table`: the model's columns, spelled out."""

from typing import Unpack

import polars as pl

from remtide.data.events import Events
from remtide.effects.model import Model
from remtide.inference.poisson_table import Compact, plan_export, statistics_table
from remtide.inference.set_proposals import with_set_sampling
from remtide.inference.settling import with_bases
from remtide.likelihoods.models import make_model
from remtide.likelihoods.options import ModelOptions, taking_model_options
from remtide.report.choices import defaults_in_words, strays_in_words
from remtide.results.shared import computing
from remtide.support.aliases import FilePath
from remtide.support.progress import notice


@computing
@taking_model_options(without="timing")
def statistics(events: Events, formula: str, **options: Unpack[ModelOptions]) -> pl.DataFrame:
    """What an event would have seen.

    Args:
        events: From `read_events` or `simulate`.
        formula: As in `fit`.

    Returns:
        A row for each dyad at risk at each distinct event time, the first included: time, sender, receiver, and a
        column for each term. A multicast model has a row for each message, with the statistics of its own set.

    Example:
        >>> rt.statistics(events, "inertia()", end="2024-01-02").columns
        ['time', 'sender', 'receiver', 'inertia']
    """
    return statistics_table(with_bases(make_model(events, formula, from_first=True, **options)))


@computing
@taking_model_options()
def poisson_table(
    events: Events,
    formula: str | None,
    *,
    compact: Compact | bool | None = None,
    controls: int | None = None,
    seed: int | None = None,
    **options: Unpack[ModelOptions],
) -> pl.DataFrame:
    """The model as a Poisson regression of `count` on the terms, with `log_exposure` as its offset.

    Args:
        events: From `read_events` or `simulate`.
        formula: As in `fit`.
        compact: "dyad" merges each dyad's unchanged stretches, and "unique" all identical rows.
        controls: Make a case-control table, with this many sampled dyads for each event, or sets for each message.
        seed: For the sample of controls.

    Returns:
        A table of time, sender, receiver, count, log_exposure, and the terms as `fit` names them. Rows that only
        compete with each other (ordinal timing, the choice of a receiver, controls) share a `stratum`.

    Example:
        >>> rt.poisson_table(events, formula, compact="dyad")["count"].sum() == fit.n_events
        True
    """
    return plan_export(_tabled_model(events, formula, controls, seed, options), compact, controls, seed).collect()


@computing
@taking_model_options()
def export(
    events: Events,
    formula: str | None,
    path: FilePath,
    *,
    compact: Compact | bool | None = None,
    controls: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    **options: Unpack[ModelOptions],
) -> int:
    """Stream `poisson_table` to a file, in bounded memory.

    Args:
        events, formula, compact, controls, seed: As in `poisson_table`.
        path: A .parquet or .csv file.
        overwrite: Replace a file that is there.

    Returns:
        The number of rows written.

    Example:
        >>> rt.export(events, formula, "table.parquet", controls=4, seed=1) == 5 * fit.n_events
        True
    """
    return plan_export(_tabled_model(events, formula, controls, seed, options), compact, controls, seed).write(
        path, overwrite
    )


def _tabled_model(
    events: Events, formula: str | None, controls: int | None, seed: int | None, options: ModelOptions
) -> Model:
    """A table has no summary, so what was chosen for it is said at once."""
    model = with_bases(with_set_sampling(make_model(events, formula, **options), controls, seed or 0))
    if model.specification.defaults:
        notice(f"{defaults_in_words(model)} Formula: {model.specification.formula}")
    for part in model.parts or [model]:
        if strays := strays_in_words(part):
            notice(strays)
    return model
