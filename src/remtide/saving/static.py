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


def saved_estimation(found: Estimation, method: Method, notes: tuple[str, ...]) -> Saved:
    uncertainty = found.uncertainty
    description = {
        "kind": "static",
        "method": asdict(method),
        "verdict": asdict(uncertainty.verdict),
        "loglik": found.loglik,
        "curve_df": found.curve_df,
        "half_lives": {key: _describe_half_life(each) for key, each in found.half_lives.items()},
        "notes": notes,
    }
    arrays = {"coef": found.coef, "cov": uncertainty.cov, "model_cov": uncertainty.model_cov, "df": uncertainty.df}
    of_individuals, folders = saved_individual(found.actors, found.varying)
    return Saved(found.model, description | of_individuals, folders | {"estimates": arrays})


def _describe_half_life(half_life: HalfLife) -> dict[str, Any]:
    """JSON has no infinity, so an upper limit that the data do not give is null."""
    return asdict(half_life) | {"upper": half_life.upper if math.isfinite(half_life.upper) else None}


def restore_estimation(contents: Contents, model: Model) -> tuple[Estimation, Method]:
    description = contents.description
    if description["kind"] != "static":
        raise ValueError("it is of no known kind")
    specification = model.specification
    size = specification.size
    coef, cov, model_cov, df = (contents.arrays[f"estimates/{name}"] for name in ("coef", "cov", "model_cov", "df"))
    curve_df = tuple(map(float, description["curve_df"]))
    fits_together = coef.shape == df.shape == (size,) and cov.shape == model_cov.shape == (size, size)
    has_every_curve = len(curve_df) == len(specification.free_smooths) == len(specification.smooths)
    if not (fits_together and has_every_curve and np.isfinite(coef).all() and (df > 0).all()):
        raise ValueError("its estimates cannot be right")

    method = Method(**description["method"])
    check_errors(method.errors)
    verdict = Verdict(**description["verdict"] | {"central": tuple(description["verdict"]["central"])})
    half_lives = {key: _restore_half_life(description["half_lives"][key]) for key in specification.settled.half_lives}
    loglik = None if description["loglik"] is None else float(description["loglik"])
    uncertainty = Uncertainty(cov, model_cov, df, verdict)
    found = Estimation(model, coef.astype(float), uncertainty, loglik, curve_df, restore_actors(contents, model))
    return replace(found, half_lives=half_lives, varying=restore_varying(contents, model)), method


def _restore_half_life(saved: dict[str, Any]) -> HalfLife:
    upper = math.inf if saved["upper"] is None else float(saved["upper"])
    profile = [(float(length), float(loglik)) for length, loglik in saved["profile"]]
    return HalfLife(float(saved["estimate"]), float(saved["lower"]), upper, profile)
