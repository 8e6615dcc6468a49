"""Events of many sequences, taken apart into one history each, and put together again."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from remtide.data.clock import Clock, Length
from remtide.data.events import Events, Reading, in_order, joined, recoded
from remtide.data.network import Part
from remtide.data.observation import Observation
from remtide.data.period import Period, modelled_period
from remtide.data.risk import RiskSet, listed_risk_set, make_risk_set, read_pairs
from remtide.data.sequence_names import own_names, sequence_of
from remtide.data.times import Bounds, narrowest, read_bounds
from remtide.io.table import stacked
from remtide.support.aliases import Moment, RiskSetChoice
from remtide.support.arrays import Array, groups_of
from remtide.support.errors import RemtideError, about, option


@dataclass(frozen=True, eq=False)
class Member:
    """One sequence as a fit models it."""

    events: Events
    period: Period
    risk: RiskSet
    deviation: Array | float = 0.0  # [coefficient]: of its own effects from those that the sequences share

    @property
    def part(self) -> Part:
        assert self.events.part_of is not None
        return self.events.part_of

    @property
    def name(self) -> str:
        return self.part.name


def separated(events: Events) -> list[Events]:
    """[sequence]: its own events, among its own actors."""
    whole = events.network
    count = len(whole.sequence_names)
    owners = whole.sequence_of_actor
    actors = groups_of(owners, count)
    roster = replace(events.roster, names=own_names(events.roster.names))

    parts = []
    for position, rows in enumerate(groups_of(owners[events.records["sender"]], count)):
        part = replace(
            events,
            records=recoded(events.records[rows], whole.code_in_sequence),
            roster=roster.take(actors[position]),
            extras=None if events.extras is None else events.extras[rows],
            reading=Reading(events.reading.sources, options=events.reading.options),
            has_sequences=False,
            part_of=Part(whole, position, actors[position]),
        )
        parts.append(part)
    return parts


def members_of(
    events: Events, start: Moment | None, end: Moment | None, risk_set: RiskSetChoice, from_first: bool = False
) -> tuple[Member, ...]:
    """Those sequences that were observed for some time between these moments, each read on its own clock."""
    asked = read_bounds(events.clock, start, end)
    stated = _stated_periods(events)
    listed = None if isinstance(risk_set, str) and "." not in risk_set else _listed_by_sequence(events, risk_set)
    members = []
    for position, own in enumerate(separated(events)):
        assert own.part_of is not None
        name = own.part_of.name
        low, high = narrowest(asked, stated[name], (own.start, own.end))
        period = _period(own, low, high, from_first)
        if period is None or not RiskSet().size(own) > 0:
            continue
        with about(f"sequence {name!r}"):
            risk = make_risk_set(own, risk_set) if listed is None else listed_risk_set(own, listed[position])
        if risk.size(own):
            members.append(Member(replace(own, part_of=replace(own.part_of, began=period.anchor)), period, risk))
    if not members:
        raise RemtideError(
            f"No sequence has events to model in that period; they run {events.span_in_words()}. "
            f"Without {option('start')}, each one's first time point is history only."
        )
    return tuple(members)


def _period(events: Events, low: float | None, high: float | None, from_first: bool) -> Period | None:
    """With both of its ends given, a sequence counts as observed even if nothing happened in it."""
    clock = events.clock
    if low is not None and high is not None:
        begins, ends = float(clock.next_tick(low)), float(clock.next_tick(high))
        return Period(begins, ends, begins, open_ended=False) if begins < ends else None
    try:
        return modelled_period(replace(events, start=low, end=high), None, None, from_first)
    except RemtideError:
        return None


def _stated_periods(events: Events) -> dict[str, Bounds]:
    """The start and the end that the table of sequences gives each one, if any."""
    periods: dict[str, Bounds] = dict.fromkeys(events.sequence_names, (None, None))
    table = events.sequence_table
    if table is not None and "start" in table.columns:
        ends = table.group_by("sequence").agg(
            pl.col("start").filter(pl.col("start").is_finite()).min(),
            pl.col("end").filter(pl.col("end").is_finite()).max(),
        )
        periods |= {name: (start, end) for name, start, end in ends.rows()}
    return periods


def _listed_by_sequence(events: Events, source: RiskSetChoice) -> list[pl.DataFrame]:
    """[sequence]: its rows of a risk set's table, with the actors by their own names."""
    table = read_pairs(events, source)
    positions = sequence_of(table["sender"]).cast(pl.Enum(events.sequence_names), strict=False).to_physical()
    table = table.with_columns(own_names(table[side]) for side in ("sender", "receiver")).filter(
        positions.is_not_null()
    )
    return [table[rows] for rows in groups_of(positions.drop_nulls().to_numpy(), len(events.sequence_names))]


def elapsed_clock(clock: Clock) -> Clock:
    """On which the time since each sequence began is counted: in seconds, if theirs is a calendar."""
    return Clock(resolution=clock.resolution and Length(clock.resolution.size))


def aligned(events: Events, members: tuple[Member, ...]) -> Events:
    """All the members' events up to their ends, on the time since each began."""
    parts = []
    for member in members:
        own = member.events
        records = in_whole(member, own.records[own.strays[0] : own.before(member.period.end)])
        for field in ("time", "end"):
            records[field] -= member.period.anchor
        parts.append(records)
    clock = elapsed_clock(events.clock)
    return replace(
        events,
        records=in_order(joined(parts)),
        clock=clock,
        observation=Observation(),
        start=None,
        end=None,
        extras=None,
    )


def elapsed_period(members: tuple[Member, ...]) -> Period:
    return Period(0.0, max(member.period.end - member.period.anchor for member in members), 0.0, open_ended=False)


def in_whole(member: Member, records: Array) -> Array:
    """A copy of one sequence's records, with its actors coded as they are among all."""
    return recoded(records, member.part.actors)


def put_together(like: Events, members: tuple[Member, ...], histories: list[Events]) -> Events:
    """Other events of these members as those of one network, observed in the same periods."""
    parts = [in_whole(member, each.records) for member, each in zip(members, histories, strict=True)]
    records = joined(parts)
    if histories[0].messages == "meetings":
        # Those of two sequences may share a time, and must not share a number too.
        used = np.cumsum([0, *(part["message"].max(initial=0) + 1 for part in parts[:-1])])
        records["message"] += np.repeat(used, [len(part) for part in parts])
    periods = [(member.name, -np.inf, member.period.start, member.period.end) for member in members]
    tables = [pl.DataFrame(periods, ["sequence", "time", "start", "end"], orient="row")]
    if like.sequence_table is not None:
        tables.append(like.sequence_table.drop("start", "end", strict=False))
    options = {"sequence_column": like.reading.options.get("sequence_column")}
    return replace(
        like,
        records=in_order(records),
        sequence_table=stacked(tables),
        messages=histories[0].messages,
        extras=None,
        reading=Reading(options=options),
    )
