"""Threads for kernels that release the GIL."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from remtide.support.arrays import Array
from remtide.support.errors import RemtideError

Item = TypeVar("Item")
Result = TypeVar("Result")
Other = TypeVar("Other")

_local = threading.local()
_blas_is_set = threading.Lock()
_NEVER = np.zeros(1, np.int64)


def thread_count() -> int:
    """REMTIDE_THREADS or NUMBA_NUM_THREADS if set, else every core that this process may use."""
    for name in ("REMTIDE_THREADS", "NUMBA_NUM_THREADS"):
        if setting := os.environ.get(name):
            if not setting.isdecimal() or int(setting) < 1:
                raise RemtideError(f"{name} must be a positive whole number, not {setting!r}.")
            return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(threads, thread_name_prefix="remtide")


def stop_flag() -> Array:
    """A one-element array that turns nonzero when this thread's job is abandoned."""
    return getattr(_local, "stop", _NEVER)


def raise_if_stopped() -> None:
    """End this thread's work if its job has been abandoned."""
    if stop_flag()[0]:
        raise KeyboardInterrupt


def thread_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply a function to every item, keeping their order. A nested call stays in its caller's thread."""
    threads = thread_count()
    if len(items) < 2 or threads < 2 or stop_flag() is not _NEVER:
        return [_unless_stopped(function, item) for item in items]
    return list(in_threads(function, items))


def in_rounds(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """As `thread_map`, for large results: only a few are made ahead of the reader."""
    ahead = 2 * thread_count()
    for first in range(0, len(items), ahead):
        yield from thread_map(function, items[first : first + ahead])


def side_by_side(first: Callable[[], Result], second: Callable[[], Other]) -> tuple[Result, Other]:
    """The results of two tasks that run at the same time."""
    tasks: list[Callable[[], Any]] = [first, second]
    of_first, of_second = thread_map(lambda task: task(), tasks)
    return of_first, of_second


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Results in order. The calling thread only waits, so it hears Ctrl-C at once."""
    if stop_flag() is not _NEVER:
        yield from (_unless_stopped(function, item) for item in items)
        return
    stop = np.zeros(1, np.int64)

    def run(item: Item) -> Result:
        _local.stop = stop
        return _unless_stopped(function, item)

    try:
        yield from _pool(thread_count(), os.getpid()).map(run, items)
    finally:
        stop[0] = 1


def _unless_stopped(function: Callable[[Item], Result], item: Item) -> Result:
    raise_if_stopped()
    return function(item)


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: its idle threads spin and starve ours, and the matrices are small.

    The setting belongs to the whole process, and threadpoolctl lets only the thread that made it undo it. So of
    concurrent fits one at a time sets and restores it, and the others leave it alone.
    """
    if not _blas_is_set.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1, user_api="blas"):
            yield
    finally:
        _blas_is_set.release()
