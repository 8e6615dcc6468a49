"""Running tasks on an executor that the user supplies."""

import functools
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any, TypeVar

from remtide.support.errors import RemtideError

Result = TypeVar("Result")
_IMPORTED_BY = os.getpid()


def executor_map(executor: Any, function: Callable[..., Result], items: Iterable[Any]) -> Iterator[Result]:
    """Results in order from a Dask client or a concurrent.futures executor."""
    if not hasattr(executor, "submit"):
        raise RemtideError(f"executor must be a Dask client or a concurrent.futures executor: {executor!r}.")
    # A Dask client would otherwise hash each task's arrays to name it.
    options = {"pure": False} if hasattr(executor, "scheduler_info") else {}
    futures, sealed = [], isinstance(executor, ProcessPoolExecutor)
    try:
        for item in items:
            task = (_run_sealed, pickle.dumps((function, item))) if sealed else (function, item)
            futures.append(executor.submit(*task, **options))
        for future in futures:
            result = pickle.loads(future.result()) if sealed else future.result()
            if isinstance(result, BaseException):
                raise result
            yield result
    except (BrokenExecutor, EOFError, BrokenPipeError) as error:
        raise RemtideError(f"The executor lost a worker and cannot go on ({error}). Start a new one.") from error
    finally:
        for future in futures:
            future.cancel()


def _run_sealed(task: bytes) -> bytes:
    """polars hangs in a forked process, which is what a process pool has by default. That one passes its tasks on."""
    if os.getpid() != _IMPORTED_BY:
        fresh = _fresh_process()
        pickle.dump(task, fresh.stdin)
        fresh.stdin.flush()
        return pickle.load(fresh.stdout)
    try:
        function, item = pickle.loads(task)
        return pickle.dumps(function(item))
    except Exception as error:
        return pickle.dumps(error)


@functools.cache
def _fresh_process() -> Any:
    command = [
        sys.executable,
        "-c",
        f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m.serve()",
        *sys.path,
    ]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def serve() -> None:
    """Answer tasks from standard input until the worker that sends them ends."""
    while True:
        try:
            task = pickle.load(sys.stdin.buffer)
        except (EOFError, KeyboardInterrupt):
            return
        pickle.dump(_run_sealed(task), sys.stdout.buffer)
        sys.stdout.flush()
