"""The commands."""

import textwrap
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Group, Parameter

import remtide as rt
from remtide.cli.options import MODEL, Batching, Flag, Modelling, Output, Source, numbers
from remtide.cli.output import command_line, dynamic_json, events_json, show, show_json, static_json
from remtide.effects.family import Timing
from remtide.support.errors import check_count
from remtide.support.progress import notice
from remtide.support.writing import Replacement, csv_text, refuse_existing, write_table

app = App(
    name="remtide",
    version=rt.__version__,
    help_format="markdown",
    result_action="return_value",
    suppress_keyboard_interrupt=False,
    help="""Relational event models whose effects change over time.

For example:

    remtide example --out results
    remtide describe mail.csv
    remtide fit mail.csv --batch 1mo --forecast 3 --out results
""",
)

Files = Annotated[
    list[Path], Parameter(negative="", help="Files of events: text, workbooks, Parquet, JSON, R, Stata or SPSS.")
]
Feedback = Literal["bounded", "held", "free"]
_HELP_WIDTH = 100
_BACKTEST_FILES = ("scores.csv", "backtest.csv", "backtest.png")
_STATIC = Group("Static fits", sort_key=3)
_FORECAST = Group("Forecast", sort_key=1)


@app.command
def fit(
    files: Files,
    /,
    *,
    forecast: Annotated[int | None, Parameter(group=_FORECAST)] = None,
    draws: Annotated[int, Parameter(group=_FORECAST)] = 1000,
    feedback: Annotated[Feedback, Parameter(group=_FORECAST)] = "bounded",
    n_events: Annotated[int | None, Parameter(group=_FORECAST)] = None,
    seed: Annotated[int, Parameter(group=_FORECAST)] = 1,
    errors: Annotated[Literal["auto", "model", "robust"], Parameter(group=MODEL)] = "auto",
    static: Annotated[Flag, Parameter(group=_STATIC)] = False,
    prior: Annotated[str | None, Parameter(group=_STATIC)] = None,
    cluster: Annotated[str | None, Parameter(group=_STATIC)] = None,
    random: Annotated[Flag, Parameter(group=_STATIC)] = False,
    controls: Annotated[int | None, Parameter(group=_STATIC)] = None,
    modelling: Modelling | None = None,
    batching: Batching | None = None,
    source: Source | None = None,
    output: Output | None = None,
) -> None:
    """Fit effects that change over time; with --out, write tables, figures, the model and a report.

    Without --batch a length is chosen, and the static fit is shown as well. For example:

        remtide fit mail.csv --batch 1mo --forecast 3 --out results
        remtide fit rides.csv --batch 1h --period 10,70 --top-actors 50 --hours 9 19
        remtide fit mail.csv --static --formula 'inertia() + send("age")' --actors staff.xlsx

    Args:
        forecast: Forecast this many batches.
        draws: Simulated futures.
        feedback: Bound simulated rates, hold the statistics, or let them run free.
        n_events: With ordinal timing, the events in each future batch.
        seed: For everything random.
        errors: The model's own, as in R; robust to messages, bursts and differences between actors; or as the data ask.
        static: Fit constant effects only.
        prior: A Bayesian fit: normal, student_t, ridge, lasso or horseshoe.
        cluster: Cluster the standard errors by time, sender or a column.
        random: Give senders and receivers random effects.
        controls: Sample this many dyads for each event.
    """
    from remtide.inference.priors import as_prior
    from remtide.results.reporting import require_free

    output = output or Output()
    static = static or bool(prior or cluster or random) or controls is not None
    if static and (batching or forecast is not None):
        raise rt.RemtideError("A static fit has no batches or forecast. Leave out those options, or the static ones.")
    if forecast is not None:
        check_count("--forecast", forecast)
    if prior and (cluster or controls is not None):
        raise rt.RemtideError("--prior cannot be combined with --cluster or --controls.")
    if output.out:
        require_free(output.out, output.overwrite)
    events = (source or Source()).read(files)
    batching = batching or Batching()
    options = (modelling or Modelling()).options()
    options["errors"] = errors
    if static:
        found: rt.Fit | rt.BayesFit
        if prior:
            found = rt.fit_bayes(events, prior=as_prior(prior), random=random, seed=seed, **options)
        else:
            found = rt.fit(events, cluster=cluster, random=random, controls=controls, seed=seed, **options)
        _note_default(found)
        _write(found, None, output, seed)
        if output.json:
            show_json({"read": events_json(events), **static_json(found)})
        else:
            show(found)
        return
    with batching.executor() as executor:
        dynamic = rt.fit_dynamic(events, **options, **batching.options(), executor=executor)
        _note_default(dynamic)
        future, failure = _forecast(
            dynamic, forecast, draws, seed, feedback=feedback, n_events=n_events, executor=executor
        )
    beside = None if batching.batch or (source and source.stream) else _static_beside(events, options)
    _finish(dynamic, future, output, seed, beside)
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


