"""Checking a fit that was read from a file. Kernels trust their indices, and the filter its numbers."""

import math
import zoneinfo
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args

import numpy as np

from remtide.data.clock import Length
from remtide.data.durations import first_overlap
from remtide.data.events import Events
from remtide.data.options import ReadOptions
from remtide.data.sequence_names import sequence_of
from remtide.data.spells import Spells
from remtide.effects.model import Model
from remtide.inference.robust.errors import ErrorsOption
from remtide.statespace.components.level import Level
from remtide.statespace.coupling import COUPLING, COUPLING_PRIORS
from remtide.statespace.discount import Discounted
from remtide.statespace.drift import Drift
from remtide.statespace.learned import Learned
from remtide.statespace.robust.tallies import tally_shapes
from remtide.statespace.run import Run
from remtide.support.arrays import Array

# Whether something holds, and the part of the file that is at fault if it does not.
Checks = Iterator[tuple[object, str]]
_ROUNDING = 1e-6  # of the largest entry of a matrix


def require_consistent_events(events: Events) -> None:
    _require(_of_events(events))


def require_consistent_model(model: Model) -> None:
    """Of one whose events and specification have been checked."""
    _require([(model.n_events > 0 and bool(model.members) == model.events.has_sequences, "period")])
    size = model.specification.size
    _require((np.shape(each.deviation) == (size,) and _finite(each.deviation), "sequences") for each in model.members)
    for part in (model, *model.parts):
        _require(_of_model(part))


def require_consistent_run(run: Run) -> None:
    """Of one whose model has been checked."""
    for checks in (_of_batches(run), _of_dynamics(run)):
        _require(checks)


def _require(checks: Iterable[tuple[object, str]]) -> None:
    """Each check may count on those before it."""
    for holds, part in checks:
        if not holds:
            raise ValueError(f"its {part} cannot be right")


def _finite(*values: Any) -> bool:
    return all(np.isfinite(value).all() for value in values)


def _numbers(*values: Any) -> bool:
    return all(map(math.isfinite, values))


def _below(codes: Array, count: int) -> bool:
    return bool(((codes >= 0) & (codes < count)).all())


def _is_length(length: Length) -> bool:
    return _numbers(length.size) and length.size > 0 and isinstance(length.months, int) and length.months >= 0


def _are_spells(spells: Spells, owners: int) -> bool:
    merged = Spells.of(spells.owner, spells.enter, spells.leave)
    same = all(np.array_equal(getattr(spells, name), getattr(merged, name)) for name in ("owner", "enter", "leave"))
    return same and spells.owner.dtype.kind in "iu" and _below(spells.owner, owners)


def _are_semidefinite(matrices: Array) -> bool:
    slack = _ROUNDING * np.abs(matrices).max(axis=(-2, -1), keepdims=True) + _ROUNDING
    symmetric = (np.abs(matrices - matrices.mT) <= slack).all()
    return bool(symmetric and (np.linalg.eigvalsh(matrices) >= -slack[..., 0]).all())


def _of_events(events: Events) -> Checks:
    records = events.records
    roster = events.roster
    clock = events.clock
    observation = events.observation
    flags: tuple[bool, ...] = (
        events.directed,
        events.self_loops,
        events.weighted,
        events.table_sets_roster,
        clock.calendar,
    )
    flags += (events.lasting, events.one_at_a_time, events.has_sequences)
    yield all(isinstance(flag, bool) for flag in flags), "kind of network"
    yield events.messages in ("by time", "numbered", "meetings"), "kind of network"
    yield _numbers(clock.origin) and (clock.resolution is None or _is_length(clock.resolution)), "clock"
    yield clock.timezone is None or zoneinfo.ZoneInfo(clock.timezone), "clock"
    yield clock.counted_in is None or clock.counted_in > 0, "clock"
    yield roster.roles.shape == (2, len(roster)) and roster.roles.dtype == bool, "actors"
    yield not any(roster.names.filter(role).is_duplicated().any() for role in roster.roles), "actors"
    yield not roster.names.null_count() and _are_spells(roster.spells, len(roster)), "actors"
    yield len(records) and _below(records["type"], max(len(events.types), 1)), "events"
    for side, role in zip(("sender", "receiver"), roster.roles, strict=True):
        yield _below(records[side], len(roster)) and role[records[side]].all(), "events"
    yield events.self_loops or (records["sender"] != records["receiver"]).all(), "events"
    yield _finite(records["time"], records["weight"]) and (np.diff(records["time"]) >= 0).all(), "events"
    yield (records["weight"] >= 0).all() and (events.extras is None or events.extras.height == len(records)), "events"
    if events.lasting:
        yield _finite(records["end"]) and (records["end"] >= records["time"]).all(), "durations"
        yield first_overlap(records, events.one_at_a_time) is None, "durations"
    if events.has_sequences:
        yield not sequence_of(roster.names).null_count(), "sequences"
        yield np.array_equal(*events.sequence_of_actor[[records["sender"], records["receiver"]]]), "sequences"
    yield _numbers(*(time for time in (events.start, events.end) if time is not None)), "observed period"
    yield _finite(observation.hours or 0) and _below(np.array(observation.weekdays or 0), 7), "observed period"
    yield (np.diff(np.ravel(observation.intervals or ())) > 0).all(), "observed period"
    means = {} if events.means is None else events.means
    yield all(_numbers(*of_table.values()) for of_table in means.values()), "filled attributes"
    yield isinstance(events.types, tuple) and _numbers(*events.left_out.values()), "events"
    yield events.summary() and ReadOptions.from_kept(None, events.reading.options).kept, "options for reading"


