"""The curves of smooth terms as tables."""

import numpy as np
import polars as pl

from remtide.effects.smooths import Smooth
from remtide.support.arrays import TINY, Array, half_width

_SCHEMA = {"term": pl.String, "x": pl.Float64, "estimate": pl.Float64, "lower": pl.Float64, "upper": pl.Float64}


def normal_band(design: Array, coef: Array, cov: Array, inverse_df: Array, level: float) -> Array:
    """[(estimate, lower, upper), point]. A point has the degrees of freedom of the coefficients that it rests on."""
    estimate = design @ coef
    std_error = np.sqrt(np.maximum((design @ cov * design).sum(axis=1), 0.0))
    shares = design**2 / np.maximum((design**2).sum(axis=1, keepdims=True), TINY)
    with np.errstate(divide="ignore"):
        reach = half_width(level, 1 / (shares @ inverse_df)) * std_error
    return np.array([estimate, estimate - reach, estimate + reach])


def curve_table(bands: dict[Smooth, tuple[Array, Array]]) -> pl.DataFrame:
    """From each smooth term's points and its band at them."""
    frames = [
        pl.DataFrame([[smooth.name] * len(points), points, *band], _SCHEMA, orient="col")
        for smooth, (points, band) in bands.items()
    ]
    return pl.concat(frames) if frames else pl.DataFrame(schema=_SCHEMA)
