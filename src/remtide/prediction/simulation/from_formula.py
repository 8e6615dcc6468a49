"""Simulating a network from nothing, with coefficients that the user gives."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from remtide.data.attributes import read_attributes
from remtide.data.clock import Clock
from remtide.data.events import EVENT, Events, Reading, in_order
from remtide.data.period import SEGMENT, Period
from remtide.data.risk import make_risk_set
from remtide.data.roster import Roster
from remtide.data.side_tables import SideTables, unknown_in_dyads, with_attributes
from remtide.data.times import moment
from remtide.effects.model import Model
from remtide.effects.resolving import specify
from remtide.effects.settled import Settled
from remtide.inference.placing import placed
from remtide.inference.sizes import SizeModel
from remtide.io.names import as_names
from remtide.io.table import stacked
from remtide.likelihoods.building import program_of, state_at
from remtide.likelihoods.ending import Ending
from remtide.likelihoods.families import family_named
from remtide.likelihoods.models import beside, check_options, timing_of, with_senders
from remtide.likelihoods.options import ModelOptions
from remtide.prediction.simulation.ends import Ends
from remtide.prediction.simulation.receiver_sets import ReceiverSets
from remtide.prediction.simulation.replicas import Steps
from remtide.prediction.simulation.simulator import UNLIMITED, Simulator, calm_draw, even_times, marks_before
from remtide.support import limits
from remtide.support.aliases import ActorNames, Duration, Moment, TableSource
from remtide.support.arrays import Array, generator, new_seed
from remtide.support.errors import RemtideError, about, check_count, listing, option

# Their number, their names, or a table of them with attributes.
Actors: TypeAlias = ActorNames | TableSource
# Numbers, or a function from a time (a number, or a datetime on a calendar) to them.
OverTime: TypeAlias = ArrayLike | Callable[..., ArrayLike]
Coefficients: TypeAlias = OverTime | Mapping[str, OverTime]
SizeChances: TypeAlias = Sequence[float] | Mapping[int, float]

_CURVE_STEPS = 1000
_BYTES_PER_EVENT = 100
_EVENTS_EXPECTED = 1000  # where their number is not given; it only sizes arrays


@dataclass(frozen=True)
class Stopping:
    """The options of `simulate` that end it, beside the time."""

    n_events: int | None
    max_events: int


def empty_network(
    actors: Actors,
    receivers: Actors | None,
    start: Moment,
    resolution: Duration | None,
    tables: SideTables,
    directed: bool,
    self_loops: bool,
    types: tuple[str, ...],
) -> Events:
    """A network without events."""
    clock = Clock(calendar=not isinstance(start, numbers.Real))
    if resolution is not None:
        clock = replace(clock, resolution=clock.length(resolution, "resolution"), origin=moment(clock, start, "start"))
    table = _actor_table(actors, "", clock)
    if receivers is not None:
        modes = {"sender": table, "receiver": _actor_table(receivers, "r", clock)}
        table = stacked([part.with_columns(mode=pl.lit(mode)) for mode, part in modes.items()])
    roster = Roster.of(table["actor"].head(0)).enlisting(table, receivers is not None).present_as_in(table)
    check_count("The number of actors", len(roster), 2)
    network = Events(
        np.empty(0, EVENT),
        roster=roster,
        clock=clock,
        actor_table=table,
        directed=directed,
        self_loops=self_loops,
        types=types,
    )
    network = with_attributes(network, tables)
    return replace(network, reading=Reading(notes=tuple(unknown_in_dyads(network))))


def _actor_table(actors: Actors, prefix: str, clock: Clock) -> pl.DataFrame:
    source: Any = actors
    if isinstance(actors, numbers.Number):
        count = check_count("actors", actors, 1, limits.ACTORS)
        source = {"actor": prefix + pl.Series(np.arange(1, count + 1)).cast(pl.String)}
    elif isinstance(actors, list | tuple | range | np.ndarray | pl.Series):
        source = {"actor": as_names(pl.Series(list(actors), strict=False))}
    return read_attributes(source, "actors", clock, {})


def simulate_network(
    network: Events,
    formula: str,
    coef: Coefficients | None,
    stopping: Stopping,
    seed: int | None,
    options: ModelOptions,
    steps: Callable[[Model], Steps] | None = None,
) -> Events:
    clock = network.clock
    n_events = stopping.n_events
    model = _model(network, formula, n_events, options)
    start = model.period.start
    end = model.period.end
    coefs = coefficient_path(model, coef)
    further = steps(model) if steps else None
    if isinstance(further, Ends) and len(further.coefs) not in (1, len(coefs)):
        # Coefficients change only from one segment to the next.
        coefs = np.repeat(coefs, len(further.coefs) // math.gcd(len(coefs), len(further.coefs)), axis=0)
    segments = np.zeros(len(coefs), SEGMENT)
    edges = clock.next_tick(np.linspace(start, end, len(coefs) + 1)) if len(coefs) > 1 else np.array([start, end])
    segments["begin"] = edges[:-1]
    segments["end"] = edges[1:]
    segments["batch"] = np.arange(len(coefs))

    times = None
    if model.specification.is_ordinal:
        times = even_times(clock, np.array([(start, end, 0)], SEGMENT), np.array([n_events]))
    max_events = check_count("max_events", stopping.max_events)
    simulator = Simulator(
        state_at(program_of(model), network.records, start),
        segments,
        marks_before(network, start),
        expected=n_events or _EVENTS_EXPECTED,
        # Without n_events, one event too many ends the draw. The limit only tells how fast is too fast.
        most=n_events or max_events + 1,
        most_in_batch=UNLIMITED if n_events else max_events + 2,
        times=times,
    )
    if further:
        simulator = further.extend(simulator, network)
    draw = calm_draw(simulator, coefs, np.full(len(coefs), np.inf), new_seed(generator(seed)), clock)
    count = draw.count
    if n_events is None and count > max_events:
        raise RemtideError(
            f"The simulation passed max_events, {max_events:,}. Lower the baseline or end, or raise max_events."
        )
    if times is not None and count < len(times):
        raise RemtideError(
            "Ordinal timing spreads the events evenly over the period, and no dyad could have one at "
            f"{len(times) - count:,} of their times. Simulate a period in which some dyad is always at risk."
        )
    if n_events and count < n_events and options["end"] is None:
        raise RemtideError(f"The rates fell to zero after {count:,} events. Check the coefficients.")
    stopped_early = count == n_events and times is None
    observed_until = None if options["end"] is None or stopped_early else end
    return replace(network, records=in_order(draw.records), start=start, end=observed_until)


def ends_by_formula(formula: str, coef: Coefficients | None, starts: Model) -> Ends:
    with about("the formula of ends"):
        model = placed(beside(starts, formula, Ending(), "interval"))
        coefs = coefficient_path(model, coef)
    period = model.period
    edges = np.linspace(period.start, period.end, len(coefs), endpoint=False) if len(coefs) > 1 else [period.start]
    return Ends(model, np.array(edges), coefs)


def sets_of_sizes(sizes: SizeChances, model: Model) -> ReceiverSets:
    least = 1 if model.events.directed else 2
    try:
        pairs = sizes.items() if isinstance(sizes, Mapping) else enumerate(sizes, least)
        values, weights = np.array(sorted((size, weight) for size, weight in pairs if weight != 0), float).T
        is_valid = ((values >= least) & (values % 1 == 0) & (weights > 0) & np.isfinite(weights)).all()
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise RemtideError(
            f"sizes takes the probabilities of the sizes from {least} on, or a mapping from size to that."
        )
    return ReceiverSets(SizeModel.given(values.astype(np.int64), weights / weights.sum()))


def _model(network: Events, formula: str, n_events: int | None, options: ModelOptions) -> Model:
    family = with_senders(family_named(options["model"], network.directed))
    timing = timing_of(family, options)
    check_options(network, timing, family)
    if options["end"] is None and n_events is None:
        raise RemtideError(f"Say how long to simulate: give {option('end')}, {option('n_events')} or both.")
    if timing == "ordinal" and n_events is None:
        raise RemtideError(f"Ordinal timing does not model the number of events. Give it with {option('n_events')}.")
    if isinstance(options["risk_set"], str) and options["risk_set"] == "active":
        raise RemtideError(
            f"There are no active dyads before simulating. Give {option('risk_set', 'full')} or a list of dyads."
        )
    if n_events is not None:
        check_count("n_events", n_events, 1, limits.EVENTS)
        limits.require_memory(_BYTES_PER_EVENT * n_events, f"{n_events:,} events", "Simulate fewer.")

    clock = network.clock
    start = moment(clock, options["start"], "start")
    end = math.inf
    if options["end"] is not None:
        end = float(clock.next_tick(moment(clock, options["end"], "end")))
    elif timing == "ordinal" and n_events:
        end = start + n_events
    if not start < end:
        raise RemtideError(f"end must come after start, which is {clock.show(start)}.")
    risk = make_risk_set(network, options["risk_set"])
    known_end = end if math.isfinite(end) else start
    settled = Settled(history_length=known_end - start)
    specification = specify(network.network, formula, timing, family, (start, known_end), settled)
    if not math.isfinite(end) and clock.calendar and specification.reads_context:
        raise RemtideError(f"A formula with context() needs {option('end')}.")
    for smooth in specification.smooths:
        if smooth.given is None or (smooth.timer and not math.isfinite(end)):
            missing = "ages" if smooth.is_memory else "knots"
            needed = option("end") if smooth.given else f"its {missing} listed, as there are no events to place them by"
            raise RemtideError(f"To be simulated, {smooth.label} needs {needed}.")
    return placed(Model(specification, network, Period(start, end, start, open_ended=False), risk))


def coefficient_path(model: Model, coef: Coefficients | None) -> Array:
    """[stretch, coefficient], from a vector, rows for equal stretches, a function of time, or a mapping of those."""
    names = model.specification.names
    columns = _columns(model, coef) if isinstance(coef, Mapping) else None
    rows = None if isinstance(coef, Mapping) else _over_time(model, coef)
    try:
        if columns is not None:
            rows = np.column_stack(np.broadcast_arrays(*map(np.atleast_1d, columns)))
        path = np.array(rows, float, ndmin=2)
    except (TypeError, ValueError):
        path = np.empty((0, 0))
    if path.shape[1:] != (len(names),) or not len(path) or not np.isfinite(path).all():
        raise RemtideError(f"coef needs {len(names)} finite numbers, or rows of them, for {listing(names, 20)}.")
    if len(path) > 1:
        _require_end(model.period)
    return path


def _columns(model: Model, coef: Mapping[str, OverTime]) -> list[Any]:
    """Each coefficient's values, in the order of the terms."""
    specification = model.specification
    by_position = {specification.position(name, "coef"): _over_time(model, values) for name, values in coef.items()}
    if missing := [name for at, name in enumerate(specification.names) if at not in by_position]:
        raise RemtideError(f"coef has no value for {listing(missing)}.")
    return [by_position[at] for at in range(specification.size)]


def _over_time(model: Model, values: OverTime | None) -> Any:
    """A function's values in the middles of many equal stretches. Anything else stays as it is."""
    if not callable(values):
        return values
    period = model.period
    _require_end(period)
    times = period.start + (np.arange(_CURVE_STEPS) + 0.5) * (period.end - period.start) / _CURVE_STEPS
    return [values(time) for time in model.events.clock.stamps(times)]


def _require_end(period: Period) -> None:
    if not math.isfinite(period.end):
        raise RemtideError(f"Coefficients that change over time need {option('end')}.")
