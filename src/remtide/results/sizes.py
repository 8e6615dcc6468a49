"""The step of a multicast fit that says how many receive a message."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from remtide.inference.sizes import SizeModel
from remtide.report.text import Shown, Summary
from remtide.support.arrays import tail

_SHOWN_SIZES = 5
_ALL_ALIKE = 1e4  # a concentration


@dataclass(frozen=True, eq=False, repr=False)
class Sizes(Shown):
    """How many receive a message, or attend a meeting. Each sender has its own distribution, around a usual one."""

    _found: SizeModel
    _are_meetings: bool

    @property
    def concentration(self) -> float:
        """How many of a sender's own messages weigh as much as the usual sizes. It is large where all are alike."""
        return self._found.concentration

    @property
    def loglik(self) -> float:
        """Of the sizes, given who sent each message."""
        return self._found.loglik

    def table(self, level: float = 0.95) -> pl.DataFrame:
        """The usual distribution.

        Args:
            level: Of the intervals.

        Returns:
            A table of size, how many were observed, and its probability for a usual sender with lower and upper limits.

        Example:
            >>> rt.fit(events, "inertia()", model="multicast").sizes.table()["size"].to_list()
            [1]
        """
        from scipy.special import betaincinv

        found = self._found
        # Jeffreys' interval, for as many independent messages as these are worth.
        shapes = 0.5 + found.effective_count * np.array([found.usual, 1 - found.usual])
        return pl.DataFrame(
            {
                "size": found.sizes,
                "observed": np.bincount(np.searchsorted(found.sizes, found.own_sizes), minlength=len(found.sizes)),
                "probability": found.usual,
                "lower": np.minimum(betaincinv(*shapes, tail(level)), found.usual),
                "upper": np.maximum(betaincinv(*shapes, 1 - tail(level)), found.usual),
            }
        )

    @property
    def _title(self) -> str:
        return "How many meet" if self._are_meetings else "How many receive a message"

    def _described(self) -> str:
        found = self._found
        words = f"The mean size is {found.own_sizes.mean():.3g}, and the largest {found.sizes[-1]:,}."
        if self._are_meetings or found.concentration > _ALL_ALIKE:
            return words
        return (
            f"{words} Senders differ: {found.concentration:.2g} of one's own messages weigh as much as the usual sizes."
        )

    def summary(self) -> Summary:
        table = self.table()
        rest = f"There are {table.height - _SHOWN_SIZES} more sizes." if table.height > _SHOWN_SIZES else ""
        return Summary.of(f"{self._title}\n{self._described()}", table.head(_SHOWN_SIZES), rest)
