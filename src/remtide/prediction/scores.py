"""Summaries and scores of predictive draws."""

import numpy as np

from remtide.support.arrays import Array, tail


def summarise(draws: Array, level: float, is_exploded: Array | bool = False) -> dict[str, Array]:
    """mean, median, lower and upper of [draw, item]. The limits are values that were drawn.

    Of a draw that exploded, all that is known is that it was high. That is enough for a quantile. The mean leaves it
    out, and is NaN if no other is left.
    """
    share = tail(level)
    return {
        "mean": np.ma.masked_array(draws, is_exploded, float).mean(axis=0).filled(np.nan),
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


def count_scores(draws: Array, observed: Array, level: float, is_exploded: Array | bool = False) -> dict[str, float]:
    """The absolute error is that of the median, and the squared error that of the mean, as each is best for."""
    found = summarise(draws, level, is_exploded)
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


def average_precision(chances: Array, is_active: Array, weights: Array) -> float:
    """The mean, over the active units, of the share that are active among those whose chance is as high or higher."""
    order = np.argsort(-chances)
    as_high = np.searchsorted(-chances[order], -chances[is_active], "right") - 1
    precisions = np.cumsum((weights * is_active)[order])[as_high] / np.cumsum(weights[order])[as_high]
    return float(np.average(precisions, weights=weights[is_active])) if is_active.any() else np.nan


def chance_scores(chances: Array, is_active: Array, weights: Array) -> dict[str, float]:
    """Of one batch's units, each of which stands for so many.

    A method that gives a chance of exactly 0 or 1 would have an infinite log score. For that score, such units get the
    share of them that turned out active, which is the best that the method could have said.
    """
    stated = chances.copy()
    for certain in (chances <= 0, chances >= 1):
        stated[certain] = (weights[certain] @ is_active[certain] + 0.5) / (weights[certain].sum() + 1)
    return {
        "average_precision": average_precision(chances, is_active, weights),
        "brier": float(np.average((chances - is_active) ** 2, weights=weights)),
        "log_score": float(np.average(-np.log(np.where(is_active, stated, 1 - stated)), weights=weights)),
    }
