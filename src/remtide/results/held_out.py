"""Fits of any kinds side by side, by how well they foresee later events."""

import numbers
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from remtide.data.events import Events, active_dyads
from remtide.prediction.next_event import Among, candidates_of
from remtide.results.reportable import Reportable
from remtide.results.score import Score
from remtide.support.aliases import Moment
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, option
from remtide.support.progress import notice, track

_USUAL_SHARE = 0.25
_STRETCHES = 20  # of the held-out events, between which a difference varies
_MOST_VISITS = 2e9  # of a dyad at a held-out event, where all dyads are the candidates


def fingerprint(events: Events) -> tuple[int, ...]:
    return tuple(hash(events.records[name].tobytes()) for name in ("time", "sender", "receiver"))


def held_out_table(fits: Sequence[Reportable], share: float | None, among: Among | None) -> pl.DataFrame:
    """The arguments are those of `compare`."""
    if share is not None and not (isinstance(share, numbers.Real) and 0 < share < 1):
        raise RemtideError(f"held_out must be a share between 0 and 1, not {share!r}.")
    if len({(fingerprint(each.events), each._specification.family.counts) for each in fits}) > 1:
        raise RemtideError("These fits are of different events, so their scores cannot be compared.")
    end = None
    if share is not None or not all(map(_holds_later_events, fits)):
        fits, end = _without_the_last(fits, share or _USUAL_SHARE)
    elif len({tuple(part.period.end for part in each._model.parts or [each._model]) for each in fits}) > 1:
        raise RemtideError(f"These fits end at different times. Give all the same {option('end')}.")
    among = among or _widest_candidates(fits)
    scores = [each.score(end=end, among=among) for each in track(fits, "Scoring the fits", len(fits))]
    if len({tuple(each._events["candidates"]) for each in scores}) > 1:
        raise RemtideError("These fits have different candidates for the same events. Give all the same risk set.")
    by_stretch = np.array([_by_stretch(each) for each in scores])
    count = round(scores[0]._shares.sum())
    behind = (by_stretch - by_stretch[by_stretch.sum(axis=1).argmax()]) / count
    stretches = behind.shape[1]
    return pl.DataFrame(
        {
            "model": [each._kind for each in fits],
            "formula": [each.formula for each in fits],
            "events": [count] * len(fits),
            "among": among,
            "loglik": by_stretch.sum(axis=1) / count,
            "difference": behind.sum(axis=1),
            "std_error": behind.std(axis=1, ddof=1) * stretches**0.5 if stretches > 1 else None,
            "mrr": [each.mrr for each in scores],
        }
    )


def _holds_later_events(fit: Reportable) -> bool:
    parts = fit._model.parts or [fit._model]
    return any(part.events.before(part.period.end) < len(part.events) - part.period.strays[1] for part in parts)


def _without_the_last(fits: Sequence[Reportable], share: float) -> tuple[list[Reportable], Moment]:
    """The fits to the earlier events, and where the held-out ones end."""
    if fits[0]._members:
        raise RemtideError(
            f"Sequences have no one time after which events are later. Give all fits the same {option('end')}."
        )
    shortest = min((each._model for each in fits), key=lambda model: (model.period.end, model.n_events))
    times = shortest.modelled["time"]
    split = float(times[min(int((1 - share) * len(times)), len(times) - 1)])
    clock = shortest.events.clock
    notice(f"each model is fitted again to the events before {clock.show(split)}, and scored on the later ones.")
    return [each._fitted_until(split) for each in fits], clock.stamps(np.array([clock.just_after(times[-1])]))[0]


def _widest_candidates(fits: Sequence[Reportable]) -> Among:
    """Among receivers alone, what the models say of senders would go unseen."""
    model = fits[0]._model
    records = model.events.records
    later = len(records) - model.n_earlier - model.n_events
    if later * len(active_dyads(records)) <= _MOST_VISITS:
        with suppress(RemtideError):
            return min(candidates_of(each._model, "dyads") for each in fits)
    return next((each for fit in fits if (each := candidates_of(fit._model, None)) != "receivers"), "receivers")


def _by_stretch(score: Score) -> Array:
    """The log-likelihood of runs of neighbouring events, which are far from independent one by one."""
    logliks = score._events["log_probability"].to_numpy() * score._shares
    return np.array([part.sum() for part in np.array_split(logliks, min(_STRETCHES, len(logliks)))])
