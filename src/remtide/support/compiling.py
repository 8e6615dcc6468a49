"""How kernels are compiled: once, for every formula, and kept on disk."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from numba.core import codegen, compiler, event, types

from remtide.support.caching import cache_for
from remtide.support.progress import notice

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counts, which would cost more than their work.
_PLAIN = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "fastmath": {"contract"}}


class _SourceOnly(codegen.JITCodeLibrary):
    """A helper's LLVM code, left as it is until a kernel takes it in.

    Numba would optimise it and make machine code of it, and do so again for every function above it,
    which quadruples the first run's wait.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, env: None)


class _HelperCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _SourceOnly(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


def _compiled_once(function: Function, **options: Any) -> Function:
    """One version for all whole numbers, where Numba would make one for each width and each constant."""
    dispatcher = numba.njit(**{**_PLAIN, **options}, no_cpython_wrapper=True, pipeline_class=_HelperCompiler)(function)
    resolve = dispatcher.get_call_template

    def widened(kind: Any) -> Any:
        return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)

    dispatcher.get_call_template = lambda arguments, named: resolve(tuple(map(widened, arguments)), named)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """A function that only kernels call."""
    return _compiled_once(function)


def inline(function: Function) -> Function:
    """A helper that is too small to be worth a call."""
    return _compiled_once(function, forceinline=True)


def slicing(function: Function) -> Function:
    """A helper that returns part of an array, which without reference counts only pasted-in code may do."""
    return cast(Function, numba.njit(inline="always")(function))


def summing(function: Function) -> Function:
    """A helper whose sums may be reordered, so that they vectorise."""
    return _compiled_once(function, fastmath={"contract", "reassoc", "nsz"})


def kernel(function: Function) -> Function:
    """A function that Python calls. It releases the GIL."""
    # Numba's cache misses edits to a callee in another file, so the entry is named after all of them.
    function.__qualname__ += "_" + _fingerprint()
    dispatcher = numba.njit(nogil=True, **_PLAIN)(function)
    dispatcher._cache = cache_for(function)
    return cast(Function, dispatcher)


@functools.cache
def _fingerprint() -> str:
    package = Path(__file__).parent.parent
    sources = [package / "effects/columns.py", Path(__file__), *sorted(package.glob("*/kernels/*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:10]


class _CompileNotice(event.Listener):
    told = False

    def on_start(self, started: Any) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith("remtide."):
            self.told = True
            notice("compiling the engine for this machine, which takes up to half a minute.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
