"""The model as rows of a regression, a piece at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.columns import Stage
from remtide.effects.family import OF_DYAD, OF_RECEIVER, OF_SENDER
from remtide.effects.specification import Specification
from remtide.engine.statistics import statistics_of
from remtide.likelihoods.candidates import Candidates, Receivers, distinct
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, option

_PIECE_CELLS = 2_000_000
_CELLS_OF_KEYS = 8  # what a row takes beside its statistics
_INSTANT = 1e-13  # of the mean exposure: what an event gets that happens the moment a stretch begins


@dataclass(frozen=True)
class Rows:
    step: Array
    sender: Array
    receiver: Array  # -1 in the rows of who sends
    layer: Array
    count: Array
    exposure: Array
    stratum: Array  # rows that compete for its events; -1 where the rate is modelled
    values: Array  # [term, row]

    def __len__(self) -> int:
        return len(self.step)

    @property
    def log_exposure(self) -> Array:
        return np.log(self.exposure)

    def take(self, chosen: Array | slice) -> "Rows":
        return Rows(*(getattr(self, field.name)[..., chosen] for field in fields(self)))

    @staticmethod
    def join(parts: list["Rows"]) -> "Rows":
        return Rows(*(np.concatenate([getattr(part, field.name) for part in parts], axis=-1) for field in fields(Rows)))


def piece_rows(likelihood: Likelihood) -> int:
    return _PIECE_CELLS // (len(likelihood.specification.terms) + _CELLS_OF_KEYS)


def exposures(likelihood: Likelihood) -> Array:
    """Each step's exposure, never 0 where there are events: a log must be taken of it."""
    exposure = likelihood.replay.steps.exposure
    return np.where((exposure == 0) & (likelihood.replay.steps.count > 0), _INSTANT * exposure.mean(), exposure)


def read_rows(
    likelihood: Likelihood, steps: Array, senders: Array, receivers: Array, layers: Array
) -> tuple[Rows, Array]:
    """Rows with their statistics and the events that they had, and which of them were at risk."""
    values, at_risk = statistics_of(likelihood.replay, steps, senders, receivers, layers)
    step, events = likelihood.replay.events_of(np.unique(steps[np.diff(steps, prepend=-1) != 0]))
    actors = len(likelihood.network.roster)
    types = likelihood.specification.layers

    def key(step: Array, sender: Array, receiver: Array, layer: Array) -> Array:
        dyad_at_step = ((step - steps[:1]) * actors + sender) * actors + receiver
        return dyad_at_step if types == 1 else dyad_at_step * types + layer

    had = np.sort(key(step, events["sender"], events["receiver"], events["type"]))
    keys = key(steps, senders, receivers, layers)
    count = np.searchsorted(had, keys, "right") - np.searchsorted(had, keys)
    return Rows(steps, senders, receivers, layers, count, np.ones(len(steps)), np.full(len(steps), -1), values), at_risk


def _grid(steps: Array, width: int, size: int) -> Iterator[tuple[Array, Array]]:
    """Every step with every number below `width`, in pieces."""
    for first in range(0, len(steps) * width, size):
        position, number = np.divmod(np.arange(first, min(first + size, len(steps) * width)), width)
        yield steps[position], number


def _counted_steps(likelihood: Likelihood) -> Array:
    return (
        likelihood.replay.steps_with_events()
        if likelihood.specification.is_ordinal
        else np.flatnonzero(exposures(likelihood))
    )


def count_rows(likelihood: Likelihood) -> int:
    """How many rows `all_rows` reads."""
    specification = likelihood.specification
    senders, receivers = likelihood.network.roster.roles.sum(axis=1)
    steps = len(_counted_steps(likelihood))
    rows = {
        OF_DYAD: steps * len(Candidates.of(likelihood)),
        OF_SENDER: steps * senders,
        OF_RECEIVER: likelihood.count(None) * receivers * specification.layers,
    }
    return int(sum(rows[choice] for choice in specification.choices))


def dyad_rows(likelihood: Likelihood, steps: Array) -> Iterator[Rows]:
    candidates = Candidates.of(likelihood)
    for step, number in _grid(steps, len(candidates), piece_rows(likelihood)):
        rows, at_risk = read_rows(likelihood, step, *candidates.decode(number))
        yield rows if at_risk.all() else rows.take(at_risk)


