"""Notices and progress bars, always on standard error."""

import functools
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from remtide.support.errors import printable

Item = TypeVar("Item")

PATIENCE = 2.0  # seconds of work before a bar appears
_bar_in_use = threading.Lock()


def _quiet() -> bool:
    return bool(os.environ.get("REMTIDE_QUIET"))


def notice(message: str) -> None:
    if not _quiet():
        print(f"remtide: {printable(message)}", file=sys.stderr, flush=True)


@functools.cache
def notice_once(message: str) -> None:
    notice(message)


def duration_in_words(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"


def track(items: Iterable[Item], label: str, total: int | None) -> Iterator[Item]:
    """Yield the items. Once that takes a while, show a bar, or in a log one line with the time left."""
    if _quiet() or not _bar_in_use.acquire(blocking=False):
        yield from items
        return
    began = time.monotonic()
    shown = False
    bar: Any = None
    try:
        for done, item in enumerate(items, 1):
            yield item
            if done == 1:
                began = time.monotonic()  # the first item may have waited for the compiler
            elif not shown and (spent := time.monotonic() - began) > PATIENCE:
                shown = True
                if sys.stderr.isatty() or "ipykernel" in sys.modules:
                    bar = _start_bar(label, total)
                elif total and (left := spent * (total - done) / (done - 1)) > PATIENCE:
                    notice(f"{label}: {done:,} of {total:,} done, about {duration_in_words(left)} left")
            if bar:
                bar.update(bar.task_ids[0], completed=done)
    finally:
        if bar:
            bar.stop()
        _bar_in_use.release()


def _start_bar(label: str, total: int | None) -> Any:
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task(label, total=total)
    bar.start()
    return bar
