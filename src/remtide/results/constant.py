"""What the fits with constant effects share."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from remtide.data.events import Events
from remtide.effects.model import Model, carried_over
from remtide.engine.parameters import Parameters
from remtide.inference.random_effects import ActorEffects
from remtide.inference.solving import Method
from remtide.inference.varying import Varying
from remtide.likelihoods.protocol import AnyLikelihood
from remtide.prediction.later_events import continued_by, overlaps, scored_period, through_held_events
from remtide.prediction.next_event import Rates
from remtide.report.choices import piling_up_in_words
from remtide.report.curves import curve_in_words, shapes_in_words
from remtide.report.sentences import model_in_words
from remtide.report.text import Block
from remtide.results.reportable import Reportable
from remtide.support.aliases import Moment, TableSource
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError

if TYPE_CHECKING:
    from remtide.report.canvas import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Reportable):
    """One set of coefficients for the whole period."""

    model: Model
    coef: Array
    actors: ActorEffects | None

    @property
    def _model(self) -> Model:
        return self.model

    def _coefs(self) -> Array:
        return self.coef[None]

    def _likelihoods(self) -> Iterable[tuple[AnyLikelihood, int | None, Parameters]]:
        return [(Method().likelihood_of(self.model, None), None, Parameters(self.coef, self._actor_effects()))]

    def _usual_effects(self, level: float) -> Array:
        return np.vstack([self.coef, np.full((2, len(self.coef)), np.nan)])

    def _actor_effects(self) -> Array | None:
        """An actor who came after the fit has the effects of an average one."""
        return self._actor_effects_on(self.model)

    def _actor_effects_on(self, model: Model) -> Array | None:
        if self.actors is None:
            return None
        known = self.actors.by_side
        return np.pad(known, ((0, 0), (0, len(model.events.roster) - known.shape[1])))

    def _rates_on(self, model: Model) -> Rates:
        return Rates(model, self._coefs(), self._actor_effects_on(model)).with_curves_fixed()

    def _latest_rates(self) -> Rates:
        return self._rates_on(through_held_events(self.model))

    def _foreseen_rates(
        self, start: Moment | None, end: Moment | None, other: Events | TableSource | None
    ) -> tuple[Rates, list[float]]:
        model = self.model
        if (
            isinstance(other, Events)
            and overlaps(model, other)
            and model.risk.kind == "full"
            and not self._has_own_actors
        ):
            _require_same_kind(model.events, other)
            model = replace(model, events=other)
        elif other is not None:
            model = continued_by(model, other)
        begins, ends = scored_period(model, self.model.period, start, end)
        model = replace(model, specification=carried_over(model.specification, model.events.network, ends))
        return self._rates_on(model), [begins, ends]

    @property
    def _has_own_actors(self) -> bool:
        """Whether some of its estimates are of these very actors."""
        return self.actors is not None or bool(self._specification.settled.shifts)

    def _random(self) -> ActorEffects | None:
        return self.actors

    def _varying_about(self) -> tuple[Varying, Array, Array] | None:
        return None

    @abstractmethod
    def table(self) -> pl.DataFrame: ...

    @abstractmethod
    def plot(self) -> "Figure": ...

    def _described(self, title: str, *notes: str) -> str:
        lines = [title, model_in_words(self.model), *notes, shapes_in_words(self.model)]
        lines.append(piling_up_in_words(self.model, dynamic=False))
        return "\n".join(line for line in lines if line)


def _require_same_kind(fitted: Events, other: Events) -> None:
    traits = [(each.directed, each.clock.calendar, each.lasting, each.has_sequences) for each in (fitted, other)]
    if traits[0] != traits[1]:
        raise RemtideError(
            "These events differ from the fitted ones in direction, clock, durations or sequences. Read them alike."
        )


@dataclass(frozen=True, eq=False, repr=False)
class WithIntervals(Constant):
    """A fit that has an interval for each coefficient."""

    @abstractmethod
    def table(self, level: float = 0.95) -> pl.DataFrame: ...

    @property
    @abstractmethod
    def errors(self) -> Literal["model", "robust"]: ...

    @property
    def _has_robust_errors(self) -> bool:
        return self.errors == "robust"

    def _usual_effects(self, level: float) -> Array:
        return self.table(level).select("estimate", "lower", "upper").to_numpy().T

    def _means_of_varying(self, level: float) -> pl.DataFrame:
        return self.table(level)

    def _without_curves(self, level: float = 0.95) -> pl.DataFrame:
        """The table, but for the rows of smooth terms, which mean little one by one."""
        return self.table(level).filter(~self._specification.is_of_a_curve)

    def _curve_sentences(self) -> list[str]:
        return [curve_in_words(curve) for curve in self._drawn_curves(0.95)]

    def _estimates(self) -> list[Block]:
        table = self._without_curves()
        return [table if table.height else "", "\n".join(self._curve_sentences()), *self._individual_blocks()]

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