def all_rows(likelihood: Likelihood) -> Iterator[Rows]:
    """One row for each candidate of each choice, in each stretch."""
    specification = likelihood.specification
    exposure = exposures(likelihood)
    point = np.cumsum(likelihood.replay.steps.count > 0) - 1
    readers = {OF_DYAD: dyad_rows, OF_SENDER: _sender_rows, OF_RECEIVER: _receiver_rows}
    first_stratum = 0
    for choice in specification.choices:
        if choice.has_rate and not specification.is_ordinal:
            for rows in readers[choice](likelihood, np.flatnonzero(exposure)):
                yield replace(rows, exposure=exposure[rows.step])
        else:
            for rows in readers[choice](likelihood, likelihood.replay.steps_with_events()):
                yield replace(rows, stratum=first_stratum + point[rows.step])
            first_stratum += point[-1] + 1


def _receiver_rows(likelihood: Likelihood, steps: Array) -> Iterator[Rows]:
    receivers = Receivers.of(likelihood)
    for step, number in _grid(steps, len(receivers), piece_rows(likelihood)):
        rows, at_risk = _choice_rows(likelihood, step, *receivers.decode(number))
        yield rows.take(at_risk)


def _choice_rows(likelihood: Likelihood, step: Array, receivers: Array, layers: Array) -> tuple[Rows, Array]:
    senders = likelihood.replay.first_senders(step)
    rows, at_risk = read_rows(likelihood, step, senders, receivers, layers)
    rows.values[likelihood.specification.stages != Stage.OF_RECEIVER] = 0.0
    return rows, at_risk


def _sender_rows(likelihood: Likelihood, steps: Array) -> Iterator[Rows]:
    specification = likelihood.specification
    replay = likelihood.replay
    roster = likelihood.network.roster
    senders = np.flatnonzero(roster.roles[SENDER])
    for step, number in _grid(steps, len(senders), piece_rows(likelihood)):
        sender = senders[number]
        values, can_send = statistics_of(replay, step, sender, np.full(len(step), len(roster)), np.zeros_like(number))
        values[specification.stages != Stage.OF_SENDER] = 0.0
        count = np.where(replay.first_senders(step) == sender, replay.steps.count[step], 0)
        nobody = np.full(len(step), -1)
        yield Rows(step, sender, nobody, np.zeros_like(number), count, np.ones(len(step)), nobody, values).take(
            can_send
        )


def require_samples(specification: Specification) -> None:
    """Controls are dyads, so the model must be one choice among those."""
    if specification.models_ends:
        raise RemtideError(f"Only events that are going on can end, so there is no need for {option('controls')}.")
    if not can_be_sampled(specification):
        raise RemtideError(f"{option('controls')} is for {option('model', 'tie')} and {option('model', 'receiver')}.")


def can_be_sampled(specification: Specification) -> bool:
    is_one_choice = len(specification.choices) == 1 and not specification.models_ends
    return is_one_choice and RECEIVER in specification.chosen_sides


def case_control_rows(likelihood: Likelihood, controls: int, rng: np.random.Generator) -> Iterator[Rows]:
    """A stratum for each event: its own dyad, and a sample of the other candidates of its choice."""
    specification = likelihood.specification
    candidates = Candidates.of(likelihood)
    receivers = Receivers.of(likelihood)
    population = len(candidates) if specification.chooses_dyads else len(receivers)
    steps, events = likelihood.replay.events_of(likelihood.replay.steps_with_events())
    size = max(piece_rows(likelihood) // min(8 * controls + 1, population), 1)
    for first in range(0, len(events), size):
        some = events[first : first + size]
        if specification.chooses_dyads:
            cases = candidates.encode(some["sender"], some["receiver"], some["type"])
        else:
            cases = receivers.encode(some["receiver"], specification.layers_of(some))
        others = distinct(rng, len(some), controls, population - 1)
        numbers = np.column_stack([cases, others + (others >= cases[:, None])])
        step = np.repeat(steps[first : first + size], numbers.shape[1])
        flat = numbers.ravel()
        if specification.chooses_dyads:
            rows, at_risk = read_rows(likelihood, step, *candidates.decode(flat))
        else:
            rows, at_risk = _choice_rows(likelihood, step, *receivers.decode(flat))
        stratum, place = np.divmod(np.arange(numbers.size), numbers.shape[1])
        yield replace(rows, count=(place == 0).astype(int), stratum=first + stratum).take(at_risk)
