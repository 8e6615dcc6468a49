"""A specification as JSON."""

import math
from dataclasses import asdict, fields, is_dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from remtide.data.network import Network
from remtide.effects.age_bands import AgeBands
from remtide.effects.columns import Given
from remtide.effects.defaults import Defaults
from remtide.effects.resolving import specify
from remtide.effects.settled import MOST_SET_CONTROLS, SetSampling, Settled
from remtide.effects.shifts import Shift
from remtide.effects.smooths import Shape
from remtide.effects.specification import Specification
from remtide.effects.splines import Spline
from remtide.likelihoods.families import family_named
from remtide.likelihoods.models import check_options
from remtide.saving.own_effects import changed_since
from remtide.support.errors import RemtideError, check_count

_ROUNDING = 1e-12  # relative: machines may differ by this much in a number that a term has worked out


def describe_specification(specification: Specification) -> dict[str, Any]:
    settled = specification.settled
    return {
        "formula": specification.formula,
        "terms": [_described(term) for term in specification.terms],
        "timing": specification.timing,
        "family": specification.family.name,
        "described": specification.described,
        "half_lives": settled.half_lives,
        "history_length": settled.history_length,
        "means": settled.means,
        "bases": {label: asdict(basis) for label, basis in settled.bases.items()},
        "shapes": {label: asdict(shape) for label, shape in settled.shapes.items()},
        "sets": settled.sets and asdict(settled.sets),
        "sender_formula": specification.sender_formula,
        "shifts": [asdict(shift) for shift in settled.shifts],
        "defaults": specification.defaults and asdict(specification.defaults),
    }


def restore_specification(described: dict[str, Any], network: Network) -> Specification:
    """The kernels trust their terms, so the saved ones are held against those that the formula gives on the network."""
    family = family_named(described["family"], network.directed)
    check_options(network, described["timing"], family)
    start, end = described["described"]
    if not math.isfinite(end - start):
        raise ValueError("its specification cannot be right")
    settled = _restore_settled(described)
    known = {term["name"] for term in described["terms"]}
    for shift in settled.shifts:
        is_known = shift.by in ("sender", "receiver", "actor") and (shift.term is None or shift.term in known)
        if not is_known or len(shift.given.values) > len(network.roster):
            raise ValueError("its actors' effects cannot be right")
    specification = specify(network, described["formula"], described["timing"], family, (start, end), settled)

    saved = described["terms"]
    names = [term["name"] for term in saved if not term.get("offset")]
    if names != specification.names:
        raise RemtideError(
            f"Its formula now gives the terms {', '.join(specification.names)}, "
            f"and it was fitted with {', '.join(names)}."
        )
    for saved_term, term in zip(saved, specification.terms, strict=False):
        # Version 1 kept only the names.
        if "label" in saved_term and not _is_alike(saved_term, _described(term)):
            raise changed_since(term.label)
    defaults = described["defaults"] and Defaults(**described["defaults"])
    return replace(specification, defaults=defaults, sender_formula=str(described["sender_formula"]))


def _restore_settled(described: dict[str, Any]) -> Settled:
    settled = Settled(dict(described["half_lives"]), described["history_length"], means=dict(described["means"]))
    shifts = tuple(
        Shift(each["by"], Given(tuple(each["given"]["values"])), each["term"]) for each in described["shifts"]
    )
    sets = described["sets"] and SetSampling(**described["sets"])
    settled = replace(settled, shifts=shifts, sets=sets)
    numbers = [settled.history_length, *settled.means.values(), *map(math.log, settled.half_lives.values())]
    numbers += [value for shift in shifts for value in shift.given.values]
    if sets:
        numbers += [check_count("controls", sets.controls, 1, MOST_SET_CONTROLS), check_count("seed", sets.seed, 0)]
        numbers += sets.proposal.values()
    for label, saved in described["bases"].items():
        kind: Any = AgeBands if "edges" in saved else Spline
        settled.bases[label] = kind(
            **{name: tuple(each) if isinstance(each, list) else each for name, each in saved.items()}
        )
        numbers += settled.bases[label].places()
    for label, saved in described["shapes"].items():
        shape = Shape(tuple(saved["coef"]), tuple(map(tuple, saved["cov"])), tuple(saved["inverse_df"]))
        if {len(shape.coef), len(shape.inverse_df), *np.shape(shape.cov)} != {settled.bases[label].size}:
            raise ValueError(f"the curve of {label} does not fit together")
        numbers += [*shape.coef, *np.ravel(shape.cov), *shape.inverse_df]
        settled.shapes[label] = shape
    if not np.isfinite(numbers).all():
        raise ValueError("its specification cannot be right")
    return settled


def _described(value: Any) -> Any:
    """A term as plain values. Fields that have their default are left out, so that later versions can add some."""
    if isinstance(value, tuple):
        return [_described(item) for item in value]
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if not is_dataclass(value):
        return value
    return {
        field.name: _described(getattr(value, field.name))
        for field in fields(value)
        if field.compare and getattr(value, field.name) != field.default
    }


def _is_alike(saved: Any, present: Any) -> bool:
    if isinstance(saved, dict) and isinstance(present, dict):
        return saved.keys() == present.keys() and all(_is_alike(saved[key], present[key]) for key in saved)
    if isinstance(saved, list) and isinstance(present, list):
        return len(saved) == len(present) and all(map(_is_alike, saved, present))
    if isinstance(saved, float) and isinstance(present, float):
        return math.isclose(saved, present, rel_tol=_ROUNDING)
    return bool(saved == present)
