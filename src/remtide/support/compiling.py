"""How kernels are compiled: once, for every formula, and kept on disk."""

import functools
import gc
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import EnumType
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from remtide.support import numba_internals
from remtide.support.progress import note_compiling, notice_once

Function = TypeVar("Function", bound=Callable[..., Any])

# For developers: compile with plain `njit` and check every index. It is several times slower.
CHECKED = bool(os.environ.get("REMTIDE_CHECKED_KERNELS"))

_ARITHMETIC = {"error_model": "numpy", "fastmath": {"contract"}}
_REORDERED = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


def _helper(function: Function, **options: Any) -> Function:
    if CHECKED:
        return cast(Function, numba.njit(boundscheck=True, error_model="numpy")(function))
    # Numba would otherwise inherit this from whichever caller it compiles first, and paste whole trees of helpers into
    # the kernels, which then take minutes to compile.
    options.setdefault("forceinline", False)
    return cast(Function, numba_internals.compiled_helper(function, **options))


def helper(function: Function) -> Function:
    """A function that only kernels call."""
    return _helper(function, **_ARITHMETIC)


def inline(function: Function) -> Function:
    """A helper that is too small to be worth a call."""
    return _helper(function, **_ARITHMETIC, forceinline=True)


def summing(function: Function) -> Function:
    """A helper whose sums may be reordered, so that they vectorise."""
    return _helper(function, **_REORDERED)


def slicing(function: Function) -> Function:
    """A helper that returns part of an array, which without reference counts only pasted-in code may do."""
    return _helper(function) if CHECKED else cast(Function, numba.njit(inline="always")(function))


def kernel(function: Function) -> Function:
    """A function that Python calls. It releases the GIL."""
    if CHECKED:
        return cast(Function, numba.njit(boundscheck=True, error_model="numpy", nogil=True)(function))
    dispatcher = numba.njit(
        nogil=True, **_ARITHMETIC, **numba_internals.WITHOUT_COUNTING, pipeline_class=numba_internals.KernelCompiler
    )(function)
    numba_internals.keep_on_disk(dispatcher, functools.cache(lambda: fingerprint(dispatcher)))
    return cast(Function, dispatcher)


# A kernel calls this on each named tuple of arrays that it hands to helpers. The fields read as before.
by_reference: Any = _helper(lambda arrays: arrays) if CHECKED else numba_internals.by_reference
prefetch: Any = _helper(lambda array, index: None) if CHECKED else numba_internals.prefetch


def fingerprint(compiled: Any) -> str:
    """A hash of all that goes into a kernel: its code, that of every helper below it, and each constant they name.

    Numba itself looks only at the kernel's own file.
    """
    digest = hashlib.sha256(Path(__file__).read_bytes() + Path(numba_internals.__file__).read_bytes())
    for ingredient in _ingredients(compiled, set()):
        digest.update(ingredient.encode())
    return digest.hexdigest()


def _ingredients(value: Any, visited: set[FunctionType], names: tuple[str, ...] = ()) -> Iterator[str]:
    """`names` are those that the code which uses this value mentions, among them its attributes."""
    if isinstance(function := getattr(value, "py_func", None), FunctionType):
        if function not in visited:
            visited.add(function)
            yield str(sorted(value.targetoptions.get("fastmath", ())))
            yield from _ingredients_of_code(function.__code__, function.__globals__, visited)
    elif isinstance(value, ModuleType) and value.__name__.startswith("remtide"):
        for name in names:
            yield from _ingredients(getattr(value, name, None), visited)
    elif isinstance(value, EnumType):
        yield repr(list(value))
    elif not callable(value) and not isinstance(value, ModuleType):
        yield repr(value)


def _ingredients_of_code(code: CodeType, namespace: dict[str, Any], visited: set[FunctionType]) -> Iterator[str]:
    yield repr((code.co_code, code.co_names))
    for constant in code.co_consts:
        yield from (
            _ingredients_of_code(constant, namespace, visited) if isinstance(constant, CodeType) else [repr(constant)]
        )
    for name in code.co_names:
        if name in namespace:
            yield from _ingredients(namespace[name], visited, code.co_names)


class _WhileCompiling(event.Listener):
    """Says that a kernel is being compiled, and meanwhile pauses the job's clock and Python's garbage collector.

    Compiling makes millions of objects that it keeps, and the collector would spend a tenth of the time on them. Numba
    compiles under a lock, so the events of different threads never overlap.
    """

    def __init__(self) -> None:
        self._depth = 0
        self._was_collecting = False
        self.waiting: list[Callable[[], None]] = []  # to be called once, when something is next compiled

    def on_start(self, started: Any) -> None:
        if not self._is_ours(started):
            return
        self._depth += 1
        if self._depth == 1:
            notice_once("compiling the engine for this machine, which can take a minute.")
            note_compiling(1)
            while self.waiting:
                self.waiting.pop()()
            self._was_collecting = gc.isenabled()
            gc.disable()

    def on_end(self, ended: Any) -> None:
        if not self._is_ours(ended):
            return
        self._depth -= 1
        if self._depth == 0:
            note_compiling(-1)
            if self._was_collecting:
                gc.enable()

    @staticmethod
    def _is_ours(compiling: Any) -> bool:
        return bool((compiling.data["dispatcher"].py_func.__module__ or "").startswith("remtide."))


_listener = _WhileCompiling()
event.register("numba:compile", _listener)


@contextmanager
def when_first_compiling(call: Callable[[], None]) -> Iterator[None]:
    """Call this once, if any kernel has to be compiled within the block."""
    _listener.waiting.append(call)
    try:
        yield
    finally:
        _listener.waiting.clear()
