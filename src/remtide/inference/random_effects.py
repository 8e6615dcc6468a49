"""The likelihood with sender and receiver effects, whose variances `mixed.py` learns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from remtide.data.network import Network
from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.specification import Specification
from remtide.engine.costs import require_room_for_accounts
from remtide.engine.evidence import Evidence
from remtide.engine.integration import value_and_derivatives
from remtide.engine.margins import margins_of
from remtide.engine.parameters import Parameters
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_choice, option

Random = bool | str | Sequence[str] | None

# The sides of an event on which each kind of effect counts. An undirected actor has one effect for both.
_SIDES = {"sender": (SENDER,), "receiver": (RECEIVER,), "actor": (SENDER, RECEIVER)}


@dataclass(frozen=True, eq=False)
class JointEvidence:
    """As `Evidence`, of the coefficients and the actors' effects. The information among those is never written out."""

    fixed: Evidence  # its log-likelihood is the whole, and its derivatives are by the coefficients
    effects: Array
    gradient: Array  # [effect]
    expected: Array  # [effect]: events
    cross: Array  # [effect, coefficient]: information
    times_information: Callable[[Array], Array]  # of [effect, anything]
    is_exact: bool  # whether `times_information` is; everything else always is

    @property
    def vector(self) -> Array:
        return np.append(self.fixed.coef, self.effects)

    @property
    def whole_gradient(self) -> Array:
        return np.append(self.fixed.gradient, self.gradient)

    def written_out(self) -> Evidence:
        among = self.times_information(np.eye(len(self.effects)))
        information = np.block([[self.fixed.information, self.cross.T], [self.cross, among]])
        return Evidence(self.vector, self.fixed.loglik, self.whole_gradient, information)


class WithActors:
    """The likelihood of the coefficients, followed by a block of the actors' own effects for each kind."""

    def __init__(self, likelihood: Likelihood, random: Random) -> None:
        roster = likelihood.network.roster
        self.likelihood = likelihood
        self.groups = _kinds_of_effect(likelihood.specification, likelihood.network, random)
        require_room_for_accounts(likelihood.replay, "Random effects", f"Leave out {option('random')}.")
        members = [np.flatnonzero(roster.roles[_SIDES[group][0]]) for group in self.groups]
        self.members = np.concatenate(members)  # [effect]: whose it is
        self.group_of = np.repeat(np.arange(len(members)), [len(each) for each in members])  # [effect]
        self.effect_of = np.full((2, len(roster)), -1)  # [side, actor]: which effect it has there, or -1
        for at, group in enumerate(self.groups):
            for side in _SIDES[group]:
                self.effect_of[side, members[at]] = np.flatnonzero(self.group_of == at)
        _, events = likelihood.replay.events_of(likelihood.replay.steps_with_events())
        self.degrees = np.array([np.bincount(events[side], minlength=len(roster)) for side in ("sender", "receiver")])

    def parameters(self, vector: Array) -> Parameters:
        """The whole vector as the engine takes it."""
        size = self.likelihood.size
        return Parameters(vector[:size], np.append(vector[size:], 0.0)[self.effect_of])

    def loglik(self, vector: Array, draft: bool = False) -> float:
        parameters = self.parameters(vector)
        found = self.likelihood.evaluate(parameters.coef, None, draft, False, parameters.actor_effects)
        return found.loglik + float(self._summed(self.degrees.ravel()) @ vector[self.likelihood.size :])

    def evaluate(self, vector: Array, draft: bool = False, second: bool = True) -> JointEvidence:
        """Without `second`, only the log-likelihood and its gradients mean anything."""
        likelihood = self.likelihood
        parameters = self.parameters(vector)
        effects = vector[likelihood.size :]
        with np.errstate(all="ignore"):
            margins = margins_of(likelihood.replay, parameters, draft, second)
            integral = value_and_derivatives(margins.integral, likelihood.size)
            fixed = likelihood.penalised(
                likelihood.against(likelihood.statistic_sums(None), parameters.coef, *integral)
            )
            events = self._summed(self.degrees.ravel())
            expected = self._summed(margins.expected)

        def times_information(vectors: Array) -> Array:
            by_row = np.vstack([vectors, np.zeros(vectors.shape[1])])[self.effect_of.ravel()]
            return self._summed(margins.times_information(by_row))

        fixed = replace(fixed, loglik=fixed.loglik + float(events @ effects))
        return JointEvidence(
            fixed,
            effects,
            events - expected[:, 0],
            expected[:, 0],
            expected[:, 1:],
            times_information,
            margins.is_exact,
        )

    def _summed(self, by_row: Array) -> Array:
        """[effect, ...] from [all senders and then all receivers, ...]."""
        by_side = by_row.reshape(2, -1, *by_row.shape[1:])
        return np.concatenate(
            [
                sum(by_side[side][self.members[self.group_of == at]] for side in _SIDES[group])
                for at, group in enumerate(self.groups)
            ]
        )


@dataclass(frozen=True, eq=False)
class ActorEffects:
    """The estimates of the actors' effects, and of their standard deviations."""

    sd: dict[str, float]  # by kind
    roles: Array  # [effect]: its kind, as a position in `sd`
    members: Array  # [effect]: whose it is
    estimates: Array
    std_errors: Array
    by_side: Array  # [side, actor]

    @staticmethod
    def of(actors: WithActors, estimates: Array, std_errors: Array, sd: Array) -> "ActorEffects":
        """From vectors that hold the coefficients first, and each kind of effect's standard deviation."""
        size = actors.likelihood.size
        by_side = actors.parameters(estimates).actor_effects
        assert by_side is not None
        by_kind = dict(zip(actors.groups, sd.tolist(), strict=True))
        return ActorEffects(by_kind, actors.group_of, actors.members, estimates[size:], std_errors[size:], by_side)


def _kinds_of_effect(specification: Specification, network: Network, random: Random) -> list[str]:
    possible = ["actor"]
    if network.directed:
        possible = [kind for kind in ("sender", "receiver") if _SIDES[kind][0] in specification.chosen_sides]
    if random is True:
        return possible
    wanted = [random] if isinstance(random, str) else random
    if not isinstance(wanted, list | tuple):
        raise RemtideError(f"random must be True, or name some of {possible}, not {random!r}.")
    for kind in wanted:
        check_choice("random", kind, possible)
    return [kind for kind in possible if kind in wanted]
