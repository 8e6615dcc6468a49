"""A short quasi-Newton climb."""

from collections.abc import Callable

import numpy as np

from remtide.support.arrays import Array


def ascend(objective: Callable[[Array], tuple[float, Array]], x: Array, steps: int, enough: float = 0.02) -> Array:
    """BFGS on a log density of log-scale parameters, until a step gains less than `enough` twice running.

    SciPy's optimisers cannot limit a step's length, and importing them takes longer than a small fit.
    """
    value, gradient = objective(x)
    inverse = np.diag(1 / (1 + np.abs(gradient)))
    idle = 0
    for _ in range(steps):
        step = inverse @ gradient
        step *= min(1.0, 1.5 / max(np.abs(step).max(), 1e-12))
        for _ in range(5):
            reached, slope = objective(x + step)
            if reached > value:
                break
            step /= 4
        else:
            return x
        bend = gradient - slope
        if (curvature := float(bend @ step)) > 1e-10:
            projection = np.eye(len(x)) - np.outer(step, bend) / curvature
            inverse = projection @ inverse @ projection.T + np.outer(step, step) / curvature
        else:
            inverse *= 2
        idle = idle + 1 if reached - value < enough else 0
        x = x + step
        value = reached
        gradient = slope
        if idle == 2:
            break
    return x
