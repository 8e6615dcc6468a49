"""Simulating a network from nothing, with coefficients that the user gives."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from remtide.data.attributes import read_attributes
from remtide.data.clock import Clock
from remtide.data.events import EVENT, Events, Reading, in_order
from remtide.data.period import SEGMENT, Period
from remtide.data.risk import make_risk_set
from remtide.data.roster import Roster
from remtide.data.side_tables import unknown_in_dyads, with_attributes
from remtide.data.times import moment
from remtide.effects.model import Model
from remtide.io.names import as_names
from remtide.io.table import stacked
from remtide.likelihoods.building import state_at
from remtide.likelihoods.families import family_named
from remtide.likelihoods.models import check_options
from remtide.prediction.simulation.simulator import UNLIMITED, Draw, Simulator, even_times
from remtide.support import limits
from remtide.support.arrays import Array, generator
from remtide.support.errors import RemtideError, check_count, listing
from remtide.support.parallel import in_threads

_CURVE_STEPS = 1000


def empty_network(
    actors: Any, receivers: Any, start: Any, resolution: Any, tables: dict[str, Any], **traits: Any
) -> Events:
    """A network without events. `actors` is a number, a list of names or a table."""
    clock = Clock(calendar=not isinstance(start, numbers.Real))
    if resolution is not None:
        clock = replace(clock, resolution=clock.length(resolution, "resolution"), origin=moment(clock, start, "start"))
    table = _actor_table(actors, "", clock)
    if receivers is not None:
        modes = {"sender": table, "receiver": _actor_table(receivers, "r", clock)}
        table = stacked([part.with_columns(mode=pl.lit(mode)) for mode, part in modes.items()])
    roster = Roster.of(table["actor"].head(0)).enlisting(table, receivers is not None).present_as_in(table)
    check_count("The number of actors", len(roster), 2)
    network = with_attributes(Events(np.empty(0, EVENT), roster, clock, actor_table=table, **traits), tables)
    return replace(network, reading=Reading(notes=tuple(unknown_in_dyads(network))))


def _actor_table(actors: Any, prefix: str, clock: Clock) -> pl.DataFrame:
    if isinstance(actors, numbers.Number):
        count = check_count("actors", actors, 1, limits.ACTORS)
        actors = {"actor": prefix + pl.Series(np.arange(1, count + 1)).cast(pl.String)}
    elif isinstance(actors, list | tuple | range | np.ndarray | pl.Series):
        actors = {"actor": as_names(pl.Series(list(actors), strict=False))}
    return read_attributes(actors, "actors", clock, {})


def simulate_network(
    network: Events,
    formula: str,
    coef: Any,
    start: Any,
    end: Any,
    n_events: int | None,
    seed: int | None,
    timing: str,
    risk_set: Any,
    kind: str,
    max_events: int,
) -> Events:
    family = family_named(kind)
    check_options(network, timing, family)
    if end is None and n_events is None:
        raise RemtideError("Say how long to simulate: give end=, n_events= or both.")
    if timing == "ordinal" and n_events is None:
        raise RemtideError("Ordinal timing does not model the number of events. Give it with n_events=.")
    if isinstance(risk_set, str) and risk_set == "active":
        raise RemtideError('There are no active dyads before simulating. Give risk_set="full" or a list of dyads.')
    wanted = UNLIMITED if n_events is None else check_count("n_events", n_events, 1, limits.EVENTS)
    limits.require_memory(100.0 * (n_events or 0), f"{wanted:,} events", "Simulate fewer.")
    clock = network.clock
    low = moment(clock, start, "start")
    high = (
        float(clock.next_tick(moment(clock, end, "end")))
        if end is not None
        else low + wanted
        if timing == "ordinal"
        else math.inf
    )
    if not low < high:
        raise RemtideError(f"end must come after start, which is {clock.show(low)}.")
    known = (low, high if math.isfinite(high) else low)
    model = Model(
        network, formula, Period(low, high, low, False), make_risk_set(network, risk_set), known, timing, family
    )
    if not math.isfinite(high) and clock.calendar and model.reads_context:
        raise RemtideError("A formula with context() needs end=.")
    coefs = coefficient_path(model, coef)
    edges = clock.next_tick(np.linspace(low, high, len(coefs) + 1)) if len(coefs) > 1 else np.array([low, high])
    segments = np.array(list(zip(edges[:-1], edges[1:], range(len(coefs)), strict=True)), SEGMENT)
    state, most = state_at(model, low), check_count("max_events", max_events)
    times = even_times(state, np.array([(low, high, 0)], SEGMENT), np.array([wanted])) if timing == "ordinal" else None
    simulator = Simulator(
        state, segments, n_events or 1000, UNLIMITED if n_events else most + 2, wanted if n_events else most + 1, times
    )
    unbounded, stream = np.full(len(coefs), np.inf), int(generator(seed).integers(2**63))
    draw = next(in_threads(lambda _: simulator.draw(coefs, unbounded, stream), [0]))
    if n_events is None and len(draw.records) > most and draw.stopped_in < 0:
        raise RemtideError(
            f"The simulation passed max_events, {most:,}. Lower the baseline or end, or raise max_events."
        )
    require_calm(draw, clock)
    if len(draw.records) < wanted < UNLIMITED and end is None:
        raise RemtideError(f"The rates fell to zero after {len(draw.records):,} events. Check the coefficients.")
    records = in_order(draw.records)
    return replace(
        network,
        records=records,
        start=low,
        end=None if end is None or (len(records) == wanted and times is None) else high,
    )


def require_calm(draw: Draw, clock: Clock) -> None:
    if draw.stopped_in >= 0:
        raise RemtideError(
            f"The simulation exploded at {clock.show(draw.records['time'][-1])}, after {len(draw.records):,} events; "
            f'{draw.blamed!r} added most to the rate. Lower its coefficient, or give it scaling="log" or a half_life.'
        )


def coefficient_path(model: Model, coef: Any) -> Array:
    """[stretch, coefficient], from a vector, rows for equal stretches, a function of time, or a mapping of those."""
    period, names = model.period, model.names

    def over_time(values: Any) -> Any:
        if not callable(values):
            return values
        if not math.isfinite(period.end):
            raise RemtideError("Coefficients that change over time need end=.")
        times = period.start + (np.arange(_CURVE_STEPS) + 0.5) * (period.end - period.start) / _CURVE_STEPS
        return [values(time) for time in model.events.clock.stamps(times)]

    if isinstance(coef, Mapping):
        by_position = {model.position(name, "coef"): over_time(values) for name, values in coef.items()}
        if missing := [name for at, name in enumerate(names) if at not in by_position]:
            raise RemtideError(f"coef has no value for {listing(missing)}.")
        coef = [by_position[at] for at in range(len(names))]
    else:
        coef, by_position = over_time(coef), {}
    try:
        path = np.column_stack(np.broadcast_arrays(*map(np.atleast_1d, coef))) if by_position else coef
        path = np.array(path, float, ndmin=2)
    except (TypeError, ValueError):
        path = np.empty((0, 0))
    if path.shape[1:] != (len(names),) or not len(path) or not np.isfinite(path).all():
        raise RemtideError(f"coef needs {len(names)} finite numbers, or rows of them, for {listing(names, 20)}.")
    if len(path) > 1 and not math.isfinite(period.end):
        raise RemtideError("Coefficients that change over time need end=.")
    return path
