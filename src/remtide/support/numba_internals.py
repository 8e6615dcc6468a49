"""Everything that rests on Numba's internals, which is why its version is bounded.

| piece | what it buys |
| --- | --- |
| `WITHOUT_COUNTING` | Kernels run without reference counts, which would cost more than their work. |
| `compiled_helper` | Helpers are optimised only inside their kernel, which cuts compiling to a third. |
| `KernelCompiler` | A kernel links each helper once, and is optimised once. |
| `by_reference` | A tuple of arrays is passed by address, and not as some 170 words a call. |
| `prefetch` | Closure terms wait for many dyads at once, and not for one after the other. |
| `keep_on_disk` | The cache notices edits in other files, survives damage, and is not needed in order to run. |

Kernels give the same results with none of these. `.ci/kernels` checks that they do, by running their tests with
REMTIDE_CHECKED_KERNELS=1, under which `compiling` uses plain `numba.njit` with bounds checks.
"""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from llvmlite import ir
from numba.core import caching, cgutils, codegen, compiler, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

from remtide.support.progress import notice_once

WITHOUT_COUNTING = {"_nrt": False, "no_cfunc_wrapper": True}
_HOW_TO_KEEP = "To keep it, set NUMBA_CACHE_DIR to a folder that can be written to."


def compiled_helper(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = numba.njit(**WITHOUT_COUNTING, **options, no_cpython_wrapper=True, pipeline_class=_HelperCompiler)(
        function
    )
    resolve = dispatcher.get_call_template

    def widened(kind: Any) -> Any:
        """Numba would make a version for each width of integer, and for each constant."""
        return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)

    dispatcher.get_call_template = lambda arguments, named: resolve(tuple(map(widened, arguments)), named)
    return dispatcher


class _Library(codegen.JITCodeLibrary):
    _linking_libraries: list[Any]  # those of the functions that it calls


class _SourceOnly(_Library):
    """A helper's LLVM code, left as it is until a kernel takes it in.

    Numba would optimise it and make machine code of it, and do so again for every function above it,
    which quadruples the first run's wait.
    """

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def finalize(self) -> None:
        # Numba would link a copy of every helper below this one into it. Its kernel links each of them once instead.
        self.below = _with_those_below(self._linking_libraries)
        self._linking_libraries = []
        super().finalize()

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, env: None)


class _OptimisedOnce(_Library):
    """A kernel's LLVM code. Numba would optimise it twice, the first time to prune reference counts."""

    def finalize(self) -> None:
        self._linking_libraries = _with_those_below(self._linking_libraries)
        super().finalize()

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


def _with_those_below(libraries: list[Any]) -> list[Any]:
    """Each after all that call it, since a function that nothing has called yet is dropped when it is linked."""
    found = [each for library in libraries for each in (library, *getattr(library, "below", ()))]
    return list(dict.fromkeys(reversed(found)))[::-1]


class _HelperCompiler(compiler.Compiler):
    library_type: Any = _SourceOnly

    def define_pipelines(self) -> Any:
        self.state.library = self.library_type(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


class KernelCompiler(_HelperCompiler):
    library_type = _OptimisedOnce

    def define_pipelines(self) -> Any:
        pipelines = super().define_pipelines()
        self.state.library.enable_object_caching()
        return pipelines


@intrinsic
def by_reference(typing_context: Any, target: Any) -> Any:
    """The tuple's address, valid until the calling kernel returns. Its fields read as before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = cgutils.alloca_once_value(builder, arguments[0])
        # An empty instruction that hands the address back keeps every read after the store.
        barrier = ir.FunctionType(address.type, [address.type])
        return builder.asm(barrier, "", "=r,0,~{memory}", [address], side_effect=True)

    return _Reference(target)(target), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Have the processor fetch one element of a contiguous array, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        # For writing, into the nearest cache, and of data.
        settings = [cgutils.int32_t(value) for value in (1, 3, 1)]
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *settings])
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(name=f"Reference({target})")


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: _Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        field = reference.target[reference.target.fields.index(name)]
        return _Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(_Reference)
def _read_field(context: Any, builder: Any, reference: _Reference, address: Any, name: str) -> Any:
    position = reference.target.fields.index(name)
    field = cgutils.gep_inbounds(builder, address, 0, position)
    if isinstance(reference.target[position], types.BaseNamedTuple):
        return field
    value = builder.load(field)
    # The tuple never changes, so loops may keep its arrays' addresses in registers.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def keep_on_disk(dispatcher: Any, fingerprint: Callable[[], str]) -> None:
    """Cache a kernel. A cached version is used only if it was saved under the same fingerprint."""
    try:
        dispatcher._cache = _ForgivingCache(dispatcher.py_func, fingerprint)
    except RuntimeError:  # Numba found no folder that it may write to
        dispatcher._cache = _NoCache()


class _NoCache(caching.NullCache):
    def load_overload(self, signature: Any, context: Any) -> None:
        notice_once(
            f"there is no folder in which to keep the compiled engine, so every run compiles it. {_HOW_TO_KEEP}"
        )


class _CheckedFiles(caching.IndexDataCacheFile):
    """Damaged machine code would crash the process, so it is stored with a checksum."""

    def _save_data(self, name: str, data: Any) -> None:
        with self._open_for_write(self._data_path(name)) as file:
            file.write(zlib.compress(self._dump(data), level=0))

    def _load_data(self, name: str) -> Any:
        return pickle.loads(zlib.decompress(Path(self._data_path(name)).read_bytes()))


class _ForgivingCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any], fingerprint: Callable[[], str]) -> None:
        super().__init__(function)
        self._fingerprint = fingerprint
        self._cache_file = _CheckedFiles(
            self.cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )

    def _index_key(self, signature: Any, generator: Any) -> Any:
        return super()._index_key(signature, generator), self._fingerprint()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            notice_once("the compiled engine on disk is damaged, and will be made again.")
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception as error:  # a full disk, or a damaged index that could not be replaced
            why = getattr(error, "strerror", None) or error
            notice_once(f"cannot keep the compiled engine ({why}), so the next run compiles it again. {_HOW_TO_KEEP}")
