"""The saved model: a zip archive of JSON, NumPy arrays and Parquet tables. docs/saved-format.md describes it."""

import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from remtide.data.clock import Clock, Length
from remtide.data.events import EVENT, Events, Reading
from remtide.data.observation import Observation
from remtide.data.period import BATCH, Period, Schedule
from remtide.data.risk import PAIR, RiskSet
from remtide.data.roster import Roster
from remtide.data.spells import Spells
from remtide.effects.defaults import Defaults
from remtide.effects.model import Model
from remtide.likelihoods.families import family_named
from remtide.statespace.consistency import require_consistent
from remtide.statespace.discount import Discount, Discounted
from remtide.statespace.drift import Drift
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.learned import Learned
from remtide.statespace.robust.tallies import Tallies
from remtide.statespace.run import Dynamics, Run
from remtide.statespace.structure import Setting, Structure
from remtide.statespace.tempering import Dispersion
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, about
from remtide.support.writing import as_path

FORMAT, VERSION = "remtide", 2
_TABLES = ("actor_table", "dyad_table", "context_table", "extras")
_TRAITS = ("directed", "self_loops", "weighted", "types", "start", "end", "table_sets_roster", "means")
_STRUCTURE = ("centre", "unit", "lean", "first_lean", "correlation", "prior_variance")


def write_run(run: Run, notes: tuple[str, ...], path: Path) -> None:
    model, events, roster = run.model, run.model.events, run.model.events.roster
    arrays = {
        **_columns("events", events.records),
        **_columns("batches", run.table),
        **_columns("risk", model.risk.pairs),
        **{f"evidence/{name}": values for name, values in run.seen._asdict().items()},
        **{f"tallies/{name}": values for name, values in (run.tallies._asdict() if run.tallies else {}).items()},
        "actors/roles": roster.roles,
        **{f"actor_spells/{name}": values for name, values in asdict(roster.spells).items()},
        **{
            f"risk_spells/{name}": values
            for name, values in (asdict(model.risk.spells) if model.risk.spells else {}).items()
        },
    }
    description = {
        "format": FORMAT,
        "version": VERSION,
        "terms": model.names,
        "model": {
            **{name: getattr(model, name) for name in ("formula", "timing", "half_life", "described")},
            "kind": model.family.name,
        },
        "defaults": model.defaults and asdict(model.defaults),
        "errors": run.errors,
        "observation": _describe_observation(events.observation),
        "period": asdict(model.period),
        "risk_set": model.risk.kind,
        "events": {name: getattr(events, name) for name in _TRAITS},
        "actors": events.actors,
        "clock": asdict(events.clock),
        "reading": asdict(events.reading),
        "schedule": {"length": asdict(run.schedule.length), "anchor": run.schedule.anchor, "edges": run.schedule.edges},
        "periods": run.periods,
        "dynamics": _describe(run.dynamics),
        "asked": None if run.asked is run.dynamics else _describe(run.asked),
        "notes": notes,
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("model.json", json.dumps(description, default=_plain, allow_nan=False))
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)
        for name in _TABLES:
            if (table := getattr(events, name)) is not None:
                table.write_parquet(buffer := io.BytesIO())
                archive.writestr(f"{name}.parquet", buffer.getvalue())


def _columns(folder: str, records: Array | None) -> dict[str, Array]:
    return {} if records is None else {f"{folder}/{name}": records[name] for name in records.dtype.names or ()}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "M" else str(value)


def _describe_observation(observation: Observation) -> dict[str, Any]:
    """JSON has no infinity, so an open side of an interval is null."""
    intervals = [[time if math.isfinite(time) else None for time in pair] for pair in observation.intervals or ()]
    return {"hours": observation.hours, "weekdays": observation.weekdays, "intervals": intervals or None}


def _observation(described: dict[str, Any]) -> Observation:
    intervals = tuple(
        (-math.inf if start is None else float(start), math.inf if end is None else float(end))
        for start, end in described["intervals"] or ()
    )
    return replace(Observation(**_tuples(described)), intervals=intervals or None)


