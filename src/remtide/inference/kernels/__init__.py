"""The Numba code of priors, penalties and sums by cluster."""
