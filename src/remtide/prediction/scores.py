"""Summaries and scores of predictive draws."""

import numpy as np
import polars as pl

from remtide.support.arrays import Array, tail


def summarise(draws: Array, level: float) -> dict[str, Array]:
    """mean, median, lower and upper of [draw, item]. The limits are values that were drawn."""
    share = tail(level)
    return {
        "mean": draws.mean(axis=0),
        "median": np.median(draws, axis=0),
        "lower": np.quantile(draws, share, axis=0, method="lower").astype(float),
        "upper": np.quantile(draws, 1 - share, axis=0, method="higher").astype(float),
    }


def crps(draws: Array, observed: Array) -> Array:
    """The continuous ranked probability score of [draw, item], unbiased for any number of draws."""
    count = len(draws)
    ordered = np.sort(draws, axis=0)
    spread = (2 * np.arange(count) - count + 1) @ ordered / max(count * (count - 1), 1)
    return np.abs(draws - observed).mean(axis=0) - spread


def count_scores(draws: Array, observed: Array, level: float) -> dict[str, float]:
    """The absolute error is that of the median, and the squared error that of the mean, as each is best for."""
    found = summarise(draws, level)
    return {
        "coverage": float(((found["lower"] <= observed) & (observed <= found["upper"])).mean()),
        "width": float((found["upper"] - found["lower"]).mean()),
        "mae": float(np.abs(found["median"] - observed).mean()),
        "rmse": float(np.sqrt(((found["mean"] - observed) ** 2).mean())),
        "crps": float(crps(draws, observed).mean()),
    }


def recall(ranks: Array, k: int) -> float:
    """The share of events among the k highest rates, with ties broken at random."""
    return float(np.clip((k - ranks[:, 0]) / np.maximum(ranks[:, 1], 1), 0, 1).mean())


def sparse_summary(frame: pl.DataFrame, keys: list[str], draws: int, level: float) -> pl.DataFrame:
    """`summarise` for counts held as rows of keys, draw and count, where absent rows are 0."""
    ordered = pl.col("count").sort()
    zeros = draws - pl.len().cast(pl.Int64)

    def at(position: int) -> pl.Expr:
        return pl.when(zeros > position).then(0.0).otherwise(ordered.get((position - zeros).clip(0)))

    edge = int(tail(level) * (draws - 1))
    return frame.group_by(keys).agg(
        mean=pl.col("count").sum() / draws,
        median=(at((draws - 1) // 2) + at(draws // 2)) / 2,
        lower=at(edge),
        upper=at(draws - 1 - edge),
        active=pl.len() / draws,
    )
