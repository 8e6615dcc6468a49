"""Bands, tests and dynamics that hold where the batches' scores are more dispersed than the model allows."""
