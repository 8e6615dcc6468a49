"""The Numba code of priors and penalties."""