def _of_model(model: Model) -> Checks:
    events = model.events
    period = model.period
    risk = model.risk
    defaults = model.specification.defaults
    yield _numbers(period.start, period.end, period.anchor) and period.start < period.end, "period"
    yield len(period.strays) == 2 and all(count in range(max(len(events), 1)) for count in period.strays), "period"
    yield defaults is None or _numbers(defaults.window, defaults.repeats_held), "default model"
    yield risk.kind in ("full", "active", "listed"), "risk set"
    if risk.pairs is not None and risk.spells is not None:
        yield all(_below(ends, len(events.roster)) for ends in risk.dyads(events)), "risk set"
        yield len(np.unique(risk.pairs)) == len(risk.pairs) and _are_spells(risk.spells, len(risk.pairs)), "risk set"


def _of_batches(run: Run) -> Checks:
    table = run.table
    period = run.model.period
    schedule = run.schedule
    count = len(table)
    size = run.model.specification.size
    yield _is_length(schedule.length) and _finite(schedule.anchor, schedule.edges, run.periods or ()), "batches"
    scheduled = schedule.batches(period.start, period.end)
    yield len(scheduled) == count and _finite(table["end"], table["phase"]), "batches"
    yield (
        np.allclose(table["start"], scheduled["start"], 1e-12, 1e-9) and (table["start"] < table["end"]).all(),
        "batches",
    )
    shapes = [(count, size), (count,), (count, size), (count, size, size)]
    yield [values.shape for values in run.observations] == shapes and _finite(*run.observations), "evidence"
    yield _are_semidefinite(run.observations.information), "evidence"
    yield run.errors in get_args(ErrorsOption), "choice of errors"
    if run.tallies:
        shapes = [(count, *shape) for shape in tally_shapes(run.model.specification, run.model.events)]
        yield [values.shape for values in run.tallies] == shapes and _finite(*run.tallies), "tallies"


def _of_dynamics(run: Run) -> Checks:
    size = run.model.specification.size
    if isinstance(dynamics := run.dynamics, Discounted):
        yield 0 < dynamics.discount <= 1 and 0 < dynamics.prior_variance < np.inf, "discount"
        yield (
            isinstance(dynamics.period, int) and dynamics.period > 0 and isinstance(dynamics.learned, bool),
            "discount",
        )
        yield dynamics.transitions.shape[1:] == (size, size) and _finite(dynamics.transitions), "transitions"
        return
    for learned in filter(None, (dynamics, dynamics.shared)):
        yield from _of_learned(learned, size)


def _of_learned(learned: Learned, size: int) -> Checks:
    structure = learned.structure
    part = "learned dynamics"
    vectors = [structure.centre, structure.unit, structure.prior_variance]
    vectors += [structure.mean_statistics, structure.first_mean_statistics]
    matrices = [structure.correlation]
    if structure.information_slope is not None:
        vectors.append(structure.information_slope)
    if structure.dispersion:
        matrices += [structure.dispersion.white, structure.dispersion.ratio]
    yield {each.shape for each in vectors} == {(size,)} and {each.shape for each in matrices} == {(size, size)}, part
    yield _finite(*vectors, *matrices, structure.batch_events, structure.periods), part
    yield min(*structure.unit, *structure.periods, math.inf) > 0, part
    yield min(*structure.prior_variance, structure.batch_events) >= 0, part
    yield _are_semidefinite(structure.correlation) and learned.draws and learned.cautious, part
    yield not structure.dispersion or np.linalg.eigvalsh(structure.dispersion.ratio).min() > 0, part
    yield isinstance(structure.standing[0], Level), part

    components = structure.layout.components
    shape_priors = {COUPLING: COUPLING_PRIORS} | {
        each.name: each.shape_priors(Drift(), size, True) for each in components
    }
    shapes = {name: (sum(prior.entries for prior in priors),) for name, priors in shape_priors.items()}
    sd_shapes = {component.name: (size,) for component in components}
    changes = {change.name for change in structure.changes}
    settings = (learned.mode, *learned.draws, *learned.cautious)
    yield all(_shapes_of(each.sd) == sd_shapes and _shapes_of(each.shape) == shapes for each in settings), part
    yield all(set(each.batch) == changes and min(each.batch.values(), default=0) >= 0 for each in settings), part
    sds = np.array([list(each.sd.values()) for each in settings])
    yield _finite(sds) and (sds >= 0).all(), part
    yield _finite(np.concatenate([shape for each in settings for shape in each.shape.values()])), part


def _shapes_of(arrays: Mapping[str, Array]) -> dict[str, tuple[int, ...]]:
    return {name: values.shape for name, values in arrays.items()}
