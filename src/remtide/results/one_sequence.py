"""One sequence of a fit to many. What is asked of such a fit is asked of each of these, and put together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from remtide.data.clock import Length
from remtide.data.events import Events, records_between
from remtide.data.period import Schedule
from remtide.data.sequences import members_of
from remtide.data.times import moment
from remtide.effects.model import Model, carried_over
from remtide.io.names import as_names, respelled
from remtide.likelihoods.batches import Batches
from remtide.likelihoods.models import require_attributes
from remtide.prediction.later_events import through_held_events
from remtide.prediction.next_event import Among, Rates, ranked_events
from remtide.results.fitted import Fitted
from remtide.results.score import Score
from remtide.results.shared import of_sequence
from remtide.support.aliases import Moment, TableSource
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, option, plural, suggestion
from remtide.support.progress import track


@dataclass(frozen=True, eq=False, repr=False)
class OneSequence(Fitted):
    name: str
    model: Model
    starts: Array  # [stretch], on its own clock
    coefs: Array  # [stretch, coefficient]: the last hold for ever after

    @staticmethod
    def all_of(fit: Fitted, model: Model | None = None) -> list["OneSequence"]:
        """Each member of the fit's model, or of another with the same terms."""
        model = model or fit._model
        starts = fit._starts_of_coefs()
        coefs = fit._coefs()
        companions = {name: OneSequence.all_of(each) for name, each in fit._companions.items() if model is fit._model}
        return [
            OneSequence(
                member.name,
                part,
                part.events.clock.next_tick(part.period.anchor + starts),
                coefs + member.deviation,
                _companions={name: each[at] for name, each in companions.items()},
            )
            for at, (member, part) in enumerate(zip(model.members, model.parts, strict=True))
        ]

    @property
    def _model(self) -> Model:
        return self.model

    def _edges_within(self, start: float, end: float) -> Array:
        inside = (self.starts > start) & (self.starts < np.nextafter(end, -np.inf))
        return np.array([start, *self.starts[inside], end])

    def _coefs_from(self, times: Array) -> Array:
        return self.coefs[np.maximum(np.searchsorted(self.starts, times, "right") - 1, 0)]

    def _batches(self) -> Batches:
        period = self.model.period
        edges = self._edges_within(period.start, period.end)
        length = Length(float(np.diff(edges).max()))
        schedule = Schedule(self.events.clock, self.events.observation, length, period.start, tuple(edges))
        return Batches.of(self.model, schedule, schedule.batches(period.start, period.end))

    def _starts_of_coefs(self) -> Array:
        return self._batches().starts

    def _coefs(self) -> Array:
        return self._coefs_from(self._starts_of_coefs())

    def _latest_rates(self) -> Rates:
        model = through_held_events(self.model) if len(self.events) else self.model
        return Rates(model, self._coefs_from(np.array([model.period.end]))).with_curves_fixed()

    def _foreseen_rates(
        self, start: Moment | None, end: Moment | None, other: Events | TableSource | None
    ) -> tuple[Rates, list[float]]:
        """With no edges if it has no events then."""
        clock = self.events.clock
        begins = self.model.period.end if start is None else float(clock.next_tick(moment(clock, start, "start")))
        ends = np.inf if end is None else float(clock.next_tick(moment(clock, end, "end")))
        return self.rates_between(begins, ends)

    def rates_between(self, start: float, end: float) -> tuple[Rates, list[float]]:
        times = records_between(self.model.counted, start, end)["time"]
        if not len(times):
            return Rates(self.model, self.coefs), []
        edges = self._edges_within(float(times[0]), self.events.clock.just_after(float(times[-1])))
        return Rates(self.model, self._coefs_from(edges[:-1])), edges.tolist()


def position_of(model: Model, sequence: str | int) -> int:
    """Among the model's members."""
    if not model.members:
        raise RemtideError(f"These events are one history. Leave out {of_sequence()}.")
    names = [member.name for member in model.members]
    name = respelled(as_names(pl.Series([sequence])), pl.Series(names))[0]
    if name not in names:
        raise RemtideError(f"The fit has no sequence {sequence!r}. {suggestion(name, names)}")
    return names.index(name)


def stacked_tables(
    members: list[OneSequence], table_of: Callable[[OneSequence], pl.DataFrame], label: str
) -> pl.DataFrame:
    """Each one's table under the last one's, with a first column that names it."""
    tables = (table_of(each).select(pl.lit(each.name).alias("sequence"), pl.all()) for each in members)
    return pl.concat(list(track(tables, label, len(members))))


def scored(
    fit: Fitted, start: Moment | None, end: Moment | None, other: Events | TableSource | None, among: Among
) -> Score:
    """The arguments are those of `Fitted.score`."""
    fitted = {each.name: each for each in OneSequence.all_of(fit)}
    tables = []
    were_fitted = 0
    for each, (rates, edges) in _to_be_scored(fit, fitted, start, end, other):
        if edges:
            tables.append(ranked_events(rates, edges, among).select(pl.lit(each.name).alias("sequence"), pl.all()))
            if each.name in fitted:
                were_fitted += fitted[each.name]._fitted_among(rates.model, edges[0], edges[-1])
    if not tables:
        raise RemtideError(
            f"There are no events to score. Fit with an earlier {option('end')}, give a {option('start')} within the "
            "sequences' periods, or give the events of other sequences."
        )
    return Score(among, pl.concat(tables), f"in {plural(len(tables), 'sequence')}", were_fitted)


def _to_be_scored(
    fit: Fitted,
    fitted: dict[str, OneSequence],
    start: Moment | None,
    end: Moment | None,
    other: Events | TableSource | None,
) -> Iterator[tuple[OneSequence, tuple[Rates, list[float]]]]:
    """Other sequences are scored whole. One that the fit does not know has the mean effects."""
    if other is None:
        yield from ((each, each._foreseen_rates(start, end, None)) for each in fitted.values())
        return
    own = fit._model
    if not (isinstance(other, Events) and other.has_sequences):
        raise RemtideError(f"A fit to sequences scores events that were read with {option('sequence')}.")
    traits = [(each.directed, each.clock.calendar, each.lasting, each.types) for each in (own.events, other)]
    if traits[0] != traits[1]:
        raise RemtideError("These events differ from the fitted ones in their direction, clock, durations or types.")
    if own.risk.kind == "listed":
        raise RemtideError("The fit's risk set lists the dyads of its own sequences, so it cannot score others.")
    deviations = {member.name: member.deviation for member in own.members}
    members = members_of(other, None, end, own.risk.kind)
    members = tuple(replace(member, deviation=deviations.get(member.name, 0.0)) for member in members)
    specification = carried_over(own.specification, other.network, max(member.period.end for member in members))
    model = replace(own, specification=specification, events=other, members=members)
    require_attributes(model)
    for each in OneSequence.all_of(fit, model):
        period = each.model.period
        begins = period.start if start is None else moment(other.clock, start, "start")
        yield each, each.rates_between(begins, period.end)
