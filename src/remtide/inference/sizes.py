"""How many receive a message, or attend a meeting.

Each sender has its own distribution of sizes, drawn from a Dirichlet distribution around the usual one. Its
concentration is learned: it is the number of a sender's own messages that weigh as much as the usual distribution.
"""

from dataclasses import dataclass

import numpy as np

from remtide.data.events import records_between
from remtide.data.messages import Messages
from remtide.effects.model import Model
from remtide.support.arrays import Array, pair_ends, pair_keys

_CONCENTRATIONS = np.geomspace(0.1, 1e6, 113)


@dataclass(frozen=True, eq=False)
class SizeModel:
    sizes: Array  # those that occur, in increasing order
    usual: Array  # [size]: its probability, for a sender of whom nothing is known
    concentration: float
    senders: Array  # [message], in increasing order. All meetings have the sender 0.
    own_sizes: Array  # [message]
    loglik: float = 0.0

    @staticmethod
    def given(sizes: Array, probabilities: Array) -> "SizeModel":
        nothing = np.empty(0, np.int64)
        return SizeModel(sizes, probabilities, 1.0, nothing, nothing)

    @staticmethod
    def of(model: Model) -> "SizeModel":
        """With the likeliest concentration. Each sender's shares count for what they tell of the usual ones."""
        from scipy.special import gammaln

        senders, own_sizes = _observed(model)
        if not len(senders):
            return SizeModel.given(np.array([1 if model.events.directed else 2]), np.ones(1))
        sizes, size_of_message = np.unique(own_sizes, return_inverse=True)
        _, group, sent = np.unique(senders, return_inverse=True, return_counts=True)
        cells, counts = np.unique(pair_keys(group, size_of_message), return_counts=True)
        cell_group, cell_size = pair_ends(cells)

        def under(concentration: float) -> SizeModel:
            usual = np.bincount(cell_size, counts * _worth(sent, concentration)[cell_group])
            usual = usual / usual.sum()
            prior = concentration * usual[cell_size]
            of_cells = gammaln(prior + counts) - gammaln(prior)
            of_senders = gammaln(concentration + sent) - gammaln(concentration)
            return SizeModel(sizes, usual, concentration, senders, own_sizes, float(of_cells.sum() - of_senders.sum()))

        return max(map(under, _CONCENTRATIONS[::-1].tolist()), key=lambda each: each.loglik)

    @property
    def effective_count(self) -> float:
        """The independent messages that would tell as much of the usual distribution."""
        _, sent = np.unique(self.senders, return_counts=True)
        return float(sent @ _worth(sent, self.concentration)) if len(sent) > 1 else float(sent.sum())


def _worth(sent: Array, concentration: float) -> Array:
    """[sender]: what each of its messages counts for, given that they are alike."""
    return (1 + concentration) / (sent + concentration)


def _observed(model: Model) -> tuple[Array, Array]:
    """The senders and the sizes of the modelled messages, by sender."""
    senders = []
    sizes = []
    actors_before = 0
    for part in model.parts or [model]:
        records = records_between(part.events.records, part.period.start, part.period.end)
        messages = Messages.of(part.events, records)
        senders.append((actors_before + records["sender"][messages.first_rows].astype(np.int64)) * part.events.directed)
        sizes.append(messages.sets.sizes)
        actors_before += len(part.events.roster)
    order = np.argsort(np.concatenate(senders), kind="stable")
    return np.concatenate(senders)[order], np.concatenate(sizes)[order]
