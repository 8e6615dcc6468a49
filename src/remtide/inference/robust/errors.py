"""Which errors a fit has, and why."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from remtide.inference.robust.clusters import Population
from remtide.support.arrays import Array
from remtide.support.errors import check_choice

ErrorsOption = Literal["auto", "model", "robust"]


def check_errors(errors: object) -> None:
    check_choice("errors", errors, ("auto", "model", "robust"))


@dataclass(frozen=True)
class Verdict:
    """What was asked for, what was found, and what was done about it."""

    asked: ErrorsOption = "model"
    # "actors", "sequences" or "time" for robust errors, "column" for those of cluster=, and None for the model's own.
    clusters: Literal["actors", "sequences", "time", "column"] | None = None
    dispersed: bool = False  # the scores vary more than the model allows; not tested under errors="model"
    count: int = 0  # of the clusters
    column: str = ""
    central: tuple[str, ...] = ()  # actors who take part in most events, and are taken as given
    lone: dict[str, str] = field(default_factory=dict)  # terms that rest on one actor, with that actor

    @staticmethod
    def by_actors(
        asked: ErrorsOption, dispersed: bool, population: Population, names: pl.Series, lone: dict[str, str]
    ) -> "Verdict":
        """Robust errors from how the actors differ. `names` are those of the whole roster."""
        central = tuple(names.gather(population.central))
        return Verdict(asked, "actors", dispersed, population.active, central=central, lone=lone)

    @property
    def used(self) -> Literal["model", "robust"]:
        return "robust" if self.clusters else "model"


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The uncertainty of a static fit's estimates."""

    cov: Array  # NaN in the row and column of a term that rests on one actor
    model_cov: Array
    df: Array  # of each estimate's t distribution; infinite for the model's own errors
    verdict: Verdict

    @staticmethod
    def of_model(cov: Array, verdict: Verdict) -> "Uncertainty":
        return Uncertainty(cov, cov, np.full(len(cov), np.inf), verdict)

    @property
    def dispersion(self) -> float:
        """The median ratio of an estimate's variance to the one that the model gives it."""
        ratios = np.diag(self.cov) / np.diag(self.model_cov)
        known = ratios[~np.isnan(ratios)]
        return float(np.median(known)) if len(known) else 1.0
