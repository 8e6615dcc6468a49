"""Drawing controls where the events are: dyads with a history apart from those with none.

In a sparse network nearly all of the rate lies with the few dyads that have had events, and a uniform sample holds
almost none of them. So controls come from several pools. Each pool is drawn from a Poisson number of times, with
replacement. A candidate that is expected to be drawn n times in all is then in the sample with probability
1 - exp(-n), whichever others are, and that is all that the estimates need to know.
"""

from dataclasses import dataclass

import numpy as np

from remtide.engine.likelihood import Likelihood
from remtide.estimation.candidates import Candidates
from remtide.support.arrays import Array, pair_ends, pair_keys, within_runs

# How the controls are shared between the pools.
_ANY_DYAD = 0.2
_BUSY_ACTORS = 0.2
_ANY_HISTORY = 0.2
_EARLIER_EVENTS = 0.4
# Earlier events are drawn from this many of the latest ones, which suits effects with any length of memory.
_LATEST = (4, 128, 4096, 2**62)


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

    def span(self, owners: Array, steps: Array, latest: int = 2**62) -> Array:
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
class Sample:
    """Distinct candidates for each of some choices, in the order of the choices."""

    choice: Array
    sender: Array
    receiver: Array
    layer: Array


class ControlSampler:
    """A choice is a step and, if only the receiver is modelled, the sender who chooses there."""

    def __init__(self, likelihood: Likelihood, controls: int) -> None:
        model = likelihood.model
        events = model.events
        self._candidates = Candidates(model)
        self._layers = model.layers
        self._directed = events.directed
        self._of_receiver = model.kind == "receiver"
        self._receivers = np.flatnonzero(events.roster.roles[1])
        self.population = len(self._receivers) * model.layers if self._of_receiver else len(self._candidates)
        self.controls = min(controls, self.population)
        self.is_complete = self.controls >= self.population - (not model.has_baseline)

        steps = likelihood.steps
        records = events.records[: events.before(model.period.end)]
        since = np.searchsorted(steps["clock"], records["time"])
        self._sending = _Pool(records["sender"], np.zeros(len(records)), since, len(steps))
        self._receiving = _Pool(records["receiver"], np.zeros(len(records)), since, len(steps))
        dyads = pair_keys(records["sender"], records["receiver"])
        if events.directed and not events.roster.two_mode:
            # An event gives a history to the dyad that could answer it too.
            dyads = np.column_stack([dyads, pair_keys(records["receiver"], records["sender"])]).ravel()
            since = np.repeat(since, 2)
        self._events = _Pool(dyads, self._owners(dyads), since, len(steps))
        if not likelihood.program.lists_all:
            # So do a path that joins a dyad and an attribute that it has, for which the engine lists it.
            senders, receivers = likelihood.final.history.graph.ends[:, 1 : likelihood.final.slots].astype(np.int64)
            possible = np.flatnonzero(senders != receivers if events.directed else senders < receivers)
            dyads = np.append(dyads, pair_keys(senders, receivers)[possible])
            since = np.append(since, np.searchsorted(steps["slots"], possible + 1, "right"))
        order = np.argsort(since, kind="stable")
        dyads, firsts = np.unique(dyads[order], return_index=True)
        self._histories = _Pool(dyads, self._owners(dyads), since[order][firsts], len(steps))

    def _owners(self, dyads: Array) -> Array:
        return pair_ends(dyads)[0] * self._of_receiver

    def _dyad_spans(self, steps: Array, choosers: Array) -> list[Array]:
        """In the pool of histories, and then in that of events."""
        owners = choosers.astype(np.int64) * self._of_receiver
        return [self._histories.span(owners, steps), *(self._events.span(owners, steps, latest) for latest in _LATEST)]

    def _decoded(self, numbers: Array, choosers: Array) -> tuple[Array, Array, Array]:
        if self._of_receiver:
            return choosers, self._receivers[numbers // self._layers], numbers % self._layers
        return self._candidates.decode(numbers)

    def sample(self, steps: Array, choosers: Array, rng: np.random.Generator) -> Sample:
        if self.is_complete:
            sizes = np.full(len(steps), self.population)
            choice = np.repeat(np.arange(len(steps)), sizes)
            return Sample(choice, *self._decoded(within_runs(sizes), choosers[choice]))

        def choices(share: float, span: Array | None = None) -> Array:
            possible = True if span is None else span[1] > span[0]
            return np.repeat(np.arange(len(steps)), rng.poisson(share * self.controls, len(steps)) * possible)

        choice = choices(_ANY_DYAD)
        senders, receivers, _ = self._decoded(rng.integers(self.population, size=len(choice)), choosers[choice])
        drawn = [(choice, pair_keys(senders, receivers))]

        earlier = self._sending.span(np.zeros_like(steps), steps)
        choice = choices(_BUSY_ACTORS, earlier)
        senders = choosers[choice] if self._of_receiver else self._sending.draw(earlier[:, choice], rng)
        receivers = self._receiving.draw(earlier[:, choice], rng)
        if not self._directed:
            senders, receivers = np.minimum(senders, receivers), np.maximum(senders, receivers)
        drawn.append((choice, pair_keys(senders, receivers)))

        pools = [self._histories, *[self._events] * len(_LATEST)]
        for pool, span, share in zip(pools, self._dyad_spans(steps, choosers), _dyad_shares(), strict=True):
            choice = choices(share, span)
            drawn.append((choice, pool.draw(span[:, choice], rng)))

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
        spans = [span[:, sample.choice] for span in self._dyad_spans(steps, choosers)]
        chances = np.vstack([self._histories.chances(dyads, spans[:1]), self._events.chances(dyads, spans[1:])])
        earlier = [self._sending.span(np.zeros_like(steps), steps)[:, sample.choice]]

        def by_actors(senders: Array, receivers: Array) -> Array:
            of_sender = 1.0 if self._of_receiver else self._sending.chances(senders, earlier)[0]
            return of_sender * self._receiving.chances(receivers, earlier)[0]

        busy = by_actors(sample.sender, sample.receiver)
        if not self._directed:
            busy += by_actors(sample.receiver, sample.sender)
        share = _ANY_DYAD / self.population + (_BUSY_ACTORS * busy + _dyad_shares() @ chances) / self._layers
        return -np.expm1(-self.controls * share)


def _dyad_shares() -> Array:
    return np.array([_ANY_HISTORY, *[_EARLIER_EVENTS / len(_LATEST)] * len(_LATEST)])
