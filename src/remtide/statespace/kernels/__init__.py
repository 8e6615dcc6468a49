"""The Numba code of the state-space layer."""
