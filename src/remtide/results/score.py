"""How well a fit foresaw who had each of some events."""

from dataclasses import dataclass

import polars as pl

from remtide.prediction.next_event import Among
from remtide.report.text import Shown, Summary
from remtide.support.errors import check_count, plural

_SHOWN_HITS = (1, 3, 10)
_CANDIDATES = {"receivers": "their sender's possible receivers", "dyads": "all dyads", "senders": "all senders"}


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
        """The sum of the events' log probabilities among their candidates."""
        return float(self._events["log_probability"].to_numpy().sum())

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
            A table of time, sender, receiver, rank and probability, with type where types compete.

        Example:
            >>> score.table().columns
            ['time', 'sender', 'receiver', 'rank', 'probability']
        """
        probability = pl.col("log_probability").exp()
        return self._events.with_columns(probability=probability).drop("log_probability", "candidates")

    def _measures(self) -> pl.DataFrame:
        candidates = self._events["candidates"].to_numpy()
        # Guessing gives each rank alike.
        harmonic = pl.Series(range(1, candidates.max() + 1)).cast(pl.Float64).pow(-1).cum_sum().to_numpy()
        rows = [("mean reciprocal rank", self.mrr, (harmonic[candidates - 1] / candidates).mean())]
        rows += [(f"share in the top {k}", self.hits(k), (k / candidates).clip(max=1).mean()) for k in _SHOWN_HITS]
        return pl.DataFrame(rows, ["measure", "value", "by guessing"], orient="row")

    def summary(self) -> Summary:
        head = f"{plural(self.n_events, 'event')} {self._span}, ranked among {_CANDIDATES[self.among]}."
        loglik = f"Log-likelihood {self.loglik:.3f}, which is {self.loglik / self.n_events:.4f} an event."
        fitted = f"{self._were_fitted:,} of these events were also fitted, which flatters the score."
        return Summary.of(head, self._measures(), loglik, fitted if self._were_fitted else None)
