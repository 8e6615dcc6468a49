"""The Numba code of the simulator."""
