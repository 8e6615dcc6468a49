"""From a saved model of format version 1 to the present one."""

from dataclasses import asdict
from typing import Any

import numpy as np

from remtide.data.spells import Spells
from remtide.effects.formula import ESTIMATE
from remtide.support.arrays import Array

_COMPONENTS = ["level", "trend", "swing", "noise"]


def migrate_description(old: dict[str, Any]) -> dict[str, Any]:
    """Such a fit had the model's own errors, and knew no observation but hours of the day."""
    events = dict(old["events"])
    observation = {"hours": events.pop("hours"), "weekdays": None, "intervals": None}
    model = dict(old["model"])
    specification = model | {
        "family": model.pop("kind"),
        "terms": [{"name": name} for name in old["terms"]],
        "half_lives": {} if model["half_life"] is None else {ESTIMATE: model["half_life"]},
        "history_length": 0.0,
        "means": {},
        "bases": {},
        "shapes": {},
        "shifts": [],
        "sets": None,
        "sender_formula": "",
        "defaults": None,
    }
    return old | {
        "specification": specification,
        "kind": "dynamic",
        "own_effects": {},
        "errors": "model",
        "events": events,
        "observation": observation,
        "dynamics": _dynamics(old["dynamics"]),
        "asked": old["asked"] and _dynamics(old["asked"]),
    }


def migrate_arrays(old: dict[str, Array]) -> dict[str, Array]:
    """An actor had one spell, and a listed dyad only the time since which it was at risk. No event lasted."""
    actors = np.arange(len(old["actors/enter"]))
    spells = {"actor_spells": Spells.of(actors, old["actors/enter"], old["actors/leave"])}
    if "risk/since" in old:
        spells["risk_spells"] = Spells.open_from(np.arange(len(old["risk/since"])), old["risk/since"])
    count = len(old["events/time"])
    added: dict[str, Array] = {"events/end": np.zeros(count), "events/message": np.zeros(count, np.int32)}
    added |= {f"{folder}/{name}": values for folder, own in spells.items() for name, values in asdict(own).items()}
    return old | added


def _dynamics(old: dict[str, Any]) -> dict[str, Any]:
    if old["kind"] != "Learned":
        return old
    structure = old["structure"]
    seasons = [f"season {float(period)!r}" for period in structure["periods"]]
    settings = {name: [_setting(each, seasons) for each in listed] for name, listed in old["settings"].items()}
    renamed = {"mean_statistics": structure["lean"], "first_mean_statistics": structure["first_lean"]}
    return old | {
        "structure": structure | renamed | {"components": _COMPONENTS, "dispersion": None, "information_slope": None},
        "mode": settings["mode"][0],
        "draws": settings["draws"],
        "cautious": settings["cautious"],
        "shared": None,
    }


def _setting(old: dict[str, Any], seasons: list[str]) -> dict[str, Any]:
    """The components were rows of one table of sds, and their shapes stood end to end."""
    batch = {f"change {number}": jump for number, jump in enumerate(old["jumps"], 1)}
    sd = dict(zip([*_COMPONENTS, *batch, *seasons], old["sd"], strict=True))
    lengths = {"coupling": 2, "trend": 1, "swing": len(sd["swing"])} | dict.fromkeys(seasons, 2)
    pieces = np.split(old["shape"], np.cumsum(list(lengths.values()))[:-1])
    shape = dict.fromkeys(sd, np.empty(0)) | dict(zip(lengths, pieces, strict=True))
    return {"sd": sd, "shape": shape, "batch": batch}
