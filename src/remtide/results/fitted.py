"""What can be asked of any fit: residuals, goodness of fit and simulation."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, get_args

import numpy as np
import polars as pl

from remtide.data.clock import Length
from remtide.data.events import Events, records_between
from remtide.data.period import Schedule
from remtide.data.roster import RECEIVER, SENDER
from remtide.data.sequences import put_together
from remtide.effects.model import Model
from remtide.effects.smooths import Smooth
from remtide.effects.specification import Specification
from remtide.engine.choosing import spread_out
from remtide.engine.parameters import Parameters
from remtide.inference.sizes import SizeModel
from remtide.io.names import as_names
from remtide.likelihoods.batches import Batches
from remtide.prediction.next_event import Among, NextEvent, Rates, candidates_of, ranked_events
from remtide.prediction.simulation.bounds import Feedback
from remtide.prediction.simulation.ends import Ends
from remtide.prediction.simulation.replicas import Comparison, Steps, Stretch, goodness_of_fit, replica
from remtide.report.curves import DrawnCurve
from remtide.report.text import Block, Shown, Summary
from remtide.results.curves import curve_table, normal_band
from remtide.results.goodness_of_fit import GoodnessOfFit
from remtide.results.residual_tables import check_table, rank_table, score_table, wait_table
from remtide.results.score import Score
from remtide.results.shared import computing, of_sequence
from remtide.results.sizes import Sizes
from remtide.support import limits
from remtide.support.aliases import ActorNames, Moment, TableSource
from remtide.support.arrays import Array, generator, new_seeds
from remtide.support.errors import RemtideError, check_choice, check_count, listing, option
from remtide.support.progress import track

if TYPE_CHECKING:
    from remtide.results.one_sequence import OneSequence

ResidualKind: TypeAlias = Literal["waits", "scores", "ranks"]

ENDING = "ending"
SENDING = "sending"
TITLES = {ENDING: "How events end", SENDING: "Who sends the messages"}

_STATIC_BATCHES = 10


def _quotas(counts: Array, share: float) -> Array:
    """How many of each count to take, so that they make this share of them all."""
    return np.diff(np.ceil(np.cumsum(counts) * share), prepend=0).astype(int)


def _one_sequence() -> ModuleType:
    """Its class is a `Fitted` itself, so it can be imported only once that is defined."""
    from remtide.results import one_sequence

    return one_sequence


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Shown):
    """A model with coefficients for each part of its period."""

    # The fits of the events' other steps, by name. They are of the same kind as this one.
    _companions: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    @property
    @abstractmethod
    def _model(self) -> Model: ...

    @abstractmethod
    def _coefs(self) -> Array:
        """[batch or 1, coefficient]"""

    @abstractmethod
    def _latest_rates(self) -> Rates:
        """Those that hold after all the events, those beyond the fitted period included."""

    @abstractmethod
    def _foreseen_rates(
        self, start: Moment | None, end: Moment | None, other: Events | TableSource | None
    ) -> tuple[Rates, list[float]]:
        """For the batches of a period, with their edges. The arguments are those of `score`."""

    def _own_blocks(self) -> list[Block]:
        """What its summary says of this step, beginning with a title and the model."""
        return []

    def summary(self) -> Summary:
        blocks = [self.events.summary(), *self._own_blocks()]
        for name, companion in self._companions.items():
            head, *rest = companion._own_blocks()
            blocks += [f"{TITLES[name]}\n" + str(head).partition("\n")[2], *rest]
        if self._specification.chooses_sets:
            blocks += self.sizes.summary().blocks
        return Summary.of(*blocks)

    @property
    def _specification(self) -> Specification:
        return self._model.specification

    def _actor_effects(self) -> Array | None:
        return None

    def _starts_of_coefs(self) -> Array:
        """[batch or 1]: from when each row of `_coefs` holds."""
        return np.array([self._model.period.start])

    def _steps(self) -> Steps | None:
        """For simulating. Ends in an order say nothing of how long events last, so those then borrow observed ones."""
        ending = self._companions.get(ENDING)
        if ending is None or not ending._specification.has_baseline:
            return None
        return Ends(ending._model, ending._starts_of_coefs(), ending._coefs(), ending._actor_effects())

    @cached_property
    def _whole(self) -> "Fitted":
        """The fit that is simulated for this one."""
        # That class is a `Fitted` itself, so it can be imported only once this is defined.
        from remtide.results.whole_messages import WholeMessageFit

        return WholeMessageFit(self) if self._specification.chooses_sets else self

    def _batches(self) -> Batches:
        """A static fit is checked in equal parts of its period."""
        period = self._model.period
        edges = np.linspace(period.start, period.end, _STATIC_BATCHES + 1)
        length = Length(edges[1] - edges[0])
        schedule = Schedule(self.events.clock, self.events.observation, length, period.start, tuple(edges))
        return Batches.of(self._model, schedule, schedule.batches(period.start, period.end))

    @cached_property
    def _members(self) -> "list[OneSequence]":
        """Empty, unless it is a fit to sequences."""
        return _one_sequence().OneSequence.all_of(self) if self._model.members else []

    @property
    def _histories(self) -> "Sequence[Fitted]":
        """Those of its sequences, or else itself."""
        return self._members or [self]

    def _stretches(self, batches: Batches) -> Iterator[Stretch]:
        coefs = np.broadcast_to(self._coefs(), (len(batches), len(self.terms)))
        for batch, (likelihood, position) in enumerate(batches):
            parameters = Parameters(coefs[batch], self._actor_effects())
            yield Stretch(likelihood, position, batches.starts[batch], batches.ends[batch], parameters)

    @property
    def events(self) -> Events:
        """All that the fit was given, those that are only history included."""
        return self._model.events

    @property
    def formula(self) -> str:
        """As it was given, or the default one that was chosen. In a multicast fit, the senders' terms come first."""
        return self._specification.whole_formula

    @property
    def terms(self) -> list[str]:
        """The coefficients' names: the baseline first, then in the formula's order."""
        return list(self._specification.names)

    @property
    def n_events(self) -> int:
        """The events that are modelled, as opposed to history."""
        return self._model.n_events

    @property
    def ending(self) -> Self:
        """The fit of how events end, if their formula was given as `ending`."""
        if ENDING not in self._companions:
            advice = f"Give its formula as {option('ending')}." if self.events.lasting else "They have no durations."
            raise RemtideError(f"This fit does not say how the events end. {advice}")
        return self._companions[ENDING]

    @property
    def sending(self) -> Self:
        """Of a multicast fit, the fit of who sends each message, and when."""
        if SENDING not in self._companions:
            reason = f"That is a step of {option('model', 'multicast')}."
            if self._specification.chooses_sets:
                alike = "Under ordinal timing and without a term of the sender, all are alike."
                reason = alike if self.events.directed else "A meeting has no sender."
            raise RemtideError(f"This fit has no step of who sends the messages. {reason}")
        return self._companions[SENDING]

    @cached_property
    def sizes(self) -> Sizes:
        """Of a multicast fit, how many receive a message or attend a meeting. They do not change over time."""
        if not self._specification.chooses_sets:
            raise RemtideError(
                f"This fit has no step of how many receive. That is one of {option('model', 'multicast')}."
            )
        return Sizes(SizeModel.of(self._model), not self.events.directed)

    @property
    def left_out(self) -> dict[str, int]:
        """How many rows of the source were left out, by reason."""
        return self.events.left_out

    def curves(self, level: float = 0.95) -> pl.DataFrame:
        """The curves of the smooth terms: what each adds to the log rate.

        For `smooth(term)`, x is the term's value, and the curve is 0 at its anchor. For a smooth memory, x is an age in
        the clock's unit. A dynamic or a penalised fit gives the shape that the term's coefficient multiplies.

        Args:
            level: Of the pointwise bands.

        Returns:
            A table of term, x, estimate, lower and upper. It is empty if no term is smooth.

        Example:
            >>> curve = rt.fit(events, 'smooth(inertia(window="14d"))').curves()
            >>> curve.row(0)
            ('smooth(inertia)', 0.0, 0.0, 0.0, 0.0)
        """
        return curve_table(self._bands(level))

    def _bands(self, level: float) -> dict[Smooth, tuple[Array, Array]]:
        found = {}
        for smooth in self._specification.smooths:
            assert smooth.basis is not None
            points, design = smooth.basis.grid()
            found[smooth] = (points, self._band(smooth, design, level))
        return found

    def _band(self, smooth: Smooth, design: Array, level: float) -> Array:
        """[(estimate, lower, upper), point], for the matrix [point, coefficient of the curve]."""
        shape = smooth.shape
        assert shape is not None
        return normal_band(design, np.array(shape.coef), np.array(shape.cov), np.array(shape.inverse_df), level)

    def _drawn_curves(self, level: float) -> list[DrawnCurve]:
        return [DrawnCurve.of(self._model, smooth, *band) for smooth, band in self._bands(level).items()]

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
            members = [self._members[_one_sequence().position_of(self._model, sequence)]]
        elif sender is not None:
            raise RemtideError(f"One name in two sequences is two actors. Say which is meant, with {of_sequence()}.")
        else:
            members = [each for each in self._members if len(each.events) and len(each._next_event.possible_senders)]
        return _one_sequence().stacked_tables(members, lambda each: each.predict(sender, top), "Predicting")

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
            return _one_sequence().scored(self, start, end, events, among)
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

    @computing
    def residuals(self, kind: ResidualKind = "waits", most: int | None = None, seed: int = 0) -> pl.DataFrame:
        """One of three kinds of residual.

        Args:
            kind: "waits" are each event's wait, rescaled to be standard exponential under the model. "scores" are each
                time point's observed less expected statistics. "ranks" say where each event's dyad stood among the
                candidates by rate.
            most: For ranks, look only at about this many evenly spaced events.
            seed: For waits on a coarse clock, where events are spread over their ticks at random.

        Returns:
            A table of time and wait; of time, term, score and its cumulative sum; or of time, sender, receiver, rank,
            how many candidates are tied with it, and how many there are.

        Example:
            >>> round(fit.residuals()["wait"].mean(), 2)
            1.0
        """
        check_choice("kind", kind, get_args(ResidualKind))
        if self._members:
            return self._residuals_by_sequence(kind, most, seed)
        batches = self._batches()
        stretches = track(self._stretches(batches), "Computing residuals", len(batches))
        if kind == "scores":
            return score_table(self._model, stretches)
        if kind == "ranks":
            share = 1.0 if most is None else check_count("most", most) / self.n_events
            return rank_table(self._model, stretches, _quotas(batches.counts, share))
        if not self._specification.has_baseline:
            raise RemtideError(
                "This model does not say when events happen, so it has no waits. Look at scores or ranks."
            )
        return wait_table(self._model, stretches, generator(seed))

    def _residuals_by_sequence(self, kind: ResidualKind, most: int | None, seed: int) -> pl.DataFrame:
        counts = np.array([each.n_events for each in self._members])
        share = 1.0 if most is None or kind != "ranks" else check_count("most", most) / counts.sum()
        quotas = _quotas(counts, share)
        own = {each.name: (int(quota), at) for at, (each, quota) in enumerate(zip(self._members, quotas, strict=True))}
        first_seed = check_count("seed", seed, 0)

        def residuals(each: "OneSequence") -> pl.DataFrame:
            quota, at = own[each.name]
            return each.residuals(kind, quota, first_seed + at)

        members = [each for each in self._members if own[each.name][0]]
        return _one_sequence().stacked_tables(members, residuals, "Computing residuals")

    def checks(self, most: int = 400) -> pl.DataFrame:
        """A few numbers from the residuals.

        Args:
            most: Ranks are taken of about this many evenly spaced events.

        Returns:
            A table of check, value, and what a good fit gives.

        Example:
            >>> fit.checks().columns
            ['check', 'value', 'good fit']
        """
        waits = self.residuals("waits") if self._specification.has_baseline else None
        return check_table(self.residuals("ranks", most), waits)

    @computing
    def simulate(self, seed: int | None = None, feedback: Feedback = "bounded") -> Events:
        """The modelled period again, simulated from the history before it.

        Args:
            seed: One seed gives one result.
            feedback: "bounded" keeps every dyad's rate under that of the busiest one observed at the time; "held"
                keeps the statistics as they are at the start; "free" lets them run.

        Returns:
            The events of that history, followed by the simulated ones.

        Example:
            >>> fit.simulate(seed=1).actors == events.actors
            True
        """
        if self._members:
            seeds = new_seeds(generator(seed), len(self._members)).tolist()
            pairs = track(zip(self._members, seeds, strict=True), "Simulating", len(seeds))
            return put_together(self.events, self._model.members, [each.simulate(own, feedback) for each, own in pairs])
        whole = self._whole
        stretches = whole._stretches(whole._batches())
        return replica(whole._model, stretches, whole._actor_effects(), whole._steps(), feedback, generator(seed))

    @computing
    def goodness_of_fit(
        self, draws: int = 100, seed: int | None = None, feedback: Feedback = "bounded", most: int = 60
    ) -> GoodnessOfFit:
        """Simulate each batch from its observed past, and compare the network's statistics with the observed ones.

        Args:
            draws: Simulations of each batch. A static fit is checked in ten equal parts of its period, or
                if it is of sequences in each of those as a whole.
            seed: One seed gives one result.
            feedback: As in `simulate`.
            most: Of more batches than this, only so many evenly spaced ones are simulated.

        Returns:
            The observed and the simulated statistics.

        Example:
            >>> fit.goodness_of_fit(draws=20, seed=1).agreement().columns
            ['statistic', 'inside', 'below', 'above']
        """
        draws = check_count("draws", draws, 2, limits.DRAWS)
        parts = [(each._whole, each._whole._batches()) for each in self._histories]
        firsts = np.cumsum([0, *(len(batches) for _, batches in parts)])
        chosen = spread_out(firsts[-1], check_count("most", most))
        rng = generator(seed)

        def comparisons() -> Iterator[Comparison]:
            for (part, batches), first in zip(parts, firsts, strict=False):
                if own := set((chosen - first).tolist()) & set(range(len(batches))):
                    yield from part._compared(batches, own, draws, feedback, rng)

        found = list(track(comparisons(), "Simulating batches", len(chosen)))
        names = pl.Series("sequence", [each.name for each in self._members], pl.String)
        return GoodnessOfFit(
            self.events.clock,
            self._models_rate,
            np.concatenate([batches.table for _, batches in parts]),
            chosen,
            np.array([each.observed for each in found]),
            np.array([each.simulated for each in found]),
            exploded=sum(each.exploded for each in found),
            _sequences=names.gather(np.searchsorted(firsts, chosen, "right") - 1) if self._members else None,
        )

    @property
    def _models_rate(self) -> bool:
        return self._histories[0]._whole._specification.has_baseline

    def _compared(
        self, batches: Batches, chosen: set[int], draws: int, feedback: Feedback, rng: np.random.Generator
    ) -> Iterator[Comparison]:
        stretches = (each for batch, each in enumerate(self._stretches(batches)) if batch in chosen)
        return goodness_of_fit(self.events, stretches, self._steps(), draws, feedback, rng)

    @property
    def _n_batches(self) -> int:
        """In which its fit is checked."""
        return sum(len(each._batches()) for each in self._histories)
