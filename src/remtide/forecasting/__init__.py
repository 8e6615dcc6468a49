"""Predictive draws, backtests and scores."""
