"""The table of effect sizes."""

import math

import numpy as np
import polars as pl

from remtide.checking.shares import Importance
from remtide.effects.specification import Specification
from remtide.report.numbers import as_ratios
from remtide.support.arrays import Array

_SCHEMA = {"term": str, **dict.fromkeys(("change", "rate_ratio", "lower", "upper", "share"), float)}


def size_table(specification: Specification, found: Importance, effects: Array) -> pl.DataFrame:
    """`effects` are [(estimate, lower, upper), coefficient].

    A curve has one row, whose ratio is for one standard deviation of what it adds to the log rate.
    """
    is_effect = np.array([not specification.is_baseline(at) for at in range(specification.size)])
    total = found.gains[is_effect].sum()
    names = np.array(specification.written_names)
    rows = []
    for name in dict.fromkeys(names[is_effect].tolist()):
        own = np.flatnonzero(names == name)
        at = own[0]
        if specification.is_of_a_curve[at]:
            coef = effects[0, own]
            change = math.nan
            logs = np.array([np.sqrt(max(coef @ found.cov[np.ix_(own, own)] @ coef, 0)), math.nan, math.nan])
        else:
            change = 1.0 if found.is_binary[at] else math.sqrt(max(found.cov[at, at], 0))
            factors = specification.terms[at].factors
            if all(factor.is_mark for factor in factors):
                change = math.prod(factor.gain for factor in factors)
            logs = change * effects[:, at]
        share = found.gains[own].sum() / total if total else math.nan
        rows.append((name, change, *as_ratios(logs).tolist(), float(share)))
    return pl.DataFrame(rows, _SCHEMA, orient="row").fill_nan(None)
