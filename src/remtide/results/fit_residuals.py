"""A fit's residuals."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from remtide.results.fit_core import FitCore, one_sequence
from remtide.results.residual_tables import check_table, rank_table, score_table, wait_table
from remtide.results.shared import computing
from remtide.support.arrays import Array, generator
from remtide.support.errors import RemtideError, check_choice, check_count
from remtide.support.progress import track

if TYPE_CHECKING:
    from remtide.results.one_sequence import OneSequence

ResidualKind: TypeAlias = Literal["waits", "scores", "ranks"]


def _quotas(counts: Array, share: float) -> Array:
    """How many of each count to take, so that they make this share of them all."""
    return np.diff(np.ceil(np.cumsum(counts) * share), prepend=0).astype(int)


@dataclass(frozen=True, eq=False, repr=False)
class HasResiduals(FitCore):
    @computing
    def residuals(self, kind: ResidualKind = "waits", most: int | None = None, seed: int = 0) -> pl.DataFrame:
        """One of three kinds of residual.

        Args:
            kind: "waits" are each event's wait, rescaled to be standard exponential under the model. "scores" are each
                time point's observed less expected statistics. "ranks" say where each event's dyad stood among the
                candidates by rate.
            most: For ranks, look only at about this many evenly spaced events.
            seed: For waits on a coarse clock, where events are spread over their ticks at random.

        Returns:
            A table of time and wait; of time, term, score and its cumulative sum; or of time, sender, receiver, rank,
            how many candidates are tied with it, and how many there are.

        Example:
            >>> round(fit.residuals()["wait"].mean(), 2)
            1.0
        """
        check_choice("kind", kind, get_args(ResidualKind))
        if self._members:
            return self._residuals_by_sequence(kind, most, seed)
        batches = self._batches()
        stretches = track(self._stretches(batches), "Computing residuals", len(batches))
        if kind == "scores":
            return score_table(self._model, stretches)
        if kind == "ranks":
            share = 1.0 if most is None else check_count("most", most) / self.n_events
            return rank_table(self._model, stretches, _quotas(batches.counts, share))
        if not self._specification.has_baseline:
            raise RemtideError(
                "This model does not say when events happen, so it has no waits. Look at scores or ranks."
            )
        return wait_table(self._model, stretches, generator(seed))

    def _residuals_by_sequence(self, kind: ResidualKind, most: int | None, seed: int) -> pl.DataFrame:
        counts = np.array([each.n_events for each in self._members])
        share = 1.0 if most is None or kind != "ranks" else check_count("most", most) / counts.sum()
        quotas = _quotas(counts, share)
        own = {each.name: (int(quota), at) for at, (each, quota) in enumerate(zip(self._members, quotas, strict=True))}
        first_seed = check_count("seed", seed, 0)

        def residuals(each: "OneSequence") -> pl.DataFrame:
            quota, at = own[each.name]
            return each.residuals(kind, quota, first_seed + at)

        members = [each for each in self._members if own[each.name][0]]
        return one_sequence().stacked_tables(members, residuals, "Computing residuals")

    def checks(self, most: int = 400) -> pl.DataFrame:
        """A few numbers from the residuals.

        Args:
            most: Ranks are taken of about this many evenly spaced events.

        Returns:
            A table of check, value, and what a good fit gives.

        Example:
            >>> fit.checks().columns
            ['check', 'value', 'good fit']
        """
        waits = self.residuals("waits") if self._specification.has_baseline else None
        return check_table(self.residuals("ranks", most), waits)
