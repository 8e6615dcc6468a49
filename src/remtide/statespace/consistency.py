"""Checking a fit that was read from a file. Kernels trust their indices, and the filter its numbers."""

import math
import zoneinfo
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np

from remtide.data.clock import Length
from remtide.data.events import Events
from remtide.data.options import ReadOptions
from remtide.data.spells import Spells
from remtide.effects.model import Model
from remtide.inference.robust.errors import ErrorsOption
from remtide.likelihoods.models import check_options
from remtide.statespace.discount import Discounted
from remtide.statespace.kernels.kalman import NOISE
from remtide.statespace.learned import Learned
from remtide.statespace.robust.tallies import tally_shapes
from remtide.statespace.run import Run
from remtide.statespace.structure import PERSISTENCE
from remtide.support.arrays import Array

# Whether something holds, and the part of the file that is at fault if it does not.
Checks = Iterator[tuple[Any, str]]
_ROUNDING = 1e-6  # of the largest entry of a matrix


def require_consistent(run: Run, terms: list[str]) -> None:
    """Each check may count on those before it."""
    for checks in (_of_events(run.model.events), _of_model(run.model, terms), _of_batches(run), _of_dynamics(run)):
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
    records, roster, clock, observation = events.records, events.roster, events.clock, events.observation
    flags = (events.directed, events.self_loops, events.weighted, events.table_sets_roster, clock.calendar)
    yield all(isinstance(flag, bool) for flag in flags), "kind of network"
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
    yield _numbers(*(time for time in (events.start, events.end) if time is not None)), "observed period"
    yield _finite(observation.hours or 0) and _below(np.array(observation.weekdays or 0), 7), "observed period"
    yield (np.diff(np.ravel(observation.intervals or ())) > 0).all(), "observed period"
    means = {} if events.means is None else events.means
    yield all(_numbers(*of_table.values()) for of_table in means.values()), "filled attributes"
    yield isinstance(events.types, tuple) and _numbers(*events.left_out.values()), "events"
    yield events.summary() and ReadOptions.from_kept(None, events.reading.options).kept, "options for reading"


def _of_model(model: Model, terms: list[str]) -> Checks:
    events, period, risk = model.events, model.period, model.risk
    check_options(events, model.timing, model.family)
    yield _numbers(period.start, period.end, period.anchor, *model.described) and period.start < period.end, "period"
    yield events.before(period.start) < events.before(period.end), "period"
    yield len(period.strays) == 2 and all(count in range(len(events)) for count in period.strays), "period"
    yield model.half_life is None or 0 < model.half_life < math.inf, "half-life"
    yield model.defaults is None or _numbers(model.defaults.window, model.defaults.repeats_held), "default model"
    yield risk.kind in ("full", "active", "listed"), "risk set"
    if risk.pairs is not None and risk.spells is not None:
        yield all(_below(ends, len(events.roster)) for ends in risk.dyads(events)), "risk set"
        yield len(np.unique(risk.pairs)) == len(risk.pairs) and _are_spells(risk.spells, len(risk.pairs)), "risk set"
    yield model.names == terms, "formula and terms"


def _of_batches(run: Run) -> Checks:
    table, period, schedule = run.table, run.model.period, run.schedule
    count, size = len(table), len(run.model.names)
    yield _is_length(schedule.length) and _finite(schedule.anchor, schedule.edges, run.periods or ()), "batches"
    scheduled = schedule.batches(period.start, period.end)
    yield len(scheduled) == count and _finite(table["end"], table["phase"]), "batches"
    yield (
        np.allclose(table["start"], scheduled["start"], 1e-12, 1e-9) and (table["start"] < table["end"]).all(),
        "batches",
    )
    shapes = [(count, size), (count,), (count, size), (count, size, size)]
    yield [values.shape for values in run.seen] == shapes and _finite(*run.seen), "evidence"
    yield _are_semidefinite(run.seen.information), "evidence"
    yield run.errors in get_args(ErrorsOption), "choice of errors"
    if run.tallies:
        shapes = [(count, *shape) for shape in tally_shapes(run.model)]
        yield [values.shape for values in run.tallies] == shapes and _finite(*run.tallies), "tallies"


def _of_dynamics(run: Run) -> Checks:
    size = len(run.model.names)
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
    structure, part = learned.structure, "learned dynamics"
    vectors = [structure.centre, structure.unit, structure.lean, structure.first_lean, structure.prior_variance]
    vectors += [] if structure.skewness is None else [structure.skewness]
    matrices = [structure.correlation]
    matrices += [structure.dispersion.white, structure.dispersion.ratio] if structure.dispersion else []
    yield {each.shape for each in vectors} == {(size,)} and {each.shape for each in matrices} == {(size, size)}, part
    yield _finite(*vectors, *matrices, structure.batch_events, structure.periods), part
    yield (
        min(*structure.unit, *structure.periods, math.inf) > 0
        and min(*structure.prior_variance, structure.batch_events) >= 0,
        part,
    )
    yield _are_semidefinite(structure.correlation) and learned.draws and learned.cautious, part
    seasons = len(structure.periods)
    for setting in (learned.mode, *learned.draws, *learned.cautious):
        yield setting.sd.shape == (NOISE + 1 + len(setting.jumps) + seasons, size), part
        yield setting.shape.shape == (PERSISTENCE + size + 2 * seasons,), part
        yield _finite(setting.sd) and (setting.sd >= 0).all() and not np.isnan(setting.shape).any(), part
