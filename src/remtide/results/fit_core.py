"""What every fit is: a model with its events, and coefficients for each part of its period."""

import importlib
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import polars as pl

from remtide.data.clock import Length
from remtide.data.events import Events
from remtide.data.period import Schedule
from remtide.effects.model import Model
from remtide.effects.smooths import Smooth
from remtide.effects.specification import Specification
from remtide.engine.parameters import Parameters
from remtide.inference.sizes import SizeModel
from remtide.likelihoods.batches import Batches
from remtide.prediction.simulation.replicas import Stretch
from remtide.report.curves import DrawnCurve
from remtide.report.text import Block, Shown, Summary
from remtide.results.curves import curve_table, normal_band
from remtide.results.sizes import Sizes
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, option

if TYPE_CHECKING:
    from remtide.results.fitted import Fitted
    from remtide.results.one_sequence import OneSequence

ENDING = "ending"
SENDING = "sending"
TITLES = {ENDING: "How events end", SENDING: "Who sends the messages"}

_STATIC_BATCHES = 10


def one_sequence() -> ModuleType:
    """Its class is a `Fitted` itself, so it can be imported only once that is defined."""
    return importlib.import_module("remtide.results.one_sequence")


@dataclass(frozen=True, eq=False, repr=False)
class FitCore(Shown):
    """A model with coefficients for each part of its period."""

    # The fits of the events' other steps, by name. They are of the same kind as this one.
    _companions: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    @property
    @abstractmethod
    def _model(self) -> Model: ...

    @abstractmethod
    def _coefs(self) -> Array:
        """[batch or 1, coefficient]"""

    def _own_blocks(self) -> list[Block]:
        """What its summary says of this step, beginning with a title and the model."""
        return []

    def summary(self) -> Summary:
        blocks = [self.events.summary(), *self._own_blocks()]
        for name, companion in self._companions.items():
            head, *rest = companion._own_blocks()
            blocks += [f"{TITLES[name]}\n" + str(head).partition("\n")[2], *rest]
        if self._specification.chooses_sets:
            blocks += self.sizes.summary().blocks
        return Summary.of(*blocks)

    @property
    def _specification(self) -> Specification:
        return self._model.specification

    def _actor_effects(self) -> Array | None:
        return None

    def _starts_of_coefs(self) -> Array:
        """[batch or 1]: from when each row of `_coefs` holds."""
        return np.array([self._model.period.start])

    def _batches(self) -> Batches:
        """A static fit is checked in equal parts of its period."""
        period = self._model.period
        edges = np.linspace(period.start, period.end, _STATIC_BATCHES + 1)
        length = Length(edges[1] - edges[0])
        schedule = Schedule(self.events.clock, self.events.observation, length, period.start, tuple(edges))
        return Batches.of(self._model, schedule, schedule.batches(period.start, period.end))

    @cached_property
    def _members(self) -> "list[OneSequence]":
        """Empty, unless it is a fit to sequences."""
        return one_sequence().OneSequence.all_of(self) if self._model.members else []

    @property
    def _histories(self) -> "Sequence[Fitted]":
        """Those of its sequences, or else itself."""
        return self._members or [cast("Fitted", self)]

    def _stretches(self, batches: Batches) -> Iterator[Stretch]:
        coefs = np.broadcast_to(self._coefs(), (len(batches), len(self.terms)))
        for batch, (likelihood, position) in enumerate(batches):
            parameters = Parameters(coefs[batch], self._actor_effects())
            yield Stretch(likelihood, position, batches.starts[batch], batches.ends[batch], parameters)

    @property
    def events(self) -> Events:
        """All that the fit was given, those that are only history included."""
        return self._model.events

    @property
    def formula(self) -> str:
        """As it was given, or the default one that was chosen. In a multicast fit, the senders' terms come first."""
        return self._specification.whole_formula

    @property
    def terms(self) -> list[str]:
        """The coefficients' names: the baseline first, then in the formula's order."""
        return list(self._specification.names)

    @property
    def n_events(self) -> int:
        """The events that are modelled, as opposed to history."""
        return self._model.n_events

    @property
    def ending(self) -> Self:
        """The fit of how events end, if their formula was given as `ending`."""
        if ENDING not in self._companions:
            advice = f"Give its formula as {option('ending')}." if self.events.lasting else "They have no durations."
            raise RemtideError(f"This fit does not say how the events end. {advice}")
        return self._companions[ENDING]

    @property
    def sending(self) -> Self:
        """Of a multicast fit, the fit of who sends each message, and when."""
        if SENDING not in self._companions:
            reason = f"That is a step of {option('model', 'multicast')}."
            if self._specification.chooses_sets:
                alike = "Under ordinal timing and without a term of the sender, all are alike."
                reason = alike if self.events.directed else "A meeting has no sender."
            raise RemtideError(f"This fit has no step of who sends the messages. {reason}")
        return self._companions[SENDING]

    @cached_property
    def sizes(self) -> Sizes:
        """Of a multicast fit, how many receive a message or attend a meeting. They do not change over time."""
        if not self._specification.chooses_sets:
            raise RemtideError(
                f"This fit has no step of how many receive. That is one of {option('model', 'multicast')}."
            )
        return Sizes(SizeModel.of(self._model), not self.events.directed)

    @property
    def left_out(self) -> dict[str, int]:
        """How many rows of the source were left out, by reason."""
        return self.events.left_out

    def curves(self, level: float = 0.95) -> pl.DataFrame:
        """The curves of the smooth terms: what each adds to the log rate.

        For `smooth(term)`, x is the term's value, and the curve is 0 at its anchor. For a smooth memory, x is an age in
        the clock's unit. A dynamic or a penalised fit gives the shape that the term's coefficient multiplies.

        Args:
            level: Of the pointwise bands.

        Returns:
            A table of term, x, estimate, lower and upper. It is empty if no term is smooth.

        Example:
            >>> curve = rt.fit(events, 'smooth(inertia(window="14d"))').curves()
            >>> curve.row(0)
            ('smooth(inertia)', 0.0, 0.0, 0.0, 0.0)
        """
        return curve_table(self._bands(level))

    def _bands(self, level: float) -> dict[Smooth, tuple[Array, Array]]:
        found = {}
        for smooth in self._specification.smooths:
            assert smooth.basis is not None
            points, design = smooth.basis.grid()
            found[smooth] = (points, self._band(smooth, design, level))
        return found

    def _band(self, smooth: Smooth, design: Array, level: float) -> Array:
        """[(estimate, lower, upper), point], for the matrix [point, coefficient of the curve]."""
        shape = smooth.shape
        assert shape is not None
        return normal_band(design, np.array(shape.coef), np.array(shape.cov), np.array(shape.inverse_df), level)

    def _drawn_curves(self, level: float) -> list[DrawnCurve]:
        return [DrawnCurve.of(self._model, smooth, *band) for smooth, band in self._bands(level).items()]
