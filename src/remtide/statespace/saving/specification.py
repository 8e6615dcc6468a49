"""A specification as JSON."""

import math
from dataclasses import asdict, fields, is_dataclass, replace
from typing import Any

from remtide.data.network import Network
from remtide.effects.defaults import Defaults
from remtide.effects.resolving import specify
from remtide.effects.specification import Specification
from remtide.likelihoods.families import family_named
from remtide.likelihoods.models import check_options
from remtide.support.errors import RemtideError


def describe_specification(specification: Specification) -> dict[str, Any]:
    return {
        "formula": specification.formula,
        "terms": [_described(term) for term in specification.terms],
        "timing": specification.timing,
        "family": specification.family.name,
        "described": specification.described,
        "half_life": specification.half_life,
        "defaults": specification.defaults and asdict(specification.defaults),
    }


def restore_specification(described: dict[str, Any], network: Network) -> Specification:
    """The kernels trust their terms, so the saved ones are held against those that the formula gives on the network."""
    family = family_named(described["family"])
    check_options(network, described["timing"], family)
    half_life = described["half_life"]
    start, end = described["described"]
    if not (half_life is None or 0 < half_life < math.inf) or not math.isfinite(end - start):
        raise ValueError("its specification cannot be right")
    specification = specify(network, described["formula"], described["timing"], family, (start, end), half_life)

    saved = described["terms"]
    names = [term["name"] for term in saved if not term.get("offset")]
    if names != specification.names:
        raise RemtideError(
            f"Its formula now gives the terms {', '.join(specification.names)}, "
            f"and it was fitted with {', '.join(names)}."
        )
    for saved_term, term in zip(saved, specification.terms, strict=False):
        # Version 1 kept only the names.
        if "label" in saved_term and saved_term != _described(term):
            raise RemtideError(f"{term.label} is not defined as it was when the model was fitted.")
    return replace(specification, defaults=described["defaults"] and Defaults(**described["defaults"]))


def _described(value: Any) -> Any:
    """A term as plain values. Fields that have their default are left out, so that later versions can add some."""
    if isinstance(value, tuple):
        return [_described(item) for item in value]
    if not is_dataclass(value):
        return value
    return {
        field.name: _described(getattr(value, field.name))
        for field in fields(value)
        if getattr(value, field.name) != field.default
    }
