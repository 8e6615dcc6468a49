"""What the public functions and results share."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
import polars as pl

from remtide.inference.newton import NoEstimate
from remtide.support.arrays import Array, half_width
from remtide.support.errors import RemtideError, either
from remtide.support.forking import refuse_forked
from remtide.support.parallel import serial_blas
from remtide.support.progress import job

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def computing(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A public entry to the engine."""

    @functools.wraps(function)
    def entry(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        refuse_forked()
        try:
            with job(), serial_blas():
                return function(*arguments, **named)
        except NoEstimate as error:
            raise RemtideError(f"Cannot fit the model: {error}") from None
        except MemoryError as error:
            raise RemtideError(f"The memory ran out. {error}".strip()) from None

    return entry


def interval_columns(estimate: Array, std_error: Array, level: float) -> dict[str, Array]:
    reach = half_width(level) * std_error
    return {"estimate": estimate, "std_error": std_error, "lower": estimate - reach, "upper": estimate + reach}


def crossed(outer: pl.Series, inner: pl.Series, columns: dict[str, Any]) -> pl.DataFrame:
    """A tidy table from arrays [outer, inner], with NaN as null."""
    keys = [
        outer.gather(np.repeat(np.arange(len(outer)), len(inner))),
        inner.gather(np.tile(np.arange(len(inner)), len(outer))),
    ]
    return pl.DataFrame(
        [*keys, *(pl.Series(name, np.ravel(values), nan_to_null=True) for name, values in columns.items())]
    )


def of_sequence() -> str:
    """The option that picks one sequence of a fit. In a shell, --sequence names their column."""
    return either("sequence=", "--of-sequence")
