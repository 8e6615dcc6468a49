"""Events with known effects that are not independent: messages, bursts, and actors who differ.

In each, a dyad's expected number of events is still exp(x'b), over draws of the actors where they differ.
"""

import numpy as np
import polars as pl

import remtide as rt

ACTOR_FORMULA = 'send("x") + receive("x") + same("group")'
BATCHES = 40
EVENTS_A_BATCH = 150


def dispersed_events(kind, actors, seed, drifting):
    """The events, and the true effects [batch, term]."""
    rng = np.random.default_rng([4, seed])
    x = rng.normal(size=actors)
    group = np.arange(actors) % 2
    effects = np.tile([0.3, 0.0, 0.5], (BATCHES, 1))
    if drifting:
        time = np.linspace(0, 1, BATCHES)
        effects += np.column_stack(
            [
                0.4 * np.sin(2 * np.pi * (time + rng.random())),
                0.8 * (time - 0.5),
                np.cumsum(rng.normal(0, 0.05, BATCHES)),
            ]
        )
    statistics = np.stack(np.broadcast_arrays(x[:, None], x[None, :], group[:, None] == group), axis=2)
    rates = np.exp(statistics @ effects.T).transpose(2, 0, 1) * ~np.eye(actors, dtype=bool)
    rates *= EVENTS_A_BATCH / rates.sum(axis=(1, 2)).mean()
    draw = {"messages": _messages, "bursts": _bursts, "unequal actors": _unequal_actors}[kind]
    times, senders, receivers = draw(rates, rng)
    frame = pl.DataFrame({"time": times, "sender": senders, "receiver": receivers})
    events = rt.read_events(frame, actors={"actor": range(actors), "x": x, "group": group})
    return events.between(0, BATCHES), effects


def _poisson(rates, rng):
    """The times and the other indices of events at these rates [batch, ...]."""
    counts = rng.poisson(rates)
    batch, *others = (np.repeat(index.ravel(), counts.ravel()) for index in np.indices(rates.shape))
    return batch + rng.random(len(batch)), *others


def _messages(rates, rng):
    """A message has three receivers on average, and now and then twenty."""
    sizes, chances = np.array([1, 2, 5, 20]), np.array([0.6, 0.2, 0.13, 0.07])
    times, senders = _poisson(rates.sum(axis=2) / (sizes @ chances), rng)
    size = rng.choice(sizes, len(times), p=chances)
    times, senders = np.repeat(times, size), np.repeat(senders, size)
    shares = np.cumsum(rates[times.astype(int), senders], axis=1)
    return times, senders, (shares < rng.random((len(times), 1)) * shares[:, -1:]).sum(axis=1)


def _bursts(rates, rng):
    """A dyad's events come five at a time on average, within about a twentieth of a batch."""
    times, senders, receivers = _poisson(rates / 5, rng)
    size = rng.geometric(1 / 5, len(times))
    return (
        np.repeat(times, size) + rng.exponential(0.02, size.sum()),
        np.repeat(senders, size),
        np.repeat(receivers, size),
    )


def _unequal_actors(rates, rng):
    """Each actor has a log-normal activity and popularity, and is busier in some stretches than in others."""
    actors = rates.shape[1]
    spells = np.repeat(rng.gamma(2, 1 / 2, (4, actors, 1)), BATCHES // 4, axis=0)
    return _poisson(rates * spells * rng.lognormal(-0.32, 0.8, (actors, 1)) * rng.lognormal(-0.125, 0.5, actors), rng)
