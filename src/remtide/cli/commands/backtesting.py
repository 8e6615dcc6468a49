"""`backtest`."""

import remtide as rt
from remtide.cli.options import (
    Batching,
    EffectsScript,
    Feedback,
    Files,
    Modelling,
    Output,
    Source,
    define_effects,
    is_saved_model,
    numbers,
)
from remtide.cli.output import events_json, note_default, show, show_json
from remtide.support.writing import Replacement, csv_text

_BACKTEST_FILES = ("scores.csv", "dyad_scores.csv", "actor_scores.csv", "backtest.csv", "backtest.png")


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
    effects: EffectsScript = None,
    output: Output | None = None,
) -> None:
    """Score forecasts from rolling origins, beside the static model, the paper's discount and naive rules.

    It takes events or a saved model. With --out it writes scores.csv, dyad_scores.csv, actor_scores.csv, backtest.csv
    and backtest.png. For example:

        remtide backtest mail.csv --batch 1mo --first 12 --discounts 0.5,0.9,0.99

    Args:
        first: Batches before the first origin; by default half of them.
        horizon: Batches forecast from each origin.
        step: Batches between origins.
        draws: Simulated futures at each origin.
        discounts: Discounts to score the paper's filter with, joined by commas.
        feedback: Share out a forecast total (bounded), or simulate the formula alone, its statistics held or free.
        seed: For everything random.
    """
    from remtide.results.reporting import require_free

    define_effects(effects)
    output = output or Output()
    grid = numbers(discounts, "--discounts")
    if output.out:
        require_free(output.out, output.overwrite, _BACKTEST_FILES)
    batching = batching or Batching()
    saved = is_saved_model(files, modelling, source, files[1:], batching != Batching(scheduler=batching.scheduler))
    with batching.executor() as executor:
        if saved:
            dynamic = rt.load(files[0])
            if not isinstance(dynamic, rt.DynamicFit):
                raise rt.RemtideError("A static fit has no batches to forecast. Use remtide score.")
        else:
            events = (source or Source()).read(files)
            dynamic = rt.fit_dynamic(
                events, **(modelling or Modelling()).options(), **batching.options(), errors="model", executor=executor
            )
        note_default(dynamic)
        found = dynamic.backtest(
            first, horizon, step, draws, seed, discounts=grid, feedback=feedback, executor=executor
        )
    counts = found.counts() if dynamic._specification.has_baseline else None
    scores = {"scores": found.scores()}
    if counts is not None:
        scores |= {"dyad_scores": found.dyad_scores(), "actor_scores": found.actor_scores()}
    if output.out:
        with Replacement() as results:
            for name, table in scores.items():
                results.write(output.out / f"{name}.csv", csv_text(table).encode())
            if counts is not None:
                results.write(output.out / "backtest.csv", csv_text(counts).encode())
                results.write(output.out / "backtest.png", found.plot().png())
            for name in _BACKTEST_FILES:
                results.remove(output.out / name)  # an earlier run's would contradict this one
    if output.json:
        show_json({"read": events_json(dynamic.events), **scores, "counts": counts})
    else:
        show(found)
