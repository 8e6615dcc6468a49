"""`fit_predictor`: a model that is built to say who is next."""

from dataclasses import replace

from remtide.data.events import Events
from remtide.inference.estimating import estimate
from remtide.inference.robust.errors import ErrorsOption, check_errors
from remtide.inference.solving import Method
from remtide.likelihoods.models import require_events
from remtide.prediction.predictor.choosing import CONTROLS, PRIOR_EVENTS, chosen_model
from remtide.results.shared import computing
from remtide.results.static import Fit
from remtide.support.aliases import Moment
from remtide.support.errors import plural


@computing
def fit_predictor(events: Events, end: Moment | None = None, *, errors: ErrorsOption = "model", seed: int = 0) -> Fit:
    """Build and fit a model of who is next, from the catalogue's own terms and with time scales from the events.

    Args:
        events: From `read_events` or `simulate`.
        end: Learn only from the events before this. Later ones are kept, for `score`.
        errors: As in `fit`. Robust ones take several times as long, and make little difference to predictions.
        seed: For the sample of controls.

    Returns:
        An ordinary static fit with ordinal timing. It is actor-oriented, or for undirected events tie-oriented.

    Example:
        >>> predictor = rt.fit_predictor(events, end="2024-06-01")
        >>> predictor.score().mrr > 0.2
        True
    """
    require_events(events)
    check_errors(errors)
    method = Method(errors, controls=CONTROLS, seed=seed, prior_events=PRIOR_EVENTS)
    model, choice = chosen_model(events, end, replace(method, errors="model"))
    left_out = f" Left out: {'; '.join(choice.left_out)}." if choice.left_out else ""
    note = (
        f"The terms were chosen to predict the last {plural(choice.held_out, 'event')} of the period.{left_out} "
        "They overlap in meaning and were chosen on these events, so single coefficients are not for testing."
    )
    return Fit.of(estimate(model, method), method, (note,))
