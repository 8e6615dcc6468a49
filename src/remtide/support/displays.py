"""How a job's progress is shown: as a bar on a terminal or in a notebook, and otherwise as a line now and then."""

import html
import sys
from collections.abc import Callable
from typing import Protocol

FIRST_LINE = 20.0  # seconds into a job
_LONGEST_SILENCE = 600.0


class Display(Protocol):
    def update(self, label: str, share: float, timing: str, elapsed: float) -> None: ...

    def close(self) -> None: ...


def new_display(say: Callable[[str], None]) -> Display:
    """`say` writes a line."""
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _InNotebook()
    return _OnTerminal() if sys.stderr.isatty() else _Lines(say)


class _OnTerminal:
    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn

        columns = ("{task.description}", BarColumn(), TaskProgressColumn(), "{task.fields[timing]}")
        console = Console(stderr=True)
        self._bar = Progress(*columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False)
        self._task = self._bar.add_task("", total=1.0, timing="")
        self._bar.start()

    def update(self, label: str, share: float, timing: str, elapsed: float) -> None:
        self._bar.update(self._task, description=label, completed=share, timing=timing, refresh=True)

    def close(self) -> None:
        self._bar.stop()


class _InNotebook:
    """Plain HTML, which needs no widgets."""

    def __init__(self) -> None:
        from IPython.display import display

        self._handle = display({"text/plain": ""}, raw=True, display_id=True)

    def update(self, label: str, share: float, timing: str, elapsed: float) -> None:
        bar = f'{html.escape(label)} <progress value="{share:.3f}"></progress> {share:.0%}, {timing}'
        self._handle.update({"text/html": bar, "text/plain": f"{label}: {share:.0%}, {timing}"}, raw=True)

    def close(self) -> None:
        self._handle.update({"text/html": "", "text/plain": ""}, raw=True)


class _Lines:
    """They come less and less often, so that a long job does not fill a log."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._next = FIRST_LINE

    def update(self, label: str, share: float, timing: str, elapsed: float) -> None:
        if elapsed >= self._next:
            self._next = elapsed + min(max(elapsed / 2, FIRST_LINE), _LONGEST_SILENCE)
            self._say(f"{label}; {share:.0%} of the job is done, {timing}." if share else f"{label}; {timing}.")

    def close(self) -> None:
        pass
