"""Giving a draw's bursts provisional times, and joining events into messages of the sizes lately seen."""

import numpy as np
import polars as pl

from remtide.effects.model import Model
from remtide.prediction.forecasting.outlook import Outlook
from remtide.prediction.simulation.kernels.ordering import PLANNED
from remtide.support.arrays import Array, within_runs

_LATEST_EVENTS = 20_000  # whose messages lend their sizes
_BURST_SPREAD = 0.25  # of a batch's events, over which those of one burst lie


def planned_events(outlook: Outlook, bursts: pl.DataFrame, even_times: Array | None, rng: np.random.Generator) -> Array:
    """From one draw's rows of `Outcomes.table`. With ordinal timing, its events should have the `even_times`."""
    parts = [_timed(outlook, batch, rows, rng) for (batch,), rows in bursts.group_by("batch", maintain_order=True)]
    if not parts:
        return np.empty(0, PLANNED)
    events = pl.concat(parts)
    events = events.with_columns(
        message=_messages(events, _recent_sizes(outlook.origin.run.model), rng), lot=rng.random(events.height)
    )
    # A message takes the time of any one of its events. That of the first would make a batch busier at its start.
    events = events.with_columns(pl.col("time").get(pl.col("lot").arg_min()).over("message")).sort("time", "message")
    events = events.with_columns(size=pl.len().over("message") * pl.col("message").is_first_distinct())
    planned = np.empty(events.height, PLANNED)
    for name in PLANNED.names or ():
        planned[name] = events[name]

    # An even time might fall where its dyad is not at risk, if that changes.
    changes = outlook.presence.changes
    risk_changes = ((changes > outlook.state.now) & (changes < outlook.origin.batches["end"][-1])).any()
    if even_times is not None and len(even_times) == len(planned) and not risk_changes:
        planned["time"] = even_times
    return planned


def _timed(outlook: Outlook, batch: int, bursts: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """One batch's events, with the fields of PLANNED but for the size."""
    senders, receivers, counts = (bursts[name].to_numpy() for name in ("sender", "receiver", "count"))
    # The bursts of an episode are neighbours among the rows, so they begin at about the same time. The rows lie on a
    # circle that is turned by chance, so that no part of the batch is favoured.
    places = np.repeat((np.arange(len(counts)) + 0.5) / len(counts), counts)
    places += _BURST_SPREAD * rng.random(len(places)) * (within_runs(counts) > 0)
    order = np.argsort((places + rng.random()) % 1, kind="stable")
    senders = np.repeat(senders, counts)[order]
    receivers = np.repeat(receivers, counts)[order]

    presence = outlook.presence
    shares = outlook.timing.shares_passed(batch, np.sort(rng.random(len(senders))))
    times = presence.placed(senders, receivers, outlook.timing.past + batch, shares)
    clock = presence.network.clock
    if clock.resolution:
        # The clock takes a time within rounding of the next tick for that tick, which may not be observed.
        times = clock.tick_start(times - (clock.tick_start(times) > times) * clock.resolution.size / 2)
    stretches = batch + np.searchsorted(presence.changes, times, "right")
    return pl.DataFrame({"time": times, "sender": senders, "receiver": receivers, "batch": batch, "stretch": stretches})


def _recent_sizes(model: Model) -> pl.DataFrame:
    """sender and size, for each of the latest messages, by sender. A message is one sender's events at one instant."""
    events = model.events
    records = events.records[: events.before(model.period.end)][-_LATEST_EVENTS:]
    if events.clock.resolution or model.specification.is_ordinal or not events.directed:
        records = records[:0]
    table = pl.DataFrame({name: np.array(records[name]) for name in ("time", "sender", "receiver")})
    return table.group_by("sender", "time").agg(size=pl.col("receiver").n_unique()).sort("sender", "time")


def _messages(events: pl.DataFrame, recent: pl.DataFrame, rng: np.random.Generator) -> Array:
    """[event]: the number of its message.

    A sender's events are dealt out in rounds: every receiver's first event, then every one's second, and so on. The
    early rounds are the widest, so the largest messages are filled first. A message ends early rather than go to a
    receiver twice.
    """
    if recent.is_empty() or recent["size"].max() == 1:
        return np.arange(events.height)
    of_sender = ("stretch", "sender")
    dealt = events.with_row_index().with_columns(
        round=pl.int_range(pl.len()).over(*of_sender, "receiver"), rounds=pl.len().over(*of_sender, "receiver")
    )
    dealt = dealt.sort(*of_sender, "round", "rounds", "receiver")

    # There is a size for every event, but only the first are needed to hold all of the sender's.
    senders = dealt["sender"].to_numpy()
    first, beyond = (np.searchsorted(recent["sender"].to_numpy(), senders, side) for side in ("left", "right"))
    first, beyond = np.where(first < beyond, (first, beyond), [[0], [recent.height]])  # without any, anyone's
    size = pl.col("size").cast(pl.Int64)
    needed = pl.when(size.cum_sum() - size < pl.len()).then(size).otherwise(1).sort(descending=True)
    dealt = dealt.with_columns(size=recent["size"].gather(rng.integers(first, beyond)))
    sizes = dealt.select(needed.over(of_sender))["size"].to_list()
    is_new_sender = dealt.select(pl.struct(of_sender).is_first_distinct()).to_series()

    begins = []
    reached: set[int] = set()
    message = 0  # the position of its size
    for row, (is_new, receiver) in enumerate(zip(is_new_sender, dealt["receiver"], strict=True)):
        begins.append(is_new or receiver in reached or len(reached) == sizes[message])
        if begins[-1]:
            message = row if is_new else message + 1
            reached.clear()
        reached.add(receiver)
    numbers = np.empty(events.height, int)
    numbers[dealt["index"].to_numpy()] = np.cumsum(begins)
    return numbers
