"""The compact rows: one for each stretch in which a dyad's statistics stay the same."""

import itertools
from collections.abc import Iterator
from dataclasses import fields, replace

import numpy as np

from remtide.effects.specification import Specification
from remtide.engine.alterations import COLUMN, EVERYTHING, ONE_DYAD, ROW, Alterations, alterations_of
from remtide.likelihoods.candidates import Candidates
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.rows import Rows, exposures, piece_rows, read_rows
from remtide.support.arrays import Array, pair_keys, within_runs


def is_mergeable(specification: Specification) -> bool:
    """Where each time point is a choice of its own, stretches cannot merge."""
    return specification.chooses_dyads and not specification.is_ordinal


def count_changed_rows(likelihood: Likelihood) -> int:
    """How many rows `merged_rows` reads, and so the most that it can give."""
    specification = likelihood.specification
    dyads = len(Candidates.of(likelihood))
    row = len(likelihood.network.roster) * specification.layers
    sizes = {ROW: row, COLUMN: row, ONE_DYAD: specification.layers, EVERYTHING: dyads}
    reaches = np.bincount(alterations_of(likelihood.replay).reach, minlength=len(sizes))
    touched = sum(int(reaches[reach]) * size for reach, size in sizes.items())
    return min(touched + likelihood.count(None), len(likelihood.replay.steps) * dyads)


def _runs(candidates: Candidates, altered: Alterations) -> tuple[Array, Array, Array]:
    """A list of candidates in which what each alteration reaches is a run; where those begin; and their lengths."""
    everyone = np.arange(len(candidates))
    senders, receivers, _ = candidates.decode(everyone)
    searches = {
        ROW: (senders, altered.sender),
        COLUMN: (receivers, altered.receiver),
        ONE_DYAD: (pair_keys(senders, receivers), pair_keys(altered.sender, altered.receiver)),
    }
    orders = []
    begin = np.zeros(len(altered.reach), int)
    end = np.full(len(altered.reach), len(candidates))
    for reach, (keys, wanted) in searches.items():
        order = np.argsort(keys, kind="stable")
        own = altered.reach == reach
        begin[own] = np.searchsorted(keys[order], wanted[own], "left")
        end[own] = np.searchsorted(keys[order], wanted[own], "right")
        orders.append(order)
    return np.concatenate([*orders, everyone]), begin + len(candidates) * altered.reach, end - begin


def merged_rows(likelihood: Likelihood) -> Iterator[Rows]:
    """Only dyads that may have changed, or that had an event, are read."""
    candidates = Candidates.of(likelihood)
    steps = len(likelihood.replay.steps)
    altered = alterations_of(likelihood.replay)
    step = altered.step
    listed, begin, lengths = _runs(candidates, altered)
    pieces = np.cumsum(np.bincount(step, lengths, steps)) // piece_rows(likelihood)
    merger = _Merger(len(candidates), exposures(likelihood))
    for first, last in itertools.pairwise([0, *(np.flatnonzero(np.diff(pieces)) + 1), steps]):
        span = slice(*np.searchsorted(step, [first, last]))
        touched = listed[np.repeat(begin[span], lengths[span]) + within_runs(lengths[span])]
        event_steps, events = likelihood.replay.events_of(np.arange(first, last))
        numbers = np.append(touched, candidates.encode(events["sender"], events["receiver"], events["type"]))
        at = np.append(np.repeat(step[span], lengths[span]), event_steps)
        at, numbers = np.divmod(np.unique(at * len(candidates) + numbers), len(candidates))
        yield merger.add(numbers, *read_rows(likelihood, at, *candidates.decode(numbers)))
    yield merger.finish()


class _Merger:
    """Holds each dyad's open stretch, and closes it when the dyad's statistics change.

    While a row is open, its `step` is the one at which it began, and its `exposure` is 1 if it is at risk and else 0.
    """

    def __init__(self, dyads: int, exposure: Array) -> None:
        self.dyads = dyads
        self.exposure = exposure
        self.elapsed = np.concatenate([[0], np.cumsum(exposure, dtype=np.longdouble)])
        self.open: Rows | None = None

    def add(self, numbers: Array, rows: Rows, at_risk: Array) -> Rows:
        """Take in later rows of the candidates with these numbers, and return the stretches that they close."""
        rows = replace(rows, exposure=at_risk.astype(float))
        if self.open is None:
            # At the first step every dyad is read.
            self.open = rows.take(np.arange(self.dyads))
            rows = rows.take(np.arange(self.dyads, len(rows)))
            numbers = numbers[self.dyads :]

        # Each dyad's open row, followed by its new ones.
        touched = np.unique(numbers)
        numbers = np.concatenate([touched, numbers])
        order = np.argsort(numbers, kind="stable")
        rows = Rows.join([self.open.take(touched), rows]).take(order)
        numbers = numbers[order]

        differs = (np.diff(rows.values, axis=1) != 0).any(axis=0)
        differs |= (np.diff(numbers) != 0) | (np.diff(rows.exposure) != 0)
        starts = np.flatnonzero(np.append(True, differs))[: len(rows)]
        rows = replace(rows.take(starts), count=np.add.reduceat(rows.count, starts))
        numbers = numbers[starts]

        stays_open = np.append(np.diff(numbers) != 0, True)[: len(rows)]
        for field in fields(Rows):
            getattr(self.open, field.name)[..., numbers[stays_open]] = getattr(rows, field.name)[..., stays_open]
        return self._closed(rows.take(~stays_open), rows.step[np.flatnonzero(~stays_open) + 1])

    def finish(self) -> Rows:
        assert self.open is not None
        return self._closed(self.open, np.full(self.dyads, len(self.exposure)))

    def _closed(self, rows: Rows, until: Array) -> Rows:
        # A difference of two running sums could round a very short last step away.
        lasted = np.maximum((self.elapsed[until] - self.elapsed[rows.step]).astype(float), self.exposure[until - 1])
        exposure = lasted * rows.exposure
        return replace(rows, step=until - 1, exposure=exposure).take(exposure > 0)
