"""Scoring one batch's forecasts of dyads and actors against all of its events."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from remtide.data.network import Network
from remtide.data.roster import RECEIVER, SENDER
from remtide.prediction.forecasting.calibrated import Calibrated
from remtide.prediction.forecasting.presence import Presence
from remtide.prediction.forecasting.rivals import MovingAverage
from remtide.prediction.scores import chance_scores
from remtide.support.arrays import Array, pair_ends, pair_keys, positions_in

Kind: TypeAlias = Literal["dyad", "sender", "receiver"]

BUSIEST = 20
_MOST_IN_FULL = 250_000  # dyads; of more, those that never have an event are sampled
_SAMPLED = 50_000


@dataclass(frozen=True)
class Judgement:
    scores: dict[str, float]
    busiest: Array  # [draw, unit]: the counts of those with the highest means
    observed: Array  # [unit]: what they had


def units_of(kind: Kind, network: Network, events: Array | pl.DataFrame) -> Array:
    """[end, event]: a dyad's key or an actor. An undirected event counts for both of its actors."""
    senders, receivers = (np.asarray(events[side], np.int64) for side in ("sender", "receiver"))
    if kind == "dyad":
        return pair_keys(senders, receivers)[None]
    if not network.directed:
        return np.array([senders, receivers])
    return (senders if kind == "sender" else receivers)[None]


def all_units(kind: Kind, presence: Presence, ever_active: Array) -> tuple[Array, Array]:
    """The dyads or actors that are scored, in order, and how many each stands for."""
    network = presence.network
    roles = network.roster.roles
    if kind != "dyad":
        units = np.flatnonzero(roles[SENDER if kind == "sender" else RECEIVER])
        return units, np.ones(len(units))
    size = presence.risk.size(network)
    if size <= max(_MOST_IN_FULL, 2 * len(ever_active)) or presence.risk.pairs is not None:
        return presence.risk.keys(network), np.ones(size)
    rng = np.random.default_rng(0)
    ends = np.array([rng.choice(np.flatnonzero(side), _SAMPLED) for side in roles])
    ends = ends[:, (ends[0] != ends[1]) | network.self_loops]
    others = np.setdiff1d(pair_keys(*(ends if network.directed else np.sort(ends, axis=0))), ever_active)
    units = np.union1d(ever_active, others)
    return units, np.where(positions_in(others, units) >= 0, (size - len(ever_active)) / len(others), 1.0)


@dataclass(frozen=True)
class Field:
    """The units that are at risk in one batch, and what they had."""

    kind: Kind
    network: Network
    units: Array  # in order
    weights: Array
    counts: Array

    @staticmethod
    def of(kind: Kind, presence: Presence, batch: int, everyone: tuple[Array, Array], records: Array) -> "Field":
        """`everyone` is from `all_units`, and the batch is numbered as in the presence."""
        units, weights = everyone
        if kind == "dyad":
            is_at_risk = presence.of_dyads(*pair_ends(units), batch) > 0
        else:
            is_at_risk = presence.of_actors(batch)[SENDER if kind == "sender" else RECEIVER, units] > 0
        counts = np.bincount(
            np.searchsorted(units, units_of(kind, presence.network, records).ravel()), None, len(units)
        )
        return Field(kind, presence.network, units[is_at_risk], weights[is_at_risk], counts[is_at_risk])

    def judge_draws(self, rows: pl.DataFrame, draws: Array, calibrated: Calibrated | None, batch: int) -> Judgement:
        """From one batch's rows of `Outcomes.table`. `draws` [draw] tells which of them count."""
        of_rows = units_of(self.kind, self.network, rows)
        units = pl.Series(of_rows.ravel()).replace_strict(self.units, np.arange(len(self.units)), default=-1).to_numpy()
        draw, count = (np.tile(rows[name].to_numpy(), len(of_rows)) for name in ("draw", "count"))
        kept = (units >= 0) & draws[draw]
        units, draw, count = units[kept], draw[kept], count[kept]
        if calibrated and self.kind == "dyad":
            means, chances = calibrated.expected(*pair_ends(self.units), range(batch, batch + 1))
        else:
            means = np.bincount(units, count, len(self.units))
            reached = pl.Series(pair_keys(draw, units)).unique().to_numpy()
            chances = np.bincount(pair_ends(reached)[1], None, len(self.units)) / draws.sum()

        busiest = self._busiest(means)
        column = np.full(len(self.units), len(busiest))
        column[busiest] = np.arange(len(busiest))
        shape = (len(draws), len(busiest) + 1)
        counts = np.bincount(np.ravel_multi_index((draw, column[units]), shape), count, np.prod(shape)).reshape(shape)
        return self._judgement(chances, busiest, counts[draws, :-1])

    def judge_average(self, average: MovingAverage, draws: int) -> Judgement:
        """Its counts are Poisson."""
        means, chances = average.expected(self.units)
        busiest = self._busiest(means)
        return self._judgement(
            chances, busiest, np.random.default_rng(0).poisson(means[busiest], (draws, len(busiest)))
        )

    @staticmethod
    def _busiest(means: Array) -> Array:
        return np.argpartition(-means, BUSIEST)[:BUSIEST] if len(means) > BUSIEST else np.arange(len(means))

    def _judgement(self, chances: Array, busiest: Array, draws: Array) -> Judgement:
        scores = chance_scores(chances, self.counts > 0, self.weights)
        return Judgement(scores, draws.astype(np.int32), self.counts[busiest])


class Judge:
    """Makes the fields of a backtest's batches, and keeps the moving averages that are scored on them."""

    _BATCHES_AVERAGED = 200  # before the first origin

    def __init__(self, presence: Presence, by_batch: list[Array], first_origin: int) -> None:
        """`by_batch` has the events of each batch, which are numbered as in the presence."""
        self._presence = presence
        self._by_batch = by_batch
        self._taken = max(first_origin - self._BATCHES_AVERAGED, 0)
        network = presence.network
        self.kinds: tuple[Kind, ...] = ("dyad", "sender", "receiver") if network.directed else ("dyad", "sender")
        self.averages = {}
        self._everyone = {}
        for kind in self.kinds:
            active = np.unique(
                np.concatenate([units_of(kind, network, each).ravel() for each in by_batch[self._taken :]])
            )
            self.averages[kind] = MovingAverage.of(active)
            self._everyone[kind] = all_units(kind, presence, active)

    def observe(self, batches: int) -> None:
        """Bring the moving averages up to the origin after so many."""
        for records in self._by_batch[self._taken : batches]:
            for kind, average in self.averages.items():
                average.take_in(units_of(kind, self._presence.network, records).ravel())
        self._taken = batches

    def fields(self, batch: int) -> list[Field]:
        """The batch's field of each kind in which some unit is at risk."""
        fields = (
            Field.of(kind, self._presence, batch, self._everyone[kind], self._by_batch[batch]) for kind in self.kinds
        )
        return [field for field in fields if len(field.units)]
