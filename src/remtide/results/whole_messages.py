"""The steps of a multicast fit taken together, so that whole messages can be simulated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.data.events import Events
from remtide.effects.model import Model
from remtide.inference.sizes import SizeModel
from remtide.likelihoods.batches import Batches
from remtide.likelihoods.models import whole_messages
from remtide.prediction.next_event import Rates
from remtide.prediction.simulation.receiver_sets import ReceiverSets
from remtide.prediction.simulation.replicas import Steps
from remtide.results.fit_core import SENDING
from remtide.results.fitted import Fitted
from remtide.support.aliases import Moment, TableSource
from remtide.support.arrays import Array


@dataclass(frozen=True, eq=False, repr=False)
class WholeMessageFit(Fitted):
    of_sets: Fitted

    @property
    def _sending(self) -> Fitted | None:
        return self.of_sets._companions.get(SENDING)

    @cached_property
    def _model(self) -> Model:
        return whole_messages(self.of_sets._model, self._sending._model if self._sending else None)

    @property
    def _whole(self) -> Fitted:
        return self

    def _coefs(self) -> Array:
        return np.hstack([step._coefs() for step in (self._sending, self.of_sets) if step])

    def _batches(self) -> Batches:
        own = self.of_sets._batches()
        return Batches.of(self._model, own.schedule, own.table)

    def _steps(self) -> Steps:
        return ReceiverSets(SizeModel.of(self._model))

    def _latest_rates(self) -> Rates:
        return self.of_sets._latest_rates()

    def _foreseen_rates(
        self, start: Moment | None, end: Moment | None, other: Events | TableSource | None
    ) -> tuple[Rates, list[float]]:
        return self.of_sets._foreseen_rates(start, end, other)
