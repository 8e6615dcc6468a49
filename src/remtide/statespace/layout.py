"""Where each component lies in the state, and the filter's system that they make together."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from remtide.statespace.components.base import Component, Shock
from remtide.statespace.components.season import Season
from remtide.statespace.coupling import Coupling
from remtide.statespace.kernels.kalman import EVERY_BATCH, ON_COEFFICIENTS, System
from remtide.statespace.setting import Setting
from remtide.support.arrays import Array


class Motion(NamedTuple):
    """All that the shapes say of how the state moves. The arrays are [state], and as in `Equations`."""

    decay: Array
    lasting: Array
    first_variances: Array
    variances: Array
    has_own_variances: bool  # some of those two are not 0
    # For each stationary component: its shock, its states, and their first covariance over that of the shock.
    stationary: list[tuple[int, slice, Array]]
    discount: float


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

    @cached_property
    def is_seasonal(self) -> Array:
        """[state]"""
        is_seasonal = np.zeros(len(self.loads_on), bool)
        for component, span in self.spans.items():
            is_seasonal[span] = isinstance(component, Season)
        return is_seasonal

    def motion(self, shapes: Mapping[str, Array]) -> Motion:
        """The components' equations under these shapes, end to end."""
        decay, lasting, first_variances, variances = np.zeros((4, len(self.loads_on)))
        has_own_variances = False
        stationary = []
        discount = 1.0
        for component, span in self.spans.items():
            equations = component.equations(shapes[component.name])
            decay[span] = equations.decay
            lasting[span] = equations.lasting
            if equations.first_variances is not None:
                first_variances[span] = equations.first_variances
                variances[span] = equations.variances
                has_own_variances = True
            discount *= equations.discount
            if equations.is_stationary:
                piling_up = 1 / (1 - decay[span, None] * decay[span])
                stationary.append((self.shocked.index(component), span, piling_up))
        return Motion(decay, lasting, first_variances, variances, has_own_variances, stationary, discount)

    def sds(self, setting: Setting) -> Array:
        """[component, coefficient]. Those that have a shock come first, in the order of the shocks."""
        return np.array([setting.sd[name] for name in self._sd_rows])

    def squared_sds(self, sds: Array) -> Array:
        """[state]: of its component, for the coefficient that it loads on."""
        return sds.take(self._sd_positions) ** 2

    def system(
        self, motion: Motion, coupling: Coupling, setting: Setting, loadings: Array, carry: Array
    ) -> tuple[System, Array]:
        """The system, and the covariance [state, state] of the first state, without the prior of the levels.

        `loadings` and `carry` are as `System` has them.
        """
        sds = self.sds(setting)
        shocks = coupling.covariances(sds[: len(self.shocked)])
        first_cov = np.zeros((len(self.loads_on), len(self.loads_on)))
        variances = motion.variances
        if motion.has_own_variances:
            squared_sds = self.squared_sds(sds)
            np.fill_diagonal(first_cov, motion.first_variances * squared_sds)
            variances = variances * squared_sds
        for shock, span, piling_up in motion.stationary:
            first_cov[span, span] += shocks[shock] * piling_up
        shock_batches = [setting.batch.get(component.name, EVERY_BATCH) for component in self.shocked]
        system = System(
            loads_on=self.loads_on,
            loadings=loadings,
            lasting=motion.lasting[None],
            carry=carry,
            feeds=self._feeds,
            decay=motion.decay,
            shocks=shocks,
            shock_states=self._shock_states,
            shock_batches=np.array(shock_batches, np.int64),
            variances=variances,
            discount=motion.discount,
        )
        return system, first_cov

    @cached_property
    def _sd_rows(self) -> list[str]:
        return [component.name for component in dict.fromkeys([*self.shocked, *self.components])]

    @cached_property
    def _sd_positions(self) -> Array:
        """[state]: where its sd stands in the flattened table of them."""
        rows = np.empty(len(self.loads_on), np.int64)
        for component, span in self.spans.items():
            rows[span] = self._sd_rows.index(component.name)
        return rows * self.size + self.loads_on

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
