"""What the fits with constant effects share."""

from dataclasses import dataclass

import polars as pl

from remtide.effects.model import Model
from remtide.inference.random_effects import WithActors
from remtide.report.choices import piling_up_in_words
from remtide.report.sentences import model_in_words
from remtide.results.fitted import Fitted
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, option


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
        lines = [title, model_in_words(self.model), *notes, piling_up_in_words(self.model, dynamic=False)]
        if self.random_sd:
            by_role = ", ".join(f"{role} {sd:.3g}" for role, sd in self.random_sd.items())
            lines.append(f"Standard deviation of the random effects: {by_role}.")
        return "\n".join(line for line in lines if line)
