"""Keeping compiled kernels on disk, without ever depending on it."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching

from remtide.support.progress import notice_once

_HOW_TO_KEEP = "To keep it, set NUMBA_CACHE_DIR to a folder that can be written to."


def cache_for(function: Callable[..., Any]) -> Any:
    try:
        return _ForgivingCache(function)
    except RuntimeError:  # Numba found no folder that it may write to
        return _NoCache()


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
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(
            self.cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )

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
