"""What a plain function of the history is given, and what is made of its answer."""

from functools import cached_property
from typing import Any

import numpy as np

from remtide.data.covariates import changes, has_attribute
from remtide.data.network import Network
from remtide.data.risk import on_ticks
from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.columns import Memory, Tracker
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError

_ROUNDING = 1e-12  # relative
_EARLIEST = -1e300


class History:
    """The events that an effect's memory holds at one moment, in time order. No later event can be reached from it.

    `time`, `sender`, `receiver`, `weight` and `type` are arrays with an entry for each event. An actor is a position
    in `actors`, and a type one in `types`. Times are numbers: on a calendar, seconds since 1970. `now` is the latest
    time point so far, or minus infinity. Under a half-life, `weight` has faded up to then.
    """

    def __init__(self, network: Network, records: Array, memory: Memory, now: float, attributes_at: float) -> None:
        self._network = network
        self._attributes_at = attributes_at
        # The engine goes on using these records, so a function must not be able to write to them.
        records = records.view() if memory.type < 0 else records[records["type"] == memory.type]
        records.flags.writeable = False
        self.now = now
        self.time: Array = records["time"]
        self.sender: Array = records["sender"]
        self.receiver: Array = records["receiver"]
        self.type: Array = records["type"]
        self.weight: Array = records["weight"]
        if memory.half_life:
            self.weight = self.weight * 2.0 ** ((self.time - now) / memory.half_life)
        self.types = network.types
        self.n_actors = len(network.roster)

    @cached_property
    def actors(self) -> list[str]:
        """Their names."""
        return self._network.roster.names.to_list()

    @cached_property
    def present(self) -> Array:
        """[actor]: whether it is in the network."""
        spells = on_ticks(self._network, self._network.roster.spells)
        return spells.hold(np.arange(self.n_actors), np.full(self.n_actors, max(self._attributes_at, _EARLIEST)))

    def matrix(self) -> Array:
        """W [sender, receiver]: the summed weights of the events. It is symmetric if they are undirected."""
        summed = self._dyads()
        np.add.at(summed, (self.sender, self.receiver), self.weight)
        return summed if self._network.directed else summed + summed.T

    def attribute(self, name: str) -> Any:
        """An attribute as it stands: an array [actor], an array [sender, receiver], or else its one value.

        A category is given as the position of its level, in the order that `send` or `tie` has them.
        """
        network = self._network
        kind = next((kind for kind in network.tables if has_attribute(network, kind, name)), "actors")
        found = changes(network, kind, name, False, -np.inf, np.inf)
        known = np.searchsorted(network.clock.next_tick(found.time), self._attributes_at, "right")
        values = self._dyads() if kind == "dyads" else np.full((self.n_actors, 1), np.nan)
        cells = found.sender[:known] * np.int64(values.shape[1]) + found.receiver[:known] * (kind == "dyads")
        cells, latest = np.unique(cells[::-1], return_index=True)
        values.flat[cells] = found.value[:known][::-1][latest]
        return {"dyads": values, "actors": values[:, 0]}.get(kind, values[0, 0])

    def _dyads(self) -> Array:
        limits.require_memory(8.0 * self.n_actors**2, "A matrix of all dyads", "Work with scipy.sparse arrays instead.")
        return np.zeros((self.n_actors, self.n_actors))


def values_of(tracker: Tracker, history: History) -> tuple[Array, Array]:
    """Call a tracker's function. Returns the dyads [side, row] that it does not give 0, and their values.

    An actor is given as the sender of a dyad whose receiver is 0.
    """
    from scipy import sparse

    function = tracker.function
    assert function is not None
    network = history._network
    subject = f"With {len(history.time):,} events in its memory, the effect {function.name}"
    try:
        answer = function.call(history, **dict(function.options))
        given = answer if sparse.issparse(answer) else np.asarray(answer, float)
    except Exception as error:
        raise RemtideError(f"{subject} failed: {error if isinstance(error, RemtideError) else repr(error)}") from error

    is_of_actors = tracker.at_sender or tracker.at_receiver
    shape = (history.n_actors,) * (1 if is_of_actors else 2)
    if given.shape != shape:
        raise RemtideError(f"{subject} gave an array of shape {given.shape}, and {shape} is needed.")
    if sparse.issparse(given) and not is_of_actors:
        *ends, values = sparse.find(given)
    else:
        dense = (answer.toarray() if sparse.issparse(given) else given).reshape(history.n_actors, -1)
        ends = list(np.nonzero(dense))
        values = dense[tuple(ends)]
    if not (is_finite := np.isfinite(values)).all():
        can_be = network.roster.roles & history.present
        if is_of_actors:
            is_at_risk = can_be[SENDER if tracker.at_sender else RECEIVER, ends[0]]
        else:
            is_at_risk = (
                can_be[SENDER, ends[0]] & can_be[RECEIVER, ends[1]] & ((ends[0] != ends[1]) | network.self_loops)
            )
        if (is_at_risk & ~is_finite).any():
            raise RemtideError(f"{subject} gave a candidate a value that is not a finite number.")
        ends = [side[is_finite] for side in ends]
        values = values[is_finite]
    if function.must_not_be_negative and (values < 0).any():
        raise RemtideError(f"{subject} gave a negative value, which has no logarithm or square root.")
    if not (network.directed or _is_symmetric(ends, values, history.n_actors)):
        raise RemtideError(f"{subject} gave a pair two values. The events are undirected, so it must be symmetric.")
    return np.array(ends, np.int64), values.astype(float)


def _is_symmetric(ends: list[Array], values: Array, actors: int) -> bool:
    from scipy import sparse

    matrix = sparse.csr_array((values.astype(float), tuple(ends)), (actors, actors))
    return bool(abs(matrix - matrix.T).max() <= _ROUNDING * np.abs(values).max(initial=0))