def _note_default(found: "rt.Fit | rt.BayesFit | rt.DynamicFit") -> None:
    if found._specification.defaults:
        notice(f"no --formula was given, so this is used: {found.formula}")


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


def _finish(
    dynamic: "rt.DynamicFit", future: "rt.Forecast | None", output: Output, seed: int, static: "rt.Fit | None" = None
) -> None:
    from remtide.report.text import Summary

    _write(dynamic, future, output, seed)
    if output.json:
        found = {"read": events_json(dynamic.events), **dynamic_json(dynamic, future)}
        if static:
            found["static"] = static_json(static)
        show_json(found)
        return
    summaries = [dynamic.summary()]
    if static:
        summaries.append(
            Summary.of(f"With constant effects and {static._specification.timing} timing:", *static._findings())
        )
    if future:
        summaries.append(Summary.of(*future._findings()))
    show(*summaries)


@app.command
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


@app.command
def describe(files: Files, /, *, json: Flag = False, source: Source | None = None) -> None:
    """Show what a file holds, and suggest a batch length.

    For example:

        remtide describe rides.csv --time started_at --sender start_id --receiver end_id

    Args:
        json: Print JSON, and nothing else.
    """
    found = rt.describe((source or Source()).read(files))
    advice = {"busiest": found.busiest, "batch": found.batch, "why": found.why, "formula": found.formula}
    if json:
        show_json({"read": events_json(found.events), **found.facts, **advice})
    else:
        show(found)


@app.command
def effects(*, json: Flag = False) -> None:
    """List the effects that a formula can use.

    For example:

        remtide effects

    Args:
        json: Print JSON, and nothing else.
    """
    table = rt.list_effects()
    if json:
        show_json(table)
        return
    entries = [
        "The candidate dyad is (i, j). W_ij sums earlier events from i to j; "
        "A->B is any event at the latest earlier time."
    ]
    indented = partial(textwrap.fill, width=_HELP_WIDTH, initial_indent="    ", subsequent_indent="    ")
    for row in table.to_dicts():
        options = f"Scalings: {row['scalings']}. Options: {row['options'] or 'none'}."
        entries.append(f"{row['effect']}  ({row['networks']})\n{indented(row['meaning'])}\n{indented(options)}")
    show(*entries)


