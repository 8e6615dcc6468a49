"""`describe`: a first look at events, before any model."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from remtide.data.attributes import attribute_names
from remtide.data.events import Events
from remtide.data.risk import RiskSet
from remtide.data.sequences import aligned
from remtide.data.silences import Bound, find_silences
from remtide.effects.defaults import default_formula
from remtide.effects.formula import parse_formula
from remtide.effects.model import Model
from remtide.likelihoods.models import make_model, require_events
from remtide.likelihoods.tie import Tie
from remtide.report.choices import period_in_words
from remtide.report.text import Shown, Summary
from remtide.results.shared import computing
from remtide.statespace.scheduling import suggest_batch
from remtide.support.arrays import pair_keys
from remtide.support.errors import listing, option, plural

if TYPE_CHECKING:
    from remtide.report.canvas import Figure

_BUSIEST = 5


@dataclass(frozen=True, eq=False, repr=False)
class Description(Shown):
    events: Events
    facts: dict[str, int]
    busiest: pl.DataFrame
    batch: str  # the suggested length
    why: str
    formula: str
    _model: Model

    @property
    def observed(self) -> list[tuple[Bound, Bound]]:
        """The intervals between long silences, as `events.during` takes them."""
        silences = None if self._model.members else find_silences(self.events, self._model.period).intervals
        return list(silences or [(None, None)])

    def summary(self) -> Summary:
        events = self.events
        facts = self.facts
        lines = [
            f"{plural(facts['time_points'], 'distinct time')}, "
            f"with at most {plural(facts['most_at_once'], 'event')} at once.",
            f"{facts['active_dyads']:,} of {plural(facts['dyads'], 'possible dyad')} had an event.",
        ]
        lines += period_in_words(self._model)
        lines += [
            f"Attributes in {kind}: {listing(names, 20)}."
            for kind, table in events.tables.items()
            if (names := attribute_names(table, kind))
        ]
        if events.types:
            lines.append(f"Types: {listing(events.types)}.")
        advice = (
            f"Suggested batch: {self.why}.\nThe default formula: {self.formula}\n"
            f"Give no formula to get it with its burn-in and, in a static fit, with {option('timing', 'ordinal')}."
        )
        return Summary.of(events.summary(), "\n".join(lines), self.busiest, advice)

    def plot(self) -> "Figure":
        """The activity over time, and who deals with whom among the busiest actors.

        Returns:
            A matplotlib figure.

        Example:
            >>> rt.describe(events).plot().savefig("data.png")
        """
        return data_picture(self._model)


def data_picture(model: Model) -> "Figure":
    """Sequences share no time and no actor.

    Their times count from each one's start, and the actors are the largest's.
    """
    from remtide.report import data_plots

    if not model.members:
        return data_plots.picture(model.events, model.events, "", "")
    largest = max(model.members, key=lambda member: len(member.events))
    seconds = ", in seconds" if model.events.clock.calendar else ""
    of_time = f", over all sequences, by the time since each began{seconds}"
    return data_plots.picture(aligned(model.events, model.members), largest.events, of_time, f" in {largest.name}")


@computing
def describe(events: Events) -> Description:
    """A first look at events.

    Args:
        events: From `read_events` or `simulate`.

    Returns:
        What they hold, their `busiest` actors, the intervals `observed` between long silences, and a `batch` length and
        a `formula` to start with. It prints as its summary.

    Example:
        >>> rt.describe(events).batch
        '1w'
    """
    require_events(events)
    first, last = events.time_range()
    # Unless it is the only one, the first time point is history, as it is in a fit.
    model = make_model(events, "1", from_first=first == last)
    period = model.period
    on_one_clock = replace(aligned(events, model.members), clock=events.clock) if model.members else events
    formula, _ = default_formula(on_one_clock, period, Tie())
    records = events.records
    coefficients = 1 + len(parse_formula(formula))  # with the baseline
    length, why = suggest_batch(on_one_clock, period.start, period.end, coefficients)
    histories = [part.events.records["time"] for part in model.parts or [model]]
    at_once = np.concatenate(
        [np.diff(np.flatnonzero(np.diff(times, prepend=-np.inf)), append=len(times)) for times in histories]
    )
    pairs = pl.Series(pair_keys(records["sender"], records["receiver"]))
    facts = {
        "events": len(events),
        "actors": len(events.roster),
        "time_points": len(at_once),
        "most_at_once": int(at_once.max()),
        "active_dyads": pairs.n_unique(),
        "dyads": sum(RiskSet().size(part.events) for part in model.parts or [model]),
    }
    sent, received = (np.bincount(records[side], minlength=len(events.roster)) for side in ("sender", "receiver"))
    table = pl.DataFrame({"actor": events.roster.names, "events": sent + received, "sent": sent, "received": received})
    busiest = table.sort("events", "actor", descending=[True, False]).head(_BUSIEST)
    return Description(
        events,
        facts,
        busiest if events.directed else busiest[:, :2],
        events.clock.show_length(length),
        why,
        formula,
        model,
    )
