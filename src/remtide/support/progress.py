"""Notices and progress, always on standard error.

A job is one call of the API. It says once what it will cost, and has one bar however many stages it goes through. A
thread of its own does the showing, so that even a stage that cannot report its progress is not silent.
"""

import functools
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from remtide.support.displays import Display, new_display
from remtide.support.errors import printable
from remtide.support.memory import memory_in_use

Item = TypeVar("Item")

# In seconds.
PATIENCE = 2.0  # before anything is shown
LONG = 15.0  # a job that is expected to take longer says so
_TICK = 0.25
_LEAST_MEASURED = 0.5  # of a stage, before its pace is believed

# As shares of the job.
_NEARLY_DONE = 0.99
_FAR_TOO_HIGH = 0.5

_job_in_view = threading.Lock()
_job: "_Job | None" = None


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


def _advanced(share: float, elapsed: float, passed: float, left: float) -> float:
    """The share that is done. Where more turns out to be left it only slows down, unless it was far too high."""
    by_time = elapsed / (elapsed + left)
    if not share or share > by_time + _FAR_TOO_HIGH:
        return by_time
    return share + (1 - share) * passed / (left + passed)


def size_in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):,.0f} MB"


@dataclass(eq=False)
class _Stage:
    label: str
    total: int | None
    to_come: float
    began: float  # on the job's clock
    done: int = 0

    def seconds_left(self, now: float) -> float | None:
        spent = now - self.began
        if not (self.total and self.done) or spent < _LEAST_MEASURED:
            return None
        return spent / self.done * (self.total * (1 + self.to_come) - self.done)


@dataclass(eq=False)
class _Job:
    owner: int = field(default_factory=threading.get_ident)
    stages: list[_Stage] = field(default_factory=list)  # those under way, the outermost first
    has_ended: threading.Event = field(default_factory=threading.Event)
    elapsed: float = 0.0  # without the time spent compiling
    compiling: int = 0  # how many kernels are being compiled
    planned_end: float = 0.0
    planned_bytes: float = 0.0
    advice: str = ""
    has_announced: bool = False

    def seconds_left(self) -> float | None:
        """The most that the plan or any stage expects."""
        guesses = [stage.seconds_left(self.elapsed) for stage in list(self.stages)]
        guesses.append(self.planned_end - self.elapsed)
        return max((guess for guess in guesses if guess is not None and guess > 0), default=None)

    def announce_if_long(self, left: float | None) -> None:
        if self.has_announced or left is None or self.elapsed + left < LONG or left < LONG / 2:
            return
        self.has_announced = True
        size = max(self.planned_bytes, memory_in_use())
        message = f"this will take roughly {duration_in_words(self.elapsed + left)} and {size_in_words(size)}."
        notice(f"{message} {self.advice}".strip())

    def show(self) -> None:
        """Until the job ends."""
        display: Display | None = None
        label = "Working"
        share = 0.0
        last = time.monotonic()
        while not self.has_ended.wait(_TICK):
            passed = time.monotonic() - last
            last += passed
            if self.compiling:
                continue
            self.elapsed += passed
            if self.elapsed < PATIENCE:
                continue
            left = self.seconds_left()
            self.announce_if_long(left)
            if left is not None:
                share = _advanced(share, self.elapsed, passed, left)
            label = next((stage.label for stage in list(self.stages)), label)
            timing = f"{duration_in_words(self.elapsed)} so far"
            if left is not None:
                timing += f", about {duration_in_words(max(left, PATIENCE))} left"
            display = display or new_display(notice)
            display.update(label, min(share, _NEARLY_DONE), timing, self.elapsed)
        if display:
            display.close()


@contextmanager
def job() -> Iterator[None]:
    """All that is done within is one job, unless it is part of another. Of concurrent jobs, the first is shown."""
    global _job
    if _quiet() or not _job_in_view.acquire(blocking=False):
        yield
        return
    _job = _Job()
    showing = threading.Thread(target=_job.show, name="remtide-progress", daemon=True)
    showing.start()
    try:
        yield
    finally:
        _job.has_ended.set()
        _job = None
        _job_in_view.release()
        showing.join()


def _own_job() -> _Job | None:
    return _job if _job and _job.owner == threading.get_ident() else None


def plan(seconds: float, size: float = 0.0, advice: str = "") -> None:
    """Say that work of about this length and this many more bytes begins now, and what would make it shorter."""
    # Within a stage, the work is only a part of that stage, whose own pace will say more.
    if (current := _own_job()) and not any(stage.to_come for stage in current.stages):
        current.planned_end = max(current.planned_end, current.elapsed + seconds)
        current.advice = advice or current.advice
        if seconds > PATIENCE:
            current.planned_bytes = max(current.planned_bytes, memory_in_use() + size)
            current.announce_if_long(current.seconds_left())


def note_compiling(change: int) -> None:
    """One more kernel is being compiled, or one fewer."""
    if current := _job:
        current.compiling = max(current.compiling + change, 0)


def track(items: Iterable[Item], label: str, total: int | None, to_come: float = 0.0) -> Iterator[Item]:
    """Yield the items, as a stage of the job. `to_come` is about how many times its own length will follow it."""
    with job():
        current = _own_job()
        if current is None:
            yield from items
            return
        stage = _Stage(label, total, to_come, current.elapsed)
        current.stages.append(stage)
        try:
            for item in items:
                yield item
                stage.done += 1
        finally:
            current.stages.remove(stage)
