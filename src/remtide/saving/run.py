"""What a dynamic fit saves beside its model."""

from dataclasses import asdict, replace

import numpy as np

from remtide.data.clock import Length
from remtide.data.period import BATCH, Schedule
from remtide.effects.model import Model
from remtide.saving.archive import Contents, Saved, as_columns
from remtide.saving.consistency import require_consistent_run
from remtide.saving.dynamics import describe_dynamics, restore_dynamics
from remtide.statespace.discount import Discounted
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.learned import Learned
from remtide.statespace.robust.tallies import Tallies
from remtide.statespace.run import Run


def saved_run(run: Run, notes: tuple[str, ...]) -> Saved:
    description = {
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
    return Saved(run.model, description, folders)


def restore_run(contents: Contents, model: Model) -> Run:
    description = contents.description
    rule = description["schedule"]
    events = model.events
    schedule = Schedule(
        events.clock, events.observation, Length(**rule["length"]), rule["anchor"], tuple(rule["edges"])
    )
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
    )
    require_consistent_run(run)
    if isinstance(dynamics, Learned):
        return replace(run, checkpoint=dynamics.checkpoint_before_last(observations, run.phase))
    return run
