"""What a fit says of the effects that actors, senders or sequences have of their own."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from remtide.inference.random_effects import ActorEffects
from remtide.inference.varying import VaryBy, Varying
from remtide.report.text import Block
from remtide.results.fitted import Fitted
from remtide.results.shared import crossed, interval_columns
from remtide.support.aliases import Names
from remtide.support.arrays import Array, half_width
from remtide.support.errors import RemtideError, option

if TYPE_CHECKING:
    from remtide.report.canvas import Figure


@dataclass(frozen=True, eq=False, repr=False)
class WithIndividualEffects(Fitted):
    """A fit that may have those."""

    @abstractmethod
    def _random(self) -> ActorEffects | None: ...

    @abstractmethod
    def _varying_about(self) -> tuple[Varying, Array, Array] | None:
        """The effects that vary, with the coefficients that they vary about and the covariance of those."""

    @property
    def random_sd(self) -> dict[str, float]:
        """The standard deviation of each kind of random effect."""
        actors = self._random()
        return dict(actors.sd) if actors else {}

    def random_effects(self) -> pl.DataFrame:
        """Each actor's own effects.

        Returns:
            A table of role, actor, estimate and std_error.

        Example:
            >>> rt.fit(events, formula, random="sender").random_effects().height == len(events.actors)
            True
        """
        actors = self._random()
        if actors is None:
            raise RemtideError(f"This fit has no random effects. Ask for them with {option('random', True)}.")
        columns = {
            "role": pl.Series(list(actors.sd)).gather(actors.roles),
            "actor": self.events.roster.names.gather(actors.members),
        }
        return pl.DataFrame(columns | {"estimate": actors.estimates, "std_error": actors.std_errors})

    def _required_varying(self, by: VaryBy | None = None) -> tuple[Varying, Array, Array]:
        found = self._varying_about()
        if found is None:
            asked = option("vary", True) + (f" and {option('vary_by', by)}" if by == "sender" else "")
            raise RemtideError(f"No effect varies in this fit. Ask for that with {asked}.")
        if by not in (None, found[0].by):
            raise RemtideError(f"The effects vary by {found[0].by} in this fit. See {found[0].by}s().")
        return found

    def _by_group(self, by: VaryBy | None, level: float) -> pl.DataFrame:
        varying, coef, cov = self._required_varying(by)
        names = self.events.sequence_names if varying.by == "sequence" else self.events.roster.names
        columns = interval_columns(coef[varying.terms] + varying.deviations, varying.std_errors(cov), level)
        terms = pl.Series("term", self.terms).gather(varying.terms)
        return crossed(names.gather(varying.groups).alias(varying.by), terms, columns)

    def sequences(self, level: float = 0.95) -> pl.DataFrame:
        """Each sequence's own effects, which are shrunk towards the mean by as much as it has few events.

        In a dynamic fit they are averages over the batches.

        Args:
            level: Of the intervals.

        Returns:
            A table of sequence, term, estimate, std_error, lower and upper, for the terms that vary.

        Example:
            >>> teams.sequences().columns
            ['sequence', 'term', 'estimate', 'std_error', 'lower', 'upper']
        """
        return self._by_group("sequence", level)

    def senders(self, level: float = 0.95) -> pl.DataFrame:
        """Each sender's own effects, where those vary by sender.

        Args:
            level: Of the intervals.

        Returns:
            A table like that of `sequences`, with sender for its first column.

        Example:
            >>> rt.fit(events, formula, model="receiver", vary="inertia", vary_by="sender").senders().columns[0]
            'sender'
        """
        return self._by_group("sender", level)

    def spread(self, level: float = 0.95) -> pl.DataFrame:
        """How much each effect differs between sequences, or between senders.

        Args:
            level: Of the intervals.

        Returns:
            A table of term, its mean, its standard deviation `sd`, and the lower and upper limits of that.

        Example:
            >>> teams.spread()["term"].to_list()
            ['baseline', 'inertia', 'reciprocity']
        """
        varying, coef, _ = self._required_varying()
        sd = np.sqrt(np.diag(varying.cov))
        reach = half_width(level) * varying.log_sd_errors
        # Below the estimate, where the data often allow 0, the error is that of the sd. Above, it is that of its log.
        limits = {"lower": sd * np.maximum(1 - reach, 0), "upper": sd * np.exp(reach)}
        return pl.DataFrame(
            {"term": [self.terms[at] for at in varying.terms], "mean": coef[varying.terms], "sd": sd, **limits}
        )

    def plot_forest(self, level: float = 0.95, terms: Names | None = None) -> "Figure":
        """Each sequence's or sender's own effects with their intervals, about their mean.

        Args:
            level: Of the intervals.
            terms: Those to draw; by default all that vary.

        Returns:
            A matplotlib figure.

        Example:
            >>> teams.plot_forest().savefig("teams.png")
        """
        from remtide.report import forests

        varying, _, _ = self._required_varying()
        wanted = [terms] if isinstance(terms, str) else terms
        chosen = (
            varying.terms.tolist()
            if wanted is None
            else [self._specification.position(name, "terms") for name in wanted]
        )
        if fixed := [self.terms[at] for at in chosen if at not in varying.terms]:
            raise RemtideError(f"{fixed[0]} does not vary in this fit.")
        return forests.by_group(self._by_group(None, level), self._means_of_varying(level)[chosen], level)

    def _means_of_varying(self, level: float) -> pl.DataFrame:
        """A row for every term, with its estimate and its lower and upper limit."""
        _, coef, cov = self._required_varying()
        return pl.DataFrame({"term": self.terms, **interval_columns(coef, np.sqrt(np.diag(cov)), level)})

    def _individual_blocks(self) -> list[Block]:
        if self.random_sd:
            by_role = ", ".join(f"{role} {sd:.3g}" for role, sd in self.random_sd.items())
            return [f"Standard deviation of the random effects: {by_role}."]
        if (found := self._varying_about()) is None:
            return []
        varying = found[0]
        lead = (
            f"Each of the {len(varying.groups):,} {varying.by}s has its own effects, about those above. "
            "Their standard deviations, with 95% intervals:"
        )
        tempered = (
            f"Within a {varying.by}, the events vary {varying.dispersion:.1f} times as much as the model allows, "
            f"and that is not counted as a difference between {varying.by}s."
        )
        return [lead, self.spread().drop("mean"), tempered if varying.dispersion > 1.05 else ""]
