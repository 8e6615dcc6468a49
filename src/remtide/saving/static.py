"""What a static fit saves beside its model."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from remtide.effects.model import Model
from remtide.inference.estimating import Estimation
from remtide.inference.half_life import HalfLife
from remtide.inference.robust.errors import Uncertainty, Verdict, check_errors
from remtide.inference.solving import Method
from remtide.saving.archive import Contents, Saved
from remtide.saving.groups import restore_actors, restore_varying, saved_individual
from remtide.support.arrays import Array


def saved_estimation(found: Estimation, method: Method, notes: tuple[str, ...]) -> Saved:
    description = {
        "kind": "static",
        "method": asdict(method),
        "verdict": asdict(found.uncertainty.verdict),
        "loglik": found.loglik,
        "curve_df": found.curve_df,
        "half_lives": {key: _describe_half_life(each) for key, each in found.half_lives.items()},
        "notes": notes,
    }
    of_individuals, folders = saved_individual(found.actors, found.varying)
    estimates = {"coef": found.coef, **arrays_of_uncertainty(found.uncertainty)}
    return Saved(found.model, description | of_individuals, folders | {"estimates": estimates})


def arrays_of_uncertainty(uncertainty: Uncertainty) -> dict[str, Array]:
    """For the folder "estimates". Its verdict goes into the description."""
    return {"cov": uncertainty.cov, "model_cov": uncertainty.model_cov, "df": uncertainty.df}


def restore_coef(contents: Contents, model: Model) -> Array:
    coef = contents.arrays["estimates/coef"].astype(float)
    if coef.shape != (model.specification.size,) or not np.isfinite(coef).all():
        raise ValueError("its estimates cannot be right")
    return coef


def restore_uncertainty(contents: Contents, model: Model) -> Uncertainty:
    size = model.specification.size
    cov, model_cov, df = (contents.arrays[f"estimates/{name}"] for name in ("cov", "model_cov", "df"))
    if not (df.shape == (size,) and cov.shape == model_cov.shape == (size, size) and (df > 0).all()):
        raise ValueError("its estimates cannot be right")
    verdict = contents.description["verdict"]
    return Uncertainty(cov, model_cov, df, Verdict(**verdict | {"central": tuple(verdict["central"])}))


def _describe_half_life(half_life: HalfLife) -> dict[str, Any]:
    """JSON has no infinity, so an upper limit that the data do not give is null."""
    return asdict(half_life) | {"upper": half_life.upper if math.isfinite(half_life.upper) else None}


def restore_estimation(contents: Contents, model: Model) -> tuple[Estimation, Method]:
    description = contents.description
    specification = model.specification
    curve_df = tuple(map(float, description["curve_df"]))
    if not len(curve_df) == len(specification.free_smooths) == len(specification.smooths):
        raise ValueError("its estimates cannot be right")
    method = Method(**description["method"])
    check_errors(method.errors)
    half_lives = {key: _restore_half_life(description["half_lives"][key]) for key in specification.settled.half_lives}
    loglik = None if description["loglik"] is None else float(description["loglik"])
    found = Estimation(model, restore_coef(contents, model), restore_uncertainty(contents, model), loglik, curve_df)
    actors, varying = restore_actors(contents, model), restore_varying(contents, model)
    return replace(found, half_lives=half_lives, actors=actors, varying=varying), method


def _restore_half_life(saved: dict[str, Any]) -> HalfLife:
    upper = math.inf if saved["upper"] is None else float(saved["upper"])
    profile = [(float(length), float(loglik)) for length, loglik in saved["profile"]]
    return HalfLife(float(saved["estimate"]), float(saved["lower"]), upper, profile)
