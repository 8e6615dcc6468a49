"""How well a fit foresaw who had each of some events."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from remtide.prediction.next_event import Among
from remtide.report.text import Shown, Summary
from remtide.support.arrays import Array
from remtide.support.errors import check_count, plural

_SHOWN_HITS = (1, 3, 10)
_CANDIDATES = {
    "receivers": "their sender's possible receivers",
    "dyads": "all dyads",
    "senders": "all senders",
    "sets": "all sets of their size, as a sample of those tells",
}


@dataclass(frozen=True, eq=False, repr=False)
class Score(Shown):
    """An event's rank is 1, plus the candidates that were likelier, plus half of those that were as likely.

    Candidates that had an event in the same choice, such as a message's other receivers, are not counted.
    """

    among: Among
    _events: pl.DataFrame
    _span: str  # in words
    _were_fitted: int  # how many of the events the coefficients were estimated from

    @property
    def n_events(self) -> int:
        """The events that were scored."""
        return self._events.height

    @property
    def mrr(self) -> float:
        """The mean of 1 / rank."""
        return float((1 / self._events["rank"].to_numpy()).mean())

    @property
    def loglik(self) -> float:
        """The sum of the events' log probabilities among their candidates. A message's set counts once."""
        return float((self._events["log_probability"].to_numpy() * self._shares).sum())

    @property
    def _are_sets(self) -> bool:
        return "size" in self._events.columns

    @property
    def _shares(self) -> Array:
        """[row]: how much of a message it is."""
        return 1 / self._events["size"].to_numpy() if self._are_sets else np.ones(self.n_events)

    def hits(self, k: int = 10) -> float:
        """The share of the events that were among the likeliest candidates.

        Args:
            k: The highest rank that counts.

        Returns:
            A share from 0 to 1.

        Example:
            >>> score.hits(1) < score.mrr < score.hits(10)
            True
        """
        return float((self._events["rank"].to_numpy() <= check_count("k", k)).mean())

    def table(self) -> pl.DataFrame:
        """Each event.

        Returns:
            A table of time, sender, receiver, rank and probability, with type where types compete. In a multicast
            model the probability is that of the whole set. Sampled sets have a row each, which lists their members.

        Example:
            >>> score.table().columns
            ['time', 'sender', 'receiver', 'rank', 'probability']
        """
        probability = pl.col("log_probability").exp()
        return self._events.with_columns(probability=probability).drop(
            "log_probability", "candidates", "size", strict=False
        )

    def _measures(self) -> pl.DataFrame:
        from scipy.special import digamma

        candidates = self._events["candidates"].to_numpy()
        # Guessing gives each rank alike.
        harmonic = digamma(candidates + 1) + np.euler_gamma
        rows = [("mean reciprocal rank", self.mrr, (harmonic / candidates).mean())]
        rows += [(f"share in the top {k}", self.hits(k), (k / candidates).clip(max=1).mean()) for k in _SHOWN_HITS]
        return pl.DataFrame(rows, ["measure", "value", "by guessing"], orient="row")

    def summary(self) -> Summary:
        unit = "set" if self._are_sets else "event"
        count = round(self._shares.sum())
        scored = plural(count, unit)
        if self._are_sets and self.among == "receivers":
            scored = f"{plural(self.n_events, 'member')} of {scored}"
        head = f"{scored} {self._span}, ranked among {_CANDIDATES[self.among]}."
        each = "a set" if self._are_sets else "an event"
        loglik = f"Log-likelihood {self.loglik:.3f}, which is {self.loglik / count:.4f} {each}."
        fitted = f"{self._were_fitted:,} of these {unit}s were also fitted, which flatters the score."
        return Summary.of(head, self._measures(), loglik, fitted if self._were_fitted else None)
