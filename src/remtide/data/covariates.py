"""An attribute, looked up by name, as coded changes over time."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from remtide.data.attributes import KEYS, attribute_names, find_attribute
from remtide.data.clock import DAY, HOUR, month_numbers
from remtide.data.filling import UNKNOWN_LEVEL, UNKNOWN_NUMBER, is_unknown
from remtide.data.network import Network, Part
from remtide.data.observation import WEEKDAYS, weekday_numbers
from remtide.data.period import observed_segments
from remtide.data.roster import RECEIVER, SENDER, Roster
from remtide.io.names import as_names, respelled
from remtide.support.arrays import Array, groups_of
from remtide.support.errors import RemtideError, listing, option, suggestion

CALENDAR_LEVELS = {
    "hour": tuple(f"{hour:02}" for hour in range(24)),
    "weekday": WEEKDAYS,
    "weekend": (),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
}


@dataclass(frozen=True)
class Changes:
    """A value holds from its time on. Categories are coded by their position in `levels`."""

    time: Array
    sender: Array  # the actor, for an actor's attribute, and the sequence for a sequence's
    receiver: Array
    value: Array
    levels: tuple[str, ...] = ()


# Every replay of a history asks for its attributes again.
_CODED: WeakKeyDictionary[Network, dict[tuple[str, str, bool], Changes]] = WeakKeyDictionary()
_DIVIDED: WeakKeyDictionary[Network, dict[tuple[str, str, bool], list[Changes]]] = WeakKeyDictionary()


def has_attribute(network: Network, kind: str, name: str) -> bool:
    return find_attribute(name, attribute_names(network.tables.get(kind), kind)) is not None


def changes(network: Network, kind: str, name: str, categorical: bool, start: float, end: float) -> Changes:
    """An attribute's changes in time order. Calendar series are made for [start, end] only."""
    if network.part_of:
        return _of_one_sequence(network.part_of, kind, name, categorical, start, end)
    table = network.tables.get(kind)
    known = attribute_names(table, kind)
    column = find_attribute(name, known)
    if column is None and kind == "context" and name in CALENDAR_LEVELS:
        return _calendar(network, name, start, end)
    if table is None or column is None:
        if kind == "context":
            known += CALENDAR_LEVELS
        hint = suggestion(name, known) if known else f"Give a table of them with {option(kind)}."
        raise RemtideError(f"The formula uses {name!r}, which is not among the attributes in {kind}. {hint}")
    coded = _CODED.setdefault(network, {})
    if (kind, column, categorical) not in coded:
        coded[kind, column, categorical] = _coded_changes(network, kind, name, column, categorical)
    return coded[kind, column, categorical]


def _of_one_sequence(part: Part, kind: str, name: str, categorical: bool, start: float, end: float) -> Changes:
    whole = part.whole
    found = changes(whole, kind, name, categorical, start, end)
    if kind == "context":
        return found
    divided = _DIVIDED.setdefault(whole, {})
    if (kind, name, categorical) not in divided:
        divided[kind, name, categorical] = _divided(whole, kind, found)
    return divided[kind, name, categorical][part.position]


def _divided(whole: Network, kind: str, found: Changes) -> list[Changes]:
    """[sequence]: its own changes, with its actors numbered as its own roster has them."""
    owners = found.sender if kind == "sequences" else whole.sequence_of_actor[found.sender]
    codes = np.zeros(len(whole.roster), np.int32) if kind == "sequences" else whole.code_in_sequence
    return [
        Changes(found.time[own], codes[found.sender[own]], codes[found.receiver[own]], found.value[own], found.levels)
        for own in groups_of(owners, len(whole.sequence_names))
    ]


def _coded_changes(network: Network, kind: str, name: str, column: str, categorical: bool) -> Changes:
    table = network.tables[kind]
    keys = list(KEYS[kind])
    rows = table.select(*keys, "time", value=column).drop_nulls().unique().sort("time", *keys)
    missing = is_unknown("value")
    if kind == "dyads" and (unknown := rows.filter(missing.all().over(keys))).height:
        sender, receiver = unknown.row(0)[:2]
        raise RemtideError(
            f"In the dyads table, {name!r} is missing for {sender!r} to {receiver!r}. Fill it in, remove the row to "
            f"mean 0, or read the events with {option('missing', 'fill')}."
        )
    rows = rows.filter(~missing)
    if (twice := rows.filter(rows.select(*keys, "time").is_duplicated())).height:
        who = " to ".join(repr(cell) for cell in twice.row(0)[: len(keys)]) or "the series"
        raise RemtideError(f"The {kind} table gives {who} two values of {name!r} at once. Keep one, or add times.")
    if rows["value"].dtype == pl.String and not categorical:
        _refuse_stray_text(rows["value"], f"In the {kind} table, {name!r}")
    values, levels = _coded(rows["value"], categorical)
    if not levels and network.means:
        values = np.where(values == UNKNOWN_NUMBER, network.means.get(kind, {}).get(column, np.nan), values)
    ends = [np.zeros(rows.height, np.int32)] * 2
    roster = network.roster
    if kind == "sequences":
        ends = [Roster.of(network.sequence_names).codes(rows["sequence"], SENDER)] * 2
    elif keys:
        ends = [roster.codes(respelled(rows[keys[-role]], roster.names), role) for role in (SENDER, RECEIVER)]
    # Its rows are the time, the sender, the receiver and the value.
    found = np.array([rows["time"].to_numpy(), *ends, values])
    if kind == "actors":
        found = np.hstack([found[[0, 1, 1, 3]], found[[0, 2, 2, 3]]]) if roster.two_mode else found
    elif kind == "dyads" and not network.directed:
        found = _both_ways(found, name)
    # Rows about actors that top_actors or the events leave out have nothing to describe.
    found = found[:, (found[1:3] >= 0).all(axis=0)]
    if kind == "dyads" and rows.height and not found.size:
        raise RemtideError(f"No row of the dyads table that has {name!r} names two of the actors. Check its ids.")
    time, senders, receivers, values = found[:, np.argsort(found[0], kind="stable")]
    used, ranks = np.unique(values, return_inverse=True)
    if levels:
        # Unlisted dyads hold 0, so a dyad's categories count from 1.
        unlisted = ("",) if kind == "dyads" else ()
        values = ranks + float(len(unlisted))
        levels = (*unlisted, *(levels[int(code)] for code in used))
    return Changes(time, senders.astype(np.int32), receivers.astype(np.int32), values, levels)


