"""A specification together with the data that it is fitted to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from remtide.data.durations import end_records
from remtide.data.events import Events, count_before, joined, records_between
from remtide.data.messages import Messages
from remtide.data.network import Network
from remtide.data.period import Period
from remtide.data.risk import RiskSet
from remtide.data.sequences import Member, in_whole
from remtide.effects.columns import Stage
from remtide.effects.family import OneChoiceOf
from remtide.effects.resolving import resolved_again
from remtide.effects.specification import Specification
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, listing


@dataclass(frozen=True, eq=False)
class Model:
    specification: Specification
    events: Events
    period: Period
    risk: RiskSet
    # Of events in sequences, those that are modelled. Its own period is then the time since each began, and its own
    # risk set only tells their kind.
    members: tuple[Member, ...] = ()

    @cached_property
    def parts(self) -> list["Model"]:
        """[member]: the model of that sequence alone."""
        return [Model(self.specification, each.events, each.period, each.risk) for each in self.members]

    @cached_property
    def counted(self) -> Array:
        """The records of all that its likelihood counts, in any period: events, their ends, or one for each message."""
        events = self.events
        match self.specification.family.counts:
            case "ends":
                ends = end_records(events.records)
                return ends[events.observation.includes(events.clock, ends["time"])] if events.observation else ends
            case "messages":
                return events.records[Messages.of(events, events.records).first_rows]
        return events.records

    @property
    def modelled(self) -> Array:
        """The counted records that lie in the period. With sequences, they come one sequence after the other."""
        if self.members:
            return joined(
                [in_whole(member, part.modelled) for member, part in zip(self.members, self.parts, strict=True)]
            )
        return records_between(self.counted, self.period.start, self.period.end)

    @property
    def n_events(self) -> int:
        """The events that are modelled, as opposed to history."""
        return sum(part.n_events for part in self.parts) if self.members else len(self.modelled)

    @property
    def n_earlier(self) -> int:
        """How many counted records lie before the period, and so are history only."""
        return sum(count_before(part.counted, part.period.start) for part in self.parts or [self])

    @property
    def piling_up(self) -> list[str]:
        """The terms whose counts never fade, if less of their history lies before the period than in it."""
        if self.n_earlier >= self.n_events:
            return []
        specification = self.specification
        piling = [at for at, term in enumerate(specification.terms) if any(each.piles_up for each in term.all_factors)]
        return list(dict.fromkeys((specification.smooth_at(at) or specification.terms[at]).name for at in piling))

    def until(self, end: float) -> "Model":
        """The same terms, with nothing from `end` on modelled."""
        leading_strays, _ = self.period.strays
        return replace(self, period=replace(self.period, end=end, open_ended=False, strays=(leading_strays, 0)))

    def of_choice(self, stage: Stage) -> "Model":
        """One choice, with the terms that enter it. Its formula is still the whole, so it cannot be resolved again."""
        whole = self.specification
        kept = [at for at, term in enumerate(whole.terms) if term.stage == stage]
        smooths = [smooth for smooth in whole.smooths if smooth.columns[0] in kept]
        specification = replace(
            whole,
            terms=tuple(whole.terms[at] for at in kept),
            family=OneChoiceOf(whole.family, tuple(choice for choice in whole.choices if choice.stage == stage)),
            layers=1 if stage == Stage.OF_SENDER else whole.layers,
            smooths=tuple(replace(smooth, columns=tuple(map(kept.index, smooth.columns))) for smooth in smooths),
        )
        return replace(self, specification=specification)

    def settling(self, **settled: Any) -> "Model":
        """The same, with these fields of its `Settled` replaced."""
        specification = replace(self.specification, settled=replace(self.specification.settled, **settled))
        return replace(self, specification=resolved_again(specification, self.events.network))

    def with_half_life(self, key: str, length: float) -> "Model":
        return self.settling(half_lives=self.specification.settled.half_lives | {key: length})


def carried_over(fitted: Specification, network: Network, end: float) -> Specification:
    """A fit's specification on later data, which are refused if they, or the calendar up to `end`, need more terms."""
    start, described_until = fitted.described
    needed = resolved_again(replace(fitted, described=(start, max(described_until, end))), network).names
    if needed != fitted.names:
        raise RemtideError(
            f"That needs terms that the fit lacks: {listing(name for name in needed if name not in fitted.names)}. "
            "Fit again on data that have those categories, or leave the effect out."
        )
    return resolved_again(fitted, network)
