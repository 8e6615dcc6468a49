"""Which dyads' statistics may have changed at each step."""

from dataclasses import dataclass

import numpy as np

from remtide.engine.kernels.layout import DYAD, NETWORK, RECEIVER, SENDER
from remtide.engine.replay import Replay
from remtide.support.arrays import Array

# How far an alteration reaches: the dyads of one sender, those of one receiver, one dyad, or all.
ROW, COLUMN, ONE_DYAD, EVERYTHING = range(4)


@dataclass(frozen=True)
class Alterations:
    """In the order of the steps. At the first step everything is new."""

    step: Array
    reach: Array
    sender: Array  # of a ROW or ONE_DYAD
    receiver: Array  # of a COLUMN or ONE_DYAD


def alterations_of(replay: Replay) -> Alterations:
    steps = replay.timeline.steps
    if replay.program.moves:
        nobody = np.zeros(len(steps), int)
        return Alterations(np.arange(len(steps)), np.full(len(steps), EVERYTHING), nobody, nobody)
    log = replay.timeline.log[: steps["logged"][-1]]
    step = np.searchsorted(steps["logged"], np.arange(len(log)), "right")
    registers = replay.program.registers[log["register"]]
    feeds_side = (registers["parts"] | registers["slots"]) > 0
    is_of_dyad = registers["scope"] == DYAD
    ends = np.where(is_of_dyad, replay.final.listed_ends[:, log["index"] * is_of_dyad], log["index"])
    masks = {
        ROW: feeds_side[:, SENDER],
        COLUMN: feeds_side[:, RECEIVER],
        ONE_DYAD: is_of_dyad,
        EVERYTHING: registers["scope"] == NETWORK,
    }
    found = [np.array([step, np.full(len(log), reach), *ends])[:, mask & (step > 0)] for reach, mask in masks.items()]
    table = np.hstack([[[0], [EVERYTHING], [0], [0]], *found])
    return Alterations(*table[:, np.argsort(table[0], kind="stable")])
