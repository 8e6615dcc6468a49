"""Replaying history, and sums over all candidates. No effect is known here by name."""
