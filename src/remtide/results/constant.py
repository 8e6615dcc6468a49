"""What the fits with constant effects share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from remtide.effects.model import Model
from remtide.inference.random_effects import WithActors
from remtide.report.choices import piling_up_in_words
from remtide.report.curves import curve_in_words, shapes_in_words
from remtide.report.sentences import model_in_words
from remtide.report.text import Block
from remtide.results.fitted import Fitted
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, option

if TYPE_CHECKING:
    from remtide.report.canvas import Figure


@dataclass(frozen=True)
class ActorEffects:
    sd: dict[str, float]
    table: pl.DataFrame
    by_side: Array | None  # [side, actor]

    @staticmethod
    def of(actors: WithActors, estimates: Array, std_errors: Array, sd: Array) -> "ActorEffects":
        """From vectors that hold the coefficients first, and each kind of effect's standard deviation."""
        likelihood = actors.likelihood
        columns = {
            "role": pl.Series(actors.groups).gather(actors.group_of),
            "actor": likelihood.network.roster.names.gather(actors.members),
            "estimate": estimates[likelihood.size :],
            "std_error": std_errors[likelihood.size :],
        }
        by_role = dict(zip(actors.groups, sd.tolist(), strict=True))
        return ActorEffects(by_role, pl.DataFrame(columns), actors.parameters(estimates).actor_effects)


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Fitted):
    """One set of coefficients for the whole period."""

    model: Model
    coef: Array
    actors: ActorEffects | None

    @property
    def _model(self) -> Model:
        return self.model

    def _coefs(self) -> Array:
        return self.coef[None]

    def _actor_effects(self) -> Array | None:
        return self.actors.by_side if self.actors else None

    @property
    def random_sd(self) -> dict[str, float]:
        """The standard deviation of each kind of random effect."""
        return dict(self.actors.sd) if self.actors else {}

    def random_effects(self) -> pl.DataFrame:
        """Each actor's own effects.

        Returns:
            A table of role, actor, estimate and std_error.

        Example:
            >>> rt.fit(events, formula, random="sender").random_effects().height == len(events.actors)
            True
        """
        if self.actors is None:
            raise RemtideError(f"This fit has no random effects. Ask for them with {option('random', True)}.")
        return self.actors.table

    def _described(self, title: str, *notes: str) -> str:
        lines = [title, model_in_words(self.model), *notes, shapes_in_words(self.model)]
        lines.append(piling_up_in_words(self.model, dynamic=False))
        if self.random_sd:
            by_role = ", ".join(f"{role} {sd:.3g}" for role, sd in self.random_sd.items())
            lines.append(f"Standard deviation of the random effects: {by_role}.")
        return "\n".join(line for line in lines if line)


@dataclass(frozen=True, eq=False, repr=False)
class WithIntervals(Constant):
    """A fit that has an interval for each coefficient."""

    @abstractmethod
    def table(self, level: float = 0.95) -> pl.DataFrame: ...

    def _without_curves(self, level: float = 0.95) -> pl.DataFrame:
        """The table, but for the rows of smooth terms, which mean little one by one."""
        return self.table(level).filter(~self._specification.is_of_a_curve)

    def _curve_sentences(self) -> list[str]:
        return [curve_in_words(curve) for curve in self._drawn_curves(0.95)]

    def _estimates(self) -> list[Block]:
        table = self._without_curves()
        return [table if table.height else "", "\n".join(self._curve_sentences())]

    def plot(self, level: float = 0.95) -> "Figure":
        """The estimates with their intervals, and the curves of smooth terms with their bands.

        Args:
            level: Of the intervals.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit.plot().savefig("estimates.png")
        """
        from remtide.report import plots

        table = self._without_curves(level)
        curves = self._drawn_curves(level)
        # The baseline is on another scale, so it is shown only when there is nothing else.
        if self._specification.has_baseline and (table.height > 1 or curves):
            table = table[1:]
        return plots.estimates(table, curves, level)
