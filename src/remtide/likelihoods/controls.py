"""Drawing controls where the events are: dyads with a history apart from those with none.

In a sparse network nearly all of the rate lies with the few dyads that have had events, and a uniform sample holds
almost none of them. So controls come from several pools. Each pool is drawn from a Poisson number of times, with
replacement. A candidate that is expected to be drawn n times in all is then in the sample with probability
1 - exp(-n), whichever others are, and that is all that the estimates need to know.
"""

from dataclasses import dataclass

import numpy as np

from remtide.effects.model import Model
from remtide.likelihoods.candidates import Candidates, Receivers
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array, pair_ends, pair_keys, within_runs

# How the controls are shared between the pools, in proportion.
_ANY_DYAD = 1.0
_BUSY_ACTORS = 1.0
_ANY_HISTORY = 1.0
_EARLIER_EVENTS = 2.0
_FITTED_EVENTS = 5.0
_ALL = 2**62
# Events are drawn from this many of the latest ones, which suits effects with any length of memory.
_LATEST = (4, 128, 4096, _ALL)


class _Pool:
    """Items that can be drawn from a step on. Those of one owner are in the order in which they join."""

    def __init__(self, items: Array, owners: Array, since: Array, steps: int) -> None:
        self._steps = steps + 1
        places = owners.astype(np.int64) * self._steps + since
        order = np.argsort(places, kind="stable")
        self._places = places[order]
        self._items = items[order]
        self._distinct, ranks = np.unique(self._items, return_inverse=True)
        self._occurrences = np.sort(ranks * len(items) + np.arange(len(items)))

    def span(self, owners: Array, steps: Array, latest: int = _ALL) -> Array:
        """[(first, last), choice]: where the owner's latest items lie at each of these steps."""
        first = np.searchsorted(self._places, owners * self._steps)
        last = np.searchsorted(self._places, owners * self._steps + steps, "right")
        return np.array([np.maximum(first, last - latest), last])

    def draw(self, span: Array, rng: np.random.Generator) -> Array:
        return self._items[rng.integers(span[0], span[1])]

    def chances(self, items: Array, spans: list[Array]) -> Array:
        """[span, item]: the chance that one draw from each item's span gives that item."""
        ranks = np.minimum(np.searchsorted(self._distinct, items), len(self._distinct) - 1)
        known = np.flatnonzero(self._distinct[ranks] == items)
        # Searching is many times faster in order.
        known = known[np.argsort(ranks[known], kind="stable")]
        chances = np.zeros((len(spans), len(items)))
        for row, span in zip(chances, spans, strict=True):
            bounds = span[:, known]
            first, last = np.searchsorted(self._occurrences, ranks[known] * len(self._items) + bounds)
            row[known] = (last - first) / np.maximum(bounds[1] - bounds[0], 1)
        return chances


@dataclass(frozen=True)
class _DyadPool:
    pool: _Pool
    weight: float
    latest: tuple[int, ...] = (_ALL,)  # its weight is divided between draws from so many of its latest items


@dataclass(frozen=True)
class Sample:
    """Distinct candidates for each of some choices, in the order of the choices."""

    choice: Array
    sender: Array
    receiver: Array
    layer: Array


