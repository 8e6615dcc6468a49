"""`fit_dynamic`: effects that change over time."""

from collections.abc import Sequence
from typing import Literal, Unpack

from remtide.data.events import Events
from remtide.data.timers import TIME
from remtide.effects.model import Model
from remtide.inference.random_effects import Random
from remtide.inference.robust.errors import ErrorsOption, check_errors
from remtide.inference.settling import with_shapes
from remtide.inference.solving import Method
from remtide.inference.varying import Vary, VaryBy
from remtide.likelihoods.options import ModelOptions, taking_model_options
from remtide.results.companions import fitted_with_companions
from remtide.results.dynamic import DynamicFit
from remtide.results.shared import computing
from remtide.statespace.discount import Discount, Discounted
from remtide.statespace.drift import Drift
from remtide.statespace.learned import Learned
from remtide.statespace.run import Dynamics, run_by_method
from remtide.statespace.scheduling import BatchChoice, read_periods, schedule_model
from remtide.support.aliases import Executor
from remtide.support.errors import RemtideError


@computing
@taking_model_options()
def fit_dynamic(
    events: Events,
    formula: str | None = None,
    batch: BatchChoice = "auto",
    period: float | Sequence[float] | None = None,
    dynamics: Literal["auto"] | Dynamics = "auto",
    *,
    ending: str | None = None,
    errors: ErrorsOption = "auto",
    random: Random = None,
    vary: Vary = None,
    vary_by: VaryBy = "sequence",
    executor: Executor | None = None,
    **options: Unpack[ModelOptions],
) -> DynamicFit:
    """Fit a relational event model whose effects change from batch to batch.

    Args:
        events: From `read_events`, `scan_events` or `simulate`.
        formula: As in `fit`.
        batch: A calendar length ("1h", "1d", "1w", "1mo"), a number on a numeric clock, a list of edges, or "auto".
            Sequences share one path, so their batches and edges are of the time since each began.
        period: One or more seasons, in batches. By default the calendar's are tried.
        dynamics: "auto" learns how each effect moves; `Drift` settles parts of that; `Discount` is the paper's
            filter; and an earlier fit's `dynamics` are used as they are.
        ending: For events that last, the formula of how they end. That fit is the result's `ending`.
        errors: As in `fit`. Robust errors temper the evidence that movement is learned from, widen the bands, and
            count an effect as changing only if many actors change alike. `Discount`'s states are never altered.
        random: True, "sender" or "receiver", for constant effects of actors with learned variances.
        vary: True, or some terms. Each sequence then deviates from the shared path of those by a constant of its own.
        vary_by: "sender" gives the deviations to each sender of one network instead.
        executor: A Dask client or a concurrent.futures executor, to fit the batches on.

    Returns:
        The fit, which prints as its summary.

    Example:
        >>> rt.fit_dynamic(events, formula, batch="1mo").batches().height
        6
    """
    asked = Drift() if isinstance(dynamics, str) and dynamics == "auto" else dynamics
    if not isinstance(asked, Discount | Discounted | Drift | Learned):
        raise RemtideError(f'dynamics must be "auto", a Drift, a Discount or a fit\'s dynamics, not {dynamics!r}.')
    check_errors(errors)
    periods = read_periods(period)
    model, schedule, why = schedule_model(events, formula, batch, options)
    notes = (f"Batch length: {why}.",) if why else ()

    method = Method(errors, random=random, vary=vary, vary_by=vary_by)

    def fit_model(step: Model, own_method: Method) -> DynamicFit:
        _refuse_curves_over_time(step)
        own_dynamics = asked if step is model else _for_another_step(asked)
        own_method.check(step)
        shaped = with_shapes(step, errors, rate_moves=True)
        return DynamicFit(run_by_method(shaped, schedule, own_dynamics, periods, executor, own_method), notes)

    return fitted_with_companions(fit_model, model, method, ending, options["timing"])


def _for_another_step(asked: Dynamics) -> Dynamics:
    """What names terms, or was learned, is of the first formula alone."""
    if isinstance(asked, Discount | Discounted):
        return Discount(asked.discount)
    return Drift(changes=asked.changes) if isinstance(asked, Drift) else Drift()


def _refuse_curves_over_time(model: Model) -> None:
    for smooth in model.specification.smooths:
        if smooth.timer == TIME:
            raise RemtideError(
                f"{smooth.label} is a curve over time, which a dynamic fit gives every term. Leave it out."
            )
