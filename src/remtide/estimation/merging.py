"""The compact rows: one for each stretch in which a dyad's statistics stay the same."""

import itertools
from collections.abc import Iterator
from dataclasses import fields, replace

import numpy as np

from remtide.engine.kernels.layout import ACTOR, DYAD
from remtide.engine.likelihood import Likelihood
from remtide.estimation.candidates import Candidates
from remtide.estimation.rows import Rows, exposures, piece_rows, read
from remtide.support.arrays import Array


def _touched(likelihood: Likelihood) -> tuple[Array, Array, Array]:
    """Step, kind and index of what may have changed: a sender's row (0), a receiver's column (1), a slot (2) or all
    (3).
    """
    steps, log, registers = likelihood.steps, likelihood.timeline.log, likelihood.program.registers
    if likelihood.program.rescans:
        return np.arange(len(steps)), np.full(len(steps), 3), np.zeros(len(steps), int)
    log = log[: steps["logged"][-1]]
    step = np.searchsorted(steps["logged"], np.arange(len(log)), "right")
    scope, reaches = registers["scope"][log["register"]], (registers["parts"] | registers["slots"])[log["register"]] > 0
    kinds = [
        (scope == ACTOR) & reaches[:, 0],
        (scope == ACTOR) & reaches[:, 1],
        scope == DYAD,
        (scope != ACTOR) & (scope != DYAD),
    ]
    found = [np.array([step[mask], np.full(mask.sum(), kind), log["index"][mask]]) for kind, mask in enumerate(kinds)]
    table = np.hstack([[[0], [3], [0]], *(part[:, part[0] > 0] for part in found)])
    step, kind, index = table[:, np.argsort(table[0], kind="stable")]
    return step, kind, index


def count_changed_rows(likelihood: Likelihood) -> int:
    """How many rows `merged_rows` reads, and so the most that it can give."""
    model = likelihood.model
    row = len(model.events.roster) * model.layers
    sizes = np.array([row, row, model.layers, len(Candidates(model))])
    return min(
        int(sizes[_touched(likelihood)[1]].sum()) + likelihood.count(None),
        len(likelihood.steps) * len(Candidates(model)),
    )


def merged_rows(likelihood: Likelihood) -> Iterator[Rows]:
    """Only dyads that may have changed are read."""
    model, candidates = likelihood.model, Candidates(likelihood.model)
    senders, receivers, _ = candidates.decode(np.arange(len(candidates)))
    by_side = [np.argsort(ends, kind="stable") for ends in (senders, receivers)]
    starts = [
        np.searchsorted(ends[order], np.arange(len(model.events.roster) + 1))
        for ends, order in zip((senders, receivers), by_side, strict=True)
    ]
    pair_keys, slot_ends = senders.astype(np.int64) << 32 | receivers, likelihood.final.history.graph.ends
    step, kind, index = _touched(likelihood)
    # Each touch is a run of `numbers`: a row, a column, one dyad's layers, or everything.
    numbers = np.concatenate([*by_side, np.arange(len(candidates))])
    begin = np.zeros(len(step), int)
    end = np.full(len(step), len(candidates))
    for side in (0, 1):
        begin[kind == side], end[kind == side] = (
            starts[side][index[kind == side]],
            starts[side][index[kind == side] + 1],
        )
    slots = slot_ends[0, index[kind == 2]].astype(np.int64) << 32 | slot_ends[1, index[kind == 2]]
    begin[kind == 2], end[kind == 2] = np.searchsorted(pair_keys, slots), np.searchsorted(pair_keys, slots, "right")
    lengths, begin = end - begin, begin + len(candidates) * np.minimum(kind, 2)
    groups = np.cumsum(np.bincount(step, lengths, len(likelihood.steps))) // piece_rows(likelihood)
    cuts = [0, *(np.flatnonzero(np.diff(groups)) + 1), len(likelihood.steps)]
    merger = _Merger(len(candidates), exposures(likelihood))
    for first, last in itertools.pairwise(cuts):
        span = slice(*np.searchsorted(step, [first, last]))
        within = np.arange(lengths[span].sum()) - np.repeat(np.cumsum(lengths[span]) - lengths[span], lengths[span])
        touched = (
            np.repeat(step[span], lengths[span]) * len(candidates)
            + numbers[np.repeat(begin[span], lengths[span]) + within]
        )
        had_step, had = likelihood.events_of(np.arange(first, last))
        at, number = np.divmod(
            np.union1d(
                touched, had_step * len(candidates) + candidates.encode(had["sender"], had["receiver"], had["type"])
            ),
            len(candidates),
        )
        yield merger.add(number, *read(likelihood, at, *candidates.decode(number)))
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
