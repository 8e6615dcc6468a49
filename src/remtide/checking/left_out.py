"""Score tests of the usual effects that a formula leaves out."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from remtide.checking.scores import MOST_ACTORS_FOR_ALL_DYADS, Held, ProbeScores, probe_scores
from remtide.data.attributes import attribute_names
from remtide.data.events import Events, active_dyads
from remtide.data.sequences import aligned
from remtide.effects.age_bands import written_length
from remtide.effects.columns import Term
from remtide.effects.defaults import latest_waits
from remtide.effects.formula import OWN, Call, parse_formula
from remtide.effects.model import Model
from remtide.effects.resolving import specify
from remtide.likelihoods.models import require_attributes
from remtide.support.arrays import TINY, Array, pair_ends, two_sided_p
from remtide.support.errors import RemtideError

_COUNTS = (
    "inertia", "reciprocity", "outdegreeSender", "indegreeReceiver", "indegreeSender", "outdegreeReceiver",
    "degreeMin", "degreeMax",
)  # fmt: skip
_RECENT_COUNTS = ("inertia", "reciprocity", "outdegreeSender", "indegreeReceiver", "degreeMin")
_CLOSURE = ("otp", "itp", "osp", "isp", "sp")
_OF_ORDER = ("psABBA", "psABAB", "psABAY", "psABBY", "psABXA", "psABXB", "rrankSend", "rrankReceive")
_SHORT_WAITS = 0.25  # the share of the waits for a dyad's next event that a short window spans
_MOST_PATHS = 2e5  # of two steps, beyond which triads take longer than all the rest
_MOST_ATTRIBUTES = 6
_MOST_CATEGORIES = 50  # with more, a column is likelier to hold names than groups


@dataclass(frozen=True)
class LeftOut:
    written: str  # as it would be added to the formula
    gain: float
    z: float
    p_value: float


def tested_effects(model: Model, histories: Sequence[Held]) -> list[LeftOut]:
    """Those that would gain most come first.

    Their errors are always robust, since the model's own fail for statistics that are rare.
    """
    candidates = [(text, term) for text in _usual_effects(model) if (term := _term_of(model, text, histories))]
    size = model.specification.size
    scores = probe_scores(
        histories,
        [term for _, term in candidates],
        lambda held, batch, information: np.eye(len(information))[:, size:],
        is_robust=True,
    )
    z = scores.z
    rows = zip(scores.kept, _gains(scores).tolist(), z.tolist(), two_sided_p(z).tolist(), strict=True)
    found = [LeftOut(candidates[at][0], *measures) for at, *measures in rows]
    return sorted(found, key=lambda each: -each.gain)


def _gains(scores: ProbeScores) -> Array:
    """Roughly the log-likelihood that each term would add.

    Half of the usual score statistic is right for a small effect, but far too large for a strong effect of a rare
    statistic. This is the gain of a Poisson count with the same score and variance, in steps of the statistic's size.
    """
    distances = np.abs(scores.sample - np.median(scores.sample, axis=0))[:, scores.kept]
    steps = np.where(
        distances.any(axis=0), (distances**3).sum(axis=0) / np.maximum((distances**2).sum(axis=0), TINY), 1.0
    )
    expected = np.diag(scores.model_cov) / steps**2
    excess = np.abs(scores.score) / steps
    return (expected + excess) * np.log1p(excess / expected) - excess


def _term_of(model: Model, text: str, histories: Sequence[Held]) -> Term | None:
    """None unless the effect suits these events and this model, makes one term, and is cheap."""
    own = model.specification
    with suppress(RemtideError):
        alone = specify(
            model.events.network, text, own.timing, own.family, own.described, replace(own.settled, shifts=())
        )
        require_attributes(replace(model, specification=alone))
        new = [term for term in alone.terms if not (term.is_baseline or term.offset)]
        is_large = max(len(held.model.events.roster) for held in histories) > MOST_ACTORS_FOR_ALL_DYADS
        compares_histories = new[0].is_dense and any(factor.trackers for factor in new[0].all_factors)
        if len(new) == 1 and not (is_large and compares_histories):
            return new[0]
    return None


def _usual_effects(model: Model) -> Iterator[str]:
    """Counts get the formula's own memory. One that the formula has with another scaling is for the test of form."""
    specification = model.specification
    calls = [call for product in parse_formula(specification.formula) for call in product.calls]
    memory = next(filter(None, map(_memory_of, calls)), ())
    present = {(call.name, _memory_of(call)) for call in calls}
    short = (("window", _short_window(model)),)
    closure = _CLOSURE if _two_paths(model.events) < _MOST_PATHS else ()
    for names, options in ((_COUNTS, memory), (_RECENT_COUNTS, short), (closure, memory)):
        for name in names:
            if (name, options) not in present:
                yield str(Call(name, options=(("scaling", "log"), *options)))
    yield from (f"{name}()" for name in _OF_ORDER)
    if specification.models_ends:
        yield 'elapsed(scaling="log")'
    yield from _of_attributes(model.events)


def _memory_of(call: Call) -> tuple[tuple[str, object], ...]:
    return tuple((name, value) for name, value in call.options if name in ("window", "half_life") and value != OWN)


def _short_window(model: Model) -> str | float:
    waits = latest_waits((aligned(model.events, model.members) if model.members else model.events).records)
    wait = float(np.quantile(waits[waits > 0], _SHORT_WAITS)) if (waits > 0).any() else 1.0
    return written_length(model.events.clock, wait)


def _two_paths(events: Events) -> float:
    ends = pair_ends(active_dyads(events.records))
    return float((np.bincount(np.concatenate(ends)) ** 2.0).sum()) / 4


def _of_attributes(events: Events) -> Iterator[str]:
    """Of the first few columns that describe actors."""
    table = events.actor_table
    if table is None:
        return
    for column in table.select(attribute_names(table, "actors")[:_MOST_ATTRIBUTES]):
        distinct = column.n_unique()
        if column.dtype.is_numeric() and distinct > 2:
            names = ["send", "receive", "difference"] if events.directed else ["average", "difference"]
        else:
            names = ["send", "receive", "same"] if distinct <= _MOST_CATEGORIES else []
        yield from (str(Call(name, (column.name,))) for name in names)
