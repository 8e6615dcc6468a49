"""What a Bayesian fit and a penalised one save beside their models."""

import math
from dataclasses import asdict

import numpy as np

from remtide.effects.model import Model
from remtide.inference.penalised import PenalisedPath
from remtide.inference.posterior import Posterior
from remtide.inference.priors import Prior
from remtide.inference.random_effects import ActorEffects
from remtide.saving.archive import Contents, Saved
from remtide.saving.groups import restore_varying, saved_individual
from remtide.saving.static import arrays_of_uncertainty, restore_coef, restore_uncertainty
from remtide.support.arrays import Array

_OF_POSTERIOR = ("draws", "scales", "term_scales")
_OF_PATH = ("penalties", "coefs", "held_out", "scales")


def saved_posterior(model: Model, coef: Array, actors: ActorEffects | None, prior: Prior, found: Posterior) -> Saved:
    description = {
        "kind": "bayes",
        # JSON has no infinity.
        "prior": asdict(prior) | {"slab": prior.slab if math.isfinite(prior.slab) else None},
        "sampling": {"method": found.method, "divergences": found.divergences},
        "verdict": asdict(found.uncertainty.verdict),
    }
    of_individuals, folders = saved_individual(actors, found.varying)
    folders["estimates"] = {"coef": coef, **arrays_of_uncertainty(found.uncertainty)}
    folders["posterior"] = {name: getattr(found, name) for name in _OF_POSTERIOR}
    return Saved(model, description | of_individuals, folders)


def restore_posterior(contents: Contents, model: Model) -> tuple[Prior, Posterior]:
    description = contents.description
    size = model.specification.size
    draws, scales, term_scales = (contents.arrays[f"posterior/{name}"].astype(float) for name in _OF_POSTERIOR)
    chains, count, parameters = draws.shape
    fits_together = (
        parameters >= size
        and scales.shape == (chains, count, len(description["random_sd"] or ()))
        and term_scales.shape == (size,)
    )
    if not (fits_together and chains * count > 1 and np.isfinite(draws).all()):
        raise ValueError("its draws cannot be right")
    sampling = description["sampling"]
    uncertainty = restore_uncertainty(contents, model)
    varying = restore_varying(contents, model)
    found = Posterior(
        draws, scales, term_scales, str(sampling["method"]), int(sampling["divergences"]), uncertainty, varying
    )
    return Prior(**description["prior"] | {"slab": description["prior"]["slab"] or math.inf}), found


def saved_path(model: Model, mix: float, path: PenalisedPath) -> Saved:
    description = {"kind": "lasso", "path": {"mix": mix, "best": path.best, "split": path.split}}
    folders = {"estimates": {"coef": path.coef}, "path": {name: getattr(path, name) for name in _OF_PATH}}
    return Saved(model, description, folders)


def restore_path(contents: Contents, model: Model) -> tuple[float, PenalisedPath]:
    described = contents.description["path"]
    penalties, coefs, held_out, scales = (contents.arrays[f"path/{name}"].astype(float) for name in _OF_PATH)
    count, size = len(penalties), model.specification.size
    shapes = [each.shape for each in (penalties, coefs, held_out, scales)]
    mix, best = float(described["mix"]), int(described["best"])
    if shapes != [(count,), (count, size), (count,), (size,)] or best not in range(count) or not 0 <= mix <= 1:
        raise ValueError("its path cannot be right")
    coef = restore_coef(contents, model)
    return mix, PenalisedPath(penalties, coefs, held_out, best, coef, float(described["split"]), scales)
