"""`fit`, `example` and `update`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

import remtide as rt
from remtide.cli.options import (
    MODEL,
    Batching,
    EffectsScript,
    Feedback,
    Files,
    Flag,
    Modelling,
    OfSequence,
    Output,
    Source,
    define_effects,
    updatable,
)
from remtide.cli.output import command_line, dynamic_json, events_json, note_default, show, show_json, static_json
from remtide.support.errors import check_count
from remtide.support.progress import notice
from remtide.support.writing import refuse_existing

_STATIC = Group("Static fits", sort_key=3)
_FORECAST = Group("Forecast", sort_key=1)


def fit(
    files: Files,
    /,
    *,
    forecast: Annotated[int | None, Parameter(group=_FORECAST)] = None,
    draws: Annotated[int, Parameter(group=_FORECAST)] = 1000,
    feedback: Annotated[Feedback, Parameter(group=_FORECAST)] = "bounded",
    n_events: Annotated[int | None, Parameter(group=_FORECAST)] = None,
    of_sequence: Annotated[OfSequence, Parameter(group=_FORECAST)] = None,
    seed: Annotated[int, Parameter(group=_FORECAST)] = 1,
    ending: Annotated[str | None, Parameter(group=MODEL)] = None,
    vary: Annotated[list[str] | None, Parameter(group=MODEL, negative="")] = None,
    vary_by: Annotated[Literal["sequence", "sender"], Parameter(group=MODEL)] = "sequence",
    errors: Annotated[Literal["auto", "model", "robust"], Parameter(group=MODEL)] = "auto",
    static: Annotated[Flag, Parameter(group=_STATIC)] = False,
    prior: Annotated[str | None, Parameter(group=_STATIC)] = None,
    cluster: Annotated[str | None, Parameter(group=_STATIC)] = None,
    random: Annotated[Flag, Parameter(group=_STATIC)] = False,
    controls: Annotated[int | None, Parameter(group=_STATIC)] = None,
    modelling: Modelling | None = None,
    batching: Batching | None = None,
    source: Source | None = None,
    effects: EffectsScript = None,
    output: Output | None = None,
) -> None:
    """Fit effects that change over time; with --out, write tables, figures, the model and a report.

    Without --batch a length is chosen, and the static fit is shown as well. For example:

        remtide fit mail.csv --batch 1mo --forecast 3 --out results
        remtide fit rides.csv --batch 1h --period 10,70 --top-actors 50 --hours 9 19
        remtide fit mail.csv --static --formula 'inertia() + send("age")' --actors staff.xlsx
        remtide fit mail.csv --model multicast --formula 'inertia() + exactRepetition()'
        remtide fit calls.csv --duration seconds --duration-unit s --ending 'elapsed(scaling="log")'
        remtide fit teams.csv --sequence team --static --formula 'psABBA()' --vary all

    Args:
        forecast: Forecast this many batches.
        draws: Simulated futures.
        feedback: Share out a forecast total (bounded), or simulate the formula alone, its statistics held or free.
        n_events: With ordinal timing, the events in each future batch.
        seed: For everything random.
        ending: For events that last, the formula of how they end.
        vary: A term that has its own coefficient in each sequence, or all. Repeat it for more.
        vary_by: With sender, each sender of one network has its own instead.
        errors: The model's own, as in R; robust to messages, bursts and differences between actors; or as the data ask.
        static: Fit constant effects only.
        prior: A Bayesian fit: normal, student_t, ridge, lasso or horseshoe.
        cluster: Cluster the standard errors by time, sender, sequence or a column.
        random: Give senders and receivers random effects. Without batches or a forecast, the fit is static.
        controls: Sample this many dyads for each event, or sets for each message.
    """
    from remtide.inference.priors import as_prior
    from remtide.results.reporting import require_free

    define_effects(effects)
    output = output or Output()
    batching = batching or Batching()
    moves = batching.asks_for_batches or forecast is not None
    static = static or bool(prior or cluster) or controls is not None or (random and not moves)
    if static and moves:
        raise rt.RemtideError("A static fit has no batches or forecast. Leave out those options, or the static ones.")
    if forecast is not None:
        check_count("--forecast", forecast)
    if prior and (cluster or controls is not None or batching.scheduler):
        raise rt.RemtideError("--prior cannot be combined with --cluster, --controls or --scheduler.")
    if output.out:
        require_free(output.out, output.overwrite)
    events = (source or Source()).read(files)
    if events.has_sequences and forecast is not None and of_sequence is None:
        raise rt.RemtideError("Each sequence has a future of its own. Say which to forecast, with --of-sequence.")
    options = (modelling or Modelling()).options()
    options |= {"errors": errors, "ending": ending, "random": random}
    options |= {"vary": True if vary == ["all"] else vary, "vary_by": vary_by}
    if static:
        found: rt.Fit | rt.BayesFit
        if prior:
            found = rt.fit_bayes(events, prior=as_prior(prior), seed=seed, **options)
        else:
            with batching.executor() as executor:
                found = rt.fit(events, cluster=cluster, controls=controls, seed=seed, executor=executor, **options)
        note_default(found)
        _finish_static(found, output, seed)
        return
    with batching.executor() as executor:
        dynamic = rt.fit_dynamic(events, **options, **batching.options(), executor=executor)
        note_default(dynamic)
        future, failure = _forecast(
            dynamic,
            forecast,
            draws,
            seed,
            feedback=feedback,
            n_events=n_events,
            sequence=of_sequence,
            executor=executor,
        )
    beside = None if batching.batch or (source and source.stream) else _static_beside(events, options)
    _finish(dynamic, future, output, seed, beside)
    if failure:
        raise failure


def example(*, output: Output | None = None) -> None:
    """Fit and forecast the bundled example: simulated messages in which inertia rises and reciprocity falls.

    For example:

        remtide example --out results
    """
    from remtide.results.simulating import EXAMPLE_FORMULA, example_path

    fit(
        [example_path()],
        forecast=4,
        draws=400,
        modelling=Modelling(formula=EXAMPLE_FORMULA),
        batching=Batching(batch="1w"),
        output=output,
    )


def update(
    model: Path,
    files: Files,
    /,
    *,
    end: str | None = None,
    relearn: Flag = False,
    save: Path | None = None,
    actors: Path | None = None,
    dyads: Path | None = None,
    context: Path | None = None,
    during: Path | None = None,
    risk_set: Path | None = None,
    forecast: int | None = None,
    draws: int = 1000,
    n_events: int | None = None,
    seed: int = 1,
    effects: EffectsScript = None,
    output: Output | None = None,
) -> None:
    """Take later events into a saved model, which is replaced once the new one is whole.

    The files are read as the fitted ones were. For example:

        remtide update results/model.remtide february.csv --forecast 1

    Args:
        model: A saved model.
        end: How far the network has now been observed.
        relearn: Learn the dynamics again from everything, or fit a static model again.
        save: Save here, and leave the old model as it is.
        actors: More rows for the actors table.
        dyads: More rows for the dyads table.
        context: More rows for the context table.
        during: More intervals in which the network was observed, as a table of start and end.
        risk_set: If the fit listed its dyads, the list that holds from here on.
        forecast: Forecast this many batches.
        draws: Simulated futures.
        n_events: With ordinal timing, the events in each future batch.
        seed: For everything random.
    """
    from remtide.results.reporting import require_free

    define_effects(effects)
    output = output or Output()
    if forecast is not None:
        check_count("--forecast", forecast)
    if output.out:
        require_free(output.out, output.overwrite)
    if save and not output.overwrite:
        refuse_existing(save)
    saved = updatable(rt.load(model))
    if isinstance(saved, rt.Fit) and forecast is not None:
        raise rt.RemtideError("A static fit has no batches to forecast. Leave out --forecast, or use remtide predict.")
    updated = saved.update(
        files, end, relearn, actors=actors, dyads=dyads, context=context, during=during, risk_set=risk_set
    )
    failure = None
    if isinstance(updated, rt.Fit):
        _finish_static(updated, output, seed)
    else:
        future, failure = _forecast(updated, forecast, draws, seed, n_events=n_events)
        _finish(updated, future, output, seed)
    updated.save(save or model)
    notice(f"saved {save or model}")
    if failure:
        raise failure


def _forecast(
    dynamic: "rt.DynamicFit", horizon: int | None, draws: int, seed: int, **options: Any
) -> tuple["rt.Forecast | None", rt.RemtideError | None]:
    """The forecast, or an error to raise once the fit has been written and shown."""
    try:
        return None if horizon is None else dynamic.forecast(horizon, draws, seed, **options), None
    except rt.RemtideError as error:
        return None, rt.RemtideError(f"The fit is complete, but the forecast could not be made. {error}")


def _static_beside(events: "rt.Events", options: dict[str, Any]) -> "rt.Fit | None":
    try:
        return rt.fit(events, **options)
    except rt.RemtideError as error:
        notice(f"no static fit is shown. {error}")
        return None


def _write(
    found: "rt.Fit | rt.BayesFit | rt.DynamicFit", future: "rt.Forecast | None", output: Output, seed: int
) -> None:
    if output.out:
        page = rt.write_report(found, output.out, future, overwrite=output.overwrite, seed=seed, command=command_line())
        notice(f"wrote {page}")


def _finish_static(found: "rt.Fit | rt.BayesFit", output: Output, seed: int) -> None:
    _write(found, None, output, seed)
    if output.json:
        show_json({"read": events_json(found.events), **static_json(found)})
    else:
        show(found)


def _finish(
    dynamic: "rt.DynamicFit", future: "rt.Forecast | None", output: Output, seed: int, static: "rt.Fit | None" = None
) -> None:
    from remtide.report.text import Summary
    from remtide.results.fit_core import TITLES

    _write(dynamic, future, output, seed)
    if output.json:
        found = {"read": events_json(dynamic.events), **dynamic_json(dynamic, future)}
        if static:
            found["static"] = static_json(static)
        show_json(found)
        return
    summaries = [dynamic.summary()]
    if static:
        lead = f"With constant effects and {static._specification.timing} timing:"
        steps = [block for name, each in static._companions.items() for block in (f"{TITLES[name]}:", each.table())]
        summaries.append(Summary.of(lead, *static._findings(), *steps))
    if future:
        summaries.append(Summary.of(*future._findings()))
    show(*summaries)
