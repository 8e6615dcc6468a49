"""Running tasks on an executor that the user supplies."""

import importlib.util
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any, TypeVar

import numpy as np

from remtide.support.aliases import Executor
from remtide.support.errors import RemtideError

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_TASKS = 16
_TASKS_PER_WORKER = 2


def task_spans(items: int) -> list[tuple[int, int]]:
    """Nearly equal runs of consecutive items, each from its first up to its last."""
    return list(itertools.pairwise(np.unique(np.linspace(0, items, _MOST_TASKS + 1).astype(int)).tolist()))


def executor_map(executor: Executor, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in order from a Dask client or a concurrent.futures executor."""
    if not hasattr(executor, "submit"):
        raise RemtideError(f"executor must be a Dask client or a concurrent.futures executor: {executor!r}.")
    options = {}
    if hasattr(executor, "scheduler_info"):
        options["pure"] = False  # a Dask client would otherwise hash each task's arrays to name it
    if hasattr(executor, "run_on_scheduler"):
        _require_installed(executor)
    executor = _without_forking(executor)
    futures: deque[Any] = deque()
    try:
        # A task can hold a whole network's state, so only as many are made as keep the workers busy.
        for item in items:
            futures.append(executor.submit(function, item, **options))
            if len(futures) > _TASKS_PER_WORKER * _workers(executor):
                yield futures[0].result()
                futures.popleft()
        while futures:
            yield futures[0].result()
            futures.popleft()
    except BrokenExecutor as error:
        raise RemtideError(f"The executor lost a worker and cannot go on ({error}). Start a new one.") from error
    finally:
        for future in futures:
            future.cancel()


def _workers(executor: Any) -> int:
    """How many tasks it can run at once, as far as it tells."""
    if hasattr(executor, "nthreads"):
        return max(sum(executor.nthreads().values()), 1)
    return int(getattr(executor, "_max_workers", _MOST_TASKS))


def _require_installed(client: Any) -> None:
    # A lambda travels with its code, so it also runs where remtide is missing.
    is_installed = lambda: importlib.util.find_spec("remtide") is not None  # noqa: E731
    places = {"the scheduler": client.run_on_scheduler(is_installed)} | client.run(is_installed, on_error="ignore")
    if lacking := [place for place, installed in places.items() if not installed]:
        raise RemtideError(
            f"remtide is not installed on {', '.join(lacking)}. The Dask scheduler needs it as well as the workers."
        )


def _without_forking(executor: Executor) -> Executor:
    """polars hangs in a forked process, so as many fresh ones stand in for a pool that would fork.

    loky's need no guard around the user's script, and end by themselves when they are idle.
    """
    pool: Any = executor
    if isinstance(executor, ProcessPoolExecutor) and pool._mp_context.get_start_method() == "fork":
        import loky

        return loky.get_reusable_executor(pool._max_workers)
    return executor
