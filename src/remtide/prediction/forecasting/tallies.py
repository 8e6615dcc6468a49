"""A forecast's tables of actors and dyads, with the actors as codes and the batches as the outcomes number them."""

import numpy as np
import polars as pl

from remtide.data.attributes import MATRIX
from remtide.data.events import Events
from remtide.data.risk import coded_pairs, read_pairs
from remtide.data.roster import RECEIVER, SENDER
from remtide.prediction.forecasting.calibrated import Calibrated
from remtide.prediction.forecasting.origin import Origin
from remtide.prediction.forecasting.outcomes import Outcomes
from remtide.support import limits
from remtide.support.aliases import DyadSource
from remtide.support.arrays import Array, pair_ends, pair_keys, tail, within_runs
from remtide.support.errors import RemtideError, check_count, option
from remtide.support.progress import notice

SIDES = {"sender": SENDER, "receiver": RECEIVER}
_LIKELIEST = 100_000  # dyads are listed where not all can be
_DYADS_AT_ONCE = 200_000
_BYTES_PER_ROW = 250
_STATISTICS = ("mean", "median", "lower", "upper", "active")


def actor_table(outcomes: Outcomes, events: Events, role: str, by_batch: bool, level: float) -> pl.DataFrame:
    sides = [role] if role != "either" and events.directed else list(SIDES)
    taking_part = pl.concat([outcomes.table.select("draw", "batch", "count", actor=side) for side in sides])
    could_take_part = events.roster.roles[[SIDES[side] for side in sides]].any(axis=0)
    everyone = pl.DataFrame({"actor": np.flatnonzero(could_take_part).astype(np.int32)})
    return _tallied(outcomes, taking_part, everyone, by_batch, level)


def dyad_table(
    outcomes: Outcomes, calibrated: Calibrated | None, keys: Array, by_batch: bool, level: float
) -> pl.DataFrame:
    """Of the dyads with these keys. The means and the chances are those of the draws, unless they are `calibrated`."""
    senders, receivers = pair_ends(keys)
    dyads = pl.DataFrame({"sender": senders.astype(np.int32), "receiver": receivers.astype(np.int32)})
    table = _tallied(outcomes, outcomes.table, dyads, by_batch, level)
    if calibrated is None:
        return table
    horizon = range(1, outcomes.made.shape[1])
    spans = [range(batch, batch + 1) for batch in horizon] if by_batch else [horizon]
    means, chances = np.hstack([_expected(calibrated, keys, span) for span in spans])
    return table.with_columns(mean=pl.Series(means, nan_to_null=True), active=pl.Series(chances, nan_to_null=True))


