"""Stated limits. Input past one is refused before any work is done."""

import psutil

from remtide.support.errors import RemtideError

FORMULA_CHARACTERS = 20_000
TERMS = 500
BATCHES = 200_000
DRAWS = 1_000_000
EVENTS = 2_000_000_000
ACTORS = 10_000_000
CUTS = 20_000_000
TEXT_BYTES = 4 * 2**30


def free_memory() -> float:
    return float(psutil.virtual_memory().available)


def size_in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):,.0f} MB"


def require_memory(size: float, what: str, way_out: str) -> None:
    """Refuse work that needs more memory than is free."""
    if size > 1e8 and size > (free := free_memory()):
        raise RemtideError(
            f"{what} would need about {size_in_words(size)} of memory, and {size_in_words(free)} is free. {way_out}"
        )
