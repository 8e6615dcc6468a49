"""Refusing to work in a forked process that would hang.

A child inherits polars' pool without its threads, and then waits for them for ever. The package imports this module
first, as it must watch for forks from then on.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from remtide.support.errors import RemtideError


class _Process:
    has_threads = False  # polars has started its pool here
    would_hang = False


def refuse_forked() -> None:
    """Call this before any work with polars."""
    if _Process.would_hang:
        raise RemtideError(
            "This process was forked from one that had used remtide or polars, and polars would hang in it. Start "
            'the pool with multiprocessing.get_context("spawn"), under `if __name__ == "__main__":`, or use threads.'
        )
    _Process.has_threads = True


def _before_fork() -> None:
    # The user's own code may have started them.
    if not _Process.has_threads and "polars" in sys.modules:
        with suppress(OSError):
            names = (path.read_text() for path in Path("/proc/self/task").glob("*/comm"))
            _Process.has_threads = any(re.match(r"polars-\d|async-executor", name) for name in names)


def _in_child() -> None:
    _Process.would_hang = _Process.has_threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
