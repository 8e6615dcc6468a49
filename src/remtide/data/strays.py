"""Rows whose times lie so far from the rest that nobody can have been observing in between."""

import numpy as np

from remtide.support.arrays import Array

# With fewer time points than this, a long wait can be chance.
_FEWEST_POINTS = 20
_MOST_STRAY_SHARE = 0.01
# So few time points are strays across a smaller gap, if it dwarfs every other one.
_HANDFUL = 3
_SMALLER_GAP = 0.25  # of the span of the rest
_DWARFING = 10.0


def count_strays(times: Array) -> tuple[int, int]:
    """How many of these sorted times are strays, at the beginning and at the end.

    They are at most three time points, or a hundredth of the rows, across a gap that is longer than the span of
    all the others.
    """
    # Strays at one end must not count in the span that those at the other are judged by.
    leading_reach = _reach(times)
    trailing_reach = _reach(times[::-1])
    core = times[leading_reach : len(times) - trailing_reach]
    if len(np.unique(core[:: 1 + len(core) // 10_000])) < _FEWEST_POINTS:
        return 0, 0
    trailing = _cut_off(times[leading_reach:][::-1], trailing_reach)
    leading = _cut_off(times[: len(times) - trailing], leading_reach)
    return leading, _cut_off(times[leading:][::-1], trailing_reach)


def _reach(times: Array) -> int:
    """The most rows that could be strays, counting from the first of these times."""
    head = times[: min(len(times) // 4, 1_000_000)]
    handful = np.flatnonzero(np.diff(head))[:_HANDFUL]
    return max(int(_MOST_STRAY_SHARE * len(times)), int(handful.max(initial=-1)) + 1)


def _cut_off(times: Array, reach: int) -> int:
    """How many of the first `reach` times are strays. The times may run forwards or backwards."""
    head = times[: reach + 1]
    gaps = np.abs(np.diff(head))
    spans = np.abs(times[-1] - head[1:])
    for at in np.flatnonzero(gaps > _SMALLER_GAP * spans)[::-1]:
        if gaps[at] > spans[at]:
            return int(at) + 1
        if (
            np.count_nonzero(gaps[: at + 1]) <= _HANDFUL
            and gaps[at] > _DWARFING * np.abs(np.diff(times[at + 1 :])).max()
        ):
            return int(at) + 1
    return 0
