"""Where each component lies in the state, and the filter's system that they make together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.statespace.components.base import Component, Equations, Shock
from remtide.statespace.kernels.kalman import EVERY_BATCH, ON_COEFFICIENTS, System
from remtide.statespace.setting import Setting
from remtide.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Layout:
    """The components' states end to end. The first component's are the levels."""

    components: tuple[Component, ...]
    size: int  # the number of coefficients

    @cached_property
    def spans(self) -> dict[Component, slice]:
        """Of those that have states."""
        spans = {}
        first = 0
        for component in self.components:
            if count := len(component.loads_on(self.size)):
                spans[component] = slice(first, first + count)
                first += count
        return spans

    @cached_property
    def loads_on(self) -> Array:
        return np.concatenate([component.loads_on(self.size) for component in self.spans])

    @cached_property
    def shocked(self) -> list[Component]:
        """Those that have a shock, in the order of the system's shocks."""
        return [component for component in self.components if component.shock is not Shock.NONE]

    def loadings(self, phase: Array) -> Array:
        """[batch, state]"""
        loadings = np.empty((len(phase), len(self.loads_on)))
        for component, span in self.spans.items():
            loadings[:, span] = component.loadings(phase)
        return loadings

    def equations(self, setting: Setting) -> dict[Component, Equations]:
        return {each: each.equations(setting.sd[each.name], setting.shape[each.name]) for each in self.spans}

    def system(self, setting: Setting, shocks: Array, loadings: Array, carry: Array) -> tuple[System, Array]:
        """The system, and the covariance [state, state] of the first state, without the prior of the levels.

        The arguments after the setting are the fields of `System` that have their names.
        """
        states = len(self.loads_on)
        decay = np.empty(states)
        lasting = np.empty(states)
        variances = np.zeros(states)
        first_cov = np.zeros((states, states))
        discount = 1.0
        for component, equations in self.equations(setting).items():
            span = self.spans[component]
            decay[span] = equations.decay
            lasting[span] = equations.lasting
            discount *= equations.discount
            if equations.is_stationary:
                first_cov[span, span] = shocks[self.shocked.index(component)] * piling_up(decay[span])
            if equations.variances is not None:
                variances[span] = equations.variances
            if equations.first_variances is not None:
                np.einsum("ii->i", first_cov)[span] += equations.first_variances
        shock_batches = [setting.batch.get(component.name, EVERY_BATCH) for component in self.shocked]
        system = System(
            loads_on=self.loads_on,
            loadings=loadings,
            lasting=lasting,
            carry=carry,
            feeds=self._feeds,
            decay=decay,
            shocks=shocks,
            shock_states=self._shock_states,
            shock_batches=np.array(shock_batches, np.int64),
            variances=variances,
            discount=discount,
        )
        return system, first_cov

    @cached_property
    def _feeds(self) -> Array:
        feeds = np.full(len(self.loads_on), -1)
        for component, span in self.spans.items():
            if component.feeds_level:
                feeds[span] = self.loads_on[span]
        return feeds

    @cached_property
    def _shock_states(self) -> Array:
        elsewhere = {Shock.LEVELS_ONCE: 0, Shock.COEFFICIENTS: ON_COEFFICIENTS}
        firsts = [elsewhere[each.shock] if each.shock in elsewhere else self.spans[each].start for each in self.shocked]
        return np.array(firsts, np.int64)


def piling_up(decay: Array) -> Array:
    """[state, state]: the stationary covariance of states that decay so, over that of their shock."""
    return 1 / (1 - decay[:, None] * decay)
