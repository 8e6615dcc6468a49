"""`table`, `check` and `report`: from saved fits to a paper."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import remtide as rt
from remtide.cli.options import EffectsScript, Flag, OfSequence, Output, define_effects
from remtide.cli.output import diagnosis_json, show, show_json
from remtide.support.progress import notice
from remtide.support.writing import refuse_existing


def table(
    models: list[Path],
    /,
    *,
    name: Annotated[list[str] | None, Parameter(negative="")] = None,
    label: Annotated[list[str] | None, Parameter(negative="")] = None,
    digits: int = 3,
    intervals: bool | None = None,
    level: float = 0.95,
    stars: Flag = False,
    rate_ratios: Flag = False,
    caption: str | None = None,
    effects: EffectsScript = None,
    output: Output | None = None,
) -> None:
    """Set saved fits side by side, as a paper shows them.

    The table is printed, and with --out also written to a .tex, .docx, .html or .md file. For example:

        remtide table small/model.remtide large/model.remtide --stars --label inertia=Repetition --out table.docx

    Args:
        models: Saved fits of any kinds, or the folders of their reports.
        name: The heading of a fit's column. Repeat it for each fit.
        label: Your own words for a term, as TERM=WORDS. Repeat it for more.
        digits: The decimals.
        intervals: Show intervals in place of standard errors. By default that is done for rate ratios only.
        level: Of the intervals.
        stars: Mark p-values under 0.05, 0.01 and 0.001.
        rate_ratios: Show exp(coefficient), and leave out the baseline.
        caption: The table's title.
    """
    define_effects(effects)
    output = output or Output()
    if output.out and not output.overwrite:
        refuse_existing(output.out)
    labels = dict(map(_term_and_words, label or ()))
    found = rt.regression_table(
        *map(rt.load, models),
        names=name,
        labels=labels,
        digits=digits,
        intervals=intervals,
        level=level,
        stars=stars,
        rate_ratios=rate_ratios,
        caption=caption,
    )
    if output.out:
        found.save(output.out)
        notice(f"wrote {output.out}")
    if output.json:
        show_json(found.table())
    else:
        show(found)


def _term_and_words(text: str) -> tuple[str, str]:
    """A term as the formula writes it has equals signs of its own, but only within its parentheses."""
    for at, sign in enumerate(text):
        if sign == "=" and text.count("(", 0, at) == text.count(")", 0, at):
            return text[:at], text[at + 1 :]
    raise rt.RemtideError(f"--label takes TERM=WORDS, such as inertia=Repetition, not {text!r}.")


def check(model: Path, /, *, seed: int = 1, effects: EffectsScript = None, json: Flag = False) -> None:
    """Give a verdict on a saved fit: what it fails to reproduce, which terms have the wrong form, and which to try.

    For example:

        remtide check results/model.remtide

    Args:
        model: A saved fit, or the folder of its report.
        seed: For the simulations.
        json: Print JSON, and nothing else.
    """
    define_effects(effects)
    found = rt.load(model).diagnose(seed)
    if json:
        show_json(diagnosis_json(found))
    else:
        show(found)


def report(
    model: Path,
    /,
    *,
    out: Path,
    overwrite: Flag = False,
    forecast: int | None = None,
    draws: int = 1000,
    n_events: int | None = None,
    of_sequence: OfSequence = None,
    seed: int = 1,
    effects: EffectsScript = None,
) -> None:
    """Write the report of a saved fit.

    For example:

        remtide report static.remtide --out results

    Args:
        model: A saved fit, or the folder of its report.
        out: The folder to write to.
        overwrite: Replace a report that is already there.
        forecast: Forecast this many batches.
        draws: Simulated futures.
        n_events: With ordinal timing, the events in each future batch.
        seed: For everything random.
    """
    from remtide.results.reporting import require_free

    define_effects(effects)
    require_free(out, overwrite)
    fit = rt.load(model)
    future = None
    if forecast is not None:
        if not isinstance(fit, rt.DynamicFit):
            raise rt.RemtideError("A fit with constant effects has no batches to forecast. Leave out --forecast.")
        future = fit.forecast(forecast, draws, seed, n_events=n_events, sequence=of_sequence)
    notice(f"wrote {rt.write_report(fit, out, future, overwrite=overwrite, seed=seed)}")
