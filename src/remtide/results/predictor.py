"""`fit_predictor`: a model that is built to say who is next."""

from remtide.data.events import Events
from remtide.inference.robust.errors import ErrorsOption, check_errors
from remtide.inference.solving import Method
from remtide.likelihoods.models import require_events
from remtide.prediction.predictor.choosing import CONTROLS, PRIOR_EVENTS, fitted_predictor
from remtide.results.shared import computing
from remtide.results.static import Fit
from remtide.support.aliases import Moment
from remtide.support.errors import RemtideError, option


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
        >>> predictor.predict(top=3).columns
        ['sender', 'receiver', 'probability']
    """
    require_events(events)
    check_errors(errors)
    if events.has_sequences:
        raise RemtideError(
            f"A predictor is built for one history. Fit a {option('formula')} to sequences, and predict from that."
        )
    method = Method(errors, controls=CONTROLS, seed=seed, prior_events=PRIOR_EVENTS, is_predictor=True)
    found, note = fitted_predictor(events, end, method)
    return Fit.of(found, method, (note,))
