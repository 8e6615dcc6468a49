"""Runs that are read off other runs, so that they can be forecast like any other.

There are two: the run of one sequence among many, and that of all steps of a multicast fit together.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from remtide.data.period import Schedule
from remtide.effects.model import Model
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.learned import Learned
from remtide.statespace.run import Run
from remtide.statespace.series import Estimates, Path, select
from remtide.support.arrays import Array, square_root


@dataclass(frozen=True)
class _Borrowed:
    """What a forecast asks of dynamics."""

    found: Estimates
    draw: Callable[[Array, int, np.random.Generator], Array]  # from the phases ahead, and a number of draws
    periods: tuple[float, ...] = ()

    def estimates(self, observations: Observations, phase: Array) -> Estimates:
        return self.found

    def paths(
        self, observations: Observations, phase: Array, ahead: Array, draws: int, rng: np.random.Generator
    ) -> Array:
        return self.draw(ahead, draws, rng)


def own_schedule(shared: Run, model: Model) -> Schedule:
    """The batches that the sequences share, on the clock of one. A batch's phase is its position among those."""
    events = model.events
    edges = model.period.anchor + np.append(shared.table["start"], shared.table["end"][-1])
    return Schedule(events.clock, events.observation, shared.schedule.length, model.period.anchor, tuple(edges))


def run_of_sequence(shared: Run, member: int) -> Run:
    """Where other sequences lasted longer, its future is the path that they took, plus its own deviation."""
    model = shared.model.parts[member]
    deviation = shared.model.members[member].deviation
    schedule = own_schedule(shared, model)
    table = schedule.batches(model.period.start, model.period.end)
    last_shared = len(shared.table) - 1
    rows = np.minimum(table["phase"].astype(int), last_shared)
    tracking = shared.tracking
    paths = {kind: Path(path.mean[rows] + deviation, path.cov[rows]) for kind, path in tracking.paths.items()}

    def draw(ahead: Array, draws: int, rng: np.random.Generator) -> Array:
        wanted = np.append(rows[-1], ahead.astype(int))
        phases = shared.phase[-1] + np.arange(1, max(wanted[-1] - last_shared, 1) + 1)
        beyond = shared.dynamics.paths(shared.observations, shared.phase, phases, draws, rng)
        found = beyond[:, np.maximum(wanted - last_shared, 0)]
        smoothed = tracking.paths["smoothed"]
        noise = rng.standard_normal((draws, model.specification.size))
        for at in np.flatnonzero(wanted < last_shared):
            found[:, at] = smoothed.mean[wanted[at]] + noise @ square_root(smoothed.cov[wanted[at]]).T
        return found + deviation

    observations = select(shared.observations, rows)
    observations = observations._replace(point=observations.point + deviation)
    dynamics = cast(Learned, _Borrowed(Estimates(paths, tracking.logliks[rows]), draw))
    return Run(model, schedule, table, observations, dynamics, shared.asked, shared.periods)


def run_of_steps(model: Model, steps: list[Run]) -> Run:
    """The model has the coefficients of these runs, one after the other. They share their batches, and nothing else."""
    first = steps[0]

    def side_by_side(vectors: list[Array], matrices: list[Array]) -> tuple[Array, Array]:
        """From [batch, coefficient] and [batch, coefficient, coefficient] of each step."""
        edges = np.cumsum([0, *(each.shape[1] for each in vectors)])
        matrix = np.zeros((len(first.table), edges[-1], edges[-1]))
        for own, begin, end in zip(matrices, edges, edges[1:], strict=False):
            matrix[:, begin:end, begin:end] = own
        return np.hstack(vectors), matrix

    def draw(ahead: Array, draws: int, rng: np.random.Generator) -> Array:
        return np.concatenate([run.dynamics.paths(run.observations, run.phase, ahead, draws, rng) for run in steps], 2)

    paths = {}
    for kind in first.tracking.paths:
        own = [run.tracking.paths[kind] for run in steps]
        paths[kind] = Path(*side_by_side([each.mean for each in own], [each.cov for each in own]))
    found = Estimates(paths, np.sum([run.tracking.logliks for run in steps], axis=0))
    points, logliks, gradients, informations = zip(*(run.observations for run in steps), strict=True)
    gradient, information = side_by_side(list(gradients), list(informations))
    observations = Observations(np.hstack(points), np.sum(logliks, axis=0), gradient, information)
    dynamics = cast(Learned, _Borrowed(found, draw, first.dynamics.periods))
    return Run(model, first.schedule, first.table, observations, dynamics, first.asked, first.periods)
