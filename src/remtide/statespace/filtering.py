"""The filter and the smoother as pure functions. `kernels/kalman.py` has their equations."""

import functools
import math
import threading
from dataclasses import dataclass

import numpy as np

from remtide.statespace.kernels.kalman import Observations, Scratch, Smoothed, System, Trace, run_filter, run_smoother
from remtide.support.arrays import Array

_ROOMS_KEPT = 8


@dataclass(frozen=True)
class Belief:
    """The state's distribution after some batches. After none, it is the prior of the first."""

    mean: Array  # [state]
    cov: Array  # [state, state]
    batches: int = 0


def filter_batches(
    system: System, observations: Observations, before: Belief, lasting: bool = False
) -> tuple[Trace, Belief]:
    """What the filter finds at each batch, and the belief after the last. `lasting` prepares for that path too."""
    count, size = observations.point.shape
    states = len(before.mean)
    trace = _new_trace(count, size, states, count, count if lasting else 0)
    after = Belief(before.mean.copy(), before.cov.copy(), before.batches + count)
    run_filter(system, observations, before.batches, after.mean, after.cov, trace, _scratch(size, states))
    return trace, after


def marginal_loglik(system: System, observations: Observations, before: Belief) -> float:
    """The log-likelihood of all the batches, with the state integrated out. It is minus infinity if it overflows."""
    trace, scratch = _room_for_one_batch(*observations.point.shape, len(before.mean), threading.get_ident())
    run_filter(system, observations, before.batches, before.mean.copy(), before.cov.copy(), trace, scratch)
    return total_loglik(trace)


@functools.lru_cache(_ROOMS_KEPT)
def _room_for_one_batch(count: int, size: int, states: int, thread: int) -> tuple[Trace, Scratch]:
    """A chain runs the filter thousands of times, and making these anew would take as long as a short run does."""
    return _new_trace(count, size, states, 1, 0), _scratch(size, states)


def total_loglik(trace: Trace) -> float:
    total = float(trace.logliks.sum())
    return total if math.isfinite(total) else -np.inf


def smooth_batches(system: System, trace: Trace) -> Smoothed:
    """From the trace of a filter that began with the first batch."""
    count, size, states = trace.cross.shape
    smoothed = Smoothed(
        mean=np.zeros((count, size)),
        cov=np.zeros((count, size, size)),
        lasting_mean=np.zeros(trace.lasting_mean.shape),
        lasting_cov=np.zeros(trace.lasting_cov.shape),
        state_score=np.zeros(states),
        state_information=np.zeros((states, states)),
        level_scores=np.zeros((count, size)),
        level_information=np.zeros((count, size, size)),
        by_shock=np.zeros(system.shocks.shape),
        by_variance=np.zeros(states),
    )
    run_smoother(system, trace, smoothed, _scratch(size, states))
    return smoothed


def paths_by_kind(trace: Trace, smoothed: Smoothed) -> tuple[Array, Array]:
    """Means [kind, batch, coefficient] and their covariances, in the order of `series.KINDS`."""
    means = [trace.predicted_mean, trace.filtered_mean, smoothed.mean, smoothed.lasting_mean]
    covs = [trace.predicted_cov, trace.filtered_cov, smoothed.cov, smoothed.lasting_cov]
    return np.array(means), np.array(covs)


def transition_without_carry(system: System) -> Array:
    """[state, state]: T, for a batch into which the levels are carried as they are."""
    transition = np.diag(system.decay)
    feeding = np.flatnonzero(system.feeds >= 0)
    transition[system.feeds[feeding], feeding] = 1.0
    return transition


def _new_trace(count: int, size: int, states: int, kept: int, kept_lasting: int) -> Trace:
    return Trace(
        logliks=np.empty(count),
        predicted_mean=np.empty((kept, size)),
        predicted_cov=np.empty((kept, size, size)),
        filtered_mean=np.empty((kept, size)),
        filtered_cov=np.empty((kept, size, size)),
        cross=np.empty((kept, size, states)),
        inverse=np.empty((kept, size, size)),
        innovation_score=np.empty((kept, size)),
        innovation_information=np.empty((kept, size, size)),
        lasting_mean=np.empty((kept_lasting, size)),
        lasting_cov=np.empty((kept_lasting, size, size)),
        lasting_cross=np.empty((kept_lasting, size, states)),
    )


def _scratch(size: int, states: int) -> Scratch:
    return Scratch(np.empty((3, size)), np.empty((3, size, size)), np.empty((3, size, states)))
