"""Writing and reading the zip archive of JSON, NumPy arrays and Parquet tables."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from remtide.data.clock import Clock, Length
from remtide.data.events import EVENT, Events, Reading
from remtide.data.observation import Observation
from remtide.data.period import Period
from remtide.data.risk import PAIR, RiskSet
from remtide.data.roster import Roster
from remtide.data.spells import Spells
from remtide.effects.model import Model
from remtide.saving.consistency import require_consistent_events, require_consistent_model
from remtide.saving.groups import describe_members, folders_of_members, restore_members
from remtide.saving.own_effects import describe_own_effects, require_defined, require_unchanged
from remtide.saving.specification import describe_specification, restore_specification
from remtide.saving.version_1 import migrate_arrays, migrate_description
from remtide.support import limits
from remtide.support.aliases import FilePath
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, about
from remtide.support.writing import as_path

Restored = TypeVar("Restored")

FORMAT = "remtide"
VERSION = 2
_TABLES = ("actor_table", "dyad_table", "context_table", "sequence_table", "extras")
_TRAITS = (
    "directed", "self_loops", "weighted", "types", "lasting", "one_at_a_time", "messages", "has_sequences", "start",
    "was_exact", "end", "table_sets_roster", "means",
)  # fmt: skip

# What reading raises where a file is not as it was written.
_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
    AttributeError,
    ArithmeticError,
    pl.exceptions.PolarsError,
)


@dataclass(frozen=True)
class Saved:
    """A fit as it is written: its model, and what it adds to the description and to the arrays."""

    model: Model
    description: dict[str, Any]
    folders: dict[str, dict[str, Array]]
    companions: dict[str, "Saved"] = field(default_factory=dict)  # of the same events, by name


def write_archive(path: Path, fit: Saved) -> None:
    events = fit.model.events
    companions = {name: _description(each) for name, each in fit.companions.items()}
    description = _description_of_events(events) | _description(fit) | {"companions": companions}
    folders = _folders_of_events(events) | _folders(fit)
    for name, each in fit.companions.items():
        folders |= {f"{name}/{folder}": arrays for folder, arrays in _folders(each).items()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("model.json", json.dumps(description, default=_plain, allow_nan=False))
        for folder, arrays in folders.items():
            for name, values in arrays.items():
                with archive.open(f"{folder}/{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values, allow_pickle=False)
        for name in _TABLES:
            table = getattr(events, name)
            if table is not None:
                buffer = io.BytesIO()
                table.write_parquet(buffer)
                archive.writestr(f"{name}.parquet", buffer.getvalue())


def _description_of_events(events: Events) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "observation": _describe_observation(events.observation),
        "events": {name: getattr(events, name) for name in _TRAITS},
        "actors": events.actors,
        "clock": asdict(events.clock),
        "reading": asdict(events.reading),
    }


def _description(fit: Saved) -> dict[str, Any]:
    model = fit.model
    return {
        "specification": describe_specification(model.specification),
        "own_effects": describe_own_effects(model),
        "period": asdict(model.period),
        "risk_set": model.risk.kind,
        "members": describe_members(model),
        **fit.description,
    }


def _folders_of_events(events: Events) -> dict[str, dict[str, Array]]:
    roster = events.roster
    return {
        "events": as_columns(events.records),
        "actors": {"roles": roster.roles},
        "actor_spells": asdict(roster.spells),
    }


def _folders(fit: Saved) -> dict[str, dict[str, Array]]:
    risk = fit.model.risk
    if risk.pairs is None or risk.spells is None:
        return fit.folders | folders_of_members(fit.model)
    return fit.folders | {"risk": as_columns(risk.pairs), "risk_spells": asdict(risk.spells)}


def as_columns(records: Array) -> dict[str, Array]:
    return {name: records[name] for name in records.dtype.names or ()}


def _plain(value: object) -> object:
    """For what JSON has no type of its own."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "M" else str(value)


def _describe_observation(observation: Observation) -> dict[str, Any]:
    """JSON has no infinity, so an open side of an interval is null."""
    intervals = [[time if math.isfinite(time) else None for time in pair] for pair in observation.intervals or ()]
    return {"hours": observation.hours, "weekdays": observation.weekdays, "intervals": intervals or None}