def _describe(dynamics: Dynamics) -> dict[str, Any]:
    if isinstance(dynamics, Learned):
        structure = {name: getattr(dynamics.structure, name) for name in (*_STRUCTURE, "batch_events", "periods")}
        lists = {"mode": [dynamics.mode], "draws": dynamics.draws, "cautious": dynamics.cautious}
        settings = {name: [asdict(setting) for setting in each] for name, each in lists.items()}
        return {
            "kind": "Learned",
            "structure": structure,
            "settings": settings,
            "season_gains": list(dynamics.season_gains.items()),
            "dispersion": dynamics.structure.dispersion and asdict(dynamics.structure.dispersion),
            "skewness": dynamics.structure.skewness,
            "shared": dynamics.shared and _describe(dynamics.shared),
        }
    return {
        "kind": type(dynamics).__name__,
        **{field.name: getattr(dynamics, field.name) for field in fields(dynamics)},
    }


def load_run(path: str | os.PathLike[str]) -> tuple[Run, tuple[str, ...]]:
    try:
        with zipfile.ZipFile(as_path(path)) as archive:
            limits.require_memory(2.0 * sum(member.file_size for member in archive.infolist()), f"Opening {path}", "")
            description = json.loads(archive.read("model.json"))
            if description["format"] != FORMAT:
                raise ValueError("it is of another format")
            if description["version"] not in (1, VERSION):
                raise RemtideError(
                    f"{path} has format version {description['version']}, and this remtide reads up to {VERSION}. "
                    "Upgrade remtide."
                )
            arrays = {
                name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
                for name in archive.namelist()
                if name.endswith(".npy")
            }
            if description["version"] == 1:
                description = _from_version_1(description)
            if "actors/enter" in arrays:
                arrays |= _spells_from_version_1(arrays)
            with about(f"{path}, which is damaged"):
                return _restore(description, arrays, archive), tuple(map(str, description["notes"]))
    except OSError as error:
        raise RemtideError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        IndexError,
        TypeError,
        ValueError,
        RuntimeError,
        AttributeError,
        ArithmeticError,
        pl.exceptions.PolarsError,
    ) as error:
        raise RemtideError(f"{path} is not a saved remtide model, or is damaged ({error}).") from error


def _from_version_1(description: dict[str, Any]) -> dict[str, Any]:
    """Such a fit had the model's own errors, and knew no observation but hours of the day."""
    observation = {"hours": description["events"].pop("hours"), "weekdays": None, "intervals": None}
    for dynamics in (description["dynamics"], description["asked"]):
        if dynamics and dynamics["kind"] == "Learned":
            dynamics |= {"dispersion": None, "skewness": None, "shared": None}
    return description | {"version": 2, "errors": "model", "defaults": None, "observation": observation}


def _spells_from_version_1(arrays: dict[str, Array]) -> dict[str, Array]:
    """An actor had one spell, and a listed dyad only the time since which it was at risk."""
    found = {
        "actor_spells": Spells.of(
            np.arange(len(arrays["actors/enter"])), arrays["actors/enter"], arrays["actors/leave"]
        )
    }
    if "risk/since" in arrays:
        found["risk_spells"] = Spells.open_from(np.arange(len(arrays["risk/since"])), arrays["risk/since"])
    return {f"{folder}/{name}": values for folder, spells in found.items() for name, values in asdict(spells).items()}