def _coded(values: pl.Series, categorical: bool) -> tuple[Array, tuple[str, ...]]:
    """Numbers as they are; categories as their position among the levels, which are in order, with the unknown last."""
    if values.dtype.is_float() and not categorical:
        return values.to_numpy(), ()
    levels = sorted(values.unique().sort(), key=lambda level: level == UNKNOWN_LEVEL)
    names = as_names(pl.Series([None if level == UNKNOWN_NUMBER else level for level in levels]))
    codes = values if values.dtype.is_float() else values.cast(pl.String)
    return codes.replace_strict(levels, np.arange(len(levels), dtype=float)).to_numpy(), tuple(
        names.fill_null(UNKNOWN_LEVEL)
    )


def _refuse_stray_text(values: pl.Series, attribute: str) -> None:
    """One "n.a." among the ages, or a percent sign after each, must not turn them into forty categories."""
    distinct = values.unique(maintain_order=True)
    numeric = distinct.str.contains(r"^[$€£]? ?[+-]?\d[\d.,]* ?[%$€£]?$")
    odd = distinct.filter(~numeric) if not numeric.all() else distinct.filter(distinct.str.contains(r"\D"))
    if len(odd) and numeric.sum() > len(distinct) / 2:
        raise RemtideError(
            f"{attribute} looks like numbers, but holds {listing(odd, 3)}. Write plain numbers with a decimal "
            "point, or say categorical=True if its values are categories."
        )


def _both_ways(found: Array, name: str) -> Array:
    """The changes [(time, sender, receiver, value), change] of undirected pairs, each listed in both directions."""
    both = np.unique(np.hstack([found, found[[0, 2, 1, 3]]])[:, np.tile((found[1:3] >= 0).all(axis=0), 2)], axis=1)
    if (both[:3, 1:] == both[:3, :-1]).all(axis=0).any():
        raise RemtideError(
            f"The events are undirected, but in the dyads table {name!r} differs between a pair's two directions."
        )
    return both


def require_known(network: Network, kind: str, name: str, found: Changes, needed: Array, start: float) -> None:
    """Every actor that needs a value, or the series, must have one from the start on."""
    if network.has_sequences:
        return  # each has a start of its own, and is checked by itself
    first = np.full(len(needed), np.inf)
    np.minimum.at(first, found.sender, network.clock.next_tick(found.time))
    since = network.clock.next_tick(network.roster.spells.first_entries(len(needed), start))
    if kind in ("context", "sequences") and first[0] > start:
        way_out = "Begin it earlier" if np.isfinite(first[0]) else f"Fill it in, or give {option('missing', 'fill')}"
        raise RemtideError(f"In the {kind} table, {name!r} has no value at {network.clock.show(start)}. {way_out}.")
    if kind == "actors" and (late := needed & (first > since)).any():
        when = f" at {network.clock.show(since[late][0])}" if np.isfinite(first[late][0]) else ""
        raise RemtideError(
            f"In the actors table, {name!r} is missing{when} for {listing(network.roster.names.filter(late))}. "
            f'Fill it in ("NA" counts as missing), or read the events with {option("missing", "fill")}.'
        )


def calendar_levels(network: Network, name: str, start: float, end: float) -> Array:
    """The codes that a calendar series takes while the network is observed."""
    series = _calendar(network, name, start, end)
    edges = np.clip(np.append(network.clock.next_tick(series.time), end), start, end)
    held = edges[1:] > edges[:-1]
    segments = observed_segments(network.clock, network.observation, edges[:-1][held], edges[1:][held])
    return np.unique(series.value[held][segments["batch"]]).astype(int)


def _calendar(network: Network, name: str, start: float, end: float) -> Changes:
    clock = network.clock
    step = HOUR if name == "hour" else DAY
    if not clock.calendar or (clock.tick_size > step and name != "month"):
        raise RemtideError(f"context({name!r}) needs dates or time stamps that are fine enough to show the {name}.")
    low, high = np.floor(clock.wall(np.array([start, end])) / step)
    time = clock.instants(np.arange(low - 1, high + 2) * step)
    wall = clock.wall(time)
    weekday = weekday_numbers(wall)
    series = {
        "hour": wall % DAY // HOUR,
        "weekday": weekday,
        "weekend": weekday >= 5,
        "month": month_numbers(wall) % 12,
    }
    values = series[name].astype(float)
    new = np.append(True, values[1:] != values[:-1])
    nobody = np.zeros(new.sum(), np.int32)
    return Changes(time[new], nobody, nobody, values[new], CALENDAR_LEVELS[name])
