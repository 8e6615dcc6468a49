"""What is left over after a fit."""

import numpy as np

from remtide.engine.parameters import Parameters
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array


def time_point_scores(likelihood: Likelihood, batch: int | None, parameters: Parameters) -> tuple[Array, Array]:
    """Each time point, and its share [time point, coefficient] of the score: observed less expected statistics.

    A time point answers for the wait before it, and the last one for the wait after it as well.
    """
    step, values = likelihood.event_statistics(likelihood.replay.steps_of(batch))
    walked, trace = likelihood.by_step(parameters, batch)
    # A batch without events answers for itself, at its end.
    answering = step if len(step) else walked[-1:]
    times, point = np.unique(likelihood.replay.steps.time[answering], return_inverse=True)
    scores = np.zeros((len(times), likelihood.size))
    np.add.at(scores, point[: len(step)], values[: likelihood.size].T)
    np.subtract.at(
        scores, point[np.minimum(np.searchsorted(answering, walked), len(point) - 1)], trace[:, :, 1:].sum(axis=1)
    )
    return times, scores


def rescaled_times(
    likelihood: Likelihood, batch: int, parameters: Parameters, rng: np.random.Generator
) -> tuple[Array, Array, float]:
    """Each event's time, the expected events since the batch began, and those of the whole batch.

    Under the model these are the times of a process of rate 1. On a coarse clock an event is put at a
    random moment of its tick.
    """
    steps = likelihood.replay.steps_of(batch)
    walked, trace = likelihood.by_step(parameters, batch)
    expected = np.zeros(len(steps))
    expected[walked - likelihood.replay.bounds[batch]] = trace[:, 0, 0]
    step, events = likelihood.replay.events_of(steps)
    at = step - likelihood.replay.bounds[batch]
    clock = likelihood.network.clock
    reached = np.cumsum(expected)[at]
    if clock.resolution and len(events):
        # The tick is the end of the last step of its time point.
        last = at[np.searchsorted(events["time"], events["time"], "right") - 1]
        tick = clock.next_tick(events["time"] + clock.resolution.size / 2) - events["time"]
        share = tick / np.maximum(likelihood.replay.steps.exposure[steps[last]], tick)
        reached = np.sort(np.cumsum(expected)[last] - rng.random(len(events)) * share * expected[last])
    return events["time"], reached, float(expected.sum())


def exponential_test(waits: Array) -> tuple[float, float]:
    """Kolmogorov and Smirnov's distance from the unit exponential, and its p-value."""
    from scipy.special import kolmogorov

    count = len(waits)
    shares = -np.expm1(-np.sort(waits))
    distance = float(np.maximum(np.arange(1, count + 1) / count - shares, shares - np.arange(count) / count).max())
    return distance, float(kolmogorov(distance * (count**0.5 + 0.12 + 0.11 / count**0.5)))
