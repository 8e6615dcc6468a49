"""What a dynamic fit saves beside its model."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from remtide.data.clock import Length
from remtide.data.observation import Observation
from remtide.data.period import BATCH, Schedule
from remtide.data.sequences import elapsed_clock
from remtide.effects.model import Model
from remtide.inference.individual import Individual
from remtide.inference.solving import Method
from remtide.saving.archive import Contents, Saved, as_columns
from remtide.saving.consistency import require_consistent_run
from remtide.saving.dynamics import describe_dynamics, restore_dynamics
from remtide.saving.groups import restore_actors, restore_varying, saved_individual
from remtide.statespace.discount import Discounted
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.learned import Learned
from remtide.statespace.robust.tallies import Tallies
from remtide.statespace.run import Run

_OF_THE_LEVEL = ("coef", "cov", "added_cov")


def saved_run(run: Run, notes: tuple[str, ...]) -> Saved:
    description: dict[str, Any] = {
        "kind": "dynamic",
        "errors": run.errors,
        "schedule": {"length": asdict(run.schedule.length), "anchor": run.schedule.anchor, "edges": run.schedule.edges},
        "periods": run.periods,
        "dynamics": describe_dynamics(run.dynamics),
        "asked": None if run.asked is run.dynamics else describe_dynamics(run.asked),
        "notes": notes,
    }
    folders = {"batches": as_columns(run.table), "evidence": run.observations._asdict()}
    if run.tallies:
        folders["tallies"] = run.tallies._asdict()
    if individual := run.individual:
        of_individuals, more = saved_individual(individual.actors, individual.varying)
        description |= of_individuals | {"method": asdict(individual.method)}
        folders |= more | {"level": {name: getattr(individual, name) for name in _OF_THE_LEVEL}}
    return Saved(run.model, description, folders)


def restore_run(contents: Contents, model: Model) -> Run:
    description = contents.description
    rule = description["schedule"]
    events = model.events
    time = (elapsed_clock(events.clock), Observation()) if model.members else (events.clock, events.observation)
    schedule = Schedule(*time, Length(**rule["length"]), rule["anchor"], tuple(rule["edges"]))
    observations = Observations(
        *(np.ascontiguousarray(contents.arrays[f"evidence/{name}"], float) for name in Observations._fields)
    )
    dynamics = restore_dynamics(description["dynamics"])
    if not isinstance(dynamics, Learned | Discounted):
        raise ValueError("its dynamics are not settled")
    tallies = None
    if description["errors"] != "model":
        tallies = Tallies(*(contents.arrays[f"tallies/{name}"] for name in Tallies._fields))
    run = Run(
        model=model,
        schedule=schedule,
        table=contents.records("batches", BATCH),
        observations=observations,
        dynamics=dynamics,
        asked=dynamics if description["asked"] is None else restore_dynamics(description["asked"]),
        periods=None if description["periods"] is None else tuple(description["periods"]),
        errors=description["errors"],
        tallies=tallies,
        individual=_restore_individual(contents, model) if "method" in description else None,
    )
    require_consistent_run(run)
    if isinstance(dynamics, Learned):
        return replace(run, checkpoint=dynamics.checkpoint_before_last(observations, run.phase))
    return run


def _restore_individual(contents: Contents, model: Model) -> Individual:
    level = [contents.arrays[f"level/{name}"] for name in _OF_THE_LEVEL]
    size = model.specification.size
    if [each.shape for each in level] != [(size,), (size, size), (size, size)] or not all(
        np.isfinite(each).all() for each in level
    ):
        raise ValueError("its individual effects cannot be right")
    method = Method(**contents.description["method"])
    return Individual(method, restore_actors(contents, model), restore_varying(contents, model), *level)
