"""Simulating a fit's own period again, and comparing that with what happened."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl

from remtide.data.events import Events
from remtide.data.sequences import put_together
from remtide.engine.choosing import spread_out
from remtide.likelihoods.batches import Batches
from remtide.prediction.simulation.bounds import Feedback
from remtide.prediction.simulation.ends import Ends
from remtide.prediction.simulation.replicas import Comparison, Steps, goodness_of_fit, replica
from remtide.results.fit_core import ENDING, FitCore
from remtide.results.goodness_of_fit import GoodnessOfFit
from remtide.results.shared import computing
from remtide.support import limits
from remtide.support.arrays import generator, new_seeds
from remtide.support.errors import check_count
from remtide.support.progress import track

if TYPE_CHECKING:
    from remtide.results.fitted import Fitted


@dataclass(frozen=True, eq=False, repr=False)
class Simulates(FitCore):
    def _steps(self) -> Steps | None:
        """For simulating. Ends in an order say nothing of how long events last, so those then borrow observed ones."""
        ending = self._companions.get(ENDING)
        if ending is None or not ending._specification.has_baseline:
            return None
        return Ends(ending._model, ending._starts_of_coefs(), ending._coefs(), ending._actor_effects())

    @cached_property
    def _whole(self) -> "Fitted":
        """The fit that is simulated for this one."""
        # That class is a `Fitted` itself, so it can be imported only once this is defined.
        from remtide.results.whole_messages import WholeMessageFit

        fit = cast("Fitted", self)
        return WholeMessageFit(fit) if self._specification.chooses_sets else fit

    @computing
    def simulate(self, seed: int | None = None, feedback: Feedback = "bounded") -> Events:
        """The modelled period again, simulated from the history before it.

        Args:
            seed: One seed gives one result.
            feedback: "bounded" keeps every dyad's rate under that of the busiest one observed at the time; "held"
                keeps the statistics as they are at the start; "free" lets them run.

        Returns:
            The events of that history, followed by the simulated ones.

        Example:
            >>> fit.simulate(seed=1).actors == events.actors
            True
        """
        if self._members:
            seeds = new_seeds(generator(seed), len(self._members)).tolist()
            pairs = track(zip(self._members, seeds, strict=True), "Simulating", len(seeds))
            return put_together(self.events, self._model.members, [each.simulate(own, feedback) for each, own in pairs])
        whole = self._whole
        stretches = whole._stretches(whole._batches())
        return replica(whole._model, stretches, whole._actor_effects(), whole._steps(), feedback, generator(seed))

    @computing
    def goodness_of_fit(
        self, draws: int = 100, seed: int | None = None, feedback: Feedback = "bounded", most: int = 60
    ) -> GoodnessOfFit:
        """Simulate each batch from its observed past, and compare the network's statistics with the observed ones.

        Args:
            draws: Simulations of each batch. A static fit is checked in ten equal parts of its period, or
                if it is of sequences in each of those as a whole.
            seed: One seed gives one result.
            feedback: As in `simulate`.
            most: Of more batches than this, only so many evenly spaced ones are simulated.

        Returns:
            The observed and the simulated statistics.

        Example:
            >>> fit.goodness_of_fit(draws=20, seed=1).agreement().columns
            ['statistic', 'inside', 'below', 'above']
        """
        draws = check_count("draws", draws, 2, limits.DRAWS)
        parts = [(each._whole, each._whole._batches()) for each in self._histories]
        firsts = np.cumsum([0, *(len(batches) for _, batches in parts)])
        chosen = spread_out(firsts[-1], check_count("most", most))
        rng = generator(seed)

        def comparisons() -> Iterator[Comparison]:
            for (part, batches), first in zip(parts, firsts, strict=False):
                if own := set((chosen - first).tolist()) & set(range(len(batches))):
                    yield from part._compared(batches, own, draws, feedback, rng)

        found = list(track(comparisons(), "Simulating batches", len(chosen)))
        names = pl.Series("sequence", [each.name for each in self._members], pl.String)
        return GoodnessOfFit(
            self.events.clock,
            self.events.directed,
            self._models_rate,
            np.concatenate([batches.table for _, batches in parts]),
            chosen,
            np.array([each.observed for each in found]),
            np.array([each.simulated for each in found]),
            exploded=sum(each.exploded for each in found),
            _sequences=names.gather(np.searchsorted(firsts, chosen, "right") - 1) if self._members else None,
        )

    @property
    def _models_rate(self) -> bool:
        return self._histories[0]._whole._specification.has_baseline

    def _compared(
        self, batches: Batches, chosen: set[int], draws: int, feedback: Feedback, rng: np.random.Generator
    ) -> Iterator[Comparison]:
        stretches = (each for batch, each in enumerate(self._stretches(batches)) if batch in chosen)
        return goodness_of_fit(self.events, stretches, self._steps(), draws, feedback, rng)

    @property
    def _n_batches(self) -> int:
        """In which its fit is checked."""
        return sum(len(each._batches()) for each in self._histories)