class ControlSampler:
    """A choice is a step and, if only the receiver is modelled, the sender who chooses there."""

    def __init__(self, model: Model, likelihood: Likelihood, controls: int) -> None:
        specification = likelihood.specification
        events = model.events
        self._candidates = Candidates.of(likelihood)
        self._layers = specification.layers
        self._directed = events.directed
        self._of_receiver = not specification.chooses_dyads
        self._receivers = Receivers.of(likelihood)
        self.population = len(self._receivers) if self._of_receiver else len(self._candidates)
        self.controls = min(controls, self.population)
        self.is_complete = self.controls >= self.population - (not specification.has_baseline)

        steps = likelihood.replay.steps
        records = events.records[: events.before(model.period.end)]
        since = np.searchsorted(steps.latest, records["time"])
        self._sending = _Pool(records["sender"], np.zeros(len(records)), since, len(steps))
        self._receiving = _Pool(records["receiver"], np.zeros(len(records)), since, len(steps))
        dyads = pair_keys(records["sender"], records["receiver"])
        if events.directed and not events.roster.two_mode:
            # An event gives a history to the dyad that could answer it too.
            dyads = np.column_stack([dyads, pair_keys(records["receiver"], records["sender"])]).ravel()
            since = np.repeat(since, 2)
        self._steps = len(steps)
        self._pools = [_DyadPool(self._pool_of(dyads, since), _EARLIER_EVENTS, _LATEST)]
        if not likelihood.replay.program.lists_all:
            # A dyad also counts as having a history once the engine lists it, for a path or for an attribute.
            senders, receivers = likelihood.replay.listed_dyads().astype(np.int64)
            possible = np.flatnonzero(senders != receivers if events.directed else senders < receivers)
            dyads = np.append(dyads, pair_keys(senders, receivers)[possible])
            since = np.append(since, likelihood.replay.first_steps_listed(possible))
        order = np.argsort(since, kind="stable")
        dyads, firsts = np.unique(dyads[order], return_index=True)
        self._pools.append(_DyadPool(self._pool_of(dyads, since[order][firsts]), _ANY_HISTORY))

    def _pool_of(self, dyads: Array, since: Array) -> _Pool:
        return _Pool(dyads, pair_ends(dyads)[0] * self._of_receiver, since, self._steps)

    def add_fitted_events(self, steps: Array, senders: Array, receivers: Array) -> None:
        """Also draw from events that a first fit makes likely, each from the step after its own."""
        self._pools.append(
            _DyadPool(self._pool_of(pair_keys(senders, receivers), steps + 1), _FITTED_EVENTS, _LATEST[1:])
        )

    @property
    def _draws_a_weight(self) -> float:
        return self.controls / (_ANY_DYAD + _BUSY_ACTORS + sum(each.weight for each in self._pools))

    def _spans(self, dyads: _DyadPool, steps: Array, choosers: Array) -> list[Array]:
        owners = choosers.astype(np.int64) * self._of_receiver
        return [dyads.pool.span(owners, steps, latest) for latest in dyads.latest]

    def _decoded(self, numbers: Array, choosers: Array) -> tuple[Array, Array, Array]:
        if self._of_receiver:
            return choosers, *self._receivers.decode(numbers)
        return self._candidates.decode(numbers)

    def sample(self, steps: Array, choosers: Array, rng: np.random.Generator) -> Sample:
        if self.is_complete:
            sizes = np.full(len(steps), self.population)
            choice = np.repeat(np.arange(len(steps)), sizes)
            return Sample(choice, *self._decoded(within_runs(sizes), choosers[choice]))

        def choices(weight: float, span: Array | None = None) -> Array:
            possible = True if span is None else span[1] > span[0]
            return np.repeat(np.arange(len(steps)), rng.poisson(weight * self._draws_a_weight, len(steps)) * possible)

        choice = choices(_ANY_DYAD)
        senders, receivers, _ = self._decoded(rng.integers(self.population, size=len(choice)), choosers[choice])
        drawn = [(choice, pair_keys(senders, receivers))]

        earlier = self._sending.span(np.zeros_like(steps), steps)
        choice = choices(_BUSY_ACTORS, earlier)
        senders = choosers[choice] if self._of_receiver else self._sending.draw(earlier[:, choice], rng)
        receivers = self._receiving.draw(earlier[:, choice], rng)
        if not self._directed:
            senders, receivers = np.sort([senders, receivers], axis=0)
        drawn.append((choice, pair_keys(senders, receivers)))

        for each in self._pools:
            for span in self._spans(each, steps, choosers):
                choice = choices(each.weight / len(each.latest), span)
                drawn.append((choice, each.pool.draw(span[:, choice], rng)))

        choice, dyads = np.hstack(drawn)
        table = np.array([rng.integers(self._layers, size=len(choice)), dyads, choice])
        table = table[:, np.lexsort(table)]
        layer, dyads, choice = table[:, np.diff(table, prepend=-1).any(axis=0)]
        return Sample(choice, *pair_ends(dyads), layer)

    def inclusion(self, steps: Array, choosers: Array, sample: Sample) -> Array:
        """The probability with which each of these candidates is sampled for its choice."""
        if self.is_complete:
            return np.ones(len(sample.choice))
        dyads = pair_keys(sample.sender, sample.receiver)
        earlier = [self._sending.span(np.zeros_like(steps), steps)[:, sample.choice]]

        def by_actors(senders: Array, receivers: Array) -> Array:
            of_sender = 1.0 if self._of_receiver else self._sending.chances(senders, earlier)[0]
            return of_sender * self._receiving.chances(receivers, earlier)[0]

        busy = by_actors(sample.sender, sample.receiver)
        if not self._directed:
            busy += by_actors(sample.receiver, sample.sender)
        of_dyad = _BUSY_ACTORS * busy
        for each in self._pools:
            spans = [span[:, sample.choice] for span in self._spans(each, steps, choosers)]
            of_dyad += each.weight * each.pool.chances(dyads, spans).mean(axis=0)
        return -np.expm1(-self._draws_a_weight * (_ANY_DYAD / self.population + of_dyad / self._layers))
