"""Dynamics as JSON."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from remtide.statespace.components.registry import component_named
from remtide.statespace.discount import Discount, Discounted
from remtide.statespace.drift import Drift
from remtide.statespace.learned import Learned
from remtide.statespace.run import Dynamics
from remtide.statespace.setting import Setting
from remtide.statespace.structure import Structure
from remtide.statespace.tempering import Dispersion

_ARRAYS = ("centre", "unit", "mean_statistics", "first_mean_statistics", "correlation", "prior_variance")


def describe_dynamics(dynamics: Dynamics) -> dict[str, Any]:
    described: dict[str, Any] = {"kind": type(dynamics).__name__}
    if not isinstance(dynamics, Learned):
        return described | {field.name: getattr(dynamics, field.name) for field in fields(dynamics)}
    structure = dynamics.structure
    return described | {
        "structure": {
            **{name: getattr(structure, name) for name in (*_ARRAYS, "batch_events", "periods", "information_slope")},
            "components": [component.name for component in structure.standing],
            "dispersion": structure.dispersion and asdict(structure.dispersion),
        },
        "mode": asdict(dynamics.mode),
        "draws": [asdict(setting) for setting in dynamics.draws],
        "cautious": [asdict(setting) for setting in dynamics.cautious],
        "season_gains": list(dynamics.season_gains.items()),
        "shared": dynamics.shared and describe_dynamics(dynamics.shared),
    }


def restore_dynamics(described: dict[str, Any]) -> Dynamics:
    values = {name: value for name, value in described.items() if name != "kind"}
    match described["kind"]:
        case "Learned":
            return _learned(values)
        case "Discounted":
            return Discounted(transitions=np.array(values.pop("transitions"), float), **values)
        case "Drift":
            return Drift(**values)
        case "Discount":
            return Discount(**values)
        case other:
            raise ValueError(f"its dynamics are of the unknown kind {other!r}")


def _learned(described: dict[str, Any]) -> Learned:
    mode = _setting(described["mode"])
    return Learned(
        structure=_structure(described["structure"], len(mode.batch)),
        mode=mode,
        draws=[_setting(each) for each in described["draws"]],
        cautious=[_setting(each) for each in described["cautious"]],
        season_gains=dict(described["season_gains"]),
        shared=described["shared"] and _learned(described["shared"]),
    )


def _structure(described: dict[str, Any], change_count: int) -> Structure:
    dispersion = described["dispersion"]
    if dispersion is not None:
        white = np.array(dispersion["white"], float)
        dispersion = Dispersion(white, np.array(dispersion["ratio"], float), dispersion["has_baseline"])
    return Structure(
        **{name: np.array(described[name], float) for name in _ARRAYS},
        batch_events=described["batch_events"],
        periods=tuple(described["periods"]),
        change_count=change_count,
        standing=tuple(component_named(name) for name in described["components"]),
        dispersion=dispersion,
        information_slope=None
        if described["information_slope"] is None
        else np.array(described["information_slope"], float),
    )


def _setting(described: dict[str, Any]) -> Setting:
    return Setting(
        sd={name: np.array(values, float) for name, values in described["sd"].items()},
        shape={name: np.array(values, float) for name, values in described["shape"].items()},
        batch={name: int(batch) for name, batch in described["batch"].items()},
    )
