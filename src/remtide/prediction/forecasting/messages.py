"""Giving a draw's bursts provisional times, and joining events into messages of the sizes lately seen."""

import numpy as np
import polars as pl

from remtide.prediction.forecasting.outlook import Outlook
from remtide.prediction.simulation.kernels.ordering import PLANNED
from remtide.support.arrays import Array, within_runs

_LATEST_EVENTS = 20_000  # whose messages lend their sizes
_BURST_SPREAD = 0.25  # of a batch's events, over which those of one burst lie


def recent_sizes(outlook: Outlook) -> pl.DataFrame:
    """sender and size, for each of the latest messages, by sender. A message is one sender's events at an exact time."""
    model = outlook.origin.run.model
    events = model.events
    records = events.records[: events.before(model.period.end)][-_LATEST_EVENTS:]
    if events.clock.resolution or model.specification.is_ordinal or not events.directed:
        records = records[:0]
    table = pl.DataFrame({name: np.array(records[name]) for name in ("time", "sender", "receiver")})
    return table.group_by("sender", "time").agg(size=pl.col("receiver").n_unique()).sort("sender", "time")


def planned_events(outlook: Outlook, bursts: pl.DataFrame, even_times: Array | None, rng: np.random.Generator) -> Array:
    """From one draw's rows of `Outcomes.table`. With ordinal timing, `even_times` are those that its events should have."""
    sizes = recent_sizes(outlook)
    parts = [
        _of_batch(outlook, batch, rows, sizes, rng) for (batch,), rows in bursts.group_by("batch", maintain_order=True)
    ]
    planned = np.concatenate([np.empty(0, PLANNED), *parts], dtype=PLANNED)
    changes = outlook.presence.changes
    spans_a_change = np.searchsorted(changes, outlook.origin.batches["end"][-1]) > np.searchsorted(
        changes, outlook.state.now, "right"
    )
    if even_times is not None and len(even_times) == len(planned) and not spans_a_change:
        planned["time"] = even_times
    return planned


def _of_batch(
    outlook: Outlook, batch: int, bursts: pl.DataFrame, sizes: pl.DataFrame, rng: np.random.Generator
) -> Array:
    senders, receivers, counts = (bursts[name].to_numpy() for name in ("sender", "receiver", "count"))
    # The bursts of an episode are neighbours among the rows, so they come at about the same time, and so do the first
    # events of each. The circle is turned by chance, so that no part of the batch is favoured.
    places = np.repeat((np.arange(len(counts)) + 0.5) / len(counts), counts)
    places += _BURST_SPREAD * rng.random(len(places)) * (within_runs(counts) > 0)
    order = np.argsort((places + rng.random()) % 1, kind="stable")
    senders, receivers = np.repeat(senders, counts)[order], np.repeat(receivers, counts)[order]

    presence = outlook.presence
    shares = outlook.timing.shares_passed(batch, np.sort(rng.random(len(senders))))
    times = presence.network.clock.tick_start(presence.placed(senders, receivers, outlook.timing.past + batch, shares))
    stretches = batch + np.searchsorted(presence.changes, times, "right")
    events = pl.DataFrame({"time": times, "sender": senders, "receiver": receivers, "stretch": stretches}).sort(
        "time", maintain_order=True
    )
    events = events.with_columns(message=_messages(events, sizes, rng))
    events = events.with_columns(pl.col("time").first().over("message")).sort("time", "message", maintain_order=True)
    size = pl.when(pl.col("message").is_first_distinct()).then(pl.len().over("message")).otherwise(0)
    events = events.with_columns(size=size, batch=batch)
    planned = np.empty(events.height, PLANNED)
    for name in PLANNED.names or ():
        planned[name] = events[name]
    return planned


def _messages(events: pl.DataFrame, sizes: pl.DataFrame, rng: np.random.Generator) -> Array:
    """[event]: the number of its message.

    Nobody gets a message twice, so a sender's events are first dealt into rounds: every receiver's first event, then
    every one's second, and so on. Each round is cut into messages whose sizes are drawn from the sender's recent ones.
    """
    if sizes.is_empty() or sizes["size"].max() == 1:
        return np.arange(events.height)
    dealt = events.with_row_index().with_columns(round=pl.int_range(pl.len()).over("stretch", "sender", "receiver"))
    dealt = dealt.sort("stretch", "sender", "round", "index")
    begins_round = dealt.select(pl.struct("stretch", "sender", "round").is_first_distinct()).to_series().to_numpy()

    senders = dealt["sender"].to_numpy()
    first, beyond = (np.searchsorted(sizes["sender"].to_numpy(), senders, side) for side in ("left", "right"))
    # A sender without recent messages takes anyone's sizes.
    first, beyond = np.where(first < beyond, (first, beyond), [[0], [sizes.height]])
    wanted = sizes["size"].to_numpy()[rng.integers(first, beyond)]

    begins = []
    left = 0
    for is_new, size in zip(begins_round.tolist(), wanted.tolist(), strict=True):
        begins.append(is_new or not left)
        left = (size if begins[-1] else left) - 1
    numbers = np.empty(events.height, int)
    numbers[dealt["index"].to_numpy()] = np.cumsum(begins)
    return numbers