@app.command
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
    output: Output | None = None,
) -> None:
    """Take later events into a saved model, which is replaced once the new one is whole.

    The files are read as the fitted ones were. For example:

        remtide update results/model.remtide february.csv --forecast 1

    Args:
        model: A saved model.
        end: How far the network has now been observed.
        relearn: Learn the dynamics again from everything.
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

    output = output or Output()
    if forecast is not None:
        check_count("--forecast", forecast)
    if output.out:
        require_free(output.out, output.overwrite)
    if save and not output.overwrite:
        refuse_existing(save)
    dynamic = rt.load(model).update(
        files, end, relearn, actors=actors, dyads=dyads, context=context, during=during, risk_set=risk_set
    )
    future, failure = _forecast(dynamic, forecast, draws, seed, n_events=n_events)
    _finish(dynamic, future, output, seed)
    dynamic.save(save or model)
    notice(f"saved {save or model}")
    if failure:
        raise failure


@app.command
def backtest(
    files: Files,
    /,
    *,
    first: int | None = None,
    horizon: int = 1,
    step: int = 1,
    draws: int = 200,
    discounts: str = "0.99",
    feedback: Feedback = "bounded",
    seed: int = 1,
    modelling: Modelling | None = None,
    batching: Batching | None = None,
    source: Source | None = None,
    output: Output | None = None,
) -> None:
    """Score forecasts from rolling origins, beside the static model, the paper's discount and naive rules.

    It takes events or a saved model. With --out it writes scores.csv, backtest.csv and backtest.png. For example:

        remtide backtest mail.csv --batch 1mo --first 12 --discounts 0.5,0.9,0.99

    Args:
        first: Batches before the first origin; by default half of them.
        horizon: Batches forecast from each origin.
        step: Batches between origins.
        draws: Simulated futures at each origin.
        discounts: Discounts to score the paper's filter with, joined by commas.
        feedback: Bound simulated rates, hold the statistics, or let them run free.
        seed: For everything random.
    """
    from remtide.results.reporting import require_free

    output = output or Output()
    grid = numbers(discounts, "--discounts")
    saved = files[0].suffix == ".remtide"
    if output.out:
        require_free(output.out, output.overwrite, _BACKTEST_FILES)
    if saved and (
        modelling or source or len(files) > 1 or (batching and batching != Batching(scheduler=batching.scheduler))
    ):
        raise rt.RemtideError(
            "A saved model has its own events and options. Leave those out, or give the events instead."
        )
    batching = batching or Batching()
    with batching.executor() as executor:
        if saved:
            dynamic = rt.load(files[0])
        else:
            events = (source or Source()).read(files)
            dynamic = rt.fit_dynamic(
                events, **(modelling or Modelling()).options(), **batching.options(), errors="model", executor=executor
            )
        _note_default(dynamic)
        found = dynamic.backtest(
            first, horizon, step, draws, seed, discounts=grid, feedback=feedback, executor=executor
        )
    counts = found.counts() if dynamic._specification.has_baseline else None
    if output.out:
        with Replacement() as results:
            results.write(output.out / "scores.csv", csv_text(found.scores()).encode())
            if counts is not None:
                results.write(output.out / "backtest.csv", csv_text(counts).encode())
                results.write(output.out / "backtest.png", found.plot().png())
            for name in _BACKTEST_FILES:
                results.remove(output.out / name)  # an earlier run's would contradict this one
    if output.json:
        show_json({"read": events_json(dynamic.events), "scores": found.scores(), "counts": counts})
    else:
        show(found)


@app.command
def simulate(
    saved: Path | None = None,
    /,
    *,
    formula: str | None = None,
    coef: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    actors: str = "20",
    start: str = "0",
    end: str | None = None,
    n_events: int | None = None,
    timing: Timing = "interval",
    model: str = "tie",
    undirected: Flag = False,
    seed: int = 1,
    output: Output | None = None,
) -> None:
    """Simulate events from a formula, or a saved model's period again. They go to --out, or are printed as CSV.

    For example:

        remtide simulate --formula 'inertia(scaling="log")' --coef -4,0.5 --actors 20 --end 100 --out events.csv
        remtide simulate results/model.remtide --seed 2

    Args:
        saved: A saved model.
        formula: The effects.
        coef: The baseline and then one for each term, joined by commas; rows for equal stretches, by semicolons.
        actors: Their number, or a table of them with attributes.
        start: A number, or a date.
        end: Stop at this time.
        n_events: Stop after this many events.
        timing: With ordinal timing there is no baseline.
        model: tie, where dyads compete; or actor, for who sends and then to whom.
        undirected: Events join pairs with no direction.
        seed: One seed gives one result.
    """
    output = output or Output()
    if output.out and not output.overwrite:
        refuse_existing(output.out)
    if saved and not (formula or coef or end or n_events):
        events = rt.load(saved).simulate(seed)
    elif formula and coef and not saved:
        rows = [numbers(row, "--coef") for row in coef.split(";")]
        origin = start if "-" in start[1:] else numbers(start, "--start")[0]
        roster = int(actors) if actors.isdecimal() else actors
        events = rt.simulate(
            formula,
            rows,
            roster,
            end,
            seed,
            n_events=n_events,
            start=origin,
            timing=timing,
            model=model,
            directed=not undirected,
        )
    else:
        raise rt.RemtideError("Give either a saved model, or --formula and --coef with --end or --n-events.")
    if output.out:
        write_table(events.table(), output.out, output.overwrite)
        if output.json:
            show_json({"events": len(events), "out": str(output.out)})
        else:
            show(f"Wrote {len(events):,} events to {output.out}.")
    elif output.json:
        show_json(events.table())
    else:
        print(csv_text(events.table()), end="")


@app.command
def export(
    files: Files,
    /,
    *,
    compact: Literal["dyad", "unique"] | None = None,
    controls: int | None = None,
    seed: int = 1,
    modelling: Modelling | None = None,
    source: Source | None = None,
    output: Output | None = None,
) -> None:
    """Write the model as a Poisson regression table to --out, a .csv or .parquet file.

    For example:

        remtide export mail.csv --formula 'inertia() + reciprocity()' --compact dyad --out table.parquet

    Args:
        compact: Merge each dyad's unchanged stretches, or all identical rows.
        controls: Write a case-control table with this many sampled dyads for each event.
        seed: For the sample of controls.
    """
    if not (output and output.out):
        raise rt.RemtideError("Say where the table goes, such as --out table.parquet.")
    if not output.overwrite:
        refuse_existing(output.out)
    events = (source or Source()).read(files)
    options = (modelling or Modelling()).options()
    rows = rt.export(
        events, path=output.out, compact=compact, controls=controls, seed=seed, overwrite=output.overwrite, **options
    )
    if output.json:
        show_json({"read": events_json(events), "rows": rows, "out": str(output.out)})
    else:
        show(events, f"Wrote {rows:,} rows to {output.out}.")
