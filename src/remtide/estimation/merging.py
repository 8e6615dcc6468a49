"""The compact rows: one for each stretch in which a dyad's statistics stay the same."""

import itertools
from collections.abc import Iterator
from dataclasses import fields, replace

import numpy as np

from remtide.engine.kernels.layout import DYAD, NETWORK
from remtide.engine.likelihood import Likelihood
from remtide.estimation.candidates import Candidates
from remtide.estimation.rows import Rows, exposures, piece_rows, read
from remtide.support.arrays import Array, pair_keys, within_runs

# What a change of raw state may have altered.
ROW, COLUMN, SLOT, EVERYTHING = range(4)


def _touches(likelihood: Likelihood) -> tuple[Array, Array, Array]:
    """The step, the kind and the actor or slot of each change, in order."""
    steps, log, registers = likelihood.steps, likelihood.timeline.log, likelihood.program.registers
    if likelihood.program.rescans:
        return np.arange(len(steps)), np.full(len(steps), EVERYTHING), np.zeros(len(steps), int)
    log = log[: steps["logged"][-1]]
    step = np.searchsorted(steps["logged"], np.arange(len(log)), "right")
    scope, sides = registers["scope"][log["register"]], (registers["parts"] | registers["slots"])[log["register"]] > 0
    kinds = {ROW: sides[:, 0], COLUMN: sides[:, 1], SLOT: scope == DYAD, EVERYTHING: scope == NETWORK}
    found = [
        np.array([step, np.full(len(log), kind), log["index"]])[:, mask & (step > 0)] for kind, mask in kinds.items()
    ]
    table = np.hstack([[[0], [EVERYTHING], [0]], *found])
    step, kind, index = table[:, np.argsort(table[0], kind="stable")]
    return step, kind, index


def count_changed_rows(likelihood: Likelihood) -> int:
    """How many rows `merged_rows` reads, and so the most that it can give."""
    model, dyads = likelihood.model, len(Candidates(likelihood.model))
    row = len(model.events.roster) * model.layers
    touched = np.array([row, row, model.layers, dyads])[_touches(likelihood)[1]].sum()
    return min(int(touched) + likelihood.count(None), len(likelihood.steps) * dyads)


def _runs(likelihood: Likelihood, candidates: Candidates, kind: Array, index: Array) -> tuple[Array, Array, Array]:
    """A list of candidates in which what each change touches is a run; and where those begin, and their lengths."""
    everyone = np.arange(len(candidates))
    senders, receivers, _ = candidates.decode(everyone)
    slots = pair_keys(*likelihood.final.history.graph.ends[:, index * (kind == SLOT)])
    searches = {ROW: (senders, index), COLUMN: (receivers, index), SLOT: (pair_keys(senders, receivers), slots)}
    orders, begin, end = [], np.zeros(len(kind), int), np.full(len(kind), len(candidates))
    for own, (keys, wanted) in searches.items():
        orders.append(np.argsort(keys, kind="stable"))
        for bound, side in ((begin, "left"), (end, "right")):
            bound[kind == own] = keys[orders[-1]].searchsorted(wanted[kind == own], side)  # type: ignore[call-overload]
    return np.concatenate([*orders, everyone]), begin + len(candidates) * kind, end - begin


def merged_rows(likelihood: Likelihood) -> Iterator[Rows]:
    """Only dyads that may have changed, or that had an event, are read."""
    candidates, steps = Candidates(likelihood.model), len(likelihood.steps)
    step, kind, index = _touches(likelihood)
    listed, begin, lengths = _runs(likelihood, candidates, kind, index)
    pieces = np.cumsum(np.bincount(step, lengths, steps)) // piece_rows(likelihood)
    merger = _Merger(len(candidates), exposures(likelihood))
    for first, last in itertools.pairwise([0, *(np.flatnonzero(np.diff(pieces)) + 1), steps]):
        span = slice(*np.searchsorted(step, [first, last]))
        touched = listed[np.repeat(begin[span], lengths[span]) + within_runs(lengths[span])]
        event_steps, events = likelihood.events_of(np.arange(first, last))
        numbers = np.append(touched, candidates.encode(events["sender"], events["receiver"], events["type"]))
        at = np.append(np.repeat(step[span], lengths[span]), event_steps)
        at, numbers = np.divmod(np.unique(at * len(candidates) + numbers), len(candidates))
        yield merger.add(numbers, *read(likelihood, at, *candidates.decode(numbers)))
    yield merger.finish()


class _Merger:
    """Holds each dyad's open stretch, and closes it when the dyad's statistics change."""

    def __init__(self, dyads: int, exposure: Array) -> None:
        self.dyads, self.exposure = dyads, exposure
        self.elapsed = np.concatenate([[0], np.cumsum(exposure, dtype=np.longdouble)])
        self.open: Rows | None = None

    def add(self, number: Array, rows: Rows, at_risk: Array) -> Rows:
        rows = replace(rows, exposure=at_risk * 1.0)
        if self.open is None:
            self.open = rows.take(np.arange(self.dyads))
            rows, number = rows.take(np.arange(self.dyads, len(rows))), number[self.dyads :]
        present = np.unique(number)
        rows, number = Rows.join([self.open.take(present), rows]), np.concatenate([present, number])
        order = np.argsort(number, kind="stable")
        rows, number = rows.take(order), number[order]
        differs = (
            (np.diff(rows.values, axis=1) != 0).any(axis=0) | (np.diff(number) != 0) | (np.diff(rows.exposure) != 0)
        )
        starts = np.flatnonzero(np.append(True, differs))[: len(rows)]
        rows, number = replace(rows.take(starts), count=np.add.reduceat(rows.count, starts)), number[starts]
        last = np.append(np.diff(number) != 0, True)[: len(rows)]
        for field in fields(Rows):
            getattr(self.open, field.name)[..., number[last]] = getattr(rows, field.name)[..., last]
        return self._closed(rows.take(~last), rows.step[np.flatnonzero(~last) + 1])

    def finish(self) -> Rows:
        assert self.open is not None
        return self._closed(self.open, np.full(self.dyads, len(self.exposure)))

    def _closed(self, rows: Rows, until: Array) -> Rows:
        exposure = (
            np.maximum((self.elapsed[until] - self.elapsed[rows.step]).astype(float), self.exposure[until - 1])
            * rows.exposure
        )
        return replace(rows, step=until - 1, exposure=exposure).take(exposure > 0)