def _expected(calibrated: Calibrated, keys: Array, batches: range) -> Array:
    """[(mean, chance), dyad]"""
    parts = np.array_split(keys, len(keys) // _DYADS_AT_ONCE + 1)
    return np.hstack([calibrated.expected(*pair_ends(part), batches) for part in parts])


def _tallied(outcomes: Outcomes, rows: pl.DataFrame, units: pl.DataFrame, by_batch: bool, level: float) -> pl.DataFrame:
    """A row for each unit, with zeros if no draw reached it. An exploded draw was cut short, so it is left out."""
    horizon = outcomes.made.shape[1] - 1
    batches = pl.DataFrame({"batch": np.arange(1 if by_batch else horizon, horizon + 1, dtype=np.int32)})
    batches = batches.with_columns(draws=(~outcomes.is_exploded).sum(axis=0)[batches["batch"]])
    kept = rows.lazy().filter(pl.col("batch") > 0).join(units.lazy(), on=units.columns, how="semi")
    if not by_batch:
        kept = kept.with_columns(batch=pl.lit(horizon, pl.Int32))
    if outcomes.blamed:
        kept = kept.filter(pl.col("batch") < pl.lit(pl.Series(outcomes.stopped_in)).gather(pl.col("draw")))
    keys = ["batch", *units.columns]
    counts = kept.group_by("draw", *keys).agg(pl.col("count").sum()).join(batches.lazy(), on="batch")
    reached = counts.group_by(keys).agg(**_statistics(level)).collect()
    table = batches.join(units, how="cross", maintain_order="left_right")
    table = table.join(reached, on=keys, how="left", maintain_order="left")
    table = table.with_columns(pl.when(pl.col("draws") > 0).then(pl.col(*_STATISTICS).fill_null(0.0)))
    return table.drop("draws", *([] if by_batch else ["batch"]))


def _statistics(level: float) -> dict[str, pl.Expr]:
    """Of one unit's counts in the draws that reached it, as `scores.summarise` would give them with the zeros."""
    ordered = pl.col("count").sort()
    draws = pl.col("draws").first()
    zeros = draws - pl.len().cast(pl.Int64)

    def at(position: pl.Expr) -> pl.Expr:
        return pl.when(zeros > position).then(0.0).otherwise(ordered.get((position - zeros).clip(0)))

    edge = (tail(level) * (draws - 1)).cast(pl.Int64)
    return {
        "mean": pl.col("count").sum() / draws,
        "median": (at((draws - 1) // 2) + at(draws // 2)) / 2,
        "lower": at(edge),
        "upper": at(draws - 1 - edge),
        "active": pl.len() / draws,
    }


def dyads_to_list(
    outcomes: Outcomes,
    calibrated: Calibrated | None,
    events: Events,
    origin: Origin,
    tables: int,
    top: int | None,
    pairs: DyadSource | None,
) -> Array:
    """The keys of those that `Forecast.dyads` lists, each in so many tables."""
    if top is not None and pairs is not None:
        raise RemtideError(f"Give {option('top')} or {option('pairs')}, not both.")
    if pairs is not None:
        try:
            table = read_pairs(events, pairs)
        except RemtideError as error:
            raise RemtideError(
                'pairs must be a table of sender and receiver, or a list of pairs such as [("Ann", "Bo")]. '
                + str(error).replace("risk_set", "pairs")
            ) from None
        if MATRIX in table.columns:
            table = table.filter(pl.col(MATRIX).is_not_nan())
        return pair_keys(*coded_pairs(events, table, "pairs"))
    risk = origin.run.model.risk
    every_dyad = risk.size(events)
    if top is None and every_dyad * tables > limits.DYAD_ROWS:
        top = max(min(_LIKELIEST, limits.DYAD_ROWS // tables), 1)
        notice(f"of {every_dyad:,} dyads, the {top:,} likeliest are listed. Ask for others with top= or pairs=.")
    wanted = every_dyad if top is None else min(check_count("top", top), every_dyad)
    limits.require_memory(_BYTES_PER_ROW * wanted * tables, f"A table of {wanted:,} dyads", "Ask for fewer.")
    if top is None:
        return _at_risk(risk.keys(events), events, origin)
    if calibrated is None:
        reached = (
            outcomes.table.filter(pl.col("batch") > 0).group_by("sender", "receiver").agg(pl.col("draw").n_unique())
        )
        reached = reached.sort("draw", "sender", "receiver", descending=[True, False, False]).head(wanted)
        return pair_keys(reached["sender"].to_numpy(), reached["receiver"].to_numpy())
    keys = _candidates(calibrated, wanted)
    _, chances = _expected(calibrated, keys, range(1, outcomes.made.shape[1]))
    likeliest = np.argsort(-chances, kind="stable")[:wanted]
    return keys[likeliest[chances[likeliest] > 0]]


def _at_risk(keys: Array, events: Events, origin: Origin) -> Array:
    """Those of these dyads that are at risk at some time of the horizon."""
    risk = origin.run.model.risk
    if not len(risk.change_times(events)):
        return keys
    spells = risk.spells_of(events, *pair_ends(keys)).within(origin.batches["start"][1], origin.batches["end"][-1])
    return keys[np.unique(spells.owner)]


def _candidates(calibrated: Calibrated, wanted: int) -> Array:
    """The keys of the listed dyads, and of enough strangers that the likeliest are among them."""
    shares = list(calibrated.shares.values())
    listed = shares[0].keys
    weights = np.mean([each.strangers for each in shares], axis=0)
    senders, receivers = (np.argsort(-side)[: np.count_nonzero(side)] for side in weights)
    # The pair of the i-th sender and the j-th receiver has i j pairs before it, of which only so many are listed.
    is_directed = shares[0].presence.network.directed
    most = (wanted + len(listed)) * (1 if is_directed else 2)
    widths = np.minimum(most // np.arange(1, len(senders) + 1), len(receivers))
    ends = np.array([np.repeat(senders, widths), receivers[within_runs(widths)]])
    return np.union1d(listed, pair_keys(*(ends if is_directed else np.sort(ends, axis=0))))