def _restore(description: dict[str, Any], arrays: dict[str, Array], archive: zipfile.ZipFile) -> Run:
    def array(name: str) -> Array:
        return arrays[name]

    def records(folder: str, dtype: np.dtype) -> Array:
        columns = {name: array(f"{folder}/{name}") for name in dtype.names or ()}
        found = np.zeros(len(next(iter(columns.values()))), dtype)
        for name, values in columns.items():
            if values.shape != found.shape or values.dtype != dtype[name]:
                raise ValueError(f"{folder}/{name} is not like the other columns")
            found[name] = values
        return found

    def spells(folder: str) -> Spells:
        return Spells(*(array(f"{folder}/{field.name}") for field in fields(Spells)))

    tick = description["clock"]["resolution"]
    clock = Clock(**{**description["clock"], "resolution": tick and Length(**tick)})
    roster = Roster(pl.Series("actor", description["actors"], pl.String), array("actors/roles"), spells("actor_spells"))
    tables: dict[str, Any] = {
        name: pl.read_parquet(archive.read(f"{name}.parquet"))
        for name in _TABLES
        if f"{name}.parquet" in archive.namelist()
    }
    reading = Reading(**_tuples(description["reading"]))
    events = Events(
        records("events", EVENT),
        roster,
        clock,
        **_tuples(description["events"]),
        **tables,
        observation=_observation(description["observation"]),
        reading=reading,
    )
    kind = description["risk_set"]
    risk = RiskSet() if kind == "full" else RiskSet(kind, records("risk", PAIR), spells("risk_spells"))
    model = Model(
        events,
        period=Period(**_tuples(description["period"])),
        risk=risk,
        defaults=description["defaults"] and Defaults(**description["defaults"]),
        family=family_named(description["model"]["kind"]),
        **_tuples({name: value for name, value in description["model"].items() if name != "kind"}),
    )
    rule = description["schedule"]
    schedule = Schedule(clock, events.observation, Length(**rule["length"]), rule["anchor"], tuple(rule["edges"]))
    seen = Observations(*(np.ascontiguousarray(array(f"evidence/{name}"), float) for name in Observations._fields))
    dynamics = _dynamics(description["dynamics"])
    if not isinstance(dynamics, Learned | Discounted):
        raise ValueError("its dynamics are not settled")
    asked = dynamics if description["asked"] is None else _dynamics(description["asked"])
    periods = None if description["periods"] is None else tuple(description["periods"])
    errors = description["errors"]
    tallies = None if errors == "model" else Tallies(*(array(f"tallies/{name}") for name in Tallies._fields))
    run = Run(model, schedule, records("batches", BATCH), seen, dynamics, asked, periods, None, None, errors, tallies)
    require_consistent(run, description["terms"])
    return (
        replace(run, belief=dynamics.belief_before_last(seen, run.table["phase"]))
        if isinstance(dynamics, Learned)
        else run
    )


def _tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def _dynamics(described: dict[str, Any]) -> Dynamics:
    values = {name: value for name, value in described.items() if name != "kind"}
    if described["kind"] == "Learned":
        own = values["structure"]
        structure = Structure(
            **{name: np.array(own[name], float) for name in _STRUCTURE},
            batch_events=own["batch_events"],
            periods=tuple(own["periods"]),
            dispersion=values["dispersion"] and _dispersion(**values["dispersion"]),
            skewness=None if values["skewness"] is None else np.array(values["skewness"], float),
        )
        mode, draws, cautious = (
            list(map(_setting, values["settings"][name])) for name in ("mode", "draws", "cautious")
        )
        shared = None if values["shared"] is None else _dynamics(values["shared"])
        if not isinstance(shared, Learned | None):
            raise ValueError("its shared dynamics are not learned ones")
        return Learned(structure, mode[0], draws, cautious, dict(values["season_gains"]), shared)
    if described["kind"] == "Discounted":
        return Discounted(**{**values, "transitions": np.array(values["transitions"], float)})
    return Drift(**values) if described["kind"] == "Drift" else Discount(**values)


def _dispersion(white: list[list[float]], ratio: list[list[float]], has_baseline: bool) -> Dispersion:
    return Dispersion(np.array(white, float), np.array(ratio, float), has_baseline)


def _setting(saved: dict[str, Any]) -> Setting:
    return Setting(np.array(saved["sd"], float), np.array(saved["shape"], float), np.array(saved["jumps"], np.int64))
