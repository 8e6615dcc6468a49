"""Numba kernels for the likelihoods of sets of actors."""
