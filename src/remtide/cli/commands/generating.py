"""`simulate` and `export`, which write events and tables."""

from pathlib import Path
from typing import Annotated, Literal

import polars as pl
from cyclopts import Parameter

import remtide as rt
from remtide.cli.options import EffectsScript, Files, Flag, Modelling, Output, Source, define_effects, numbers
from remtide.cli.output import events_json, show, show_json
from remtide.effects.family import Timing
from remtide.support.writing import csv_text, refuse_existing, write_table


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
    sizes: str | None = None,
    ending: str | None = None,
    ending_coef: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    one_at_a_time: Flag = False,
    seed: int = 1,
    effects: EffectsScript = None,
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
        model: tie, where dyads compete; actor, for who sends and then to whom; or multicast, for whole messages.
        undirected: Events join pairs with no direction.
        sizes: For multicast, the probabilities of 1, 2, ... receivers or 2, 3, ... participants, joined by commas.
        ending: For events that last, the formula of how they end.
        ending_coef: Its coefficients, written like --coef.
        one_at_a_time: An actor who is in an event cannot have another until that has ended.
        seed: One seed gives one result.
    """
    define_effects(effects)
    output = output or Output()
    if output.out and not output.overwrite:
        refuse_existing(output.out)
    if saved and not (formula or coef or end or n_events or sizes or ending or ending_coef):
        events = rt.load(saved).simulate(seed)
    elif formula and coef and not saved:
        origin = start if "-" in start[1:] else numbers(start, "--start")[0]
        roster = int(actors) if actors.isdecimal() else actors
        events = rt.simulate(
            formula,
            _rows(coef, "--coef"),
            roster,
            end,
            seed,
            n_events=n_events,
            start=origin,
            timing=timing,
            model=model,
            directed=not undirected,
            sizes=None if sizes is None else numbers(sizes, "--sizes"),
            ending=ending,
            ending_coef=None if ending_coef is None else _rows(ending_coef, "--ending-coef"),
            one_at_a_time=one_at_a_time,
        )
    else:
        raise rt.RemtideError("Give either a saved model, or --formula and --coef with --end or --n-events.")
    table = _as_it_is_read(events)
    if output.out:
        write_table(table, output.out, output.overwrite)
        if output.json:
            show_json({"events": len(events), "out": str(output.out)})
        else:
            show(f"Wrote {len(events):,} events to {output.out}.")
    elif output.json:
        show_json(table)
    else:
        print(csv_text(table), end="")


def _as_it_is_read(events: "rt.Events") -> pl.DataFrame:
    """Meetings get a row for each participant."""
    table = events.table()
    if events.messages != "meetings":
        return table
    both = table.with_columns(participant=pl.concat_list("sender", "receiver")).drop("sender", "receiver")
    return both.explode("participant").unique(maintain_order=True)


def _rows(text: str, flag: str) -> list[list[float]]:
    return [numbers(row, flag) for row in text.split(";")]


def export(
    files: Files,
    /,
    *,
    compact: Literal["dyad", "unique"] | None = None,
    controls: int | None = None,
    seed: int = 1,
    modelling: Modelling | None = None,
    source: Source | None = None,
    effects: EffectsScript = None,
    output: Output | None = None,
) -> None:
    """Write the model as a Poisson regression table to --out, a .csv or .parquet file.

    For example:

        remtide export mail.csv --formula 'inertia() + reciprocity()' --compact dyad --out table.parquet

    Args:
        compact: Merge each dyad's unchanged stretches, or all identical rows.
        controls: Write a case-control table with this many sampled dyads for each event, or sets for each message.
        seed: For the sample of controls.
    """
    define_effects(effects)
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
