"""Who is next under a fit, and how well it foresaw events that have happened."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from remtide.data.events import Events, records_between
from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.model import Model
from remtide.io.names import as_names
from remtide.prediction.next_event import Among, NextEvent, Rates, candidates_of, ranked_events
from remtide.results.fit_core import FitCore, one_sequence
from remtide.results.score import Score
from remtide.results.shared import computing, of_sequence
from remtide.support.aliases import ActorNames, Moment, TableSource
from remtide.support.errors import RemtideError, check_count, listing

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, eq=False, repr=False)
class Predicts(FitCore):
    @abstractmethod
    def _latest_rates(self) -> Rates:
        """Those that hold after all the events, those beyond the fitted period included."""

    @abstractmethod
    def _foreseen_rates(
        self, start: Moment | None, end: Moment | None, other: Events | TableSource | None
    ) -> tuple[Rates, list[float]]:
        """For the batches of a period, with their edges. The arguments are those of `score`."""

    @cached_property
    def _next_event(self) -> NextEvent:
        return NextEvent(self._latest_rates())

    @computing
    def predict(
        self, sender: ActorNames | None = None, top: int = 10, *, sequence: str | int | None = None
    ) -> pl.DataFrame:
        """Who is next, after all the events that the fit holds.

        Args:
            sender: An actor, or several. The probabilities are then of each receiver, given that this actor sends.
                Without one they are of each dyad. A model of receivers alone then gives every sender's, and a model
                of senders alone gives the likeliest senders. A multicast fit predicts a message to one receiver.
            top: How many candidates are listed, for each sender that is given.
            sequence: Of a fit to sequences, the one to predict. By default each is, after its own last event.

        Returns:
            A table of sender, receiver and probability, the likeliest first, with type where types compete.

        Example:
            >>> round(fit.predict(events.actors[0], top=100)["probability"].sum(), 9)
            1.0
        """
        top = check_count("top", top)
        if self._specification.models_ends:
            raise RemtideError("The events already say when those that are going on will end. Use score to rank ends.")
        if self._specification.samples_sets:
            raise RemtideError(
                "This model is of whole sets, which are too many to list. Use score to rank the sets that were "
                "chosen, or simulate and forecast to draw new ones."
            )
        if self._members or sequence is not None:
            return self._predicted_by_sequence(sender, top, sequence)
        following = self._next_event
        sides = self._specification.chosen_sides
        if not len(following.possible_senders):
            raise RemtideError("No actor can send once the events are over, so there is nobody to predict.")
        if sender is None:
            if SENDER not in sides:
                return following.receivers_of(following.possible_senders, top)
            return following.dyads(top) if RECEIVER in sides else following.senders(top)
        if RECEIVER not in sides:
            raise RemtideError("This model does not say who receives. Leave out the sender, to see who sends next.")
        roster = self.events.roster
        names = as_names(pl.Series([sender] if np.ndim(sender) == 0 else list(sender), strict=False))  # type: ignore[arg-type]
        senders = roster.require(names, SENDER, "sender")
        if len(absent := np.setdiff1d(senders, following.possible_senders)):
            raise RemtideError(f"{listing(roster.names.gather(absent))} cannot send once the events are over.")
        return following.receivers_of(senders, top)

    def _predicted_by_sequence(self, sender: ActorNames | None, top: int, sequence: str | int | None) -> pl.DataFrame:
        if sequence is not None:
            members = [self._members[one_sequence().position_of(self._model, sequence)]]
        elif sender is not None:
            raise RemtideError(f"One name in two sequences is two actors. Say which is meant, with {of_sequence()}.")
        else:
            members = [each for each in self._members if len(each.events) and len(each._next_event.possible_senders)]
        return one_sequence().stacked_tables(members, lambda each: each.predict(sender, top), "Predicting")

    @computing
    def score(
        self,
        start: Moment | None = None,
        end: Moment | None = None,
        *,
        events: Events | TableSource | None = None,
        among: Among | None = None,
    ) -> Score:
        """Rank each event of a period among all of its candidates, from strictly earlier events alone.

        The history runs on through the scored events. A static fit's coefficients are held. A dynamic fit's are, for
        each batch, those that the batches before it predict.

        Args:
            start, end: The period. By default it runs from the end of the fitted one to the last event.
            events: In place of those that the fit holds: events that come after them, or a log that repeats them and
                goes on. A static fit on the full risk set, without random effects, also takes another network. A fit
                to sequences takes other sequences, and scores them whole.
            among: "receivers" ranks the receiver given the sender, and "dyads" ranks all dyads. The default is the
                first, but "dyads" for undirected events, and "senders" for a model of who sends. A model with sampled
                sets ranks each among the "sets" of its size.

        Returns:
            The events' ranks and probabilities, and their summaries.

        Example:
            >>> round(rt.fit(events, formula, end="2024-06-01").score().hits(10), 2)
            0.48
        """
        among = candidates_of(self._model, among)
        if self._members:
            return one_sequence().scored(self, start, end, events, among)
        rates, edges = self._foreseen_rates(start, end, events)
        ranked = ranked_events(rates, edges, among)
        show = self.events.clock.show
        span = f"from {show(edges[0])} to {show(edges[-1])}"
        if ranked.is_empty():
            raise RemtideError(f"There are no events to score {span}.")
        return Score(among, ranked, span, self._fitted_among(rates.model, edges[0], edges[-1]))

    def _fitted_among(self, scored_model: Model, start: float, end: float) -> int:
        """How many of the events between these times were fitted. Those of another network were not."""
        period = self._model.period
        start = max(start, period.start)
        end = min(end, period.end)
        own, scored = (len(records_between(each.counted, start, end)) for each in (self._model, scored_model))
        return max(own, 0) if own == scored else 0
