"""`predict` and `score`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import remtide as rt
from remtide.cli.options import (
    MODEL,
    EffectsScript,
    Files,
    OfSequence,
    Output,
    Source,
    define_effects,
    is_saved_model,
    updatable,
)
from remtide.cli.output import events_json, show, show_json
from remtide.report.text import text_table
from remtide.support.progress import notice
from remtide.support.writing import refuse_existing, write_table

Formula = Annotated[str | None, Parameter(group=MODEL, help="Fit these effects, in place of building a predictor.")]
Family = Annotated[
    str | None, Parameter(group=MODEL, help="With --formula: tie, actor, sender, receiver or multicast.")
]
_FITTED_SHARE = 0.85  # of the events, unless the user says where scoring starts


def predict(
    files: Files,
    /,
    *,
    senders: Annotated[list[str] | None, Parameter(name="--for", negative="")] = None,
    top: int = 10,
    of_sequence: OfSequence = None,
    save: Path | None = None,
    seed: int = 0,
    formula: Formula = None,
    model: Family = None,
    effects: EffectsScript = None,
    source: Source | None = None,
    output: Output | None = None,
) -> None:
    """Say who is next. It takes events, or a saved model followed by any later events.

    The table is printed, and with --out also written to a .csv or .parquet file. For example:

        remtide predict mail.csv --save predictor.remtide
        remtide predict predictor.remtide today.csv --for Ann --top 5

    Args:
        senders: List this sender's likeliest receivers, in place of the likeliest dyads. Repeat it for more.
        top: How many are listed.
        save: Save the model, with all of these events.
        seed: For the sample of controls.
    """
    define_effects(effects)
    output = output or Output()
    for path in (output.out, save):
        if path and not output.overwrite:
            refuse_existing(path)
    fit: rt.Fit | rt.DynamicFit | rt.BayesFit | rt.LassoFit
    if is_saved_model(files, formula, model, source):
        fit = rt.load(files[0])
        fit = updatable(fit).update(files[1:]) if files[1:] else fit
    else:
        fit = _fitted((source or Source()).read(files), None, formula, model, seed)
    if save:
        fit.save(save)
        notice(f"saved {save}")
    table = fit.predict(senders, top, sequence=of_sequence)
    if output.out:
        write_table(table, output.out, output.overwrite)
    if output.json:
        show_json({"read": events_json(fit.events), "formula": fit.formula, "next": table})
    else:
        show(fit.events, text_table(table))


def score(
    files: Files,
    /,
    *,
    start: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    end: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    among: Literal["receivers", "dyads", "senders", "sets"] | None = None,
    seed: int = 0,
    formula: Formula = None,
    model: Family = None,
    effects: EffectsScript = None,
    source: Source | None = None,
    output: Output | None = None,
) -> None:
    """Rank later events among their candidates, under a model that was fitted to the earlier ones.

    It takes events, or a saved model followed by any later events. With --out, each event's rank is written to a .csv
    or .parquet file. For example:

        remtide score mail.csv --start 2024-06-01
        remtide score predictor.remtide today.csv

    Args:
        start: Score the events from here on. By default, the last 15% of them, or those after a saved model's period.
        end: Score the events before this.
        among: Rank the receiver given the sender, which is the default, or all dyads.
        seed: For the sample of controls.
    """
    define_effects(effects)
    output = output or Output()
    if output.out and not output.overwrite:
        refuse_existing(output.out)
    fit: rt.Fit | rt.DynamicFit | rt.BayesFit | rt.LassoFit
    later = None
    if is_saved_model(files, formula, model, source):
        fit = rt.load(files[0])
        later = files[1:] or None
    else:
        events = (source or Source()).read(files)
        usual = events.table()["time"][int(_FITTED_SHARE * len(events))]
        fit = _fitted(events, usual if start is None else start, formula, model, seed)
    found = fit.score(start, end, events=later, among=among)
    if output.out:
        write_table(found.table(), output.out, output.overwrite)
    if output.json:
        measures = {"events_scored": found.n_events, "among": found.among, "mrr": found.mrr, "loglik": found.loglik}
        hits = {str(k): found.hits(k) for k in (1, 3, 10)}
        show_json({"read": events_json(fit.events), "formula": fit.formula, **measures, "hits": hits})
    else:
        show(fit.events, found)


def _fitted(events: "rt.Events", end: str | None, formula: str | None, model: str | None, seed: int) -> "rt.Fit":
    if formula is not None:
        return rt.fit(events, formula, timing="ordinal", end=end, model=model or "tie")
    if model is not None:
        raise rt.RemtideError("--model goes with --formula. A predictor chooses its own.")
    return rt.fit_predictor(events, end, seed=seed)
