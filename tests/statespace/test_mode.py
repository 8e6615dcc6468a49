"""The search for the best setting."""

import numpy as np

from remtide.statespace.mode import _maximise


def test_the_search_steps_back_from_where_the_filter_fails():
    def objective(vector):
        if vector[0] > 0.5:
            return -np.inf, np.zeros(1)
        return -50 * (vector[0] - 0.3) ** 2, -100 * (vector - 0.3)

    assert abs(_maximise(objective, np.array([-2.0]), [(-10.0, 10.0)], 40)[0] - 0.3) < 0.02
