"""Stated limits. Input past one is refused before any work is done."""

from remtide.support.errors import RemtideError
from remtide.support.memory import free_memory
from remtide.support.progress import notice_once, size_in_words

FORMULA_CHARACTERS = 20_000
TERMS = 500
BATCHES = 200_000
DRAWS = 1_000_000
EVENTS = 2_000_000_000
ACTORS = 10_000_000
CUTS = 20_000_000
DYAD_ROWS = 5_000_000  # up to which a forecast lists every dyad unasked
TEXT_BYTES = 4 * 2**30

_NEGLIGIBLE_BYTES = 2e7
_NOTABLE_BYTES = 2e9


def is_negligible(size: float) -> bool:
    return size <= _NEGLIGIBLE_BYTES


def fits_in_memory(size: float) -> bool:
    return is_negligible(size) or size <= free_memory()[0]


def require_memory(size: float, what: str, way_out: str) -> None:
    """Refuse work that needs more memory than is free, and announce any that needs much."""
    if not fits_in_memory(size):
        free, where = free_memory()
        needed = f"{what} would need about {size_in_words(size)} of memory"
        raise RemtideError(f"{needed}, and {size_in_words(free)} is free {where}. {way_out}".strip())
    if size > _NOTABLE_BYTES:
        notice_once(f"{what} will take about {size / 1e9:,.0f} GB of memory.")
