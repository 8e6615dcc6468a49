"""Simulation, predictive draws, backtests and scores."""