def open_archive(path: FilePath, restore: Callable[["Contents", Events], Restored]) -> Restored:
    """What `restore` makes of the file's contents and its events. It may raise a ValueError at any sign of damage."""
    try:
        contents = _read(path)
        with about(f"{path}, which cannot be restored"):
            events = _restore_events(contents)
            require_consistent_events(events)
            return restore(contents, events)
    except OSError as error:
        raise RemtideError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _SIGNS_OF_DAMAGE as error:
        raise RemtideError(f"{path} is not a saved remtide model, or is damaged ({error}).") from error


@dataclass(frozen=True)
class Contents:
    """Of an archive, in the present version."""

    description: dict[str, Any]
    arrays: dict[str, Array]  # by folder/name
    tables: dict[str, pl.DataFrame]

    def records(self, folder: str, dtype: np.dtype) -> Array:
        columns = {name: self.arrays[f"{folder}/{name}"] for name in dtype.names or ()}
        found = np.zeros(len(next(iter(columns.values()))), dtype)
        for name, values in columns.items():
            if values.shape != found.shape or values.dtype != dtype[name]:
                raise ValueError(f"{folder}/{name} is not like the other columns")
            found[name] = values
        return found

    def spells(self, folder: str) -> Spells:
        return Spells(*(self.arrays[f"{folder}/{each.name}"] for each in fields(Spells)))

    def companions(self) -> dict[str, "Contents"]:
        """Each one's own part, by its name."""

        def arrays(name: str) -> dict[str, Array]:
            return {key.partition("/")[2]: each for key, each in self.arrays.items() if key.startswith(f"{name}/")}

        described = self.description.get("companions", {})
        return {name: Contents(description, arrays(name), {}) for name, description in described.items()}


def _read(path: FilePath) -> Contents:
    with zipfile.ZipFile(as_path(path)) as archive:
        limits.require_memory(2.0 * sum(member.file_size for member in archive.infolist()), f"Opening {path}", "")
        description = json.loads(archive.read("model.json"))
        if description["format"] != FORMAT:
            raise ValueError("it is of another format")
        if description["version"] > VERSION:
            raise RemtideError(
                f"{path} has format version {description['version']}, and this remtide reads up to {VERSION}. "
                "Upgrade remtide."
            )
        if description["version"] not in range(1, VERSION + 1):
            raise ValueError("its version cannot be right")
        members = archive.namelist()
        arrays = {
            name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
            for name in members
            if name.endswith(".npy")
        }
        tables = {
            name: pl.read_parquet(archive.read(f"{name}.parquet")) for name in _TABLES if f"{name}.parquet" in members
        }
    if description["version"] == 1:
        return Contents(migrate_description(description), migrate_arrays(arrays), tables)
    return Contents(description, arrays, tables)


def restore_model(contents: Contents, events: Events) -> Model:
    description = contents.description
    risk = RiskSet(description["risk_set"])
    members = restore_members(contents, events) if events.has_sequences else ()
    if description["risk_set"] != "full" and not members:
        risk = RiskSet(description["risk_set"], contents.records("risk", PAIR), contents.spells("risk_spells"))
    require_defined(description["own_effects"])
    specification = restore_specification(description["specification"], events.network)
    model = Model(specification, events, Period(**_with_tuples(description["period"])), risk, members)
    require_consistent_model(model)
    require_unchanged(description["own_effects"], model)
    return model


def _restore_events(contents: Contents) -> Events:
    description = contents.description
    tick = description["clock"]["resolution"]
    names = pl.Series("actor", description["actors"], pl.String)
    return Events(
        records=contents.records("events", EVENT),
        roster=Roster(names, contents.arrays["actors/roles"], contents.spells("actor_spells")),
        clock=Clock(**(description["clock"] | {"resolution": tick and Length(**tick)})),
        observation=_restore_observation(description["observation"]),
        reading=Reading(**_with_tuples(description["reading"])),
        **_with_tuples(description["events"] | contents.tables),
    )


def _restore_observation(described: dict[str, Any]) -> Observation:
    intervals = tuple(
        (-math.inf if start is None else float(start), math.inf if end is None else float(end))
        for start, end in described["intervals"] or ()
    )
    return replace(Observation(**_with_tuples(described)), intervals=intervals or None)


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    """JSON has turned them into lists."""
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
